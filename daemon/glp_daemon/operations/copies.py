"""Exports, archives and backups. The daemon's account cannot write people's folders, so files go over the socket."""

import asyncio
import os
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from glp_daemon.durable import sync
from glp_daemon.journal.clock import now_and_offset
from glp_daemon.keeping.bag import send_bag, tag_files
from glp_daemon.keeping.export import format_named, send_export
from glp_daemon.keeping.export_folder import new_file, path_inside, write_leaving_room
from glp_daemon.keeping.part import ENCRYPTION_SUBJECT, Keeper
from glp_daemon.keeping.register import recorded_copies, registered, send_piece, signed_manifest, verified_head
from glp_daemon.operations.dispatcher import Context, operation
from glp_daemon.operations.trail import check_filters
from glp_daemon.proof.part import Proof
from glp_daemon.worker import run_in_process
from glp_schema.chain import Head
from glp_schema.control.base import Params
from glp_schema.control.copies import (
    ARCHIVE,
    BACKUP,
    COPIES,
    CUSTODY,
    EXPORT,
    STREAM_EXPORT,
    BagParams,
    Copy,
    CopyKind,
    CustodyParams,
    Exported,
    ExportParams,
    Made,
    StreamParams,
)
from glp_schema.errors import GlpError

INLINE_BYTES = 256 * 1024


@operation(STREAM_EXPORT, scope="trail:export")
async def stream_export(context: Context, params: StreamParams) -> Made:
    head = await _checked(context, params)
    async with registered(context, "export", params.place, params) as copy:
        return await _export(context, params, head, copy, lambda piece: send_piece(context, piece))


@operation(EXPORT, scope="trail:export", tool="glp_export_audit")
async def export(context: Context, params: ExportParams) -> Exported:
    """Export the audit trail to a signed file in the daemon's export folder. With no filter it is the whole trail;
    a filtered export is marked incomplete. A small JSON export's entries are also returned."""
    folder = Path(context.daemon.config.export_dir or context.daemon.journal.folder.path / "exports")
    folder = await asyncio.to_thread(folder.resolve)
    name = f"export-{now_and_offset()[0][:10]}-{secrets.token_hex(4)}{format_named(params.format).suffix}"
    path, small = path_inside(folder, name if params.path is None else params.path), bytearray()
    head = await _checked(context, params)
    with new_file(folder, path) as file:

        async def write(piece: Any) -> None:
            await asyncio.to_thread(write_leaving_room, file, folder, piece[1])
            if len(small) <= INLINE_BYTES:
                small.extend(piece[1])

        async with registered(context, "export", str(path), params) as copy:
            manifest = (await _export(context, params, head, copy, write)).manifest
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())
            for each in path.relative_to(folder).parents:  # its name too, before the trail says that it is whole
                await asyncio.to_thread(sync, folder / each)
    entries = msgspec.json.decode(small)["entries"] if params.format == "json" and len(small) <= INLINE_BYTES else None
    facts = manifest.complete, manifest.made_at, manifest.filters, manifest.gaps
    return Exported(str(path), True, *facts, manifest, entries)


@operation(ARCHIVE, scope="trail:archive")
async def archive(context: Context, params: BagParams) -> Made:
    await verified_head(context.daemon, "archive")
    return await _bag(context, "archive", params.place)


@operation(BACKUP, scope="trail:archive")
async def backup(context: Context, params: BagParams) -> Made:
    with suppress(GlpError):  # a broken trail is worth a backup too
        await context.daemon.part(Proof).checkpoint()
    return await _bag(context, "backup", params.place)


@operation(COPIES, scope="trail:read")
async def list_copies(context: Context, params: Params) -> list[Copy]:
    return list(recorded_copies(context.daemon).values())


@operation(CUSTODY, scope="trail:archive", record_class="gxp_data")
async def custody(context: Context, params: CustodyParams) -> Copy:
    for subject, copy in recorded_copies(context.daemon).items():
        if copy.manifest_sha256 == params.manifest_sha256:
            copy.holder = params.receiver if params.step == "transfer" else context.actor.name
            copy.place = params.place
            detail = msgspec.to_builtins(copy) | {"custody": msgspec.to_builtins(params)}
            await context.record(method=f"archive/{params.step}", subject=subject, detail=detail)
            return copy
    cause = "This trail has no record of making that copy. Nothing was recorded."
    raise GlpError(cause, "Use the daemon that made it, or add --no-daemon and --run-log FILE.")


async def _checked(context: Context, params: StreamParams | ExportParams) -> Head:
    """Bad arguments are refused before the long check."""
    format_named(params.format)
    await check_filters(context, params)
    return await verified_head(context.daemon, "export")


async def _export(
    context: Context,
    params: StreamParams | ExportParams,
    head: Head,
    copy: Copy,
    send: Callable[[Any], Awaitable[None]],
) -> Made:
    journal = context.daemon.journal.store.path
    facts = await run_in_process(send_export, journal, params.format, params, head, copy.made_at, progress=send)
    manifest, encoded, signature = await signed_manifest(context, copy, facts)
    await send(("", format_named(params.format).ending % (encoded, msgspec.json.encode(signature))))
    return Made(manifest, copy.manifest_sha256 or "")


async def _bag(context: Context, kind: CopyKind, place: str) -> Made:
    store, staging = context.daemon.journal.store, context.daemon.part(Keeper).staging
    async with registered(context, kind, place) as copy:
        facts = await run_in_process(send_bag, store.path, staging, progress=lambda piece: send_piece(context, piece))
        manifest, encoded, signature = await signed_manifest(context, copy, facts | {"kind": kind})
        for piece in tag_files(encoded, signature, manifest.sha256, copy.made_at[:10]).items():
            await send_piece(context, piece)
    return Made(manifest, copy.manifest_sha256 or "", store.state(ENCRYPTION_SUBJECT) is not None)
