"""The daemon's checks of the trail, the disk, the clock and the accounts."""

import asyncio
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from glp_daemon.access.people import People
from glp_daemon.background import spawn
from glp_daemon.checks import machine
from glp_daemon.command import run_command
from glp_daemon.journal.store import Record
from glp_daemon.journal.verify import verify_journal
from glp_daemon.part import Part
from glp_daemon.proof.growth import first_seq
from glp_daemon.proof.part import Proof
from glp_daemon.worker import run_in_process
from glp_schema.entry import system_event
from glp_schema.errors import GlpError
from glp_schema.periods import age

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

SUBJECT = "check/verify"
MEGABYTE = 1024 * 1024
NTP_COMMAND_SECONDS = 10
# A verification that is overdue at start lets the morning's work begin first. One that could not run waits as long.
SETTLING_SECONDS = 300
STEP_ALERT_SECONDS = 600


class Checks(Part):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__(daemon)
        self._last_before_start = daemon.journal.store.record(daemon.journal.store.tip.seq)
        self._boot_moment, self._stepped_at = machine.boot_moment(), 0.0
        self._is_synchronised: bool | None = None
        self._was_ever_synchronised = self._is_verification_wanted = False
        self._tasks: list[asyncio.Task[None]] = []

    def configure(self) -> None:
        if self._tasks:
            self._judge_ntp()

    async def start(self) -> None:
        if (behind := -_age(self._last_before_start)) > self.daemon.config.checks.max_clock_step_seconds:
            self._stepped(-behind, f"The clock is {behind:.0f} s behind the last entry from before this start.")
        await self._look()
        self._tasks = [spawn(self._keep_looking()), spawn(self._keep_verifying())]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    def report(self) -> dict[str, str]:
        last = self.daemon.journal.store.state(SUBJECT)
        clock = {True: "synchronised", False: "not synchronised", None: "not known to be synchronised"}
        verified = f"{last.entry.timestamp} ({last.entry.status})" if last else "not yet"
        return {"Clock": clock[self._is_synchronised], "Self-check": verified}

    def verify_soon(self) -> None:
        self._is_verification_wanted = True

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(self.daemon.config.checks.every_seconds)
            await self._look()
            await self._look_at_accounts()

    async def _look(self) -> None:
        time.tzset()  # or entries would keep the old offset, once the PC is given another zone or new rules for it
        self._look_for_step()
        await self._look_at_ntp()
        with suppress(OSError):  # while a segment is being closed, the WAL is not there
            self._look_at_disk()

    def _look_at_disk(self) -> None:
        config, journal = self.daemon.config.checks, self.daemon.journal.store.path
        free = shutil.disk_usage(journal.parent).free // MEGABYTE
        text = f"Only {free} MB are free for the journal. Free some space: on a full disk nothing is forwarded."
        self._alert_if(free < config.min_free_megabytes, "disk", text)
        wal = Path(f"{journal}-wal").stat().st_size / MEGABYTE
        text = f"The journal's WAL has grown to {wal:.0f} MB. Close any sqlite3 or viewer that holds the journal open."
        self._alert_if(wal > config.max_wal_megabytes, "wal", text)

    async def _look_at_accounts(self) -> None:
        config = self.daemon.config
        try:
            await asyncio.to_thread(People, config.principals, config.login.accounts)
            self.daemon.alerts.clear("accounts")
        except GlpError as error:
            self.daemon.alerts.alert("accounts", f"An account has changed, so the next start will fail. {error}")

    def _look_for_step(self) -> None:
        before, self._boot_moment = self._boot_moment, machine.boot_moment()
        if abs(step := self._boot_moment - before) > self.daemon.config.checks.max_clock_step_seconds:
            self._stepped(step, f"The clock was set {'forward' if step > 0 else 'back'} by {abs(step):.0f} s.")
        elif time.monotonic() - self._stepped_at > STEP_ALERT_SECONDS:
            self.daemon.alerts.clear("clock")

    def _stepped(self, step: float, text: str) -> None:
        self._stepped_at = time.monotonic()
        self.daemon.alerts.clear("clock")  # each step is recorded, however soon after the last
        text += " The entries' numbers still give their true order."
        self.daemon.alerts.alert("clock", text, seconds=round(step))

    async def _look_at_ntp(self) -> None:
        if command := self.daemon.config.checks.ntp_command:
            try:
                await run_command(command, b"", NTP_COMMAND_SECONDS)
                self._is_synchronised = True
            except GlpError:
                self._is_synchronised = False
        else:
            self._is_synchronised = machine.is_clock_synchronised()
        self._was_ever_synchronised |= bool(self._is_synchronised)
        self._judge_ntp()

    def _judge_ntp(self) -> None:
        is_required, halts = self.daemon.config.require_ntp, self.daemon.path.halts
        error = GlpError("The clock is not synchronised by NTP.", "The lab's IT person can check `timedatectl`.")
        if is_required and not self._is_synchronised:
            halts["ntp"] = error
        else:
            halts.pop("ntp", None)
        self._alert_if(not self._is_synchronised and (is_required or self._was_ever_synchronised), "ntp", str(error))

    def _alert_if(self, is_faulty: bool, topic: str, text: str) -> None:
        if is_faulty:
            self.daemon.alerts.alert(topic, text)
        else:
            self.daemon.alerts.clear(topic)

    async def _keep_verifying(self) -> None:
        store, tried_at = self.daemon.journal.store, time.monotonic()
        while True:
            config = self.daemon.config.checks
            await asyncio.sleep(config.every_seconds)
            interval = config.verify_every_seconds
            is_due = bool(interval) and time.monotonic() - tried_at >= min(interval, SETTLING_SECONDS)
            # The time of the last one is on the trail, so a PC that is switched off each night gets its turn too.
            is_due = is_due and abs(_age(store.state(SUBJECT) or store.record(first_seq(store)))) >= interval
            if (is_due or self._is_verification_wanted) and not self.daemon.part(Proof).broken:
                self._is_verification_wanted = False
                await self._verify()
                tried_at = time.monotonic()

    async def _verify(self) -> None:
        try:
            verdict = await run_in_process(verify_journal, self.daemon.journal.store.path)
        except (GlpError, OSError) as error:
            self.daemon.alerts.alert("self-check", f"The trail could not be verified. {error}")
            return
        self.daemon.alerts.clear("self-check")
        cause, detail = None if verdict.ok else verdict.problems[0].message, {"head": str(verdict.head)}
        self.daemon.recorder.note(
            system_event(
                "trail/verified", status="failed" if cause else "ok", error=cause, subject=SUBJECT, detail=detail
            )
        )
        if cause:
            self.daemon.part(Proof).mark_broken(cause)


def _age(record: Record | None) -> float:
    return age(record.entry.timestamp) if record else 0
