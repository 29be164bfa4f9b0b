"""REST requests by a route: to a REST API, and to a tool."""

import base64
import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.approvals import on_disk
from tests.support.https import HttpsLab
from tests.support.remote import Remote, secret_file
from tests.support.timers import HELD_SECONDS, HOLDING, run_out
from tests.support.waiting import PATIENCE_SECONDS, wait_for

KEY = "invented-lims-key-0123456789"
WHY = {"x-audit-reason": "Correct a typing error"}
EVERY = ["GET", "HEAD", "POST", "PUT", "DELETE"]


@pytest.fixture(scope="module")
def site():
    with HttpsLab() as lab, Remote(lab.ca) as remote, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        access = {"headers": {"Authorization": "Bearer ${KEY}"}, "secrets": {"KEY": secret_file(lab, "key", KEY)}}
        lab.config["upstreams"] |= {
            "lims": remote.upstream("/v2", kind="api", **access),
            "slow": remote.upstream(kind="api", timeout=HELD_SECONDS),
            "down": {"url": f"https://127.0.0.1:{closed.getsockname()[1]}", "kind": "api"},
        }
        lab.config["routes"] = [
            {"methods": EVERY, "path": "/lims/{rest*}", "upstream": "lims", "upstream_path": "/{rest*}"},
            {"methods": ["GET"], "path": "/one/{id}", "upstream": "lims", "upstream_path": "/samples/{id}/result"},
            *({"methods": EVERY, "path": f"/{name}/samples", "upstream": name} for name in ("slow", "down")),
            {"methods": ["POST"], "path": "/cells/{cell}", "upstream": "lab", "tool": "write_cell"},
            {"methods": ["GET"], "path": "/echo", "upstream": "lab", "tool": "echo"},
            {"methods": ["GET"], "path": "/fail", "upstream": "lab", "tool": "fail"},
            {"methods": ["POST"], "path": "/wipe", "upstream": "lab", "tool": "delete_sheet"},
        ]
        lab.config["principals"]["cem"] = {"name": "Cem Confined", "roles": ["operator"]}
        lab.config["policy"] |= {
            "http_allow": ["* /samples*", "* /*/samples", "POST /release/*"],
            "http_deny": ["* /samples/blinded", "DELETE /*", "POST /cells/Z*"],
            "arguments": {
                "study": {"tools": ["lims__* /samples/by"], "arguments": ["study"], "allow": ["42"], "optional": True}
            },
            "principals": {"cem": {"allow": ["lab__echo"]}},
            "require_approval_for_writes": ["lims__POST /release/*"],
            "require_signature_for_approvals": False,
            "approval_wait_seconds": 0,
        }
        lab.config["bodies"] = {"redact_paths": ["$.patient"]}
        lab.bens_token = lab.start(prefix=HOLDING).token("ben")
        yield lab, remote, lab.https(lab.bens_token)


@pytest.fixture
def parts(site):
    site[1].reset()
    return site


def as_typed(lab, method, target):
    """Client libraries tidy a path, so this one is sent as it stands."""
    connection = http.client.HTTPSConnection("127.0.0.1", lab.port, context=lab.ca.client_context())
    connection.request(method, target, headers={"authorization": f"Bearer {lab.bens_token}"})
    status = connection.getresponse().status
    connection.close()
    return status


def test_a_write_is_recorded_before_it_is_sent_and_arrives_byte_for_byte(parts):
    lab, remote, ben = parts
    sent, then = b'{"mass": 1.10, "count": 9223372036854775808}', []
    remote.answer = lambda exchange: (then.append(lab.calls()[-1]["status"]), exchange.reply(b'{"mass":1.10}', 201))
    response = ben.put("/lims/samples/S-1", content=sent, headers=WHY | {"content-type": "application/json"})
    assert (response.status_code, response.content, then) == (201, b'{"mass":1.10}', ["in_flight"])
    assert [(each.method, each.target, each.body) for each in remote.seen] == [("PUT", "/v2/samples/S-1", sent)]
    call = lab.calls()[-1]
    assert (call["principal_id"], call["tool"], call["status"]) == ("ben", "lims__PUT /samples/S-1", "ok")
    assert (call["record_class"], call["reason"]) == ("gxp_data", WHY["x-audit-reason"])
    assert '"mass":1.10' in call["arguments"]
    assert '"mass":1.10' in call["result"]
    assert lab.entries(seq=int(response.headers["x-audit-entry"]))[0]["via"]["flow"] == "api2api"


