"""A replica as the first release made it: working with it as it is, and bringing it up to date."""

import hashlib
from pathlib import Path

import pytest

from glp_daemon.fleet import schema
from glp_daemon.fleet.definitions import check_definitions
from glp_daemon.fleet.dsn import opened
from glp_schema.errors import GlpError
from tests.daemon.fleet.conftest import Site
from tests.support.keeping import write

DUE = "due for an upgrade"
TABLES = ("fleet_schema", "trails", "entries", "bodies", "not_ok")
# A body that a PC could send: its hash is right, and the whole payload stands in the salt.
HIDDEN_IN_THE_SALT = """
    INSERT INTO trails (name, key, login) VALUES ('pc', 'key', session_user);
    SET session_replication_role = replica;
    INSERT INTO entries (trail_id, entry, seq, entry_hash, prev_hash, body_sha256)
    VALUES (1, '{}', 1, '', '', sha256('sixteen bytes...{"ph":7}'));
    RESET session_replication_role;
    INSERT INTO bodies VALUES (1, 1, 'sixteen bytes...{"ph":7}', '');
    SELECT 1 / 0 -- so that nothing is kept
"""


@pytest.fixture
def old(postgres):
    name = postgres.new_database(is_set_up=False)
    postgres.query(name, "\n".join([*schema.first_scripts(), "INSERT INTO fleet_schema VALUES (1)"]))
    return Site(postgres, name)


def with_further_upgrades(monkeypatch, *scripts):
    known = schema.upgrades()
    for module in ("schema", "definitions"):
        monkeypatch.setattr(f"glp_daemon.fleet.{module}.upgrades", lambda: [*known, *scripts])


@pytest.mark.parametrize(("files", "digest"), [("*.sql", "315cb9f56646bdf6"), ("upgrades/001_*", "aabd61690b3651f0")])
def test_a_released_script_is_never_edited(files, digest):
    scripts = sorted(Path(schema.__file__).with_name("sql").glob(files))
    assert hashlib.sha256(b"".join(each.read_bytes() for each in scripts)).hexdigest()[:16] == digest


@pytest.mark.long
def test_an_old_replica_works_and_says_that_it_is_due_and_its_upgrade_changes_no_row(old, lab):
    host = old.join(lab).start().host()
    write(lab, host, "before")
    old.catch_up(lab)
    assert DUE in lab.cli("verify", *old.fleet).stdout
    assert DUE in lab.cli("fleet", "status", *old.fleet).stderr
    assert DUE in lab.cli("fleet", "init", old.owner).stderr
    assert len(lab.json("search", *old.fleet, "--tool", "lab__write_cell")) == 1
    assert lab.json("fleet", "rebuild", *old.fleet, "--out", lab.folder / "rebuilt")["ok"]

    def rows():
        return {(table, *row) for table in TABLES for row in old.query(f"SELECT xmin::text, t::text FROM {table} t")}

    before = rows()
    assert "take the owner" in lab.cli("fleet", "upgrade", *old.fleet, status=2).stderr
    assert lab.json("fleet", "upgrade", old.owner) == {"applied": [1]}
    assert lab.json("fleet", "upgrade", old.owner) == {"applied": []}
    assert before <= rows()
    write(lab, host, "after")
    old.catch_up(lab)
    assert DUE not in lab.cli("verify", *old.fleet).stdout + lab.cli("fleet", "status", *old.fleet).stderr


def test_an_upgraded_and_a_new_replica_refuse_a_payload_that_hides_in_its_salt(old, site):
    with pytest.raises(GlpError, match="division by zero"):
        old.query(HIDDEN_IN_THE_SALT)
    old.query("ALTER TABLE trails ALTER id RESTART")
    with opened(old.owner) as database:
        problems, [note] = check_definitions(database)
        assert (problems, DUE in note) == ([], True)
        schema.upgrade(database)
        assert check_definitions(database) == ([], [])
    for each in (old, site):
        with pytest.raises(GlpError, match="the salt of entry 1 does not have 16 bytes"):
            each.query(HIDDEN_IN_THE_SALT)


def test_an_upgrade_that_fails_leaves_the_replica_as_it_was(old, monkeypatch):
    with_further_upgrades(monkeypatch, "SELECT 1 / 0")
    with pytest.raises(GlpError, match="division by zero"), opened(old.owner) as database:
        schema.upgrade(database)
    assert old.query("SELECT to_regclass('fleet_upgrades'), to_regproc('check_salts')") == [(None, None)]


def test_what_an_upgrade_replaces_is_compared_with_the_text_that_is_in_force(site, monkeypatch):
    with opened(site.owner) as database:
        function = "CREATE OR REPLACE FUNCTION check_salts() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN END $$;"
        with_further_upgrades(monkeypatch, function)
        assert check_definitions(database)[0] == []
        assert schema.upgrade(database) == [2]
        assert check_definitions(database) == ([], [])
        monkeypatch.undo()
        [problem], [note] = check_definitions(database)
    assert ("function check_salts" in problem.message, "later release" in note) == (True, True)
