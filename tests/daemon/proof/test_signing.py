"""When the daemon signs, when it refuses to, and how the tree goes on across segments."""

import shutil
import subprocess
import sys

import pytest

from tests.daemon.proof.forging import other_reason, rechain, write
from tests.support.host import succeeded, text_of
from tests.support.journals import copy_journal, unguarded
from tests.support.programs import need
from tests.support.waiting import wait_for

CLOSE = ("segment", "close", "--reason", "Starting a new file", "--ticket", "DEV-1")


def save(lab, command, name):
    (lab.folder / name).write_text(lab.cli(command).stdout)
    return lab.folder / name


def test_work_is_signed_unasked_and_an_idle_daemon_adds_nothing(lab):
    (lab.folder / "anchor").mkdir()
    lab.config["checkpoints"] = {"every_seconds": 0.02}
    lab.config["anchors"] = {"share": {"kind": "folder", "path": "anchor", "every_seconds": 0.02}}
    lab.start()
    wait_for(lambda: lab.entries(method="anchor/stored"))
    for _ in range(3):  # each takes many intervals, and is not recorded
        lab.cli("status")
    assert [entry["method"] for entry in lab.entries()][-3:] == ["key/created", "checkpoint/signed", "anchor/stored"]


def test_entries_rewritten_under_a_running_daemon_are_never_signed_and_the_halt_outlasts_a_restart(lab):
    write(lab.start())
    [tip] = lab.query("SELECT seq, entry_hash FROM journal ORDER BY seq DESC LIMIT 1")
    rechain(lab.journal, other_reason)
    with unguarded(lab.journal) as database:  # so that the daemon finds its own tip, and writes on
        database.execute("UPDATE journal SET entry_hash = :entry_hash WHERE seq = :seq", tip)
    assert "No checkpoint can be signed" in lab.cli("checkpoint", status=1).stderr
    assert "trail is broken" in text_of(write(lab))
    lab.stop()
    assert "trail is broken" in text_of(write(lab.start()))
    lab.cli("checkpoint", status=1)
    assert (lab.entries(subject="checkpoint"), len(lab.effects())) == ([], 1)


@pytest.mark.parametrize(
    ("change", "keep"),
    [(other_reason, lambda entry: True), (str, lambda entry: entry["kind"] != "request")],
    ids=["altered", "cut"],
)
def test_unsigned_entries_that_were_altered_or_cut_after_a_crash_are_never_signed(lab, change, keep):
    lab.start().stop()
    key, signed = save(lab.start(), "key", "key"), lab.entries(subject="checkpoint")
    write(lab)
    lab.kill()
    rechain(lab.journal, change, keep)
    lab.start().stop()
    assert "altered or cut" in text_of(write(lab.start()))
    lab.cli("verify", status=1)
    assert lab.entries(subject="checkpoint") == signed
    lab.cli(*CLOSE)
    assert lab.cli("checkpoint").stdout.split()[0] != signed[0]["detail"]["note"].split()[0]
    lab.kill()
    assert succeeded(write(lab.start()))
    assert "BROKEN" in lab.cli("verify", "--key", key).stdout


def test_entries_that_nothing_guarded_while_no_daemon_ran_are_never_reported_as_proved(lab):
    write(lab.start())
    lab.kill()
    signed = int(lab.start().cli("checkpoint").stdout.split()[1])
    assert "lay unsigned" not in lab.cli("verify").stdout
    write(lab, "Entering the dose")
    lab.kill()
    (lab.state_dir / "private/last-written.json").write_bytes(b"")  # as a power cut can leave it
    rechain(lab.journal, lambda text: text.replace("the dose", "the rose"))
    last = lab.entries()[-1]["seq"]
    lab.start().stop()
    lab.start().cli("export", "--out", lab.folder / "export.json")
    for path in (lab.state_dir, lab.folder / "export.json"):
        assert f"That entries {signed + 1} to {last} are as first written" in lab.cli("verify", path).stdout
    need("openssl")
    lab.cli("archive", "create", "--out", bag := lab.folder / "archive")
    said = subprocess.check_output([sys.executable, bag / "data/verify_archive.py", bag], text=True)
    assert f"Not proved: entries {signed + 1} to {last} " in said


