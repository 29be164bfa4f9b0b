"""Reading the config file, and the secrets that it names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from glp_daemon.named_files import read_text, require_private
from glp_schema.config import Config, UpstreamConfig, parse_config
from glp_schema.config.remote import CONTROL_CHARACTER
from glp_schema.credentials import URL_PASSWORD, is_credential_field, is_credential_variable
from glp_schema.errors import GlpError

_NO_SECRET = re.compile(r"true|false|none|null|auto|enabled|disabled|/.*/.*", re.IGNORECASE)
_NAMED_VALUE = re.compile(r"([\w-]+)(?:=|: ?)(?:(?:Bearer|Basic) )?([^\s&;]+)")
_PASSING_OPTION = re.compile(r"^--(env|header)=")
_JSON_MEMBER = re.compile(r'"([\w.-]++)"\s*+:\s*+"((?:[^"\\]|\\.)++)"')
_JSON_ESCAPE = re.compile(r'\\(["\\/])')


class NoCredentials(GlpError):
    """Only the service itself is given systemd's credentials."""


def read_config(path: Path) -> Config:
    return parse_config(read_text(path, f"The config {path}"), PurePosixPath(path.absolute().parent))


def read_secrets(config: Config) -> dict[str, dict[str, str]]:
    """For each upstream, the variables whose values stand in files."""
    secrets: dict[str, dict[str, str]] = {}
    for name, upstream in config.upstreams.items():
        for each, file in upstream.secrets.items():
            if _is_absent(Path(file)):  # it may be the secret itself, and this cause goes on the trail
                cause = f"upstreams.{name}.secrets.{each}: the file that it names cannot be read: there is none."
                raise GlpError(
                    cause, "Give the path of a file that holds the secret, from the config's folder or from /."
                )
        files = {each: (Path(file), "secrets") for each, file in upstream.secrets.items()}
        files |= {each: (_credential(its, name), "credentials") for each, its in upstream.credentials.items()}
        secrets[name] = {
            each: read_secret(file, f"upstreams.{name}.{key}.{each}") for each, (file, key) in files.items()
        }
        for each, value in secrets[name].items():
            if upstream.url is not None and CONTROL_CHARACTER.search(value.strip()):
                cause = f"upstreams.{name}.{files[each][1]}.{each}: {files[each][0]} cannot go into a header."
                raise GlpError(cause, "Put the secret alone in it, on one line.")
    return secrets


def _is_absent(path: Path) -> bool:
    try:
        path.stat()
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _credential(name: str, upstream: str) -> Path:
    if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
        cause = f"upstreams.{upstream}.credentials: systemd passed no credential `{name}`."
        raise NoCredentials(cause, "Run `glp-audit install` again, or name a file under `secrets`.")
    return Path(folder, name)


def read_secret(path: Path, key: str) -> str:
    secret = read_text(path, f"{key}: the file {path}").strip("\r\n")
    require_private(path, key)
    if not secret:
        raise GlpError(f"{key}: {path} is empty.", "Put the secret in it.")
    return secret


def inline_secrets(upstream: UpstreamConfig) -> Iterator[str]:
    """Secrets that stand in the config itself: under a credential's name, after such an option, or in a URL."""
    options = zip(upstream.args, upstream.args[1:], strict=False)
    named = [*upstream.env.items(), *((name, value) for name, value in options if re.fullmatch(r"--?[\w-]+", name))]
    for text in (*upstream.env.values(), *upstream.args):
        named += _NAMED_VALUE.findall(_PASSING_OPTION.sub("", text).rpartition("?")[2])
        for name, spelt in _JSON_MEMBER.findall(text):
            if is_credential_field(name):
                named += [(name, spelt), (name, _JSON_ESCAPE.sub(r"\1", spelt))]
        for password in URL_PASSWORD.findall(text):
            yield from (password, unquote(password))
    named += [(name, value) for name, value in upstream.headers.items() if "${" not in value]
    named += _NAMED_VALUE.findall((upstream.url or "").partition("?")[2])
    for name, value in named:
        if is_credential_variable(name) and not value.startswith("--") and not _is_setting(value):
            yield value
            yield re.sub("^(Bearer|Basic) ", "", value)


def _is_setting(value: str) -> bool:
    """`USE_TOKEN = "true"` holds no secret, and `SSH_KEY = "/etc/lab/id"` only the path of one."""
    return _NO_SECRET.fullmatch(value) is not None and (not value.startswith("/") or Path(value).parent.is_dir())
