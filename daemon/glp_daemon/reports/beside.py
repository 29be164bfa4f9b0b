"""Gathers what belongs beside a row from other entries: signatures, decisions, and old and new values."""

from typing import Literal

import msgspec

from glp_daemon.journal.trail import Segment, Trail
from glp_daemon.reports.read_values import recorded_value
from glp_schema.chain import decode_entry
from glp_schema.control.payloads import Value, Values
from glp_schema.control.reports import Decision
from glp_schema.entry import Entry
from glp_schema.signature import Statement


def named_later(segment: Segment, column: Literal["parent", "request"]) -> set[int]:
    """The entries of a closed segment that a later one names in that column."""
    query = f"SELECT DISTINCT {column} FROM journal WHERE {column} BETWEEN ? AND ?"
    later = [each for each in segment.trail.segments if each.number > segment.number]
    return {seq for each in later for (seq,) in each.rows(query, (segment.first, segment.last))}


def beside(trail: Trail, text: str | bytes) -> tuple[list[Statement], list[Decision], Values | None]:
    entry = decode_entry(text)
    detail, children = entry.detail or {}, _children(trail, entry.seq)
    # A signature on a held call also stands beside the run that it allowed.
    is_attempt = entry.kind != "event" and "approval_id" in detail and entry.parent
    story = children + (_children(trail, entry.parent or 0) if is_attempt else [])
    decisions = []
    for each in list(story):
        said, name = each.detail or {}, each.principal.name if each.principal else ""
        if each.method == "call/reconciled":
            decisions.append(Decision(said["result"], said["name"], each.timestamp, each.utc_offset, said["reason"]))
            story += _children(trail, said["seq"])
        elif "approval" in said and "meaning" in said:
            decisions.append(Decision(said["meaning"], name, each.timestamp, each.utc_offset, each.reason))
    story += [entry] if entry.kind == "event" else []  # a signature's own row shows it too
    signatures = [msgspec.convert(each.detail, Statement) for each in story if each.method == "signature"]
    if not isinstance(old := detail.get("old_value"), int):
        return signatures, decisions, None
    new = next((each.seq for each in children if (each.detail or {}).get("reads") == "new"), None)
    return signatures, decisions, Values(value_read(trail, old), value_read(trail, new) if new else None)


def _children(trail: Trail, seq: int) -> list[Entry]:
    """Only the daemon's own events, reads and decisions count: a caller can give any name to a method."""
    query = (
        "SELECT entry FROM journal WHERE parent = ? AND (kind = 'event' OR entry ->> '$.detail.reads' = 'new'"
        " OR (kind = 'local' AND tool = 'glp_approve' AND status = 'ok')) ORDER BY seq"
    )
    texts = [text for each in trail.segments if each.last > seq for (text,) in each.rows(query, (seq,))]
    return [decode_entry(text) for text in texts if trail.may_see(text)]


def value_read(trail: Trail, read: int) -> Value:
    """What the read of that entry found. Its segment may be gone."""
    query = "SELECT seq, entry ->> '$.detail.value', entry FROM journal WHERE request = ? AND kind = 'outcome'"
    answers = [row for each in trail.segments if each.last > read for row in each.rows(query, (read,))]
    if not (answers or trail.holding(read)):
        return Value(read, "withheld")
    outcome, found = answers[0][:2] if answers and trail.may_see(answers[0][2]) else (0, None)
    return recorded_value(read, found, trail.payload(outcome))
