"""Turns plain data into typed structs, naming the key, the cause and the remedy of every mistake."""

from collections.abc import Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from glp_schema.errors import GlpError, suggest

T = TypeVar("T")

# What decoding JSON or TOML raises for bad syntax, bytes that are no UTF-8, a number of thousands of digits,
# a wrong shape, or nesting too deep to follow. Only in newer releases is msgspec's error a `ValueError`.
UNDECODABLE = (ValueError, msgspec.DecodeError, RecursionError)

_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false, without quotes",
    list: 'a list, such as ["a", "b"]',
    dict: "a table of names and values",
}


def convert(data: object, kind: type[T]) -> T:
    """`data` as `kind`. Unknown keys are mistakes too."""
    if mistakes := list(_mistakes(data, kind, "")):
        raise GlpError("\n".join(mistakes))
    return msgspec.convert(data, kind)


def _mistakes(value: object, kind: Any, key: str) -> Iterator[str]:
    if get_origin(kind) is Annotated and get_origin(get_args(kind)[0]) in (Union, UnionType):
        kind = get_args(kind)[0]  # an optional parameter with its description
    if get_origin(kind) in (Union, UnionType) and value is not None:
        choices = [choice for choice in get_args(kind) if choice is not NoneType]
        kind = choices[0] if len(choices) == 1 else kind
    if _is_struct(kind) and isinstance(value, dict):
        yield from _struct_mistakes(value, kind, f"{key}." if key else "")
    elif get_origin(kind) is dict and isinstance(value, dict):
        for name, item in value.items():
            yield from _mistakes(item, get_args(kind)[1], f"{key}.{name}")
    elif get_origin(kind) is list and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _mistakes(item, get_args(kind)[0], f"{key}[{index}]")
    elif get_origin(kind) is Literal and isinstance(value, str) and value not in get_args(kind):
        yield f"{key}: `{value}` is not a known value. {suggest(value, get_args(kind))}"
    else:
        try:
            msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            yield f"{key or 'The value'}: {error}. Give {_describe(kind)}."


def _struct_mistakes(table: dict[str, object], kind: Any, prefix: str) -> Iterator[str]:
    fields = _fields(kind)
    for name, value in table.items():
        if name in fields:
            yield from _mistakes(value, fields[name].type, prefix + name)
        else:
            yield f"{prefix}{name}: unknown key. {suggest(name, fields)}"
    for name, field in fields.items():
        if field.required and name not in table:
            yield f"{prefix}{name}: missing. Add it, as {_describe(field.type)}."


@cache
def _fields(kind: Any) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _describe(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _describe(arguments[0])
    if origin is Literal:
        return "one of " + ", ".join(f'"{choice}"' for choice in arguments)
    if origin in (Union, UnionType):
        return " or ".join(_describe(choice) for choice in arguments if choice is not NoneType)
    return _WORDS.get(origin or kind, _WORDS[dict])
