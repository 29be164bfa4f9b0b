"""What an HTTP response says about how a call went, and which of its headers may be shown."""

import codecs
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from glp_schema.entry import Status

if TYPE_CHECKING:
    from glp_daemon.remote.access import Access
    from glp_daemon.remote.client import Reply

# A proxy in between gives these when it has passed a request on and heard nothing.
_GATEWAY_FAILURES = (502, 504)
# Python's own codecs. The first two take time by the square of the length.
_NO_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
_TELLING = re.compile(r"content-type|etag|last-modified|retry-after(-ms)?|(x-)?request-id|(\w+-)?ratelimit.*")


def status_of(code: int, *, is_write: bool) -> Status:
    if is_write and code in _GATEWAY_FAILURES:
        return "unknown"
    return "ok" if code < 300 or code in (303, 304) else "failed"


def shown_headers(reply: "Reply", access: "Access") -> dict[str, str]:
    """For the trail and for models. Others may hold a credential or, as Location and Link do, a query."""
    named = ((name.decode("latin-1").lower(), value) for name, value in reply.raw_headers)
    return {name: access.scrubbed(value).decode("latin-1") for name, value in named if _TELLING.fullmatch(name)}


def status_line(reply: "Reply") -> str:
    if 300 <= reply.status < 400:
        return f"HTTP {reply.status}, a redirect, which is never followed"
    wait = re.fullmatch(r"[\w ,:]{1,40}", reply.headers.get("retry-after", ""), re.ASCII)
    return f"HTTP {reply.status}" + (f" (Retry-After: {wait[0]})" if wait else "")


def as_text(body: bytes, content_type: str) -> str | None:
    """None if the body is not text in the encoding that its type names, or else in UTF-8."""
    charset = re.search(r'charset="?([\w-]{1,40})', content_type, re.IGNORECASE)
    with suppress(ValueError, LookupError):
        if (codec := codecs.lookup(charset[1] if charset else "utf-8-sig").name) not in _NO_CHARSETS:
            return body.decode(codec)
    return None
