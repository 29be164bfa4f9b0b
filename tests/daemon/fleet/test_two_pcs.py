"""Two PCs that have done some work and stopped. Ours sends bodies; the other does not, and has its own policy."""

import csv
import json
from types import SimpleNamespace

import pytest

from glp_client.control import ControlClient
from glp_daemon.fleet.dsn import opened
from glp_daemon.fleet.search import search_fleet
from glp_daemon.journal.search import search
from glp_schema.control.base import Params
from glp_schema.control.proof import CHECKPOINT
from glp_schema.control.trail import SearchParams
from glp_schema.errors import GlpError
from tests.support.keeping import WHY, files_holding
from tests.support.lab import Lab
from tests.support.postgres import PASSWORD

AWKWARD = "nul \0 half \ud83d back \\u0000 ~1 \\ 試料 line\nbreak"
LONG_NAME = "".join(chr(0x4E00 + number * 7919 % 20000) for number in range(3500))


@pytest.fixture(scope="module")
def world(shared_site):
    with Lab() as ours, Lab() as other:
        other.config["policy"]["deny"] = []
        shared_site.join(ours).start()
        shared_site.join(other, bodies=False).start()
        host = ours.host("--study", "S-114")
        host.call("lab__write_cell", value=AWKWARD, _glp_reason="nul \0 in a reason")
        host.call("lab__write_cell", value="calibration", **WHY)
        host.call("lab__fail", **WHY)
        host.call("lab__delete_sheet", **WHY)
        host.call(LONG_NAME)
        host.request("segment/start")
        other.host().call("lab__write_cell", value="kept at home", **WHY)
        with ControlClient(str(ours.socket)) as client:
            client.call(CHECKPOINT, Params())
        for lab in (ours, other):
            shared_site.catch_up(lab)
        review = ours.json("review")
        ours.stop(), other.stop()
        yield SimpleNamespace(site=shared_site, ours=ours, other=other, fleet=shared_site.fleet, review=review)


def test_every_entry_and_body_arrives_once_and_byte_for_byte_up_to_the_stop(world):
    for lab in (world.ours, world.other):
        rows = lab.query("SELECT seq, entry, entry_hash FROM journal ORDER BY seq")
        assert world.site.held(lab) == [tuple(row.values()) for row in rows]
    bodies = world.ours.query("SELECT seq, salt, CAST(content AS BLOB) FROM bodies ORDER BY seq")
    assert world.site.query("SELECT seq, salt, content FROM bodies ORDER BY seq") == [(*b.values(),) for b in bodies]
    notes = {each["detail"]["note"] for each in world.ours.entries(method="checkpoint/signed")}
    assert notes
    assert notes < {note for (note,) in world.site.query("SELECT note FROM checkpoints")}


def test_the_calls_view_gives_a_reader_what_the_local_one_gives(world):
    local = world.ours.calls()
    query = "SELECT calls.* FROM calls JOIN trails ON name = trail WHERE login = %s ORDER BY seq"
    central = world.site.query(query, world.ours.login, login=world.site.reader)
    assert [row[:-1] for row in central] == [tuple(row.values()) for row in local]
    assert json.loads(central[0][11])["value"] == AWKWARD
    [unsent] = world.site.query(query, world.other.login)
    assert list(json.loads(unsent[11])) == ["not_in_replica"]


def test_the_password_is_in_no_file_of_the_pc_but_its_config(world):
    assert files_holding(world.ours.folder, PASSWORD) == [world.ours.config_file.name]


@pytest.mark.parametrize(
    "filters",
    [
        {"events": True},
        {"status": "failed"},
        {"status": "denied", "principal_id": "ada"},
        {"status": "ok", "server": "lab"},
        {"tool": "lab__[fd]*"},
        {"tool": "*write_?ell"},
        {"tool": LONG_NAME[:1] + "*"},
        {"study": "s-114"},
        {"text": "calib"},
        {"method": "daemon/start"},
        {"record_class": "gxp_data", "since": "yesterday"},
    ],
    ids=str,
)
def test_a_search_finds_the_rows_that_the_local_one_finds(world, filters):
    for order in ("oldest", "newest"):
        params = SearchParams(**filters, order=order)
        local = search(world.ours.journal, params).entries
        with opened(world.fleet[1]) as database:
            [trails] = database.execute("SELECT id FROM trails WHERE login = %s", [world.ours.login])
            pages = list(search_fleet(database, params, list(trails), order == "newest", 1))
        assert local
        fields = local[0].__struct_fields__
        assert [[getattr(row, name) for name in fields] for page in pages for row in page] == [
            [getattr(row, name) for name in fields] for row in local
        ]


