"""The guest as a lab PC: its invented people, its config, and how they use it."""

import json
from shlex import quote

import tomli_w

CONFIG, STATE, STUDIES = "/etc/glp-audit/glp-audit.toml", "/var/lib/glp-audit", '/srv/study "7" 100%'
JOURNAL = f"{STATE}/journal.db"
ROLES = {"ada": "operator", "ben": "operator", "quinn": "qa", "ivan": "admin"}
SETTINGS = {
    "principals": {name: {"name": name.title(), "account": name, "roles": [role]} for name, role in ROLES.items()},
    "policy": {"allow": ["*"], "require_reason_for_writes": False},
    "checks": {"min_free_megabytes": 100},
    "upstreams": {
        "node": {
            "command": "node",
            "args": ["/opt/checks/node_server.js"],
            "secrets": {"LIMS_TOKEN": "secrets/lims"},
            "writable": [STUDIES],
            "shared": True,
            "timeout": 3000,
            "start_timeout": 600,
        }
    },
}


def configure(guest, path=CONFIG, **changes):
    guest.write(path, tomli_w.dumps(SETTINGS | changes))


def call(script, *shim_options):
    """A command by which a host has the upstream run `script`."""
    return f"python3 /opt/checks/call.py node__shell {quote(json.dumps({'script': script}))} {' '.join(shim_options)}"


def query(guest, sql, journal=JOURNAL):
    return guest.run(f"sqlite3 -readonly {journal} {quote(sql)}", "quinn")
