"""Turns a host's entry into a server that the daemon can start, with the host's variables filled in."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from glp_client.drafting.remote import RemoteServer
from glp_client.drafting.upstreams import Server
from glp_client.hosts.entries import Entry, upstream_name
from glp_client.hosts.files import Home, read_content
from glp_client.service.layout import SERVICE_PATH
from glp_schema.errors import GlpError

_VARIABLE = re.compile(
    r"\$\{\{\s*(?P<secret>[^{}]+?)\s*\}\}|\$\{(?:env:)?(?P<name>[^{}]+?)(?::-(?P<default>[^{}]*))?\}"
)
_WHOLE_VALUE = re.compile(r"\A\$([A-Z_][A-Z0-9_]*)\Z")


class Filler:
    """Fills in one entry. `ask` gives the value of a variable that only the host knows, if someone can say it."""

    def __init__(self, entry: Entry, home: Home, ask: Callable[[str], str | None]) -> None:
        self._entry, self._home, self._ask = entry, home, ask
        project = entry.project or next((str(each) for each in home.projects if entry.file.is_relative_to(each)), None)
        self._project = project
        self._known = {**home.environ, "HOME": str(home.folder), "userHome": str(home.folder)}
        self._known |= {"/": "/", "pathSeparator": "/", "extensionPath": str(entry.file.parent)}
        self._known |= dict.fromkeys(("workspaceFolder", "workspaceRoot"), project) if project else {}
        self.typed: list[str] = []  # values that a person typed, unseen

    def server(self) -> Server:
        entry = self._entry
        if not entry.command:
            url, headers = self._fill(entry.url or ""), {name: self._fill(text) for name, text in entry.headers.items()}
            remote = RemoteServer(upstream_name(entry.name), "", [], {}, hidden=self.typed, url=url, headers=headers)
            remote.check_address()
            return remote
        env = self._env_file() | {
            name: self._fill(_WHOLE_VALUE.sub(r"${\1}", text)) for name, text in entry.env.items()
        }
        cwd = self._place(entry.cwd) if entry.cwd else self._project
        command, *args = map(self._fill, command_line(entry))
        server = Server(upstream_name(entry.name), command, args, env, cwd, hidden=self.typed)
        self._locate_command(server)
        return server

    def _locate_command(self, server: Server) -> None:
        """A service has not the person's PATH, neither to find the command nor for the command to find `node`."""
        if "/" not in server.command:
            theirs = [self._home.environ.get("PATH", SERVICE_PATH), str(self._home.folder / ".local/bin")]
            with self._home.as_owner():
                found = shutil.which(server.command, path=server.env.get("PATH") or os.pathsep.join(theirs))
            server.command = str(Path(found).absolute()) if found else server.command
        command = Path(server.command)
        if str(command.parent) not in SERVICE_PATH.split(":") and (command.parent / "node").is_file():
            server.env.setdefault("PATH", f"{command.parent}:{SERVICE_PATH}")

    def _env_file(self) -> dict[str, str]:
        if not self._entry.env_file:
            return {}
        path = Path(self._place(self._entry.env_file))
        try:
            if (content := read_content(self._home, path)) is None:
                raise GlpError(f"Its envFile {path} does not exist.", "Correct the entry.")
            lines = (
                re.fullmatch(r"\s*(?:export\s+)?(\w+)\s*=(.*)", line)
                for line in content.decode("utf-8-sig").splitlines()
            )
            return {line[1]: _env_value(line[2].strip()) for line in lines if line}
        except (OSError, ValueError):
            raise GlpError(f"Its envFile {path} cannot be read.", "Make it UTF-8 lines of NAME=value.") from None

    def _place(self, path: str) -> str:
        return os.path.normpath(Path(self._project or self._home.folder, self._fill(path)))

    def _fill(self, text: str) -> str:
        return _VARIABLE.sub(self._value, re.sub(r"\A~(?=/|\Z)", "${userHome}", text))

    def _value(self, variable: re.Match[str]) -> str:
        name = variable["secret"] or variable["name"]
        if variable["default"] is not None:
            return self._known.get(name) or variable["default"]
        if name not in self._known:
            if (typed := self._ask(variable[0])) is None:
                remedy = "Run `glp-audit init` on a terminal to type it, or add the upstream to the config by hand."
                raise GlpError(f"Only its host knows the value of {variable[0]}.", remedy)
            self._known[name] = typed
            self.typed.append(typed)
        return self._known[name]


def command_line(entry: Entry) -> list[str]:
    """Some hosts take arguments in `command` too. A path with a space in it stays whole."""
    command = entry.command or ""
    with suppress(ValueError):  # a quote that is not closed
        words = shlex.split(command)
        if len(words) > 1 and ("/" not in words[0] or shutil.which(words[0])):
            return [*words, *entry.args]
    return [command, *entry.args]


def _env_value(text: str) -> str:
    return shlex.split(text, comments=True)[0] if text.startswith(("'", '"')) else re.split(r"\s#", text)[0].strip()
