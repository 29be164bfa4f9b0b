"""What `wire` and `unwire` do to the files."""

import json
import re
import tomllib
from dataclasses import replace

import pytest
import yaml

from glp_client.hosts.catalogue import HOSTS
from glp_client.hosts.plan import carry_out
from glp_client.hosts.wiring import plan_wire
from tests.client.hosts.samples import COMMENTED, FILES, FS, SECRET, TOML, YAML, plain

SAVED_AS = {
    "as written": lambda text: text,
    "with a mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "with no last line break": str.rstrip,
}


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(("host", "name", "text"), FILES, ids=[name for _, name, _ in FILES])
def test_wire_swaps_only_the_entries_and_unwire_restores_every_byte(desk, host, name, text, saved):
    path = desk.write(name, saved(text))
    before = desk.files()
    (direct,) = desk.entries("fs")
    assert (direct.host, direct.file, direct.is_shim) == (host, path, False)
    assert {"command": direct.command, "args": direct.args, "env": direct.env} == FS

    plan = desk.wire(wiring=replace(desk.wiring, upstreams=["fs", "web"]))

    assert (plan.left, plan.problems) == ([], [])
    for entry in desk.entries():
        assert (entry.command, entry.url, entry.upstream) == ("/opt/glp audit/glp-audit-shim", None, entry.name)
        assert entry.args == ["--socket", "/run/lab ü/daemon.sock", "--upstream", entry.name]
    wired = path.read_bytes().decode()
    assert SECRET not in wired
    kept = r"keep: .*|autoApprove|trust|theme|timeout.*|\A\ufeff"
    assert re.findall(kept, wired) == re.findall(kept, saved(text))
    assert set(re.findall(r"\r?\n", wired)) == set(re.findall(r"\r?\n", saved(text)))
    if name.endswith(".json") and "// keep" not in text:
        assert json.loads(path.read_bytes())  # still strict JSON

    assert desk.unwire().problems == []
    assert desk.files() == before


def test_the_samples_cover_all_ten_hosts():
    assert {host for host, _, _ in FILES} == set(HOSTS)
    assert len(HOSTS) == 10


def test_a_swapped_remote_entry_is_a_stdio_entry(desk):
    path = desk.write(".continue/config.yaml", YAML)
    desk.wire(wiring=replace(desk.wiring, upstreams=["web"]))
    web = yaml.safe_load(path.read_text())["mcpServers"][1]
    assert web == {"name": "web", "type": "stdio", "command": str(desk.wiring.shim), "args": desk.wiring.args("web")}


@pytest.mark.parametrize(
    ("name", "text", "comment"),
    [
        (".config/zed/settings.json", COMMENTED.replace('"KEY"', '"context_servers"'), "//"),
        (".codex/config.toml", TOML, "#"),
        (".continue/config.yaml", YAML, "#"),
    ],
)
def test_unwire_keeps_what_a_person_typed_since(desk, name, text, comment):
    def typed(text):
        return f"{comment} mine\n" + text.replace("keep: above", "reworded") + f"{comment} mine too\n"

    path = desk.write(name, text)
    desk.wire()
    path.write_text(typed(path.read_text()))
    desk.unwire()
    assert path.read_text() == typed(text)


def test_unwire_keeps_what_a_host_saved_when_it_rewrote_the_file(desk):
    def saved(data):
        data["mcpServers"]["fs"]["autoApprove"] = ["read_file"]
        data["mcpServers"]["new"] = {"command": "new"}
        return data | {"theme": "light"}

    path = desk.write(".cursor/mcp.json", plain(cwd="/srv"))
    desk.wire(wiring=replace(desk.wiring, upstreams=["fs", "web"]))
    path.write_text(json.dumps(saved(json.loads(path.read_text())), indent=4, sort_keys=True))
    desk.unwire()
    assert json.loads(path.read_text()) == saved(json.loads(plain(cwd="/srv")))


def test_unwire_finds_entries_that_were_reformatted_and_moved_in_a_list(desk):
    path = desk.write(".continue/config.yaml", YAML)
    desk.wire(wiring=replace(desk.wiring, upstreams=["fs", "web"]))
    data, wanted = yaml.safe_load(path.read_text()), yaml.safe_load(YAML)
    data["mcpServers"].reverse()
    wanted["mcpServers"].reverse()
    path.write_text(yaml.safe_dump(data))
    desk.unwire()
    assert yaml.safe_load(path.read_text()) == wanted


def test_unwire_restores_a_toml_entry_that_was_edited_since(desk):
    path = desk.write(".codex/config.toml", TOML)
    desk.wire()
    path.write_text(path.read_text().replace("= 90", "= 120\nenabled = false"))
    desk.unwire()
    assert tomllib.loads(path.read_text()) == tomllib.loads(TOML.replace("= 90", "= 120\nenabled = false"))


def test_wiring_again_changes_nothing_and_one_unwire_takes_back_several_wires(desk):
    desk.write(".cursor/mcp.json", plain())
    before = desk.files()
    desk.wire()
    assert desk.wire().changes == []
    desk.wire(wiring=replace(desk.wiring, upstreams=["web"]))
    assert [entry.upstream for entry in desk.entries()] == ["fs", "web"]
    desk.unwire()
    assert desk.files() == before


def test_the_backup_of_an_entry_that_was_renamed_since_is_kept(desk):
    path = desk.write(".cursor/mcp.json", plain())
    desk.wire()
    path.write_text(path.read_text().replace('"fs": {', '"files": {'))
    plan = desk.unwire()
    assert "no longer has `fs`" in plan.problems[0].cause
    assert [left.entry.name for left in plan.left] == ["files"]
    assert [copy.read_text() for copy in desk.store.glob("*/original.json")] == [plain()]


