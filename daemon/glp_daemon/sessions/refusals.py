"""Requests that end before they become a call: how they are recorded, and how the host is told."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from glp_daemon.access.people import NotAdmitted
from glp_daemon.calls.answers import rpc_error, tool_error
from glp_daemon.calls.call import NoAnswer
from glp_daemon.calls.path import MAY_HAVE_RUN
from glp_daemon.journal.recorder import Keep
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.protocol.exact_json import JsonObject, encode, text
from glp_daemon.protocol.messages import Answer, Invalid
from glp_daemon.protocol.request_meta import take_apart
from glp_daemon.sessions.exchange import Exchange
from glp_schema.entry import Entry
from glp_schema.errors import GlpError, Refusal

if TYPE_CHECKING:
    from glp_daemon.sessions.session import Session

_NOTHING_DONE = re.compile(r" ?Nothing (was done|was done yet|was sent|is forwarded)\.")


def answer_for(error: GlpError, exchange: Exchange) -> Answer:
    error = of_the_whole_call(error, exchange.params)
    is_for_the_model = exchange.method == "tools/call" and isinstance(error, Refusal) and not isinstance(error, Invalid)
    return tool_error(error, exchange.client.revision) if is_for_the_model else rpc_error(error)


def of_the_whole_call(error: GlpError, params: JsonObject) -> GlpError:
    """A model sees only the last answer to a call that was repeated with input, and the first round has been sent."""
    if isinstance(error, NoAnswer | Invalid) or not ("requestState" in params or "inputResponses" in params):
        return error
    warning = f"The server had the call before it asked for input. {MAY_HAVE_RUN}"
    if isinstance(error, Refusal):
        return Refusal(error.rule, _NOTHING_DONE.sub("", str(error)), warning)
    return NoAnswer(f"{_NOTHING_DONE.sub('', error.cause)} {warning}")


async def record_refusal(session: "Session", error: GlpError, method: str | None, sent: JsonObject | bytes) -> None:
    """`sent` is the request's parameters, or its bytes if it has none that can be read."""
    try:
        actor = session.identify()
    except NotAdmitted as refusal:
        actor = refusal.actor
    entry = Entry(kind="local", record_class="access", principal=actor, via=session.via, server=session.front)
    entry.method, entry.error = session.label(method) or "malformed", error.cause
    entry.status, entry.rule = ("denied", error.rule) if isinstance(error, Refusal) else ("failed", None)
    if isinstance(sent, bytes):  # what cannot be parsed cannot be masked
        payload, keep = sent, Keep.NOTHING
    else:
        entry.tool = text(sent.get("name")) if method == "tools/call" else None
        payload, keep = encode(take_apart(sent).params), Keep.REDACTED_IF_SMALL
    with suppress(JournalUnavailable):  # the entry on the gap counts it
        await session.daemon.recorder.record(entry, payload or None, keep)
