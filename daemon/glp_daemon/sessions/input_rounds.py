"""A modern upstream asks for input by answering, and expects the call again. On the trail that stays one call."""

import asyncio
from typing import TYPE_CHECKING

import msgspec

from glp_daemon.calls.call import NoAnswer, NotSent
from glp_daemon.calls.path import Recorded
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.protocol.exact_json import JsonObject, encode, table, text
from glp_daemon.protocol.messages import Answer, result_field
from glp_daemon.sessions.questions import Asker
from glp_schema.entry import Status

if TYPE_CHECKING:
    from glp_daemon.sessions.relay import Relay

MAX_ROUNDS = 20
PAUSE_SECONDS = 0.1


async def supply_input(relay: "Relay", answer: Answer) -> Answer:
    """The answer that follows the last round. Raises `NoAnswer`."""
    exchange, call = relay.exchange, relay.call
    asker = Asker(relay.slot, relay.link)
    try:
        with exchange.session.questions.awaited_by(asker):
            for _ in range(MAX_ROUNDS):
                answer = await _round(relay, asker, answer)
                if result_field(answer, "resultType") != "input_required":
                    return answer
        cause = f"It still asked after {MAX_ROUNDS} rounds."
    except Recorded as recorded:
        cause = recorded.error.cause
    except (NotSent, JournalUnavailable) as error:
        cause = error.cause.removesuffix(" Nothing was sent.")
    # The server has had the call, and nobody knows how much of a write it did before it asked.
    status: Status = "cancelled" if exchange.is_cancelled else "unknown" if call.is_write else "failed"
    raise NoAnswer(f"The server {call.server} asked for input, and the call was not completed. {cause}", status)


async def _round(relay: "Relay", asker: Asker, answer: Answer) -> Answer:
    exchange, call, path = relay.exchange, relay.call, relay.exchange.session.daemon.path
    exchange.on_cancel = lambda _: asker.withdraw()
    await path.recorder.record(path.step(call, "call/input_required"), answer.body)
    supplied = await _gather(relay, asker, answer.tree())
    await path.recorder.record(path.step(call, "call/continued"), encode(supplied))
    exchange.stop_if_halted()
    if exchange.is_cancelled:
        raise NotSent("The host cancelled it.")
    first = {key: value for key, value in call.params.items() if key not in ("inputResponses", "requestState")}
    return await relay.send(first | supplied)


async def _gather(relay: "Relay", asker: Asker, asked: JsonObject) -> JsonObject:
    """The fields with which the upstream wants its call again."""
    exchange, upstream, questions = relay.exchange, relay.slot.upstream, relay.exchange.session.questions
    requests = {key: table(request) for key, request in table(asked.get("inputRequests")).items()}
    for_roots = [key for key, request in requests.items() if request.get("method") == "roots/list"]
    own = dict.fromkeys(for_roots, upstream.roots()) if upstream.has_fixed_roots else {}
    calls = {
        key: questions.as_call(relay.slot, text(request.get("method")) or "", table(request.get("params")), relay.call)
        for key, request in requests.items()
        if key not in own
    }
    answers: dict[str, Answer] = {}
    if calls or (exchange.client.is_modern and not own):
        for_host = {**asked, "inputRequests": {key: requests[key] for key in calls}} if own else asked
        answers = await questions.ask(asker, calls, exchange, for_host)
    elif not requests:  # the server only wants to be asked again
        await asyncio.sleep(PAUSE_SECONDS)
    if any(answer.is_error for answer in answers.values()):  # its text is a payload, and stays out of the entry
        raise NotSent("The host answered the question with an error.")
    responses = own | {key: msgspec.Raw(answer.body) for key, answer in answers.items()}
    state = {"requestState": asked["requestState"]} if "requestState" in asked else {}
    return {"inputResponses": responses, **state} if requests else state
