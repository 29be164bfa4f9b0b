"""The parsers' tests again, with other seeds and more inputs, under caps on memory and time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.limits.caps import cap
from tests.support.programs import ROOT

SEEDS, TIMES = range(2, 5), 15


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["test_parsers.py", "test_imports.py", "test_typed.py", "test_http.py"])
def test_more_damage_finds_no_fault(name, seed):
    command = [sys.executable, "-m", "pytest", "--tb=short", "--timeout=1800", Path(__file__).with_name(name)]
    environment = os.environ | {"FUZZ_SEED": str(seed), "FUZZ_TIMES": str(TIMES)}
    assert subprocess.run(command, cwd=ROOT, env=environment, check=False, **cap(2048, 900)).returncode == 0
