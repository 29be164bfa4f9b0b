"""A report names what the trail has lost."""

import shutil

import openpyxl
import pytest

from glp_client.reports.writing import write_report
from glp_schema.control.review import PeriodParams
from glp_schema.control.trail import Filters
from tests.support.journals import unguarded
from tests.support.lab import Lab
from tests.support.reports import csv_rows
from tests.support.signers import client_of


def report(lab, subject, out):
    with client_of(lab) as client:
        write_report(client, subject, out)
    return out


def restore(lab, *more):
    lab.cli("restore", lab.folder / "backup", "--config", lab.config_file, "--reason", "The disk failed", *more)


@pytest.fixture(scope="module")
def mishaps():
    """Segment 2 begins with a restore that lost entries, and is then broken."""
    with Lab() as lab:
        lab.start().cli("backup", "--out", lab.folder / "backup")
        lab.stop()
        restore(lab)
        [start] = lab.entries(method="segment/start")
        lab.start().stop()
        with unguarded(lab.journal) as database:
            database.execute("DELETE FROM journal WHERE seq = ?", (start["seq"] + 1,))
        lab.cli("segment", "close", "--config", lab.config_file, "--reason", "Going on", "--ticket", "INC-1")
        lost = f"Entries {start['detail']['previous_head']['seq'] + 1} to {start['seq'] - 1} are recorded as LOST."
        yield lab.start(), ["Segment 2 is recorded as BROKEN", lost, f"Entry {start['seq']} records a restore"]


@pytest.mark.parametrize("subject", [Filters(), Filters(tool="unused"), PeriodParams()], ids=["all", "none", "review"])
def test_a_csv_names_the_loss_that_a_broken_segment_records(mishaps, tmp_path, subject):
    lab, gaps = mishaps
    text = report(lab, subject, tmp_path / "t.csv").read_text()
    assert [gap for gap in gaps if gap not in text] == []


def test_a_reviews_cover_names_each_gap_once_in_one_row(mishaps, tmp_path):
    lab, gaps = mishaps
    cover = openpyxl.load_workbook(report(lab, PeriodParams(), tmp_path / "r.xlsx"))["Cover"].values
    [text] = [text for label, text in cover if label == "Gaps in the trail"]
    assert [line.startswith(gap) for line, gap in zip(text.splitlines(), gaps, strict=True)] == [True] * 3


def test_a_trail_restored_onto_an_empty_disk_is_not_called_whole(lab, tmp_path):
    lab.start().cli("backup", "--out", lab.folder / "backup")
    lab.stop()
    key = shutil.copy(lab.state_dir / "private/recovery.key", lab.folder)
    shutil.rmtree(lab.state_dir)
    restore(lab, "--recovery-key", key)
    extent = csv_rows(report(lab.start(), Filters(), tmp_path / "t.csv"))[0]["extent"]
    assert extent.startswith("INCOMPLETE")
    assert extent.endswith("Whatever was recorded after that is LOST.")
    assert not lab.json("export", "--out", tmp_path / "t.json")["manifest"]["complete"]
    assert "INCOMPLETE" in lab.cli("backup", "--out", tmp_path / "backup").stdout
