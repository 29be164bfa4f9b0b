"""What the daemon checks and records as it starts."""

import json
import stat
from contextlib import closing

import apsw
import pytest

from glp_schema import __version__
from tests.support.host import succeeded
from tests.support.journals import unguarded
from tests.support.keeping import files_holding

pytestmark = pytest.mark.as_shipped


def refused_start(lab):
    lab.write_config()
    done = lab.cli("serve", "--config", lab.config_file, status=None, timeout=60)
    assert done.returncode != 0
    return done.stderr


def test_a_start_records_version_profile_and_config_and_a_change_records_its_difference_and_reason(lab):
    lab.start().stop()
    lab.config["policy"]["deny"] = []
    lab.start("--change-reason", "Deleting is now allowed")
    start, loaded = lab.entries(method="daemon/start")[-1], lab.entries(method="config/loaded")[-1]
    assert (start["detail"]["version"], start["detail"]["profile"]) == (__version__, "personal")
    assert loaded["reason"] == "Deleting is now allowed"
    body = json.loads(lab.json("show", loaded["seq"])["arguments"])
    assert body["difference"] == [{"key": "policy.deny", "old": ["lab__delete_*"], "new": []}]
    assert body["config"]["principals"]["ada"]["name"] == "Ada Analyst"


def test_the_state_folder_lets_the_group_read_the_journal_and_nothing_private(lab):
    lab.start(umask=0)
    modes = {
        name: stat.S_IMODE((lab.state_dir / name).stat().st_mode)
        for name in (".", "journal.db", "journal.db-wal", "journal.head")
    }
    assert modes == {".": 0o2750, "journal.db": 0o640, "journal.db-wal": 0o640, "journal.head": 0o640}
    assert (lab.state_dir / "private").stat().st_mode & 0o777 == 0o700


def test_a_second_daemon_on_the_same_state_folder_is_refused_and_the_first_serves_on(lab):
    lab.start()
    assert "Another daemon is already using" in refused_start(lab)
    assert succeeded(lab.host().call("lab__echo"))


def test_a_second_daemon_does_not_take_over_the_socket(lab):
    lab.start()
    lab.config["state_dir"] += "-other"
    assert "another daemon is listening" in refused_start(lab)
    assert succeeded(lab.host().call("lab__echo"))


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_journal_from_a_newer_release_is_refused_unchanged(lab, ending):
    getattr(lab.start(), ending)()
    with closing(apsw.Connection(str(lab.journal))) as database:
        database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        database.pragma("user_version", 9999)
    files = [lab.journal, lab.journal.with_suffix(".head"), lab.journal.with_suffix(".db-wal")]
    before = [file.read_bytes() for file in files]
    assert "newer release" in refused_start(lab)
    assert "newer release" in lab.cli("verify", lab.journal, status=2).stderr
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM journal WHERE seq = {}", "the head file shows that it reached"),
        ("UPDATE journal SET entry = entry || ' ' WHERE seq = {}", "does not match its hash"),
    ],
)
def test_a_start_on_a_damaged_tip_is_refused(lab, statement, cause):
    lab.start().stop()
    last = lab.entries()[-1]["seq"]
    with unguarded(lab.journal) as database:
        database.execute(statement.format(last))
    assert cause in refused_start(lab)


def test_a_state_dir_that_is_a_file_is_named_and_left_alone(lab):
    lab.state_dir.write_text("notes")
    assert f"state_dir: cannot use {lab.state_dir}" in refused_start(lab)
    assert lab.state_dir.read_text() == "notes"


def test_a_head_that_lags_is_no_fault(lab):
    lab.start()
    head = lab.journal.with_suffix(".head")
    early = head.read_bytes()
    lab.host().call("lab__echo")
    lab.kill()
    head.write_bytes(early)
    lab.cli("verify", lab.journal)
    assert succeeded(lab.start().host().call("lab__echo"))


def test_a_wrong_config_changes_nothing_at_a_reload_and_the_attempt_is_recorded(lab):
    host = lab.start().host()
    lab.config["policy"] = {"alow": []}
    lab.write_config()
    assert "Did you mean `allow`?" in lab.cli("reload", status=1).stderr
    assert succeeded(host.call("lab__echo"))
    assert [entry["status"] for entry in lab.entries(method="glp/reload")] == ["failed"]


def test_a_secret_in_one_of_the_daemons_own_commands_stays_off_the_trail(lab):
    command = ["true", "--header", "Authorization: Bearer hidden-1", "-u", "lab:hidden-2", "--token=hidden-3"]
    command += ["https://chat.example.org/hooks/hidden-4", "curl --user lab:hidden-5 https://lab:hidden-6@example.org"]
    lab.config["alerts"], lab.config["checks"] = {"command": command}, {"ntp_command": command}
    lab.config["anchors"] = {"outside": {"kind": "command", "command": command, "fetch_command": command}}
    lab.start()
    assert files_holding(lab.state_dir, "hidden-") == []
    assert files_holding(lab.state_dir, "https://chat.example.org/***")
