"""`python -m tests.faults [PYTEST OPTIONS]`: a fault at every point, damaged input, and input at every limit.

The files are named `check_*.py`, so a plain pytest run passes them over. `-k` chooses a part:

    -k share07          one of twenty equal shares of the injected faults, from every scene
    -k segment_close    one scene; scenes.py has them all
    -k power            the power cuts
    -k life             a lab's work in random orders, with kills and restores
    -k traffic          calls, cancels, crashes and reloads at once, in random orders
    -k fuzz             the parsers' tests, with other seeds and many more inputs
    -k limits           the limits that are too costly for `make test`
"""

import os
import sys
from pathlib import Path

import pytest

tests = Path(__file__).parents[1]
files = [str(file) for folder in ("limits", "faults") for file in sorted((tests / folder).glob("check_*.py"))]
workers = len(os.sched_getaffinity(0)) + 1  # each spends a part of its time waiting for syncs and retries
sys.exit(pytest.main([*files, "--timeout=3600", f"--numprocesses={workers}", *sys.argv[1:]]))
