"""The shipped fonts, and the breaking of text into lines. No font of the PC is used."""

import io
import json
import lzma
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

REGULAR, BOLD, JAPANESE = "DejaVuSans", "DejaVuSans-Bold", "BIZUDPGothic-Regular"
_NOT_PLAIN = re.compile("[^\n -~]")
_BREAK_AFTER = " ,;/_、。"


class Line(NamedTuple):
    bold: str
    plain: str


@cache
def load(font: str) -> dict[int, float]:
    """Registers a font, and gives its characters' widths in thousandths of its size."""
    packed = (Path(__file__).with_name("fonts") / f"{font}.ttf.xz").read_bytes()
    pdfmetrics.registerFont(loaded := TTFont(font, io.BytesIO(lzma.decompress(packed))))
    return {code: loaded.face.charWidths[code] for code, glyph in loaded.face.charToGlyph.items() if glyph}


@cache
def font_of(sign: str, wanted: str) -> str | None:
    return next((font for font in (wanted, REGULAR, JAPANESE) if ord(sign) in load(font)), None)


@cache
def _width(sign: str, wanted: str) -> float:
    return load(font_of(sign, wanted) or REGULAR)[ord(sign)]


@cache
def _plain_width(sign: str) -> float:
    return _width(sign, REGULAR)


@cache
def _printed(sign: str) -> str:
    """Scripts that run from right to left, or whose letters join, would be misprinted one glyph at a time."""
    is_hidden = unicodedata.category(sign) in ("Cc", "Cf", "Co", "Zl", "Zp") or "\ufe00" <= sign <= "\ufe0f"
    is_unfit = is_hidden or sign > "\ufff0" or unicodedata.bidirectional(sign) in ("R", "AL", "AN")
    if is_unfit or not font_of(sign, REGULAR):
        return json.dumps(sign)[1:-1].replace("\x7f", "\\u007f")
    return sign


def drawable(text: str) -> str:
    """`text` with whatever cannot be shown truly written as a JSON escape."""
    return _NOT_PLAIN.sub(lambda found: _printed(found[0]), unicodedata.normalize("NFC", text))


def runs(text: str, wanted: str) -> list[tuple[str, str]]:
    """The stretches of a drawable text, each with its font."""
    if text.isascii():
        return [(wanted, text)] if text else []
    return [(font or wanted, "".join(signs)) for font, signs in groupby(text, lambda sign: font_of(sign, wanted))]


def width_of(text: str, font: str, size: float) -> float:
    return sum(_width(sign, font) for sign in text) * size / 1000


@lru_cache(256)  # names, tools and statuses recur in row after row
def wrap(label: str, text: str, width: float, size: float, hang: str = "") -> tuple[Line, ...]:
    """Lines after the first begin with `hang`. A word that is longer than a line is broken."""
    return tuple(_lines(label, text, width, size, hang))


def _lines(label: str, text: str, width: float, size: float, hang: str) -> Iterator[Line]:
    label, room = drawable(label.replace("\n", " ")), width * 1000 / size
    indent, hanging = "", width_of(hang, REGULAR, 1000)
    for paragraph in drawable(text).split("\n"):
        whole, start = label + paragraph, 0
        edges = [0, *accumulate([*(_width(sign, BOLD) for sign in label), *map(_plain_width, paragraph)])]
        while True:
            end = max(bisect_right(edges, edges[start] + room - (hanging if indent else 0)) - 1, start + 1)
            if end < len(whole) and whole[end] != " ":
                end = max(whole.rfind(sign, (2 * start + end) // 3, end) for sign in _BREAK_AFTER) + 1 or end
            elif end < len(whole):
                end += 1
            yield Line(label[start:end], ("" if start < len(label) else indent) + whole[max(start, len(label)) : end])
            start, indent = end, hang
            if start >= len(whole):
                break
        label = ""
