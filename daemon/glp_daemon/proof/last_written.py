"""The last entry that the daemon wrote, kept beside its keys.

Whoever can write the journal can write its head file too. This file guards the entries that no checkpoint covers yet,
so that a start after a crash does not sign what was altered or cut meanwhile. It may lag, but never leads.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from glp_daemon.durable import write_durably
from glp_daemon.journal.files import head_bytes
from glp_daemon.journal.writer import Journal
from glp_daemon.proof.growth import Altered, read_entries
from glp_schema.chain import Head, entry_hash
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE

FILE = "last-written.json"


def read_last_written(private: Path) -> Head:
    try:
        return msgspec.json.decode((private / FILE).read_bytes(), type=Head)
    except (FileNotFoundError, *UNDECODABLE):  # a power cut can leave it empty
        return Head()


class LastWritten:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._path = journal, journal.folder.private / FILE
        self.at_start = read_last_written(journal.folder.private)
        self._descriptor: int | None = None

    async def check(self, signed: int) -> None:
        """Raises `Altered`. The file stays as it is until `follow`, so each later start finds the same."""
        if self._descriptor is None and (seq := self.at_start.seq) > signed:
            found: list[bytes] = []
            with suppress(Altered):
                found = await read_entries(self._journal.store, seq - 1, seq)
            if [entry_hash(each) for each in found] != [self.at_start.entry_hash]:
                raise Altered(f"Entry {seq} was written, and is now gone or another: the journal was altered or cut.")

    def follow(self) -> None:
        """Takes the journal as it is now for the daemon's own."""
        if self._descriptor is None:
            try:
                write_durably(self._path, head_bytes(self._journal.store.tip))
                self._descriptor = os.open(self._path, os.O_WRONLY)
            except OSError as error:
                raise GlpError(f"{self._path} cannot be written: {error.strerror}.", "Check the disk.") from None
            self._journal.store.head_copies.append(self._descriptor)
