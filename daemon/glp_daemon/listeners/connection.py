"""One connection to the socket: its hello, then a host's session or a control client's."""

import asyncio
import secrets
import socket
import struct
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from glp_daemon.access.people import NotAdmitted
from glp_daemon.access.roles import MANAGE_SIGNERS
from glp_daemon.background import log, spawn
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.lines import LineReader
from glp_daemon.listeners.control import ControlSession
from glp_daemon.listeners.outbox import Outbox
from glp_daemon.protocol.exact_json import encode
from glp_daemon.protocol.messages import Answer, error_answer, response_line
from glp_daemon.protocol.revisions import TOOLS_CHANGED
from glp_daemon.sessions.session import Session
from glp_schema import __version__
from glp_schema.config import ROLES
from glp_schema.control.base import Hello
from glp_schema.entry import Actor, Entry, Via
from glp_schema.errors import Refusal, suggest
from glp_schema.shapes import UNDECODABLE
from glp_schema.studies import ADVICE, study_id
from glp_schema.wire import HELLO_METHOD, MAX_REQUEST_BYTES, MAX_RESULT_BYTES, REFUSED, WIRE_VERSION, find_id

if TYPE_CHECKING:
    from glp_daemon.listeners.unix import UnixListener

HELLO_SECONDS = 10
# A shared upstream cannot wait for one host, so a host that leaves this much unread is cut off.
MAX_UNREAD_BYTES = 3 * MAX_RESULT_BYTES


class _Wire(msgspec.Struct):
    wire: int


class _Opening(msgspec.Struct):
    method: str
    params: msgspec.Raw


