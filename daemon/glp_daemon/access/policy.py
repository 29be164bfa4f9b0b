"""The one policy: whether a call is forwarded, and whether it counts as a write.

A decision depends on the config and the call alone, so that a draft can be tried on past calls.
"""

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from glp_daemon.access.arguments import ArgumentCheck
from glp_daemon.access.globs import REMEMBERED_NAMES, Globs, WideGlobs
from glp_daemon.access.http_rules import HttpRules
from glp_daemon.access.roles import USE_UPSTREAMS, has_scope, require_login
from glp_daemon.calls.call import Call, Nature
from glp_daemon.protocol.exact_json import table
from glp_daemon.protocol.names import full_name, split_name
from glp_daemon.protocol.request_meta import REASON_ARGUMENT
from glp_schema.config import PolicyConfig
from glp_schema.config.old_values import SHIPPED
from glp_schema.config.remote import READING_METHODS
from glp_schema.config.rules import RateLimit, Scoped
from glp_schema.errors import Refusal

MAX_NAME_LENGTH = 4000
MAX_REASON_LENGTH = 2000
REASON_HEADER = "X-Audit-Reason"

_URI = re.compile(r"(?P<scheme>[^:/]*:)?(?://(?P<host>[^/]*))?(?P<path>[^?#]*).*", re.DOTALL)


class Ruling(msgspec.Struct, gc=False):
    holds: bool
    rule: str


class FinerRules(NamedTuple):
    checks: list[ArgumentCheck]
    limits: dict[str, RateLimit]


