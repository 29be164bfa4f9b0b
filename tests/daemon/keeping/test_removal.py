"""Retention, disposal and erasure."""

import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import pytest

from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.verify import verify_journal
from glp_daemon.keeping.retention import judge
from glp_schema.config.retention import RetentionConfig
from glp_schema.control.keeping import ERASE, PLACE_HOLD, EraseParams, HoldParams, SegmentRow, Study
from glp_schema.errors import GlpError
from tests.support.approvals import id_in, waiting
from tests.support.keeping import (
    WHY,
    as_person,
    close_a_segment_in_2010,
    close_segment,
    files_holding,
    with_signers,
    write,
)
from tests.support.lab import Lab
from tests.support.mortal import kills, mortal
from tests.support.programs import need
from tests.support.reference_trails import write_trail
from tests.support.signers import client_of, signed
from tests.support.waiting import wait_for

REASON = ("--reason", "Request 2027-03")


@pytest.fixture(scope="module")
def running():
    with Lab() as lab:
        yield with_signers(lab)


def erase_as(lab, person, *seqs):
    return as_person(lab, person, ERASE, EraseParams(seqs=list(seqs), reason="Request 2027-03"))


def test_two_people_erase_bodies_from_every_file_and_are_told_which_copies_hold_them(running):
    lab, host = running, running.host()
    lab.cli("backup", "--out", lab.folder / "too-early")
    closed = write(lab, host, "donor-4711")
    close_segment(lab)
    live, kept = write(lab, host, "donor-4711 " * 2000), write(lab, host, "donor-0815")
    lab.cli("archive", "create", "--out", lab.folder / "archive")
    assert "NOT DONE YET" in signed(lab, "ada", "erase", closed, live, *REASON).stdout
    assert "A second person" in signed(lab, "ada", "erase", closed, live, *REASON, status=1).stderr
    assert files_holding(lab.state_dir, "donor-4711")
    said = signed(lab, "quinn", "erase", live, closed, *REASON).stdout
    assert (f"archive {lab.folder}/archive" in said, "too-early" in said) == (True, False)
    assert files_holding(lab.state_dir, "donor-4711") == []
    assert "erased" in str(lab.json("show", closed)["result"])
    assert "donor-0815" in str(lab.json("show", kept)["arguments"])
    lab.cli("archive", "create", "--out", lab.folder / "after")
    assert files_holding(lab.folder / "after", "donor-4711") == []
    subprocess.run(["python3", lab.folder / "after/data/verify_archive.py", lab.folder / "after"], check=True)


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_the_words_that_an_export_was_filtered_by_can_be_erased(running, kind):
    lab, name = running, f"donor{kind}"
    lab.cli("export", "--format", kind, "--text", name, "--out", lab.folder / f"filtered.{kind}")
    seqs = [row["seq"] for row in lab.query(f"SELECT seq FROM bodies WHERE instr(content, '{name}')")]
    for person in ("ada", "quinn"):
        erase_as(lab, person, *seqs)
    assert files_holding(lab.state_dir, name) == []


def test_erasing_scattered_bodies_in_turn_leaves_no_bytes_in_pages_that_were_rearranged(running):
    chance, host = random.Random(6), running.host()
    seqs = {write(running, host, f"<m{n:03}>" * chance.choice([3, 10, 30, 100])): f"<m{n:03}>" for n in range(150)}
    order = chance.sample(sorted(seqs), 130)
    for batch in (order[:70], order[70:]):
        erase_as(running, "ada", *batch)
        assert erase_as(running, "quinn", *batch).is_off_disk
    content = running.journal.read_bytes()
    assert {seq for seq, mark in seqs.items() if mark.encode() in content} == seqs.keys() - set(order)


