"""A link whose messages travel as HTTPS requests, each on its own, and not down a pipe."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from glp_daemon.background import log_bug, spawn
from glp_daemon.calls.call import Call, NoAnswer, NotSent
from glp_daemon.protocol.exact_json import JsonObject
from glp_daemon.remote.access import Access
from glp_daemon.upstreams.link import HearLate, Link, LinkOwner, Pending
from glp_schema.config import UpstreamConfig

# An answer is listened for this many time limits, so that one that comes late still gets on the trail.
LATE_FACTOR = 2


class RemoteLink(Link):
    def __init__(self, name: str, owner: LinkOwner, config: UpstreamConfig, access: Access) -> None:
        super().__init__(name, owner)
        self.config, self.access = config, access
        self.closed = asyncio.Event()
        self.may_read = asyncio.Event()
        self.may_read.set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def connect(self) -> None:
        """Gets ready for the handshake. Raises `NotSent`."""

    async def disconnect(self) -> None:
        """Runs once the link is closed."""

    def examine(self, call: Call, tool: JsonObject) -> None:
        """Sees a tool call before it is judged."""

    async def carry(self, pending: Pending, method: str, params: JsonObject, seconds: float | None) -> None:
        """Sends one request, and hands what comes back to `line_received`. Raises `NotSent` or `NoAnswer`."""
        raise NotImplementedError

    def request(
        self,
        method: str,
        params: JsonObject,
        timeout: float | None,
        on_give_up: Callable[[], HearLate] | None = None,
        request_id: int | None = None,
    ) -> Pending:
        if not self.is_open:
            raise NotSent(f"The session with the server {self.name} has ended. Nothing was sent.", "Try again.")
        pending = self._expect(request_id or self.next_id(), timeout, on_give_up)
        self.start(self._see_through(pending, method, params, timeout and timeout * LATE_FACTOR))
        return pending

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work that ends with the link."""
        self._tasks.add(task := spawn(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def close(self, cause: str) -> None:
        if self.is_open:
            super().close(cause)
            for task in self._tasks:
                task.cancel()
            self.closed.set()

    def pause(self, cause: object) -> None:
        self._pauses.add(cause)
        self.may_read.clear()

    def resume(self, cause: object) -> None:
        self._pauses.discard(cause)
        if not self._pauses:
            self.may_read.set()

    async def is_still_wanted(self, pending: Pending) -> bool:
        """A token may be long in coming. A call that has ended on the trail meanwhile must not go out after all."""
        await self.access.sign_in()
        return not pending.answer.done()

    def fail(self, pending: Pending, why: NoAnswer | NotSent) -> None:
        """Does nothing to a request that has had its answer."""
        self._give_up(b"%d" % pending.id, why)

    async def _see_through(self, pending: Pending, method: str, params: JsonObject, seconds: float | None) -> None:
        try:
            await self.carry(pending, method, params, seconds)
        except (NotSent, NoAnswer) as error:
            self.fail(pending, error.with_traceback(None))
        except Exception as error:
            log_bug(error)
            self.fail(pending, NoAnswer("glp-audit met an internal error."))
        if not pending.answer.done():
            self.fail(pending, NoAnswer(f"The server {self.name} ended its response without an answer."))
