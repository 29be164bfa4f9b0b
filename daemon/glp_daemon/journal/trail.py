"""The whole trail, open for reading: the closed segments and the live one. It is never used on the event loop.

Each segment's connection has this release's views, with bodies decrypted where the key can be read, and
with the outcomes that were written after the segment was closed. `main.bodies` holds the stored bytes.
During an operation, the view `activity` has only the rows that its caller may see.
"""

import resource
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import apsw
import msgspec

from glp_daemon.access.boundary import TRAIL_BOUNDARY, depends_on
from glp_daemon.journal.cipher import Cipher
from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.words import add_word_functions
from glp_migrations.runner import migrate
from glp_schema.chain import decode_entry
from glp_schema.errors import CannotCheck, GlpError
from glp_schema.segments import SEGMENT_START, SegmentStart
from glp_schema.shapes import UNDECODABLE

SWITCH_SECONDS = 5
FILES_PER_SEGMENT, OTHER_FILES = 3, 100
# How the view `payloads` begins the note that stands in for a body which is not stored.
STAND_INS = ('{"withheld":{"size":', '{"erased":{"size":')
_ANSWERS = (
    "SELECT request, kind, seq, status, json_extract(entry, '$.error'), json_extract(entry, '$.duration_us') / 1000.0"
    " FROM journal INDEXED BY journal_by_request WHERE request BETWEEN ? AND ?"
)
_ANSWERED_LATER = {
    "status": "coalesce(outcome.status, here.status)",
    "outcome": "coalesce(outcome.seq, here.outcome)",
    "late_status": "coalesce(late.status, here.late_status)",
    "error": "coalesce(outcome.error, here.error)",
    "duration_ms": "coalesce(outcome.duration_ms, here.duration_ms)",
    "result": "iif(outcome.seq IS NULL, here.result, coalesce(payload_of(outcome.seq),"
    " nullif(json_object('error', outcome.error), '{\"error\":null}')))",
}


class TooFewFiles(GlpError):
    """It is no `CannotCheck`, which callers take for a damaged segment."""

    exit_code = CannotCheck.exit_code


