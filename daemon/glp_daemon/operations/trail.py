"""Reading and verifying the trail."""

import asyncio
from contextlib import suppress

from glp_daemon.checks.part import Checks
from glp_daemon.indexing.part import SearchIndex
from glp_daemon.journal import search as queries
from glp_daemon.journal.misspelt import JournalRows, refuse_misspelt
from glp_daemon.journal.verify import verify_journal
from glp_daemon.operations.dispatcher import Context, operation
from glp_daemon.proof.outside import Outside, require_anchors
from glp_daemon.proof.part import Proof
from glp_daemon.protocol.names import full_name
from glp_daemon.worker import run_in_process
from glp_schema.chain import parse_head
from glp_schema.control.trail import (
    MAX_PAGE_ROWS,
    SEARCH,
    SHOW,
    TAIL,
    VERIFY,
    Filters,
    Page,
    Problem,
    Row,
    SearchParams,
    Shown,
    ShowParams,
    TailParams,
    Verdict,
    VerifyParams,
)
from glp_schema.errors import GlpError
from glp_schema.notes import VerifierKey

FOLLOW_SECONDS = 0.2


@operation(SEARCH, scope="trail:read", tool="glp_search_audit")
async def search(context: Context, params: SearchParams) -> Page:
    """Search the audit trail for calls and refusals: who did what, when and why. All filters are optional.
    If `next_cursor` is set, there are more rows."""
    daemon = context.daemon
    page = await asyncio.to_thread(queries.search, daemon.journal.store.path, params, daemon.part(SearchIndex).use())
    if not page.entries and params.cursor is None:
        await check_filters(context, params)
    context.detail["rows"] = page.count
    page.gaps += _present_break(context)
    return page


def _present_break(context: Context) -> list[str]:
    """The files do not tell of a break until its segment is closed."""
    cause = context.daemon.part(Proof).broken
    return [f"The audit trail is BROKEN, and is not vouched for: {cause}"] if cause else []


async def check_filters(context: Context, filters: Filters) -> None:
    """Refuses a filter that is invalid or misspelt."""
    queries.filter_conditions(filters)
    daemon, known = context.daemon, set(context.daemon.config.principals)
    for server, upstream in daemon.upstreams.by_name.items():
        if context.sees_server(server):
            pinned = upstream.catalogue.by_profile.values()
            known |= {server, *(full_name(server, tool) for pins in pinned for tool in pins.pinned | pins.offer.tools)}
    rows = JournalRows(daemon.journal.store.path, daemon.part(SearchIndex).shards)
    await asyncio.to_thread(refuse_misspelt, rows, filters, known)


@operation(SHOW, scope="trail:read")
async def show(context: Context, params: ShowParams) -> Shown:
    shown = await asyncio.to_thread(queries.show, context.daemon.journal.store.path, params.seq)
    shown.warnings += _present_break(context)
    return shown


@operation(TAIL, scope="trail:read")
async def tail(context: Context, params: TailParams) -> list[Row]:
    """The last rows. When following, they and each later one are sent as progress until the caller leaves."""
    store = context.daemon.journal.store
    seen = store.tip.seq
    last = SearchParams(order="newest", limit=params.lines + 1, events=params.events, cursor=str(seen + 1))
    rows = (await asyncio.to_thread(queries.search, store.path, last)).entries[: params.lines][::-1]
    if not (params.follow and context.progress):
        return rows
    await context.record()
    context.is_following = True
    while True:
        await context.progress(rows)
        await asyncio.sleep(FOLLOW_SECONDS if len(rows) < MAX_PAGE_ROWS // 2 else 0)
        after, seen = seen, min(store.tip.seq, seen + MAX_PAGE_ROWS)
        rows = (
            await asyncio.to_thread(queries.ended_between, store.path, after, seen, params.events)
            if seen > after
            else []
        )


@operation(VERIFY, scope="trail:read", tool="glp_verify_chain")
async def verify(context: Context, params: VerifyParams) -> Verdict:
    """Check that no entry of the audit trail has been altered, removed or inserted."""
    daemon, proof = context.daemon, context.daemon.part(Proof)
    expected = parse_head(params.expect_head) if params.expect_head is not None else None
    anchors = require_anchors(daemon.config.anchors) if params.anchors else {}
    outside = Outside([VerifierKey.parse(key.strip()) for key in params.keys], params.checkpoints, anchors)
    with suppress(GlpError):  # the verdict then says what is not signed
        await proof.sign_work()
    verdict = await run_in_process(
        verify_journal, daemon.journal.store.path, expected, outside, progress=context.progress
    )
    if verdict.ok and proof.broken:  # the daemon knows more than the files, such as that they were rolled back
        verdict = Verdict(False, verdict.entries, verdict.head, [Problem("halt", proof.broken)], verdict.notes)
    context.detail = {"intact": verdict.ok, "head": str(verdict.head), "problems": len(verdict.problems)}
    context.subject = "verified" if verdict.ok else None  # by which it is found as evidence
    if not verdict.ok:
        await context.record(status="failed", error=verdict.problems[0].message)
        # A wrong file from the caller must not stop the lab, so the trail is judged again by itself.
        if expected or outside:
            daemon.part(Checks).verify_soon()
        else:
            proof.mark_broken(verdict.problems[0].message)
    return verdict
