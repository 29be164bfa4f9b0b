"""MCP servers over HTTPS: the official SDK's, and one that misbehaves on request."""

import base64
import json
import os
import socket
import ssl
import subprocess
import sys
from itertools import count
from urllib.parse import parse_qs

import pytest

from glp_daemon.upstreams.reader import SCANNED_APART_FROM_BYTES
from tests.support.approvals import on_disk
from tests.support.host import LEGACY, MODERN, succeeded, text_of
from tests.support.https import Authority
from tests.support.lab import Lab
from tests.support.remote import Remote, secret_file
from tests.support.waiting import wait_for

ERAS = {"legacy": LEGACY, "modern": MODERN}
TOOL = {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


@pytest.fixture(scope="module")
def sdk_lab():
    with Lab() as lab, socket.create_server(("127.0.0.1", 0)) as listening:
        authority = Authority(lab.folder)
        program = [sys.executable, "-m", "tests.daemon.remote.sdk_over_https", str(listening.fileno())]
        server = subprocess.Popen([*program, *authority.issue("sdk")[:2]], pass_fds=[listening.fileno()])
        table = {"url": f"https://127.0.0.1:{listening.getsockname()[1]}/mcp", "ca_file": authority.file}
        lab.config["upstreams"] = {"auto": table} | {era: table | {"protocol": era} for era in ERAS}
        try:
            yield lab.start()
        finally:
            server.kill()
            server.wait()


@pytest.mark.parametrize("upstream", ["auto", *ERAS])
@pytest.mark.parametrize("revision", ERAS.values())
def test_a_host_of_either_era_uses_a_remote_server_of_either(sdk_lab, upstream, revision):
    host = sdk_lab.host("--upstream", upstream, revision=revision)
    assert "_glp_reason" in host.tools()["touch"]["inputSchema"]["properties"]
    assert text_of(host.call("add", a=2, b=3)) == "5"
    assert (sdk_lab.calls()[-1]["tool"], sdk_lab.calls()[-1]["status"]) == (f"{upstream}__add", "ok")
    assert succeeded(host.request("tools/call", {"name": "count", "_meta": {"progressToken": "p"}}))
    assert host.incoming("notifications/progress")["params"]["progressToken"] == "p"
    assert host.request("resources/read", {"uri": "assay://plate"})["result"]["contents"][0]["text"] == "A1,1.10"
    # The modern server compares this argument with a header.
    assert text_of(host.call("locate", site="Zürich\r\nX-Other: 1")) == "Zürich\r\nX-Other: 1"


@pytest.mark.parametrize("upstream", ERAS)
def test_a_remote_servers_questions_reach_the_host_and_are_answered(sdk_lab, upstream):
    host = sdk_lab.host("--upstream", upstream, capabilities={"elicitation": {}})
    call, question = host.send_call("paint"), host.incoming("elicitation/create")
    host.write({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {"colour": "red"}}})
    assert text_of(host.response(call)) == "red"


class Scripted:
    """A legacy server with sessions. `on_call` answers `tools/call`, and `on_get` the GET of a stream."""

    def __init__(self, remote):
        remote.answer, self.remote, self.tool = self.answer, remote, TOOL
        self.sessions, self._numbers = set(), count(1)
        self.on_call = lambda exchange: exchange.reply(self.result(exchange))
        self.on_get = lambda exchange: exchange.reply(b"", 405)

    @property
    def calls(self):
        return [seen for seen in self.remote.seen if b"tools/call" in seen.body]

    def result(self, exchange, result=None):
        result = result or {"content": [{"type": "text", "text": "seen"}]}
        return json.dumps({"jsonrpc": "2.0", "id": exchange.seen.json["id"], "result": result}, indent=1).encode()

    def answer(self, exchange):
        seen = exchange.seen
        method = seen.json.get("method") if seen.body else seen.method
        if method == "initialize":
            self.sessions.add(session := f"s{next(self._numbers)}")
            greeting = {"protocolVersion": LEGACY, "capabilities": {"tools": {}}, "serverInfo": {"name": "s"}}
            exchange.reply(self.result(exchange, greeting), mcp_session_id=session)
        elif seen.headers.get("mcp-session-id") not in self.sessions:
            exchange.reply(b"No such session", 404 if "mcp-session-id" in seen.headers else 400)
        elif method == "tools/list":
            exchange.reply(self.result(exchange, {"tools": [self.tool]}))
        else:
            {"tools/call": self.on_call, "GET": self.on_get}.get(method, lambda e: e.reply(b"", 202))(exchange)


@pytest.fixture(scope="module")
def scripted_site():
    with Lab() as lab, Remote(Authority(lab.folder)) as remote:
        lab.config["upstreams"] = {"far": remote.upstream("/mcp")}
        yield lab.start(), remote


@pytest.fixture
def far(scripted_site):
    lab, remote = scripted_site
    remote.reset()
    server, host = Scripted(remote), lab.host()
    yield lab, server, host
    host.close()


def test_a_session_carries_its_headers_and_is_ended_when_its_host_leaves(far):
    lab, server, host = far
    assert text_of(host.call("far__look")) == "seen"
    assert {"mcp-session-id": "s1", "mcp-protocol-version": LEGACY}.items() <= server.calls[0].headers.items()
    host.close()
    wait_for(lambda: server.remote.seen[-1].method == "DELETE")
    assert text_of(lab.host(revision=MODERN).call("far__look")) == "seen"


