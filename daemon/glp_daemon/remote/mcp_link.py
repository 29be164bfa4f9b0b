"""MCP's Streamable HTTP transport, as a client, in both eras."""

import asyncio
import re
from contextlib import aclosing, suppress
from dataclasses import dataclass

from glp_daemon.calls.call import Call, NoAnswer, NotSent
from glp_daemon.protocol.exact_json import BadJson, JsonObject, encode, parse, table, text
from glp_daemon.protocol.messages import (
    INTERNAL_ERROR,
    Answer,
    error_answer,
    notification_line,
    request_line,
    response_line,
    result_field,
)
from glp_daemon.protocol.revisions import TOOLS_CHANGED, VERSION_KEY
from glp_daemon.remote.access import Access
from glp_daemon.remote.client import Reply
from glp_daemon.remote.events import Event, events_of
from glp_daemon.remote.link import RemoteLink
from glp_daemon.remote.mcp_headers import modern_headers
from glp_daemon.remote.replies import shown_headers, status_line
from glp_daemon.upstreams.link import LinkOwner, Pending
from glp_schema.config import UpstreamConfig

FAREWELL_SECONDS = 2
LISTEN_AGAIN_SECONDS = (1, 2, 5, 15, 60)
UNAVAILABLE = 503  # the one 5xx that says that nothing was done

_POSTING = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_VISIBLE = re.compile("[!-~]+")


@dataclass
class _Place:
    """Where a legacy stream can be taken up again."""

    last_event: str | None = None
    pause: float = 1


