"""Encrypts bodies, or chosen fields of them, before they are stored.

An entry commits to the stored bytes, so a trail is verified without any key.
"""

import hashlib
import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from glp_daemon.durable import write_durably
from glp_schema.entry import Entry
from glp_schema.shapes import UNDECODABLE

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

KEY_BYTES = 32
NONCE_BYTES = 12
MARK = b'{"glp_encrypted":"'

_ENVELOPE = re.compile(re.escape(MARK) + rb'([0-9a-f]{8}):([A-Za-z0-9+/=]++)"\}')
_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:\s*+)?')
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


class Cipher:
    """Seals nothing until `use` is called, and opens whatever a key in `private` fits."""

    def __init__(self, private: Path) -> None:
        self._private = private
        self._key_id: str | None = None
        self._fields: frozenset[str] = frozenset()

    @cached_property
    def keys(self) -> dict[str, "AESGCMSIV"]:
        keys = {}
        with suppress(PermissionError):  # a reader who is not the daemon
            for file in self._private.glob("bodies-*.key"):
                from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

                with suppress(OSError, ValueError):  # the daemon raises an alert for a key that it lacks
                    secret = file.read_bytes()
                    keys[_key_id(secret)] = AESGCMSIV(secret)
        return keys

    def new_key(self) -> str:
        secret = os.urandom(KEY_BYTES)
        write_durably(self._private / f"bodies-{_key_id(secret)}.key", secret)
        vars(self).pop("keys", None)
        return _key_id(secret)

    def use(self, key_id: str | None, fields: Iterable[str] = ()) -> None:
        """With no `fields`, whole bodies are sealed."""
        self._key_id, self._fields = key_id, frozenset(name.strip().casefold() for name in fields)

    def seal(self, entry: Entry, content: bytes) -> bytes:
        """What is to be stored. State stays readable, or a lost key would take the policy with it."""
        if self._key_id is None or entry.subject is not None:
            return content
        if self._fields and MARK not in content:
            with suppress(*UNDECODABLE):  # what cannot be searched is sealed whole
                return self._sealed_fields(content.decode())
        return self._envelope(content)

    def open(self, content: bytes) -> bytes:
        """The bytes that were sealed. An envelope whose key is not here stays as it is."""
        return _ENVELOPE.sub(self._opened, content) if MARK in content else content

    def _sealed_fields(self, text: str) -> bytes:
        pieces, done = [], 0
        for start, end in self._spans(text):
            pieces += [text[done:start].encode(), self._envelope(text[start:end].encode())]
            done = end
        return b"".join([*pieces, text[done:].encode()])

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        position = 0
        while token := _STRING.search(text, position):
            position, value = token.end(), json.loads(token[1]).casefold()
            if token[2]:
                if value in self._fields:
                    start, position = position, _skip_value(text, position)[1]
                    yield start, position
            elif any(name in value for name in self._fields):  # servers often repeat their data as text
                yield token.span()

    def _envelope(self, plain: bytes) -> bytes:
        assert self._key_id is not None
        nonce = os.urandom(NONCE_BYTES)
        sealed = b64encode(nonce + self.keys[self._key_id].encrypt(nonce, plain, None))
        return b'%s%s:%s"}' % (MARK, self._key_id.encode(), sealed)

    def _opened(self, envelope: re.Match[bytes]) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            sealed = b64decode(envelope[2])
            return self.keys[envelope[1].decode()].decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
        except (KeyError, ValueError, InvalidTag):
            return envelope[0]


def _key_id(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()[:8]
