"""Spares a test's daemon what the test is not about: its imports, a costly password hash and its workers' low priority.

The daemon, or a plain command, is forked from a process that has loaded its modules, and then runs its script as
Python would.
Run as a program: `quick_start.py` forks for the socket on its input; `quick_start.py SCRIPT ...` runs one script.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

PYTHON = [sys.executable, "-P"]
PREFIX = [*PYTHON, __file__]
NOT_NICE = str(Path(__file__).with_name("not_nice"))  # for PYTHONPATH
CHEAP_SCRYPT = (16, 8, 1)


class Forked:
    """A Python script in a process of its own, with the methods of `subprocess.Popen` that end it and wait for it."""

    def __init__(self, command, *streams, cwd=".", env=None):
        """`streams` are its standard error, output and input, as far as they are given. `env` is added."""
        self.args, self.returncode = [*map(str, command)], None
        environment = frozenset(each for each in os.environ.items() if each[0] != "PYTEST_CURRENT_TEST")
        self._news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            order = json.dumps([self.args, str(Path(cwd).absolute()), env or {}]).encode()
            socket.send_fds(_forker(environment)[0], [order], [each.fileno() for each in (theirs, *streams)])
        self.pid = int(self._news.recv(32))

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            (ending := select.poll()).register(self._news, select.POLLIN)
            if not ending.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = int(self._news.recv(32, socket.MSG_PEEK))  # another thread may be waiting too
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(command, env, cwd=".", input=None):  # noqa: A002
    """Like `subprocess.run`, with the output captured as text."""
    with ExitStack() as files:
        stderr, stdout, stdin = (files.enter_context(TemporaryFile("w+")) for _ in range(3))
        stdin.write(input or "")
        stdin.seek(0)
        status = Forked(command, stderr, stdout, stdin, cwd=cwd, env=env).wait()
        stdout.seek(0), stderr.seek(0)
        return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


@cache
def _forker(environment):
    """The socket on which it takes commands, and its process. It ends when that socket does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        return ours, subprocess.Popen(PREFIX, stdin=theirs, stdout=subprocess.DEVNULL, env=dict(environment))


def _load_the_daemon():
    import glp_client.cli
    import glp_client.control  # noqa: F401
    import glp_daemon.serve  # noqa: F401
    from glp_daemon.operations.dispatcher import Dispatcher
    from glp_daemon.part import part_classes

    part_classes()
    Dispatcher()
    gc.freeze()


def _next_command():
    """Returns only in a new process. That process's parent sends the test its pid, and later its exit status."""
    commands = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        order, descriptors, _, _ = socket.recv_fds(commands, 1 << 20, 4)
        if not order:
            os._exit(0)
        with socket.socket(fileno=descriptors[0]) as news, ExitStack() as received:
            for descriptor in descriptors[1:]:
                received.callback(os.close, descriptor)
            if os.fork():
                continue
            commands.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for descriptor, standard in zip(descriptors[1:], (2, 1, 0), strict=False):
                os.dup2(descriptor, standard)
            if not (pid := os.fork()):
                command, cwd, env = json.loads(order)
                os.chdir(cwd)
                os.environ.update(env)
                return command
            with suppress(OSError):
                news.send(b"%d" % pid)
                news.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)


if __name__ == "__main__":
    from glp_daemon.signatures import keys

    keys.COST = CHEAP_SCRYPT  # a sealed key says what it cost, so the product opens these as it does any other
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), NOT_NICE]))
    if not (script := sys.argv[1:]):
        _load_the_daemon()
        script = _next_command()
    sys.argv = script
    runpy.run_path(script[0], run_name="__main__")
