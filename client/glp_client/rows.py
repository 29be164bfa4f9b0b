"""How rows of the trail, and differences, are shown to a person."""

from collections.abc import Iterable

import msgspec

from glp_client.reports.words import clock_time
from glp_client.terminal import print_table, printable
from glp_schema.control.service import Change
from glp_schema.control.trail import Row

HEADER = ("SEQ", "TIME", "WHO", "WHAT", "STATUS", "REASON")


def status_text(row: Row) -> str:
    if row.role.startswith("imported "):
        return f"{row.status} (IMPORTED)"
    return f"{row.status} (late answer: {row.late_status})" if row.late_status else row.status


def cells(row: Row) -> tuple[object, ...]:
    what = row.tool if row.method == "tools/call" and row.tool else f"{row.method} {row.tool or row.server or ''}"
    note = f"{row.reason or ''} [{row.rule}]".strip() if row.status == "denied" else row.reason or ""
    return row.seq, clock_time(row.timestamp, row.utc_offset), row.principal_id, what.strip(), status_text(row), note


def print_rows(rows: Iterable[Row]) -> None:
    print_table(HEADER, map(cells, rows))


def print_changes(changes: Iterable[Change], indent: str = "") -> None:
    for change in changes:
        print(printable(f"{indent}{change.key}"))
        for sign, value in (("-", change.old), ("+", change.new)):
            if value is not None:
                print(printable(f"{indent}  {sign} {msgspec.json.encode(value).decode()}"))
