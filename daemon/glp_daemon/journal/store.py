"""The journal's files, open for writing: durable appends, and the indexed reads that the daemon's state needs."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from glp_daemon.durable import write_durably
from glp_daemon.journal.cipher import Cipher
from glp_daemon.journal.database import BlankDatabase, open_for_reading, open_for_writing
from glp_daemon.journal.files import READABLE_BY_GROUP, StateFolder, head_bytes, head_path, read_head, sync_wal
from glp_daemon.journal.places import Places
from glp_daemon.journal.switch import finish_switch
from glp_daemon.journal.trail import open_trail, read_start
from glp_daemon.journal.wal import Wal
from glp_schema.chain import GENESIS_HASH, Head, decode_entry, entry_hash
from glp_schema.entry import Entry
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE

# A commit runs on the event loop, so it must not wait long for a lock that someone else holds.
LOCK_WAIT_MS = 50
LARGE_COMMIT_BYTES = 1024 * 1024

_RECORDS = "SELECT entry, entry_hash, CAST(content AS BLOB) FROM journal LEFT JOIN bodies USING (seq)"
_CARRIED = "SELECT entry, entry_hash, CAST(content AS BLOB) FROM carried"
_TIP = "SELECT seq, entry_hash FROM journal ORDER BY seq DESC LIMIT 1"
_BEFORE_THE_FIRST = (0, GENESIS_HASH)


class Record(NamedTuple):
    entry: Entry
    entry_hash: str
    content: bytes | None


class BrokenTrail(GlpError):
    """The end of the journal is not what the head file or its own hash says."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"The journal {path} is damaged: {cause}.",
            f"Nothing was changed. Keep the folder as it is, run `glp-audit verify {path}` and tell QA."
            " Work goes on after `glp-audit segment close --config FILE`, or `glp-audit restore`.",
        )


class Store:
    def __init__(self, path: Path) -> None:
        self.path, self._folder = path, StateFolder(path.parent)
        self.cipher = Cipher(self._folder.private)
        self.head_copies: list[int] = []  # open files that are rewritten together with the head file
        self._folder.refuse_half_restored()
        self._open()

    def _open(self) -> None:
        finish_switch(self._folder)
        self.tip = checked_tip(self.path)
        sync_wal(self.path)  # or the head could outlast the entry that it names
        write_durably(head_path(self.path), head_bytes(self.tip), READABLE_BY_GROUP)
        self._open_files = files = ExitStack()
        self.database = files.enter_context(closing(open_for_writing(self.path)))
        self.database.set_busy_timeout(LOCK_WAIT_MS)
        # The triggers would more than double the cost of an insert, so `append` checks the tip itself, once a commit.
        self.database.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        self._cursor = self.database.cursor()
        self._head_file = os.open(head_path(self.path), os.O_WRONLY)
        files.callback(os.close, self._head_file)
        self.start = read_start(self.database)
        files.enter_context(closing(Wal(self.database, self.path)))
        self._places = files.enter_context(closing(Places(self.path)))

    @property
    def segment(self) -> int:
        return self._folder.live_number(self.start)

    def switch(self) -> None:
        """Goes over to the segment that a draft has committed."""
        # The old connection stays open until its files have moved, so that SQLite never looks them up by name again.
        old_files = self._open_files
        os.fsync(self._head_file)
        self._open()
        old_files.close()

    def empty_wal(self) -> bool:
        """False where a reader or a full disk keeps entries in the WAL, where they are safe."""
        try:
            self.database.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except apsw.Error:
            return False
        return True

    def append(self, entries: Sequence[tuple[int, bytes, str]], bodies: Sequence[tuple[int, bytes, bytes]]) -> None:
        """On return the rows are on disk. On an error none of them is."""
        self._places.check()
        size = 0
        for body in bodies:
            size += len(body[2])
        # The frames of a commit that fails stay in the WAL, and would fill the disk for the small ones too.
        if size > LARGE_COMMIT_BYTES and shutil.disk_usage(self._folder.path).free < 2 * size:
            raise apsw.FullError("database or disk is full")
        cursor = self._cursor
        try:
            cursor.execute("BEGIN IMMEDIATE")
            if (cursor.execute(_TIP).get or _BEFORE_THE_FIRST) != (self.tip.seq, self.tip.entry_hash):
                raise apsw.ConstraintError("the journal no longer ends in the entry that was written last")
            cursor.executemany("INSERT INTO journal (seq, entry, entry_hash) VALUES (?, CAST(? AS TEXT), ?)", entries)
            cursor.executemany("INSERT INTO bodies VALUES (?, ?, CAST(? AS TEXT))", bodies)
            cursor.execute("COMMIT")
        except apsw.Error:
            if self.database.in_transaction:
                cursor.execute("ROLLBACK")
            raise
        seq, _, last_hash = entries[-1]
        self.tip = Head(last_hash, seq)
        head = head_bytes(self.tip)
        for file in (self._head_file, *self.head_copies):
            try:
                os.pwrite(file, head, 0)  # its text never gets shorter, so it is overwritten in place
            except OSError:
                pass  # a head may lag

    def delete_body(self, seq: int) -> None:
        """With the triggers on, which refuse unless an erasure entry names it."""
        self.database.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
        try:
            self.database.execute("DELETE FROM bodies WHERE seq = ?", (seq,))
        finally:
            self.database.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)

    def record(self, seq: int) -> Record | None:
        """An entry of any segment that is kept."""
        found = self._records(f"{_RECORDS} WHERE seq = ?", seq)
        if not found and self.start:
            found = self._records(f"{_CARRIED} WHERE seq = ? AND subject IS NOT NULL", seq)
        if not found and self.start and seq < self.tip.seq:
            with open_trail(self.path) as trail:
                if segment := trail.holding(seq):
                    found = self._records(f"{_RECORDS} WHERE seq = ?", seq, segment.stored)
        return next(iter(found), None)

    def state(self, subject: str) -> Record | None:
        """The last entry on `subject`, which holds that subject's whole state."""
        last = "WHERE subject = ? ORDER BY seq DESC LIMIT 1"
        found = self._records(f"{_RECORDS} {last}", subject) or self._records(f"{_CARRIED} {last}", subject)
        return next(iter(found), None)

    def states(self, prefix: str) -> list[Record]:
        """The state of each subject that starts with `prefix`, oldest first."""
        latest = "SELECT max(seq) FROM {} WHERE subject >= ?1 AND subject < ?1 || char(0x10ffff) GROUP BY subject"
        by_subject = {
            record.entry.subject: record
            for table, query in (("carried", _CARRIED), ("journal", _RECORDS))
            for record in self._records(f"{query} WHERE seq IN ({latest.format(table)})", prefix)
        }
        return sorted(by_subject.values(), key=lambda record: record.entry.seq)

    def open_requests(self) -> list[Entry]:
        return open_requests(self.database)

    def _records(self, query: str, value: str | int, database: apsw.Connection | None = None) -> list[Record]:
        rows = (database or self.database).execute(query, (value,))
        return [
            Record(decode_entry(text), stored_hash, content and self.cipher.open(content))
            for text, stored_hash, content in rows
        ]

    def close(self) -> None:
        self.empty_wal()
        with suppress(OSError):
            os.fsync(self._head_file)
        self._open_files.close()


