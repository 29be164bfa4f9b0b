"""Opening the journal's database.

Only apsw ever opens the file: closing any other descriptor on it would drop this process's locks.
"""

import ctypes
import os
from pathlib import Path
from urllib.parse import quote

import apsw

from glp_daemon.journal.files import READABLE_BY_GROUP
from glp_migrations.runner import APPLICATION_ID, latest_version, migrate, schema_version
from glp_schema.errors import CannotCheck, GlpError

WAL_KEPT_BYTES = 16 * 1024 * 1024
PATIENCE_MS = 5000
_WAL_INDEX_ERRORS = (apsw.SQLITE_IOERR_SHMOPEN, apsw.SQLITE_IOERR_SHMSIZE, apsw.SQLITE_IOERR_SHMMAP)


class BlankDatabase(CannotCheck):
    """A file with no tables yet, such as a first start leaves when it is cut short."""


class DamagedDatabase(CannotCheck):
    """An SQLite file that is cut or corrupt. To `verify` that is a finding."""


class NoRoomToRead(GlpError):
    """Even a reader writes the WAL's index. It is no `CannotCheck`, which callers take for a damaged journal."""

    exit_code = CannotCheck.exit_code


def open_for_reading(path: Path, *, is_frozen: bool = False) -> apsw.Connection:
    """A read-only connection to a journal that this release understands.

    With `is_frozen`, for a file that nobody writes, even a WAL is read without making or changing any file.
    """
    if not path.is_file():
        raise CannotCheck(f"There is no journal at {path}.", "Give the path of a journal.db.")
    # With no WAL beside it the file is a copy at rest, which is read without making files in its folder.
    at_rest = not Path(f"{path}-wal").exists()
    uri = f"file:{quote(os.fsencode(path.absolute()))}?immutable={int(at_rest)}"
    vfs = "unix-none" if is_frozen else None
    try:
        database = apsw.Connection(uri, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI, vfs=vfs)
        if is_frozen:
            database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            database.pragma("locking_mode", "exclusive")  # keeps the WAL's index in memory
        _keep_wal_files(database)
        database.set_busy_timeout(PATIENCE_MS)
        application, version = database.pragma("application_id"), schema_version(database)
        is_blank = database.pragma("schema_version") == 0
    except apsw.CorruptError as error:
        raise DamagedDatabase(f"{path} is cut or damaged: {error}.", "Keep it as it is, and tell QA.") from None
    except apsw.Error as error:
        if getattr(error, "extendedresult", None) in _WAL_INDEX_ERRORS:
            cause = f"{path}-shm cannot be written ({error}), so the journal cannot be read."
            raise NoRoomToRead(cause, "Check the disk and its free space, and try again.") from None
        raise CannotCheck(f"{path} cannot be read: {error}.", "Check that it is a journal and may be read.") from None
    if application != APPLICATION_ID:
        database.close()
        if is_blank:
            raise BlankDatabase(f"{path} is empty.", "Give the path of a journal.db that a daemon has written.")
        raise CannotCheck(f"{path} is not a glp-audit journal.", "Give the path of a journal.db.")
    if version > latest_version():
        database.close()
        raise CannotCheck(
            f"{path} has schema {version}, from a newer release; this one knows up to {latest_version()}.",
            "Upgrade glp-audit. The file was left unchanged.",
        )
    return database


def open_for_writing(path: Path) -> apsw.Connection:
    """The one writing connection, on a database that is created or migrated as needed."""
    if not path.exists():
        # SQLite gives the WAL files the mode of the database.
        path.touch(READABLE_BY_GROUP)
        path.chmod(READABLE_BY_GROUP)
    database = apsw.Connection(str(path))
    _keep_wal_files(database)
    database.set_busy_timeout(PATIENCE_MS)
    database.pragma("journal_mode", "wal")
    database.pragma("synchronous", "full")
    database.pragma("secure_delete", "on")
    database.pragma("journal_size_limit", WAL_KEPT_BYTES)
    migrate(database)
    return database


def _keep_wal_files(database: apsw.Connection) -> None:
    """Readers may not create the WAL files, so those have to outlast the last connection."""
    enable = ctypes.c_int(1)
    database.file_control("main", apsw.SQLITE_FCNTL_PERSIST_WAL, ctypes.addressof(enable))
