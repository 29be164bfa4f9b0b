"""The chained log of runs that `--run-log` keeps."""

import codecs
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import rfc8785

from glp_schema.chain import GENESIS_HASH
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE


def check_run_log(file: IO[bytes]) -> tuple[int, str]:
    """The number of runs, and the last one's hash. Raises `GlpError` at the first line that breaks the chain."""
    count, last_hash = 0, GENESIS_HASH
    for text in filter(bytes.strip, file):
        count += 1
        try:
            line = json.loads(text.removeprefix(codecs.BOM_UTF8))
            is_sound = line.pop("entry_hash") == (own_hash := _hash(line)) and line["prev_hash"] == last_hash
        except (LookupError, TypeError, AttributeError, *UNDECODABLE):
            is_sound = False
        if not is_sound:
            cause = f"Run {count} in {file.name} is cut or altered, or the one before it was removed."
            raise GlpError(cause, "Keep the file as it is, tell QA, and start a new log.")
        last_hash = own_hash
    return count, last_hash


@contextmanager
def checked_log(path: Path) -> Iterator[tuple[IO[bytes], int, str]]:
    """The log, locked and open for appending, with what `check_run_log` gives."""
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        yield file, *check_run_log(file)


def append_run(path: Path, run: dict[str, Any]) -> None:
    with checked_log(path) as (file, count, last_hash):
        line: dict[str, Any] = {"run": run, "run_log_version": "1", "prev_hash": last_hash}
        # An editor may have taken the last line break away.
        start = b"\n" if count and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n" else b""
        file.write(start + rfc8785.dumps(line | {"entry_hash": _hash(line)}) + b"\n")
        file.flush()
        os.fsync(file.fileno())


def _hash(line: dict[str, Any]) -> str:
    return hashlib.sha256(rfc8785.dumps(line)).hexdigest()
