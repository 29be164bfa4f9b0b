"""Finds calls and events in all segments. Each function opens the trail for itself, and runs off the event loop."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from glp_daemon.indexing.lookup import Stretch, candidates, stretches, within
from glp_daemon.indexing.shards import Checked
from glp_daemon.journal.gaps import break_in_words, gaps_of
from glp_daemon.journal.trail import Trail, open_trail
from glp_daemon.journal.words import HAS_WORDS, terms
from glp_schema.control.trail import Filters, Page, Row, SearchParams, Shown, ShownEntry
from glp_schema.errors import GlpError
from glp_schema.periods import bounds
from glp_schema.studies import ADVICE, study_id

MAX_TEXT_LENGTH = 500

_COLUMNS = ", ".join(Row.__struct_fields__)
_LINKED = "SELECT entry, entry_hash FROM journal WHERE seq = ?1 OR request = ?1 OR parent = ?1 ORDER BY seq LIMIT ?2"
_MAX_LINKED_ENTRIES = 1000


def search(path: Path, params: SearchParams, index: Sequence[Checked] = ()) -> Page:
    """Rows come in the order of their numbers. `index` only saves time."""
    conditions = filter_conditions(params)
    newest_first, (since, until) = params.order == "newest", bounds(params.since, params.until)
    with open_trail(path) as trail:
        first, last = 1, trail.segments[-1].last
        if params.cursor is not None:
            if not (params.cursor.isdecimal() and len(params.cursor) < 17):
                raise GlpError(f"`{params.cursor[:40]}` is not a cursor.", "Pass the `next_cursor` of the page before.")
            first, last = (first, min(last, int(params.cursor) - 1)) if newest_first else (int(params.cursor) + 1, last)
        rows: list[Row] = []
        for whole in list(stretches(index, first, last))[:: -1 if newest_first else 1]:
            if len(rows) <= params.limit and (stretch := within(trail, whole, since or "", until or "~")):
                rows += _matching(trail, stretch, conditions, newest_first, params.limit + 1 - len(rows))
        page, gaps = rows[: params.limit], list(gaps_of(trail))
    return Page(page, len(page), str(page[-1].seq) if len(rows) > params.limit else None, gaps)


def filter_conditions(filters: Filters) -> dict[str, str | int]:
    """Conditions on the view `activity`, each with the value for its one placeholder. Cheap ones come first."""
    conditions: dict[str, str | int] = {
        f"{column} = ?": value
        for column in ("principal_id", "server", "method", "status", "record_class")
        if (value := getattr(filters, column)) is not None
    }
    if filters.tool is not None:
        is_glob = any(sign in filters.tool for sign in "*?[")
        conditions["tool GLOB ?" if is_glob else "tool = ?"] = filters.tool.replace("[!", "[^")
    if filters.study is not None:
        if (study := study_id(filters.study)) is None:
            raise GlpError(f"`{filters.study[:100]}` cannot be a study's id.", ADVICE)
        conditions["study = ? COLLATE NOCASE"] = study
    since, until = bounds(filters.since, filters.until)
    if since:
        conditions["timestamp >= ?"] = since
    if until:
        conditions["timestamp <= ?"] = until
    # Whoever names a method or a class wants its events too.
    if not (filters.events or filters.method or filters.record_class):
        conditions["kind <> ?"] = "event"
    if filters.text is not None:
        if len(filters.text) > MAX_TEXT_LENGTH or not terms(filters.text):
            raise GlpError("`text` has no word, or is too long.", f"Give up to {MAX_TEXT_LENGTH} letters or digits.")
        conditions[HAS_WORDS] = filters.text
    return conditions


def _matching(
    trail: Trail, stretch: Stretch, conditions: dict[str, str | int], newest_first: bool, wanted: int
) -> list[Row]:
    """Up to `wanted` rows. Each is read from the journal and meets all conditions there."""
    where, values = "".join(f" AND {each}" for each in conditions), tuple(conditions.values())
    query = f"SELECT {_COLUMNS} FROM activity WHERE seq {{}}{{}} ORDER BY seq {'DESC' if newest_first else ''} LIMIT ?"
    rows: list[Row] = []

    def add(first: int, last: int, which: str, *numbers: str | int) -> None:
        for segment in trail.segments[:: -1 if newest_first else 1]:
            if segment.first <= last and first <= segment.last and len(rows) < wanted:
                found = segment.rows(query.format(which, where), (*numbers, *values, wanted - len(rows)))
                rows.extend(Row(*row) for row in found)

    batch = wanted
    while len(rows) < wanted:
        if (seqs := candidates(stretch, conditions, newest_first, batch)) is None:
            add(stretch.first, stretch.last, "BETWEEN ? AND ?", stretch.first, stretch.last)
        elif seqs:
            add(min(seqs), max(seqs), "IN (SELECT value FROM json_each(?))", str(seqs))
        if seqs is None or len(seqs) < batch:
            break
        stretch = stretch._replace(last=seqs[-1] - 1) if newest_first else stretch._replace(first=seqs[-1] + 1)
        batch *= 4
    return rows


def ended_between(path: Path, after: int, up_to: int, events: bool) -> list[Row]:
    """The rows that were completed by the entries in a range, in that order."""
    ended = (
        "SELECT coalesce(request, seq) FROM journal WHERE seq > ? AND seq <= ?"
        " AND kind NOT IN ('request', 'imported') AND (? OR kind <> 'event') ORDER BY seq"
    )
    with open_trail(path) as trail:
        segments = [segment for segment in trail.segments if segment.last > after]
        firsts = [seq for segment in segments for (seq,) in segment.rows(ended, (after, up_to, events))]
        return [Row(*row) for seq in firsts for row in _at(trail, f"SELECT {_COLUMNS} FROM activity", seq)]


def show(path: Path, seq: int) -> Shown:
    """The call or event that entry `seq` belongs to."""
    with open_trail(path) as trail:
        first = next((each for (each,) in _at(trail, "SELECT coalesce(request, seq) FROM journal", seq)), seq)
        if not (rows := _at(trail, f"SELECT {_COLUMNS}, arguments, result, outcome FROM activity", first)):
            # A call that is hidden from the caller is answered like one that never was.
            is_gone = first != seq and not (trail.holding(first) or trail.boundary)
            cause = f"Entry {seq} answers {first}, which is gone." if is_gone else f"There is no entry {seq}."
            kept = f"The trail has entries {trail.segments[0].first} to {trail.segments[-1].last}."
            raise GlpError(cause, " ".join((kept, *gaps_of(trail))))
        *row, arguments, result, outcome = rows[0]
        row += trail.told_apart(first, arguments), trail.told_apart(outcome or first, result)
        linked = _linked(trail, first)
        own = linked[0].entry if linked else {}
        # The held call may be disposed of or lost, while its approval is kept.
        held = own.get("parent") if "approval_id" in own.get("detail", {}) else None
        warnings = [
            break_in_words(each.number, each.broken)
            for each in trail.segments
            if each.broken and any(list(each.rows(_LINKED, (one, 1))) for one in (first, held))
        ]
        row += linked, _linked(trail, held) if held else [], warnings
    return msgspec.convert(dict(zip(Shown.__struct_fields__, row, strict=True)), Shown)


def _linked(trail: Trail, seq: int) -> list[ShownEntry]:
    found = trail.rows(_LINKED, (seq, _MAX_LINKED_ENTRIES))
    return [ShownEntry(msgspec.json.decode(text), stored_hash) for text, stored_hash in found if trail.may_see(text)]


def _at(trail: Trail, query: str, seq: int) -> list[Any]:
    segment = trail.holding(seq)
    return list(segment.rows(f"{query} WHERE seq = ?", (seq,))) if segment else []
