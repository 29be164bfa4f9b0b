"""Archives, custody, backups and restores."""

import json
import shutil
import subprocess
import sys
import threading

import bagit
import pytest

from glp_client.control import ControlClient
from glp_daemon.journal.verify import verify_journal
from glp_daemon.keeping.check import verify_package
from glp_daemon.keeping.enclosed import verify_archive
from glp_schema.control.copies import BACKUP, BagParams
from tests.support.journals import unguarded
from tests.support.keeping import close_segment, write
from tests.support.lab import Lab
from tests.support.mortal import doom, kills, mortal
from tests.support.programs import need
from tests.support.regulated import QUINN, RegulatedLab
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def running():
    with Lab() as lab:
        write(lab, lab.start().host(), "7.10")
        close_segment(lab)
        lab.archive, lab.key = lab.folder / "archive", lab.cli("key").stdout.strip()
        lab.cli("archive", "create", "--out", lab.archive)
        yield lab


def stand_alone(running, folder, key, *saved):
    """Without site packages, so that it can use nothing of glp-audit."""
    need("openssl")
    command = [sys.executable, "-I", "-S", running.archive / "data/verify_archive.py", folder, key, *saved]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.stderr
    return done.returncode, done.stdout


def test_an_archive_is_a_bag_that_three_verifiers_accept(running):
    assert bagit.Bag(str(running.archive)).validate()
    assert "whole trail" in running.cli("verify", running.archive, "--key", running.key).stdout
    assert stand_alone(running, running.archive, running.key)[0] == 0
    data = running.archive / "data"
    assert (data / "keys.txt").read_text().strip() == running.key
    assert "\n— " in (data / "checkpoints.txt").read_text()
    assert (data / "schemas/entry.schema.json").exists()
    assert (data / "segments/000001/journal.db").exists()


def test_verify_says_how_far_an_archive_is_signed_stamped_and_anchored(running):
    facts = running.json("verify", running.archive)["assurance"]
    assert (facts["signed_to"] > 0, facts["key_from_outside"]) == (True, False)
    assert [word in str(facts["not_proved"]) for word in ("anchored", "stamped", "NOT signed")] == [True, True, False]


def test_the_stand_alone_verifier_catches_a_history_signed_anew_with_the_labs_own_key(running, lab, tmp_path):
    key, saved = tmp_path / "lab.key", tmp_path / "saved"
    key.write_text(lab.start().cli("key").stdout)
    lab.stop()
    shutil.copytree(lab.state_dir, tmp_path / "fork")
    note = lab.start().cli("checkpoint").stdout
    saved.write_text(note, "utf-8-sig", newline="\r\n")
    close_segment(lab)
    lab.cli("archive", "create", "--out", tmp_path / "honest")
    lab.stop()
    lab.config["state_dir"] = str(tmp_path / "fork")
    lab.start().cli("archive", "create", "--out", tmp_path / "rewritten")
    assert f"Unchanged up to entry {note.split()[1]} " in stand_alone(running, tmp_path / "honest", key, saved)[1]
    assert stand_alone(running, tmp_path / "rewritten", key)[0] == 0
    status, output = stand_alone(running, tmp_path / "rewritten", key, saved)
    assert (status, "were rewritten" in output) == (1, True)
    assert "another trail" in stand_alone(running, running.archive, running.key, saved)[1]


@pytest.mark.parametrize(
    "name",
    ["data/segments/000001/journal.db", "data/keys.txt", "manifest.json", "manifest.note", "manifest-sha256.txt"],
)
@pytest.mark.parametrize("damage", ["cut", "altered", "missing"])
def test_a_damaged_archive_fails_both_verifiers(running, tmp_path, name, damage):
    file = shutil.copytree(running.archive, tmp_path / "copy") / name
    content = file.read_bytes()
    file.unlink()
    if damage != "missing":
        file.write_bytes(content[:-30] if damage == "cut" else content.replace(b"a", b"b", 1))
    assert verify_package(tmp_path / "copy", running.key).problems
    status, output = stand_alone(running, tmp_path / "copy", running.key)
    assert (status, output[:10]) == (1, "NOT INTACT")


def test_the_stand_alone_verifier_refuses_a_payload_that_was_moved_into_its_salt(running, tmp_path):
    """Past the list of files, which whoever has the lab's key could sign anew."""
    data = shutil.copytree(running.archive / "data", tmp_path / "data")
    journals = [data / "segments/000001/journal.db", data / "journal.db"]
    manifest = json.loads((running.archive / "manifest.json").read_bytes())
    assert verify_archive.check_chain(journals, manifest) == manifest["entries"]
    with unguarded(journals[0]) as database:
        database.execute("UPDATE bodies SET salt = CAST(salt || content AS BLOB), content = ''")
    with pytest.raises(verify_archive.NotIntact, match=r"The body of entry \d+ was altered"):
        verify_archive.check_chain(journals, manifest)


