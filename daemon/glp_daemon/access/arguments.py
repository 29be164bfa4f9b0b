"""Rules on argument values. They judge the text of a call alone, and refuse what they cannot judge.

A refusal names the argument and never quotes its value: the cause goes into the entry, which keeps it for ever.
"""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from urllib.parse import parse_qsl

from glp_daemon.access.globs import AnyCaseGlobs, Globs
from glp_daemon.protocol.exact_json import JsonObject, encode, table
from glp_daemon.protocol.messages import loosely_read
from glp_schema.config.rules import ArgumentRule
from glp_schema.errors import Refusal

MAX_PATH_LENGTH = 4096

_READ_IN_MANY_WAYS = re.compile(r"""[\x00-\x1f\\]|[\s\ufeff"']$""")
# `Decimal` would also take `1_0`, which JavaScript reads as 1, and the digits of other scripts.
_PLAIN_NUMBER = re.compile(r" *+[-+]?[0-9.]++([eE][-+]?[0-9]++)? *+")


class ArgumentCheck:
    def __init__(self, name: str, rule: ArgumentRule) -> None:
        self._name, self._rule = f"arguments:{name}", rule
        self._allow, self._deny = Globs(rule.allow or []), AnyCaseGlobs(rule.deny)
        self._under = [_parts(folder) for folder in rule.under or []]
        self._not_under = [_parts(_folded(folder)) for folder in rule.not_under]

    def apply(self, arguments: object) -> None:
        """Raises `Refusal` unless every value of every named argument meets every condition."""
        is_given = False
        for name in self._rule.arguments:
            is_given = is_given or any(True for _ in argument_values(arguments, name))
            for value in argument_values(arguments, name, lookalikes=True):
                if (fault := self._fault(value)) is not None:
                    raise self._refusal(f"`{name}` {fault}")
        if not (is_given or self._rule.optional):
            raise self._refusal(f"it must have the argument `{'` or `'.join(self._rule.arguments)}`")

    def apply_to_request(self, params: JsonObject) -> None:
        """For a REST request. A server may take a value from the query or from the body, so both are judged."""
        if "content" in params or "base64" in params:
            raise self._refusal("its body must be JSON or a form, since no other can be judged")
        body, query = params.get("arguments"), params.get("query")
        fields = [*table(body).items(), *table(query).items()]  # on the trail, the query is a table of its names
        if isinstance(query, str):
            fields += parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
        self.apply([body if isinstance(body, list) else None, *({_dotted(name): value} for name, value in fields)])

    def _fault(self, value: object) -> str | None:
        rule = self._rule
        if isinstance(value, dict):
            return "must be text or a number, not an object"
        text = value if isinstance(value, str) else encode(value).decode()
        if (rule.under is not None or rule.not_under) and (fault := self._path_fault(text)):
            return fault
        if self._deny.find(text) is not None:
            return "has a value that is denied"
        if rule.allow is not None and self._allow.find(text) is None:
            return f"must match one of: {', '.join(rule.allow)}"
        return None if rule.min is None and rule.max is None else self._number_fault(text)

    def _path_fault(self, path: str) -> str | None:
        # Servers differ in where a relative path starts, some strip quotes and spaces, and `link/..` can be anywhere.
        if not path.startswith("/") or len(path) > MAX_PATH_LENGTH:
            return "must be a full path that starts with /"
        parts = _parts(path)
        if ".." in parts or _READ_IN_MANY_WAYS.search(path):
            return "must be a plain path: no `..`, backslash or control character, and no space or quote at its end"
        if self._rule.under is not None and not any(parts[: len(folder)] == folder for folder in self._under):
            return f"must lie under {' or '.join(self._rule.under)}"
        # A folder above a closed one is closed too, or it could be moved or searched whole.
        folded = _parts(_folded(path))
        if any(folded[: len(folder)] == folder[: len(folded)] for folder in self._not_under):
            return "lies in or above a folder that is closed"
        return None

    def _number_fault(self, text: str) -> str | None:
        low, high = self._rule.min, self._rule.max
        if not _PLAIN_NUMBER.fullmatch(text):
            return "must be a number"
        try:
            number = Decimal(text)
            if low is not None and number < Decimal(str(low)):
                return f"must be at least {low}"
            if high is not None and number > Decimal(str(high)):
                return f"must be at most {high}"
        except InvalidOperation:
            return "must be a number"
        return None

    def _refusal(self, fault: str) -> Refusal:
        cause = f"The lab's policy does not allow this call: {fault} (denied by rule {self._name}). Nothing was done."
        return Refusal(self._name, cause, "Stay within the rule, or tell the user, who can ask an administrator.")


def argument_values(tree: object, name: str | None, *, lookalikes: bool = False) -> Iterator[object]:
    """What stands at a dotted name, with each item of a list on the way taken in turn. Null counts as absent.

    With `lookalikes`, what a server that reads keys loosely would find is given too.
    """
    if isinstance(tree, list):
        for item in tree:
            yield from argument_values(item, name, lookalikes=lookalikes)
    elif name is None:
        if tree is not None:
            yield tree
    elif isinstance(tree, dict):
        first, dot, rest = name.partition(".")
        for wanted, further in [(name, None), (first, rest)] if dot else [(name, None)]:
            for key in [each for each in tree if loosely_read(each) == wanted.casefold()] if lookalikes else [wanted]:
                yield from argument_values(tree.get(key), further, lookalikes=lookalikes)


def _dotted(field: str) -> str:
    """Many servers read `a[]` and `a[0]` as items of `a`, and `a[b]` as `b` inside it."""
    return re.sub(r"\[\d*+\]", "", field).replace("[", ".").replace("]", "") if "[" in field else field


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _folded(path: str) -> str:
    """As a file share that ignores case and the spelling of accents would see it."""
    return unicodedata.normalize("NFC", path).casefold()