def test_a_write_without_a_reason_is_refused_and_told_of_the_header(parts):
    lab, remote, ben = parts
    response = ben.post("/lims/samples", json={})
    assert (response.status_code, remote.seen, lab.calls()[-1]["status"]) == (403, [], "denied")
    assert "X-Audit-Reason" in response.json()["error"]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_reason_keeps_its_accents(parts, encoding):
    lab, _, ben = parts
    ben.post("/lims/samples", json={}, headers={"x-audit-reason": "Größe berichtigt".encode(encoding)})
    assert lab.calls()[-1]["reason"] == "Größe berichtigt"


def test_the_upstream_gets_the_labs_credential_and_none_of_the_callers(parts):
    lab, remote, ben = parts
    remote.answer = lambda exchange: exchange.reply(exchange.seen.headers, set_cookie="session=invented-cookie")
    extra = {"cookie": "a=b", "x-api-key": "own", "x-http-method-override": "DELETE", "accept": "text/csv"}
    responses = [ben.get("/lims/samples", headers=extra | WHY) for _ in range(2)]
    arrived = remote.seen[-1].headers
    assert (arrived["authorization"], arrived["accept"]) == (f"Bearer {KEY}", "text/csv")
    assert arrived.keys() == {"host", "user-agent", "accept", "accept-encoding", "authorization"}
    assert KEY not in responses[0].text
    assert "set-cookie" not in responses[0].headers
    assert not [secret for secret in (KEY, lab.bens_token, "invented-cookie") if secret.encode() in on_disk(lab)]


def test_query_values_and_redacted_fields_arrive_but_stay_off_the_trail(parts):
    lab, remote, ben = parts
    remote.answer = lambda exchange: exchange.reply({"patient": "Inventa Three"}, link="</x?name=Inventa>; rel=next")
    response = ben.post("/lims/samples?name=Inventa%20One&Inventa", json={"patient": "Inventa Two"}, headers=WHY)
    assert response.json() == {"patient": "Inventa Three"}
    assert remote.seen[0].target == "/v2/samples?name=Inventa%20One&Inventa"
    assert json.loads(lab.calls()[-1]["arguments"])["query"]["name"] == "***"
    ben.post("/lims/samples", data={"patient": "Inventa Four", "password": "Inventa5"}, headers=WHY)
    ben.get("/lims/forbidden?name=Inventa")
    ben.get("/nowhere?name=Inventa")
    assert ben.get("/echo?text=x&name=Inventa").status_code == 200
    assert b"Inventa" not in on_disk(lab)


@pytest.mark.parametrize("upload", [b"mass 1.10", b"\x89PNG"])
def test_a_credential_in_a_multipart_request_or_a_form_answer_stays_off_the_trail(parts, upload):
    lab, remote, ben = parts
    form = b"access_token=hunter2&ph=7"
    remote.answer = lambda exchange: exchange.reply(form, content_type="application/x-www-form-urlencoded")
    answer = ben.post("/lims/samples", data={"password": "hunter2", "lot": "7"}, files={"scan": upload}, headers=WHY)
    assert (answer.content, b"hunter2" in remote.seen[0].body) == (form, True)
    kept = json.loads(lab.calls()[-1]["arguments"])
    body = base64.b64decode(kept["base64"]) if "base64" in kept else kept["content"][0]["text"].encode()
    assert body == remote.seen[0].body.replace(b"hunter2", b"***")
    assert "access_token=***&ph=7" in lab.calls()[-1]["result"]


@pytest.mark.parametrize(
    ("target", "status"),
    [
        *((f"/lims/samples/{trick}admin", 400) for trick in ("../", "%2e%2e/", ".%2E/", "..%2f", "..%5c", "..;/")),
        *((f"/lims/samples/{trick}admin", 400) for trick in ("%252e%252e/", "..%20/", "%EF%BC%8E%EF%BC%8E/", "%c0%ae")),
        *((f"/lims/samples/{path}", 400) for path in ("/blinded", "./blinded", "blinded;x", "blinded%00", "x%0d%0ay")),
        *((f"/lims/samples/{path}", 403) for path in ("blinded", "%62linded", "Blinded", "blinded/", "blinded.")),
        ("/lims/admin%20/samples-x", 403),
        ("/lims/samples?_method=DELETE", 400),
        ("/one/..", 400),
        ("/one/a%2Fb", 400),
        ("/one/a/b", 404),
    ],
)
def test_no_spelling_of_a_path_gets_past_a_rule_or_leaves_its_route(parts, target, status):
    lab, remote, _ = parts
    before = len(lab.calls())
    assert (as_typed(lab, "GET", target), remote.seen) == (status, [])
    assert [call["status"] for call in lab.calls()[before:]] == ["denied"]


