"""What a crash, a power cut or a failing disk can leave between two steps."""

import asyncio
import os
import resource
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import apsw
import pytest

from glp_daemon.config_file import read_config
from glp_daemon.indexing.shards import build
from glp_daemon.journal import switch
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.recorder import Recorder
from glp_daemon.journal.redaction import Redactor
from glp_daemon.journal.store import Store
from glp_daemon.journal.verify import verify_journal
from glp_daemon.journal.writer import Journal
from glp_daemon.keeping import offline
from glp_daemon.keeping.closing import record_broken_files
from glp_daemon.keeping.erasure import finish_erasure
from glp_daemon.keeping.restore import restore
from glp_schema.entry import system_event
from glp_schema.errors import GlpError
from glp_schema.segments import DISPOSAL_SUBJECT, ERASURE_SUBJECT
from tests.support.host import succeeded
from tests.support.journals import write_journal
from tests.support.keeping import with_signers
from tests.support.lab import Lab
from tests.support.signers import password_of
from tests.support.waiting import PATIENCE_SECONDS, wait_for


class Crash(BaseException):
    pass


def close(lab, ticket=None, people=()):
    lab.write_config()
    return offline.close_offline(
        read_config(lab.config_file), "Disk fault", ticket, people, lambda _: password_of("ada")
    )


def record(lab, entry, then=None):
    """Writes an entry with no daemon. `then` is given as much of a daemon as the steps that follow need."""

    async def run():
        with closing(Journal(StateFolder(lab.state_dir))) as journal:
            await journal.append(entry)
            if then:
                await then(SimpleNamespace(journal=journal, recorder=Recorder(journal, Redactor())))

    asyncio.run(run())


@pytest.fixture
def synced(monkeypatch):
    """The files that this process syncs by itself, in order."""
    paths, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: paths.append(Path(f"/proc/self/fd/{file}").readlink()) or fsync(file))
    return paths


@pytest.fixture(scope="module")
def crashed():
    """A lab with a backup, and a later hold that stands only in the WAL."""
    with Lab() as lab:
        lab.start().cli("backup", "--out", lab.folder / "backup")
        lab.cli("retention", "hold", "Inspection", "--reason", "Notice of 3 May")
        lab.kill()
        yield lab


@pytest.fixture
def restore_in(lab, crashed):
    shutil.copytree(crashed.state_dir, lab.state_dir)
    lab.write_config()
    return lambda: restore(read_config(lab.config_file), crashed.folder / "backup", "The disk failed", None, None)


def test_a_restore_that_is_cut_between_the_wal_and_its_database_keeps_both_and_the_hold(lab, crashed, restore_in):
    def rename(path, target):
        if path == lab.journal:
            raise Crash
        os.rename(path, target)  # noqa: PTH104 - this stands in for Path.rename

    with patch.object(Path, "rename", rename), pytest.raises(Crash):
        restore_in()
    with pytest.raises(GlpError, match="was cut short"):
        close(lab, "DEV-17")
    restore_in()
    replaced = verify_journal(min(lab.state_dir.glob("replaced-*/journal.db")))
    assert (replaced.problems, replaced.head.seq) == ([], crashed.entries()[-1]["seq"])
    assert lab.start().json("status")["reports"]["Legal hold"] == "Inspection"


def test_a_second_restore_on_a_new_disk_does_not_take_the_first_for_the_end_of_the_trail(lab, restore_in):
    shutil.rmtree(lab.state_dir)
    assert [restore_in().start.restored.is_end_known for _ in range(3)] == [False] * 3


def test_a_new_tree_starts_after_a_restore_whose_segment_was_closed_before_it_was_signed(lab, crashed, restore_in):
    restore_in()
    close(lab)
    assert lab.start().cli("checkpoint").stdout.split()[0] not in str(crashed.entries(subject="checkpoint"))
    assert lab.json("verify")["ok"]


def test_a_full_disk_under_the_new_segment_is_not_taken_for_state_that_is_lost(lab, restore_in):
    def on_a_full_disk(path, opening=switch.open_for_writing):
        (database := opening(path)).pragma("max_page_count", 1)
        return database

    with patch.object(switch, "open_for_writing", on_a_full_disk), pytest.raises(GlpError, match="disk is full"):
        close(lab)
    assert close(lab).start.state_lost == []


