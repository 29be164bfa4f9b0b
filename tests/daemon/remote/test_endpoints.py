"""Declared endpoints and OpenAPI operations as tools."""

import json

import jsonschema
import pytest
import yaml

from glp_daemon.remote.openapi import read_endpoints
from glp_schema.config import UpstreamConfig
from glp_schema.errors import GlpError
from tests.support.host import MODERN, succeeded, text_of
from tests.support.https import Authority
from tests.support.lab import Lab
from tests.support.remote import Remote

DESCRIPTION = """\
openapi: 3.0.3
info: {title: An invented LIMS, version: 2026-01-01}
paths:
  /batches/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getBatch
      summary: Größe of one batch
      parameters:
        - {name: country, in: query, schema: {type: string, enum: [NO, CH]}}
        - {name: tags, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: X-Site, in: header, schema: {type: string}}
        - {name: Authorization, in: header, schema: {type: string}}
    put:
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
    post:
      requestBody: {content: {image/png: {}}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
  schemas:
    Batch:
      type: object
      properties:
        note: {type: string, nullable: true}
        parent: {$ref: "#/components/schemas/Batch"}
"""
ENDPOINTS = [
    {"tool": "get", "method": "GET", "path": "/samples/{id}"},
    {"tool": "add", "method": "POST", "path": "/samples/{id}/results"},
]
WHY = {"_glp_reason": "Enter a result"}


@pytest.fixture(scope="module")
def site():
    with Lab() as lab, Remote(Authority(lab.folder)) as remote:
        (lab.folder / "lims.yaml").write_text(DESCRIPTION)
        lab.config["upstreams"] = {
            "lims": remote.upstream("/v2/", kind="api", endpoints=ENDPOINTS, openapi="lims.yaml")
        }
        lab.config["policy"]["http_deny"] = ["GET /samples/blinded"]
        yield lab.start(), remote, lab.host()


@pytest.fixture
def parts(site):
    site[1].reset()
    return site


def read(file):
    return read_endpoints("lims", UpstreamConfig(openapi=str(file)))


def test_each_endpoint_is_a_tool_with_a_valid_schema_and_writes_ask_for_a_reason(parts):
    tools = {name[6:]: tool["inputSchema"] for name, tool in parts[2].tools().items() if name.startswith("lims__")}
    assert tools.keys() == {"get", "add", "getBatch", "put_batches_id"}
    assert {name for name, schema in tools.items() if "_glp_reason" in schema["required"]} == {"add", "put_batches_id"}
    assert tools["getBatch"]["properties"].keys() == {"id", "country", "tags", "X-Site"}
    jsonschema.validate({"id": 1, "country": "NO"}, tools["getBatch"])
    jsonschema.validate({"id": 1, "body": {"parent": {"note": None}}, **WHY}, tools["put_batches_id"])


def test_arguments_go_to_their_places_and_stay_data(parts):
    lab, remote, host = parts
    assert host.call("lims__get", id="a b?c#d", q="x&y=z")["result"]["structuredContent"] == {"done": True}
    assert succeeded(host.call("lims__getBatch", id=7, tags=["a", "b"], **{"X-Site": "Basel"}))
    assert succeeded(host.call("lims__add", id="1", body={"mass": 2}, dry=True, **WHY))
    assert succeeded(lab.host(revision=MODERN).call("lims__add", id="1", mass=2, **WHY))
    assert [(each.target, each.body) for each in remote.seen] == [
        ("/v2/samples/a%20b%3Fc%23d?q=x%26y%3Dz", b""),
        ("/v2/batches/7?tags=a%2Cb", b""),
        ("/v2/samples/1/results?dry=true", b'{"mass":2}'),
        ("/v2/samples/1/results", b'{"mass":2}'),
    ]
    assert remote.seen[1].headers["x-site"] == "Basel"
    request = lab.entries(kind="request")[-1]
    assert (request["via"]["flow"], request["record_class"]) == ("mcp2api", "gxp_data")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        *(("get", {"id": bad}) for bad in ("..", "../admin", "%2e%2e", "a;b", "a\\b", "", "\ud800", {}, "BLINDED")),
        ("get", {}),
        ("get", {"id": "1", "_method": "DELETE"}),
        ("add", {"id": "1", "_method": "DELETE", "_glp_reason": "Tidy up"}),
        ("add", {"id": "1", "body": {"_method": "DELETE"}, "_glp_reason": "Tidy up"}),
        ("getBatch", {"id": 1, "X-Site": "a\r\nX-Other: b"}),
        ("getBatch", {"id": 1, "Authorization": "mine"}),
        ("add", {"id": "1"}),
    ],
)
def test_a_call_that_would_leave_its_endpoint_or_break_a_rule_is_refused(parts, tool, arguments):
    lab, remote, host = parts
    assert host.call(f"lims__{tool}", **arguments)["result"]["isError"]
    assert (remote.seen, lab.calls()[-1]["status"]) == ([], "denied")


