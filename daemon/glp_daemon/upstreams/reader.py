"""Turns an upstream's lines into messages, in their order, while the large ones are with the scanner."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable

from glp_daemon.lines import LineReader
from glp_daemon.protocol.exact_json import BadJson
from glp_daemon.protocol.messages import Invalid, Message, read_upstream_line
from glp_daemon.upstreams.echoes import scrubbed, spellings
from glp_daemon.upstreams.scanner import Scanner
from glp_schema.wire import LINE_END_BYTES, MAX_RESULT_BYTES

SCANNED_APART_FROM_BYTES = 2 * 1024 * 1024

_QUEUE = "lines wait for the scanner"

_scanner = Scanner()


class MessageReader(LineReader):
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        super().__init__(MAX_RESULT_BYTES + LINE_END_BYTES)
        self._secrets = spellings(secrets)
        # The line that is with the scanner and those that came after it, each as its pieces and its size.
        self._held: deque[tuple[list[bytes], int]] = deque()
        self._scan: asyncio.Future[Message | None] | None = None
        self._unordered: dict[asyncio.Future[Message | None], bytes] = {}  # by their scans

    def message_received(self, message: Message, size: int) -> None:
        raise NotImplementedError

    def unreadable_received(self, line: bytes, size: int, cause: str | None) -> None:
        """A line that is no message. It has a `cause` if it may have been meant as one."""
        raise NotImplementedError

    def line_received(self, line: bytes) -> None:
        if self._held:
            self._hold([line], len(line))
        else:
            self._read(line)

    def pieces_received(self, pieces: list[bytes], size: int) -> None:
        if size < SCANNED_APART_FROM_BYTES:
            super().pieces_received(pieces, size)
        else:
            self._hold(pieces, size)

    async def read_unordered(self, line: bytes) -> None:
        """For a line that came by a way of its own. Others do not wait for it, and a cancel does not lose it."""
        if len(line) < SCANNED_APART_FROM_BYTES:
            self._read(line)
            return
        scan = _scanner.scan([line], self._secrets)
        self._unordered[scan] = line
        scan.add_done_callback(self._scanned_unordered)
        await asyncio.wait([scan])

    def long_line_received(self, ends: bytes, size: int) -> None:
        self.catch_up()
        self.unreadable_received(ends, size, too_long(size))

    def catch_up(self) -> None:
        """Reads all that is held, here and now."""
        if self._scan is not None:
            self._scan.cancel()
            self._scan = None
        while self._held:
            self._read(b"".join(self._held.popleft()[0]))
        while self._unordered:
            scan, line = self._unordered.popitem()
            scan.cancel()
            self._read(line)
        self.resume(_QUEUE)

    def _hold(self, pieces: list[bytes], size: int) -> None:
        self._held.append((pieces, size))
        if self._scan is None:
            self._go_on()
        else:
            self.pause(_QUEUE)

    def _go_on(self) -> None:
        while self._held and self._held[0][1] < SCANNED_APART_FROM_BYTES:
            self._read(b"".join(self._held.popleft()[0]))
        if self._held:
            self._scan = _scanner.scan(self._held[0][0], self._secrets)
            self._scan.add_done_callback(self._scanned)
        if len(self._held) <= 1:
            self.resume(_QUEUE)

    def _scanned(self, scan: "asyncio.Future[Message | None]") -> None:
        if scan is self._scan:
            self._scan, (pieces, size) = None, self._held.popleft()
            started, self.is_flooded = time.monotonic(), False
            self._hand_on(scan.result(), pieces, size)
            self._go_on()
            if self.is_flooded:
                self._rest(started)

    def _scanned_unordered(self, scan: "asyncio.Future[Message | None]") -> None:
        if (line := self._unordered.pop(scan, None)) is not None:
            self._hand_on(scan.result(), [line], len(line))

    def _hand_on(self, scanned: Message | None, pieces: list[bytes], size: int) -> None:
        if scanned is None:
            self._read(b"".join(pieces))
        else:
            self.message_received(scanned, size)

    def _read(self, line: bytes) -> None:
        if line.find(b"{") < 0:
            self.unreadable_received(line, len(line), None)
            return
        try:
            messages = read_upstream_line(scrubbed(line, self._secrets) if self._secrets else line)
        except (BadJson, Invalid) as error:
            self.unreadable_received(line, len(line), error.cause if isinstance(error, Invalid) else f"{error}.")
            return
        for message in messages:
            self.message_received(message, len(line))


def too_long(size: int) -> str:
    return f"it has {size:,} bytes, and the limit is {MAX_RESULT_BYTES // 2**20} MiB."
