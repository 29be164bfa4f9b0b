"""The lab's credentials at one upstream: fixed headers, and tokens by the OAuth client credentials grant."""

import asyncio
import base64
import math
import re
from collections import deque
from collections.abc import Mapping
from itertools import chain
from urllib.parse import quote_plus, urlencode

import msgspec
from yarl import URL

from glp_daemon.calls.call import NoAnswer, NotSent
from glp_daemon.checks.machine import uptime
from glp_daemon.remote.client import HttpsClient, Reply
from glp_daemon.upstreams.echoes import scrubbed, spellings
from glp_schema.config import UpstreamConfig
from glp_schema.config.remote import SECRET_REFERENCE, OAuthConfig
from glp_schema.credentials import is_credential_variable
from glp_schema.shapes import UNDECODABLE

TOKEN_SECONDS = 30
RENEW_BEFORE_SECONDS = 60


class _Grant(msgspec.Struct):
    access_token: str = ""
    expires_in: float | None = None
    error: str = ""


class Access:
    def __init__(self, name: str, config: UpstreamConfig, secrets: dict[str, str]) -> None:
        def filled(text: str) -> str:
            return SECRET_REFERENCE.sub(lambda reference: secrets[reference[1]].strip(), text)

        self.client = HttpsClient(name, config.ca_file, config.timeout)
        self._url = encoded_url(config.url or "")
        self._headers = {header.lower(): filled(value) for header, value in config.headers.items()}
        self._oauth, self._client_secret = config.oauth, filled(config.oauth.client_secret) if config.oauth else ""
        sent = [value.rpartition(" ")[2] for header, value in self._headers.items() if is_credential_variable(header)]
        self._secrets = spellings([*sent, *secrets.values()])
        self._tokens: deque[list[bytes]] = deque(maxlen=4)  # an answer may come long after its token was replaced
        self._token, self._good_until = "", 0.0
        self._renewal: asyncio.Task[NotSent | None] | None = None

    async def send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, seconds: float | None
    ) -> Reply:
        """`target` is an encoded path and query to add to the URL, or empty. Raises `NotSent` or `NoAnswer`."""
        await self.sign_in()
        url, token = self._url.rstrip("/") + target if target else self._url, self._token
        own = self._headers | {"authorization": f"Bearer {token}"} if token else self._headers
        reply = await self.client.send(method, url, {**headers, **own}, body, seconds)
        if reply.status == 401 and token == self._token:
            self._good_until = 0  # for the next request: this one is not sent again
        return reply

    async def sign_in(self) -> None:
        """Has a token ready, where one is needed. Raises `NotSent`."""
        if self._oauth is not None and uptime() >= self._good_until:
            self._renewal = self._renewal or asyncio.create_task(self._renew(self._oauth))
            if error := await asyncio.shield(self._renewal):
                raise error.with_traceback(None)

    def scrubbed(self, answer: bytes) -> bytes:
        """Without the lab's credentials, which servers echo in errors and on debugging pages."""
        return scrubbed(answer, chain(self._secrets, *self._tokens))

    async def _renew(self, oauth: OAuthConfig) -> NotSent | None:
        asked = uptime()
        try:
            grant = await self._ask_for_token(oauth)
        except (NotSent, NoAnswer) as error:
            why = error.cause.removesuffix(" Nothing was sent.")
            cause = f"No token for the server {self.client.name} could be had from `token_url`. {why} Nothing was sent."
            return NotSent(cause, "Ask the lab's IT person to check the upstream's `oauth` settings.")
        finally:
            self._renewal = None
        lifetime = math.inf if grant.expires_in is None else grant.expires_in
        self._token, self._good_until = grant.access_token, asked + lifetime - min(lifetime / 2, RENEW_BEFORE_SECONDS)
        self._tokens.append(spellings([self._token]))
        return None

    async def _ask_for_token(self, oauth: OAuthConfig) -> _Grant:
        """RFC 6749, section 4.4."""
        form = {"grant_type": "client_credentials", "scope": oauth.scope, "resource": oauth.resource}
        headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
        if oauth.auth_method == "client_secret_post":
            form |= {"client_id": oauth.client_id, "client_secret": self._client_secret}
        else:
            pair = f"{quote_plus(oauth.client_id)}:{quote_plus(self._client_secret)}"
            headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        body = urlencode({key: value for key, value in form.items() if value}).encode()
        with await self.client.send("POST", encoded_url(oauth.token_url), headers, body, TOKEN_SECONDS) as reply:
            try:
                grant = msgspec.json.decode(await reply.read(), type=_Grant, strict=False)
            except UNDECODABLE:
                grant = _Grant()
        if reply.status != 200 or not re.fullmatch("[!-~]+", grant.access_token):
            code = grant.error if re.fullmatch("[a-z_]{1,40}", grant.error) else "no token"
            raise NotSent(f"It answered HTTP {reply.status} ({code}).")
        return grant


def encoded_url(typed: str) -> str:
    return str(URL(typed))