def test_search_lists_both_pcs_in_the_order_of_time(world):
    rows = world.ours.json("search", *world.fleet, "--tool", "lab__write_cell", "--newest-first", "--limit", "2")
    assert len({row["trail"] for row in rows}) == len(rows) == 2
    assert rows[0]["timestamp"] > rows[1]["timestamp"]
    assert "Nothing matches" in world.ours.cli("search", *world.fleet, "--status", "in_flight").stdout
    assert "failed" in world.ours.cli("search", *world.fleet, "--status", "faild", status=1).stderr


@pytest.mark.parametrize(
    ("option", "typed", "meant"),
    [("--person", "Analyst", "ada"), ("--tool", "write_cell", "lab__write_cell"), ("--server", "LAB", "lab")],
)
def test_a_misspelt_filter_makes_no_empty_list_or_report(world, tmp_path, option, typed, meant):
    for command in (["search"], ["export", "--out", tmp_path / "report.csv"]):
        assert f"Did you mean `{meant}`?" in world.ours.cli(*command, *world.fleet, option, typed, status=1).stderr


def test_a_name_that_differs_by_a_letter_may_be_real_and_finds_nothing(world):
    assert world.ours.json("search", *world.fleet, "--person", "adam", "--tool", "lab__write_cells") == []


def test_status_shows_differing_policies_and_silent_pcs(world):
    trails = world.ours.json("fleet", "status", world.fleet[1])
    assert sorted(each["policy_differs_in"] for each in trails) == [[], ["deny"]]
    assert [each["lag"] for each in trails] == [0, 0]
    assert world.ours.cli("fleet", "status", *world.fleet, "--silent-after", "0", status=1).stdout.count("SILENT") == 2


def test_both_verify_and_the_one_without_bodies_says_so(world):
    keys = [word for (key,) in world.site.query("SELECT key FROM trails") for word in ("--key", key)]
    verdicts = world.ours.json("verify", *world.fleet, *keys)
    assert [each["assurance"]["key_from_outside"] for each in verdicts] == [True, True]
    assert sorted("not in the replica" in str(each["notes"]) for each in verdicts) == [False, True]


def test_a_pc_that_sent_no_bodies_is_rebuilt_and_verifies_only_when_called_rebuilt(world, tmp_path):
    cli, folder = world.other.cli, tmp_path / "rebuilt"
    assert "--rebuilt" in cli("fleet", "rebuild", *world.fleet, "--trail", world.other.login, "--out", folder).stdout
    verdict = world.other.json("verify", folder, "--rebuilt")
    assert verdict["head"] == world.other.json("verify", world.other.state_dir)["head"]
    assert verdict["notes"][0].startswith(f"{len(world.other.query('SELECT seq FROM bodies'))} bodies are not")
    assert "is missing" in cli("verify", folder, status=1).stdout


def test_review_and_export_give_what_the_pc_gives(world, tmp_path):
    period = "--since", world.review["since"], "--until", world.review["until"]
    [review] = world.ours.json("review", *world.fleet, "--trail", world.ours.login, *period)
    central, local = ({g["id"]: [f["seq"] for f in g["findings"]] for g in r["groups"]} for r in (review, world.review))
    assert central == local != {}
    world.ours.cli("export", *world.fleet, "--tool", "lab__write_cell", "--out", tmp_path / "all.csv")
    tables = [list(csv.reader(file.open(encoding="utf-8-sig"))) for file in tmp_path.glob("all-*.csv")]
    without_bodies, with_bodies = sorted(tables, key=len)
    assert "calibration" in str(with_bodies[2])
    assert "not_in_replica" in str(without_bodies[1])
    world.ours.cli("review", *world.fleet, "--trail", world.other.login, "--out", tmp_path / "review.pdf")
    assert (tmp_path / "review.pdf").read_bytes().startswith(b"%PDF")
    assert "own trail" in world.ours.cli("review", *world.fleet, "sign", status=1).stderr


