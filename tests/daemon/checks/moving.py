"""A daemon whose PC is given another zone once a file exists. Run as a program: moving.py FILE glp-audit serve ..."""

import os
import runpy
import sys
import threading
import time
from pathlib import Path


def _move(signal_file):
    while not signal_file.exists():
        time.sleep(0.01)
    os.environ["TZ"] = "EAST-13"  # the C library overlooks this as it does a new /etc/localtime


if __name__ == "__main__":
    threading.Thread(target=_move, args=[Path(sys.argv[1])], daemon=True).start()
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], run_name="__main__")