def test_an_imported_record_is_erased_and_the_copy_from_before_an_upgrade_is_named(running, tmp_path):
    trail = write_trail(tmp_path / "audit.jsonl", [{"arguments": {"donor": "donor-2024"}}, {}])
    running.cli("import", "trail", trail, *REASON)
    (copy := running.state_dir / "before-upgrade/schema-1-entry-999999").mkdir(parents=True)
    [row] = running.query("SELECT seq FROM imported_records WHERE arguments LIKE '%donor-2024%'")
    erase_as(running, "ada", row["seq"])
    assert str(copy) in [each.place for each in erase_as(running, "quinn", row["seq"]).copies]
    assert files_holding(running.state_dir, "donor-2024") == []
    assert "erased" in str(running.json("show", row["seq"])["arguments"])
    assert verify_journal(running.journal).ok


def test_erasing_an_approved_call_also_erases_the_request_that_was_held(lab):
    lab.config["policy"] |= {"require_approval_for_writes": True, "approval_wait_seconds": 0}
    host = with_signers(lab).host()
    for _ in range(2):
        held = host.call("lab__write_cell", value="donor-77", text="donor-77", **WHY)
    signed(lab, "quinn", "approve", id_in(held))
    seq = write(lab, host, "donor-77")
    assert len(lab.effects()) == 1
    erase_as(lab, "ada", seq)
    assert erase_as(lab, "quinn", seq).is_off_disk
    assert files_holding(lab.state_dir, "donor-77") == []


def test_a_call_that_is_erased_while_it_waits_is_no_longer_shown_to_approvers(lab):
    lab.config["policy"] |= {"require_approval_for_writes": True, "approval_wait_seconds": 0}
    seq = write(lab, with_signers(lab).host(), "donor-77")
    assert "donor-77" in waiting(lab, "quinn")[0].arguments
    for person in ("ada", "quinn"):
        erase_as(lab, person, seq)
    assert waiting(lab, "quinn")[0].arguments is None


def test_an_erasure_names_the_replicas_that_take_bodies(lab):
    dsn = f"host={lab.folder} dbname=glp user=pc"  # nothing listens there
    lab.config["replicas"] = {"qa": {"dsn": dsn, "bodies": True}, "index": {"dsn": f"{dsn}2"}}
    seq = write(lab, with_signers(lab).host(), "donor-77")
    assert [(copy.kind, copy.place) for copy in erase_as(lab, "ada", seq).copies] == [("replica", "qa")]


def test_erasing_a_write_also_erases_its_old_and_new_values_and_no_other_call(lab):
    (file := lab.folder / "donors.txt").write_text("donor-old")
    lab.config["upstreams"]["fs"] = {"command": need("mcp-server-filesystem"), "args": [str(lab.folder)]}
    lab.config["policy"]["shipped_old_values"] = {"fs": "server-filesystem"}
    host = with_signers(lab).host()
    write(lab, host, "before")
    host.call("fs__write_file", path=str(file), content="donor-new", **WHY)
    write(lab, host, "after")
    [seq] = [call["seq"] for call in lab.calls() if call["tool"] == "fs__write_file"]
    assert files_holding(lab.state_dir, "donor-old")
    erase_as(lab, "ada", seq)
    assert erase_as(lab, "quinn", seq).is_off_disk
    assert files_holding(lab.state_dir, "donor-") == []
    assert ["erased" in call["result"] for call in lab.calls()] == [False, True, True, True, False]


def test_erasing_a_refused_write_also_erases_the_read_that_did_not_give_its_old_value(lab):
    lab.config["policy"]["read_tools"] = ["lab__fail"]
    lab.config["policy"]["old_values"] = {"lab__write_cell": {"read": "fail", "arguments": {"text": "value"}}}
    seq = write(lab, with_signers(lab).host(), "donor-77")
    assert [call["status"] for call in lab.calls()] == ["failed", "denied"]
    assert f"(entry {seq - 2})" in lab.cli("show", seq).stdout
    for person in ("ada", "quinn"):
        erase_as(lab, person, seq)
    assert files_holding(lab.state_dir, "donor-77") == []


