"""A REST or LLM API as the target of a request that came by a route: api2api and api2llm."""

import asyncio
import re
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from glp_daemon.access.http_rules import is_reading
from glp_daemon.calls.call import Call, Nature, NotSent, Outcome
from glp_daemon.calls.path import Recorded
from glp_daemon.flows.callers import route_via
from glp_daemon.flows.errors import answer_error, stream_error
from glp_daemon.flows.payloads import form_fields, overriding_parts, query_of, request_body, response_body
from glp_daemon.flows.routing import Routed
from glp_daemon.flows.streaming import Stream
from glp_daemon.gateway.request import Request
from glp_daemon.protocol.exact_json import JsonObject, encode, table, text
from glp_daemon.protocol.messages import Answer
from glp_daemon.protocol.names import full_name
from glp_daemon.remote.client import Reply
from glp_daemon.remote.endpoints import refuse_method_override
from glp_daemon.remote.inference import facts_of
from glp_daemon.remote.paths import SEGMENT_SIGNS, filled
from glp_daemon.remote.replies import shown_headers, status_of
from glp_daemon.remote.upstream import RemoteUpstream
from glp_schema.config.remote import CONTROL_CHARACTER, HEADER_NAME, OWN_HEADERS
from glp_schema.credentials import MASK
from glp_schema.entry import Via

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

POLL_SECONDS = 0.1

# A caller's other headers stay here: any of them could hold a credential or change what the upstream does.
_PASSED = ("accept", "accept-language", "content-type", "range", "prefer", "if-match", "if-none-match", "if-range")
_PASSED_TOO = ("if-modified-since", "if-unmodified-since", "anthropic-version", "anthropic-beta", "openai-beta")
# These differ from one attempt to the next, so an approval is not bound to them.
_PASSED_UNBOUND = ("idempotency-key", "traceparent", "tracestate", "x-request-id")
# They speak of the upstream's host, or of the lab's session there, and not of the answer.
_KEPT_BACK = re.compile(
    r"date|server|set-cookie2?|alt-svc|strict-transport-security|(www|proxy)-authenticate|access-control-.*|x-audit-.*"
)
# A page that an upstream returns must not run as a page of the listener's.
_INERT = [(b"content-security-policy", b"sandbox"), (b"x-content-type-options", b"nosniff")]


