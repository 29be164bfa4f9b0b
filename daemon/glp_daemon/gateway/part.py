"""Starts the HTTPS listener if the config has one. Nothing else of it is imported until then."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from glp_daemon.background import spawn
from glp_daemon.part import Part
from glp_schema.errors import GlpError

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon
    from glp_daemon.gateway.identity.tokens import Tokens
    from glp_daemon.gateway.listener import Listener
    from glp_daemon.gateway.request import Request

NOT_LISTENING = "https listener"


class Gateway(Part):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__(daemon)
        # Gets each authenticated request that is not for /mcp. It answers, or raises `HttpRefusal`.
        self.handler: Callable[[Request], Awaitable[None]] | None = None
        self._listener: Listener | None = None
        self._has_started = False
        self._moving = asyncio.Lock()
        self._socket: socket.socket | None = None
        self._address: tuple[str, int] | None = None
        self._bind()  # a port that is taken stops the daemon before its start is on the trail

    @cached_property
    def tokens(self) -> "Tokens":
        from glp_daemon.gateway.identity.tokens import Tokens

        return Tokens(self.daemon)

    def configure(self) -> None:
        config, listener = self.daemon.config.listen, self._listener
        if config is not None and listener is not None:
            listener.configure(config)
        if self._has_started and self._wanted_address() != self._address:
            spawn(self._move())

    async def start(self) -> None:
        self._serve()
        self._has_started = True

    def note_last_entries(self) -> None:
        if self._listener is not None:
            self._listener.refusals.flush()

    async def stop(self) -> None:
        async with self._moving:
            if self._listener is not None:
                await self._listener.close()

    def report(self) -> dict[str, str]:
        return {"HTTPS": self._listener.report()} if self._listener else {}

    def _wanted_address(self) -> tuple[str, int] | None:
        return (config.bind, config.port) if (config := self.daemon.config.listen) else None

    def _bind(self) -> None:
        self._socket = self._address = None
        if (config := self.daemon.config.listen) is not None:
            from glp_daemon.gateway.listener import bind

            self._socket, self._address = bind(config), self._wanted_address()

    def _serve(self) -> None:
        if (config := self.daemon.config.listen) is not None and self._socket is not None:
            from glp_daemon.gateway.listener import Listener

            self._listener = Listener(self, config, self._socket)

    async def _move(self) -> None:
        """A reload has added the listener, taken it away or given it another address."""
        async with self._moving:
            if self._wanted_address() == self._address or self.daemon.is_stopping:
                return
            if (old := self._listener) is not None:
                await old.close()
                old.refusals.flush()
                self._listener = None
            try:
                self._bind()
                self._serve()
                self.daemon.alerts.clear(NOT_LISTENING)
            except GlpError as error:
                self._socket = self._address = None
                self.daemon.alerts.alert(NOT_LISTENING, f"Nothing listens on HTTPS. {error} Then reload.")
