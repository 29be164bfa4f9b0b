"""The read that fetches a written value: how it is asked, and what its answer says."""

import re
from typing import NamedTuple

import msgspec

from glp_daemon.access.globs import Globs
from glp_daemon.calls.call import Call, Nature, NotSent, Outcome
from glp_daemon.calls.turns import OUT_OF_TURN
from glp_daemon.protocol.exact_json import BadJson, JsonObject, encode, parse, table, tables, text
from glp_daemon.protocol.names import full_name
from glp_schema.config.old_values import CellBlock, ValueRead
from glp_schema.shapes import UNDECODABLE

_CELL = re.compile(r"\$?([A-Z]{1,3})\$?([1-9]\d{0,6})")
_LETTERS = 26


class Reading(NamedTuple):
    seq: int
    text: str | None  # None: there is no such value


def read_call(write: Call, mapping: ValueRead, which: str) -> Call:
    """The call that reads the `old` or `new` value of `write`."""
    assert write.server is not None
    given = table(write.params.get("arguments"))
    arguments = {**mapping.fixed, **{name: _needed(given, source) for name, source in mapping.arguments.items()}}
    if mapping.cells is not None:
        arguments[mapping.cells.argument] = _block(given, mapping.cells)
    name, params = full_name(write.server, mapping.read), {"name": mapping.read, "arguments": arguments}
    call = Call(write.actor, write.via, "tools/call", Nature.TOOL, write.server, name, params, serves=write.name)
    call.rule, call.parent, call.detail = f"old_values:{write.name}", write.seq or write.parent, {"reads": which}
    if OUT_OF_TURN in (write.detail or {}):
        call.detail[OUT_OF_TURN] = True
    return call


def finding(outcome: Outcome, mapping: ValueRead) -> str:
    """`found`, `not_found`, or `unread` if the answer does not settle the value."""
    if (answer := outcome.answer) is None or outcome.status == "unknown":
        return "unread"
    try:
        tree = answer.tree()
    except BadJson:
        return "unread"
    if outcome.status == "ok":
        is_cut = mapping.incomplete_if and table(tree.get("structuredContent")).get(mapping.incomplete_if)
        return "unread" if is_cut or not tree.keys() & {"content", "structuredContent"} else "found"
    said = text(tree.get("message")) if answer.is_error else _plain_text(tree)
    return "not_found" if said and Globs(mapping.not_found).find(said) else "unread"


def value_text(result: bytes) -> str:
    """A read's result as people compare it: its text, unless its structured content says more."""
    tree = table(parse(result))
    plain, structured = _plain_text(tree), tree.get("structuredContent")
    if plain is not None and (structured is None or list(table(structured).values()) == [plain]):
        return plain.encode(errors="backslashreplace").decode()
    spelt = encode(tree.get("content") if structured is None else structured)
    try:
        return msgspec.json.format(spelt).decode()
    except UNDECODABLE:  # a lone surrogate
        return spelt.decode()


def _plain_text(result: JsonObject) -> str | None:
    texts = [text(block.get("text")) for block in tables(result.get("content"))]
    return None if None in texts else "\n".join(each or "" for each in texts)


def _needed(arguments: JsonObject, name: str) -> object:
    if name not in arguments:
        raise NotSent(f"The argument `{name}` is missing.")
    return arguments[name]


def _block(arguments: JsonObject, cells: CellBlock) -> str:
    corner, rows = _needed(arguments, cells.corner), _needed(arguments, cells.rows)
    if not (isinstance(corner, str) and (cell := _CELL.fullmatch(corner.strip().upper()))):
        raise NotSent(f"The argument `{cells.corner}` must name one cell, such as B2.")
    if not (isinstance(rows, list) and any(rows) and all(isinstance(row, list) for row in rows)):
        raise NotSent(f"The argument `{cells.rows}` must be a list of rows.")
    column = 0
    for letter in cell[1]:
        column = column * _LETTERS + ord(letter) - ord("A") + 1
    column, last_column = column + max(map(len, rows)) - 1, ""
    while column:
        column, letter_index = divmod(column - 1, _LETTERS)
        last_column = chr(ord("A") + letter_index) + last_column
    return f"{cell[1]}{cell[2]}:{last_column}{int(cell[2]) + len(rows) - 1}"
