"""A rule restricts by name, so a new name for an upstream or a person must not end it unnoticed."""

from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any

from glp_daemon.access.globs import WideGlobs
from glp_schema.config import Config, PolicyConfig
from glp_schema.config.rules import Scoped
from glp_schema.config.section import sections
from glp_schema.errors import GlpError

Table = dict[str, Any]


def refuse_lost_rules(before: Table, now: Table, config: Config, policy: PolicyConfig) -> None:
    """`before` and `now` are versions of the config as recorded. `policy` has the amendments too."""
    lost = [
        f"{key}: `{glob}` would not hold for `{new}`, the new name of the upstream `{old}`."
        for old, new in _renamed(before["upstreams"], now["upstreams"], ("command", "args", "url"))
        for key, globs in restricting_globs(config, policy)
        for glob in globs
        if _is_lost(glob, globs, old, new)
    ]
    lost += [
        f"{key}: `{old}` would not hold for `{new}`, that person's new id."
        for old, new in _renamed(before["principals"], now["principals"], ("name", "account"))
        for key, people in _restricted_people(policy)
        if old in people and new not in people
    ]
    if lost:
        remedy = "Write each rule for the new name too, or take it away. `glp-audit policy show` marks amendments."
        raise GlpError("\n".join(lost), remedy)


def restricting_globs(config: Config, policy: PolicyConfig) -> Iterator[tuple[str, list[str]]]:
    """The lists, by key, that let more through or keep it otherwise when they stop matching."""
    for name in ("deny", "write_tools", "require_approval_for_writes"):
        if isinstance(globs := getattr(policy, name), list):
            yield f"policy.{name}", globs
    yield from ((f"policy.principals.{person}.deny", own.deny) for person, own in policy.principals.items())
    yield from ((f"{key}.tools", rule.tools) for key, rule in _scoped(policy))
    yield "bodies.tools", list(config.bodies.tools)
    yield from ((f"studies.rules[{index}].tools", rule.tools) for index, rule in enumerate(config.studies.rules))


def _restricted_people(policy: PolicyConfig) -> Iterator[tuple[str, list[str]]]:
    yield "policy.principals", list(policy.principals)
    yield from ((f"{key}.principals", rule.principals) for key, rule in _scoped(policy))


def _scoped(policy: PolicyConfig) -> Iterator[tuple[str, Scoped]]:
    return ((key, rule) for key, rule in sections(policy, "policy") if isinstance(rule, Scoped))


def _renamed(before: Table, now: Table, same: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each name that has gone, with a new one whose table is equal in the keys `same`."""
    for old in sorted(before.keys() - now.keys()):
        for new in sorted(now.keys() - before.keys()):
            if all(before[old].get(key) == now[new].get(key) for key in same):
                yield old, new


def _is_lost(glob: str, globs: list[str], old: str, new: str) -> bool:
    server, _, rest = glob.partition("__")
    was_meant, is_meant = (fnmatch(name.lower(), server.lower()) for name in (old, new))
    return was_meant and not (is_meant or (twin := f"{new}__{rest}") in globs or WideGlobs(globs).find(twin))
