"""Indexed reads for live state that may reach back past the close of a segment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glp_daemon.journal.store import Store
from glp_daemon.journal.trail import open_trail


def value_after(store: Store, seq: int, query: str, values: Sequence[Any]) -> Any:
    """The query's one value, from the newest segment that has it. Only segments with entries after `seq` are asked."""
    found = store.database.execute(query, values).get
    if found is not None or store.start is None or store.start.previous_head.seq <= seq:
        return found
    with open_trail(store.path, skip_damaged=True) as trail:
        closed = (each for each in reversed(trail.segments[:-1]) if each.last > seq and not each.broken)
        return next((value for each in closed for (value,) in each.stored.execute(query, values)), None)


def is_restored_since(journal: Path, seq: int) -> bool:
    with open_trail(journal, skip_damaged=True) as trail:
        return any(each.start.restored for each in trail.segments if each.start and each.first > seq)


def is_whole_since(store: Store, seq: int) -> bool:
    """False where a break or a restore may have lost an entry that came after `seq`."""
    with open_trail(store.path, skip_damaged=True) as trail:
        if (holding := trail.holding(seq)) is None:
            return False
        starts = [each.start for each in trail.segments if each.number > holding.number and each.start]
    if len(starts) != store.segment - holding.number:
        return False
    breaks = [each for start in starts for each in start.broken if each.segment >= holding.number]
    return not breaks and not any(start.restored or start.state_lost for start in starts)
