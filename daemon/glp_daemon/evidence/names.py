"""Full names, which tell apart rows that have the same id.

An id is free for whoever sees no row with it, since refusing it would tell of a hidden one. So a caller with a wider
view may see it twice. A full name is made of the row's own values, and says nothing of any other row.
"""

import re
from collections.abc import Sequence

from glp_schema.labels import CLASSIFICATIONS

_ENDINGS = tuple(f"/{each.lower()}" for each in CLASSIFICATIONS)
_NUMBER = re.compile(r"([0-9]+)(?:\.([0-9]+))?")


def is_full(name: str) -> bool:
    return "@" in name and name.lower().endswith(_ENDINGS)


def ids_in(name: str) -> list[str]:
    """The ids that a name can stand for. An id may itself hold `@`."""
    return [name[: sign.start()] for sign in re.finditer("@", name)] if is_full(name) else [name]


def folded(name: str) -> str:
    """Letter case does not tell ids, full names or kinds apart."""
    return name.casefold()


def as_number(name: str) -> str | None:
    """What a spreadsheet program makes of an id that looks like a number: 7 of 007, and 1.1 of 1.10."""
    if not (parts := _NUMBER.fullmatch(name)):
        return None
    return f"{parts[1].lstrip('0') or '0'}.{parts[2] or ''}".rstrip("0").removesuffix(".")


def ambiguity(name: str, full_names: Sequence[str]) -> tuple[str, str]:
    """The cause and the remedy."""
    choices = " or ".join(f"`{each}`" for each in sorted(full_names))
    return f"`{name}` is the id of {len(full_names)} rows that you may see.", f"Write {choices} in its place."
