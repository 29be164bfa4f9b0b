"""The costly limits on files that people bring or take, and on operations. Daemon and command run under caps."""

import json
import os
import random
from contextlib import closing
from pathlib import Path

import pytest
import xlsxwriter

from glp_schema.control.keeping import ERASE, EraseParams
from glp_schema.errors import GlpError
from tests.limits.caps import MIB, cap, padded
from tests.support.host import succeeded, text_of
from tests.support.keeping import as_person, files_holding, with_signers
from tests.support.months import Scribe, local, working_days, write_work
from tests.support.reference_trails import chained, save
from tests.support.register import control, evidence, put, with_register
from tests.support.regulated import UPSTREAM, RegulatedLab

WHY = ("--reason", "For the test")
HEADER = "evidence_id,control_id,kind,collected_at,classification,notes\n"


def import_sheet(lab, content, past):
    put(with_register(lab).start(**cap(1500, 300)), "controls", control("C"))
    (sheet := lab.folder / "sheet.csv").write_bytes(content)
    done = lab.cli("evidence", "import", sheet, *WHY, "--json", status=past, **cap(1500, 120))
    return done.stderr if past else json.loads(done.stdout)["added"]


def test_a_sheet_has_up_to_500000_rows(lab, past):
    rows = "".join(f"E-{number},C,log,2026-01-02,PUBLIC,\n" for number in range(500_000 + past))
    said = import_sheet(lab, (HEADER + rows).encode(), past)
    assert ("500,000 rows" in said) if past else (said == 500_000)


def test_a_sheet_has_up_to_128_mib(lab, past):
    count = 128 * MIB // 8000
    rows = b"".join(padded(b"E-%d,C,log,2026-01-02,PUBLIC,%%b\n" % number, 8000) for number in range(count))
    content = HEADER.encode() + rows + b"last,C,log,2026-01-02,PUBLIC,"
    said = import_sheet(lab, content.ljust(128 * MIB + past, b"x"), past)
    assert ("128 MiB" in said) if past else (said == count + 1)


@pytest.mark.parametrize(("tool", "most"), [("list_controls", 2500), ("list_evidence", 1000)])
def test_a_tools_list_has_up_to_2500_controls_or_1000_other_rows(lab, tool, most, past):
    with_register(lab).start(**cap(400))
    put(lab, "controls", *(control(f"C{number}") for number in range(most + past)))
    put(lab, "evidence", *(evidence(f"E{number}", "C0") for number in range(most + past)))
    host = lab.host()
    (name,) = (each for each in host.tools() if each.endswith(tool))
    page = json.loads(text_of(host.call(name)))
    assert (len(page["rows"]), page["truncated"]) == (most, bool(past))


def test_the_policy_takes_up_to_2000_amendments(lab, past):
    denied = ["lab__delete_*", *(f"lab__tool{number}_*" for number in range(2000 + past))]
    answer = lab.start(**cap(400, 20)).host("--role", "admin").call("glp_update_policy", deny=denied, reason="All")
    assert ("over 2000" in text_of(answer)) if past else succeeded(answer)
    lab.stop()
    assert lab.start(**cap(400, 20)).json("policy")["policy"]["deny"] == (denied[:1] if past else denied)


