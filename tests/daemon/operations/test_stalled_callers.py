"""A caller who stops reading holds nothing in the daemon for long."""

from pathlib import Path

import pytest

from tests.support.lab import Lab
from tests.support.quick_start import PYTHON
from tests.support.reference_trails import write_trail

STALLED = "Nothing was taken"


@pytest.fixture(scope="module")
def stalled():
    with Lab() as lab:
        yield lab.start(prefix=[*PYTHON, Path(__file__).with_name("stalled.py")])


def test_a_verification_gives_its_worker_back(stalled):
    for _ in range(3):  # more than there are workers
        assert STALLED in stalled.cli("verify", status=None).stderr


def test_an_import_runs_to_its_end_and_its_original_gives_its_worker_back(stalled, tmp_path):
    more_than_a_pipe_holds = [{"arguments": {"untaken": "x" * 400_000}}] * 3
    file = write_trail(tmp_path / "audit.jsonl", more_than_a_pipe_holds)
    trail = stalled.json("import", "trail", file, "--reason", "Moving over")["trail"]
    assert (trail["records"], trail["is_complete"]) == (3, True)
    assert STALLED in stalled.cli("import", "original", trail["seq"], "--output", tmp_path / "copy", status=1).stderr
