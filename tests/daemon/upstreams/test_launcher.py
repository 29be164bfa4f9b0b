"""The launcher's search for what an upstream has left behind."""

import signal
import subprocess
import sys

# The kernel's answer for a process that ends just as it is looked at cannot be had on demand.
SCRIPT = """
import io, os, signal, subprocess
from glp_daemon.upstreams.launcher import _signal_all

def unless_ended(real):
    def look(path, *others, **options):
        if str(path) == f"/proc/{os.getpid()}/status":
            raise ProcessLookupError(3, "No such process")
        return real(path, *others, **options)
    return look

upstream, stray = (subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) for _ in range(2))
os.stat, io.open = unless_ended(os.stat), unless_ended(io.open)
_signal_all(upstream.pid, signal.SIGKILL)
print(upstream.wait(), stray.wait())
"""


def test_a_process_that_ends_during_the_search_does_not_save_a_stray_child():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=False)
    assert done.stdout.split() == [str(-signal.SIGKILL)] * 2, done.stderr
