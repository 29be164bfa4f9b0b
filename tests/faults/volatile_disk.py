"""Runs the real daemon or another command, and keeps what a power cut just before each sync would leave.

Usage: volatile_disk.py LAB_FOLDER SYNCHRONOUS glp-audit COMMAND ...

In each folder LAB_FOLDER/cuts/N a file holds what it held at its last sync, or nothing. Names count as
written at once, so this shows a missing sync of a file, but not a missing sync of a folder.
"""

import itertools
import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import apsw

WITNESSES = ("effects", "answered")


class Disk:
    def __init__(self, lab):
        self._lab, self._state, self._synced = lab, lab / "state", {}
        self._numbers, self._lock = itertools.count(1), threading.RLock()
        for file in self._state.rglob("*"):
            if file.is_file():
                self._keep(file, file.read_bytes())

    def sync(self, path, content):
        with self._lock:
            self.cut()
            self._keep(path, content)

    def cut(self):
        with self._lock:
            draft = self._lab / "cut"
            (draft / "state").mkdir(parents=True)
            for path in sorted(self._state.rglob("*")):
                copy = draft / path.relative_to(self._lab)
                with suppress(FileNotFoundError):
                    if path.is_dir():
                        copy.mkdir()
                    else:
                        copy.write_bytes(self._synced.get(path.stat().st_ino, b""))
                    shutil.copymode(path, copy)
            for name in WITNESSES:
                shutil.copy(self._lab / name, draft)
            draft.rename(self._lab / f"cuts/{next(self._numbers):04}")

    def _keep(self, path, content):
        # The descriptor stays open, so that no later file gets this inode's number.
        self._synced[os.fstat(os.open(path, os.O_PATH)).st_ino] = content


class File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__("unix", name, flags)
        self._disk = disk
        path = name.filename() if isinstance(name, apsw.URIFilename) else name
        self._path = path and f"/proc/self/fd/{os.open(path, os.O_PATH)}"  # follows a rename

    def xSync(self, flags):  # noqa: N802 - SQLite's name
        self._disk.sync(self._path, self.xRead(self.xFileSize(), 0))


class Vfs(apsw.VFS):
    def __init__(self, disk):
        super().__init__("volatile", "unix")
        self._disk = disk

    def xOpen(self, name, flags):  # noqa: N802 - SQLite's name
        return File(self._disk, name, flags)


def run(lab, synchronous):
    from glp_client.cli import main

    disk = Disk(lab)

    def fsync(descriptor):
        if (path := Path(f"/proc/self/fd/{descriptor}")).is_file():
            disk.sync(path, path.read_bytes())
        else:
            disk.cut()

    class Connection(apsw.Connection):
        def __init__(self, name, **options):
            is_read_only = options.get("flags", 0) & apsw.SQLITE_OPEN_READONLY
            super().__init__(name, **options if is_read_only else options | {"vfs": "volatile"})

        def pragma(self, name, *value):
            is_overruled = name == "synchronous" and synchronous != "unchanged"
            return super().pragma(name, *([synchronous] if is_overruled else value))

    def cut_the_power():
        disk.cut()
        os._exit(0)

    apsw.Connection, os.fsync, _vfs = Connection, fsync, Vfs(disk)
    # In a thread, since the signal may come in the middle of another cut.
    signal.signal(signal.SIGPWR, lambda *_: threading.Thread(target=cut_the_power).start())
    status = main()
    disk.cut()
    return status


if __name__ == "__main__":
    folder, mode, _, *sys.argv[1:] = sys.argv[1:]
    sys.exit(run(Path(folder), mode))
