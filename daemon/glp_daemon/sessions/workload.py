"""How much of one connection's work runs at once, and when the connection is no longer read."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from glp_daemon.background import spawn
from glp_daemon.sessions.exchange import Exchange
from glp_schema.wire import MAX_CALLS_IN_FLIGHT, MAX_REQUEST_BYTES

if TYPE_CHECKING:
    from glp_daemon.sessions.session import Wire

MAX_BYTES_IN_FLIGHT = 2 * MAX_REQUEST_BYTES
# Reading goes on behind the calls that wait, since a cancel or the answer that a running call needs may follow them.
MAX_WAITING = 4 * MAX_CALLS_IN_FLIGHT
MAX_WAITING_BYTES = MAX_REQUEST_BYTES


class Workload:
    def __init__(self, wire: "Wire", serve: Callable[[Exchange], Coroutine[Any, Any, None]]) -> None:
        self._wire, self._serve = wire, serve
        self._loop = asyncio.get_running_loop()  # asking for it takes a system call
        self._running: set[asyncio.Task[None] | None] = set()
        self._waiting: deque[Exchange] = deque()
        self._running_bytes = self._waiting_bytes = 0
        self._is_paused = False

    def add(self, exchange: Exchange) -> None:
        """`serve` must call `done` as it ends."""
        if exchange.method == "ping" or not (self._waiting or self._is_full()):
            self._start(exchange)
            return
        self._waiting.append(exchange)
        self._waiting_bytes += exchange.size
        self._regulate()

    def done(self, exchange: Exchange) -> None:
        self._running_bytes -= exchange.size
        self._finished(asyncio.current_task(self._loop))

    def work_on(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs other work that a message has caused, so that a flood of that meets back-pressure too."""
        task = spawn(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        self._regulate()

    async def settled(self) -> None:
        while self._running:
            await asyncio.wait([task for task in self._running if task])

    def _is_full(self) -> bool:
        return len(self._running) >= MAX_CALLS_IN_FLIGHT or self._running_bytes > MAX_BYTES_IN_FLIGHT

    def _start(self, exchange: Exchange) -> None:
        self._running_bytes += exchange.size
        self._running.add(self._loop.create_task(self._serve(exchange)))

    def _finished(self, task: asyncio.Task[None] | None) -> None:
        self._running.discard(task)
        while self._waiting and not self._is_full():
            self._waiting_bytes -= self._waiting[0].size
            self._start(self._waiting.popleft())
        if self._is_paused:
            self._regulate()

    def _regulate(self) -> None:
        is_many = len(self._running) + len(self._waiting) >= MAX_CALLS_IN_FLIGHT + MAX_WAITING
        self._is_paused = is_many or self._waiting_bytes > MAX_WAITING_BYTES
        (self._wire.pause if self._is_paused else self._wire.resume)("in flight")