class Connection(LineReader):
    def __init__(self, listener: "UnixListener") -> None:
        super().__init__(MAX_REQUEST_BYTES)
        self._listener, self._daemon = listener, listener.daemon
        self._session: Session | ControlSession | None = None
        self._is_ending = False
        self.is_congested = False
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._listener.connections.add(self)
        self.outbox = Outbox(self.transport, self._set_congested)
        credentials = transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        _, self._uid, _ = struct.unpack("iII", credentials)
        self._hello_timer = asyncio.get_running_loop().call_later(HELLO_SECONDS, self.transport.abort)
        try:
            self._daemon.people.refuse_successor(self._uid)
            self._identify(None, MANAGE_SIGNERS)
        except NotAdmitted as refusal:  # nothing of a stranger's is read
            self._turn_away(refusal, refusal.actor, b"0")

    def line_received(self, line: bytes) -> None:
        if self._session is not None:
            self._session.receive(line, self.send)
        elif not self._is_ending:
            self._hear_hello(line)

    def long_line_received(self, ends: bytes, size: int) -> None:
        if self._session is not None:
            self._session.refuse_oversized(ends, size, self.send)
        else:
            self.line_received(ends)

    def send(self, line: bytes | None) -> None:
        if line is None or self.transport.is_closing():
            return
        self.outbox.send(line)
        if self.is_congested and self.outbox.unread_bytes > MAX_UNREAD_BYTES:
            log.warning("a host stopped reading and was cut off", uid=self._uid)
            self.transport.abort()

    def pause_writing(self) -> None:
        self.outbox.set_blocked(True)

    def resume_writing(self) -> None:
        self.outbox.set_blocked(False)

    def eof_received(self) -> bool:
        self.end_line()
        self._end()
        return True  # answers may still be owed

    def connection_lost(self, exc: Exception | None) -> None:
        self._hello_timer.cancel()
        self._listener.connections.discard(self)
        self.outbox.discard()
        self._set_congested(False)
        self._end()
        self.closed.set_result(None)

    def _set_congested(self, is_congested: bool) -> None:
        if is_congested == self.is_congested:
            return
        self.is_congested = is_congested
        (self.pause if is_congested else self.resume)("congested")
        if isinstance(self._session, Session):
            self._session.seats.set_congested(is_congested)

    def _identify(self, role: str | None, scope: str | None = None) -> Actor:
        """Root gets as far as the hello because it may manage signers; `People` refuses it all else."""
        return self._daemon.people.identify(self._uid, role, scope)

    def _hear_hello(self, line: bytes) -> None:
        request_id = find_id(line) or b"null"
        try:
            actor = self._identify(None, MANAGE_SIGNERS)
            hello = _read_hello(line)
            role = hello.role or ("operator" if hello.mode == "mcp" else None)
            # At a shared workstation the connection outlasts whoever is logged in now.
            if role is not None and (self._uid not in self._daemon.people.shared or role not in ROLES):
                actor = self._identify(role)
            upstreams = self._daemon.upstreams.by_name
            if hello.upstream is not None and hello.upstream not in upstreams:
                cause = f"The daemon has no upstream `{hello.upstream[:100]}`."
                raise Refusal("upstream:unknown", cause, suggest(hello.upstream, upstreams))
            if (study := study_id(hello.study or "")) is None and hello.study is not None:
                raise Refusal("study:invalid", f"`{hello.study[:100]}` cannot be a study's id.", ADVICE)
        except Refusal as refusal:
            self._turn_away(refusal, refusal.actor if isinstance(refusal, NotAdmitted) else actor, request_id)
            return
        self._hello_timer.cancel()
        welcome = {"wire": WIRE_VERSION, "version": __version__, "principal": actor.id}
        identify = partial(self._identify, role)
        if hello.mode == "control":
            self._session = ControlSession(self._daemon, self, identify, "unix")
        else:
            self._session = Session(self._daemon, self, identify, "unix", hello.upstream)
            if study is not None:
                self._session.via = msgspec.structs.replace(self._session.via, study=study)
        self.send(response_line(request_id, Answer(encode(welcome))))
        if hello.resume and isinstance(self._session, Session):
            self._resume(self._session, hello.resume)

    def _resume(self, session: Session, standing: list[str]) -> None:
        """The host knows nothing of the restart, so it is not given these answers a second time."""
        for request in standing:
            session.receive(request.encode(errors="surrogatepass"), lambda _: None)
        session.subscriptions.has_listed_tools = True
        session.subscriptions.list_changed(TOOLS_CHANGED)

    def _turn_away(self, refusal: Refusal, actor: Actor, request_id: bytes) -> None:
        async def record_then_answer() -> None:
            if actor.id != "unknown" or self._listener.strangers.gets_an_entry(actor):
                via = Via("unix", "control", secrets.token_hex(6))
                entry = Entry(kind="local", record_class="access", principal=actor, via=via, method="connect")
                entry.status, entry.rule, entry.error = "denied", refusal.rule, refusal.cause
                with suppress(JournalUnavailable):
                    await self._daemon.recorder.record(entry)
            self.send(response_line(request_id, error_answer(REFUSED, str(refusal))))
            self.outbox.close()

        self._is_ending = True
        spawn(record_then_answer())

    def _end(self) -> None:
        async def finish() -> None:
            if self._session is not None:
                await self._session.finish()
            self.outbox.close()

        if not self._is_ending:
            self._is_ending = True
            spawn(finish())


def _read_hello(line: bytes) -> Hello:
    try:
        opening = msgspec.json.decode(line, type=_Opening)
        if opening.method == HELLO_METHOD:
            # The version is read first, since all else may differ in another one.
            if (theirs := msgspec.json.decode(opening.params, type=_Wire).wire) != WIRE_VERSION:
                raise Refusal(
                    "wire:version",
                    f"This client speaks wire version {theirs}, and the daemon ({__version__}) version {WIRE_VERSION}.",
                    "Install the same release of glp-audit for both, then restart the host.",
                )
            return msgspec.json.decode(opening.params, type=Hello)
    except UNDECODABLE:
        pass
    raise Refusal("wire:hello", "The connection did not begin with a hello.", "Connect through glp-audit-shim.")
