"""Checks a config as the daemon would at start, without starting anything."""

import fnmatch
from collections.abc import Iterator
from pathlib import Path

from glp_daemon.access.people import People
from glp_daemon.config_file import NoCredentials, read_config, read_secrets
from glp_daemon.fleet.dsn import replica_secrets
from glp_daemon.named_files import find_command
from glp_daemon.plugins.configured import check_plugins
from glp_daemon.remote import check_remote_files
from glp_daemon.renames import restricting_globs
from glp_schema.config import Config
from glp_schema.errors import GlpError, suggest


def check_config(path: Path) -> list[str]:
    """Raises `GlpError` on what would stop the daemon. Gives notes on what would only disappoint."""
    config = read_config(path)
    People(config.principals, config.login.accounts)
    check_remote_files(config)
    notes = list(_notes(config))
    try:
        check_plugins(config, path)
        replica_secrets(config)
        if config.listen:
            from glp_daemon.gateway.tls import check_files

            check_files(config.listen)
        read_secrets(config)
    except GlpError as error:
        if not (isinstance(error, NoCredentials) or isinstance(error.__context__, PermissionError)):
            raise
        notes.append(f"{error.cause} That is right unless this is the daemon's account.")
    return notes


def _notes(config: Config) -> Iterator[str]:
    if config.upstreams and not (config.policy.allow or config.policy.http_allow):
        yield 'policy.allow is empty, so every call is denied. Add globs such as "SERVER__*".'
    permitting = ("policy.allow", config.policy.allow), ("policy.read_tools", config.policy.read_tools)
    for key, globs in (*permitting, *restricting_globs(config, config.policy)):
        for glob in globs:
            server, separator, _ = glob.partition("__")
            if separator and not fnmatch.filter(config.upstreams, server):
                yield f"{key}: `{glob}` names no upstream. {suggest(server, config.upstreams)}"
    for name, upstream in config.upstreams.items():
        if upstream.url is None and not find_command(upstream.command, upstream.cwd, upstream.env.get("PATH")):
            yield f"upstreams.{name}.command: `{upstream.command}` was not found. Install it, or give its full path."