@pytest.mark.parametrize(
    "body",
    [{"json": {"_method": "DELETE"}}, {"data": {"_method": "DELETE"}}, {"files": {"_method": (None, "DELETE")}}],
)
def test_no_kind_of_body_turns_a_post_into_a_denied_method(parts, body):
    _, remote, ben = parts
    assert (ben.post("/lims/samples/1", headers=WHY, **body).status_code, remote.seen) == (400, [])
    harmless = {"files": {"assay_method": ("page.html", b'<input name="_method">')}}
    assert ben.post("/lims/samples/1", headers=WHY, **harmless).status_code == 200


def test_text_in_a_path_stays_data(parts):
    lab, remote, _ = parts
    assert as_typed(lab, "GET", "/one/M%C3%BCller%20%3Fa=1%23b%2B50%25") == 200
    assert remote.seen[0].target == "/v2/samples/M%C3%BCller%20%3Fa=1%23b%2B50%25/result"
    assert lab.calls()[-1]["tool"] == "lims__GET /samples/Müller ?a=1#b+50%/result"


@pytest.mark.parametrize(
    ("query", "body", "status"),
    [
        *((query, {}, 403) for query in ("study=43", "study=42&study=43", "%73tudy=43", "study[]=43", "study=")),
        ("study=43", {"json": {"study": 42}}, 403),
        ("study=42", {"json": [{"study": 42}, {"study": 43}]}, 403),
        ("study=42", {"data": {"study[0]": "43"}}, 403),
        ("study=42", {"files": {"study": (None, "43")}}, 403),
        ("study=%34%32&other=43", {"json": {"study": 42}}, 200),
        ("", {}, 200),
    ],
)
def test_a_rule_on_arguments_judges_the_query_and_every_kind_of_body(parts, query, body, status):
    _, remote, ben = parts
    response = ben.post(f"/lims/samples/by?{query}", headers=WHY, **body)
    assert (response.status_code, len(remote.seen)) == (status, status == 200)
    assert response.json().get("rule") == (None if status == 200 else "arguments:study")


def test_a_persons_own_allow_list_confines_their_rest_requests_too(parts):
    lab, remote, _ = parts
    assert (lab.https(lab.token("cem")).get("/lims/samples").status_code, remote.seen) == (403, [])


@pytest.mark.parametrize("body", [b'{"a":1,"a":2}', b'{"a":', b'{"a":"\xff"}'])
def test_a_json_body_with_no_single_meaning_is_refused(parts, body):
    _, remote, ben = parts
    response = ben.post("/lims/samples", content=body, headers=WHY | {"content-type": "application/json"})
    assert (response.status_code, remote.seen) == (400, [])


def test_binary_bodies_and_head_requests_pass(parts):
    lab, remote, ben = parts
    remote.answer = lambda exchange: exchange.reply(b"\x89PNG\xff", content_type="image/png")
    assert ben.put("/lims/samples/1", content=b"\xfe\0", headers=WHY).content == b"\x89PNG\xff"
    assert (remote.seen[0].body, json.loads(lab.calls()[-1]["arguments"])["base64"]) == (b"\xfe\0", "/gA=")
    assert ben.head("/lims/samples/1").headers["content-length"] == "5"


@pytest.mark.parametrize(("status", "recorded"), [(429, "failed"), (500, "failed"), (503, "failed"), (504, "unknown")])
def test_an_upstreams_error_passes_with_its_headers_and_is_not_retried(parts, status, recorded):
    lab, remote, ben = parts
    remote.answer = lambda exchange: exchange.reply({"why": "busy"}, status, retry_after=7, x_ratelimit_remaining=0)
    response = ben.put("/lims/samples/1", json={}, headers=WHY)
    assert (response.status_code, response.json(), len(remote.seen)) == (status, {"why": "busy"}, 1)
    assert (response.headers["retry-after"], response.headers["x-ratelimit-remaining"]) == ("7", "0")
    assert lab.calls()[-1]["status"] == recorded


def test_a_header_that_is_not_http_is_dropped_and_such_a_status_is_unknown(parts):
    _, remote, ben = parts
    remote.answer = lambda exchange: exchange.reply({}, x_odd="a\x01b")
    assert "x-odd" not in ben.get("/lims/samples").headers
    remote.answer = lambda exchange: exchange.reply({}, 999)
    assert ben.get("/lims/samples").json()["outcome"] == "unknown"


def test_a_redirect_is_followed_neither_here_nor_by_the_caller(parts):
    _, remote, ben = parts
    remote.answer = lambda exchange: exchange.reply(b"", 307, location=f"{remote.url}/elsewhere")
    response = ben.get("/lims/samples", follow_redirects=True)
    assert (response.status_code, len(remote.seen)) == (307, 1)
    assert response.headers["x-audit-location"].endswith("/elsewhere")


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_request_whose_connection_breaks_is_unknown_and_is_sent_once(parts, method):
    lab, remote, ben = parts
    ben.get("/lims/samples")  # on a connection that is used again, HTTP libraries like to retry
    remote.seen, remote.answer = [], lambda exchange: exchange.hang_up()
    response = ben.request(method, "/lims/samples/1", headers=WHY)
    assert (response.status_code, response.json()["outcome"], len(remote.seen)) == (502, "unknown", 1)
    assert lab.calls()[-1]["status"] == "unknown"


