"""Puts an entry and its payload on the trail: masked, committed to, and stored or withheld."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from enum import Enum, auto

from glp_daemon.journal.bodies import BodyRules, Treatment, mask_paths
from glp_daemon.journal.redaction import Redactor, without_uri_credentials
from glp_daemon.journal.writer import Journal, StoredBody
from glp_daemon.protocol.canonical import canonical
from glp_daemon.protocol.exact_json import parse, table
from glp_schema.chain import SALT_BYTES, body_hash, payload_digest, payload_key
from glp_schema.config.bodies import BodiesConfig
from glp_schema.entry import Body, Entry

SMALL_BODY_BYTES = 64 * 1024
# From here on, hashing is worth a thread: it releases the interpreter for other calls.
THREAD_FROM_BYTES = 2 * 1024 * 1024
# Redaction paths are followed in Python, which takes far longer than hashing.
THREAD_FROM_BYTES_WITH_PATHS = 16 * 1024

_AS_ASKED = Treatment("redacted", frozenset())

_salts: list[bytes] = []


def _salt() -> bytes:
    """Drawn many at a time, which spares each body a system call."""
    try:
        return _salts.pop()
    except IndexError:
        drawn = os.urandom(SALT_BYTES * 256)
        _salts.extend(drawn[at : at + SALT_BYTES] for at in range(SALT_BYTES, len(drawn), SALT_BYTES))
        return drawn[:SALT_BYTES]


def digest_key_id(key_of: Callable[[str], bytes]) -> str:
    """Each nonce starts with it, so that a digest made with a lost key is told from a payload that differs."""
    return key_of("key id").hex()[:8]


class Keep(Enum):
    """How much of a payload is stored. Configured secrets never are."""

    REDACTED = auto()
    REDACTED_IF_SMALL = auto()
    FULL = auto()
    NOTHING = auto()


class Recorder:
    def __init__(self, journal: Journal, redactor: Redactor) -> None:
        self.journal = journal
        self.redactor = redactor
        self.bodies = BodyRules(BodiesConfig())
        self._digest_key = journal.folder.digest_key()
        self._key_id = digest_key_id(self.key_of)

    def record(
        self,
        entry: Entry,
        payload: bytes | None = None,
        keep: Keep = Keep.REDACTED,
        tools: tuple[str, ...] = (),
        then: Entry | None = None,
    ) -> Awaitable[int]:
        """Gives the entry's `seq` once it is on disk. The entry `then` comes next, in the same commit.

        `payload` is JSON, unless nothing of it is kept. `tools` are those whose data it holds, for `[bodies]`.
        """
        thread_from = THREAD_FROM_BYTES_WITH_PATHS if self.bodies.strictest.paths else THREAD_FROM_BYTES
        if payload is not None and len(payload) >= thread_from:
            return self._record_large(entry, payload, keep, tools, then)
        return self._append(entry, self.prepare(entry, payload, keep, tools), then)

    def note(
        self, entry: Entry, payload: bytes | None = None, keep: Keep = Keep.REDACTED, tools: tuple[str, ...] = ()
    ) -> None:
        """The same, where nothing waits for the entry."""
        self.journal.note(entry, self.prepare(entry, payload, keep, tools))

    def prepare(
        self, entry: Entry, payload: bytes | None, keep: Keep, tools: tuple[str, ...] = ()
    ) -> StoredBody | None:
        """Masks the entry's own text, sets its commitment to `payload`, and gives what is to be stored."""
        treatment = self.bodies.of_tools(tools) if tools else self._treatment(entry)
        self._mask_text(entry)
        if payload is None:
            return None
        content = self._kept(payload, keep, treatment)
        body = None if content is None else StoredBody(_salt(), self.journal.store.cipher.seal(entry, content))
        stored_hash = None if body is None else body_hash(body.salt, body.content)
        if content is payload:
            entry.body = Body(len(payload), stored_hash)
            return body
        entry.body = Body(len(payload), stored_hash, *self.digest(payload))
        is_call = tools and entry.kind in ("request", "local")
        if is_call and (arguments := table(parse(payload)).get("arguments")) is not None:
            # Whoever holds the arguments seldom knows the bytes around them, or the order of their keys.
            digest, _ = self.digest(canonical(arguments), entry.body.nonce)
            entry.detail = {**(entry.detail or {}), "arguments_digest": digest}
        return body

    def _treatment(self, entry: Entry) -> Treatment:
        """For an entry that does not come from the call path. `[bodies]` does not govern the daemon's own records."""
        if entry.subject is not None or (entry.method or "").startswith("glp/"):
            return _AS_ASKED
        if entry.kind == "event" and entry.server and entry.tool:
            return self.bodies.of_tools((entry.tool,))
        is_own_tool = entry.server is None and (entry.tool or "").startswith("glp_") and entry.rule != "tool:unknown"
        is_a_hosts = (entry.kind == "local" and not is_own_tool) or (entry.method or "").startswith("notifications/")
        return self.bodies.strictest if is_a_hosts else _AS_ASKED

    def _kept(self, payload: bytes, keep: Keep, treatment: Treatment) -> bytes | None:
        if keep is Keep.NOTHING or treatment.mode == "hash_only":
            return None
        if keep is Keep.FULL or treatment.mode == "full":
            return self.redactor.secrets_only(payload)
        if keep is Keep.REDACTED_IF_SMALL and len(payload) > SMALL_BODY_BYTES:
            return None
        content = mask_paths(payload, treatment.paths) if treatment.paths else payload
        return None if content is None else self.redactor.payload(content)

    def key_of(self, nonce: str) -> bytes:
        return payload_key(self._digest_key, nonce)

    def digest(self, payload: bytes, nonce: str | None = None) -> tuple[str, str]:
        """The keyed digest of `payload`, and the nonce that its key is made from."""
        nonce = nonce or self._key_id + os.urandom(12).hex()
        return payload_digest(self.key_of(nonce), payload), nonce

    def _mask_text(self, entry: Entry) -> None:
        mask = self.redactor.text
        if entry.method:
            entry.method = mask(entry.method)
        if entry.tool:
            entry.tool = mask(entry.tool)
            if ":" in entry.tool:  # a resource is named by its URI
                entry.tool = without_uri_credentials(entry.tool)
        if entry.reason:
            entry.reason = mask(entry.reason)
        if entry.error:
            entry.error = without_uri_credentials(mask(entry.error))

    def _append(self, entry: Entry, body: StoredBody | None, then: Entry | None) -> Awaitable[int]:
        written = self.journal.append(entry, body)
        if then is not None:
            self.note(then)
        return written

    async def _record_large(
        self, entry: Entry, payload: bytes, keep: Keep, tools: tuple[str, ...], then: Entry | None
    ) -> int:
        return await self._append(entry, await asyncio.to_thread(self.prepare, entry, payload, keep, tools), then)
