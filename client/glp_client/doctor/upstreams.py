"""Checks of the running daemon and of each upstream."""

import os
from collections.abc import Iterator
from pathlib import Path

from glp_client.control import ControlClient
from glp_client.doctor.findings import Finding, Site, needs_root, problem, quoted, warning
from glp_client.service.access import acting_as, can, may_act_as
from glp_client.service.layout import SERVICE_PATH
from glp_daemon.access.people import account_name
from glp_daemon.named_files import find_command
from glp_schema import __version__
from glp_schema.config import UpstreamConfig
from glp_schema.control.base import Params
from glp_schema.control.service import STATUS
from glp_schema.control.tools import TOOLS
from glp_schema.errors import GlpError


def check_daemon(site: Site) -> Iterator[Finding]:
    """Asks as the person who ran the command, also through sudo. Nobody else's name goes on the trail."""
    if not Path(site.config.socket).is_socket():
        yield problem(f"There is no socket at {site.config.socket}.", "Start the service, or `glp-audit serve`.")
        return
    callers = [os.geteuid(), *([int(os.environ.get("SUDO_UID", "0"))] if site.is_root else [])]
    caller = next((uid for uid in callers if any(person.uid == uid for person in site.people)), None)
    if caller is None:
        cause = "This account is no principal, so the daemon was not asked about itself and its upstreams."
        yield Finding("unchecked", cause, "Run doctor from a principal's account, with or without sudo.")
        return
    with acting_as(caller):
        client = ControlClient(site.config.socket)
    with client:
        status = client.call(STATUS, Params())
        yield from (problem(cause, "Read the daemon's log.") for cause in status.problems)
        for label, text in status.reports.items():
            if label.startswith("Alert "):
                yield warning(f"{label}: {text}", "It stands in `glp-audit status` until its cause is mended.")
        if status.version != __version__:
            remedy = f"Run `{site.layout.install_command}` from the newer one."
            yield warning(f"The daemon is release {status.version}, and this command {__version__}.", remedy)
        if {upstream.name for upstream in status.upstreams} != set(site.config.upstreams):
            yield warning("The daemon has other upstreams than the config names.", "Run `glp-audit reload`.")
        listed = client.call(TOOLS, Params())
    for cause in listed.problems:
        yield problem(cause, "An admin sees its last output in `glp-audit status`.")
    if withheld := [tool.name for tool in listed.tools if tool.state in ("changed", "new")]:
        yield warning(f"Withheld as new or changed: {', '.join(withheld)}.", "Review them with `glp-audit tools`.")


def check_upstreams(site: Site) -> Iterator[Finding]:
    if not site.local_upstreams:
        return
    if site.upstream_uid is None:
        raise GlpError("The upstreams' account does not exist yet.", "Run `sudo glp-audit install`.")
    if not may_act_as(site.upstream_uid):
        yield needs_root("what the upstreams' account can reach")
        return
    for name, upstream in site.local_upstreams.items():
        yield from _out_of_reach(site, f"upstreams.{name}", upstream, site.upstream_uid)


def command_of(site: Site, upstream: UpstreamConfig) -> str | None:
    """The program as the launcher would find it."""
    search_path = upstream.env.get("PATH", SERVICE_PATH if site.is_service else None)
    return find_command(upstream.command, upstream.cwd, search_path)


def paths_in_arguments(upstream: UpstreamConfig) -> list[Path]:
    words = (word.partition("=")[2] if word.startswith("-") else word for word in upstream.args)
    paths = (Path(upstream.cwd, word) for word in words if word)
    return [path for path in paths if os.path.isdir(path) or os.path.isfile(path)]  # noqa: PTH112, PTH113 (never raise)


def _out_of_reach(site: Site, key: str, upstream: UpstreamConfig, uid: int) -> Iterator[Finding]:
    account = account_name(uid)
    if (command := command_of(site, upstream)) is None:
        yield problem(f"{key}.command: `{upstream.command}` was not found.", "Install it, or give its full path.")
    elif not can(uid, command, os.X_OK):
        yield problem(f"{key}.command: {account} cannot run {command}.", "Install it as root, under /opt.")
    for path in dict.fromkeys([Path(upstream.cwd), *map(Path, upstream.roots), *paths_in_arguments(upstream)]):
        if not can(uid, path, os.R_OK):
            yield problem(f"{key}: {account} cannot read {path}.", "Move it under /srv or /opt, and let it be read.")
    for folder in upstream.writable:
        if not can(uid, folder, os.W_OK | os.X_OK):
            remedy = f"Create it if need be, and run `chown -R {account}: {quoted(folder)}`."
            yield problem(f"{key}.writable: {account} cannot write {folder}.", remedy)
