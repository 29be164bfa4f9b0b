"""A stop treats an operation as it does a call: it waits for it, takes no new one, and records how it ended."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from glp_client.control import ControlClient
from glp_schema.control.base import Params
from glp_schema.control.proof import CHECKPOINT
from glp_schema.control.service import STATUS
from glp_schema.errors import GlpError
from tests.support.waiting import wait_for


@contextmanager
def slow_verify(lab):
    """It reads an anchor that answers once the file `go` is there. Gives the command's future."""
    begun, go, note = (lab.folder / name for name in ("begun", "go", "note"))
    script = f"touch {begun}; until [ -e {go} ] || [ ! -e {begun} ]; do sleep 0.02; done; cat {note}"
    lab.config["anchors"] = {"slow": {"kind": "command", "command": ["cat"], "fetch_command": ["sh", "-c", script]}}
    note.write_text(lab.start().cli("checkpoint").stdout)
    with ThreadPoolExecutor() as threads:
        try:
            verifying = threads.submit(lab.cli, "verify", "--anchors", status=None)
            wait_for(begun.exists)
            yield verifying
        finally:
            go.touch()


def last_entries(lab):
    return [(e["method"], e["status"]) for e in lab.entries() if e["method"].startswith(("glp/", "daemon/"))][-3:]


def test_an_operation_under_way_runs_to_its_end_and_no_other_begins(lab):
    lab.config["stop_grace_seconds"] = 600
    with slow_verify(lab) as verifying, ControlClient(str(lab.socket)) as client:
        lab.daemon.terminate()
        wait_for(lambda: not client.call(STATUS, Params()).ok)
        with pytest.raises(GlpError, match="is stopping"):
            client.call(CHECKPOINT, Params())
    assert (verifying.result().returncode, lab.daemon.wait()) == (0, 0)
    assert last_entries(lab) == [("glp/checkpoint", "failed"), ("glp/verify", "ok"), ("daemon/stop", "ok")]


def test_an_operation_that_outlasts_the_grace_period_is_recorded_as_failed_before_the_stop(lab):
    lab.config["stop_grace_seconds"] = 0.1
    with slow_verify(lab) as verifying:
        assert lab.stop() == 0
    assert (verifying.result().returncode, "stopped before this had ended" in verifying.result().stderr) == (2, True)
    assert last_entries(lab)[1:] == [("glp/verify", "failed"), ("daemon/stop", "ok")]
