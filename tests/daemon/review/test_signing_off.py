"""A reviewer's day at the command line, against a real daemon."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from glp_schema.control.review import CALL_NOTES, NOTE, REVIEW, CallParams, NoteParams, ReviewParams
from glp_schema.periods import timestamp
from tests.support.keeping import WHY, close_segment
from tests.support.lab import Lab
from tests.support.months import Scribe, local, working_days
from tests.support.programs import as_uid
from tests.support.signers import client_of, enrol, signed

QUINN, STRANGER = 61013, 61019
NASTY = "\x1b[2J\x1b]0;title\x07\u202eevil\nline"


def days(first, last=None):
    return "--since", f"2025-09-{first:02}T00:00+01:00", "--until", f"2025-09-{last or first:02}T23:59+01:00"


@pytest.fixture(scope="module")
def running():
    """Ada works and is a reviewer too. Quinn only reviews. On the 8th nobody but Ada worked."""
    as_uid(QUINN)
    with Lab() as lab:
        with closing(Scribe(lab.state_dir)) as scribe:
            scribe.work(working_days("2025-09-01", 5), 60, trouble=0.05)
            for who in ("ada", "ben"):
                scribe.answer(scribe.ask(who, "fs__write_shared", {}, WHY["_glp_reason"]), "failed")
            scribe.now = local("2025-09-08T10:00")
            scribe.answer(scribe.ask("ada", f"fs__write{NASTY}", {}, NASTY), "failed", error=NASTY)
        lab.config["principals"]["quinn"] = {"name": "Quinn Quality", "account": QUINN, "roles": ["qa"]}
        lab.config["review"] = {"unattended": ["ada"], "holidays": ["2025-12-25"]}
        enrol(lab.start(), "quinn", "ada")
        yield lab


def close_all(lab, period, uid=None):
    groups = [each["id"] for each in lab.json("review", *period, uid=uid)["groups"] if each["open"] > each["own_open"]]
    lab.cli("review", "close", *groups, *period, "--comment", "Looked at each of them", uid=uid)


def states(lab, period):
    return [each["state"] for each in lab.json("review", *period)["periods"]]


def test_a_period_is_signed_once_each_finding_is_closed_or_flagged_and_the_rest_stays_unreviewed(running):
    lab, period = running, days(1, 2)
    assert "still open" in signed(lab, "quinn", "review", "sign", *period, status=1).stderr
    close_all(lab, period, QUINN)
    group = lab.json("review", *period)["groups"][0]
    lab.cli("review", "flag", group["findings"][0]["seq"], "--comment", "Deviation 12", uid=QUINN)
    assert "password" in lab.cli("review", "sign", *period, uid=QUINN, status=1, input="").stderr
    done = json.loads(signed(lab, "quinn", "review", "sign", *period, "--json").stdout)
    assert (done["calls"], done["flagged"], done["meaning"]) == (120, 1, "reviewed")
    assert lab.entries(seq=done["signature"])[0]["parent"] == done["seq"]
    assert "Deviation 12" in lab.json("show", done["seq"])["arguments"]
    close_segment(lab)
    assert [each["state"] for each in lab.json("review", "periods")][:2] == ["signed", "unreviewed"]
    assert lab.json("review")["since"] == timestamp(local("2025-09-03T00:00"))
    assert "Deviation 12" in lab.cli("review", "show", group["id"], *period).stdout
    assert lab.json("review", *days(3))["open"] == lab.json("review", *days(3))["findings"] > 0
    lab.cli("verify")


def test_a_reviewer_who_worked_signs_only_for_the_others_until_a_second_has_signed(running):
    lab, period = running, days(4, 8)
    close_all(lab, period)
    [shared] = [each for each in lab.json("review", *period)["groups"] if "write_shared" in each["title"]]
    assert [(each["principal_id"], each["state"]) for each in shared["findings"]] == [
        ("ada", "open"),
        ("ben", "closed"),
    ]
    assert "wait for a second person" in signed(lab, "ada", "review", "sign", *period).stdout
    signed(lab, "ada", "review", "sign", *period)
    assert states(lab, period) == ["partly"]
    assert "still open" in signed(lab, "quinn", "review", "sign", *period, status=1).stderr
    assert "their own" in lab.cli("review", "close", "failed_write", *days(8), "--comment", "Fine", status=1).stderr
    assert "your own" in signed(lab, "ada", "review", "sign", *days(8), status=1).stderr
    close_all(lab, period, QUINN)
    signed(lab, "quinn", "review", "sign", *period)
    assert states(lab, period) == ["signed"]


def test_text_from_a_model_does_not_act_on_the_terminal(running):
    group = running.json("review", *days(8))["groups"][0]
    running.cli("review", "comment", group["id"], *days(8), "--comment", NASTY)
    for words in (["review"], ["review", "--json"], ["review", "show", group["id"]], ["search"]):
        said = running.cli(*words, *days(8)).stdout
        assert ("evil" in said, set(said) & set("\x1b\x07\u202e"), "\nline" in said) == (True, set(), False)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["review", "--sinse", "today"], "Did you mean `--since`?"),
        (["search", "--studie", "S-1"], "Did you mean `--study`?"),
        (["search", "--text", "?!"], "has no word"),
        (["review", "--since", "01/02/2027"], "ambiguous"),
        (["review", "--since", "2999-01-01"], "in the future"),
        (["review", "--until", "2020-01-01"], "Nothing up to that time"),
        (["review", "close", "refusals", *days(3), "--comment", "Fine"], "Did you mean `refusal`?"),
        (["review", "flag", "999999", "--comment", "Odd"], "not on the trail"),
        (["review", "flag", "1", "--comment", " "], "A reason is needed"),
        (["review", "flag", "1", "--comment", "Odd", "--role", "approver"], "roles: qa"),
    ],
)
def test_bad_input_is_refused_with_its_cause(running, words, said):
    done = running.cli(*words, status=None)
    assert (done.returncode != 0, said in done.stderr) == (True, True), done.stderr


def test_closing_covers_only_what_was_seen_and_any_call_can_be_flagged(running):
    host, since = running.host(), timestamp(datetime.now(UTC))
    host.call("lab__delete_sheet", **WHY)
    with client_of(running, "quinn") as client:
        seen = client.call(REVIEW, ReviewParams(since=since))
        host.call("lab__delete_sheet", **WHY)
        host.call("lab__echo", text="plain")
        [group], plain = [each for each in seen.groups if each.kind == "refusal"], running.calls()[-1]["seq"]
        client.call(NOTE, NoteParams(action="close", comment="Seen", groups=[group.id], since=since, as_of=seen.as_of))
        client.call(NOTE, NoteParams(action="flag", comment="Why this?", call=plain + 1))
        groups = {each.kind: each for each in client.call(REVIEW, ReviewParams(since=since)).groups}
        assert [each.state for each in groups["refusal"].findings] == ["closed", "open"]
        assert [(each.seq, each.state) for each in groups["picked"].findings] == [(plain, "flagged")]
        assert [each.comment for each in client.call(CALL_NOTES, CallParams(seq=plain))] == ["Why this?"]


def test_what_the_daemon_really_records_is_found_once_each(running):
    lab, host = running, running.host()
    host.tools()
    since = timestamp(datetime.now(UTC))
    for _ in range(2):
        host.call("lab__write_cell", value=1, _glp_reason="fix")
    host.call("lab__crash", **WHY)
    lost = lab.calls()[-1]["seq"]
    signed(lab, "quinn", "reconcile", lost, "--finding", "no-effect", "--reason", "The cell is empty")
    lab.cli("status", uid=STRANGER, status=1)
    lab.cli("review", "sign", *days(20), "--password-stdin", input="wrong\n", uid=QUINN, status=1)
    lab.config["policy"]["deny"].append("lab__big")
    lab.config["principals"]["ben"] = {"name": "Ben Invented", "account": 61014, "roles": ["operator"]}
    lab.config["upstreams"]["lab"]["timeout"] = 99
    lab.reload("--change-reason", "Tidying up")
    lab.kill()
    lab.start()
    groups = lab.json("review", "--since", since)["groups"]
    counts = {
        kind: sum(each["count"] for each in groups if each["kind"] == kind) for kind in (g["kind"] for g in groups)
    }
    assert "has reconciled it as no-effect: The cell is empty" in groups[0]["findings"][0]["text"]
    change = next(each for each in groups if each["kind"] == "policy_change")["findings"][0]["seq"]
    assert "their own" in lab.cli("review", "close", change, "--comment", "Mine, and fine", status=1).stderr
    counts.pop("alert", None)  # the crash of the upstream, and whatever this machine's clock and disk give
    assert counts == {"unknown_outcome": 1, "repeated_write": 1, "thin_reason": 2, "failed_login": 2, "downtime": 1} | {
        f"{what}_change": 1 for what in ("policy", "people", "tool")
    }


def test_a_call_dated_into_a_signed_period_reopens_it(running):
    lab, period = running, days(22)
    signed(lab, "quinn", "review", "sign", *period)
    assert states(lab, period) == ["signed"]
    lab.stop()
    with closing(Scribe(lab.state_dir)) as scribe:
        scribe.now = local("2025-09-22T10:00")
        scribe.answer(scribe.ask("ben", "fs__read_report", {}))
    assert states(lab.start(), period) == ["reopened"]


@pytest.mark.long
def test_a_period_is_not_signed_while_its_segment_is_away(lab):
    with closing(Scribe(lab.state_dir)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        scribe.answer(scribe.ask("ben", "fs__write_report", {}, WHY["_glp_reason"]), "failed")
    enrol(lab.start(), "ada")
    close_segment(lab)
    (lab.state_dir / "segments" / "000001").rename(lab.folder / "elsewhere")
    assert "Segment 1 is missing" in signed(lab, "ada", "review", "sign", *days(1), status=1).stderr
    signed(lab, "ada", "review", "sign", "--since", timestamp(datetime.now(UTC)))
