import json
import os
import re
import shutil
import signal

import pytest

from glp_daemon.keeping.bag import FILE_LIST, MANIFEST, SIGNATURE
from glp_daemon.keeping.check import verify_package
from tests.support.approvals import decide, id_in, with_approvals
from tests.support.host import succeeded, text_of
from tests.support.journals import unguarded
from tests.support.keeping import WHY, close_segment, write
from tests.support.lab import Lab
from tests.support.programs import need
from tests.support.reference_trails import write_trail
from tests.support.regulated import ADA

ODD = 'Größe "neu"\n\u2028\x1b[2J'
DEEP = b'"deep":' + b"[" * 200_000 + b"]" * 200_000 + b","


@pytest.fixture(scope="module")
def running():
    with Lab() as lab:
        host = lab.start().host()
        write(lab, host, ODD)
        host.call("lab__delete_sheet", **WHY)
        close_segment(lab)
        write(lab, host, "7.11")
        lab.cli("export", "--format", "json", "--out", lab.folder / "trail.json")
        yield lab


def test_with_no_filter_an_export_is_the_whole_trail_and_verifies_under_the_labs_key(running):
    file = running.folder / "trail.json"
    export = json.loads(file.read_bytes())
    entries = [each["entry"] for each in export["entries"]]
    assert export["complete"] is export["manifest"]["complete"] is True
    assert [entry["seq"] for entry in entries] == list(range(1, export["manifest"]["head"]["seq"] + 1))
    request = next(each for each in export["entries"] if each["entry"]["kind"] == "request")
    assert (request["entry"]["reason"], json.loads(request["body"])["arguments"]["value"]) == (WHY["_glp_reason"], ODD)
    assert "from outside" in running.cli("verify", file, "--key", running.cli("key").stdout.strip()).stdout
    assert file.stat().st_mode & 0o077 == 0


def test_a_filtered_export_holds_the_matching_calls_with_their_outcomes_and_is_marked_incomplete(running, tmp_path):
    running.cli("export", "--out", tmp_path / "part.json", "--tool", "lab__write_cell")
    export = json.loads((tmp_path / "part.json").read_bytes())
    assert [each["entry"]["kind"] for each in export["entries"]] == ["request", "outcome"] * 2
    assert (export["complete"], export["filters"]) == (False, {"tool": "lab__write_cell"})
    assert "INCOMPLETE" in running.cli("verify", tmp_path / "part.json").stdout


def relaid(text):
    return json.dumps(json.loads(text), indent=2, sort_keys=True).encode()


def backwards(text):
    return json.dumps(json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs)))).encode()


@pytest.mark.parametrize("filters", [(), ("--tool", "lab__write_cell", "--status", "ok"), ("--tool", "none")])
def test_an_export_that_a_json_program_has_laid_out_anew_still_verifies(running, tmp_path, filters):
    running.cli("export", "--out", file := tmp_path / "trail.json", *filters)
    text, original = file.read_bytes(), verify_package(file)
    for saved in (relaid(text), backwards(text), text.decode().encode("utf-16"), text.replace(b"\n", b"")):
        file.write_bytes(saved)
        assert (verify_package(file), original.ok) == (original, True)


def test_a_whole_export_is_held_against_a_saved_checkpoint(lab, running, tmp_path):
    def checkpoint(of, name):
        (tmp_path / name).write_text(of.cli("checkpoint").stdout)
        return tmp_path / name

    def verify(file, saved, status):
        done = lab.cli("verify", tmp_path / file, "--checkpoint", saved, status=status)
        return done.stdout + done.stderr

    write(lab, lab.start().host(), "7.10")
    lab.stop()
    shutil.copytree(lab.state_dir, tmp_path / "fork")
    saved = checkpoint(lab.start(), "saved")
    lab.cli("export", "--out", tmp_path / "whole")
    lab.cli("export", "--out", tmp_path / "part", "--tool", "lab__write_cell")
    assert f"Unchanged up to entry {saved.read_text().split()[1]} " in verify("whole", saved, 0)
    assert "whole trail" in verify("part", saved, 2)
    assert "older than it" in verify("whole", checkpoint(lab, "later"), 1)
    assert "does not vouch" in verify("whole", checkpoint(running, "foreign"), 1)
    lab.stop()
    lab.config["state_dir"] = str(tmp_path / "fork")
    lab.start().cli("checkpoint")
    lab.cli("export", "--out", tmp_path / "rewritten")
    assert "were rewritten" in verify("rewritten", saved, 1)


