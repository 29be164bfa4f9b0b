"""What a trail lacks, in the sentences that verification, exports, reports and reviews all give."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec

from glp_daemon.journal.trail import Trail
from glp_schema.chain import decode_entry
from glp_schema.segments import DISPOSAL_SUBJECT, Disposal
from glp_schema.shapes import UNDECODABLE

T = TypeVar("T")


def gaps_of(trail: Trail) -> Iterator[str]:
    """A broken segment's word on a loss is given too, since nothing else records it."""
    live, disposal = trail.segments[-1], live_state(trail, DISPOSAL_SUBJECT, Disposal)
    disposed, reached = (disposal.segment, disposal.head.seq) if disposal else (0, 0)
    if disposal:
        yield f"Entries 1 to {reached} were disposed of, with the segments up to {disposed}."
    for each in live.start.broken if live.start else ():
        if each.segment > disposed:
            yield break_in_words(each.segment, each.cause)
    for segment in trail.segments:
        # After a file that could not be read at all, a segment's start names no head.
        lost_after = (segment.start.previous_head.seq or reached) if segment.start else segment.first - 1
        if lost_after > reached:
            yield f"Entries {reached + 1} to {lost_after} are not kept here."
        if segment.first > lost_after + 1:
            yield f"Entries {lost_after + 1} to {segment.first - 1} are recorded as LOST."
        if restored := segment.start and segment.start.restored:
            unknown = "" if restored.is_end_known else " Whatever was recorded after that is LOST."
            yield f"Entry {segment.first} records a restore of a backup of {restored.backup_made_at}.{unknown}"
        reached = max(reached, segment.last)


def break_in_words(segment: int, cause: str) -> str:
    return f"Segment {segment} is recorded as BROKEN, and is not vouched for: {cause}"


def is_whole(trail: Trail, last_seq: int) -> bool:
    """Whether it holds all that was ever recorded up to that entry. A restore may have lost entries uncounted."""
    kept = sum(min(each.last, last_seq) - each.first + 1 for each in trail.segments if not each.broken)
    restores = (each.start.restored for each in trail.segments if each.start)
    return kept == last_seq and all(each.is_end_known for each in restores if each)


def live_state(trail: Trail, subject: str, kind: type[T]) -> T | None:
    live = trail.segments[-1]
    if live.start and (text := live.stored.execute("SELECT entry FROM state WHERE subject = ?", (subject,)).get):
        with suppress(*UNDECODABLE):
            return msgspec.convert(decode_entry(text).detail, kind)
    return None
