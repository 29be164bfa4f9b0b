"""The parts of an HTTP request or response, in the form in which they are judged and recorded."""

import base64
import re
from codecs import BOM_UTF8
from contextlib import suppress
from urllib.parse import parse_qsl, quote

import msgspec

from glp_daemon.gateway.request import HttpRefusal, Request
from glp_daemon.journal.redaction import without_uri_credentials
from glp_daemon.protocol.exact_json import BadJson, JsonObject, parse_request
from glp_daemon.remote.replies import as_text
from glp_schema.credentials import MASK, is_credential_field
from glp_schema.shapes import UNDECODABLE

FORM = "application/x-www-form-urlencoded"
MAX_FORM_FIELDS = 10_000

_JSON_TYPE = re.compile(r"\s*application/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE)
_OTHER_CHARSET = re.compile(r'charset\s*=\s*+"?+(?!utf-?8|us-ascii)', re.IGNORECASE)
_OVERRIDING_PART = re.compile(rb';\s*+(?i:name)="?+_method["\s;]')
_BOUNDARY = re.compile(r'multipart/.*?;\s*+boundary="?+([^";]++)', re.IGNORECASE)
_FIELD_NAME = re.compile(rb'form-data; *+name="?+([^";\r\n]++)"?+(?:\r\n|$)', re.IGNORECASE)  # a file's goes on
_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode


def query_of(request: Request) -> str:
    """As it came, but for signs that no query may hold unescaped."""
    return quote(request.scope["query_string"], safe="%!$&'()*+,/:;=?@[]")


def form_fields(encoded: str) -> JsonObject:
    """A name that stands more than once gets a list."""
    try:
        pairs = parse_qsl(encoded, keep_blank_values=True, errors="surrogateescape", max_num_fields=MAX_FORM_FIELDS)
    except ValueError:
        raise HttpRefusal(413, "http:size", f"There are over {MAX_FORM_FIELDS:,} fields.", "Send fewer.") from None
    fields: dict[str, list[str]] = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def request_body(request: Request, body: bytes) -> JsonObject:
    """JSON and form fields become `arguments`, where rules and redaction find them. Raises `Refusal`."""
    if not body:
        return {}
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HttpRefusal(415, "http:body", "A compressed body cannot be judged.", "Send it uncompressed.")
    content_type = request.headers.get("content-type", "")
    is_json, is_form = _JSON_TYPE.match(content_type), content_type.lower().startswith(FORM)
    if is_json and not body.isascii() and _OTHER_CHARSET.search(content_type):
        raise HttpRefusal(415, "http:body", "JSON is read as UTF-8 only.", "Send it so, with no other charset.")
    try:
        if is_json or body.lstrip()[:1] == b"{":  # curl calls any body a form
            content = {"arguments": parse_request(body.removeprefix(BOM_UTF8))}
            if is_json or not (is_form and b"&" in body):
                return content
            raise HttpRefusal(415, "http:body", "The body reads both as JSON and as a form.", "Set its Content-Type.")
    except BadJson as error:
        if is_json or is_form:
            raise unreadable(error) from None
    if is_form:
        return {"arguments": form_fields(body.decode(errors="surrogateescape"))}
    return _as_it_is(body, content_type)


def unreadable(error: BadJson) -> HttpRefusal:
    return HttpRefusal(400, "http:body", f"The body was refused: {error}.", "Send plain JSON.")


def overriding_parts(request: Request, body: bytes) -> list[str]:
    """`_method`, if a multipart body has a field of that name."""
    is_multipart = request.headers.get("content-type", "").lower().startswith("multipart/")
    return ["_method"] if is_multipart and b"_method" in body and _OVERRIDING_PART.search(body) else []


def parts_stand_in(request: Request, body: bytes) -> JsonObject:
    """What the trail gets in place of a multipart body that has credential-named fields."""
    if not (boundary := _BOUNDARY.match(content_type := request.headers.get("content-type", ""))):
        return {}
    parts = body.split(delimiter := b"\r\n--" + boundary[1].strip().encode("latin-1"), MAX_FORM_FIELDS)
    for place, part in enumerate(parts):
        head, gap, _ = part.partition(b"\r\n\r\n")
        if gap and (name := _FIELD_NAME.search(head)) and is_credential_field(name[1].decode("latin-1")):
            parts[place] = head + gap + MASK.encode()
    if (masked := delimiter.join(parts)) == body:
        return {}
    return dict.fromkeys(_as_it_is(body, content_type), MASK) | _as_it_is(masked, content_type)


def response_body(body: bytes, content_type: str) -> JsonObject:
    """JSON stands under `data`, where redaction paths begin."""
    with suppress(*UNDECODABLE):
        body.decode()  # msgspec does not check the text that it passes over
        return {"data": _decode_raw(body)}
    if content_type.lower().startswith(FORM):  # it is spelt like a query
        body = without_uri_credentials("?" + body.decode("latin-1"))[1:].encode("latin-1")
    return _as_it_is(body, content_type) if body else {}


def header_text(request: Request, name: str) -> str | None:
    """Clients send a header's text as UTF-8 or as Latin-1."""
    value = request.headers.get(name.lower(), "")
    with suppress(UnicodeDecodeError):
        value = value.encode("latin-1").decode()
    return value.strip() or None


def _as_it_is(body: bytes, content_type: str) -> JsonObject:
    """Text stands as in a tool's result, so that redaction paths reach any JSON that it holds."""
    if (said := as_text(body, content_type)) is None or "\0" in said:
        return {"base64": base64.b64encode(body).decode()}
    return {"content": [{"type": "text", "text": said}]}
