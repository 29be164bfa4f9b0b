"""The launcher: runs one upstream process on the daemon's pipes, and leaves nothing of it behind.

Its standard input is a socket. The daemon sends one JSON line (the upstream's name, how it expects
that to be started, and its secrets) together with three descriptors. The launcher replies with a line
holding `pid` or `error`, and later one holding `ended`. When the socket closes, the upstream is ended.
An empty request asks only for the launcher's `uid`.

Given the path of a config, as it is under systemd, it starts only what that file says. Without one it
is the daemon's own child, under the same account, and there is nothing to guard.
"""

import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")
SECONDS_TO_TERM = 1
SECONDS_TO_KILL = 5
MAX_REQUEST_BYTES = 4 * 1024 * 1024

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


def main() -> None:
    daemon = socket.socket(fileno=0)
    start, pipes, _, _ = socket.recv_fds(daemon, 1, 3)
    if not start:
        return
    request = json.loads(start + daemon.makefile("rb").readline(MAX_REQUEST_BYTES))
    if not request:
        _tell(daemon, uid=os.geteuid())
        return
    # Whatever the upstream leaves behind becomes our child, even in another session, so it can be found.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        if len(sys.argv) > 1:
            _check_against_config(request, Path(sys.argv[1]))
        upstream = _start(request["launch"], request["secrets"], pipes)
    except OSError as error:
        _tell(daemon, error=f"{error.filename or request['launch']['command']}: {error.strerror}")
        return
    except ValueError as error:
        _tell(daemon, error=str(error))
        return
    finally:
        for pipe in pipes:
            os.close(pipe)
    _tell(daemon, pid=upstream.pid)
    _supervise(upstream, daemon)


def _check_against_config(request: dict[str, Any], path: Path) -> None:
    from glp_daemon.config_file import read_config
    from glp_schema.errors import GlpError

    try:
        upstream = read_config(path).upstreams.get(request["name"])
    except GlpError as error:
        raise ValueError(str(error)) from None
    # The daemon records the config that it loaded. A file that has changed since would start something unrecorded.
    if upstream is None or upstream.launch() != request["launch"] or set(upstream.secrets) != set(request["secrets"]):
        raise ValueError(f"its entry in {path} has changed since the daemon read it; run `glp-audit reload`")


def _start(launch: dict[str, Any], secrets: dict[str, str], pipes: list[int]) -> "subprocess.Popen[bytes]":
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return subprocess.Popen(
        [launch["command"], *launch["args"]],
        stdin=pipes[0],
        stdout=pipes[1],
        stderr=pipes[2],
        cwd=launch["cwd"],
        env=inherited | launch["env"] | secrets,
        start_new_session=True,
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0),
    )


def _supervise(upstream: "subprocess.Popen[bytes]", daemon: socket.socket) -> None:
    exited = _readable_on_exit(upstream.pid)
    signal.signal(signal.SIGTERM, lambda *_: daemon.shutdown(socket.SHUT_RD))
    select.select([exited, daemon.fileno()], [], [])
    deadline = time.monotonic() + SECONDS_TO_KILL
    # Its input is closed by now, on which a well-behaved server ends by itself.
    if not select.select([exited], [], [], SECONDS_TO_TERM)[0]:
        _signal_all(upstream.pid, signal.SIGTERM)
        if not select.select([exited], [], [], deadline - time.monotonic())[0]:
            _signal_all(upstream.pid, signal.SIGKILL)
    select.select([exited], [], [])
    status = upstream.wait()
    _tell(daemon, ended=f"exit status {status}" if status >= 0 else f"signal {-status}")
    _signal_all(upstream.pid, signal.SIGTERM)
    while _any_child_left():
        if time.monotonic() > deadline:
            _signal_all(upstream.pid, signal.SIGKILL)
        time.sleep(0.02)


def _readable_on_exit(pid: int) -> int:
    """Not `os.pidfd_open`, which Pythons built for old systems, such as conda's, do not have."""
    readable, writable = os.pipe()

    def watch() -> None:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        os.close(writable)

    threading.Thread(target=watch, daemon=True).start()
    return readable


def _signal_all(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 - a glob raises when a process ends under it
        with suppress(OSError):
            if b"\nPPid:\t%d\n" % os.getpid() in Path("/proc", pid, "status").read_bytes():
                os.kill(int(pid), number)


def _any_child_left() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _tell(daemon: socket.socket, **news: object) -> None:
    with suppress(OSError):
        daemon.sendall(json.dumps(news).encode() + b"\n")


if __name__ == "__main__":
    main()