def open_requests(database: apsw.Connection) -> list[Entry]:
    """Requests with no outcome. The tip says where they start, so this costs the same on any journal."""
    open_from = database.execute("SELECT entry ->> '$.open_from' FROM journal ORDER BY seq DESC LIMIT 1").get
    unanswered = "NOT EXISTS (SELECT 1 FROM journal AS o WHERE o.request = asked.seq AND o.kind = 'outcome')"
    start = read_start(database)
    found = database.execute(
        f"SELECT entry, seq FROM carried AS asked WHERE seq IN (SELECT value FROM json_each(?)) AND {unanswered}"
        f" UNION ALL SELECT entry, seq FROM journal AS asked WHERE seq >= ? AND kind = 'request' AND {unanswered}"
        " ORDER BY seq",
        (str(start.open_requests if start else []), open_from or 0),
    )
    return [decode_entry(text) for text, _ in found]


def checked_tip(path: Path) -> Head:
    """The journal's last entry, checked against the head file without writing to either."""
    try:
        head: Head | None = read_head(path)
    except (FileNotFoundError, *UNDECODABLE):
        head = None
    tip, hash_at_head = _read_tip(path, head.seq if head else 0)
    if not tip.seq and StateFolder(path.parent).closed_segments():
        raise BrokenTrail(path, "it is missing or empty, though closed segments stand beside it")
    if head is None:
        if tip.seq:
            raise BrokenTrail(path, f"its head file {head_path(path).name} is missing or unreadable")
    elif head.seq > tip.seq:
        raise BrokenTrail(path, f"it ends at entry {tip.seq}, but the head file shows that it reached entry {head.seq}")
    elif head.seq and hash_at_head != head.entry_hash:
        raise BrokenTrail(path, f"entry {head.seq} is not the one that the head file names")
    return tip


def _read_tip(path: Path, head_seq: int) -> tuple[Head, str | None]:
    if not path.exists():
        return Head(), None
    try:
        with closing(open_for_reading(path)) as database:
            last = database.execute(
                "SELECT seq, CAST(entry AS BLOB), entry_hash FROM journal ORDER BY seq DESC LIMIT 1"
            )
            seq, text, stored_hash = last.fetchone() or (0, b"", Head().entry_hash)
            last.close()
            hash_at_head = database.execute("SELECT entry_hash FROM journal WHERE seq = ?", (head_seq,)).get
    except BlankDatabase:
        return Head(), None
    except apsw.Error as error:
        raise BrokenTrail(path, str(error)) from None
    if seq and entry_hash(text) != stored_hash:
        raise BrokenTrail(path, f"its last entry, {seq}, does not match its hash")
    return Head(stored_hash, seq), hash_at_head
