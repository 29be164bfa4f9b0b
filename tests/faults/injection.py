"""Makes one write, sync, rename or removal fail, or kills the daemon or command there, with strace."""

import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.programs import need
from tests.support.waiting import wait_for

FAULTS = ("error=EIO", "error=ENOSPC", "signal=SIGKILL")
CALLS = "/^(p?writev?(64)?|f(data)?sync|rename(at2?)?|unlink(at)?|ftruncate|fallocate)$"
# The daemon writes a little more after a scene's last answer, such as the checkpoint that follows a start.
AFTERMATH_SECONDS = 3


class Point(NamedTuple):
    """The `nth` such call on a file of the state folder. strace counts in each thread by itself.

    So where two threads write one file, the earlier one takes the fault.
    """

    call: str
    file: str
    nth: int


def survey(stage, scene):
    """The points of an undisturbed run."""
    _set_up(stage, scene)
    with _traced(stage, "-e", f"trace={CALLS}") as trace:
        stage.play_through(scene)
        time.sleep(AFTERMATH_SECONDS / 6)
    points = _points_in(stage, trace)
    return sorted(point for point in points if _gets_each_write(scene, point) or not _is_amid_writes(point, points))


def faults_at(scene, point):
    """A full disk shows at a write. At any other call, only the scenes that get the most faults try it."""
    return [each for each in FAULTS if "ENOSPC" not in each or scene.at_every_write or "write" in point.call]


def survives(stage, scene, point, fault):
    """Plays the scene with the fault, and checks what is left. False if this run never came to the point."""
    _set_up(stage, scene)
    inject = f"inject={point.call}:{fault}:when={point.nth}"
    with _traced(stage, "-P", stage.state_dir / point.file, "-e", f"trace={point.call}", "-e", inject) as trace:
        stage.play(scene)
        with suppress(AssertionError):
            wait_for(lambda: point in _points_in(stage, trace), AFTERMATH_SECONDS)
    if stage.daemon.poll() is None and fault.startswith("error") and "stopping" not in stage.log():
        stage.check_it_goes_on(scene)
    stage.kill()
    stage.check_recovery(scene)
    return point in _points_in(stage, trace)


def _set_up(stage, scene):
    stage.set_up(scene, [sys.executable, "-P", Path(__file__).with_name("predictable.py")])


def _gets_each_write(scene, point):
    return scene.at_every_write and not point.file.endswith("-shm")  # SQLite makes that file anew after a crash


def _is_amid_writes(point, points):
    return "write" in point.call and point.nth > 1 and point._replace(nth=point.nth + 1) in points


def _points_in(stage, trace):
    on_state = rf'^(\d+) +(\w+)\((?:\d+<|"|AT_FDCWD[^"]*"){re.escape(str(stage.state_dir))}/?([^>"]*)'
    counts = Counter(re.findall(on_state, trace.read_text(), re.MULTILINE))
    return {Point(call, file, nth + 1) for (_, call, file), count in counts.items() for nth in range(count)}


@contextmanager
def _traced(stage, *options):
    trace, pid = stage.folder / "trace", stage.daemon.pid
    command = [need("strace"), "-f", "-y", "-s", "0", "-o", trace, *options, "-p", str(pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            assert "attached" in (said := strace.stderr.readline()), said
            yield trace
        finally:
            strace.kill()  # asked to detach from a daemon that is just ending, it can wait for ever
