"""What was judged is what was forwarded and recorded, and the trail says how each call really ended."""

import json

import pytest

from glp_daemon.calls.answers import outcome_of
from glp_daemon.protocol.messages import Answer
from glp_schema.wire import MAX_REQUEST_BYTES, MAX_REQUEST_DEPTH, MAX_REQUEST_VALUES, MAX_RESULT_BYTES
from tests.support.host import succeeded, text_of
from tests.support.timers import HELD_SECONDS, HOLDING, run_out
from tests.support.waiting import wait_for

WHY = {"_glp_reason": "Test"}
SECRET = "s3cr3t-value-4711"


def call_line(arguments, tool=b"lab__mirror", more=b""):
    return b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"%b","arguments":%b%b}}' % (
        tool,
        arguments,
        more,
    )


def last_call(lab):
    return lab.query("SELECT * FROM calls ORDER BY seq DESC LIMIT 1")[0]


@pytest.fixture(scope="module")
def host(shared_lab):
    return shared_lab.host()


def test_a_call_says_who_through_what_what_why_and_how_it_ended(shared_lab, host):
    meta = {"gen_ai.request.model": "some-model"}
    host.request(
        "tools/call", {"name": "lab__write_cell", "arguments": {"cell": "A1", "_glp_reason": "Typo"}, "_meta": meta}
    )
    call = last_call(shared_lab)
    assert call.pop("duration_ms") > 0
    (request,) = shared_lab.entries(seq=call.pop("seq"), timestamp=call.pop("timestamp"))
    assert call == {
        "principal_id": "ada",
        "role": "operator",
        "client": "test-host",
        "server": "lab",
        "method": "tools/call",
        "tool": "lab__write_cell",
        "record_class": "gxp_data",
        "status": "ok",
        "reason": "Typo",
        "arguments": '{"cell":"A1"}',
        "result": '{"content": [{"type": "text", "text": "done"}]}',
    }
    assert (request["principal"]["name"], request["principal"]["proof"]) == ("Ada Analyst", "peercred")
    assert (request["via"]["model"], request["via"]["revision"], request["rule"]) == (
        "some-model",
        "2025-11-25",
        "allow:*",
    )


@pytest.mark.parametrize(
    "value",
    [
        b"9007199254740993",
        b"9223372036854775808",
        b"1e16",
        b"1.10",
        b"-0",
        b"1E400",
        b'"\\ud83d"',
        b'"\\u0000"',
        b"9" * 5000,
    ],
)
def test_a_value_keeps_its_text_to_the_upstream_back_to_the_host_and_on_the_trail(shared_lab, host, value):
    if len(value) > 4000:  # Python's own parser, which the test's server and host use, refuses so long an integer
        value = b"0." + value
    arguments = b'{"v":%b}' % value
    host.write(call_line(arguments, more=b',"unknownField":1.0'))
    assert succeeded(host.response("x"))
    call = last_call(shared_lab)
    assert arguments + b',"unknownField":1.0' in shared_lab.effects()[-1]
    assert arguments in host.lines[-1]
    assert call["arguments"].encode() == arguments
    assert arguments in call["result"].encode()


def test_the_chain_verifies_after_odd_text_in_every_field_that_a_host_controls(shared_lab):
    odd = "\x00\ud83d\u2028" + "ü" * 5000
    host = shared_lab.host(name=odd)
    host.call("lab__write_cell", **{odd: odd, "_glp_reason": odd[:100]})
    host.call(odd)
    host.call(f"lab__{odd[:50]}")
    host.request(odd)
    assert succeeded(host.call("lab__echo"))
    shared_lab.cli("verify")
    assert shared_lab.json("search")


def nested(levels):
    return b'{"beside":[],"v":%b}' % (b"[" * (levels - 3) + b"]" * (levels - 3))


def with_values(count):
    return b'{"v":[%b]}' % b",".join([b"0"] * (count - 8))


def with_size(size):
    return b'{"v":"%b"}' % (b"x" * (size - len(call_line(b'{"v":""}', b"lab__echo"))))


