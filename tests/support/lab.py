"""A lab PC in a folder: a config, a real daemon, real shims and the real command line. Its people are invented."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import tomli_w

from glp_daemon.journal.database import open_for_reading
from tests.support import quick_start
from tests.support.host import Host
from tests.support.programs import GLP_AUDIT, SHIM, as_uid
from tests.support.waiting import PATIENCE_SECONDS, wait_for

ALL_ROLES = ["operator", "approver", "qa", "admin"]


class Lab:
    """Change `config`, a plain dict, before `start` or `reload`. It begins with one person and the upstream `lab`."""

    is_quick = False  # see quick_start.py; conftest.py turns it on

    def __init__(self, parent=None):
        # Not pytest's tmp_path: a socket's path must be short, and other accounts must be able to reach it.
        self.folder = Path(tempfile.mkdtemp(prefix="glp-", dir=parent))
        self.folder.chmod(0o755)
        self.socket, self.state_dir = self.folder / "daemon.sock", self.folder / "state"
        self.config_file, self.log_file = self.folder / "glp-audit.toml", self.folder / "daemon.log"
        self.effects_file = self.folder / "effects"
        self.config = {
            "profile": "personal",
            "state_dir": str(self.state_dir),
            "socket": str(self.socket),
            "principals": {"ada": {"name": "Ada Analyst", "account": os.geteuid(), "roles": list(ALL_ROLES)}},
            "policy": {"allow": ["*"], "deny": ["lab__delete_*"]},
            "upstreams": {"lab": self.script(Path(__file__).with_name("cell_server.py"), self.effects_file)},
        }
        self.daemon, self._hosts = None, []
        self.daemon_uid, self.daemon_environment = None, {}

    @property
    def journal(self):
        return Path(self.config["state_dir"], "journal.db")

    @staticmethod
    def script(path, *arguments, **settings):
        """An upstream's table for a Python script."""
        return {"command": sys.executable, "args": [str(path), *map(str, arguments)], **settings}

    def write_config(self):
        (draft := self.folder / "config.draft").write_text(tomli_w.dumps(self.config))
        draft.replace(self.config_file)  # a launcher may be reading it

    def start(self, *arguments, prefix=(), **popen):
        self.write_config()
        command = [GLP_AUDIT, "serve", "--config", self.config_file, *arguments]
        already_logged = self.log().count('"listening"')
        with self.log_file.open("ab") as log:
            self.daemon = self._launch([*prefix], command, log, popen)
        wait_for(lambda: self.log().count('"listening"') > already_logged or self.daemon.poll() is not None, pause=0.01)
        assert self.daemon.poll() is None, self.log()
        return self

    def _launch(self, prefix, command, log, popen):
        settings = [f"{name}={value}" for name, value in self.daemon_environment.items()]
        setup = as_uid(self.daemon_uid) + (["env", *settings] if settings else [])
        if self.is_quick and not (setup or popen) and prefix[:2] in ([], quick_start.PYTHON):
            return quick_start.Forked([*prefix[2:], *command], log)
        quick = quick_start.PREFIX if self.is_quick and not prefix else []
        return subprocess.Popen([*prefix, *setup, *quick, *command], stderr=log, **popen)

    def stop(self, number=signal.SIGTERM):
        self.daemon.send_signal(number)
        return self.daemon.wait(PATIENCE_SECONDS)

    def kill(self):
        self.stop(signal.SIGKILL)

    def reload(self, *arguments):
        self.write_config()
        return self.cli("reload", *arguments)

    def shim_command(self, *arguments, uid=None):
        return [*as_uid(uid), SHIM, "--socket", str(self.socket), *arguments]

    def host(self, *shim_arguments, uid=None, **options):
        self._hosts.append(host := Host(self.shim_command(*shim_arguments, uid=uid), **options))
        return host

    def raw_connection(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect(str(self.socket))
        return connection

    def cli(self, *arguments, status=0, uid=None, **run):
        """Runs `glp-audit`, and checks its exit status (unless that is None) and that it shows no traceback."""
        command, own = [*as_uid(uid), GLP_AUDIT, *map(str, arguments)], {"GLP_AUDIT_SOCKET": str(self.socket)}
        if isinstance(self.daemon, quick_start.Forked) and uid is None and run.keys() <= {"cwd", "input"}:
            done = quick_start.run(command, own, **run)
        else:
            environment = {**os.environ, **own, **run.pop("env", {})}
            done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, **run)
        assert status in (None, done.returncode), f"exit {done.returncode}: {done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr
        assert "glp-audit: Unexpected" not in done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def query(self, sql, *values):
        with closing(open_for_reading(self.journal)) as database:
            cursor = database.execute(sql, values)
            return [dict(zip((name for name, _ in cursor.get_description()), row, strict=True)) for row in cursor]

    def calls(self):
        return self.query("SELECT * FROM calls ORDER BY seq")

    def entries(self, **wanted):
        entries = (json.loads(row["entry"]) for row in self.query("SELECT entry FROM journal ORDER BY seq"))
        return [entry for entry in entries if wanted.items() <= entry.items()]

    def effects(self):
        """The `tools/call` lines that reached the upstream `lab`."""
        written = self.effects_file.read_bytes() if self.effects_file.exists() else b""
        return written.rpartition(b"\n")[0].splitlines()  # the last may be half-written

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def close(self):
        for host in self._hosts:
            host.kill()
        if self.daemon is not None and self.daemon.poll() is None:
            self.kill()
        log = self.log()
        shutil.rmtree(self.folder, ignore_errors=True)
        assert "internal error" not in log, log
        assert "Traceback" not in log, log

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
