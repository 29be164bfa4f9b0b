"""Plans `unwire`: takes back each step of `wire`, and keeps whatever else has changed in the file since."""

import contextlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from glp_client.hosts.backups import Backup, Step, find_backups
from glp_client.hosts.entries import Entry, entries_in, find_entries
from glp_client.hosts.files import Home, Problem, find_files, read_document
from glp_client.hosts.formats import ABSENT, Document, KeyPath, value_at, with_value, without_empty
from glp_client.hosts.plan import EntryChange, FileChange, LeftEntry, Plan
from glp_client.hosts.wiring import DIRECT_KEYS, TRANSPORT_KEYS
from glp_schema.errors import GlpError


def plan_unwire(home: Home, store: Path, hosts: Collection[str] = ()) -> Plan:
    """Covers every file of these hosts that has a backup, whichever project it is in."""
    shared_with_them = {file.target for file in find_files(home, hosts)}
    by_file: dict[Path, list[Backup]] = {}
    for backup in find_backups(store, home):
        file = backup.record.host_file
        if not hosts or file.host in hosts or file.target in shared_with_them:
            by_file.setdefault(file.target, []).append(backup)
    plan, survey = Plan(home), find_entries(home, hosts)
    failed = set()
    for target, backups in by_file.items():
        try:
            plan.changes.append(_undo_file(plan, backups))
        except (GlpError, OSError) as error:
            plan.problems.append(Problem.of(backups[0].record.host_file, error))
            failed.add(target)
    plan.problems += [problem for problem in survey.problems if problem.file.resolve() not in failed]
    undone = {
        (change.file.target, each.before.path) for change in plan.changes for each in change.entries if each.before
    }
    plan.left = [
        LeftEntry(entry, "This account has no backup of it.", "Run this as whoever wired it, or edit it by hand.")
        for entry in survey.entries
        if entry.is_shim and entry.file.resolve() not in failed and (entry.file.resolve(), entry.path) not in undone
    ]
    return plan


def _undo_file(plan: Plan, backups: list[Backup]) -> FileChange:
    file = backups[0].record.host_file
    content, document = read_document(plan.home, file)
    change = FileChange(file, content, content, [])
    for backup in backups:
        original = backup.original()
        originals = {entry.path: entry for entry in entries_in(backup.record.host_file, original.data)}
        missing = []
        for step in reversed(backup.record.steps):
            namesakes = [entry for entry in entries_in(backup.record.host_file, document.data) if _is_of(step, entry)]
            if wired := [entry for entry in namesakes if entry.is_shim]:
                was = None if step.added else originals[step.path]
                document = _undo_step(document, step, wired[-1], _original_values(wired[-1], was, original))
                change.entries.insert(0, EntryChange(wired[-1], was))
                change.after = document.encode() if document.text or backup.copy.exists() else None
            elif not namesakes and not step.added:
                missing.append(f"`{step.name}`")
        if missing:
            cause = f"It no longer has {', '.join(missing)}, so the backup is kept."
            remedy = f"Take what you need from {backup.copy}, then delete that folder."
            plan.problems.append(Problem(file.host, file.path, cause, remedy))
        else:
            change.spent.append(backup)
    return change


def _is_of(step: Step, entry: Entry) -> bool:
    # Only the name counts in a list, where an entry may have moved.
    return entry.name == step.name and entry.path[:-1] == step.path[:-1]


def _original_values(wired: Entry, was: Entry | None, original: Document) -> dict[KeyPath, Any]:
    if was is None:
        return {wired.path: ABSENT}
    # The host may have moved the command into or out of a table of its own.
    tables = {wired.path: was.path, wired.command_path[:-1]: was.command_path[:-1]}
    values = {
        (*now, key): value_at(original.data, (*then, key))
        for now, then in tables.items()
        for key in ("args", *DIRECT_KEYS, *TRANSPORT_KEYS)
        if key not in TRANSPORT_KEYS or (was.url and isinstance(value_at(original.data, (*then, key)), str))
    }
    return values | {wired.command_path: value_at(original.data, was.command_path)}


def _undo_step(document: Document, step: Step, wired: Entry, values: Mapping[KeyPath, Any]) -> Document:
    """Puts the old text back where the new text still stands. If the host has rewritten it, sets the old values."""
    wanted = document.data
    for path, value in values.items():
        wanted = with_value(wanted, path, value)
    for match in re.finditer(re.escape(step.new), document.text):
        text = document.text[: match.start()] + step.old + document.text[match.start() + len(step.new) :]
        with contextlib.suppress(GlpError):
            restored = document.with_text(text)
            if without_empty(restored.data, wired.path[:-1]) == without_empty(wanted, wired.path[:-1]):
                return restored
    return document.with_values(values)
