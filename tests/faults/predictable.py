"""Runs a real command, whose file names and order of writes are then the same each time.

Usage: predictable.py glp-audit COMMAND ...

strace must be told a path in advance, and counts the calls of each thread by itself.
"""

import asyncio
import contextvars
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from glp_client.cli import main
from glp_daemon.keeping import restore
from glp_daemon.proof import checkpoints, keyring

numbers, one_thread = itertools.count(), ThreadPoolExecutor(1)


async def to_thread(function, *arguments, **options):
    work = partial(contextvars.copy_context().run, function, *arguments, **options)
    return await asyncio.wrap_future(one_thread.submit(work))


if __name__ == "__main__":
    Ed25519PrivateKey.generate = lambda: Ed25519PrivateKey.from_private_bytes(next(numbers).to_bytes(32))
    keyring.new_origin = checkpoints.new_origin = lambda: f"glp-audit/invented/{next(numbers)}"
    restore.now_and_offset = lambda: ("2000-01-01T00:00:00.000000Z", "+00:00")
    asyncio.to_thread = to_thread
    del sys.argv[0]
    sys.exit(main())
