"""The time limits and the rations by the minute, at their defaults, each against a daemon under caps."""

import os
import signal
import time
from http.client import HTTPResponse

import pytest

from glp_client.hello import TurnedAway, say_hello
from glp_schema.control.keeping import ERASE, EraseParams
from glp_schema.control.policy import AMEND_POLICY, AmendParams
from glp_schema.control.signers import LOGIN, LoginParams
from glp_schema.errors import GlpError
from glp_schema.wire import NOT_SENT
from tests.daemon.gateway.mcp_http import echo, legacy, open_session
from tests.daemon.upstreams.puppet import last_row
from tests.limits.caps import cap
from tests.limits.stopwatch import Stopwatch
from tests.support.approvals import decide, id_in, wait_until_held, with_approvals
from tests.support.host import succeeded, text_of
from tests.support.https import HttpsLab
from tests.support.keeping import WHY, as_person, files_holding, with_signers, write
from tests.support.regulated import ADA, BEN
from tests.support.signers import client_of, password_of
from tests.support.waiting import wait_for

CAP, DAY = cap(400), 24 * 3600


@pytest.fixture
def lab():
    with HttpsLab() as lab:
        lab.config["stop_grace_seconds"] = 0
        yield lab
        lab.stop()


@pytest.fixture(autouse=True)
def watch(lab):
    return Stopwatch(lab)


def answer_to(host, request_id):
    return lambda: [each for each in host.seen if each.get("id") == request_id]


def taken(lab, puppet, *method):
    """The puppet's next request. The daemon sets its timer after sending it, but before it serves a command."""
    request = puppet.next(*method)
    lab.cli("status")
    return request


def is_readable(connection):
    """TLS sends its tickets unasked, so a readable socket does not tell."""
    connection.setblocking(False)
    try:
        connection.recv(1)
    except ConnectionError:
        pass
    except OSError:
        return False
    return True


def sign(lab, password):
    """What Ada is told."""
    tool = f"lab__{time.time_ns()}"
    params = AmendParams(action="add", path=["deny"], values=[tool], reason="Why", password=password)
    with client_of(lab) as client:
        try:
            client.call(AMEND_POLICY, params)
        except GlpError as error:
            return str(error)
    return "signed"


