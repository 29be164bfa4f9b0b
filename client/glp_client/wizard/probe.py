"""Asks servers for their tools, through a scratch daemon, so that each counts as a read or a write as it will later.

A host's file can name any command. So this runs in a process of its own, under the account whose file it is.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import tomli_w

from glp_client.control import ControlClient
from glp_client.drafting.people import Account
from glp_client.drafting.upstreams import Server
from glp_client.scratch import module_command, running_daemon
from glp_client.service.access import groups_of
from glp_client.service.layout import SERVICE_PATH
from glp_schema.control.base import Params
from glp_schema.control.tools import TOOLS, ToolList
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE


def list_tools(servers: Sequence[Server], policy: dict[str, object], account: Account) -> ToolList:
    if account.pw_uid == 0:
        return ToolList([], ["No server was started, since it would have run as root. Name a person with --account."])
    groups = groups_of(account.pw_uid) if os.geteuid() == 0 else None
    config = {"policy": policy, "upstreams": {server.name: {"cwd": "/", **server.launch()} for server in servers}}
    try:
        done = subprocess.run(
            module_command(__name__),
            input=msgspec.json.encode(config),
            capture_output=True,
            cwd="/",
            env={"PATH": SERVICE_PATH, "HOME": account.pw_dir, "USER": account.pw_name, "LANG": "C.UTF-8"},
            user=account.pw_uid if groups else None,
            group=groups[0] if groups else None,
            extra_groups=groups,
            start_new_session=True,  # away from root's terminal
            check=False,
        )
        return msgspec.json.decode(done.stdout, type=ToolList)
    except (OSError, *UNDECODABLE):
        return ToolList([], [f"The account {account.pw_name} could not run {sys.executable} to ask the servers."])


def _ask(config: dict[str, object]) -> ToolList:
    with tempfile.TemporaryDirectory(prefix="glp-init-") as name:
        file, socket = Path(name, "glp-audit.toml"), Path(name, "daemon.sock")
        person = {"name": "glp-audit init", "account": os.geteuid(), "roles": ["admin"]}
        own = {"profile": "personal", "state_dir": "state", "socket": str(socket), "principals": {"init": person}}
        file.write_text(tomli_w.dumps(config | own), encoding="utf-8")
        try:
            with running_daemon(file, socket), ControlClient(str(socket)) as client:
                return client.call(TOOLS, Params())
        except GlpError as error:
            return ToolList([], [str(error)])


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(_ask(msgspec.json.decode(sys.stdin.buffer.read()))))
