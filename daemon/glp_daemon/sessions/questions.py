"""What an upstream asks of a host: sampling, elicitation, roots. Each question takes the call path.

A legacy upstream sends a request of its own, and a modern one answers `input_required` (see input_rounds.py).
A legacy host is sent a request, and a modern one is answered `input_required`. Any of the four pairings works.
"""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from glp_daemon.background import spawn
from glp_daemon.calls.answers import outcome_of, rpc_error
from glp_daemon.calls.call import Call, Nature, NoAnswer, NotSent
from glp_daemon.calls.path import Recorded
from glp_daemon.protocol.exact_json import JsonObject
from glp_daemon.protocol.messages import METHOD_NOT_FOUND, Answer, Invalid, Message
from glp_daemon.protocol.names import full_name
from glp_daemon.sessions.exchange import Exchange
from glp_daemon.sessions.greeting import PATIENCE_SECONDS as GREETING_SECONDS
from glp_daemon.sessions.host_requests import HostRequests
from glp_daemon.sessions.parking import OWN_STATE_PREFIX, Parking
from glp_daemon.upstreams.link import Link
from glp_daemon.upstreams.slot import Slot
from glp_schema.errors import GlpError, Refusal
from glp_schema.wire import MAX_CALLS_IN_FLIGHT

if TYPE_CHECKING:
    from glp_daemon.sessions.session import Session

_CAPABILITY_FOR = {"sampling/createMessage": "sampling", "elicitation/create": "elicitation", "roots/list": "roots"}
_MAY_ASK_FOR_INPUT = ("tools/call", "prompts/get", "resources/read")
# A legacy server asks for roots as it starts, a moment before the call that a modern host could be asked through.
WAIT_FOR_A_CALL_SECONDS = 2
POLL_SECONDS = 0.01
# Past this, requests are turned away and only counted, so that an upstream cannot fill the disk with them.
MAX_FAILED_A_MINUTE = 100


@dataclass(eq=False)
class Asker:
    """A process that awaits input."""

    slot: Slot
    link: Link
    withdrawn: "asyncio.Future[None]" = field(default_factory=lambda: asyncio.get_running_loop().create_future())

    def withdraw(self) -> None:
        if not self.withdrawn.done():
            self.withdrawn.set_result(None)