def test_a_disk_too_full_to_read_a_journal_is_not_taken_for_a_broken_trail(lab):
    write_journal(lab.state_dir, calls=1)
    lab.write_config()
    command = ("segment", "close", "--reason", "End of the year", "--config", lab.config_file)
    no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1024, 1024))
    done = lab.cli(*command, status=2, preexec_fn=no_room, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert "Check the disk and its free space" in done.stderr


def test_a_start_finishes_a_close_over_a_file_that_is_no_database(lab):
    write_journal(lab.state_dir, calls=1).write_bytes(b"no database" * 500)
    with patch.object(offline, "finish_switch"):
        close(lab, "DEV-17")
    assert lab.start().json("status")["reports"]["Segment"] == "2"


def test_the_daemon_starts_though_a_broken_segments_files_cannot_be_read(lab):
    write_journal(lab.state_dir, calls=1).with_suffix(".head").unlink()
    close(lab, "DEV-17")
    (lab.state_dir / "segments/000001/journal.head").mkdir()
    assert succeeded(lab.start().host().call("lab__echo"))


def test_a_disposal_that_cannot_be_finished_raises_an_alert_and_is_finished_by_a_later_start(lab):
    write_journal(lab.state_dir, calls=1)
    head = close(lab).start.previous_head
    detail = {"segment": 1, "head": {"seq": head.seq, "entry_hash": head.entry_hash}, "retained_until": "2020-01-01"}
    record(lab, system_event("segment/disposed", subject=DISPOSAL_SUBJECT, detail=detail))
    (obstacle := lab.state_dir / "segments/disposed").touch()
    assert "still on disk" in lab.start().json("status")["reports"]["Alert disposal"]
    lab.kill()
    obstacle.unlink()
    lab.start()
    assert not any((lab.state_dir / "segments").iterdir())


def test_a_key_whose_revocation_a_crash_cut_short_does_not_sign_a_close(lab):
    with_signers(lab)
    before = shutil.copytree(signers := lab.state_dir / "private/signers", lab.folder / "signers")
    lab.cli("signer", "revoke", "ada", "--reason", "The password was seen")
    lab.kill()
    shutil.copytree(before, signers, dirs_exist_ok=True)
    with pytest.raises(GlpError, match="was revoked"):
        close(lab, people=["ada"])


def test_a_start_deletes_the_key_that_a_crash_kept_a_rotation_from_deleting(lab):
    old = next(lab.start().state_dir.glob("private/*.pem"))
    kept = shutil.copy(old, lab.folder)
    lab.cli("key", "rotate", "--reason", "Yearly rotation")
    lab.kill()
    shutil.copy(kept, old)
    lab.start().cli("checkpoint")
    assert not old.exists()


def test_a_halt_that_comes_while_the_journal_cannot_be_written_is_recorded_afterwards(lab):
    lab.config["checks"] = {"every_seconds": 0.05, "verify_every_seconds": 0.05}
    write_journal(lab.state_dir, calls=1)
    close(lab)
    lab.start().cli("checkpoint")
    with closing(apsw.Connection(str(lab.journal))) as other:
        other.set_busy_timeout(PATIENCE_SECONDS * 1000)
        other.execute("BEGIN IMMEDIATE")
        (lab.state_dir / "segments/000001").rename(lab.folder / "gone")
        wait_for(lambda: "broken trail" in lab.log())
        assert "cannot be written" in lab.cli("checkpoint", status=1).stderr
    wait_for(lambda: lab.entries(method="trail/broken"))


def test_a_reload_that_cannot_store_the_key_for_encryption_is_refused(lab):
    lab.start().cli("checkpoint")
    lab.config["encryption"] = {"bodies": True}
    lab.write_config()
    (private := lab.state_dir / "private").rename(lab.folder / "away")
    assert "its key cannot be stored" in lab.cli("reload", status=1).stderr
    assert len(lab.entries(subject="config")) == 1
    (lab.folder / "away").rename(private)
    lab.reload()
    lab.host().call("lab__echo", text="donor-4711")
    assert "glp_encrypted" in lab.calls()[0]["arguments"]


def test_a_head_file_that_a_power_cut_left_longer_than_its_text_is_read(tmp_path):
    head = (journal := write_journal(tmp_path / "state", calls=1)).with_suffix(".head")
    head.write_bytes(head.read_bytes() + b"\0")
    with closing(Store(journal)) as store:
        assert store.tip.seq == 2


def test_the_wal_is_on_disk_before_a_head_file_or_a_new_segment_names_its_last_entry(lab, restore_in, synced):
    close(lab)
    assert synced[0] == Path(f"{lab.journal}-wal")
    synced.clear()
    Store(lab.journal).close()
    assert synced[0] == Path(f"{lab.journal}-wal")


def test_a_file_of_the_search_index_is_on_disk_before_it_gets_its_name(tmp_path, synced):
    build(write_journal(tmp_path / "state", calls=1), tmp_path, 1, 2)
    assert tmp_path / "draft.db" in synced


def test_an_erasure_puts_the_emptied_wal_of_a_closed_segment_on_disk(lab, synced):
    write_journal(lab.state_dir, calls=1)
    close(lab)
    record(lab, system_event("erase/erased", subject=ERASURE_SUBJECT, detail={"erased": [1]}), finish_erasure)
    assert lab.entries(method="erase/done")
    assert lab.state_dir / "segments/000001/journal.db-wal" in synced


def test_a_broken_segments_files_are_put_on_disk_when_their_hashes_are_recorded(lab, synced):
    write_journal(lab.state_dir, calls=1).with_suffix(".head").write_text("cut")
    close(lab, "DEV-17")
    record(lab, system_event("daemon/start"), record_broken_files)
    [hashed] = (entry["detail"]["sha256"] for entry in lab.entries(method="segment/set-aside"))
    assert {lab.state_dir / "segments/000001" / name for name in hashed} <= set(synced)
