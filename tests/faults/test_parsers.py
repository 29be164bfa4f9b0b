"""A damaged message or piece of evidence is read, or refused with one of our own errors."""

import json

import pytest

from glp_daemon.journal.redaction import Redactor
from glp_daemon.keeping.check import verify_package
from glp_daemon.listeners.connection import _read_hello
from glp_daemon.proof.outside import Outside, read_checkpoints, read_keys
from glp_daemon.proof.verify_proof import verify_proof
from glp_daemon.protocol import messages, revisions
from glp_daemon.protocol.canonical import canonical
from glp_daemon.protocol.exact_json import BadJson, encode, parse, parse_request, table
from glp_daemon.protocol.request_meta import take_apart
from glp_daemon.verification import verify_path
from glp_schema.chain import parse_head
from glp_schema.errors import GlpError
from glp_schema.notes import Checkpoint, Note
from glp_schema.wire import HELLO_METHOD, WIRE_VERSION, find_id
from tests.faults.damage import damaged_bytes, damaged_json, damaged_text, only_our_errors
from tests.support.host import META, MODERN
from tests.support.programs import ROOT

KEPT = ROOT / "tests/fixtures/format-1"
ENVELOPE = {"protocolVersion": MODERN, "clientCapabilities": {"tasks": {}}, "clientInfo": {"name": "a", "version": "1"}}
CALL = {"name": "lab__echo", "arguments": {"text": "é", "n": [1.5], "_glp_reason": "why"}}
CALL["_meta"] = {META + key: value for key, value in ENVELOPE.items()} | {"progressToken": 1}
WIRE = [
    {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": CALL},
    {"jsonrpc": "2.0", "id": "a", "result": {"content": [{"type": "text", "text": "é"}], "isError": False}},
    {"jsonrpc": "2.0", "id": 2, "error": {"code": -32000, "message": "no"}},
]


@pytest.mark.parametrize("good", WIRE)
def test_a_damaged_line_from_a_host_is_read_or_refused(good):
    def read(line):
        assert (found := find_id(line)) is None or isinstance(json.loads(found), int | str)
        message = messages.read_message(tree := parse_request(line))
        assert encode(parse_request(encode(tree))) == encode(tree)
        canonical(tree)
        messages.refuse_lookalike_keys(message.params)
        take_apart(message.params)
        if message.params:
            revisions.client_from_envelope(table(message.params.get("_meta")), None)

    only_our_errors(read, damaged_json(good, 2000), (GlpError, BadJson))


@pytest.mark.parametrize("good", WIRE)
def test_a_damaged_line_from_an_upstream_is_read_or_refused(good):
    def read(line):
        for message in messages.read_upstream_line(line):
            if message.answer:
                messages.result_field(message.answer, "isError")

    only_our_errors(read, damaged_json(good, 2000), (GlpError, BadJson))


def test_a_damaged_hello_is_read_or_refused():
    hello = {"wire": WIRE_VERSION, "mode": "mcp", "upstream": "lab", "role": "qa", "resume": ["{}"]}
    only_our_errors(_read_hello, damaged_json({"id": 0, "method": HELLO_METHOD, "params": hello}, 500))


def test_whatever_json_is_masked_stays_json_and_loses_its_secret():
    redactor = Redactor(["invented-secret"])
    good = {"a": ["x invented-secret", 1.5], "apiKey": {"b": ["]"]}, "text": '{"password": "p"}', "token": None}

    def read(payload):
        parse_request(payload)
        masked = parse(redactor.payload(payload))
        assert b"invented-secret" not in encode(masked)
        assert table(masked).get("apiKey") in (None, True, False, "***")

    only_our_errors(read, damaged_json(good, 2000), (BadJson,))


def test_a_damaged_head_is_read_or_refused():
    only_our_errors(parse_head, damaged_text(f"12:{'ab' * 32}\n", 500))


def test_a_damaged_note_is_refused_unless_it_still_says_the_same(tmp_path):
    keys, good = read_keys(str(KEPT / "lab.key")), (KEPT / "saved.checkpoint").read_bytes()

    def read(data):
        (file := tmp_path / "note").write_bytes(data)
        for note in map(Note.parse, read_checkpoints(file)):
            Checkpoint.parse(note.text)
            note.signer(keys)
            assert note.text == Note.parse(good.decode()).text

    only_our_errors(read, damaged_bytes(good, 400))


def test_a_damaged_key_file_is_read_or_refused(tmp_path):
    def read(data):
        (file := tmp_path / "key").write_bytes(data)
        assert read_keys(str(file))

    only_our_errors(read, damaged_bytes((KEPT / "lab.key").read_bytes(), 300))


@pytest.mark.parametrize(("name", "needs_checkpoint"), [("entry.tlog-proof", False), ("extension.proof", True)])
def test_a_damaged_proof_is_refused_unless_it_still_proves_the_same(tmp_path, name, needs_checkpoint):
    saved = read_checkpoints(KEPT / "saved.checkpoint") if needs_checkpoint else []
    outside = Outside(read_keys(str(KEPT / "lab.key")), saved)
    good = verify_proof(KEPT / name, outside)

    def read(data):
        (file := tmp_path / name).write_bytes(data)
        if not (verdict := verify_proof(file, outside)).ok:
            raise GlpError(verdict.problems[0].message)
        assert verdict == good

    only_our_errors(read, damaged_bytes((KEPT / name).read_bytes(), 1000))


def test_a_damaged_export_is_refused_unless_it_still_says_the_same(lab):
    lab.start().cli("export", "--out", file := lab.folder / "export.json")
    good = file.read_bytes()
    deep = [good.replace(key, key + b"[" * 3000, 1) for key in (b'"detail":', b'"entry":', b'"gaps":')]

    def read(data):
        file.write_bytes(data)
        if not (verdict := verify_path(file, None, Outside([], []), lambda *_: None)).ok:
            raise GlpError(verdict.problems[0].message)
        assert json.loads(b"".join(data.splitlines())) == json.loads(good)

    only_our_errors(read, [good, *deep, *damaged_bytes(good, 300)])


@pytest.mark.long
def test_a_damaged_manifest_of_an_archive_is_refused_unless_it_still_says_the_same(lab):
    def read(case):
        file, data = case
        for each, content in (files | {file: data}).items():
            each.write_bytes(content)
        verdict = verify_package(archive, key)
        if not verdict.ok:
            raise GlpError(verdict.problems[0].message)
        assert data == files[file] or file.suffix == ".note"  # which may gain a signature of another key
        assert verdict == sound

    lab.start().cli("archive", "create", "--out", archive := lab.folder / "archive")
    sound = verify_package(archive, key := lab.cli("key").stdout.strip())
    files = {file: file.read_bytes() for file in sorted(archive.glob("manifest*"))}
    cases = [(file, data) for file, good in files.items() for data in (good, *damaged_bytes(good, 200))]
    only_our_errors(read, cases)
