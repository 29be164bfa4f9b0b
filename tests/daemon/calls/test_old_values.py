"""The reads around a write, with the shipped mappings and the real servers that they are for."""

import json

import pytest

from glp_client.held_calls import difference_lines
from glp_daemon.calls.call import Call, Nature, NotSent
from glp_daemon.calls.values import read_call
from glp_schema.config.old_values import SHIPPED
from glp_schema.control.payloads import VALUES
from glp_schema.control.trail import ShowParams
from tests.support.approvals import decide, id_in, on_disk, waiting, with_approvals
from tests.support.host import succeeded, text_of
from tests.support.keeping import close_segment
from tests.support.lab import Lab
from tests.support.programs import need
from tests.support.regulated import ADA, PIA
from tests.support.signers import client_of


def with_files(lab):
    (folder := lab.folder / "studies").mkdir()
    lab.config["upstreams"]["fs"] = {"command": need("mcp-server-filesystem"), "args": [str(folder)]}
    lab.config["policy"]["shipped_old_values"] = {"fs": "server-filesystem"}
    return folder


@pytest.fixture(scope="module")
def files():
    with Lab() as lab:
        folder = with_files(lab)
        lab.config["policy"]["deny"] = ["fs__read_*"]
        yield lab.start(), lab.host(), folder


def write_file(host, path, content):
    return host.call("fs__write_file", path=str(path), content=content, _glp_reason="Correction")


def last_write(lab):
    return [call["seq"] for call in lab.calls() if call["reason"]][-1]


def values(lab, seq=None):
    with client_of(lab) as client:
        found = client.call(VALUES, ShowParams(seq=seq or last_write(lab)))
    return tuple(each.text if each.state == "found" else each.state for each in (found.old, found.new))


def test_a_file_that_is_made_edited_and_moved_has_its_old_and_new_value(files):
    lab, host, folder = files
    path = folder / "mass.txt"
    assert succeeded(write_file(host, path, "id 7\nmass 1.10\n"))
    assert values(lab) == ("not_found", "id 7\nmass 1.10\n")
    edits = [{"oldText": "1.10", "newText": "1.15"}]
    assert succeeded(host.call("fs__edit_file", path=str(path), edits=edits, _glp_reason="Typo"))
    assert "  id 7\n- mass 1.10\n+ mass 1.15\n" in lab.cli("show", last_write(lab)).stdout
    assert lab.json("show", last_write(lab))["values"]["old"]["text"] == "id 7\nmass 1.10\n"
    assert succeeded(host.call("fs__move_file", source=str(path), destination=f"{path}.old", _glp_reason="Filing"))
    assert values(lab) == ("not_found", "id 7\nmass 1.15\n")


def test_the_views_count_no_read_of_a_value_as_a_write(files):
    lab, host, folder = files
    assert succeeded(write_file(host, folder / "counted.txt", "1"))
    tools = [row["tool"] for row in lab.query("SELECT tool FROM writes")]
    assert ("fs__write_file" in tools, "fs__read_text_file" in tools) == (True, False)
    assert lab.query("SELECT sum(writes) AS writes FROM per_person_per_day") == [{"writes": len(tools)}]


def test_a_large_old_value_is_kept_whole_and_a_caller_who_may_not_read_it_never_sees_it(files):
    lab, host, folder = files
    (path := folder / "large.txt").write_text(old := "hidden reading\n" * 10_000)
    assert not succeeded(host.call("fs__read_text_file", path=str(path)))
    assert succeeded(write_file(host, path, "new"))
    assert values(lab) == (old, "new")
    assert not any(b"hidden reading" in line for line in host.lines)


def test_any_other_failure_of_the_read_refuses_the_write_without_quoting_it(files):
    lab, host, folder = files
    (folder / "sub").mkdir()
    for path in (folder / "sub", lab.folder / "ENOENT: outside"):
        refusal = text_of(write_file(host, path, "x"))
        assert "old value could not be read" in refusal
        assert "EISDIR" not in refusal
        assert [call["status"] for call in lab.calls()[-2:]] == ["failed", "denied"]
    assert "`path` is missing" in text_of(host.call("fs__write_file", content="x", _glp_reason="Typo"))


def test_two_hosts_that_write_one_file_under_two_spellings_get_an_unbroken_line_of_values(files):
    lab, host, folder = files
    (folder / "race.txt").write_text("start")
    paths, since = {host: f"{folder}/race.txt", lab.host(): f"{folder}/./race.txt"}, lab.entries()[-1]["seq"]
    for each in paths:
        assert succeeded(each.call("fs__list_allowed_directories"))
    sent = [
        (each, each.send_call("fs__write_file", path=path, content=f"{path} {number}", _glp_reason="Race"))
        for number in range(8)
        for each, path in paths.items()
    ]
    assert all(succeeded(each.response(request)) for each, request in sent)
    writes = [call for call in lab.calls() if call["seq"] > since and call["reason"]]
    written = [json.loads(call["arguments"])["content"] for call in writes]
    assert [values(lab, call["seq"]) for call in writes] == list(zip(["start", *written], written, strict=False))


