"""The endpoints of an upstream: those that the config declares, and the operations of its OpenAPI 3 file."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from glp_daemon.named_files import read_text
from glp_daemon.protocol.exact_json import JsonObject, encode, parse, table, tables, text
from glp_daemon.remote.endpoints import BODY_ARGUMENT, Endpoint, declared
from glp_schema.config import UpstreamConfig
from glp_schema.config.remote import HTTP_METHODS, may_pass_header, placeholders, template_mistakes
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_REFERENCE_STEPS = 20

_NOT_PLAIN = re.compile(r"[^\w.-]", re.ASCII)
_JSON = re.compile(r"application/([\w.-]+\+)?json\b[ -~]*", re.ASCII)


def read_endpoints(name: str, config: UpstreamConfig) -> dict[str, Endpoint]:
    """By tool. A declared endpoint wins over an operation of the same name. Raises `GlpError`."""
    described: dict[str, Endpoint] = {}
    if config.openapi is not None:
        key = f"upstreams.{name}.openapi: {config.openapi}"
        try:
            described = _operations(read_text(Path(config.openapi), key, MAX_FILE_BYTES))
        except (yaml.YAMLError, *UNDECODABLE) as error:
            cause = f"{key} cannot be used: {' '.join(str(error).split())[:300].rstrip('.')}."
            raise GlpError(cause, "Give one whole OpenAPI 3 file, as JSON or YAML, or declare `endpoints`.") from None
    return described | {endpoint.tool: declared(endpoint) for endpoint in config.endpoints}


class _Loader(yaml.CSafeLoader):
    """OpenAPI is YAML 1.2, in which `no`, `on`, `12:30` and dates are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_document(self, node: yaml.Node) -> Any:
        """A few lines of aliases to aliases can stand for gigabytes."""

        @cache
        def size(node: yaml.Node) -> int:
            if isinstance(node, yaml.ScalarNode):
                return len(node.value) + 1
            return 1 + sum(map(size, chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value))

        if size(node) > MAX_FILE_BYTES:
            raise ValueError(f"with its aliases written out it is larger than {MAX_FILE_BYTES >> 20} MiB")
        return super().construct_document(node)


