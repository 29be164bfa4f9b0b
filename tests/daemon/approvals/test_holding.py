"""A write waits for another person, and runs once, exactly as they saw it."""

import json
import subprocess
import sys
from contextlib import closing

import apsw
import pytest

from glp_daemon.protocol.request_meta import APPROVAL_KEY, REASON_KEY
from glp_schema.errors import GlpError
from tests.support.approvals import decide, id_in, on_disk, quoted_in, wait_until_held, waiting, with_approvals
from tests.support.host import LEGACY, MODERN, succeeded, text_of
from tests.support.keeping import close_segment
from tests.support.lab import Lab
from tests.support.programs import GLP_AUDIT, as_uid
from tests.support.regulated import ADA, BEN, PIA, QUINN, RegulatedLab
from tests.support.signers import enrol, signed
from tests.support.timers import HELD_SECONDS, HOLDING, run_out
from tests.support.waiting import wait_for

WRITE = "lab__write_cell"


@pytest.fixture(scope="module")
def office():
    """Shared: each test writes a cell of its own."""
    with Lab() as lab:
        yield with_approvals(lab).start()


@pytest.fixture(scope="module")
def ada(office):
    return office.host(uid=ADA)


def write(host, cell, approval=None, reason="Typo", **arguments):
    meta = {"_meta": {APPROVAL_KEY: approval}} if approval else {}
    params = {"name": WRITE, "arguments": {"cell": cell, "_glp_reason": reason, **arguments}, **meta}
    return host.request("tools/call", params)


def write_text(host, arguments):
    host.write(
        b'{"jsonrpc":"2.0","id":"t","method":"tools/call","params":{"name":"lab__write_cell","arguments":%b}}'
        % arguments
    )
    return host.response("t")


def runs(lab, cell):
    return sum(json.loads(line)["params"]["arguments"].get("cell") == cell for line in lab.effects())


def assert_refused(lab, response, kind):
    assert not succeeded(response)
    assert f"refused ({kind})" in text_of(response)
    last = lab.entries(kind="local")[-1]
    assert (last["status"], last["rule"]) == ("denied", f"approval:{kind}")


def test_a_client_that_sets_only_arguments_completes_reason_hold_signed_approval_and_write():
    with RegulatedLab() as lab:
        lab.config["policy"] |= {"require_approval_for_writes": True, "approval_wait_seconds": 0}
        enrol(lab.start(), "pia")
        host = lab.host()
        assert "_glp_reason" in text_of(host.call(WRITE, cell="A1", value=7))
        held = host.call(WRITE, cell="A1", value=7, _glp_reason="Typo")
        [listed] = lab.json("approvals", uid=PIA)
        assert (listed["id"], listed["arguments"], listed["reason"]) == (
            id_in(held),
            {"cell": "A1", "value": 7},
            "Typo",
        )

        by_model = lab.host("--role", "approver", uid=PIA).call(
            "glp_approve", approval_id=listed["id"], meaning="approved"
        )
        assert f"glp-audit approve {listed['id']}" in text_of(by_model)
        lab.cli("approve", listed["id"], uid=PIA, status=1, stdin=subprocess.DEVNULL)
        signed(lab, "pia", "approve", listed["id"], input="not the password\n", status=1)
        assert id_in(host.call(WRITE, **quoted_in(held))) == listed["id"]
        assert lab.effects() == []

        said = signed(lab, "pia", "approve", listed["id"][:8]).stdout
        assert '"cell": "A1"' in said
        assert "Approved and signed" in said
        assert succeeded(lab.host().call(WRITE, **quoted_in(held)))
        assert len(lab.effects()) == 1
        rows = [call for call in lab.calls() if call["tool"] == WRITE]
        assert [row["status"] for row in rows] == ["denied", "pending_approval", "pending_approval", "ok"]
        for row in (rows[1], rows[3]):
            shown = lab.cli("show", row["seq"]).stdout
            assert "Pia Principal (pia)" in shown
            assert "meaning: approved" in shown
            assert "consumed" in shown
        lab.cli("verify")


