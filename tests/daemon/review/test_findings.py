"""The rules, on generated months."""

from contextlib import closing
from datetime import date, timedelta
from typing import get_args
from unittest.mock import Mock

import pytest

from glp_daemon.calls.call import NotSent
from glp_daemon.flows.passage import Passage
from glp_daemon.review.findings import group_id
from glp_daemon.review.reviewing import Request, review_journal
from glp_daemon.review.source import NOTE_SUBJECT, SIGN_OFF_SUBJECT
from glp_daemon.sessions.relay import Relay
from glp_schema.config.review import ReviewConfig
from glp_schema.config.root import check
from glp_schema.control.review import FindingKind
from glp_schema.entry import Entry, system_event
from glp_schema.errors import GlpError
from glp_schema.periods import timestamp
from tests.support.journals import unguarded
from tests.support.months import Scribe, local, person, working_days

DAYS = working_days("2025-09-01", 22)
GOOD = "Second weighing, after the balance was levelled"


def reviewed(folder, since="2025-09-01T00:00", until="2025-09-30T23:59", **config):
    request = Request(timestamp(local(since)), timestamp(local(until)), ReviewConfig(**config), "quinn", findings=100)
    return review_journal(folder / "journal.db", request)


def found(review):
    return sorted((finding.seq, group.kind) for group in review.groups for finding in group.findings)


def write(scribe, value, status="ok", who="ada", reason=GOOD, tool="lims__write_weight"):
    scribe.answer(seq := scribe.ask(who, tool, value if isinstance(value, dict) else {"value": value}, reason), status)
    return seq


def alert(topic, **facts):
    return system_event("alert/raised", status="failed", error="Something is wrong.", detail={"topic": topic, **facts})


def config_loaded(*keys):
    return system_event("config/loaded", "config", detail={"changed": list(keys)})


def ordinary_things(scribe):
    """What looks a little like trouble, and is none."""
    scribe.add(system_event("daemon/stop"))
    scribe.now += timedelta(seconds=5)
    scribe.add(system_event("daemon/start", detail={"unclean_stop": False}))
    scribe.add(config_loaded())
    scribe.add(system_event("anchor/stored"))
    scribe.ask("ada", "lims__write_weight", {"value": "held"}, GOOD, kind="local", status="pending_approval")
    write(scribe, "held")
    write(scribe, "held", who="ben")
    scribe.answer(scribe.ask("ada", "lims__read_weight", {}), "failed")
    for _ in range(2):
        scribe.answer(scribe.ask("ada", "lims__read_weight", {}, record_class="gxp_data", rule="old_values:lims__x"))
    old = {"imported": {"timestamp": timestamp(local("2025-09-07T03:00"))}}
    scribe.ask("ada", "lims__write_weight", {}, kind="imported", status="denied", parent=1, detail=old)
    scribe.now += timedelta(minutes=11)
    write(scribe, "held")


def plant(scribe):
    refusal = {"kind": "local", "status": "denied", "rule": "deny:x"}
    yield "refusal", scribe.ask("ben", "fs__delete", {}, GOOD, **refusal)
    yield "refusal", scribe.ask("ben", "fs__delete", {}, GOOD, **refusal)
    yield "unknown_outcome", write(scribe, 1, "unknown")
    yield "unknown_outcome", write(scribe, 2, "cancelled")
    yield "failed_write", write(scribe, 3, "failed")
    write(scribe, 3)  # trying again after a failure repeats nothing
    write(scribe, {"cell": "A1", "value": 4})
    yield "repeated_write", write(scribe, {"value": 4, "cell": "A1"})
    yield "thin_reason", write(scribe, 5, reason="As requested by the user")
    yield "policy_change", scribe.add(config_loaded("policy.allow"))
    yield "people_change", scribe.add(config_loaded("principals.eve"))
    yield "config_change", scribe.add(config_loaded("review.working_hours"))
    yield "config_change", scribe.add(system_event("something/new", "config"))
    yield "tool_change", scribe.add(system_event("tools/changed", "config"))
    yield "record_change", scribe.add(system_event("erase/erased", "gxp_data"))
    yield "failed_login", scribe.add(system_event("password/wrong", "access", "failed", subject="password:ben"))
    yield "failed_login", scribe.add(Entry(record_class="access", principal=person("eve"), method="connect", **refusal))
    yield "failed_login", scribe.add(system_event("listen/lockout", "access", "denied", rule="identity:lockout"))
    yield "overdue_anchor", scribe.add(alert("anchor vault"))
    yield "alert", scribe.add(alert("disk"))
    yield "trail_fault", scribe.add(system_event("trail/broken", status="failed"))
    yield "clock_step", scribe.add(alert("clock", seconds=-180))
    scribe.now -= timedelta(minutes=3)
    yield "clock_step", write(scribe, 6)
    yield "downtime", scribe.add(system_event("daemon/start", detail={"unclean_stop": True}))
    yield "downtime", scribe.add(system_event("journal/gap", status="failed", detail={"since": timestamp(scribe.now)}))
    scribe.add(system_event("daemon/stop"))
    scribe.now += timedelta(hours=2)
    yield "downtime", scribe.add(system_event("daemon/start", detail={"unclean_stop": False}))
    yield "out_of_hours", write(scribe, 7)
    scribe.answer(scribe.ask("ada", "lims__read_weight", {}, record_class="gxp_data", rule="old_values:lims__x"))


