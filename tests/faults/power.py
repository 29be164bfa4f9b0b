"""Plays a scene on a disk that forgets unsynced writes, and starts again from what each power cut leaves."""

import shutil
import signal
import sys

from tests.faults import volatile_disk


def power_cuts(stage, scene, synchronous="unchanged"):
    """A folder for the moment before each sync of the scene, and one for its end."""
    shutil.rmtree(cuts := stage.folder / "cuts", ignore_errors=True)
    cuts.mkdir()
    stage.set_up(scene, [sys.executable, "-P", volatile_disk.__file__, stage.folder, synchronous])
    earlier = 0 if scene.command(stage) else len(list(cuts.iterdir()))
    stage.play_through(scene)
    assert stage.stop(signal.SIGPWR) == 0, stage.log()
    return sorted(cuts.iterdir())[earlier:]


def check_after(stage, scene, cut):
    stage.clear()
    shutil.copytree(cut / "state", stage.state_dir)
    for name in volatile_disk.WITNESSES:
        shutil.copy(cut / name, stage.folder)
    stage.check_recovery(scene)
