"""The daemon's side of the launcher: one upstream process and its three pipes."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, ExitStack
from typing import IO, Any, NamedTuple, cast

import msgspec

from glp_daemon.background import spawn
from glp_daemon.calls.call import NotSent
from glp_daemon.lines import LineReader

STDERR_TAIL_BYTES = 4096
STDERR_REST_SECONDS = 0.001
LAST_WORDS_SECONDS = 0.05


class _StderrTail(asyncio.Protocol):
    def __init__(self) -> None:
        self.tail = b""
        self.is_cut = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.ReadTransport, transport)

    def data_received(self, data: bytes) -> None:
        self.is_cut |= len(self.tail) + len(data) > STDERR_TAIL_BYTES
        self.tail = (self.tail + data)[-STDERR_TAIL_BYTES:]
        self._transport.pause_reading()  # so that a flood leaves the event loop to others
        asyncio.get_running_loop().call_later(STDERR_REST_SECONDS, self._resume)

    def _resume(self) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()


class UpstreamProcess:
    def __init__(self) -> None:
        self.pid: int | None = None
        self.stdin: asyncio.WriteTransport | None = None
        self.ending = "no exit status"
        self.ended = asyncio.Event()
        self._stderr = _StderrTail()
        self._stop_asked = asyncio.Event()

    @property
    def stderr_tail(self) -> str:
        """Whole lines only: the stump of a secret would not be recognised and masked."""
        tail = self._stderr.tail
        return (tail.partition(b"\n")[2] if self._stderr.is_cut else tail).decode(errors="replace")

    def stop(self) -> None:
        """Closes the process's input and lets go of the launcher, which ends it and its children."""
        self._stop_asked.set()

    async def run(
        self, request: bytes, launcher_socket: str | None, reader: LineReader, started: "asyncio.Future[None]"
    ) -> None:
        """Returns when nothing is left of the process. With no `launcher_socket` the launcher is our own child."""
        async with AsyncExitStack() as cleanup:
            cleanup.callback(self.ended.set)
            try:
                news, channel = await self._launch(request, launcher_socket, reader, cleanup)
                stopping = spawn(self._let_go_when_asked(channel))
                cleanup.callback(stopping.cancel)
                async for line in news:
                    self._hear(msgspec.json.decode(line), started)
            except OSError as error:
                self.ending = f"its launcher cannot be reached ({error})"
            if not started.done():
                started.set_exception(NotSent(self.ending))
            # The last output may still be in the pipes.
            reader.read_to_end()
            await asyncio.sleep(LAST_WORDS_SECONDS)

    def _hear(self, news: dict[str, Any], started: "asyncio.Future[None]") -> None:
        if "pid" in news:
            self.pid = news["pid"]
            if not started.done():
                started.set_result(None)
        else:
            self.ending = news.get("ended") or news["error"]
            self.ended.set()

    async def _launch(
        self, request: bytes, launcher_socket: str | None, reader: LineReader, cleanup: AsyncExitStack
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        loop = asyncio.get_running_loop()
        with ExitStack() as their_ends:
            stdin = _pipe("wb", their_ends)
            self.stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, stdin.ours)
            cleanup.callback(self.stdin.abort)
            stdout = _pipe("rb", their_ends)
            cleanup.callback((await loop.connect_read_pipe(lambda: reader, stdout.ours))[0].close)
            stderr = _pipe("rb", their_ends)
            cleanup.callback((await loop.connect_read_pipe(lambda: self._stderr, stderr.ours))[0].close)
            launcher = _reach_launcher(launcher_socket, cleanup)
            socket.send_fds(launcher, [request[:1]], [stdin.theirs, stdout.theirs, stderr.theirs])
        news, channel = await asyncio.open_unix_connection(sock=launcher)
        cleanup.callback(channel.close)
        channel.write(request[1:])
        return news, channel

    async def _let_go_when_asked(self, channel: asyncio.StreamWriter) -> None:
        await self._stop_asked.wait()
        if self.stdin is not None:
            self.stdin.abort()
        if not channel.is_closing():
            channel.write_eof()


class _Pipe(NamedTuple):
    ours: IO[Any]
    theirs: int


def _pipe(our_mode: str, their_ends: ExitStack) -> _Pipe:
    """Our end is to be given to uvloop at once, which closes the descriptor and then the file object as well.

    So the object must not own it: by then a thread may have been given that number for another file.
    """
    readable, writable = os.pipe()
    os.fchmod(readable, 0o666)  # or an upstream under another account could not open /dev/stderr and its kin
    ours, theirs = (readable, writable) if our_mode == "rb" else (writable, readable)
    their_ends.callback(os.close, theirs)
    return _Pipe(os.fdopen(ours, our_mode, buffering=0, closefd=False), theirs)


def _reach_launcher(launcher_socket: str | None, cleanup: AsyncExitStack) -> socket.socket:
    if launcher_socket is not None:
        ours = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        ours.setblocking(False)
        ours.connect(launcher_socket)
        return ours
    ours, theirs = socket.socketpair()
    with theirs:
        # In a session of its own, so that Ctrl-C at the daemon's terminal does not cut the grace period short.
        command = [sys.executable, "-P", "-m", "glp_daemon.upstreams.launcher"]
        child = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True)
    cleanup.push_async_callback(asyncio.to_thread, child.wait)
    return cleanup.enter_context(ours)
