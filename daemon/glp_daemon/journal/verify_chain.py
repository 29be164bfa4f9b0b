"""Steps 1 to 4 of `verify`: the chain and the bodies."""

from collections.abc import Callable, Container, Iterator

import apsw
import msgspec

from glp_schema.chain import Head, body_hash, entry_hash
from glp_schema.control.trail import Problem
from glp_schema.merkle import leaf_hash
from glp_schema.segments import SEGMENT_START

BATCH = 20_000
LOWEST_SEQ = -(2**63)

Progress = Callable[[int, int], None]


class _Body(msgspec.Struct, gc=False):
    sha256: str | None = None


class _Links(msgspec.Struct, gc=False):
    """The fields of an entry that the check needs."""

    seq: int
    prev_hash: str
    body: _Body | None = None


class _First(msgspec.Struct):
    seq: int
    prev_hash: str
    method: str | None = None


def chain_start(database: apsw.Connection) -> Head:
    """What the file's first entry follows. Only a later segment may start anywhere but at 1."""
    try:
        text = database.execute("SELECT CAST(entry AS BLOB) FROM journal ORDER BY seq LIMIT 1").get
        first = msgspec.json.decode(text or b"", type=_First)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Head()
    return Head(first.prev_hash, first.seq - 1) if first.method == SEGMENT_START and first.seq > 1 else Head()


class ChainWalk:
    """Steps 1 to 4, on each entry in turn."""

    def __init__(self, database: apsw.Connection, erased: Container[int], progress: Progress) -> None:
        self._database, self._erased, self._progress = database, erased, progress
        self.count, self.tip, self._total = 0, Head(), 0
        self.last_good: int | None = None
        self.take_leaves: Callable[[list[bytes]], None] = lambda leaves: None

    def begin(self) -> None:
        self.tip = chain_start(self._database)
        self._total = (self._database.execute("SELECT max(seq) FROM journal").get or 0) - self.tip.seq

    def advance(self, tip: Head, leaves: list[bytes]) -> None:
        """Goes past entries that verify_quick.py has passed."""
        self.tip, self.count = tip, self.count + len(leaves)
        self.take_leaves(leaves)
        if self.count % BATCH < len(leaves):
            self._progress(self.count, self._total)

    def problems(self) -> Iterator[Problem]:
        """Of the entries that are left. Their Merkle leaves go to `take_leaves`, so that they are read only once."""
        decode = msgspec.json.Decoder(_Links).decode
        rows = self._database.execute(
            "SELECT seq, CAST(entry AS BLOB), entry_hash, CAST(salt AS BLOB), CAST(content AS BLOB)"
            " FROM journal LEFT JOIN bodies USING (seq) WHERE seq >= ? ORDER BY seq",
            (self.tip.seq + 1 if self.count else LOWEST_SEQ,),
        )
        last_seq, last_hash, last_is_sound = self.tip.seq, self.tip.entry_hash, True
        leaves: list[bytes] = []
        try:
            for seq, text, stored_hash, salt, content in rows:
                self.count += 1
                if self.count % BATCH == 0:
                    self.take_leaves(leaves)
                    leaves = []
                    self._progress(self.count, self._total)
                # 1. The numbers run on from 1, or from the segment before.
                if seq != last_seq + 1:
                    span = f"Entry {seq - 1} is" if seq == last_seq + 2 else f"Entries {last_seq + 1} to {seq - 1} are"
                    missing = f"{span} missing." if seq > last_seq else f"Entry {seq} stands before the first."
                    yield self._problem("sequence", min(seq, last_seq + 1), missing)
                    last_is_sound = False
                # 2. The entry has the hash stored beside it, and stands at its own number.
                try:
                    links = decode(text) if entry_hash(text) == stored_hash else None
                    leaves.append(leaf_hash(text))
                except (msgspec.DecodeError, UnicodeDecodeError, TypeError, RecursionError):
                    links = None
                if links is None:
                    yield self._problem("hash", seq, f"Entry {seq} was altered: it does not match its hash.")
                elif links.seq != seq:
                    yield self._problem("sequence", seq, f"Entry {links.seq} stands in the place of entry {seq}.")
                else:
                    # 3. It names the hash of the entry before.
                    if links.prev_hash != last_hash and last_is_sound:
                        yield self._broken_link(seq)
                    # 4. Its body is the one that it commits to, or an erasure entry names it.
                    committed = links.body.sha256 if links.body else None
                    found = None if content is None else body_hash(salt or b"", content)
                    if found != committed and not (found is None and seq in self._erased):
                        fate = "is missing" if found is None else "was altered" if committed else "was added"
                        yield self._problem("body", seq, f"The body of entry {seq} {fate}.")
                last_seq, last_hash, last_is_sound = seq, stored_hash, links is not None and links.seq == seq
            self.take_leaves(leaves)
        finally:
            self.tip = Head(str(last_hash), last_seq)
            self._progress(self._total, self._total)

    def _broken_link(self, seq: int) -> Problem:
        if seq == 1:
            return self._problem("link", 1, "Entry 1 was altered: it does not start a chain.")
        cause = f"Entry {seq - 1} is not the one that entry {seq} follows: one of the two was replaced."
        return self._problem("link", seq - 1, cause)

    def _problem(self, check: str, seq: int, message: str) -> Problem:
        if self.last_good is None:
            self.last_good = max(seq - 1, 0)
        return Problem(check, message, seq, self.last_good)


def stray_bodies(database: apsw.Connection) -> list[Problem]:
    outside = (
        "SELECT seq FROM bodies WHERE seq < (SELECT min(seq) FROM journal)"
        " OR seq > (SELECT max(seq) FROM journal) LIMIT 1"
    )
    return [
        Problem("body", f"A body stands at {seq}, where there is no entry.", seq)
        for (seq,) in database.execute(outside)
    ]
