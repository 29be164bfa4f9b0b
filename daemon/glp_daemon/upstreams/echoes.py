"""Keeps a server's secrets from the hosts. With one of them, an agent could reach the lab's systems off the trail."""

import json
import re
from collections.abc import Iterable

from glp_daemon.spellings import in_json, in_text
from glp_schema.credentials import MASK

# A shorter secret could stand in honest data by chance, and an answer must not be changed for that.
SHORTEST_SCRUBBED = 12

_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\d.eE+-]++')
_NUMBER_OR_STRUCTURE = re.compile(rb"[\d.eE+-]+|\{.*\}|\[.*\]")
_MASK, _QUOTED_MASK = MASK.encode(), json.dumps(MASK).encode()


def spellings(secrets: Iterable[str]) -> list[bytes]:
    """As they may stand in an answer's bytes. The longest come first."""
    texts = in_text(secret for secret in map(str.strip, secrets) if len(secret) >= SHORTEST_SCRUBBED)
    return sorted((each.encode() for each in texts | in_json(texts)), key=len, reverse=True)


def scrubbed(answer: bytes, secrets: Iterable[bytes]) -> bytes:
    for secret in secrets:
        if secret in answer:
            may_stand_bare = _NUMBER_OR_STRUCTURE.fullmatch(secret)
            answer = _without_value(answer, secret) if may_stand_bare else answer.replace(secret, _MASK)
    return answer


def _without_value(answer: bytes, secret: bytes) -> bytes:
    """Outside a string the mask needs quotes, or the answer would no longer be JSON."""

    def masked(token: re.Match[bytes]) -> bytes:
        if token[0].startswith(b'"'):
            return token[0].replace(secret, _MASK)
        return _QUOTED_MASK if secret in token[0] else token[0]

    return _STRING_OR_NUMBER.sub(masked, answer).replace(secret, _QUOTED_MASK)
