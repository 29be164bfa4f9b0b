"""JSON payloads, laid out for a reader who does not program."""

import msgspec

from glp_client.held_calls import indented
from glp_client.reports.payloads import members
from glp_schema.shapes import UNDECODABLE


def named_values(payload: str | None) -> dict[str, str]:
    """Each member of an object: text as text, and the rest as JSON with its digits kept. Empty for anything else."""
    try:
        return {name: _plain(value) for name, value in members(payload).items()}
    except UNDECODABLE:  # half a character
        return {}


def _plain(value: str) -> str:
    return msgspec.json.decode(value, type=str) if value.startswith('"') else indented(value)