def test_custody_is_recorded_on_the_trail_or_in_a_chained_run_log(running, tmp_path):
    log = tmp_path / "runs.jsonl"
    running.cli("archive", "transfer", running.archive, "--from", "QA", "--to", "Vault", "--method", "by hand")
    assert running.json("archive", "list")[-1]["holder"] == "Vault"
    running.cli("archive", "receive", running.archive, "--run-log", log)
    assert running.entries(method="archive/receipt")[0]["detail"]["holder"] == "Ada Analyst"
    run = running.json("archive", "receive", running.archive, "--no-daemon", "--run-log", log)["run"]
    assert run["inputs"][0]["sha256"] == running.json("archive", "list")[-1]["manifest_sha256"]
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n").rstrip())
    running.cli("verify", running.archive, "--run-log", log)
    assert running.json("run-log", "verify", log)["runs"] == 3
    log.write_bytes(log.read_bytes().replace(b'"exit_code":0', b'"exit_code":1', 1))
    assert "Run 1" in running.cli("run-log", "verify", log, status=1).stderr


def test_a_backup_under_load_is_consistent_and_its_restore_says_and_records_what_is_lost(lab, running):
    host, backup, done = lab.start().host(), lab.folder / "backup", threading.Event()

    def call():
        while not done.is_set():
            host.call("lab__echo")

    (caller := threading.Thread(target=call)).start()
    wait_for(lab.effects)
    try:
        kept = lab.json("backup", "--out", backup)["manifest"]["head"]["seq"]
    finally:
        done.set()
        caller.join()
    restore = ("restore", "--config", lab.config_file, "--reason", "Disk failed")
    assert "Stop it first" in lab.cli(*restore, backup, status=1).stderr
    lab.stop()
    last = lab.entries()[-1]["seq"]
    assert "another trail" in lab.cli(*restore, running.archive, status=1).stderr
    assert stand_alone(running, backup, running.key)[0] == 1
    assert f"LOST: the entries {kept + 1} to {last} " in lab.cli(*restore, backup).stdout
    assert verify_journal(next(lab.state_dir.glob("replaced-*/journal.db"))).head.seq == last
    write(lab, lab.start().host(), "7.11")
    assert lab.entries()[0]["seq"] == last + 1
    assert f"Entries {kept + 1} to {last} are recorded as LOST" in lab.cli("verify").stdout
    assert lab.json("search", "--status", "in_flight") == []
    lab.cli("archive", "create", "--out", lab.folder / "after")
    assert stand_alone(running, lab.folder / "after", lab.cli("key").stdout)[0] == 0

    lab.stop()
    lab.state_dir.rename(lab.folder / "failed-disk")
    assert "Nothing shows how far" in lab.cli(*restore, backup).stdout
    assert "Whatever was recorded after that is LOST" in lab.start().cli("verify").stdout
    lab.cli("key", "rotate", "--old-key-lost", "--reason", "Disk failed")
    lab.cli("backup", "--out", lab.folder / "on-the-new-disk")
    keys = [("--key", each) for each in (lab.folder / "on-the-new-disk/data/keys.txt").read_text().split()]
    lab.cli("verify", lab.folder / "on-the-new-disk", *(word for pair in reversed(keys) for word in pair))


def test_a_kill_at_each_step_of_a_backup_loses_nothing_and_leaves_no_snapshot(lab):
    def back_up():
        with ControlClient(str(lab.socket)) as client:
            client.call(BACKUP, BagParams(place="tape"))

    seq, steps = write(lab, lab.start(prefix=mortal(lab)).host(), "7.10"), 0
    for steps in kills(lab, back_up):
        assert (verify_journal(lab.journal).problems, lab.calls()[0]["seq"]) == ([], seq), f"step {steps}"
        assert not (lab.state_dir / "private/staging").exists()
    assert steps >= 4
    doom(lab, before_step=3)
    lab.cli("backup", "--out", lab.folder / "backup", status=1)
    assert list(lab.folder.glob("backup*")) == []


def test_copies_are_written_as_the_caller_where_the_daemon_cannot_write():
    with RegulatedLab() as lab:
        own = lab.start().folder_of(QUINN, "quinn")
        lab.cli("export", "--out", own / "trail.json", uid=QUINN)
        lab.cli("archive", "create", "--out", own / "archive", uid=QUINN)
        assert {path.stat().st_uid for path in own.rglob("*")} == {QUINN}
        assert json.loads((own / "archive/manifest.json").read_bytes())["made_by"]["id"] == "quinn"
        assert "cannot be written" in lab.cli("backup", "--out", lab.state_dir / "x", uid=QUINN, status=1).stderr
