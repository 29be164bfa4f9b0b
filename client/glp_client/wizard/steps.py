"""The wizard's steps, in order. Nothing is written before the last."""

import argparse
import fnmatch
import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

from glp_client.drafting.draft import Draft, check_free
from glp_client.drafting.people import (
    Account,
    add_people,
    add_person,
    ensure_an_admin,
    find_account,
    parse_roles,
    printed_name,
)
from glp_client.drafting.reach import reach_notes
from glp_client.drafting.remote import RemoteServer, add_remote_upstream
from glp_client.drafting.start import new_draft
from glp_client.drafting.upstreams import Server, add_upstream
from glp_client.drafting.wired import check_none_is_lost
from glp_client.hosts.files import Home, project_folders
from glp_client.service.layout import Layout
from glp_client.terminal import print_json
from glp_client.wizard.choosing import choose_servers
from glp_client.wizard.probe import list_tools
from glp_client.wizard.questions import Questions
from glp_schema.config import ROLES
from glp_schema.config.old_values import SHIPPED
from glp_schema.control.tools import ToolRow
from glp_schema.errors import GlpError, suggest

PROFILES = ("regulated", "personal")


def run_wizard(options: argparse.Namespace) -> int:
    if not (options.yes or options.json or sys.stdin.isatty()):
        raise GlpError("There is no terminal to ask questions on.", "Give --yes to take the options and defaults.")
    questions = Questions(is_attended=not (options.yes or options.json), is_quiet=options.json)
    profile = options.profile or questions.ask("Profile (regulated, or personal to try it)", PROFILES[0], _profile)
    layout = Layout.user() if profile == "personal" else Layout.system()
    path: Path = options.output or options.file or layout.default_config
    check_free(path, options.force)

    draft = new_draft("The config of glp-audit, written by `glp-audit init`.", profile)
    account = _ask_people(draft, options, questions)
    home = _home(account, options, draft)
    check_none_is_lost(home, path)
    servers = choose_servers(home, options.server, questions, draft.notes)
    policy = draft.data["policy"] = {
        "allow": options.allow or [f"{server.name}__*" for server in servers],
        "deny": options.deny,
        "read_tools": options.read_tool,
        "write_tools": options.write_tool,
        "require_reason_for_writes": True,
    }
    tools = [] if options.no_start else _show_tools(draft, servers, account, questions)
    for server in servers:
        _add_server(draft, server, tools, questions)
    policy["require_approval_for_writes"] = options.require_approval or (
        bool(servers) and questions.confirm("Must a second person approve each write?", False)
    )
    _add_closing_notes(draft)
    secrets = draft.save(path, replace=options.force)

    if options.json:
        print_json({"output": str(path), "secrets": list(map(str, secrets)), "tools": tools, "notes": draft.notes})
    questions.say()
    for line in (f"Wrote {path}.", *(f"Put a secret in {file}." for file in secrets)):
        questions.say(line)
    for note in draft.notes:
        questions.say(f"Note: {note}")
    questions.say("Next:")
    for command in _next_commands(draft, layout, path, account):
        questions.say(f"  {command}")
    return 0


def _profile(answer: str) -> str:
    if answer.lower() not in PROFILES:
        raise GlpError(f"`{answer}` is not a profile.", suggest(answer, PROFILES))
    return answer.lower()


def _ask_people(draft: Draft, options: argparse.Namespace, questions: Questions) -> Account:
    """Gives the first person's account, whose hosts are looked at."""
    if options.account or not draft.is_regulated:
        account = find_account(options.account)
    else:
        account = questions.ask(
            "OS account of the person who uses the agents", find_account(None).pw_name, find_account
        )
    name = options.name or questions.ask("Their printed name, for the trail", printed_name(account), str)
    roles = parse_roles(options.roles) if options.roles else ["operator"] if draft.is_regulated else ROLES
    add_person(draft, account, name, roles)
    add_people(draft, options.person)

    def newcomer(answer: str) -> Account | None:
        found = find_account(answer) if answer else None
        if found and any(person["account"] == found.pw_name for person in draft.data["principals"].values()):
            raise GlpError(f"`{found.pw_name}` is listed already.")
        return found

    while draft.is_regulated and (other := questions.ask("Account of another person (Enter if none)", "", newcomer)):
        name = questions.ask("  Printed name", printed_name(other), str)
        add_person(draft, other, name, questions.ask(f"  Roles ({', '.join(ROLES)})", "operator", parse_roles))
    ensure_an_admin(draft)
    return account


