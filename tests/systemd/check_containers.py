"""The manual's commands for an agent in a container, with Debian's Docker and Podman, in a guest of their own."""

import json
from shlex import quote

import pytest

from tests.docs.parts import all_commands
from tests.systemd.lab_pc import query
from tests.systemd.manual import Manual

# Podman 5's own default needs a route, and the guest has no network.
NO_ROUTE = """printf '[network]\\ndefault_rootless_network_cmd = "slirp4netns"\\n' > /etc/containers/containers.conf"""
# What root does once, and what then tells Ben that the engine is ready.
SETUP = {
    "docker": ("gpasswd -a ben docker; systemctl start docker", "docker version"),
    "podman": (f"{NO_ROUTE}; loginctl enable-linger ben", "systemctl --user is-active default.target"),
}


@pytest.fixture(scope="module")
def manual(guest):
    guest.run("/opt/glp-audit/bin/glp-audit install; gpasswd -a quinn glp-readers")
    return Manual(guest, "containers")


@pytest.mark.parametrize("command", all_commands("containers"), ids=lambda command: command.split()[0])
def test_an_agent_in_a_container_is_recorded_under_the_persons_name(guest, manual, command):
    engine = command.split()[0]
    agent = ["/opt/agent/bin/python", "/opt/checks/call.py", "node__shell", json.dumps({"script": f"echo in {engine}"})]
    settings = f"--change 'ENV PATH=/opt/agent/bin' --change {quote(f'CMD {json.dumps(agent)}')}"
    guest.run(SETUP[engine][0])
    guest.wait_until(SETUP[engine][1], "ben")
    guest.run(f"cd; {engine} import {settings} /media/agent-image.tar agent-image", "ben")
    assert f"in {engine}" in manual.type(command, "ben")
    assert query(guest, f"SELECT principal_id, status FROM calls WHERE arguments LIKE '%in {engine}%'") == "ben|ok"
