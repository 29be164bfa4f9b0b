"""Output for people and programs. Text from a model or a tool never acts on the terminal."""

import argparse
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence

# Controls, line separators, direction overrides and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep_lines: bool = False) -> str:
    """`text` with whatever a terminal would act on written as a JSON escape."""

    def escape(match: re.Match[str]) -> str:
        if match[0] == "\n":
            return "\n" if keep_lines else "\\n"
        return f"\\u{ord(match[0]):04x}"

    return _ACTIVE.sub(escape, text)


def json_text(value: object, *, indent: int = 2) -> str:
    import msgspec

    return printable(msgspec.json.format(msgspec.json.encode(value), indent=indent).decode(), keep_lines=True)


def print_json(value: object, *, indent: int = 2) -> None:
    print(json_text(value, indent=indent))


def say(options: argparse.Namespace, data: object, *lines: str) -> None:
    """A command's answer: `data` with `--json`, and else `lines`."""
    if options.json:
        print_json(data)
    else:
        print(*map(printable, lines), sep="\n")


def print_json_array(items: Iterable[object]) -> None:
    """One item a line, as they come, so that a long list costs no memory."""
    separator = "["
    for item in items:
        print(separator, end="")
        print_json(item, indent=-1)
        separator = ","
    print("[]" if separator == "[" else "]")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = map(_padded, zip(header, *rows, strict=True))
    print("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Labels and values, one pair a line. Empty values are left out."""
    shown = [(label, printable(str(value))) for label, value in fields if value not in (None, "")]
    width = max((len(label) for label, _ in shown), default=0)
    for label, value in shown:
        print(f"{label:<{width}}  {value}")


def show_progress(done: int, total: int) -> None:
    """A counter that rewrites its own line, on a terminal only. It vanishes when `done` reaches `total`."""
    if sys.stderr.isatty():
        text = f"{done:,} of {total:,} entries ({done * 100 // total}%)" if done < total else ""
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _padded(column: Sequence[object]) -> list[str]:
    texts = ["" if cell is None else str(cell) for cell in column]
    if (whole := "".join(texts)).isascii() and whole.isprintable():
        width = max(map(len, texts))
        return [text.ljust(width) for text in texts]
    texts = [printable(text) for text in texts]
    widths = [len(text) if text.isascii() else _width(text) for text in texts]
    width = max(widths)
    return [text + " " * (width - own) for text, own in zip(texts, widths, strict=True)]


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(sign) in "WF") for sign in text if not unicodedata.combining(sign))
