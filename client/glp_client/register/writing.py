"""The commands that change the register."""

import argparse
import hashlib
import secrets
import sys
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import msgspec

from glp_client.control import ask, connect
from glp_client.register.frameworks import shipped_controls
from glp_client.register.grids import read_grid
from glp_client.register.sending import send_rows
from glp_client.register.sheets import read_sheet, reader_of
from glp_client.terminal import print_json, printable
from glp_schema.control.evidence import CLOSE_FINDING, REMOVE_ROW, RemoveParams, RowParams, Table, WriteParams, Written


def run_import(options: argparse.Namespace) -> int:
    sheet = read_sheet(read_grid(options.file, options.sheet, options.encoding), options.date_order)
    if sheet.ignored:
        print(printable(f"Columns that are not imported: {', '.join(sheet.ignored)}."), file=sys.stderr)
    return _report(options, _send(options, sheet.table, sheet.rows, dry_run=options.dry_run))


def run_load(options: argparse.Namespace) -> int:
    shared = _values(options, "business_unit", "classification", "owner")
    rows = [control | shared for control in shipped_controls(options.framework)]
    return _report(options, _send(options, "controls", rows, existing="keep", dry_run=options.dry_run))


def run_add(options: argparse.Namespace) -> int:
    row = _values(
        options, "evidence_id", "control_id", "kind", "collected_at", "valid_until", "classification", "notes"
    )
    row = {"evidence_id": _new_id("E"), "collected_at": date.today(), **row}  # noqa: DTZ011 - the lab's own day
    if options.file:
        with options.file.open("rb") as file:
            row["sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
    return _report(options, _send(options, "evidence", [row], existing="refuse"), row["evidence_id"])


def run_open(options: argparse.Namespace) -> int:
    row = _values(options, "finding_id", "control_id", "severity", "classification", "detail")
    row = {"finding_id": _new_id("F"), "status": "open", **row}
    return _report(options, _send(options, "findings", [row], existing="refuse"), row["finding_id"])


def run_close(options: argparse.Namespace) -> int:
    return _report(options, ask(options, CLOSE_FINDING, RowParams(id=options.id.strip(), reason=options.reason)))


def run_remove(options: argparse.Namespace) -> int:
    params = RemoveParams(table=options.table, id=options.id.strip(), reason=options.reason)
    return _report(options, ask(options, REMOVE_ROW, params))


def _new_id(letter: str) -> str:
    """Random, since a running number would tell of the rows that are hidden."""
    return f"{letter}-{secrets.token_hex(5)}"


def _values(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    values = {name: reader_of(name)(text.strip()) for name in names if (text := getattr(options, name)) is not None}
    return {name: value for name, value in values.items() if value is not None}


def _send(options: argparse.Namespace, table: Table, rows: Sequence[Mapping[str, object]], **how: Any) -> Written:
    with connect(options) as client:
        return send_rows(client, rows, WriteParams(table=table, rows="", reason=options.reason, **how))


def _report(options: argparse.Namespace, written: Written, new_id: str | None = None) -> int:
    if options.json:
        print_json(msgspec.to_builtins(written) | ({"id": new_id} if new_id else {}))
    elif new_id:
        print(printable(new_id))
    else:
        counts = [f"{getattr(written, name):,} {name}" for name in ("added", "changed", "unchanged")]
        said = f"{written.removed} removed" if written.removed else ", ".join(counts)
        print(f"{written.table.capitalize()}: {said}." + " This was a dry run: nothing was changed." * written.dry_run)
        if written.moved:
            along = ", with their evidence and findings" * (written.table == "controls")
            print(f"Of the changed rows, {written.moved:,} moved to another unit{along}.")
        if written.elsewhere:
            print(f"Of the unchanged rows, {written.elsewhere:,} stand in another unit, so this unit did not get them.")
            print("A writer who does not see that unit can load them for this one.")
        if written.text_kept:
            print(f"In {written.text_kept:,} rows the notes or detail stay as they were, since they are masked.")
    return 0
