"""The limits on what leaves: to a host that does not read, a SIEM, a spreadsheet and a page. All run under caps."""

import json
import socket
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from glp_schema.control import evidence as api
from tests.client.console.visitor import Visitor
from tests.daemon.sessions.test_pressure import RawHost, line, pour
from tests.daemon.upstreams.puppet import said
from tests.limits.caps import MIB, cap
from tests.support.host import succeeded, text_of
from tests.support.months import Scribe, local
from tests.support.programs import GLP_AUDIT, ROOT
from tests.support.register import ask, with_register
from tests.support.reports import csv_rows, pdf_text
from tests.support.waiting import PATIENCE_SECONDS, wait_for

WRITE_ROWS = """
import sys, pathlib
from tests.client.reports.test_cells import written
print(written(pathlib.Path(sys.argv[1]), sys.argv[2], ["a"] * int(sys.argv[3]))[1].remarks)
"""


@pytest.mark.parametrize(("kib", "is_whole"), [(1000, True), (1600, False)])  # the socket holds some
def test_a_host_may_leave_1_mib_unread_before_a_shared_upstreams_log_lines_are_dropped(lab, puppets, kib, is_whole):
    puppet = puppets("pool", shared=True)
    with closing(RawHost(lab.start(**cap(300)), "pool")) as deaf:
        deaf.send("tools/call", "open", name="read")
        news = line(method="notifications/message", params={"level": "info", "data": "x" * 10_100})
        pour((call := puppet.next()).process, news, count := kib // 10).join()
        call.reply(said("done"))
        wait_for(lambda: lab.calls()[-1]["status"] == "ok")
        heard = sum(1 for _ in iter(lambda: deaf.read().get("id"), "open"))
    assert 100 <= heard <= count
    assert (heard == count) == is_whole


def test_a_host_may_leave_192_mib_of_a_shared_upstreams_results_unread(lab, puppets, past):
    puppet, count = puppets("pool", shared=True), 191 + 2 * past
    with closing(RawHost(lab.start(**cap(800)), "pool")) as deaf:
        for number in range(count):
            deaf.send("tools/call", number, name="read")
        for call in [puppet.next() for _ in range(count)]:
            call.reply(said("x" * MIB))
        wait_for(lambda: [row["status"] for row in lab.calls()].count("ok") == count)
        if past:
            wait_for(lambda: "was cut off" in lab.log())
            assert len(deaf.lines.read()) < 2 * MIB
        else:
            assert all(len(text_of(deaf.read())) == MIB for _ in range(count))


def test_a_syslog_record_has_up_to_8000_bytes_and_a_longer_entry_goes_in_parts(lab):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(address := str(lab.folder / "log.sock"))
        receiver.settimeout(PATIENCE_SECONDS)
        lab.config["destinations"] = {"siem": {"kind": "syslog", "socket": address}}

        def records_of(escapes, letters):
            reason = "Why " + "é" * escapes + "x" * letters
            assert succeeded(host.call("lab__write_cell", _glp_reason=reason))
            while b'"reason":"Why' not in (record := receiver.recv(65536)):
                pass
            return [record, receiver.recv(65536)] if b" part - " in record else [record]

        host = lab.start(**cap(400)).host()
        for _ in range(10):  # from here on the entries' numbers have two digits
            (small,) = records_of(0, 1)
        escapes, letters = divmod(8000 - len(small), len(r"\u00e9"))
        assert [len(each) for each in records_of(escapes, letters + 1)] == [8000]
        parts = records_of(escapes, letters + 2)
    assert max(map(len, parts)) <= 8000
    whole = json.loads(b"".join(part[part.index(b"|") + 1 : -1] for part in parts))
    assert whole["entry"] == lab.entries(kind="request")[-1]


def test_the_console_shows_20000_characters_of_a_value_and_the_rest_on_request(lab, past):
    assert succeeded(lab.start(**cap(400)).host().call("lab__write_cell", v="§" * (20_000 + past), _glp_reason="Test"))
    command = [GLP_AUDIT, "console", "--socket", lab.socket, "--no-browser", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **cap(400)) as console:
        try:
            visitor, path = Visitor(json.loads(console.stdout.readline())["link"]).enter(), lab.calls()[-1]["seq"]
            cut, whole = (visitor.ask(f"/trail/{path}{query}").text for query in ("", "?whole=1"))
        finally:
            console.terminate()
    assert "§" * 20_000 in cut
    assert "§" * 20_001 not in cut
    assert "§" * (20_000 + past) in whole


def test_a_cell_holds_16000_characters(lab, past):
    text = "😀" * (16_000 + past - len('{"v":""}'))
    assert succeeded(lab.start(**cap(400)).host().call("lab__write_cell", v=text, _glp_reason="Test"))
    lab.cli("export", "--out", file := lab.folder / "all.csv", **cap(400))
    cells = [row["arguments"] for row in csv_rows(file) if row["seq"] == str(lab.calls()[-1]["seq"])]
    assert [len(cell) for cell in cells] == [16_000, 1][: 1 + past]


@pytest.mark.parametrize("kind", ["xlsx", "csv"])
def test_a_sheet_of_a_report_holds_1048576_rows(tmp_path, kind, past):
    command = [sys.executable, "-c", WRITE_ROWS, tmp_path, kind, str(1_048_575 + past)]  # and the header
    remarks = subprocess.check_output(command, cwd=ROOT, text=True, **cap(500, 120)).strip()
    assert (remarks != "[]") == past
    if kind == "xlsx":
        with zipfile.ZipFile(tmp_path / "report.xlsx") as book:
            sheets = sorted(name for name in book.namelist() if name.startswith("xl/worksheets/sheet"))[1:]
            assert [book.read(name).count(b"<row ") for name in sheets] == [1_048_576, 2][: 1 + past]
    else:
        assert (tmp_path / "report.csv").read_bytes().count(b"\n") == 1_048_576 + past


def test_a_printed_review_shows_50_findings_of_a_group(lab, past):
    with closing(Scribe(lab.state_dir)) as scribe:
        scribe.now = local("2026-03-02T03:00")
        for number in range(50 + past):
            scribe.answer(scribe.ask("ada", "lims__write_plate", {"v": number}, f"Weighing of plate {number}"))
    period = ("--since", "2026-03-02", "--until", "2026-03-02")
    lab.start(**cap(400)).cli("review", *period, "--out", file := lab.folder / "review.pdf", **cap(600))
    assert ("more findings of this group" in (text := pdf_text(file))) == past
    assert text.count("Weighing of plate") == 50


def test_the_access_log_gives_up_to_1000_queries(lab):
    host = with_register(lab).start(**cap(400)).host()
    query, log = (next(name for name in host.tools() if name.endswith(end)) for end in ("list_controls", "access_log"))
    assert all(succeeded(host.call(query)) for _ in range(1001))
    page = ask(lab, "ada", api.GET_ACCESS_LOG, limit=1000)
    assert (len(page["rows"]), page["truncated"]) == (1000, True)
    assert "1000" in text_of(refused := host.call(log, limit=1001))
    assert not succeeded(refused)
