"""The reference's format: one RFC 8785 object a line, which holds its own hash and that of the one before."""

import hashlib
import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, NamedTuple

import msgspec
import rfc8785

from glp_daemon.protocol.exact_json import without_repeats
from glp_schema.entry import RecordClass
from glp_schema.errors import CannotCheck
from glp_schema.shapes import UNDECODABLE

SCHEMA_VERSIONS = ("1.0.0", "1.1.0", "1.2.0", "1.3.0")
MAX_LINE_BYTES = 64 * 1024 * 1024
_BLANK = b" \t\r\n"


class Line(NamedTuple):
    """A line that is not blank. A file is `before + text` of each, and then blanks."""

    number: int
    before: bytes
    text: bytes


class Links(msgspec.Struct, gc=False):
    """The fields of a record that the chain needs."""

    seq: int
    prev_hash: str
    entry_hash: str
    schema_version: str


# The reference records what a host sent, whatever its type.
Claimed = Any


class Person(msgspec.Struct):
    id: str
    name: str | None = None  # of a caller who was not authenticated
    role: str | None = None


class Client(msgspec.Struct):
    name: Claimed = None
    version: Claimed = None
    model_id: Claimed = None


class Decision(msgspec.Struct):
    rule: str | None = None


class Approval(msgspec.Struct):
    meaning: str | None = None


class Record(Links, kw_only=True):
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)]
    principal: Person
    method: Claimed
    status: Literal["ok", "failed", "denied", "pending_approval", "approved", "rejected", "reviewed"]
    record_class: RecordClass
    client: Client | None = None
    server: Claimed = None
    tool: Claimed = None
    reason: Claimed = None
    policy_decision: Decision | None = None
    approval: Approval | None = None
    protocol_version: Claimed = None
    session_id: Claimed = None
    flow: str | None = None
    channel: str | None = None
    arguments: msgspec.Raw = msgspec.Raw(b"null")
    result: msgspec.Raw = msgspec.Raw(b"null")


class SegmentStart(msgspec.Struct):
    """The arguments of `audit/segment_start`. The hash is `broken` where the old trail did not verify."""

    previous_path: str
    previous_head_hash: str
    previous_last_seq: int | None = None


decode_links = msgspec.json.Decoder(Links).decode
decode_record = msgspec.json.Decoder(Record).decode
UNREADABLE = (ArithmeticError, *UNDECODABLE)


def head_file(trail: Path) -> Path:
    return trail.with_name(f"{trail.name}.head")


def read_lines(file: BinaryIO) -> Iterator[Line]:
    """Only LF ends a line: U+2028 and its kin stand in records as they are."""
    number, before = 0, bytearray()
    while line := file.readline(MAX_LINE_BYTES + 1):
        number += 1
        if len(line) > MAX_LINE_BYTES:
            raise CannotCheck(f"Line {number} is longer than 64 MiB.", "Check that it is the right file.")
        from_text = (line.removeprefix(BOM_UTF8) if number == 1 else line).lstrip(_BLANK)
        before += line[: len(line) - len(from_text)]
        if text := from_text.rstrip(_BLANK):
            yield Line(number, bytes(before), text)
            before = bytearray(from_text[len(text) :])


def first_record(trail: Path) -> Record | None:
    with trail.open("rb") as file:
        try:
            return next((decode_record(line.text) for line in read_lines(file)), None)
        except UNREADABLE:
            return None


def segment_start(record: Record | None) -> SegmentStart | None:
    if record is None or record.method != "audit/segment_start":
        return None
    try:
        return msgspec.json.decode(record.arguments, type=SegmentStart)
    except UNREADABLE:
        return None


def has_its_hash(text: bytes, stated: str) -> bool:
    """As the reference writes it, a record less its hash is already canonical. Any other spelling is made so."""
    if hashlib.sha256(text.replace(f'"entry_hash":"{stated}",'.encode(), b"", 1)).hexdigest() == stated:
        return True
    try:
        record = json.loads(text, parse_int=_double, parse_float=_double, object_pairs_hook=without_repeats)
        del record["entry_hash"]
        return hashlib.sha256(rfc8785.dumps(record)).hexdigest() == stated
    except UNREADABLE:
        return False


def _double(spelt: str) -> float:
    """RFC 8785 knows only doubles. Digits that a double drops would escape the hash, so they count as a change."""
    if Decimal(repr(number := float(spelt))) != Decimal(spelt):
        raise ValueError(spelt)
    return number