def test_an_erasure_takes_up_to_1000_bodies(lab):
    host = with_signers(lab, **cap(400)).host()
    assert all(succeeded(host.call("lab__echo", text="donor-4711")) for _ in range(500))
    host.call("lab__delete_sheet", text="kept")
    *seqs, one_more = (call["seq"] for call in lab.calls() if call["method"] == "tools/call")
    with pytest.raises(GlpError, match="1,001 bodies"):
        as_person(lab, "ada", ERASE, EraseParams(seqs=[*seqs, one_more], reason="Request 2027-03"))
    for person in ("ada", "quinn"):
        as_person(lab, person, ERASE, EraseParams(seqs=seqs, reason="Request 2027-03"))
    assert files_holding(lab.state_dir, "donor-4711") == []


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (lambda: b"x" * (64 * MIB - 100), 0),
        (lambda: b"x" * 65 * MIB, 1),
        (lambda: padded(b"[%b0]", 65 * MIB, b"0,"), 1),
        (lambda: b"x" * (65 * MIB + 1), 2),
        (lambda: random.Random(1).randbytes(21 * MIB), 1),
        (lambda: random.Random(1).randbytes(22 * MIB), 2),
    ],
    ids=["the largest result", "65 MiB", "65 MiB of values", "over", "21 MiB compressed", "over when compressed"],
)
def test_a_file_to_match_has_up_to_65_mib_and_21_mib_compressed(lab, content, status):
    assert succeeded(lab.start(**cap(1000)).host().call("lab__big", size=64 * MIB - 100))
    (file := lab.folder / "held").write_bytes(content())
    done = lab.cli("match", lab.calls()[-1]["seq"], file, status=status, **cap(400))
    assert ("too large" in done.stderr) == (status == 2)


def test_a_line_of_a_reference_trail_has_up_to_64_mib(lab, past):
    room = 64 * MIB + past - len(next(chained([{"record_id": "a", "reason": ""}])))
    trail = save(lab.folder / "audit.jsonl", chained([{"record_id": "a", "reason": "x" * room}]))
    done = lab.cli("verify", trail, status=2 * past, **cap(800))
    assert ("64 MiB" in done.stderr + done.stdout) == past
    lab.start(**cap(1000)).cli("import", "trail", trail, *WHY, status=None if past else 0, **cap(800))
    assert len(lab.entries(kind="imported")) == 1 - past


def test_an_export_in_another_layout_verifies_up_to_128_mib(lab, past):
    write_work(lab.state_dir, working_days("2026-03-02", 10), 6800)
    lab.start(**cap(400)).cli("export", "--out", file := lab.folder / "all.json", **cap(400))
    relaid = json.dumps(json.loads(file.read_bytes()), indent=1).encode()
    assert 100 * MIB < len(relaid) <= 128 * MIB
    file.write_bytes(relaid.ljust(128 * MIB + past))
    done = lab.cli("verify", file, status=2 * past, **cap(1500))
    assert ("128 MiB" in done.stderr + done.stdout) == past


@pytest.mark.parametrize("calls", [165, 190])
def test_the_export_tool_gives_the_entries_of_up_to_256_kib(lab, calls):
    write_work(lab.state_dir, working_days("2026-03-02", 1), calls)
    result = json.loads(text_of(lab.start(**cap(400)).host("--role", "qa").call("glp_export_audit")))
    size = Path(result["path"]).stat().st_size
    assert abs(size - 256 * 1024) < 50_000
    assert (size <= 256 * 1024) == bool(result.get("entries")) == (calls == 165)


def test_a_pdf_has_up_to_120000_rows(lab, past):
    write_work(lab.state_dir, working_days("2026-03-02", 1), 120_000 + past)
    options = ("--out", file := lab.folder / "all.pdf", "--until", "2026-03-03")
    done = lab.start(**cap(400, 300)).cli("export", *options, status=past, **cap(1000, 30 if past else 600))
    assert ("120,000 rows" in done.stderr, file.exists()) == (past, not past)


@pytest.mark.parametrize(("calls", "status"), [(1010, 0), (1024, 1)], ids=["under", "over"])
def test_a_pdf_has_up_to_1_gib_of_data(lab, calls, status):
    with closing(Scribe(lab.state_dir)) as scribe:
        scribe.now = local("2026-03-02T08:00")
        for _ in range(calls):
            scribe.answer(scribe.ask("ada", "lims__write_plate", {"v": "0123456789abcdef" * 65_536}, "Plate"))
    options = ("--out", file := lab.folder / "all.pdf", "--until", "2026-03-03")
    done = lab.start(**cap(600, 300)).cli("export", *options, status=status, **cap(1000, 600))
    assert ("1 GiB" in done.stderr, file.exists()) == (status, not status)


