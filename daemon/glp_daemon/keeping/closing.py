"""Closes the live segment of a running daemon."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import apsw
import msgspec

from glp_daemon.background import log
from glp_daemon.durable import sync
from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import StateFolder, journal_files
from glp_daemon.journal.joints import broken_files, check_joints
from glp_daemon.journal.switch import Draft
from glp_daemon.journal.verify import verify_file
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.worker import run_in_process
from glp_schema.entry import Entry, system_event
from glp_schema.errors import CannotCheck, GlpError
from glp_schema.segments import Break, BrokenFiles, SegmentStart

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon


def find_breaks(journal: Path, live_number: int) -> list[Break]:
    """The segments that fail their check and are not yet recorded as broken."""
    joints = check_joints(journal)
    numbers = {path: number for number, path in StateFolder(journal.parent).closed_segments().items()}
    causes = dict(joints.blamed)
    for path in joints.files:
        try:
            problems = [problem.message for problem in verify_file(path, joints.erased).problems]
        except CannotCheck as error:
            problems = [error.cause]
        if problems:
            causes[numbers.get(path, live_number)] = problems[0]
    return [Break(number, cause) for number, cause in sorted(causes.items())]


def all_breaks(start: SegmentStart | None, found: list[Break], new_number: int) -> list[Break]:
    named = (Break(each.segment, each.cause, new_number) for each in found)
    return list({each.segment: each for each in (*(start.broken if start else ()), *named)}.values())


@contextmanager
def writing_a_segment() -> Iterator[None]:
    try:
        yield
    except (apsw.Error, OSError) as error:
        cause = f"The new segment cannot be written: {error}."
        raise GlpError(cause, "The trail was not changed. Check the disk, and try again.") from None


async def close_segment(daemon: "Daemon", entry: Entry, ticket: str | None, breaks: list[Break]) -> SegmentStart:
    """Starts a new segment with `entry`. Calls wait only for the last step, which never yields to the event loop."""
    journal, store = daemon.journal, daemon.journal.store
    with writing_a_segment():
        draft = await asyncio.to_thread(Draft, journal.folder)
        try:
            await asyncio.to_thread(_carry_state, draft, store.path)
            journal.flush()
            if journal.gap:
                raise JournalUnavailable(journal.gap.cause)
            draft.carry_rest(store.database, journal.open_requests)
            start = SegmentStart(number=store.segment + 1, previous_head=store.tip, ticket=ticket)
            start.open_requests, start.broken = (
                list(journal.open_requests),
                all_breaks(store.start, breaks, start.number),
            )
            if not breaks:
                store.empty_wal()
            draft.begin(entry, start, store.tip)
            draft.commit()
        except BaseException:
            draft.discard()
            raise
    try:
        store.switch()
    except Exception as error:
        # The old file must take no more entries, and the next start finishes the move.
        log.error("the new segment could not be moved into place; stopping", cause=str(error))
        os._exit(1)
    for listener in journal.on_segment:
        listener()
    await record_broken_files(daemon)
    return start


async def record_broken_files(daemon: "Daemon") -> None:
    """No check can vouch for a broken segment's content, but its hashes show that it stays as it was found."""
    store, segments = daemon.journal.store, daemon.journal.folder.closed_segments()
    for each in store.start.broken if store.start else ():
        subject = each.files_subject
        if each.segment in segments and store.state(subject) is None:
            try:
                for file in journal_files(segments[each.segment]):  # or a power cut could change what was hashed
                    await asyncio.to_thread(sync, file)
                hashes = await run_in_process(broken_files, segments[each.segment].parent)
                detail = msgspec.to_builtins(BrokenFiles(each.segment, hashes))
                await daemon.recorder.record(system_event("segment/set-aside", subject=subject, detail=detail))
            except (GlpError, OSError) as error:  # a disk that cannot give the files back may be why it is broken
                log.warning("a broken segment is not hashed; the next start tries again", cause=str(error))


def _carry_state(draft: Draft, journal: Path) -> None:
    with closing(open_for_reading(journal)) as source:
        draft.carry_state(source)
