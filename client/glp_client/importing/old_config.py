"""Reads the reference's JSON config into keys as the mapping spells them, each checked for its type."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from glp_client.importing.mapping import MAPPING, Left, Read
from glp_daemon.named_files import read_bytes
from glp_schema.errors import GlpError, suggest
from glp_schema.shapes import UNDECODABLE

Settings = dict[str, Any]

UPSTREAM = "upstreams[]."
_TABLES = {key.partition(".")[0] for key in MAPPING if "." in key}


def read_old_config(path: Path) -> tuple[Settings, list[Settings]]:
    """The settings, and those of each upstream. Keys that are null are left out."""
    try:
        data = json.loads(read_bytes(path, str(path)))
        json.dumps(data, ensure_ascii=False).encode()
    except UnicodeDecodeError:
        raise GlpError(f"{path} is not UTF-8 text.", "Save it again with the encoding UTF-8.") from None
    except UnicodeEncodeError:
        raise GlpError(f"{path} has an escape for half a character (\\ud800 to \\udfff).", "Remove it.") from None
    except UNDECODABLE as error:
        remedy = "Give the config.json that mcp-glp-audit-proxy runs with. It takes no comments or trailing commas."
        raise GlpError(f"{path} is not valid JSON: {error}.", remedy) from None
    if not isinstance(data, dict) or "principal" not in data:
        raise GlpError(
            f"{path} has no `principal`, so it is not a config of mcp-glp-audit-proxy.",
            "Give the file that its --config names. For a host's own file, use `glp-audit init`.",
        )
    upstreams = data.pop("upstreams", None) or []
    if not isinstance(upstreams, list):
        raise GlpError("upstreams: not a list.", 'Write it as "upstreams": [{"name": ...}].')
    return settings_of(data), [
        _checked(dict(_flat("upstreams[]", each)), f"upstreams[{index}].") for index, each in enumerate(upstreams)
    ]


def settings_of(data: dict[str, Any]) -> Settings:
    return _checked(dict(pair for key, value in data.items() for pair in _flat(key, value)), None)


def _flat(key: str, value: object) -> Iterator[tuple[str, object]]:
    if value is None:
        return
    if key not in _TABLES:
        yield key, value
    elif isinstance(value, dict):
        yield from ((f"{key}.{name}", item) for name, item in value.items() if item is not None)
    else:
        raise GlpError(f"{key}: not an object.", 'Write it as {"key": value}.')


def _checked(settings: Settings, upstream: str | None) -> Settings:
    mistakes = []
    for key, rule in MAPPING.items():
        if key.startswith(UPSTREAM) != bool(upstream) or isinstance(rule, Left):
            continue
        shown = key.replace(UPSTREAM, upstream or "")
        if key in settings:
            try:
                msgspec.convert(settings[key], rule.kind)
            except msgspec.ValidationError as error:
                mistakes.append(f"{shown}: {error}. Correct it in the old config.")
        elif isinstance(rule, Read) and rule.is_required:
            mistakes.append(f"{shown}: missing. Add it to the old config.")
    # The reference refuses these too, and a misspelt `deny` must not be passed over.
    for key in settings.keys() - MAPPING.keys():
        if key.startswith("policy."):
            mistakes.append(f"{key}: unknown key. {suggest(key, MAPPING)}")
    if mistakes:
        raise GlpError("\n".join(mistakes))
    return settings
