"""Real hosts reach a real daemon through what `wire` wrote."""

import json
import re
import subprocess

from tests.support.programs import SHIM, need
from tests.support.waiting import wait_for

# The direct entry names no real program, so a host can connect only through the shim.
DIRECT = {"command": "/no/such/server", "args": ["--old"], "env": {"KEY": "invented"}}
GEMINI_SETTINGS = {"privacy": {"usageStatisticsEnabled": False}, "security": {"folderTrust": {"enabled": False}}}


def run_host(desk, program, *words):
    env = desk.env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "NO_COLOR": "1"}
    done = subprocess.run(
        [need(program), *words], cwd=desk.project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def entries_from(lab, client):
    return [entry for entry in lab.entries() if client in json.dumps(entry)]


def test_claude_code_connects_through_its_swapped_entry_which_unwire_restores(desk, shared_lab):
    run_host(desk, "claude", "mcp", "add-json", "lab", json.dumps(DIRECT))
    desk.run("wire", "--socket", shared_lab.socket)

    assert re.search(r"lab: .*--upstream lab .*Connected", run_host(desk, "claude", "mcp", "list"))
    wait_for(lambda: entries_from(shared_lab, "claude-code"))

    run_host(desk, "claude", "mcp", "add", "later", "/no/such/other")
    desk.run("unwire")
    servers = json.loads((desk.folder / ".claude.json").read_text())["projects"][str(desk.project)]["mcpServers"]
    assert (list(servers), servers["lab"]) == (["lab", "later"], DIRECT)


def test_gemini_cli_connects_through_an_added_entry(desk, shared_lab):
    desk.write(".gemini/settings.json", "// mine\n" + json.dumps(GEMINI_SETTINGS, indent=2))
    before = len(shared_lab.entries())
    desk.run("wire", "--add", "--socket", shared_lab.socket)

    assert re.search(r"glp-audit: .* Connected", run_host(desk, "gemini", "mcp", "list"))
    wait_for(lambda: len(shared_lab.entries()) > before)


def test_codex_reads_the_swapped_entry_in_a_file_that_it_wrote(desk, shared_lab):
    (desk.folder / ".codex").mkdir()
    run_host(desk, "codex", "mcp", "add", "lab", "--env", "KEY=invented", "--", "/no/such/server")
    config = desk.folder / ".codex/config.toml"
    before = config.read_bytes()
    desk.run("wire", "--socket", shared_lab.socket)

    shown = run_host(desk, "codex", "mcp", "get", "lab", "--json")
    transport = json.JSONDecoder().raw_decode(shown)[0]["transport"]
    assert (transport["command"], transport["env"]) == (SHIM, None)
    assert transport["args"] == ["--socket", str(shared_lab.socket), "--upstream", "lab"]

    desk.run("unwire")
    assert config.read_bytes() == before
