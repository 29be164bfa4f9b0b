"""SHA-256 of many short messages at once. The daemon writes with hashlib, so `verify` checks it with other code."""

from collections.abc import Sequence

import stringzilla


def split(joined: bytes | None, separator: bytes) -> Sequence[bytes]:
    """Views of the parts, which serve wherever bytes are only read. Copies would cost as much as hashing them."""
    parts: Sequence[bytes] = [] if joined is None else stringzilla.Str(joined).split(separator)
    return parts


def sha256_each(messages: Sequence[bytes], prefix: bytes = b"") -> list[bytes]:
    """On a short message hashlib spends more on the call than on the hash. On a long one it is the faster."""
    lanes = stringzilla.Sha256s(len(messages))
    if prefix:
        lanes.update([prefix] * len(messages))
    digests: list[bytes] = lanes.update(messages).digest()
    return digests
