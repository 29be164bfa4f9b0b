"""Looks for ways around the trail: what an operator, and so an agent with a shell, could do unrecorded."""

import grp
import os
import pwd
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from glp_client.doctor.findings import Finding, Person, Site, from_fault, needs_root, problem, quoted, warning
from glp_client.doctor.upstreams import command_of, paths_in_arguments
from glp_client.hosts.backups import backup_folder, find_backups
from glp_client.hosts.entries import Entry, find_entries, opened_projects
from glp_client.hosts.files import Home
from glp_client.service.access import NOBODY, acting_as, groups_of, may_act_as
from glp_daemon.access.people import account_name
from glp_daemon.separation import ROOT, account_faults
from glp_schema.errors import GlpError
from glp_schema.wire import DEFAULT_SOCKET, SOCKET_VARIABLE

# Each of these is as good as root.
POWERFUL_GROUPS = ("root", "sudo", "wheel", "admin", "docker", "lxd", "incus-admin", "libvirt", "disk")
MAX_FILES_SEARCHED = 200_000


def check_accounts(site: Site) -> Iterator[Finding]:
    yield from site.missing_accounts
    if not site.is_regulated:
        cause = "In the personal profile an agent with a shell can change the journal and go around the daemon."
        yield warning(cause, "For study data, use the regulated profile.")
        return
    if site.daemon_uid is None or site.upstream_uid is None:
        yield problem("The service's accounts do not exist yet.", "Run `sudo glp-audit install`.")
        return
    state = Path(site.config.state_dir)
    dangers = {group.gr_gid: "can become root" for name in POWERFUL_GROUPS if (group := _group(name))}
    dangers[groups_of(site.daemon_uid)[0]] = "can read the upstreams' secrets"
    if state.exists() and state.stat().st_gid not in dangers:
        dangers[state.stat().st_gid] = "can read the whole journal unrecorded, and halt recording with a lock"
    dangers.pop(NOBODY, None)
    for person in (*site.operators, Person("the upstreams' account", site.upstream_uid, runs_agents=True)):
        if person.uid == ROOT:
            yield problem(f"{person.id} runs agents as root.", "Take the role `operator` from that account.")
            continue
        for gid in sorted(dangers.keys() & set(groups_of(person.uid))):
            name = grp.getgrgid(gid).gr_name
            remedy = f"Run `gpasswd -d {account_name(person.uid)} {name}`, and use another account for that work."
            yield problem(f"Through the group {name}, {person.id} {dangers[gid]}.", remedy)
    # Last, since it stops at a missing account.
    yield from map(from_fault, account_faults(site.config, site.daemon_uid, site.upstream_uid))


def _group(name: str) -> grp.struct_group | None:
    try:
        return grp.getgrnam(name)
    except KeyError:
        return None


def check_folders(site: Site) -> Iterator[Finding]:
    """An upstream's data, and also its code: whoever can change that acts under the upstreams' account."""
    if not site.is_regulated:
        return
    places: dict[Path, str] = {}
    for name, upstream in site.local_upstreams.items():
        named = [*upstream.writable, *upstream.roots, *paths_in_arguments(upstream), command_of(site, upstream)]
        places |= {Path(place): name for place in named if place}
    for person in _within_reach(site):
        for place, name in places.items():
            with acting_as(person.uid):
                finding = _write_access(place, person, name, site)
            if finding:
                yield finding
    if len(_within_reach(site)) < len(site.operators):
        yield needs_root("what other operators can write")


def _write_access(place: Path, person: Person, upstream: str, site: Site) -> Finding | None:
    owner = account_name(site.upstream_uid or ROOT)
    for child in dict.fromkeys([place, *place.parents, *_real(place).parents]):
        if child != child.parent and _can_replace(child):
            cause = f"{person.id} can write {child.parent}, and so replace {place} of the upstream {upstream}."
            return problem(cause, "Move it below a folder that is root's, such as /srv or /opt.")
    for count, path in enumerate(_tree(place)):
        if _can_write(path):
            remedy = f"Give {quoted(place)} to {owner} (data) or root (code) with `chown -R`, then `chmod -R go-w` it."
            return problem(f"{person.id} can change {path} without going through the upstream {upstream}.", remedy)
        if count == MAX_FILES_SEARCHED:
            remedy = f"As {person.id}, run `find {quoted(place)} -writable`."
            return Finding("unchecked", f"Only the first {count:,} files of {place} were looked at.", remedy)
    return None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _tree(top: Path) -> Iterator[Path]:
    yield top
    for folder, folders, files in os.walk(top):
        yield from (Path(folder, name) for name in (*folders, *files))


