"""What people type into files and options, once damaged, is read or refused with one of our own errors."""

import io
import json
from contextlib import suppress
from pathlib import PurePosixPath

import pytest
import tomli_w

from glp_client.commands import policy
from glp_client.hosts.entries import find_entries
from glp_client.hosts.files import Home
from glp_client.hosts.formats import ABSENT, Document
from glp_client.register.days import read_day
from glp_client.run_log import append_run, check_run_log
from glp_daemon.calls.call import NotSent
from glp_daemon.calls.values import _block
from glp_daemon.fleet.dsn import without_secrets
from glp_daemon.journal.words import terms
from glp_daemon.proof.outside import read_anchors
from glp_schema.chain import GENESIS_HASH
from glp_schema.config.old_values import CellBlock
from glp_schema.config.root import parse_config
from glp_schema.errors import GlpError
from glp_schema.periods import span
from tests.client.hosts import samples
from tests.faults.damage import YAML_WORDS, damaged_bytes, damaged_json, damaged_text, damaged_trees, only_our_errors

HOST_FILES = {
    ".cursor/mcp.json": (
        samples.COMMENTED.replace('KEY": {', 'mcpServers": {'),
        ("mcpServers", "fs"),
        ("/*", "*/", "//"),
    ),
    ".codex/config.toml": (samples.TOML, ("mcp_servers", "fs"), ("'''", '"""', "[[", "#", ".", "nan", "2026-01-02")),
    ".continue/config.yaml": (samples.YAML, ("mcpServers", 0), YAML_WORDS),
}
CONFIG = {
    "profile": "personal",
    "principals": {"ada": {"name": "Ada", "account": 1000, "roles": ["operator"]}},
    "policy": {"allow": ["*"], "http_deny": ["GET /a/*"], "rate_limits": {"all": {"calls": 3}}},
    "bodies": {"redact_paths": ["$..donor"]},
    "review": {"working_hours": "07:00-19:00"},
    "listen": {"bind": "127.0.0.1", "port": 8443, "cert_file": "a", "key_file": "b", "origins": ["https://a.example"]},
    "routes": [{"path": "/lims/{rest*}", "methods": ["GET"], "upstream": "lims", "upstream_path": "/{rest*}"}],
    "upstreams": {
        "fs": {"command": "server", "args": ["/srv"], "env": {"A": "b"}, "roots": ["/srv"]},
        "lims": {
            "url": "https://lims.example/v2",
            "kind": "api",
            "headers": {"X-Site": "a"},
            "endpoints": [{"tool": "get", "method": "GET", "path": "/samples/{id}"}],
        },
    },
}


@pytest.mark.parametrize("name", HOST_FILES)
def test_a_damaged_host_file_is_listed_and_edited_or_refused(tmp_path, name):
    good, entry, words = HOST_FILES[name]
    (file := tmp_path / name).parent.mkdir()

    def read(data):
        file.write_bytes(data)
        if find_entries(Home(tmp_path)).entries:
            changes = {(*entry, "command"): "shim", (*entry, "env"): ABSENT, (*entry, "cwd"): "/srv"}
            Document.read(data, file.suffix).with_values(changes).encode()
        else:
            raise GlpError("No entry is left.")

    only_our_errors(read, damaged_bytes(good.encode(), 40 if "yaml" in name else 150, words))


def test_a_host_file_with_odd_values_is_listed_or_named_as_a_problem(tmp_path):
    (file := tmp_path / ".cursor/mcp.json").parent.mkdir()

    def read(data):
        file.write_bytes(data)
        if find_entries(Home(tmp_path)).problems:
            raise GlpError("It is named as a problem.")

    only_our_errors(read, damaged_json(json.loads(samples.plain()), 1))


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".json", b'{"a": %b}' % (b"9" * 5000)),
        (".toml", b"a = %b" % (b"9" * 5000)),
        *((".yaml", b"a: !!%b s3cret" % tag) for tag in (b"int", b"bool", b"float", b"timestamp")),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_value_that_the_library_chokes_on_is_refused_and_not_quoted(suffix, content):
    with pytest.raises(GlpError) as refusal:
        Document.read(content, suffix)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("value", ["9" * 5000, "[" * 3000], ids=["digits", "levels"])
def test_toml_that_the_library_chokes_on_is_refused_wherever_it_is_read(tmp_path, value):
    (file := tmp_path / "file.toml").write_text(text := f"a = {value}")
    for read in (lambda _: parse_config(text, PurePosixPath("/")), read_anchors, policy._policy_in):
        with pytest.raises(GlpError, match="not valid TOML"):
            read(file)
    assert policy._value(value) == value


def test_a_damaged_run_log_is_refused_unless_it_still_says_the_same(tmp_path):
    def read(data):
        assert check_run_log(open_as(data)) in (good, (0, GENESIS_HASH))

    def open_as(data):
        (file := io.BytesIO(data)).name = "runs"
        return file

    append_run(log := tmp_path / "runs", {"passed": True, "by": "é", "checks": [1.5]})
    good = check_run_log(open_as(log.read_bytes()))
    only_our_errors(read, damaged_bytes(log.read_bytes(), 500))


def test_a_damaged_config_is_read_or_refused():
    def texts():
        yield from damaged_text(tomli_w.dumps(CONFIG), 300, ("{", "}", "*", "$", "nan", "[[", "2026-01-02"))
        for tree in damaged_trees(CONFIG):
            with suppress(TypeError, AttributeError):  # TOML has no null, and is a table
                yield tomli_w.dumps(tree)

    only_our_errors(lambda text: parse_config(text, PurePosixPath("/etc")), texts())


@pytest.mark.parametrize("good", ["2027-01-31", "0001-01-03T00:00", "9999-12-31 23:59:59.5+01:00"])
def test_a_damaged_time_is_refused_or_names_a_span(good):
    def read(text):
        first, last = span(text)
        assert first <= last
        assert len(first) == len(last) == len("2027-01-31T00:00:00.000000Z")

    only_our_errors(read, damaged_text(good, 500, ("W", "T", "Z", "٣")))


@pytest.mark.parametrize("good", ["2027-03-04 8:00 pm", "Thu, 4th Mar 2027", "March 4, 27", "25/03/2027", "46000.5"])
def test_a_damaged_day_is_read_or_refused(good):
    only_our_errors(read_day, damaged_text(good, 300, ("٣", "²", "/", ".", "ju")))


@pytest.mark.parametrize(
    "good", ["host=a user=b password='invented'", "postgresql://b:invented@a:5432/c?sslmode=require"]
)
def test_a_damaged_connection_string_is_read_or_refused(good):
    only_our_errors(without_secrets, damaged_text(good, 300, ("%", "%ff", "%00", "@", "'", "?")))


def test_any_search_text_is_taken_as_bare_words():
    for text in damaged_text('balance "Probe 42" „日本“ a*', 500):
        assert all(word.isalnum() or len(word) == 1 for term in terms(text) for word in term.split(" "))


def test_a_damaged_corner_of_a_block_of_cells_is_read_or_refused():
    cells = CellBlock(corner="at", rows="rows", argument="range")
    only_our_errors(lambda at: _block({"at": at, "rows": [[1]]}, cells), damaged_text("$AB$12", 300), (NotSent,))
