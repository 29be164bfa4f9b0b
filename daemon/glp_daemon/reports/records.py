"""Reads the rows of a report. It runs in a process of its own."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from glp_daemon.journal.gaps import gaps_of, is_whole
from glp_daemon.journal.search import filter_conditions
from glp_daemon.journal.trail import STAND_INS, Segment, Trail, open_trail
from glp_daemon.reports.beside import beside, named_later
from glp_daemon.reports.plain_calls import EVERY_ROW, Found, decode_asked, plain_calls
from glp_schema.control.trail import Filters, Row
from glp_schema.errors import GlpError

PIECE_BYTES = 256 * 1024
ROWS_A_LINE = 500

_STATUS, _TIME = (itemgetter(Row.__struct_fields__.index(name)) for name in ("status", "timestamp"))
_NAMES_OTHERS = re.compile('"(old_value|approval_id|meaning)":')
_RECORDS = f"""
    SELECT {", ".join(Row.__struct_fields__)},
           own_entry, own_hash, outcome,
           CAST(arguments AS BLOB), CAST(result AS BLOB),
           EXISTS (SELECT 1 FROM journal WHERE parent = activity.seq)
    FROM activity
    CROSS JOIN (SELECT seq AS own_seq, entry AS own_entry, entry_hash AS own_hash FROM journal) ON own_seq = seq
"""


def named_filters(filters: Filters) -> dict[str, Any]:
    """Those that narrow the trail. `events` only widens what another has narrowed."""
    named = {name: getattr(filters, name) for name in Filters.__struct_fields__}
    narrowing = {name: value for name, value in named.items() if value is not None and name != "events"}
    return narrowing and narrowing | ({"events": True} if filters.events else {})


def refuse_too_many(journal: Path, filters: Filters, limit: int, name: str) -> None:
    """Counts no further than the limit, so that the refusal is quick."""
    where, values = _where(filters, 2**53)
    with open_trail(journal) as trail:
        if any(islice(trail.rows(f"SELECT 1 FROM activity {where}", values), limit, None)):
            raise GlpError(
                f"More than {limit:,} rows match, which is the most that the format {name} holds. Nothing was written.",
                "Choose a shorter period with --since and --until, use csv or xlsx, or print the period's review.",
            )


def read_gaps(journal: Path) -> list[str]:
    with open_trail(journal) as trail:
        return list(gaps_of(trail))


def send_records(journal: Path, filters: Filters, last_seq: int, progress: Callable[[bytes], None]) -> dict[str, Any]:
    """Sends the records up to the entry `last_seq`. Gives the facts for the cover."""
    statuses, ends, named = Counter[str](), list[str](), named_filters(filters)
    with open_trail(journal) as trail:
        for batch in _batches(trail, filters, last_seq):
            statuses.update(map(_STATUS, batch))
            ends += map(_TIME, batch)
            ends = [min(ends), max(ends)]
            line = msgspec.json.encode(batch) + b"\n"
            for start in range(0, len(line), PIECE_BYTES):
                progress(line[start : start + PIECE_BYTES])
        if trail.boundary:  # the cover says so, and still says whether events are in it
            named = (named or {"events": True}) | {"visible_to": trail.boundary.in_words}
        facts = {"filters": named, "gaps": list(gaps_of(trail)), "complete": not named and is_whole(trail, last_seq)}
    facts |= {"rows": statuses.total(), "by_status": dict(statuses)}
    return facts | dict(zip(("first", "last"), ends, strict=False))


def _where(filters: Filters, last_seq: int) -> tuple[str, tuple[Any, ...]]:
    conditions = (filter_conditions(filters) if named_filters(filters) else {}) | {"+seq <= ?": last_seq}
    return f"WHERE {' AND '.join(conditions)}", tuple(conditions.values())


def _batches(trail: Trail, filters: Filters, last_seq: int) -> Iterator[list[list[Any]]]:
    """Each record is the list of a `Record`'s fields. A batch ends early on large payloads, to keep memory flat."""
    batch, size = [], 0
    for segment in trail.segments:
        linked_later = named_later(segment, "parent")
        for record, entry, outcome, is_linked in _rows(segment, filters, last_seq):
            seq, (detail, _, arguments, result) = record[0], record[-4:]
            if (arguments and arguments.startswith(STAND_INS)) or (result and result.startswith(STAND_INS)):
                record[-2:] = trail.told_apart(seq, arguments), trail.told_apart(outcome or seq, result)
            if is_linked or seq in linked_later or (detail and _NAMES_OTHERS.search(detail)):
                record += beside(trail, entry)
            batch.append(record)
            size += len(arguments or "") + len(result or "")
            if len(batch) == ROWS_A_LINE or size > PIECE_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _rows(segment: Segment, filters: Filters, last_seq: int) -> Iterator[Found]:
    where, values = _where(filters, last_seq)
    if segment.broken:
        yield from _from_view(segment, where, values)
        return
    # Only the view knows the filters, and what the caller may see.
    chosen = f"SELECT seq FROM activity {where}" if named_filters(filters) or segment.trail.boundary else EVERY_ROW
    for found in plain_calls(segment, chosen, values):
        if isinstance(found, int):
            yield from _from_view(segment, f"{where} AND seq = ?", (*values, found))
        else:
            yield found


def _from_view(segment: Segment, where: str, values: tuple[Any, ...]) -> Iterator[Found]:
    rows = segment.rows(f"{_RECORDS} {where} ORDER BY seq", values)
    for *row, entry, entry_hash, outcome, arguments, result, is_linked in rows:
        asked = decode_asked(entry)
        row += asked.via and asked.via.model, str(asked.detail, "utf-8") if asked.detail else None, entry_hash
        row += arguments and arguments.decode("utf-8", "replace"), result and result.decode("utf-8", "replace")
        yield row, entry, outcome, is_linked
