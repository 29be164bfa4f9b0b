"""A REST or LLM API as a link: it greets and lists like an MCP server, and a tool call becomes one request."""

import asyncio
import base64
from contextlib import suppress

from glp_daemon.calls.call import Call, NotSent
from glp_daemon.protocol.exact_json import BadJson, JsonObject, encode, parse, table
from glp_daemon.protocol.messages import METHOD_NOT_FOUND, Answer, error_answer, response_line
from glp_daemon.protocol.revisions import OWN_INFO
from glp_daemon.remote.client import Reply
from glp_daemon.remote.endpoints import Endpoint
from glp_daemon.remote.inference import facts_of
from glp_daemon.remote.link import RemoteLink
from glp_daemon.remote.openapi import read_endpoints
from glp_daemon.remote.replies import as_text, shown_headers, status_line, status_of
from glp_daemon.upstreams.link import Pending
from glp_schema.errors import GlpError, Refusal

RESPONSE_KEY = "glp-audit/response"


class ApiLink(RemoteLink):
    _endpoints: dict[str, Endpoint]

    async def connect(self) -> None:
        try:
            self._endpoints = await asyncio.to_thread(read_endpoints, self.name, self.config)
        except GlpError as error:
            raise NotSent(error.cause) from None

    def examine(self, call: Call, tool: JsonObject) -> None:
        endpoint, arguments = self._endpoints[tool["name"]], table(call.params.get("arguments"))
        call.sent_as = f"{endpoint.method} {endpoint.outgoing(arguments).path}"
        if self.config.kind == "llm" and table(arguments.get("body", arguments)).get("stream") is True:
            raise Refusal("arguments", "A tool's result comes whole. Nothing was done.", "Leave out `stream`.")

    async def carry(self, pending: Pending, method: str, params: JsonObject, seconds: float | None) -> None:
        if method == "initialize":
            greeting = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
            answer = Answer(encode(greeting | {"serverInfo": OWN_INFO}))
        elif method == "tools/list":
            answer = Answer(encode({"tools": [each.definition(self.config.kind) for each in self._endpoints.values()]}))
        elif method == "tools/call":
            if not await self.is_still_wanted(pending):
                return
            answer = await self._call(self._endpoints[params["name"]], table(params.get("arguments")), seconds)
        else:
            answer = error_answer(METHOD_NOT_FOUND, "Method not found")
        self.line_received(response_line(b"%d" % pending.id, answer))

    def _write(self, line: bytes) -> bool:
        """An API takes no notifications."""
        return self.is_open

    async def _call(self, endpoint: Endpoint, arguments: JsonObject, seconds: float | None) -> Answer:
        _, target, headers, body = endpoint.outgoing(arguments)
        headers = {"accept": "application/json, */*;q=0.5"} | headers
        with await self.access.send(endpoint.method, target, headers, body, seconds) as reply:
            answered = self.access.scrubbed(await reply.read())
        facts = {"status": reply.status} | (facts_of(answered) if self.config.kind == "llm" else {})
        about = facts | {"headers": shown_headers(reply, self.access)}
        return Answer(encode(_tool_result(reply, answered) | {"_meta": {RESPONSE_KEY: about}}))


def _tool_result(reply: Reply, body: bytes) -> JsonObject:
    is_error = status_of(reply.status, is_write=False) != "ok"
    result: JsonObject = {"content": [], "isError": is_error}
    if is_error or not body:
        doubt = " The request may have taken effect." * (status_of(reply.status, is_write=True) == "unknown")
        result["content"].append({"type": "text", "text": f"The server answered {status_line(reply)}.{doubt}\n"})
    if (said := as_text(body, reply.headers.get("content-type", ""))) is None:
        blob = {"uri": "glp-audit:response", "mimeType": reply.media_type, "blob": base64.b64encode(body).decode()}
        result["content"].append({"type": "resource", "resource": blob})
    elif said:
        result["content"].append({"type": "text", "text": said})
        with suppress(BadJson):
            if isinstance(tree := parse(said.encode(errors="backslashreplace")), dict):
                result["structuredContent"] = tree
    return result