def _home(account: Account, options: argparse.Namespace, draft: Draft) -> Home:
    projects = project_folders(options.project)
    if account.pw_uid == os.geteuid():
        return Home(Path.home(), projects, os.environ)
    folder = Path(account.pw_dir)
    if os.geteuid() == 0 and folder.is_dir() and folder.stat().st_uid == account.pw_uid:
        return Home(folder, projects)
    draft.notes.append(f"The hosts of {account.pw_name} were not looked at: that takes sudo, and a home of their own.")
    return Home(Path(os.devnull))


def _show_tools(draft: Draft, servers: list[Server], account: Account, questions: Questions) -> list[ToolRow]:
    if not servers:
        return []
    questions.say()
    questions.say("Asking each server for its tools...")
    policy = draft.data["policy"]
    listed = list_tools(servers, policy, account)
    for problem in listed.problems:
        for secret in (secret for server in servers for secret in server.secret_values()):
            problem = problem.replace(secret, "***")
        draft.notes.append(f"{problem} Later, `glp-audit tools` lists the tools and which count as writes.")
    for tool in listed.tools:
        questions.say(f"  {'write' if tool.write else 'read '}  {tool.name}{'' if tool.allowed else '  (denied)'}")

    def globs(answer: str) -> list[str]:
        names = [tool.name for tool in listed.tools]
        for glob in (given := re.findall(r"[^\s,;]+", answer)):
            if not fnmatch.filter(names, glob):
                raise GlpError(f"`{glob}` matches no tool.", suggest(glob, names))
        return given

    if any(tool.write for tool in listed.tools):
        policy["read_tools"] += questions.ask("Writes above that only read (names or globs; Enter if none)", "", globs)
    if listed.tools:
        policy["deny"] += questions.ask("Tools to deny (names or globs; Enter if none)", "", globs)
    return listed.tools


def _add_server(draft: Draft, server: Server, tools: list[ToolRow], questions: Questions) -> None:
    if isinstance(server, RemoteServer):
        add_remote_upstream(draft, server)
        return
    own = [tool for tool in tools if tool.server == server.name]
    _keep_old_values(draft, server, own)
    if draft.is_regulated:
        may_write = not own or any(tool.write for tool in own)
        server.writable = [
            folder
            for folder in server.folders()
            if questions.confirm(f"May {server.name} write in {folder}?", may_write)
        ]
        draft.notes += reach_notes(server)
    add_upstream(draft, server)


def _keep_old_values(draft: Draft, server: Server, tools: list[ToolRow]) -> None:
    """The tools must fit as well as the name: with a release that lacks the read, each write would be refused."""
    is_write = {tool.name.partition("__")[2]: tool.write for tool in tools}
    for name, mapping in SHIPPED.items():
        if not any(name in word for word in (server.command, *server.args)):
            continue
        if all(write in is_write and is_write.get(value.read) is False for write, value in mapping.items()):
            draft.set(f"policy.shipped_old_values.{server.name}", name)
        else:
            draft.notes.append(
                f"What {server.name} overwrites will not be recorded, as it was not seen to have the tools of a current"
                f' {name}. If it has, add `{server.name} = "{name}"` under [policy.shipped_old_values].'
            )


def _add_closing_notes(draft: Draft) -> None:
    people = draft.data["principals"].values()
    has_second_person = len(people) > 1 and any("approver" in person["roles"] for person in people)
    if draft.data["policy"]["require_approval_for_writes"] and not has_second_person:
        draft.notes.append("No second person has the role approver, so no write can go ahead. Add one.")
    if not draft.data.get("upstreams"):
        draft.notes.append('There is no upstream yet. Add [upstreams.NAME] with a `command`, and allow "NAME__*".')
    if any(draft.secrets.values()):
        draft.notes.append("The hosts' files keep their secrets until `glp-audit hosts wire` replaces those entries.")


def _next_commands(draft: Draft, layout: Layout, path: Path, account: Account) -> list[str]:
    config = "" if path == layout.default_config else f" --config {shlex.quote(str(path.absolute()))}"
    wire = layout.wire_command(account.pw_name, path.absolute())
    if draft.is_regulated:
        # Only `install` puts the command on sudo's PATH.
        program = shlex.quote(str(Path(sysconfig.get_path("scripts"), "glp-audit")))
        return [f"sudo {program} install{config}", wire]
    return [f"export GLP_AUDIT_SOCKET={shlex.quote(draft.data['socket'])}", layout.install_command + config, wire]
