"""One file of the index, and how it is made."""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import apsw
import msgspec

from glp_daemon.durable import sync
from glp_daemon.journal.files import file_sha256
from glp_daemon.journal.trail import Trail, open_trail
from glp_daemon.journal.words import WORDS_OF_ROW

FORMAT = 1
# Columns of the view `activity`. Each of their values stands among a row's words as one more, such as `§12`.
FACETS = ("kind", "principal_id", "server", "method", "tool", "record_class", "status", "study")
# A call that had not ended. It may come to match anything, so it is always looked at.
OPEN = "§open"
# Calls by the quarter of an hour, the largest unit that fits every time zone.
TALLY = """
    SELECT printf('%s%02d', substr(timestamp, 1, 14), substr(timestamp, 15, 2) / 15 * 15) AS quarter, status,
           count(*) AS calls,
           sum(kind = 'request' AND record_class = 'gxp_data' AND coalesce(rule, '') NOT GLOB 'old_values:*') AS writes
    FROM activity WHERE seq BETWEEN ? AND ? AND kind IN ('request', 'local') AND (kind = 'request' OR server NOTNULL)
    GROUP BY 1, 2
"""
_TABLES = """
    PRAGMA journal_mode = off; PRAGMA synchronous = off; PRAGMA auto_vacuum = full;
    CREATE VIRTUAL TABLE rows USING fts5 (words, content = '', columnsize = 0, tokenize = ascii);
    CREATE TABLE facets (name, value, word, PRIMARY KEY (name, value)) WITHOUT ROWID;
    CREATE TABLE tallies (quarter, status, calls, writes);
"""


class Shard(msgspec.Struct, frozen=True):
    """It covers the entries `first` to `last`, whose rows are dated from `earliest` to `latest`."""

    first: int
    last: int
    earliest: str
    latest: str
    sha256: str

    def path(self, folder: Path) -> Path:
        return folder / f"{self.first}-{self.last}-{self.sha256[:12]}.db"


class Checked(NamedTuple):
    """A shard whose file had the right hash. Any change to the file changes its `seal`."""

    shard: Shard
    path: Path
    seal: tuple[int, ...]

    @property
    def is_untouched(self) -> bool:
        return _seal(self.path) == self.seal


def check(shard: Shard, folder: Path) -> Checked | None:
    checked = Checked(shard, path := shard.path(folder), _seal(path))
    with suppress(OSError):
        if file_sha256(path) == shard.sha256 and checked.is_untouched:
            return checked
    return None


def build(journal: Path, folder: Path, first: int, last: int) -> Shard:
    draft = folder / "draft.db"
    draft.unlink(missing_ok=True)
    with open_trail(journal) as trail, closing(apsw.Connection(str(draft))) as database:
        database.execute(_TABLES).fetchall()
        with database:
            times = _fill(database, trail, first, last)
    shard = Shard(first, last, min(times, default=""), max(times, default=""), file_sha256(draft))
    sync(draft)  # the chain will hold its hash, and would call a file that a power cut has cut an altered one
    draft.rename(shard.path(folder))
    return shard


def _fill(database: apsw.Connection, trail: Trail, first: int, last: int) -> list[str]:
    times, cursor = [], database.cursor()
    words: dict[tuple[str, str], str] = {}
    query = f"SELECT seq, timestamp, {WORDS_OF_ROW}, {', '.join(FACETS)} FROM activity WHERE seq BETWEEN ? AND ?"
    for seq, time, text, *values in trail.rows(f"{query} ORDER BY seq", (first, last)):
        facets = {name: value for name, value in zip(FACETS, values, strict=True) if value is not None}
        marks = [words.get(facet) or words.setdefault(facet, f"§{len(words)}") for facet in facets.items()]
        text = OPEN if facets["status"] == "in_flight" else f"{' '.join(marks)} {text}"
        cursor.execute("INSERT INTO rows (rowid, words) VALUES (?, ?)", (seq, text))
        times.append(time)
    cursor.execute("INSERT INTO rows (rows) VALUES ('optimize')")
    cursor.executemany("INSERT INTO facets VALUES (?, ?, ?)", [(*facet, word) for facet, word in words.items()])
    ended = trail.rows(f"SELECT * FROM ({TALLY}) WHERE status <> 'in_flight'", (first, last))
    cursor.executemany("INSERT INTO tallies VALUES (?, ?, ?, ?)", list(ended))
    return times


def _seal(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_ctime_ns
    return ()