def test_the_approval_is_spent_in_the_commit_of_the_request_and_a_further_repeat_asks_anew(office, ada):
    decide(office, first := id_in(write(ada, "spent")))
    assert succeeded(write(ada, "spent"))
    request, spent = office.entries(kind="request")[-1], office.entries(method="approval/consumed")[-1]
    assert (spent["seq"], spent["timestamp"]) == (request["seq"] + 1, request["timestamp"])
    assert request["detail"]["approval_id"] == spent["detail"]["approval"]["id"] == first
    assert_refused(office, write(ada, "spent", first), "consumed")
    assert id_in(write(ada, "spent")) != first
    assert runs(office, "spent") == 1


def test_the_meta_keys_and_the_approve_tool_of_the_reference_work_as_they_are(office, ada):
    params = {"name": WRITE, "arguments": {"cell": "meta"}, "_meta": {REASON_KEY: "Typo", "traceparent": "00-1"}}
    approval = id_in(ada.request("tools/call", params))
    approver = office.host("--role", "approver", uid=PIA)
    assert approval in text_of(approver.call("glp_list_approvals"))
    assert succeeded(approver.call("glp_approve", approval_id=approval, meaning="approved"))
    params["_meta"] |= {APPROVAL_KEY: approval, "traceparent": "00-2"}
    assert succeeded(ada.request("tools/call", params))
    assert runs(office, "meta") == 1


def test_order_and_white_space_do_not_defeat_the_match_and_digits_do(office, ada):
    approval = id_in(write_text(ada, b'{"cell":"digits","v":{"a":1.10,"b":"\\u00fc"},"_glp_reason":"A typo"}'))
    decide(office, approval)
    assert id_in(write_text(ada, b'{"cell":"digits","v":{"a":1.1,"b":"\\u00fc"},"_glp_reason":"A typo"}')) != approval
    assert succeeded(
        write_text(ada, '{ "_glp_reason":" A  typo", "v": {"b":"ü", "a":1.10}, "cell":"digits" }'.encode())
    )
    assert b'"a":1.10' in office.effects()[-1]


def test_a_foreign_mismatched_or_unknown_approval_is_refused_and_stays_good_for_its_own_call(office, ada):
    decide(office, approval := id_in(write(ada, "bound")))
    ben = office.host(uid=BEN)
    assert_refused(office, write(ben, "bound", approval), "foreign")
    assert id_in(write(ben, "bound")) != approval
    assert_refused(office, write(ada, "bound", approval, value=2), "mismatch")
    assert_refused(office, write(ada, "bound", approval, reason="Another"), "mismatch")
    for unknown in ("0" * 36, 7, {"a": 1}, "\ud83d" * 9):
        assert_refused(office, write(ada, "bound", unknown), "unknown")
    assert runs(office, "bound") == 0
    assert succeeded(write(ada, "bound", approval))


def test_a_review_authorises_nothing_and_a_rejection_is_final_and_tells_the_model_why(office, ada):
    approval = id_in(write(ada, "rejected"))
    decide(office, approval, "reviewed")
    assert id_in(write(ada, "rejected", approval)) == approval
    assert office.json("approvals", approval, uid=PIA)[0]["reviewed_by"] == ["Pia Principal"]
    office.cli("reject", approval, "--comment", "Use the reading of 3 May", uid=PIA)
    assert_refused(office, refusal := write(ada, "rejected"), "rejected")
    assert "Pia Principal rejected it with the comment: Use the reading of 3 May" in text_of(refusal)
    assert "already rejected" in office.cli("approve", approval, uid=PIA, status=1).stderr
    assert runs(office, "rejected") == 0


