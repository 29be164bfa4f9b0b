"""One host's connection: takes in its messages, and sees that each request gets one answer, its own."""

import secrets
from typing import TYPE_CHECKING, Protocol

import msgspec

from glp_daemon.access.people import Identify
from glp_daemon.background import log_bug
from glp_daemon.calls.answers import rpc_error
from glp_daemon.calls.call import NotSent
from glp_daemon.calls.path import Recorded
from glp_daemon.protocol.batch import Batch
from glp_daemon.protocol.exact_json import BadJson, JsonObject, parse_request, table, text
from glp_daemon.protocol.messages import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    PARSE_ERROR,
    Invalid,
    Message,
    error_answer,
    id_text,
    oversized,
    read_message,
    refuse_lookalike_keys,
    response_line,
)
from glp_daemon.protocol.request_meta import MODEL_KEYS
from glp_daemon.protocol.revisions import (
    PLAIN_CLIENT,
    VERSION_KEY,
    WITH_BATCHES,
    Client,
    client_from_envelope,
    client_from_handshake,
)
from glp_daemon.sessions.exchange import Exchange, Reply
from glp_daemon.sessions.methods import handler_for, hear_notification
from glp_daemon.sessions.questions import Questions
from glp_daemon.sessions.refusals import answer_for, of_the_whole_call, record_refusal
from glp_daemon.sessions.routes import Routes
from glp_daemon.sessions.seats import Seats
from glp_daemon.sessions.subscriptions import Subscriptions
from glp_daemon.sessions.tasks import Tasks
from glp_daemon.sessions.workload import Workload
from glp_schema.entry import Via
from glp_schema.errors import GlpError
from glp_schema.wire import MAX_CALLS_IN_FLIGHT, find_id

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

# A method outside MCP may call its parameters what it likes.
_JUDGED_METHODS = frozenset(
    ("tools/call", "prompts/get", "resources/read", "resources/subscribe", "completion/complete")
)


class Wire(Protocol):
    """The connection under a session."""

    is_congested: bool

    def send(self, line: bytes | None) -> None: ...

    def pause(self, cause: object) -> None: ...

    def resume(self, cause: object) -> None: ...


