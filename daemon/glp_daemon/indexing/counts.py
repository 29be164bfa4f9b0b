"""How many calls there were on each local day, or in each hour."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import apsw

from glp_daemon.indexing.lookup import Stretch, read, stretches, within
from glp_daemon.indexing.shards import OPEN, TALLY, Checked
from glp_daemon.journal.trail import Trail, open_trail
from glp_schema.control.review import ActivityParams, Bar
from glp_schema.errors import GlpError
from glp_schema.periods import bounds, span

MAX_BARS = 1000
USUAL_BARS = {"day": 14, "hour": 24}

_LABELS = {"day": "%Y-%m-%d", "hour": "%Y-%m-%dT%H"}


def count_calls(path: Path, params: ActivityParams, index: Sequence[Checked] = ()) -> list[Bar]:
    """The index counts all calls, so it does not serve a caller who may see only some."""
    bars = {label: Bar(label) for label in _labels(params)}
    since, until = span(min(bars))[0], span(max(bars))[1]
    conditions = {"quarter >= ?": since[:16], "quarter <= ?": until[:16]}
    query = (
        f"SELECT quarter, status, sum(calls), sum(writes) FROM ({{}}) WHERE {' AND '.join(conditions)} GROUP BY 1, 2"
    )
    labels: dict[str, str] = {}
    with open_trail(path) as trail:
        for whole in stretches(() if trail.boundary else index, 1, trail.segments[-1].last):
            stretch = within(trail, whole, since, until)
            rows = _tallies(trail, stretch, query, tuple(conditions.values())) if stretch else ()
            for quarter, status, calls, writes in rows:
                if quarter not in labels:
                    labels[quarter] = _local(f"{quarter}Z").strftime(_LABELS[params.by])
                if (bar := bars.get(labels[quarter])) is None:  # lies between the two turns of a repeated hour
                    continue
                bar.calls, bar.writes = bar.calls + calls, bar.writes + writes
                bar.by_status[status] = bar.by_status.get(status, 0) + calls
    return list(bars.values())


def _tallies(trail: Trail, stretch: Stretch, query: str, values: tuple[str | int, ...]) -> Iterator[Any]:
    kept = read(stretch.covered_by, partial(_kept, query, values))
    counted, ranges = kept or ([], [(stretch.first, stretch.last)])
    yield from counted
    for first, last in ranges:
        for segment in trail.segments:
            if segment.first <= last and first <= segment.last:
                yield from segment.rows(query.format(TALLY), (first, last, *values))


def _kept(query: str, values: tuple[str | int, ...], database: apsw.Connection) -> tuple[list[Any], list[Any]]:
    """A shard's tallies, and the calls that they leave out because those had not ended."""
    counted = database.execute(query.format("SELECT * FROM tallies"), values).fetchall()
    return counted, database.execute("SELECT rowid, rowid FROM rows WHERE rows MATCH ?", (OPEN,)).fetchall()


def _labels(params: ActivityParams) -> list[str]:
    step = timedelta(days=1) if params.by == "day" else timedelta(hours=1)
    since, until = bounds(params.since, params.until or "today")
    last = _local(until or "")
    count = (last - _local(since)) // step + 2 if since else USUAL_BARS[params.by]
    if count > MAX_BARS + 1 or not 1970 < last.year < 9999:
        raise GlpError(f"That is more than {MAX_BARS} {params.by}s, or no time of a trail.", "Give a shorter period.")
    labels = [(last - step * back).strftime(_LABELS[params.by]) for back in reversed(range(count))]
    return [label for label in labels if not since or span(label)[1] >= since]


def _local(stamp: str) -> datetime:
    """As the wall clock shows it, so that a step of a day is a day of the calendar."""
    return datetime.fromisoformat(stamp).astimezone().replace(tzinfo=None)
