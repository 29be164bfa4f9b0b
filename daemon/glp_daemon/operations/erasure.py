"""Erasing the bodies of entries."""

import asyncio

from glp_daemon.approvals.part import Approvals
from glp_daemon.indexing.part import SearchIndex
from glp_daemon.keeping import retention as rules
from glp_daemon.keeping.erasure import bodies_of, is_unfinished, untied_questions
from glp_daemon.keeping.part import Keeper
from glp_daemon.keeping.register import copies_holding
from glp_daemon.operations.dispatcher import Context, operation, require_reason
from glp_daemon.signatures.joint import sign_jointly
from glp_daemon.signatures.signing import authenticate
from glp_schema.control.copies import Copy
from glp_schema.control.keeping import (
    ERASE,
    EraseParams,
    Removed,
)
from glp_schema.errors import GlpError
from glp_schema.segments import ERASURE_SUBJECT

ERASURE_TRIES = 12


@operation(ERASE, scope="trail:erase", record_class="gxp_data")
async def erase(context: Context, params: EraseParams) -> Removed:
    require_reason(params.reason)
    daemon, keeper = context.daemon, context.daemon.part(Keeper)

    async def refuse_under_hold() -> None:
        rules.refuse_under_hold(daemon)

    with keeper.changing("An erasure"):
        await refuse_under_hold()
        refuse_while_erasing(context)
        were_open = set(daemon.journal.open_requests)
        seqs = await asyncio.to_thread(bodies_of, daemon.journal.store.path, params.seqs)
        if running := (were_open | daemon.journal.open_requests.keys()) & {*params.seqs, *seqs}:
            raise GlpError(f"The call {min(running)} is still running.", "Erase it once it has its result.")
        what = f"erase for good the bodies of the entries {', '.join(map(str, seqs))}"
        signer = await authenticate(context, params.password, command="glp-audit erase", what=what)
        fields = {"method": "erase/erased", "subject": ERASURE_SUBJECT, "detail": {"erased": seqs}}
        agreement = await sign_jointly(
            signer,
            "erase",
            {"erase": seqs},
            lambda agreed: [daemon.recorder.record(context.entry(parent=agreed.proposal, **fields))],
            refuse_under_hold,
        )
        is_off_disk = agreement.is_complete and await keeper.finish_erasure(ERASURE_TRIES)
        daemon.part(SearchIndex).drop_if_outdated()
        for request in daemon.part(Approvals).requests.pending.values():
            if agreement.is_complete and request.state.held in seqs:
                request.sight = None  # the approver's copy, in memory
        copies = copies_holding(daemon, seqs[0])
        for seq in await asyncio.to_thread(untied_questions, daemon.journal.store.path, seqs):
            copies.append(Copy(kind="a server's question meanwhile:", place=f"entry {seq}", made_at="", made_by=""))
        return Removed(agreement, copies, seqs, is_off_disk)


def refuse_while_erasing(context: Context) -> None:
    if is_unfinished(context.daemon):
        raise GlpError("An erasure still waits for a reader of the journal to let go.", "Close `sqlite3`, and retry.")
