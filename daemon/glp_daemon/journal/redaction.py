"""Masks credentials in JSON text and leaves every other byte as it was."""

import heapq
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from glp_daemon.spellings import in_text
from glp_schema.credentials import CREDENTIAL_HINTS, MASK, is_credential_field

# Masking anything shorter would blank out ordinary words and numbers all over the record.
MIN_SECRET_LENGTH = 4
# A large payload is searched in a thread, which can let go of the interpreter only between two slices.
SLICE_BYTES = 128 * 1024
# How often JSON may have been put into a string of other JSON.
MAX_TEXT_LEVELS = 8

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rf"(?P<string>{_STRING})(?P<colon>\s*+:\s*+)?")
_TOKEN_OR_NUMBER = re.compile(rf"{_TOKEN.pattern}|-?\d[\d.eE+-]*+")
# Text may be cut short. A string that had to end would be tried again from each quote in it.
_OPEN_STRING = re.compile(rf"{_STRING}?")
# In source code such as `"Bad " + token + ": "`, the first quote ends a string.
_QUOTED_NAME = re.compile(r'"(?! *+[+,])(?P<name>[^"\\\n]{1,256}+)"\s*+:\s*+(?=["\[{]|-?\d)')
_SCALAR = r"(?:-?\d++(?:\.\d++)?+(?:[eE][+-]?\d++)?+|true|false|null|NaN|-?Infinity)(?![\w.+-])"
_PIECE = re.compile(rf'{_STRING}|{_SCALAR}|(?P<opens>[\[{{])|(?P<closes>[\]}}])|(?P<cut>".*+)|(?P<word>[\w.+-]++)')
_URI_MEMBER, _URI_HINT = "uri", b'uri"'
# Not a port with an `@` further on, an IPv6 address, or an image's `name:tag@sha256:`.
_URI_PASSWORD = re.compile(r'(://[^/:@\s"\[]*+:)(?!\d++[?#;,])[^/@\s"]++@(?!sha\d+:)')
_QUERY_FIELD = re.compile(r'(?<=[?&])([^=?&#\s]++)=[^&#\s"`]++')
# `\u00` can spell any letter of a name.
_HINTS = (*(hint.encode() for hint in CREDENTIAL_HINTS), b"\\u00")
_LONGEST_HINT = max(map(len, _HINTS))
# The daemon keeps only hashes of its own bearer tokens, so it knows them by their form, even when cut short.
_OWN_TOKEN = re.compile(r"(glp_[0-9a-f]{12}_)[0-9a-f]{16,64}")
_OWN_TOKEN_BYTES = re.compile(_OWN_TOKEN.pattern.encode())


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spellings = in_text(secret for secret in secrets if len(secret) >= MIN_SECRET_LENGTH)
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._secret_hints = [secret.encode() for secret in self._secrets] + [b"\\"] * bool(spellings)
        has_numeric_secret = any(re.fullmatch(r"[\d.eE+-]+", secret) for secret in spellings)
        self._token = _TOKEN_OR_NUMBER if has_numeric_secret else _TOKEN

    def text(self, text: str) -> str:
        """`text` without the configured secrets. Of a bearer token the id stays, so that it can be revoked."""
        if "glp_" in text:
            text = _OWN_TOKEN.sub(rf"\1{MASK}", text)
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def secrets_only(self, payload: bytes) -> bytes:
        """Valid JSON without the configured secrets. Gives `payload` itself when there are none in it."""
        return self._masked(payload, fields=False) if self._may_hold_a_secret(payload) else payload

    def payload(self, payload: bytes) -> bytes:
        """The same, and without the values of credential-named fields."""
        for start in range(0, len(payload), SLICE_BYTES):
            lowered = payload[start : start + SLICE_BYTES + _LONGEST_HINT].lower()
            for hint in _HINTS:
                if lowered.find(hint) >= 0:  # `in` first tries the bytes as a number, which costs more than the search
                    return self._masked(payload, fields=True)
        if payload.find(b"@") >= 0 and payload.find(_URI_HINT) >= 0:  # a password in a URI has no name
            return self._masked(payload, fields=True)
        return self.secrets_only(payload)

    def _may_hold_a_secret(self, payload: bytes) -> bool:
        if payload.find(b"glp_") >= 0 and _OWN_TOKEN_BYTES.search(payload):
            return True
        return bool(self._secrets) and max(map(payload.find, self._secret_hints)) >= 0

    def _masked(self, payload: bytes, *, fields: bool) -> bytes:
        text, pieces, done = payload.decode(), [], 0
        for start, end, replacement in self._replacements(text, fields):
            pieces += [text[done:start], json.dumps(replacement, ensure_ascii=False)]
            done = end
        # A lone surrogate goes back to the escape that it came from.
        return "".join([*pieces, text[done:]]).encode(errors="backslashreplace") if pieces else payload

    def _replacements(self, text: str, fields: bool) -> Iterator[tuple[int, int, str]]:
        hints = [*self._secret_hints, b"glp_", *((*_HINTS, _URI_HINT) if fields else ())]
        skipper, position = _Skipper(text, hints), 0
        while token := self._token.search(text, skipper.skip(position)):
            position, spelt = token.end(), token["string"] or token[0]
            value = json.loads(spelt) if "\\" in spelt else spelt.strip('"')
            masked = self.text(value)
            if fields and '"' in masked:  # servers often return JSON as text
                masked = _without_quoted_fields(masked)
            if masked != value:
                yield token.start(), token.start() + len(spelt), masked
            if fields and token["colon"] and is_credential_field(value) and text[position] not in "tfn":
                start, position = position, _end_of_value(text, position)
                yield start, position, MASK
            elif fields and token["colon"] and value == _URI_MEMBER and text[position] == '"':
                end = _end_of_value(text, position)
                if (masked := without_uri_credentials(uri := json.loads(text[position:end]))) != uri:
                    start, position = position, end
                    yield start, position, self.text(masked)


