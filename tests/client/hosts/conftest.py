"""A home folder with host files in it, and the real command run there."""

import os
import subprocess
from pathlib import Path

import pytest

from glp_client.hosts.backups import backup_folder, find_backups
from glp_client.hosts.entries import find_entries
from glp_client.hosts.files import Home
from glp_client.hosts.plan import carry_out
from glp_client.hosts.unwiring import plan_unwire
from glp_client.hosts.wiring import Wiring, plan_wire
from tests.support.programs import GLP_AUDIT

CONFIG = """socket = "daemon.sock"
[principals.ada]
name = "Ada Analyst"
account = 1000
roles = ["operator"]
[upstreams.fs]
command = "server-filesystem"
"""


class Desk:
    wiring = Wiring(Path("/opt/glp audit/glp-audit-shim"), Path("/run/lab ü/daemon.sock"), ["fs"])

    def __init__(self, folder):
        self.folder = folder / "home [of] ada"
        self.project = self.folder / "study 1"
        self.project.mkdir(parents=True)
        self.home = Home(self.folder, [self.project])
        self.store = backup_folder(self.home)
        self.config = folder / "lab.toml"
        self.config.write_text(CONFIG)
        self.env = {"HOME": str(self.folder), "PATH": os.environ["PATH"]}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def entries(self, name=None):
        survey = find_entries(self.home)
        assert survey.problems == []
        return [entry for entry in survey.entries if name in (None, entry.name)]

    def wire(self, *hosts, wiring=None, add=False):
        plan = plan_wire(self.home, wiring or self.wiring, hosts, add=add, backups=find_backups(self.store, self.home))
        carry_out(plan, self.store)
        return plan

    def unwire(self, *hosts):
        plan = plan_unwire(self.home, self.store, hosts)
        carry_out(plan, self.store)
        return plan

    def run(self, *words, status=0, stdin=subprocess.DEVNULL, program=None):
        command = [*(program or [GLP_AUDIT]), "hosts", *words]
        done = subprocess.run(command, cwd=self.project, env=self.env, stdin=stdin, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
