"""Listing and deciding held calls."""

import asyncio

import msgspec

from glp_daemon.access.people import PEER_CREDENTIALS
from glp_daemon.access.policy import MAX_REASON_LENGTH
from glp_daemon.access.roles import USE_UPSTREAMS
from glp_daemon.approvals import gate
from glp_daemon.approvals.part import Approvals
from glp_daemon.approvals.requests import SHORTEST_PREFIX, Request, State
from glp_daemon.operations.dispatcher import Context, operation
from glp_daemon.signatures.signing import authenticate
from glp_schema.chain import storable_text
from glp_schema.control.approvals import APPROVALS, DECIDE, DecideParams, Decision, HeldCall, ListParams
from glp_schema.entry import Actor
from glp_schema.errors import Refusal

WATCH_SECONDS = 0.2

_COMMANDS = {"approved": "approve {}", "reviewed": "approve {} --meaning reviewed", "rejected": "reject {}"}
_FATES = {"consumed": "was approved and has been spent", "void": "is void", "expired": "has expired"}


@operation(APPROVALS, scope="approvals:read", tool="glp_list_approvals")
async def approvals(context: Context, params: ListParams) -> list[HeldCall]:
    """List the calls that wait for approval, each with its requester, arguments, reason and old value."""
    part = context.daemon.part(Approvals)
    if params.approval_id is not None:
        return [part.desk.show(_waiting(context, params.approval_id), context.actor)]
    if not (params.watch and context.progress):
        return [part.desk.show(request, context.actor) for request in _pending(context).values()]
    await context.record()
    context.is_following = True
    sent: set[tuple[str, bool]] = set()
    while True:
        waiting = {(key, request.sight is not None): request for key, request in _pending(context).items()}
        news = [part.desk.show(request, context.actor) for key, request in waiting.items() if key not in sent]
        sent = set(waiting)
        await context.progress(news)
        await asyncio.sleep(WATCH_SECONDS)


@operation(DECIDE, scope=gate.DECIDE, tool="glp_approve", record_class="gxp_data")
async def decide(context: Context, params: DecideParams) -> Decision:
    """Approve, review or reject another person's held call. Do this only when the user has seen the call and told
    you their decision. Where a signature is required, the answer says how the user gives it."""
    daemon, part = context.daemon, context.daemon.part(Approvals)
    request, signer = _decidable(context, params), None
    state, tool = request.state, part.desk.held_record(request).entry.tool
    if part.desk.needs_signature or params.password is not None:
        command = "glp-audit " + _COMMANDS[params.meaning].format(state.id)
        what = f'sign as "{params.meaning}" the call of {tool} by {state.requester.name} (entry {state.held})'
        signer = await authenticate(context, params.password, command=command, what=what)
    async with part.gate.lock(state.binding):
        state = _decidable(context, params).state
        comment = storable_text(daemon.recorder.redactor.text(params.comment or "")).strip() or None
        decided = _decided(state, params, context.actor, comment)
        fields = decided.entry_fields()
        fields["detail"]["meaning"] = params.meaning
        signing = [signer.sign(state.held, params.meaning)] if signer else []
        *_, seq = await asyncio.gather(*signing, daemon.recorder.record(context.entry(reason=comment, **fields)))
        if request.state is state:  # else it lapsed meanwhile, in a later entry
            part.requests.put(request, decided)
    return Decision(state.id, params.meaning, seq, signer is not None, state.expires)


def _decided(state: State, params: DecideParams, approver: Actor, comment: str | None) -> State:
    if params.meaning == "reviewed":
        return msgspec.structs.replace(state, reviewed_by=tuple(dict.fromkeys((*state.reviewed_by, approver.name))))
    return msgspec.structs.replace(state, status=params.meaning, approver=approver, comment=comment)


def _pending(context: Context) -> dict[str, Request]:
    part = context.daemon.part(Approvals)
    return {key: request for key, request in part.requests.pending.items() if part.is_visible(request)}


def _waiting(context: Context, approval_id: str) -> Request:
    remedy = "`glp-audit approvals` lists the requests that wait."
    part = context.daemon.part(Approvals)
    if (request := part.requests.find(approval_id)) is None or not part.is_visible(request):
        cause = f"No request has the id `{approval_id[:40]}`."
        raise Refusal("approval:unknown", cause, f"Give it whole, or its first {SHORTEST_PREFIX} characters. {remedy}")
    state = request.state
    status = "expired" if state.status == "pending" and request.is_expired else state.status
    if status != "pending":
        fate = _FATES.get(status) or f"was already {status} by {state.approver and state.approver.name}"
        raise Refusal(f"approval:{status}", f"Request {state.id} {fate}.", remedy)
    return request


def _decidable(context: Context, params: DecideParams) -> Request:
    part, approver = context.daemon.part(Approvals), context.actor
    request = _waiting(context, params.approval_id)
    requester = request.state.requester
    is_same_account = approver.uid == requester.uid and approver.proof == requester.proof == PEER_CREDENTIALS
    if approver.id == requester.id or is_same_account:
        raise Refusal("approval:self", "Nobody may decide their own request.", "Ask another approver.")
    if len(params.comment or "") > MAX_REASON_LENGTH:
        raise Refusal("arguments", "The comment is too long.", f"Use up to {MAX_REASON_LENGTH} characters.")
    if params.meaning == "rejected":
        return request
    if not part.gate.still_may(requester, USE_UPSTREAMS):
        raise Refusal("approval:requester-removed", f"{requester.name} is no longer an operator.", "Reject it.")
    if request.sight is None:
        cause = "After a restart or an erasure, the trail does not keep all of this call, so you cannot see it."
        raise Refusal("approval:unseen", cause, f"Ask {requester.name} to repeat the call; it then shows again.")
    return request
