"""Which stretches of time are signed off, and by whom."""

from datetime import timedelta
from itertools import pairwise

from glp_daemon.review.source import JournalSource
from glp_schema.control.review import Coverage, Period, SignOff
from glp_schema.periods import shifted

TICK = timedelta(microseconds=1)


def periods(source: JournalSource, since: str, until: str) -> list[Period]:
    """The time from `since` to `until`, cut wherever a signed period begins or ends."""
    signed = [each for each in source.sign_offs(since) if each.since <= until]
    outgrown = {each.seq for each in signed if _is_outgrown(source, each)}
    end = shifted(until, TICK)
    edges = {since, end, *(each.since for each in signed), *(shifted(each.until, TICK) for each in signed)}
    stretches = []
    for first, following in pairwise(sorted(edge for edge in edges if since <= edge <= end)):
        over = [each for each in signed if each.since <= first <= each.until]
        state = _state([each for each in over if each.seq not in outgrown])
        state = "reopened" if over and state == "unreviewed" else state
        stretches.append(Period(first, shifted(following, -TICK), state, over))
    return stretches


def all_periods(source: JournalSource, now: str) -> list[Period]:
    first = source.first_time()
    return periods(source, first, now) if first and first <= now else []


def _is_outgrown(source: JournalSource, signed: SignOff) -> bool:
    as_seen = signed.since, signed.until, signed.as_of
    return source.has_grown(*as_seen) or source.has_ended_badly(*as_seen)


def _state(signed: list[SignOff]) -> Coverage:
    """Each of two signers vouches for the calls of the other."""
    if any(not each.own_left_out for each in signed) or len({each.principal_id for each in signed}) > 1:
        return "signed"
    return "partly" if signed else "unreviewed"
