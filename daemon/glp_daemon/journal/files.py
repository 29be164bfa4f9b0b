"""The state folder: what stands in it, and the small files beside the database."""

import fcntl
import hashlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from glp_daemon.durable import sync, write_durably
from glp_schema.chain import Head
from glp_schema.errors import GlpError
from glp_schema.segments import SegmentStart

RESERVE_BYTES = 8 * 1024 * 1024
READABLE_BY_GROUP = 0o640


@dataclass(frozen=True)
class StateFolder:
    path: Path

    @property
    def journal(self) -> Path:
        return self.path / "journal.db"

    @property
    def private(self) -> Path:
        """Keys and hashes of passwords, which the reader group must not see."""
        return self.path / "private"

    @property
    def segments(self) -> Path:
        """A folder for each closed segment, named by its number."""
        return self.path / "segments"

    @property
    def incoming(self) -> Path:
        """A finished new segment on its way to `journal`. While it stands here, files are being moved."""
        return self.segments / "incoming"

    @property
    def restoring(self) -> Path:
        return self.path / "restoring"

    def refuse_half_restored(self) -> None:
        if self.restoring.exists():
            raise GlpError(f"A restore into {self.path} was cut short.", "Run `glp-audit restore` again.")

    def closed_segments(self) -> dict[int, Path]:
        """Each one's journal, oldest first. A broken one's may be missing from its folder."""
        folders = sorted(self.segments.glob("[0-9]" * 6))
        return {int(folder.name): folder / self.journal.name for folder in folders}

    def live_number(self, start: SegmentStart | None) -> int:
        """The number that the live file will be closed under. It is free even if the file is an old one."""
        return max(max(self.closed_segments(), default=0) + 1, start.number if start else 1)

    def give_to_owner(self, made: Path) -> None:
        """What root has made here while the daemon was stopped must be the daemon's."""
        if os.geteuid() == 0 and (owner := self.path.stat()).st_uid != 0:
            for path in (made, *made.rglob("*")):
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def claim(self) -> int:
        """Creates the folder and locks it. The lock lasts until the returned descriptor is closed."""
        try:
            if not self.path.exists():
                self.path.mkdir(parents=True, mode=0o750, exist_ok=True)
                self.path.chmod(0o2750)
            self.private.mkdir(mode=0o700, exist_ok=True)
            lock = os.open(self.private / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise GlpError(
                f"state_dir: cannot use {self.path}: {error.strerror}.", "Name a folder that this account may write."
            ) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise GlpError(
                f"Another daemon is already using {self.path}.", "Stop it first, or give this one its own state_dir."
            ) from None
        return lock

    def digest_key(self) -> bytes:
        file = self.private / "digest.key"
        if not file.exists():
            write_durably(file, secrets.token_bytes(32))
        return file.read_bytes()

    def keep_reserve(self) -> None:
        """Sets disk space aside, so that calls already sent can get their outcome when the disk fills."""
        descriptor = os.open(self.private / "reserve", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.posix_fallocate(descriptor, 0, RESERVE_BYTES)
        except OSError:
            self.release_reserve()
            raise
        finally:
            os.close(descriptor)

    def release_reserve(self) -> None:
        (self.private / "reserve").unlink(missing_ok=True)


def make_folder(path: Path) -> Path:
    """A folder that the reader group can read, whatever the umask."""
    if not path.exists():
        previous = os.umask(0o027)  # chmod would drop the inherited group bit for an owner outside the group
        try:
            path.mkdir()
        finally:
            os.umask(previous)
    return path


def journal_files(journal: Path) -> list[Path]:
    """The files of one segment that exist, the database last."""
    files = Path(f"{journal}-shm"), Path(f"{journal}-wal"), head_path(journal), journal
    return [file for file in files if file.exists()]


def sync_wal(journal: Path) -> None:
    """SQLite may leave a commit that a kill cut short, or the emptying of the WAL, in memory. It has no lock there."""
    if (wal := Path(f"{journal}-wal")).exists():
        sync(wal)


def file_sha256(path: Path) -> str:
    """Never call it on a database that this process has open: closing the file would drop its locks."""
    with path.open("rb") as file:
        return stream_sha256(file)


def stream_sha256(file: BinaryIO) -> str:
    """Not `hashlib.file_digest`, whose pieces are small: beside a busy thread, each waits 5 ms for the interpreter."""
    digest = hashlib.sha256()
    while piece := file.read(8 * 1024 * 1024):
        digest.update(piece)
    return digest.hexdigest()


def head_path(journal: Path) -> Path:
    return journal.with_suffix(".head")


def head_bytes(head: Head) -> bytes:
    return msgspec.json.encode(head) + b"\n"


def read_head(journal: Path) -> Head:
    """The head beside `journal`. Raises `FileNotFoundError` or one of `UNDECODABLE` where there is none."""
    path = head_path(journal)
    # The daemon overwrites it in place. A torn read does not come out the same twice.
    content = path.read_bytes()
    while content != (again := path.read_bytes()):
        content = again
    # A power cut can keep the file's new length and lose its new text.
    return msgspec.json.decode(content.rstrip(b"\0"), type=Head)
