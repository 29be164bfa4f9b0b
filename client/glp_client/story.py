"""All that the trail holds of one call or event, as `show` and the console tell it."""

from typing import NamedTuple

from glp_client.control import ControlClient
from glp_schema.control.payloads import VALUES, Values
from glp_schema.control.trail import SHOW, Shown, ShowParams


class Story(NamedTuple):
    call: Shown
    values: Values | None


def fetch_story(client: ControlClient, seq: int) -> Story:
    call = client.call(SHOW, ShowParams(seq=seq))
    detail = call.entries[0].entry.get("detail", {})
    values = client.call(VALUES, ShowParams(seq=call.seq)) if "old_value" in detail else None
    return Story(call, values)
