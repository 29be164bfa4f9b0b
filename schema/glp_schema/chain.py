"""The chain rule: an entry's bytes, its hash, the head, and the commitments to payloads."""

import hashlib
import hmac
import re
from typing import Any

import msgspec

from glp_schema.entry import Entry
from glp_schema.errors import GlpError

GENESIS_HASH = "0" * 64
MAX_TEXT_LENGTH = 4000
MAX_ITEMS = 10_000
MAX_SAFE_INTEGER = 2**53 - 1
SALT_BYTES = 16

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_HEAD_TEXT = re.compile(r"(?:seq=)?(\d{1,16})(?::|\s+entry_hash=)([0-9a-f]{64})")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
decode_entry = msgspec.json.Decoder(Entry).decode


class Head(msgspec.Struct, frozen=True):
    """The last entry of a trail at some moment."""

    entry_hash: str = GENESIS_HASH
    seq: int = 0

    def __str__(self) -> str:
        return f"{self.seq}:{self.entry_hash}"


def parse_head(text: str) -> Head:
    if not (match := _HEAD_TEXT.fullmatch(text.strip().lower())):
        raise GlpError(f"`{text}` is not a head.", "Give SEQ:HASH, as `glp-audit verify --print-head` prints it.")
    return Head(match[2], int(match[1]))


def encode_entry(entry: Entry) -> bytes:
    """The entry's RFC 8785 bytes.

    For ASCII keys, safe integers and valid strings, sorted compact JSON is RFC 8785. Whatever lies
    outside that set is rewritten first, so that no input can stop the journal.
    """
    if entry.detail is None:
        try:
            encoded = _encode_sorted(entry)
        except UnicodeEncodeError:
            pass
        else:
            if len(encoded) <= MAX_TEXT_LENGTH and b"\\u0000" not in encoded:
                return encoded
    return _encode_sorted(_storable(entry))


def storable_text(text: str) -> str:
    """`text` as an entry can hold it: NUL and lone surrogates spelt out, and an excess cut with a mark."""
    text = _UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text[: MAX_TEXT_LENGTH + 1])
    return text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 1] + "…"


def _storable(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        value = {name: field for name, field in msgspec.structs.asdict(value).items() if field is not None}
    if isinstance(value, dict):
        return {_ascii_key(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value[:MAX_ITEMS]]
    if value is None or (isinstance(value, int) and abs(value) <= MAX_SAFE_INTEGER):
        return value
    return storable_text(str(value))


def _ascii_key(key: object) -> str:
    return str(key).encode("unicode_escape").decode()[:MAX_TEXT_LENGTH]


def entry_hash(encoded: bytes) -> str:
    return hashlib.sha256(encoded).hexdigest()


def body_hash(salt: bytes, content: bytes) -> str:
    """Commits to stored bytes. The salt is erased with them, so that the hash then gives nothing away."""
    if len(salt) != SALT_BYTES:
        return ""  # matches no entry: else the start of a payload could be hidden in its salt
    digest = hashlib.sha256(salt)
    digest.update(content)
    return digest.hexdigest()


def payload_key(journal_key: bytes, nonce: str) -> bytes:
    """The key of one withheld payload. It can be handed out without opening any other."""
    return hmac.digest(journal_key, nonce.encode(), "sha256")


def payload_digest(key: bytes, payload: bytes) -> str:
    """Commits to withheld bytes. It is keyed, or a short password could be found by trying."""
    return hmac.digest(key, payload, "sha256").hex()
