"""`glp-audit-shim`: what a host starts in place of an MCP server. It relays lines to the daemon's socket.

It decides nothing, starts no daemon and tries no other socket. It outlives a restart of the daemon:
open requests are told that their outcome is unknown, and none is ever sent again. Standard library only.
"""

import json
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any, BinaryIO

from glp_client.hello import BUFFER_BYTES, NoDaemon, TurnedAway, Unreachable, say_hello, socket_path
from glp_schema import __version__, wire

USAGE = f"""usage: glp-audit-shim [--socket PATH] [--role ROLE] [--upstream NAME] [--study ID]

Connects the MCP host that starts it to the glp-audit daemon.

  --socket PATH    the daemon's socket (else {wire.SOCKET_VARIABLE}, else {wire.DEFAULT_SOCKET})
  --role ROLE      operator (the default), approver, qa or admin
  --upstream NAME  show only this server, under its own tool names
  --study ID       record each call as part of this study

example:
  glp-audit-shim --upstream fs"""

OPTIONS = ("--socket", "--role", "--upstream", "--study")
RESTART_PATIENCE_SECONDS = 3
RETRY_SECONDS = 0.1
RECONNECT_SECONDS = 1
PARSED_UP_TO_BYTES = 1024 * 1024
JUST_STOPPED = "The glp-audit daemon has just stopped. Try again."
LOST = (
    "The glp-audit daemon stopped while this request was open, so its outcome is unknown. "
    "It may have taken effect and was not sent again. Check before you repeat it."
)
UNFINISHED = (
    "The server had the call before it asked for input, so it may have taken effect. Check before you repeat it."
)

# The daemon writes every response this way, so that a large one need not be parsed.
_RESPONSE = re.compile(rb'\{"jsonrpc":"2.0","id":("(?:[^"\\]|\\.)*"|[^,"]+),"(result|error)":')

# Each request by its id, with the request itself where it sets up something lasting.
Requests = dict[Any, dict[str, Any] | None]


