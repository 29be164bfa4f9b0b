"""Importing trails of mcp-glp-audit-proxy into a running daemon."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import apsw
import pytest

from glp_client.control import ControlClient
from glp_daemon.reference.entries import BATCH_RECORDS
from glp_schema.control.imports import (
    BEGIN_IMPORT,
    FINISH_IMPORT,
    IMPORT_PIECE,
    BeginParams,
    FinishParams,
    PieceParams,
)
from glp_schema.errors import GlpError
from tests.support.host import succeeded
from tests.support.keeping import close_segment, files_holding
from tests.support.programs import GLP_AUDIT, need
from tests.support.quick_start import PYTHON
from tests.support.reference_trails import chained, sample, save, write_trail
from tests.support.waiting import wait_for

REASON = ("--reason", "Moving over")


def import_trail(lab, path):
    return lab.json("import", "trail", path, *REASON)


def imported(lab):
    return lab.query("SELECT count(*) AS n FROM journal WHERE kind = 'imported'")[0]["n"]


def assert_comes_back(lab, seq, path, folder):
    lab.cli("import", "original", seq, "--output", copy := folder / f"copy-{seq}.jsonl")
    for suffix in ("", ".head"):
        assert Path(f"{copy}{suffix}").read_bytes() == Path(f"{path}{suffix}").read_bytes()


def test_a_record_is_found_by_its_own_person_time_and_reason_and_marked_everywhere(lab, tmp_path):
    withheld = {"arguments": None, "result": None, "arguments_sha256": "a" * 64, "result_sha256": "b" * 64}
    refused = {"status": "denied", "result": None, "error": {"message": "denied by policy"}}
    records = [{"method": "audit/startup", "tool": None}, {"arguments": {"n": 1e16}}, withheld, refused]
    trail = write_trail(tmp_path / "audit.jsonl", records)
    lab.start().host().call("lab__echo", text="live")
    assert import_trail(lab, trail)["added"] == 4

    rows = lab.json("search", "--principal", "olive", "--since", "2026-03-01", "--until", "2026-03-03")
    assert [row["reason"] for row in rows] == ["Reading 2", "Reading 3", "Reading 4"]
    assert (rows[0]["timestamp"], rows[0]["principal_name"]) == ("2026-03-02T08:00:02.000000Z", "Olive Öperator")
    assert lab.cli("search", "--principal", "olive").stdout.count("IMPORTED") == 3
    assert "IMPORTED" in lab.cli("show", rows[0]["seq"]).stdout
    began = lab.json("show", rows[0]["imported"])
    assert (began["principal_id"], began["reason"]) == ("ada", "Moving over")

    query = "SELECT client, role, arguments, result FROM calls ORDER BY seq"
    live, full, hashed, denied = json.loads(
        subprocess.check_output([need("sqlite3"), "-readonly", "-json", lab.journal, query])
    )
    assert live["role"] == "operator"
    assert full == {
        "client": "imported: agent",
        "role": "imported operator",
        "arguments": '{"n":10000000000000000}',
        "result": '{"content":[]}',
    }
    assert json.loads(hashed["arguments"]) == {"withheld": {"sha256": "a" * 64}}
    assert json.loads(denied["result"]) == {"error": "denied by policy"}
    assert {entry["principal"]["proof"] for entry in lab.entries(kind="imported")} == {"imported"}

    lab.cli("verify")
    lab.stop()
    database = apsw.Connection(str(lab.journal))
    database.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
    database.execute(
        "UPDATE bodies SET content = replace(content, 'Reading', 'Writing') WHERE seq = ?", (rows[0]["seq"],)
    )
    database.close()
    assert f"body of entry {rows[0]['seq']} was altered" in lab.cli("verify", lab.journal, status=1).stdout


@pytest.mark.outside_data
@pytest.mark.parametrize("name", ["v040-hash-only", "v040-full-unicode", "v040-float-1e16-rejected"])
def test_the_references_own_trails_come_back_byte_for_byte(shared_lab, tmp_path, name):
    result = import_trail(shared_lab, sample(name))
    assert result["trail"]["sha256"] == hashlib.sha256(sample(name).read_bytes()).hexdigest()
    assert_comes_back(shared_lab, result["trail"]["seq"], sample(name), tmp_path)


def test_line_ends_and_a_byte_order_mark_come_back_too(shared_lab, tmp_path):
    trail = write_trail(
        tmp_path / "a.jsonl", [{"reason": "\x00\x1b[2J"}, {"arguments": {"glp_original": "x" * 600_000}}]
    )
    trail.write_bytes(b"\xef\xbb\xbf" + trail.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert_comes_back(shared_lab, import_trail(shared_lab, trail)["trail"]["seq"], trail, tmp_path)


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_a_credential_is_in_no_view_file_or_export_but_comes_back_in_the_original(lab, tmp_path, is_encrypted):
    lab.config["encryption"] = {"bodies": is_encrypted}
    trail = write_trail(tmp_path / "a.jsonl", [{"arguments": {"password": "invented-pw", "well": "A1"}}])
    result = import_trail(lab.start(), trail)
    seq, keys = result["trail"]["seq"], lab.state_dir / "private/originals"
    for kind in ("json", "text"):
        lab.cli("export", "--format", kind, "--out", lab.folder / f"export.{kind}")
    assert files_holding(lab.folder, "invented-pw") == []
    assert lab.json("search", "--text", "invented-pw") == []
    lab.cli("verify", lab.folder / "export.json")
    assert str(keys) in result["notes"][0]
    assert json.loads(lab.json("show", seq - 1)["arguments"]) == {"password": "***", "well": "A1"}
    assert "invented-pw" not in str(lab.calls())
    assert ('"A1' in str(lab.query("SELECT content FROM bodies"))) != is_encrypted
    assert_comes_back(lab, seq, trail, tmp_path)
    shutil.rmtree(keys)
    assert f"Put {keys} back" in lab.cli("import", "original", seq, "--output", tmp_path / "b", status=1).stderr


def test_a_trail_is_known_extended_and_given_back_across_closed_segments(lab, tmp_path):
    lines = list(chained([{}] * 5))
    short, long = save(tmp_path / "short.jsonl", lines[:3]), save(tmp_path / "long.jsonl", lines)
    first = import_trail(lab.start(), short)
    close_segment(lab)
    again, second = import_trail(lab, short), import_trail(lab, long)
    close_segment(lab)
    assert (again["added"], again["trail"], second["added"]) == (0, first["trail"], 2)
    assert lab.json("import", "list") == [second["trail"]]
    assert len(lab.json("search", "--principal", "olive")) == 5
    assert_comes_back(lab, first["trail"]["seq"], short, tmp_path)
    assert_comes_back(lab, second["trail"]["seq"], long, tmp_path)


def test_records_of_strangers_and_of_odd_hosts_are_imported_as_the_reference_wrote_them(shared_lab, tmp_path):
    stranger = {"principal": {"id": "unauthenticated", "name": None, "role": "system"}, "status": "denied"}
    odd = {"client": {"name": 1, "version": 2.5}, "reason": {"a": 1}, "session_id": 8, "tool": "odd__tool"}
    decision = {
        "method": "glp_approve",
        "tool": "glp_approve",
        "status": "approved",
        "approval": {"meaning": "reviewed"},
    }
    import_trail(shared_lab, write_trail(tmp_path / "a.jsonl", [stranger, odd, decision]))
    first, second, third = shared_lab.json("search")[-3:]
    assert (first["principal_name"], second["client"], second["reason"]) == (
        "unauthenticated",
        "imported: 1",
        '{"a":1}',
    )
    assert (third["status"], third["rule"]) == ("ok", "approval:reviewed")


def test_a_repeated_import_adds_only_what_the_trail_has_gained(shared_lab, tmp_path):
    lines, before = list(chained([{}] * 5)), imported(shared_lab)
    short, long = save(tmp_path / "short.jsonl", lines[:3]), save(tmp_path / "long.jsonl", lines)
    results = [import_trail(shared_lab, path) for path in (short, short, long, short)]
    assert [result["added"] for result in results] == [3, 0, 2, 0]
    assert_comes_back(shared_lab, results[0]["trail"]["seq"], short, tmp_path)
    assert_comes_back(shared_lab, results[2]["trail"]["seq"], long, tmp_path)

    first = json.loads(lines[0])
    del first["entry_hash"]
    fork = write_trail(tmp_path / "fork.jsonl", [first, *[{"reason": "Another story"}] * 6])
    assert "were not these bytes" in shared_lab.cli("import", "trail", fork, *REASON, status=1).stderr
    assert imported(shared_lab) == before + 5


def test_what_cannot_be_imported_is_refused_whole(shared_lab, tmp_path):
    before, trail = imported(shared_lab), write_trail(tmp_path / "audit.jsonl", [{}] * 3)
    odd = write_trail(tmp_path / "odd.jsonl", [{}, {"timestamp": "yesterday"}])

    def refusal(*arguments):
        return shared_lab.cli("import", "trail", *arguments, status=1).stderr

    assert "Line 2 is not a record" in refusal(odd, *REASON)
    assert "reason is needed" in refusal(trail, "--reason", " ")
    assert "role operator may not" in refusal(trail, *REASON, "--role", "operator")
    trail.write_bytes(trail.read_bytes().replace(b"Reading 3", b"Reading 4"))
    assert "Line 3 was altered" in refusal(trail, *REASON)
    assert "Line 3 was altered" in shared_lab.entries(method="glp/import.trail")[-1]["error"]
    Path(f"{trail}.head").unlink()
    assert "is missing" in refusal(trail, *REASON)
    assert imported(shared_lab) == before


def test_an_upload_that_is_too_large_out_of_order_or_incomplete_adds_nothing(shared_lab, tmp_path):
    lines, before = list(chained([{}] * 2)), imported(shared_lab)
    head = Path(f"{save(tmp_path / 'a.jsonl', lines[:1])}.head").read_text()
    with ControlClient(str(shared_lab.socket)) as client:
        with pytest.raises(GlpError, match="Make room"):
            client.call(BEGIN_IMPORT, BeginParams(size=2**50, reason="Moving over"))
        client.call(BEGIN_IMPORT, BeginParams(size=len(b"".join(lines)), reason="Moving over"))
        with pytest.raises(GlpError, match="does not fit"):
            client.call(IMPORT_PIECE, PieceParams(offset=len(lines[0]), data=lines[1]))
        client.call(IMPORT_PIECE, PieceParams(offset=0, data=lines[0]))
        whole = hashlib.sha256(b"".join(lines)).hexdigest()
        with pytest.raises(GlpError, match="did not arrive"):
            client.call(FINISH_IMPORT, FinishParams(file="a", sha256=whole, head_file=head, reason="Moving over"))
    assert imported(shared_lab) == before
    assert not any((shared_lab.state_dir / "private/imports").iterdir())


def test_live_calls_go_on_during_an_import_and_a_killed_one_is_finished_by_the_next(lab, tmp_path):
    trail = write_trail(tmp_path / "audit.jsonl", [{}] * (total := 5 * BATCH_RECORDS))
    host = lab.start(prefix=[*PYTHON, Path(__file__).with_name("stuck_import.py")]).host()
    command = [GLP_AUDIT, "import", "trail", trail, *REASON, "--socket", lab.socket]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL):
        wait_for(lambda: imported(lab))
        assert succeeded(host.call("lab__echo", text="live"))
        lab.kill()
    assert 0 < (kept := imported(lab)) < total

    lab.start().cli("verify")
    assert "Unfinished import" in lab.cli("status").stdout
    assert not (lab.state_dir / "private/imports").exists()
    result = import_trail(lab, trail)
    assert (result["added"], imported(lab)) == (total - kept, total)
    assert [each["is_complete"] for each in lab.json("import", "list")] == [True]
    assert_comes_back(lab, result["trail"]["seq"], trail, tmp_path)