def test_a_study_that_calls_name_keeps_their_segment_though_it_was_never_begun(lab):
    write(lab, with_signers(lab).host("--study", "Tox-9"), "7.10")
    close_segment(lab)
    signed(lab, "quinn", "retention", "complete", "S-1", "--on", "2010-03-01")
    assert lab.json("segment", "list")[0]["kept_because"] == "the study Tox-9 is not completed"
    signed(lab, "quinn", "retention", "complete", "TOX-9", "--on", "2010-03-01")
    assert "retained until" in lab.json("segment", "list")[0]["kept_because"]


def test_a_hold_state_and_wrong_numbers_refuse_an_erasure(running):
    seq = write(running, running.host(), "held")
    state = running.query("SELECT seq FROM state WHERE subject = 'config'")[0]["seq"]
    for wrong, cause in ((state, "own state"), (10**9, "no entry")):
        with pytest.raises(GlpError, match=cause):
            erase_as(running, "ada", wrong)
    erase_as(running, "ada", seq)
    running.cli("retention", "hold", "Case 88", *REASON)
    with pytest.raises(GlpError, match="legal hold applies"):
        erase_as(running, "quinn", seq)
    running.cli("retention", "release", " case  88", *REASON)
    assert erase_as(running, "quinn", seq).is_off_disk
    with pytest.raises(GlpError, match="no stored body"):
        erase_as(running, "ada", seq)


def test_while_a_reader_holds_the_bytes_an_erasure_says_so_and_finishes_when_it_lets_go(running):
    seq = write(running, running.host(), "donor-1234")
    erase_as(running, "ada", seq)
    with closing(open_for_reading(running.journal)) as reader, reader:
        assert reader.execute("SELECT count(*) FROM bodies").get
        assert "STILL ON DISK" in signed(running, "quinn", "erase", seq, *REASON, status=1).stdout
    wait_for(lambda: "Erasure" not in running.json("status")["reports"])
    assert files_holding(running.state_dir, "donor-1234") == []


def test_after_a_kill_at_each_step_an_erasure_has_happened_wholly_or_not_at_all(lab):
    host, named, outcomes = with_signers(lab, prefix=mortal(lab)).host(), [], set()
    closed = [write(lab, host, f"<donor {step}>") for step in range(12)]
    close_segment(lab)

    def propose(step):
        named[:] = closed[step], write(lab, lab.host(), f"<donor {step}>")
        erase_as(lab, "ada", *named)

    for step in kills(lab, lambda: erase_as(lab, "quinn", *named), propose):
        assert verify_journal(lab.journal).problems == []
        wait_for(lambda: "Erasure" not in lab.json("status")["reports"])
        outcomes.add(is_erased := bool(lab.query("SELECT 1 FROM erased WHERE seq = ?", named[1])))
        assert bool(files_holding(lab.state_dir, f"<donor {step}>")) != is_erased
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    ("config", "studies", "until"),
    [
        ({}, [], None),
        ({}, [Study("A", 1, "2016-02-29", 1), Study("B", 1)], None),
        ({}, [Study("A", 2, "2016-02-29", 2)], None),
        ({}, [Study("A", 1, "2016-02-29", 1), Study("B", 2)], "2026-02-28"),
        ({}, [Study("A", 1, "2016-02-29", 1), Study("B", 1, "2018-01-01", 3)], "2028-01-01"),
        ({}, [Study("A", 1, "1999-01-01", 1)], "2025-08-31"),
        ({"profile": "minimum"}, [Study("A", 1, "2015-01-01", 1)], "2016-02-29"),
        ({"profile": "minimum"}, [Study("A", 1, "2015-09-01", 1, years=15)], "2030-09-01"),
    ],
)
def test_a_segment_is_kept_until_the_latest_date_that_applies(config, studies, until):
    row = SegmentRow(1, "closed", 1, 9, "2015-01-01T00:00:00Z", "2015-08-31T00:00:00Z")
    judge(row, studies, RetentionConfig(**config), [], date(2027, 1, 2))
    assert (row.retained_until, row.kept_because is None) == (until, bool(until) and until < "2027")


