"""What a command that works with no daemon says of itself."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from glp_client.terminal import printable, say
from glp_schema import __version__
from glp_schema.errors import GlpError
from glp_schema.periods import timestamp_now

# What stands for a folder among the inputs: a bag's manifest covers all of its files.
_FILES_OF_A_FOLDER = ("manifest.json", "journal.db", "journal.db-wal", "journal.head", "segments/*/journal.db")
_LARGE_BYTES = 16 * 1024 * 1024


def add_run_log_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run-log", type=Path, metavar="FILE", help="append this run to a chained log")


def begin_run(inputs: Iterable[Path]) -> dict[str, Any]:
    """Call it before any input is opened as a database: closing a file drops the process's locks on it."""
    with hashing_meanwhile(inputs) as run:
        return run


@contextmanager
def hashing_meanwhile(inputs: Iterable[Path]) -> Iterator[dict[str, Any]]:
    """`begin_run` for a block that changes no input. Large ones are hashed as it works, and stay open until it ends."""
    import socket
    from concurrent.futures import ThreadPoolExecutor

    from glp_daemon.access.people import account_name
    from glp_daemon.journal.files import file_sha256, stream_sha256

    hashes: list[dict[str, str]] = []
    run = {
        "arguments": [printable(word) for word in sys.argv[1:]],
        "started_at": timestamp_now(),
        "host": socket.gethostname(),
        "os_user": account_name(os.geteuid()),
        "product_version": __version__,
        "inputs": hashes,
    }
    files = (
        file
        for path in inputs
        for file in ([found for name in _FILES_OF_A_FOLDER for found in sorted(path.glob(name))] or [path])
        if os.access(file, os.R_OK) and file.is_file()
    )
    with ExitStack() as open_files, ThreadPoolExecutor(1) as thread:
        later = []
        for file in files:
            hashes.append(each := {"name": printable(str(file))})
            if file.stat().st_size < _LARGE_BYTES:
                each["sha256"] = file_sha256(file)
            else:
                later.append((each, thread.submit(stream_sha256, open_files.enter_context(file.open("rb")))))
        try:
            yield run
        finally:
            for each, digest in later:
                each["sha256"] = digest.result()


def end_run(options: argparse.Namespace, run: dict[str, Any], exit_code: int, **facts: object) -> dict[str, Any]:
    """Completes `run`, and appends it to `--run-log` if that was given."""
    run |= {"finished_at": timestamp_now(), "exit_code": exit_code, **facts}
    if options.run_log:
        from glp_client.run_log import append_run

        append_run(options.run_log, run)
    return run


@contextmanager
def offline_run(options: argparse.Namespace, *inputs: Path) -> Iterator[dict[str, Any]]:
    """Logs the run however it ends. The block may set its `exit_code`."""
    from glp_client.run_log import checked_log

    if options.run_log:  # a fault that showed only afterwards would hide that the work was done
        with checked_log(options.run_log):
            pass
    run = begin_run(inputs)
    try:
        yield run
    except GlpError as error:
        end_run(options, run, error.exit_code, error=printable(error.cause))
        raise
    except (Exception, KeyboardInterrupt) as error:
        end_run(options, run, 2 if isinstance(error, Exception) else 130, error=printable(repr(error)))
        raise
    end_run(options, run, run.get("exit_code", 0))


def say_with_run(options: argparse.Namespace, data: object, lines: Iterable[str], run: dict[str, Any]) -> None:
    import msgspec

    say(options, msgspec.to_builtins(data) | {"run": run}, *lines, *run_text(run).split("\n"))


def run_text(run: dict[str, Any]) -> str:
    lines = [f"Run by {run['os_user']} on {run['host']} at {run['started_at']}, with glp-audit {__version__}."]
    return "\n".join(lines + [f"  SHA-256 {each['sha256']}  {each['name']}" for each in run["inputs"]])
