"""The control API: each JSON-RPC method is an operation of the dispatcher."""

import asyncio
import secrets
import time
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from glp_daemon.access.part import Labels
from glp_daemon.access.people import Identify, NotAdmitted
from glp_daemon.access.roles import scopes_of
from glp_daemon.background import spawn
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.operations.dispatcher import Context, Prompt
from glp_daemon.protocol.exact_json import BadJson, encode, parse_request
from glp_daemon.protocol.messages import (
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    Answer,
    Invalid,
    error_answer,
    notification_line,
    oversized,
    read_message,
    response_line,
)
from glp_daemon.sessions.exchange import Reply
from glp_daemon.sessions.session import Wire
from glp_schema.control.base import PasswordNeeded
from glp_schema.entry import Via
from glp_schema.errors import GlpError, Refusal, suggest
from glp_schema.wire import PROGRESS_METHOD, REFUSED, find_id

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

MAX_OPERATIONS_IN_FLIGHT = 8
CONGESTION_POLL_SECONDS = 0.002
STALLED_SECONDS = 120


class CallerGone(asyncio.CancelledError):
    """Ends an operation that streams, once nobody listens."""


class CallerStalled(GlpError):
    """A caller who stops reading would hold a worker, and a snapshot that keeps the WAL growing."""


class ControlSession:
    def __init__(self, daemon: "Daemon", wire: Wire, identify: Identify, transport: str) -> None:
        self._daemon, self._wire, self._identify = daemon, wire, identify
        self._via = Via(transport, "control", secrets.token_hex(6))
        self._working: set[asyncio.Task[None]] = set()
        self._room = asyncio.Semaphore(MAX_OPERATIONS_IN_FLIGHT)
        self._prompts: list[Prompt] = []
        self._is_finishing = False

    def receive(self, line: bytes, reply: Reply) -> None:
        self._work_on(self._serve(line, reply))

    def refuse_oversized(self, ends: bytes, size: int, reply: Reply) -> None:
        async def refuse() -> None:
            reply(response_line(find_id(ends) or b"null", _error(await self._recorded(oversized(size)))))

        self._work_on(refuse())

    def _work_on(self, work: Coroutine[Any, Any, None]) -> None:
        self._working.add(task := spawn(work))
        task.add_done_callback(self._done)
        if len(self._working) >= MAX_OPERATIONS_IN_FLIGHT:
            self._wire.pause("in flight")

    async def finish(self) -> None:
        """An operation that changes something runs to its end, whether or not its caller waits."""
        self._is_finishing = True
        if self._working:
            await asyncio.wait(self._working)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._working.discard(task)
        if len(self._working) < MAX_OPERATIONS_IN_FLIGHT:
            self._wire.resume("in flight")

    async def _serve(self, line: bytes, reply: Reply) -> None:
        dispatcher, request_id = self._daemon.dispatcher, find_id(line) or b"null"
        method = "malformed"
        try:
            try:
                message = read_message(parse_request(line))
                request_id = message.id or request_id
                if (operation := dispatcher.by_name.get(message.method)) is None:
                    remedy = suggest(message.method, dispatcher.by_name)
                    raise Invalid(METHOD_NOT_FOUND, f"The daemon has no operation `{message.method[:100]}`.", remedy)
                method = f"glp/{message.method}"
                actor = self._identify(operation.scope)
            except BadJson as error:
                raise await self._recorded(Invalid(PARSE_ERROR, f"The message was refused: {error}.")) from None
            except Refusal as refusal:
                raise await self._recorded(refusal, method) from None
            async with self._room:
                context = Context(self._daemon, actor, self._via, prompts=self._prompts)
                context.progress = partial(self._progress, context)
                answer = Answer(encode(await dispatcher.run(operation, context, message.params)))
        except GlpError as error:
            answer = _error(error)
        reply(response_line(request_id, answer))

    async def _recorded(self, refusal: Refusal, method: str = "malformed") -> Refusal:
        try:
            actor = self._identify()
        except NotAdmitted as unadmitted:
            actor = unadmitted.actor
        with suppress(JournalUnavailable):
            context = Context(self._daemon, actor, self._via, method=method)
            await context.record(kind="local", status="denied", rule=refusal.rule, error=refusal.cause)
        return refusal

    async def _progress(self, context: Context, value: object) -> None:
        actor, scope, deadline = context.actor, context.scope, time.monotonic() + STALLED_SECONDS
        while self._wire.is_congested and not self._is_finishing:
            if time.monotonic() >= deadline and not context.is_following:
                cause = f"Nothing was taken for {STALLED_SECONDS} seconds."
                raise CallerStalled(cause, "Check the disk or the program that reads this, and try again.")
            await asyncio.sleep(CONGESTION_POLL_SECONDS)
        if self._is_finishing:
            raise CallerGone
        if self._identify(scope) != actor:
            cause = f"{actor.name} is no longer logged in as {actor.role}."
            raise Refusal("identity:changed", cause, "Run the command again.")
        scopes = scopes_of(actor.role, self._daemon.config.principals.get(actor.id))
        if scope not in scopes or self._daemon.part(Labels).trail_boundary(actor) != context.trail_boundary:
            raise Refusal("identity:changed", f"What {actor.name} may see has changed.", "Run the command again.")
        self._wire.send(notification_line(PROGRESS_METHOD, {"value": value}))


def _error(error: GlpError) -> Answer:
    data = {"cause": error.cause, "remedy": error.remedy, "exit_code": error.exit_code}
    data["needs_password"] = isinstance(error, PasswordNeeded)
    return error_answer(error.code if isinstance(error, Invalid) else REFUSED, str(error), data)
