"""Removes bodies. The erasure entry is written first, so whatever a crash leaves undone is done at the next start."""

import asyncio
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import apsw

from glp_daemon.background import log
from glp_daemon.journal.database import open_for_writing
from glp_daemon.journal.files import sync_wal
from glp_daemon.journal.trail import Trail, open_trail
from glp_schema.control.keeping import MAX_ERASED
from glp_schema.entry import system_event
from glp_schema.errors import GlpError, Refusal
from glp_schema.segments import ERASURE_SUBJECT

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

DONE_SUBJECT = "erasure-done"

_GUARD = "bodies_go_only_by_erasure"
_BODY = "SELECT subject FROM journal JOIN main.bodies USING (seq) WHERE seq = ?"
# What hangs on an entry, the read of its old value, and the held request that it carried out.
_RELATED = """
SELECT seq FROM journal WHERE request = ?1 OR (parent = ?1 AND kind <> 'imported' AND subject IS NULL)
UNION SELECT entry ->> '$.detail.old_value' FROM journal WHERE seq = ?1 AND kind IN ('request', 'local')
UNION SELECT parent FROM journal WHERE seq = ?1 AND kind IN ('request', 'local')
    AND entry ->> '$.detail.approval_id' IS NOT NULL
"""
_ENDED = "SELECT seq FROM journal WHERE request = ? AND kind = 'outcome'"
_CALLER = """
SELECT entry ->> '$.via.session', entry ->> '$.server' FROM journal WHERE seq = ? AND kind = 'request'
"""
_UNTIED_QUESTIONS = """
SELECT seq FROM journal NOT INDEXED WHERE seq > ? AND seq < ? AND kind IN ('request', 'local') AND parent IS NULL
    AND entry ->> '$.method' IN ('sampling/createMessage', 'elicitation/create')
    AND entry ->> '$.via.session' = ? AND entry ->> '$.server' = ?
"""


def _whole_call(trail: Trail, seq: int) -> set[int]:
    found, waiting = {seq}, [seq]
    while waiting:
        related = {each for (each,) in trail.rows(_RELATED, (waiting.pop(),)) if isinstance(each, int)} - found
        found |= related
        waiting += related
    return found


def bodies_of(journal: Path, named: list[int]) -> list[int]:
    """The stored bodies of the named entries. A request stands for its whole call: arguments, steps and result."""
    found: set[int] = set()
    with open_trail(journal) as trail:
        for seq in named:
            if trail.holding(seq) is None:
                raise GlpError(f"There is no entry {seq}.", "Take the numbers from `glp-audit search`.")
            rows = {each: subject for each in _whole_call(trail, seq) for (subject,) in trail.rows(_BODY, (each,))}
            if rows.get(seq) is not None:
                raise Refusal("erase:state", f"Entry {seq} holds the daemon's own state, which is never erased.")
            if not (erasable := {each for each, subject in rows.items() if subject is None}):
                raise GlpError(f"Entry {seq} has no stored body: it had none, or it is erased.", "Leave it out.")
            found |= erasable
        for seq in found:
            if (segment := trail.holding(seq)) and segment.broken:
                cause = f"Entry {seq} stands in the broken segment {segment.number}, which is kept as it was found."
                raise Refusal("erase:broken", cause, "It goes only with the disposal of that segment.")
    if len(found) > MAX_ERASED:
        raise GlpError(f"That is {len(found):,} bodies; one erasure takes {MAX_ERASED:,}.", "Name fewer at a time.")
    return sorted(found)


def untied_questions(journal: Path, erased: list[int]) -> list[int]:
    """Questions that a server asked during these calls without saying for which call, and that keep a body."""
    found: set[int] = set()
    with open_trail(journal) as trail:
        for seq in erased:
            for caller in list(trail.rows(_CALLER, (seq,))):
                for (ended,) in list(trail.rows(_ENDED, (seq,))):
                    found |= {each for (each,) in trail.rows(_UNTIED_QUESTIONS, (seq, ended, *caller))}
        left = sorted(found.difference(erased))
        return [seq for seq in left if any(list(trail.rows(_BODY, (each,))) for each in _whole_call(trail, seq))]


def is_unfinished(daemon: "Daemon") -> bool:
    erasure, done = (daemon.journal.store.state(subject) for subject in (ERASURE_SUBJECT, DONE_SUBJECT))
    return erasure is not None and (done is None or done.entry.seq < erasure.entry.seq)


async def finish_erasure(daemon: "Daemon") -> bool:
    """Deletes what the last erasure entry names. False while a reader or a full disk keeps bytes in a file."""
    store = daemon.journal.store
    erasure = store.state(ERASURE_SUBJECT)
    assert erasure is not None
    seqs: list[int] = (erasure.entry.detail or {})["erased"]
    first_live = store.database.execute("SELECT min(seq) FROM journal").get
    try:
        for seq in seqs:
            if seq >= first_live:
                store.delete_body(seq)
                await asyncio.sleep(0)  # calls go on in between
        await asyncio.to_thread(_erase_in_closed, store.path, [seq for seq in seqs if seq < first_live])
        if not store.empty_wal():
            return False
        await daemon.recorder.record(system_event("erase/done", subject=DONE_SUBJECT, parent=erasure.entry.seq))
    except (apsw.Error, GlpError, OSError) as error:
        log.warning("an erasure is not finished yet", cause=str(error))
        return False
    return True


def _erase_in_closed(journal: Path, seqs: list[int]) -> None:
    by_file: dict[Path, list[tuple[int]]] = {}
    with open_trail(journal) as trail:
        for seq in seqs:
            if (segment := trail.holding(seq)) and not segment.broken:
                by_file.setdefault(segment.path, []).append((seq,))
    for path, rows in by_file.items():
        with closing(open_for_writing(path)) as database:
            with database:  # the erasure entry stands in a later file, where this one's trigger cannot see it
                guard = database.execute("SELECT sql FROM sqlite_schema WHERE name = ?", (_GUARD,)).get
                database.execute(f"DROP TRIGGER {_GUARD}")
                database.executemany("DELETE FROM bodies WHERE seq = ?", rows)
                database.execute(guard)
            database.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        sync_wal(path)  # or a power cut could bring the old pages back, after the erasure was recorded as done
