"""Runs heavy work in a process of its own, where it holds neither the event loop nor the interpreter."""

import asyncio
import inspect
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, TypeVar

from glp_daemon.access.boundary import TRAIL_BOUNDARY
from glp_schema.errors import GlpError

R = TypeVar("R")

NICENESS = 19
PACE_SECONDS, REST_SECONDS = 0.04, 0.02
BUSY_SHARE = 0.3
_REST = signal.SIGURG  # ignored by a worker that has not got as far as its handler
_LENGTH_BYTES = 8
# More at once would only take the cores from the calls.
_room = asyncio.Semaphore(2)


async def run_in_process(
    function: Callable[..., R],
    *arguments: object,
    progress: Callable[[object], Awaitable[None]] | None = None,
    sends_little: bool = False,
) -> R:
    """Calls `function(*arguments)`. If that takes `progress`, what it passes there arrives as a tuple."""
    pipe = asyncio.subprocess.PIPE
    async with _room:
        process = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe)
        assert process.stdin is not None
        assert process.stdout is not None
        # A job that sends much may itself be what keeps the loop busy.
        pacing = asyncio.create_task(_pace(process)) if sends_little or not progress else None
        try:
            process.stdin.write(pickle.dumps((function, arguments, TRAIL_BOUNDARY.get())))
            while True:
                size = int.from_bytes(await process.stdout.readexactly(_LENGTH_BYTES))
                kind, value = pickle.loads(await process.stdout.readexactly(size))
                if kind == "error":
                    raise value
                if kind == "result":
                    result: R = value
                    return result
                if progress is not None:
                    await progress(value)
        except asyncio.IncompleteReadError:
            raise GlpError("The work was cut short.", "Try again; the daemon's log may say why.") from None
        finally:
            if pacing is not None:
                pacing.cancel()
            if process.returncode is None:
                process.kill()
            await process.wait()


async def _pace(process: asyncio.subprocess.Process) -> None:
    """While calls keep the event loop busy, the worker rests half the time. Even at low priority it would slow them."""
    with suppress(ProcessLookupError):
        while True:
            before = time.thread_time()
            await asyncio.sleep(PACE_SECONDS)
            if time.thread_time() - before > BUSY_SHARE * PACE_SECONDS:
                process.send_signal(_REST)


def _send(answers: BinaryIO, kind: str, value: Any) -> None:
    message = pickle.dumps((kind, value))
    try:
        answers.write(len(message).to_bytes(_LENGTH_BYTES) + message)
        answers.flush()
    except BrokenPipeError:
        os._exit(1)  # the daemon is gone


def _end_with_the_daemon() -> None:
    """Else it could work on the same files as the next daemon's workers."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    os.nice(NICENESS)
    signal.signal(_REST, lambda *_: time.sleep(REST_SECONDS))
    signal.siginterrupt(_REST, False)
    try:
        function, arguments, boundary = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        return  # the daemon went before it had said what to do
    threading.Thread(target=_end_with_the_daemon, daemon=True).start()
    TRAIL_BOUNDARY.set(boundary)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a plugin prints goes to the log
    if "progress" in inspect.signature(function).parameters:
        function = partial(function, progress=lambda *values: _send(answers, "progress", values))
    try:
        _send(answers, "result", function(*arguments))
    except Exception as error:
        _send(answers, "error", error)


if __name__ == "__main__":
    _main()
