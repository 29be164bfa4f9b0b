"""What a reviewer or an inspector mistypes, or picks by mistake, never passes for an answer."""

import zipfile

import pytest

from tests.support.lab import Lab


@pytest.fixture(scope="module")
def used():
    with Lab() as lab:
        lab.config["principals"]["adam"] = {"name": "Adam Idle", "account": 61011, "roles": ["operator"]}
        lab.config["upstreams"] |= dict.fromkeys(("hplc1", "hplc2", "lab-b"), lab.config["upstreams"]["lab"])
        lab.start().host("--upstream", "lab").call("write_cell", _glp_reason="Second weighing")
        host = lab.host("--upstream", "hplc1")
        host.call("write_cell", _glp_reason="Second weighing")
        host.request("resources/read", {"uri": "file:///srv/study/plate-a.csv"})
        yield lab


@pytest.mark.parametrize(
    ("option", "typed", "meant"),
    [
        *(("--person", typed, "ada") for typed in ("Ada", "adda", "Analyst, Ada")),
        *(("--tool", typed, "lab__write_cell") for typed in ("LAB*Write*", "lab_write_cell", "lab__wrte_cell")),
        ("--tool", "write_cell", "hplc1__write_cell` or `lab__write_cell"),
        ("--server", "hplc", "hplc1"),
        ("--server", "LAB", "lab"),
        ("--method", "Daemon/Start", "daemon/start"),
    ],
)
def test_a_misspelt_filter_is_refused_with_what_was_meant(used, option, typed, meant):
    assert f"Did you mean `{meant}`?" in used.cli("search", option, typed, status=1).stderr


@pytest.mark.parametrize("name", ["report.csv", "export.json"])
def test_a_misspelt_filter_makes_no_empty_report_or_export(used, tmp_path, name):
    assert "`ada`" in used.cli("export", "--person", "Ada", "--out", tmp_path / name, status=1).stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "filters", [("--person", "adam"), ("--person", "nobody"), ("--tool", "lab__echo"), ("--tool", "*write*")]
)
def test_nothing_is_a_true_answer_for_an_idle_person_an_unused_tool_and_a_stranger(used, filters):
    assert used.json("search", *filters, "--status", "failed") == []


@pytest.mark.parametrize(
    "filters",
    [
        ("--tool", "hplc2__write_cell"),
        ("--tool", "lab-b__write_cell"),
        ("--tool", "hplc1__file:///srv/study/plate-b.csv"),
        ("--server", "hplc3"),
        ("--person", "ada2"),
    ],
)
def test_another_number_file_or_known_server_is_no_misspelling(used, filters):
    assert used.json("search", *filters) == []


def test_a_proof_is_private_and_replaces_no_file(used, tmp_path):
    used.cli("prove", 1, "--out", proof := tmp_path / "one.tlog-proof")
    first = proof.read_bytes()
    assert "exists already" in used.cli("prove", 2, "--out", proof, status=1).stderr
    assert (proof.read_bytes(), proof.stat().st_mode & 0o777) == (first, 0o600)


def test_verify_says_what_to_give_in_place_of_a_zip_file_or_the_folder_above(used, tmp_path):
    with zipfile.ZipFile(packed := tmp_path / "archive.zip", "w") as file:
        file.writestr("bagit.txt", "")
    for path in (packed, tmp_path):
        assert "unpacked" in used.cli("verify", path, status=2).stderr


def test_a_copy_older_than_a_checkpoint_fails_without_being_called_cut(used, tmp_path):
    used.cli("backup", "--out", tmp_path / "copy")
    (saved := tmp_path / "later.checkpoint").write_text(used.cli("checkpoint").stdout)
    said = used.cli("verify", tmp_path / "copy", "--checkpoint", saved, status=1).stdout
    assert "or it is a copy made before that checkpoint" in said
