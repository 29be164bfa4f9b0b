"""The trails that the central copy holds, how each is doing, and going on after a fork."""

import hashlib
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from glp_daemon.fleet.schema import check_version
from glp_schema.difference import difference
from glp_schema.errors import CannotCheck, GlpError, suggest
from glp_schema.fleet import InForce, TrailStatus
from glp_schema.periods import timestamp
from glp_schema.shapes import UNDECODABLE

if TYPE_CHECKING:
    from glp_daemon.fleet.dsn import Database

# More than a PC that keeps up ever has waiting.
FAR_BEHIND = 10_000

_TRAILS = """
    SELECT trails.id, trails.name, trails.key, trails.login,
           coalesce((SELECT max(seq) FROM entries WHERE trail_id = trails.id), 0),
           coalesce(last_seq, 0), heard_at, version, settings, cause, later.name,
           ARRAY(SELECT seq FROM entries WHERE trail_id = trails.id AND follows IS NOT NULL
                                           AND entry::jsonb -> 'detail' -> 'restored' <> 'null')
    FROM trails LEFT JOIN contacts ON contacts.trail_id = trails.id LEFT JOIN forks ON forks.trail_id = trails.id
    LEFT JOIN trails AS later ON later.replaces = trails.id
    ORDER BY trails.name
"""


class HeldTrail(NamedTuple):
    id: int
    name: str
    key: str
    login: str
    last_seq: int
    reported_seq: int
    heard_at: datetime | None
    version: str | None
    settings: str | None
    fork: str | None
    replaced_by: str | None
    restores: list[int]

    @property
    def in_force(self) -> InForce:
        """One PC that reports nonsense must not hide the others."""
        with suppress(*UNDECODABLE):
            return msgspec.json.decode(self.settings or "", type=InForce)
        return InForce()


def held_trails(database: "Database", name: str | None = None) -> list[HeldTrail]:
    """All, or the one of that name, or else all of that PC or login."""
    check_version(database)
    trails = [HeldTrail(*row) for row in database.execute(_TRAILS)]
    if name is None:
        return trails
    wanted = name.strip().removeprefix("glp-audit/").lower()
    found = [each for each in trails if each.name.lower() == wanted]
    found = found or [each for each in trails if wanted in (each.name.lower().partition("/")[0], each.login.lower())]
    if not found:
        raise CannotCheck(f"The replica has no trail `{name[:100]}`.", suggest(name, [each.name for each in trails]))
    return found


def one_of(trails: list[HeldTrail]) -> HeldTrail:
    if len(trails) != 1:
        names = ", ".join(each.name for each in trails[:20]) or "none"
        raise CannotCheck(f"That takes one trail, and there are: {names}.", "Name it in full with --trail.")
    return trails[0]


def fleet_status(database: "Database", silent_after: timedelta) -> list[TrailStatus]:
    [(now,)] = database.execute("SELECT now()")
    trails = held_trails(database)
    current = [each for each in trails if not each.replaced_by]
    policies = {each.id: each.in_force.policy for each in current if each.heard_at}
    digests = {trail: _digest(policy) for trail, policy in policies.items()}
    counts, logins = Counter(digests.values()), Counter(each.login for each in current)
    versions = Counter(each.version for each in current if each.version)
    usual_policy = policies[max(digests, key=lambda trail: counts[digests[trail]])] if digests else {}
    result = []
    for trail in trails:
        heard_at = timestamp(trail.heard_at.astimezone(UTC)) if trail.heard_at else None
        lag, digest = max(trail.reported_seq - trail.last_seq, 0), digests.get(trail.id)
        facts = (trail.last_seq, lag, heard_at, trail.version, digest, trail.fork, trail.replaced_by)
        result.append(status := TrailStatus(trail.name, trail.login, trail.key, *facts))
        status.notes = [f"restored from a backup at entry {seq}" for seq in trail.restores]
        if trail.replaced_by:
            status.notes.append(f"forked, and goes on as {trail.replaced_by}")
            continue
        status.is_silent = trail.heard_at is None or now - trail.heard_at > silent_after
        status.policy_differs_in = [each.key for each in difference(usual_policy, policies.get(trail.id, usual_policy))]
        concerns = {f"FORK: {trail.fork}": trail.fork, "SILENT": status.is_silent, "FAR BEHIND": lag > FAR_BEHIND}
        notes = {
            f"policy differs in {', '.join(status.policy_differs_in)}": status.policy_differs_in,
            "version differs": trail.version and trail.version != versions.most_common(1)[0][0],
            "its login has another trail too": logins[trail.login] > 1,
        }
        status.concerns = [text for text, applies in concerns.items() if applies]
        status.notes += [text for text, applies in notes.items() if applies]
    return result


def accept_fork(database: "Database", name: str, reason: str) -> str:
    """The forked trail stays as it is. Gives the name of the empty one that the PC will fill."""
    if not reason.strip():
        raise GlpError("The reason is empty.", "Say what was found out about the fork.")
    if not (forked := [each for each in held_trails(database, name) if each.fork and not each.replaced_by]):
        raise GlpError(f"`{name}` has no open fork.", "See `glp-audit fleet status`.")
    [(new_name,)] = database.execute(
        "INSERT INTO trails (name, key, login, replaces, accepted_by, reason)"
        " SELECT split_part(name, '~', 1) || '~' || (SELECT count(*) + 1 FROM trails WHERE key = old.key),"
        " key, login, id, session_user, %s FROM trails AS old WHERE id = %s RETURNING name",
        [reason, one_of(forked).id],
    )
    return str(new_name)


def _digest(policy: dict[str, object]) -> str:
    return hashlib.sha256(msgspec.json.encode(policy, order="sorted")).hexdigest()[:8]
