"""Reads a byte stream as lines, with a limit on their length and a fair share of the event loop."""

import asyncio
import time
from typing import cast

from glp_schema.wire import LINE_END_BYTES

# A read is a flood if it brings more lines than this, or lines that nobody asked for.
FLOOD_LINES = 512
# Floods get this share of the event loop's time, and may run ahead of it by a short burst.
FLOOD_SHARE = 0.1
BURST_SECONDS = 0.005


class LineReader(asyncio.Protocol):
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._pieces: list[bytes] = []
        self._size = 0
        self._pauses: set[object] = set()
        self._may_pause = True
        self._paid_until = 0.0
        self.is_flooded = False  # `line_received` may set it

    def line_received(self, line: bytes) -> None:
        raise NotImplementedError

    def pieces_received(self, pieces: list[bytes], size: int) -> None:
        """A line that took more than one read."""
        if (line := b"".join(pieces)) and not line.isspace():
            self.line_received(line)

    def long_line_received(self, ends: bytes, size: int) -> None:
        """A line over the limit. Only its two ends were kept."""
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n") if data.find(b"\n") >= 0 else (data,)
        started, self.is_flooded = time.monotonic(), len(lines) > FLOOD_LINES
        for line in lines:
            if self._pieces or len(line) > self._max_bytes:
                self._keep(line)
                self.end_line()
            elif line and not line.isspace():
                self.line_received(line)
        if rest:
            self._keep(rest)
        if self.is_flooded:
            self._rest(started)

    def end_line(self) -> None:
        """Hands on what has come since the last line break."""
        pieces, size = self._pieces, self._size
        self._pieces, self._size = [], 0
        if size > self._max_bytes:
            self.long_line_received(b"".join(pieces), size)
        else:
            self.pieces_received(pieces, size)

    def pause(self, cause: object) -> None:
        """Stops reading until each cause has been lifted."""
        if self._may_pause:
            if not self._pauses and not self.transport.is_closing():
                self.transport.pause_reading()
            self._pauses.add(cause)

    def resume(self, cause: object) -> None:
        if cause in self._pauses:
            self._pauses.remove(cause)
            if not self._pauses and not self.transport.is_closing():
                self.transport.resume_reading()

    def read_to_end(self) -> None:
        """The writer is gone, so there is nobody to hold back, and what it left must be read before the close."""
        self._may_pause = False
        for cause in list(self._pauses):
            self.resume(cause)

    def _rest(self, started: float) -> None:
        now = time.monotonic()
        self._paid_until = max(self._paid_until, started) + (now - started) / FLOOD_SHARE
        if (owed := self._paid_until - now) > BURST_SECONDS / FLOOD_SHARE:
            self.pause("flood")
            asyncio.get_running_loop().call_later(owed, self.resume, "flood")

    def _keep(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        if self._size > self._max_bytes:
            kept = b"".join(self._pieces)
            self._pieces = [kept[:LINE_END_BYTES], kept[-LINE_END_BYTES:]]