class McpLink(RemoteLink):
    def __init__(self, name: str, owner: LinkOwner, config: UpstreamConfig, access: Access) -> None:
        super().__init__(name, owner, config, access)
        self._session: dict[str, str] = {}  # the headers of a legacy session
        self._schemas: dict[str, JsonObject] = {}
        self._greeting: Pending | None = None
        self._greeted: asyncio.Task[None] | None = None
        self._modern_requests: dict[int, asyncio.Task[object] | None] = {}

    def examine(self, call: Call, tool: JsonObject) -> None:
        self._schemas[tool["name"]] = table(tool.get("inputSchema"))

    async def carry(self, pending: Pending, method: str, params: JsonObject, seconds: float | None) -> None:
        if method == "initialize":
            self._greeting = pending
        elif self._greeted is not None and not self._greeted.done():
            await asyncio.wait([self._greeted])
        if not await self.is_still_wanted(pending):
            return
        line = request_line(pending.id, method, params)
        if VERSION_KEY not in table(params.get("_meta")):
            await self._carry_legacy(pending, method, line, seconds)
            return
        schema = self._schemas.get(params["name"], {}) if method == "tools/call" else {}
        headers = _POSTING | modern_headers(method, params, schema)
        self._modern_requests[pending.id] = asyncio.current_task()
        try:
            if method == "subscriptions/listen":
                await self._keep_listening("POST", headers, line, pending)
            else:
                with await self.access.send("POST", "", headers, line, seconds) as reply:
                    await self._hear(reply, pending, seconds, _Place())
        finally:
            del self._modern_requests[pending.id]

    def notify(self, method: str, params: JsonObject | None = None) -> None:
        if method == "notifications/initialized" and self.is_open and self._greeting:
            self._session["mcp-protocol-version"] = result_field(self._greeting.answer.result(), "protocolVersion")
            self._greeted = self.start(self._post(notification_line(method, params)))
            self.start(self._keep_listening("GET", {"accept": "text/event-stream"} | self._session, b"", None))
        elif self._session:
            super().notify(method, params)

    def cancel(self, pending: Pending, why: NoAnswer, params: JsonObject | None = None) -> None:
        super().cancel(pending, why, params)
        if task := self._modern_requests.get(pending.id):
            task.cancel()  # in that era, closing the stream is the cancel

    async def disconnect(self) -> None:
        if "mcp-session-id" in self._session:
            with (
                suppress(NotSent, NoAnswer),
                await self.access.send("DELETE", "", self._session, b"", FAREWELL_SECONDS),
            ):
                pass

    def _write(self, line: bytes) -> bool:
        if self.is_open:
            self.start(self._post(line))
        return self.is_open

    async def _post(self, line: bytes) -> None:
        """A notification or a response, to which nothing comes back."""
        headers = _POSTING | self._session
        with (
            suppress(NotSent, NoAnswer),
            await self.access.send("POST", "", headers, line, self.config.timeout) as reply,
        ):
            await reply.read()

    async def _carry_legacy(self, pending: Pending, method: str, line: bytes, seconds: float | None) -> None:
        place = _Place()
        with await self.access.send("POST", "", _POSTING | self._session, line, seconds) as reply:
            if self._has_lost_session(reply, pending):
                return
            if method == "initialize" and _VISIBLE.fullmatch(session_id := reply.headers.get("mcp-session-id", "")):
                self._session["mcp-session-id"] = session_id
            await self._hear(reply, pending, seconds, place)
        # The server may close a stream early. Asking for the rest of it does not repeat the request.
        while place.last_event and not pending.answer.done():
            await asyncio.sleep(place.pause)
            headers = {"accept": "text/event-stream", "last-event-id": place.last_event} | self._session
            with suppress(NotSent), await self.access.send("GET", "", headers, b"", seconds) as reply:
                if not reply.is_stream:
                    return
                await self._hear(reply, pending, seconds, place)

    async def _keep_listening(self, verb: str, headers: dict[str, str], line: bytes, pending: Pending | None) -> None:
        """The stream for what the server says of its own accord. It is no call, so it is opened again when it ends."""
        if self._greeted is not None:
            await asyncio.wait([self._greeted])
        failures, has_missed = 0, False
        while pending is None or not pending.answer.done():
            with suppress(NotSent, NoAnswer), await self.access.send(verb, "", headers, line, None) as reply:
                is_refused = not reply.is_stream and reply.status < 500 and reply.status not in (401, 429)
                if (has_missed and self._has_lost_session(reply, None)) or is_refused:
                    return
                if reply.is_stream:
                    if has_missed:
                        self.line_received(notification_line(TOOLS_CHANGED))
                    opened, has_missed = self._loop.time(), True
                    with suppress(NoAnswer):
                        await self._hear(reply, pending, None, _Place())
                    failures *= self._loop.time() - opened < LISTEN_AGAIN_SECONDS[-2]
            await asyncio.sleep(LISTEN_AGAIN_SECONDS[min(failures, len(LISTEN_AGAIN_SECONDS) - 1)])
            failures += 1

    def _has_lost_session(self, reply: Reply, pending: Pending | None) -> bool:
        if reply.status != 404 or "mcp-session-id" not in self._session:
            return False
        del self._session["mcp-session-id"]
        cause = f"The server {self.name} has ended the session."
        if pending is not None:
            self.fail(pending, NotSent(f"{cause} It did not take the call.", "Try again: a new one is opened."))
        self.close(cause)
        return True

    async def _hear(self, reply: Reply, pending: Pending | None, seconds: float | None, place: _Place) -> None:
        if not reply.is_stream:
            body = self.access.scrubbed(await reply.read())
            if reply.status == 200:
                await self._take(body)
            elif pending is not None and reply.status >= 300:
                self.line_received(response_line(b"%d" % pending.id, self._error_of(reply, body)))
            return
        try:
            async with asyncio.timeout(seconds) as limit, aclosing(events_of(reply, self.access, None)) as reads:
                async for events in reads:
                    was_awaited = pending is not None and not pending.answer.done()
                    await self._take_events(events, place)
                    if was_awaited and pending is not None and pending.answer.done():
                        limit.reschedule(self._loop.time() + FAREWELL_SECONDS)  # some servers never end the stream
                    await asyncio.sleep(0)  # a flood must leave the event loop to others
                    await self.may_read.wait()
        except TimeoutError:
            pass
        except NoAnswer:
            if not (place.last_event and self._session):
                raise

    async def _take_events(self, events: list[Event], place: _Place) -> None:
        for event in events:
            if not event.is_whole and place.last_event:
                return  # it comes again, whole, when the stream is taken up
            await self._take(event.data)
            if _VISIBLE.fullmatch(event_id := event.fields.get(b"id", b"").decode("latin-1")):
                place.last_event = event_id
            if (retry := event.fields.get(b"retry", b"")[:8]).isdigit():
                place.pause = max(int(retry) / 1000, 0.05)

    async def _take(self, message: bytes) -> None:
        """A host reads lines. A tab is white space in JSON as a line break is, and as little allowed in a string."""
        if message and not message.isspace():
            await self.read_unordered(message.replace(b"\n", b"\t"))

    def _error_of(self, reply: Reply, body: bytes) -> Answer:
        """A response that is not 2xx, as an error for the host. Raises `NoAnswer` if the call may have run."""
        error: JsonObject = {}
        with suppress(BadJson):
            message = table(parse(body))
            error = table(message.get("error")) if message.get("jsonrpc") == "2.0" else {}
        is_own_error = "code" in error and text(error.get("message")) is not None
        said = f"The server {self.name} answered {status_line(reply)}."
        if reply.status >= 500 and reply.status != UNAVAILABLE and not is_own_error:
            raise NoAnswer(said)
        facts = {"status": reply.status, "headers": shown_headers(reply, self.access)}
        if not is_own_error:
            return error_answer(INTERNAL_ERROR, said, facts)
        return Answer(encode({"data": facts} | error if reply.status in (429, UNAVAILABLE) else error), True)