def test_only_an_approver_decides(office, ada):
    approval = id_in(write(ada, "roles"))
    for person in ("ada", "ben", "quinn", "root"):
        with pytest.raises(GlpError, match="may not use"):
            decide(office, approval, person=person)
    assert id_in(write(ada, "roles")) == approval


def test_the_approver_is_shown_odd_text_as_text(office, ada):
    approval = id_in(
        write_text(ada, rb'{"cell":"\u001b[2J\u200b\ud83d","n":1e16,"_glp_reason":"\u65e5 \u001b[1m <b>"}')
    )
    shown = office.cli("approvals", uid=PIA).stdout
    assert r"\u001b[2J\u200b\ud83d" in shown
    assert "日 \\u001b[1m <b>" in shown
    listed = office.cli("approvals", approval, "--json", uid=PIA).stdout
    assert '"n":1e16' in listed
    assert json.loads(listed)[0]["arguments"]["cell"] == "\x1b[2J\u200b\ud83d"


def test_watch_prints_each_new_request(office, ada):
    command = [*as_uid(PIA), GLP_AUDIT, "approvals", "--watch", "--json", "--socket", office.socket]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            for cell in ("watched", "watched too"):
                approval = id_in(write(ada, cell))
                assert any(json.loads(line)["id"] == approval for line in watcher.stdout)
        finally:
            watcher.kill()


def test_nobody_approves_their_own_request_in_another_role_or_under_another_name(lab):
    with_approvals(lab).config["principals"]["ada"]["roles"] = ["operator", "approver"]
    approval = id_in(write(lab.start().host(uid=ADA), "A1"))
    assert "their own request" in lab.cli("approve", approval, uid=ADA, status=1).stderr
    assert lab.entries(rule="approval:self")
    lab.config["principals"]["alias"] = lab.config["principals"].pop("ada")
    lab.reload()
    with pytest.raises(GlpError, match="their own request"):
        decide(lab, approval, person="alias")


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_held_call_sends_progress_and_runs_when_it_is_approved(lab, revision):
    host = with_approvals(lab, approval_wait_seconds=120).start().host(uid=ADA, revision=revision)
    params = {"name": WRITE, "arguments": {"_glp_reason": "Typo"}, "_meta": {"progressToken": "p"}}
    sent = host.send("tools/call", params)
    assert host.incoming("notifications/progress")["params"]["progressToken"] == "p"
    assert succeeded(host.call("lab__echo"))
    decide(lab, wait_until_held(lab))
    assert succeeded(host.response(sent))
    assert [call["status"] for call in lab.calls() if call["tool"] == WRITE] == ["pending_approval", "ok"]


def test_a_held_call_that_is_cancelled_denied_or_whose_requester_is_removed_meanwhile_does_not_run(lab):
    with_approvals(lab, approval_wait_seconds=120).start()
    ada, ben = lab.host(uid=ADA), lab.host(uid=BEN)
    sent = ada.send_call(WRITE, _glp_reason="Cancelled")
    approval = wait_until_held(lab)
    ada.notify("notifications/cancelled", {"requestId": sent})
    wait_for(lambda: lab.calls()[-1]["status"] == "cancelled")
    decide(lab, approval)

    denied, denied_id = ada.send_call(WRITE, _glp_reason="Denied"), wait_until_held(lab, 2)
    removed, removed_id = ben.send_call(WRITE, _glp_reason="Removed"), wait_until_held(lab, 3)
    lab.config["policy"]["deny"] = [WRITE]
    del lab.config["principals"]["ben"]
    lab.reload()
    decide(lab, denied_id)
    assert "deny:lab__write_cell" in text_of(ada.response(denied))
    with pytest.raises(GlpError, match="no longer an operator"):
        decide(lab, removed_id)
    decide(lab, removed_id, "rejected")
    assert not succeeded(ben.response(removed))
    assert lab.effects() == []


