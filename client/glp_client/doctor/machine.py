"""Checks of the service and the machine under it."""

import os
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from glp_client.doctor.findings import Finding, Site, from_fault, needs_root, problem, quoted, warning
from glp_client.service.access import can, may_act_as
from glp_client.service.files import differing
from glp_client.service.layout import READER_GROUP, SERVICE
from glp_client.service.needs import Need, settings_with
from glp_client.service.plan import Plan
from glp_client.service.release import REINSTALL, code_faults
from glp_client.service.systemctl import is_active, log_command, run
from glp_daemon.access.people import account_name
from glp_daemon.config_file import inline_secrets
from glp_daemon.journal.files import StateFolder
from glp_daemon.separation import OTHERS_WRITE, ROOT, launcher_socket_faults, state_faults, ways_to_change
from glp_daemon.upgrade import BACKUPS
from glp_schema.errors import GlpError

# SQLite's locks and shared memory do not hold across a network.
NETWORK_FILESYSTEMS = ("nfs", "cifs", "smb", "9p", "fuse.", "ceph", "vboxsf")
VOLATILE_FILESYSTEMS = ("tmpfs", "ramfs")


def check_service(site: Site) -> Iterator[Finding]:
    layout, install = site.layout, f"Run `{site.layout.install_command} --config {quoted(site.config_path)}`."
    if not site.is_service:
        yield warning("No service is installed for this config, so nothing starts the daemon at boot.", install)
        return
    for unit, target in layout.units.items():
        if target is not None and not is_active(layout, unit):
            start = f"systemctl {'--user ' * layout.is_user}start {unit}"
            yield problem(f"{unit} is not running.", f"Read `{' '.join(log_command(layout))}`, then run `{start}`.")
    plan = Plan.make(layout, site.config, site.config_path)
    if stale := differing(plan.files):
        yield problem(f"Out of date for this config and release: {', '.join(map(str, stale))}.", install)
    elif (site.is_root or layout.is_user) and is_active(layout, SERVICE) and not plan.is_running():
        yield problem("The daemon still runs as it was installed before.", install)
    if site.is_regulated:
        yield from (problem(f"The service's code: {fault}", REINSTALL) for fault in islice(code_faults(), 1))


def check_modes(site: Site) -> Iterator[Finding]:
    if not site.is_regulated or site.daemon_uid is None:
        return
    config, state = site.config, StateFolder(Path(site.config.state_dir))
    faults = [
        *(f"The config can be changed by others: {fault}" for fault in ways_to_change(site.config_path, {ROOT})),
        *(f"socket: it can be replaced: {way}" for way in ways_to_change(Path(config.socket).parent, _owners(site))),
        *state_faults(state.path, site.daemon_uid),
        *launcher_socket_faults(Path(config.launcher_socket), site.daemon_uid),
    ]
    yield from map(from_fault, faults)
    if not site.is_root:
        yield needs_root("the files in the state folder, and the secrets")
        return
    yield from _state_files(site, state)
    for key, secret in settings_with(config, Need.DAEMON_SECRET):
        if not can(site.daemon_uid, secret, os.R_OK):
            yield problem(f"{key}: the daemon cannot read {secret}.", "Run `sudo glp-audit install`.")
        if readers := [person.id for person in site.operators if can(person.uid, secret, os.R_OK)]:
            cause = f"{key}: {', '.join(readers)} can read {secret}, and use it unrecorded."
            yield problem(cause, "Make it root:glp-audit with mode 640, and replace the secret.")
    readers = [person.id for person in site.operators if can(person.uid, site.config_path, os.R_OK)]
    for name, upstream in config.upstreams.items():
        # A shell's `TOKEN=$TOKEN` only names one.
        if readers and any(not re.match(r'"?\$[A-Z_{]', secret) for secret in inline_secrets(upstream)):
            cause = f"upstreams.{name}: {', '.join(readers)} can read a secret in the config, and use it unrecorded."
            yield problem(cause, "Replace the secret, and keep the new one in a file that is named under `secrets`.")


def _owners(site: Site) -> set[int]:
    return {ROOT, site.daemon_uid or ROOT}


def _state_files(site: Site, state: StateFolder) -> Iterator[Finding]:
    for path in sorted(state.path.glob("journal*")):
        found = path.stat()
        if found.st_uid != site.daemon_uid or found.st_mode & OTHERS_WRITE:
            owner = account_name(site.daemon_uid or ROOT)
            remedy = f"Run `chown {owner} {quoted(path)}` and `chmod 640 {quoted(path)}`, then `glp-audit verify`."
            yield problem(f"{path} is not the daemon's alone to write.", remedy)
        elif found.st_gid != state.path.stat().st_gid:
            yield warning(f"QA's sqlite3 cannot read {path}.", f"Run `chgrp {READER_GROUP} {quoted(path)}`.")
    if state.private.exists() and state.private.stat().st_mode & 0o077:
        yield problem(f"{state.private} holds keys and is open to others.", f"Run `chmod 700 {quoted(state.private)}`.")


def check_clock(site: Site) -> Iterator[Finding]:
    try:
        synchronised = run("timedatectl", "show", "--value", "--property=NTPSynchronized")
    except GlpError:
        yield Finding("unchecked", "timedatectl does not answer.", "See to it yourself that the clock follows NTP.")
        return
    if synchronised != "yes":
        remedy = "Run `timedatectl set-ntp true`. On an offline PC, name the lab's time server in timesyncd.conf."
        level = problem if site.config.require_ntp else warning
        yield level("The clock is not synchronised, so the trail's times can drift.", remedy)


def check_disk(site: Site) -> Iterator[Finding]:
    state = Path(site.config.state_dir)
    existing = next(path for path in (state, *state.parents) if os.access(path, os.F_OK))
    if (free := shutil.disk_usage(existing).free // 2**20) < site.config.checks.min_free_megabytes:
        yield problem(f"Only {free:,} MB are free for {state}. When none are, calls stop.", "Free some space.")
    kind = run("findmnt", "--noheadings", "--output=FSTYPE", "--target", existing).splitlines()[-1]
    if kind.startswith(NETWORK_FILESYSTEMS + VOLATILE_FILESYSTEMS):
        yield problem(f"{state} is on {kind}, which can lose entries.", "Move the state folder to a local disk.")
    if site.daemon_uid is not None and may_act_as(site.daemon_uid):
        for key, folder in (*settings_with(site.config, Need.DAEMON_FOLDER), *settings_with(site.config, Need.SHARE)):
            is_made_at_start = key == "state_dir" and not site.is_regulated
            if not can(site.daemon_uid, existing if is_made_at_start else folder, os.W_OK):
                remedy = f"Create or mount it, and let {account_name(site.daemon_uid)} write there."
                yield problem(f"{key}: the daemon cannot write {folder}.", remedy)
    for backup in sorted(state.glob(f"{BACKUPS}/*")) if os.access(state, os.R_OK) else ():
        cause = f"{backup} is a copy from before an upgrade. It takes space, and erasures do not reach it."
        yield warning(cause, "Once `glp-audit verify` passes, archive or delete it.")
