"""The costly limits of the HTTPS listener and of remote upstreams, against a daemon under caps."""

import json
import resource
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import pytest

from tests.daemon.gateway.mcp_http import call, echo, legacy, open_session
from tests.daemon.upstreams.puppet import Puppet, said
from tests.limits.caps import MIB, cap, padded
from tests.support.host import succeeded, text_of
from tests.support.https import Authority, HttpsLab
from tests.support.remote import Remote
from tests.support.waiting import PATIENCE_SECONDS, wait_for


@pytest.fixture
def lab():
    with HttpsLab() as lab:
        yield lab


def post(client, tool, size, is_chunked=False):
    request = call(tool, v="%b")
    body = padded(json.dumps(request["json"]).encode(), size)
    headers = request["headers"] | {"content-type": "application/json"}
    return client.post("/mcp", content=iter([body]) if is_chunked else body, headers=headers)


def test_a_chunked_body_has_up_to_32_mib(lab, past):
    ben = lab.start(**cap(600)).https(lab.token("ben"))
    assert post(ben, "lab__echo", 32 * MIB + past, is_chunked=True).status_code == (413 if past else 200)
    assert len(lab.effects()) == 1 - past


def test_one_persons_open_requests_hold_up_to_128_mib(lab, past):
    puppet = Puppet(lab, "slow", shared=True)
    token, other = lab.start(**cap(1200)).token("ben"), lab.token("ada")
    pool, answers, calls = ThreadPoolExecutor(9), [], []
    for number in range(8 + past):
        answers.append(pool.submit(post, lab.https(token), "slow__read", 16 * MIB))
        if number < 4:  # the others wait their turn
            calls.append(puppet.next())
    done, _ = wait(answers, PATIENCE_SECONDS if past else 5, FIRST_COMPLETED)
    assert {answer.result().status_code for answer in done} == ({429} if past else set())
    assert post(lab.https(other), "lab__echo", 20_000).status_code == 200
    if not past:
        for _ in range(4):
            calls.append(puppet.next())
            calls.pop(0).reply(said("done"))
        for each in calls:
            each.reply(said("done"))
        assert [answer.result().json()["result"]["content"] for answer in answers] == [said("done")["content"]] * 8
    puppet.close()


def test_past_1024_connections_the_oldest_stranger_is_dropped(lab):
    resource.setrlimit(resource.RLIMIT_NOFILE, (most := resource.getrlimit(resource.RLIMIT_NOFILE)[1], most))
    lab.listen["request_seconds"] = 600
    token = lab.start(**cap(800)).token("ben")
    strangers = [lab.tls() for _ in range(1024)]
    wait_for(lambda: ", 1024 connections" in lab.json("status")["reports"]["HTTPS"].replace("1,024", "1024"))
    assert echo(lab.https(token)).status_code == 200
    assert strangers[0].recv(1) == b""
    strangers[1].sendall(b"GET /mcp HTTP/1.1\r\nhost: localhost\r\n\r\n")
    assert strangers[1].recv(12) == b"HTTP/1.1 401"


def test_one_persons_open_requests_may_take_half_of_the_connections(lab, past):
    puppet, lab.listen["max_connections"] = Puppet(lab, "slow", shared=True), 16
    token = lab.start(**cap(400)).token("ben")
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(post, lab.https(token), "slow__read", 1000) for _ in range(7 + past)]
        calls = [puppet.next() for _ in answers]
        status = echo(lab.https(token)).status_code
        for each in calls:
            each.reply(said("done"))
    assert [status, *(each.result().status_code for each in answers)] == [429 if past else 200] + [200] * len(answers)
    puppet.close()


def test_a_person_has_up_to_32_sessions(lab, past):
    ben = lab.start(**cap(400)).https(lab.token("ben"))
    sessions = [open_session(ben) for _ in range(32 + past)]
    statuses = [ben.post("/mcp", json=legacy("ping"), headers=each).status_code for each in sessions]
    assert statuses == [404] * past + [200] * 32


def test_a_remote_answer_has_up_to_64_mib(lab, past):
    size = 64 * MIB + (1 if past else -1000)  # the result that is made of it has the same limit
    with Remote(Authority(lab.folder, "remote-ca")) as remote:
        endpoints = [{"tool": "get", "method": "GET", "path": "/all"}]
        lab.config["upstreams"]["lims"] = remote.upstream(kind="api", endpoints=endpoints)
        remote.answer = lambda exchange: exchange.reply(b"x" * size, content_type="text/plain")
        host = lab.start(**cap(1000)).host()
        text = text_of(host.call("lims__get"))
        assert ("64 MiB" in text[:500]) if past else (len(text) == size)
        assert lab.calls()[-1]["status"] == ("unknown" if past else "ok")
        assert succeeded(host.call("lab__echo"))
