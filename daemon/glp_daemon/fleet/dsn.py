"""Connecting by a libpq connection string, whose password must appear nowhere. psycopg is loaded only when used."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from glp_daemon.config_file import read_secret
from glp_schema.config import Config
from glp_schema.config.replicas import ReplicaConfig
from glp_schema.credentials import MASK
from glp_schema.errors import CannotCheck, GlpError
from glp_schema.fleet import InForce

if TYPE_CHECKING:
    import psycopg

    Database = psycopg.Connection[tuple[Any, ...]]

# A server that has vanished is noticed within seconds, not after the kernel's two hours.
_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "10", "keepalives_interval": "2", "keepalives_count": "3"}
_DEFAULTS |= {"tcp_user_timeout": "30000", "application_name": "glp-audit"}
_SECRET_KEYS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
_THIS_MACHINE = re.compile(r"|[/@].*|localhost|127\.[\d.]+|::1")
# libpq would take the rest of such a password for a host or a database, and quote it in its errors.
_STRAY_AT = re.compile(r"postgres(ql)?://[^@/]*[@/].*@", re.DOTALL)


class ReplicaSettings(NamedTuple):
    config: ReplicaConfig
    in_force: str  # an `InForce`, as JSON


def replica_settings(replica: ReplicaConfig, config: Config) -> ReplicaSettings:
    in_force = InForce(config.profile, msgspec.to_builtins(config.policy), config.review)
    return ReplicaSettings(replica, msgspec.json.encode(in_force).decode())


def parse_dsn(dsn: str, what: str = "The DSN") -> dict[str, str]:
    """libpq's own message is never passed on, since it quotes the text."""
    try:
        from psycopg import ProgrammingError, conninfo
    except ImportError:
        cause = f"{what} needs psycopg, which is not installed."
        raise GlpError(cause, "Install glp-audit with its extra: `glp-audit[postgres]`.") from None
    try:
        if not _STRAY_AT.match(dsn := dsn.strip()) and "\0" not in dsn:
            return {key: str(value) for key, value in conninfo.conninfo_to_dict(dsn).items()}
    except (ProgrammingError, UnicodeError):
        pass
    raise GlpError(
        f"{what} is not a libpq connection string. It is not shown, since it may hold a password.",
        "Write `host=HOST dbname=NAME user=LOGIN`, with a value that has spaces in single quotes,"
        " or `postgresql://LOGIN@HOST/NAME`, with @ / % in a value written as %40 %2F %25.",
    )


def replica_options(replica: ReplicaConfig, key: str) -> dict[str, str]:
    options = parse_dsn(replica.dsn, f"{key}.dsn: it")
    if replica.password_file:
        options["password"] = read_secret(Path(replica.password_file), f"{key}.password_file")
    return options


def replica_secrets(config: Config) -> set[str]:
    """Raises `GlpError` for a replica that could never connect."""
    tables = [replica_options(replica, f"replicas.{name}") for name, replica in config.replicas.items()]
    return {secret for options in tables for secret in _secrets(options)}


def without_secrets(dsn: str) -> str:
    return " ".join(f"{key}={MASK if key in _SECRET_KEYS else value}" for key, value in sorted(parse_dsn(dsn).items()))


def connect(options: dict[str, str]) -> "Database":
    """Unless told otherwise, another machine must prove its name over TLS."""
    import psycopg

    defaults = dict(_DEFAULTS)
    if _may_be_another_machine(options) and "PGSSLMODE" not in os.environ:
        defaults["sslmode"] = "verify-full"
    text = psycopg.conninfo.make_conninfo("", **defaults | options | {"client_encoding": "UTF8"})
    with explained(options):
        database = psycopg.connect(text, autocommit=True)
        database.execute("SET search_path = public; SET jit = off")
    return database


@contextmanager
def explained(options: dict[str, str]) -> Iterator[None]:
    """Turns psycopg's errors into ours. Their details are left out, since those can quote a row."""
    from psycopg import Error, errors

    try:
        yield
    except Error as error:
        text = " ".join((error.diag.message_primary or str(error)).split())
        for secret in _secrets(options):
            text = text.replace(secret, MASK)
        remedy = "Check the DSN, the network and the server."
        if isinstance(error, errors.UndefinedTable | errors.UndefinedFunction):
            remedy = "Check the database's name, or set it up with `glp-audit fleet init DSN`."
        elif isinstance(error, errors.InsufficientPrivilege):
            remedy = "A PC's own login needs the role glp_pc, and a reader's glp_reader."
            remedy += " `init`, `upgrade` and `accept` take the owner."
        elif isinstance(error, errors.LockNotAvailable):
            remedy = "Nothing was changed. Try again when the server's long transactions have ended."
        raise CannotCheck(f"PostgreSQL: {text.rstrip('.')}.", remedy) from None


@contextmanager
def opened(dsn: str) -> Iterator["Database"]:
    """For a command."""
    if not dsn.strip():
        raise GlpError("The DSN is empty.", "Give one such as 'host=qa-db dbname=glp user=quinn'.")
    options = parse_dsn(dsn)
    with explained(options), connect(options) as database:
        yield database


def _may_be_another_machine(options: dict[str, str]) -> bool:
    """A service's host stands in a file that only libpq reads."""
    keys = ("service", "hostaddr", "host")
    service, address, host = (options.get(key) or os.environ.get(f"PG{key.upper()}", "") for key in keys)
    return bool(service) or not all(map(_THIS_MACHINE.fullmatch, (address or host).split(",")))


def _secrets(options: dict[str, str]) -> list[str]:
    return [options[key] for key in _SECRET_KEYS if options.get(key)]