class Shim:
    def __init__(self, path: str, hello: dict[str, Any]) -> None:
        self._path, self._hello = path, hello
        self._daemon: socket.socket | None = None
        self._reader: threading.Thread | None = None
        self._state = threading.Lock()  # guards `_daemon` and `_open`
        self._connecting = threading.Lock()
        self._output = threading.Lock()
        self._open: Requests = {}
        self._standing: dict[str, dict[str, Any]] = {}
        self._is_ending = False
        self._patient_until = 0.0

    def run(self) -> int:
        try:
            self._connect()
        except Unreachable as error:
            print(f"glp-audit-shim: {error}", file=sys.stderr)
        host = open(0, "rb", buffering=BUFFER_BYTES, closefd=False)  # noqa: SIM115
        while line := host.readline(wire.MAX_REQUEST_BYTES + 1):
            if len(line) > wire.MAX_REQUEST_BYTES and not line.endswith(b"\n"):
                self._pass_oversized(line, host)
            else:
                self._pass_on(line if line.endswith(b"\n") else line + b"\n")
        return self._end()

    def _pass_on(self, line: bytes) -> None:
        requests = self._requests_in(line)
        try:
            self._send(self._daemon or self._connect(patiently=bool(requests)), line, requests)
        except Unreachable as error:
            self._answer_unsent(requests, error, is_repeat=b'"requestState"' in line or b'"inputResponses"' in line)

    def _pass_oversized(self, start: bytes, host: BinaryIO) -> None:
        """The daemon refuses and records it. It passes in pieces, so that it costs no more memory here."""
        try:
            daemon = self._daemon or self._connect()
        except Unreachable as error:
            self._answer_unsent(_read_oversized(start, host, None), error)
            return
        requests = _read_oversized(start, host, daemon)
        try:
            self._send(daemon, b"\n", requests)
        except Unreachable as error:
            self._answer_unsent(requests, error)

    def _send(self, daemon: socket.socket, data: bytes, requests: Requests) -> None:
        with self._state:
            if daemon is not self._daemon:
                raise Unreachable(JUST_STOPPED)
            self._open.update(requests)
        try:
            daemon.sendall(data)
        except OSError:
            pass  # the reader answers what is open

    def _answer_unsent(self, requests: Requests, cause: Unreachable, *, is_repeat: bool = False) -> None:
        code, meaning = (wire.OUTCOME_UNKNOWN, UNFINISHED) if is_repeat else (wire.NOT_SENT, "Nothing was sent.")
        for request_id in requests:
            self._answer(request_id, code, f"{cause} {meaning}")

    def _requests_in(self, line: bytes) -> Requests:
        try:
            if len(line) > PARSED_UP_TO_BYTES and (unparsed := _request_by_its_id(line)):
                return unparsed
            parsed = json.loads(line.decode())
        except (ValueError, RecursionError):
            # The daemon reads more than `json` does, such as very long integers, and answers what it cannot read.
            return _request_by_its_id(line)
        requests = {}
        for message in parsed if isinstance(parsed, list) else [parsed]:
            if not isinstance(message, dict) or not isinstance(method := message.get("method"), str):
                continue
            if isinstance(message.get("id"), str | int | float):
                requests[message["id"]] = message if _standing_key(message) else None
            elif method == "notifications/cancelled" and isinstance(message.get("params"), dict):
                self._close(message["params"].get("requestId"), succeeded=False)
        return requests

    def _connect(self, *, patiently: bool = False) -> socket.socket:
        """A daemon that has only just gone is probably restarting, so a request waits a little for it."""
        while True:
            try:
                with self._connecting:
                    return self._daemon or self._say_hello()
            except NoDaemon:
                if not patiently or time.monotonic() >= self._patient_until:
                    raise
            time.sleep(RETRY_SECONDS)

    def _say_hello(self) -> socket.socket:
        resume = [json.dumps({**each, "id": f"resumed-{n}"}) for n, each in enumerate(list(self._standing.values()))]
        daemon, lines = say_hello(self._path, {**self._hello, "resume": resume})
        self._daemon = daemon
        self._reader = threading.Thread(target=self._relay_answers, args=(daemon, lines), daemon=True)
        self._reader.start()
        return daemon

    def _relay_answers(self, daemon: socket.socket, lines: BinaryIO) -> None:
        with daemon, lines:
            try:
                while (line := lines.readline()).endswith(b"\n"):  # half a line would garble the host's input
                    self._note_answers(line)
                    self._write(line)
            except OSError:
                pass
            self._patient_until = time.monotonic() + RESTART_PATIENCE_SECONDS
            with self._state:
                lost, self._open, self._daemon = self._open, {}, None
        for request_id in lost:
            self._answer(request_id, wire.OUTCOME_UNKNOWN, LOST)
        # Subscriptions should come back without waiting for the host's next request.
        while self._daemon is None and not self._is_ending:
            time.sleep(RECONNECT_SECONDS)
            try:
                self._connect()
            except NoDaemon:
                continue
            except TurnedAway:
                return  # asking again each second would only fill the trail

    def _note_answers(self, line: bytes) -> None:
        try:
            if response := _RESPONSE.match(line):
                spelt = response[1]
                self._close(int(spelt) if spelt.isdigit() else json.loads(spelt), succeeded=response[2] == b"result")
            elif line.startswith(b"["):
                for each in json.loads(line):
                    self._close(each["id"], succeeded="result" in each)
        except (ValueError, RecursionError):
            pass

    def _close(self, request_id: object, *, succeeded: bool) -> None:
        request = self._open.pop(request_id, None) if isinstance(request_id, str | int | float) else None
        if request is not None and succeeded:
            self._standing[_standing_key(request)] = request
            if request["method"] == "resources/unsubscribe":
                del self._standing[_standing_key(request)]

    def _answer(self, request_id: object, code: int, message: str) -> None:
        error = {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
        self._write(json.dumps(error).encode() + b"\n")

    def _write(self, line: bytes) -> None:
        with self._output:
            try:
                written = os.write(1, line)
                while written < len(line):
                    written += os.write(1, memoryview(line)[written:])
            except OSError:
                os._exit(0)  # the host is gone

    def _end(self) -> int:
        """The host has closed its end. Answers that are still owed are delivered first."""
        self._is_ending = True
        daemon, reader = self._daemon, self._reader
        if daemon is not None and reader is not None:
            with suppress(OSError):
                daemon.shutdown(socket.SHUT_WR)
            reader.join()
        return 0 if reader else 1


def _read_oversized(start: bytes, host: BinaryIO, daemon: socket.socket | None) -> Requests:
    """Reads the line to its end. The daemon, if there is one, gets all but the line break."""
    piece, end = start, b""
    while piece:
        end = (end + piece[-wire.LINE_END_BYTES :])[-wire.LINE_END_BYTES :]
        if daemon is not None:
            with suppress(OSError):  # the line break, which waits until the id is known, finds that out too
                daemon.sendall(piece.removesuffix(b"\n"))
        piece = b"" if piece.endswith(b"\n") else host.readline(BUFFER_BYTES)
    return _request_by_its_id(start[: wire.LINE_END_BYTES] + end)


def _request_by_its_id(line: bytes) -> Requests:
    return {json.loads(found): None} if b'"method"' in line and (found := wire.find_id(line)) else {}


def _standing_key(request: dict[str, Any]) -> str:
    """Names what a request sets up for the rest of the connection, if anything."""
    method = request["method"]
    if method in ("resources/subscribe", "resources/unsubscribe") and isinstance(request.get("params"), dict):
        return f"subscription {request['params'].get('uri')}"
    return str(method) if method in ("initialize", "logging/setLevel") else ""


def _options(arguments: list[str]) -> dict[str, str]:
    """Read by hand, since importing argparse would add a fifth to the start time."""
    if {"-h", "--help", "--version"} & set(arguments):
        print(f"glp-audit-shim {__version__}" if "--version" in arguments else USAGE)
        sys.exit(0)
    words = [
        word for argument in arguments for word in (argument.split("=", 1) if argument[:2] == "--" else [argument])
    ]
    names, values = words[::2], words[1::2]
    if len(names) != len(values) or not set(names) <= set(OPTIONS):
        wrong = next((name for name in names if name not in OPTIONS), names[-1])
        print(f"glp-audit-shim: {wrong!r} is not an option, or lacks its value.\n\n{USAGE}", file=sys.stderr)
        sys.exit(2)
    return {name[2:]: value for name, value in zip(names, values, strict=True)}


def main() -> int:
    options = _options(sys.argv[1:])
    path = socket_path(options.pop("socket", None))
    for descriptor in (0, 1):  # Node hands its children pipes that may be non-blocking
        os.set_blocking(descriptor, True)
    try:
        return Shim(path, {"mode": "mcp", **options}).run()
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