class Session:
    def __init__(self, daemon: "Daemon", wire: Wire, identify: Identify, transport: str, front: str | None) -> None:
        self.daemon, self.wire, self.identify = daemon, wire, identify
        self.front = front  # the one upstream that is shown under its own names, if any
        self.via = Via(transport, "mcp2mcp", secrets.token_hex(6))
        self.client: Client | None = None
        self.log_level: str | None = None
        self.is_finishing = False
        self.exchanges: dict[bytes, Exchange] = {}
        self.seats = Seats(self)
        self.routes = Routes(self)
        self.questions = Questions(self)
        self.subscriptions = Subscriptions(self)
        self.tasks = Tasks(self)
        self.workload = Workload(wire, self._serve)
        daemon.sessions.add(self)

    def receive(self, line: bytes, reply: Reply, traceparent: str | None = None) -> None:
        try:
            tree = parse_request(line)
        except BadJson as error:
            invalid = Invalid(PARSE_ERROR, f"The message was refused: {error}.", "Nothing was done. Send plain JSON.")
            self.refuse(invalid, find_id(line), reply, line)
            return
        if not isinstance(tree, list):
            self.take(tree, len(line), reply, traceparent)
        elif self.via.revision == WITH_BATCHES and 0 < len(tree) <= MAX_CALLS_IN_FLIGHT:
            joined = Batch(len(tree), reply)
            for item in tree:
                self.take(item, len(line) // len(tree), joined.add, traceparent)
        else:
            cause = f"Batches belong to revision {WITH_BATCHES}, and hold 1 to {MAX_CALLS_IN_FLIGHT} messages."
            self.refuse(Invalid(INVALID_REQUEST, cause, "Send each message on its own line."), None, reply, line)

    def refuse_oversized(self, ends: bytes, size: int, reply: Reply) -> None:
        self.refuse(oversized(size), find_id(ends), reply)

    async def finish(self) -> None:
        """The host has no more to say. Open calls run to their end, so that their outcomes are known."""
        self.is_finishing = True
        self.questions.withdraw_all()
        await self.settled()
        self.subscriptions.end()
        self.seats.leave()
        self.daemon.sessions.discard(self)

    async def settled(self) -> None:
        await self.workload.settled()

    def take(self, tree: object, size: int, reply: Reply, traceparent: str | None = None) -> None:
        """One parsed message."""
        try:
            message = read_message(tree)
            if message.id is not None and message.answer is None:
                exchange = self._exchange(message, size, reply)
                exchange.traceparent = traceparent
                self._accept(exchange)
                return
            if message.answer is not None:
                self.questions.requests.hear_answer(message.id, message.answer)
            else:
                hear_notification(self, message)
            reply(None)
        except GlpError as error:
            expects_answer = "id" in table(tree) or "method" not in table(tree)
            self.refuse(error, id_text(tree), reply if expects_answer else lambda _: reply(None), table(tree))

    def _exchange(self, message: Message, size: int, reply: Reply) -> Exchange:
        if message.id in self.exchanges:
            raise Invalid(INVALID_REQUEST, "A request with this id is still open.", "Give each request its own id.")
        if message.method in _JUDGED_METHODS:
            refuse_lookalike_keys(message.params)
        actor, meta = self.identify(), table(message.params.get("_meta"))
        client = self._client_of(message, meta)
        via = self.via
        if meta and (model := next((meta[key] for key in MODEL_KEYS if text(meta.get(key))), None)):
            via = msgspec.structs.replace(via, model=self.label(model))
        return Exchange(self, message.id, message.method, message.params, meta, actor, client, via, reply, size)

    def _client_of(self, message: Message, meta: JsonObject) -> Client:
        """A connection keeps the era of its first request, but may fall back from a probe to the handshake."""
        known = self.client
        if message.method == "initialize":
            client = client_from_handshake(message.params)
        elif known is not None and not known.is_modern:
            return known
        elif message.method == "ping" and VERSION_KEY not in meta:
            return known or PLAIN_CLIENT
        else:
            client = client_from_envelope(meta, known)
        if client is not known:
            name, version = (self.label(client.info.get(key)) for key in ("name", "version"))
            self.client = client
            self.via = msgspec.structs.replace(self.via, client=name, client_version=version, revision=client.revision)
        return client

    def label(self, claimed: object) -> str | None:
        """Text that the host chose, made fit for an entry."""
        return self.daemon.recorder.redactor.text(claimed)[:200] if isinstance(claimed, str) else None

    def _accept(self, exchange: Exchange) -> None:
        assert exchange.id is not None
        if exchange.client.is_modern and self.questions.parking.takes_up(exchange):
            return
        if self.daemon.is_stopping:  # the input for an open call is still taken, above
            raise NotSent("The glp-audit daemon is stopping. Nothing was done.", "Try again in a moment.")
        self.exchanges[exchange.id] = exchange
        self.workload.add(exchange)

    async def _serve(self, exchange: Exchange) -> None:
        try:
            if (answer := await handler_for(exchange.method)(exchange)) is not None:
                exchange.respond(answer)
        except Recorded as recorded:
            exchange.respond(answer_for(recorded.error, exchange))
        except GlpError as error:
            await record_refusal(self, error, exchange.method, exchange.params)
            exchange.respond(answer_for(error, exchange))
        except Exception as error:
            log_bug(error)
            internal = NotSent("glp-audit met an internal error.", "Tell the lab's IT person; its log says where.")
            await record_refusal(self, internal, exchange.method, exchange.params)
            exchange.respond(error_answer(INTERNAL_ERROR, str(internal)))
        finally:
            self.workload.done(exchange)

    def refuse(self, error: GlpError, request_id: bytes | None, reply: Reply, sent: bytes | JsonObject = b"") -> None:
        """Refuses a message that never became an exchange. `sent` is its tree, or its bytes if it has none."""

        async def record_then_answer() -> None:
            params = table(table(sent).get("params"))
            if isinstance(sent, bytes):
                await record_refusal(self, error, None, sent)
            else:
                await record_refusal(self, error, text(sent.get("method")), params)
            reply(response_line(answered_id or b"null", rpc_error(of_the_whole_call(error, params))))

        # Under the id of an open request, the host would take this for that one's answer and think nothing was done.
        answered_id = None if request_id in self.exchanges else request_id
        self.questions.requests.hear_answer(request_id, rpc_error(error))  # in case it was meant to answer one of ours
        self.workload.work_on(record_then_answer())
