"""Puts a server into a draft, with its secrets taken out of the text."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from glp_client.drafting.draft import Draft
from glp_daemon.config_file import inline_secrets
from glp_daemon.journal.redaction import MIN_SECRET_LENGTH
from glp_schema.config import UpstreamConfig

# A scheme's credential, or a long unbroken run of digits and letters that are mixed in case or hexadecimal.
_LIKE_A_KEY = re.compile(
    r"(?:(?<=Bearer )|(?<=Basic ))[\w.~+/=-]{12,}"
    r"|(?<![^\W_])(?:(?=[A-Za-z]*\d)(?=[a-z\d]*[A-Z])(?=[A-Z\d]*[a-z])[A-Za-z\d]{20,}|[a-f\d]{32,})"
)
_NAMES_AN_ID = re.compile(r"(^|[_-])(IDS?|SHA\d*|HASH|DIGEST|COMMIT|REV)$", re.IGNORECASE)
_PINNED_VERSION = re.compile(r"(@|#|sha256[:=])[a-f\d]{40,}")  # of a repository or an image


@dataclass
class Server:
    name: str
    command: str
    args: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    cwd: str | None = None
    writable: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list, repr=False)  # secrets whatever their names

    def launch(self) -> dict[str, Any]:
        settings = {"command": self.command, "args": self.args, "cwd": self.cwd, "env": self.env}
        return {key: value for key, value in settings.items() if value or key == "command"}

    def secret_values(self) -> set[str]:
        named = inline_secrets(UpstreamConfig(command="", args=self.args, env=self.env))
        return {*self.hidden, *named, *keys_in([*self.env.items(), *_named_arguments(self.args)])} - {""}

    def secret_env(self) -> dict[str, str]:
        secrets = self.secret_values()
        return {name: value for name, value in self.env.items() if holds_a_secret(value, secrets)}

    def secret_args(self) -> list[str]:
        secrets = self.secret_values()
        return [word for word in dict.fromkeys(self.args) if holds_a_secret(word, secrets)]

    def paths(self) -> list[Path]:
        """What its arguments name on this machine."""
        words = (word.partition("=")[2] if word.startswith("-") else word for word in self.args)
        named = (Path(self.cwd or "", word) for word in words if word.startswith("/") or (word and self.cwd))
        return [path for path in dict.fromkeys(named) if _exists(path)]

    def folders(self) -> list[str]:
        return [str(path) for path in self.paths() if path.is_dir()]


def add_upstream(draft: Draft, server: Server) -> None:
    secrets = server.secret_env()
    table = server.launch() | {"env": {name: value for name, value in server.env.items() if name not in secrets}}
    if in_args := {f"SECRET_ARGUMENT_{at}": word for at, word in enumerate(server.secret_args(), 1)}:
        # Secrets reach a server as variables only, so a shell puts these in their places.
        variables = {word: f'"${name}"' for name, word in in_args.items()}
        words = [shlex.quote(server.command), *(variables.get(word) or shlex.quote(word) for word in server.args)]
        table |= {"command": "/bin/sh", "args": ["-c", f"exec {' '.join(words)}"]}
        secrets |= in_args
        draft.notes.append(
            f"upstreams.{server.name}: an argument holds a secret. It is kept out of the config, but every account can"
            " see a running program's arguments. If the server can read it from a variable, pass it that way."
        )
    if draft.is_regulated and server.writable:
        table["writable"] = server.writable
    draft.data.setdefault("upstreams", {})[server.name] = table
    draft.secrets[server.name] = secrets


def keys_in(named_texts: Iterable[tuple[str, str]]) -> Iterator[str]:
    """What looks like a key. An id or a path that counted as one would be masked in results."""
    for name, text in named_texts:
        if not _NAMES_AN_ID.search(name) and not text.startswith("/"):
            yield from _LIKE_A_KEY.findall(_PINNED_VERSION.sub("", text))


def _named_arguments(args: list[str]) -> Iterator[tuple[str, str]]:
    for before, word in pairwise(["", *args]):
        named = re.fullmatch(r"(?s)([\w-]+)=(?!=*$)(.*)", word)  # not the padding of Base64
        yield (named[1], named[2]) if named else (before if before.startswith("-") else "", word)


def holds_a_secret(text: str, secrets: set[str]) -> bool:
    """A short secret counts only as a whole word, or it would be found in any path."""
    words = {text, *re.split(r"[\s:=@&;]", text)}
    return any(secret in (text if len(secret) >= MIN_SECRET_LENGTH else words) for secret in secrets)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # an argument need not be a path at all
        return False
