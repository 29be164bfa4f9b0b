"""A call on its way through the daemon, and the ways in which it can end."""

import asyncio
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from glp_daemon.protocol.exact_json import JsonObject, encode
from glp_daemon.protocol.messages import Answer
from glp_schema.entry import Actor, Entry, RecordClass, Status, Via
from glp_schema.errors import GlpError


class Nature(Enum):
    TOOL = auto()
    PROMPT = auto()
    RESOURCE = auto()
    OTHER_METHOD = auto()
    HTTP = auto()  # a REST or LLM request, named `server__METHOD /path` by the decoded path that is forwarded
    FOLLOW_UP = auto()  # part of work that was already allowed, such as sampling: only a deny rule stops it


@dataclass(slots=True)
class Call:
    actor: Actor
    via: Via
    method: str
    nature: Nature
    server: str | None
    name: str  # the full name, `server__name`
    params: JsonObject  # the one tree that is judged, recorded and forwarded
    reason: str | None = None
    parent: int | None = None
    detail: dict[str, Any] | None = None
    approval_id: object = None  # what the caller presents, if anything
    serves: str | None = None  # the write whose old or new value this call reads
    follows: tuple[str, ...] = ()  # the calls whose data it carries, as a server's question or a task's poll does
    stand_ins: JsonObject | None = None  # what the trail gets in place of these parameters
    asked_as: str | None = None  # `METHOD /path` at the listener, if it came by a route
    sent_as: str | None = None  # `METHOD /path` at the upstream, if it is a tool made from an endpoint
    traceparent: str | None = None  # the HTTP header, as it came
    # Filled in along the way.
    hinted_read_only: bool = False
    is_write: bool = False
    needs_approval: bool = False
    rule: str | None = None
    approval_change: Entry | None = None  # shares the commit of the call's next entry
    seq: int = 0
    started: float = 0

    @property
    def record_class(self) -> RecordClass:
        """Nothing is known about a method outside MCP, so it is classed with the writes."""
        return "gxp_data" if self.is_write or self.serves or self.nature is Nature.OTHER_METHOD else "access"

    @property
    def payload(self) -> bytes:
        """The parameters, for the trail."""
        return encode(self.params | self.stand_ins if self.stand_ins else self.params)

    @property
    def tools(self) -> tuple[str, ...]:
        """The tools whose data its payloads hold."""
        return (self.name, self.serves) if self.serves else (self.name, *self.follows)


@dataclass(slots=True)
class Outcome:
    status: Status
    answer: Answer | None = None  # what came back, if anything did
    error: str | None = None
    goes_on: bool = False  # the answer is only a receipt for a task; the real outcome comes later
    detail: dict[str, Any] | None = None
    is_only_copy: bool = False  # it could never be read again, so it is stored whatever its size

    @property
    def body(self) -> bytes | None:
        return None if self.answer is None else self.answer.body


class NotSent(GlpError):
    """The request never reached the other side, so it is known to have had no effect."""

    def __init__(self, cause: str, remedy: str = "", status: Status = "failed") -> None:
        super().__init__(cause, remedy)
        self.status = status


class NoAnswer(GlpError):
    """The request was sent and no usable answer came."""

    def __init__(self, cause: str, status: Status = "unknown") -> None:
        super().__init__(cause)
        self.status = status


class Target(Protocol):
    """Where a call goes."""

    async def reach(self, call: Call) -> None:
        """Gets ready to forward, and sends nothing of the call. Raises `Refusal` or `NotSent`."""

    async def forward(self, call: Call) -> Outcome:
        """Sends the call, once. Raises `NotSent` or `NoAnswer`."""

    async def hold(self, until: "asyncio.Future[Any]", seconds: float, message: str) -> None:
        """Keeps the caller waiting, with signs of life, for up to `seconds`. Raises `NotSent` if it gives up."""

    def staying(self) -> AbstractContextManager[None]:
        """Meanwhile this target and those beside it keep to the server that was reached, whatever a reload does."""

    def beside(self, server: str) -> "Target":
        """A target for a call that the daemon makes on the same caller's behalf, and whose answer it keeps."""
