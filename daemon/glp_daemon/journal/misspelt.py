"""A filter that is misspelt finds nothing, which would read as proof that nothing happened."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Protocol

from glp_daemon.access.globs import WideGlobs
from glp_daemon.indexing.shards import Checked
from glp_daemon.journal.search import search
from glp_daemon.journal.trail import Trail, open_trail
from glp_daemon.protocol.names import split_name
from glp_schema.control.trail import Filters, SearchParams
from glp_schema.errors import GlpError

MAX_NAMES = 2000
MAX_GUESSES = 5

_IN_WORDS = {"principal_id": "the person's id", "tool": "the tool", "server": "the server", "method": "the method"}
# One step through the column's index for each value, however many entries have it.
_DISTINCT = (
    "WITH RECURSIVE seen (value) AS (SELECT min({0}) FROM journal WHERE {0} IS NOT NULL UNION ALL"
    " SELECT (SELECT min({0}) FROM journal WHERE {0} > value) FROM seen WHERE value IS NOT NULL LIMIT ?)"
    " SELECT value FROM seen WHERE value IS NOT NULL"
)
_PRINTED_NAME = (
    "SELECT json_extract(entry, '$.principal.name') FROM journal WHERE principal_id = ? ORDER BY seq DESC LIMIT 1"
)


class Rows(Protocol):
    def has(self, column: str, value: str) -> bool:
        """Only rows that the caller may see count."""

    def people(self) -> dict[str, str]:
        """Printed names, by id."""

    def tools(self) -> list[str]: ...


@dataclass
class JournalRows:
    path: Path
    index: Sequence[Checked]

    def has(self, column: str, value: str) -> bool:
        setattr(params := SearchParams(events=True, limit=1), column, value)
        return bool(search(self.path, params, self.index).entries)

    def people(self) -> dict[str, str]:
        with open_trail(self.path) as trail:
            ids = _distinct(trail, "principal_id")
            return {each: " ".join(str(text) for (text,) in trail.rows(_PRINTED_NAME, (each,))) for each in ids}

    def tools(self) -> list[str]:
        with open_trail(self.path) as trail:
            hidden = trail.boundary.hidden_servers if trail.boundary else ()
            return [tool for tool in _distinct(trail, "tool") if split_name(tool)[0] not in hidden]


def refuse_misspelt(rows: Rows, filters: Filters, known: Collection[str] = ()) -> None:
    """Raises if no row has a filter's value and some have one like it.

    `known` are the names of today's people, servers and tools. That one of those has no row is a true answer.
    """
    for column, in_words in _IN_WORDS.items():
        if (value := getattr(filters, column)) is None or value in known:
            continue
        guesses = [each for each in dict.fromkeys(_guesses(rows, column, value, known)) if each != value]
        if not guesses or rows.has(column, value):
            continue
        if meant := " or ".join(f"`{guess}`" for guess in guesses[:MAX_GUESSES] if rows.has(column, guess)):
            raise GlpError(f"No row has {in_words} `{value[:200]}`.", f"Did you mean {meant}?")


def _guesses(rows: Rows, column: str, value: str, known: Collection[str]) -> Iterator[str]:
    """The likeliest first."""
    typed = value[:200].strip().lower()
    likeness = 0.8 if known else 1  # where no names are known, one that differs by a letter may be real and unused
    if column == "method":
        yield typed
    elif column == "principal_id":
        yield from _nearest(typed, people := rows.people(), likeness)
        for each, printed in people.items():
            if typed and {*typed.replace(",", " ").split()} <= {*printed.lower().split()}:
                yield each
    elif column == "server":
        yield from _nearest(typed, {split_name(tool)[0] for tool in rows.tools()}, likeness)
    else:
        tools = [*rows.tools(), *sorted(each for each in known if "__" in each)]
        yield from filter(WideGlobs([typed]).find, tools)
        if (server := split_name(value)[0]) in known:  # twin instruments have the same tools
            tools = [tool for tool in tools if split_name(tool)[0] == server]
        if known and not re.search("[/:]", typed):  # any two files of a folder look alike
            # A tool that is known and unused, such as set_result, is no reason to suggest get_result.
            yield from list(_nearest(typed, tools, 0.9))[:1]


def _distinct(trail: Trail, column: str) -> list[str]:
    return sorted({value for (value,) in trail.rows(_DISTINCT.format(column), (MAX_NAMES,))})


def _nearest(typed: str, names: Collection[str], likeness: float) -> Iterator[str]:
    """Another number makes another name: `tech3` may be meant for `tech03`, and not for `tech2`."""
    if numbers := _numbers(typed):
        names = [each for each in names if _numbers(each) == numbers]
    for near in get_close_matches(typed, {each.lower() for each in names}, cutoff=likeness):
        yield from sorted(each for each in names if each.lower() == near)


def _numbers(name: str) -> list[str]:
    return [number.lstrip("0") for number in re.findall("[0-9]+", name)]
