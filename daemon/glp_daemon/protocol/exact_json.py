"""JSON in which nothing changes on the way through: numbers keep their text and lone surrogates their escape."""

import json
from itertools import accumulate
from typing import Any, NoReturn

import msgspec

from glp_schema.wire import MAX_REQUEST_DEPTH, MAX_REQUEST_VALUES

JsonObject = dict[str, Any]

_NOT_MARKS = bytes(set(range(256)) - set(b'[]{},"'))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class BadJson(ValueError):
    """Its text names the cause and never quotes the input."""


def _refuse_constant(name: str) -> NoReturn:
    raise BadJson(f"{name} is not a JSON number")


def without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    table = dict(pairs)
    if len(table) != len(pairs):
        raise BadJson("a key stands twice in one object")
    return table


_NUMBERS: dict[str, Any] = {"parse_int": msgspec.Raw, "parse_float": msgspec.Raw, "parse_constant": _refuse_constant}
_decode = json.JSONDecoder(**_NUMBERS).decode
_decode_strictly = json.JSONDecoder(**_NUMBERS, object_pairs_hook=without_repeats).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode


def parse(text: bytes | msgspec.Raw, *, unique_keys: bool = False) -> Any:
    """A tree in which each number is a `msgspec.Raw`."""
    try:
        return (_decode_strictly if unique_keys else _decode)(str(text, "utf-8"))
    except UnicodeDecodeError:
        raise BadJson("it is not valid UTF-8") from None
    except json.JSONDecodeError as error:
        raise BadJson(f"it is not JSON ({error.msg} at character {error.pos})") from None
    except RecursionError:
        raise BadJson("it is nested too deeply") from None


def parse_request(line: bytes) -> Any:
    """Like `parse`, within the limits of a request, and with one meaning only: no key may stand twice."""
    if len(line) > MAX_REQUEST_VALUES or line.count(b"[") + line.count(b"{") > MAX_REQUEST_DEPTH:
        _check_shape(line)
    return parse(line, unique_keys=True)


def _check_shape(line: bytes) -> None:
    """Counts values and levels in the text, so that an excess is refused before it is built in memory."""
    too_many = BadJson(f"it holds more than {MAX_REQUEST_VALUES:,} values")
    unescaped = line.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in line else line
    marks = unescaped.translate(None, _NOT_MARKS)
    if marks.count(b'"') > 4 * MAX_REQUEST_VALUES:  # a key and a string for each value
        raise too_many
    # Two quotes side by side enclose no mark, so most strings can go before the costly split.
    structure = _outside_strings(marks.replace(b'""', b""))
    # Each comma and each opening bracket is followed by a value, unless the bracket closes at once.
    excess = 1 + sum(map(structure.count, b",[{")) - MAX_REQUEST_VALUES
    if excess > 0:
        bare = _outside_strings(unescaped).translate(None, b" \t\r\n")
        if excess > bare.count(b"[]") + bare.count(b"{}"):
            raise too_many
    steps = structure.translate(_DEPTH_STEPS, b",0")[: 2 * MAX_REQUEST_VALUES]
    if max(accumulate(memoryview(steps).cast("b")), default=0) > MAX_REQUEST_DEPTH:
        raise BadJson(f"it is nested more than {MAX_REQUEST_DEPTH} levels deep")


def _outside_strings(text: bytes) -> bytes:
    """With a `0` in place of each string."""
    return b"0".join(text.split(b'"')[::2])


def fields(text: bytes | msgspec.Raw) -> dict[str, msgspec.Raw]:
    """An object's fields, each still as text. This is cheap even on a large result."""
    try:
        return _decode_fields(text)
    except (msgspec.DecodeError, RecursionError):
        pass  # msgspec also refuses lone surrogates, which `parse` takes
    if not isinstance(tree := parse(text), dict):
        raise BadJson("it is not a JSON object")
    try:
        return {key: msgspec.Raw(encode(value)) for key, value in tree.items()}
    except RecursionError:
        raise BadJson("it is nested too deeply") from None


def encode(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode_with_escapes(value)


def _encode_with_escapes(value: object) -> bytes:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
    if isinstance(value, list):
        return b"[%b]" % b",".join(map(_encode_with_escapes, value))
    if isinstance(value, dict):
        pairs = (_encode_with_escapes(key) + b":" + _encode_with_escapes(item) for key, item in value.items())
        return b"{%b}" % b",".join(pairs)
    return _encode(value)


def table(value: object) -> JsonObject:
    """`value` if it is an object, else an empty one: a peer may put anything where an object belongs."""
    return value if isinstance(value, dict) else {}


def text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def tables(value: object) -> list[JsonObject]:
    """The objects in `value`, if that is a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
