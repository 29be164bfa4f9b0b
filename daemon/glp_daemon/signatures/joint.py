"""Acts that take two people. Each runs the same command, at their own account and in their own time."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable

import msgspec

from glp_daemon.access.roles import has_scope
from glp_daemon.journal.recorder import Keep
from glp_daemon.operations.dispatcher import Context
from glp_daemon.signatures.part import Signers
from glp_daemon.signatures.signing import Signer, find_entry
from glp_schema.control.signers import Agreement
from glp_schema.errors import Refusal
from glp_schema.periods import distance

PROPOSAL_SUBJECT = "proposal:"

Effects = Callable[[Agreement], Iterable[Awaitable[int]]]


async def sign_jointly(
    signer: Signer,
    act: str,
    terms: object,
    effects: Effects = lambda agreement: (),
    last_check: Callable[[], Awaitable[object]] | None = None,
) -> Agreement:
    """The first person proposes `act` on exactly these `terms`; a second, with equal terms, completes it.

    Both sign the proposal's entry, whose body is `terms`. The entries that `effects` queues share one
    commit with the second signature, which also spends the proposal. `last_check` raises if the act has
    been forbidden meanwhile; whatever forbids it is recorded under `Signers.agreeing`, and so cannot come between.
    """
    context, encoded = signer.context, msgspec.json.encode(terms, order="sorted")
    daemon, person = context.daemon, context.actor.id
    # Keyed, so that the subject gives nothing of the terms away.
    digest, _ = daemon.recorder.digest(hashlib.sha256(encoded).digest(), PROPOSAL_SUBJECT)
    subject = f"{PROPOSAL_SUBJECT}{act}:{digest[:32]}"
    async with daemon.part(Signers).agreeing:
        if (standing := _standing(context, subject)) is None:
            proposal = context.entry(method=f"{act}/proposed", status="pending_approval")
            agreement = Agreement(await daemon.recorder.record(proposal, encoded, Keep.FULL), [person], False)
        elif person in standing.signers:
            cause = f"{context.actor.name} has signed this already (entry {standing.proposal}). Nothing was done."
            raise Refusal("signature:same-person", cause, "A second person must run the same command.")
        else:
            agreement = Agreement(standing.proposal, [*standing.signers, person], True)
        proposed = await find_entry(context, agreement.proposal)
        if agreement.is_complete and last_check:
            await last_check()
        state = context.entry(
            method=f"{act}/agreed" if agreement.is_complete else f"{act}/waiting",
            status="ok" if agreement.is_complete else "pending_approval",
            parent=agreement.proposal,
            subject=subject,
            detail=msgspec.to_builtins(agreement),
        )
        written = [signer.sign(proposed, "approved"), daemon.recorder.record(state)]
        await asyncio.gather(*written, *(effects(agreement) if agreement.is_complete else ()))
    if not agreement.is_complete:
        text = f"{context.actor.name} has signed `{act}` (entry {agreement.proposal}). It waits for a second person."
        daemon.alerts.notice("second signature", text, seq=agreement.proposal)
    return agreement


def _standing(context: Context, subject: str) -> Agreement | None:
    """The open proposal, unless it is too old or its signer could no longer make it."""
    daemon = context.daemon
    record = daemon.journal.store.state(subject)
    if record is None or distance(record.entry.timestamp) > daemon.config.signatures.waiting_seconds:
        return None
    agreement = msgspec.convert(record.entry.detail, Agreement)
    first = agreement.signers[0]
    principal, key = daemon.config.principals.get(first), daemon.part(Signers).key_of(first)
    if agreement.is_complete or principal is None or not any(has_scope(r, context.scope) for r in principal.roles):
        return None
    return agreement if key and key.state == "active" and key.enrolment < agreement.proposal else None
