"""Who has a key, and whether a password opens it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.part import Part
from glp_daemon.signatures.keys import KeyFolder
from glp_schema.chain import storable_text
from glp_schema.config.signatures import DAY
from glp_schema.entry import Entry, system_event
from glp_schema.errors import Refusal
from glp_schema.periods import distance
from glp_schema.signature import SIGNER_SUBJECT, SignerKey

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

FAILURES_SUBJECT = "password:"

_ENROL_AGAIN = "Revoke the key with `glp-audit signer revoke`, then enrol again."
_HAVE_IT_CONFIRMED = "A signer, or root for the first two, runs `glp-audit signer confirm ID CODE` with your code."
_CANNOT_SIGN = {
    "none": ("has no signing key", "Run `glp-audit signer enrol`."),
    "pending": ("has a key that is not confirmed yet", _HAVE_IT_CONFIRMED),
    "revoked": ("has a key that was revoked", "Run `glp-audit signer enrol`."),
    "renamed": ("has a key that was confirmed under another name", _ENROL_AGAIN),
    "locked": ("is locked out after too many wrong passwords", "Try again in {minutes} minute(s)."),
    "expired": ("has a password that has expired", "Change it with `glp-audit signer password`."),
}


class Signers(Part):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__(daemon)
        self.folder = KeyFolder(daemon.journal.folder.private)
        self.changing = asyncio.Lock()  # held from reading a key's state to writing it
        self.agreeing = asyncio.Lock()  # the same for proposals
        # One try at a time for each person, or guesses sent together would all pass the lock-out.
        self._trying: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._unwritten: dict[str, SignerKey] = {}

    async def start(self) -> None:
        await self._keep_roll()

    def key_of(self, person: str) -> SignerKey | None:
        if person in self._unwritten:
            return self._unwritten[person]
        if (record := self.daemon.journal.store.state(SIGNER_SUBJECT + person)) is None:
            return None
        key = msgspec.convert(record.entry.detail, SignerKey)
        return msgspec.structs.replace(key, enrolment=key.enrolment or record.entry.seq)

    def everyone(self) -> list[str]:
        """Whoever has ever enrolled."""
        records = self.daemon.journal.store.states(SIGNER_SUBJECT)
        return [(record.entry.subject or "").removeprefix(SIGNER_SUBJECT) for record in records]

    def others_active(self, person: str) -> int:
        keys = (self.key_of(other) for other in self.everyone() if other != person)
        return sum(key is not None and key.state == "active" for key in keys)

    def state_of(self, person: str) -> str:
        key, config = self.key_of(person), self.daemon.config
        if key is None or key.state != "active":
            return key.state if key else "none"
        if person in config.principals and storable_text(config.principals[person].name) != key.name:
            return "renamed"
        if self._locked_seconds(key) > 0:
            return "locked"
        return "expired" if 0 < config.signatures.password_days * DAY < distance(key.created) else "active"

    def usable_key(self, person: str, *, may_be_expired: bool = False) -> SignerKey:
        key, state = self.key_of(person), self.state_of(person)
        if key is not None and (state == "active" or (state == "expired" and may_be_expired)):
            return key
        cause, remedy = _CANNOT_SIGN[state]
        minutes = int(self._locked_seconds(key) // 60) + 1 if key else 0
        raise Refusal(f"signature:{state}", f"`{person}` {cause}. Nothing was done.", remedy.format(minutes=minutes))

    async def save(self, key: SignerKey, entry: Entry, *signatures: Awaitable[int]) -> None:
        """Shares a commit with the `signatures` just queued. No signature by a key that it ends can follow it."""
        old = self.key_of(key.signer)
        entry.subject, entry.detail = SIGNER_SUBJECT + key.signer, msgspec.to_builtins(key)
        self._unwritten[key.signer] = key
        try:
            await asyncio.gather(*signatures, self.daemon.recorder.record(entry))
        finally:
            del self._unwritten[key.signer]
        await self._keep_roll()  # first, so that no crash leaves it naming a key that is gone
        if old is not None and (old.key != key.key or key.state == "revoked"):
            with suppress(OSError):  # the key has ended all the same
                self.folder.destroy(old.key)

    async def _keep_roll(self) -> None:
        keys = (self.key_of(person) for person in self.everyone())
        await asyncio.to_thread(self.folder.keep_roll, {k.signer: k.key for k in keys if k and k.state == "active"})

    async def unseal(self, person: str, password: str, *, may_be_expired: bool = False) -> Ed25519PrivateKey:
        async with self._trying[person]:
            if gap := self.daemon.journal.gap:  # a wrong guess could not be counted
                raise JournalUnavailable(gap.cause)
            key = self.usable_key(person, may_be_expired=may_be_expired)
            private_key = await asyncio.to_thread(self.folder.open, key.key, password)
            failures, _ = self._failures(key)
            if private_key is None:
                raise await self._count_failure(key, failures + 1)
            if failures:
                await self._record_failures(key, 0)
                self.daemon.alerts.clear(f"password {person}")
                self.daemon.alerts.clear(f"lock-out {person}")
            return private_key

    async def _count_failure(self, key: SignerKey, failures: int) -> Refusal:
        await self._record_failures(key, failures)
        left, person = self.daemon.config.signatures.max_failures - failures, key.signer
        self.daemon.alerts.alert(f"password {person}", f"A wrong password was given for {key.name}.", signer=person)
        if left <= 0:
            text = f"{key.name} is locked out after {failures} wrong passwords."
            self.daemon.alerts.alert(f"lock-out {person}", text, signer=person)
        remedy = f"Tries left before a lock-out: {left}." if left > 0 else "The key is now locked for a while."
        return Refusal("signature:wrong-password", "The password is wrong. Nothing was done.", remedy)

    async def _record_failures(self, key: SignerKey, failures: int) -> None:
        detail = {"key": key.key, "failures": failures, "at": int(time.time())}
        entry = system_event("password/wrong" if failures else "password/right", "access", detail=detail)
        entry.subject, entry.status = FAILURES_SUBJECT + key.signer, "failed" if failures else "ok"
        await self.daemon.recorder.record(entry)

    def _failures(self, key: SignerKey) -> tuple[int, int]:
        """How many wrong passwords were given in a row, and when the last was."""
        record = self.daemon.journal.store.state(FAILURES_SUBJECT + key.signer)
        detail = record.entry.detail if record else None
        return (detail["failures"], detail["at"]) if detail and detail["key"] == key.key else (0, 0)

    def _locked_seconds(self, key: SignerKey) -> float:
        (failures, last), config = self._failures(key), self.daemon.config.signatures
        since = time.time() - last  # far below zero where the clock was ahead, and has been put right
        is_locked = failures >= config.max_failures and abs(since) < config.lockout_seconds
        return config.lockout_seconds - since if is_locked else 0
