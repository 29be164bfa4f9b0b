"""The one writer. Entries handed in during one turn of the event loop share one durable commit.

When a commit fails the journal stops: only outcomes of calls already sent are still tried, on the
reserve of disk. It resumes by itself, with an entry that describes the gap.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import apsw
import msgspec
import structlog

from glp_daemon.awake import Awake
from glp_daemon.journal.clock import now_and_offset
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.store import Store
from glp_schema.chain import encode_entry, entry_hash
from glp_schema.entry import FORMAT_VERSION, Entry, RecordClass, system_event
from glp_schema.errors import GlpError

RETRY_SECONDS = 0.5
# A group is written once this many turns of the event loop, some microseconds each, have added nothing to it.
QUIET_TURNS = 4
MOST_GATHERING_TURNS = 24

log = structlog.get_logger()


class JournalUnavailable(GlpError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The audit journal cannot be written ({cause}).", "Tell the lab's IT person, then try again.")


class StoredBody(msgspec.Struct, gc=False):
    salt: bytes
    content: bytes


@dataclass
class Gap:
    """A time during which the journal could not be written."""

    since: str
    cause: str
    turned_away: int = 0


_Waiting = tuple[Entry, StoredBody | None, "asyncio.Future[int] | None"]


class Journal:
    def __init__(self, folder: StateFolder) -> None:
        self.folder = folder
        self.store = Store(folder.journal)
        self.gap: Gap | None = None
        self.on_segment: list[Callable[[], None]] = []  # called once a new segment is the live one
        self.meter: Callable[[list[Entry], float], None] | None = None  # gets each commit's entries and seconds
        self.open_requests: dict[int, RecordClass] = {e.seq: e.record_class for e in self.store.open_requests()}
        self._loop = asyncio.get_running_loop()
        self._awake = Awake(self._loop)
        self._waiting: list[_Waiting] = []
        self._lost_outcomes: list[int] = []
        self._retry: asyncio.TimerHandle | None = None
        folder.keep_reserve()

    def append(self, entry: Entry, body: StoredBody | None = None) -> "asyncio.Future[int]":
        """Resolves to the entry's `seq` once it is on disk, or raises `JournalUnavailable`."""
        written: asyncio.Future[int] = self._loop.create_future()
        self._enqueue((entry, body, written))
        return written

    def note(self, entry: Entry, body: StoredBody | None = None) -> None:
        """Appends an entry that nothing waits for. If it cannot be written, the gap counts it."""
        self._enqueue((entry, body, None))

    def give_up(self, request: int, cause: str) -> Entry:
        """The outcome of a call whose answer will never be on the trail."""
        record_class = self.open_requests[request]
        return Entry(kind="outcome", record_class=record_class, request=request, status="unknown", error=cause)

    def flush(self) -> None:
        batch, self._waiting = self._waiting, []
        if self.gap is None:
            if not batch or self._commit(batch):
                return
            self.folder.release_reserve()
            self._retry = self._loop.call_later(RETRY_SECONDS, self._keep_trying)
        elif self._resume():
            self._waiting = batch + self._waiting
            self.flush()
            return
        self._save_outcomes(batch)

    def close(self) -> None:
        self.flush()
        if self._retry:
            self._retry.cancel()
        self.store.close()

    def _enqueue(self, waiting: _Waiting) -> None:
        if not self._waiting:
            self._loop.call_soon(self._flush_waiting)
        self._waiting.append(waiting)

    def _flush_waiting(self, turn: int = 0, seen: int = 0, last_growth: int = 0) -> None:
        """A lone entry is written at once. Among several callers, more are on their way and can share the sync."""
        count = len(self._waiting)
        last_growth = turn if count > seen else last_growth
        if count > 1 and turn - last_growth < QUIET_TURNS and turn < MOST_GATHERING_TURNS:
            self._loop.call_soon(self._flush_waiting, turn + 1, count, last_growth)
        elif count:
            self.flush()

    def _commit(self, batch: list[_Waiting]) -> bool:
        started = time.perf_counter()
        now, utc_offset = now_and_offset()
        seq, last_hash = self.store.tip.seq, self.store.tip.entry_hash
        open_from = next(iter(self.open_requests), seq + 1)
        entries, bodies = [], []
        for entry, body, _ in batch:
            seq += 1
            entry.format, entry.seq, entry.prev_hash = FORMAT_VERSION, seq, last_hash
            entry.timestamp, entry.utc_offset, entry.open_from = now, utc_offset, open_from
            encoded = encode_entry(entry)
            last_hash = entry_hash(encoded)
            entries.append((seq, encoded, last_hash))
            if body is not None:
                bodies.append((seq, body.salt, body.content))
        try:
            self.store.append(entries, bodies)
        except (apsw.Error, OSError) as error:
            if self.gap is None:
                self.gap = Gap(now, str(error))
                log.error("journal cannot be written; nothing is forwarded", cause=str(error))
            return False
        if self.meter is not None:
            self.meter([entry for entry, _, _ in batch], time.perf_counter() - started)
        self._announce(batch)
        return True

    def _announce(self, batch: list[_Waiting]) -> None:
        for entry, _, written in batch:
            if entry.kind == "request":
                self.open_requests[entry.seq] = entry.record_class
            elif entry.kind == "outcome":
                self.open_requests.pop(entry.request or 0, None)
            if written is not None and not written.done():
                written.set_result(entry.seq)
        if len(batch) == 1:  # a lone caller, whose server or host speaks next; under load the cores are needed
            self._awake.for_a_moment()

    def _save_outcomes(self, batch: list[_Waiting]) -> None:
        """Each outcome is tried alone, so that a large one cannot take the small ones down with it."""
        assert self.gap is not None
        for waiting in batch:
            entry, _, written = waiting
            if entry.request is not None and self._commit([waiting]):
                continue
            if entry.kind == "outcome" and entry.request is not None:
                self._lost_outcomes.append(entry.request)
            else:
                self.gap.turned_away += 1
            if written is not None and not written.done():
                written.set_exception(JournalUnavailable(self.gap.cause))

    def _resume(self) -> bool:
        assert self.gap is not None
        self.store.empty_wal()  # gives back the space that a failed commit took
        try:
            self.folder.keep_reserve()
        except OSError:
            return False
        detail = {"since": self.gap.since, "turned_away": self.gap.turned_away}
        entries = [system_event("journal/gap", status="failed", error=self.gap.cause, detail=detail)]
        entries += [self.give_up(seq, "The outcome could not be written.") for seq in self._lost_outcomes]
        if not self._commit([(entry, None, None) for entry in entries]):
            self.folder.release_reserve()
            return False
        self.gap, self._lost_outcomes = None, []
        if self._retry:
            self._retry.cancel()
        log.info("journal resumed", **detail)
        return True

    def _keep_trying(self) -> None:
        if self.gap is not None and not self._resume():
            self._retry = self._loop.call_later(RETRY_SECONDS, self._keep_trying)
