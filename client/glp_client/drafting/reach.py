"""Whether the installed service's upstream account can use a server's command and folders, and how to mend it."""

import os
import pwd
import shlex
from collections.abc import Iterator
from pathlib import Path

from glp_client.drafting.upstreams import Server
from glp_client.service.access import NOBODY, can, may_act_as
from glp_client.service.folders import PRIVATE_TO_EACH_UNIT
from glp_client.service.layout import SERVICE_PATH, UPSTREAM_ACCOUNT, uid_of
from glp_daemon.named_files import find_command


def reach_notes(server: Server) -> list[str]:
    faults = [*_command_faults(server)]
    for path in dict.fromkeys([*([Path(server.cwd)] if server.cwd else []), *server.paths()]):
        faults += _path_faults(path, str(path) in server.writable)
    return [f"upstreams.{server.name}: {fault}" for fault in faults]


def _command_faults(server: Server) -> Iterator[str]:
    remedy = "Install the server for all accounts, such as under /opt or /usr/local, and give that path as `command`."
    if (found := find_command(server.command, server.cwd or ".", server.env.get("PATH", SERVICE_PATH))) is None:
        yield f"the service will not find `{server.command}`. {remedy}"
    elif obstacle := _obstacle(Path(found), os.X_OK) or _interpreter_obstacle(Path(found)):
        yield f"the account {UPSTREAM_ACCOUNT} cannot run {found}, since {obstacle} is closed to it. {remedy}"


def _interpreter_obstacle(script: Path) -> Path | None:
    if not os.access(script, os.R_OK):
        return None
    with script.open("rb") as file:
        words = file.readline(256)[2:].split() if file.peek(2).startswith(b"#!") else []
    return _obstacle(Path(os.fsdecode(words[0])), os.X_OK) if words else None


def _path_faults(path: Path, is_written: bool) -> Iterator[str]:
    if any(path.is_relative_to(folder) for folder in PRIVATE_TO_EACH_UNIT):
        yield f"a service has temporary folders of its own, and will not see {path}. Move it, such as under /srv."
    elif (obstacle := _obstacle(path, os.R_OK)) and obstacle not in (path, path.resolve()):
        yield (
            f"the account {UPSTREAM_ACCOUNT} cannot reach {path}, since {obstacle} is closed to it."
            " Move it, such as under /srv, and change the path in the config."
        )
    elif is_written and _is_shared_ground(path):
        yield f"{path} holds more than a server's data. Give the server a folder of its own, such as under /srv."
    elif is_written and not _may(path, os.R_OK | os.W_OK | os.X_OK):
        yield (
            f"the account {UPSTREAM_ACCOUNT} cannot write in {path}. After `glp-audit install`, hand it over,"
            f" so that no change bypasses the trail: sudo chown -R {UPSTREAM_ACCOUNT}: {shlex.quote(str(path))}"
        )
    elif obstacle:
        yield (
            f"the account {UPSTREAM_ACCOUNT} cannot read {path}. After `glp-audit install`, run:"
            f" sudo setfacl -R -m u:{UPSTREAM_ACCOUNT}:rX {shlex.quote(str(path))}"
        )


def _is_shared_ground(path: Path) -> bool:
    """A home, or a top folder such as /srv: nobody must be told to hand that over whole."""
    homes = {Path(account.pw_dir) for account in pwd.getpwall() if account.pw_name != UPSTREAM_ACCOUNT}
    return len((real := path.resolve()).parts) <= 2 or real in homes or real.parent == Path("/home")


def _obstacle(path: Path, mode: int) -> Path | None:
    """The first folder on the way to `path` that the account may not enter, or else `path` if it may not use it."""
    for spelling in (path, path.resolve()):
        if closed := next((folder for folder in reversed(spelling.parents) if not _may(folder, os.X_OK)), None):
            return closed
    return None if _may(path, mode) else path


def _may(path: Path, mode: int) -> bool:
    """Until the account exists, one with no rights stands in for it."""
    uid = uid_of(UPSTREAM_ACCOUNT) or NOBODY
    if may_act_as(uid):
        return can(uid, path, mode)
    try:
        found = path.stat()
    except OSError:
        return False
    return (found.st_mode >> 6 if found.st_uid == uid else found.st_mode) & mode == mode
