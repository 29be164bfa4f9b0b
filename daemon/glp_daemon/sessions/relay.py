"""An upstream MCP server as the target of one call."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from glp_daemon.calls.answers import outcome_of
from glp_daemon.calls.call import Call, Nature, NoAnswer, NotSent, Outcome
from glp_daemon.calls.path import MAY_HAVE_RUN, Recorded
from glp_daemon.protocol.bridge import translate
from glp_daemon.protocol.exact_json import JsonObject, table, tables
from glp_daemon.protocol.messages import METHOD_NOT_FOUND, Answer, Invalid, notification_line, result_field
from glp_daemon.protocol.request_meta import is_hinted_read_only
from glp_daemon.protocol.revisions import LOG_LEVEL_KEY, MODERN
from glp_daemon.sessions.exchange import Exchange
from glp_daemon.sessions.input_rounds import supply_input
from glp_daemon.upstreams.catalogue import Offer
from glp_daemon.upstreams.link import HearLate, Link, Pending
from glp_daemon.upstreams.slot import Slot
from glp_schema.errors import Refusal, suggest

POLL_SECONDS = 0.1
PROGRESS_SECONDS = 2

_NO_RESULT = "The server's answer is not an MCP result."
_CANCELLED = "The host cancelled the call after it was sent, so it may have taken effect."


class Relay:
    slot: Slot
    link: Link
    call: Call
    _offer: Offer
    _stays_at: Slot | None = None

    def __init__(self, exchange: Exchange, server: str) -> None:
        self.exchange, self._server = exchange, server
        self._session = exchange.session
        self._tool: JsonObject | None = None
        self._revision = exchange.client.revision
        self._outcome: Outcome | None = None
        self.key = b""

    async def run(self, call: Call) -> Answer:
        """Takes `call` through the call path, and gives its answer in the host's terms."""
        session = self._session
        answer = await session.daemon.path.run(call, self)
        outcome = self._outcome
        if outcome is not None and outcome.error == _NO_RESULT:
            raise Recorded(NoAnswer(f"{_NO_RESULT} The outcome is unknown. {MAY_HAVE_RUN}"))
        if outcome is not None and outcome.status == "failed":
            # Errors like to quote the URL or the header that was used.
            answer = Answer(session.daemon.recorder.redactor.secrets_only(answer.body), answer.is_error)
        if not session.front:
            answer = session.routes.exposed_in(self._server, answer)
        if self._revision != self.exchange.client.revision:
            answer = translate(call.method, answer, self._revision, self.exchange.client.revision, self._tool)
        return session.tasks.renamed(call, answer)

    async def reach(self, call: Call) -> None:
        self.call = call
        self.slot = slot = self.seat()
        try:
            self.link, offer = await slot.ready()
        except NotSent:
            if not slot.upstream.is_retired or self._session.daemon.is_stopping:
                raise
            self.slot = slot = self.seat()  # its settings were changed as it started
            self.link, offer = await slot.ready()
        self._offer, self._revision = offer, offer.greeting.revision
        self._stop_if_cancelled()
        if call.nature is Nature.TOOL:
            self._tool = self._pinned_tool(call, offer)
            call.hinted_read_only = is_hinted_read_only(self._tool)
            slot.upstream.examine(self.link, call, self._tool)
        if "task" in call.params and self._revision == MODERN and not self.exchange.client.is_modern:
            raise Invalid(
                METHOD_NOT_FOUND, f"The server {self._server} has no tasks of this revision.", "Leave out `task`."
            )
        if "inputResponses" in call.params and slot.upstream.has_fixed_roots:
            _refuse_roots(table(call.params["inputResponses"]))

    def seat(self) -> Slot:
        return self._stays_at or self._session.seats.slot(self._server, self.exchange.client)

    async def forward(self, call: Call) -> Outcome:
        if not self.slot.still_offers(self._offer):
            await self._reach_again(call)
        self._stop_if_cancelled()
        self._outcome = outcome = await self.deliver(call)
        return outcome

    async def deliver(self, call: Call) -> Outcome:
        answer = await self.send(call.params)
        kind = result_field(answer, "resultType") if self._revision == MODERN else None
        if kind == "input_required":
            answer = await supply_input(self, answer)
            kind = result_field(answer, "resultType")
        outcome = _judged(call, answer, kind)
        self.slot.upstream.appraise(call, outcome)
        if kind == "task" or "task" in call.params:
            outcome.goes_on = self._session.tasks.adopt(self, answer)
        return outcome

    async def hold(self, until: "asyncio.Future[Any]", seconds: float, message: str) -> None:
        exchange, loop = self.exchange, asyncio.get_running_loop()
        token, started = exchange.meta.get("progressToken"), loop.time()
        next_progress = started
        while not until.done() and (left := started + seconds - loop.time()) > 0:
            self._stop_if_cancelled()
            if self._session.daemon.is_stopping or self._session.is_finishing:
                return
            if token is not None and loop.time() >= next_progress:
                next_progress = loop.time() + PROGRESS_SECONDS
                waited = {"progress": round(loop.time() - started, 3), "total": seconds, "message": message}
                self._session.wire.send(notification_line("notifications/progress", {"progressToken": token, **waited}))
            await asyncio.wait([until], timeout=min(left, POLL_SECONDS))
        self._stop_if_cancelled()

    @contextmanager
    def staying(self) -> Iterator[None]:
        self._stays_at, link = self.slot, self.link
        link.holds += 1
        try:
            yield
        finally:
            link.holds -= 1
            self._stays_at = None

    def beside(self, server: str) -> "Relay":
        relay = Relay(replace(self.exchange, id=None, meta={}, is_cancelled=False, on_cancel=None), server)
        relay._stays_at = self._stays_at
        return relay

    async def send(self, params: JsonObject) -> Answer:
        exchange, link, relays = self.exchange, self.link, self._session.seats.relays
        request_id = link.next_id()
        if exchange.meta or self._revision == MODERN:
            params = self._with_meta(params, request_id)
        pending = link.request(self.call.method, params, self.slot.upstream.config.timeout, self._give_up, request_id)
        exchange.on_cancel = partial(_cancel, link, pending)
        self.key = b"%d" % request_id
        relays[link, self.key] = self
        try:
            answer = await pending.answer
        finally:
            exchange.on_cancel = None
            del relays[link, self.key]
            del pending  # its error would point back at this frame, and keep a large request until the next collection
        self.slot.answered()
        return answer

    def _with_meta(self, params: JsonObject, request_id: int) -> JsonObject:
        exchange, meta = self.exchange, dict(table(params.get("_meta")))
        if exchange.meta.get("progressToken") is not None:
            meta["progressToken"] = request_id  # two hosts may have chosen the same token
        if self._revision == MODERN:
            meta |= self.slot.client.envelope
            level = (
                exchange.meta.get(LOG_LEVEL_KEY) if exchange.client.is_modern else self._session.log_level or "debug"
            )
            if level is not None:
                meta[LOG_LEVEL_KEY] = level
        return {**params, "_meta": meta} if meta else params

    async def _reach_again(self, call: Call) -> None:
        """The process or its tools changed while the call was being recorded, or waited for approval."""
        judged = self._tool
        try:
            await self.reach(call)
        except Refusal as refusal:
            raise NotSent(refusal.cause, refusal.remedy) from None
        if self._tool != judged:
            raise NotSent(f"{call.name} has just changed. Nothing was sent.", "List the tools, then call it again.")

    def _pinned_tool(self, call: Call, offer: Offer) -> JsonObject:
        name, pins = call.params["name"], self.slot.pins
        if (tool := offer.tools.get(name)) is None:
            shown = self._session.daemon.path.policy.allowed_tools(self._server, offer.tools, call.actor.id)
            raise Refusal("tool:unknown", f"The server {self._server} has no tool `{name}`.", suggest(name, shown))
        if pins is None or pins.pinned.get(name) != tool:
            raise Refusal(
                "tool:withheld",
                f"{call.name} is withheld: its definition is new or has changed since it was pinned. Nothing was done.",
                f"Tell the user. An admin can review it and run `glp-audit tools accept {call.name} --reason TEXT`.",
            )
        return tool

    def _stop_if_cancelled(self) -> None:
        if self.exchange.is_cancelled:
            raise NotSent("The host cancelled the call before it was sent.", status="cancelled")

    def _give_up(self) -> HearLate:
        path, upstream = self._session.daemon.path, self.slot.upstream
        call = replace(self.call, params={"task": {}} if "task" in self.call.params else {})

        def hear_late(answer: Answer) -> None:
            outcome = _judged(call, answer, result_field(answer, "resultType"))
            upstream.appraise(call, outcome)
            if answer.is_error:  # many servers acknowledge a cancel like this, however far they had come
                outcome = Outcome("unknown", answer, "The server answered with an error after it was told to stop.")
            path.note_late(call, outcome)

        return hear_late


def _cancel(link: Link, pending: Pending, said: JsonObject) -> None:
    link.cancel(pending, NoAnswer(_CANCELLED, "cancelled"), said)


def _judged(call: Call, answer: Answer, kind: object) -> Outcome:
    """Only a complete result says how the call went. `kind` is its `resultType`."""
    if not (answer.is_object or answer.is_error or call.nature is Nature.OTHER_METHOD):
        return Outcome("unknown", answer, _NO_RESULT)
    if kind not in (None, "complete") or ("task" in call.params and result_field(answer, "task")):
        return Outcome("unknown", answer, "The server's answer does not say how the call ended.")
    return outcome_of(answer)


def _refuse_roots(responses: JsonObject) -> None:
    if any("roots" in response for response in tables(list(responses.values()))):
        raise Refusal("roots:fixed", "This server's roots come from the lab's config.", "Call it again without them.")
