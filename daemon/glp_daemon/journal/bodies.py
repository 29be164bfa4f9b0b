"""Applies `[bodies]`: the mode of a call's payloads, and the values that its redaction paths mask."""

import json
import re
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import msgspec

from glp_daemon.access.globs import WideGlobs
from glp_daemon.protocol.exact_json import encode, parse, table
from glp_schema.config.bodies import BodiesConfig, BodyMode, ToolBodies
from glp_schema.credentials import MASK
from glp_schema.shapes import UNDECODABLE

if TYPE_CHECKING:
    from jsonpath_rfc9535 import JSONPathQuery

_LEAST_STRICT_FIRST = get_args(BodyMode)
# JSON inside a text block may hold NaN, as Python servers write it.
_RAW: Any = msgspec.Raw
_parse_text = json.JSONDecoder(parse_int=_RAW, parse_float=_RAW, parse_constant=_RAW).raw_decode
# Data that stands within other data is searched once more for each level.
MAX_DATA_LEVELS = 8
_JSON_START = re.compile(r"[\s\ufeff]*+(?=[{[])")


class Treatment(NamedTuple):
    mode: BodyMode
    paths: frozenset[str]


class BodyRules:
    def __init__(self, config: BodiesConfig) -> None:
        self._config = config
        self._widely = [(WideGlobs([glob]), each) for glob, each in config.tools.items()]
        self.of_tools = lru_cache(maxsize=4096)(self._of_tools)
        # For a call that names no known tool: it may have been meant for any.
        self.strictest = _strictest([self._of_table(each) for each in (ToolBodies(), *config.tools.values())])

    def _of_tools(self, names: tuple[str, ...]) -> Treatment:
        treatments: list[Treatment] = []
        for name in names:
            matching = [each for glob, each in self._config.tools.items() if fnmatchcase(name, glob)]
            meant = [each for glob, each in self._widely if glob.find(name)]  # these can only make it stricter
            treatments += map(self._of_table, (matching or [ToolBodies()]) + meant)
        return _strictest(treatments)

    def _of_table(self, own: ToolBodies) -> Treatment:
        mode = own.mode or self._config.mode
        if mode == "full" and not own.redact_paths:
            return Treatment(mode, frozenset())
        paths = frozenset(self._config.redact_paths + own.redact_paths)
        return Treatment("redacted" if mode == "full" else mode, paths)


def _strictest(treatments: list[Treatment]) -> Treatment:
    mode = max((each.mode for each in treatments), key=_LEAST_STRICT_FIRST.index)
    return Treatment(mode, frozenset(path for each in treatments for path in each.paths))


def mask_paths(payload: bytes, paths: frozenset[str]) -> bytes | None:
    """`payload` itself if nothing in it matches, and None if it cannot be searched and so must be withheld."""
    from jsonpath_rfc9535 import JSONPathError

    queries = [_compiled(path) for path in paths]
    try:
        holder = {"payload": parse(payload, unique_keys=True)}
        masked = _mask_within(holder, queries) + _mask(table(holder["payload"]), "data", queries)
        masked += _mask(holder, "payload", queries)
        return encode(holder["payload"]) if masked else payload
    except (JSONPathError, *UNDECODABLE):
        return None


def _mask_within(tree: Any, queries: list["JSONPathQuery"], level: int = 0) -> int:
    """Each place where a tool's data stands is a root, and so is JSON in text: servers often give data twice."""
    if level > MAX_DATA_LEVELS:
        raise RecursionError
    masked = 0
    for key, value in list(tree.items() if isinstance(tree, dict) else enumerate(tree)):
        if isinstance(value, dict | list):
            is_root = _holds_data(table(tree), key)
            masked += _mask_within(value, queries, level + is_root)
            if is_root:
                masked += _mask(tree, str(key), queries)
        elif isinstance(value, str) and _JSON_START.match(value):
            masked += _mask_json_text(tree, key, queries)
    return masked


def _holds_data(holder: dict[str, Any], key: object) -> bool:
    is_elicited = key == "content" and "action" in holder
    is_a_models_call = key == "input" and holder.get("type") == "tool_use"
    return key in ("arguments", "structuredContent") or is_elicited or is_a_models_call


def _mask(holder: dict[str, Any], key: str, queries: list["JSONPathQuery"]) -> int:
    """Masks what matches in `holder[key]`, and gives the number of matches."""
    if key not in holder:
        return 0
    # Filters compare numbers, which the exact tree holds as text.
    plain = json.loads(encode(holder[key]), parse_int=float)
    found = {(key, *node.location) for query in queries for node in query.finditer(plain)}
    for location in sorted(found, key=len, reverse=True):  # inner ones first, while their parents still stand
        parent: Any = holder
        for step in location[:-1]:
            parent = parent[step]
        parent[location[-1]] = MASK
    return len(found)


def _mask_json_text(holder: Any, key: str | int, queries: list["JSONPathQuery"]) -> int:
    """The text may hold several documents, as JSON lines do."""
    text, pieces, done, position, masked = holder[key], [], 0, 0, 0
    while start := _JSON_START.match(text, position):
        try:
            document, position = _parse_text(text, start.end())
        except UNDECODABLE:
            break
        inner = {"text": document}
        if found := _mask_within(inner, queries) + _mask(inner, "text", queries):
            pieces += [text[done : start.end()], encode(inner["text"]).decode()]
            done, masked = position, masked + found
    holder[key] = "".join([*pieces, text[done:]])
    return masked


@cache
def _compiled(path: str) -> "JSONPathQuery":
    import jsonpath_rfc9535

    return jsonpath_rfc9535.compile(path)
