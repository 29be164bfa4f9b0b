"""Finds rows in all trails, in the order of time. The conditions are those of the local search."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING, Any

import apsw

from glp_daemon.fleet.schema import first_scripts
from glp_daemon.journal.search import filter_conditions
from glp_daemon.journal.words import HAS_WORDS, add_word_functions
from glp_schema.control.trail import Filters
from glp_schema.fleet import FleetRow

if TYPE_CHECKING:
    from glp_daemon.fleet.dsn import Database

INDEXED_LENGTH = 200
MAX_BATCH = 2000

_GLOB, _STUDY, _STATUS = "tool GLOB ?", "study = ? COLLATE NOCASE", "status = ?"
_BY_THEIR_START = ("principal_id = ?", "server = ?", "method = ?", "tool = ?")
_COLUMNS = ", ".join(f"one.{name}" for name in FleetRow.__struct_fields__)
_NOT_OK = """(
    SELECT not_ok.*, kind, server, method, record_class, study, request
    FROM not_ok JOIN entries USING (trail_id, seq))"""
_MAYBE_OPEN = """(
    SELECT open.* FROM trails,
    LATERAL (SELECT (entry::jsonb ->> 'open_from')::bigint AS open_from FROM entries
             WHERE trail_id = trails.id ORDER BY seq DESC LIMIT 1) AS tip,
    LATERAL (SELECT * FROM entries
             WHERE trail_id = trails.id AND seq >= open_from AND kind = 'request' OFFSET 0) AS open)"""
# Candidates come from the indexed columns alone. Only those of one page are then looked up in the view, which may
# leave one out.
_PAGE = """
    SELECT found.timestamp, found.trail_id, found.seq, one.outcome, {columns}
    FROM (SELECT "timestamp", trail_id, seq FROM {source} AS listed WHERE request IS NULL{conditions}
          ORDER BY 1 {way}, 2 {way}, 3 {way} LIMIT %s) AS found
    LEFT JOIN LATERAL (SELECT * FROM {view} WHERE (trail_id, seq) = (found.trail_id, found.seq) OFFSET 0) AS one
           ON true
    ORDER BY 1 {way}, 2 {way}, 3 {way}
"""


def search_fleet(
    database: "Database", filters: Filters, trails: list[int] | None, newest_first: bool, batch: int
) -> Iterator[list[FleetRow]]:
    """Pages of about `batch` rows, until there are no more."""
    conditions, batch = filter_conditions(filters), min(batch, MAX_BATCH)
    # SQLite itself judges globs and words, so that they mean exactly what they mean locally.
    exact = {key: value for key, value in conditions.items() if key in (_GLOB, HAS_WORDS)}
    bodies: dict[int, bytes] = {}
    with closing(apsw.Connection(":memory:")) as judge:
        add_word_functions(judge, bodies.get)
        judging = "SELECT 1 FROM (SELECT ? AS tool, ? AS reason, ? AS error, ? AS seq, ? AS outcome) WHERE "
        after: tuple[str, int, int] | None = None
        while True:
            found = database.execute(*_query(conditions, trails, newest_first, after, batch), prepare=False).fetchall()
            page = []
            for time, trail_id, seq, outcome, *fields in found:
                row, after = FleetRow(*fields), (time, trail_id, seq)
                if row.seq != seq or filters.status not in (None, row.status):
                    continue
                if HAS_WORDS in exact:
                    bodies.clear()
                    stored = "SELECT seq, content FROM bodies WHERE trail_id = %s AND seq IN (%s, %s)"
                    bodies.update(database.execute(stored, [trail_id, row.seq, outcome], binary=True))
                values = (row.tool, row.reason, row.error, row.seq, outcome, *exact.values())
                if not exact or judge.execute(judging + " AND ".join(exact), values).get:
                    page.append(row)
            if page:
                yield page
            if len(found) < batch:
                return
            batch = min(4 * batch, MAX_BATCH)


def _query(
    conditions: dict[str, str | int],
    trails: list[int] | None,
    newest_first: bool,
    after: tuple[str, int, int] | None,
    limit: int,
) -> tuple[str, list[Any]]:
    source = {"ok": "entries", "in_flight": _MAYBE_OPEN}.get(str(conditions.get(_STATUS, "ok")), _NOT_OK)
    usable = {key: value for key, value in conditions.items() if key != _STATUS or source is _NOT_OK}
    where = [each for key, value in usable.items() for each in _translated(key, str(value))]
    if trails is not None:
        where.append(("trail_id = ANY(%s)", [trails]))
    if after:
        sign = "<" if newest_first else ">"
        where += [
            (f'"timestamp" {sign}= %s', [after[0]]),
            (f'("timestamp", trail_id, seq) {sign} (%s, %s, %s)', [*after]),
        ]
    wanted, way = "".join(f" AND {text}" for text, _ in where), "DESC" if newest_first else "ASC"
    view = _unabridged_view() if trails is not None and len(trails) == 1 else "activity"
    query = _PAGE.format(columns=_COLUMNS, view=view, source=source, conditions=wanted, way=way)
    return query, [*(value for _, values in where for value in values), limit]


@cache
def _unabridged_view() -> str:
    """`activity` without its last condition, which leaves to a forked trail's successor all that the two share."""
    [query] = re.findall(r"CREATE VIEW activity AS(.*?)AND NOT CASE", "".join(first_scripts()), re.DOTALL)
    return f"({query}) AS activity"


def _translated(condition: str, value: str) -> Iterator[tuple[str, list[Any]]]:
    """PostgreSQL's form of a condition, such that an index applies. A glob's lets a few rows too many through."""
    if condition == _GLOB:
        start = re.split(r"[*?[]", value)[0][:INDEXED_LENGTH]
        yield f"left(tool, {INDEXED_LENGTH}) LIKE %s", [f"{_like(start)}%"]
        if "[" not in value and value != f"{start}*":
            yield "tool LIKE %s", [_like(value).replace("*", "%").replace("?", "_")]
    elif condition == _STUDY:
        yield f'study IS NOT NULL AND left(lower(study), {INDEXED_LENGTH}) = lower(%s COLLATE "C")', [value]
    elif condition in _BY_THEIR_START and len(value) < INDEXED_LENGTH:
        column = condition.split()[0]
        yield f"left({column}, {INDEXED_LENGTH}) = %s", [value]
        if column == "method" and value != "tools/call":
            yield "method <> 'tools/call'", []
    elif condition != HAS_WORDS:
        yield condition.replace("timestamp", '"timestamp"').replace("?", "%s"), [value]


def _like(text: str) -> str:
    return re.sub(r"[\\%_]", r"\\\g<0>", text)
