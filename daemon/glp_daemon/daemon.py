"""The parts of a running daemon, and how it starts, reloads and stops."""

import asyncio
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

import msgspec

from glp_daemon.access.policy import Policy
from glp_daemon.alerts import Alerts
from glp_daemon.background import log, spawn
from glp_daemon.calls.path import CallPath
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.recorder import Recorder
from glp_daemon.journal.redaction import Redactor
from glp_daemon.journal.writer import Journal, JournalUnavailable
from glp_daemon.operations.dispatcher import Dispatcher
from glp_daemon.part import Part, part_classes
from glp_daemon.protocol.revisions import LIST_CHANGES, TOOLS_CHANGED
from glp_daemon.revision import Revision
from glp_daemon.separation import check_separation
from glp_daemon.sessions.session import Session
from glp_daemon.settings import Settings
from glp_daemon.upstreams.registry import Upstreams
from glp_daemon.upstreams.upstream import Surroundings
from glp_schema import __version__
from glp_schema.config import PolicyConfig
from glp_schema.control.service import Change
from glp_schema.entry import Entry, system_event
from glp_schema.errors import GlpError
from glp_schema.periods import timestamp_now

PartT = TypeVar("PartT", bound=Part)

SUBJECT = "daemon"
FIXED_WHILE_RUNNING = ("profile", "state_dir", "socket", "launcher_socket")
UNSIGNED_CONFIG = "unsigned config"
LAST_ENTRIES_SECONDS = 5


