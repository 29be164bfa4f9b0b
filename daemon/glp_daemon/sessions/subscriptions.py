"""What a host wants to hear of: changed lists and updated resources, in either era."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from glp_daemon.access.people import NotAdmitted
from glp_daemon.calls.answers import outcome_of
from glp_daemon.calls.call import Call, Nature, NoAnswer, NotSent, Outcome
from glp_daemon.calls.path import Recorded
from glp_daemon.protocol.exact_json import JsonObject, table, text
from glp_daemon.protocol.messages import EMPTY_RESULT, METHOD_NOT_FOUND, Answer, Invalid, notification_line
from glp_daemon.protocol.names import full_name
from glp_daemon.protocol.revisions import LIST_CHANGES, LISTS, SUBSCRIPTION_KEY, TOOLS_CHANGED
from glp_daemon.sessions.exchange import Exchange
from glp_daemon.sessions.relay import Relay
from glp_daemon.upstreams.link import Link, Pending
from glp_daemon.upstreams.slot import Slot
from glp_schema.errors import Refusal
from glp_schema.wire import MAX_CALLS_IN_FLIGHT

if TYPE_CHECKING:
    from glp_daemon.sessions.session import Session

MAX_SUBSCRIPTIONS = 10_000
MAX_DEFERRED_BYTES = 1024 * 1024


@dataclass(eq=False)
class Listener:
    """A modern host's open `subscriptions/listen`, or a legacy host as a whole."""

    exchange: Exchange | None = None
    tag: JsonObject = field(default_factory=dict)
    wanted: JsonObject = field(default_factory=dict)
    resources: dict[tuple[str, str], str] = field(default_factory=dict)  # (server, its URI) -> the host's URI
    changing: dict[tuple[str, str], Relay] = field(default_factory=dict)  # the latest open request on each
    task_listens: list[tuple[Link, Pending]] = field(default_factory=list)  # opened at upstreams on its behalf


class Subscriptions:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.has_listed_tools = False
        self.legacy = Listener()
        self.listeners: list[Listener] = []
        self._deferred: dict[bytes, None] = {}
        self._deferred_bytes = 0

    def advertised(self, capabilities: JsonObject) -> None:
        """A legacy host hears of the lists that its greeting named, once it has had that."""
        self.legacy.wanted = {f"{name}ListChanged": True for name in LISTS if name in capabilities}
        if self.has_listed_tools:  # from a daemon that has since been restarted
            self.list_changed(TOOLS_CHANGED)

    def list_changed(self, method: str) -> None:
        for listener in self._audience():
            if listener.wanted.get(LIST_CHANGES[method]) is True:
                self.tell(listener, method, {})

    def resource_updated(self, slot: Slot, params: JsonObject) -> None:
        """The update may name a part of the resource that was subscribed to."""
        uri, policy = text(params.get("uri")) or "", self._session.daemon.path.policy
        try:
            actor = self._session.identify()
        except NotAdmitted:
            return
        if not policy.allows(full_name(slot.upstream.name, uri), Nature.RESOURCE, actor.id).holds:
            return
        for listener in self._audience():
            for (server, subscribed), exposed in listener.resources.items():
                if server == slot.upstream.name and _is_within(uri, subscribed):
                    seen_as = exposed + uri.removeprefix(subscribed)
                    self.tell(listener, "notifications/resources/updated", {**params, "uri": seen_as})
                    break

    def tell(self, listener: Listener, method: str, params: JsonObject) -> None:
        if listener.tag:
            params = {**params, "_meta": {**table(params.get("_meta")), **listener.tag}}
        line = notification_line(method, params or None)
        if not self._session.wire.is_congested:
            self._session.wire.send(line)
        elif line not in self._deferred and self._deferred_bytes < MAX_DEFERRED_BYTES:
            self._deferred[line] = None  # a host that is not reading needs each piece of news only once
            self._deferred_bytes += len(line)

    def catch_up(self) -> None:
        deferred, self._deferred, self._deferred_bytes = self._deferred, {}, 0
        for line in deferred:
            self._session.wire.send(line)

    def move(self, old: Slot, new: Slot) -> None:
        """Carries this host's subscriptions over a change of the upstream's settings."""
        for listener in (self.legacy, *self.listeners):
            for server, uri in listener.resources:
                if server == old.upstream.name and listener in old.standing.subscribers.get(uri, ()):
                    old.standing.unsubscribe(uri, listener)
                    new.standing.take_over(uri, listener)
                    if new.link is None:
                        new.prepare()

    def forget(self, listener: Listener, server: str, uri: str) -> None:
        listener.resources.pop((server, uri), None)
        for slot in self._session.seats.taken():
            if slot.upstream.name == server:
                slot.standing.unsubscribe(uri, listener)

    def drop(self, listener: Listener) -> None:
        if listener in self.listeners:
            self.listeners.remove(listener)
        for server, uri in list(listener.resources):
            self.forget(listener, server, uri)
        for link, pending in listener.task_listens:
            link.cancel(pending, NoAnswer("The subscription has ended."))

    def end(self) -> None:
        for listener in [self.legacy, *self.listeners]:
            self.drop(listener)
            if listener.exchange is not None:
                listener.exchange.respond(listener.exchange.result({"_meta": listener.tag}))

    def _audience(self) -> list[Listener]:
        client = self._session.client
        return [] if client is None else self.listeners if client.is_modern else [self.legacy]


