"""Private keys, each sealed with its owner's password. Sealing and opening are slow: call them in a thread."""

import hashlib
import os
import unicodedata
from contextlib import suppress
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from glp_daemon.durable import make_private_folder, write_durably
from glp_daemon.journal.clock import now_and_offset
from glp_schema.chain import Head, storable_text
from glp_schema.entry import Actor, Entry, Via
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE
from glp_schema.signature import SIGNATURE_SUBJECT, Signature, Statement

# scrypt's N, r and p: 16 MiB, filled five times.
COST = (2**14, 8, 5)
ROLL = "confirmed.json"


class _Sealed(msgspec.Struct):
    cost: tuple[int, int, int]
    salt: bytes
    nonce: bytes
    private_key: bytes
    code_hash: str


class KeyFolder:
    """A file is named after its public key, so it counts only once the journal names that key."""

    def __init__(self, private: Path) -> None:
        self._path = private / "signers"

    def create(self, password: str, code: str = "") -> str:
        """Seals a new key, and gives its public half."""
        private_key, salt, nonce = Ed25519PrivateKey.generate(), os.urandom(16), os.urandom(12)
        key = public_key(private_key)
        sealed = _cipher(password, salt, COST).encrypt(nonce, private_key.private_bytes_raw(), key.encode())
        try:
            make_private_folder(self._path)
            write_durably(self._path / key, msgspec.json.encode(_Sealed(COST, salt, nonce, sealed, _hash(code, salt))))
        except OSError as error:
            raise GlpError(f"The key cannot be stored: {error.strerror}.", "Tell the lab's IT person.") from None
        return key

    def open(self, key: str, password: str) -> Ed25519PrivateKey | None:
        """`None` where the password is wrong, or the file holds any key but `key`."""
        sealed = self._read(key)
        try:
            raw = _cipher(password, sealed.salt, sealed.cost).decrypt(sealed.nonce, sealed.private_key, key.encode())
        except InvalidTag:
            return None
        private_key = Ed25519PrivateKey.from_private_bytes(raw)
        return private_key if public_key(private_key) == key else None

    def has_code(self, key: str, code: str) -> bool:
        sealed = self._read(key)
        return _hash(code, sealed.salt) == sealed.code_hash

    def keep_roll(self, keys: dict[str, str]) -> None:
        """Copies from the journal whose key is which, for the day on which the journal cannot be read."""
        if self._path.exists():
            with suppress(OSError):  # the next start tries again
                write_durably(self._path / ROLL, msgspec.json.encode(keys))

    def open_without_journal(self, person: str, password: str) -> Ed25519PrivateKey:
        """For closing a segment that is so broken that no daemon starts."""
        try:
            key = msgspec.json.decode((self._path / ROLL).read_bytes(), type=dict[str, str])[person]
        except (OSError, KeyError, *UNDECODABLE):
            raise GlpError(f"`{person}` has no confirmed signing key in {self._path}.", "Name a signer.") from None
        if (private_key := self.open(key, password)) is None:
            raise GlpError(f"The password of `{person}` is wrong. Nothing was done.", "Run the command again.")
        return private_key

    def destroy(self, key: str) -> None:
        (self._path / key).unlink(missing_ok=True)

    def _read(self, key: str) -> _Sealed:
        try:
            return msgspec.json.decode((self._path / key).read_bytes(), type=_Sealed)
        except (OSError, *UNDECODABLE):
            remedy = "Restore the daemon's private folder, or have the key revoked and enrol again."
            raise GlpError(f"The sealed key {self._path / key} is missing or damaged.", remedy) from None


def public_key(private_key: Ed25519PrivateKey) -> str:
    return private_key.public_key().public_bytes_raw().hex()


def signature_entry(private_key: Ed25519PrivateKey, actor: Actor, via: Via | None, signed: Head, meaning: str) -> Entry:
    """The entry in which `actor` signs the entry `signed`."""
    now, offset = now_and_offset()
    statement = Statement(
        signer=actor.id,
        name=storable_text(actor.name),
        role=actor.role,
        meaning=storable_text(meaning),
        time=now,
        utc_offset=offset,
        seq=signed.seq,
        entry_hash=signed.entry_hash,
        key=public_key(private_key),
    )
    signature = Signature(**msgspec.structs.asdict(statement), value=private_key.sign(statement.signed_bytes()).hex())
    return Entry(
        kind="event",
        record_class="gxp_data",
        principal=msgspec.structs.replace(actor, proof="password"),
        via=via,
        method="signature",
        reason=f"Entry {signed.seq} signed: {meaning}",
        status="ok",
        parent=signed.seq,
        subject=f"{SIGNATURE_SUBJECT}{signed.seq}",
        detail=msgspec.to_builtins(signature),
    )


def _cipher(password: str, salt: bytes, cost: tuple[int, int, int]) -> AESGCM:
    # Keyboards differ in whether `ü` is one character or two.
    typed, (n, r, p) = unicodedata.normalize("NFKC", password).encode(), cost
    return AESGCM(hashlib.scrypt(typed, salt=salt, n=n, r=r, p=p, dklen=32))


def _hash(code: str, salt: bytes) -> str:
    """A code is copied by hand, so case, spaces, dashes and look-alike letters do not count."""
    plain = "".join(filter(str.isalnum, code.upper())).translate(str.maketrans("OIL", "011"))
    return hashlib.sha256(salt + plain.encode()).hexdigest()
