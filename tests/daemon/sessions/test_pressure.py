"""Hosts and upstreams that flood, stall or come and go cost bounded memory, and others are served meanwhile."""

import json
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from glp_schema.wire import HELLO_METHOD, OUTCOME_UNKNOWN, WIRE_VERSION
from tests.daemon.upstreams.puppet import last_row, memory_of, said
from tests.support.host import LEGACY, succeeded, text_of
from tests.support.timers import HELD_SECONDS, HOLDING, run_out
from tests.support.waiting import wait_for

MIB = 2**20


def line(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n"


class RawHost:
    """Speaks to the socket itself, and reads only when it is told to."""

    def __init__(self, lab, upstream):
        self.socket = lab.raw_connection()
        self.lines = self.socket.makefile("rb")
        self.send(HELLO_METHOD, wire=WIRE_VERSION, mode="mcp", upstream=upstream)
        self.read()
        self.send("initialize", protocolVersion=LEGACY, capabilities={})
        self.read()

    def send(self, method, request_id=0, /, **params):
        self.socket.sendall(line(id=request_id, method=method, params=params))

    def read(self):
        return json.loads(self.lines.readline())

    def close(self):
        self.lines.close()
        self.socket.close()


@contextmanager
def growing_by_less_than(lab, limit):
    Path(f"/proc/{lab.daemon.pid}/clear_refs").write_text("5")  # resets the peak
    before = memory_of(lab.daemon)
    yield
    assert memory_of(lab.daemon, "VmHWM") - before < limit


def pour(process, data, times):
    thread = threading.Thread(target=lambda: [process.write(data) for _ in range(times)], daemon=True)
    thread.start()
    return thread


@pytest.mark.parametrize("name", ["old", "pool"])
def test_news_for_a_host_that_stops_reading_costs_little_and_it_catches_up(stage, name):
    puppet, other = getattr(stage, name), stage.front(stage.new.echo())
    deaf = RawHost(stage, name)
    deaf.send("resources/subscribe", uri="deaf://1")
    deaf.read()
    deaf.send("tools/call", "open", name="read", _meta={"progressToken": 1})
    call, padding = puppet.next(), "x" * 250_000
    news = line(method="notifications/message", params={"level": "info", "data": padding})
    news += line(method="notifications/progress", params={"progressToken": call["id"], "message": padding})
    news += line(method="notifications/resources/updated", params={"uri": "deaf://1", "title": padding * 2})
    with growing_by_less_than(stage, 20 * MIB):
        pouring = pour(call.process, news, 60)
        assert all(succeeded(other.call("read")) for _ in range(50))
        if puppet is stage.pool:  # it cannot wait for one host
            pouring.join()
            sharing = stage.front(puppet.echo())
            assert succeeded(sharing.call("read"))
        else:
            pouring.join(3)
            assert pouring.is_alive(), "the host's own process should be kept waiting"
    threading.Thread(target=lambda: (pouring.join(), call.reply(said("done"))), daemon=True).start()
    while (message := deaf.read()).get("id") != "open":
        pass
    assert text_of(message) == "done"
    deaf.close()


def test_a_host_that_leaves_a_shared_upstreams_results_unread_is_cut_off_and_each_call_is_recorded(stage):
    deaf, other = RawHost(stage, "pool"), stage.front(stage.pool)
    for number in range(30):
        deaf.send("tools/call", number, name="read")
    calls, result = [stage.pool.next() for _ in range(30)], json.dumps(said("x" * 8 * MIB)).encode()
    with growing_by_less_than(stage, 300 * MIB):
        for call in calls:
            call.process.write(b'{"jsonrpc":"2.0","id":%d,"result":%b}\n' % (call["id"], result))
        stage.pool.echo()
        assert succeeded(other.call("read"))
        wait_for(lambda: {row["status"] for row in stage.calls()[-31:]} == {"ok"})
    assert "was cut off" in stage.log()
    assert len(deaf.lines.read()) < 8 * MIB
    deaf.close()


@pytest.mark.parametrize(
    ("data", "times", "limit"),
    [
        (b"stray text\n" * 10_000, 5, 20),
        (line(method="notifications/progress", params={"progressToken": "nobody's"}) * 1000, 10, 20),
        (line(method="notifications/tools/list_changed") * 1000, 10, 20),
        (b"".join(line(id=n, method="acme/ask") for n in range(2000)), 3, 20),
        (b"x" * MIB, 200, 150),
    ],
    ids=["text", "progress", "list changes", "requests", "one endless line"],
)
@pytest.mark.parametrize("name", ["old", "pool"])
def test_an_upstream_that_floods_costs_bounded_memory_and_few_entries(stage, name, data, times, limit):
    puppet, other = getattr(stage, name), stage.front(stage.new.echo())
    host = stage.front(puppet)
    request_id, call, tip = host.send_call("read"), puppet.next(), last_row(stage)["seq"]
    with growing_by_less_than(stage, limit * MIB):
        pouring = pour(call.process, data, times)
        assert all(succeeded(other.call("read")) for _ in range(20))
        pouring.join()
        call.process.write(b"\n")
        call.reply(said("done"))
        assert text_of(host.response(request_id)) == "done"
    assert stage.query("SELECT max(seq) AS seq FROM journal")[0]["seq"] - tip < 600


def test_calls_to_an_upstream_that_stops_reading_time_out_or_are_not_sent(lab, puppets):
    stuck, _ = puppets("stuck", timeout=HELD_SECONDS), puppets("well").echo()
    host = lab.start(prefix=HOLDING).host()
    stuck.processes[0].reads.clear()
    with growing_by_less_than(lab, 250 * MIB):
        ids = [host.send_call("stuck__read", text="x" * 4 * MIB) for _ in range(16)]
        assert succeeded(host.call("well__read"))
        wait_for(lambda: run_out(lab) or {*ids} <= {each.get("id") for each in host.seen})
        errors = [host.response(each)["error"] for each in ids]
    assert errors[0]["code"] == OUTCOME_UNKNOWN
    assert "stopped reading its input. Nothing was sent" in errors[-1]["message"]
    statuses = [row["status"] for row in lab.query("SELECT status FROM calls WHERE server = 'stuck' ORDER BY seq")]
    assert sorted(statuses) == sorted("unknown" if each["code"] == OUTCOME_UNKNOWN else "failed" for each in errors)


def test_calls_that_are_never_answered_are_not_kept_in_memory(lab, puppets):
    puppets("mute", timeout=0.01).answers["tools/call"] = lambda heard: heard.clear()
    host = lab.start().host()
    with growing_by_less_than(lab, 60 * MIB):
        for _ in range(100):
            assert host.call("mute__read", text="x" * MIB)["error"]["code"] == OUTCOME_UNKNOWN


def test_an_upstream_that_keeps_asking_what_is_denied_cannot_fill_the_journal(stage):
    host = stage.front(stage.old)
    host.send_call("read")
    process = stage.old.next().process
    for number in range(150):
        process.send(id=number, method="secret/ask")
        assert "error" in stage.old.next(None)
    assert len(stage.entries(method="secret/ask")) == 100


@pytest.mark.as_shipped
def test_an_upstream_that_floods_stderr_for_ever_still_answers(lab):
    plain = lab.config["upstreams"]["lab"]
    arguments = ["-c", 'yes >&2 & exec "$@"', "sh", plain["command"], *plain["args"]]
    lab.config["upstreams"]["lab"] = {"command": "sh", "args": arguments}
    host = lab.start().host()
    with growing_by_less_than(lab, 10 * MIB):
        assert succeeded(host.call("lab__echo", seconds=1))


@pytest.mark.as_shipped
@pytest.mark.long
def test_500_connects_and_drops_leave_no_process_descriptor_or_memory(lab, puppets):
    own, pool = puppets("own").echo(), puppets("pool", shared=True).echo()
    proc = Path("/proc", str(lab.start().daemon.pid))

    def come_and_go(count):
        for number in range(count):
            host = RawHost(lab, "own" if number % 25 == 0 else "pool")
            host.send("tools/call", 1, name="read")
            host.send("resources/subscribe", 2, uri=f"pool://{number}")
            if number % 2:
                host.read()
            host.close()
        wait_for(lambda: lab.json("status")["hosts"] == 0)
        wait_for(lambda: sum(len(each.read_text().split()) for each in proc.glob("task/*/children")) == 1)
        return len(list((proc / "fd").iterdir())), memory_of(lab.daemon, "RssAnon")

    descriptors, memory = come_and_go(500)  # the caches fill
    _, memory_after = come_and_go(500)
    wait_for(lambda: len(list((proc / "fd").iterdir())) <= descriptors)  # the last may still be closing
    wait_for(lambda: len(pool.got("resources/unsubscribe")) >= 960 and not own.running())
    assert memory_after - memory < 4 * MIB, "SQLite's page cache accounts for some"
    assert (own.running(), len(own.got("tools/call")), len(pool.processes)) == ([], 40, 1)
    assert len(pool.got("resources/unsubscribe")) == len(pool.got("resources/subscribe")) == 960
    assert {row["status"] for row in lab.calls()} == {"ok"}
