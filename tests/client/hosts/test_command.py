"""`glp-audit hosts` as a person runs it."""

import json
import os
import pty
import pwd
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from glp_client.cli import main
from glp_client.hosts.backups import find_backups
from glp_client.hosts.files import Home
from glp_client.hosts.plan import carry_out
from glp_client.hosts.wiring import plan_wire
from tests.client.hosts.samples import FILES, SECRET, TOML, plain
from tests.support.programs import SHIM


def test_the_commands_show_the_change_and_what_stays_direct_but_never_a_secret(desk):
    for _, name, text in FILES:
        desk.write(name, text)
    desk.write(".codex/one.config.toml", f'[mcp_servers."a\\u001b[2J"]\ncommand = "/usr/bin/env KEY={SECRET} /bin/a"')
    before = desk.files()
    wire = ("wire", "--config", desk.config)

    listed, dry = desk.run("list"), desk.run(*wire, "--dry-run", "--json")
    assert desk.files() == before
    wired, relisted = desk.run(*wire), desk.run("list", "--json")
    unwired = desk.run("unwire")

    assert len(json.loads(dry)["changed"]) == len(FILES)
    assert {(row["route"], row["upstream"]) for row in json.loads(relisted) if row["name"] == "fs"} == {("shim", "fs")}
    shim, socket = SHIM, desk.config.with_name("daemon.sock")
    assert "- fs: npx (values not shown; arguments: 3; env: API_KEY)" in wired
    assert f"+ fs: {shim} --socket {socket} --upstream fs" in wired
    assert "NOT recorded" in wired
    assert "The daemon has no upstream `web`. Add one" in wired
    assert "reach those servers off the trail" in wired
    assert "https://web.example " in listed
    for shown in (listed, dry, wired, relisted, unwired):
        assert SECRET not in shown
        assert "\x1b" not in shown
    assert desk.files() == before


def test_an_entry_names_the_link_that_follows_upgrades_where_install_has_made_one(desk):
    (link := desk.folder / ".local/bin/glp-audit-shim").parent.mkdir(parents=True)
    link.symlink_to(SHIM)
    desk.write(".cursor/mcp.json", '{"mcpServers": {"fs": {"command": "server"}}}')
    assert f"+ fs: {link} --socket" in desk.run("wire", "--config", desk.config).replace("'", "")


def test_a_broken_file_gives_its_line_and_a_failing_status(desk):
    path = desk.write(".cursor/mcp.json", "{\n oops }")
    assert f"{path}: Line 2: not valid JSON" in desk.run("wire", "--config", desk.config, status=1)


def test_with_no_daemon_wire_changes_nothing_and_names_the_other_way(desk):
    path = desk.write(".cursor/mcp.json", plain())
    assert "give --config FILE" in desk.run("wire", "--socket", "no.sock", status=1)
    assert desk.files() == {path: plain().encode()}


@pytest.mark.parametrize("account", ["nobody", "no-such-account"])
def test_an_account_that_is_no_person_is_refused(desk, account):
    assert "glp-audit: --user: " in desk.run("list", "--user", account, status=1)


def test_an_entry_can_be_swapped_for_an_upstream_of_another_name_in_one_host(desk):
    desk.write(".cursor/mcp.json", plain())
    desk.write(".codex/config.toml", TOML)
    wire = ("wire", "--config", desk.config, "--host", "codex", "--upstream")
    assert "Did you mean `fs`?" in desk.run(*wire, "web=fss", status=1)
    desk.run(*wire, "web=fs")
    assert [(entry.host, entry.upstream) for entry in desk.entries("web")] == [("cursor", None), ("codex", "fs")]


@pytest.mark.parametrize(("answer", "status", "wired"), [(b"y\n", 0, True), (b"\n", 1, False)])
def test_on_a_terminal_wire_asks_first(desk, answer, status, wired):
    desk.write(".cursor/mcp.json", plain())
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    assert "Make these changes?" in desk.run("wire", "--config", desk.config, stdin=terminal, status=status)
    assert desk.entries("fs")[0].is_shim == wired
    os.close(keyboard)
    os.close(terminal)


# Runs the real command, and signals it just before its Nth change to the disk.
INTERRUPTED = """import os, sys
from glp_client.cli import main
import glp_client.hosts.actions
left, number = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def count(event, _):
    global left
    if event in ("os.rename", "os.chown", "os.remove") and (left := left - 1) == 0:
        os.kill(os.getpid(), number)
sys.addaudithook(count)
sys.exit(main())
"""


