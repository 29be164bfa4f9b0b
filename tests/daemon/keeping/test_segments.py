"""Closing a segment, of a sound trail and of a broken one."""

import json
import shutil
import threading

import bagit
import pytest

from glp_daemon.journal.trail import open_trail
from glp_daemon.journal.verify import verify_journal
from glp_schema.sealing import KEYS_SUBJECT
from tests.support.host import succeeded
from tests.support.journals import unguarded
from tests.support.keeping import WHY, close_segment, write
from tests.support.lab import Lab
from tests.support.mortal import kills, mortal
from tests.support.regulated import DAEMON, RegulatedLab
from tests.support.signers import enrol, password_of, signed
from tests.support.waiting import wait_for

CLOSE = ("segment", "close", "--reason", "Disk fault")


def everywhere(lab, sql):
    with open_trail(lab.journal) as trail:
        return list(trail.rows(sql))


def test_calls_go_on_while_segments_close_and_search_pages_through_all_of_them(lab):
    host, answers, done = lab.start().host(), [], threading.Event()

    def call():
        while not done.is_set():
            answers.append(succeeded(host.call("lab__echo")))

    (caller := threading.Thread(target=call)).start()
    wait_for(lambda: answers)
    close_segment(lab)
    assert "Segment 3 begins" in lab.cli(*CLOSE).stdout
    done.set()
    caller.join()
    rows = lab.json("search")
    assert all(answers)
    assert [row["status"] for row in rows] == ["ok"] * len(answers)
    assert lab.json("search", "--newest-first") == rows[::-1]
    seqs = [seq for (seq,) in everywhere(lab, "SELECT seq FROM journal")]
    assert seqs == list(range(1, len(seqs) + 1))
    assert [each["state"] for each in lab.json("segment", "list")] == ["closed", "closed", "live"]
    assert lab.json("verify")["entries"] >= len(seqs)


def test_a_call_in_flight_across_closes_gets_its_true_outcome_or_unknown_after_a_kill(lab):
    host = lab.start().host()
    answered, _ = (host.send_call("lab__write_cell", seconds=900, **WHY) for _ in range(2))
    wait_for(lambda: len(lab.effects()) == 2)
    first, second = (row["seq"] for row in lab.calls())
    close_segment(lab)
    close_segment(lab)
    assert [row["status"] for row in lab.json("search")] == ["in_flight", "in_flight"]
    answer = '{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"pH 7.10"}]}}'
    host.call("lab__raw", line=f"{answer % json.dumps(json.loads(lab.effects()[0])['id'])}\n{answer % '$ID'}")
    assert succeeded(host.response(answered))
    lab.kill()
    lab.start()
    assert [row["status"] for row in lab.json("search", "--tool", "lab__write_cell")] == ["ok", "unknown"]
    assert lab.json("search", "--status", "in_flight") == []
    assert "pH 7.10" in str(lab.json("show", first)["result"])
    lab.cli("export", "--out", lab.folder / "unknown.json", "--status", "unknown")
    exported = [each["entry"] for each in json.loads((lab.folder / "unknown.json").read_bytes())["entries"]]
    assert [entry.get("request", entry["seq"]) for entry in exported] == [second, second]
    shown = lab.json("show", second)
    assert [each["entry"]["kind"] for each in shown["entries"]] == ["request", "outcome"]
    assert "stopped before" in str(shown["result"])


def test_state_outlives_a_close_and_a_restart(lab):
    lab.start().cli("retention", "hold", "case-88", "--reason", "Letter from counsel")
    close_segment(lab)
    close_segment(lab)
    lab.stop()
    lab.config["policy"]["deny"] = []
    lab.start("--change-reason", "Trial")
    assert lab.json("retention")["holds"] == ["case-88"]
    assert lab.entries(method="config/loaded")[-1]["detail"]["changed"] == ["policy.deny"]


@pytest.mark.long
def test_a_kill_at_each_step_of_a_close_loses_nothing(lab):
    lab.start(prefix=mortal(lab))
    write(lab, lab.host(), "7.10")
    before, steps = everywhere(lab, "SELECT entry FROM journal"), 0
    for steps in kills(lab, lambda: close_segment(lab)):
        now = everywhere(lab, "SELECT entry FROM journal")
        assert (now[: len(before)], verify_journal(lab.journal).problems) == (before, []), f"step {steps}"
        before = now
    assert steps >= 10


@pytest.fixture(scope="module")
def three_segments():
    with Lab() as lab:
        write(lab, lab.start().host(), "7.10")
        close_segment(lab)
        close_segment(lab)
        lab.stop()
        yield lab.state_dir


def run_sql(file, statement):
    def tamper(folder):
        with unguarded(folder / file) as database:
            database.execute(statement)

    return tamper


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (lambda folder: shutil.rmtree(folder / "segments/000001"), "Segment 1 is missing"),
        (lambda folder: shutil.rmtree(folder / "segments/000002"), "Segment 2 is missing"),
        (lambda folder: shutil.copytree(folder / "segments/000001", folder, dirs_exist_ok=True), "egment"),
        (run_sql("segments/000001/journal.db", "UPDATE bodies SET content = '{}'"), "body"),
        (
            run_sql("segments/000002/journal.db", "DELETE FROM journal WHERE seq = (SELECT max(seq) FROM journal)"),
            "egment 2",
        ),
        (run_sql("journal.db", "DELETE FROM carried WHERE subject = 'config'"), "state carried"),
        (run_sql("journal.db", "UPDATE carried SET content = '{}' WHERE subject = 'config'"), "was altered"),
    ],
)
def test_tampering_with_a_closed_segment_or_the_carried_state_fails(three_segments, tmp_path, tamper, cause):
    folder = shutil.copytree(three_segments, tmp_path / "state")
    assert verify_journal(folder / "journal.db").ok
    tamper(folder)
    assert cause in " ".join(problem.message for problem in verify_journal(folder / "journal.db").problems)