def test_a_clean_month_with_overlapping_hosts_yields_nothing(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.work(DAYS, 100)
        ordinary_things(scribe)
        overlapping = "SELECT count(*) FROM journal WHERE request < seq - 2"
        scribe.work([date(2025, 10, 1)], 500, trouble=0.5)  # after the month
        assert scribe.store.database.execute(overlapping).get > 500
    review = reviewed(tmp_path)
    assert (review.calls, len(review.calls_by_person), review.groups) == (2207, 8, [])


def test_a_month_with_planted_problems_of_every_kind_yields_each_and_nothing_else(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.work(DAYS[:10], 100)
        planted = sorted((seq, kind) for kind, seq in plant(scribe))
        scribe.work(DAYS[10:], 100)
    review = reviewed(tmp_path)
    assert found(review) == planted
    assert {group.kind for group in review.groups} == set(get_args(FindingKind)) - {"picked"}
    assert [group.count for group in review.groups if group.kind == "refusal"] == [2]
    assert "Failed login: ben" in [group.title for group in review.groups]


@pytest.mark.parametrize(
    ("config", "inside", "outside"),
    [
        ({}, ["01T07:00", "05T18:59"], ["01T06:59", "01T19:00", "06T12:00"]),
        ({"working_hours": "22.00 \N{EN DASH} 6:00"}, ["01T22:00", "06T05:59"], ["01T03:00", "02T06:00"]),
        ({"working_hours": "00:00-24:00", "holidays": [date(2025, 9, 2)]}, ["01T00:00", "01T23:59"], ["02T12:00"]),
        ({"unattended": ["ada"]}, ["06T03:00"], []),
    ],
)
def test_working_hours_go_by_the_labs_clock_and_calendar(tmp_path, config, inside, outside):
    with closing(Scribe(tmp_path)) as scribe:
        seqs = {}
        for time in sorted(inside + outside):
            scribe.now = local(f"2025-09-{time}")
            seqs[time] = write(scribe, time)
    assert found(reviewed(tmp_path, **config)) == [(seqs[time], "out_of_hours") for time in outside]


def test_a_reason_is_thin_if_it_is_short_or_stock_in_any_language(tmp_path):
    thin = [None, "fix", "Update value.", "write weight", "Wie vom Benutzer gewünscht", "修正", "See  lab BOOK entry"]
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        seqs = [write(scribe, reason, reason=reason) for reason in (*thin, "転記ミスを訂正", "Typo in cell B4")]
    review = reviewed(tmp_path, stock_reasons=["see lab book entry"])
    assert found(review) == [(seq, "thin_reason") for seq in seqs[: len(thin)]]


def test_a_repeat_or_a_downtime_across_the_edge_of_a_period_is_found(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T09:59")
        write(scribe, 1)
        scribe.now = local("2025-09-01T10:01")
        again, stop = write(scribe, 1), scribe.add(system_event("daemon/stop"))
        scribe.add(system_event("checkpoint/signed"))
        scribe.now = local("2025-10-03T10:00")
        scribe.add(system_event("daemon/start", detail={}))
    assert found(reviewed(tmp_path, since="2025-09-01T10:00")) == [(again, "repeated_write"), (stop, "downtime")]


@pytest.mark.parametrize("has_crashed", [False, True])
def test_a_downtime_is_found_in_each_period_that_it_touches_though_a_segment_was_closed_meanwhile(
    tmp_path, has_crashed
):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-08-28T10:00")
        write(scribe, 1)
        stop = None if has_crashed else scribe.add(system_event("daemon/stop"))
        scribe.now = local("2025-10-03T10:00")
        closed = scribe.add(system_event("segment/start", "config", detail={"number": 2}))
        scribe.add(system_event("signature", "gxp_data"))
        start = scribe.add(system_event("daemon/start", detail={"unclean_stop": has_crashed}))
    months = [reviewed(tmp_path, f"2025-{month:02}-01T00:00", f"2025-{month:02}-30T23:59") for month in range(7, 12)]
    in_october = [(closed, "record_change"), (start, "downtime")]
    assert list(map(found, months)) == [[], [(stop or start, "downtime")], [(start, "downtime")], in_october, []]
    assert all(" 36 d" in month.groups[-1].findings[0].text for month in months[1:4])


def test_arguments_that_pose_as_erased_are_repeats_and_erased_ones_are_not(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        _, again = (write(scribe, {"erased": {"size": 63}}) for _ in range(2))
        gone = [write(scribe, value) for value in (1, 2)]
    with unguarded(tmp_path / "journal.db") as database:
        database.execute("DELETE FROM bodies WHERE seq IN (?, ?)", gone)
    assert found(reviewed(tmp_path)) == [(again, "repeated_write")]


def test_a_request_that_bears_the_name_of_an_event_is_not_taken_for_one(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        for method in ("journal/gap", "alert/raised", "password/wrong", "segment/start", "daemon/start"):
            scribe.now += timedelta(minutes=5)
            scribe.add(
                Entry(kind="local", record_class="access", principal=person("eve"), method=method, status="failed")
            )
    assert found(reviewed(tmp_path)) == []


def test_a_forward_clock_step_is_found_in_the_period_in_which_it_was_made(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-30T10:00")
        write(scribe, 1)
        scribe.now = local("2025-10-07T10:00")
        write(scribe, 2)
        step = scribe.add(alert("clock", seconds=7 * 86400))
    review = reviewed(tmp_path)
    assert found(review) == [(step, "clock_step")]
    assert review.groups[0].findings[0].text == "The clock was set forward by 7 d."
    assert found(reviewed(tmp_path, until="2025-09-29T23:59")) == []


def test_calls_made_while_the_clock_was_ahead_are_reviewed_with_their_neighbours_and_only_there(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-10T10:00")
        write(scribe, 1)
        scribe.now = local("2035-09-10T10:05")
        ahead = write(scribe, 2, "failed")
        scribe.now = local("2025-09-10T10:10")
        back = write(scribe, 3)
        scribe.now = local("2025-10-10T10:00")
        write(scribe, 4)
        scribe.now = local("2025-10-10T10:01")
        period = {"since": timestamp(local("2025-09-01T00:00")), "until": timestamp(local("2025-09-30T23:59"))}
        groups = [group_id("failed_write", (("tool", "lims__write_weight"),))]
        detail = {"action": "close", "groups": groups, "as_of": scribe.seq, **period}
        note = {"principal": person("quinn"), "reason": "Seen", "subject": f"{NOTE_SUBJECT}{period['until']}/1"}
        scribe.add(Entry(kind="event", record_class="gxp_data", method="glp/review.note", detail=detail, **note))
    review = reviewed(tmp_path)
    assert found(review) == [(ahead, "clock_step"), (ahead, "failed_write"), (back, "clock_step")]
    assert (review.calls, [group.state for group in review.groups]) == (3, ["closed", "open"])
    october = reviewed(tmp_path, "2025-10-01T00:00", "2025-10-31T23:59")
    assert (october.calls, found(october)) == (1, [])


def test_a_clock_that_is_set_far_back_does_not_pull_later_work_into_an_old_period(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        for number, time in enumerate(["09-29", "10-10", "10-20", "09-02"]):
            scribe.now = local(f"2025-{time}T10:00")
            write(scribe, number)
    assert reviewed(tmp_path).calls == 2


@pytest.mark.parametrize("hours", ["7-19", "07:00", "07:00-25:00", "08:00-08:00", "7am-7pm"])
def test_working_hours_that_are_no_span_are_refused(hours):
    with pytest.raises(GlpError, match="07:00-19:00"):
        check(ReviewConfig(working_hours=hours), "review")


@pytest.mark.parametrize(
    ("tool", "fields", "status", "state"),
    [
        ("lims__write_weight", {}, "failed", "reopened"),
        ("lims__write_weight", {}, "cancelled", "reopened"),
        ("lims__read_weight", {}, "unknown", "reopened"),
        ("lims__write_weight", {}, "ok", "signed"),
        ("lims__read_weight", {}, "failed", "signed"),
        ("lims__read_weight", {"record_class": "gxp_data", "rule": "old_values:old"}, "failed", "signed"),
    ],
)
def test_a_call_that_ends_as_a_finding_after_its_period_was_signed_reopens_it(tmp_path, tool, fields, status, state):
    since, until = "2025-09-01T00:00", "2025-09-01T10:30"
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        running = scribe.ask("ada", tool, {}, GOOD, **fields)
        scribe.now += timedelta(hours=1)
        detail = {"since": timestamp(local(since)), "until": timestamp(local(until)), "as_of": running}
        detail |= {"calls": 1, "findings": 1, "flagged": 0, "own_left_out": 0, "meaning": "reviewed", "signature": 0}
        scribe.add(system_event("review/signed", subject=f"{SIGN_OFF_SUBJECT}{detail['until']}/2", detail=detail))
        scribe.answer(running, status)
    assert [each.state for each in reviewed(tmp_path, since, until).periods] == [state]


@pytest.mark.parametrize(
    ("tool", "status", "late", "state"),
    [
        ("lims__write_weight", "ok", "failed", "reopened"),
        ("lims__write_weight", "cancelled", "ok", "reopened"),
        ("lims__read_weight", "unknown", "ok", "reopened"),
        ("lims__read_weight", "cancelled", "ok", "signed"),
    ],
)
def test_a_late_answer_that_makes_or_changes_a_finding_opens_it_and_its_period(tmp_path, tool, status, late, state):
    since, until = "2025-09-01T00:00", "2025-09-01T10:30"
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        seq = write(scribe, 1, status, tool=tool)
        close_and_sign(scribe, since, until, failed_write=("tool", tool), unknown_outcome=("server", "lims"))
        scribe.add(Entry(kind="late", record_class="gxp_data", request=seq, status=late))
    review = reviewed(tmp_path, since, until)
    assert (review.periods[0].state, review.open) == (state, state == "reopened")


def test_a_running_write_that_ends_well_leaves_its_closed_findings_closed(tmp_path):
    since, until = "2025-09-01T00:00", "2025-09-01T10:30"
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        running = scribe.ask("ada", "lims__write_weight", {}, "fix")
        close_and_sign(scribe, since, until, thin_reason=("person", "ada"), unknown_outcome=("server", "lims"))
        scribe.answer(running)
    review = reviewed(tmp_path, since, until)
    assert (review.periods[0].state, review.findings, review.open) == ("signed", 1, 0)


def close_and_sign(scribe, since, until, **groups):
    scribe.now += timedelta(hours=1)
    seen = {"since": timestamp(local(since)), "until": timestamp(local(until)), "as_of": scribe.seq}
    note = seen | {"action": "close", "groups": [group_id(kind, (fact,)) for kind, fact in groups.items()]}
    scribe.add(system_event("glp/review.note", subject=f"{NOTE_SUBJECT}{seen['until']}/1", reason="Fine", detail=note))
    signed = seen | {"calls": 1, "findings": 1, "flagged": 0, "own_left_out": 0, "meaning": "reviewed", "signature": 0}
    scribe.add(system_event("review/signed", subject=f"{SIGN_OFF_SUBJECT}{seen['until']}/2", detail=signed))


@pytest.mark.parametrize("sender", [Relay._stop_if_cancelled, Passage._stop_if_gone])
def test_a_write_that_was_cancelled_before_it_was_sent_is_no_finding_and_its_retry_no_repeat(tmp_path, sender):
    with pytest.raises(NotSent) as stopped:
        sender(Mock())
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        unsent = scribe.ask("ada", "lims__write_weight", {"value": 1}, GOOD)
        scribe.answer(unsent, stopped.value.status, error=stopped.value.cause)
        write(scribe, 1)
    assert found(reviewed(tmp_path)) == []


def test_a_late_answer_stands_in_the_finding_and_a_late_error_makes_a_write_a_failed_one(tmp_path):
    with closing(Scribe(tmp_path)) as scribe:
        scribe.now = local("2025-09-01T10:00")
        for value, (status, late) in enumerate([("ok", "failed"), ("cancelled", "ok"), ("failed", "ok")]):
            seq = write(scribe, value, status)
            scribe.add(Entry(kind="late", record_class="gxp_data", request=seq, status=late))
        write(scribe, 0)  # a retry of the first
    review = reviewed(tmp_path)
    assert found(review) == [(1, "failed_write"), (4, "unknown_outcome"), (7, "failed_write")]
    assert all("A late answer said" in each.text for group in review.groups for each in group.findings)
