"""Plans `wire`: swaps direct entries for shim entries, and adds a merged entry where asked."""

import bisect
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from glp_client.hosts.backups import Backup, Record, Step
from glp_client.hosts.catalogue import HOSTS
from glp_client.hosts.entries import URL_KEYS, Entry, entries_in, find_entries, upstream_name
from glp_client.hosts.files import Home, HostFile, Problem, file_for_new_entry, find_files, is_in_use, read_document
from glp_client.hosts.formats import ABSENT, Document, KeyPath, value_at
from glp_client.hosts.plan import EntryChange, FileChange, LeftEntry, Plan
from glp_schema.errors import GlpError

# Hosts put this name before each tool's, and some allow 64 characters for both or no `_` in it.
MERGED_NAME = "glp-audit"

# What says how to reach a server and log in to it. An entry's other keys, such as permissions, stay.
TRANSPORT_KEYS = ("type", "transport", "transportType")
DIRECT_KEYS = (
    *URL_KEYS,
    *("cwd", "env", "envFile", "env_vars", "tcp"),
    *("headers", "headersHelper", "http_headers", "env_http_headers", "requestOptions"),
    *("apiKey", "auth", "bearer_token", "bearer_token_env_var", "oauth", "oauth_resource", "scopes"),
    *("authProviderType", "targetAudience", "targetServiceAccount"),
)


@dataclass(frozen=True)
class Wiring:
    shim: Path
    socket: Path
    upstreams: Collection[str]  # those that the daemon has
    renames: Mapping[str, str] = field(default_factory=dict)  # entry -> upstream, where their names differ

    def args(self, upstream: str | None = None) -> list[str]:
        return ["--socket", str(self.socket), *(["--upstream", upstream] if upstream else [])]


class _Draft:
    """One file's changes so far."""

    def __init__(self, home: Home, file: HostFile) -> None:
        self.file = file
        self.before, self.document = read_document(home, file)
        self.changes: list[EntryChange] = []
        self.steps: list[Step] = []

    def entries(self) -> list[Entry]:
        return entries_in(self.file, self.document.data)

    def change(self, path: KeyPath, before: Entry | None, values: Mapping[KeyPath, Any]) -> None:
        edited = self.document.with_values(values)
        old, new = _differing_stretch(self.document, edited)
        self.document = edited
        after = next(entry for entry in self.entries() if entry.path == path)
        self.changes.append(EntryChange(before, after))
        self.steps.append(Step(after.name, path, before is None, old, new))

    def finish(self, home: Home) -> FileChange:
        file = self.file
        # A key can stand in an argument or an address as well as in `env`.
        holds_secrets = any(
            old.env or old.args or old.url or " " in (old.command or "")
            for each in self.changes
            if (old := each.before)
        )
        record = Record(str(home.folder.resolve()), file.host, str(file.path), file.places, self.steps, holds_secrets)
        return FileChange(file, self.before, self.document.encode(), self.changes, record)


def plan_wire(
    home: Home, wiring: Wiring, hosts: Collection[str] = (), *, add: bool = False, backups: Sequence[Backup] = ()
) -> Plan:
    """With `add`, each named host, or else each in use, gets a merged entry if it has no shim entry."""
    plan = Plan(home)
    drafts: dict[Path, _Draft] = {}
    for file in find_files(home, hosts):
        try:
            drafts[file.target] = _Draft(home, file)
        except (GlpError, OSError) as error:
            plan.problems.append(Problem.of(file, error))
    # A namesake counts in whichever host it is, and also once it is wired.
    direct = [entry for entry in find_entries(home).entries if not entry.is_shim]
    direct += [entry for backup in backups for entry in backup.swapped_entries()]
    for draft in drafts.values():
        for entry in draft.entries():
            try:
                _refuse_namesakes(entry, direct, wiring)
                _swap(draft, entry, wiring)
            except GlpError as error:
                plan.left.append(LeftEntry(entry, error.cause, error.remedy))
    for host in (hosts or HOSTS) if add else ():
        if hosts or is_in_use(home, host):
            _add_merged(plan, drafts, host, wiring)
    plan.changes = [draft.finish(home) for draft in drafts.values() if draft.steps]
    return plan


def _refuse_namesakes(entry: Entry, direct: list[Entry], wiring: Wiring) -> None:
    """Two servers under one name would both be wired to one upstream, and one's work would reach the other's data."""
    name = upstream_name(entry.name)
    if entry.is_shim or entry.name in wiring.renames or name not in wiring.upstreams:
        return
    namesakes = (each for each in direct if upstream_name(each.name) == name and each.name not in wiring.renames)
    if other := next((each for each in namesakes if each.launch != entry.launch), None):
        raise GlpError(
            f"`{other.name}` in {other.file} starts something else, or did before it was wired,"
            f" and both would become the upstream `{name}`.",
            f"If they are one server, add --upstream {shlex.quote(f'{entry.name}={name}')}."
            " If not, give one of them another name.",
        )


def _swap(draft: _Draft, entry: Entry, wiring: Wiring) -> None:
    if entry.is_shim:
        return
    if not entry.command and not entry.url:
        raise GlpError(
            "The file gives it no command or address to swap. An extension or a hub may provide it.",
            "Remove it from the host, add the server as an upstream, and run `glp-audit hosts wire --add`.",
        )
    upstream = wiring.renames.get(entry.name) or upstream_name(entry.name)
    if upstream not in wiring.upstreams:
        raise GlpError(
            f"The daemon has no upstream `{upstream}`.",
            "Add one to its config, reload and wire again; or name another with --upstream ENTRY=NAME; "
            "or remove the entry.",
        )
    launch = entry.command_path[:-1]
    values: dict[KeyPath, Any] = {entry.command_path: str(wiring.shim), (*launch, "args"): wiring.args(upstream)}
    for table in (launch, entry.path):
        values |= {(*table, key): ABSENT for key in DIRECT_KEYS}
        for key in TRANSPORT_KEYS if entry.url else ():
            if isinstance(value_at(draft.document.data, (*table, key)), str):
                values[*table, key] = "stdio"
    draft.change(entry.path, entry, values)


def _add_merged(plan: Plan, drafts: dict[Path, _Draft], host: str, wiring: Wiring) -> None:
    file = file_for_new_entry(plan.home, host)
    user_wide = find_files(replace(plan.home, projects=()), [host])
    if any(each.target not in drafts for each in user_wide):
        return  # already among the problems
    if any(entry.is_shim and not entry.project for each in user_wide for entry in drafts[each.target].entries()):
        return
    path = (*file.places[0], MERGED_NAME)
    settings = {"command": str(wiring.shim), "args": wiring.args()}
    try:
        draft = drafts.setdefault(file.target, _Draft(plan.home, file))
        if value_at(draft.document.data, path) is not ABSENT:
            raise GlpError(f"Another server is called `{MERGED_NAME}` there.", "Rename or remove it.")
        draft.change(path, None, {path: {"type": "stdio", **settings} if HOSTS[host].names_type else settings})
    except (GlpError, OSError) as error:
        plan.problems.append(Problem.of(file, error))


def _differing_stretch(before: Document, after: Document) -> tuple[str, str]:
    start = _shared_start(before.text, after.text)
    old, new = before.text[start:], after.text[start:]
    shared_end = _shared_start(old[::-1], new[::-1])
    return old[: len(old) - shared_end], new[: len(new) - shared_end]


def _shared_start(one: str, other: str) -> int:
    return bisect.bisect(range(len(one)), False, key=lambda last: not other.startswith(one[: last + 1]))