@pytest.mark.parametrize("host", HOSTS)
def test_a_host_with_no_file_gets_one_merged_entry_and_loses_the_file_again(desk, host):
    desk.wire(host, add=True)
    assert desk.wire(host, add=True).changes == []
    (entry,) = desk.entries()
    assert (entry.host, entry.name, entry.is_shim, entry.args) == (host, "glp-audit", True, desk.wiring.args())
    desk.unwire()
    assert desk.files() == {}


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("text", ["", "// mine\n", "{}", '{\n  "a": 1 // mine\n}\n', '{"mcpServers": null}', plain()])
def test_a_merged_entry_goes_into_any_file_of_a_host_in_use_and_comes_out_again(desk, text, saved):
    desk.write(".cursor/mcp.json", saved(text))
    desk.write(".codex/config.toml", saved(TOML))
    before = desk.files()
    assert desk.wire(wiring=replace(desk.wiring, upstreams=[]), add=True).problems == []
    assert [entry.host for entry in desk.entries("glp-audit")] == ["cursor", "codex"]
    desk.unwire()
    assert desk.files() == before


def test_a_host_whose_entry_is_swapped_gets_no_merged_entry_as_well(desk):
    desk.write(".cursor/mcp.json", plain())
    desk.wire(add=True)
    assert [entry.name for entry in desk.entries()] == ["fs", "web"]


def test_a_merged_entry_is_removed_from_a_file_that_the_host_rewrote(desk):
    desk.wire("claude-code", add=True)
    path = desk.folder / ".claude.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"numStartups": 3}))
    desk.unwire()
    assert json.loads(path.read_text()) == {"mcpServers": {}, "numStartups": 3}


def test_links_and_modes_are_kept_and_backups_are_private(desk):
    target = desk.write("dotfiles/mcp.json", plain())
    target.chmod(0o640)
    links = [desk.project / ".mcp.json", desk.folder / ".claude.json"]
    for link in links:
        link.symlink_to(target)
    desk.wire()
    assert [entry.upstream for entry in desk.entries("fs")] == ["fs"]
    assert {path.stat().st_mode & 0o777 for path in desk.store.glob("*/*")} == {0o600}
    desk.unwire()
    assert all(link.is_symlink() for link in links)
    assert (target.read_text(), target.stat().st_mode & 0o777) == (plain(), 0o640)


def test_a_file_that_the_host_saves_while_the_change_is_shown_is_not_overwritten(desk):
    path = desk.write(".cursor/mcp.json", plain())
    plan = plan_wire(desk.home, desk.wiring)
    path.write_text(plain(saved="by the host"))
    carry_out(plan, desk.store)
    assert "changed it just now" in plan.problems[0].cause
    assert desk.files() == {path: plain(saved="by the host").encode()}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (".cursor/mcp.json", '{"mcpServers": {"fs": {"command": "a", "env": {},\n"env": {}}}}', "Line 2: `env` is set"),
        (".continue/config.yaml", "a: &a {env: {A: b}}\nmcpServers:\n- <<: *a\n  name: fs\n  command: x", "`env` can"),
        (".config/zed/settings.json", '{"context_servers": {"fs": {"settings": {}}}}', "no command"),
    ],
)
def test_an_entry_that_cannot_be_swapped_cleanly_stays_and_is_reported(desk, name, text, cause):
    path = desk.write(name, text)
    assert cause in desk.wire().left[0].cause
    assert desk.files() == {path: text.encode()}


def test_two_servers_under_one_name_stay_direct_until_the_person_says_that_they_are_one(desk):
    for name, folder in ((".cursor/mcp.json", "/srv/one"), (".gemini/settings.json", "/srv/other")):
        desk.write(name, json.dumps({"mcpServers": {"fs": {"command": "server-filesystem", "args": [folder]}}}))
    before = desk.files()
    assert ["starts something else" in left.cause for left in desk.wire().left] == [True, True]
    assert desk.files() == before
    assert desk.wire(wiring=replace(desk.wiring, renames={"fs": "fs"})).left == []
    assert [entry.upstream for entry in desk.entries()] == ["fs", "fs"]


def server(**settings):
    return json.dumps({"mcpServers": {"fs": {"command": "server"} | settings}})


@pytest.mark.parametrize(
    "setting", [{"env": {"DB": "test"}}, {"cwd": "/srv"}, {"envFile": "/a"}, {"headers": {"A": "b"}}]
)
def test_servers_that_differ_in_any_setting_are_not_made_one_even_host_by_host(desk, setting):
    desk.write(".cursor/mcp.json", server())
    desk.write(".gemini/settings.json", server(**setting))
    assert [len(desk.wire(*hosts).left) for hosts in ([], ["cursor"], ["gemini"])] == [2, 1, 1]


@pytest.mark.parametrize(("folder", "left"), [(".", 2), ("./data", 2), ("${workspaceFolder}/data", 2), ("/srv", 0)])
def test_the_same_words_are_two_servers_where_they_name_each_projects_own_folder(desk, folder, left):
    projects = dict.fromkeys(("/srv/one", "/srv/other"), json.loads(server(args=[folder])))
    desk.write(".claude.json", json.dumps({"projects": projects}))
    assert len(desk.wire().left) == left


def test_a_server_added_later_under_a_wired_name_is_swapped_only_if_it_is_the_same(desk):
    desk.write(".cursor/mcp.json", server(args=["/srv/one"]))
    desk.wire()
    desk.write(".gemini/settings.json", server(args=["/srv/other"]))
    assert "before it was wired" in desk.wire().left[0].cause
    desk.write(".gemini/settings.json", server(args=["/srv/one"]))
    assert desk.wire().left == []
