"""A place at an upstream, for one host or shared by all. It outlives the processes that fill it."""

import asyncio
from typing import Protocol

from glp_daemon.background import spawn
from glp_daemon.calls.call import NoAnswer, NotSent
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.protocol.exact_json import JsonObject
from glp_daemon.protocol.messages import Message
from glp_daemon.protocol.revisions import LIST_CHANGES, MODERN, TOOLS_CHANGED, Client
from glp_daemon.upstreams.backoff import Backoff
from glp_daemon.upstreams.catalogue import Offer, Pins, offer_from
from glp_daemon.upstreams.handshake import Greeting, UpstreamError, read_list
from glp_daemon.upstreams.idleness import IdleWatch
from glp_daemon.upstreams.inbox import Inbox
from glp_daemon.upstreams.link import Link
from glp_daemon.upstreams.standing import Standing
from glp_daemon.upstreams.upstream import Upstream
from glp_schema.errors import GlpError

# A server often changes its list just after the handshake. It is read again this often before it is judged.
MAX_READS = 3
RETRY_SECONDS = 1

_LET_GO = "The host went away, or the server is being stopped or replaced. Nothing was sent."


class Guest(Protocol):
    """A host's connection, as a slot sees it."""

    def upstream_message(self, slot: "Slot", link: Link, message: Message) -> None: ...

    def upstream_lost(self, slot: "Slot") -> None: ...

    def upstream_linked(self, link: Link) -> None: ...


