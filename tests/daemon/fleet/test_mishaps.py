"""Crashes, outages, erasures, restores and lost PCs."""

import random
import shutil
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from glp_daemon.config_file import read_config
from glp_daemon.fleet.definitions import check_definitions
from glp_daemon.fleet.dsn import connect, opened, parse_dsn, without_secrets
from glp_daemon.journal import switch, writer
from glp_daemon.keeping.offline import close_offline
from glp_schema.control.keeping import ERASE, EraseParams
from glp_schema.errors import GlpError
from tests.support.host import succeeded
from tests.support.journals import write_journal
from tests.support.keeping import WHY, as_person, close_segment, files_holding, with_signers, write
from tests.support.postgres import PASSWORD, server_folder
from tests.support.signers import signed
from tests.support.waiting import wait_for


def journal_rows(lab):
    return [tuple(row.values()) for row in lab.query("SELECT seq, entry, entry_hash FROM journal ORDER BY seq")]


@pytest.mark.long
def test_killing_the_daemon_or_postgresql_under_load_loses_and_doubles_nothing(site, lab):
    chance, is_over = random.Random(10), threading.Event()
    site.join(lab).start()

    def keep_calling(host):
        with suppress(Exception):  # until its daemon is killed
            while not is_over.is_set() and succeeded(host.call("lab__write_cell", value="x" * 500, **WHY)):
                pass

    def under_load():
        [(before,)] = site.query("SELECT count(*) FROM bodies")
        threading.Thread(target=keep_calling, args=[lab.host()], daemon=True).start()
        wait_for(lambda: site.query("SELECT count(*) FROM bodies")[0][0] > before + 20, pause=0.1)
        time.sleep(chance.uniform(0, 0.5))  # picks the moment

    for victim in (lab, site.server, lab, site.server):
        under_load()
        victim.kill()
        victim.start()
    is_over.set()
    site.catch_up(lab)
    lab.stop()
    assert site.held(lab) == journal_rows(lab)
    assert site.query("SELECT count(*) FROM bodies") == [(len(lab.query("SELECT seq FROM bodies")),)]
    assert lab.json("verify", *site.fleet)[0]["entries"] == len(site.held(lab))


def test_a_dead_replica_stops_no_call_raises_an_alert_and_catches_up_alone(postgres, lab):
    name = postgres.new_database(is_set_up=False)
    lab.config["replicas"] = {"qa": {"dsn": postgres.dsn(name), "overdue_seconds": 0.1}}
    assert succeeded(lab.start().host().call("lab__write_cell", value=1, **WHY))
    wait_for(lambda: "fleet init" in lab.cli("status", status=None).stdout)
    wait_for(lambda: lab.entries(method="alert/raised", detail={"topic": "replicas.qa"}))
    assert [lab.json("fleet", "init", postgres.dsn(name))["created"] for _ in range(2)] == [True, False]
    wait_for(lambda: lab.entries(method="alert/cleared", detail={"topic": "replicas.qa"}))
    assert postgres.query(name, "SELECT status FROM calls") == [("ok",)]
    assert "lag" in lab.cli("status").stdout
    assert "not in the replica" in lab.cli("verify", "--fleet", postgres.dsn(name)).stdout
    assert files_holding(lab.state_dir, PASSWORD) == []


def test_an_erasure_follows_and_a_lost_pc_is_rebuilt_across_segments(site, lab):
    lab.config["encryption"] = {"bodies": True}
    host = with_signers(site.join(lab)).host()
    gone, kept = write(lab, host, "donor 7"), write(lab, host, "sample 42")
    close_segment(lab)
    site.catch_up(lab)
    assert site.query("SELECT count(*) FROM bodies WHERE seq IN (%s, %s)", gone, kept) == [(2,)]
    assert site.query("SELECT seq FROM calls WHERE arguments LIKE '%sample 42%'") == []
    for person in ("ada", "quinn"):
        as_person(lab, person, ERASE, EraseParams(seqs=[gone], reason="Request 3"))
    site.catch_up(lab)
    assert site.query("SELECT seq FROM bodies WHERE seq IN (%s, %s)", gone, kept) == [(kept,)]
    assert site.query("SELECT left(result, 9) FROM calls WHERE seq = %s", gone) == [('{"erased"',)]
    lab.stop()
    before = lab.json("verify", lab.state_dir)
    shutil.rmtree(lab.state_dir)
    lab.cli("fleet", "rebuild", site.fleet[1], "--out", lab.state_dir)
    after = lab.json("verify", lab.state_dir)
    assert (after["entries"], after["head"], after["notes"]) == (before["entries"], before["head"], [])
    assert succeeded(lab.start().host().call("lab__write_cell", value=1, **WHY))
    site.catch_up(lab)
    assert site.query("SELECT count(*) FROM trails") == [(1,)]


def test_bodies_that_were_not_sent_excuse_no_altered_copy_of_carried_state(site, lab):
    with_signers(site.join(lab, bodies=False))
    close_segment(lab)
    site.catch_up(lab)
    assert "bodies are not in the replica" in lab.cli("verify", *site.fleet).stdout
    site.query("SET session_replication_role = replica; UPDATE carried SET salt = '', content = '{}'")
    assert "in segment 2 was altered" in lab.cli("verify", *site.fleet, status=1).stdout


