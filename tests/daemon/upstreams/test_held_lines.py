"""What a link does while one of its lines is with the scanner. Here the test says when a scan ends."""

import asyncio
import json
from unittest.mock import Mock

import pytest

from glp_daemon import lines
from glp_daemon.calls.call import NoAnswer
from glp_daemon.upstreams import reader, scanner
from glp_daemon.upstreams.link import Link

LARGE = "x" * reader.SCANNED_APART_FROM_BYTES


def line(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n"


def feed(link, data):
    link.data_received(data[:1])
    link.data_received(data[1:])


def new_link():
    link = Link("old", Mock())
    link.connection_made(Mock(is_closing=lambda: False))
    link.process.stdin = Mock(is_closing=lambda: False, get_write_buffer_size=lambda: 0)
    return link


def is_paused(link):
    return link.transport.pause_reading.call_count > link.transport.resume_reading.call_count


@pytest.fixture
def scans(monkeypatch):
    def scan(pieces, secrets):
        started.append(asyncio.get_running_loop().create_future())
        return started[-1]

    started = []
    monkeypatch.setattr(reader._scanner, "scan", scan)
    return started


def test_an_answer_that_came_in_time_is_not_timed_out_while_it_waits_for_the_scanner(scans):
    async def run():
        link = new_link()
        large, small = (link.request("tools/call", {}, 0) for _ in range(2))
        feed(link, line(id=large.id, result={"text": LARGE}) + line(id=small.id, result={}))
        assert [(await each.answer).tree() for each in (large, small)] == [{"text": LARGE}, {}]
        assert not is_paused(link)

    asyncio.run(run())


@pytest.mark.parametrize("ending", ["time-out", "close"])
def test_a_remote_answer_that_is_with_the_scanner_counts_once(scans, ending):
    async def run():
        link = new_link()
        asked = link.request("tools/call", {}, None)
        reading = asyncio.create_task(link.read_unordered(line(id=asked.id, result={"text": LARGE})))
        await asyncio.sleep(0)
        link.close("It has ended.") if ending == "close" else link._time_out(asked, 1)
        assert (await asked.answer).tree() == {"text": LARGE}
        await reading
        link._owner.link_noise.assert_not_called()

    asyncio.run(run())


def test_a_remote_answer_that_is_with_the_scanner_when_its_call_is_cancelled_is_heard_late(scans):
    async def run():
        link, late = new_link(), []
        asked = link.request("tools/call", {}, None, lambda: late.append)
        reading = asyncio.create_task(link.read_unordered(line(id=asked.id, result={"text": LARGE})))
        await asyncio.sleep(0)
        link.cancel(asked, NoAnswer("It was cancelled."))
        reading.cancel()
        await asyncio.wait([reading])
        scans[0].set_result(None)
        await asyncio.sleep(0)
        assert [answer.tree() for answer in late] == [{"text": LARGE}]

    asyncio.run(run())


def test_a_server_waits_while_lines_queue_behind_a_scan(scans):
    async def run():
        link = new_link()
        large, small = (link.request("tools/call", {}, None) for _ in range(2))
        feed(link, line(id=large.id, result={"text": LARGE}) + line(id=small.id, result={}))
        assert is_paused(link)
        scans[0].set_result(None)
        await small.answer
        assert not is_paused(link)

    asyncio.run(run())


def test_large_notifications_count_as_a_flood(scans, monkeypatch):
    async def run():
        feed(link := new_link(), line(method="notifications/message", params={"data": LARGE}))
        scans[0].set_result(None)
        await asyncio.sleep(0)
        assert is_paused(link)

    monkeypatch.setattr(lines, "BURST_SECONDS", 0)
    monkeypatch.setattr(lines, "FLOOD_SHARE", 1e-9)
    asyncio.run(run())


def test_a_scan_that_runs_out_of_memory_leaves_nothing_for_the_next_to_read(monkeypatch):
    own = scanner.Scanner()
    with monkeypatch.context() as patch:
        patch.setattr(scanner, "_receive", Mock(side_effect=MemoryError))
        assert own._scan([line(id=1, result={"whose": "first"})], []) is None
    message = own._scan([line(id=2, result={"whose": "second"})], [])
    own._stop()
    assert (message.id, message.answer.tree()) == (b"2", {"whose": "second"})
