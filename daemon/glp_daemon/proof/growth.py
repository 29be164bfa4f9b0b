"""Grows the tree over the entries that are not signed yet, and makes sure that they are the ones the daemon wrote."""

import asyncio
from pathlib import Path
from typing import Any

import apsw
import msgspec

from glp_daemon.journal.store import Store
from glp_daemon.journal.trail import Trail, open_trail
from glp_schema.chain import Head, entry_hash
from glp_schema.errors import GlpError
from glp_schema.merkle import leaf_hash
from glp_schema.sealing import TreeState
from glp_schema.shapes import UNDECODABLE

# No checkpoint is further than this from the one before, so a proof never reads more entries.
MAX_STEP = 2048
# So many are read in one turn of the event loop: a fraction of a millisecond. A thread would cost the calls more.
SLICE = 64

_ENTRIES_BETWEEN = "SELECT CAST(entry AS BLOB) FROM journal WHERE seq > ? AND seq <= ? ORDER BY seq"


class Altered(GlpError):
    """The file does not hold what was written or signed."""


class _Link(msgspec.Struct, gc=False):
    prev_hash: str


_decode_link = msgspec.json.Decoder(_Link).decode


def first_seq(store: Store) -> int:
    """Where the live segment starts."""
    return store.database.execute("SELECT min(seq) FROM journal").get or 1


async def grow(store: Store, start: TreeState) -> list[TreeState]:
    """The trees to sign, up to the tip. None is given until the chain has led to the tip that the writer remembers."""
    tip, boundary = store.tip, first_seq(store) - 1
    if start.size > tip.seq:
        raise Altered(f"The trail ends at entry {tip.seq}, but a checkpoint was signed for {start.size} entries.")
    tree, last_hash, states = start.tree(), start.entry_hash, []
    while tree.size < tip.seq:
        # A checkpoint at the boundary lets the live segment be verified without the files before it.
        stop = min(tree.size + MAX_STEP, boundary if tree.size < boundary else tip.seq)
        while tree.size < stop:
            entries = await read_entries(store, tree.size, stop)
            last_hash = _follow(entries, tree.size, last_hash)
            tree.extend([leaf_hash(entry) for entry in entries])
        states.append(TreeState.of(tree, last_hash))
    if Head(last_hash, tree.size) != tip:
        raise Altered(f"Entries up to {tip.seq} were rewritten: they do not lead to the last entry that was written.")
    return states


async def read_entries(store: Store, after: int, stop: int) -> list[bytes]:
    """The first of the entries up to `stop`, or all of them. Raises `Altered`."""
    await asyncio.sleep(0)
    try:
        if after + 1 < first_seq(store):
            stop = min(stop, first_seq(store) - 1)
            rows = await asyncio.to_thread(_read_closed, store.path, after, stop)
        else:
            stop = min(stop, after + SLICE)
            rows = store.database.execute(_ENTRIES_BETWEEN, (after, stop)).fetchall()
    except apsw.CorruptError as error:
        raise Altered(f"The database is damaged: {error}.") from None
    except apsw.Error as error:
        raise GlpError(f"The journal cannot be read: {error}.", "Check the disk.") from None
    if len(rows) != stop - after:
        raise Altered(f"Some of the entries {after + 1} to {stop} are missing.")
    return [entry for (entry,) in rows]


def rows_between(trail: Trail, after: int, stop: int) -> list[Any]:
    holders = [each for each in trail.segments if each.first <= stop and each.last > after]
    return [row for segment in holders for row in segment.stored.execute(_ENTRIES_BETWEEN, (after, stop))]


def _read_closed(journal: Path, after: int, stop: int) -> list[Any]:
    with open_trail(journal) as trail:
        return rows_between(trail, after, stop)


def _follow(entries: list[bytes], after: int, last_hash: str) -> str:
    for seq, entry in enumerate(entries, after + 1):
        try:
            follows = _decode_link(entry).prev_hash == last_hash
        except UNDECODABLE:
            follows = False
        if not follows:
            raise Altered(f"Entry {seq} does not follow the entry before it: one of the two was altered.")
        last_hash = entry_hash(entry)
    return last_hash
