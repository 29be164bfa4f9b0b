"""Server-sent events, split so that their bytes can be passed on unchanged."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from typing import NamedTuple

from glp_daemon.remote.access import Access
from glp_daemon.remote.client import Reply, check_size

_BLANK_LINE = re.compile(rb"[\r\n](?:(?<=\r)\n)?+(?:\r\n?+|\n)")
_FIELD_NAME = re.compile(rb"([^:\n]*):? ?")


class Event(NamedTuple):
    raw: bytes
    data: bytes
    fields: dict[bytes, bytes]  # `event`, `id` and `retry`
    is_whole: bool


class Splitter:
    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that `chunk` completes."""
        rest, start, found = self.rest, 0, []
        searched = max(len(rest) - 3, 0)
        rest += chunk
        if rest.find(b"\n", searched) < 0 and rest.find(b"\r", searched) < 0:  # far quicker than the pattern
            return []
        for blank in _BLANK_LINE.finditer(rest, searched):
            found.append(bytes(memoryview(rest)[start : blank.end()]))
            start = blank.end()
        del rest[:start]
        return found


def read_event(raw: bytes, *, is_whole: bool = True) -> Event:
    """Goes by positions, since each copy of a large event holds up all other calls."""
    text = raw.lstrip(b"\r\n").removeprefix(BOM_UTF8).replace(b"\r", b"\n")
    start, data, fields = 0, [], {}
    while start < len(text) and (name := _FIELD_NAME.match(text, start)):
        if (end := text.find(b"\n", name.end())) < 0:
            end = len(text)
        value, start = text[name.end() : end], end + 1
        if name[1] == b"data":
            data.append(value)
        elif name[1]:
            fields[name[1]] = value
    return Event(raw, b"\n".join(data), fields, is_whole)


async def events_of(reply: Reply, access: Access, silence: float | None) -> AsyncGenerator[list[Event], None]:
    """Events as they come, grouped by read. The last may lack its blank line. Raises `NoAnswer`."""
    splitter = Splitter()
    async for chunk in reply.chunks(silence):
        check_size(access.client.name, len(splitter.rest))
        if complete := splitter.feed(chunk):
            yield [read_event(access.scrubbed(raw)) for raw in complete]
    if splitter.rest:
        yield [read_event(access.scrubbed(bytes(splitter.rest)), is_whole=False)]