def test_the_views_pass_after_a_dump_and_restore_and_a_read_only_login_is_told_they_were_not_checked(site):
    copy = site.server.dsn(site.server.new_database(is_set_up=False))
    dump = subprocess.run([server_folder() / "pg_dump", site.owner], capture_output=True, check=True).stdout
    subprocess.run([server_folder() / "psql", "-X", copy], input=dump, capture_output=True, check=True)
    with opened(copy) as database:
        assert check_definitions(database) == ([], [])
        database.execute("ALTER TABLE entries ENABLE ROW LEVEL SECURITY; SET default_transaction_read_only = on")
        [problem], [note] = check_definitions(database)
    assert "table entries" in problem.message
    assert "views were not checked" in note


@pytest.mark.long
@pytest.mark.parametrize("how", ["restore", "old files"])
def test_a_pc_that_has_gone_back_is_a_fork_until_that_is_accepted(site, lab, how):
    write(site.join(lab).start(), lab.host(), "in both")
    lab.cli("backup", "--out", lab.folder / "backup")
    lab.stop()
    shutil.copytree(lab.state_dir, lab.folder / "old")
    write(lab.start(), lab.host(), "lost on the PC")
    site.catch_up(lab)
    lab.stop()
    held = site.held(lab)
    if how == "restore":
        lab.cli("restore", lab.folder / "backup", "--config", lab.config_file, "--reason", "Disk fault")
    else:
        shutil.rmtree(lab.state_dir)
        (lab.folder / "old").rename(lab.state_dir)
    write(lab.start(), lab.host(), "afterwards")
    wait_for(lambda: any("FORK" in each["error"] for each in lab.entries(method="alert/raised")))
    assert site.held(lab) == held
    assert "FORK" in lab.cli("fleet", "status", site.fleet[1], status=1).stdout
    assert "FORKED" in lab.cli("verify", *site.fleet, status=1).stdout
    lab.cli("fleet", "accept", site.owner, "--trail", lab.login, "--reason", "DEV-17")
    site.catch_up(lab)
    values = site.query("SELECT arguments::json ->> 'value' FROM calls ORDER BY timestamp")
    assert values == [("in both",), ("lost on the PC",), ("afterwards",)]
    assert len(lab.json("search", *site.fleet, "--tool", "lab__write_cell")) == len(values)
    for (name,) in site.query("SELECT name FROM trails"):  # each has the shared call and one of its own
        assert [row["trail"] for row in lab.json("search", *site.fleet, "--trail", name)] == [name, name]
    assert "All 2 trails are intact" in lab.cli("verify", *site.fleet).stdout
    lab.cli("fleet", "status", site.fleet[1])


@pytest.mark.parametrize("was_sending", [False, True])
@pytest.mark.long
def test_a_pc_with_a_recorded_break_is_copied_from_there_on(site, lab, was_sending):
    write((site.join(lab) if was_sending else lab).start(), lab.host(), "before")
    if was_sending:
        site.catch_up(lab)
    lab.stop()
    lab.journal.with_suffix(".head").unlink()
    lab.cli("segment", "close", "--config", lab.config_file, "--reason", "Disk fault", "--ticket", "DEV-17")
    write((lab if was_sending else site.join(lab)).start(), lab.host(), "after")
    site.catch_up(lab)
    report = lab.cli("verify", *site.fleet).stdout
    assert "Segment 1 is recorded as BROKEN" in report
    assert ("own copy of segment 1" in report) == was_sending


@pytest.mark.parametrize(
    "dsn",
    [
        "host=127.0.0.1 password=hunter two-secret",
        "host=127.0.0.1 password='hunter two-secret",
        "postgresql://pc:hunter@two-secret@127.0.0.1/glp",
        "postgresql://pc:hunter/two-secret@127.0.0.1/glp",
        "postgresql://pc:hunter%two-secret@127.0.0.1/glp",
        "postgresql+psycopg://pc:hunter-two-secret@127.0.0.1/glp",
    ],
)
def test_a_malformed_dsn_is_refused_without_its_password(postgres, dsn):
    with pytest.raises(GlpError, match="not a libpq connection string") as refusal:
        parse_dsn(dsn)
    assert "hunter" not in str(refusal.value)
    assert "two-secret" not in str(refusal.value)


def test_a_wrong_password_is_explained_and_not_shown(postgres):
    dsn = f"postgresql://owner:wr%40ng@127.0.0.1:{postgres.port}/postgres"
    with pytest.raises(GlpError, match="password authentication failed") as refusal:
        connect(parse_dsn(dsn))
    assert "wr" not in without_secrets(dsn) + refusal.value.cause


def test_a_disposal_leaves_the_replica_whole_and_verifiable(site, lab, monkeypatch):
    for module in (writer, switch):
        monkeypatch.setattr(module, "now_and_offset", lambda: ("2010-03-01T08:00:00.000000Z", "+00:00"))
    write_journal(lab.state_dir, calls=2)
    lab.write_config()
    close_offline(read_config(lab.config_file), "End of study", None, [], str)
    site.catch_up(with_signers(site.join(lab)))
    signed(lab, "quinn", "retention", "complete", "S-1", "--on", "2010-03-01")
    for person in ("ada", "quinn"):
        signed(lab, person, "retention", "dispose", 1, "--reason", "Ten years are over")
    site.catch_up(lab)
    assert "Entries 1 to 4 were disposed of" in lab.cli("verify", *site.fleet).stdout
    assert site.query("SELECT count(*) FROM calls WHERE tool = 'lab__write_cell'") == [(2,)]
