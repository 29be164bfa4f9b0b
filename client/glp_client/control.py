"""The typed client of the control API."""

import argparse
from collections.abc import Callable
from typing import Any, Self

import msgspec

from glp_client.hello import Unreachable, say_hello, socket_path
from glp_schema.control.base import Method, P, PasswordNeeded, R
from glp_schema.errors import GlpError


class _Failure(msgspec.Struct):
    cause: str
    remedy: str
    exit_code: int
    needs_password: bool = False


class _Error(msgspec.Struct):
    data: _Failure


class _Progress(msgspec.Struct):
    value: Any


class _Message(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw()
    error: _Error | None = None
    params: _Progress | None = None


class ControlClient:
    """One connection, with one operation at a time. Every failure is a `GlpError`."""

    def __init__(self, socket: str | None = None, role: str | None = None) -> None:
        try:
            self._socket, self._lines = say_hello(socket_path(socket), {"mode": "control", "role": role})
        except Unreachable as error:
            raise GlpError(str(error)) from None

    def call(self, method: Method[P, R], params: P, on_progress: Callable[[Any], None] = lambda value: None) -> R:
        request = encoded({"jsonrpc": "2.0", "id": 1, "method": method.name, "params": params})
        message = self._exchange(request + b"\n")
        while message.params is not None:
            on_progress(message.params.value)
            message = self._exchange(b"")
        if message.error is not None:
            kind = PasswordNeeded if message.error.data.needs_password else GlpError
            error = kind(message.error.data.cause, message.error.data.remedy)
            error.exit_code = message.error.data.exit_code
            raise error
        return msgspec.json.decode(message.result, type=method.result)

    def close(self) -> None:
        self._lines.close()
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _exchange(self, request: bytes) -> _Message:
        try:
            if request:
                self._socket.sendall(request)
            line = self._lines.readline()
        except OSError:
            line = b""
        if not line.endswith(b"\n"):
            raise GlpError("The daemon stopped before it answered.", "Once it is back, check whether this took effect.")
        return msgspec.json.decode(line, type=_Message)


def encoded(request: object) -> bytes:
    try:
        return msgspec.json.encode(request)
    except UnicodeEncodeError:
        raise GlpError("An argument is not valid UTF-8.", "Check the terminal's encoding.") from None


def from_base64(piece: str) -> bytes:
    """A piece of a file that the daemon streams. This is three times as quick as the module `base64`."""
    return msgspec.convert(piece, bytes)


def connect(options: argparse.Namespace) -> ControlClient:
    """A client for a command's `--socket` and `--role`."""
    return ControlClient(options.socket, options.role)


def ask(options: argparse.Namespace, method: Method[P, R], params: P) -> R:
    with connect(options) as client:
        return client.call(method, params)
