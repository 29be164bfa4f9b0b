"""What each Python process of a test starts with."""

import os

# Keeps workers and reports at the tests' priority. Below it, they starve while other tests fill the cores.
os.nice = lambda increment: 0

if "FAKETIME_DONT_FAKE_MONOTONIC" in os.environ:
    import select
    import time

    # libfaketime 0.9.10 shifts the deadline of a sleep all the same, which then fails or lasts for the whole shift.
    time.sleep = lambda seconds: select.select([], [], [], seconds) and None