def interrupted_wire(desk, step, number):
    program = [sys.executable, "-B", "-c", INTERRUPTED, str(step), str(number)]
    desk.run("wire", "--config", desk.config, program=program, status=-number)


@pytest.mark.parametrize(("step", "is_new"), [(1, False), (2, False), (3, False), (4, False), (5, True)])
def test_a_killed_wire_leaves_the_old_file_or_the_new_and_can_be_finished_and_undone(desk, step, is_new):
    path = desk.write(".cursor/mcp.json", plain())
    interrupted_wire(desk, step, signal.SIGKILL)
    assert desk.entries("fs")[0].is_shim == is_new
    assert is_new or path.read_text() == plain()
    desk.wire()
    assert desk.entries("fs")[0].is_shim
    desk.unwire()
    assert desk.files() == {path: plain().encode()}


def test_a_wire_that_is_told_to_stop_first_finishes_every_file(desk):
    desk.write(".cursor/mcp.json", plain())
    desk.write(".codex/config.toml", TOML)
    interrupted_wire(desk, 1, signal.SIGTERM)
    assert [entry.is_shim for entry in desk.entries("fs")] == [True, True]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_wires_a_home_with_its_owners_rights_and_keeps_the_backup_out_of_reach(desk):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        own, roots = folder / ".claude.json", desk.write("root.json", plain())
        own.write_text(plain())
        roots.chmod(0o600)
        (folder / ".mcp.json").symlink_to(roots)
        for path in (folder, own):
            os.chown(path, 4321, 4321)
        home = Home(folder, [folder])

        plan = plan_wire(home, desk.wiring, ["claude-code", "cursor"], add=True)
        carry_out(plan, desk.store)

        assert [change.file.path for change in plan.changes] == [own, folder / ".cursor/mcp.json"]
        assert roots.read_text() == plain()
        assert {path.stat().st_uid for path in (own, folder / ".cursor", folder / ".cursor/mcp.json")} == {4321}
        assert [backup.is_exposed for backup in find_backups(desk.store, home)] == [False, False]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_file_of_a_group_that_its_owner_is_not_in_is_wired_and_opened_to_nobody_new(desk):
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, ".claude.json")).write_text(plain())
        file.chmod(0o640)
        os.chown(name, 4321, 4321)
        os.chown(file, 4321, 0)

        carry_out(plan := plan_wire(Home(Path(name)), desk.wiring), desk.store)

        assert (plan.problems, "glp-audit-shim" in file.read_text()) == ([], True)
        assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (4321, 0o600)


@pytest.mark.parametrize(
    ("words", "is_shim"),
    [
        (["uvx", "glp-audit@0.1.0", "shim", "--upstream", "fs"], True),
        (["/usr/local/bin/glp-audit", "shim", "--upstream=fs"], True),
        (["uvx", "glp-audit-other", "shim", "--upstream", "fs"], False),
        (["glp-audit", "serve", "--upstream", "fs"], False),
    ],
)
def test_an_entry_made_from_server_json_counts_as_a_shim(desk, words, is_shim):
    desk.write(".cursor/mcp.json", json.dumps({"mcpServers": {"lab": {"command": words[0], "args": words[1:]}}}))
    assert [(entry.is_shim, entry.upstream) for entry in desk.entries()] == [(is_shim, "fs" if is_shim else None)]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_wires_and_unwires_the_account_that_it_names(desk, monkeypatch, capsys):
    with tempfile.TemporaryDirectory() as name:
        own, shim = Path(name, ".claude.json"), Path(name, "glp-audit-shim")
        own.write_text(plain())
        shim.touch(0o755)
        for path in (name, own):
            os.chown(path, 4321, 4321)
        # Tests make no accounts on the machine that runs them.
        monkeypatch.setattr(pwd, "getpwnam", lambda user: pwd.struct_passwd((user, "x", 4321, 4321, "", name, "")))
        monkeypatch.setenv("XDG_STATE_HOME", str(desk.folder))

        def run(*words):
            monkeypatch.setattr(sys, "argv", [f"{name}/glp-audit", "hosts", *words, "--user", "ada", "--yes"])
            assert main() == 0
            return capsys.readouterr().out

        assert "off the trail" not in run("wire", "--config", str(desk.config))
        assert json.loads(own.read_text())["mcpServers"]["fs"]["command"] == str(shim)
        run("unwire")
        assert (own.read_text(), own.stat().st_uid) == (plain(), 4321)
