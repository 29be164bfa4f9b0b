"""An order of events within one turn of the daemon's loop, which no real process can be made to hit."""

import asyncio
from types import SimpleNamespace

import pytest

from glp_daemon.calls.call import NotSent
from glp_daemon.protocol.revisions import PLAIN_CLIENT
from glp_daemon.upstreams.slot import Slot
from glp_schema.config import UpstreamConfig


def test_a_call_gets_an_answer_if_its_slot_is_closed_before_the_start_has_begun():
    """One call asks for a process, a reload replaces the upstream, and the host's next call gives up the old slot."""

    async def ask_then_close():
        slot = Slot(SimpleNamespace(config=UpstreamConfig(command="unused")), PLAIN_CLIENT)
        asyncio.get_running_loop().call_soon(slot.close)
        await slot.ready()

    with pytest.raises(NotSent, match="being stopped or replaced"):
        asyncio.run(ask_then_close())
