"""The server entries in host files, in one shape for all hosts."""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

from glp_client.hosts.catalogue import HOSTS, Place
from glp_client.hosts.files import Home, HostFile, Problem, find_files, read_document
from glp_client.hosts.formats import KeyPath, value_at
from glp_schema.config.upstream import UPSTREAM_NAME
from glp_schema.errors import GlpError

SHIM = "glp-audit-shim"
URL_KEYS = ("url", "serverUrl", "httpUrl")

_THROUGH_UVX = re.compile(r"glp-audit((@|==)[\w.]+)?")  # as a host writes it from server.json
_IN_THE_PROJECT = re.compile(r"\$\{workspace|(^|=)\.\.?(/|$)")


@dataclass(frozen=True)
class Entry:
    """Values are as written: a host's `${...}` variables are not filled in. Those left out of repr may be secret."""

    host: str
    file: Path
    name: str
    path: KeyPath  # of the entry in its file
    command_path: KeyPath  # of its command, whether or not it has one
    enabled: bool
    command: str | None = field(repr=False)
    args: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    env_file: str | None
    cwd: str | None
    url: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)

    @property
    def is_shim(self) -> bool:
        words = [PurePosixPath(self.command or "").name, *self.args]
        if words[0] == "uvx" and self.args and _THROUGH_UVX.fullmatch(self.args[0]):
            words[:2] = ["glp-audit"]
        return (words[0] == SHIM or words[:2] == ["glp-audit", "shim"]) and not self.url

    @property
    def upstream(self) -> str | None:
        """The one upstream that a shim entry fronts. A merged entry has none."""
        return self.option("--upstream") if self.is_shim else None

    @property
    def project(self) -> str | None:
        """The folder to which Claude Code confines an entry of its user-wide file."""
        return str(self.path[1]) if self.path[:1] == ("projects",) else None

    @property
    def launch(self) -> tuple[object, ...]:
        """Equal for entries that reach the same data. A variable or a folder can choose that as an argument can."""
        words = (self.command, *self.args, *self.env.values(), self.env_file, self.cwd)
        is_relative = any(_IN_THE_PROJECT.search(word) for word in words if word)
        folder = self.file.parent.parent if self.file.parent.name.startswith(".") else self.file.parent
        project = Path(self.project or folder) if is_relative else None
        return self.command, self.args, self.env, self.env_file, self.cwd, self.url, self.headers, project

    def option(self, name: str) -> str | None:
        words = [part for word in self.args for part in word.split("=", 1)]
        return dict(pairwise(words)).get(name)


@dataclass(frozen=True)
class Survey:
    entries: list[Entry]
    problems: list[Problem]


def find_entries(home: Home, hosts: Collection[str] = ()) -> Survey:
    """Every server entry of these hosts, or of all, and the files that could not be read."""
    survey = Survey([], [])
    for file in find_files(home, hosts):
        try:
            survey.entries.extend(entries_in(file, read_document(home, file)[1].data))
        except (GlpError, OSError) as error:
            survey.problems.append(Problem.of(file, error))
    return survey


def opened_projects(home: Home) -> list[Path]:
    """The folders that Claude Code and Codex remember having worked in."""
    folders: list[str] = []
    for file in find_files(home, ("claude-code", "codex")):
        with suppress(GlpError, OSError):  # `find_entries` reports such a file
            folders += _texts(read_document(home, file)[1].data.get("projects"))
    with home.as_owner():
        return [Path(folder) for folder in folders if os.path.isdir(folder)]  # noqa: PTH112 - never raises


def upstream_name(entry_name: str) -> str:
    """The upstream that stands for an entry of this name. A name that is valid stays as it is."""
    if UPSTREAM_NAME.fullmatch(entry_name):
        return entry_name
    plain = "".join(sign for sign in unicodedata.normalize("NFKD", entry_name) if not unicodedata.combining(sign))
    name = re.sub(r"[^A-Za-z0-9]+", "-", plain).strip("-")
    if plain.isascii() and UPSTREAM_NAME.fullmatch(name):
        return name
    # Letters were lost, so a digest keeps different names apart.
    return f"{name[:32] or 'server'}-{hashlib.sha256(ascii(entry_name).encode()).hexdigest()[:6]}"


def entries_in(file: HostFile, data: dict[str, Any]) -> list[Entry]:
    if file.path.parent.name == "mcpServers" and data.keys() & {"command", "url"}:
        return [_entry(file, file.path.stem, (), data)]  # Continue takes a file that is one entry
    return [
        _entry(file, name, path, settings)
        for place in file.places
        for name, path, settings in _servers(data, place, ())
        if isinstance(settings, dict)
    ]


def _servers(data: Any, place: Place, path: KeyPath) -> Iterator[tuple[str, KeyPath, Any]]:
    if not place and isinstance(data, list):
        for index, item in enumerate(data):
            names = [value_at(item, ("name",)), value_at(item, ("uses",)), f"server-{index + 1}"]
            yield next(name for name in names if isinstance(name, str)), (*path, index), item
    elif isinstance(data, dict):
        for key, value in data.items():
            if not place:
                yield str(key), (*path, key), value
            elif place[0] in (key, "*"):
                yield from _servers(value, place[1:], (*path, key))


def _entry(file: HostFile, name: str, path: KeyPath, settings: dict[str, Any]) -> Entry:
    command_path: KeyPath = ("command",)
    if isinstance(settings.get("command"), dict):  # older Zed
        command_path = ("command", "path")
    elif isinstance(settings.get("transport"), dict) and not settings.keys() & {"command", *URL_KEYS}:
        command_path = ("transport", "command")
    launch = value_at(settings, command_path[:-1])
    args = launch.get("args") or []
    switch = HOSTS[file.host].off_switch
    return Entry(
        host=file.host,
        file=file.path,
        name=name,
        path=path,
        command_path=path + command_path,
        enabled=not switch or settings.get(switch[0]) is not switch[1],
        command=_first_text(launch, str(command_path[-1])),
        args=[_text(word) for word in (args if isinstance(args, list) else [args])],
        env=_env(launch),
        env_file=_first_text(launch, "envFile"),
        cwd=_first_text(launch, "cwd"),
        url=_first_text(launch, *URL_KEYS),
        headers=_headers(launch),
    )


def _env(launch: dict[str, Any]) -> dict[str, str]:
    """Codex lists the variables that it passes on from its own environment."""
    listed = launch["env_vars"] if isinstance(launch.get("env_vars"), list) else []
    names = (_text(each.get("name") if isinstance(each, dict) else each) for each in listed)
    return {name: f"${{{name}}}" for name in names} | _texts(launch.get("env"))


def _headers(launch: dict[str, Any]) -> dict[str, str]:
    headers = _texts(launch.get("headers") or launch.get("http_headers"))
    headers |= _texts(value_at(launch, ("requestOptions", "headers")))
    headers |= {name: f"${{{variable}}}" for name, variable in _texts(launch.get("env_http_headers")).items()}
    if variable := _first_text(launch, "bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return headers


def _first_text(table: dict[str, Any], *keys: str) -> str | None:
    return next((_text(table[key]) for key in keys if table.get(key)), None)


def _texts(table: Any) -> dict[str, str]:
    pairs = table.items() if isinstance(table, dict) else ()
    return {str(key): _text(value) for key, value in pairs if value is not None}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
