"""Steps 1 to 4 and 7 of `verify` for a file in which all is well, in batches and on two cores.

It reports no fault: it passes entries, or it stops. What it has not passed is left to the walk in verify_chain.py and
to `PRAGMA integrity_check`, which test the same things and say what is wrong.
"""

from collections import deque
from collections.abc import Callable, Container, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import apsw

from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.verify_batch import Doubt, Passed, check_batch, need
from glp_daemon.journal.verify_helper import Helper
from glp_schema.chain import Head
from glp_schema.errors import CannotCheck

BATCH = 512
ENTRIES_WORTH_A_HELPER = 30_000
BATCHES_WITH_THE_HELPER = 3
MAX_BATCHES_WAITING = 64

_ENDS = "SELECT (SELECT min(seq) FROM journal), (SELECT max(seq) FROM journal)"
_INDEX_ROWS = (
    "SELECT total(ncell) FROM sqlite_schema CROSS JOIN dbstat('main', 1) USING (name)"
    " WHERE type = 'index' AND tbl_name IN ('journal', 'bodies')"
)
_OTHER_TABLES = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('journal', 'bodies')"


def passes_quickly(
    path: Path, database: apsw.Connection, tip: Head, erased: Container[int], take: Callable[[Head, list[bytes]], None]
) -> bool:
    """Whether the whole file passes, as what follows `tip`. `take` gets the last entry and the leaves of each batch."""
    first, last = database.execute(_ENDS).get
    if first != tip.seq + 1:
        return False
    with ThreadPoolExecutor(1) as thread, closing(_batches(path, database, first, last)) as batches:
        pages = thread.submit(_are_pages_sound, path)
        not_found = _count_index_rows(database)
        try:
            for batch in batches:
                need(batch.follows == tip.entry_hash and all(seq in erased for seq in batch.bodiless))
                tip = Head(batch.last_hash, tip.seq + len(batch.leaves))
                take(tip, batch.leaves)
                not_found -= batch.index_rows
        except Doubt:
            return False
        # Each row that belongs in an index was found there, so any other is one too many.
        return not_found == 0 and pages.result()


def _batches(path: Path, database: apsw.Connection, first: int, last: int) -> Generator[Passed, None, None]:
    """In order. Those that the helper has no room for are checked here."""
    spans = ((start, min(start + BATCH - 1, last)) for start in range(first, last + 1, BATCH))
    if last - first < ENTRIES_WORTH_A_HELPER:
        yield from (check_batch(database, *span) for span in spans)
        return
    with closing(Helper(path)) as helper:
        waiting: deque[Passed | None] = deque()  # None keeps the place of a batch that the helper has
        for span in spans:
            if waiting.count(None) < BATCHES_WITH_THE_HELPER:
                helper.give(*span)
                waiting.append(None)
            else:
                waiting.append(check_batch(database, *span))
            while waiting and (waiting[0] or helper.is_ready() or len(waiting) > MAX_BATCHES_WAITING):
                yield waiting.popleft() or helper.take()
        for each in waiting:
            yield each or helper.take()


def _count_index_rows(database: apsw.Connection) -> int:
    try:
        return int(database.execute(_INDEX_ROWS).get)
    except apsw.Error:
        return -1


class _RowsReached(Exception):
    pass


def _stop(*_: object) -> None:
    raise _RowsReached


def _are_pages_sound(path: Path) -> bool:
    """SQLite checks every page before any row. It is stopped where it first parses an entry, as the batches do that."""
    try:
        with closing(open_for_reading(path)) as database:
            for (table,) in database.execute(_OTHER_TABLES).fetchall():
                need(database.pragma("integrity_check", table) == "ok")
            database.create_scalar_function("json_extract", _stop, deterministic=True)
            return bool(next(database.execute("PRAGMA quick_check(1)")) == ("ok",))
    except _RowsReached:
        return True
    except (Doubt, CannotCheck, apsw.Error, UnicodeError):
        return False
