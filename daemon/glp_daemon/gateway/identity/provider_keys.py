"""The public keys of an OpenID Connect provider."""

import asyncio
import math
from contextlib import suppress
from typing import Any

import httpx2
import jwt
import msgspec

from glp_daemon.background import log, spawn
from glp_daemon.certificates import client_context
from glp_daemon.checks.machine import uptime
from glp_schema.config.listen import ProviderConfig
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE

KEYS_FRESH_SECONDS = 300
KEYS_USABLE_SECONDS = 3600  # while the provider cannot be reached
BETWEEN_FETCHES_SECONDS = 2
FETCH_SECONDS = 5
MAX_DOCUMENT_BYTES = 1024 * 1024


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


class ProviderKeys:
    """They are fetched from the configured issuer, never from where a token points."""

    def __init__(self, name: str, config: ProviderConfig) -> None:
        self._name, self._issuer, self._ca_file = name, config.issuer, config.ca_file
        self._keys: list[dict[str, Any]] = []
        self.version = 0
        self._fetched = self._tried = -math.inf
        self._problem: str | None = None
        self._fetching: asyncio.Task[None] | None = None

    def matching(self, key_id: object, algorithm: str) -> list[jwt.PyJWK]:
        found = []
        for key in self._keys:
            is_for_this = key.get("use", "sig") == "sig" and key.get("alg", algorithm) == algorithm
            if is_for_this and key_id in (None, key.get("kid")):
                with suppress(jwt.PyJWTError, ValueError, TypeError):  # a key of another type
                    found.append(jwt.PyJWK(key, algorithm))
        return found

    async def have(self, key_id: object) -> None:
        """A token with a new key waits for the next fetch, so that made-up ones cannot keep a real one out."""
        age = uptime() - self._fetched
        if age < KEYS_USABLE_SECONDS and any(key_id in (None, key.get("kid")) for key in self._keys):
            if age > KEYS_FRESH_SECONDS:
                self._refresh()
            return
        await asyncio.shield(self._refresh())
        if self._problem is not None:
            cause = f"The identity provider {self._name} cannot be asked for its keys: {self._problem}."
            raise GlpError(cause, "Try again later, or tell the lab's IT person.")

    def _refresh(self) -> asyncio.Task[None]:
        if self._fetching is None or self._fetching.done():
            self._fetching = spawn(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        await asyncio.sleep(max(0, self._tried + BETWEEN_FETCHES_SECONDS - uptime()))
        try:
            # Read each time, since CAs are replaced while a daemon runs.
            tls = await asyncio.to_thread(client_context, self._ca_file, f"listen.providers.{self._name}.ca_file")
            async with asyncio.timeout(FETCH_SECONDS), httpx2.AsyncClient(verify=tls) as client:
                document = await _get(client, f"{self._issuer.rstrip('/')}/.well-known/openid-configuration")
                discovery = msgspec.json.decode(document, type=_Discovery)
                if discovery.issuer != self._issuer or not discovery.jwks_uri.startswith("https://"):
                    raise ValueError("its discovery document names another issuer, or keys that are not on HTTPS")
                keys = msgspec.json.decode(await _get(client, discovery.jwks_uri), type=_KeySet).keys
        except (GlpError, httpx2.HTTPError, httpx2.InvalidURL, OSError, *UNDECODABLE) as error:
            self._problem = str(error)[:200] or type(error).__name__
            log.warning("cannot fetch an identity provider's keys", provider=self._name, cause=self._problem)
        else:
            self.version += keys != self._keys
            self._keys, self._fetched, self._problem = keys, uptime(), None
        self._tried = uptime()


async def _get(client: httpx2.AsyncClient, url: str) -> bytes:
    content = b""
    async with client.stream("GET", url) as response:
        if response.status_code != 200:
            raise ValueError(f"it answered with status {response.status_code}")
        async for piece in response.aiter_bytes():
            if len(content := content + piece) > MAX_DOCUMENT_BYTES:
                raise ValueError("its answer is larger than 1 MiB")
    return content
