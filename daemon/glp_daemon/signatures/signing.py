"""How an operation demands a password, and signs.

A signature is written before whatever it puts in force, or in the same commit. So a crash can leave
a signature with no effect, and never an effect with no signature.
"""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from glp_daemon.access.roles import require_login
from glp_daemon.journal.recorder import Keep
from glp_daemon.journal.search import show
from glp_daemon.operations.dispatcher import Context
from glp_daemon.signatures.keys import public_key, signature_entry
from glp_daemon.signatures.part import Signers
from glp_schema.chain import Head
from glp_schema.control.base import PasswordNeeded
from glp_schema.control.service import Change
from glp_schema.errors import GlpError, Refusal


@dataclass(frozen=True)
class Signer:
    """A person who has just given their password. It serves one run of one operation."""

    context: Context
    private_key: Ed25519PrivateKey

    def require_standing(self) -> None:
        """A revocation or a reload can overtake the check of a password."""
        daemon, actor = self.context.daemon, self.context.actor
        key, principal = daemon.part(Signers).key_of(actor.id), daemon.config.principals.get(actor.id)
        has_key = key is not None and key.state == "active" and key.key == public_key(self.private_key)
        if not has_key or principal is None or actor.role not in principal.roles:
            raise Refusal("signature:revoked", f"{actor.name}'s key or role has just been withdrawn. Nothing was done.")

    def sign(self, signed: int | Head, meaning: str) -> Awaitable[int]:
        """Queues a signature on an entry. Entries queued before the next `await` share its commit.

        An entry that may lie in a closed segment is named by `await find_entry(...)`, any other by its `seq`.
        """
        self.require_standing()
        daemon, actor = self.context.daemon, self.context.actor
        if isinstance(signed, int):
            if (record := daemon.journal.store.record(signed)) is None:
                raise GlpError(f"The live segment has no entry {signed} to sign.", "Ask for it again.")
            signed = Head(record.entry_hash, signed)
        return daemon.recorder.record(signature_entry(self.private_key, actor, self.context.via, signed, meaning))

    async def sign_run(self, meaning: str, terms: object = None, **fields: Any) -> int:
        """Records this run, with `terms` or else its parameters as the body, and signs that entry. Gives its `seq`."""
        if terms is None:
            seq = await self.context.record(**fields)
        else:
            entry = self.context.entry(**fields)
            seq = await self.context.daemon.recorder.record(entry, msgspec.json.encode(terms), Keep.FULL)
        await self.sign(seq, meaning)
        return seq


async def find_entry(context: Context, seq: int) -> Head:
    shown = await asyncio.to_thread(show, context.daemon.journal.store.path, seq)
    return Head(next(each.entry_hash for each in shown.entries if each.entry["seq"] == seq), seq)


async def authenticate(
    context: Context, password: str | None, *, command: str, what: str, may_be_expired: bool = False
) -> Signer:
    """Demands the caller's password. Call it once the request is known to be valid, and before anything is changed.

    `command` is what a person runs to do this, and `what` is shown to them above the prompt.
    """
    if context.tool is not None or context.via.flow != "control":
        raise Refusal(
            "signature:required",
            "This needs a person's electronic signature, which a model cannot give. Nothing was done.",
            f"Never ask for a password. Tell the user to run this in a terminal of their own: {command}",
        )
    require_login(context.actor)
    signers, person = context.daemon.part(Signers), context.actor.id
    signers.usable_key(person, may_be_expired=may_be_expired)
    statement = f"{context.actor.name} ({person}): {what}"
    if password is None:
        raise PasswordNeeded(statement)
    if password and context.shown not in (None, statement):
        cause = "What you were about to sign has changed since it was shown. Nothing was done."
        raise Refusal("signature:changed", cause, "Run the command again, and read what it shows.")
    if not password:
        remedy = f"Run this in a terminal, or add --password-stdin: {command}"
        raise Refusal("signature:no-password", "A password is needed, and none was given. Nothing was done.", remedy)
    return Signer(context, await signers.unseal(person, password, may_be_expired=may_be_expired))


async def authenticate_if_regulated(
    context: Context, password: str | None, *, command: str, what: str
) -> Signer | None:
    """For whatever the personal profile lets a person do unsigned. A password that is given is always used."""
    if context.daemon.config.profile == "personal" and password is None:
        return None
    return await authenticate(context, password, command=command, what=what)


def in_words(changes: list[Change]) -> str:
    """A difference, for showing above the prompt. Of a list, only the items that go and come."""
    lines = []
    for change in changes:
        old, new = change.old, change.new
        if isinstance(old, list) and isinstance(new, list):
            gone, come = [item for item in old if item not in new], [item for item in new if item not in old]
            old, new = gone or None, come or None
        lines.append(f"  {msgspec.json.encode(change.key).decode()[1:-1]}")
        sides = (("-", old), ("+", new))
        lines += [f"    {sign} {msgspec.json.encode(value).decode()}" for sign, value in sides if value is not None]
    return "\n".join(lines)
