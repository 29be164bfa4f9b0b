"""Writes a config as TOML, with each key explained where it first stands."""

import textwrap
from collections.abc import Iterator
from typing import Any

import tomli_w

from glp_client.terminal import printable

# `*` stands for a name that the lab chooses.
COMMENTS = {
    "profile": '"regulated": people, daemon and upstreams have separate accounts. "personal": one may run it all.',
    "state_dir": "The journal and its keys.",
    "socket": "Where hosts and commands reach the daemon.",
    "export_dir": "Where exports made through a tool are put.",
    "require_ntp": "Forward nothing while the clock is not synchronised.",
    "principals.*": "One table for each person. The id and the name go on the trail.",
    "principals.*.account": "Their own OS account, by name or uid. It proves who is calling.",
    "principals.*.roles": "operator (uses tools), approver, qa (reads the trail), admin.",
    "policy.allow": "Globs on UPSTREAM__TOOL. Whatever is not allowed here is denied.",
    "policy.deny": "Wins over `allow`.",
    "policy.read_tools": "A tool counts as a write unless it is listed here or its server marks it read-only.",
    "policy.write_tools": "Counts as a write, whatever `read_tools` or the server says.",
    "policy.require_reason_for_writes": "A write must say why, in the argument _glp_reason.",
    "policy.require_approval_for_writes": "A write waits until a second person approves it.",
    "policy.shipped_old_values": "These servers are read before and after a write, to record the old and new value.",
    "upstreams.*": "One table for each MCP server. The daemon starts it; hosts no longer do.",
    "upstreams.*.cwd": "The folder in which it runs.",
    "upstreams.*.writable": "The only folders that the installed service lets it change.",
    "upstreams.*.timeout": "Seconds that a call may take.",
    "upstreams.*.env": "Its environment. Everyone can read this file, so secrets go under `secrets`.",
    "upstreams.*.secrets": "Environment variables, each with the file that holds its value.",
    "bodies.mode": 'How much of arguments and results is kept: "full", "redacted" or "hash_only".',
    "bodies.redact_paths": "Values that are masked before they are stored, as RFC 9535 paths.",
    "policy.approval_ttl_seconds": "How long an approval may be given and used.",
    "checks.verify_every_seconds": "How often the daemon verifies the whole trail.",
    "retention.years_after_study": "Records cannot be disposed of before this has passed.",
    "alerts.command": "Run when something needs a person.",
}
_NAMED_TABLES = ("principals", "upstreams")


def commented_toml(heading: str, data: dict[str, Any]) -> str:
    lines = [*_comment(heading), *_comment("Check a change with `glp-audit config check FILE`, then reload."), ""]
    return "\n".join([*lines, *_table((), data, dict(COMMENTS))]) + "\n"


def _table(path: tuple[str, ...], table: dict[str, Any], unused: dict[str, str]) -> Iterator[str]:
    values = {name: value for name, value in table.items() if not isinstance(value, dict)}
    if path and values:
        yield from ("", *_comment(unused.pop(_pattern(path), "")), f"[{'.'.join(map(_key, path))}]")
    for name, value in values.items():
        yield from _comment(unused.pop(_pattern((*path, name)), ""))
        yield f"{_key(name)} = {_value(value)}"
    for name, value in table.items():
        if name not in values:
            yield from _table((*path, name), value, unused)


def _pattern(path: tuple[str, ...]) -> str:
    return ".".join((path[0], "*", *path[2:]) if path[0] in _NAMED_TABLES and len(path) > 1 else path)


def _key(name: str) -> str:
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(name)} = {_value(item)}' for name, item in value.items())} }}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "".join(["[\n", *(f"    {_value(item)},\n" for item in value), "]"])
    if isinstance(value, list) and len(one_line := f"[{', '.join(map(_value, value))}]") <= 90:
        return one_line
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(text), 116, break_long_words=False)]
