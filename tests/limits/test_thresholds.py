"""Limits that depend on a clock or a disk, at their defaults. The test sets what the clock and the disk say."""

import asyncio
import io
import os
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from glp_client import shim
from glp_client.hello import NoDaemon
from glp_daemon import alerts, lines
from glp_daemon.checks import part as checks
from glp_daemon.following import follower
from glp_daemon.following.part import Following
from glp_daemon.following.targets import targets
from glp_daemon.proof import anchoring
from glp_daemon.reference import part as imports
from glp_daemon.upstreams.process import UpstreamProcess
from glp_schema.config.proof import AnchorConfig
from glp_schema.config.replicas import ReplicaConfig
from glp_schema.config.root import Config
from glp_schema.errors import GlpError
from glp_schema.wire import NOT_SENT
from tests.limits.caps import MIB


class SetClock:
    """Stands for the module `time`."""

    def __init__(self):
        self.now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = SetClock()
    for module in (shim, lines, alerts, checks, follower):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def disk(monkeypatch):
    usage = SimpleNamespace(free=2**40)
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage)
    return usage


@pytest.fixture
def daemon(tmp_path, clock, disk):
    """Its `raised` are the topics of the alerts that it has recorded."""

    def note(entry):
        if entry.method == "alert/raised":
            daemon.raised.append(entry.detail["topic"])

    daemon = Mock(config=Config(), raised=[])
    daemon.journal.store.path, daemon.journal.folder.private = tmp_path / "journal.db", tmp_path
    daemon.recorder.note, daemon.recorder.redactor.text = note, str
    daemon.alerts = alerts.Alerts(daemon)
    (tmp_path / "journal.db-wal").touch()
    return daemon


def share_of_time(clock, monkeypatch, *, work, idle, is_asked_for=False):
    """What part of the time a reader gets whose each read costs `work` and is followed by `idle`, and its pauses."""

    class Reader(lines.LineReader):
        def line_received(self, line):
            clock.sleep(work)
            self.is_flooded = not is_asked_for

    timers = []
    loop = SimpleNamespace(call_later=lambda *timer: timers.append(timer))
    monkeypatch.setattr(lines, "asyncio", Mock(get_running_loop=lambda: loop))
    (reader := Reader(100)).connection_made(transport := Mock(is_closing=lambda: False))
    start, reads = clock.now, 2000
    for _ in range(reads):
        reader.data_received(b"line\n")
        if timers:
            delay, resume, cause = timers.pop()
            clock.sleep(delay)
            resume(cause)
        else:
            clock.sleep(idle)
    assert transport.resume_reading.call_count == transport.pause_reading.call_count
    return reads * work / (clock.now - start), transport.pause_reading.call_count


@pytest.mark.parametrize(("idle", "is_slowed"), [(0.0091, False), (0.0089, True), (0, True)])
def test_an_upstreams_notifications_get_a_tenth_of_the_time(clock, monkeypatch, idle, is_slowed):
    share, pauses = share_of_time(clock, monkeypatch, work=0.001, idle=idle)
    assert bool(pauses) == is_slowed
    assert 0.099 <= round(share, 3) <= 0.1


def test_an_upstreams_answers_are_not_held_to_a_tenth_of_the_time(clock, monkeypatch):
    assert share_of_time(clock, monkeypatch, work=0.001, idle=0, is_asked_for=True) == (pytest.approx(1), 0)


def test_the_last_4_kib_of_stderr_are_kept_in_whole_lines(past):
    async def tail_after(*pieces):
        (process := UpstreamProcess())._stderr.connection_made(Mock())
        for piece in pieces:
            process._stderr.data_received(piece.encode())
        return process.stderr_tail

    first, rest = "first" + "!" * past + "\n", "x" * (4096 - len("first\n") - 1) + "\n"
    assert asyncio.run(tail_after(first, rest)) == (rest if past else first + rest)


