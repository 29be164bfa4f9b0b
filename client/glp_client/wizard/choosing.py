"""Which of the servers in a person's hosts become upstreams."""

import re
from collections.abc import Sequence

from glp_client.drafting.upstreams import Server
from glp_client.hosts.catalogue import HOSTS
from glp_client.hosts.entries import Entry, find_entries, upstream_name
from glp_client.hosts.files import Home
from glp_client.wizard.questions import Questions
from glp_client.wizard.servers import Filler, command_line
from glp_schema.errors import GlpError, suggest

# An entry of this program only fronts other servers, and its config is converted by `import config`.
REFERENCE = "mcp-glp-audit-proxy"

_ADDRESS = re.compile(r"(?P<origin>https://[^/?#@\s]+)(?P<path>(/[^?#\s]*)?)(\?[^#\s]*)?")


def choose_servers(home: Home, wanted: Sequence[str], questions: Questions, notes: list[str]) -> list[Server]:
    """With `wanted`, those and no others. What is passed over is said in `notes`."""
    survey = find_entries(home)
    notes += [f"{each.file} was passed over: {each.cause} {each.remedy}" for each in survey.problems]
    by_name: dict[str, list[Entry]] = {}
    for entry in sorted(survey.entries, key=lambda entry: not entry.enabled):
        if not entry.is_shim:
            by_name.setdefault(upstream_name(entry.name), []).append(entry)
    for name in wanted:
        if upstream_name(name) not in by_name:
            raise GlpError(f"--server: no host in {home.folder} has a server `{name}`.", suggest(name, by_name))

    servers = []
    for name, entries in by_name.items():
        if wanted and name not in map(upstream_name, wanted):
            continue
        try:
            if server := _offer(entries, home, questions, is_wanted=bool(wanted)):
                servers.append(server)
                notes += [
                    f"upstreams.{name} is as in {entries[0].file}. The entry of that name in {other.file} differs."
                    for other in entries[1:]
                    if other.launch != entries[0].launch
                ]
        except GlpError as error:
            if wanted:
                raise GlpError(f"--server {name}: {error.cause}", error.remedy) from None
            notes.append(f"`{entries[0].name}` was left out, so calls to it are not recorded. {error}")
    return servers


def _offer(entries: list[Entry], home: Home, questions: Questions, *, is_wanted: bool) -> Server | None:
    entry = entries[0]
    if not entry.command:
        _check_remote(entry, is_wanted=is_wanted)
    if any(REFERENCE in word.replace("_", "-") for word in (entry.command or "", *entry.args)):
        raise GlpError(f"It is {REFERENCE}.", "Convert its config with `glp-audit import config FILE`.")
    hosts = ", ".join(dict.fromkeys(HOSTS[each.host].title for each in entries))
    questions.say()
    questions.say(f"{entry.name}, in {hosts}{'' if entry.enabled else ' (switched off)'}")
    questions.say(f"  {_shown_command(entry)}")
    if not (is_wanted or questions.confirm("  Put it behind glp-audit?", entry.enabled)):
        return None
    return Filler(entry, home, lambda variable: questions.hidden(f"  Value of {variable} (not shown)")).server()


def _check_remote(entry: Entry, *, is_wanted: bool) -> None:
    if not (address := _ADDRESS.fullmatch(entry.url or "")):
        raise GlpError("It has neither a command nor a plain https:// address.", "Add it to the config by hand.")
    if address["path"].rstrip("/").endswith("/sse"):
        raise GlpError("It uses the older HTTP+SSE transport.", "Give its Streamable HTTP address, often at /mcp.")
    if not (entry.headers or is_wanted):
        cause = "It has no headers, so its host may sign in through a browser, which the daemon cannot."
        raise GlpError(cause, f"If it needs no sign-in, name it with --server {upstream_name(entry.name)}.")


def _shown_command(entry: Entry) -> str:
    if not entry.command and (address := _ADDRESS.fullmatch(entry.url or "")):
        return address["origin"]  # the rest may hold a secret
    command, *args = command_line(entry)
    server = Server(entry.name, command, args, entry.env)
    return " ".join([server.command, *("***" if word in server.secret_args() else word for word in server.args)])
