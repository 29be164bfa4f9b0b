"""The report of the trail."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from glp_client.reports.cover import (
    counts_text,
    covered,
    decision_text,
    labelled,
    period_text,
    signature_text,
    value_text,
)
from glp_client.reports.model import Cell, Column, PrintedTable, Report, Table
from glp_client.reports.printed import COLUMNS, printed_row
from glp_client.reports.words import Words, clock_time
from glp_schema.control.reports import Cover, Record
from glp_schema.periods import span, time_here

_WIDTHS = {
    "seq": 9, "time": 25, "principal_id": 12, "principal_name": 20, "role": 12, "method": 18, "tool": 26, "status": 16,
    "reason": 45, "study": 12, "old_value": 25, "new_value": 25, "signatures": 50, "decisions": 40, "imported": 14,
    "arguments": 50, "result": 50, "error": 30, "rule": 20, "late_status": 12, "record_class": 12, "server": 12,
    "client": 16, "model": 16, "duration_ms": 12, "detail": 40, "timestamp": 28, "entry_hash": 66,
    "extent": 40,
}  # fmt: skip
DATA_COLUMNS = [Column(*each) for each in _WIDTHS.items()]


def trail_report(words: Words, cover: Cover, records: Callable[[], Iterable[Record]]) -> Report:
    period = _period(words, cover)
    with_events = not cover.filters or cover.filters.keys() & {"events", "method", "record_class"}
    extent = words("complete" if cover.complete else "incomplete")
    facts = labelled(
        words,
        period=period,
        filters=_filters(words, cover) or words("no_filters"),
        extent=f"{extent} {words('with_events' if with_events else 'without_events')}",
        rows=words.number(cover.rows) + (f" ({counts_text(words, cover.by_status)})" if cover.rows else ""),
    )
    data = Table(words("trail_title"), DATA_COLUMNS, lambda: marked_rows(words, cover, records()))
    printed = PrintedTable(words("records"), COLUMNS, lambda: (printed_row(words, each) for each in records()))
    return covered(words, cover, period, facts, data, [printed])


def marked_rows(words: Words, cover: Cover, records: Iterable[Record]) -> Iterable[Sequence[Cell]]:
    """Unless they are the whole trail, the first says so, since a file may have no cover."""
    filters = _filters(words, cover)
    named = filters and f"{words.label('filters')}{words('colon')} {filters}"
    extent = " ".join(filter(None, (words("incomplete"), *map(words.gap, cover.gaps), named)))
    if cover.gaps and not (cover.rows or cover.complete):  # what was asked for may lie in a gap
        return [[extent if column.name == "extent" else None for column in DATA_COLUMNS]]
    return data_rows(words, records, None if cover.complete else extent)


def _filters(words: Words, cover: Cover) -> str:
    named = {name: value for name, value in cover.filters.items() if name != "events"}
    named |= {name: time_here(span(named[name])[end]) for end, name in enumerate(("since", "until")) if name in named}
    named |= {name: words.term(named[name]) for name in ("status", "record_class") if name in named}
    return ", ".join(f"{words.label(name)} = {value}" for name, value in named.items())


def _period(words: Words, cover: Cover) -> str:
    asked_since, asked_until = cover.filters.get("since"), cover.filters.get("until")
    since, until = span(asked_since)[0] if asked_since else cover.first, cover.made_at
    until = min(span(asked_until)[1], until) if asked_until else until
    if since and since > until:
        return words("from", since=time_here(since))
    return period_text(words, since, until) if since else words("up_to", until=time_here(until))


def data_rows(words: Words, records: Iterable[Record], extent: str | None = None) -> Iterator[Sequence[Cell]]:
    """`extent` stands in the first row. In English the codes stay as the filters and the view `calls` spell them."""
    terms = {} if words.language == "en" else words.tables["term"]
    for r in records:
        old = value_text(words, r.values.old) if r.values else None
        new = value_text(words, r.values.new) if r.values and r.values.new else None
        signatures = "\n".join(signature_text(words, each) for each in r.signatures) if r.signatures else None
        decisions = "\n".join(decision_text(words, each) for each in r.decisions) if r.decisions else None
        imported = words("imported", seq=str(r.imported)) if r.imported else None
        late_status = r.late_status and terms.get(r.late_status, r.late_status)
        yield (
            r.seq, clock_time(r.timestamp, r.utc_offset), r.principal_id, r.principal_name, r.role, r.method, r.tool,
            terms.get(r.status, r.status), r.reason, r.study, old, new, signatures, decisions, imported,
            r.arguments, r.result, r.error, r.rule, late_status, r.record_class, r.server,
            r.client, r.model, r.duration_ms, r.detail, r.timestamp, r.entry_hash, extent,
        )  # fmt: skip
        extent = None
