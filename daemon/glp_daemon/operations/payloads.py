"""A write's old and new value, and the proof of a withheld payload."""

import asyncio
from pathlib import Path

import msgspec

from glp_daemon.journal import search, withheld
from glp_daemon.journal.trail import open_trail
from glp_daemon.operations.dispatcher import Context, operation
from glp_daemon.reports.beside import value_read
from glp_schema.control.payloads import MATCH, VALUES, MatchParams, Proof, Values
from glp_schema.control.trail import Shown, ShowParams
from glp_schema.entry import Entry


@operation(VALUES, scope="trail:read")
async def values(context: Context, params: ShowParams) -> Values:
    return await asyncio.to_thread(values_of, context.daemon.journal.store.path, params.seq)


@operation(MATCH, scope="trail:read")
async def match(context: Context, params: MatchParams) -> Proof:
    shown = await asyncio.to_thread(search.show, context.daemon.journal.store.path, params.seq)
    own = [entry for entry in _entries(shown) if shown.seq in (entry.seq, entry.request)]
    proof = await asyncio.to_thread(withheld.prove, own, params.secret, context.daemon.recorder.key_of)
    context.detail = {"matches": proof.matches, "entry": proof.seq}
    return proof


def values_of(journal: Path, seq: int) -> Values:
    """What the reads around the call of entry `seq` found. It reads the journal, so it runs off the event loop."""
    call, *linked = _entries(search.show(journal, seq))
    old = (call.detail or {}).get("old_value")
    new = next((entry.seq for entry in linked if (entry.detail or {}).get("reads") == "new"), None)
    with open_trail(journal) as trail:
        return Values(*(None if read is None else value_read(trail, read) for read in (old, new)))


def _entries(shown: Shown) -> list[Entry]:
    return sorted((msgspec.convert(each.entry, Entry) for each in shown.entries), key=lambda entry: entry.seq)
