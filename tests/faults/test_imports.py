"""Whatever is imported, a damaged copy of it is read or refused with one of our own errors."""

import io
import json
import zipfile
from datetime import date

import pytest
import xlsxwriter
import yaml

from glp_client.cli import build_parser
from glp_client.register.grids import read_grid
from glp_client.register.sheets import read_sheet
from glp_daemon.protocol.exact_json import encode, parse
from glp_daemon.reference.entries import _entry, _read_records, inspect
from glp_daemon.reference.verify import verify_reference
from glp_daemon.remote.openapi import read_endpoints
from glp_schema.chain import encode_entry
from glp_schema.config import UpstreamConfig
from glp_schema.errors import Refusal
from tests.faults.damage import YAML_WORDS, damaged_bytes, damaged_json, damaged_trees, only_our_errors, with_part
from tests.support.reference_trails import OLIVE, chained, save

OLD_CONFIG = {
    "principal": OLIVE,
    "audit": {"path": "audit.jsonl"},
    "policy": {"allow": ["*"], "deny": ["fs__move"], "write_tools": ["fs__write"], "http_allow": ["GET /open/*"]},
    "upstreams": [{"name": "fs", "command": "server", "args": ["/srv"], "env": {"MODE": "plain"}}],
}
SHEET_WORDS = ("XFD1048576", "ZZZZZZZZ", "4294967295", "2958466", "-1e308", "&#0;", "&", ' t="s"', ' t="d"', ' s="1"')
SAMPLE = {"$ref": "#/components/schemas/Sample"}
PARAMETERS = [{"$ref": "#/components/parameters/0"}, {"name": "X-Site", "in": "header", "required": True}]
BODY = {"required": True, "content": {"application/json": {"schema": SAMPLE}}}
FIELDS = {"parent": SAMPLE, "mass": {"type": "number", "nullable": True, "minimum": 0, "exclusiveMinimum": True}}
OPENAPI = {
    "openapi": "3.0.3",
    "paths": {"/samples/{id}": {"parameters": PARAMETERS, "put": {"operationId": "put", "requestBody": BODY}}},
    "components": {
        "parameters": [{"name": "tags", "in": "query", "explode": False, "description": "é", "schema": {}}],
        "schemas": {"Sample": {"properties": FIELDS}},
    },
}


def read_for_import(trail):
    verify_reference([trail])
    inspect(trail, 0, lambda done, total: None)
    for record in _read_records(trail):
        encode_entry(_entry(record, 1))


@pytest.mark.parametrize("name", ["audit.jsonl", "audit.jsonl.head"])
def test_a_damaged_trail_to_import_is_read_or_refused(tmp_path, name):
    trail = save(tmp_path / "audit.jsonl", chained([{"record_id": "a"}, {"record_id": "b"}]))

    def read(data):
        (tmp_path / name).write_bytes(data)
        read_for_import(trail)

    only_our_errors(read, damaged_bytes((tmp_path / name).read_bytes(), 500))


def test_a_rightly_hashed_record_with_odd_values_is_read_or_refused(tmp_path):
    links = {"previous_path": "/old/a.jsonl", "previous_head_hash": "0" * 64, "previous_last_seq": 1}
    good = json.loads(next(chained([{"record_id": "a", "method": "audit/segment_start", "arguments": links}])))
    del good["entry_hash"], good["schema_version"]
    records = (each for each in damaged_trees(good) if isinstance(each, dict))
    only_our_errors(lambda fields: read_for_import(save(tmp_path / "audit.jsonl", chained([fields]))), records)


def test_a_damaged_config_to_import_is_converted_or_refused(tmp_path):
    file = tmp_path / "config.json"
    options = build_parser("import").parse_args(["import", "config", str(file), "--profile", "personal", "--json"])

    def read(data):
        file.write_bytes(data)
        options.run(options)

    only_our_errors(read, damaged_json(OLD_CONFIG, 200))


def test_a_damaged_sheet_to_import_is_read_or_refused(tmp_path):
    good = "evidence_id,control_id,kind,collected_at,valid_until,classification,notes\n"
    good += 'E-1,C.1,report,4 Mar 2026,31/12/2026,INTERNAL,"Größe, ""net"""\nE-2,C.1,log,2026-01-02T08:00,4.3.27,,\n'

    def read(data):
        (file := tmp_path / "sheet.csv").write_bytes(data)
        read_sheet(read_grid(file))

    only_our_errors(read, damaged_bytes(good.encode(), 500))


def workbook():
    """With shared strings, a day, a merged cell and a formula."""
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True, "default_date_format": "dd.mm.yyyy"}) as book:
        book.set_properties({"created": date(2026, 1, 2)})
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["evidence_id", "control_id", "kind", "collected_at", "notes"])
        sheet.write_row(1, 0, ["E-1", None, "log", date(2026, 1, 2), 1.5])
        sheet.write_row(2, 0, [2, None, "log", "4.3.2026"])
        sheet.write_formula("E3", "=1+1", value="")
        sheet.merge_range("B2:B3", "C.1")
    return file.getvalue()


@pytest.mark.long
@pytest.mark.parametrize(
    "part",
    [None, "worksheets/sheet1.xml", "sharedStrings.xml", "styles.xml", "workbook.xml", "_rels/workbook.xml.rels"],
)
def test_a_damaged_workbook_is_read_or_refused(tmp_path, part):
    def read(data):
        (file := tmp_path / "book.xlsx").write_bytes(with_part(good, f"xl/{part}", data) if part else data)
        read_sheet(read_grid(file))

    good = workbook()
    inner = zipfile.ZipFile(io.BytesIO(good)).read(f"xl/{part}") if part else good
    only_our_errors(read, [inner, *damaged_bytes(inner, 10, SHEET_WORDS)])


@pytest.mark.parametrize("syntax", ["json", "yaml"])
def test_a_damaged_openapi_file_is_refused_or_gives_tools_that_can_be_listed_and_called(tmp_path, syntax):
    config = UpstreamConfig(url="https://lims.example", kind="api", openapi=str(file := tmp_path / "api"))

    def read(data):
        file.write_bytes(data)
        for endpoint in read_endpoints("lims", config).values():
            schema = parse(encode(endpoint.definition("api")))["inputSchema"]
            try:
                assert endpoint.outgoing(dict.fromkeys(schema["properties"], "a")).target.isascii()
            except Refusal:
                pass

    as_yaml = damaged_bytes(yaml.safe_dump(OPENAPI).encode(), 300, YAML_WORDS)
    only_our_errors(read, damaged_json(OPENAPI, 200) if syntax == "json" else as_yaml)
