"""Checks the signatures in a journal, with no daemon and no secret. Every query uses an index."""

from collections.abc import Iterator

import apsw
import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from glp_schema.chain import decode_entry
from glp_schema.control.trail import Problem
from glp_schema.entry import Entry
from glp_schema.shapes import UNDECODABLE
from glp_schema.signature import (
    CONFIRMED,
    REPLACED_KEY,
    ROOT,
    SIGNATURE_SUBJECT,
    SIGNER_SUBJECT,
    Signature,
    SignerKey,
    is_confirmed,
    root_may_confirm,
)

_UNDER = "SELECT seq FROM {0} WHERE subject >= ?{1} AND subject < ?{1} || char(0x10ffff)"
_KEYS_AND_SIGNATURES = {
    table: f"SELECT seq, entry FROM {table}"
    f" WHERE seq IN ({_UNDER.format(table, 1)} UNION ALL {_UNDER.format(table, 2)}) ORDER BY seq"
    for table in ("carried", "journal")
}


def signature_problems(database: apsw.Connection) -> Iterator[Problem]:
    """Each key came in by the rules, and each signature was made with its signer's key of that time."""
    walk = _Walk(database)
    for table, query in _KEYS_AND_SIGNATURES.items():
        if not database.table_exists("main", table):
            continue
        for seq, text in database.execute(query, (SIGNER_SUBJECT, SIGNATURE_SUBJECT)):
            try:
                entry, fault = decode_entry(text), None
                if table == "carried":
                    walk.take_over(entry)
                elif (entry.subject or "").startswith(SIGNER_SUBJECT):
                    fault = walk.key_fault(entry)
                else:
                    fault = walk.signature_fault(entry)
            except (TypeError, *UNDECODABLE):
                fault = "holds a key or a signature that cannot be read"
            if fault:
                yield Problem("signature", f"Entry {seq} {fault}.", seq)


class _Walk:
    def __init__(self, database: apsw.Connection) -> None:
        self._database = database
        self._first = database.execute("SELECT min(seq) FROM journal").get or 0
        self._keys: dict[str, SignerKey] = {}
        self._ever_active: set[str] = set()
        self._vouched: set[tuple[int, str, str]] = set()  # entry, signer and meaning of sound signatures on keys

    def take_over(self, entry: Entry) -> None:
        """A key from an earlier segment, which is checked there."""
        key = msgspec.convert(entry.detail, SignerKey)
        self._vouched |= {(key.enrolment, confirmer, CONFIRMED) for confirmer in key.confirmers}
        self._accept(key)

    def signature_fault(self, entry: Entry) -> str | None:
        signature, actor = msgspec.convert(entry.detail, Signature), entry.principal
        key, whose = self._keys.get(signature.signer), f"holds a signature of {signature.name}"
        if key is None or (key.state, key.key, key.name) != ("active", signature.key, signature.name):
            return f"{whose} that was not made with their confirmed key"
        try:
            public_key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signature.key))
            public_key.verify(bytes.fromhex(signature.value), signature.signed_bytes())
        except InvalidSignature:
            return f"{whose} that was altered"
        if actor is None or (actor.id, actor.name, actor.role) != (signature.signer, signature.name, signature.role):
            return f"{whose}, but names someone else"
        if (entry.parent, entry.subject) != (signature.seq, f"{SIGNATURE_SUBJECT}{signature.seq}"):
            return f"{whose} that was moved from entry {signature.seq}"
        found = self._database.execute("SELECT entry_hash FROM journal WHERE seq = ?", (signature.seq,)).get
        if signature.seq >= self._first and found != signature.entry_hash:
            return f"{whose} that was made for something other than what entry {signature.seq} now is"
        if signature.meaning in (CONFIRMED, REPLACED_KEY):
            self._vouched.add((signature.seq, signature.signer, signature.meaning))
        return None

    def key_fault(self, entry: Entry) -> str | None:
        key = msgspec.convert(entry.detail, SignerKey)
        old = self._keys.get(key.signer)
        if entry.subject != SIGNER_SUBJECT + key.signer:
            return f"holds the key of {key.name} under another id"
        if key.state == "active" and not self._came_in_rightly(key, old):
            self._keys.pop(key.signer, None)
            return f"gives {key.name} a key that was not confirmed"
        self._accept(key)
        return None

    def _accept(self, key: SignerKey) -> None:
        self._keys[key.signer] = key
        if key.state == "active" or key.replaces:
            self._ever_active.add(key.signer)

    def _came_in_rightly(self, key: SignerKey, old: SignerKey | None) -> bool:
        text = self._database.execute("SELECT entry FROM journal WHERE seq = ?", (key.enrolment,)).get
        if old is None or old.name != key.name:
            return False
        if key.enrolment >= self._first and (text is None or _identity(_key_in(text)) != _identity(key)):
            return False
        if old.state == "active":  # a change of password
            return (key.enrolment, key.signer, REPLACED_KEY) in self._vouched
        others = sum(other.state == "active" for other in self._keys.values())
        return (
            (old.state, _identity(old)) == ("pending", _identity(key))
            and key.replaces == (key.signer in self._ever_active)
            and all((key.enrolment, who, CONFIRMED) in self._vouched for who in key.confirmers if who != ROOT)
            and (ROOT not in key.confirmers or root_may_confirm(others))
            and is_confirmed(key, others)
        )


def _identity(key: SignerKey) -> tuple[object, ...]:
    return key.signer, key.name, key.key, key.own_account, key.replaces


def _key_in(text: str) -> SignerKey:
    return msgspec.convert(decode_entry(text).detail, SignerKey)
