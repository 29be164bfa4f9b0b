"""Who asked the register what. It is read from the trail's own entries."""

import heapq
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from glp_daemon.access.boundary import Boundary
from glp_daemon.journal.trail import Segment, open_trail
from glp_daemon.operations.dispatcher import QUERY_SUBJECT
from glp_schema.chain import decode_entry
from glp_schema.control.evidence import Access, Rows
from glp_schema.entry import Entry
from glp_schema.shapes import UNDECODABLE

_NEXT_SUBJECT = "SELECT subject, entry FROM journal WHERE subject > ? AND subject < ? ORDER BY subject LIMIT 1"
_NEWEST = "SELECT seq FROM journal WHERE subject = ? ORDER BY seq DESC LIMIT ?"
_ENTRIES = (
    "SELECT entry, content FROM journal LEFT JOIN bodies USING (seq)"
    " WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq DESC"
)


def access_log(journal: Path, boundary: Boundary, limit: int) -> Rows[Access]:
    """The newest queries of those who could see no more than this caller can."""
    rows: list[Access] = []
    with open_trail(journal) as trail:
        for segment in reversed(trail.segments):
            if (wanted := limit + 1 - len(rows)) > 0:
                subjects = list(_visible_subjects(segment, boundary))
                seqs = (seq for subject in subjects for (seq,) in segment.rows(_NEWEST, (subject, wanted)))
                found = segment.rows(_ENTRIES, (str(heapq.nlargest(wanted, seqs)),))
                rows += [_access(decode_entry(text), content) for text, content in found]
    return Rows(rows[:limit], min(len(rows), limit), len(rows) > limit, None)


def _visible_subjects(segment: Segment, boundary: Boundary) -> Iterator[str]:
    """All entries of one subject have the same label."""
    subject = QUERY_SUBJECT
    while found := list(segment.rows(_NEXT_SUBJECT, (subject, f"{QUERY_SUBJECT}~"))):
        subject, text = found[0]
        if boundary.admits(decode_entry(text)):
            yield subject


def _access(entry: Entry, content: str | None) -> Access:
    given: Any = None if entry.body else {}  # none: too large to be kept, or not readable
    with suppress(*UNDECODABLE):
        if content is not None:
            given = msgspec.json.decode(content)["arguments"] if entry.tool else msgspec.json.decode(content)
    return Access(
        entry.seq,
        entry.timestamp,
        entry.utc_offset,
        entry.principal.id if entry.principal else "",
        entry.tool or (entry.method or "").removeprefix("glp/"),
        given,
        "allowed" if entry.status == "ok" else "refused" if entry.status == "denied" else "failed",
        (entry.detail or {}).get("rows", 0),
    )
