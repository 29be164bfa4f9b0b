"""Requests for approval: their state on the trail, and the live ones in memory.

The last entry on a request's subject holds its whole state. An id ends in its expiry and a subject starts with it,
so the live requests are one range of the journal's index, however many came before.
"""

import asyncio
import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from glp_daemon.journal.lookback import is_whole_since
from glp_daemon.journal.store import Store
from glp_schema.entry import Actor
from glp_schema.periods import age, timestamp

# For so long after its expiry, a repeat without an id is told that its request has expired.
REMEMBERED_SECONDS = 24 * 3600
SHORTEST_PREFIX = 8
CLOCK_SLACK_SECONDS = 60

_PREFIX = "approval:"
_EXPIRY_DIGITS = 12
_RECENT_STATES = """
    SELECT seq, json_extract(entry, '$.timestamp'), json_extract(entry, '$.detail.approval') FROM {0} AS last
    WHERE seq IN (SELECT max(seq) FROM {0} WHERE subject >= ? AND subject < 'approval;' GROUP BY subject)
      AND json_extract(entry, '$.detail.approval.status') IN ('pending', 'approved', 'rejected')
      AND NOT EXISTS (SELECT 1 FROM journal WHERE subject = last.subject AND seq > last.seq)
    ORDER BY seq"""

Standing = Literal["pending", "approved", "rejected", "consumed", "expired", "void"]


class State(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    id: str
    status: Standing
    expires: str
    binding: str  # keyed digest of requester, tool, arguments and reason
    requester: Actor
    held: int = 0  # the entry of the held call; left out in the first state, which comes right after that
    old_value: str | None = None  # keyed digest of the value that the approver is shown
    server: str | None = None  # keyed digest of the settings that say where the call goes
    approver: Actor | None = None
    comment: str | None = None
    reviewed_by: tuple[str, ...] = ()

    def entry_fields(self) -> dict[str, Any]:
        detail = {"approval": msgspec.to_builtins(self)}
        return {"subject": subject_of(self.id), "parent": self.held or None, "detail": detail}


@dataclass(frozen=True)
class Sight:
    """What the approver is shown. It stands in memory, since the trail may keep less."""

    params: bytes
    old_value: str | None

    @property
    def size(self) -> int:
        return len(self.params) + len(self.old_value or "")


@dataclass(eq=False)
class Request:
    state: State
    sight: Sight | None = None
    has_lapsed: bool = False
    settled: "asyncio.Future[None]" = field(default_factory=lambda: asyncio.get_running_loop().create_future())

    @property
    def seconds_left(self) -> float:
        return int(self.state.id[-_EXPIRY_DIGITS:], 16) / 1000 - time.time()

    @property
    def is_expired(self) -> bool:
        return self.has_lapsed or self.seconds_left <= 0


def new_id(lifetime: float) -> tuple[str, str]:
    """An id in the shape of a UUID, and its expiry."""
    expires = int((time.time() + lifetime) * 1000)
    approval_id = f"{str(uuid.uuid4())[:-_EXPIRY_DIGITS]}{expires:0{_EXPIRY_DIGITS}x}"
    return approval_id, timestamp(datetime.fromtimestamp(expires / 1000, UTC))


def subject_of(approval_id: str) -> str:
    return f"{_PREFIX}{approval_id[-_EXPIRY_DIGITS:]}:{approval_id}"


class Requests:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_id: dict[str, Request] = {}
        self.by_binding: dict[str, Request] = {}
        self._pending: dict[str, Request] = {}

    @property
    def pending(self) -> dict[str, Request]:
        """Timers stand still while the PC sleeps, so a request can expire before it lapses."""
        return {key: request for key, request in self._pending.items() if not request.is_expired}

    def load(self) -> None:
        """A break or a restore may have lost the entry that spent an approval, so none from before it is taken."""
        since = f"{_PREFIX}{int((time.time() - REMEMBERED_SECONDS) * 1000):0{_EXPIRY_DIGITS}x}"
        for table in ("carried", "journal"):
            for seq, written, text in self._store.database.execute(_RECENT_STATES.format(table), (since,)):
                if age(written) < -CLOCK_SLACK_SECONDS:  # the clock has gone back, so its true age is not known
                    continue
                state = msgspec.json.decode(text, type=State)
                request = Request(msgspec.structs.replace(state, held=state.held or seq - 1))
                could_run = state.status != "rejected" and not request.is_expired
                if table == "journal" or not could_run or is_whole_since(self._store, seq):
                    self.add(request)

    def add(self, request: Request) -> None:
        self.put(request, request.state)
        loop = asyncio.get_running_loop()
        loop.call_later(max(request.seconds_left, 0), self._lapse, request.state.id)
        loop.call_later(max(request.seconds_left + REMEMBERED_SECONDS, 0), self._forget, request.state.id)

    def put(self, request: Request, state: State) -> None:
        request.state = state
        if state.status in ("pending", "approved", "rejected"):
            self._by_id[state.id] = request
            self.by_binding[state.binding] = request
        else:
            self._forget(state.id)
        if state.status == "pending" and not request.is_expired:
            self._pending[state.id] = request
        else:
            self._settle(request)

    def find(self, given: str) -> Request | None:
        """By id, or by the start of a live one. One that is over comes from the trail, to say what became of it."""
        given = given.strip().lower()
        if (request := self._by_id.get(given)) is not None:
            return request
        if len(given) < SHORTEST_PREFIX or not (given.isascii() and given.isprintable()):
            return None
        if (record := self._store.state(subject_of(given))) is not None and record.entry.detail:
            state = msgspec.convert(record.entry.detail["approval"], State)
            over = Request(msgspec.structs.replace(state, held=state.held or record.entry.seq - 1))
            if state.status in ("pending", "approved") and not over.is_expired:  # `load` did not trust it
                over.state = msgspec.structs.replace(over.state, status="void")
            return over
        matching = [request for approval_id, request in self._by_id.items() if approval_id.startswith(given)]
        return matching[0] if len(matching) == 1 else None

    def _lapse(self, approval_id: str) -> None:
        if (request := self._by_id.get(approval_id)) is not None:
            request.has_lapsed = True
            self._settle(request)

    def _settle(self, request: Request) -> None:
        self._pending.pop(request.state.id, None)
        request.sight = None
        if not request.settled.done():
            request.settled.set_result(None)

    def _forget(self, approval_id: str) -> None:
        request = self._by_id.pop(approval_id, None)
        if request is not None and self.by_binding.get(request.state.binding) is request:
            del self.by_binding[request.state.binding]