def test_a_call_of_a_study_keeps_a_segment_from_before_the_study_was_begun():
    row = SegmentRow(1, "closed", 1, 9, "2015-01-01T00:00:00Z", "2015-08-31T00:00:00Z", studies=["b"])
    judge(
        row, [Study("A", 1, "2015-01-01", 1), Study("B", 2, "2020-05-01", 2)], RetentionConfig(), [], date(2027, 1, 2)
    )
    assert row.kept_because == "it is retained until 2030-05-01"


@pytest.mark.parametrize("table", [{"min_months": 5}, {"years_after_study": 9}])
def test_a_config_cannot_go_below_its_profile(lab, table):
    lab.config["retention"] = table
    lab.write_config()
    done = lab.cli("config", "check", lab.config_file, status=1)
    assert f"retention.{next(iter(table))}" in done.stdout + done.stderr


def test_a_segment_goes_only_after_a_signed_completion_past_its_date_unheld_and_with_two_signatures(lab, monkeypatch):
    close_a_segment_in_2010(lab, monkeypatch, calls=2)
    close_segment(with_signers(lab))

    def dispose(person, number, status):
        done = signed(lab, person, "retention", "dispose", number, *REASON, status=status)
        return done.stdout + done.stderr

    assert "no completed study" in dispose("ada", 1, 1)
    signed(lab, "quinn", "retention", "complete", "S-1", "--on", "2999-01-01", status=1)
    signed(lab, "quinn", "retention", "complete", "S-1", "--on", "2010-03-01")
    assert "retained until" in dispose("ada", 2, 1)
    assert "NOT DONE YET" in dispose("ada", 1, 0)
    lab.config["retention"] = {"legal_hold": True}
    lab.reload()
    assert "legal hold" in dispose("quinn", 1, 1)
    lab.config["retention"] = {}
    lab.reload()
    assert len(lab.json("search", "--tool", "lab__write_cell")) == 2
    old = shutil.copytree(lab.state_dir / "segments/000001", lab.folder / "000001")
    assert "Disposed of segment 1" in dispose("quinn", 1, 0)
    assert files_holding(lab.state_dir, "reason 1") == []
    assert "Entries 1 to 4 were disposed of" in lab.cli("verify").stdout
    lab.kill()
    old.rename(lab.state_dir / "segments/000001")  # as a kill right after the entry leaves it
    lab.start().cli("archive", "create", "--out", lab.folder / "archive")
    assert list(StateFolder(lab.state_dir).closed_segments()) == [2]


# Runs the daemon with a pause between the check of a second signer's password and their signature.
SLOW_TO_SIGN = """
import asyncio, runpy, sys
from glp_daemon.signatures import joint

async def find_entry(context, seq, find=joint.find_entry):
    if context.actor.id == "quinn":
        print("about to sign", file=sys.stderr, flush=True)
        await asyncio.sleep(0.5)
    return await find(context, seq)

joint.find_entry = find_entry
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.long
def test_no_erasure_follows_a_hold_that_is_placed_as_the_second_person_signs(lab):
    with_signers(lab).stop()
    lab.start(prefix=[sys.executable, "-c", SLOW_TO_SIGN]).host().call("lab__echo", text="Evidence")
    erase_as(lab, "ada", seq := lab.calls()[-1]["seq"])
    with ThreadPoolExecutor() as pool, client_of(lab, "ada") as ada:
        pool.submit(signed, lab, "quinn", "erase", seq, *REASON, status=None)
        wait_for(lambda: "about to sign" in lab.log())
        ada.call(PLACE_HOLD, HoldParams(name="Case 7", reason="Letter from the court"))
    [hold] = lab.entries(method=f"glp/{PLACE_HOLD.name}")
    assert all(each["seq"] < hold["seq"] for each in lab.entries(method="erase/erased"))
