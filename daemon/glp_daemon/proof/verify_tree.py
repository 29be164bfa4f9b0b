"""Step 10 of `verify`: the tree is built again from the entries, and held against each checkpoint."""

import heapq
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

import apsw

from glp_daemon.proof.records import checkpoint_at_or_after, details
from glp_schema.control.trail import Problem
from glp_schema.merkle import Tree
from glp_schema.notes import BadEvidence, Checkpoint, Note
from glp_schema.sealing import CHECKPOINT_SUBJECT, Signed

RECORDED, SAVED, ANCHORED, STAMPED = "checkpoint", "saved checkpoint", "anchor", "time stamp"


class Claim(NamedTuple):
    """A checkpoint from somewhere. `source` says where, as the subject of a sentence."""

    kind: str
    source: str
    note: Note
    origin: str
    size: int
    root: bytes
    peaks: tuple[bytes, ...] | None = None

    @classmethod
    def of(cls, kind: str, source: str, text: str) -> "Claim":
        note = Note.parse(text)
        return cls(kind, source, note, *Checkpoint.parse(note.text))


class Start(NamedTuple):
    origin: str
    tree: Tree


def recorded_start(database: apsw.Connection, first: int) -> Start | None:
    """A later segment's tree starts from the checkpoint that was signed at its boundary."""
    found = checkpoint_at_or_after(database, first - 1)
    if found is None or found[1].tree.size != first - 1:
        return None
    return Start(found[1].origin, found[1].tree.tree())


class TreeWalk:
    """Is given one file's leaves in order. It stops at the first mismatch, which all later checkpoints would repeat."""

    def __init__(self, database: apsw.Connection, start: Start, given: Iterable[Claim]) -> None:
        self.origin, self.tree = start
        self.problem: Problem | None = None
        self.matched: set[tuple[int, bytes]] = set()  # of those given
        self.last_of_key: dict[str, Claim] = {}  # of those recorded; a signature on it covers the ones before
        first = self.tree.size
        own = [claim for claim in given if claim.origin == self.origin and claim.size >= first]
        self._claims = heapq.merge(self._recorded(database, first), own, key=attrgetter("size"))
        self._next = next(self._claims, None)

    def take(self, leaves: list[bytes]) -> None:
        taken = 0
        while (claim := self._next) and not self.problem and claim.size <= self.tree.size + len(leaves) - taken:
            more = max(claim.size - self.tree.size, 0)
            self.tree.extend(leaves[taken : taken + more])
            taken += more
            self._compare(claim)
            self._next = next(self._claims, None)
        self.tree.extend(leaves[taken:])

    def _compare(self, claim: Claim) -> None:
        is_same = (claim.origin, claim.size, claim.root) == (self.origin, self.tree.size, self.tree.root())
        if not is_same or claim.peaks not in (None, tuple(self.tree.peaks)):
            cause = f"{claim.source} vouches for other entries than the trail's first {claim.size}: it was rewritten."
            self.problem = Problem(claim.kind, cause, claim.size)
        elif claim.kind == RECORDED:
            self.last_of_key[claim.note.signatures[0].label] = claim
        else:
            self.matched.add((claim.size, claim.root))

    def _recorded(self, database: apsw.Connection, first: int) -> Iterator[Claim]:
        seq = None
        try:
            for seq, signed in details(database, CHECKPOINT_SUBJECT, Signed):
                claim = Claim.of(RECORDED, f"The checkpoint in entry {seq}", signed.note)
                if not claim.size == signed.tree.size < seq:
                    raise BadEvidence("Its size does not fit its entry.")
                if claim.size >= first:
                    yield claim._replace(peaks=signed.tree.peaks)
        except BadEvidence as error:
            self.problem = Problem(RECORDED, f"A checkpoint on the trail cannot be used. {error.cause}", seq)
