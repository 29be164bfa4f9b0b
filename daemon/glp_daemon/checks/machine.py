"""What the machine says of its clock."""

import ctypes
import time

# `adjtimex` gives this while the kernel holds the clock to be unsynchronised.
TIME_ERROR = 5
TIMEX_BYTES = 256


def is_clock_synchronised() -> bool | None:
    """`None` where the kernel will not say. A zeroed `struct timex` only reads."""
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(TIMEX_BYTES))
    return None if state < 0 else bool(state != TIME_ERROR)


def uptime() -> float:
    """Like `time.monotonic`, but it runs on while the PC sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def boot_moment() -> float:
    """The clock's idea of when the machine started. Neither sleep nor NTP's slewing moves it; a step does."""
    samples = [(time.monotonic(), time.time() - uptime(), time.monotonic()) for _ in range(3)]
    # A pause between the two readings would look like a step.
    return min(samples, key=lambda sample: sample[2] - sample[0])[1]
