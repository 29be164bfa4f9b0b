"""What hosts have asked of an upstream for good: a log level and subscriptions. Each new process is told again."""

from contextlib import suppress

from glp_daemon.calls.call import NoAnswer, NotSent
from glp_daemon.protocol.exact_json import JsonObject, table
from glp_daemon.protocol.messages import EMPTY_RESULT, METHOD_NOT_FOUND, Answer, error_answer
from glp_daemon.protocol.revisions import LISTS, MODERN, Client
from glp_daemon.upstreams.handshake import Greeting
from glp_daemon.upstreams.link import Link, Pending


class Standing:
    def __init__(self, client: Client, timeout: float) -> None:
        self.subscribers: dict[str, set[object]] = {}
        self._client, self._timeout = client, timeout
        self._log_level: str | None = None
        self._link: Link | None = None
        self._is_modern = False
        self._capabilities: JsonObject = {}
        self._asked: dict[str, Pending] = {}  # the request by which this process was asked for each URI

    def attach(self, link: Link, greeting: Greeting) -> None:
        self._link, self._is_modern, self._capabilities = link, greeting.revision == MODERN, greeting.capabilities
        with suppress(NotSent):
            self.set_log_level(self._log_level)
            changing = [name for name in LISTS if table(self._capabilities.get(name)).get("listChanged")]
            if self._is_modern and changing:
                self.listen(link, {f"{name}ListChanged": True for name in changing})
            for uri in self.subscribers:
                self._ask_for(link, uri, {"uri": uri})

    def detach(self) -> None:
        self._link = None
        self._asked.clear()

    def set_log_level(self, level: str | None) -> None:
        """A modern upstream is told with each request instead."""
        self._log_level = level
        if level and self._link and not self._is_modern and "logging" in self._capabilities:
            with suppress(NotSent):
                self._link.request("logging/setLevel", {"level": level}, self._timeout)

    async def subscribe(self, link: Link, uri: str, params: JsonObject, subscriber: object) -> Answer:
        if self._is_modern and not table(self._capabilities.get("resources")).get("subscribe"):
            return error_answer(METHOD_NOT_FOUND, f"The server {link.name} offers no subscriptions.")
        self.subscribers.setdefault(uri, set()).add(subscriber)
        answer = None
        try:
            if is_first := not self._stands(uri):
                self._ask_for(link, uri, params)
            # Whoever comes while the server has not answered the first shares that one's fate.
            answer = EMPTY_RESULT if self._is_modern else await self._asked[uri].answer
            return answer if is_first or answer.is_error else EMPTY_RESULT
        finally:
            if answer is None or answer.is_error:
                self._forget(uri, subscriber)

    def take_over(self, uri: str, subscriber: object) -> None:
        """A subscription that was granted before the upstream's settings changed."""
        if self._link is not None and uri not in self.subscribers:
            with suppress(NotSent):
                self._ask_for(self._link, uri, {"uri": uri})
        self.subscribers.setdefault(uri, set()).add(subscriber)

    def unsubscribe(self, uri: str, subscriber: object) -> Pending | None:
        """The upstream is told when the last subscriber leaves. Gives that request, if it awaits an answer."""
        listen = self._asked.get(uri)
        if not self._forget(uri, subscriber) or self._link is None:
            return None
        if self._is_modern:
            if listen is not None:
                self._link.cancel(listen, NoAnswer("The subscription has ended."))
            return None
        with suppress(NotSent):
            return self._link.request("resources/unsubscribe", {"uri": uri}, self._timeout)
        return None

    def _forget(self, uri: str, subscriber: object) -> bool:
        if subscriber not in self.subscribers.get(uri, ()):
            return False
        self.subscribers[uri].remove(subscriber)
        if not self.subscribers[uri]:
            del self.subscribers[uri]
            self._asked.pop(uri, None)
        return uri not in self.subscribers

    def _stands(self, uri: str) -> bool:
        """Whether the server has granted it, or still may. A modern one answers only as it ends a subscription."""
        if (asked := self._asked.get(uri)) is None or not asked.answer.done():
            return asked is not None
        return not (self._is_modern or asked.answer.exception() or asked.answer.result().is_error)

    def _ask_for(self, link: Link, uri: str, params: JsonObject) -> None:
        if self._is_modern:
            self._asked[uri] = self.listen(link, {"resourceSubscriptions": [uri]})
        else:
            self._asked[uri] = link.request("resources/subscribe", params, self._timeout)

    def listen(self, link: Link, wanted: JsonObject) -> Pending:
        return link.request("subscriptions/listen", {"notifications": wanted, "_meta": self._client.envelope}, None)
