"""Streams the records of a report. The caller gives them a format, so no such library is loaded here."""

import asyncio
import hashlib
import socket
from typing import Any

import msgspec

from glp_daemon.journal.clock import now_and_offset
from glp_daemon.keeping.register import registered, send_piece, verified_head
from glp_daemon.operations.dispatcher import Context, operation
from glp_daemon.operations.trail import check_filters
from glp_daemon.proof.part import Proof
from glp_daemon.proof.records import key_records
from glp_daemon.reports.records import read_gaps, refuse_too_many, send_records
from glp_daemon.worker import run_in_process
from glp_schema import __version__
from glp_schema.control.reports import REPORT, Cover, ReportParams


@operation(REPORT, scope="trail:export")
async def report(context: Context, params: ReportParams) -> Cover:
    daemon, journal = context.daemon, context.daemon.journal.store.path
    if params.filters is not None:
        await check_filters(context, params.filters)  # a bad one is refused before the long check
        if params.max_rows:
            await run_in_process(refuse_too_many, journal, params.filters, params.max_rows, params.format)
    if daemon.part(Proof).broken:
        await verified_head(daemon, "export")  # refuses, and says where
    checkpoint, head = await daemon.part(Proof).checkpoint(), daemon.journal.store.tip

    async def send(piece: Any) -> None:
        await send_piece(context, piece[0])

    async def read() -> dict[str, Any]:
        if params.filters is None:
            limits = {"visible_to": context.trail_boundary.in_words} if context.trail_boundary else {}
            return {"filters": limits, "gaps": await asyncio.to_thread(read_gaps, journal)}
        return await run_in_process(send_records, journal, params.filters, head.seq, progress=send)

    async with registered(context, "export", params.place, params.filters) as copy:
        # Both at once, since each takes as long as the other. Without the cover, the records are of no use.
        verdict, facts = await asyncio.gather(verified_head(daemon, "export"), read(), return_exceptions=True)
        if isinstance(verdict, BaseException):
            raise verdict
        if isinstance(facts, BaseException):
            raise facts
        cover = Cover(
            made_at=copy.made_at,
            utc_offset=now_and_offset()[1],
            made_by=context.actor,
            machine=socket.gethostname(),
            profile=daemon.config.profile,
            product_version=__version__,
            head=head,
            checkpoint=checkpoint,
            key=key_records(daemon.journal.store.database)[-1].key,
            **facts,
        )
        copy.last_seq, copy.manifest_sha256 = head.seq, hashlib.sha256(msgspec.json.encode(cover)).hexdigest()
    return cover