@pytest.mark.parametrize(("status", "recorded"), [(429, "failed"), (504, "unknown")])
def test_an_http_error_is_a_tool_error_with_its_status_and_headers(parts, status, recorded):
    lab, remote, host = parts
    remote.answer = lambda exchange: exchange.reply({"why": "busy"}, status, retry_after=4)
    response = host.call("lims__add", id="1", **WHY)
    assert response["result"]["isError"]
    assert f"HTTP {status} (Retry-After: 4)" in text_of(response)
    assert (lab.calls()[-1]["status"], len(remote.seen)) == (recorded, 1)


def test_a_tool_whose_path_changes_in_the_file_is_withheld(lab):
    with Remote(Authority(lab.folder)) as remote:
        (file := lab.folder / "lims.yaml").write_text(DESCRIPTION)
        lab.config["upstreams"] = {"lims": remote.upstream(kind="api", openapi=str(file))}
        assert succeeded(lab.start().host().call("lims__getBatch", id=1))
        file.write_text(DESCRIPTION.replace("/batches/", "/patients/"))
        assert "withheld" in text_of(lab.host().call("lims__getBatch", id=1))


def test_an_operation_id_in_another_script_gives_way_to_the_method_and_path(tmp_path):
    (tmp_path / "api").write_text(DESCRIPTION.replace("getBatch", "ロット"))
    assert "get_batches_id" in read(tmp_path / "api")


@pytest.mark.parametrize("as_json", [False, True])
def test_a_file_saved_on_windows_gives_the_same_tools(tmp_path, as_json):
    text = (
        json.dumps(yaml.safe_load(DESCRIPTION.replace("NO", '"NO"')), default=str, indent=1) if as_json else DESCRIPTION
    )
    (tmp_path / "clean").write_text(DESCRIPTION)
    (tmp_path / "saved").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read(tmp_path / "saved") == read(tmp_path / "clean")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'swagger: "2.0"', "Swagger 2"),
        (b"", "no `openapi` field"),
        (DESCRIPTION.encode("utf-16"), "not UTF-8"),
        (DESCRIPTION.replace("#/components/parameters", "other.yaml#").encode(), "never fetched"),
        (DESCRIPTION.replace("parameters/Id", "parameters/Lost").encode(), "leads nowhere"),
        (DESCRIPTION.replace("/batches/", "/../").encode(), "not a plain path"),
        (b"openapi: !!bool 3", "does not fit"),
        (b"!!binary AA==: 3", "does not fit"),
        (b"a0: &a0 x\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)), "aliases"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "api").write_bytes(content)
    with pytest.raises(GlpError, match=cause):
        read(tmp_path / "api")


def test_schemas_whose_names_are_in_another_script_stay_apart(tmp_path):
    schemas = {"温度": {"type": "number"}, "質量": {"type": "string"}}
    parameters = [{"name": each, "in": "query", "schema": {"$ref": f"#/components/schemas/{each}"}} for each in schemas]
    paths = {"/a": {"get": {"parameters": parameters}}}
    (tmp_path / "api").write_text(json.dumps({"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}))
    validator = jsonschema.Draft202012Validator(read(tmp_path / "api")["get_a"].schema)
    assert validator.is_valid({"温度": 1, "質量": "a"})
    assert not validator.is_valid({"温度": 1, "質量": 1})