class Policy:
    def __init__(self, config: PolicyConfig) -> None:
        self.config = config
        self._allow, self._deny = Globs(config.allow), WideGlobs(config.deny)
        self._http = HttpRules(config.http_allow, config.http_deny)
        self._reads, self._writes = Globs(config.read_tools), WideGlobs(config.write_tools)
        people, held = config.principals, config.require_approval_for_writes
        self._own_allow = {name: Globs(rules.allow) for name, rules in people.items() if rules.allow is not None}
        self._own_deny = {name: WideGlobs(rules.deny) for name, rules in people.items()}
        self._held = WideGlobs(held if isinstance(held, list) else ["*"] * held)
        self._checks = [(_Scope(rule), ArgumentCheck(name, rule)) for name, rule in config.arguments.items()]
        self._limits = [(_Scope(limit), name, limit) for name, limit in config.rate_limits.items()]
        self.finer_rules = lru_cache(maxsize=REMEMBERED_NAMES)(self._finer_rules)
        self.value_reads = {
            full_name(server, tool): read
            for server, mapping in config.shipped_old_values.items()
            for tool, read in SHIPPED[mapping].items()
        } | config.old_values
        self.servers_with_old_values = {split_name(name)[0] for name in self.value_reads}

    def allows(self, name: str, nature: Nature, principal: str = "") -> Ruling:
        """Deny wins, and an empty allow list denies all. A principal's own allow list stands in for the general one."""
        resolved = _resolved(name) if nature is Nature.RESOURCE else name
        if (glob := self._deny.first_match(name) or self._deny.first_match(resolved)) is not None:
            return Ruling(False, f"deny:{glob}")
        if (own := self._own_deny.get(principal)) and (glob := own.first_match(name) or own.first_match(resolved)):
            return Ruling(False, f"principals.{principal}.deny:{glob}")
        if nature is Nature.FOLLOW_UP:
            return Ruling(True, "follow-up")
        allow = self._own_allow.get(principal, self._allow)
        source = "allow" if allow is self._allow else f"principals.{principal}.allow"
        glob = allow.first_match(name)
        if nature is Nature.HTTP and (allow is self._allow or glob is not None):
            return self._allows_request(split_name(name)[1])
        climbs = nature is Nature.RESOURCE and ".." in _decoded(name)
        if glob is None or (climbs and allow.first_match(resolved) is None):
            return Ruling(False, f"{source}:none")
        return Ruling(True, f"{source}:{glob}")

    def _allows_request(self, request: str) -> Ruling:
        if (rule := self._http.denying(request)) is not None:
            return Ruling(False, f"http_deny:{rule}")
        rule = self._http.allowing(request)
        return Ruling(rule is not None, f"http_allow:{rule or 'none'}")

    def _http_objection(self, call: Call) -> str | None:
        """A deny rule also holds for the route that a call came by, and for the endpoint behind a tool."""
        denials = (self._http.denying(request) for request in (call.asked_as, call.sent_as) if request)
        return next((f"http_deny:{rule}" for rule in denials if rule), None)

    def allowed_tools(self, server: str, names: Iterable[str], principal: str = "") -> list[str]:
        return [name for name in names if self.allows(full_name(server, name), Nature.TOOL, principal).holds]

    def needs_approval(self, name: str) -> Ruling:
        """Whether a write of this name is held."""
        glob = self._held.first_match(name)
        return Ruling(glob is not None, f"require_approval_for_writes:{glob or 'none'}")

    def _finer_rules(self, name: str, principal: str) -> FinerRules:
        return FinerRules(
            [check for scope, check in self._checks if scope.covers(name, principal)],
            {key: limit for scope, key, limit in self._limits if scope.covers(name, principal)},
        )

    def is_write(self, name: str, hinted_read_only: bool) -> Ruling:
        if (glob := self._writes.first_match(name)) is not None:
            return Ruling(True, f"write_tools:{glob}")
        if (glob := self._reads.first_match(name)) is not None:
            return Ruling(False, f"read_tools:{glob}")
        return Ruling(False, "readOnlyHint") if hinted_read_only else Ruling(True, "default")

    def admit(self, call: Call) -> None:
        """The checks that need nothing from the upstream, so that a denied call starts no process."""
        role = call.actor.role
        if not has_scope(role, USE_UPSTREAMS):
            require_login(call.actor)
            remedy = "Use the tools that this connection lists, or connect as an operator."
            raise Refusal(f"role:{role}", f"The role {role} may not use upstream servers.", remedy)
        if len(call.name) > MAX_NAME_LENGTH:
            raise Refusal("name:too-long", f"The name has over {MAX_NAME_LENGTH} characters.", "Use a listed name.")
        ruling = self.allows(call.name, call.nature, call.actor.id)
        allowed, call.rule = ruling.holds, ruling.rule
        if allowed and (call.asked_as or call.sent_as) and (objection := self._http_objection(call)):
            allowed, call.rule = False, objection
        if not allowed:
            raise Refusal(
                call.rule,
                f"The lab's policy does not allow {call.name} (denied by rule {call.rule}). Nothing was done.",
                "Do not retry or look for a way around it. Tell the user, who can ask an administrator.",
            )

    def judge(self, call: Call) -> None:
        """The whole decision, made last thing before the request is recorded."""
        self.admit(call)
        if call.nature is Nature.TOOL:
            call.is_write = self.is_write(call.name, call.hinted_read_only).holds
        elif call.nature is Nature.HTTP:
            is_read = call.hinted_read_only or split_name(call.name)[1].partition(" ")[0] in READING_METHODS
            call.is_write = self.is_write(call.name, is_read).holds
        elif call.nature is Nature.OTHER_METHOD:  # it has no schema in which a model could be asked for a reason
            call.is_write = self._writes.first_match(call.name) is not None
        if self._checks and call.nature is not Nature.FOLLOW_UP:
            for check in self.finer_rules(call.name, call.actor.id).checks:
                if call.nature is Nature.HTTP:
                    check.apply_to_request(call.params)
                else:
                    check.apply(table(call.params.get("arguments")))
        place = f"the header {REASON_HEADER}" if call.asked_as else f"the argument `{REASON_ARGUMENT}`"
        again = f"Nothing was done. Call it again with {place}"
        if call.reason is not None and len(call.reason) > MAX_REASON_LENGTH:
            remedy = f"{again} in up to {MAX_REASON_LENGTH} characters."
            raise Refusal("reason:too-long", "The reason is too long for the audit trail.", remedy)
        if call.is_write and self.config.require_reason_for_writes and not says_something(call.reason):
            remedy = f"{again}: one sentence that says why."
            raise Refusal("write:reason-missing", f"{call.name} changes data, so it needs a reason.", remedy)
        call.needs_approval = call.is_write and self._held.first_match(call.name) is not None


class _Scope:
    def __init__(self, rule: Scoped) -> None:
        self._tools, self._principals = WideGlobs(rule.tools), rule.principals

    def covers(self, name: str, principal: str) -> bool:
        return (not self._principals or principal in self._principals) and self._tools.find(name) is not None


def says_something(reason: str | None) -> bool:
    return reason is not None and any(sign.isalnum() for sign in reason)


def _resolved(name: str) -> str:
    """A resource's name as a server may read it. Otherwise `%2e%2e` or a doubled slash would lead around a rule."""
    server, uri = split_name(name)
    parts = _URI.fullmatch(_decoded(uri.strip()))
    assert parts is not None
    scheme, host, path = (parts["scheme"] or "").lower(), parts["host"], parts["path"]
    if scheme == "file:" and (host or "").lower() in ("", "localhost"):
        host = ""
    start = scheme if host is None else f"{scheme}//{host.lower()}"
    return full_name(server, start + (path and posixpath.normpath(re.sub("/+", "/", path))))


def _decoded(uri: str) -> str:
    return unquote(re.sub("[\t\r\n]", "", uri)).replace("\\", "/")
