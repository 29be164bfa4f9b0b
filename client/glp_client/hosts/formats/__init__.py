"""Changes single values in JSON, TOML and YAML text, and leaves every other byte where it was."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from glp_client.hosts.formats import json_text, toml_text, yaml_text
from glp_client.hosts.formats.values import ABSENT, BadSyntax, KeyPath, value_at, with_value
from glp_schema.errors import GlpError

__all__ = ["ABSENT", "Document", "KeyPath", "value_at", "with_value", "without_empty"]

_BYTE_ORDER_MARK = "\ufeff"

# What comes along with text pasted from a web page or a chat.
_PASTED = {
    "```": "Remove the lines of backticks.",
    "\u00a0": "It holds a no-break space: type its spaces again.",
    "\u201c": "It holds curly quotes: type straight ones.",
}


class Syntax(Protocol):
    def parse(self, text: str) -> Any: ...

    def put(self, text: str, path: KeyPath, value: Any) -> str: ...


_SYNTAXES: dict[str, Syntax] = {".toml": toml_text, ".yaml": yaml_text, ".yml": yaml_text}


@dataclass(frozen=True)
class Document:
    syntax: Syntax
    mark: str
    text: str
    data: dict[str, Any]

    @staticmethod
    def read(content: bytes, suffix: str) -> "Document":
        try:
            text = content.decode()
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise GlpError(f"Line {line}: not UTF-8 text.", "Save the file as UTF-8.") from None
        mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
        return Document(_SYNTAXES.get(suffix, json_text), mark, "", {}).with_text(text.removeprefix(mark))

    def encode(self) -> bytes:
        return (self.mark + self.text).encode()

    def with_text(self, text: str) -> "Document":
        try:
            data = self.syntax.parse(text)
        except BadSyntax as error:
            line = "".join(text.split("\n")[error.line - 1 : error.line])
            error.remedy = next((remedy for sign, remedy in _PASTED.items() if sign in line), error.remedy)
            raise
        except RecursionError:
            raise GlpError("Its values are nested too deeply to read.", "Restore the file from a copy.") from None
        except (ValueError, LookupError, AttributeError):  # their text may quote a secret
            cause = "It holds a number of thousands of digits, or a value that does not fit its `!!` tag."
            raise GlpError(cause, "Put that value in quotes, with no tag.") from None
        if not isinstance(data, dict):
            raise BadSyntax(1, "the file must hold named settings, not a list or a single value")
        return Document(self.syntax, self.mark, text, data)

    def with_values(self, values: Mapping[KeyPath, Any]) -> "Document":
        """The result is parsed again, and refused unless it differs in just these values."""
        document = self
        for path, value in values.items():
            if value_at(document.data, path) != value:
                document = document._checked(self.syntax.put(document.text, path, value), path, value)
        return document

    def _checked(self, text: str, path: KeyPath, value: Any) -> "Document":
        try:
            edited = self.with_text(text)
            wanted = with_value(self.data, path, value)
            if without_empty(edited.data, path[:-1]) == without_empty(wanted, path[:-1]):
                return edited
        except BadSyntax:
            pass
        raise GlpError(
            f"`{path[-1]}` cannot be changed without changing something else.",
            "Write the entry out in full, with no anchor, alias or repeated key.",
        )


def without_empty(data: Any, path: KeyPath) -> Any:
    """`data` less the empty tables on the way to `path`, which mean the same as none."""
    for length in range(len(path), 0, -1):
        if value_at(data, path[:length]) in ({}, [], None):
            data = with_value(data, path[:length], ABSENT)
    return data
