"""A CSV or XLSX file as rows of text, and the header among them."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from glp_client.register.workbooks import read_workbook
from glp_schema.control.evidence import MAX_IMPORT_BYTES, Table
from glp_schema.errors import GlpError

HEADER_WITHIN_ROWS = 50

_SPELLINGS = {"filehash": "sha256", "hash": "sha256", "unit": "businessunit", "details": "detail", "note": "notes"}
_NO_HEADER = (
    f"Within the first {HEADER_WITHIN_ROWS} rows, one must name the columns: evidence_id for evidence, finding_id for"
    " findings, or control_id and framework for controls."
)


class Grid(NamedTuple):
    table: Table
    header: list[str]
    rows: Iterator[tuple[int, list[str]]]  # those below the header, each with the number that a spreadsheet shows


def column_key(title: str) -> str:
    """`Control ID`, `controlId` and `control_id` are one name."""
    key = "".join(filter(str.isalnum, title.casefold()))
    return _SPELLINGS.get(key, key)


def read_grid(path: Path, sheet: str | None = None, encoding: str = "utf-8-sig") -> Grid:
    with path.open("rb") as file:
        content = file.read(MAX_IMPORT_BYTES + 1)
    if len(content) > MAX_IMPORT_BYTES:
        raise GlpError(f"{path} is larger than {MAX_IMPORT_BYTES >> 20} MiB.", "Split it.")
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        return _workbook(path, content, sheet)
    try:
        text = content.decode(encoding)
    except (UnicodeDecodeError, LookupError):
        remedy = 'Save it as "CSV UTF-8" or XLSX, or name its encoding, as in --encoding cp1252 or --encoding utf-16.'
        raise GlpError(f"{path} is not text in {encoding.removesuffix('-sig')}.", remedy) from None
    for delimiter in ",;\t|":
        top = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=delimiter, skipinitialspace=True)
        if _with_header(top):
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
            if grid := _with_header(_checked(reader)):
                return grid
    raise GlpError(f"{path} has no header that is known.", _NO_HEADER)


def _checked(reader: Iterator[list[str]]) -> Iterator[list[str]]:
    done = 0
    try:
        for row in reader:
            yield row
            done += 1
    except csv.Error as error:
        remedy = "Look there for a quotation mark that is not closed or not doubled. Nothing was changed."
        raise GlpError(f"Row {done + 1} cannot be read: {error}.", remedy) from None


def _with_header(rows: Iterator[list[str]]) -> Grid | None:
    numbered = enumerate(rows, 1)
    for _, row in islice(numbered, HEADER_WITHIN_ROWS):
        keys = set(map(column_key, row))
        if {"findingid", "controlid"} <= keys and ("evidenceid" not in keys or "severity" in keys):
            return Grid("findings", row, numbered)
        if {"evidenceid", "controlid"} <= keys:
            return Grid("evidence", row, numbered)
        if {"controlid", "framework"} <= keys:
            return Grid("controls", row, numbered)
    return None


def _workbook(path: Path, content: bytes, wanted: str | None) -> Grid:
    sheets = read_workbook(path, content, wanted)
    grids = {name: grid for name, rows in sheets.items() if (grid := _with_header(iter(rows)))}
    if len(grids) > 1:
        cause = f"{path} has several sheets that could be meant: {', '.join(grids)}."
        raise GlpError(cause, "Import each by itself with --sheet NAME, the controls first.")
    if not grids:
        raise GlpError(f"No sheet of {path} has a header that is known.", _NO_HEADER)
    return next(iter(grids.values()))
