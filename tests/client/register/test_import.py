import hashlib
import re
import zipfile
from datetime import date

import openpyxl
import pytest
from openpyxl.chart import BarChart

from glp_client.register.days import read_day
from glp_client.register.frameworks import shipped_controls
from glp_client.register.grids import read_grid
from glp_client.register.sheets import read_sheet
from glp_daemon.evidence.collecting import KINDS
from glp_schema.control import evidence as api
from glp_schema.errors import GlpError
from tests.faults.damage import with_part
from tests.support.lab import Lab
from tests.support.register import ask, control, put, with_register

HEADER = "evidence_id,control_id,kind,collected_at,valid_until,classification,notes\n"
CLEAN = HEADER + "E-1,C.1,report,2026-03-04,2026-12-31,INTERNAL,Größe\nE-2,C.1,log,2026-01-02,,,\n"
WHY = ("--reason", "For the test")


def rows_of(path, text=None, **how):
    if text is not None:
        path.write_text(text, newline="")
    return [row | {"row": 0} for row in read_sheet(read_grid(path), **how).rows]


@pytest.fixture(scope="module")
def running():
    with Lab() as lab:
        put(with_register(lab).start(), "controls", control("C.1"))
        yield lab


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "Evidence, first quarter\n\n" + CLEAN.replace(",", "\t").replace("\nE-2", "\n\t\t\n\nE-2"),
        CLEAN.replace("control_id", " Control ID")
        .replace("valid_until", "VALID-UNTIL")
        .replace("INTERNAL", "internal"),
        CLEAN.replace("2026-03-04", "04/03/2026").replace("2026-12-31", "31/12/2026"),
        CLEAN.replace("2026-03-04", "3/4/2026").replace("2026-12-31", "12/31/26"),
        CLEAN.replace("2026-03-04", "4.3.2026").replace("2026-12-31", "12/31/2026"),
        CLEAN.replace("E-2", "\ufeffE-2\u200b"),
    ],
)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    assert rows_of(tmp_path / "saved.csv", saved) == rows_of(tmp_path / "clean.csv", CLEAN)


def test_a_workbook_reads_like_the_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Evidence")
    for row in (["Evidence"], [], HEADER.strip().split(",")):
        sheet.append(row)
    sheet.append(["E-1", "C.1", "report", date(2026, 3, 4), 46387, "Internal", "Größe"])
    sheet.append(["E-2", None, "log", "2 Jan 2026"])
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "book.xlsx")
    assert rows_of(tmp_path / "book.xlsx") == rows_of(tmp_path / "clean.csv", CLEAN)


@pytest.mark.parametrize("cell", ["#REF!", "#N/A", "=D2+365"])
def test_a_failed_or_uncalculated_formula_does_not_make_evidence_valid_for_ever(tmp_path, cell):
    book = openpyxl.Workbook()
    book.active.append(HEADER.strip().split(","))
    book.active.append(["E-1", "C.1", "report", date(2026, 3, 4), cell])
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(GlpError, match=re.escape(f"Row 2, column valid_until: `{cell}` is not a day")):
        rows_of(tmp_path / "book.xlsx")


def book_with(cells):
    book = openpyxl.Workbook()
    book.active.append(HEADER.strip().split(","))
    book.active.append(["E-1", "C.1", "report", "2026-03-04"])
    for place, value in cells.items():
        book.active[place] = value
    return book


def test_an_uncalculated_formula_is_seen_behind_a_sheet_that_is_a_chart(tmp_path):
    (book := book_with({"E2": "=D2+365"})).create_chartsheet("Chart", 0).add_chart(BarChart())
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(GlpError, match="`=D2\\+365` is not a day"):
        rows_of(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("cell", "is_calculated"),
    [
        (b'<c s="0" r="E2">\n <f>D2</f>\n</c>', False),
        (b'<c><f t="shared" si="0"/><v/></c>', False),
        (b'<c r="E2" t="str"><f>D2</f></c>', False),
        (b'<c r="E2" t="str"><f>""</f><v></v></c>', True),
    ],
)
def test_a_formula_is_empty_only_if_it_was_calculated_to_be(tmp_path, cell, is_calculated):
    book_with({"E2": "=D2"}).save(file := tmp_path / "book.xlsx")
    xml = zipfile.Path(file, part := "xl/worksheets/sheet1.xml").read_bytes()
    file.write_bytes(with_part(file.read_bytes(), part, re.sub(rb'<c r="E2".*?</c>', cell, xml)))
    assert [row[4].startswith("=") for _, row in read_grid(file).rows] == [not is_calculated]