class Passage:
    def __init__(self, daemon: "Daemon", request: Request, routed: Routed, body: bytes) -> None:
        self._daemon, self._request, self._route, self._body = daemon, request, routed.route, body
        self._path, self._target = filled(self._route.upstream_path or self._route.path, routed.values, SEGMENT_SIGNS)
        self._upstream = self._current_upstream()
        self._kind = self._upstream.config.kind
        self._headers: dict[str, str] = {}
        self._stream: Stream | None = None
        self._response: tuple[int, list[tuple[bytes, bytes]], bytes] = (0, [], b"")

    def call(self) -> Call:
        """Raises `Refusal`."""
        request, server = self._request, self._route.upstream
        params: JsonObject = request_body(request, self._body)
        refuse_method_override([*table(params.get("arguments")), *overriding_parts(request, self._body)])
        bound, unbound = self._given(*_PASSED, *_PASSED_TOO, *self._route.pass_headers), self._given(*_PASSED_UNBOUND)
        params |= {key: value for key, value in (("headers", bound), ("_meta", unbound)) if value}
        self._headers = unbound | bound
        name = full_name(server, f"{request.method} {self._path}")
        call = Call(request.actor, self._via(params), request.method, Nature.HTTP, server, name, params)
        call.hinted_read_only = is_reading(self._kind, request.method, self._path)
        if query := query_of(request):
            fields = form_fields(query)
            refuse_method_override(fields)
            # A word with no `=` after it is a value too.
            params["query"], self._target = query, f"{self._target}?{query}"
            call.stand_ins = {"query": {name if value else MASK: MASK for name, value in fields.items()}}
        return call

    async def run(self, call: Call) -> None:
        try:
            await self._daemon.path.run(call, self)
        except Recorded as recorded:
            if self._stream is None:
                await answer_error(self._daemon, self._request, recorded.error, is_llm=self._kind == "llm")
            else:
                await self._request.write(stream_error(recorded.error), is_last=True)
            return
        status, headers, body = self._response
        if self._stream is not None:
            await self._request.write(self._stream.withheld, is_last=True)
        elif self._request.method == "HEAD":
            await self._request.start(status, headers)
            await self._request.write(b"", is_last=True)
        else:
            await self._request.respond(status, body, headers)

    async def reach(self, call: Call) -> None:
        if call.nature is not Nature.HTTP:
            raise NotSent("Old values are read for tools only, and this request came by a route.")
        self._stop_if_gone()

    async def hold(self, until: "asyncio.Future[Any]", seconds: float, message: str) -> None:
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        while not until.done() and not self._daemon.is_stopping and (left := end - loop.time()) > 0:
            self._stop_if_gone()
            await asyncio.wait([until], timeout=min(left, POLL_SECONDS))
        self._request.caller()  # the wait may have outlasted the credential

    def staying(self) -> nullcontext[None]:
        return nullcontext()

    def beside(self, server: str) -> "Passage":
        return self

    async def forward(self, call: Call) -> Outcome:
        self._stop_if_gone()
        if self._upstream.is_retired:
            self._follow_reload()
        upstream = self._upstream
        upstream.passing += 1
        try:
            sending = upstream.access.send(
                call.method, self._target, self._headers, self._body, upstream.config.timeout
            )
            with await sending as reply:
                if self._kind == "llm" and reply.is_stream:
                    self._stream = Stream(self._request, upstream)
                    await self._request.start(reply.status, self._passed_back(reply, call))
                    return await self._stream.pass_on(reply)
                return self._outcome(call, reply, upstream.access.scrubbed(await reply.read()))
        finally:
            upstream.passing -= 1

    def _outcome(self, call: Call, reply: Reply, body: bytes) -> Outcome:
        self._response = reply.status, self._passed_back(reply, call), body
        kept = {"status": reply.status, "headers": shown_headers(reply, self._upstream.access)}
        kept |= response_body(body, reply.headers.get("content-type", ""))
        detail = {"status": reply.status} | (facts_of(body) if self._kind == "llm" else {})
        status = status_of(reply.status, is_write=call.is_write)
        return Outcome(status, Answer(encode(kept)), detail=detail, is_only_copy="output_tokens" in detail)

    def _passed_back(self, reply: Reply, call: Call) -> list[tuple[bytes, bytes]]:
        headers, scrubbed = [(b"x-audit-entry", b"%d" % call.seq), *_INERT], self._upstream.access.scrubbed
        of_this_hop = reply.headers.get("connection", "").lower().replace(",", " ").split()
        for raw_name, value in reply.raw_headers:
            name = raw_name.decode("latin-1").lower()
            if not HEADER_NAME.fullmatch(name) or CONTROL_CHARACTER.search(value.decode("latin-1").expandtabs(1)):
                continue
            if name == "location" and 300 <= reply.status < 400:  # the caller would go there, past the trail
                headers.append((b"x-audit-location", scrubbed(value)))
            elif name == "content-length" and call.method == "HEAD":
                headers.append((raw_name, value))
            elif not (name in OWN_HEADERS or name in of_this_hop or _KEPT_BACK.fullmatch(name)):
                headers.append((raw_name, scrubbed(value)))
        return headers

    def _given(self, *names: str) -> dict[str, str]:
        sent = self._request.headers
        return {name: sent[name] for name in map(str.lower, names) if name in sent}

    def _via(self, params: JsonObject) -> Via:
        model = text(table(params.get("arguments")).get("model")) if self._kind == "llm" else None
        return route_via(self._daemon, self._request, f"api2{self._kind}", model)

    def _current_upstream(self) -> RemoteUpstream:
        upstream = self._daemon.upstreams.by_name.get(name := self._route.upstream)
        if not isinstance(upstream, RemoteUpstream):
            raise NotSent(f"The server {name} is no longer configured. Nothing was sent.", "Tell the user.")
        return upstream

    def _follow_reload(self) -> None:
        """A new secret is taken up. A request that was judged for one address does not go to another."""
        old, new = self._upstream.config, (successor := self._current_upstream()).config
        if (old.url, old.kind) != (new.url, new.kind):
            raise NotSent(f"The server {successor.name} has just been replaced. Nothing was sent.", "Try again.")
        self._upstream = successor

    def _stop_if_gone(self) -> None:
        if self._request.connection.is_lost:
            raise NotSent("The caller went away before the request was sent.", status="cancelled")
