"""Writes a report as the calling user. Its files get their names only once they are whole and on disk."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from glp_client.control import ControlClient, from_base64
from glp_client.new_files import drafted, place_of
from glp_client.reports.formats import FORMATS, known_formats
from glp_client.reports.formats.csv_file import CsvWriter
from glp_client.reports.model import Format
from glp_client.reports.review import fetch_review, review_report
from glp_client.reports.trail import DATA_COLUMNS, data_rows, marked_rows, trail_report
from glp_client.reports.words import Words
from glp_schema.control.copies import STREAM_EXPORT, Made, StreamParams
from glp_schema.control.reports import REPORT, Cover, Record, ReportParams
from glp_schema.control.review import PeriodParams
from glp_schema.control.trail import Filters
from glp_schema.errors import GlpError, suggest

# The daemon writes and signs these itself, since they hold the entries byte for byte.
SIGNED_FORMATS = {"json": "application/json", "text": "text/plain; charset=utf-8"}
_decode_records = msgspec.json.Decoder(list[Record]).decode


class Written(msgspec.Struct):
    files: list[str]  # the report, then what stands beside it
    media_type: str
    lines: list[str]  # what to tell the person
    about: Cover | Made

    def as_data(self) -> dict[str, Any]:
        return {**msgspec.to_builtins(self.about), "files": self.files, "remarks": self.lines[1:]}


def write_report(
    client: ControlClient, subject: Filters | PeriodParams, out: Path, name: str | None = None, language: str = "en"
) -> Written:
    """A report of the trail under some `Filters`, or of a period's review, in the new file `out`.

    `name` is the format's. With none, the file's ending decides.
    """
    words, place = Words(language), place_of(out)
    formats = known_formats(client, (name or _ending(out)).lower())
    name = _format_name(name, out, [*(formats | SIGNED_FORMATS if isinstance(subject, Filters) else formats)])
    if isinstance(subject, Filters):
        subject = Filters(**{field: getattr(subject, field) for field in Filters.__struct_fields__})
        if name in SIGNED_FORMATS:
            return _signed_export(
                client, StreamParams(**msgspec.structs.asdict(subject), format=name, place=place), out
            )
    chosen = FORMATS.open(name, formats[name])
    files = [out, *(Path(f"{out}{ending}") for ending in chosen.beside)]
    with drafted(*files) as draft:
        params = ReportParams(filters=None, format=name, place=place, max_rows=chosen.max_rows)
        if isinstance(subject, Filters):
            params.filters = subject
            write = _streamed_csv if name == "csv" else partial(_spooled, chosen)
            cover, remarks = write(client, params, words, draft)
            summary = f"Exported {cover.rows:,} rows to {out}: {_extent(cover.complete, 'only a part of the trail')}."
        else:
            review, cover = fetch_review(client, subject), client.call(REPORT, params)
            chosen.write(report := review_report(words, cover, review), draft)
            summary, remarks = f"Wrote the review, with {review.findings:,} findings, to {out}.", report.remarks
    lines = [summary, *(f"Its data is in {file}." for file in files[1:]), *cover.gaps, *remarks]
    return Written([*map(str, files)], chosen.media_type, lines, cover)


def _streamed_csv(client: ControlClient, params: ReportParams, words: Words, draft: Path) -> tuple[Cover, list[str]]:
    """CSV has no cover to wait for, so it is written while the daemon still reads."""
    first: list[Record] = []
    second_row_at: int

    def take(line: bytearray) -> None:
        nonlocal second_row_at
        records = _decode_records(line)
        if not first:
            first.append(records.pop(0))
            writer.add(data_rows(words, first))
            second_row_at = file.tell()
        writer.add(data_rows(words, records))

    with draft.open("w+b") as file:
        writer = CsvWriter(file, words, DATA_COLUMNS)
        second_row_at = file.tell()
        cover = _receive(client, params, take)
        if not cover.complete:  # known only now, so the first row is written anew
            draft.unlink()
            with draft.open("wb") as marked:
                CsvWriter(marked, words, DATA_COLUMNS).add(marked_rows(words, cover, first))
                file.seek(second_row_at)
                shutil.copyfileobj(file, marked)
    return cover, writer.remarks()


def _spooled(
    chosen: Format, client: ControlClient, params: ReportParams, words: Words, draft: Path
) -> tuple[Cover, list[str]]:
    """The records wait on disk, so that a slow format keeps no snapshot of the journal open."""
    with tempfile.TemporaryFile(dir=draft.parent) as spool:

        def records() -> Iterator[Record]:
            spool.seek(0)
            for line in spool:
                yield from _decode_records(line)

        cover = _receive(client, params, spool.write)
        chosen.write(report := trail_report(words, cover, records), draft)
    return cover, report.remarks


def _receive(client: ControlClient, params: ReportParams, take: Callable[[bytearray], object]) -> Cover:
    line = bytearray()

    def add(piece: str) -> None:
        line.extend(from_base64(piece))
        if line.endswith(b"\n"):
            take(line)
            line.clear()

    return client.call(REPORT, params, add)


def _signed_export(client: ControlClient, params: StreamParams, out: Path) -> Written:
    with drafted(out) as draft, draft.open("wb") as file:
        made = client.call(STREAM_EXPORT, params, lambda piece: file.writelines([from_base64(piece[1])]))
    summary = f"Exported {made.manifest.entries:,} entries to {out}: {_extent(made.manifest.complete)}."
    return Written([str(out)], SIGNED_FORMATS[params.format], [summary, *made.manifest.gaps], made)


def _extent(is_complete: bool, otherwise: str = "marked INCOMPLETE") -> str:
    return "the whole trail" if is_complete else otherwise


def _ending(out: Path) -> str:
    return out.suffix[1:].lower().replace("txt", "text") or "json"


def _format_name(name: str | None, out: Path, known: list[str]) -> str:
    ending = _ending(out)
    if name is None:
        if ending not in known:
            raise GlpError(f"The name {out.name} does not say which format it is.", f"Add --format {'|'.join(known)}.")
        return ending
    if (name := name.lower()) not in known:
        raise GlpError(f"`{name[:40]}` is not one of the formats {', '.join(known)}.", suggest(name, known))
    if ending in known and ending != "text" and ending != name:
        raise GlpError(f"A {name} file named {out.name} would not open.", f"Name it {out.stem}.{name}.")
    return name
