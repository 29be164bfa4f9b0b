"""Calls that an upstream runs as tasks. Such a call stays in flight on the trail until its task is seen to end."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from glp_daemon.background import spawn
from glp_daemon.calls.answers import outcome_of
from glp_daemon.calls.call import Call, Nature, NotSent, Outcome
from glp_daemon.calls.path import Recorded
from glp_daemon.protocol.exact_json import JsonObject, encode, table, text
from glp_daemon.protocol.messages import INVALID_PARAMS, Answer, Invalid, result_field
from glp_daemon.protocol.names import full_name
from glp_daemon.sessions.exchange import Exchange
from glp_daemon.sessions.lists import refuse_cursor
from glp_daemon.sessions.relay import Relay
from glp_daemon.sessions.subscriptions import Listener
from glp_daemon.upstreams.handshake import UpstreamError
from glp_daemon.upstreams.link import Link
from glp_daemon.upstreams.slot import Slot
from glp_schema.entry import Status
from glp_schema.errors import GlpError

if TYPE_CHECKING:
    from glp_daemon.sessions.session import Session

MAX_REMEMBERED_TASKS = 1000
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"
_ENDINGS: dict[str, Status] = {"completed": "ok", "failed": "failed", "cancelled": "cancelled"}


@dataclass(eq=False)
class _Task:
    relay: Relay
    id: str
    exposed: str  # differs from `id` only where another process has used that
    status: Status | None = None  # as the trail has it
    is_corrected: bool = False

    @property
    def is_open(self) -> bool:
        return self.status is None


class Tasks:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.by_exposed: dict[str, _Task] = {}
        self._renamed_by_call: dict[int, _Task] = {}

    def adopt(self, relay: Relay, answer: Answer) -> bool:
        """True if `answer` only says that a task has begun."""
        if relay.slot.is_modern:
            begun = answer.tree() if result_field(answer, "resultType") == "task" else {}
        else:
            begun = table(result_field(answer, "task"))
        if (task_id := text(begun.get("taskId"))) is None or relay.call.method.startswith("tasks/"):
            return False
        task = _Task(relay, task_id, task_id)
        if task_id in self.by_exposed:
            task.exposed = f"{task_id}.{relay.call.seq}"
            self._renamed_by_call[relay.call.seq] = task
        self._make_room()
        self.by_exposed[task.exposed] = task
        self._session.seats.relays[relay.link, relay.key] = relay  # its progress token lives on
        relay.link.holds += 1
        if not relay.link.is_open:
            self._lose(task)
        return True

    def renamed(self, call: Call, answer: Answer) -> Answer:
        if not self._renamed_by_call or answer.is_error or not answer.is_object:
            return answer
        task = self._renamed_by_call.get(call.seq) or self._renamed_by_call.get(call.parent or 0)
        return Answer(encode(_with_id(answer.tree(), task.exposed))) if task else answer

    def find(self, link: Link | None, task_id: object) -> _Task | None:
        """The task that the process at `link` knows by this id."""
        tasks = reversed(self.by_exposed.values())
        return next((task for task in tasks if task.id == task_id and task.relay.link is link), None)

    def watch(self, exposed_ids: list[str], listener: Listener) -> list[str]:
        """Asks modern upstreams for news of these tasks, and gives the ids that are known."""
        known = [self.by_exposed[exposed] for exposed in exposed_ids if exposed in self.by_exposed]
        for task in known:
            with suppress(NotSent):
                link = task.relay.link
                listener.task_listens.append((link, task.relay.slot.standing.listen(link, {"taskIds": [task.id]})))
        return [task.exposed for task in known]

    def hear_status(self, slot: Slot, link: Link, method: str, params: JsonObject) -> None:
        async def settle_then_tell() -> None:
            """It runs after the call that has just been answered with this task has adopted it."""
            subscriptions = self._session.subscriptions
            if (task := self.find(link, params.get("taskId"))) is None:
                if not (slot.upstream.config.shared or slot.is_modern or slot.client.is_modern):
                    self._session.seats.pass_on(slot, method, params)
                return
            with suppress(Recorded):
                await self.settle(task, _ending(params))
                listeners = [each for each in subscriptions.listeners if task.exposed in each.wanted.get("taskIds", ())]
                for listener in listeners if slot.is_modern else [subscriptions.legacy]:
                    subscriptions.tell(listener, method, _with_id(dict(params), task.exposed))

        self._session.daemon.keep_until_done(spawn(settle_then_tell()))

    async def settle(self, task: _Task, outcome: Outcome | None) -> None:
        path = self._session.daemon.path
        if outcome is not None and task.is_open:
            self._close(task, outcome.status)
            await path.end(task.relay.call, outcome)
        elif outcome is not None and outcome.status != task.status and not task.is_corrected:
            task.is_corrected = True  # it was lost, or its result belies the status that was reported
            path.note_late(task.relay.call, outcome)

    def lose(self, slot: Slot) -> None:
        for task in self.by_exposed.values():
            if task.is_open and task.relay.slot is slot:
                self._lose(task)

    def _lose(self, task: _Task) -> None:
        async def record() -> None:
            """It runs after the last words of the process are dealt with, which may tell how the task ended."""
            if task.is_open:
                with suppress(Recorded):
                    await self.settle(task, Outcome("unknown", error="Nobody saw the task end."))

        self._session.daemon.keep_until_done(spawn(record()))

    def _close(self, task: _Task, status: Status) -> None:
        task.status = status
        task.relay.link.holds -= 1
        self._session.seats.relays.pop((task.relay.link, task.relay.key), None)

    def _make_room(self) -> None:
        if len(self.by_exposed) >= MAX_REMEMBERED_TASKS and (
            ended := next((task for task in self.by_exposed.values() if not task.is_open), None)
        ):
            del self.by_exposed[ended.exposed]
            self._renamed_by_call.pop(ended.relay.call.seq, None)


class _Following(Relay):
    task: _Task | None

    def seat(self) -> Slot:
        """The process that runs the task, even if the upstream's settings have been changed since."""
        return self.task.relay.slot if self.task and self.task.relay.link.is_open else super().seat()

    async def reach(self, call: Call) -> None:
        """A server may keep its tasks over a restart. But it may also give the same id to a new one."""
        await super().reach(call)
        if (task := self.task) and task.relay.link is not self.link:
            is_reused = self.exchange.session.tasks.find(self.slot.link, task.id) is not None
            if is_reused or self.slot.upstream.config.shared:
                raise Invalid(INVALID_PARAMS, "That task ended with its server's process.", "Check what it has done.")

    async def deliver(self, call: Call) -> Outcome:
        outcome = await super().deliver(call)
        if self.task is not None and (answer := outcome.answer) is not None and answer.is_object:
            # An error in answer to `tasks/result` may be the call's own or the poll's, so it settles nothing.
            is_the_result = call.method == "tasks/result" and not answer.is_error
            ending = outcome_of(answer) if is_the_result else None if answer.is_error else _ending(answer.tree())
            with suppress(Recorded):  # this call's own outcome then fails too, which withholds the answer
                await self.exchange.session.tasks.settle(self.task, ending)
        return outcome


