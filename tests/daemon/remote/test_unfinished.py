"""Requests to an API that are given up, and answers that are cut."""

import json
import socket
import struct
import threading

import pytest

from tests.daemon.flows import wire_formats as wire
from tests.support.https import HttpsLab
from tests.support.remote import Remote, secret_file
from tests.support.waiting import PATIENCE_SECONDS, wait_for

WHY = {"_glp_reason": "Enter a result"}


@pytest.fixture(scope="module")
def site():
    with HttpsLab() as lab, Remote(lab.ca) as remote:
        api = {"kind": "api", "endpoints": [{"tool": "add", "method": "POST", "path": "/results"}]}
        oauth = {"token_url": f"{remote.url}/token", "client_id": "lab", "client_secret": "${SECRET}"}
        secrets = {"SECRET": secret_file(lab, "secret", "invented-secret")}
        lab.config["upstreams"] = {
            "lims": remote.upstream(**api),
            "locked": remote.upstream(**api, oauth=oauth, secrets=secrets),
            "llm": remote.upstream(kind="llm"),
        }
        lab.config["routes"] = [
            {"methods": ["GET"], "path": "/results", "upstream": "lims"},
            {"methods": ["POST"], "path": "/v1/completions", "upstream": "llm"},
        ]
        lab.config["policy"] = {"allow": ["*"], "http_allow": ["*"]}
        yield lab.start(), remote, lab.host(), lab.https(lab.token("ben"))


@pytest.fixture
def parts(site):
    site[1].reset()
    return site


def cancel_while_the_server_waits(parts, tool, *answer):
    """The answer to the first request comes once the cancel is on the trail."""
    lab, remote, host, _ = parts
    go_on = threading.Event()
    remote.answer = lambda exchange: (go_on.wait(PATIENCE_SECONDS), exchange.reply(*answer))
    request_id = host.send_call(tool, **WHY)
    wait_for(lambda: remote.seen)
    host.notify("notifications/cancelled", {"requestId": request_id})
    wait_for(lambda: lab.calls()[-1]["status"] == "cancelled")
    go_on.set()
    return lab.calls()[-1]["seq"]


@pytest.mark.parametrize(("code", "status"), [(201, "ok"), (409, "failed"), (504, "unknown")])
def test_a_late_answer_to_a_write_is_classed_like_one_in_time(parts, code, status):
    lab, seq = parts[0], cancel_while_the_server_waits(parts, "lims__add", {}, code)
    (late,) = wait_for(lambda: lab.entries(kind="late", request=seq))
    assert (late["status"], late.get("detail")) == (status, {"status": code})


def test_a_write_that_is_cancelled_while_a_token_is_fetched_is_never_sent(parts):
    _, remote, host, _ = parts
    cancel_while_the_server_waits(parts, "locked__add", {"access_token": "invented-token"})
    host.call("locked__add", which="next", **WHY)
    host.call("locked__add", which="next", **WHY)
    assert [seen.json for seen in remote.seen if seen.target == "/results"] == [{"which": "next"}] * 2


def choice(index, finish=None):
    return wire.chunk(choices=[{"index": index, "delta": {"content": "a"}, "finish_reason": finish}])


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"", "unknown"),
        (b": the model is loading\n\n", "unknown"),
        (wire.CHAT[0][:30], "unknown"),
        (choice(0) + choice(1) + choice(0, "stop"), "unknown"),
        (choice(0) + choice(1) + choice(0, "stop") + choice(1, "stop"), "ok"),
        (b'data: {"token": "a"}\n\ndata: {"tok', "unknown"),
        (b'data: {"token": "a"}\n\ndata: {"token": "b"}\n', "ok"),
    ],
    ids=["nothing", "a comment", "half an event", "one of two", "two of two", "other format, cut", "other format"],
)
def test_a_stream_with_no_closing_event_is_ok_only_if_nothing_shows_a_cut(parts, sent, status):
    lab, remote, _, ben = parts
    remote.answer = lambda exchange: exchange.reply(sent, content_type="text/event-stream")
    received = ben.post("/v1/completions", json={}).content
    assert lab.calls()[-1]["status"] == status
    assert received == sent if status == "ok" else b"incomplete" in received


@pytest.mark.parametrize(("is_reset", "code", "status"), [(False, 200, "ok"), (True, 502, "unknown")])
def test_an_answer_that_ends_with_its_connection_is_cut_if_that_is_reset(parts, is_reset, code, status):
    lab, remote, _, ben = parts

    def answer(exchange):
        exchange.begin(200, content_type="text/csv", connection="close")
        exchange.wfile.write(b"S-1,1.")
        if is_reset:
            exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    remote.answer = answer
    assert (ben.get("/results").status_code, lab.calls()[-1]["status"]) == (code, status)


def test_a_stream_whose_caller_has_stopped_reading_gets_its_outcome_at_a_stop():
    more_than_buffers_hold = b":%b\n\n" % (b"x" * 12 * 2**20)
    with HttpsLab() as lab, Remote(lab.ca) as remote:
        lab.config["upstreams"], lab.config["stop_grace_seconds"] = {"llm": remote.upstream(kind="llm")}, 0
        lab.config["routes"] = [{"methods": ["POST"], "path": "/v1/completions", "upstream": "llm"}]
        lab.config["policy"] = {"http_allow": ["*"]}
        remote.answer = lambda each: each.reply(wire.CHAT[0] + more_than_buffers_hold, content_type="text/event-stream")
        with lab.start().https(lab.token()).stream("POST", "/v1/completions", json={}) as response:
            pieces = response.iter_raw()
            next(piece for piece in pieces if b"xx" in piece)
            lab.daemon.terminate()
            (outcome,) = wait_for(lambda: lab.entries(kind="outcome"))
        assert (outcome["status"], outcome["error"]) == ("unknown", "The daemon stopped before the server answered.")
        assert json.loads(lab.calls()[-1]["result"])["data"] == {"text": "Grü"}
