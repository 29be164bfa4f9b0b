"""Places off the machine that keep checkpoints. Each kind is an `Anchor`, found by its entry point."""

import asyncio
import subprocess
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Protocol

from glp_daemon.command import run_command
from glp_daemon.durable import write_durably
from glp_schema import plugins
from glp_schema.config.proof import AnchorConfig
from glp_schema.errors import CannotCheck, GlpError
from glp_schema.notes import Checkpoint, Note, split_notes

SUFFIX = ".checkpoint"
FETCH_SECONDS = 600


class Anchor(Protocol):
    """Its methods block, and raise `GlpError` or `OSError`. The daemon calls them in a process of their own."""

    def store(self, note: str) -> bytes | None:
        """Keeps `note`, perhaps for the second time. Gives the RFC 3161 response, if that is how it keeps it."""

    def notes(self) -> Iterable[str] | None:
        """Every note that it has been given, or `None` where they cannot be read back."""


def file_name(note: str) -> str:
    """Sorts by size. Two different notes never share a name, so nothing is ever replaced."""
    return f"{Checkpoint.parse(Note.parse(note).text).size:016}-{sha256(note.encode()).hexdigest()[:16]}{SUFFIX}"


class FolderAnchor:
    def __init__(self, config: AnchorConfig) -> None:
        self._folder = Path(config.path or "")

    def store(self, note: str) -> None:
        # The folder is never created: that would hide a share that is not mounted.
        if not (file := self._folder / file_name(note)).exists():
            write_durably(file, note.encode(), 0o644)

    def notes(self) -> Iterable[str]:
        files = (file for file in sorted(self._folder.iterdir()) if file.suffix == SUFFIX and file.name[0] != ".")
        return [file.read_text("utf-8-sig", "replace") for file in files]


class CommandAnchor:
    def __init__(self, config: AnchorConfig) -> None:
        self._config = config

    def store(self, note: str) -> None:
        asyncio.run(run_command(self._config.command, note.encode(), self._config.timeout))

    def notes(self) -> Iterable[str] | None:
        if not (command := self._config.fetch_command):
            return None
        try:
            done = subprocess.run(command, input=b"", capture_output=True, timeout=FETCH_SECONDS, check=True)
        except subprocess.CalledProcessError as error:
            raise CannotCheck(f"{command[0]} ended with status {error.returncode}.") from None
        except subprocess.TimeoutExpired:
            raise CannotCheck(f"{command[0]} did not end within {FETCH_SECONDS} s.") from None
        return split_notes(done.stdout.decode("utf-8-sig", "replace")) if done.stdout.strip() else []


ANCHORS: plugins.Point[Anchor] = plugins.Point(plugins.ANCHORS)


def open_anchor(config: AnchorConfig) -> Anchor:
    return ANCHORS.open(config.kind, config.options, config)


def deliver(config: AnchorConfig, note: str) -> bytes | None:
    try:
        return open_anchor(config).store(note)
    except OSError as error:
        raise GlpError(f"{error}.", "Check the path, its permissions and that the share is mounted.") from None
