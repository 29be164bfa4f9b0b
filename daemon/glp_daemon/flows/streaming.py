"""Passes a model's stream on as it comes, all but its end, which waits for the outcome to be on disk."""

import asyncio
from contextlib import aclosing

from glp_daemon.calls.call import NoAnswer, Outcome
from glp_daemon.flows.errors import stream_error
from glp_daemon.gateway.request import Request
from glp_daemon.protocol.exact_json import encode
from glp_daemon.protocol.messages import Answer
from glp_daemon.remote.client import Reply, check_size
from glp_daemon.remote.events import Event, events_of
from glp_daemon.remote.inference import Inference
from glp_daemon.remote.replies import shown_headers
from glp_daemon.remote.upstream import RemoteUpstream
from glp_schema.entry import Status

# The response's own end follows the last event. Waiting for it lets the connection serve again.
END_SECONDS = 0.05


class Stream:
    def __init__(self, request: Request, upstream: RemoteUpstream) -> None:
        self._request, self._upstream = request, upstream
        self._inference = Inference()
        self._has_ended = False
        self._events = self._bytes = 0
        self.withheld = b""  # for the caller, once the outcome is recorded

    async def pass_on(self, reply: Reply) -> Outcome:
        status, error = await self._ending(reply)
        if status == "unknown":
            self.withheld = stream_error(NoAnswer(f"{error} The answer is incomplete."))
        kept = {"status": reply.status, "headers": shown_headers(reply, self._upstream.access)}
        counts = {"status": reply.status, "streamed_events": self._events, "streamed_bytes": self._bytes}
        answer = Answer(encode(kept | {"data": self._inference.said()}))
        return Outcome(status, answer, error, detail=counts | self._inference.facts(), is_only_copy=True)

    async def _ending(self, reply: Reply) -> tuple[Status, str | None]:
        connection, inference, cut = self._request.connection, self._inference, None
        try:
            async with asyncio.timeout(0 if connection.is_lost else None) as limit:
                connection.on_lost = lambda: _shorten(limit, 0)
                await self._pump(reply, limit)
        except TimeoutError:
            if not self._has_ended:
                return "cancelled", "The caller went away during the stream."
        except NoAnswer as error:
            cut = error.cause
        finally:
            connection.on_lost = None
        if inference.error is not None:
            return "failed", "The stream ended with an error."
        stops_in_a_line = self.withheld[-1:] not in (b"", b"\r", b"\n")
        if self._has_ended or (cut is None and inference.may_be_whole and not stops_in_a_line):
            return "ok", None
        return "unknown", cut or f"The server {self._upstream.name} ended the stream before the answer's end."

    async def _pump(self, reply: Reply, limit: asyncio.Timeout) -> None:
        upstream = self._upstream
        async with aclosing(events_of(reply, upstream.access, upstream.config.timeout)) as reads:
            async for events in reads:
                if self._has_ended:
                    continue
                if self._request.connection.is_lost:
                    raise TimeoutError
                check_size(upstream.name, self._bytes)
                if passing := self._hear(events):
                    await self._write(passing)
                if self._has_ended:
                    _shorten(limit, END_SECONDS)

    async def _write(self, passing: bytes) -> None:
        """A stop ends this wait too, or a caller who does not read would keep the outcome off the trail."""
        try:
            await self._upstream.access.client.wait(self._request.write(passing), None)
        except NoAnswer:
            self._has_ended = False  # the closing event must not follow a gap
            raise

    def _hear(self, events: list[Event]) -> bytes:
        """The bytes that may go out now."""
        passing = []
        for event in events:
            self._has_ended = self._inference.hear(event.data)
            if self._has_ended or not event.is_whole:
                self.withheld = event.raw
                break
            passing.append(event.raw)
        self._events += len(passing)
        self._bytes += sum(map(len, passing))
        return b"".join(passing)


def _shorten(limit: asyncio.Timeout, seconds: float) -> None:
    if not limit.expired():
        limit.reschedule(asyncio.get_running_loop().time() + seconds)
