"""The requester's side: holding a call, finding its approval again, and spending that once."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn
from weakref import WeakValueDictionary

import msgspec

from glp_daemon.access.roles import USE_UPSTREAMS, has_scope
from glp_daemon.approvals.requests import Request, Requests, Sight, Standing, State, new_id
from glp_daemon.calls.call import Call, NotSent, Target
from glp_daemon.calls.path import Recorded
from glp_daemon.calls.values import Reading
from glp_daemon.journal.recorder import Keep
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.protocol.canonical import canonical
from glp_daemon.protocol.exact_json import JsonObject, encode, table
from glp_daemon.protocol.request_meta import REASON_ARGUMENT
from glp_schema.entry import Actor, system_event
from glp_schema.errors import Refusal

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

DECIDE = "approvals:decide"
HELD_RULE = "write:approval"
MAX_PENDING_PER_PERSON = 100
MAX_PENDING_BYTES_PER_PERSON = 128 * 1024 * 1024
MAX_QUOTED_BYTES = 16 * 1024

# These change from one attempt to the next, and say how a call travels rather than what it does.
_UNBOUND = ("_meta", "task")
# These say which program or address a call reaches, and which data. A new secret or timeout changes neither.
_DESTINATION = ("command", "args", "env", "cwd", "roots", "url", "kind", "headers", "endpoints", "openapi")
_ASK_ANEW = "If the change is still wanted, make the same call again, without an approval id, to ask anew."


class StillPending(Refusal):
    """The answer to a call whose approval has not come yet."""

    def __init__(self, call: Call, state: State) -> None:
        arguments = table(call.params.get("arguments")) | ({REASON_ARGUMENT: call.reason} if call.reason else {})
        quoted = encode(arguments)
        exactly = f"these arguments: {quoted.decode()}"
        if len(quoted) > MAX_QUOTED_BYTES:
            exactly = f"the same arguments and the same reason: {encode(call.reason).decode()}"
        super().__init__(
            HELD_RULE,
            f"{call.name} waits for approval by another person. Nothing was done yet. "
            f"approval_id={state.id} args_hash={state.binding}.",
            f"Tell the user that an approver must run `glp-audit approve {state.id}` before {state.expires[:19]}Z. "
            f"A changed argument or reason makes a new request. Then call {call.name} again with exactly {exactly}",
        )
        self.state = state


class Gate:
    def __init__(self, daemon: "Daemon", requests: Requests) -> None:
        self._daemon, self._requests = daemon, requests
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, binding: str) -> asyncio.Lock:
        """Held while a request is made or decided, so that equal calls share one and it gets one decision."""
        return self._locks.setdefault(binding, asyncio.Lock())

    async def wait_for_approval(self, call: Call, target: Target) -> Request:
        """Raises `Recorded` if the call is still pending after the wait, else `Refusal` or `NotSent`."""
        binding = self.binding(call.actor.id, call.name, call.params, call.reason)
        async with self.lock(binding):
            if (request := self._find(call, binding)) is None:
                request = await self._ask(call, target, binding)
            elif request.state.status == "pending":
                await self._ask_again(call, target, request)
        if request.state.status == "pending":
            seconds = self._daemon.path.policy.config.approval_wait_seconds
            await target.hold(request.settled, seconds, f"Waiting for approval {request.state.id}")
        self.check(call, request)
        if request.state.status == "pending":
            raise Recorded(StillPending(call, request.state))
        return request

    def check(self, call: Call, request: Request | None) -> None:
        """Raises `Refusal` unless `request` is approved or may yet be."""
        if request is None:
            if not self.still_may(call.actor, USE_UPSTREAMS):
                cause = f"While {call.name} waited for its turn, {call.actor.name} lost the role. Nothing was done."
                raise Refusal("identity:changed", cause, "Tell the user.")
            if call.needs_approval:
                cause = f"While {call.name} waited for its turn, the policy came to require approval. Nothing was done."
                raise Refusal("approval:required", cause, "Make the same call again.")
            return
        state = request.state
        if state.status == "consumed":
            remedy = "An equal call has used it. Check the effect of that call before you ask for it again."
            self._refuse(call, request, "consumed", "it has been spent", remedy)
        if state.status == "rejected" and state.approver:
            why = f"{state.approver.name} rejected it" + (f" with the comment: {state.comment}" * bool(state.comment))
            self._refuse(call, request, "rejected", why.rstrip("."), "Do not repeat the call. Tell the user.")
        if state.status == "void":
            self._refuse(call, request, "void", "what it was given for has changed", _ASK_ANEW)
        if state.status == "expired" or request.is_expired:
            self._refuse(call, request, "expired", f"it expired at {state.expires[:19]}Z", _ASK_ANEW, "expired")
        if not self.still_may(state.requester, USE_UPSTREAMS):
            why = f"{state.requester.name} is no longer the operator who asked"
            self._refuse(call, request, "requester-removed", why, "Tell the user.", "void")
        if state.approver and not self.still_may(state.approver, DECIDE):
            why = f"{state.approver.name} is no longer an approver"
            self._refuse(call, request, "approver-removed", why, _ASK_ANEW, "void")
        if state.server and state.server != self._destination(call):
            why = f"the server {call.server} has been set up differently since approval was asked for"
            self._refuse(call, request, "server-changed", why, _ASK_ANEW, "void")

    @contextmanager
    def spending(self, call: Call, request: Request | None, old: Reading | None) -> Iterator[None]:
        """Around the recording of the request, whose commit spends the approval. Nothing is awaited before that."""
        self.check(call, request)
        if request is None:
            yield
            return
        self._check_old_value(call, request, old)
        approved = request.state
        self._requests.put(request, msgspec.structs.replace(approved, status="consumed"))
        _link(call, request.state, is_change=True)
        try:
            yield
        except Recorded:  # the journal took nothing, so nothing was spent
            if approved.binding not in self._requests.by_binding:
                self._requests.put(request, approved)
            raise

    def binding(self, requester: str, tool: str, params: JsonObject, reason: str | None) -> str:
        bound = [requester, tool, bound_params(params), " ".join((reason or "").split())]
        return self._daemon.recorder.digest(canonical(bound), "approval")[0]

    def fingerprint(self, old: Reading | None) -> str | None:
        return old and self._daemon.recorder.digest(encode(old.text), "old value")[0]

    def still_may(self, actor: Actor, scope: str) -> bool:
        principal = self._daemon.config.principals.get(actor.id)
        return principal is not None and any(has_scope(role, scope) for role in principal.roles)

    def _destination(self, call: Call) -> str:
        upstream = self._daemon.config.upstreams.get(call.server or "")
        settings = msgspec.json.encode(upstream and [getattr(upstream, key) for key in _DESTINATION], order="sorted")
        return self._daemon.recorder.digest(settings, "destination")[0]

    def _find(self, call: Call, binding: str) -> Request | None:
        if call.approval_id is None:
            request = self._requests.by_binding.get(binding)
            if request is None or (request.state.status == "rejected" and request.is_expired):
                return None
        elif (request := self._requests.find(str(call.approval_id))) is None:
            cause = "The approval was refused (unknown): no request has that id. Nothing was done."
            raise Refusal("approval:unknown", cause, _ASK_ANEW)
        elif request.state.requester.id != call.actor.id:
            self._refuse(call, request, "foreign", "another person asked for it", _ASK_ANEW)
        elif request.state.binding != binding:
            remedy = "Repeat the call exactly as it was asked for, or leave the id out to ask anew."
            self._refuse(call, request, "mismatch", "it is for another tool, other arguments or another reason", remedy)
        self.check(call, request)
        _link(call, request.state)
        return request

    async def _ask(self, call: Call, target: Target, binding: str) -> Request:
        daemon, params, server = self._daemon, encode(call.params), self._destination(call)
        self._check_room(call, len(params))
        async with daemon.path.turn(call):
            old = await daemon.path.old_value(call, target)
        sight = Sight(params, old.text if old else None)
        self._check_room(call, sight.size)
        approval_id, expires = new_id(daemon.path.policy.config.approval_ttl_seconds)
        state = State(id=approval_id, status="pending", expires=expires, binding=binding, requester=call.actor)
        state = msgspec.structs.replace(state, old_value=self.fingerprint(old), server=server)
        _link(call, state, is_change=True)
        request = Request(msgspec.structs.replace(state, held=await self._record_held(call, Keep.REDACTED)), sight)
        self._requests.add(request)
        _link(call, request.state)
        daemon.alerts.notice(
            "approval",
            f"{call.actor.name} asks to run {call.name}. To decide, run: glp-audit approvals {approval_id}",
            approval_id=approval_id,
            principal_id=call.actor.id,
            tool=call.name,
            reason=call.reason,
            expires=expires,
        )
        return request

    async def _ask_again(self, call: Call, target: Target, request: Request) -> None:
        if request.sight is None:  # the daemon has restarted, and the trail keeps less than the approver must see
            async with self._daemon.path.turn(call):
                old = await self._daemon.path.old_value(call, target)
            self._check_old_value(call, request, old)
            if not request.is_expired:
                request.sight = Sight(encode(call.params), old.text if old else None)
        await self._record_held(call, Keep.REDACTED_IF_SMALL)

    async def _record_held(self, call: Call, keep: Keep) -> int:
        entry = self._daemon.path.entry(call, "local", "pending_approval")
        entry.rule = HELD_RULE
        try:
            return await self._daemon.recorder.record(entry, call.payload, keep, call.tools, call.approval_change)
        except JournalUnavailable as error:
            raise Recorded(NotSent(f"{error.cause} Nothing was done.", error.remedy)) from None

    def _check_room(self, call: Call, size: int) -> None:
        own = [each for each in self._requests.pending.values() if each.state.requester.id == call.actor.id]
        size += sum(each.sight.size for each in own if each.sight)
        if len(own) >= MAX_PENDING_PER_PERSON or size > MAX_PENDING_BYTES_PER_PERSON:
            limit = f"{MAX_PENDING_PER_PERSON} requests or {MAX_PENDING_BYTES_PER_PERSON // 2**20} MiB"
            cause = f"{call.actor.name} has too much waiting for approval (the limit is {limit}). Nothing was done."
            raise Refusal("approval:too-many", cause, "Ask an approver to decide the waiting requests first.")

    def _check_old_value(self, call: Call, request: Request, old: Reading | None) -> None:
        if self.fingerprint(old) != request.state.old_value:
            why = "the value to be overwritten has changed since approval was asked for"
            self._refuse(call, request, "old-value-changed", why, _ASK_ANEW, "void")

    def _refuse(
        self, call: Call, request: Request, kind: str, why: str, remedy: str, becomes: Standing | None = None
    ) -> NoReturn:
        if is_change := becomes not in (None, request.state.status):
            self._requests.put(request, msgspec.structs.replace(request.state, status=becomes))
        _link(call, request.state, is_change=is_change)
        raise Refusal(f"approval:{kind}", f"The approval was refused ({kind}): {why}. Nothing was done.", remedy)


def bound_params(params: JsonObject) -> JsonObject:
    return {key: value for key, value in params.items() if key not in _UNBOUND} | {
        "arguments": params.get("arguments") or {}
    }


def _link(call: Call, state: State, *, is_change: bool = False) -> None:
    """Ties the call's next entry to its request. With `is_change`, the request's new state shares that commit."""
    call.detail, call.parent = {**(call.detail or {}), "approval_id": state.id}, state.held or call.parent
    call.approval_change = None
    if is_change:
        call.approval_change = system_event(f"approval/{state.status}", "gxp_data", **state.entry_fields())