class Slot:
    def __init__(self, upstream: Upstream, client: Client) -> None:
        self.upstream, self.client = upstream, client
        self.guests: set[Guest] = set()
        self.standing = Standing(client, upstream.config.timeout)
        self.link: Link | None = None
        self.offer: Offer | None = None  # of the running process, once it has been compared with the pins
        self.owes_tools = False  # a host was given a list without this upstream's tools
        self._crashes = Backoff()
        self._work: asyncio.Task[GlpError | None] | None = None
        self._has_work_begun = False
        self._greeting: Greeting | None = None
        self._list_changed = False
        self._idle = IdleWatch(upstream.config.idle_timeout, lambda: bool(self.standing.subscribers or self._work))
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = False

    @property
    def pins(self) -> Pins | None:
        return self.upstream.catalogue.by_profile.get(self.client.profile)

    @property
    def known_offer(self) -> Offer | None:
        """What the process offers or, while none runs, what the last one did."""
        return self.offer or (pins.offer if (pins := self.pins) else None)

    @property
    def is_modern(self) -> bool:
        return self._greeting is not None and self._greeting.revision == MODERN

    def still_offers(self, offer: Offer) -> bool:
        return self.offer is offer and self._work is None and not self._list_changed and not self.upstream.is_retired

    async def ready(self) -> tuple[Link, Offer]:
        """A running process whose tools have been compared with the pins. Raises `NotSent` or `Refusal`."""
        self._idle.used()
        is_stale = self._work is not None or self.offer is None or self._list_changed
        if is_stale and (error := await asyncio.shield(self.prepare())):
            raise error.with_traceback(None)
        if self.link is None or self.offer is None:
            raise NotSent(f"The server {self.upstream.name} has just ended. Nothing was sent.", "Try again.")
        return self.link, self.offer

    def prepare(self) -> "asyncio.Task[GlpError | None]":
        """Starts a process if none runs, and compares its tools. Many callers may wait for the one attempt."""
        self._work = self._work or asyncio.create_task(self._prepare())
        return self._work

    async def compared(self) -> None:
        """Waits while the running process's list is being read again, so that a host is not given a stale one."""
        if self._work is not None and self.offer is not None:
            await asyncio.wait([self._work], timeout=RETRY_SECONDS)

    def owe_tools_if_unknown(self) -> None:
        """A host is getting its list. If this upstream is missing from it, the host is told when it comes up."""
        if self.known_offer is None:
            self.owes_tools = True
            if self._work is None:
                self._restart_if_awaited()

    def answered(self) -> None:
        self._idle.used()
        if self._crashes.failures:
            self._crashes.reset()

    async def read_list(self, method: str, key: str) -> JsonObject:
        link, _ = await self.ready()
        return await self._read_list(link, method, key, self.upstream.config.timeout)

    def close(self) -> None:
        self._is_closed = True
        if self._timer is not None:
            self._timer.cancel()
        if self.link is not None:
            self.link.close("The host went away before the server answered.")
        elif self._work is not None and self._has_work_begun:  # else it would end with no answer for those who wait
            self._work.cancel()

    def hear_list_change(self, link: Link) -> None:
        was_changed, self._list_changed = self._list_changed, True
        if not was_changed and link is self.link:
            self.prepare()

    def tell_guests(self, link: Link, message: Message) -> None:
        for guest in list(self.guests):
            guest.upstream_message(self, link, message)

    def lose(self, link: Link) -> None:
        if link is not self.link:
            return
        has_crashed = not (self._is_let_go() or self._idle.has_stopped_it)
        self.link = self.offer = None
        self.upstream.slots.discard(self)
        self.standing.detach()
        self._idle.end()
        self._tell_of_loss()
        if has_crashed:
            self._crashes.fail()
            spawn(self.upstream.crashed(link))
            self._restart_if_awaited()

    async def _prepare(self) -> GlpError | None:
        self._has_work_begun = True
        try:
            await self._compare_tools(self.link or await self._start())
        except asyncio.CancelledError:
            return NotSent(_LET_GO)
        except GlpError as error:
            self.offer = None
            self._restart_if_awaited()
            return error
        finally:
            self._work, self._has_work_begun = None, False
        if self._list_changed:
            self._prepare_later(RETRY_SECONDS)
        return None

    async def _start(self) -> Link:
        if self._is_closed:
            raise NotSent(_LET_GO)
        link, self._greeting = await self.upstream.open(self.client, Inbox(self), self._crashes)
        self.link = link
        self.upstream.slots.add(self)
        self._idle.watch(link)
        self.standing.attach(link, self._greeting)
        for guest in self.guests:
            guest.upstream_linked(link)
        if not link.is_open:  # it ended on the heels of its greeting
            self.lose(link)
        return link

    async def _compare_tools(self, link: Link) -> None:
        upstream, is_reread, offer = self.upstream, self.offer is not None, await self._read_offer(link)
        distrusted = await _distrusted(upstream, self.client, offer)
        try:
            has_changed = await upstream.catalogue.observe(self.client, offer, distrusted)
        except JournalUnavailable as error:
            raise NotSent(f"{error.cause} Nothing was done.", error.remedy) from None
        if link is self.link:
            self.offer = offer
            if not is_reread:
                self._idle.used()
                upstream.started()
        if has_changed:
            upstream.surroundings.on_tools_changed(upstream.name)
        for method in LIST_CHANGES if self.owes_tools else [TOOLS_CHANGED] if is_reread and not has_changed else []:
            self.tell_guests(link, Message(None, method))
        self.owes_tools = False

    async def _read_offer(self, link: Link) -> Offer:
        assert self._greeting is not None
        listed: JsonObject = {"tools": []}
        try:
            for _ in range(MAX_READS):
                self._list_changed = False
                if "tools" in self._greeting.capabilities:
                    listed = await self._read_list(link, "tools/list", "tools", self.upstream.config.start_timeout)
                if not self._list_changed:
                    break
        except (NoAnswer, NotSent, UpstreamError) as error:
            if self._is_let_go():  # no fault of the upstream's
                raise NotSent(_LET_GO, "Try again.") from None
            if not (isinstance(error, UpstreamError) and error.is_unknown_method):
                raise self.upstream.failed_to_start(f"its tools cannot be listed: {error}") from None
        return offer_from(self._greeting, listed, self.upstream.surroundings.recorder.redactor)

    async def _read_list(self, link: Link, method: str, key: str, timeout: float) -> JsonObject:
        return await read_list(link, method, key, {"_meta": self.client.envelope} if self.is_modern else {}, timeout)

    def _restart_if_awaited(self) -> None:
        """Otherwise the next call starts the process."""
        if (self.owes_tools or self.standing.subscribers) and not self._is_closed:
            wait = max(self._crashes.seconds_left, self.upstream.start_backoff.seconds_left, RETRY_SECONDS)
            self._prepare_later(wait)

    def _prepare_later(self, seconds: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._prepare_in_background)

    def _prepare_in_background(self) -> None:
        if not self._is_let_go():
            self.prepare()
        elif self.link is None:  # replaced while it was down, so its hosts must move on
            self._tell_of_loss()

    def _tell_of_loss(self) -> None:
        for guest in list(self.guests):
            guest.upstream_lost(self)

    def _is_let_go(self) -> bool:
        return self._is_closed or self.upstream.is_retired


async def look_at(upstream: Upstream, client: Client) -> GlpError | None:
    """Runs the upstream just long enough to compare its tools with the pins."""
    slot = Slot(upstream, client)
    try:
        await slot.ready()
    except GlpError as error:
        return error
    finally:
        slot.close()
    return None


async def _distrusted(upstream: Upstream, client: Client, offer: Offer) -> list[str]:
    """Tells tools that come with new capabilities from tools that have changed, by asking as a known client.

    Otherwise any host could get a changed tool pinned by declaring a capability that none has before.
    """
    for known in upstream.catalogue.witnesses(client, offer):
        if await look_at(upstream, known) is not None:
            return list(offer.tools)
    return [name for pins in upstream.catalogue.by_profile.values() for name in pins.withheld()]
