"""`python -m tests.systemd [PYTEST OPTIONS]`: the tests that need a guest or a package registry.

Their files are named `check_*.py`, so a plain pytest run passes them over.
"""

import sys
from pathlib import Path

import pytest

files = map(str, sorted(Path(__file__).parent.glob("check_*.py")))
# A guest uses one core.
sys.exit(pytest.main([*files, "--numprocesses=2", "--dist=loadfile", "--timeout=3600", *sys.argv[1:]]))
