"""A daemon's time limits that run out when the test says so, whatever the machine's speed.

Configure a limit as `HELD_SECONDS`, start the daemon with `prefix=HOLDING`, and call `run_out`. Other timers are real.
Run as a program: timers.py glp-audit serve ...
"""

import runpy
import signal
import sys
import time
from types import SimpleNamespace

HELD_SECONDS = 7000
HOLDING = [sys.executable, "-P", __file__]


def run_out(lab):
    """Ends each held limit that has begun. It does not wait for what follows from that."""
    lab.daemon.send_signal(signal.SIGUSR1)


def _hold_timers():
    import uvloop

    from glp_daemon.upstreams import idleness

    call_later, held = uvloop.Loop.call_later, []
    # The idle limit looks at a clock as well as at its timer.
    idleness.time = clock = SimpleNamespace(ahead=0, monotonic=lambda: time.monotonic() + clock.ahead)

    def ring():
        due, held[:], clock.ahead = held[:], [], clock.ahead + HELD_SECONDS
        for timer, callback, arguments in due:
            if not timer.cancelled():
                timer.cancel()
                callback(*arguments)

    def call_later_or_hold(loop, delay, callback, *arguments, context=None):
        timer = call_later(loop, delay, callback, *arguments, context=context)
        if HELD_SECONDS - 600 < delay <= HELD_SECONDS + 1:  # a part of the limit may be used up already
            if signal.getsignal(signal.SIGUSR1) is signal.SIG_IGN:
                loop.add_signal_handler(signal.SIGUSR1, ring)
            held.append((timer, callback, arguments))
        return timer

    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    uvloop.Loop.call_later = call_later_or_hold


if __name__ == "__main__":
    _hold_timers()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
