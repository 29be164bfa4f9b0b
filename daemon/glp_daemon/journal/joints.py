"""Checks what lies between the segments' files: their links, the carried state, and that none is gone unrecorded."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import apsw

from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import StateFolder, file_sha256, journal_files
from glp_daemon.journal.gaps import gaps_of, live_state
from glp_daemon.journal.switch import is_sound
from glp_daemon.journal.trail import Segment, Trail, open_trail
from glp_schema.chain import Head, entry_hash
from glp_schema.control.trail import Problem
from glp_schema.errors import CannotCheck
from glp_schema.segments import DISPOSAL_SUBJECT, BrokenFiles, Disposal, carried_digest


@dataclass
class Joints:
    files: list[Path] = field(default_factory=list)  # to be walked, oldest first
    erased: set[int] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the trail itself records as broken, lost or gone
    blamed: dict[int, str] = field(default_factory=dict)  # the first problem of each segment
    is_rebuilt: bool = False  # from a replica, which has no broken segment's files and perhaps no bodies
    carried_without_body: set[int] = field(default_factory=set)  # allowed only where it is rebuilt

    def fault(self, segment: int, message: str, seq: int | None = None) -> None:
        self.problems.append(Problem("segment", message, seq))
        self.blamed.setdefault(segment, message)


def check_joints(journal: Path, *, is_rebuilt: bool = False) -> Joints:
    """Never call it in the daemon's own process. Where a file cannot be opened, its own check says why."""
    joints = Joints(is_rebuilt=is_rebuilt)
    folder = StateFolder(journal.parent)
    try:
        with open_trail(journal, skip_damaged=True) as trail:
            joints.files = [each.path for each in trail.segments if not each.broken]
            _check(trail, joints)
    except (CannotCheck, apsw.Error) as error:
        if folder.incoming.exists():
            raise
        closed = [path for path in folder.closed_segments().values() if path.exists()]
        joints.files = [*closed, journal]
        for path in joints.files:
            with suppress(CannotCheck, apsw.Error), closing(open_for_reading(path)) as database:
                joints.erased.update(seq for (seq,) in database.execute("SELECT seq FROM erased"))
        if closed:
            joints.fault(max(folder.closed_segments()) + 1, f"The segments cannot be put together: {error}")
    return joints


def broken_files(folder: Path) -> dict[str, str]:
    """SQLite rewrites the index of the WAL whenever it reads, so that file is left out."""
    files = journal_files(StateFolder(folder).journal)
    return {file.name: file_sha256(file) for file in files if not file.name.endswith("-shm")}


def _check(trail: Trail, joints: Joints) -> None:
    live, disposal = trail.segments[-1], live_state(trail, DISPOSAL_SUBJECT, Disposal)
    disposed = disposal.segment if disposal else 0
    joints.notes += gaps_of(trail)
    breaks = {each.segment: each for each in (live.start.broken if live.start else ()) if each.segment > disposed}
    for number, each in breaks.items():
        recorded = None if joints.is_rebuilt else live_state(trail, each.files_subject, BrokenFiles)
        if recorded and recorded.sha256 != broken_files(StateFolder(live.path.parent).segments / f"{number:06}"):
            joints.fault(number, f"The files of the broken segment {number} changed after it was set aside.")
    by_number = {each.number: each for each in trail.segments}
    first = trail.segments[0].number
    for number in sorted(set(range(disposed + 1, live.number)) - by_number.keys() - breaks.keys())[:100]:
        if joints.is_rebuilt and number < first and first - 1 in breaks:
            joints.notes.append(f"Segment {number} came before a break, and is not in this trail of the replica.")
        else:
            joints.fault(number, f"Segment {number} is missing or cannot be opened, and no disposal is recorded.")
    for segment in trail.segments:
        with suppress(*([apsw.Error] if segment.broken else [])):
            joints.erased.update(seq for (seq,) in segment.stored.execute("SELECT seq FROM erased"))
        if segment.broken:
            continue
        if (segment.start.number if segment.start else 1) != segment.number:
            joints.fault(segment.number, f"The file in the place of segment {segment.number} does not begin as that.")
        elif segment.start:
            _check_link(segment, by_number.get(segment.number - 1), joints)
            for message in _carried_problems(segment, joints):
                joints.fault(segment.number, message)
    if (newest := max(StateFolder(live.path.parent).closed_segments(), default=0)) >= live.number:
        joints.fault(newest + 1, f"Segment {newest} is closed, so the live file, segment {live.number}, is an old one.")


def _check_link(segment: Segment, before: Segment | None, joints: Joints) -> None:
    assert segment.start is not None
    previous = segment.start.previous_head
    if before and not before.broken and tip_of(before) != previous:
        message = f"Segment {before.number} does not end in entry {previous.seq} as segment {segment.number} names it."
        joints.fault(before.number, message, before.last)
    link = segment.stored.execute("SELECT entry ->> '$.prev_hash' FROM journal WHERE seq = ?", (segment.first,)).get
    follows_break = any(each.segment == segment.number - 1 for each in segment.start.broken)
    if segment.first <= previous.seq + 1 and Head(link, segment.first - 1) != previous and not follows_break:
        joints.fault(segment.number, f"Entry {segment.first} does not follow the head that it names.", segment.first)


def _carried_problems(segment: Segment, joints: Joints) -> Iterator[str]:
    assert segment.start is not None
    hashes = segment.stored.execute("SELECT CAST(entry_hash AS TEXT) FROM carried ORDER BY seq")
    if carried_digest(each for (each,) in hashes) != (segment.start.carried, segment.start.carried_sha256):
        yield f"The state carried into segment {segment.number} is not what its first entry commits to."
    columns = "seq, CAST(entry AS BLOB), entry_hash, CAST(salt AS BLOB), CAST(content AS BLOB)"
    for seq, text, stored_hash, salt, content in segment.stored.execute(f"SELECT {columns} FROM carried"):
        if is_sound(seq, text, stored_hash, salt, content):
            continue
        if joints.is_rebuilt and content is None and text and entry_hash(text) == stored_hash:
            joints.carried_without_body.add(seq)
        else:
            yield f"The copy of entry {seq} in segment {segment.number} was altered."
            return


def tip_of(segment: Segment) -> Head:
    found = segment.stored.execute("SELECT entry_hash FROM journal WHERE seq = ?", (segment.last,)).get
    return Head(found, segment.last) if found else Head()
