"""HTTPS to one upstream. A request is sent once, and each failure says whether it may have arrived."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Mapping
from typing import TypeVar

import aiohttp
from yarl import URL

from glp_daemon.calls.call import NoAnswer, NotSent
from glp_daemon.certificates import client_context, trust_stamp
from glp_schema import __version__
from glp_schema.errors import GlpError
from glp_schema.wire import MAX_RESULT_BYTES

T = TypeVar("T")

CONNECT_SECONDS = 10
# Less than common servers keep an idle connection: a request that crosses their closing of it would be `unknown`.
KEEP_ALIVE_SECONDS = 1.5

_OWN_HEADERS = {"user-agent": f"glp-audit/{__version__}", "accept-encoding": "identity"}


class _Response(aiohttp.ClientResponse):
    """Where only the connection's end marks the body's, aiohttp takes a reset for that end too."""

    _closing: "asyncio.Future[None] | None" = None

    async def start(self, connection: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        if connection.protocol is not None and (closing := connection.protocol.closed) is not None:
            self._closing = closing
            closing.remove_done_callback(_has_failed)  # that of the connection's last response
            closing.add_done_callback(_has_failed)  # or asyncio would log each reset
        return await super().start(connection)

    @property
    def is_cut(self) -> bool:
        is_framed = "content-length" in self.headers or "transfer-encoding" in self.headers
        is_success_with_body = self.status < 300 and self.status != 204 and self.method != "HEAD"
        return is_success_with_body and not is_framed and self._closing is not None and _has_failed(self._closing)


class Reply:
    """A response whose head has come. Leaving its `with` block lets go of the connection."""

    def __init__(self, client: "HttpsClient", response: aiohttp.ClientResponse, deadline: float | None) -> None:
        self._client, self._response, self._deadline = client, response, deadline
        self.status, self.headers, self.raw_headers = response.status, response.headers, response.raw_headers
        self.media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def is_stream(self) -> bool:
        return self.status == 200 and self.media_type == "text/event-stream"

    async def read(self) -> bytes:
        """The whole body, within the request's time limit. Raises `NoAnswer`."""
        pieces, size, content = [], 0, self._response.content
        while not content.at_eof():
            pieces.append(await self._client.wait(content.readany(), self._deadline))
            size += len(pieces[-1])
            check_size(self._client.name, size)
        self._stop_if_cut()
        return b"".join(pieces)

    async def chunks(self, silence: float | None) -> AsyncIterator[bytes]:
        """The body as it comes, for as long as no pause is longer than `silence`. Raises `NoAnswer`."""
        while chunk := await self._client.wait(self._response.content.readany(), _deadline(silence)):
            yield chunk
        self._stop_if_cut()

    def _stop_if_cut(self) -> None:
        if isinstance(self._response, _Response) and self._response.is_cut:
            raise NoAnswer(_broke_off(self._client.name))

    def __enter__(self) -> "Reply":
        return self

    def __exit__(self, *exception: object) -> None:
        self._response.release()  # which closes a connection whose body is unfinished


class HttpsClient:
    def __init__(self, name: str, ca_file: str | None, timeout: float) -> None:
        self.name, self._ca_file, self._timeout = name, ca_file, timeout
        self._session: aiohttp.ClientSession | None = None
        self._tls: tuple[object, ssl.SSLContext] | None = None
        self._waits: set[asyncio.Timeout] = set()
        self._end: str | None = None

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, seconds: float | None
    ) -> Reply:
        """`url` goes out as it is. Raises `NotSent` or `NoAnswer`."""
        if self._end is not None:
            raise NotSent(f"The server {self.name} is being stopped or replaced. Nothing was sent.", "Try again.")
        tls, session, deadline = self._trusting(), self._session or self._open_session(), _deadline(seconds)
        sending = session.request(
            method, URL(url, encoded=True), headers=headers, data=body or None, allow_redirects=False, ssl=tls
        )
        response = await self.wait(sending, deadline)
        if not 200 <= response.status < 600:
            response.close()
            raise NoAnswer(f"The server {self.name} answered with {response.status}, which is no final HTTP status.")
        return Reply(self, response, deadline)

    async def wait(self, step: Awaitable[T], deadline: float | None) -> T:
        limit = asyncio.timeout_at(0 if self._end else deadline)
        try:
            async with limit:
                self._waits.add(limit)
                return await step
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = f"The server {self.name} cannot be reached: {_why_unreached(error)}. Nothing was sent."
            raise NotSent(cause, "Try again later, or tell the lab's IT person.") from None
        except TimeoutError:
            raise NoAnswer(self._end or f"The server {self.name} did not answer within {self._timeout:g} s.") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):  # their text may quote the query
            raise NoAnswer(self._end or _broke_off(self.name)) from None
        finally:
            self._waits.discard(limit)

    async def close(self, cause: str) -> None:
        """Whatever is still awaited gets `cause` in place of an answer."""
        self._end = cause
        for limit in self._waits:
            if not limit.expired():
                limit.reschedule(0)
        if self._session is not None:
            await self._session.close()

    def _trusting(self) -> ssl.SSLContext:
        """CAs are replaced while a daemon runs."""
        stamp = trust_stamp(self._ca_file)
        if self._tls is None or self._tls[0] != stamp:
            try:
                self._tls = stamp, tls_context(self.name, self._ca_file)
            except GlpError as error:
                raise NotSent(f"{error.cause} Nothing was sent.", error.remedy) from None
        return self._tls[1]

    def _open_session(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(connect=min(CONNECT_SECONDS, self._timeout / 2)),
            cookie_jar=aiohttp.DummyCookieJar(),  # one person's cookie must not go out with another's request
            headers=_OWN_HEADERS,
            middlewares=(self._only_once,),
            response_class=_Response,
            max_field_size=64 * 1024,
        )
        return self._session

    async def _only_once(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Left to itself, aiohttp sends a GET, PUT or DELETE again after one of these errors."""
        try:
            return await send(request)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
            raise NoAnswer(self._end or _broke_off(self.name)) from None


def tls_context(name: str, ca_file: str | None) -> ssl.SSLContext:
    context = client_context(ca_file, f"upstreams.{name}.ca_file")
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    return context


def check_size(name: str, size: int) -> None:
    if size > MAX_RESULT_BYTES:
        raise NoAnswer(f"The answer of the server {name} was refused: it is over {MAX_RESULT_BYTES // 2**20} MiB.")


def _deadline(seconds: float | None) -> float | None:
    return None if seconds is None else asyncio.get_running_loop().time() + seconds


def _has_failed(closing: "asyncio.Future[None]") -> bool:
    return closing.done() and not closing.cancelled() and closing.exception() is not None


def _broke_off(name: str) -> str:
    return f"The connection to the server {name} broke before its answer was complete."


def _why_unreached(error: Exception) -> str:
    inner = error.__cause__
    if isinstance(inner, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({inner.verify_message.rstrip('.')}); check `url` and `ca_file`"
    if isinstance(inner, ssl.SSLError | ConnectionResetError):
        return "the TLS handshake failed; it must speak HTTPS with TLS 1.3"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    return "it did not take the connection in time" if isinstance(error, TimeoutError) else "it takes no connection"
