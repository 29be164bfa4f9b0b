"""One review of one period. It is worked out anew each time, from the entries alone, and never on the event loop."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from glp_daemon.journal.trail import open_trail
from glp_daemon.review.coverage import all_periods, periods
from glp_daemon.review.findings import hit
from glp_daemon.review.grouping import Groups, Take
from glp_daemon.review.rules import is_own, judged
from glp_daemon.review.source import JournalSource
from glp_schema.config.review import ReviewConfig
from glp_schema.control.review import Finding, PeriodParams, Review
from glp_schema.errors import GlpError
from glp_schema.periods import bounds

if TYPE_CHECKING:
    from glp_daemon.operations.dispatcher import Context

FINDINGS_A_PIECE = 200


@dataclass
class Request:
    since: str | None  # None: where the unreviewed time begins
    until: str
    config: ReviewConfig
    reviewer: str
    findings: int = 0  # how many are listed for each group
    after: int = 0


def request_for(context: "Context", period: PeriodParams) -> Request:
    """A period ends now at the latest: nobody can review what has yet to happen."""
    now = context.now
    since, until = bounds(period.since, period.until)
    if since and since > now:
        raise GlpError(f"`since` ({period.since}) lies in the future.", "Give a day that has begun.")
    return Request(since, min(until or now, now), context.daemon.config.review, context.actor.id)


def review_journal(journal: Path, request: Request) -> Review:
    with open_trail(journal) as trail:
        return review(JournalSource(trail), request)


def stream_review(journal: Path, request: Request, only: str | None, progress: Callable[[str], None]) -> Review:
    """Sends every finding, or those of `only` that group. Page by page, each page would cost a whole review."""
    piece: list[tuple[str, Finding]] = []

    def send() -> None:
        progress(msgspec.json.encode(piece).decode())
        piece.clear()

    def take(group: str, finding: Finding) -> None:
        if only in (None, group):
            piece.append((group, finding))
        if len(piece) == FINDINGS_A_PIECE:
            send()

    with open_trail(journal) as trail:
        result = review(JournalSource(trail), request, take)
    send()
    return result


def review(source: JournalSource, request: Request, take: Take | None = None) -> Review:
    since, until = request.since or _first_unreviewed(source, request), request.until
    result = Review(since=since, until=until, as_of=source.last_seq(), gaps=source.gaps())
    groups = Groups(source.notes(since), request.reviewer, request.findings, request.after, take)
    calls: Counter[str] = Counter()
    for item, hits in judged(source, request.config, since, until):
        if item.is_work:
            calls[item.principal_id] += 1
            result.writes += item.kind == "request" and item.is_write
        result.own += is_own(item, hits, request.reviewer)
        if not hits and groups.has_note(item):
            hits = [hit("picked", is_own_act=item.is_work)]
        for each in hits:
            groups.add(item, each)
    result.calls, result.calls_by_person, result.groups = calls.total(), dict(calls), groups.gravest_first()
    for group in result.groups:
        result.findings += group.count
        result.open += group.open
        result.flagged += group.flagged
    result.periods = periods(source, since, until)
    settings = msgspec.to_builtins(request.config).items()
    result.rules = {name: ", ".join(value) if isinstance(value, list) else str(value) for name, value in settings}
    return result


def _first_unreviewed(source: JournalSource, request: Request) -> str:
    """The first time that still waits for this reviewer."""
    for period in all_periods(source, request.until):
        has_signed = any(each.principal_id == request.reviewer for each in period.sign_offs)
        if period.state != "signed" and not (period.state == "partly" and has_signed):
            return period.since
    raise GlpError("Nothing up to that time waits for you.", "Give `since` to look at a period again.")
