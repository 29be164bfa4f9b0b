"""Which names are taken to hold a credential."""

import re
from functools import lru_cache

MASK = "***"
URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")

# Every credential name contains one of these, which makes a cheap first test.
CREDENTIAL_HINTS = ("pass", "pwd", "secret", "token", "key", "authorization", "cookie", "credential")

_KINDS_OF_KEY = ("api", "access", "private", "secret", "signing", "license", "licence", "encryption", "auth")
_WORDS = ("password", "passwd", "passphrase", "pwd", "secret", "token", "authorization", "cookie", "credential")
_FIELD_ENDINGS = (*_WORDS, *(f"{kind}key" for kind in _KINDS_OF_KEY))
_NOT_LETTERS = re.compile("[^a-z]+")
_COUNTS = re.compile(r"(?<!access)(?<!refresh)(?<!api)(?<!auth)tokens$")  # `max_tokens` is a number
_VARIABLE = re.compile(r"(^|_)(KEY|PASS|PAT|PW|PIN|AUTH|DSN|SECRET|PASSWORD)(_?\d*$)|SECRET_|PASSWORD_(?!FILE)")


def is_credential_field(name: str) -> bool:
    """True for `password`, `apiKey`, `X-Auth-Token` and their like; false for `key` and `max_tokens`."""
    return _ends_as_credential(name[-64:])


@lru_cache(maxsize=4096)
def _ends_as_credential(name: str) -> bool:
    letters = _NOT_LETTERS.sub("", name.lower())
    return letters.removesuffix("s").endswith(_FIELD_ENDINGS) and not _COUNTS.search(letters)


def is_credential_variable(name: str) -> bool:
    """The wider test for environment variables and options, where `LIMS_KEY` or `DB_PASS` is a secret too."""
    return is_credential_field(name) or bool(_VARIABLE.search(name.upper().replace("-", "_")))