def test_a_hosts_file_has_up_to_64_mib(lab, past):
    history = b'{"prompt": "Weigh the samples of plate 7", "at": 1},'
    content = b'{"history": [%b{}], "mcpServers": {"fs": {"command": "server-filesystem"}}}'
    (lab.folder / ".claude.json").write_bytes(padded(content, 64 * MIB + past, history))
    home = {"HOME": str(lab.folder), "PATH": os.environ["PATH"]}
    done = lab.cli("hosts", "list", status=None, env=home, cwd=lab.folder, **cap(1000))
    assert ("64 MiB" if past else "server-filesystem") in done.stdout + done.stderr


def test_doctor_looks_at_200000_files_of_a_folder_and_says_if_there_are_more():
    with RegulatedLab() as lab:
        studies = lab.folder_of(UPSTREAM, "studies")
        lab.config["upstreams"] = {"fs": {"command": "/bin/cat", "writable": [str(studies)]}}
        lab.write_config()
        for number in range(200_000 - 10):
            (studies / str(number)).touch(0o444)
        assert "200,000" not in lab.cli("doctor", "--config", lab.config_file, status=None, uid=0, **cap(300)).stdout
        for number in range(20):
            (studies / f"more-{number}").touch(0o444)
        assert "first 200,000" in lab.cli("doctor", "--config", lab.config_file, status=None, uid=0, **cap(300)).stdout


def test_a_workbook_has_up_to_500000_rows(lab, past):
    with xlsxwriter.Workbook(file := lab.folder / "sheet.xlsx") as book:
        (sheet := book.add_worksheet()).write_row(0, 0, HEADER.strip().split(","))
        for number in range(1, 500_001 + past):
            sheet.write_row(number, 0, [f"E-{number}", "C", "log", 46_000, "PUBLIC", f"Weighing of plate {number}"])
    put(with_register(lab).start(**cap(1500, 300)), "controls", control("C"))
    done = lab.cli("evidence", "import", file, *WHY, "--json", status=past, **cap(1500, 120))
    assert ("500,000 rows" in done.stderr) if past else (json.loads(done.stdout)["added"] == 500_000)


@pytest.mark.parametrize(("stray", "status"), [("ZZ60000", 0), ("ZZ100000", 1)])
def test_a_workbook_may_take_2_gib_to_read(lab, stray, status):
    with xlsxwriter.Workbook(file := lab.folder / "sheet.xlsx") as book:
        (sheet := book.add_worksheet()).write_row(0, 0, HEADER.strip().split(","))
        sheet.write_row(1, 0, ["E", "C", "log", 46_000])
        sheet.write(stray, " ")
    put(with_register(lab).start(**cap(400)), "controls", control("C"))
    assert ("2 GiB" in lab.cli("evidence", "import", file, *WHY, status=status, **cap(4000)).stderr) == status


@pytest.mark.parametrize("what", ["json", "yaml", "aliases", "schemas"])
def test_an_openapi_file_has_up_to_32_mib(lab, what, past):
    copies, shared = 31 + 2 * past, {"$ref": "#/large"}
    operation = {"get": {"parameters": [{"name": "a", "in": "query", "schema": shared}]}}
    paths = {f"/{number}": operation for number in range(copies)}
    (file := lab.folder / "api").write_bytes(
        {
            "json": padded(b'{"openapi": "3.1.0", "x-a": "%b"}', 32 * MIB + past),
            "yaml": padded(b"openapi: 3.1.0\nx-a: %b", 32 * MIB + past),
            "aliases": b"openapi: 3.1.0\nx-a: [&a %b%b]" % (b"x" * MIB, b", *a" * (copies - 1)),
            "schemas": json.dumps({"openapi": "3.1.0", "paths": paths, "large": {"title": "x" * MIB}}).encode(),
        }[what]
    )
    lab.config["upstreams"]["lims"] = {"url": "https://lims.example", "kind": "api", "openapi": str(file)}
    lab.write_config()
    assert ("32 MiB" in lab.cli("config", "check", lab.config_file, status=past, **cap(600)).stderr) == past
