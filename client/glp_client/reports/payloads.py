"""Reads JSON payloads for a page, printed or in the console. What does not have the shape asked for gives nothing."""

import re

import msgspec

from glp_client.reports.words import Words
from glp_schema.control.trail import Row
from glp_schema.entry import SYSTEM
from glp_schema.shapes import UNDECODABLE

# A stored payload that is spelt like this comes with a space before it.
_STAND_IN = re.compile(r'\{"(erased|withheld)":\{"size":(\d+)')


class _Block(msgspec.Struct):
    text: str


class _Result(msgspec.Struct):
    content: list[_Block]


class _Change(msgspec.Struct):
    key: str
    old: msgspec.Raw = msgspec.Raw(b"null")
    new: msgspec.Raw = msgspec.Raw(b"null")


class _Changes(msgspec.Struct):
    difference: list[_Change]


def why_missing(words: Words, payload: str | None) -> str | None:
    """In words, the note that stands in for a body which is not stored."""
    found = _STAND_IN.match(payload or "")
    return words(found[1], size=int(found[2])) if found else None


def members(payload: str | None) -> dict[str, str]:
    """An object's members, each as the JSON text that was recorded."""
    try:
        found = msgspec.json.decode(payload or "", type=dict[str, msgspec.Raw])
    except UNDECODABLE:
        return {}
    return {name: str(value, "utf-8") for name, value in found.items()}


def result_text(payload: str | None) -> str:
    """What a tool said, where that is all text."""
    try:
        return "\n".join(block.text for block in msgspec.json.decode(payload or "", type=_Result).content)
    except UNDECODABLE:
        return ""


def changed_settings(row: Row, body: str | None) -> list[tuple[str, str, str]]:
    """Each change's key, old value and new value. In any other row than a change's, the body is a caller's word."""
    if (row.record_class, row.status) != ("config", "ok"):
        return []
    try:
        changes = msgspec.json.decode(body or "", type=_Changes).difference
    except UNDECODABLE:
        return []
    return [(each.key, str(each.old, "utf-8"), str(each.new, "utf-8")) for each in changes]


def event_name(words: Words, row: Row) -> str | None:
    """What happened, in words. A host can give any name to a request, which is then refused, fails or is forwarded."""
    method = row.method or ""
    is_a_hosts = (row.tool or "").endswith(method) or (row.status != "ok" and row.principal_id != SYSTEM.id)
    return None if is_a_hosts or row.imported else words.tables["method"].get(method.replace(".", "/"))
