"""The trail's list of the copies that were made of it, so that an erasure can say which still hold a body."""

import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from glp_daemon.journal.clock import now_and_offset
from glp_daemon.journal.verify import verify_journal
from glp_daemon.keeping.part import Keeper
from glp_daemon.keeping.recovery import write_recovery_key
from glp_daemon.operations.dispatcher import Context
from glp_daemon.proof.part import Proof
from glp_daemon.proof.records import key_records
from glp_daemon.upgrade import BACKUPS
from glp_daemon.worker import run_in_process
from glp_schema import __version__
from glp_schema.chain import Head
from glp_schema.control.copies import MANIFEST_PURPOSE, Copy, CopyKind, Manifest
from glp_schema.control.trail import Filters
from glp_schema.errors import GlpError, Refusal

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

COPY_SUBJECT = "copy/"


def recorded_copies(daemon: "Daemon") -> dict[str, Copy]:
    """By subject, oldest first."""
    records = daemon.journal.store.states(COPY_SUBJECT)
    return {record.entry.subject or "": msgspec.convert(record.entry.detail, Copy) for record in records}


def copies_holding(daemon: "Daemon", first_seq: int) -> list[Copy]:
    """The copies that reach as far as an entry, what restores and upgrades have set aside, and the replicas."""
    found = [copy for copy in recorded_copies(daemon).values() if (copy.last_seq or first_seq) >= first_seq]
    for kind, pattern in (("replaced by a restore", "replaced-*"), ("made before an upgrade", f"{BACKUPS}/*")):
        aside = sorted(daemon.journal.folder.path.glob(pattern))
        found += [Copy(kind=kind, place=str(path), made_at="", made_by="") for path in aside]
    # A disposal does not reach them, and PostgreSQL keeps the bytes of an erased row.
    replicas = [name for name, replica in daemon.config.replicas.items() if replica.bodies]
    return found + [Copy(kind="replica", place=name, made_at="", made_by="") for name in replicas]


@asynccontextmanager
async def registered(
    context: Context, kind: CopyKind, place: str, filters: Filters | None = None
) -> AsyncIterator[Copy]:
    """Records a copy before any of it leaves, and again when it is whole or has been cut short."""
    daemon, subject = context.daemon, COPY_SUBJECT + secrets.token_hex(8)
    copy = Copy(kind=kind, place=place, made_at=now_and_offset()[0], made_by=context.actor.id)
    if kind != "export":
        write_recovery_key(daemon.journal.folder.private)
    with daemon.part(Keeper).copying():
        if filters and filters.text is not None:  # it may name a person, and an entry that holds state is never erased
            await context.record(kind="event", tool=None, method="export/filtered")
            context.params = None
        step: dict[str, Any] = {"kind": "event", "tool": None, "subject": subject}
        begun = await context.record(**step, method=f"{kind}/begun", detail=msgspec.to_builtins(copy))
        try:
            yield copy
        except BaseException:
            copy.last_seq, copy.manifest_sha256 = daemon.journal.store.tip.seq, None
            step |= {"method": f"{kind}/cut-short", "status": "failed", "detail": msgspec.to_builtins(copy)}
            daemon.recorder.note(context.entry(**step, parent=begun))
            raise
        await context.record(subject=subject, parent=begun, detail=msgspec.to_builtins(copy))


async def verified_head(daemon: "Daemon", kind: CopyKind) -> Head:
    """The trail's head after a fresh checkpoint, so that the copy is signed to its end."""
    proof = daemon.part(Proof)
    if proof.broken is None:
        await proof.checkpoint()
    verdict = await run_in_process(verify_journal, daemon.journal.store.path)
    if broken := (verdict.problems[0].message if verdict.problems else proof.broken):
        cause = f"The trail is not intact, so no {kind} was made: {broken}"
        raise Refusal("trail:broken", cause, "Run `glp-audit verify` and tell QA. `glp-audit backup` still works.")
    return verdict.head


async def signed_manifest(context: Context, copy: Copy, facts: dict[str, Any]) -> tuple[Manifest, bytes, str]:
    """The manifest, its bytes, and the note that signs them."""
    daemon = context.daemon
    manifest = Manifest(made_at=copy.made_at, made_by=context.actor, product_version=__version__, **facts)
    manifest.keys = key_records(daemon.journal.store.database)
    encoded = msgspec.json.encode(manifest)
    copy.last_seq, copy.manifest_sha256 = manifest.head.seq, hashlib.sha256(encoded).hexdigest()
    return manifest, encoded, await daemon.part(Proof).sign(MANIFEST_PURPOSE, f"{copy.manifest_sha256}\n")


async def send_piece(context: Context, piece: object) -> None:
    if context.progress is None:
        raise GlpError("This sends files, which needs the daemon's socket.", "Use the `glp-audit` command.")
    await context.progress(piece)
