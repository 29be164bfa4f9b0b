"""Each version of the config on the trail: its difference, and what of that no admin has signed."""

import asyncio
import re
from functools import partial
from typing import Any

import msgspec

from glp_daemon.amendments.state import load_amendments, record_amendments
from glp_daemon.config_file import inline_secrets
from glp_daemon.fleet.dsn import without_secrets
from glp_daemon.journal.recorder import Keep, Recorder
from glp_daemon.journal.redaction import Redactor
from glp_daemon.renames import refuse_lost_rules
from glp_daemon.settings import Settings, on_top_of
from glp_schema.config import UpstreamConfig
from glp_schema.control.service import Change
from glp_schema.credentials import MASK, is_credential_variable
from glp_schema.difference import difference
from glp_schema.entry import Entry, system_event

SUBJECT = "config"
_ALLOWING, _DENYING = ("allow", "http_allow"), ("deny", "http_deny")
# The commands that the daemon runs for itself.
_COMMAND_KEY = re.compile(r"alerts\.command|checks\.ntp_command|anchors\..+\.(fetch_)?command")
_FINGERPRINT = re.compile(rf"{re.escape(MASK)} [0-9a-f]{{12}}")
# A webhook's path is its password, and so is what follows the name in curl's `--user NAME:PASSWORD`.
_IN_A_COMMAND = re.compile(r"https?://[^/?\s]+[/?]([^\s'\"]+)|(?:^|\s)(?:-u|--user)[ =]?[^\s:]+:([^\s'\"]+)")


class _Body(msgspec.Struct, omit_defaults=True):
    difference: list[Change]
    config: dict[str, Any]
    unsigned: list[Change] = []  # changes in force that no admin has signed yet


class Revision:
    """A version of the file, set against the one that was recorded last."""

    def __init__(self, recorder: Recorder, settings: Settings) -> None:
        self._recorder, self.settings, self._snapshot = recorder, settings, _snapshot(recorder, settings)
        last = _last_recorded(recorder)
        self._last = last.config if last else self._snapshot
        self.changes = difference(self._last, self._snapshot)
        self.unsigned = [*(last.unsigned if last else []), *self.changes]
        if settings.config.profile == "personal":
            self.unsigned = []
        self._amendments = load_amendments(recorder.journal.store)
        self.policy, self._standing = on_top_of(settings.config.policy, self._last["policy"], self._amendments)
        refuse_lost_rules(self._last, self._snapshot, settings.config, self.policy)

    def only_narrows(self) -> bool:
        """True if it does no more than take away principals, roles and allow rules, and add deny rules."""
        old, new = self._last, self._snapshot
        return (
            all(
                each.key in (f"policy.{key}" for key in (*_ALLOWING, *_DENYING)) or each.key.startswith("principals.")
                for each in self.changes
            )
            and all(set(new["policy"][key]) <= set(old["policy"][key]) for key in _ALLOWING)
            and all(set(new["policy"][key]) >= set(old["policy"][key]) for key in _DENYING)
            and all(_within(person, old["principals"].get(key)) for key, person in new["principals"].items())
        )

    async def record(self, entry: Entry) -> None:
        """The end of the amendments that it overrules shares its commit, or a crash could bring them back."""
        entry.subject, entry.detail = SUBJECT, {"changed": [change.key for change in self.changes[:100]]}
        if self.unsigned:
            entry.detail["unsigned"] = True
        body = msgspec.json.encode(_Body(self.changes, self._snapshot, self.unsigned))
        written = self._recorder.journal.append(entry, self._recorder.prepare(entry, body, Keep.FULL))
        if lapsed := [each for each in self._amendments if each not in self._standing]:
            ended = [
                Change(".".join(each.path), f"{each.action} {each.value} (entry {each.seq})", None) for each in lapsed
            ]
            note = system_event("policy/lapsed", "config", reason="The config file has changed the same items.")
            await asyncio.gather(written, record_amendments(self._recorder, note, self._standing, ended))
        else:
            await written


def _within(person: dict[str, Any], before: dict[str, Any] | None) -> bool:
    return (
        before is not None
        and person | {"roles": before["roles"]} == before
        and {*person["roles"]} <= {*before["roles"]}
    )


def _last_recorded(recorder: Recorder) -> _Body | None:
    """The first release recorded some secrets unmasked. That is no change, and must not be copied into a new entry."""
    if not (record := recorder.journal.store.state(SUBJECT)) or not record.content:
        return None
    last, masked = msgspec.json.decode(record.content, type=_Body), partial(_with_commands_masked, recorder)
    unsigned = [Change(each.key, masked(each.old, each.key), masked(each.new, each.key)) for each in last.unsigned]
    config = masked(last.config)
    launches = [UpstreamConfig(args=each["args"], env=each["env"]) for each in config["upstreams"].values()]
    redactor = Redactor(secret for each in launches for secret in inline_secrets(each) if MASK not in secret)
    for table in (each[key] for each in config["upstreams"].values() for key in ("env", "headers")):
        table |= {name: _fingerprint(recorder, value) for name, value in table.items() if redactor.text(value) != value}
    return msgspec.json.decode(redactor.secrets_only(msgspec.json.encode(_Body([], config, unsigned))), type=_Body)


def _snapshot(recorder: Recorder, settings: Settings) -> dict[str, Any]:
    """The config with defaults filled in. A secret shows as a keyed fingerprint, so that its change does too."""
    redactor, fingerprint = Redactor(settings.secret_values()), partial(_fingerprint, recorder)
    snapshot = msgspec.to_builtins(settings.config)
    for name, upstream in snapshot["upstreams"].items():
        for variable, value in upstream["env"].items():
            if is_credential_variable(variable) or redactor.text(value) != value:
                upstream["env"][variable] = fingerprint(value)
        for variable, file in upstream["secrets"].items():
            upstream["secrets"][variable] = f"{file} {fingerprint(settings.secrets[name][variable])}"
        for header, value in upstream["headers"].items():
            if redactor.text(value) != value:
                upstream["headers"][header] = fingerprint(value)
        for variable, credential in upstream["credentials"].items():
            upstream["credentials"][variable] = f"{credential} {fingerprint(settings.secrets[name][variable])}"
    for replica in snapshot["replicas"].values():
        replica["dsn"] = f"{without_secrets(replica['dsn'])} {fingerprint(replica['dsn'])}"
    snapshot = _with_commands_masked(recorder, snapshot)
    return msgspec.json.decode(redactor.secrets_only(msgspec.json.encode(snapshot)), type=dict[str, Any])


def _fingerprint(recorder: Recorder, value: str) -> str:
    return f"{MASK} {recorder.digest(value.encode(), SUBJECT)[0][:12]}"


def _with_commands_masked(recorder: Recorder, value: Any, key: str = "") -> Any:
    """`value` is the config, or the part of it at `key`. A command that ends in a fingerprint is masked already."""
    if isinstance(value, dict):
        prefix = f"{key}." if key else ""
        return {name: _with_commands_masked(recorder, item, prefix + name) for name, item in value.items()}
    if not (value and isinstance(value, list) and _COMMAND_KEY.fullmatch(key)) or _FINGERPRINT.fullmatch(value[-1]):
        return value
    shown = _masked(value)
    return value if shown == value else [*shown, _fingerprint(recorder, "\0".join(value))]


def _masked(command: list[str]) -> list[str]:
    found = [secret for groups in _IN_A_COMMAND.findall(" ".join(command)) for secret in groups]
    return list(map(Redactor([*found, *inline_secrets(UpstreamConfig(args=command))]).text, command))
