"""A host's slots at the upstreams, and what those upstreams say of their own accord."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from glp_daemon.calls.call import NotSent
from glp_daemon.protocol.exact_json import JsonObject, table
from glp_daemon.protocol.messages import Message, id_text, notification_line
from glp_daemon.protocol.revisions import LIST_CHANGES, LOG_LEVEL_KEY, SUBSCRIPTION_KEY, Client, is_logged
from glp_daemon.sessions.exchange import Exchange
from glp_daemon.upstreams.link import Link
from glp_daemon.upstreams.slot import Slot
from glp_schema.errors import GlpError, Refusal

if TYPE_CHECKING:
    from glp_daemon.sessions.relay import Relay
    from glp_daemon.sessions.session import Session

# A modern host may declare other capabilities with each request, and each set costs a process.
MAX_KINDS_OF_CLIENT = 8

_CONGESTION = "host is not reading"


class Seats:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._slots: dict[tuple[str, str], Slot] = {}
        self._clients: dict[str, Client] = {}
        self._replaced: set[Slot] = set()  # their open calls are finishing under the old settings
        # By the id that the upstream knows, which also serves as the progress token.
        self.relays: dict[tuple[Link, bytes], Relay] = {}

    def taken(self) -> list[Slot]:
        return [*self._slots.values(), *self._replaced]

    def slot(self, server: str, client: Client) -> Slot:
        slot = self._slots.get((server, client.profile))
        return self._take(server, client, slot) if slot is None or slot.upstream.is_retired else slot

    def _take(self, server: str, client: Client, replaced: Slot | None) -> Slot:
        upstreams = self._session.daemon.upstreams
        if (upstream := upstreams.by_name.get(server)) is None:
            raise NotSent(f"The server {server} is no longer configured. Nothing was sent.", "Tell the user.")
        if client.profile not in self._clients and len(self._clients) >= MAX_KINDS_OF_CLIENT:
            cause = f"This connection has declared {MAX_KINDS_OF_CLIENT} different sets of capabilities."
            raise Refusal("limit:capabilities", cause, "Use one of those, or connect anew.")
        self._clients[client.profile] = client
        slot = self._slots[server, client.profile] = upstreams.seat(upstream, client, self)
        if not upstream.config.shared:
            slot.standing.set_log_level(self._session.log_level)
        if replaced is not None and replaced is not slot:
            self._session.subscriptions.move(replaced, slot)
            if replaced.link is None:
                upstreams.unseat(replaced, self)
            else:
                self._replaced.add(replaced)
        return slot

    def in_view(self, exchange: Exchange) -> list[Slot]:
        """A slot at each upstream that this host sees."""
        if not exchange.sees_upstreams:
            return []
        front = self._session.front
        return [
            self.slot(name, exchange.client) for name in ([front] if front else self._session.daemon.upstreams.by_name)
        ]

    async def acquainted(self, exchange: Exchange, patience: float) -> list[Slot]:
        """The slots in view, after starting each upstream that has never met this kind of client.

        One that is slow or failing does not hold up the others: the host is told when it comes up.
        """
        slots = self.in_view(exchange)
        strangers = [slot for slot in slots if slot.known_offer is None]
        if self._session.front:
            await asyncio.gather(*(slot.ready() for slot in strangers))
            return slots
        starts = {slot: slot.prepare() for slot in strangers}
        if awaited := [start for slot, start in starts.items() if not slot.owes_tools and not slot.upstream.problem]:
            await asyncio.wait(awaited, timeout=patience)
        return slots

    def relays_on(self, link: Link) -> list["Relay"]:
        return [relay for (on, key), relay in self.relays.items() if on is link and key in link.pending]

    def set_congested(self, is_congested: bool) -> None:
        """While the host does not read, its own processes wait, as they would on a direct connection."""
        for slot in self.taken():
            if slot.link is not None and not slot.upstream.config.shared:
                (slot.link.pause if is_congested else slot.link.resume)(_CONGESTION)
        if not is_congested:
            self._session.subscriptions.catch_up()

    def leave(self) -> None:
        for slot in self.taken():
            self.upstream_lost(slot)
            self._session.daemon.upstreams.unseat(slot, self)
        self._slots.clear()

    def upstream_linked(self, link: Link) -> None:
        self.set_congested(self._session.wire.is_congested)

    def upstream_lost(self, slot: Slot) -> None:
        self._session.tasks.lose(slot)
        self._session.questions.withdraw_all(slot)
        self._replaced.discard(slot)
        is_ending = self._session.is_finishing or self._session.daemon.is_stopping
        if slot.upstream.is_retired and slot.standing.subscribers and not is_ending:
            # No call may come to start the process that takes the subscriptions over.
            for server, profile in [key for key, taken in self._slots.items() if taken is slot]:
                with suppress(GlpError):
                    self.slot(server, self._clients[profile])

    def upstream_message(self, slot: Slot, link: Link, message: Message) -> None:
        session, method, params = self._session, message.method, message.params
        if message.id is not None:
            session.questions.take_request(slot, link, message)
        elif method == "notifications/progress":
            self._progress(slot, link, params)
        elif method == "notifications/message":
            self._log(slot, link, params)
        elif method == "notifications/cancelled":
            session.questions.withdraw(link, id_text({"id": params.get("requestId")}))
        elif method in LIST_CHANGES:
            session.subscriptions.list_changed(method)
        elif method == "notifications/resources/updated":
            session.subscriptions.resource_updated(slot, _untagged(params))
        elif method in ("notifications/tasks/status", "notifications/tasks"):
            session.tasks.hear_status(slot, link, method, _untagged(params))
        elif method != "notifications/subscriptions/acknowledged" and not slot.upstream.config.shared:
            self.pass_on(slot, method, params or None)

    def _progress(self, slot: Slot, link: Link, params: JsonObject) -> None:
        relay = self.relays.get((link, id_text({"id": params.get("progressToken")}) or b""))
        if relay is not None and (token := relay.exchange.meta.get("progressToken")) is not None:
            self.pass_on(slot, "notifications/progress", {**params, "progressToken": token})

    def _log(self, slot: Slot, link: Link, params: JsonObject) -> None:
        session, relays = self._session, self.relays_on(link)
        # A shared process does not say whose call a line is about, so it goes out only while one host has calls open.
        if slot.upstream.config.shared and not 0 < len(relays) == link.open_requests:
            return
        if session.client is not None and session.client.is_modern:
            thresholds = [relay.exchange.meta.get(LOG_LEVEL_KEY) for relay in relays]
        else:
            thresholds = [session.log_level if slot.upstream.config.shared and session.log_level else "debug"]
        if any(is_logged(params.get("level"), threshold) for threshold in thresholds):
            self.pass_on(slot, "notifications/message", params)

    def pass_on(self, slot: Slot, method: str, params: JsonObject | None) -> None:
        if not (self._session.wire.is_congested and slot.upstream.config.shared):
            line = notification_line(method, params)
            self._session.wire.send(self._session.daemon.recorder.redactor.secrets_only(line))


def _untagged(params: JsonObject) -> JsonObject:
    """Without the id of the daemon's own subscription."""
    meta = {key: value for key, value in table(params.get("_meta")).items() if key != SUBSCRIPTION_KEY}
    rest = {key: value for key, value in params.items() if key != "_meta"}
    return {**rest, "_meta": meta} if meta else rest
