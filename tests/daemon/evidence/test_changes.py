"""Writes whose effect reaches further than the row that they name."""

import pytest

from glp_schema.control import evidence as api
from glp_schema.errors import GlpError
from tests.support.lab import Lab
from tests.support.register import ask, control, evidence, finding, ids, put, with_register


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        with_register(lab).config["principals"]["clerk"]["business_units"] = ["lab", "it"]
        lab.config["principals"]["auditor"]["scopes"].append("evidence:write")
        lab.config["principals"]["auditor"]["business_units"] = ["lab", "it"]
        yield lab.start()


def units(lab, name):
    return [row["business_unit"] for row in ask(lab, "ada", api.LIST_EVIDENCE, control_id=name)["rows"]]


def test_nobody_moves_evidence_that_is_hidden_from_them_to_another_unit_with_its_control(lab):
    put(lab, "controls", control("M.1"), control("M.2"))
    put(lab, "evidence", evidence("M-1", "M.1", "RESTRICTED"))
    for name in ("M.1", "M.2"):  # with hidden evidence or none, or the refusal would tell
        with pytest.raises(GlpError, match=r"column business_unit: .*another unit takes the clearance RESTRICTED"):
            put(lab, "controls", control(name, "it", row=2), person="auditor")
    assert put(lab, "controls", control("M.1", "LAB", "INTERNAL"), person="clerk") == api.Written("controls", changed=1)
    assert ids(ask(lab, "clerk", api.GET_GAPS)).count("M.1") == 1
    assert units(lab, "M.1") == ["LAB"]
    (sheet := lab.folder / "moves.csv").write_text("control_id,framework,business_unit\nM.1,SOC 2,it\n")
    assert "1 moved to another unit" in lab.cli("evidence", "import", sheet, "--reason", "New owner").stdout
    assert units(lab, "M.1") == ["it"]


@pytest.mark.parametrize(("table", "row"), [("evidence", evidence), ("findings", finding)])
def test_nobody_moves_text_that_is_masked_for_them_to_another_unit(lab, table, row):
    put(lab, "controls", control("T.1"), control("T.2"), control("T.3", "it"))
    put(lab, table, row("T-1", "T.1"))
    assert put(lab, table, row("T-1", "T.2"), person="clerk") == api.Written(table, changed=1)
    with pytest.raises(GlpError, match="another unit takes the clearance CONFIDENTIAL"):
        put(lab, table, row("T-1", "T.3"), person="clerk")
    assert put(lab, table, row("T-1", "T.3"), person="auditor") == api.Written(table, changed=1, moved=1)


def test_letter_case_makes_no_difference_beyond_ascii_either(lab):
    put(lab, "controls", control("Ü.1", "Ökologie"))
    put(lab, "evidence", evidence("Ä-1", "Ü.1", kind="Änderung"))
    assert put(lab, "controls", control("ü.1", "Ökologie")).unchanged == 1
    assert put(lab, "evidence", evidence("ä-1", "ü.1@Ökologie/PUBLIC", kind="Änderung")).unchanged == 1
    for name in ("ü.1", "Ü.1@Ökologie/PUBLIC"):
        assert ask(lab, "ada", api.GET_CONTROL, control_id=name)["control_id"] == "Ü.1"
        assert ids(ask(lab, "ada", api.LIST_EVIDENCE, control_id=name, kind="änderung")) == ["Ä-1"]
    assert ask(lab, "ada", api.REMOVE_ROW, table="evidence", id="ä-1", reason="Wrong")["removed"] == 1
    assert units(lab, "Ü.1") == []


def test_loading_a_list_for_a_second_unit_says_that_the_unit_got_none_of_it(lab):
    def load(unit):
        return lab.cli("evidence", "load", "annex11", "--business-unit", unit, "--reason", "For the test").stdout

    load("lab")
    assert load("LAB") == "Controls: 0 added, 0 changed, 17 unchanged.\n"
    assert "17 stand in another unit, so this unit did not get them" in load("it")