def _is_own(path: Path) -> bool:
    try:
        return path.lstat().st_uid == os.geteuid()
    except OSError:
        return False


def _can_write(path: Path) -> bool:
    # An owner can give themselves the right.
    return os.access(path, os.W_OK, effective_ids=True) or _is_own(path)


def _can_replace(path: Path) -> bool:
    if _is_own(path.parent):
        return True
    # In a sticky folder such as /tmp, only what is one's own.
    return _can_write(path.parent) and (not path.parent.stat().st_mode & 0o1000 or _is_own(path))


def check_hosts(site: Site) -> Iterator[Finding]:
    for person in _within_reach(site):
        if (home := _home(person, site)) is None:
            continue
        home = replace(home, projects=[*home.projects, *opened_projects(home)])
        survey = find_entries(home)
        for entry in survey.entries:
            if entry.enabled:
                yield from _entry_findings(entry, home, person, site)
        for unread in survey.problems:
            yield Finding("unchecked", f"{unread.file}: {unread.cause}", unread.remedy)
        yield from _exposed_backups(home, person)
    if len(_within_reach(site)) < len(site.operators):
        yield needs_root("other operators' hosts")


def _home(person: Person, site: Site) -> Home | None:
    if person.uid == os.geteuid():
        return Home(Path.home(), site.projects, os.environ)
    try:
        return Home(Path(pwd.getpwuid(person.uid).pw_dir), site.projects)
    except KeyError:
        return None


def _exposed_backups(home: Home, person: Person) -> list[Finding]:
    remedy = "Replace those keys with new ones that only the service has, then delete the folder."
    try:
        with home.as_owner():
            exposed = [backup.folder for backup in find_backups(backup_folder(home), home) if backup.is_exposed]
    except (GlpError, OSError) as error:  # one person's files must not keep the next one's from being looked at
        return [Finding("unchecked", f"{person.id}'s backups: {error}", f"Look through {backup_folder(home)}.")]
    return [
        warning(f"{person.id} can read {folder}, a backup with the old entries and any keys in them.", remedy)
        for folder in exposed
    ]


def _entry_findings(entry: Entry, home: Home, person: Person, site: Site) -> Iterator[Finding]:
    where = f"{person.id}: `{entry.name}` in {entry.file}"
    wire = site.layout.wire_command(account_name(person.uid), site.config_path)
    if projects := [each for each in home.projects if each != home.folder and entry.file.is_relative_to(each)]:
        wire += f" --project {quoted(max(projects))}"  # the innermost
    if not entry.is_shim:
        remedy = f"Make it an upstream and run `{wire}`, or remove the entry."
        yield problem(f"{where} reaches its server directly, so its calls are not recorded.", remedy)
        return
    socket = entry.option("--socket") or entry.env.get(SOCKET_VARIABLE)
    remedy = f"Have whoever wired it run `glp-audit hosts unwire`, then run `{wire}`."
    if _real(Path(socket or DEFAULT_SOCKET)) != _real(Path(site.config.socket)):
        yield problem(f"{where} goes to {socket or DEFAULT_SOCKET}, so its calls are not on this trail.", remedy)
    elif not shutil.which(entry.command or ""):
        yield problem(f"{where} starts {entry.command}, which is missing.", remedy)
    elif entry.upstream not in (None, *site.config.upstreams):
        yield warning(f"{where} asks for `{entry.upstream}`, which is no upstream.", "Add that, or remove the entry.")


def _within_reach(site: Site) -> list[Person]:
    return [person for person in site.operators if may_act_as(person.uid)]
