"""Reads the trail in batches, and keeps the position of a destination that cannot tell its own."""

from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import msgspec

from glp_daemon.durable import write_durably
from glp_daemon.following.destination import Record, Target
from glp_daemon.journal.files import StateFolder, head_bytes
from glp_daemon.journal.trail import Trail, open_trail
from glp_schema.chain import Head
from glp_schema.shapes import UNDECODABLE

BATCH_ENTRIES = 5000
BATCH_BYTES = 8 * 1024 * 1024

_ENTRIES = "SELECT seq, CAST(entry AS BLOB), entry_hash, {} WHERE seq > ? ORDER BY seq LIMIT ?"
_WITH_BODIES = _ENTRIES.format("salt, CAST(content AS BLOB) FROM journal LEFT JOIN main.bodies USING (seq)")
_WITHOUT_BODIES = _ENTRIES.format("NULL, NULL FROM journal")


def read_batch(journal: Path, after: int, with_bodies: bool) -> list[Record]:
    """The next entries, all of one segment. The journal is closed again, so a slow destination holds no snapshot."""
    records: list[Record] = []
    with open_trail(journal) as trail:
        for segment in trail.segments:
            if segment.last > after and not records:
                size, query = 0, _WITH_BODIES if with_bodies else _WITHOUT_BODIES
                with closing(segment.rows(query, (after, BATCH_ENTRIES))) as rows:  # type: ignore[type-var]
                    for row in rows:
                        records.append(Record(*row))
                        if (size := size + len(row[1]) + len(row[4] or b"")) > BATCH_BYTES:
                            break
    return records


def has_diverged(trail: Trail, head: Head) -> bool:
    """Whether the trail ends before `head`, or has another entry in its place."""
    if segment := trail.holding(head.seq):
        return list(segment.rows("SELECT entry_hash FROM journal WHERE seq = ?", (head.seq,))) != [(head.entry_hash,)]
    return head.seq > trail.segments[-1].last


class Bookmark:
    """It stands in a file: an entry for it would be news to send, and an idle journal would grow for ever."""

    def __init__(self, target: Target) -> None:
        self._journal = target.journal
        self._file = StateFolder(target.journal.parent).private / f"sent-{quote(target.key, safe='')}.json"

    def read(self) -> Head:
        """Where a restore has used its number again, sending goes back to that restore."""
        try:
            head = msgspec.json.decode(self._file.read_bytes(), type=Head)
        except (FileNotFoundError, *UNDECODABLE):
            return Head()
        with open_trail(self._journal) as trail:
            if not has_diverged(trail, head):
                return head
            restores = [each.start.previous_head for each in trail.segments if each.start and each.start.restored]
        return next((each for each in reversed(restores) if each.seq < head.seq), Head())

    def write(self, head: Head) -> None:
        write_durably(self._file, head_bytes(head))
