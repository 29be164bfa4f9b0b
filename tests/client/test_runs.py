"""The run log of the commands that work with no daemon."""

import hashlib
import json
from argparse import Namespace

import pytest

from glp_client.runs import hashing_meanwhile, offline_run
from glp_schema.errors import GlpError


@pytest.mark.parametrize(
    ("error", "status"), [(GlpError("Refused"), 1), (OSError("Full"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_run_is_logged_however_it_ends(tmp_path, error, status):
    with pytest.raises(type(error)), offline_run(Namespace(run_log=tmp_path / "log")):
        raise error
    assert json.loads((tmp_path / "log").read_text())["run"]["exit_code"] == status


@pytest.mark.parametrize("name", ["altered", "missing/log"])
def test_a_log_that_cannot_take_the_run_stops_it_before_anything_is_done(tmp_path, name):
    (tmp_path / "altered").write_text("{}\n")
    done = []
    with pytest.raises((GlpError, OSError)), offline_run(Namespace(run_log=tmp_path / name)):
        done.append("restore")
    assert done == []


def test_small_and_large_inputs_get_their_hashes_in_the_order_given(tmp_path):
    contents = {tmp_path / "large": b"abc" * 6_000_000, tmp_path / "small": b"abc"}
    for file, content in contents.items():
        file.write_bytes(content)
    with hashing_meanwhile(contents) as run:
        pass
    expected = [{"name": str(file), "sha256": hashlib.sha256(each).hexdigest()} for file, each in contents.items()]
    assert run["inputs"] == expected