def test_a_greeting_waits_5_seconds_for_a_slow_upstream_and_its_start_may_take_60(lab, puppets, watch):
    del (puppet := puppets("slow")).answers["initialize"]
    puppet.config["protocol"] = "legacy"
    host = lab.start(**CAP).host(greet=False)
    with watch.starting():
        request_id = host.send("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
        process = taken(lab, puppet, "initialize").process
    watch.ends_after(5, answer_to(host, request_id))
    assert "result" in host.response(request_id)
    watch.ends_after(60, lambda: process.has_ended)


def test_a_list_waits_15_seconds_for_a_slow_upstream(lab, puppets, watch):
    del (puppet := puppets("slow")).answers["resources/list"]
    puppets("quick")
    host = lab.start(**CAP).host()
    with watch.starting():
        request_id = host.send("resources/list")
        taken(lab, puppet, "resources/list")
    watch.ends_after(15, answer_to(host, request_id))
    assert [each["uri"] for each in host.response(request_id)["result"]["resources"]] == ["quick://1"]


def test_a_call_may_take_300_seconds(lab, puppets, watch):
    puppet, host = puppets("slow"), lab.start(**CAP).host()
    with watch.starting():
        request_id = host.send_call("slow__read")
        taken(lab, puppet)
    watch.ends_after(300, answer_to(host, request_id))
    assert last_row(lab)["status"] == "unknown"


def test_an_upstream_may_be_idle_for_3600_seconds(lab, puppets, watch):
    puppet, host = puppets("idle").echo(), lab.start(**CAP).host()
    with watch.starting():
        assert succeeded(host.call("idle__read"))
    watch.ends_after(3600, lambda: not puppet.running())


def test_a_stop_waits_20_seconds_for_open_calls(lab, puppets, watch):
    del lab.config["stop_grace_seconds"]
    puppet, host = puppets("slow"), lab.start(**CAP).host()
    request_id = host.send_call("slow__read")
    puppet.next()
    with watch.starting():
        lab.daemon.send_signal(signal.SIGTERM)
        wait_for(lambda: "error" in host.request("prompts/list"))

    def has_ended():
        host.notify("notifications/initialized")  # wakes a daemon that takes no more connections
        return answer_to(host, request_id)()

    watch.ends_after(20, has_ended)
    assert last_row(lab)["status"] == "unknown"


def test_a_shim_waits_3_seconds_for_a_daemon_that_has_gone(lab):
    host = lab.start(**CAP).host()
    before = time.monotonic()
    lab.stop()
    wait_for(lambda: "just stopped" not in text_of(host.call("lab__echo")))
    answer = host.call("lab__echo")
    assert (answer["error"]["code"], time.monotonic() - before >= 3) == (NOT_SENT, True)


def test_a_write_waits_2_seconds_for_one_to_other_data(lab, watch):
    lab.config["policy"]["old_values"] = {"lab__write_cell": {"read": "echo", "arguments": {"text": "cell"}}}
    one, other = lab.start(**CAP).host(), lab.host()
    assert all(succeeded(host.call("lab__echo")) for host in (one, other))
    with watch.starting():
        one.send_call("lab__write_cell", cell="A1", seconds=3600, **WHY)
        wait_for(lambda: b"write_cell" in lab.effects()[-1])
    watch.ends_after(2, answer_to(other, other.send_call("lab__write_cell", cell="B2", **WHY)))


def test_a_held_call_waits_45_seconds_and_its_approval_lasts_3600(lab, watch, past):
    del with_approvals(lab).config["policy"]["approval_wait_seconds"]
    host = lab.start(**CAP).host(uid=ADA)
    with watch.starting():
        request_id = host.send_call("lab__write_cell", **WHY)
        wait_until_held(lab)
    watch.ends_after(45, answer_to(host, request_id))
    decide(lab, id_in(host.response(request_id)))
    lab.config["policy"]["approval_wait_seconds"] = 0
    lab.reload()
    watch.reach(3600, past)
    assert succeeded(host.call("lab__write_cell", **WHY)) != past
    assert len(lab.effects()) == 1 - past


def test_100_questions_a_minute_may_fail(lab, puppets, watch):
    def is_entered():
        before = len(lab.entries(method="secret/ask"))
        process.send(id=time.time_ns(), method="secret/ask")
        assert "error" in puppet.next(None)
        return len(lab.entries(method="secret/ask")) > before

    lab.config["policy"]["deny"] = ["*secret*"]
    puppet, host = puppets("asking"), lab.start(**CAP).host()
    host.send_call("asking__read")
    process = puppet.next().process
    with watch.starting():
        assert is_entered()
    assert [is_entered() for _ in range(100)] == [True] * 99 + [False]
    assert lab.json("status")["counted"]["refused_upstream_messages"] == 1
    watch.ends_after(60, is_entered)


@pytest.mark.parametrize("way", ["socket", "https"])
def test_10_refusals_of_a_stranger_a_minute_are_entered(lab, watch, way, past):
    def be_refused():
        if way == "https":
            assert echo(stranger).status_code == 401
        else:
            with pytest.raises(TurnedAway):
                say_hello(str(lab.socket), {})

    def counts():
        return [entry.get("detail", {}).get("count") for entry in lab.entries(status="denied")]

    lab.config["principals"]["ada"]["account"] = BEN
    stranger = lab.start(**CAP).https()
    with watch.starting():
        be_refused()
    for _ in range(9 + past):
        be_refused()
    assert counts() == [None] * 10
    if past:
        watch.ends_after(60, lambda: counts() == [None] * 10 + [1])
        be_refused()
        assert counts()[11:] == [None]


@pytest.mark.parametrize("is_spread_out", [False, True])
def test_10_wrong_credentials_in_300_seconds_lock_an_address_for_900(lab, watch, is_spread_out):
    def guess():
        with lab.https("wrong") as stranger:
            return echo(stranger).status_code

    lab.start(**CAP)
    with watch.starting():
        assert [guess() for _ in range(9)] == [401] * 9
    watch.reach(300, past=is_spread_out)
    with watch.starting():
        assert [guess(), guess()] == [401, 401 if is_spread_out else 429]
    if not is_spread_out:
        watch.ends_after(900, lambda: guess() == 401)


@pytest.mark.parametrize(("sent", "seconds"), [(None, 10), (0, 10), (20 * 16 * 1024, 30)])
def test_a_request_may_take_10_seconds_to_arrive_and_1_more_for_each_16_kib(lab, watch, sent, seconds):
    head = f"POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {lab.start(**CAP).token('ben')}\r\n"
    head += "content-type: application/json\r\ncontent-length: 1000000\r\n\r\n"
    with watch.starting():
        connection = lab.tcp() if sent is None else lab.tls()
        connection.sendall(b"" if sent is None else head.encode() + b" " * sent)
        lab.cli("status")  # meanwhile the daemon has read it
    watch.ends_after(seconds, lambda: is_readable(connection))


def test_a_connection_may_be_idle_for_75_seconds(lab, watch):
    head = f"GET / HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {lab.start(**CAP).token('ben')}\r\n\r\n"
    with watch.starting():
        (connection := lab.tls()).sendall(head.encode())
        (answer := HTTPResponse(connection)).begin()
        assert b"No route" in answer.read()
    watch.ends_after(75, lambda: is_readable(connection))


def test_a_session_may_be_idle_for_3600_seconds(lab, watch, past):
    token = lab.start(**CAP).token("ben")
    with watch.starting():
        session = open_session(lab.https(token))
    watch.reach(3600, past)
    assert lab.https(token).post("/mcp", json=legacy("ping"), headers=session).status_code == (404 if past else 200)


def test_a_token_lasts_90_days(lab, watch):
    lab.start(**CAP)
    with watch.starting():
        token = lab.token("ben")
    watch.ends_after(90 * DAY, lambda: echo(lab.https(token)).status_code == 401)


def test_5_wrong_passwords_in_a_row_lock_a_signer_for_900_seconds(lab, watch, past):
    with_signers(lab, **CAP)
    assert all("is wrong" in sign(lab, "a wrong guess") for _ in range(3 + past))
    with watch.starting():
        assert "is wrong" in sign(lab, "a wrong guess")
    assert ("locked out" if past else "signed") in sign(lab, password_of("ada"))
    if past:
        watch.ends_after(900, lambda: sign(lab, password_of("ada")) == "signed")


def test_a_password_lasts_180_days(lab, watch):
    with watch.starting():
        with_signers(lab, **CAP)
    watch.ends_after(180 * DAY, lambda: "expired" in sign(lab, password_of("ada")))


def test_a_proposal_waits_7_days_for_its_second_signature(lab, watch, past):
    seq = write(with_signers(lab, **CAP), lab.host(), "donor-4711")
    with watch.starting():
        as_person(lab, "ada", ERASE, EraseParams(seqs=[seq], reason="Request 2027-03"))
    watch.reach(7 * DAY, past)
    as_person(lab, "quinn", ERASE, EraseParams(seqs=[seq], reason="Request 2027-03"))
    assert bool(files_holding(lab.state_dir, "donor-4711")) == past


def test_a_login_may_be_idle_for_900_seconds(lab, watch):
    with_signers(lab, **CAP).stop()
    lab.config["login"] = {"accounts": [os.geteuid()]}
    lab.start(**CAP)
    with watch.starting(), client_of(lab) as client:
        client.call(LOGIN, LoginParams(person="ada", password=password_of("ada")))
    watch.ends_after(900, lambda: lab.entries(method="login/ended"))