class Questions:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.parking = Parking()
        self.requests = HostRequests(session)
        self.is_greeted = False
        self._askers: set[Asker] = set()
        self._by_request: dict[tuple[Link, bytes | None], Asker] = {}
        self._failed_at: deque[float] = deque(maxlen=MAX_FAILED_A_MINUTE)

    def take_request(self, slot: Slot, link: Link, message: Message) -> None:
        """A legacy upstream's request."""
        assert message.id is not None
        keeps_failing = len(self._failed_at) == MAX_FAILED_A_MINUTE and time.monotonic() - self._failed_at[0] < 60
        if keeps_failing or len(self._by_request) >= MAX_CALLS_IN_FLIGHT or (link, message.id) in self._by_request:
            self._session.daemon.counted["refused_upstream_messages"] += 1
            link.respond(message.id, rpc_error(GlpError("Too many requests are open or have failed.", "Send fewer.")))
            return
        asker = self._by_request[link, message.id] = Asker(slot, link)
        self._session.daemon.keep_until_done(spawn(self._answer_request(asker, message.id, message)))

    def withdraw(self, link: Link, request_id: bytes | None) -> None:
        if asker := self._by_request.get((link, request_id)):
            asker.withdraw()

    def withdraw_all(self, slot: Slot | None = None) -> None:
        for asker in self._askers:
            if slot in (asker.slot, None):
                asker.withdraw()

    @contextmanager
    def awaited_by(self, asker: Asker) -> Iterator[None]:
        """Keeps the process from being stopped as idle or replaced."""
        self._askers.add(asker)
        asker.link.holds += 1
        if not asker.link.is_open:
            asker.withdraw()
        try:
            yield
        finally:
            self._askers.remove(asker)
            asker.link.holds -= 1

    def as_call(self, slot: Slot, method: str, params: JsonObject, cause: Call | None) -> Call:
        server, session = slot.upstream.name, self._session
        actor, via = (cause.actor, cause.via) if cause else (session.identify(), session.via)
        name, parent = full_name(server, method), cause.seq if cause else None
        call = Call(actor, via, session.label(method) or "", Nature.FOLLOW_UP, server, name, params, parent=parent)
        # A legacy server does not say which of its open calls and tasks a question is for.
        others = [] if slot.is_modern else [each.call for each in session.seats.relays.values() if each.slot is slot]
        call.follows = tuple({tool for each in (cause, *others) if each for tool in each.tools})
        return call

    async def ask(
        self, asker: Asker, calls: dict[str, Call], carrier: Exchange | None, input_required: JsonObject
    ) -> dict[str, Answer]:
        """Puts all of `calls` to the host, or none. Raises `Recorded`.

        A modern host is given `input_required` as the answer to `carrier`.
        """
        path, begun = self._session.daemon.path, []
        try:
            for call in calls.values():
                if refusal := self._unaskable(call, asker.slot, carrier):
                    raise await path.turn_down(call, refusal)
                await path.begin(call)
                begun.append(call)
            if carrier is not None and carrier.client.is_modern:
                asking = self.parking.ask(carrier, input_required)
            else:
                asking = self.requests.ask(calls, asker.link)
            answers = await _until(asyncio.ensure_future(asking), asker)
        except (Recorded, NoAnswer) as error:
            cause = error if isinstance(error, NoAnswer) else NotSent("Another question of the same call was refused.")
            for call in begun:
                await path.fail(call, cause)
            raise (error if isinstance(error, Recorded) else Recorded(error)) from None
        for key, call in calls.items():
            if key in answers:
                await path.end(call, outcome_of(answers[key]))
            else:
                await path.fail(call, NoAnswer("The host left the question out.", "cancelled"))
        return {key: answers[key] for key in calls if key in answers}

    async def _answer_request(self, asker: Asker, request_id: bytes, message: Message) -> None:
        try:
            with self.awaited_by(asker):
                answer = await self._ask_request(asker, message)
        except Recorded as recorded:
            answer = rpc_error(recorded.error)
        except GlpError as error:
            answer = rpc_error(error)
        finally:
            del self._by_request[asker.link, request_id]
        if answer.is_error:
            self._failed_at.append(time.monotonic())
        asker.link.respond(request_id, answer)

    async def _ask_request(self, asker: Asker, message: Message) -> Answer:
        seats = self._session.seats
        if asker.slot.client.is_modern:
            await _wait_until(lambda: seats.relays_on(asker.link), asker, WAIT_FOR_A_CALL_SECONDS)
        else:  # the process may be up before the host has had its own greeting
            await _wait_until(lambda: self.is_greeted, asker, GREETING_SECONDS + 1)
        relays = seats.relays_on(asker.link)
        call = self.as_call(asker.slot, message.method, message.params, relays[0].call if len(relays) == 1 else None)
        carriers = [each.exchange for each in relays if each.call.method in _MAY_ASK_FOR_INPUT]
        carrier = min(carriers, key=lambda exchange: exchange.id is None, default=None)  # one whose host is not away
        input_required = {
            "resultType": "input_required",
            "inputRequests": {"question": {"method": message.method, "params": message.params}},
            "requestState": OWN_STATE_PREFIX + secrets.token_urlsafe(24),
        }
        answers = await self.ask(asker, {"question": call}, carrier, input_required)
        return answers.get("question") or rpc_error(GlpError("The host left the question out."))

    def _unaskable(self, call: Call, slot: Slot, carrier: Exchange | None) -> Refusal | None:
        if slot.upstream.config.shared:
            return Invalid(METHOD_NOT_FOUND, "A shared server cannot ask a host.", "Set `shared = false` for it.")
        if self._session.is_finishing:
            return Refusal("host:gone", "The host has disconnected.")
        # Within one era the host judges for itself what it can answer.
        is_bridged = slot.is_modern != slot.client.is_modern
        if is_bridged and _CAPABILITY_FOR.get(call.method) not in slot.client.capabilities:
            return Invalid(METHOD_NOT_FOUND, f"The host does not support {call.method}.")
        if slot.client.is_modern and carrier is None:
            return Invalid(METHOD_NOT_FOUND, f"This host can be asked {call.method} only during a call.")
        return None


async def _wait_until(condition: Callable[[], object], asker: Asker, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not (condition() or asker.withdrawn.done()) and time.monotonic() < deadline:
        await asyncio.wait([asker.withdrawn], timeout=POLL_SECONDS)


async def _until(asking: "asyncio.Future[dict[str, Answer]]", asker: Asker) -> dict[str, Answer]:
    either: list[asyncio.Future[Any]] = [asking, asker.withdrawn]
    timeout = asker.slot.upstream.config.timeout
    await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    if asking.done():
        return asking.result()
    asking.cancel()
    if asker.withdrawn.done():
        raise NoAnswer("The question was withdrawn: its call, its server or its host has ended.", "cancelled")
    raise NoAnswer(f"The host did not answer within {timeout:g} s.")
