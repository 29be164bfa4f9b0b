"""`glp-audit show`"""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from glp_client.cli import Commands
from glp_client.terminal import print_fields, print_json, print_table, printable

if TYPE_CHECKING:
    from glp_schema.control.payloads import Values

_STATES = {"found": "read", "not_found": "there was none", "withheld": "not kept", "unread": "could not be read"}


def register(commands: Commands) -> None:
    parser = commands.add("show", "Show one call or event in full", example="glp-audit show 42", run=run)
    parser.add_argument("seq", type=int, metavar="SEQ", help="the number of any of its entries")


def run(options: argparse.Namespace) -> int:
    import msgspec

    from glp_client.control import connect
    from glp_client.held_calls import indented
    from glp_client.rows import status_text
    from glp_client.story import fetch_story
    from glp_schema.periods import local_time

    with connect(options) as client:
        shown, values = fetch_story(client, options.seq)
    first = shown.entries[0].entry
    detail = first.get("detail", {})
    decisions = list(_decisions([each.entry for each in shown.held or shown.entries]))
    if options.json:
        further = {"values": values, "decisions": [f"{label}: {text}" for label, text in decisions]}
        print_json(msgspec.structs.asdict(shown) | {key: value for key, value in further.items() if value})
        return 0
    print_fields(
        [
            *(("Warning", each) for each in shown.warnings),
            ("Entry", shown.seq),
            ("When", local_time(shown.timestamp, shown.utc_offset)),
            ("Who", f"{shown.principal_name} ({shown.principal_id}), as {shown.role}"),
            ("Through", ", ".join(f"{key} {value}" for key, value in first.get("via", {}).items())),
            ("What", f"{shown.method} {shown.tool or shown.server or ''}".strip()),
            ("Why", shown.reason),
            ("Class", shown.record_class),
            ("Rule", shown.rule),
            ("Status", status_text(shown)),
            ("Error", shown.error),
            ("Took", shown.duration_ms and f"{shown.duration_ms:,} ms"),
            ("Part of", first.get("parent") and f"entry {first['parent']}"),
            *((key, value) for key, value in detail.items() if key not in ("approval", "old_value")),
            *decisions,
        ]
    )
    for title, payload in (("Arguments", shown.arguments), ("Result", shown.result)):
        if payload is not None:
            print(f"\n{title}\n{printable(indented(payload), keep_lines=True)}")
    if values is not None:
        _print_values(values)
    print()
    entries = ((each.entry, each.entry_hash) for each in shown.entries)
    rows = (
        (entry["seq"], entry["kind"], entry.get("method"), entry.get("status"), hashed) for entry, hashed in entries
    )
    print_table(("ENTRY", "KIND", "METHOD", "STATUS", "HASH"), rows)
    return 0


def _decisions(entries: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """The signatures and findings on a call, and what became of its approval."""
    from glp_schema.periods import local_time

    for entry in entries:
        detail, when = entry.get("detail", {}), local_time(entry["timestamp"], entry["utc_offset"])
        event = entry.get("method") if entry["kind"] == "event" else None  # a host can give its request any name
        if event == "signature":
            signed = local_time(detail["time"], detail["utc_offset"])
            yield "Signed", f"{detail['name']} ({detail['signer']}), {signed}, meaning: {detail['meaning']}"
        elif event == "call/reconciled":
            signed = f"signed by {detail['name']}, {when} (entry {detail['seq']})"
            yield "Finding", f"{detail['result']}, {signed}: {detail['reason']}"
        elif "approval" in detail and "meaning" in detail:
            comment = f": {entry['reason']}" if "reason" in entry else ""
            yield "Approval", f"{detail['meaning']} by {entry['principal']['name']}, {when}{comment}"
        elif "approval" in detail:
            yield "Approval", f"{detail['approval']['status']}, {when} (entry {entry['seq']})"


def _print_values(values: "Values") -> None:
    from glp_client.held_calls import difference_lines, visible

    print()
    sides = {"Old value": values.old, "New value": values.new}
    print_fields((title, f"{_STATES[each.state]} (entry {each.seq})") for title, each in sides.items() if each)
    known = {title: each.text or "" for title, each in sides.items() if each and each.state in ("found", "not_found")}
    if len(known) == len(sides):
        print("\nDifference")
        print("\n".join(difference_lines(*known.values())) or "(none)")
        return
    for title, text in known.items():
        if text:
            print(f"\n{title}", *map(visible, text.split("\n")), sep="\n")
