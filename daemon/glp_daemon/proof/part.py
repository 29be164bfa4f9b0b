"""The daemon's part that signs, and that stops forwarding when the trail is broken."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import TYPE_CHECKING

import apsw

from glp_daemon.background import spawn
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.part import Part
from glp_daemon.proof.anchoring import Anchoring
from glp_daemon.proof.checkpoints import Checkpoints
from glp_daemon.proof.growth import MAX_STEP, Altered, first_seq
from glp_daemon.proof.keyring import Keyring
from glp_schema.entry import Entry, system_event
from glp_schema.errors import GlpError
from glp_schema.notes import Note, VerifierKey, statement
from glp_schema.sealing import SUCCESSION, TRAIL_SUBJECT

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

# Looking on a timer, not on each commit, keeps all of this off the call path.
LOOK_SECONDS = 1.0
RETRY_SECONDS = 10
RETRY_WRITING_SECONDS = 0.5
LAST_SIGNING_SECONDS = 20
BROKEN, UNSIGNED = "broken trail", "signing"
BROKEN_REMEDY = "Tell QA. Work goes on after `glp-audit segment close`."


class Proof(Part):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__(daemon)
        self.broken: str | None = None  # why nothing is forwarded
        self._keyring = Keyring(daemon)
        self._checkpoints = Checkpoints(daemon, self._keyring)
        self._anchoring = Anchoring(daemon, self._checkpoints)
        self._one_at_a_time = asyncio.Lock()
        self._cannot_sign: Altered | None = None
        self._signed_at = time.monotonic()

    async def start(self) -> None:
        store = self.daemon.journal.store
        if (state := store.state(TRAIL_SUBJECT)) and state.entry.seq >= first_seq(store) and state.entry.error:
            self._halt(state.entry.error)
        try:
            await self._checkpoints.take_over()
            await self._keyring.ready()
        except GlpError as error:
            self._fail(error)
        self.daemon.journal.on_segment.append(self._segment_started)
        self._timer = spawn(self._keep_signing())
        self._anchoring.start()

    async def stop(self) -> None:
        with suppress(GlpError, TimeoutError):
            async with asyncio.timeout(LAST_SIGNING_SECONDS):
                await self.checkpoint()
        self._timer.cancel()
        await self._anchoring.stop()

    def report(self) -> dict[str, str]:
        size = self._checkpoints.size
        return {"Signed": f"up to entry {size}" if size else "not yet", **self._anchoring.report()}

    @property
    def signed_to(self) -> int:
        return self._checkpoints.size

    def keys(self) -> list[VerifierKey]:
        """Every key so far, oldest first."""
        return self._keyring.keys

    async def checkpoint(self) -> str:
        """A fresh note, which covers every entry that is on disk now."""
        async with self._one_at_a_time:
            try:
                if self._cannot_sign:
                    raise Altered(self._cannot_sign.cause)
                signed = await self._checkpoints.sign()
            except GlpError as error:
                self._fail(error)
                raise GlpError(f"No checkpoint can be signed. {error.cause}", error.remedy or BROKEN_REMEDY) from None
        self._signed_at = time.monotonic()
        self.daemon.alerts.clear(UNSIGNED)
        return signed.note

    async def sign_work(self) -> None:
        """Signs, unless all that is new is the record of signing."""
        if self._checkpoints.has_unsigned_work():
            await self.checkpoint()

    async def sign(self, purpose: str, text: str) -> str:
        """A note of the line `glp-audit PURPOSE` and then `text`, such as the hash of a manifest."""
        assert purpose != SUCCESSION
        async with self._one_at_a_time:
            return str(await self._keyring.sign(Note(statement(purpose, text))))

    async def with_current_key(self, note: Note) -> Note:
        """A checkpoint of an earlier key, signed by the current one too, so that either key can check it."""
        async with self._one_at_a_time:
            keys = self.keys()
            if note.signer(keys) != keys[-1]:
                with suppress(GlpError):
                    return await self._keyring.sign(note)
        return note

    async def rotate(self, entry: Entry, *, old_key_lost: bool) -> None:
        with suppress(GlpError):  # the old key vouches for as much as it can
            await self.checkpoint()
        async with self._one_at_a_time:
            await self._keyring.replace(entry, old_key_lost=old_key_lost)
        with suppress(GlpError):
            await self.checkpoint()

    def mark_broken(self, cause: str) -> None:
        """Stops forwarding until a new segment starts. It is recorded, so a restart does not lift it."""
        if self.broken is None:
            spawn(self._see_recorded(self._record_break(cause), cause))
        self._halt(self.broken or cause)

    def _record_break(self, cause: str) -> Awaitable[int]:
        entry = system_event("trail/broken", status="failed", subject=TRAIL_SUBJECT, error=cause)
        return self.daemon.recorder.record(entry)

    async def _see_recorded(self, written: Awaitable[int], cause: str) -> None:
        """What broke the trail may also keep the journal from being written for a while."""
        try:
            await written
        except JournalUnavailable:
            await asyncio.sleep(RETRY_WRITING_SECONDS)
            if self.broken is not None:
                spawn(self._see_recorded(self._record_break(cause), cause))

    def _halt(self, cause: str) -> None:
        self.broken = cause
        self.daemon.path.halts["trail"] = error = GlpError(f"The audit trail is broken. {cause}", BROKEN_REMEDY)
        self.daemon.alerts.alert(BROKEN, str(error))

    def _fail(self, error: GlpError) -> None:
        if isinstance(error, Altered):
            self._cannot_sign = error
            self.mark_broken(error.cause)
        elif not isinstance(error, JournalUnavailable):
            self.daemon.alerts.alert(UNSIGNED, f"No checkpoint can be signed. {error}")

    def _segment_started(self) -> None:
        if self.broken is not None:
            self.daemon.recorder.note(system_event("trail/resumed", subject=TRAIL_SUBJECT))
        self.broken = self._cannot_sign = None
        self.daemon.path.halts.pop("trail", None)
        self.daemon.alerts.clear(BROKEN)
        spawn(self._sign_or_wait())

    async def _keep_signing(self) -> None:
        if self._checkpoints.is_segment_unsigned():
            await self._sign_or_wait()
        while True:
            interval = self.daemon.config.checkpoints.every_seconds
            await asyncio.sleep(min(LOOK_SECONDS, interval))
            if self.broken is not None:
                self._halt(self.broken)  # repeats the alert
            is_due = time.monotonic() - self._signed_at > interval - 2 * LOOK_SECONDS
            is_full = self.daemon.journal.store.tip.seq - self._checkpoints.size >= MAX_STEP
            try:
                if not self._cannot_sign and (is_due or is_full) and self._checkpoints.has_unsigned_work():
                    await self._sign_or_wait()
            except apsw.Error as error:
                self._fail(GlpError(f"The journal cannot be read: {error}.", "Run `glp-audit verify`."))

    async def _sign_or_wait(self) -> None:
        try:
            await self.checkpoint()
        except GlpError:
            await asyncio.sleep(min(RETRY_SECONDS, self.daemon.config.checkpoints.every_seconds))
