"""Replaces the live file by a new segment, in steps that a crash can cut at any point.

1. The new file is written whole in `segments/draft`. A draft that is left behind means nothing.
2. The folder is renamed to `segments/incoming`. From here on the close has happened.
3. The old files move into `incoming/NUMBER`, which then moves to `segments/NUMBER`.
4. The new files move to the state folder, and `incoming` goes.

Whoever opens the journal for writing finishes steps 3 and 4.
"""

import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

import apsw
import msgspec

from glp_daemon.durable import sync, write_durably
from glp_daemon.journal.clock import now_and_offset
from glp_daemon.journal.database import open_for_reading, open_for_writing
from glp_daemon.journal.files import READABLE_BY_GROUP, StateFolder, head_bytes, head_path, journal_files, make_folder
from glp_schema.chain import Head, body_hash, decode_entry, encode_entry, entry_hash
from glp_schema.entry import FORMAT_VERSION, Entry
from glp_schema.errors import CannotCheck
from glp_schema.sealing import KEYS_SUBJECT
from glp_schema.segments import SEGMENT_START, SegmentStart, carried_digest
from glp_schema.shapes import UNDECODABLE
from glp_schema.signature import SIGNATURE_SUBJECT

_COPIED = "seq, subject, CAST(entry AS BLOB), entry_hash, CAST(salt AS BLOB), CAST(content AS BLOB)"
# A signature has a subject only to be found by it, and stays with what it signs.
_HOLDS_STATE = f"subject NOT GLOB '{SIGNATURE_SUBJECT}*'"


class Draft:
    """A new segment before anything points to it."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder, self._path = folder, make_folder(folder.segments) / "draft"
        shutil.rmtree(self._path, ignore_errors=True)
        self._journal = make_folder(self._path) / folder.journal.name
        self._database = open_for_writing(self._journal)
        self._carried_up_to = 0
        self.state_lost: list[str] = []

    def carry_state(self, source: apsw.Connection) -> None:
        """The bulk of the work, which can run in a thread while the journal grows."""
        with source:
            self._carried_up_to = source.execute("SELECT max(seq) FROM journal").get or 0
            self._copy(source.execute(f"SELECT {_COPIED} FROM state WHERE {_HOLDS_STATE}"))

    def carry_rest(self, source: apsw.Connection, open_requests: Iterable[int]) -> None:
        """The state that was written since, and the open requests without their payloads."""
        since = "journal NOT INDEXED LEFT JOIN bodies USING (seq) WHERE seq > ? AND "
        self._copy(source.execute(f"SELECT {_COPIED} FROM {since}{_HOLDS_STATE}", (self._carried_up_to,)))
        query = "SELECT seq, subject, CAST(entry AS BLOB), entry_hash, NULL, NULL FROM {} WHERE seq = ?"
        tables = query.format("journal"), query.format("carried")
        self._copy(row for each in open_requests for sql in tables for row in source.execute(sql, (each,)))

    def state(self, subject: str) -> Entry | None:
        text = self._database.execute("SELECT entry FROM state WHERE subject = ?", (subject,)).get
        return decode_entry(text) if text else None

    def begin(self, entry: Entry, start: SegmentStart, after: Head) -> Head:
        """Writes `entry` as the segment's first."""
        self._recover_keys()
        hashes = self._database.execute("SELECT entry_hash FROM carried ORDER BY seq")
        start.carried, start.carried_sha256 = carried_digest(each for (each,) in hashes)
        start.state_lost = self.state_lost
        entry.method, entry.detail = SEGMENT_START, {**(entry.detail or {}), **msgspec.to_builtins(start)}
        self._tip, self._open_from = after, min(start.open_requests, default=after.seq + 1)
        make_folder(self._path / f"{start.number - 1:06}")
        return self.append(entry)

    def append(self, entry: Entry) -> Head:
        entry.format, entry.seq, entry.prev_hash = FORMAT_VERSION, self._tip.seq + 1, self._tip.entry_hash
        (entry.timestamp, entry.utc_offset), entry.open_from = now_and_offset(), self._open_from
        self._tip = Head(entry_hash(encoded := encode_entry(entry)), entry.seq)
        insert = "INSERT INTO journal (seq, entry, entry_hash) VALUES (?, CAST(? AS TEXT), ?)"
        self._database.execute(insert, (entry.seq, encoded, self._tip.entry_hash))
        return self._tip

    def commit(self) -> None:
        """Step 2."""
        self._database.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        self._database.close()
        write_durably(head_path(self._journal), head_bytes(self._tip), READABLE_BY_GROUP)
        self._folder.give_to_owner(self._folder.segments)
        self._path.rename(self._folder.incoming)

    def discard(self) -> None:
        self._database.close()
        shutil.rmtree(self._path, ignore_errors=True)

    def _recover_keys(self) -> None:
        """Without the record of the signing keys, no earlier segment would verify again.

        No other lost state is taken from an earlier segment: it might bring back what was revoked since.
        """
        query = f"SELECT {_COPIED} FROM state WHERE subject = ?"
        for path in reversed(self._folder.closed_segments().values()):
            if self.state(KEYS_SUBJECT):
                return
            with (
                suppress(CannotCheck, apsw.Error, UnicodeDecodeError),
                closing(open_for_reading(path, is_frozen=True)) as source,
            ):
                self._copy(source.execute(query, (KEYS_SUBJECT,)))

    def _copy(self, rows: Iterable[Any]) -> None:
        insert = "INSERT OR IGNORE INTO carried VALUES (?, CAST(? AS TEXT), ?, ?, CAST(? AS TEXT))"
        self._write("BEGIN")
        try:
            for seq, subject, text, stored_hash, salt, content in rows:
                if is_sound(seq, text, stored_hash, salt, content):
                    self._write(insert, seq, text, stored_hash, salt, content)
                elif subject is not None:
                    self.state_lost.append(str(subject))
            self._write("COMMIT")
        finally:
            if self._database.in_transaction:
                self._write("ROLLBACK")

    def _write(self, sql: str, *values: Any) -> None:
        """Raises `OSError`: an error of SQLite would be taken for a damaged source, whose state is given up."""
        try:
            self._database.execute(sql, values)
        except apsw.Error as error:
            raise OSError(str(error)) from None


def is_sound(seq: int, text: bytes, stored_hash: str, salt: bytes | None, content: bytes | None) -> bool:
    """Whether a row that is carried matches its hash, and its body too if it holds state."""
    try:
        entry = decode_entry(text)
    except (TypeError, *UNDECODABLE):
        return False
    committed = entry.body.sha256 if entry.body and entry.subject is not None else None
    found = None if content is None else body_hash(salt or b"", content)
    return (entry.seq, entry_hash(text), committed) == (seq, stored_hash, found)


def finish_switch(folder: StateFolder) -> None:
    """Steps 3 and 4, or what is left of them."""
    if not folder.incoming.exists():
        return
    sync(folder.segments)
    for closed in list(folder.incoming.glob("[0-9]" * 6)):
        for file in journal_files(folder.journal):
            file.rename(closed / file.name)
        sync(closed)
        sync(folder.path)
        closed.rename(folder.segments / closed.name)
        sync(folder.segments)
    for file in journal_files(folder.incoming / folder.journal.name):
        file.rename(folder.path / file.name)
    sync(folder.path)
    folder.incoming.rmdir()
    sync(folder.segments)