def without_uri_credentials(text: str) -> str:
    """Masks the password of each URI, and the credential-named fields of its query."""
    text = _URI_PASSWORD.sub(rf"\1{MASK}@", text)
    return _QUERY_FIELD.sub(lambda field: f"{field[1]}={MASK}" if is_credential_field(field[1]) else field[0], text)


class _Skipper:
    """Passes over the tokens that hold no hint, since looking at each in Python takes a hundred times as long."""

    def __init__(self, text: str, hints: list[bytes]) -> None:
        self._letters = _letters(text)
        self._quotes = self._letters.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")  # only those that delimit a string
        self._ahead = sorted((-1, _letters(hint.decode())) for hint in hints)  # a heap: where each stands next
        self._reached = -1

    def skip(self, position: int) -> int:
        """From a place between two tokens, the last such place before the next hint."""
        ahead = self._ahead
        while ahead and ahead[0][0] < position:
            if (found := self._letters.find(hint := ahead[0][1], position)) < 0:
                heapq.heappop(ahead)
            else:
                heapq.heapreplace(ahead, (found, hint))
        if not ahead:
            return len(self._letters)
        passed, self._reached = self._reached, ahead[0][0]
        if passed == self._reached or (quote_at := self._quotes.rfind(b'"', position, self._reached)) < 0:
            return position
        opens_a_string = self._quotes.count(b'"', position, quote_at) % 2 == 0
        return quote_at if opens_a_string else quote_at + 1


def _letters(text: str) -> bytes:
    """In lower case, and one byte for each character, so that positions stay."""
    return text.encode("ascii", "replace").lower()


def _end_of_value(text: str, start: int) -> int:
    """Counts brackets, since a parser would give up on deep nesting and leave the call without its outcome.

    In a log or in source code the value may never end. It is then taken only as far as it reads as JSON.
    """
    depth, end = 0, start
    for piece in _PIECE.finditer(text, start):
        if depth and piece.lastgroup == "word":
            break
        depth += (piece.lastgroup == "opens") - (piece.lastgroup == "closes")
        end = piece.end()
        if not depth or piece.lastgroup == "cut":
            break
    return end


def _without_quoted_fields(text: str, levels: int = MAX_TEXT_LEVELS) -> str:
    """For JSON that stands anywhere in a text, whole or in part."""

    def opened(string: re.Match[str]) -> str:
        with suppress(ValueError):
            if '\\"' in string[0]:
                inner = json.loads(string[0])
                if (masked := _without_quoted_fields(inner, levels - 1)) != inner:
                    return json.dumps(masked, ensure_ascii=False)
        return string[0]

    kept, done, position = io.StringIO(), 0, 0  # a list of millions of pieces would take a gigabyte
    while field := _QUOTED_NAME.search(text, position):
        position = field.end()
        if is_credential_field(field["name"]):
            kept.write(f'{text[done:position]}"{MASK}"')
            done = position = _end_of_value(text, position)
    text = kept.getvalue() + text[done:]
    return _OPEN_STRING.sub(opened, text) if levels > 1 and '\\"' in text else text
