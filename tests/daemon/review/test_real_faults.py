"""Findings from what a real daemon records, not from generated entries."""

from glp_schema.control.review import NOTE, REVIEW, NoteParams, ReviewParams
from tests.support.clock import Clock
from tests.support.keeping import WHY
from tests.support.programs import as_uid
from tests.support.signers import client_of, enrol
from tests.support.waiting import wait_for

QUINN, STRANGER = 61013, 61019


def findings(lab, kind):
    with client_of(lab, None) as client:
        groups = client.call(REVIEW, ReviewParams(since="2020-01-01", until="2099-01-01", findings=100)).groups
    return [f"{each.text} {each.recorded}" for group in groups if group.kind == kind for each in group.findings]


def alerted(lab, words):
    return wait_for(lambda: any(words in entry["error"] for entry in lab.entries(method="alert/raised")))


def with_quinn(lab):
    as_uid(QUINN)
    lab.config["principals"]["quinn"] = {"name": "Quinn Quality", "account": QUINN, "roles": ["qa"]}
    return lab.start()


def test_a_clock_step_is_found_while_running_and_across_a_restart(lab):
    clock = Clock(lab)
    lab.config["checks"] = {"every_seconds": 0.05}
    lab.start()
    clock.advance(3600)
    alerted(lab, "set forward")
    assert ["set forward by 1 h." in text for text in findings(lab, "clock_step")] == [True]
    lab.stop()
    lab.daemon_environment = {}
    alerted(lab.start(), "behind the last entry")
    texts = " ".join(findings(lab, "clock_step"))
    assert "The clock was set back by" in texts
    assert "The clock was set forward by 1 h." in texts  # though that entry is now dated in the future


def test_an_overdue_anchor_is_found(lab):
    lab.config["anchors"] = {"share": {"kind": "folder", "path": "share", "every_seconds": 0.1, "overdue_seconds": 0.1}}
    lab.start().cli("checkpoint")
    alerted(lab, "is overdue")
    [text] = findings(lab, "overdue_anchor")
    assert "The anchor share is overdue" in text


def test_a_stranger_each_wrong_password_and_the_lock_out_are_failed_logins(lab):
    lab.config["signatures"] = {"max_failures": 2}
    enrol(with_quinn(lab), "quinn")
    lab.cli("status", uid=STRANGER, status=1)
    day = "--since", "2025-09-01", "--until", "2025-09-01"
    for _ in range(2):
        lab.cli("review", "sign", *day, "--password-stdin", input="wrong\n", uid=QUINN, status=1)
    texts = findings(lab, "failed_login")
    assert [sum(words in text for text in texts) for words in (str(STRANGER), "A wrong password", "lock")] == [1, 2, 1]


def test_a_flag_on_a_call_stands_until_that_call_is_closed(lab):
    host = with_quinn(lab).host()
    for _ in range(2):
        host.call("lab__delete_sheet", **WHY)
    with client_of(lab, "quinn") as client:

        def refusals():
            [group] = (each for each in client.call(REVIEW, ReviewParams()).groups if each.kind == "refusal")
            return group

        first = refusals().findings[0].seq
        client.call(NOTE, NoteParams(action="flag", comment="Ask Ada about this", call=first))
        client.call(NOTE, NoteParams(action="close", comment="The rest is fine", groups=[refusals().id]))
        assert [each.state for each in refusals().findings] == ["flagged", "closed"]
        client.call(NOTE, NoteParams(action="close", comment="Ada has explained it", call=first))
        assert [each.state for each in refusals().findings] == ["closed", "closed"]


def test_a_streamed_review_is_on_the_trail_before_any_finding_is_read(lab):
    lab.start().host().call("lab__delete_sheet", **WHY)
    pieces = []
    with client_of(lab, None) as client:
        review = client.call(REVIEW, ReviewParams(since="2020-01-01", stream=True), pieces.append)
    [entry] = lab.entries(method="glp/review")
    assert "lab__delete_sheet" in "".join(pieces)
    assert entry["seq"] <= review.as_of
    assert entry["detail"] == {"since": review.since, "until": review.until}