@dataclass
class Segment:
    number: int
    path: Path
    first: int
    last: int
    start: SegmentStart | None
    broken: str | None
    stored: apsw.Connection  # the file as it is, with its own views
    trail: "Trail"

    @cached_property
    def database(self) -> apsw.Connection:
        """Made on first use, so that a page of the newest rows costs nothing for the old segments."""
        is_live, has_keys = self is self.trail.segments[-1], bool(self.trail.cipher.keys)
        add_word_functions(self.stored, self.trail.stored_body)
        if has_keys:
            self._define("decrypted", self.trail.cipher.open)
            content = "CAST(decrypted(CAST(content AS BLOB)) AS TEXT) AS content"
            self.stored.execute(f"CREATE TEMP VIEW bodies AS SELECT seq, salt, {content} FROM main.bodies")
        if self.trail.boundary:
            self._define("may_see", self.trail.may_see)
        if has_keys or not is_live or self.trail.boundary:
            # A temporary view hides the file's view of the same name, and sees the other temporary ones.
            for name, sql in _model()[0].items():
                own_name = "activity_here" if name == "activity" and not is_live else name
                if name == "activity" and self.trail.boundary:
                    sql += " AND may_see(asked.entry)"
                self.stored.execute(sql.replace(f"CREATE VIEW {name}", f"CREATE TEMP VIEW {own_name}", 1))
        if not is_live:
            self._add_later_answers()
        return self.stored

    def rows(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        """A segment that is recorded as broken gives what can still be read of it."""
        with suppress(*([apsw.Error, UnicodeDecodeError] if self.broken else [])):
            yield from self.database.execute(sql, values)

    def _define(self, name: str, function: Callable[..., Any]) -> None:
        self.stored.create_scalar_function(name, function, 1)

    def _add_later_answers(self) -> None:
        self.stored.execute("CREATE TEMP TABLE later (request INTEGER, kind, seq, status, error, duration_ms)")
        self.stored.execute("CREATE INDEX temp.later_by_request ON later (request)")
        for later in self.trail.segments:
            if later.number > self.number:
                with suppress(*([apsw.Error] if later.broken else [])):
                    answers = list(later.stored.execute(_ANSWERS, (self.first, self.last)))
                    self.stored.executemany("INSERT INTO later VALUES (?, ?, ?, ?, ?, ?)", answers)
        self._define("payload_of", self.trail.payload)
        columns = ", ".join(f"{_ANSWERED_LATER.get(name, f'here.{name}')} AS {name}" for name in _model()[1])
        self.stored.execute(
            f"CREATE TEMP VIEW activity AS SELECT {columns} FROM activity_here AS here"
            " LEFT JOIN later AS outcome ON outcome.request = here.seq AND outcome.kind = 'outcome'"
            " LEFT JOIN later AS late ON late.request = here.seq AND late.kind = 'late'"
        )


class Trail:
    def __init__(self, cipher: Cipher) -> None:
        self.cipher, self.boundary = cipher, TRAIL_BOUNDARY.get()
        self.segments: list[Segment] = []  # oldest first; one that is disposed of or cannot be opened is not here

    def holding(self, seq: int) -> Segment | None:
        return next((each for each in reversed(self.segments) if each.first <= seq <= each.last), None)

    def rows(self, sql: str, values: Sequence[Any] = (), *, newest_first: bool = False) -> Iterator[Any]:
        """The query's rows from each segment in turn."""
        for segment in reversed(self.segments) if newest_first else self.segments:
            yield from segment.rows(sql, values)

    def may_see(self, text: str | bytes) -> bool:
        """Whether the caller may see an entry, and each that it is about. One that cannot be read counts as hidden."""
        while self.boundary:
            try:
                if not self.boundary.admits(entry := decode_entry(text or "")):
                    return False
            except UNDECODABLE:
                return False
            if (earlier := depends_on(entry)) is None or earlier >= entry.seq:
                break
            segment = self.holding(earlier)
            text = segment.stored.execute("SELECT entry FROM journal WHERE seq = ?", (earlier,)).get if segment else ""
        return True

    def stored_body(self, seq: int) -> Any:
        """The bytes on disk, which may be encrypted."""
        segment, query = self.holding(seq), "SELECT CAST(content AS BLOB) FROM main.bodies WHERE seq = ?"
        return segment and segment.stored.execute(query, (seq,)).get

    def payload(self, seq: int) -> Any:
        segment, query = self.holding(seq), "SELECT content FROM payloads WHERE seq = ?"
        return segment and self.told_apart(seq, segment.database.execute(query, (seq,)).get)

    def told_apart(self, seq: int | None, payload: Any) -> Any:
        """A stored payload that is spelt like a stand-in gets a space before it: the same JSON, and no stand-in."""
        is_posing = seq and payload and payload.startswith(STAND_INS) and self.stored_body(seq) is not None
        return f" {payload}" if is_posing else payload


@contextmanager
def open_trail(journal: Path, *, skip_damaged: bool = False) -> Iterator[Trail]:
    """The trail that ends in `journal`, as it is at one moment. Raises `CannotCheck`."""
    folder, deadline = StateFolder(journal.parent), time.monotonic() + SWITCH_SECONDS
    while True:
        closed, was_switching = folder.closed_segments(), folder.incoming.exists()
        with ExitStack() as cleanup:
            try:
                trail = None if was_switching else _open_all(journal, closed, skip_damaged, cleanup)
            except CannotCheck:
                if closed == folder.closed_segments() and not folder.incoming.exists():
                    raise
                trail = None
            if trail and not folder.incoming.exists() and closed == folder.closed_segments():
                yield trail
                return
        if time.monotonic() > deadline:
            raise CannotCheck(f"A segment in {folder.path} is half closed.", "Start the daemon, which finishes that.")
        time.sleep(0.01)


def read_start(database: apsw.Connection) -> SegmentStart | None:
    """What a segment's first entry says of it. The first segment has no such entry."""
    text = database.execute("SELECT CAST(entry AS BLOB) FROM journal ORDER BY seq LIMIT 1").get
    with suppress(*UNDECODABLE):
        if text and (entry := decode_entry(text)).method == SEGMENT_START:
            return msgspec.convert(entry.detail, SegmentStart)
    return None


def _open_all(journal: Path, closed: dict[int, Path], skip_damaged: bool, cleanup: ExitStack) -> Trail:
    _allow_files_for(len(closed) + 1)
    trail = Trail(Cipher(StateFolder(journal.parent).private))
    live = _open(max(closed, default=0) + 1, journal, None, trail, cleanup)
    breaks = {each.segment: each.cause for each in live.start.broken} if live.start else {}
    live.number = live.start.number if live.start else live.number
    for number, path in closed.items():
        if number < live.number:
            with suppress(*([CannotCheck] if skip_damaged or number in breaks else [])):
                trail.segments.append(_open(number, path, breaks.get(number), trail, cleanup))
    trail.segments.append(live)
    return trail


def _allow_files_for(segments: int) -> None:
    """All are open at once, and a shell's usual limit of 1,024 files ends at some 300 segments."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if (needed := FILES_PER_SEGMENT * segments + OTHER_FILES) > hard:
        cause = f"Reading {segments} segments takes {needed} open files, and this process may have {hard}."
        raise TooFewFiles(cause, "Have that limit raised; `ulimit -Hn` shows it.")
    if 2 * needed > soft:  # some commands have two trails open
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * needed, hard), hard))


def _open(number: int, path: Path, broken: str | None, trail: Trail, cleanup: ExitStack) -> Segment:
    database = cleanup.enter_context(closing(open_for_reading(path, is_frozen=broken is not None)))
    try:
        database.execute("BEGIN")
        first, last = database.execute("SELECT (SELECT min(seq) FROM journal), (SELECT max(seq) FROM journal)").get
        return Segment(number, path, first or 1, last or 0, read_start(database), broken, database, trail)
    except apsw.Error as error:
        raise CannotCheck(f"{path} is damaged: {error}.", "Keep the files as they are, and tell QA.") from None


@cache
def _model() -> tuple[dict[str, str], list[str]]:
    """This release's views, and the columns of `activity`."""
    with closing(apsw.Connection(":memory:")) as model:
        migrate(model)
        views = model.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'view'")
        columns = model.execute("SELECT name FROM pragma_table_info('activity')")
        return {name: sql for name, sql in views}, [name for (name,) in columns]  # noqa: C416 - rows are not typed