def test_an_approval_dies_with_its_approvers_role_and_with_time(lab):
    host = with_approvals(lab, approval_ttl_seconds=HELD_SECONDS).start(prefix=HOLDING).host(uid=ADA)
    decide(lab, id_in(write(host, "A1")))
    lab.config["principals"]["pia"]["roles"] = ["qa"]
    lab.reload()
    assert_refused(lab, write(host, "A1"), "approver-removed")

    lab.config["principals"]["pia"]["roles"] = ["approver"]
    lab.reload()
    decide(lab, approved := id_in(write(host, "A1")))
    undecided = id_in(write(host, "A2"))
    run_out(lab)
    wait_for(lambda: not waiting(lab))
    with pytest.raises(GlpError, match="has expired"):
        decide(lab, undecided)
    assert_refused(lab, write(host, "A1"), "expired")
    assert_refused(lab, write(host, "A1", approved), "expired")
    assert id_in(write(host, "A1")) != approved
    assert lab.effects() == []


@pytest.mark.long
def test_an_approval_outlives_a_new_timeout_and_is_void_once_its_server_is_another(lab):
    host, upstream = with_approvals(lab).start().host(uid=ADA), lab.config["upstreams"]["lab"]
    for cell in ("A1", "A2"):
        decide(lab, id_in(write(host, cell)))
    upstream["timeout"] = 99
    lab.reload()
    assert succeeded(write(host, "A1"))
    upstream["env"] = {"DATABASE": "production"}
    lab.reload()
    assert_refused(lab, write(host, "A2"), "server-changed")
    assert id_in(write(host, "A2"))
    assert runs(lab, "A2") == 0


@pytest.mark.parametrize("is_killed", [False, True])
def test_twenty_connections_share_one_request_and_one_notice_and_run_the_write_once(lab, is_killed):
    notices = lab.folder / "notices"
    lab.config["alerts"] = {"command": [sys.executable, "-c", f"open({str(notices)!r}, 'a').write(input() + '\\n')"]}
    lab.config["upstreams"]["lab"]["shared"] = True
    with_approvals(lab, approval_wait_seconds=120).start()
    arguments = {"cell": "A1", "_glp_reason": "Typo", "seconds": 100 if is_killed else 0}
    hosts = [lab.host(uid=ADA, greet=False) for _ in range(20)]
    for host in hosts:
        host.greet()
    sent = [host.send_call(WRITE, **arguments) for host in hosts]
    approval = wait_until_held(lab, 20)
    assert len(waiting(lab)) == 1
    wait_for(lambda: notices.exists() and notices.read_text())
    decide(lab, approval)
    if is_killed:
        wait_for(lab.effects)
        lab.kill()
        lab.start()
        params = {"name": WRITE, "arguments": arguments, "_meta": {APPROVAL_KEY: approval}}
        assert_refused(lab, lab.host(uid=ADA).request("tools/call", params), "consumed")
        assert [call["status"] for call in lab.calls()].count("unknown") == 1
    else:
        answers = [host.response(request) for host, request in zip(hosts, sent, strict=True)]
        assert sum(map(succeeded, answers)) == 1
        assert sum("refused (consumed)" in text_of(answer) for answer in answers) == 19
    assert len(lab.effects()) == 1
    [notice] = map(json.loads, notices.read_text().splitlines())
    assert (notice["topic"], notice["approval_id"], notice["tool"]) == ("approval", approval, WRITE)


def test_requests_and_decisions_survive_a_kill_even_where_bodies_are_encrypted(lab):
    lab.config["encryption"] = {"bodies": True}
    host = with_approvals(lab).start().host(uid=ADA)
    approved, rejected, pending = (id_in(write(host, cell)) for cell in ("A1", "A2", "A3"))
    decide(lab, approved)
    decide(lab, rejected, "rejected")
    lab.kill()
    host = lab.start().host(uid=ADA)
    assert [(each.id, each.is_exact, each.arguments) for each in waiting(lab)] == [(pending, True, '{"cell":"A3"}')]
    decide(lab, pending)
    assert_refused(lab, write(host, "A2"), "rejected")
    assert succeeded(write(host, "A1"))
    assert succeeded(write(host, "A3"))


