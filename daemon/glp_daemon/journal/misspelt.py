"""A filter that is misspelt finds nothing, which would read as proof that nothing happened."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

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


def refuse_misspelt(path: Path, filters: Filters, known: Collection[str], index: Sequence[Checked]) -> None:
    """Raises if no row has a filter's value and some have one like it. Only rows that the caller may see count.

    `known` are the names of today's people, servers and tools. That one of those has no row is a true answer.
    """

    def has_rows(name: str, value: str) -> bool:
        params = SearchParams(events=True, limit=1)
        setattr(params, name, value)
        return bool(search(path, params, index).entries)

    for name, in_words in _IN_WORDS.items():
        if (value := getattr(filters, name)) is None or value in known:
            continue
        with open_trail(path) as trail:
            guesses = [each for each in dict.fromkeys(_guesses(trail, name, value, known)) if each != value]
        if not guesses or has_rows(name, value):
            continue
        if meant := " or ".join(f"`{guess}`" for guess in guesses[:MAX_GUESSES] if has_rows(name, guess)):
            raise GlpError(f"No row has {in_words} `{value[:200]}`.", f"Did you mean {meant}?")


def _guesses(trail: Trail, name: str, value: str, known: Collection[str]) -> Iterator[str]:
    """The likeliest first."""
    typed = value[:200].strip().lower()
    if name == "method":
        yield typed
    elif name == "principal_id":
        ids = _distinct(trail, name)
        yield from _nearest(typed, ids, 0.8)
        for each in ids:
            printed = " ".join(str(text) for (text,) in trail.rows(_PRINTED_NAME, (each,))).lower()
            if typed and {*typed.replace(",", " ").split()} <= {*printed.split()}:
                yield each
    elif name == "server":
        yield from _nearest(typed, {split_name(tool)[0] for tool in _tools(trail)}, 0.8)
    else:
        tools = [*_tools(trail), *sorted(each for each in known if "__" in each)]
        yield from filter(WideGlobs([typed]).find, tools)
        if (server := split_name(value)[0]) in known:  # twin instruments have the same tools
            tools = [tool for tool in tools if split_name(tool)[0] == server]
        if not re.search("[/:]", typed):  # any two files of a folder look alike
            # A tool that is known and unused, such as set_result, is no reason to suggest get_result.
            yield from list(_nearest(typed, tools, 0.9))[:1]


def _tools(trail: Trail) -> list[str]:
    hidden = trail.boundary.hidden_servers if trail.boundary else ()
    return [tool for tool in _distinct(trail, "tool") if split_name(tool)[0] not in hidden]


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
