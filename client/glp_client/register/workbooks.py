"""A workbook's sheets as rows of text.

They are read in a process of its own, under a cap on memory. A small file can unpack to any size, one stray cell in a
far corner makes a sheet of millions, and the library ends its process when it cannot go on.
"""

import io
import os
import re
import resource
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec

from glp_client.register.number_formats import Padding, paddings
from glp_schema.errors import GlpError, suggest

MAX_MEMORY_BYTES = 2 * 2**30

Sheets = dict[str, list[list[str]]]

# Spares nearly every sheet a second parse.
_FORMULA_WITHOUT_VALUE = re.compile(rb"<(?:\w+:)?f\b[^<>]*+>(?:[^<]*+</(?:\w+:)?f>)?+\s*+(?!<(?:\w+:)?v>[^<])")
_PLACE = re.compile(r"([A-Z]+)(\d+)")
_SAVE_AGAIN = "Save it again as XLSX, without a password."
_TOO_LARGE = f"is damaged, or takes over {MAX_MEMORY_BYTES >> 30} GiB of memory to read."
_LESSEN = 'Delete stray cells far below or beside a table, or save the one sheet as "CSV UTF-8".'


def read_workbook(path: Path, content: bytes, wanted: str | None) -> Sheets:
    """All sheets, or the one that is `wanted`."""
    command = [sys.executable, "-P", "-m", __name__, *([] if wanted is None else [wanted])]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    answer = (_TOO_LARGE, _LESSEN) if done.returncode else msgspec.json.decode(done.stdout)
    if not isinstance(answer, dict):
        raise GlpError(f"{path} {answer[0]}", answer[1])
    return answer


def _answer(content: bytes, wanted: str | None = None) -> Sheets | tuple[str, str]:
    """The sheets, or a cause and its remedy."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if wanted is not None and wanted not in book.sheet_names:
            return f"has no sheet `{wanted}`.", suggest(wanted, book.sheet_names)
        return {
            name: _rows(book.get_sheet_by_name(name, load_merged_cells=True), _misread(*_xml_of(content, name)))
            for name in (book.sheet_names if wanted is None else [wanted])
        }
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        return f"cannot be read: {error}.", _LESSEN if "limit" in str(error) else _SAVE_AGAIN


def _xml_of(content: bytes, sheet: str) -> tuple[bytes, dict[str, Padding]]:
    """Nothing for the formats that are not XLSX. The names of the parts need not follow the order of the sheets."""
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        return b"", {}
    archive = zipfile.ZipFile(file)
    parts = {name.lower(): name for name in archive.namelist()}
    if "xl/workbook.xml" not in parts:
        return b"", {}
    book, links = (archive.read(parts[name]) for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels"))
    listed = next(each for each in ElementTree.fromstring(book).iterfind("*/{*}sheet") if each.get("name") == sheet)
    link_id = next(value for key, value in listed.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in ElementTree.fromstring(links) if each.get("Id") == link_id)
    padded = paddings(archive.read(parts["xl/styles.xml"])) if "xl/styles.xml" in parts else {}
    return archive.read(parts["xl/" + target.lower().removeprefix("/").removeprefix("xl/")]), padded


def _misread(xml: bytes, padded: dict[str, Padding]) -> Iterator[tuple[int, int, str]]:
    """The place and the text of each cell that the library does not give as it shows.

    A script saves formulas without their values. They would read as empty, and evidence as valid for ever.
    """
    if not padded and not _FORMULA_WITHOUT_VALUE.search(xml):
        return
    number = 0
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if row.tag.endswith("}row"):
            number, column = int(row.get("r", number + 1)), 0
            for cell in row:
                column = _column(place[1]) if (place := _PLACE.fullmatch(cell.get("r", ""))) else column + 1
                formula, value = cell.findtext("{*}f"), cell.findtext("{*}v")
                if formula is not None and (value is None or (not value and cell.get("t") != "str")):
                    yield number - 1, column - 1, f"={formula}"
                elif value and cell.get("t", "n") == "n" and (padding := padded.get(cell.get("s", "0"))):
                    yield number - 1, column - 1, padding.shown(_text(float(value)))
            row.clear()


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _rows(sheet: Any, misread: Iterator[tuple[int, int, str]]) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for top, left, text in misread:
        if top < len(rows) and left < len(rows[top]):
            rows[top][left] = text
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # a cell that is merged downwards is in each row
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    for row in rows:
        row[:] = () if row.count("") == len(row) else (cell if type(cell) is str else _text(cell) for cell in row)
    return list(rows)


def _text(cell: object) -> str:
    cell = getattr(cell, "value", cell)  # an error such as #REF! stands as it does in a CSV file
    if isinstance(cell, float) and abs(cell) >= 1e15:  # a workbook keeps 15 digits, and more would be made up
        return f"{cell:.14E}"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


if __name__ == "__main__":
    os.environ["RUST_BACKTRACE"] = "0"  # printing one without memory can hang
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # the cap is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    sys.stdout.buffer.write(msgspec.json.encode(_answer(sys.stdin.buffer.read(), *sys.argv[1:])))
