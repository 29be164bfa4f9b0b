"""How far a trail had come, by whatever can still be read in its state folder."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import apsw
import msgspec

from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import StateFolder, read_head
from glp_daemon.journal.store import open_requests
from glp_daemon.journal.trail import read_start
from glp_daemon.proof.checkpoints import LAST_SIGNED_FILE
from glp_daemon.proof.last_written import read_last_written
from glp_schema.chain import Head
from glp_schema.errors import CannotCheck
from glp_schema.sealing import Signed
from glp_schema.segments import SegmentStart
from glp_schema.shapes import UNDECODABLE

UNREADABLE = (CannotCheck, apsw.Error, *UNDECODABLE)


class Remains(NamedTuple):
    """What can still be read of a journal's end."""

    tip: Head
    start: SegmentStart | None
    open_requests: list[int]


def read_remains(journal: Path) -> Remains:
    tip, start, requests = Head(), None, []
    with suppress(*UNREADABLE), closing(open_for_reading(journal)) as database:
        if last := database.execute("SELECT CAST(entry_hash AS TEXT), seq FROM journal ORDER BY seq DESC LIMIT 1").get:
            tip = Head(*last)
        start = read_start(database)
        requests = [entry.seq for entry in open_requests(database)]
    return Remains(tip, start, requests)


def known_heads(folder: StateFolder) -> Iterator[Head]:
    for journal in (folder.journal, *folder.closed_segments().values()):
        with suppress(FileNotFoundError, *UNDECODABLE):
            yield read_head(journal)


def last_known(folder: StateFolder) -> Head:
    """The last entry that the private folder shows as signed or written."""
    written = read_last_written(folder.private)
    try:
        tree = msgspec.json.decode((folder.private / LAST_SIGNED_FILE).read_bytes(), type=Signed).tree
    except (FileNotFoundError, *UNDECODABLE):
        return written
    return furthest(written, Head(tree.entry_hash, tree.size))


def furthest(*heads: Head) -> Head:
    """Numbers go on from here, so that none that was ever given out is used again."""
    return max(heads, key=lambda head: head.seq)
