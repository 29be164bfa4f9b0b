"""What `glp-audit hosts` does with its options."""

import argparse
import os
import pwd
import shutil
import sys
import sysconfig
from pathlib import Path

from glp_client.control import ask
from glp_client.hello import socket_path
from glp_client.hosts import report
from glp_client.hosts.backups import backup_folder, find_backups
from glp_client.hosts.entries import SHIM, find_entries
from glp_client.hosts.files import Home, Problem, project_folders
from glp_client.hosts.plan import Plan, carry_out
from glp_client.hosts.unwiring import plan_unwire
from glp_client.hosts.wiring import Wiring, plan_wire
from glp_client.service.layout import Layout
from glp_client.terminal import print_json, print_table, printable
from glp_daemon.config_file import read_config
from glp_schema.control.base import Params
from glp_schema.control.service import STATUS
from glp_schema.errors import GlpError, suggest


def list_entries(options: argparse.Namespace) -> int:
    survey = find_entries(_home(options), options.host)
    if options.json:
        print_json([report.entry_json(entry) for entry in survey.entries])
    elif survey.entries:
        print_table(("HOST", "ENTRY", "ROUTE", "REACHES", "FILE"), map(report.entry_row, survey.entries))
    elif not survey.problems:
        print("No host has an MCP server here. To connect one, run `glp-audit hosts wire --add --host HOST`.")
    return _status(survey.problems)


def wire(options: argparse.Namespace) -> int:
    home = _home(options)
    plan = plan_wire(home, _wiring(options, home), options.host, add=options.add, backups=find_backups(_store(), home))
    done = _show_and_carry_out(plan, options)
    if options.json:
        print_json(report.plan_json(plan))
        return _status(plan.problems)
    if not plan.changes and not plan.problems and not options.add:
        print("With --add, a host that has no shim entry gets one for all upstreams.")
    report.print_left(plan, "Still direct, so calls to these are NOT recorded:")
    if done:
        report.print_backups(plan)
    return _status(plan.problems)


def unwire(options: argparse.Namespace) -> int:
    plan = plan_unwire(_home(options), _store(), options.host)
    done = _show_and_carry_out(plan, options)
    if options.json:
        print_json(report.plan_json(plan))
        return _status(plan.problems)
    if done and any(each.after for change in plan.changes for each in change.entries):
        print("Calls to the restored entries are no longer recorded.")
    report.print_left(plan, "Still through the shim:")
    return _status(plan.problems)


def _show_and_carry_out(plan: Plan, options: argparse.Namespace) -> bool:
    """Whether any file was changed."""
    say = (lambda _: None) if options.json else print
    if not options.json:
        report.print_changes(plan)
    if not any(change.entries for change in plan.changes):
        say("Nothing to change.")
    elif options.dry_run:
        say("\nNothing was changed: this is a dry run.")
    elif not (options.yes or options.json) and sys.stdin.isatty():
        print("\nMake these changes? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise GlpError("Nothing was changed.")
    if options.dry_run:
        return False
    carry_out(plan, _store())
    if changed := sum(bool(change.entries) for change in plan.changes):
        say(f"\nChanged {changed} file{'s' * (changed > 1)}. Restart each host for it to take effect.")
    return bool(changed)


def _status(problems: list[Problem]) -> int:
    for problem in problems:
        print(printable(f"glp-audit: {problem.file}: {problem.cause} {problem.remedy}"), file=sys.stderr)
    return 1 if problems else 0


def _store() -> Path:
    """Always that of whoever runs the command, so root's backups are out of the agent's reach."""
    if os.geteuid() == 0 and Path.home().exists() and Path.home().stat().st_uid != 0:  # sudo kept the caller's HOME
        return backup_folder(Home(Path(pwd.getpwuid(0).pw_dir)))
    return backup_folder(Home(Path.home(), environ=os.environ))


def _home(options: argparse.Namespace) -> Home:
    projects = project_folders(options.project)
    if not options.user:
        return Home(Path.home(), projects or [Path.cwd()], os.environ)
    try:
        account = pwd.getpwnam(options.user)
    except KeyError:
        raise GlpError(f"--user: there is no account `{options.user}`.", "Give the person's login name.") from None
    if os.geteuid() not in (0, account.pw_uid):
        raise GlpError("--user: only root can work on another account's hosts.", "Run it with sudo.")
    folder = Path(account.pw_dir)
    if not folder.is_dir() or folder.stat().st_uid != account.pw_uid:
        raise GlpError(f"--user: `{options.user}` does not own a home folder {folder}.", "Name a person's account.")
    return Home(folder, projects)


def _wiring(options: argparse.Namespace, home: Home) -> Wiring:
    socket = options.socket
    if options.config:
        config = read_config(Path(options.config))
        socket, upstreams = socket or config.socket, list(config.upstreams)
    else:
        socket, upstreams = socket_path(socket), _upstreams_of_daemon(options)
    renames = _renames(options.upstream, upstreams, [entry.name for entry in find_entries(home, options.host).entries])
    return Wiring(_shim(home), Path(socket).absolute(), upstreams, renames)


def _upstreams_of_daemon(options: argparse.Namespace) -> list[str]:
    try:
        return [upstream.name for upstream in ask(options, STATUS, Params()).upstreams]
    except GlpError as error:
        raise GlpError(str(error), "To wire without asking the daemon, give --config FILE.") from None


def _renames(pairs: list[str], upstreams: list[str], entry_names: list[str]) -> dict[str, str]:
    renames = {}
    for pair in pairs:
        entry, equals, upstream = pair.rpartition("=")
        if not equals:
            raise GlpError(f"--upstream: `{pair}` has no `=`.", "Write ENTRY=NAME, such as filesystem=fs.")
        if entry not in entry_names:
            raise GlpError(f"--upstream: no host has an entry `{entry}`.", suggest(entry, entry_names))
        if upstream not in upstreams:
            raise GlpError(f"--upstream: the daemon has no upstream `{upstream}`.", suggest(upstream, upstreams))
        renames[entry] = upstream
    return renames


def _shim(home: Home) -> Path:
    """The one installed with this command. Hosts started from a desktop do not have the shell's PATH."""
    folders = os.pathsep.join([str(Path(sys.argv[0]).absolute().parent), sysconfig.get_path("scripts")])
    shim = shutil.which(SHIM, path=folders)
    with home.as_owner():
        if not shim or not os.access(shim, os.X_OK, effective_ids=True):
            raise GlpError(
                f"The owner of {home.folder} cannot run {shim or SHIM}.",
                "Install glp-audit where every account can read it, such as under /opt.",
            )
    # The link that `install` made follows upgrades, after which this release's folder may be deleted.
    links = (layout.local / "bin" / SHIM for layout in (Layout.system(), Layout.user()))
    return next((link for link in links if os.path.realpath(link) == os.path.realpath(shim)), Path(shim))
