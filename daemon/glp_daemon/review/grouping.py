"""Gathers like findings into groups, and works out where the reviewers' notes leave each."""

from collections.abc import Callable
from typing import get_args

from glp_daemon.review.findings import TITLES, Hit, group_id
from glp_daemon.review.phrases import in_english
from glp_daemon.review.source import Item
from glp_schema.control.review import Finding, FindingKind, Group, Note, State

Take = Callable[[str, Finding], None]  # with its group's id

_GRAVITY = {kind: rank for rank, kind in enumerate(get_args(FindingKind))}


class Groups:
    """Of each group, up to `listed` findings after entry `after` are kept, or all go to `take`. All are counted."""

    def __init__(self, notes: list[Note], reviewer: str, listed: int, after: int, take: Take | None) -> None:
        self._reviewer, self._listed, self._after, self._take = reviewer, listed, after, take
        self._groups: dict[object, Group] = {}
        self._notes: dict[str | int, list[Note]] = {}
        for note in notes:
            targets: list[str | int] = [note.call] if note.call else [*note.groups]
            for target in targets:
                self._notes.setdefault(target, []).append(note)

    def has_note(self, item: Item) -> bool:
        return item.seq in self._notes

    def add(self, item: Item, hit: Hit) -> None:
        if (group := self._groups.get(key := (hit.kind, hit.facts))) is None:
            group = self._groups[key] = _new_group(hit, item.timestamp)
        notes = [*self._notes.get(group.id, ()), *self._notes.get(item.seq, ())]
        notes = [note for note in notes if note.call or note.since <= item.placed_at <= note.until]
        group.notes += [note for note in notes if note not in group.notes]
        state = _state(item, hit, notes)
        group.count += 1
        group.open += state == "open"
        group.flagged += state == "flagged"
        group.own_open += state == "open" and hit.is_own_act and item.principal_id == self._reviewer
        group.first, group.last = min(group.first, item.timestamp), max(group.last, item.timestamp)
        if (self._take or len(group.findings) < self._listed) and item.seq > self._after:
            when, who = (item.timestamp, item.utc_offset), (item.principal_id, item.principal_name)
            what, text = item.tool or item.method, in_english(hit.phrases)
            finding = Finding(item.seq, *when, *who, what, text, [*hit.phrases], hit.recorded, item.reason, state)
            self._take(group.id, finding) if self._take else group.findings.append(finding)

    def gravest_first(self) -> list[Group]:
        for group in self._groups.values():
            group.state = "open" if group.open else "flagged" if group.flagged else "closed"
            group.notes.sort(key=lambda note: note.seq)
        return sorted(self._groups.values(), key=lambda group: (_GRAVITY[group.kind], group.first))


def _new_group(hit: Hit, time: str) -> Group:
    facts = dict(hit.facts)
    title = TITLES[hit.kind].format_map(facts)
    return Group(id=group_id(hit.kind, hit.facts), kind=hit.kind, title=title, facts=facts, first=time, last=time)


def _state(item: Item, hit: Hit, notes: list[Note]) -> State:
    """The last flag or close decides, of those whose writer saw the finding as it now is and did not make it."""
    arose = item.outcome if item.outcome and hit.kind in ("unknown_outcome", "failed_write") else item.seq
    notes = [note for note in notes if note.action != "comment"]
    notes = [note for note in notes if not (hit.is_own_act and note.principal_id == item.principal_id)]
    if not (deciding := [note for note in notes if note.as_of >= arose]):
        return "closed" if hit.kind == "picked" else "open"  # a mere comment asks for nothing
    on_call = [note for note in notes if note.call is not None]  # closing its group does not lift a call's own flag
    latest = [max(some, key=lambda note: note.seq) for some in (deciding, on_call) if some]
    return "flagged" if any(note.action == "flag" for note in latest) else "closed"
