"""Stated limits that are cheap to reach: at each the work is done, and one past it is refused."""

import json
from contextlib import nullcontext

import pytest

from glp_schema.chain import storable_text
from glp_schema.control.trail import SEARCH, SearchParams
from glp_schema.errors import GlpError
from tests.daemon.gateway.mcp_http import call
from tests.daemon.upstreams.puppet import Puppet, last_row, reading, said
from tests.limits.caps import cap, padded
from tests.support.host import META, MODERN, succeeded, text_of
from tests.support.https import HttpsLab
from tests.support.register import control, put, with_register
from tests.support.signers import client_of


@pytest.fixture(scope="module")
def site():
    with HttpsLab() as lab:
        lab.old, lab.new = Puppet(lab, "old", shared=True), Puppet(lab, "new", MODERN, shared=True)
        lab.old.tools += [reading("n" * (46 - len("old__") + past)) for past in (0, 1)]
        lab.config["bodies"] = {"tools": {"lab__mirror": {"redact_paths": ["$..donor"]}}}
        lab.config["studies"] = {"rules": [{"arguments": ["study"]}]}
        lab.config["routes"] = [{"methods": ["GET", "POST"], "path": "/e/{text}", "upstream": "lab", "tool": "echo"}]
        lab.agent = with_register(lab).start(**cap(400)).host()
        yield lab
        lab.old.close()
        lab.new.close()


def test_a_reason_has_up_to_2000_characters_and_is_never_cut(site, past):
    reason = "😀x" * 1000 + "y" * past
    assert succeeded(site.agent.call("lab__write_cell", _glp_reason=reason)) != past
    assert (last_row(site)["rule"] == "reason:too-long") if past else (last_row(site)["reason"] == reason)


def test_a_reads_result_is_stored_up_to_64_kib(site, past):
    result = padded(b'{"content":[],"v":"%b"}', 64 * 1024 + past).decode()
    answer = site.agent.call("lab__raw", line='{"jsonrpc":"2.0","id":$ID,"result":' + result + "}")
    assert answer["result"] == json.loads(result)
    stored = last_row(site)["result"]
    assert (json.loads(stored)["withheld"]["size"] == len(result)) if past else (stored == result)


@pytest.mark.parametrize(("levels", "is_stored"), [(95, True), (101, False)])
def test_a_payload_too_deep_for_a_redaction_path_is_withheld_whole(site, levels, is_stored):
    deep = json.loads('{"v":' * levels + '{"donor":"Invented Person"}' + "}" * levels)
    assert succeeded(site.agent.call("lab__mirror", **deep))
    stored = last_row(site)["arguments"]
    assert ("Invented" in stored, "***" in stored) == (False, is_stored)


def test_a_study_id_has_up_to_64_characters(site, past):
    assert succeeded(site.agent.call("lab__echo", study="S" * (64 + past)))
    assert last_row(site)["study"] == (None if past else "S" * 64)


def test_a_tool_keeps_a_name_of_up_to_46_characters(site, past):
    names = site.agent.tools()
    assert ("old__".ljust(46 + past, "n") in names) != past
    assert max(map(len, names)) == 46


def test_a_connection_may_declare_8_sets_of_capabilities(site):
    site.new.echo()
    host, answers = site.host("--upstream", "new", revision=MODERN, greet=False), []
    for number in [*range(9), 0]:
        meta = {META + "clientCapabilities": {"experimental": {f"kind{number}": {}}}}
        answers.append(host.request("tools/call", {"name": "read", "_meta": meta}))
    assert [succeeded(answer) for answer in answers] == [True] * 8 + [False, True]
    assert "8 different sets" in text_of(answers[8])


def test_a_call_may_take_20_rounds_of_input(site, past):
    asking = {"resultType": "input_required", "inputRequests": {"q": {"method": "roots/list"}}, "requestState": "s"}
    answers = iter([asking] * (20 + past) + [said("done")])
    site.new.answers["tools/call"] = lambda heard: heard.reply(next(answers))
    text = text_of(site.agent.call("new__read"))
    assert ("after 20 rounds" in text) if past else (text == "done")


def test_a_list_may_have_1000_pages(site, past):
    def page(heard):
        number = int(heard["params"].get("cursor", 1))
        more = {"nextCursor": str(number + 1)} if number < 1000 + past else {}
        heard.reply({"prompts": [{"name": f"p{number}"}], **more})

    site.old.answers["prompts/list"] = page
    answer = site.host("--upstream", "old").request("prompts/list")
    assert ("1000 pages" in text_of(answer)) if past else (len(answer["result"]["prompts"]) == 1000)


def test_10_refused_messages_of_a_process_are_entered_and_the_rest_counted(site):
    request_id, call = site.agent.send_call("old__read"), site.old.next()
    call.process.write(b'{"jsonrpc":"2.0","method":"notifications/message","params":NaN}\n' * 11)
    call.reply(said("done"))
    assert succeeded(site.agent.response(request_id))
    assert len(site.entries(method="upstream/malformed")) == 10
    assert site.json("status")["counted"]["refused_upstream_messages"] == 11


@pytest.mark.parametrize(("count", "size"), [(128, None), (None, 64 * 1024)], ids=["128 headers", "64 KiB"])
def test_an_http_head_has_up_to_64_kib_and_128_headers(site, count, size, past):
    body = json.dumps((request := call())["json"]).encode()
    headers = {"host": "localhost", "authorization": f"Bearer {site.token('ben')}", **request["headers"]}
    headers |= {"content-type": "application/json", "content-length": str(len(body))}
    if count:
        headers |= {f"x-{number}": "a" for number in range(count + past - len(headers))}
    head = "POST /mcp HTTP/1.1\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    # The limit is on the names, values and target, so the separators may take it a little further.
    head = padded(f"{head}x-long: %b\r\n\r\n".encode(), size + 100 * past) if size else f"{head}\r\n".encode()
    (connection := site.tls()).sendall(head + body)
    assert connection.recv(12) == b"HTTP/1.1 %d" % (431 if past else 200)


@pytest.mark.parametrize(("field", "most"), [("control_id", 200), ("owner", 200), ("title", 10_000)])
def test_the_register_takes_names_of_200_characters_and_texts_of_10000(site, field, most):
    assert put(site, "controls", control(field) | {field: "é" * most}).added == 1
    with pytest.raises(GlpError, match=str(most)):
        put(site, "controls", control(field) | {field: "é" * (most + 1)})


def test_a_request_has_up_to_200_levels(site, past):
    inner = 200 + past - len(["message", "params", "arguments"])
    answer = site.agent.call("lab__echo", v=json.loads("[" * inner + "]" * inner))
    assert ("200 levels" in text_of(answer)) if past else succeeded(answer)


def test_a_text_in_an_entry_has_up_to_4000_characters(past):
    stored = storable_text(text := "é" * (4000 + past))
    assert (len(stored) <= 4000, stored == text) == (True, not past)


def test_a_route_takes_a_path_of_3000_characters_and_10000_form_fields(site, past):
    ben = site.https(site.token("ben"))
    assert ben.get("/e/".ljust(3000 + past, "x")).status_code == (414 if past else 200)
    assert ben.post("/e/x", data={"v": ["1"] * (10_000 + past)}).status_code == (413 if past else 200)


def test_a_search_has_up_to_500_characters(site, past):
    with client_of(site) as client, pytest.raises(GlpError, match="500") if past else nullcontext():
        assert client.call(SEARCH, SearchParams(text="q" * (500 + past))).count == 0
