"""JSON-RPC messages: reading them from either side, and writing them."""

from typing import Any

import msgspec

from glp_daemon.protocol.exact_json import BadJson, JsonObject, encode, fields, parse, table, tables
from glp_schema.errors import Refusal
from glp_schema.shapes import UNDECODABLE
from glp_schema.wire import MAX_REQUEST_BYTES

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
UNSUPPORTED_VERSION = -32022
URL_ELICITATION_REQUIRED = -32042

MAX_ID_BYTES = 1024

FIELDS_WITH_URIS = ("content", "messages", "contents")

# The parameters that policy and the journal go by.
_JUDGED_KEYS = frozenset(("name", "arguments", "uri", "ref", "task", "inputResponses", "_meta"))
_JUDGED_BY_FOLDED = {key.casefold(): key for key in _JUDGED_KEYS}


class Invalid(Refusal):
    """A message that breaks the protocol. It is answered with a JSON-RPC error, not with a tool result."""

    def __init__(self, code: int, cause: str, remedy: str = "", data: object = None) -> None:
        super().__init__("protocol", cause, remedy)
        self.code, self.data = code, data


def oversized(size: int) -> Invalid:
    cause = f"The message has {size:,} bytes, and the limit is {MAX_REQUEST_BYTES // 2**20} MiB."
    return Invalid(INVALID_REQUEST, cause, "Nothing was done. Send less at a time.")


class Outline(msgspec.Struct, gc=False):
    """What is asked of most results, worked out ahead for a large one."""

    spans: dict[str, tuple[int, int]]  # where the text of each field starts, and its length
    uris: list[str]  # those of `uri_holders`


class Answer(msgspec.Struct, gc=False):
    """The `result` of a response, or its `error`, as JSON text."""

    body: bytes
    is_error: bool = False
    outline: Outline | None = None

    @property
    def is_object(self) -> bool:
        return self.body[:1] == b"{"

    def tree(self) -> JsonObject:
        return table(parse(self.body))

    def fields(self) -> dict[str, msgspec.Raw]:
        """Each field, still as text. Raises `BadJson`."""
        if self.outline is None:
            return fields(self.body)
        view = memoryview(self.body)
        return {name: msgspec.Raw(view[start : start + size]) for name, (start, size) in self.outline.spans.items()}


EMPTY_RESULT = Answer(b"{}")


def uri_holders(result: JsonObject) -> list[JsonObject]:
    """The objects in a result whose `uri` names a resource."""
    blocks = tables(result.get("content")) + [table(each.get("content")) for each in tables(result.get("messages"))]
    holders = tables(result.get("contents")) + [table(block.get("resource", block)) for block in blocks]
    return [holder for holder in holders if isinstance(uri := holder.get("uri"), str) and uri]


def error_answer(code: int, message: str, data: object = None) -> Answer:
    error = {"code": code, "message": message}
    return Answer(encode(error if data is None else {**error, "data": data}), is_error=True)


def response_line(request_id: bytes, answer: Answer) -> bytes:
    """The shim relies on this order of fields to find the id without parsing."""
    key = b',"error":' if answer.is_error else b',"result":'
    return b"".join((b'{"jsonrpc":"2.0","id":', request_id, key, answer.body, b"}\n"))


def request_line(request_id: int | str, method: str, params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}) + b"\n"


def notification_line(method: str, params: object = None) -> bytes:
    message = {"jsonrpc": "2.0", "method": method}
    return encode(message if params is None else {**message, "params": params}) + b"\n"


class Message(msgspec.Struct, gc=False):
    """A request (id and method), a notification (method only) or a response (id and answer). The id is JSON text."""

    id: bytes | None
    method: str = ""
    params: JsonObject = {}
    answer: Answer | None = None


def id_text(tree: object) -> bytes | None:
    """The id of a parsed message, if it has one that can be given back."""
    value = tree.get("id") if isinstance(tree, dict) else None
    spelt = bytes(value) if isinstance(value, msgspec.Raw) else encode(value) if isinstance(value, str) else None
    return spelt if spelt and len(spelt) <= MAX_ID_BYTES else None