@pytest.mark.parametrize("as_event", [False, True])
def test_a_result_large_enough_for_the_scanner_arrives_whole_and_is_classed(far, as_event):
    lab, server, host = far
    text = "x" * SCANNED_APART_FROM_BYTES

    def answer(exchange):
        result = server.result(exchange, {"content": [{"type": "text", "text": text}], "isError": True})
        if not as_event:
            return exchange.reply(result)
        exchange.begin_stream()
        exchange.chunk(b"data: %b\r\n\r\n" % result.replace(b"\n", b"\r\ndata: "))
        return exchange.chunk(b"")

    server.on_call = answer
    assert text_of(host.call("far__look")) == text
    assert lab.calls()[-1]["status"] == "failed"


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        (lambda e: e.hang_up(), "unknown", "may have taken effect"),
        (lambda e: (e.begin_stream(), e.chunk(b"")), "unknown", "without an answer"),
        (lambda e: e.reply({"jsonrpc": "2.0", "id": "other", "result": {}}), "unknown", "without an answer"),
        (lambda e: e.reply(b"<html>", 502), "unknown", "HTTP 502"),
        (lambda e: e.reply(b"", 429, retry_after=9), "failed", "HTTP 429 (Retry-After: 9)"),
        (lambda e: e.reply(b"", 307, location="/elsewhere"), "failed", "never followed"),
    ],
)
def test_a_call_without_a_result_is_reported_as_what_it_is_and_is_sent_once(far, answer, status, said):
    lab, server, host = far
    server.on_call = answer
    assert said in text_of(host.call("far__look"))
    assert (lab.calls()[-1]["status"], len(server.calls)) == (status, 1)


def test_a_stream_that_the_server_closes_early_is_taken_up_without_repeating_the_call(far):
    _, server, host = far

    def begin(exchange):
        rest = b"".join(b"data: %b\n" % line for line in server.result(exchange).splitlines()) + b"\n"
        server.on_get = lambda get: (
            get.reply(rest, content_type="text/event-stream")
            if get.seen.headers.get("last-event-id") == "e1"
            else get.reply(b"", 405)
        )
        exchange.reply(b"id: e1\nretry: 10\ndata:\n\n", content_type="text/event-stream")

    server.on_call = begin
    assert (text_of(host.call("far__look")), len(server.calls)) == ("seen", 1)


def test_a_server_that_restarts_gets_a_new_session_and_its_changed_tool_is_withheld(lab):
    with Remote(Authority(lab.folder)) as remote:
        lab.config["upstreams"], server = {"far": remote.upstream()}, Scripted(remote)
        host = lab.start().host()
        assert succeeded(host.call("far__look"))
        server.sessions, server.tool = set(), TOOL | {"description": "Changed"}
        assert "did not take the call" in text_of(host.call("far__look"))
        assert "withheld" in text_of(host.call("far__look"))
        assert [call["status"] for call in lab.calls()] == ["ok", "failed", "denied"]


def test_only_tls_1_3_with_a_trusted_certificate_is_spoken(lab):
    authority = Authority(lab.folder)
    with Remote(authority, ssl.TLSVersion.TLSv1_2) as old, Remote(Authority(lab.folder, "other")) as strange:
        lab.config["upstreams"] = {"old": old.upstream(), "strange": strange.upstream(ca_file=authority.file)}
        host = lab.start().host()
        assert "TLS 1.3" in text_of(host.call("old__look"))
        assert "certificate is not trusted" in text_of(host.call("strange__look"))
        assert (old.seen, strange.seen, {call["status"] for call in lab.calls()}) == ([], [], {"failed"})


def test_an_oauth_token_is_fetched_kept_renewed_after_a_401_and_never_shown(lab):
    authority, numbers = Authority(lab.folder), count(1)
    with Remote(authority) as remote, Remote(authority) as provider:
        provider.answer = lambda e: e.reply({"access_token": f"invented-token-{next(numbers)}", "expires_in": "3600"})
        oauth = {"token_url": provider.url, "client_id": "lab pc", "client_secret": "${SECRET}", "scope": "read"}
        lab.config["upstreams"] = {"far": remote.upstream(oauth=oauth, credentials={"SECRET": "far-secret"})}
        secret_file(lab, "far-secret", "invented:secret")
        server, host = Scripted(remote), lab.start(env=os.environ | {"CREDENTIALS_DIRECTORY": str(lab.folder)}).host()
        server.on_call = lambda e: e.reply(server.result(e, {"content": [], "echo": e.seen.headers}))
        assert host.call("far__look")["result"]["echo"]["authorization"] == "Bearer ***"
        server.on_call = lambda exchange: exchange.reply(b"", 401)
        assert ["401" in text_of(host.call("far__look")) for _ in range(2)] == [True, True]
        assert [call.headers["authorization"][-1] for call in server.calls] == ["1", "1", "2"]
        asked = provider.seen[0]
        assert parse_qs(asked.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["read"]}
        assert base64.b64decode(asked.headers["authorization"][6:]) == b"lab+pc:invented%3Asecret"
        provider.answer = lambda exchange: exchange.reply({"error": "invalid_client"}, 401)
        assert "invalid_client" in text_of(host.call("far__look"))
        assert (lab.calls()[-1]["status"], len(server.calls)) == ("failed", 3)
        assert b"invented-token" not in on_disk(lab)
        assert b"invented:secret" not in on_disk(lab)
