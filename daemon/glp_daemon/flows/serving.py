"""An authenticated request that is not MCP: it takes a route, or it lists or decides held calls."""

import asyncio
from typing import TYPE_CHECKING

from glp_daemon.calls.call import NotSent
from glp_daemon.flows.callers import attribute, route_via
from glp_daemon.flows.errors import answer_error
from glp_daemon.flows.payloads import parts_stand_in, unreadable
from glp_daemon.flows.routing import Router
from glp_daemon.flows.tool_routes import ToolRoutes
from glp_daemon.gateway.request import HttpRefusal, Request
from glp_daemon.operations.dispatcher import Context
from glp_daemon.protocol.exact_json import BadJson, encode, parse_request, table
from glp_schema.control.approvals import APPROVALS, DECIDE
from glp_schema.control.base import PasswordNeeded
from glp_schema.credentials import MASK
from glp_schema.errors import GlpError, Refusal

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

MAX_OPERATION_BYTES = 64 * 1024

_OPERATIONS = {("POST", "/_glp/approve"): DECIDE.name, ("GET", "/_glp/approvals"): APPROVALS.name}


class Service:
    def __init__(self, daemon: "Daemon") -> None:
        self._daemon = daemon
        self._router, self._tools = Router([]), ToolRoutes(daemon)

    async def serve(self, request: Request) -> None:
        """Raises `HttpRefusal` for a request that never became a call."""
        if (task := asyncio.current_task()) is not None:
            self._daemon.keep_until_done(task)
        try:
            if operation := _OPERATIONS.get((request.method, request.raw_path)):
                await self._operate(request, operation)
            else:
                await self._route(request)
        except HttpRefusal:
            raise
        except Refusal as refusal:
            raise HttpRefusal(400, refusal.rule, refusal.cause, refusal.remedy) from None
        except NotSent as error:
            raise HttpRefusal(503, "route:replaced", error.cause, error.remedy) from None

    async def _route(self, request: Request) -> None:
        body = await request.body()
        if self._router.routes is not self._daemon.config.routes:
            self._router = Router(self._daemon.config.routes)
        routed = self._router.find(request.method, request.raw_path)
        if routed.route.tool is not None:
            await self._tools.serve(request, routed, body)
            return
        from glp_daemon.flows.passage import Passage  # the HTTP client loads only with a remote upstream

        passage = Passage(self._daemon, request, routed, body)
        call = attribute(passage.call(), request, routed.path)
        call.stand_ins = (call.stand_ins or {}) | parts_stand_in(request, body)
        await passage.run(call)

    async def _operate(self, request: Request, name: str) -> None:
        try:
            arguments = table(parse_request(await request.body(MAX_OPERATION_BYTES) or b"{}"))
        except BadJson as error:
            raise unreadable(error) from None
        daemon, operation = self._daemon, self._daemon.dispatcher.by_name[name]
        # The refusal of an unknown key is recorded with its value, which may be a password under a misspelt name.
        known = operation.method.params.__struct_encode_fields__
        arguments = {key: value if key in known else MASK for key, value in arguments.items()}
        context = Context(daemon, request.actor, route_via(daemon, request, "control"))
        try:
            result = await daemon.dispatcher.run(operation, context, arguments)
        except PasswordNeeded as needed:
            cause = f"This needs the electronic signature of {needed.cause}."
            raise HttpRefusal(403, "signature:no-password", cause, "Send it again with `password`.") from None
        except GlpError as error:
            await answer_error(daemon, request, error)
        else:
            await request.respond(200, encode(result))