@pytest.mark.parametrize(
    ("who", "statement", "refusal"),
    [
        ("owner", "UPDATE entries SET tool = 'x'", "insert-only"),
        ("owner", "DELETE FROM entries", "insert-only"),
        ("owner", "TRUNCATE bodies", "insert-only"),
        ("owner", "DELETE FROM bodies", "only after an erasure"),
        (
            "owner",
            "INSERT INTO entries SELECT trail_id, entry, false, 9999, entry_hash, prev_hash FROM entries LIMIT 1",
            "does not extend",
        ),
        ("reader", "SELECT append_entries({ours}, 0, '', '')", "permission denied"),
        ("pc", "SELECT * FROM calls", "permission denied"),
        ("pc", "SELECT append_entries({ours}, 0, '', '')", "another login"),
        ("pc", "SELECT record_fork({ours}, 'x')", "another login"),
        ("pc", "SELECT register_trail('{key}')", "another login"),
        ("pc", "INSERT INTO bodies VALUES ({ours}, 9999, '', '')", "another login"),
        ("pc", "INSERT INTO bodies VALUES ({other}, 1, '', '')", "not the one that it commits to"),
    ],
)
def test_the_database_itself_refuses(world, who, statement, refusal):
    trail = "SELECT id, key FROM trails WHERE login = %s"
    [(ours, key)], [(other, _)] = (world.site.query(trail, lab.login) for lab in (world.ours, world.other))
    login = {"owner": "owner", "reader": world.site.reader, "pc": world.other.login}[who]
    with pytest.raises(GlpError, match=refusal):
        world.site.query(statement.format(ours=ours, other=other, key=key), login=login)


@pytest.mark.parametrize(
    ("forgery", "finding"),
    [
        ("UPDATE entries SET entry = replace(entry, 'morning', 'evening')", "altered"),
        ("UPDATE entries SET tool = 'hidden' WHERE tool = 'lab__fail'", "searched were altered"),
        ("DELETE FROM entries WHERE tool = 'lab__fail'", "missing"),
        ("DELETE FROM bodies", "is missing"),
        ("UPDATE bodies SET salt = salt || content, content = ''", "was altered"),
        (
            "DO $$ BEGIN EXECUTE 'CREATE OR REPLACE VIEW calls AS '"
            " || rtrim(pg_get_viewdef('calls'), ';') || ' AND seq > 20'; END $$",
            "view calls is not as",
        ),
        ("DROP VIEW activity CASCADE", "view activity is not as"),
        (
            "CREATE OR REPLACE FUNCTION payload(of entries, member text) RETURNS text LANGUAGE sql AS 'SELECT 1::text'",
            "function payload is not as",
        ),
    ],
)
def test_verify_shows_what_the_databases_owner_has_changed(world, forgery, finding):
    server, name = world.site.server, f"forged{abs(hash(forgery))}"
    server.query("postgres", f"CREATE DATABASE {name} TEMPLATE {world.site.database}")
    server.query(name, f"SET session_replication_role = replica; {forgery}")
    assert (
        finding in world.ours.cli("verify", "--fleet", server.dsn(name), "--trail", world.ours.login, status=1).stdout
    )


def test_a_forged_trail_is_not_exported_and_the_others_still_are(world, tmp_path):
    server = world.site.server
    server.query("postgres", f"CREATE DATABASE one_forged TEMPLATE {world.site.database}")
    server.query("one_forged", "SET session_replication_role = replica; DELETE FROM bodies")
    done = world.ours.cli("export", "--fleet", server.dsn("one_forged"), "--out", tmp_path / "all.xlsx", status=1)
    assert "NOT INTACT" in done.stderr
    assert len(list(tmp_path.glob("all-*.xlsx"))) == 1


def test_a_dsn_in_the_place_of_a_path_is_not_quoted_back(world):
    error = world.ours.cli("verify", world.fleet[1], status=2).stderr
    assert "--fleet" in error
    assert PASSWORD not in error
