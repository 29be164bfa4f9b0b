"""What the regulated profile demands of the machine: separate accounts, and files that others cannot change."""

import os
import socket
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from glp_daemon.access.people import account_name, account_uid
from glp_schema.config import Config
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE

ROOT = 0
LAUNCHER_SECONDS = 60
OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH

_INSTALL = 'Set the service up with `glp-audit install`, or write profile = "personal" to try it under one account.'


def check_separation(config: Config, config_path: Path) -> None:
    """Raises one error that lists every fault. It waits for the launcher, so it is not for the event loop."""
    if config.profile != "regulated":
        return
    if (daemon := os.geteuid()) == ROOT:
        raise GlpError("profile: the regulated profile does not run as root.", _INSTALL)
    faults = [
        *account_faults(config, daemon, launcher_uid(config.launcher_socket)),
        *(f"The config can be changed by others: {fault}" for fault in ways_to_change(config_path, {ROOT})),
        *state_faults(Path(config.state_dir), daemon),
        *launcher_socket_faults(Path(config.launcher_socket), daemon),
    ]
    if faults:
        raise GlpError("\n".join(faults))


def account_faults(config: Config, daemon: int, upstream: int) -> Iterator[str]:
    if upstream in (ROOT, daemon):
        yield f"Upstreams would run as {account_name(upstream)}, which can write the journal. {_INSTALL}"
    for principal_id, principal in config.principals.items():
        if principal.account is None:
            continue
        key = f"principals.{principal_id}.account"
        uid = account_uid(principal.account, key)
        if uid in (daemon, upstream):
            whose = "the daemon" if uid == daemon else "the upstreams"
            yield f"{key}: {account_name(uid)} is the account of {whose}. Give the person an account of their own."


def state_faults(folder: Path, daemon: int) -> Iterator[str]:
    for fault in ways_to_change(folder, {ROOT, daemon}):
        yield f"state_dir: the journal can be changed by others: {fault}"
    if folder.exists() and folder.stat().st_mode & stat.S_IRWXO:
        yield f"state_dir: {folder} is open to every account. Take that right away (chmod o=)."


def launcher_socket_faults(path: Path, daemon: int) -> Iterator[str]:
    for fault in ways_to_change(path, {ROOT, daemon}):
        yield f"launcher_socket: others could start upstreams unrecorded: {fault}"


def ways_to_change(path: Path, owners: Collection[int]) -> list[str]:
    """How an account outside `owners` could write or replace `path`, each with its remedy. Links are followed."""
    return list(dict.fromkeys(_ways_to_change(path.absolute(), owners, is_last=True)))


def _ways_to_change(path: Path, owners: Collection[int], *, is_last: bool) -> Iterator[str]:
    if path != path.parent:
        yield from _ways_to_change(path.parent, owners, is_last=False)
    if not path.exists():
        return
    found = path.lstat()
    if found.st_uid not in owners:
        yield f"{path} belongs to {account_name(found.st_uid)}. Give it to {account_name(max(owners))} (chown)."
    if stat.S_ISLNK(found.st_mode):
        yield from _ways_to_change(path.parent / path.readlink(), owners, is_last=is_last)
    # In a sticky folder such as /tmp, nobody can replace what is another's.
    elif found.st_mode & OTHERS_WRITE and (is_last or not found.st_mode & stat.S_ISVTX):
        yield f"{path} is writable by its group or by all. Take that right away (chmod go-w)."


class _Answer(msgspec.Struct):
    uid: int


def launcher_uid(path: str) -> int:
    """Asked of the launcher itself, since the kernel would name systemd, which holds its socket."""
    try:
        with socket.socket(socket.AF_UNIX) as launcher, launcher.makefile("rb") as answer:
            launcher.settimeout(LAUNCHER_SECONDS)
            launcher.connect(path)
            launcher.sendall(b"{}\n")
            return msgspec.json.decode(answer.readline(100), type=_Answer).uid
    except (OSError, *UNDECODABLE) as error:
        cause = error.strerror or error if isinstance(error, OSError) else "it ended without an answer"
        raise GlpError(f"launcher_socket: no launcher answers at {path} ({cause}).", _INSTALL) from None
