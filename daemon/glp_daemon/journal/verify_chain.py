"""Steps 1 to 4 of `verify`: the chain and the bodies. Hashes are spelt out here, since each call costs."""

from collections.abc import Callable, Container, Iterator
from hashlib import sha256

import apsw
import msgspec

from glp_schema.chain import Head, body_hash
from glp_schema.control.trail import Problem
from glp_schema.segments import SEGMENT_START
from glp_schema.shapes import UNDECODABLE

BATCH = 20_000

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
    except UNDECODABLE:
        return Head()
    return Head(first.prev_hash, first.seq - 1) if first.method == SEGMENT_START and first.seq > 1 else Head()


class ChainWalk:
    """Steps 1 to 4, on each entry in turn."""

    def __init__(self, database: apsw.Connection, start: Head, erased: Container[int], progress: Progress) -> None:
        self._database, self._erased, self._progress = database, erased, progress
        self.count, self.tip = 0, start
        self.last_good: int | None = None

    def problems(self, take_leaves: Callable[[list[bytes]], None]) -> Iterator[Problem]:
        """The Merkle leaves go to `take_leaves`, so that the entries are read only once."""
        total = (self._database.execute("SELECT max(seq) FROM journal").get or 0) - self.tip.seq
        decode = msgspec.json.Decoder(_Links).decode
        rows = self._database.execute(
            "SELECT seq, CAST(entry AS BLOB), entry_hash, CAST(salt AS BLOB), CAST(content AS BLOB)"
            " FROM journal LEFT JOIN bodies USING (seq) ORDER BY seq"
        )
        last_seq, last_hash, last_is_sound, count = self.tip.seq, self.tip.entry_hash, True, 0
        leaves: list[bytes] = []
        try:
            for seq, text, stored_hash, salt, content in rows:
                count += 1
                if count % BATCH == 0:
                    take_leaves(leaves)
                    leaves = []
                    self._progress(count, total)
                # 1. The numbers run on from 1, or from the segment before.
                if seq != last_seq + 1:
                    span = f"Entry {seq - 1} is" if seq == last_seq + 2 else f"Entries {last_seq + 1} to {seq - 1} are"
                    missing = f"{span} missing." if seq > last_seq else f"Entry {seq} stands before the first."
                    yield self._problem("sequence", min(seq, last_seq + 1), missing)
                    last_is_sound = False
                # 2. The entry has the hash stored beside it, and stands at its own number.
                try:
                    links = decode(text) if sha256(text).hexdigest() == stored_hash else None
                    leaves.append(sha256(b"\x00" + text).digest())
                except (TypeError, *UNDECODABLE):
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
            take_leaves(leaves)
        finally:
            self.count, self.tip = count, Head(str(last_hash), last_seq)
            self._progress(total, total)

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