def test_the_approver_sees_the_old_value_and_the_approval_is_void_once_that_changes(lab):
    (path := with_files(lab) / "mass.txt").write_text("mass 1.10")
    host = with_approvals(lab).start().host(uid=ADA)
    approval = id_in(write_file(host, path, "mass 1.15"))
    close_segment(lab)
    assert waiting(lab, "quinn")[0].old_value == "mass 1.10"
    lab.stop()
    host = lab.start().host(uid=ADA)
    assert "Old value\n  | mass 1.10" in lab.cli("approve", approval, uid=PIA).stdout
    path.write_text("mass 2.00")
    assert "refused (old-value-changed)" in text_of(write_file(host, path, "mass 1.15"))
    assert path.read_text() == "mass 2.00"
    approval = id_in(write_file(host, path, "mass 1.15"))
    assert waiting(lab)[0].old_value == "mass 2.00"
    decide(lab, approval)
    assert succeeded(write_file(host, path, "mass 1.15"))
    assert values(lab) == ("mass 2.00", "mass 1.15")


def test_the_values_of_a_hash_only_write_reach_the_approver_and_not_the_disk(lab):
    (path := with_files(lab) / "donor.txt").write_text("confidential before")
    lab.config["bodies"] = {"tools": {"fs__write_file": {"mode": "hash_only"}}}
    host = with_approvals(lab).start().host(uid=ADA)
    approval = id_in(write_file(host, path, "confidential after"))
    assert (waiting(lab)[0].old_value, waiting(lab, "quinn")[0].old_value) == ("confidential before", None)
    decide(lab, approval)
    assert succeeded(write_file(host, path, "confidential after"))
    assert values(lab) == ("withheld", "withheld")
    assert b"confidential" not in on_disk(lab)


def test_a_mapping_cannot_run_a_write_as_its_read(lab):
    lab.config["policy"]["old_values"] = {"lab__write_cell": {"read": "delete_sheet"}}
    assert "counts as a write" in text_of(lab.start().host().call("lab__write_cell", _glp_reason="Typo"))
    assert lab.effects() == []


def test_the_spreadsheet_mapping_keeps_the_cells_that_each_write_changes(lab):
    command = {"command": need("excel-mcp-server"), "args": ["stdio", "--allow-dir", str(lab.folder)]}
    lab.config["upstreams"]["sheets"] = command
    lab.config["policy"]["shipped_old_values"] = {"sheets": "excel-mcp-server"}
    host, book = lab.start().host(), {"path": str(lab.folder / "assay.xlsx"), "_glp_reason": "Correction"}
    assert succeeded(host.call("sheets__create_workbook", **book, sheets=["Data", "Other"]))
    tried = set()

    def change(tool, **arguments):
        tried.add(tool)
        assert succeeded(answer := host.call(f"sheets__{tool}", **book, sheet="Data", **arguments)), answer
        return [json.loads(each)["values"] if each.startswith("{") else each for each in values(lab)]

    rows = [[2, "=B2*2"], [1, "x"]]
    old, new = change("write_range", at="B2", rows=rows)
    assert not any(cell for row in old for cell in row)
    assert new == rows
    assert change("write_range", at="C3", rows=[["y"]]) == [[["x"]], [["y"]]]
    shown = [line.split() for line in lab.cli("show", last_write(lab)).stdout.splitlines()]
    assert ["-", '"x"'] in shown
    assert ["+", '"y"'] in shown
    assert change("sort_range", range="B2:B3", sort_by=[{"column": "B"}], has_header=False) == [[[2], [1]], [[1], [2]]]
    assert change("clear_range", range="C3")[0] == [["y"]]
    old, new = change("delete_rows_or_columns", axis="rows", start=3, count=1)
    assert (len(old), len(new)) == (2, 1)
    assert change("delete_sheet") == [new, "not_found"]
    assert tried == set(SHIPPED["excel-mcp-server"])

    block = {**book, "sheet": "Other", "at": "A1"}
    assert "gave only a part" in text_of(host.call("sheets__write_range", **block, rows=[[1] * 101] * 101))


@pytest.mark.parametrize(
    ("corner", "rows", "cells"),
    [
        ("A1", [[1]], "A1:A1"),
        ("$y$9", [[1], [1, 2, 3]], "Y9:AA10"),
        ("AZ1", [[1, 2]], "AZ1:BA1"),
        ("A1:B2", [[1]], None),
    ],
)
def test_a_block_of_cells_is_worked_out_from_its_corner(corner, rows, cells):
    arguments = {"path": "p", "sheet": "s", "at": corner, "rows": rows}
    write = Call(None, None, "tools/call", Nature.TOOL, "x", "x__write_range", {"arguments": arguments})
    mapping = SHIPPED["excel-mcp-server"]["write_range"]
    if cells is None:
        with pytest.raises(NotSent, match="one cell"):
            read_call(write, mapping, "old")
    else:
        assert read_call(write, mapping, "old").params["arguments"]["range"] == cells


def test_the_difference_of_a_long_file_is_the_changed_line_with_its_number():
    old = [f"row {number}" for number in range(1, 100_001)]
    new = [*old[:49_999], "changed\x1b", *old[50_000:]]
    lines = list(difference_lines("\n".join(old), "\n".join(new)))
    assert lines[0] == "@@ line 49997"
    assert [line for line in lines[1:] if line[0] != " "] == ["- row 50000", "+ changed\\u001b"]
