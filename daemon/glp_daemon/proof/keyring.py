"""The trail's signing keys: the first one, each handing over to the next, and signing with the current one.

A key's name is the trail's origin. The journal says which key is current; the config only says where to find it.
"""

import asyncio
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from glp_daemon.durable import write_durably
from glp_daemon.proof.records import key_records, verifier_keys
from glp_daemon.proof.signers import ConfiguredSigner, Signer, SoftwareSigner
from glp_schema.config.proof import KeyConfig
from glp_schema.entry import Entry, system_event
from glp_schema.errors import GlpError
from glp_schema.notes import Note, VerifierKey
from glp_schema.sealing import KEYS_SUBJECT, KeyRecord, Keys, succession_text

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

LOST_KEY_REMEDY = (
    "Put it back, or name it in checkpoints.previous_key. If it is gone: `glp-audit key rotate --old-key-lost`."
)


def new_origin() -> str:
    host = re.sub("[^A-Za-z0-9.-]", "-", socket.gethostname())
    return f"glp-audit/{host}/{secrets.token_hex(6)}"


def own_key_file(private: Path, key: VerifierKey) -> Path:
    return private / f"checkpoint-key-{key.id.hex()}.pem"


class Keyring:
    """Its caller runs one coroutine of it at a time."""

    def __init__(self, daemon: "Daemon") -> None:
        self._daemon = daemon
        self._signer: Signer | None = None
        self._opened_from: KeyConfig | None = None

    @property
    def keys(self) -> list[VerifierKey]:
        """Every key so far. The last is the current one."""
        return verifier_keys(key_records(self._daemon.journal.store.database))

    async def ready(self) -> VerifierKey:
        """The current key. Makes the first, and hands over where the config has come to name another."""
        wanted, keys = self._daemon.config.checkpoints.key, self.keys
        if keys and self._signer is not None and self._opened_from == wanted:
            return keys[-1]
        if not keys:
            await self.replace(system_event("key/created", "config"), origin=new_origin())
        elif signer := await asyncio.to_thread(self._open_if_current, wanted, keys[-1]):
            self._signer, self._opened_from = signer, wanted
            self._remove(keys[:-1])  # for a rotation that a crash cut short
        elif wanted is None and not await asyncio.to_thread(self._find, keys[-1]):
            raise GlpError(f"The signing key {keys[-1].label} is missing.", LOST_KEY_REMEDY)
        else:
            await self.replace(system_event("key/rotated", "config"))
        return self.keys[-1]

    async def sign(self, note: Note) -> Note:
        key = await self.ready()
        assert self._signer is not None
        return await asyncio.to_thread(_signed, note, self._signer, key)

    async def replace(self, entry: Entry, *, origin: str | None = None, old_key_lost: bool = False) -> None:
        """Records the configured key, or else a new one of the daemon's own, as the current key."""
        config, keys = self._daemon.config.checkpoints, self.keys
        old = await asyncio.to_thread(self._find, keys[-1]) if keys else None
        if keys and old is None and not old_key_lost:
            raise GlpError(f"The key {keys[-1].label} must sign for its successor, and is missing.", LOST_KEY_REMEDY)
        signer, key = await asyncio.to_thread(self._successor, origin or keys[-1].name)
        if key in keys:
            raise GlpError("checkpoints.key: this key is or was in use already.", "Name a new key there, and reload.")
        note = await asyncio.to_thread(_signed, Note(succession_text(str(key))), signer, key)
        succession = str(await asyncio.to_thread(_signed, note, old, keys[-1])) if old else None
        records = (*key_records(self._daemon.journal.store.database), KeyRecord(str(key), succession))
        entry.subject, entry.detail = KEYS_SUBJECT, msgspec.to_builtins(Keys(records))
        self._signer = None  # whether or not the entry is written, the journal then says which key to open
        await self._daemon.recorder.record(entry)
        self._signer, self._opened_from = signer, config.key
        self._remove(keys)

    def _remove(self, retired: list[VerifierKey]) -> None:
        for key in retired:
            with suppress(OSError):  # the next start tries again
                self._own_file(key).unlink()

    def _successor(self, name: str) -> tuple[Signer, VerifierKey]:
        config = self._daemon.config.checkpoints
        if config.key is not None:
            signer = ConfiguredSigner(config.key)
            return signer, VerifierKey.of(name, signer.public_key())
        own = SoftwareSigner.generate(config.algorithm)
        key = VerifierKey.of(name, own.public_key())
        try:
            write_durably(self._own_file(key), own.pem())
        except OSError as error:
            raise GlpError(f"A new signing key cannot be stored: {error.strerror}.", "Check the disk.") from None
        return own, key

    def _open_if_current(self, config: KeyConfig | None, key: VerifierKey) -> Signer | None:
        if config is None and not self._own_file(key).exists():
            return None
        signer = ConfiguredSigner(config) if config else SoftwareSigner.read(self._own_file(key))
        return signer if _holds(signer, key) else None

    def _find(self, key: VerifierKey) -> Signer | None:
        return next((signer for signer in self._candidates(key) if signer and _holds(signer, key)), None)

    def _candidates(self, key: VerifierKey) -> Iterator[Signer | None]:
        config = self._daemon.config.checkpoints
        yield self._signer
        for opening in (
            partial(self._open_if_current, place, key) for place in (None, config.key, config.previous_key)
        ):
            with suppress(GlpError):
                yield opening()

    def _own_file(self, key: VerifierKey) -> Path:
        return own_key_file(self._daemon.journal.folder.private, key)


def _holds(signer: Signer, key: VerifierKey) -> bool:
    return VerifierKey.of(key.name, signer.public_key()) == key


def _signed(note: Note, signer: Signer, key: VerifierKey) -> Note:
    signature = signer.sign(note.text.encode())
    if not key.accepts(signature, note.text.encode()):
        raise GlpError(f"The signer's signature does not match the key {key.label}.", "Check checkpoints.key.")
    return note.with_signature(key, signature)
