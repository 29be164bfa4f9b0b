"""Starting, restarting and ending upstream processes."""

import sys
from pathlib import Path

from glp_daemon.upstreams.backoff import Backoff
from glp_schema.wire import OUTCOME_UNKNOWN
from tests.daemon.upstreams.puppet import REASON, last_row, said, upstream_status
from tests.support.host import succeeded, text_of
from tests.support.programs import need
from tests.support.timers import HELD_SECONDS, HOLDING, run_out
from tests.support.waiting import wait_for


def wrapped(lab, script):
    """Runs shell commands before the upstream `lab`."""
    plain = lab.config["upstreams"]["lab"]
    return {"command": "sh", "args": ["-c", f'{script}\nexec "$@"', "sh", plain["command"], *plain["args"]]}


def test_a_missing_command_leaves_the_others_serving_and_its_tools_appear_once_it_is_there(lab):
    command = lab.folder / "python"
    lab.config["upstreams"]["late"] = {**lab.config["upstreams"]["lab"], "command": str(command)}
    host = lab.start().host()
    assert "late__echo" not in host.tools()
    assert succeeded(host.call("lab__echo"))
    assert "No such file" in text_of(host.call("late__echo"))
    assert last_row(lab)["status"] == "failed"
    status = upstream_status(lab, "late")
    assert status["state"] == "failing"
    assert f"{command}: No such file" in status["problem"]
    assert len(lab.entries(method="upstream/failed")) == 1
    command.symlink_to(sys.executable)
    host.incoming("notifications/tools/list_changed")
    assert "late__echo" in host.tools()


def test_a_crashed_upstream_is_restarted_and_status_says_why_with_the_tail_of_its_stderr(lab):
    lab.config["upstreams"]["lab"] = wrapped(lab, "yes filler | head -c 5000000 >&2; printf '\\nlast words\\n' >&2")
    host = lab.start().host()
    assert host.call("lab__crash", **REASON)["error"]["code"] == OUTCOME_UNKNOWN
    status = wait_for(lambda: (status := upstream_status(lab, "lab"))["problem"] and status)
    assert "exit status 3" in status["problem"]
    assert status["stderr_tail"].endswith("last words\n")
    assert len(status["stderr_tail"]) <= 4096
    assert succeeded(host.call("lab__echo"))


def test_an_upstream_that_keeps_failing_is_not_started_for_every_call(lab):
    lab.config["upstreams"]["lab"] = {"command": "false"}
    host = lab.start().host()
    wait_for(lambda: "Try again in" in text_of(host.call("lab__echo")))
    starts = upstream_status(lab, "lab")["starts"]
    for request_id in [host.send_call("lab__echo") for _ in range(20)]:
        assert "Nothing was sent" in text_of(host.response(request_id))
    assert upstream_status(lab, "lab")["starts"] <= starts + 1


def test_the_wait_doubles_up_to_30_seconds_and_success_clears_it(monkeypatch):
    monkeypatch.setattr("glp_daemon.upstreams.backoff.time.monotonic", lambda: 0)
    backoff = Backoff()
    assert [backoff.fail() or backoff.seconds_left for _ in range(9)] == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]
    backoff.reset()
    assert backoff.seconds_left == 0


def test_an_upstream_that_never_greets_is_given_up_and_ended(lab, puppets):
    del (mute := puppets("mute", start_timeout=0.5)).answers["initialize"]
    host = lab.start().host("--upstream", "mute")
    assert "did not answer within 0.5 s" in text_of(host.greeting)
    mute.wait_until_ended()


def test_an_idle_process_is_stopped_but_not_a_busy_one_and_the_next_call_starts_another(lab, puppets):
    busy, idle = puppets("busy", idle_timeout=HELD_SECONDS), puppets("idle", idle_timeout=HELD_SECONDS).echo()
    host = lab.start(prefix=HOLDING).host()
    request_id, call = host.send_call("busy__read"), busy.next()
    host.call("idle__read")
    run_out(lab)
    idle.wait_until_ended()
    call.reply(said("done"))
    assert succeeded(host.response(request_id))
    run_out(lab)
    busy.wait_until_ended()
    assert succeeded(host.call("idle__read"))
    assert lab.entries(method="upstream/ended") == []


def test_the_children_of_an_upstream_end_when_its_host_leaves(lab):
    pids = lab.folder / "pids"
    lab.config["upstreams"]["lab"] = wrapped(lab, f"sleep 600 & a=$!; setsid sleep 600 & echo $$ $a $! > {pids}")
    host = lab.start().host()
    processes = [Path("/proc", pid) for pid in pids.read_text().split()]
    assert [each.exists() for each in processes] == [True] * 3
    host.close()
    wait_for(lambda: not any(each.exists() for each in processes))


def test_the_limit_on_processes_gives_a_clear_refusal_until_one_ends(lab):
    lab.config["max_processes"] = 1
    first = lab.start().host()
    second = lab.host()
    assert succeeded(first.call("lab__echo"))
    assert "limit of 1 upstream processes" in text_of(second.call("lab__echo"))
    assert (last_row(lab)["status"], last_row(lab)["rule"]) == ("denied", "limit:processes")
    first.close()
    wait_for(lambda: succeeded(second.call("lab__echo")))


def test_a_server_that_declares_tools_and_has_none_still_serves_its_resources(lab, puppets):
    puppets("up").answers["tools/list"] = lambda heard: heard.reply(code=-32601, message="Method not found")
    assert lab.start().host().request("resources/list")["result"]["resources"][0]["uri"] == "up://1"


def test_a_host_that_leaves_during_a_comparison_is_no_failure_of_the_upstream(lab, puppets):
    up = puppets("up")
    host = lab.start().host()
    del up.answers["tools/list"]
    up.processes[0].notify("tools/list_changed")
    up.next("tools/list")
    host.close()
    up.wait_until_ended()
    assert upstream_status(lab, "up")["problem"] is None


def test_no_descriptor_is_closed_twice_or_left_open_when_a_process_ends(lab):
    """By the second close, the number may be that of a journal's file or of another host's connection."""
    lab.start(prefix=[need("strace"), "-D", "-o", trace := lab.folder / "trace", "-e", "trace=close"])
    host, descriptors = lab.host(), Path(f"/proc/{lab.daemon.pid}/fd")

    def pipes():
        return sum(each.is_fifo() for each in descriptors.iterdir())

    assert succeeded(host.call("lab__echo"))
    with_process, before = pipes(), len(trace.read_text())
    host.close()
    wait_for(lambda: pipes() <= with_process - 3)
    lab.stop()
    assert "EBADF" not in trace.read_text()[before:]