def read_message(tree: Any) -> Message:
    """A parsed message, checked. Raises `Invalid`."""
    if not isinstance(tree, dict) or tree.get("jsonrpc") != "2.0":
        raise Invalid(INVALID_REQUEST, "The message is not JSON-RPC 2.0.", 'Send an object with "jsonrpc": "2.0".')
    message_id, method, params = id_text(tree), tree.get("method"), tree.get("params")
    if method is None and ("result" in tree or "error" in tree):
        is_error = tree.get("error") is not None
        if is_error and tree.get("result") is not None:
            raise Invalid(INVALID_REQUEST, "The response holds both a result and an error.", "Send only one.")
        return Message(message_id, answer=Answer(encode(tree["error"] if is_error else tree.get("result")), is_error))
    if not isinstance(method, str) or not method:
        raise Invalid(INVALID_REQUEST, "The message has no method.", "Give `method` as a string.")
    if message_id is None and "id" in tree:
        raise Invalid(INVALID_REQUEST, "The request's id is not usable.", "Give a short string or a number.")
    if not isinstance(params, dict | None):
        raise Invalid(INVALID_PARAMS, "`params` is not an object.", "Pass parameters by name.")
    return Message(message_id, method, params or {})


def loosely_read(key: str) -> str:
    """Go's and C's usual parsers take `Name` for `name`, and C's and SQLite's end a key at NUL."""
    return key.partition("\0")[0].casefold()


def refuse_lookalike_keys(params: JsonObject) -> None:
    """A server or a query that reads keys loosely would go by a value that was not judged."""
    if _JUDGED_KEYS.issuperset(params):
        return
    for key in params.keys() - _JUDGED_KEYS:
        if meant := _JUDGED_BY_FOLDED.get(loosely_read(key)):
            raise Invalid(INVALID_PARAMS, f"A key of `params` could be read as `{meant}`.", "Spell it exactly so.")
    if "glp_encrypted" in params:  # the journal's views would take the request for an encrypted one
        raise Invalid(INVALID_PARAMS, "`glp_encrypted` is reserved.", "Leave it out of `params`.")


_ABSENT = msgspec.Raw()


class _Response(msgspec.Struct, gc=False):
    jsonrpc: str = ""
    id: msgspec.Raw = _ABSENT
    result: msgspec.Raw = _ABSENT
    error: None = None
    method: None = None


_decode_response = msgspec.json.Decoder(_Response).decode


def read_plain_result(line: bytes) -> Message | None:
    """The usual line from an upstream, read without building its result. None for any other."""
    try:
        if not line.isascii():
            line.decode()  # msgspec does not check the text that it passes over
        response = _decode_response(line)
    except UNDECODABLE:
        return None
    if response.jsonrpc != "2.0" or not response.result:
        return None
    # Some hosts end a line at a carriage return, which in valid JSON is only white space.
    return Message(bytes(response.id), answer=Answer(bytes(response.result).replace(b"\r", b" ")))


def read_upstream_line(line: bytes) -> list[Message]:
    """The messages on a line from an upstream. A result stays text. Raises `BadJson` or `Invalid`."""
    if (result := read_plain_result(line)) is not None:
        return [result]
    tree = parse(line)
    try:
        return [read_message(item) for item in (tree if isinstance(tree, list) else [tree])]
    except RecursionError:
        raise BadJson("it is nested too deeply") from None


def result_field(answer: Answer, name: str, if_unreadable: object = None) -> Any:
    """One field of a result, or None. The result is parsed only if the name can be in it."""
    body = answer.body
    if answer.is_error or not (answer.outline or body.find(name.encode()) >= 0 or body.find(b"\\u00") >= 0):
        return None
    try:
        found = answer.fields().get(name)
        return None if found is None else parse(found)
    except BadJson:
        return if_unreadable
