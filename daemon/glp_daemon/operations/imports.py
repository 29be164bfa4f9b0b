"""Importing trails of mcp-glp-audit-proxy, and getting them back."""

from glp_daemon.keeping.register import send_piece
from glp_daemon.operations.dispatcher import Context, operation, require_reason
from glp_daemon.reference import importer
from glp_daemon.reference.part import Imports
from glp_daemon.reference.stored import send_original
from glp_daemon.worker import run_in_process
from glp_schema.control.base import Params
from glp_schema.control.imports import (
    BEGIN_IMPORT,
    FINISH_IMPORT,
    IMPORT_PIECE,
    IMPORTS,
    ORIGINAL,
    BeginParams,
    FinishParams,
    ImportedTrail,
    ImportResult,
    OriginalParams,
    PieceParams,
)


@operation(BEGIN_IMPORT, scope="trail:archive", is_recorded=False)
async def begin(context: Context, params: BeginParams) -> int:
    """Gives the offset of the first piece. What would refuse the import does so here, before anything is sent."""
    require_reason(params.reason)
    context.daemon.part(Imports).begin(context.via.session, params.size)
    return 0


@operation(IMPORT_PIECE, scope="trail:archive", is_recorded=False)
async def piece(context: Context, params: PieceParams) -> int:
    """Gives the offset of the next piece."""
    context.params = None  # a failure is recorded without the piece
    return await context.daemon.part(Imports).receive(context.via.session, params.offset, params.data)


@operation(FINISH_IMPORT, scope="trail:archive", record_class="config")
async def finish(context: Context, params: FinishParams) -> ImportResult:
    require_reason(params.reason)
    async with context.daemon.part(Imports).arrived(context.via.session) as file:
        return await importer.import_trail(context, file, params)


@operation(IMPORTS, scope="trail:read")
async def list_imports(context: Context, params: Params) -> list[ImportedTrail]:
    return context.daemon.part(Imports).trails()


@operation(ORIGINAL, scope="trail:export")
async def original(context: Context, params: OriginalParams) -> ImportedTrail:
    await context.record()  # before any of it leaves
    journal = context.daemon.journal.store.path
    return await run_in_process(send_original, journal, params.seq, progress=lambda piece: send_piece(context, piece))
