"""Reading a file that a config or a command names. Each message begins with `what`, the file as people know it."""

import io
import shutil
import stat
from pathlib import Path

from glp_schema.errors import GlpError

MAX_FILE_BYTES = 4 * 1024 * 1024


def read_bytes(path: Path, what: str, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise GlpError(f"{what} cannot be read: {error.strerror}.", "Check the path and its permissions.") from None
    if len(content) > limit:
        raise GlpError(f"{what} is larger than {limit >> 20} MiB.", "Check that it is the right file.")
    return content


def read_text(path: Path, what: str, limit: int = MAX_FILE_BYTES) -> str:
    """With or without a byte-order mark, and with any system's line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, what, limit)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise GlpError(f"{what} is not UTF-8 text.", "Save it again with the encoding UTF-8.") from None


def require_private(path: Path, key: str) -> None:
    if path.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH | stat.S_IWGRP):
        raise GlpError(f"{key}: other accounts can read or change {path}.", f"Run `chmod 600 {path}`.")


def find_command(command: str, cwd: str, search_path: str | None) -> str | None:
    """The program that an upstream's `command` starts. With no `search_path`, this process's own is searched."""
    return shutil.which(str(Path(cwd, command).absolute()) if "/" in command else command, path=search_path)
