"""Reports of a real daemon's trail and review."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

import openpyxl
import pypdf
import pytest

from glp_client.reports import formats
from glp_client.reports.pdf.lettering import BOLD, REGULAR, drawable, width_of, wrap
from glp_client.reports.writing import write_report
from glp_daemon.review.phrases import PHRASES
from glp_schema.control.review import (
    MAX_FINDINGS,
    NOTE,
    REVIEW,
    SIGN_PERIOD,
    NoteParams,
    PeriodParams,
    ReviewParams,
    SignParams,
)
from glp_schema.control.trail import Filters
from glp_schema.errors import GlpError
from glp_schema.periods import local_time
from tests.support.journals import unguarded, write_journal
from tests.support.lab import Lab
from tests.support.programs import need
from tests.support.reference_trails import write_trail
from tests.support.regulated import ADA, QUINN
from tests.support.reports import JAPANESE, LONG, MARKUP, UMLAUTS, busy_lab, csv_rows, pdf_text
from tests.support.signers import client_of, password_of


@pytest.fixture(scope="module")
def busy():
    with Lab() as lab:
        busy_lab(lab)
        (lab.folder / "out").mkdir()
        (lab.folder / "out").chmod(0o777)
        lab.cli("export", "--format", "pdf", "--out", lab.folder / "out/trail.pdf", uid=QUINN)
        yield lab


@pytest.fixture(scope="module")
def signed_period(busy):
    with client_of(busy, "quinn") as client:
        review = client.call(REVIEW, ReviewParams())
        period = {"since": review.since, "until": review.until}
        refusal, *others = (group.id for group in sorted(review.groups, key=lambda group: group.kind != "refusal"))
        client.call(NOTE, NoteParams(action="flag", comment="Ask Ada about this", groups=[refusal], **period))
        client.call(NOTE, NoteParams(action="close", comment="Seen, with no effect on data", groups=others, **period))
        client.call(SIGN_PERIOD, SignParams(password=password_of("quinn"), **period))
    return PeriodParams(**period)


def report(lab, subject, out, language="en", person="quinn"):
    with client_of(lab, person) as client:
        write_report(client, subject, out, None, language)
    return out


def flowing(path):
    return " ".join(pdf_text(path, "-raw").split())


def test_with_no_filter_the_data_has_every_row_and_reason_of_the_trail(busy):
    rows = [row for row in csv_rows(busy.folder / "out/trail.pdf.csv") if row["part"] in ("", "1")]
    head = int(re.search(r"verified up to entry (\d+)", flowing(busy.folder / "out/trail.pdf"))[1])
    recorded = busy.query("SELECT seq, entry_hash FROM journal WHERE request IS NULL AND seq <= ?", head)
    assert [(int(row["seq"]), row["entry_hash"]) for row in rows] == [tuple(each.values()) for each in recorded]
    assert {UMLAUTS, JAPANESE, MARKUP, "'=1+1"} <= {row["reason"] for row in rows}


def test_a_long_payload_is_whole_in_the_data_and_the_pdf_says_how_much_it_left_out(busy):
    rows = csv_rows(busy.folder / "out/trail.pdf.csv")
    arguments = "".join(row["arguments"].removeprefix("'") for row in rows if row["part"])
    assert json.loads(arguments) == {"text": LONG}
    assert "[69,409 more characters in the data file]" in flowing(busy.folder / "out/trail.pdf")


def test_old_and_new_values_stand_beside_each_write_exactly(busy, tmp_path):
    sheet = openpyxl.load_workbook(report(busy, Filters(tool="cells__set"), tmp_path / "t.xlsx"))["Records"]
    heading, *rows = sheet.values
    values = [(row[heading.index("Old value")], row[heading.index("New value")]) for row in rows]
    assert values == [("(there was none)", "1.10"), ("1.10", "007"), ("007", "-1.5"), ("-1.5", "=1+1"), ("=1+1", "2")]
    assert "Old value: 1.10 New value: 007" in flowing(busy.folder / "out/trail.pdf")


def test_a_signature_stands_with_name_time_and_meaning_beside_the_held_call_and_its_run(busy, tmp_path):
    signed = next(each["detail"] for each in busy.entries(method="signature") if each["detail"]["signer"] == "pia")
    text = f"Pia Müller (pia, approver), {local_time(signed['time'], signed['utc_offset'])}, meaning: approved"
    pdf = report(busy, Filters(tool="cells__set_checked"), tmp_path / "t.pdf")
    rows = csv_rows(Path(f"{pdf}.csv"))
    assert [(row["status"], text in row["signatures"]) for row in rows] == [("pending_approval", True), ("ok", True)]
    assert flowing(pdf).count(f"Electronic signature: {text}") == 2
    assert "Filters Tool = cells__set_checked Extent INCOMPLETE" in flowing(pdf)


def test_the_pdf_prints_any_text_as_text_in_its_own_fonts(busy):
    pdf = busy.folder / "out/trail.pdf"
    for text in (UMLAUTS, JAPANESE, MARKUP, r"invoice \u202efdp.exe \u001b[31m"):
        assert text in flowing(pdf)
    fonts = subprocess.run([need("pdffonts"), pdf], capture_output=True, text=True, check=True).stdout.splitlines()[2:]
    assert {line.split()[-5] for line in fonts} == {"yes"}  # embedded
    assert any("BIZUD" in line for line in fonts)


def test_every_page_is_numbered_and_the_cover_has_the_checkpoint_and_the_data(busy):
    pdf = busy.folder / "out/trail.pdf"
    pages, data = pdf_text(pdf, "-layout").split("\f")[:-1], Path(f"{pdf}.csv").read_bytes()
    numbers = [re.search(r"Page (\d+) of +(\d+)", page).groups() for page in pages]
    assert numbers == [(str(number), str(len(pages))) for number in range(1, len(pages) + 1)]
    assert len(pages) > 2
    roots = [each["detail"]["note"].split("\n")[2] for each in busy.entries(method="checkpoint/signed")]
    assert any(root in pages[0] for root in roots)
    assert hashlib.sha256(data).hexdigest() in pages[0]
    assert pypdf.PdfReader(pdf).attachments["trail.pdf.csv"] == [data]
    assert pdf.stat().st_mode & 0o777 == 0o600


@pytest.mark.long
def test_verapdf_accepts_the_trail_and_the_review_as_pdf_a(busy, signed_period, tmp_path):
    files = busy.folder / "out/trail.pdf", report(busy, signed_period, tmp_path / "Prüfung (試).pdf", "fr")
    said = subprocess.run([need("verapdf"), "--format", "text", "-v", *files], capture_output=True, text=True).stdout
    assert re.findall(r"^(PASS|FAIL) .* (\w+)$", said, re.MULTILINE) == [("PASS", "3b")] * 2, said


@pytest.mark.parametrize(
    ("language", "phrases"), [("de", ["Seite 2 von", "abgelehnt", "INTAKT"]), ("fr", ["Page 2 sur", "refusé", "Motif"])]
)
def test_reports_come_in_german_and_french(busy, tmp_path, language, phrases):
    text = flowing(report(busy, Filters(status="denied"), tmp_path / "t.pdf", language))
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize("name", ["pdf", "csv", "xlsx", "json"])
def test_a_review_shows_its_signature_notes_and_findings_in_every_format(busy, signed_period, name):
    out, period = busy.folder / f"out/review.{name}", ("--since", signed_period.since, "--until", signed_period.until)
    busy.cli("review", *period, "--format", name, "--out", out, uid=QUINN)
    readers = {"pdf": flowing, "xlsx": lambda path: str(list(openpyxl.load_workbook(path)["Records"].values))}
    text = readers.get(name, Path.read_text)(out)
    for phrase in ("Quinn Quality", "reviewed", "Ask Ada about this", "lab__delete_sheet", "Tidy up the workbook"):
        assert phrase in text


@pytest.mark.parametrize(
    ("language", "phrases"),
    [
        ("de", ["Die Regeln des Labors erlauben diesen Aufruf nicht. Meldung im Wortlaut: The lab's", "Mo, Di, Mi"]),
        ("fr", ["n’autorisent pas cet appel. Message d’origine : The lab's", "modèle de langage"]),
    ],
)
def test_findings_are_in_the_reports_language_and_recorded_messages_are_named_as_such(
    busy, signed_period, tmp_path, language, phrases
):
    pdf = report(busy, signed_period, tmp_path / "r.pdf", language)
    text, data = flowing(pdf), Path(f"{pdf}.csv").read_text()
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert [english for english in PHRASES.values() if english in text + data] == []


@pytest.mark.long
def test_a_report_holds_every_finding_of_a_large_group_and_costs_one_review(lab, tmp_path):
    lab.config["review"] = {"min_reason_letters": 50}  # so that each call has a thin reason
    write_journal(lab.state_dir, calls=MAX_FINDINGS + 1)
    file = report(lab.start(), PeriodParams(), tmp_path / "r.json", person=None)
    groups = json.loads(file.read_text())["review"]["groups"]
    assert max(group["count"] for group in groups) > MAX_FINDINGS
    assert [len({each["seq"] for each in group["findings"]}) for group in groups] == [each["count"] for each in groups]
    assert len(lab.entries(method="glp/review")) == 1


def test_the_filters_are_those_of_search(busy, tmp_path):
    rows = csv_rows(report(busy, Filters(text="workbook"), tmp_path / "t.csv"))
    assert [row["tool"] for row in rows] == ["lab__delete_sheet"]
    assert "Records None." in flowing(report(busy, Filters(until="2001-01-01"), tmp_path / "none.pdf"))


def test_a_filtered_csv_says_so_in_its_first_row_and_a_whole_one_does_not(busy, tmp_path):
    whole = csv_rows(report(busy, Filters(), tmp_path / "whole.csv"))
    assert {row["extent"] for row in whole} == {""}
    report(busy, Filters(tool="cells__set"), tmp_path / "t.pdf")
    for file in (report(busy, Filters(tool="cells__set"), tmp_path / "t.csv"), tmp_path / "t.pdf.csv"):
        first, *others = csv_rows(file)
        assert first["extent"] == "INCOMPLETE: only a part of the trail. Filters: Tool = cells__set"
        assert [first | {"extent": ""}, *others] == [row for row in whole if row["tool"] == "cells__set"]


def test_too_many_rows_for_a_pdf_are_refused_before_anything_leaves(busy, tmp_path, monkeypatch):
    monkeypatch.setitem(formats.pdf.keywords, "max_rows", 5)
    begun = len(busy.entries(method="export/begun"))
    with pytest.raises(GlpError, match=r"More than 5 rows.*--since"):
        report(busy, Filters(), tmp_path / "t.pdf")
    assert (list(tmp_path.iterdir()), len(busy.entries(method="export/begun"))) == ([], begun)
    assert report(busy, Filters(tool="cells__set"), tmp_path / "five.pdf").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "x.xls"], "Add --format"),
        (["--out", "x", "--format", "xslx"], "xlsx`?"),
        (["--out", "x.pdf", "--format", "csv"], "Name it x.csv"),
        (["--out", "x.pdf", "--language", "it"], "en, de, fr"),
        (["--out", "x.csv", "--since", "01/02/2027"], "ambiguous"),
        (["--out", "missing/x.csv"], "cannot be written"),
        (["--out", "trail.pdf.csv"], "exists already"),
    ],
)
def test_a_bad_request_names_its_cause_and_leaves_no_file(busy, words, message):
    before = set((folder := busy.folder / "out").iterdir())
    done = busy.cli("export", *words, uid=QUINN, cwd=folder, status=None)
    assert done.returncode
    assert message in done.stderr
    assert set(folder.iterdir()) == before


def test_an_operator_may_not_export(busy):
    assert busy.cli("export", "--out", busy.folder / "out/ada.csv", uid=ADA, status=None).returncode
    assert not (busy.folder / "out/ada.csv").exists()


def test_of_long_values_the_pdf_prints_the_lines_that_differ(busy, tmp_path):
    host, old = busy.host("--study", "S-007", uid=ADA), "".join(f"A{number},{number}.10\n" for number in range(5000))
    for value in (old, old.replace("A4321,4321.10", "A4321,4321.15")):
        host.call("cells__set_plate", cell="plate", value=value, _glp_reason="Plate read again")
    pdf = report(busy, Filters(tool="cells__set_plate"), tmp_path / "t.pdf")
    assert re.search(r"Line 4322 .*- A4321,4321.10 .*\+ A4321,4321.15", flowing(pdf))  # a page may end between them
    assert "Study: S-007" in flowing(pdf)
    assert len(pypdf.PdfReader(pdf).pages) <= 4


def test_imported_rows_are_marked_and_closed_segments_are_included(lab, tmp_path):
    lab.start().host().call("lab__echo", text="own \ud800")
    lab.cli("import", "trail", write_trail(lab.folder / "old.jsonl", [{}]), "--reason", "Moving over")
    lab.cli("segment", "close", "--reason", "Year end")
    pdf = report(lab, Filters(method="tools/call"), tmp_path / "t.pdf", person=None)
    rows = csv_rows(Path(f"{pdf}.csv"))
    assert [(row["tool"], row["imported"][:8]) for row in rows] == [("lab__echo", ""), ("old__write", "IMPORTED")]
    assert flowing(pdf).count("IMPORTED") == 1


def test_a_trail_that_was_altered_gives_no_report(lab, tmp_path):
    lab.start().host().call("lab__write_cell", cell="A1", value="1.10", _glp_reason="First weighing")
    with unguarded(lab.journal) as database:
        database.execute("UPDATE bodies SET content = replace(content, '1.10', '1.15')")
    for name in ("csv", "pdf"):
        assert "not intact" in lab.cli("export", "--out", tmp_path / f"t.{name}", status=None).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("text", ["word " * 90, "x" * 500, JAPANESE * 30, "a\n\nSignature: b", "שלום 😀 한\u200b", ""])
def test_wrapping_loses_nothing_and_stays_inside_its_column(text):
    lines = list(wrap("Reason: ", text, 120, 8, hang="~"))
    assert "".join(line.bold + line.plain.removeprefix("~") for line in lines) == "Reason: " + drawable(text).replace(
        "\n", ""
    )
    assert all(line.plain.startswith("~") for line in lines[1:])
    assert all(width_of(line.bold, BOLD, 8) + width_of(line.plain.rstrip(), REGULAR, 8) <= 120 for line in lines)
