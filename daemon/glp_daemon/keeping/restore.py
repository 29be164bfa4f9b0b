"""Puts a backup in the place of the trail. Nothing is deleted, and a new segment records what was lost."""

import os
import shutil
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from glp_daemon.durable import sync
from glp_daemon.journal.clock import now_and_offset
from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import READABLE_BY_GROUP, StateFolder, journal_files, make_folder
from glp_daemon.journal.joints import check_joints
from glp_daemon.keeping import offline
from glp_daemon.keeping.check import verify_package
from glp_daemon.keeping.recovery import checkpoint_keys, opened_here, opened_keys, put_back
from glp_daemon.keeping.remains import UNREADABLE, furthest, known_heads, last_known, read_remains
from glp_daemon.keeping.restrictions import repeat_restrictions
from glp_daemon.operations.dispatcher import require_reason
from glp_daemon.proof.records import key_records
from glp_schema.chain import Head
from glp_schema.config import Config
from glp_schema.control.copies import Manifest
from glp_schema.errors import GlpError
from glp_schema.notes import BadEvidence
from glp_schema.segments import Restored, SegmentStart

DRAFT, READY = "draft", "ready"  # the new trail in `restoring`: while it is written, and once it is whole


class Restoration(NamedTuple):
    start: SegmentStart
    head: Head
    lost: int
    set_aside: Path | None
    has_keys: bool


def restore(
    config: Config, backup: Path, reason: str, key: str | None, reached: Head | None, recovery_key: Path | None = None
) -> Restoration:
    """`reached` is a head that was saved elsewhere, which shows a loss where nothing here survives."""
    require_reason(reason)
    if not backup.is_dir():
        raise GlpError(f"{backup} is not a folder.", "Name one that `glp-audit backup` or `archive create` made.")
    verdict = verify_package(backup, key)
    if not verdict.ok or verdict.manifest is None:
        raise GlpError(f"{backup} is not intact: {verdict.problems[0].message}", "Nothing was changed. Use another.")
    private_keys = opened_keys(backup / "data", recovery_key) if recovery_key else {}
    with offline.claimed(config) as folder:
        _finish_exchange(folder)
        earlier = [folder, *map(StateFolder, sorted(folder.path.glob("replaced-*")))]
        _refuse_foreign(folder, verdict.manifest)
        heads = [head for each in earlier for head in (*known_heads(each), read_remains(each.journal).tip)]
        staged, aside = _stage(folder, backup / "data"), f"replaced-{now_and_offset()[0].replace(':', '')}"
        # A change of key since the backup deleted the one that it signs with. The daemon deletes it again if retired.
        own_keys = opened_here(backup / "data", folder.private)
        put_back(private_keys or checkpoint_keys(own_keys), folder.private, folder.private / aside)
        folder.give_to_owner(folder.private)
        remains = read_remains(staged.journal)
        undone = {seq for each in earlier for seq in _erased(each) if seq <= remains.tip.seq} - _erased(staged)
        start = SegmentStart(number=staged.live_number(remains.start) + 1, previous_head=remains.tip)
        start.open_requests, start.broken = remains.open_requests, remains.start.broken if remains.start else []
        # Only the replaced files show the very end. A checkpoint or a saved head shows the least that is lost.
        is_end_known = any(head.seq >= remains.tip.seq for head in heads) and not any(
            _lost_its_end_after(each, remains.tip.seq) for each in earlier
        )
        start.restored = Restored(
            verdict.manifest_sha256, verdict.manifest.made_at, is_end_known, tuple(sorted(undone))
        )
        after = furthest(remains.tip, *heads, last_known(folder), reached or Head())
        with offline.drafted(staged, start) as draft:
            head = draft.begin(offline.own_entry(reason), start, after)
            repeat_restrictions(draft, earlier, remains.tip.seq, config)
        has_keys = bool(private_keys or own_keys)
        return Restoration(start, head, head.seq - 1 - remains.tip.seq, _exchange(folder, staged, aside), has_keys)


def _refuse_foreign(folder: StateFolder, manifest: Manifest) -> None:
    with suppress(*UNREADABLE, BadEvidence), closing(open_for_reading(folder.journal)) as database:
        if (keys := key_records(database)) and keys[:1] != manifest.keys[:1]:
            cause = f"The backup is of another trail than the one in {folder.path}. Nothing was changed."
            raise GlpError(cause, "Check which is meant, or restore into an empty state_dir.")


def _lost_its_end_after(folder: StateFolder, seq: int) -> bool:
    """What an earlier restore made, also one that was cut short, says no more of the end than that restore knew."""
    starts = (read_remains(journal).start for journal in (folder.journal, *folder.closed_segments().values()))
    return any(
        each and each.restored and not each.restored.is_end_known and each.previous_head.seq >= seq for each in starts
    )


def _erased(folder: StateFolder) -> set[int]:
    return check_joints(folder.journal).erased


def _stage(folder: StateFolder, data: Path) -> StateFolder:
    """While the folder `restoring` stands, the daemon does not start."""
    shutil.rmtree(draft := make_folder(folder.restoring) / DRAFT, ignore_errors=True)
    staged, source = StateFolder(make_folder(draft)), StateFolder(data)
    make_folder(staged.segments)
    for journal in (source.journal, *source.closed_segments().values()):
        target = make_folder(staged.path / journal.parent.relative_to(data))
        for file in journal_files(journal):
            with Path(shutil.copyfile(file, target / file.name)).open("rb") as copy:
                os.fchmod(copy.fileno(), READABLE_BY_GROUP)
                os.fsync(copy.fileno())
        sync(target)
    return staged


def _exchange(folder: StateFolder, staged: StateFolder, aside_name: str) -> Path | None:
    aside = make_folder(staged.path / aside_name) if _files_of(folder) else None
    folder.give_to_owner(folder.restoring)
    sync(staged.path)
    staged.path.rename(folder.restoring / READY)
    _finish_exchange(folder)
    shutil.rmtree(folder.restoring)
    sync(folder.path)
    return aside and folder.path / aside_name


def _finish_exchange(folder: StateFolder) -> None:
    """The moves, or what is left of them. To begin afresh amid them would part a database from its WAL."""
    if not (ready := folder.restoring / READY).exists():
        return
    sync(folder.restoring)
    sync(folder.path)
    for aside in list(ready.glob("replaced-*")):
        for path in _files_of(folder):
            path.rename(aside / path.name)
        sync(aside)
        aside.rename(folder.path / aside.name)
        sync(ready)
    for path in _files_of(StateFolder(ready)):
        path.rename(folder.path / path.name)
    sync(folder.path)
    ready.rmdir()


def _files_of(folder: StateFolder) -> list[Path]:
    return [*journal_files(folder.journal), *filter(Path.exists, [folder.segments])]
