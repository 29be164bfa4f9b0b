"""Studies, legal holds, disposal and erasure."""

import argparse

from glp_client.control import ask
from glp_client.passwords import ask_signed
from glp_client.terminal import print_fields, print_json, print_table, say
from glp_schema.control import keeping as api
from glp_schema.control.base import Params
from glp_schema.control.signers import Agreement
from glp_schema.periods import day_here


def show(options: argparse.Namespace) -> int:
    retention = ask(options, api.RETENTION, Params())
    if options.json:
        print_json(retention)
        return 0
    rule = f"{retention.years_after_study} years after a study's completion, and at least {retention.min_months} months"
    studies = [
        (f"Study {each.name}", f"completed {each.completed}" if each.completed else "running")
        for each in retention.studies
    ]
    print_fields(
        [("Profile", f"{retention.profile}: {rule}"), ("Legal hold", ", ".join(retention.holds) or "none"), *studies]
    )
    print()
    _print_segments(retention.segments)
    return 0


def list_segments(options: argparse.Namespace) -> int:
    (print_json if options.json else _print_segments)(ask(options, api.RETENTION, Params()).segments)
    return 0


def begin(options: argparse.Namespace) -> int:
    study = ask(options, api.BEGIN_STUDY, api.StudyParams(study=options.study, first_segment=options.from_segment))
    say(options, study, f"Segment {study.first_segment} and all later ones are kept while {study.name} is running.")
    return 0


def complete(options: argparse.Namespace) -> int:
    study = ask_signed(options, api.COMPLETE_STUDY, api.CompleteParams(study=options.study, date=options.on))
    covered = f"the segments {study.first_segment} to {study.last_segment}, and any other whose calls carry its id"
    say(options, study, f"Signed: {study.name} was completed on {study.completed}. It keeps {covered}.")
    return 0


def hold(options: argparse.Namespace) -> int:
    placed = ask(options, api.PLACE_HOLD, api.HoldParams(name=options.name, reason=options.reason))
    say(options, placed, f"Nothing is erased or disposed of until the hold {placed.name} is released.")
    return 0


def release(options: argparse.Namespace) -> int:
    released = ask_signed(options, api.RELEASE_HOLD, api.HoldParams(name=options.name, reason=options.reason))
    say(options, released, f"Released the hold {released.name}.")
    return 0


def dispose(options: argparse.Namespace) -> int:
    removed = ask_signed(options, api.DISPOSE, api.DisposeParams(segment=options.segment, reason=options.reason))
    return _report(options, removed, f"Disposed of segment {options.segment}.")


def erase(options: argparse.Namespace) -> int:
    removed = ask_signed(options, api.ERASE, api.EraseParams(seqs=options.seqs, reason=options.reason))
    return _report(options, removed, f"Erased the bodies of the entries {', '.join(map(str, removed.erased))}.")


def waiting(agreement: Agreement) -> str:
    return f"Signed (entry {agreement.proposal}), but NOT DONE YET: a second person must run the same command."


def _report(options: argparse.Namespace, removed: api.Removed, done: str) -> int:
    is_held_up = removed.agreement.is_complete and not removed.is_off_disk
    lines = [done if removed.agreement.is_complete else waiting(removed.agreement)]
    if is_held_up:
        lines.append("The bytes are STILL ON DISK until a reader, such as `sqlite3`, lets go. See `glp-audit status`.")
    lines.append("These copies can still hold the data:" if removed.copies else "No recorded copy holds the data.")
    for copy in removed.copies:
        lines.append(f"  {copy.kind} {copy.place} {copy.made_at}{f', held by {copy.holder}' if copy.holder else ''}")
    say(options, removed, *lines)
    return int(is_held_up)


def _print_segments(segments: list[api.SegmentRow]) -> None:
    rows = (
        (
            s.number,
            s.state,
            s.first,
            s.last,
            s.began and day_here(s.began),
            s.ended and day_here(s.ended),
            s.kept_because or "may be disposed of",
        )
        for s in segments
    )
    print_table(("SEGMENT", "STATE", "FIRST", "LAST", "BEGAN", "ENDED", "KEPT BECAUSE"), rows)
