"""What `wire` keeps for `unwire`: a folder for each change to a file, with a copy of it and the steps taken."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from glp_client.hosts.entries import Entry, entries_in
from glp_client.hosts.files import Home, HostFile
from glp_client.hosts.formats import Document
from glp_daemon.durable import sync
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE

_RECORD = "undo.json"


class Step(msgspec.Struct):
    """One entry's change, as the stretch of text that differed."""

    name: str
    path: tuple[str | int, ...]
    added: bool
    old: str
    new: str


class Record(msgspec.Struct):
    home: str
    host: str
    file: str
    places: tuple[tuple[str, ...], ...]
    steps: list[Step]
    holds_secrets: bool

    @property
    def host_file(self) -> HostFile:
        return HostFile(self.host, Path(self.file), self.places)


@dataclass(frozen=True)
class Backup:
    folder: Path
    record: Record

    @property
    def copy(self) -> Path:
        """The file as it was. There is none if `wire` created it."""
        return self.folder / f"original{Path(self.record.file).suffix}"

    @property
    def is_exposed(self) -> bool:
        """Whether it may hold a secret that an agent in the wired home's account can read."""
        return self.record.holds_secrets and self.folder.stat().st_uid == Path(self.record.home).stat().st_uid

    def original(self) -> Document:
        return Document.read(self.copy.read_bytes() if self.copy.exists() else b"", self.copy.suffix)

    def swapped_entries(self) -> list[Entry]:
        """As they were before."""
        swapped = {step.path for step in self.record.steps}
        return [entry for entry in entries_in(self.record.host_file, self.original().data) if entry.path in swapped]

    def discard(self) -> None:
        (self.folder / _RECORD).unlink()
        shutil.rmtree(self.folder)


def backup_folder(home: Home) -> Path:
    """Where backups go when this home's owner runs the command."""
    return Path(home.environ.get("XDG_STATE_HOME") or home.folder / ".local/state", "glp-audit/host-backups")


def find_backups(store: Path, home: Home) -> list[Backup]:
    """Those of this home's files, newest first."""
    backups = []
    for path in sorted(store.glob(f"*/{_RECORD}"), reverse=True):
        try:
            backups.append(Backup(path.parent, msgspec.json.decode(path.read_bytes(), type=Record)))
        except UNDECODABLE:
            raise GlpError(f"{path} is damaged.", "Copy back the original beside it, then delete its folder.") from None
    return [backup for backup in backups if Path(backup.record.home) == home.folder.resolve()]


def save_backup(store: Path, record: Record, content: bytes | None) -> Backup:
    """Whole and on disk on return. The caller holds the store's lock."""
    numbers = [int(folder.name[:6]) for folder in store.glob("[0-9]" * 6 + "-*")]
    draft = Backup(store / "unfinished", record)
    shutil.rmtree(draft.folder, ignore_errors=True)
    draft.folder.mkdir(mode=0o700)
    if content is not None:
        write_private(draft.copy, content)
    write_private(draft.folder / _RECORD, msgspec.json.encode(record))
    sync(draft.folder)
    folder = draft.folder.rename(store / f"{max(numbers, default=0) + 1:06}-{record.host}")
    sync(store)
    return Backup(folder, record)


def write_private(path: Path, content: bytes) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
    sync(path)