for _tag, _pattern in {
    "bool": "true|True|TRUE|false|False|FALSE",
    "null": "null|Null|NULL|~|",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def _as_json(source: str) -> str:
    try:
        return source if source.lstrip().startswith("{") else json.dumps(yaml.load(source, _Loader), default=str)
    except (LookupError, AttributeError, TypeError):  # PyYAML takes a tag's word for what follows it
        raise ValueError("a value does not fit the `!!` tag before it") from None


@lru_cache(maxsize=32)
def _operations(source: str) -> dict[str, Endpoint]:
    document = table(parse(_as_json(source).encode()))
    if "openapi" not in document:
        raise ValueError("it is Swagger 2" if "swagger" in document else "it has no `openapi` field")
    found: dict[str, Endpoint] = {}
    size = 0
    for endpoint in _endpoints(document):
        if (size := size + len(encode(endpoint.schema))) > MAX_FILE_BYTES:  # each has a copy of all that it refers to
            raise ValueError(f"the schemas of its tools add up to over {MAX_FILE_BYTES >> 20} MiB; leave paths out")
        if found.setdefault(endpoint.tool, endpoint) is not endpoint:
            raise ValueError(f"two operations would be named `{endpoint.tool}`; give each its own operationId")
    return found


def _endpoints(document: JsonObject) -> Iterator[Endpoint]:
    for path, reference in table(document.get("paths")).items():
        if path.startswith("x-"):
            continue
        if any(template_mistakes("", path)):
            raise ValueError(f"`{path}` is not a plain path")
        item = _resolved(document, reference)
        for method in HTTP_METHODS:
            operation = item.get(method.lower())
            if isinstance(operation, dict) and (endpoint := _endpoint(document, method, path, item, operation)):
                yield endpoint


def _endpoint(document: JsonObject, method: str, path: str, item: JsonObject, operation: JsonObject) -> Endpoint | None:
    """None for an operation whose body is not JSON."""
    properties: JsonObject = {name: {"type": "string"} for name in placeholders(path)}
    places, required = dict.fromkeys(properties, "path"), dict.fromkeys(properties, True)
    for reference in tables(item.get("parameters")) + tables(operation.get("parameters")):
        parameter = _resolved(document, reference)
        name, place = text(parameter.get("name")) or "", text(parameter.get("in")) or ""
        if place == "query" and parameter.get("explode") is False:
            place = "query-joined"
        is_usable = place.startswith("query") or (place == "header" and may_pass_header(name))
        if places.get(name) == place or (is_usable and places.get(name) != "path"):
            properties[name], places[name] = _described(parameter.get("schema"), parameter), place
            required[name] = place == "path" or parameter.get("required") is True
    body, media_type = _resolved(document, operation.get("requestBody")), "application/json"
    if content := table(body.get("content")):
        if not (media_type := next(filter(_JSON.fullmatch, content), "")):
            return None
        name = BODY_ARGUMENT if BODY_ARGUMENT not in places else f"request_{BODY_ARGUMENT}"
        properties[name], places[name] = _described(table(content[media_type]).get("schema"), body), "body"
        required[name] = body.get("required") is True
    definitions: JsonObject = {}
    schema = {"type": "object", "properties": _self_contained(document, properties, definitions)}
    schema |= {"required": [name for name in required if required[name]], "additionalProperties": False}
    tool = _tool_name(text(operation.get("operationId")) or "") or _tool_name(f"{method.lower()}{path}")
    description = "\n\n".join(filter(None, (text(operation.get(key)) for key in ("summary", "description"))))
    schema |= {"$defs": definitions} if definitions else {}
    return Endpoint(tool, method, path, description, schema, places, media_type)


def _tool_name(words: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", words).strip("_")[:128]


def _described(schema: object, holder: JsonObject) -> JsonObject:
    return table(schema) | ({"description": holder["description"]} if text(holder.get("description")) else {})


def _self_contained(document: JsonObject, schema: Any, definitions: JsonObject) -> Any:
    """`schema` as JSON Schema. What it refers to is put into `definitions`."""
    if isinstance(schema, list):
        return [_self_contained(document, item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: _self_contained(document, value, definitions) for key, value in schema.items()}
    if (reference := text(schema.get("$ref"))) is not None:
        name = _NOT_PLAIN.sub(lambda sign: f"-{ord(sign[0]):x}-", reference.removeprefix("#/components/schemas/"))
        if name not in definitions:
            definitions[name] = {}  # it may refer to itself
            definitions[name] = _self_contained(document, _target(document, reference), definitions)
        copy["$ref"] = f"#/$defs/{name}"
    # OpenAPI 3.0 spells these its own way, and hosts refuse a tool whose schema is not valid.
    if copy.get("nullable") is True and isinstance(copy.get("type"), str):
        copy["type"] = [copy["type"], "null"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(copy.get(flag), bool) and copy.pop(flag) and bound in copy:
            copy[flag] = copy.pop(bound)
    return copy


def _resolved(document: JsonObject, value: object) -> JsonObject:
    for _ in range(MAX_REFERENCE_STEPS):
        if (reference := text(table(value).get("$ref"))) is None:
            return table(value)
        value = _target(document, reference)
    raise ValueError(f"the reference `{reference}` goes round in a circle")


def _target(document: JsonObject, reference: str) -> Any:
    if not reference.startswith("#/"):
        raise ValueError(f"it refers to `{reference}` in another file, which is never fetched")
    value: Any = document
    try:
        for step in unquote(reference[2:]).split("/"):
            value = value[int(step) if isinstance(value, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"the reference `{reference}` leads nowhere") from None
    return value
