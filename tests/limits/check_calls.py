"""The costly limits on what a host sends and an upstream answers, each against a daemon under caps."""

import json
import threading
import time

import pytest

from tests.daemon.upstreams.puppet import last_row, said
from tests.limits.caps import MIB, cap, padded
from tests.support.approvals import id_in, with_approvals
from tests.support.host import MODERN, succeeded, text_of
from tests.support.regulated import ADA
from tests.support.waiting import wait_for

CALL = b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"%b","arguments":{"_glp_reason":"Test",%%b}}}'
# What costs most for its size: text that Python stores in four bytes a character, escapes, and words to be masked.
FILLERS = {"plain": b"x", "wide": "😀".encode() + b"x" * 60, "escapes": rb"\n\"", "keys": rb"\"password\":\"a\","}


def request(tool, size, filler=b"x"):
    return padded(CALL % tool % b'"v":"%b"', size, filler)


def still_serves(lab, tool="lab__echo"):
    assert succeeded(lab.host().call(tool))
    lab.cli("verify", lab.state_dir, **cap(600))


def settled(count):
    """A count that stays as it is for a second. A slow machine can only make it seem lower."""
    while True:
        before = count()
        time.sleep(1)
        if count() == before:
            return before


@pytest.mark.parametrize("filler", FILLERS)
def test_a_request_has_up_to_32_mib(lab, filler, past):
    host = lab.start(**cap(800)).host()
    host.write(request(b"lab__write_cell", 32 * MIB + past, FILLERS[filler]))
    assert ("32 MiB" if past else "done") in text_of(host.response("x"))
    assert len(lab.effects()) == 1 - past
    still_serves(lab)


@pytest.mark.parametrize("shape", ["keys", "tables", "credentials", "decimals"])
def test_a_request_has_up_to_a_million_values(lab, shape, past):
    count = 1_000_000 - 9 + past
    values = {
        "keys": lambda: b"{%b}" % b",".join(b'"key %d":""' % number for number in range(count)),
        "credentials": lambda: b"{%b}" % b",".join(b'"k%d_password":"a"' % number for number in range(count)),
        "tables": lambda: b"[%b]" % b",".join([b"{}"] * count),
        "decimals": lambda: b"[%b]" % b",".join([b"1.10"] * count),
    }[shape]()
    host = lab.start(**cap(800)).host()
    host.write(CALL % b"lab__write_cell" % (b'"v":' + values))
    assert ("1,000,000 values" if past else "done") in text_of(host.response("x"))
    still_serves(lab)


@pytest.mark.parametrize("unit", [b"0,", b"{},", b"[", b'{"a":'])
def test_32_mib_of_values_or_levels_are_refused_before_they_are_built(lab, unit):
    host = lab.start(**cap(400, cpu_seconds=15)).host()
    host.write(padded(CALL % b"lab__echo" % b'"v":[%b0]', 32 * MIB, unit))
    assert "error" in host.response("x")
    still_serves(lab)


@pytest.mark.parametrize("tool", ["read", "write"])
@pytest.mark.parametrize("filler", ["wide", "keys"])
def test_a_result_has_up_to_64_mib(lab, puppets, tool, filler, past):
    puppet, host = puppets("big"), lab.start(**cap(1000)).host()
    request_id, call = host.send_call(f"big__{tool}", _glp_reason="Test"), puppet.next()
    result = padded(b'{"content":[{"type":"text","text":"%b"}]}', 64 * MIB + past, FILLERS[filler])
    call.process.write(b'{"jsonrpc":"2.0","id":%d,"result":%b}\n' % (call["id"], result))
    answer = host.response(request_id)
    assert ("64 MiB" in answer["error"]["message"]) if past else (result in host.lines[-1])
    assert lab.query("SELECT status FROM calls WHERE method = 'tools/call'") == [{"status": ("ok", "unknown")[past]}]
    puppet.echo()
    still_serves(lab, "big__read")


@pytest.mark.parametrize("theirs", ["2025-11-25", MODERN])
@pytest.mark.parametrize("era", ["2025-11-25", MODERN])
def test_a_result_of_64_mib_of_small_values_passes_between_any_eras(lab, puppets, era, theirs):
    puppet, host = puppets("big", theirs), lab.start(**cap(1000)).host(revision=era)
    request_id, call = host.send_call("big__write", _glp_reason="Test"), puppet.next()
    result = padded(b'{"content":[],"structuredContent":{"v":[%b0]}}', 64 * MIB, b"0,")
    call.process.write(b'{"jsonrpc":"2.0","id":%d,"result":%b}\n' % (call["id"], result))
    assert len(host.response(request_id)["result"]["structuredContent"]["v"]) == result.count(b"0")


def test_calls_past_64_mib_in_flight_wait(lab, puppets):
    puppet, host = puppets("slow"), lab.start(**cap(800)).host()
    for number in range(9):
        host.write(request(b"slow__read", 8 * MIB + 1).replace(b'"id":"x"', b'"id":"%d"' % number))
        if number < 8:
            first = puppet.next()
    assert "result" in host.request("ping")
    assert settled(lambda: len(puppet.got("tools/call"))) == 8
    first.reply(said("done"))
    assert puppet.next()


