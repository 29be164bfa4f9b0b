"""From the uid that the kernel reports to the person behind it."""

import pwd
from collections.abc import Callable, Iterable
from typing import Protocol

from glp_daemon.access.roles import LOGGED_OUT, ROLE_SCOPES, ROOT_ROLE, has_scope
from glp_schema.config import ROLES, PrincipalConfig
from glp_schema.entry import Actor
from glp_schema.errors import GlpError, Refusal, suggest
from glp_schema.signature import ROOT

PEER_CREDENTIALS = "peercred"
PASSWORD = "password"


class Identify(Protocol):
    """Says who is behind a connection. It is asked for each request, so that a change of people acts at once."""

    def __call__(self, scope: str | None = None) -> Actor:
        """Raises `NotAdmitted`. Where the connection has fixed no role, one that has `scope` is preferred."""


class NotAdmitted(Refusal):
    """Carries as much of the caller's identity as is known, for the trail."""

    def __init__(self, actor: Actor, rule: str, cause: str, remedy: str) -> None:
        super().__init__(rule, cause, remedy)
        self.actor = actor


class People:
    def __init__(self, principals: dict[str, PrincipalConfig], shared_accounts: Iterable[str | int] = ()) -> None:
        self._principals = principals
        uids = (account_uid(account, f"login.accounts[{index}]") for index, account in enumerate(shared_accounts))
        self.shared = {uid: Actor("unknown", account_name(uid), LOGGED_OUT, PEER_CREDENTIALS, uid) for uid in uids}
        self.logged_in: Callable[[int], str | None] = lambda uid: None  # `Logins` puts its own here
        self._actors: dict[int, dict[str, Actor]] = {}
        owners: dict[int, str] = {}
        for principal_id, principal in principals.items():
            if principal.account is None:
                continue
            uid = account_uid(principal.account, f"principals.{principal_id}.account")
            if uid in self.shared:
                continue
            if (owner := owners.setdefault(uid, principal_id)) != principal_id:
                raise GlpError(
                    f"principals.{principal_id}.account: `{owner}` has the same account, so the trail could not tell "
                    "the two apart.",
                    "Give each person an account of their own, or list this one under `accounts` in [login].",
                )
            self._actors[uid] = self.actors(principal_id, PEER_CREDENTIALS, uid)
        self._account_names = {uid: name for uid in self._actors if (name := account_name(uid)) != str(uid)}

    def refuse_successor(self, uid: int) -> None:
        """A new account often gets the uid of the last one deleted. No name at all may be a directory's outage."""
        if (known := self._account_names.get(uid)) and (name := account_name(uid)) not in (known, str(uid)):
            cause = f"The uid {uid} was {known}'s when the config was loaded, and now belongs to {name}."
            stranger = Actor("unknown", name, "none", PEER_CREDENTIALS, uid)
            raise NotAdmitted(stranger, "identity:unknown", cause, "Ask the lab's IT person to correct the config.")

    def actors(self, principal_id: str, proof: str, uid: int | None) -> dict[str, Actor]:
        """A principal in each of their roles, least privileged first."""
        principal = self._principals[principal_id]
        roles = (role for role in ROLE_SCOPES if role in principal.roles)
        return {role: Actor(principal_id, principal.name, role, proof, uid) for role in roles}

    def identify(self, uid: int, role: str | None, scope: str | None = None) -> Actor:
        if (actors := self._actors.get(uid)) is None:
            if uid not in self.shared:
                return _stranger(uid, scope)
            if (person := self.logged_in(uid)) is None:
                if role is not None and role not in ROLES:
                    cause = f"There is no role `{role[:40]}`."
                    raise NotAdmitted(self.shared[uid], "identity:role", cause, suggest(role, ROLES))
                return self.shared[uid]
            actors = self.actors(person, PASSWORD, uid)
        if role in actors:
            return actors[role]
        first = next(iter(actors.values()))
        if role is None:
            return next((actor for actor in actors.values() if scope and has_scope(actor.role, scope)), first)
        if uid in self.shared and role in ROLES:  # the connection waits for a login that has its role
            return Actor(first.id, first.name, LOGGED_OUT, first.proof, uid)
        roleless = Actor(first.id, first.name, "none", first.proof, uid)
        remedy = f"Choose one with --role. {suggest(role, actors)}"
        raise NotAdmitted(roleless, "identity:role", f"{first.name} does not hold the role `{role[:40]}`.", remedy)


def _stranger(uid: int, scope: str | None) -> Actor:
    """Root confirms the first signers without being a principal. Any other stranger can do nothing."""
    if uid == 0 and scope and has_scope(ROOT_ROLE, scope):
        return Actor(ROOT, account_name(uid), ROOT_ROLE, PEER_CREDENTIALS, uid)
    stranger = Actor("unknown", account_name(uid), "none", PEER_CREDENTIALS, uid)
    cause = f"The account {stranger.name} (uid {uid}) is not a principal of this daemon."
    raise NotAdmitted(stranger, "identity:unknown", cause, "Ask the lab's IT person to add it to the config.")


def account_uid(account: str | int, key: str) -> int:
    if isinstance(account, int):
        if not 0 <= account < 2**32 - 1:
            raise GlpError(f"{key}: {account} is not a uid.", "Give a user name in quotes, or the number from `id -u`.")
        return account
    try:
        return pwd.getpwnam(account).pw_uid
    except (KeyError, ValueError):
        remedy = "Create it, correct the name, or give a uid as a number without quotes. Remove a person who has left."
        raise GlpError(f"{key}: this machine has no account `{account}`.", remedy) from None


def account_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
