"""Access tokens of an OpenID Connect provider, as signed JWTs."""

import time
from functools import lru_cache, partial
from typing import Any

import jwt

from glp_daemon.gateway.identity.proof import Proof, Rejected
from glp_daemon.gateway.identity.provider_keys import ProviderKeys
from glp_schema.config.listen import ProviderConfig
from glp_schema.shapes import UNDECODABLE

# Only those with a public key: whoever can check an HMAC can also make one.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
CLOCK_SKEW_SECONDS = 60  # for a token's start. Its end is taken as written.

_SIGN_IN = "Sign in again."


class Oidc:
    def __init__(self, name: str, config: ProviderConfig) -> None:
        self._config, self._how, self._keys = config, f"oidc:{name}", ProviderKeys(name, config)
        self._people = {value: principal for principal, value in config.people.items()}
        self._verified = lru_cache(maxsize=1024)(self._verify)
        self._unverified = lru_cache(maxsize=256)(_unverified)

    async def prove(self, token: str) -> Proof | None:
        issuer, key_id, algorithm = self._unverified(token)
        if issuer != self._config.issuer:
            return None
        if algorithm not in ALGORITHMS:
            raise Rejected("invalid", "The token is not signed with a public-key algorithm.", _SIGN_IN)
        await self._keys.have(key_id)
        return self._verified(token, self._keys.version)

    def _verify(self, token: str, keys_version: int) -> Proof:
        config, claims = self._config, self._signed_claims(token)
        value = claims.get(config.claim)
        is_proved = isinstance(value, str) and (config.claim != "email" or claims.get("email_verified") is True)
        principal = self._people.get(str(value)) if is_proved else None
        if principal is None:
            cause = f"The provider's user {config.claim}={str(value)[:200]!a} is unverified or not a principal here."
            raise Rejected("unknown", cause, "Ask the lab's IT person to add it.", principal="unknown", how=self._how)
        granted = claims.get("scope") or claims.get("scp") or []
        granted = granted.split() if isinstance(granted, str) else granted if isinstance(granted, list) else []
        if config.scope is not None and config.scope not in granted:
            cause = f"The token lacks the scope {config.scope}."
            raise Rejected("scope", cause, "Sign in again, and ask for it.", principal=principal, how=self._how)
        return Proof(principal, self._how, partial(self._check, principal, float(claims["exp"])))

    def _signed_claims(self, token: str) -> dict[str, Any]:
        _, key_id, algorithm = self._unverified(token)
        config, options = self._config, {"require": ["exp", "iss", "aud"], "verify_exp": False}
        for key in self._keys.matching(key_id, str(algorithm)):
            try:
                claims = jwt.decode(
                    token, key, ALGORITHMS, options, audience=config.audience, issuer=config.issuer,  # type: ignore[arg-type]
                    leeway=CLOCK_SKEW_SECONDS,
                )  # fmt: skip
            except jwt.InvalidSignatureError:
                continue
            except jwt.InvalidAudienceError:
                cause, remedy = "The token is meant for another service.", f"Ask for one for {config.audience}."
                raise Rejected("audience", cause, remedy, principal="unknown", how=self._how) from None
            except (jwt.PyJWTError, TypeError, OverflowError) as error:
                raise Rejected("invalid", f"The token is not valid ({type(error).__name__}).", _SIGN_IN) from None
            if not isinstance(claims["exp"], int | float) or not 0 < claims["exp"] < 2**53:
                raise Rejected("invalid", "The token does not say when it expires.", _SIGN_IN)
            return claims
        raise Rejected("invalid", "The token is not signed by a key of the provider.", _SIGN_IN)

    def _check(self, principal: str, expires: float) -> None:
        if time.time() >= expires:
            raise Rejected("expired", "The token is expired.", _SIGN_IN, principal=principal, how=self._how)


def _unverified(token: str) -> tuple[object, object, object]:
    """The issuer, key id and algorithm that a token claims."""
    try:
        parts = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, TypeError, *UNDECODABLE):
        return None, None, None
    return parts["payload"].get("iss"), parts["header"].get("kid"), parts["header"].get("alg")
