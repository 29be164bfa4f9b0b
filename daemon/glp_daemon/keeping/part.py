"""Sets up encryption, keeps copies and removals apart, and finishes what a crash cut short."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from glp_daemon.background import spawn
from glp_daemon.keeping.closing import record_broken_files
from glp_daemon.keeping.erasure import finish_erasure, is_unfinished
from glp_daemon.keeping.retention import finish_disposal, holds, study_ids
from glp_daemon.part import Part
from glp_schema.config import Config
from glp_schema.entry import system_event
from glp_schema.errors import GlpError

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

ENCRYPTION_SUBJECT = "encryption"
RETRY_SECONDS = 1


class Keeper(Part):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__(daemon)
        self._new_key: str | None = None
        self._copies = 0
        self._change: str | None = None
        self._retrying: asyncio.Task[None] | None = None
        self._study_ids: dict[int, list[str]] = {}

    @property
    def staging(self) -> Path:
        """Where a snapshot stands while it is sent."""
        return self.daemon.journal.folder.private / "staging"

    def prepare(self, config: Config) -> None:
        if config.encryption.bodies or config.encryption.fields:
            self._key_to_use()

    def configure(self) -> None:
        config, store, key_ids = self.daemon.config.encryption, self.daemon.journal.store, self._recorded_keys()
        if missing := [each for each in key_ids if each not in store.cipher.keys]:
            files = ", ".join(f"private/bodies-{each}.key" for each in missing)
            self.daemon.keep_alerting("encryption", f"Some bodies cannot be read until {files} is put back.")
        if not (config.bodies or config.fields):
            store.cipher.use(None)
            return
        if (key_id := self._key_to_use()) not in key_ids:
            key_ids = [*key_ids, key_id]
            entry = system_event("encryption/key", "config", subject=ENCRYPTION_SUBJECT, detail={"keys": key_ids})
            self.daemon.journal.note(entry)
        store.cipher.use(key_id, () if config.bodies else config.fields)

    def _recorded_keys(self) -> list[str]:
        record = self.daemon.journal.store.state(ENCRYPTION_SUBJECT)
        return list((record.entry.detail or {})["keys"]) if record else []

    def _key_to_use(self) -> str:
        """The last one that is recorded, unless it is lost."""
        cipher, recorded = self.daemon.journal.store.cipher, self._recorded_keys()
        if recorded and recorded[-1] in cipher.keys:
            return recorded[-1]
        try:
            self._new_key = self._new_key or cipher.new_key()
        except OSError as error:
            raise GlpError(f"encryption: its key cannot be stored: {error.strerror}.", "Check the disk.") from None
        return self._new_key

    async def start(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        shutil.rmtree(self.daemon.journal.folder.segments / "draft", ignore_errors=True)
        try:
            finish_disposal(self.daemon)
        except GlpError as error:
            self.daemon.keep_alerting("disposal", str(error))
        await record_broken_files(self.daemon)
        if is_unfinished(self.daemon):
            await self.finish_erasure(patience=0)

    async def stop(self) -> None:
        if self._retrying:
            self._retrying.cancel()

    def report(self) -> dict[str, str]:
        lines = {"Legal hold": ", ".join(holds(self.daemon))}
        if (start := self.daemon.journal.store.start) is not None:
            lines["Segment"] = str(start.number)
        if is_unfinished(self.daemon):
            lines["Erasure"] = "erased bytes are still on disk, until every reader of the journal has let go"
        return {label: line for label, line in lines.items() if line}

    async def studies_in(self, closed_segments: set[int]) -> dict[int, list[str]]:
        """Read once, since a closed segment's entries never change."""
        if unread := closed_segments - self._study_ids.keys():
            self._study_ids.update(await asyncio.to_thread(study_ids, self.daemon.journal.store.path, unread))
        return self._study_ids

    @property
    def is_copying(self) -> bool:
        return self._copies > 0

    @contextmanager
    def copying(self) -> Iterator[None]:
        """A copy must not take bodies along that an erasure has just listed the copies of."""
        if self._change:
            raise GlpError(f"{self._change} is under way. Nothing was done.", "Try again when it has ended.")
        self._copies += 1
        try:
            yield
        finally:
            self._copies -= 1

    @contextmanager
    def changing(self, what: str) -> Iterator[None]:
        if other := self._change or (self._copies and "An export, archive or backup"):
            raise GlpError(f"{other} is under way. Nothing was done.", "Try again when it has ended.")
        self._change = what
        try:
            yield
        finally:
            self._change = None

    async def finish_erasure(self, patience: int) -> bool:
        """Whether the bytes are off the disk. If a reader holds them past `patience` tries, trying goes on."""
        for _ in range(patience):
            if await finish_erasure(self.daemon):
                return True
            await asyncio.sleep(RETRY_SECONDS / 4)
        if await finish_erasure(self.daemon):
            return True
        if self._retrying is None or self._retrying.done():
            self._retrying = spawn(self._keep_trying())
        return False

    async def _keep_trying(self) -> None:
        while is_unfinished(self.daemon):
            await asyncio.sleep(RETRY_SECONDS)
            if not (self._change or self._copies):
                with self.changing("An erasure"):
                    await finish_erasure(self.daemon)
