"""Turns a sheet's cells into the register's rows. The first mistake stops it, with its row and column."""

import difflib
import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, get_args

import msgspec

from glp_client.register.days import Order, order_shown_by, read_day
from glp_client.register.grids import Grid, column_key
from glp_schema.control import evidence as api
from glp_schema.control.evidence import GIVEN, MAX_IMPORT_ROWS, Table
from glp_schema.errors import GlpError, suggest
from glp_schema.labels import CLASSIFICATIONS

_NOTHING = ("", "-", "–", "—", "n/a", "na", "none", "null", "never")
_AN_END = re.compile(r"(?i)expir|valid|until|(\b|_)ends?(\b|_)|gültig")
_ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+\d{2,3}")
_DAYS = ("collected_at", "valid_until")


class Sheet(NamedTuple):
    table: Table
    rows: list[dict[str, Any]]
    ignored: list[str]  # columns that the register has no place for


def read_sheet(grid: Grid, order: Order | None = None) -> Sheet:
    fields = {field.name: field.required for field in msgspec.structs.fields(GIVEN[grid.table]) if field.name != "row"}
    places, ignored = _columns(grid, fields)
    lines, width = [], len(grid.header)
    for number, cells in grid.rows:
        if "".join(cells).strip() and cells != grid.header:
            if len(cells) > width and "".join(cells[width:]).strip():
                cause = f"Row {number} has more cells than the header has columns."
                raise GlpError(cause, "Put quotes around a value that holds the separator. Nothing was changed.")
            lines.append((number, cells + [""] * (width - len(cells))))
            if len(lines) > MAX_IMPORT_ROWS:
                raise GlpError(f"An import holds up to {MAX_IMPORT_ROWS:,} rows.", "Split the sheet.")
    order = order or order_shown_by({cells[places[name]] for name in _DAYS if name in places for _, cells in lines})
    readers = [(name, place, reader_of(name, order), fields[name]) for name, place in places.items()]
    rows = []
    for number, cells in lines:
        row: dict[str, Any] = {"row": number}
        for name, place, read, is_required in readers:
            try:
                row[name] = value = read(cells[place].strip())
                if value is None and is_required:
                    raise GlpError("it is empty.", "Fill it in, or take the row out.")
            except GlpError as error:
                cause = f"Row {number}, column {grid.header[place].strip()}: {error.cause}"
                raise GlpError(cause, f"{error.remedy} Nothing was changed.") from None
        rows.append(row)
    return Sheet(grid.table, rows, ignored)


def reader_of(name: str, order: Order | None = None) -> Callable[[str], Any]:
    """What makes a field's value from the text of a cell or an option."""
    if name in _DAYS:
        return cache(lambda text: None if text.lower() in _NOTHING else read_day(text, order))
    if name == "classification":
        return cache(lambda text: _one_of(CLASSIFICATIONS, text) or "RESTRICTED")
    if name in ("status", "severity"):
        return cache(partial(_one_of, get_args(api.FindingStatus if name == "status" else api.Severity)))
    if name == "sha256":
        return _digest
    if name.endswith("_id"):
        return _id
    return _text if name in ("title", "notes", "detail") else _name


def _columns(grid: Grid, fields: dict[str, bool]) -> tuple[dict[str, int], list[str]]:
    known, places, ignored = {column_key(name): name for name in fields}, dict[str, int](), []
    for place, title in enumerate(grid.header):
        if (name := known.get(column_key(title))) is None:
            ignored += [title.strip()] if title.strip() else []
        elif places.setdefault(name, place) != place:
            raise GlpError(f"Two columns stand for {name}.", "Keep one. Nothing was changed.")
    absent = {key: name for key, name in known.items() if name not in places}
    for title in ignored:  # a misspelt `valid_until` would make all evidence valid for ever
        if near := difflib.get_close_matches(column_key(title), absent, n=1, cutoff=0.75):
            raise GlpError(f"The column `{title}` is not known.", f"Did you mean `{absent[near[0]]}`? Rename it.")
    if missing := [name for name in absent.values() if fields[name]]:
        raise GlpError(f"A sheet of {grid.table} needs the column {', '.join(missing)}.", "Add it to the header.")
    if "valid_until" in absent.values() and (ends := [t for t in ignored if _AN_END.search(t)]):
        raise GlpError(f"The column `{ends[0]}` is not known.", "Did you mean `valid_until`? Rename it.")
    return places, ignored


def _one_of(choices: tuple[str, ...], text: str) -> str | None:
    if not text:
        return None
    if chosen := [choice for choice in choices if column_key(choice) == column_key(text)]:
        return chosen[0]
    raise GlpError(f"`{text[:40]}` is not a known value.", suggest(text, choices))


def _digest(text: str) -> str | None:
    if (digest := text.lower().removeprefix("sha256:")) in _NOTHING:
        return None
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise GlpError(f"`{text[:70]}` is not a SHA-256.", "Give the 64 digits that `sha256sum` prints.")
    return digest


def _id(text: str) -> str | None:
    if _ROUNDED.fullmatch(text):
        cause = f"`{text[:40]}` has lost digits, since a spreadsheet program rounds a long number."
        raise GlpError(cause, "Format the column as text and write the id again.")
    return _name(text)


def _name(text: str) -> str | None:
    if not text.isascii():  # two ids that look the same are one
        text = unicodedata.normalize("NFC", re.sub("[\u00ad\u200b\u2060\ufeff]", "", text))
    return _within(" ".join(text.split()), api.MAX_NAME_LENGTH)


def _text(text: str) -> str | None:
    return _within(text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " "), api.MAX_TEXT_LENGTH)


def _within(text: str, limit: int) -> str | None:
    if len(text) > limit:
        raise GlpError(f"it has more than {limit:,} characters.", "Shorten it.")
    if "\0" in text:
        raise GlpError("it holds a NUL character.", "Type it again.")
    return text or None