async def follow_task(exchange: Exchange) -> Answer:
    """`tasks/get`, `tasks/result`, `tasks/update` and `tasks/cancel`."""
    session, exposed = exchange.session, exchange.text_param("taskId")
    if (task := session.tasks.by_exposed.get(exposed)) is not None:
        server = task.relay.slot.upstream.name
        call = exchange.call(Nature.FOLLOW_UP, server, full_name(server, exchange.method), taskId=task.id)
        call.parent, call.follows = task.relay.call.seq, task.relay.call.tools
    else:
        # It may have outlived an earlier connection. On a shared process it could be another host's.
        slots = session.seats.in_view(exchange)
        if len(slots) != 1 or slots[0].upstream.config.shared:
            raise Invalid(INVALID_PARAMS, "This connection has no task with that id.", "Use an id that it was given.")
        server = slots[0].upstream.name
        call = exchange.call(Nature.OTHER_METHOD, server, full_name(server, exchange.method))
        pinned = slots[0].upstream.catalogue.by_profile.values()
        call.follows = tuple(full_name(server, tool) for pins in pinned for tool in pins.pinned)  # it may be any tool's
    relay = _Following(exchange, server)
    relay.task = task
    return await relay.run(call)


async def list_tasks(exchange: Exchange) -> Answer:
    refuse_cursor(exchange)
    exchange.stop_if_halted()
    tasks, listed = exchange.session.tasks, []
    for slot in dict.fromkeys(task.relay.slot for task in tasks.by_exposed.values() if task.relay.link.is_open):
        with suppress(GlpError, UpstreamError):
            for item in (await slot.read_list("tasks/list", "tasks"))["tasks"]:
                if (task := tasks.find(slot.link, item.get("taskId"))) is not None:
                    await tasks.settle(task, _ending(item))
                    listed.append(_with_id(item, task.exposed))
    await exchange.record(listed=len(listed))
    return exchange.result({"tasks": listed})


def _ending(state: JsonObject) -> Outcome | None:
    if (status := _ENDINGS.get(text(state.get("status")) or "")) is None:
        return None
    is_tool_error = table(state.get("result")).get("isError") is True
    return Outcome("failed" if is_tool_error else status, Answer(encode(state.get("result", state))))


def _with_id(message: JsonObject, task_id: str) -> JsonObject:
    for holder in (message, table(message.get("task")), table(table(message.get("_meta")).get(RELATED_TASK_KEY))):
        if "taskId" in holder:
            holder["taskId"] = task_id
    return message