def test_half_an_answer_or_none_in_time_is_unknown_and_an_unreachable_server_is_failed(parts):
    lab, remote, ben = parts
    remote.answer = lambda exchange: (exchange.begin(200, content_length=9), exchange.hang_up())
    assert ben.get("/lims/samples").status_code == 502
    remote.answer = lambda exchange: run_out(lab)
    assert "did not answer" in ben.get("/slow/samples").json()["error"]
    assert "Nothing was sent" in ben.get("/down/samples").json()["error"]
    assert [call["status"] for call in lab.calls()[-3:]] == ["unknown", "unknown", "failed"]


def test_an_approval_is_bound_to_the_request_with_its_query_and_is_spent_once(parts):
    lab, remote, ben = parts
    approver = lab.https(lab.token("ada", role="approver"))

    def release(lot, **headers):
        return ben.post(f"/lims/release/1?lot={lot}", json={"final": True}, headers=WHY | headers)

    held = release("Lotus7")
    decision = {"approval_id": held.json()["approval_id"], "meaning": "approved"}
    assert (held.status_code, lab.calls()[-1]["status"]) == (403, "pending_approval")
    assert "lot=Lotus7" in approver.get("/_glp/approvals").json()[0]["other_params"]
    assert ben.post("/_glp/approve", json=decision).status_code == 403
    assert approver.post("/_glp/approve", json=decision).status_code == 200
    presented = {"x-audit-approval": decision["approval_id"]}
    assert (release("Lotus8", **presented).json()["rule"], remote.seen) == ("approval:mismatch", [])
    assert release("Lotus7", **presented).status_code == 200
    assert (release("Lotus7", **presented).json()["rule"], len(remote.seen)) == ("approval:consumed", 1)
    assert b"Lotus" not in on_disk(lab)


def test_a_route_calls_a_tool_with_arguments_from_its_path_and_body(parts):
    lab, _, ben = parts
    response = ben.post("/cells/B2", content=b'{"value": 1.10}', headers=WHY)
    assert (response.status_code, "content" in response.json()) == (200, True)
    assert b'"arguments":{"cell":"B2","value":1.10}' in lab.effects()[-1]
    call = lab.calls()[-1]
    assert (call["tool"], call["status"], call["reason"]) == ("lab__write_cell", "ok", WHY["x-audit-reason"])
    assert lab.entries(seq=call["seq"])[0]["via"]["flow"] == "api2mcp"
    failed = ben.get("/fail?text=no+such+plate")
    assert (failed.status_code, failed.json()["error"]) == (422, "no such plate")


def test_a_route_to_a_tool_obeys_the_rules_on_tools_and_its_own_path(parts):
    lab, _, ben = parts
    before = lab.effects()
    assert ben.post("/wipe", headers=WHY).json()["rule"] == "deny:lab__delete_*"
    assert ben.post("/cells/B2", json={"value": 1}).json()["rule"] == "write:reason-missing"
    assert ben.post("/cells/Z9", json={"value": 1}, headers=WHY).json()["rule"] == "http_deny:POST /cells/Z*"
    assert ben.post("/cells/B2", json={"cell": "Z9"}, headers=WHY).status_code == 400
    assert (ben.get("/cells/B2").status_code, lab.effects()) == (405, before)


def test_a_request_that_is_open_at_a_stop_is_unknown_and_the_trail_verifies():
    with HttpsLab() as lab, Remote(lab.ca) as remote, ThreadPoolExecutor() as pool:
        lab.config |= {"stop_grace_seconds": 0, "routes": [{"methods": ["GET"], "path": "/x", "upstream": "lims"}]}
        lab.config["upstreams"] = {"lims": remote.upstream(kind="api")}
        lab.config["policy"] = {"http_allow": ["*"]}
        remote.answer = lambda exchange: threading.Event().wait(PATIENCE_SECONDS)
        response = pool.submit(lab.start().https(lab.token()).get, "/x")
        wait_for(lambda: remote.seen)
        assert (lab.stop(), response.result().status_code, lab.calls()[-1]["status"]) == (0, 502, "unknown")
        lab.cli("verify", lab.journal)


def test_policy_explain_answers_for_a_request(parts):
    explained = parts[0].json("policy", "explain", "lims__DELETE /samples/1")
    assert (explained["verdict"], explained["rule"]) == ("denied", "http_deny:DELETE /*")