@pytest.mark.parametrize("damage", ["cut tail", "no head", "no database"])
def test_a_trail_too_broken_to_start_goes_on_in_a_segment_that_names_the_break(lab, damage):
    write(lab, lab.start().host(), "7.10")
    lab.kill() if damage == "no head" else lab.stop()  # a kill leaves the entries in the WAL
    last = lab.entries()[-1]["seq"]
    if damage == "cut tail":
        run_sql("journal.db", f"DELETE FROM journal WHERE seq = {last}")(lab.state_dir)
    elif damage == "no head":
        lab.journal.with_suffix(".head").unlink()
    else:
        lab.journal.write_bytes(b"no database" * 500)
    found = lab.journal.read_bytes()
    lab.cli("serve", "--config", lab.config_file, status=2 if damage == "no database" else 1)
    assert "--ticket" in lab.cli(*CLOSE, "--config", lab.config_file, status=1).stderr
    closed = lab.json(*CLOSE, "--config", lab.config_file, "--ticket", "DEV-17")
    assert (closed["seq"], closed["start"]["broken"][0]["segment"]) == (last + 1, 1)
    write(lab, lab.start().host(), "7.11")
    assert lab.json("search")[-1]["status"] == "ok"
    assert "Segment 1 is recorded as BROKEN" in lab.cli("verify").stdout
    lab.cli("export", "--out", lab.folder / "trail.json")
    assert "INCOMPLETE" in lab.cli("verify", lab.folder / "trail.json").stdout
    lab.cli("archive", "create", "--out", lab.folder / "archive")
    assert bagit.Bag(str(lab.folder / "archive")).validate()
    assert len(lab.json("search")) == (1 if damage == "no database" else 2)
    old = lab.state_dir / "segments/000001/journal.db"
    assert old.read_bytes() == found
    old.write_bytes(found + b"\0" * 4096)
    assert "changed after it was set aside" in lab.cli("verify", status=1).stdout
    close_segment(lab, ticket="DEV-18")
    lab.cli("verify")


@pytest.mark.parametrize("damage", ["no database", "record of keys"])
def test_sound_segments_still_verify_by_their_key_after_a_later_one_lost_its_record_of_keys(lab, damage):
    key = lab.start().cli("key").stdout.strip()
    saved = lab.folder / "saved"
    saved.write_text(lab.cli("checkpoint").stdout)
    close_segment(lab)
    lab.stop()
    if damage == "no database":
        lab.journal.write_bytes(b"no database" * 500)
    else:
        run_sql("journal.db", f"UPDATE carried SET entry_hash = 'x' WHERE subject = '{KEYS_SUBJECT}'")(lab.state_dir)
    lab.cli(*CLOSE, "--config", lab.config_file, "--ticket", "DEV-17")
    lab.start().cli("checkpoint")
    assert "Segment 2 is recorded as BROKEN" in lab.cli("verify", "--key", key, "--checkpoint", saved).stdout


def test_in_the_regulated_profile_going_on_from_a_break_takes_two_people_with_a_daemon_or_without():
    with RegulatedLab() as lab:
        enrol(lab.start(), "quinn", "ivan")
        seq = write(lab, lab.host(), "7.10")
        lab.stop()
        run_sql("journal.db", f"UPDATE bodies SET content = '{{}}' WHERE seq = {seq}")(lab.state_dir)
        lab.start().cli("verify", status=1)
        assert not succeeded(lab.host().call("lab__echo"))
        assert "NOT DONE YET" in signed(lab, "quinn", *CLOSE, "--ticket", "DEV-17").stdout
        signed(lab, "quinn", *CLOSE, "--ticket", "DEV-17", status=1)
        assert "recorded as BROKEN" in signed(lab, "ivan", *CLOSE, "--ticket", "DEV-17").stdout
        assert succeeded(lab.host().call("lab__echo"))
        lab.stop()
        lab.journal.with_suffix(".head").unlink()

        offline = (*CLOSE, "--ticket", "DEV-18", "--config", lab.config_file, "--password-stdin", "--signer", "quinn")
        assert "two people" in lab.cli(*offline, "--signer", "quinn", uid=0, input="", status=1).stderr
        both = (*offline, "--signer", "ivan")
        assert "wrong" in lab.cli(*both, uid=0, input=f"{password_of('quinn')}\nguess\n", status=1).stderr
        lab.cli(*both, uid=0, input=f"{password_of('quinn')}\n{password_of('ivan')}\n")
        assert {path.stat().st_uid for path in lab.state_dir.rglob("*")} == {DAEMON}
        assert succeeded(lab.start().host().call("lab__echo"))
        assert [entry["principal"]["id"] for entry in lab.entries(method="signature")] == ["quinn", "ivan"]
        lab.cli("verify")