@pytest.mark.parametrize(("size", "running", "waiting", "in_pipes"), [(2000, 256, 1024, 1000), (MIB, 64, 32, 5)])
def test_256_calls_in_flight_and_1024_or_32_mib_waiting_stop_reading(lab, puppets, size, running, waiting, in_pipes):
    def send(count):
        for _ in range(count):
            sent.append(host.send_call("slow__read", v="x" * size))

    puppet, host, sent, calls = puppets("slow"), lab.start(**cap(600)).host(), [], []
    for _ in range(running):
        send(1)
        calls.append(puppet.next())
    (sending := threading.Thread(target=send, args=(more := waiting + 2 * in_pipes,), daemon=True)).start()
    wait_for(lambda: len(sent) >= running + waiting)
    assert settled(lambda: len(sent)) < running + waiting + in_pipes
    for _ in range(more):
        calls.pop().reply(said("done"))
        calls.append(puppet.next())
    sending.join()
    for call in calls:
        call.reply(said("done"))
    assert all(succeeded(host.response(each)) for each in sent)


def test_calls_are_not_sent_to_an_upstream_with_over_32_mib_unread(lab, puppets):
    puppet, host = puppets("stuck"), lab.start(**cap(600)).host()
    host.send_call("stuck__read")
    (process := puppet.next().process).reads.clear()
    ids = [host.send_call("stuck__read", v="x" * MIB) for _ in range(40)]
    assert "Nothing was sent" in text_of(host.response(ids[-1]))
    process.reads.set()
    assert 1 + 32 <= settled(lambda: len(puppet.got("tools/call"))) <= 1 + 32 + 4  # pipes and buffers hold some


def test_a_listener_has_up_to_10000_subscriptions(lab, puppets):
    puppet, host = puppets("news"), lab.start(**cap(300)).host("--upstream", "news")
    ids = [host.send("resources/subscribe", {"uri": f"news://{number}"}) for number in range(10_000)]
    assert all("result" in host.response(each) for each in ids)
    assert "10,000 subscriptions" in text_of(host.request("resources/subscribe", {"uri": "news://more"}))
    puppet.processes[-1].notify("resources/updated", uri="news://9999")
    assert host.incoming("notifications/resources/updated")["params"]["uri"] == "news://9999"


def test_a_listen_names_up_to_10000_resources(lab, puppets, past):
    puppets("news")
    host = lab.start(**cap(300)).host("--upstream", "news", revision=MODERN)
    uris = [f"news://{number}" for number in range(10_000 + past)]
    host.send("subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}})
    answer = host.next_message()
    if past:
        assert "10,000" in answer["error"]["message"]
        assert last_row(lab, "subscriptions/listen")["rule"] == "limit:subscriptions"
    else:
        assert answer["params"]["notifications"]["resourceSubscriptions"] == uris


def test_the_pages_of_a_list_have_up_to_64_mib(lab, puppets, past):
    def page(heard):
        number = int(heard["params"].get("cursor", 1))
        more = b',"nextCursor":"%d"' % (number + 1) if number < 8 else b""
        template = b'{"prompts":[{"name":"p%d","description":"%%b"}]%b}' % (number, more)
        result = padded(template, 8 * MIB + past * (number == 8))
        heard.process.write(b'{"jsonrpc":"2.0","id":%d,"result":%b}\n' % (heard["id"], result))

    puppets("long").answers["prompts/list"] = page
    answer = lab.start(**cap(800)).host("--upstream", "long").request("prompts/list")
    assert ("64 MiB" in json.dumps(answer.get("error"))) if past else (len(answer["result"]["prompts"]) == 8)


def test_one_person_has_up_to_128_mib_waiting_for_approval(lab):
    host = with_approvals(lab).start(**cap(1000)).host(uid=ADA)
    for number in range(5):
        host.write(request(b"lab__write_cell", 32 * MIB if number < 4 else 4096, b"%d" % number))
        answer = host.response("x")
        assert id_in(answer) if number < 4 else "128 MiB" in text_of(answer)


def test_one_person_has_up_to_100_calls_waiting_for_approval(lab):
    host = with_approvals(lab).start(**cap(400)).host(uid=ADA)
    *held, refused = (host.call("lab__write_cell", v=number, _glp_reason="Test") for number in range(101))
    assert len(set(map(id_in, held))) == 100
    assert "too much waiting" in text_of(refused)


def test_a_secret_is_masked_on_the_trail_from_4_characters_and_in_answers_from_12(lab):
    secrets = {f"S{size}": sign * size for size, sign in ((3, "q"), (4, "w"), (11, "y"), (12, "z"))}
    for name, value in secrets.items():
        (lab.folder / name).touch(0o600)
        (lab.folder / name).write_text(value)
    lab.config["upstreams"]["lab"]["secrets"] = {name: name for name in secrets}
    answer = lab.start(**cap(400)).host().call("lab__echo", text=" ".join(secrets.values()))
    assert f"qqq wwww {'y' * 11} ***" in text_of(answer)
    assert json.loads(lab.calls()[-1]["arguments"]) == {"text": "qqq *** *** ***"}


def test_a_password_has_12_characters_at_least(lab, past):
    password = "Grüne Äpfel!"[past:]
    done = lab.start(**cap(400)).cli("signer", "enrol", "--password-stdin", input=password, status=past, **cap(400))
    assert ("too short" in done.stderr) == past


def test_128_upstream_processes_run_at_one_time(lab):
    lab.start(**cap(400))
    hosts = [lab.host() for _ in range(129)]
    assert all(succeeded(host.call("lab__echo")) for host in hosts[:128])
    assert "max_processes" in text_of(hosts[128].call("lab__echo"))