class Daemon:
    def __init__(self, config_path: Path, settings: Settings) -> None:
        self.config_path, self.config, self.people = config_path, settings.config, settings.people
        self.started = timestamp_now()
        self.is_stopping = False
        self.counted: Counter[str] = Counter()
        self.sessions: set[Session] = set()
        self.journal = Journal(StateFolder(Path(self.config.state_dir)))
        self.recorder = Recorder(self.journal, Redactor())
        self.path = CallPath(self.recorder, Policy(self.config.policy))
        self.upstreams = Upstreams(Surroundings(self.config, self.recorder, self.counted, self.tools_changed))
        self.dispatcher = Dispatcher()
        self.settings = settings  # as the file has them; `config` has the policy's amendments too
        self._secrets: set[str] = set()
        self.reconfiguring = asyncio.Lock()
        self._unfinished: set[asyncio.Task[None]] = set()
        self._reminders: dict[str, str] = {}
        self.has_started = asyncio.Event()
        self.parts = {kind: kind(self) for kind in part_classes()}
        self.alerts = self.part(Alerts)

    def part(self, kind: type[PartT]) -> PartT:
        return cast(PartT, self.parts[kind])

    async def start(self, change_reason: str | None) -> None:
        last = self.journal.store.state(SUBJECT)
        left_open = list(self.journal.open_requests)
        detail = {"version": __version__, "profile": self.config.profile, "uid": os.geteuid()}
        detail |= {"unclean_stop": last is not None and last.entry.method != "daemon/stop", "left_open": len(left_open)}
        self.journal.note(system_event("daemon/start", subject=SUBJECT, detail=detail))
        for seq in left_open:
            self.journal.note(self.journal.give_up(seq, "The daemon stopped before the answer was recorded."))
        # Nobody can sign before the daemon listens, so what root has written takes effect, marked as unsigned.
        revision = Revision(self.recorder, self.settings)
        await self.adopt(revision, system_event("config/loaded", "config", reason=change_reason))
        for part in self.parts.values():
            await part.start()
        self._reminding = spawn(self._keep_reminding())
        self.has_started.set()

    async def read_revision(self) -> Revision:
        """The file as it is now. A config that is wrong in any way changes nothing."""
        settings = await asyncio.to_thread(Settings.load, self.config_path)
        for key in FIXED_WHILE_RUNNING:
            if getattr(settings.config, key) != getattr(self.config, key):
                raise GlpError(f"{key}: it cannot change while the daemon runs.", "Restart the daemon instead.")
        await asyncio.to_thread(check_separation, settings.config, self.config_path)
        return Revision(self.recorder, settings)

    async def reload(self, entry: Entry) -> list[Change]:
        """A reload by signal. It brings no password, so in the regulated profile it can only narrow access."""
        async with self.reconfiguring:
            revision = await self.read_revision()
            if self.config.profile == "regulated" and not revision.only_narrows():
                cause = "The config file has changes that need an admin's signature, so none of it was loaded."
                error = GlpError(cause, "An admin runs `glp-audit reload --change-reason TEXT`.")
                self.alerts.alert(UNSIGNED_CONFIG, str(error))
                raise error
            await self.adopt(revision, entry)
        return revision.changes

    async def adopt(self, revision: Revision, entry: Entry) -> None:
        settings = revision.settings
        # A secret that is replaced stays masked: processes that were given it may still be running.
        self._secrets |= settings.secret_values()
        self.recorder.redactor = Redactor(self._secrets)
        for part in self.parts.values():
            part.prepare(settings.config)
        await revision.record(entry)
        self.settings, self.people = settings, settings.people
        self.upstreams.configure(settings.config, settings.secrets)
        self.enforce(revision.policy)
        if revision.changes:
            self.lists_changed()
        if revision.unsigned:
            text = "The config in force has changes that no admin has signed. Sign with `glp-audit reload`."
            self.keep_alerting(UNSIGNED_CONFIG, text)
        else:
            self._reminders.pop(UNSIGNED_CONFIG, None)
            self.alerts.clear(UNSIGNED_CONFIG)

    def enforce(self, policy: PolicyConfig) -> None:
        """Puts a recorded policy in force, for the next call on every connection."""
        self.config = msgspec.structs.replace(self.settings.config, policy=policy)
        self.path.policy = Policy(policy)
        for part in self.parts.values():
            part.configure()

    async def stop(self, cause: str) -> None:
        """Open work gets the grace period. After it, a call is recorded as unknown and an operation as failed."""
        self.is_stopping = True
        self._reminding.cancel()
        if self.journal.open_requests:
            log.info("waiting for open calls", calls=len(self.journal.open_requests))
        await self._wait_for_work(self.config.stop_grace_seconds)
        self.upstreams.retire_all("The daemon stopped before the server answered.")
        self.dispatcher.running.cut_short()
        await self._wait_for_work(LAST_ENTRIES_SECONDS)
        await self.upstreams.all_ended()
        for part in self.parts.values():
            part.note_last_entries()
        with suppress(JournalUnavailable):
            detail = {"cause": cause, "counted": dict(self.counted)}
            await self.journal.append(system_event("daemon/stop", subject=SUBJECT, detail=detail))
        last_to_stop_first = sorted(self.parts.values(), key=lambda each: not each.stops_last)
        for part in reversed(last_to_stop_first):
            await part.stop()

    def keep_alerting(self, topic: str, text: str) -> None:
        """For a fault that nothing looks at again. Its first alert comes at boot, when it may reach nobody."""
        self._reminders[topic] = text
        self.alerts.alert(topic, text)

    def keep_until_done(self, task: asyncio.Task[None]) -> None:
        """Work that has entries to write, and that a stop therefore waits for."""
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)

    def tools_changed(self, server: str) -> None:
        for session in self.sessions:
            if session.front in (None, server) and session.subscriptions.has_listed_tools:
                session.subscriptions.list_changed(TOOLS_CHANGED)

    def lists_changed(self) -> None:
        for session in self.sessions:
            for method in LIST_CHANGES:
                session.subscriptions.list_changed(method)

    async def _keep_reminding(self) -> None:
        while True:
            await asyncio.sleep(self.config.checks.every_seconds)
            for topic, text in self._reminders.items():
                self.alerts.alert(topic, text)

    async def _wait_for_work(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for session in list(self.sessions):
                    await session.settled()
                await self.dispatcher.running.settled()
                while self._unfinished:
                    await asyncio.wait(self._unfinished)
