"""The shim outlives the daemon, and says what is wrong when there is none."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from glp_schema.wire import MAX_REQUEST_BYTES, NOT_SENT, OUTCOME_UNKNOWN, WIRE_VERSION
from tests.daemon.upstreams.puppet import Puppet
from tests.support.host import LEGACY, MODERN, Host, succeeded, text_of
from tests.support.waiting import wait_for


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_an_open_call_is_unknown_after_a_restart_and_is_not_sent_again_and_the_next_one_works(lab, era):
    host = lab.start().host(revision=era)
    request_id = host.send_call("lab__write_cell", seconds=600, _glp_reason="It is due")
    wait_for(lab.effects)
    lab.kill()
    error = host.response(request_id)["error"]
    assert (error["code"], "outcome is unknown" in error["message"]) == (OUTCOME_UNKNOWN, True)
    lab.start()
    assert succeeded(host.call("lab__echo"))
    assert len(lab.effects()) == 2
    assert [(row["status"], row["client"]) for row in lab.calls()] == [("unknown", "test-host"), ("ok", "test-host")]
    assert [each["id"] for each in host.seen if "id" in each] == [1, 2, 3]


def test_subscriptions_and_the_log_level_come_back_by_themselves_and_the_host_is_told_to_list_again(lab):
    up = Puppet(lab, "up")
    host = lab.start().host("--upstream", "up")
    host.request("logging/setLevel", {"level": "error"})
    for method, uri in (("subscribe", "up://kept"), ("subscribe", "up://ended"), ("unsubscribe", "up://ended")):
        host.request(f"resources/{method}", {"uri": uri})
    lab.stop()
    up.reset()
    lab.start()
    host.incoming("notifications/tools/list_changed")
    (asked,) = wait_for(lambda: up.got("logging/setLevel") and up.got("resources/subscribe"))
    asked.process.notify("resources/updated", uri=asked["params"]["uri"])
    assert host.incoming("notifications/resources/updated")["params"] == {"uri": "up://kept"}
    up.close()


def test_with_no_daemon_the_host_is_told_the_socket_and_the_remedy_and_can_try_again(lab):
    host = lab.host(stderr=subprocess.DEVNULL)
    oversized = host.call("lab__echo", text="x" * MAX_REQUEST_BYTES)
    for error in (host.greeting["error"], oversized["error"]):
        assert error["code"] == NOT_SENT
        assert str(lab.socket) in error["message"]
        assert "systemctl start glp-audit" in error["message"]
    lab.start()
    host.greet()
    assert succeeded(host.call("lab__echo"))


def test_an_oversized_request_is_answered_when_the_daemon_ends_between_reading_and_refusing_it(lab):
    with socket.create_server(str(lab.socket), family=socket.AF_UNIX) as listening:
        host = lab.host(greet=False)
        with listening.accept()[0] as daemon, daemon.makefile("rb") as lines, ThreadPoolExecutor(1) as thread:
            lines.readline()
            daemon.sendall(b'{"result":{}}\n')
            sending = thread.submit(host.send_call, "lab__echo", text="x" * MAX_REQUEST_BYTES)
            assert len(lines.readline()) > MAX_REQUEST_BYTES
    assert "daemon stopped" in text_of(host.response(sending.result()))


def test_every_request_is_answered_while_the_daemon_stays_down(lab):
    host = lab.start().host()
    lab.stop()
    ids = [host.send_call("lab__echo") for _ in range(100)]
    assert "Nothing was sent" in [text_of(host.response(each)) for each in ids][-1]


def test_answers_that_are_owed_are_delivered_after_the_host_closes_its_input(shared_lab):
    host = shared_lab.host()
    request_id = host.send_call("lab__echo", seconds=0.2)
    assert host.close() == 0
    assert succeeded(host.response(request_id))


def test_a_shim_of_another_wire_version_gets_a_message_that_names_both(shared_lab):
    other = "import glp_schema.wire as w; w.WIRE_VERSION = 99; from glp_client.shim import main; main()"
    host = Host([sys.executable, "-c", other, "--socket", shared_lab.socket], stderr=subprocess.DEVNULL)
    host.close()
    assert "wire version 99" in text_of(host.greeting)
    assert f"version {WIRE_VERSION}." in text_of(host.greeting)


def test_a_misspelt_upstream_or_option_is_named(shared_lab):
    host = shared_lab.host("--upstream=labs", stderr=subprocess.DEVNULL)
    assert "Did you mean `lab`?" in text_of(host.greeting)
    done = subprocess.run(shared_lab.shim_command("--upstrem", "lab"), capture_output=True, text=True, check=False)
    assert (done.returncode, "'--upstrem' is not an option" in done.stderr) == (2, True)


def test_the_shim_imports_only_the_standard_library():
    script = "import sys; old = set(sys.modules); import glp_client.shim; print(*set(sys.modules) - old)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {name.split(".")[0] for name in imported.split()} - sys.stdlib_module_names == {"glp_client", "glp_schema"}


def test_a_request_that_the_shim_cannot_parse_is_answered_too_when_no_daemon_runs(lab):
    host = lab.host(greet=False)
    host.write(b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"arguments":{"v":%b}}}' % (b"9" * 5000))
    assert "Nothing was sent" in text_of(host.response(7))