@pytest.mark.parametrize("cells", [{"XFD1048576": " "}, {"ZZ100000": " "}, {"E2": -1e300}], ids=str)
def test_a_workbook_that_the_library_cannot_hold_is_refused_with_a_remedy(tmp_path, cells):
    (book := book_with(cells)).active["E2"].number_format = "[h]:mm"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(GlpError, match="Delete stray cells"):
        rows_of(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    "text", ["4.3.2026", "2026/3/4", "20260304", "04-Mar-26", "March 4th, 2026", "4. März 2026", "2026-03-04T08:00:00Z"]
)
def test_a_day_can_be_spelt_in_many_ways(text):
    assert read_day(text) == date(2026, 3, 4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2026-01-02", "01/02/2026", "Row 3, column collected_at: `01/02/2026` is ambiguous"),
        ("2026-01-02,,", "2026-01-02,,secret", "Row 3, column classification: `secret` is not a known value"),
        ("2026-01-02,", "2026-01-02,2025-01-01", "Row 3, column valid_until: it lies before"),
        ("2026-01-02", "2026-02-30", "Row 3, column collected_at: `2026-02-30` is not a day"),
        ("E-2,C.1", "E-2,C.7", "Row 3, column control_id: there is no control `C.7`"),
        ("E-2", "e-1", "Row 3, column evidence_id: `e-1` also stands in row 2"),
        ("Größe", '"Größe', "Row 2 cannot be read"),
        ("Größe", "Größe, Breite", "Row 2 has more cells"),
        ("valid_until", "valid_untill", "Did you mean `valid_until`"),
        ("valid_until", "End date", "Did you mean `valid_until`"),
    ],
)
def test_a_mistake_stops_the_import_names_its_place_and_changes_nothing(running, old, new, message):
    before = running.entries(method="register/change")
    (file := running.folder / "bad.csv").write_text(CLEAN.replace(old, new))
    assert message in running.cli("evidence", "import", file, *WHY, status=1).stderr
    assert running.entries(method="register/change") == before


def test_an_import_can_be_tried_and_repeated_and_a_row_with_no_classification_is_restricted(running):
    more = "".join(f"M-{number},C.1,many,2026-01-02,,PUBLIC,\n" for number in range(2500))
    (file := running.folder / "good.csv").write_text(CLEAN + more)

    def counts(*options):
        written = running.json("evidence", "import", file, *WHY, *options)
        return written["added"], written["changed"], written["unchanged"]

    assert [counts("--dry-run"), counts(), counts()] == [(2502, 0, 0), (2502, 0, 0), (0, 0, 2502)]
    assert ask(running, "ada", api.LIST_EVIDENCE, kind="log")["rows"][0]["classification"] == "RESTRICTED"
    assert ask(running, "ada", api.LIST_EVIDENCE, kind="many")["truncated"]
    assert len({row["evidence_id"] for row in running.json("evidence", "list", "--kind", "many")}) == 2500


def test_added_evidence_keeps_the_hash_of_its_file_and_each_question_is_a_command(running):
    (file := running.folder / "report.pdf").write_bytes(b"invented")
    running.cli("evidence", "add", "C.1", "--kind", "filed", "--file", file, *WHY)
    assert hashlib.sha256(b"invented").hexdigest() in running.cli("evidence", "list", "--kind", "filed").stdout
    said = {
        "whoami": "RESTRICTED",
        "controls": "C.1",
        "control c.1": "SOC 2",
        "coverage": "1 of the 1",
        "gaps --as-of 2001-01-01": "C.1",
        "findings --json": "[]",
        "access-log --limit 1": "list_findings",
    }
    for command, words in said.items():
        assert words in running.cli("evidence", *command.split()).stdout
    assert running.json("evidence", "control", "C.404") is None


def test_the_shipped_lists_are_whole_and_hold_each_control_that_evidence_collects_for():
    assert [len(shipped_controls(name)) for name in ("SOC 2", "iso27001", "part11", "Annex 11")] == [61, 93, 25, 17]
    shipped = {each["control_id"] for each in shipped_controls("all")}
    assert {name for kind in KINDS for name in kind.controls} <= shipped
    with pytest.raises(GlpError, match="Did you mean `soc2`"):
        shipped_controls("soc3")


def test_in_the_demo_a_control_is_a_gap_for_the_analyst_and_covered_for_the_lead(lab):
    said = lab.cli("demo", "evidence", env={"TMPDIR": str(lab.folder)}).stdout
    gaps = dict(re.findall(r"(?m)^(.+) \(invented\):.*\n.*\n.*lack evidence\?  (.*)", said))
    assert gaps == {
        "Reporting bot": "CC6.1",
        "Analyst": "CC6.2, CC9.2",
        "Outside auditor": "CC9.2",
        "Security lead": "CC9.2",
    }