def without_line(text, number):
    return b"".join(line for index, line in enumerate(text.splitlines(True)) if index != number)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut"),
        (lambda text: text[:-20], "cut"),
        (lambda text: text.replace(b"morning", b"evening", 1), "was altered"),
        (lambda text: text.replace(b"7.11", b"7.12"), "body of entry"),
        (lambda text: text.replace(b'"complete":true', b'"complete":false', 1), "export was altered"),
        (lambda text: text.replace(b'"kind":"export","format"', b'"kind":"backup","format"'), "manifest was altered"),
        (lambda text: without_line(text, 3), "export was altered"),
        (lambda text: text[:12], "cut"),
        (lambda text: text.replace(b'{"entry":{', b'{"entry":{' + DEEP, 1), "cut or altered"),
        (lambda text: text.replace(b'"manifest":{', b'"manifest":{' + DEEP), "does not end in its manifest"),
        (lambda text: relaid(text)[:-20], "cut"),
        (lambda text: relaid(text).replace(b"morning", b"evening", 1), "was altered"),
        (lambda text: relaid(text).replace(b'"salt":', b'"note": "added", "salt":', 1), "export was altered"),
        (lambda text: relaid(text).replace(b'"made_at":', b'"note": "added", "made_at":'), "manifest was altered"),
        (lambda text: relaid(text).replace(b'"reason":', b'"reason": "added", "reason":', 1), "stands twice"),
        (lambda text: relaid(text).replace(b'"complete": true', b'"complete": 1', 1), "export was altered"),
    ],
)
def test_a_cut_or_altered_export_fails_with_its_cause(running, tmp_path, change, cause):
    (file := tmp_path / "trail.json").write_bytes(change((running.folder / "trail.json").read_bytes()))
    verdict = verify_package(file)
    assert not verdict.ok
    assert cause in " ".join(problem.message for problem in verdict.problems)


def test_a_manifest_that_is_nested_too_deeply_is_damage(tmp_path):
    for name in (MANIFEST, SIGNATURE, FILE_LIST):
        (tmp_path / name).write_bytes(b"{" + DEEP)
    assert "The manifest is cut or altered" in verify_package(tmp_path).problems[0].message


def test_line_ends_and_a_byte_order_mark_change_nothing(running, tmp_path):
    text = (running.folder / "trail.json").read_bytes()
    (file := tmp_path / "mailed.json").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n")
    assert verify_package(file).ok


def test_the_tool_takes_the_references_arguments_and_writes_only_new_files_inside_its_folder(running, tmp_path):
    qa, folder = running.host("--role", "qa"), running.state_dir / "exports"
    result = qa.call("glp_export_audit", status="denied")["result"]["structuredContent"]
    assert ([each["entry"]["tool"] for each in result["entries"]], result["complete"]) == (["lab__delete_sheet"], False)
    assert succeeded(qa.call("glp_export_audit", path="2027/all.txt", format="text"))
    assert verify_package(folder / "2027/all.txt").ok
    assert "\x1b" not in (folder / "2027/all.txt").read_text()
    (folder / "link").symlink_to(tmp_path)
    for path in ("../journal.head", str(tmp_path / "x.json"), "link/x.json", "", "a\0b"):
        assert "not a file inside the export folder" in text_of(qa.call("glp_export_audit", path=path))
    assert "exists already" in text_of(qa.call("glp_export_audit", path="2027/all.txt"))
    assert list(tmp_path.iterdir()) == []


def test_the_tools_export_is_on_disk_with_the_folders_that_lead_to_it(lab):
    lab.start(prefix=[need("strace"), "-f", "-o", trace := lab.folder / "trace", "-y", "-e", "trace=fsync"])
    try:
        assert succeeded(lab.host("--role", "qa").call("glp_export_audit", path="2027/all.json"))
    finally:
        os.kill(lab.json("status")["pid"], signal.SIGTERM)
        lab.daemon.wait()
    synced = re.findall(r"/exports([^>]*)>", trace.read_text())
    assert synced == ["/2027/all.json", "/2027", ""]


def test_a_wrong_command_leaves_no_file_and_replaces_none(running, tmp_path):
    assert "Did you mean `json`" in running.cli("export", "--format", "jsn", "--out", tmp_path / "a", status=1).stderr
    assert "exists already" in running.cli("export", "--out", running.folder / "trail.json", status=1).stderr
    running.cli("export", "--role", "operator", "--out", tmp_path / "a", status=1)
    assert list(tmp_path.iterdir()) == []


def test_a_broken_chain_refuses_export_and_archive_and_another_labs_export_is_foreign(lab, running, tmp_path):
    seq = write(lab, lab.start().host(), "7.10")
    foreign = verify_package(running.folder / "trail.json", lab.cli("key").stdout)
    assert "not by" in foreign.problems[0].message
    lab.stop()
    with unguarded(lab.journal) as database:
        database.execute("DELETE FROM bodies WHERE seq = ?", (seq,))
    lab.start()
    for command in (["export"], ["archive", "create"]):
        assert f"body of entry {seq} is missing" in lab.cli(*command, "--out", tmp_path / "x", status=1).stderr
    assert list(tmp_path.iterdir()) == []
    assert "NOT INTACT" in lab.cli("backup", "--out", tmp_path / "x", status=1).stderr
    assert (tmp_path / "x/data/journal.db").exists()


def test_a_text_export_tells_a_rejection_and_dates_an_imported_record_as_a_search_does(lab):
    held = with_approvals(lab).start().host(uid=ADA).call("lab__write_cell", **WHY)
    decide(lab, id_in(held), "rejected", comment="Wrong sheet")
    lab.cli("import", "trail", write_trail(lab.folder / "old.jsonl", [{}]), "--reason", "Moving over")
    call, imported = lab.json("search")
    lab.cli("export", "--format", "text", "--out", file := lab.folder / "trail.txt")
    assert f"\n{imported['seq']} {imported['timestamp']} imported " in file.read_text()
    assert re.search(f'"glp/approve" .* parent={call["seq"]} detail=.*rejected', file.read_text())