class _Subscribing(Relay):
    """Subscriptions are counted, so the upstream hears only of the first to come and the last to go."""

    listener: Listener

    async def deliver(self, call: Call) -> Outcome:
        standing, uri = self.slot.standing, call.params["uri"]
        if call.method == "resources/subscribe":
            return outcome_of(await standing.subscribe(self.link, uri, call.params, self.listener))
        pending = standing.unsubscribe(uri, self.listener)
        return outcome_of(await pending.answer if pending else EMPTY_RESULT)


async def _change(exchange: Exchange, listener: Listener, method: str, exposed: str) -> Answer:
    if len(listener.resources) >= MAX_SUBSCRIPTIONS and method == "resources/subscribe":
        raise Refusal("limit:subscriptions", f"{MAX_SUBSCRIPTIONS:,} subscriptions are open.", "End some first.")
    server, uri = route = await exchange.session.routes.resource(exchange, exposed)
    call = exchange.call(Nature.RESOURCE, server, full_name(server, uri), uri=uri)
    call.method = method
    call.params.pop("notifications", None)
    relay, is_kept = _Subscribing(exchange, server), False
    relay.listener, listener.changing[route] = listener, relay
    listener.resources[route] = exposed  # the first update may overtake the answer
    try:
        answer = await relay.run(call)
        is_kept = method == "resources/subscribe" and not answer.is_error
        return answer
    finally:
        if listener.changing.get(route) is relay:  # else a later request has the last word
            del listener.changing[route]
            if not is_kept:
                exchange.session.subscriptions.forget(listener, server, uri)


async def subscribe(exchange: Exchange) -> Answer:
    """`resources/subscribe` and `resources/unsubscribe`."""
    if exchange.client.is_modern:
        raise Invalid(METHOD_NOT_FOUND, f"This revision has no {exchange.method}.", "Use subscriptions/listen.")
    return await _change(exchange, exchange.session.subscriptions.legacy, exchange.method, exchange.text_param("uri"))


async def listen(exchange: Exchange) -> None:
    session, asked = exchange.session, table(exchange.params.get("notifications"))
    subscriptions = session.subscriptions
    if not exchange.client.is_modern:
        raise Invalid(METHOD_NOT_FOUND, "This revision has no subscriptions/listen.", "Use resources/subscribe.")
    if len(subscriptions.listeners) >= MAX_CALLS_IN_FLIGHT:
        raise Refusal("limit:subscriptions", f"{MAX_CALLS_IN_FLIGHT} listens are open.", "Cancel some first.")
    if len(named := _strings(asked.get("resourceSubscriptions"))) > MAX_SUBSCRIPTIONS:
        raise Refusal("limit:subscriptions", f"A listen may name {MAX_SUBSCRIPTIONS:,} resources.", "Name fewer.")
    listener = Listener(exchange, {SUBSCRIPTION_KEY: msgspec.Raw(exchange.id or b"null")})
    await exchange.record()
    listener.wanted = {name: True for name in LIST_CHANGES.values() if asked.get(name) is True}
    if uris := await _subscribe_to_each(exchange, listener, named):
        listener.wanted["resourceSubscriptions"] = uris
    if task_ids := session.tasks.watch(_strings(asked.get("taskIds")), listener):
        listener.wanted["taskIds"] = task_ids
    if exchange.is_cancelled:
        subscriptions.drop(listener)
        return
    exchange.on_cancel = lambda _: subscriptions.drop(listener)
    subscriptions.listeners.append(listener)
    subscriptions.tell(listener, "notifications/subscriptions/acknowledged", {"notifications": listener.wanted})


async def _subscribe_to_each(exchange: Exchange, listener: Listener, uris: list[str]) -> list[str]:
    """The URIs that are honoured. The trail says why any other is not."""
    for uri in uris:
        with suppress(Recorded):
            try:
                await _change(exchange, listener, "resources/subscribe", uri)
            except (Refusal, NotSent) as error:
                await exchange.session.daemon.path.turn_down(exchange.call(Nature.RESOURCE, None, uri), error)
    return list(listener.resources.values())


def _is_within(uri: str, subscribed: str) -> bool:
    """`note://1/page` is a part of `note://1`, and `note://10` is not."""
    rest = uri.removeprefix(subscribed)
    return uri.startswith(subscribed) and (rest[:1] in ("", "/", "?", "#") or subscribed.endswith("/"))


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
