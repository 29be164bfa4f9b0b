"""The ways in which a program may write a secret back."""

import json
from collections.abc import Iterable
from urllib.parse import quote

# What PHP and Go escape in JSON, beyond what they must.
_DIALECTS: tuple[dict[str, str], ...] = ({}, {"/": "\\/"}, {"<": "\\u003c", ">": "\\u003e", "&": "\\u0026"})


def in_text(secrets: Iterable[str]) -> set[str]:
    """Each as it is, in a URL, as Python prints it, and in JSON that is given as text."""
    plain = set(secrets)
    return plain | {quote(each, safe="") for each in plain} | {repr(each)[1:-1] for each in plain} | in_json(plain)


def in_json(texts: Iterable[str]) -> set[str]:
    escaped = {json.dumps(text, ensure_ascii=is_ascii)[1:-1] for text in texts for is_ascii in (True, False)}
    return {text.translate(str.maketrans(dialect)) for text in escaped for dialect in _DIALECTS}
