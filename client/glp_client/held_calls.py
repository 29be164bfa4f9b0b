"""Held calls and changed values, as an approver reads them."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterator

import msgspec

from glp_client.terminal import print_fields, printable
from glp_schema.control.approvals import Decision, HeldCall
from glp_schema.periods import local_time, time_here
from glp_schema.shapes import UNDECODABLE

# Matching lines takes time by the square of their number.
MAX_MATCHED_LINES = 3000
CONTEXT_LINES = 3

_NOT_ASCII = re.compile("[^\x00-\x7f]")
_EFFECTS = {
    "approved": "The call can now run, once.",
    "reviewed": "It still waits for a decision.",
    "rejected": "The call will not run.",
}


def visible(text: str) -> str:
    """One line in which nothing hides: characters of no width are spelt out too."""
    return _NOT_ASCII.sub(
        lambda sign: json.dumps(sign[0])[1:-1] if unicodedata.category(sign[0]) == "Cf" else sign[0], printable(text)
    )


def as_json(held: HeldCall) -> str:
    """One line. The arguments stand as an object, with their numbers as they were sent."""
    fields = msgspec.structs.asdict(held)
    fields |= {name: msgspec.Raw(fields[name]) for name in ("arguments", "other_params") if fields[name] is not None}
    return printable(msgspec.json.encode(fields).decode())


def print_held(held: HeldCall, limit: int | None = None) -> None:
    """`limit` cuts each payload to so many characters, and says so."""
    print_fields(
        [
            ("Request", held.id),
            ("Who", f"{held.principal_name} ({held.principal_id})" + f", through {held.client}" * bool(held.client)),
            ("Tool", held.tool),
            ("Why", visible(held.reason or "(no reason given)")),
            ("Asked", f"{local_time(held.timestamp, held.utc_offset)} (entry {held.seq})"),
            ("Expires", time_here(held.expires)),
            ("Reviewed by", ", ".join(held.reviewed_by)),
        ]
    )
    old_value = "(there is none)" if held.old_value_exists is False else held.old_value
    payloads = {
        "Arguments": indented(held.arguments) if held.arguments else "(the trail does not keep them)",
        "Other parameters": held.other_params and indented(held.other_params),
        "Old value": old_value,
    }
    for title, text in payloads.items():
        if text is not None:
            print(f"\n{title}")
            for line in text[:limit].split("\n"):
                print(f"  | {visible(line)}")  # the bar keeps a payload from posing as a part of this page
            if limit is not None and len(text) > limit:
                print(f"  {len(text) - limit:,} more characters. See all with: glp-audit approvals {held.id}")
    if not held.is_exact:
        print(
            "\nThis is only what the trail keeps. Approvers see the exact call; after a restart of the daemon, "
            "the requester may have to repeat it first."
        )
    print()


def decided_text(decision: Decision) -> str:
    signed = " and signed" * decision.is_signed
    return f"{decision.meaning.capitalize()}{signed} (entry {decision.seq}). {_EFFECTS[decision.meaning]}"


def indented(payload: str) -> str:
    try:
        return msgspec.json.format(payload)
    except UNDECODABLE:  # such as a lone surrogate, which is shown as it is stored
        return payload


def difference_lines(old: str, new: str) -> Iterator[str]:
    """A unified difference, from which the equal start and end are taken first."""
    before, after = (text.split("\n") if text else [] for text in (old, new))
    start = max(_equal_lines(before, after) - CONTEXT_LINES, 0)
    before, after = before[start:], after[start:]
    if (end := _equal_lines(before[::-1], after[::-1]) - 2 * CONTEXT_LINES) > 0:
        before, after = before[:-end], after[:-end]
    if max(len(before), len(after)) > MAX_MATCHED_LINES:
        groups = [[("replace", 0, len(before), 0, len(after))]]
    else:
        groups = list(difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT_LINES))
    for group in groups:
        yield f"@@ line {start + group[0][1] + 1}"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from (f"{' ' if tag == 'equal' else '-'} {visible(line)}" for line in before[old_from:old_to])
            if tag != "equal":
                yield from (f"+ {visible(line)}" for line in after[new_from:new_to])


def _equal_lines(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))
