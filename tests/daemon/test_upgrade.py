"""A journal is copied before it is migrated, and what an earlier release recorded raises no alarm."""

import hashlib
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import apsw
import msgspec
import pytest

from glp_daemon import upgrade
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.verify import verify_journal
from glp_daemon.revision import Revision
from glp_daemon.settings import Settings
from glp_migrations.runner import latest_version, migrate, schema_version
from glp_schema.control.service import Change
from glp_schema.errors import GlpError


def test_the_daemon_copies_an_older_journal_once_and_then_migrates_it(lab):
    lab.state_dir.mkdir()
    with closing(apsw.Connection(str(lab.journal))) as old:
        migrate(old, up_to=1)
    lab.start().stop()
    lab.start().stop()
    (copy,) = lab.state_dir.glob("before-upgrade/*/journal.db")
    with closing(apsw.Connection(str(copy))) as database:
        assert schema_version(database) == 1
    assert lab.query("PRAGMA user_version") == [{"user_version": latest_version()}]


def test_the_name_of_the_copy_is_on_disk_before_the_migration(tmp_path, monkeypatch):
    with closing(apsw.Connection(str(tmp_path / "journal.db"))) as old:
        migrate(old, up_to=1)
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(Path(f"/proc/self/fd/{fd}").readlink()), fsync(fd)))
    backup = upgrade.back_up_before_migration(StateFolder(tmp_path))
    assert {backup, backup.parent, tmp_path} <= set(synced)


def test_the_copy_holds_what_a_crash_left_in_the_wal_and_a_failed_copy_stops_the_upgrade(lab, monkeypatch):
    lab.start().host().call("lab__echo", text="last words")
    lab.kill()
    monkeypatch.setattr(upgrade, "latest_version", lambda: latest_version() + 1)
    (in_the_way := lab.state_dir / upgrade.BACKUPS).touch()
    with pytest.raises(GlpError, match="left unchanged"):
        upgrade.back_up_before_migration(StateFolder(lab.state_dir))
    in_the_way.unlink()
    verdict = verify_journal(upgrade.back_up_before_migration(StateFolder(lab.state_dir)) / "journal.db", None)
    assert verdict.ok
    assert verdict.entries == len(lab.entries())


def test_a_secret_that_the_first_release_recorded_unmasked_is_no_change_and_is_not_copied(lab):
    upstream = lab.config["upstreams"]["lab"]
    upstream["env"], upstream["args"] = {"HEADERS": '{"token": "hidden-2"}'}, ["--env=DB_PASS=hidden-3"]
    lab.config["upstreams"]["far"] = {"url": "https://localhost:1/mcp", "headers": {"X-Lab": "hidden-3"}}
    command = ["true", "https://chat.example.org/hooks/hidden-1", "--token"]
    lab.config["alerts"], lab.config["anchors"] = {"command": command}, {"a": {"kind": "command", "command": command}}
    lab.write_config()
    settings, state = Settings.load(lab.config_file), {}
    regulated = msgspec.structs.replace(settings.config, profile="regulated")  # which keeps unsigned changes
    recorder = Mock(digest=lambda value, purpose: [hashlib.sha256(value).hexdigest()])
    recorder.journal.store.state = state.get

    def revision_after(config, unsigned, now=regulated):
        body = {"difference": [], "config": config, "unsigned": unsigned}
        state["config"] = Mock(content=msgspec.json.encode(body))
        return Revision(recorder, replace(settings, config=now))

    unmasked = msgspec.to_builtins(regulated)
    first = revision_after(unmasked, [Change("anchors.a", None, unmasked["anchors"]["a"])])
    assert first.changes == []
    assert [each.new["command"][1] for each in first.unsigned] == ["https://chat.example.org/***"]
    second = revision_after(first._snapshot, first.unsigned)
    assert (second.changes, second.unsigned) == ([], first.unsigned)

    [removal] = revision_after(unmasked, [], msgspec.structs.replace(regulated, anchors={})).changes
    assert removal.old["command"][1] == "https://chat.example.org/***"
    added = revision_after(unmasked, [Change("upstreams.lab", None, unmasked["upstreams"]["lab"])])
    assert "hidden" not in str([added.unsigned, added._snapshot])
