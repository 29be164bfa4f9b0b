"""Keeps a new config from replacing one whose upstreams the hosts still need."""

from pathlib import Path

from glp_client.hosts.entries import find_entries, upstream_name
from glp_client.hosts.files import Home
from glp_daemon.config_file import read_config
from glp_schema.errors import GlpError


def check_none_is_lost(home: Home, config: Path) -> None:
    """A wired entry no longer says how its server starts. Only the config that would be replaced does."""
    try:
        upstreams = read_config(config).upstreams
    except GlpError:
        return  # there is none, or none that works
    entries = find_entries(home).entries
    wired = {name for each in entries if each.is_shim for name in ([each.upstream] if each.upstream else upstreams)}
    direct = {upstream_name(each.name) for each in entries if not each.is_shim}
    if lost := [name for name in upstreams if name in wired - direct]:
        raise GlpError(
            f"Hosts are wired to upstreams of {config} that a new config would lack: {', '.join(lost)}.",
            "To add a server, give --output another file in that folder, and copy its tables and `allow` rule over."
            " To start anew, first run `glp-audit hosts unwire` or move the config away.",
        )
