"""A spreadsheet program takes ids such as 007 and 1.10 for numbers."""

import openpyxl
import pytest

from glp_client.register.grids import read_grid
from glp_client.register.sheets import read_sheet
from glp_schema.errors import GlpError
from tests.support.lab import Lab
from tests.support.register import control, evidence, finding, put, with_register


@pytest.fixture(scope="module")
def running():
    with Lab() as lab:
        with_register(lab).start()
        put(lab, "controls", *map(control, ("1.1", "1.10", "11.30", "2.0", "4.1", "5.10")), control("09", "hr"))
        put(lab, "evidence", evidence("007", "1.10"), evidence("8", "1.10"))
        put(lab, "findings", finding("010", "1.10"))
        yield lab


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        ("controls", control("11.3"), "control_id: `11.3` may be `11.30`"),
        ("controls", control("2"), "control_id: `2` may be `2.0`"),
        ("evidence", evidence("7", "1.10"), "evidence_id: `7` may be `007`"),
        ("evidence", evidence("008", "1.10"), "evidence_id: `008` may be `8`"),
        ("findings", finding("10", "1.10"), "finding_id: `10` may be `010`"),
        ("evidence", evidence("007", "1.1"), "control_id: `1.1` may be `1.10`"),
    ],
)
def test_an_id_that_has_lost_its_zeros_neither_doubles_a_row_nor_moves_it(running, table, row, message):
    before = running.entries(method="register/change")
    with pytest.raises(GlpError, match=f"Row 2, column {message}"):
        put(running, table, row | {"row": 2})
    assert running.entries(method="register/change") == before


def test_ids_that_are_meant_to_differ_in_their_zeros_can_be_written(running):
    assert put(running, "controls", control("5.1"), control("5.10"), control("4.10")).added == 2
    assert put(running, "findings", finding("010", "1.1@lab/PUBLIC")).changed == 1
    assert put(running, "controls", control("9"), person="clerk").added == 1  # a refusal would tell of `09`


def id_in_a_workbook(folder, value, number_format):
    book = openpyxl.Workbook()
    book.active.append(["control_id", "framework", "business_unit"])
    book.active.append([value, "SOC 2", "lab"])
    book.active["A2"].number_format = number_format
    book.save(folder / "book.xlsx")
    return read_sheet(read_grid(folder / "book.xlsx")).rows[0]["control_id"]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (1.125, "0.00", "1.125"),
        (7, '"EV-"0000', "EV-0007"),
        (7, r"\E\-00", "E-07"),
        (7, "General", "7"),
        ("7", "000", "7"),
    ],
)
def test_a_number_in_a_workbook_has_the_zeros_that_its_cell_shows(tmp_path, value, number_format, shown):
    assert id_in_a_workbook(tmp_path, value, number_format) == shown


@pytest.mark.parametrize("value", ["1.23457E+19", "1,23457E+11", 12345678901234500000.0])
def test_a_long_id_that_was_rounded_is_refused(tmp_path, value):
    with pytest.raises(GlpError, match=r"Row 2, column control_id: .* has lost digits"):
        id_in_a_workbook(tmp_path, value, "General")
