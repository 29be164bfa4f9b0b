"""A daemon whose import never gets past its second batch. Usage: stuck_import.py glp-audit serve ..."""

import runpy
import sys
import threading

from glp_daemon.reference import importer

if __name__ == "__main__":
    sealed, batches_left = importer._sealed, threading.Semaphore(2)
    importer._sealed = lambda *arguments: batches_left.acquire() and sealed(*arguments)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
