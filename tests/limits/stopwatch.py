"""Takes a daemon to just before and just after a time limit, at its default, by setting all its clocks forward."""

import time
from contextlib import contextmanager, suppress

from tests.support.clock import Clock
from tests.support.waiting import wait_for

GRACE_SECONDS = 3  # for the daemon to act once a limit is over


class Stopwatch(Clock):
    def __init__(self, lab):
        super().__init__(lab)
        del lab.daemon_environment["FAKETIME_DONT_FAKE_MONOTONIC"]
        self._lab, self._earliest, self._latest = lab, None, None

    @contextmanager
    def starting(self):
        """The limit begins to run somewhere within the block."""
        self._earliest = self._now()
        yield
        self._latest = self._now()

    def reach(self, seconds, past):
        target = self._latest + seconds + 0.1 if past else self._earliest + seconds - min(seconds / 4, 5)
        self.advance(max(0, target - self._now()))
        with suppress(OSError):  # wakes the event loop, which sleeps by the real clock
            self._lab.raw_connection().close()
        time.sleep(0.3)  # for the daemon to act too early, if it would

    def ends_after(self, seconds, has_ended):
        self.reach(seconds, past=False)
        assert not has_ended() or self._now() - self._earliest >= seconds  # a stalled machine may have overshot
        self.reach(seconds, past=True)
        wait_for(has_ended, GRACE_SECONDS)

    def _now(self):
        return time.monotonic() + self._ahead