def test_a_journal_rolled_back_with_its_head_is_not_signed_again_until_a_new_tree_starts(lab, tmp_path):
    lab.start().stop()
    copy_journal(lab.journal, tmp_path)
    write(lab.start())
    key, saved = save(lab, "key", "key"), save(lab, "checkpoint", "saved")
    lab.stop()
    for file in tmp_path.iterdir():
        shutil.copy(file, lab.state_dir)
    assert "replaced or cut" in text_of(write(lab.start()))
    lab.cli("checkpoint", status=1)
    lab.cli("verify", status=1)
    lab.cli(*CLOSE)
    assert succeeded(write(lab))
    assert lab.cli("checkpoint").stdout.split("\n")[0] != saved.read_text().split("\n")[0]
    lab.cli("verify", "--key", key)
    lab.cli("verify", "--checkpoint", saved, status=1)


def test_the_tree_runs_on_across_segments_and_each_file_verifies_alone(lab, tmp_path):
    write(lab.start())
    key, saved = save(lab, "key", "key"), save(lab, "checkpoint", "saved")
    for _ in range(2):
        lab.cli(*CLOSE)
        write(lab)
    lab.cli("prove", "--checkpoint", saved, "--out", tmp_path / "extension")
    lab.cli("verify", tmp_path / "extension", "--key", key, "--checkpoint", saved)
    lab.cli("prove", 2, "--checkpoint", save(lab, "checkpoint", "late"), "--out", tmp_path / "proof")
    lab.cli("verify", tmp_path / "proof", "--key", key)
    lab.cli("backup", "--out", backup := lab.folder / "backup")
    lab.stop()
    lab.cli("verify", lab.state_dir, "--key", key, "--checkpoint", saved)
    for number, file in enumerate([*sorted(lab.state_dir.glob("segments/*/journal.db")), lab.journal]):
        alone = copy_journal(file, tmp_path / str(number))
        verdict = lab.json("verify", alone, "--key", key, "--single-segment")
        assert verdict["assurance"]["signed_to"] > 0
    assert "is checked whole" in lab.cli("verify", backup, "--single-segment", status=2).stderr
    assert "not here" in lab.cli("verify", alone, "--single-segment", "--checkpoint", saved, status=2).stderr


@pytest.mark.parametrize("is_restored", [False, True], ids=["closed", "restored"])
def test_a_crash_after_a_segments_first_checkpoint_is_not_taken_for_a_cut_journal(lab, is_restored):
    # Signing stops at this obstacle, once it has recorded the checkpoint that ends just before the segment.
    obstacle = lab.state_dir / "private/.last-checkpoint.json.new"
    write(lab.start())
    if is_restored:
        lab.cli("backup", "--out", lab.folder / "backup")
        write(lab)
        lab.stop()
        lab.cli("restore", lab.folder / "backup", "--config", lab.config_file, "--reason", "The disk failed")
        obstacle.mkdir()
        lab.start()
    else:
        obstacle.mkdir()
        lab.cli(*CLOSE)
    wait_for(lambda: lab.entries(method="checkpoint/signed"))
    lab.kill()
    obstacle.rmdir()
    assert succeeded(write(lab.start()))
    lab.cli("checkpoint")
    assert lab.json("verify")["ok"]
    assert len(lab.entries(method="key/rotated")) == is_restored


def test_after_a_restore_the_old_origin_signs_nothing_more(lab):
    write(lab.start())
    key = save(lab, "key", "key")
    lab.cli("backup", "--out", lab.folder / "backup")
    write(lab)
    lost = save(lab, "checkpoint", "lost")
    lab.stop()
    lab.cli("restore", lab.folder / "backup", "--config", lab.config_file, "--reason", "The disk failed")
    assert succeeded(write(lab.start()))
    assert lab.cli("checkpoint").stdout.split("\n")[0] != lost.read_text().split("\n")[0]
    lab.cli("verify", "--key", key)
    assert "broken or lost" in lab.cli("verify", "--checkpoint", lost, status=1).stdout


def test_a_wrong_checkpoint_from_the_caller_does_not_stop_the_lab(lab):
    lab.config["checks"] = {"every_seconds": 0.05}
    saved = save(lab.start(), "checkpoint", "saved")
    saved.write_text(saved.read_text().replace("glp-audit/", "other/"))
    assert "another trail" in lab.cli("verify", "--checkpoint", saved, status=1).stdout
    assert wait_for(lambda: lab.entries(method="trail/verified"))[0]["status"] == "ok"
    assert succeeded(write(lab))