@pytest.mark.parametrize(
    ("line", "request_id", "cause"),
    [
        (lambda: call_line(b'{"v":NaN}'), "x", "NaN"),
        (lambda: call_line(b'{"v":"\xff\xfe"}'), "x", "UTF-8"),
        (lambda: call_line(nested(2000)), "x", "200 levels"),
        (lambda: call_line(nested(MAX_REQUEST_DEPTH + 1)), "x", "200 levels"),
        (lambda: call_line(with_values(MAX_REQUEST_VALUES + 1)), "x", "1,000,000 values"),
        (lambda: call_line(with_size(MAX_REQUEST_BYTES + 1), b"lab__echo"), "x", "32 MiB"),
        (lambda: call_line(b'{"v":1,"v":2}'), "x", "twice"),
        (lambda: call_line(b"{}", more=b',"name":"lab__delete_sheet"'), "x", "twice"),
        (lambda: call_line(b"{}", more=b',"Name":"delete_sheet"'), "x", "read as `name`"),
        (lambda: call_line(b"{}", more=b',"arguments\\u0000":{"v":1}'), "x", "read as `arguments`"),
        (lambda: call_line(b"{}", more=',"argument\u017f":{"v":1}'.encode()), "x", "read as `arguments`"),
        (lambda: call_line(b"{}", more=b',"glp_encrypted":""'), "x", "reserved"),
        (lambda: call_line(b"[1]"), "x", "`arguments`"),
        (lambda: b'{"params":{"v":NaN},"method":"tools/call","jsonrpc":"2.0","id":7}', 7, "NaN"),
        (lambda: b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{}}', 7, "`name`"),
        (lambda: b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":[1]}', 7, "`params`"),
        (lambda: b'{"jsonrpc":"2.0","id":{},"method":"tools/call"}', None, "id"),
        (lambda: b'{"id":7,"method":"tools/call"}', 7, "JSON-RPC"),
        (lambda: b"this is not JSON", None, "not JSON"),
        (lambda: b"42", None, "JSON-RPC"),
    ],
)
def test_a_bad_message_is_refused_and_recorded_and_the_next_one_works(shared_lab, host, line, request_id, cause):
    host.call("lab__echo")
    reached, before = shared_lab.effects_file.stat().st_size, last_call(shared_lab)["seq"]
    host.write(line())
    assert cause in host.response(request_id)["error"]["message"]
    refusal = last_call(shared_lab)
    assert (refusal["status"], refusal["principal_id"]) == ("denied", "ada")
    assert refusal["seq"] > before
    assert shared_lab.effects_file.stat().st_size == reached
    assert succeeded(host.call("lab__echo"))


@pytest.mark.parametrize(
    "arguments",
    [lambda: nested(MAX_REQUEST_DEPTH), lambda: with_values(MAX_REQUEST_VALUES), lambda: with_size(MAX_REQUEST_BYTES)],
)
def test_a_request_at_a_limit_passes(lab, arguments):
    host = lab.start().host()
    host.write(call_line(arguments(), b"lab__echo"))
    assert succeeded(host.response("x"))


@pytest.mark.parametrize("second", [b"{}", b'{"v":NaN}'], ids=["sound", "malformed"])
def test_a_refusal_is_never_given_under_the_id_of_a_request_that_is_open(shared_lab, host, second):
    host.write(call_line(b'{"seconds":0.5}', b"lab__echo") + b"\n" + call_line(second))
    assert text_of(host.response("x")) == "done"
    assert "error" in host.response(None)


def test_a_call_without_an_id_is_not_forwarded(shared_lab, host):
    host.notify("tools/call", {"name": "lab__write_cell", "arguments": {"cell": "no id", **WHY}})
    wait_for(lambda: "no id" in (last_call(shared_lab)["arguments"] or ""))
    assert last_call(shared_lab)["status"] == "denied"
    assert b"no id" not in shared_lab.effects_file.read_bytes()


@pytest.mark.parametrize(
    ("result", "cause"),
    [('{"v":NaN}', "NaN"), ('{"v":"\xff"}', "UTF-8"), ('{"v":' + "[" * 50_000 + "]" * 50_000 + "}", "deeply")],
    ids=["NaN", "invalid UTF-8", "nesting"],
)
def test_an_unreadable_answer_leaves_the_outcome_unknown_and_the_next_call_works(shared_lab, host, result, cause):
    answer = host.call("lab__raw", line='{"jsonrpc":"2.0","id":$ID,"result":' + result + "}")
    assert cause in answer["error"]["message"]
    assert last_call(shared_lab)["status"] == "unknown"
    assert succeeded(host.call("lab__echo"))


def test_a_result_that_imitates_a_stand_in_is_stored_and_verifies(shared_lab, host):
    for result in ('{"withheld":{"size":1}}', '{"erased":{"size":1}}', '{"glp_encrypted":"00000000:AAAA"}'):
        host.call("lab__raw", line='{"jsonrpc":"2.0","id":$ID,"result":' + result + "}")
        call = last_call(shared_lab)
        assert (call["result"], call["status"]) == (result, "ok")
        assert set(shared_lab.entries(request=call["seq"])[0]["body"]) == {"size", "sha256"}
    shared_lab.cli("verify")


def test_a_call_whose_host_leaves_without_reading_gets_its_outcome(lab):
    host = lab.start().host()
    host.send_call("lab__write_cell", seconds=0.5, **WHY)
    wait_for(lab.effects)
    host.kill()
    wait_for(lambda: [call["status"] for call in lab.calls()] == ["ok"])


def test_an_error_that_is_nested_too_deeply_to_be_seen_is_not_ok():
    answer = Answer(b'{"isError":true,"content":%b}' % (b"[" * 50_000 + b"]" * 50_000))
    assert outcome_of(answer).status == "unknown"


def test_a_result_past_the_limit_fails_that_call_alone(shared_lab, host):
    pids = shared_lab.json("status")["upstreams"][0]["pids"]
    assert "64 MiB" in host.call("lab__big", size=MAX_RESULT_BYTES + 10_000)["error"]["message"]
    assert last_call(shared_lab)["status"] == "unknown"
    assert succeeded(host.call("lab__echo"))
    assert set(pids) <= set(shared_lab.json("status")["upstreams"][0]["pids"])


@pytest.mark.parametrize("as_rpc_error", [False, True])
def test_an_error_of_the_upstream_passes_through_and_is_failed(shared_lab, host, as_rpc_error):
    assert text_of(host.call("lab__fail", text="no such cell", rpc=as_rpc_error)) == "no such cell"
    assert last_call(shared_lab)["status"] == "failed"
    assert "no such cell" in last_call(shared_lab)["result"]


def test_a_call_whose_upstream_dies_is_unknown_and_is_not_sent_again(lab):
    host = lab.start().host()
    assert "outcome is unknown" in text_of(host.call("lab__crash", **WHY))
    assert succeeded(host.call("lab__echo"))
    assert [call["status"] for call in lab.calls()] == ["unknown", "ok"]
    assert len(lab.effects()) == 2


def test_a_late_answer_is_recorded_against_its_own_call_and_given_to_nobody(lab):
    lab.config["upstreams"]["lab"]["timeout"] = HELD_SECONDS
    host = lab.start(prefix=HOLDING).host()
    slow = host.send_call("lab__write_cell", seconds=900, **WHY)
    wait_for(lab.effects)
    run_out(lab)
    assert "outcome is unknown" in text_of(host.response(slow))
    answer = '{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"%s"}]}}'
    answers = answer % (json.loads(lab.effects()[0])["id"], "too late"), answer % ("$ID", "mine")
    assert text_of(host.call("lab__raw", line="\n".join(answers))) == "mine"
    (late,) = wait_for(lambda: lab.entries(kind="late"))
    first = lab.calls()[0]
    assert (first["status"], late["request"], late["status"]) == ("unknown", first["seq"], "ok")
    assert "unknown (late answer: ok)" in lab.cli("search").stdout
    assert b"too late" not in b"".join(host.lines)


def test_a_large_read_keeps_size_and_digest_and_a_large_write_result_is_kept(lab):
    host = lab.start().host()
    for _ in range(20):
        assert len(text_of(host.call("lab__big", size=460_000))) == 460_000
    withheld = json.loads(last_call(lab)["result"])["withheld"]
    assert (withheld["size"] > 460_000, len(withheld["digest"])) == (True, 64)
    assert lab.query("SELECT sum(length(content)) AS size FROM bodies")[0]["size"] < 460_000
    host.call("lab__write_cell", text="y" * 100_000, **WHY)
    assert "y" * 100_000 in last_call(lab)["result"]


@pytest.mark.parametrize("kept_in", ["env", "secrets"])
def test_a_secret_that_a_tool_echoes_is_in_no_journal_log_or_error(lab, kept_in):
    (file := lab.folder / "token").touch(0o600)
    file.write_text(SECRET + "\n")
    lab.config["upstreams"]["lab"][kept_in] = {"LIMS_TOKEN": SECRET if kept_in == "env" else str(file)}
    host = lab.start().host()
    # What stands in the config, every account can read anyway.
    assert json.loads(text_of(host.call("lab__environment")))["LIMS_TOKEN"] == (SECRET if kept_in == "env" else "***")
    assert (SECRET in text_of(host.call("lab__echo", text=SECRET + "x" * 2_200_000))) == (kept_in == "env")
    errors = [text_of(host.call("lab__fail", text=f"bad token {SECRET}", rpc=rpc)) for rpc in (False, True)]
    assert errors == ["bad token ***"] * 2
    host.call("lab__write_cell", value=SECRET, _glp_reason=f"Using {SECRET}")
    host.call(SECRET)
    host.request(SECRET)
    host.call("x" * 190 + SECRET)
    for method in ("tools/call", "tools/list", "prompts/get"):
        host.request(method, {"name": "lab__echo", "_meta": {f"{SECRET}-token": "x", "model": SECRET}})
    host.request("prompts/get", {"name": "x" * 190 + SECRET})
    host.write(f'{{"broken {SECRET}'.encode())
    host.response(None)
    lab.stop()
    for written in (*lab.state_dir.glob("journal*"), lab.log_file):
        assert SECRET[:10].encode() not in written.read_bytes(), written


def test_credential_fields_are_forwarded_but_not_stored_and_those_in_meta_are_dropped(shared_lab, host):
    meta = {"Authorization": "Bearer meta-credential", "api_key": "meta-credential", "traceparent": "00-1"}
    host.request("tools/call", {"name": "lab__echo", "arguments": {"password": "hunter2"}, "_meta": meta})
    arrived = json.loads(shared_lab.effects()[-1])["params"]
    assert (arrived["arguments"], arrived["_meta"]) == ({"password": "hunter2"}, {"traceparent": "00-1"})
    call = last_call(shared_lab)
    assert call["arguments"] == '{"password":"***"}'
    assert shared_lab.entries(seq=call["seq"])[0]["detail"]["dropped_credentials"] == ["Authorization", "api_key"]
    assert not shared_lab.query(
        "SELECT seq FROM bodies WHERE content LIKE '%meta-credential%' OR content LIKE '%hunter2%'"
    )


def test_an_upstream_gets_a_minimal_environment_and_its_own_variables(lab, monkeypatch):
    monkeypatch.setenv("DAEMON_ONLY", "1")
    lab.config["upstreams"]["lab"]["env"] = {"STUDY": "42"}
    environment = json.loads(text_of(lab.start().host().call("lab__environment")))
    assert (environment["STUDY"], "PATH" in environment, "DAEMON_ONLY" in environment) == ("42", True, False)


def test_the_technical_log_holds_no_arguments(lab):
    host = lab.start().host()
    for tool in ("lab__write_cell", "lab__delete_sheet", "lab__fail", "lab__crash"):
        host.call(tool, text="study-data", _glp_reason="study-data")
    wait_for(lambda: "ended by itself" in lab.log())
    assert "study-data" not in lab.log()


def test_many_hosts_with_many_calls_in_flight_each_get_their_own_answers_from_shared_commits(lab):
    hosts = [lab.start().host(), lab.host(), lab.host()]
    sent = [
        (host, host.send_call("lab__echo", text=f"{n}-{i}"), f"{n}-{i}")
        for i in range(300)
        for n, host in enumerate(hosts)
    ]
    assert all(text_of(host.response(request_id)) == text for host, request_id, text in sent)
    assert [call["status"] for call in lab.calls()] == ["ok"] * 900
    assert len({call["timestamp"] for call in lab.calls()}) < 900
    assert lab.query("SELECT count(*) - count(DISTINCT salt) AS repeats FROM bodies") == [{"repeats": 0}]
