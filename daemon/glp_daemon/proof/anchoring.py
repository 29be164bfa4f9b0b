"""Keeps each anchor up to date. A checkpoint covers all before it, so only the newest is ever sent."""

import asyncio
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from glp_daemon.background import log, spawn
from glp_daemon.proof.anchors import deliver
from glp_daemon.proof.checkpoints import Checkpoints
from glp_daemon.proof.records import checkpoint_at_or_after
from glp_daemon.worker import run_in_process
from glp_schema.config.proof import AnchorConfig
from glp_schema.entry import system_event
from glp_schema.errors import GlpError
from glp_schema.periods import distance
from glp_schema.sealing import ANCHOR_SUBJECT, Anchored

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

LOOK_SECONDS = 1.0
FIRST_RETRY_SECONDS = 2
START_UP_SECONDS = 20  # of the process that delivers, on a busy machine
LAST_DELIVERY_SECONDS = 15
TOKEN_PIECE_BYTES = 2400


@dataclass
class _Standing:
    config: AnchorConfig
    note: str = ""
    due: float = 0
    failures: int = 0
    failure: str | None = None
    delivery: asyncio.Task[None] | None = None

    @property
    def size(self) -> int:
        return int(self.note.split("\n")[1]) if self.note else 0


class Anchoring:
    def __init__(self, daemon: "Daemon", checkpoints: Checkpoints) -> None:
        self._daemon, self._checkpoints = daemon, checkpoints
        self._anchors: dict[str, _Standing] = {}

    def start(self) -> None:
        self._timer = spawn(self._keep_sending())

    async def stop(self) -> None:
        """What does not arrive now is sent after the next start."""
        self._timer.cancel()
        deadline = time.monotonic() + LAST_DELIVERY_SECONDS
        for _ in ("those under way", "the last checkpoint"):
            if running := self._send(is_last=True):
                await asyncio.wait(running, timeout=max(0, deadline - time.monotonic()))
        for delivery in self._running():
            delivery.cancel()

    def report(self) -> dict[str, str]:
        return {
            f"Anchor {name}": f"up to entry {each.size}" + (f"; failing: {each.failure}" if each.failure else "")
            for name, each in self._anchors.items()
        }

    async def _keep_sending(self) -> None:
        while True:
            self._send()
            await asyncio.sleep(min([LOOK_SECONDS, *(each.config.every_seconds for each in self._anchors.values())]))

    def _send(self, *, is_last: bool = False) -> list[asyncio.Task[None]]:
        self._follow_config()
        last = self._checkpoints.last
        for name, anchor in self._anchors.items():
            is_free = anchor.delivery is None or anchor.delivery.done()
            if last and last.note != anchor.note and is_free and (is_last or time.monotonic() >= anchor.due):
                anchor.delivery = spawn(self._deliver(name, anchor, last.note))
        return self._running()

    def _running(self) -> list[asyncio.Task[None]]:
        return [each.delivery for each in self._anchors.values() if each.delivery and not each.delivery.done()]

    def _follow_config(self) -> None:
        wanted = self._daemon.config.anchors
        for name in self._anchors.keys() - wanted.keys():
            del self._anchors[name]
            self._daemon.alerts.clear(f"anchor {name}")
        for name, config in wanted.items():
            if name not in self._anchors:
                state = self._daemon.journal.store.state(ANCHOR_SUBJECT + name)
                self._anchors[name] = _Standing(config, (state.entry.detail or {}).get("note", "") if state else "")
            elif self._anchors[name].config != config:
                self._anchors[name].config, self._anchors[name].due = config, 0

    async def _deliver(self, name: str, anchor: _Standing, note: str) -> None:
        config = anchor.config
        anchor.due = time.monotonic() + config.every_seconds
        try:
            async with asyncio.timeout(config.timeout + START_UP_SECONDS):
                token = await run_in_process(deliver, config, note) or b""
            pieces = tuple(token[at : at + TOKEN_PIECE_BYTES] for at in range(0, len(token), TOKEN_PIECE_BYTES))
            detail = msgspec.to_builtins(Anchored(config.kind, note, pieces))
            await self._daemon.recorder.record(
                system_event("anchor/stored", subject=ANCHOR_SUBJECT + name, detail=detail)
            )
        except Exception as error:  # whatever a library raises, the anchor is tried again and can become overdue
            self._failed(name, anchor, str(error) if isinstance(error, GlpError) else f"{type(error).__name__}.")
        else:
            anchor.note, anchor.failures, anchor.failure = note, 0, None
            self._daemon.alerts.clear(f"anchor {name}")

    def _failed(self, name: str, anchor: _Standing, cause: str) -> None:
        config, store = anchor.config, self._daemon.journal.store
        anchor.failure = self._daemon.recorder.redactor.text(cause)
        anchor.due = time.monotonic() + min(FIRST_RETRY_SECONDS * 2**anchor.failures, config.every_seconds)
        anchor.failures = min(anchor.failures + 1, 20)
        log.warning("an anchor failed, and will be tried again", anchor=name, cause=anchor.failure)
        # Counted from the first checkpoint that it lacks, so that restarts do not put the alert off.
        lacking = checkpoint_at_or_after(store.database, anchor.size + 1)
        if lacking and (record := store.record(lacking[0])):
            since = record.entry.timestamp
            if distance(since) > config.overdue_seconds:
                text = f"The anchor {name} is overdue: it lacks the checkpoints since {since}. {anchor.failure}"
                self._daemon.alerts.alert(f"anchor {name}", text)
