"""Reading and editing the three syntaxes."""

import json
import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from glp_client.hosts.entries import find_entries, upstream_name
from glp_client.hosts.files import Home
from glp_client.hosts.formats import ABSENT, Document, with_value
from glp_schema.config.upstream import UPSTREAM_NAME
from tests.client.hosts.samples import SECRET, TOML, plain


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        (".cursor/mcp.json", f'{{\n/* a\nb */ "a": "{SECRET}"\n"b": 1}}', 4),
        (".cursor/mcp.json", f'{{\n"a": “{SECRET}”}}', 2),
        (".cursor/mcp.json", "{}\n/* never closed", 2),
        (".cursor/mcp.json", b'{\n"a": "caf\xe9"}', 2),
        (".cursor/mcp.json", "{}".encode("utf-16"), 1),
        (".cursor/mcp.json", "[]", 1),
        (".codex/config.toml", f"a = 1\r\nb = {SECRET}\r\n", 2),
        (".codex/config.toml", "a = 1\nb = [\n", 2),
        (".continue/config.yaml", f"a: 1\nb: *{SECRET}\n", 2),
        (".continue/config.yaml", "a: 1\n\tb: 2\n", 2),
        (".continue/config.yaml", "a: 1\nb: \x00\n", 2),
    ],
)
def test_a_file_that_cannot_be_parsed_is_untouched_with_its_line_named_and_others_are_wired(desk, name, content, line):
    path = desk.write(name, content)
    before = path.read_bytes()
    good = desk.write(".gemini/settings.json", plain())
    plan = desk.wire(add=True)
    (problem,) = plan.problems
    assert (problem.file, problem.cause.partition(":")[0]) == (path, f"Line {line}")
    assert SECRET not in problem.cause
    assert path.read_bytes() == before
    assert [change.file.path for change in plan.changes] == [good]


@pytest.mark.parametrize(
    ("text", "remedy"), [("```json\n{}\n```", "backticks"), ('{"a":\u00a01}', "no-break space"), ("{“a”: 1}", "curly")]
)
def test_what_came_along_with_pasted_text_is_named(desk, text, remedy):
    desk.write(".cursor/mcp.json", text)
    assert remedy in find_entries(desk.home).problems[0].remedy


def test_variables_that_move_a_hosts_files_are_followed(desk):
    moved = [
        desk.write("c/.claude.json", plain()),
        desk.write("x/Code/User/mcp.json", plain("servers")),
        desk.write("cline.json", plain()),
        desk.write("o/config.toml", TOML),
    ]
    names = {
        "CLAUDE_CONFIG_DIR": "c",
        "XDG_CONFIG_HOME": "x",
        "CLINE_MCP_SETTINGS_PATH": "cline.json",
        "CODEX_HOME": "o",
    }
    home = Home(desk.folder, environ={variable: str(desk.folder / name) for variable, name in names.items()})
    assert [entry.file for entry in find_entries(home).entries if entry.name == "fs"] == moved


def test_yaml_arguments_are_read_as_they_were_typed(desk):
    desk.write(".continue/config.yaml", "mcpServers:\n- {name: fs, command: a, args: [010, no, 1.10], cwd: /srv}")
    assert [(entry.args, entry.cwd) for entry in desk.entries()] == [(["010", "no", "1.10"], "/srv")]


@pytest.mark.parametrize(
    ("name", "wanted"), [("my_fs", "my_fs"), ("Lab Files", "Lab-Files"), ("@a/b__c_", "a-b-c"), ("Prüfung", "Prufung")]
)
def test_an_entry_keeps_as_much_of_its_name_as_an_upstream_can(name, wanted):
    assert upstream_name(name) == wanted


@given(st.text())
def test_any_entry_name_gives_a_valid_upstream_name(name):
    assert UPSTREAM_NAME.fullmatch(upstream_name(name))


def test_names_that_lose_letters_stay_apart():
    names = ["日本", "中国", "fs日本", "fs", "a" * 50 + "b", "a" * 50 + "c"]
    assert len(set(map(upstream_name, names))) == len(names)


TEXTS = st.text(" a\"'\\/*#,:=[]{}-\nü", max_size=6)
KEYS = st.sampled_from(["a", "b", "c d", "e.f"])
VALUES = TEXTS | st.lists(TEXTS, max_size=2) | st.dictionaries(KEYS, TEXTS, min_size=1, max_size=2)
ENTRIES = st.dictionaries(KEYS, VALUES, max_size=3).map(lambda entry: entry | {"name": "fs"})


def as_toml(data, style):
    def inline(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        return "{" + ", ".join(f'"{key}" = {inline(each)}' for key, each in value.items()) + "}"

    if style == "inline":
        return f"[servers]\nfs = {inline(data['servers']['fs'])}\n"
    header, prefix = ("[ servers . 'fs' ]\n", "") if style == "table" else ("", "servers.fs.")
    return header + "".join(f'{prefix}"{key}" = {inline(each)} # c\n' for key, each in data["servers"]["fs"].items())


WRITERS = [
    (".json", json.loads, json.dumps),
    (".json", json.loads, lambda data: json.dumps(data, indent="\t", sort_keys=True)),
    (".yaml", yaml.safe_load, yaml.safe_dump),
    (".yaml", yaml.safe_load, lambda data: yaml.safe_dump(data, default_flow_style=None)),
    (".yaml", yaml.safe_load, lambda data: yaml.safe_dump(data, default_style="|")),
    *(
        (".toml", tomllib.loads, lambda data, style=style: as_toml(data, style))
        for style in ("inline", "table", "dotted")
    ),
]


@pytest.mark.parametrize(("suffix", "load", "dump"), WRITERS)
@given(entry=ENTRIES, key=KEYS, value=VALUES | st.just(ABSENT), newline=st.sampled_from(["\n", "\r\n"]))
def test_another_parser_reads_just_the_one_changed_value(suffix, load, dump, entry, key, value, newline):
    place = 0 if suffix == ".yaml" else "fs"
    data, path = with_value({}, ("servers", place), entry), ("servers", place, key)
    document = Document.read(dump(data).replace("\n", newline).encode(), suffix)
    assert load(document.with_values({path: value}).text) == with_value(data, path, value)


def test_an_entry_is_off_only_by_the_key_that_its_host_obeys(desk):
    servers = {"a": {"command": "a", "disabled": True}, "b": {"command": "b", "enabled": False}}
    for name in (".claude.json", ".gemini/settings.json", ".cline/data/settings/cline_mcp_settings.json"):
        desk.write(name, json.dumps({"mcpServers": servers}))
    desk.write(".codex/config.toml", "[mcp_servers]\na = {disabled = true}\nb = {enabled = false}\n")
    assert [(each.host, each.name) for each in desk.entries() if not each.enabled] == [("cline", "a"), ("codex", "b")]


def test_variables_and_headers_are_found_under_each_hosts_own_keys(desk):
    passed_on = 'env_vars = ["SITE", {name = "ROOM"}]\nbearer_token_env_var = "T"\nenv_http_headers = {X-Site = "SITE"}'
    desk.write(".codex/config.toml", f"[mcp_servers.a]\n{passed_on}\n")
    desk.write(".continue/config.yaml", "mcpServers:\n- requestOptions: {headers: {X-Site: north}}\n")
    in_continue, in_codex = desk.entries()
    assert in_continue.headers == {"X-Site": "north"}
    assert in_codex.env == {"SITE": "${SITE}", "ROOM": "${ROOM}"}
    assert in_codex.headers == {"Authorization": "Bearer ${T}", "X-Site": "${SITE}"}