def test_an_import_of_a_trail_needs_4_times_its_size_and_64_mib_free(daemon, disk, past):
    async def begin():
        (part := imports.Imports(daemon)).begin("other", 3 * MIB)
        disk.free = 4 * (3 + 7) * MIB + 64 * MIB - past
        try:
            part.begin("this", 7 * MIB)
        except GlpError as error:
            return error.cause
        return await part.receive("this", 0, b"{}")

    refusal = "The import needs 104 MiB on the journal's disk, which has 103 MiB free."
    assert asyncio.run(begin()) == (refusal if past else 2)


def test_an_alert_is_raised_below_1024_mib_free(daemon, disk, past):
    disk.free = 1024 * MIB - past
    checks.Checks(daemon)._look_at_disk()
    assert daemon.raised == ["disk"] * past


def test_an_alert_is_raised_above_256_mib_of_wal(daemon, tmp_path, past):
    os.truncate(tmp_path / "journal.db-wal", 256 * MIB + past)
    checks.Checks(daemon)._look_at_disk()
    assert daemon.raised == ["wal"] * past


@pytest.mark.parametrize("direction", [1, -1], ids=["forward", "back"])
def test_an_alert_is_raised_for_a_clock_step_over_2_seconds(daemon, monkeypatch, direction, past):
    monkeypatch.setattr(checks.machine, "boot_moment", Mock(side_effect=[0, direction * (2 + past / 1000)]))
    checks.Checks(daemon)._look_for_step()
    assert daemon.raised == ["clock"] * past


def test_an_alert_is_raised_when_an_entry_has_waited_300_seconds_to_be_sent(daemon, clock, monkeypatch, past):
    monkeypatch.setattr(follower, "spawn", lambda feeding: feeding.close())  # so nothing is ever sent
    [target] = targets(Config(replicas={"qa": ReplicaConfig(dsn="dbname=unused")}))
    daemon.journal.store.tip.seq, part = 1, Following(daemon)
    part.followers[target.key] = follower.Follower(target)
    for seconds in (0, 300 + past):
        clock.sleep(seconds)
        part._raise_alerts()
    assert daemon.raised == ["replicas.qa"] * past


def test_an_alert_is_raised_when_a_failing_anchor_has_lacked_a_checkpoint_for_3600_seconds(daemon, monkeypatch, past):
    monkeypatch.setattr(anchoring, "checkpoint_at_or_after", lambda database, size: (1,))
    monkeypatch.setattr(anchoring, "distance", lambda stamp: 3600 + past)
    anchor = anchoring._Standing(AnchorConfig(kind="folder"))
    anchoring.Anchoring(daemon, Mock())._failed("share", anchor, "It is not mounted.")
    assert daemon.raised == ["anchor share"] * past


def test_an_alert_that_stands_is_repeated_after_3600_seconds(daemon, clock, past):
    daemon.alerts.alert("disk", "Nearly full")
    clock.sleep(3599 + past)
    daemon.alerts.alert("disk", "Nearly full")
    assert daemon.raised == ["disk"] * (1 + past)


def test_a_shim_gives_a_daemon_3_seconds_to_come_back(clock, monkeypatch, past):
    def say_hello():
        if clock.now < gone_at + (3.15 if past else 2.95):  # it tries again every 0.1 s
            raise NoDaemon("No daemon listens.")
        relay._daemon = restarted
        return restarted

    relay, restarted, answers, gone_at = shim.Shim("unused", {}), Mock(), [], clock.now
    monkeypatch.setattr(relay, "_say_hello", say_hello)
    monkeypatch.setattr(relay, "_answer", lambda request_id, code, message: answers.append((request_id, code)))
    relay._is_ending = True  # else the reader would itself wait for the next daemon
    relay._relay_answers(nullcontext(), io.BytesIO())
    relay._pass_on(b'{"id":7,"method":"ping"}\n')
    assert (answers, restarted.sendall.call_count) == (([(7, NOT_SENT)], 0) if past else ([], 1))