def test_a_request_outlives_the_close_of_a_segment_and_a_restart_after_that(lab):
    host = with_approvals(lab).start().host(uid=ADA)
    decide(lab, left_behind := id_in(write(host, "A1")))
    pending, undecided, rejected = (id_in(write(host, cell)) for cell in ("A2", "A3", "A4"))
    decide(lab, rejected, "rejected")
    close_segment(lab)
    decide(lab, pending)
    assert succeeded(write(host, "A2"))
    lab.stop()
    host = lab.start().host(uid=ADA)
    assert_refused(lab, write(host, "A2", pending), "consumed")
    assert_refused(lab, write(host, "A4"), "rejected")
    assert [(each.id, each.is_exact) for each in waiting(lab)] == [(undecided, True)]
    assert succeeded(write(host, "A1"))
    assert_refused(lab, write(host, "A1", left_behind), "consumed")


def test_a_restore_that_loses_the_use_of_an_approval_does_not_let_the_write_run_again(lab):
    host = with_approvals(lab).start().host(uid=ADA)
    decide(lab, approval := id_in(write(host, "A1")))
    lab.cli("backup", "--out", lab.folder / "backup")
    assert succeeded(write(host, "A1"))
    lab.stop()
    lab.cli("restore", lab.folder / "backup", "--config", lab.config_file, "--reason", "The disk failed")
    assert_refused(lab, write(lab.start().host(uid=ADA), "A1", approval), "void")
    close_segment(lab)
    lab.stop()
    assert id_in(write(lab.start().host(uid=ADA), "A1")) != approval
    assert len(lab.effects()) == 1


def test_an_approval_is_not_spent_by_a_request_that_the_journal_could_not_take(lab):
    host = with_approvals(lab).start().host(uid=ADA)
    decide(lab, id_in(write(host, "A1")))
    with closing(apsw.Connection(str(lab.journal))) as intruder:
        intruder.set_busy_timeout(60_000)
        intruder.execute("BEGIN IMMEDIATE")
        assert "cannot be written" in text_of(write(host, "A1"))
        intruder.execute("ROLLBACK")
    assert lab.effects() == []
    wait_for(lambda: lab.entries(method="journal/gap"))
    assert succeeded(write(host, "A1"))


def test_the_approver_sees_large_withheld_arguments_whole_and_they_never_reach_the_disk(lab):
    lab.config["bodies"] = {"mode": "hash_only"}
    value = "confidential " * 250_000 + "end"
    approval = id_in(write(with_approvals(lab).start().host(uid=ADA), "A1", value=value))
    assert lab.json("approvals", uid=PIA)[0]["arguments"] == {"cell": "A1", "value": value}
    assert "more characters" in lab.cli("approvals", uid=PIA).stdout
    assert value in lab.cli("approvals", approval, uid=PIA).stdout
    assert lab.json("approvals", uid=QUINN)[0]["arguments"] is None

    lab.stop()
    host = lab.start().host(uid=ADA)
    with pytest.raises(GlpError, match="you cannot see it"):
        decide(lab, approval)
    assert id_in(write(host, "A1", value=value)) == approval
    decide(lab, approval)
    assert succeeded(write(host, "A1", value=value))
    assert b"confidential" not in on_disk(lab)


def test_a_list_of_globs_holds_only_those_writes_and_one_person_cannot_flood_the_approvers(lab):
    host = with_approvals(lab, require_approval_for_writes=["lab__cr*", "lab__echo"]).start().host(uid=ADA)
    assert succeeded(write(host, "A1"))
    assert succeeded(host.call("lab__echo"))
    answers = [host.call("lab__crash", _glp_reason=f"Try {number}") for number in range(101)]
    assert len({id_in(answer) for answer in answers[:100]}) == 100
    assert "too much waiting" in text_of(answers[100])
