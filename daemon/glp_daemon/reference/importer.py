"""Puts a trail that has arrived into the journal: checked whole first, then added in small commits."""

import asyncio
import os
import time
from pathlib import Path
from typing import Any

import msgspec

from glp_daemon.journal.cipher import Cipher
from glp_daemon.journal.writer import StoredBody
from glp_daemon.listeners.control import CallerGone, CallerStalled
from glp_daemon.operations.dispatcher import Context
from glp_daemon.reference.entries import Batch, Inspection, inspect, send_batches
from glp_daemon.reference.originals import is_sealed, key_folder
from glp_daemon.reference.records import first_record, head_file, segment_start
from glp_daemon.reference.stored import SUBJECT, imported_trail, last_record
from glp_daemon.reference.verify import BROKEN
from glp_daemon.worker import run_in_process
from glp_schema.chain import SALT_BYTES, body_hash
from glp_schema.control.imports import FinishParams, ImportedTrail, ImportResult
from glp_schema.entry import Body, Entry
from glp_schema.errors import GlpError


async def import_trail(context: Context, file: Path, params: FinishParams) -> ImportResult:
    """Adds the records that the journal lacks, so a second run finishes an interrupted one or adds a grown tail."""
    journal = context.daemon.journal.store
    head_file(file).write_bytes(params.head_file.encode())
    first = await asyncio.to_thread(first_record, file)
    subject = SUBJECT + (first.entry_hash if first else "")
    imported, _ = await asyncio.to_thread(last_record, journal.path, subject)
    found = await run_in_process(inspect, file, imported)
    if found.sha256 != params.sha256:
        raise GlpError("The trail did not arrive as it was sent.", "Nothing was imported. Run it again.")
    await _check_it_extends(journal.path, subject, found)

    notes = []
    if start := segment_start(first):
        advice = "It was closed as BROKEN." if start.previous_head_hash == BROKEN else "Import that file too."
        notes.append(f"This segment continues {start.previous_path}. {advice}")
    if found.records <= imported and (state := journal.state(subject)):
        known = imported_trail(state.entry)
        if known.is_complete or found.records < imported:
            context.detail = {"added": 0, "import": known.seq}
            return ImportResult(known, 0, notes)

    size = (await asyncio.to_thread(file.stat)).st_size
    trail = ImportedTrail(0, params.file, found.records, size, found.sha256, params.head_file, found.ending, False)
    if masked := await _add_records(
        context, file, imported, await _record_state(context, subject, trail), found.records
    ):
        notes.append(
            f"Records with a credential: {masked:,}. They are stored masked, with the original line sealed."
            f" `import original` needs the key in {key_folder(journal.path)}, which each later backup holds."
        )
    trail.is_complete = True
    trail.seq = await _record_state(context, subject, trail)
    return ImportResult(trail, found.records - imported, notes)


async def _check_it_extends(journal: Path, subject: str, found: Inspection) -> None:
    in_common, sha256 = await asyncio.to_thread(last_record, journal, subject, found.records)
    if sha256 != found.sha256_in_common:
        raise GlpError(
            f"This trail was imported before, but its first {in_common:,} records were not these bytes.",
            "Nothing was imported. Compare it with what `glp-audit import original` gives, and tell QA if more"
            " than the line ends differ.",
        )


async def _record_state(context: Context, subject: str, trail: ImportedTrail) -> int:
    detail = msgspec.structs.asdict(trail)
    del detail["seq"]
    return await context.daemon.recorder.record(context.entry(subject=subject, detail=detail))


async def _add_records(context: Context, file: Path, imported: int, parent: int, total: int) -> int:
    """Gives how many held a credential. It runs to its end even if the caller leaves or stops reading."""
    journal, redactor = context.daemon.journal, context.daemon.recorder.redactor
    done, masked = imported, 0

    async def commit(sent: Any) -> None:
        nonlocal done, masked
        masked += sum(is_sealed(content) for _, content in sent[0])
        batch = await asyncio.to_thread(_sealed, sent[0], journal.store.cipher)
        began = time.monotonic()
        # Appended in one turn of the loop, so they are written together or not at all.
        await asyncio.gather(*(journal.append(entry, body) for entry, body in batch))
        await asyncio.sleep(time.monotonic() - began)  # live calls get at least half of the time
        done += len(batch)
        if context.progress:
            try:
                await context.progress((done, total))
            except (CallerGone, CallerStalled):
                context.progress = None

    await run_in_process(send_batches, file, imported, parent, journal.store.path, redactor, progress=commit)
    return masked


def _sealed(batch: Batch, cipher: Cipher) -> list[tuple[Entry, StoredBody]]:
    """`[encryption]` applies. `[bodies]` does not, or the trail could not be given back."""
    sealed = []
    for entry, content in batch:
        body = StoredBody(os.urandom(SALT_BYTES), cipher.seal(entry, content))
        entry.body = Body(len(content), body_hash(body.salt, body.content))
        sealed.append((entry, body))
    return sealed
