"""A daemon's wall clock, which a test sets instead of waiting."""

import time
from datetime import datetime

from tests.support.programs import need

_FAKED = {"LD_PRELOAD": "/usr/$LIB/faketime/libfaketimeMT.so.1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


def running_from(moment):
    """The environment of a command whose clock starts at that time."""
    need("faketime")
    return _FAKED | {"FAKETIME": f"{_seconds_to(moment):+}"}


def _seconds_to(moment):
    return round(datetime.fromisoformat(moment).timestamp() - time.time())


class Clock:
    """Make it before the daemon starts. Stop that daemon in good order, or libfaketime leaves files in /dev/shm."""

    def __init__(self, lab):
        need("faketime")
        self._file, self._ahead = lab.folder / "clock", 0
        self.advance(0)
        lab.daemon_environment = _FAKED | {"FAKETIME_TIMESTAMP_FILE": self._file, "FAKETIME_NO_CACHE": 1}

    def set(self, moment):
        self.advance(_seconds_to(moment) - self._ahead)

    def advance(self, seconds):
        self._ahead += seconds
        (draft := self._file.with_suffix(".draft")).write_text(f"{self._ahead:+}\n")
        draft.replace(self._file)
