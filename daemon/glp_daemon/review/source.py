"""What a review reads from the trail."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from glp_daemon.journal.gaps import gaps_of, live_state
from glp_daemon.journal.trail import Trail
from glp_daemon.review.ahead import dated_ahead
from glp_schema.chain import decode_entry
from glp_schema.control.reconcile import Finding
from glp_schema.control.review import Note, SignOff
from glp_schema.entry import Entry
from glp_schema.segments import DISPOSAL_SUBJECT, Disposal

T = TypeVar("T", Note, SignOff)

# Each is followed by the end of the period that it is about, so that those of a period are one range of the index.
NOTE_SUBJECT = "review-note/"
SIGN_OFF_SUBJECT = "review-signed/"
RECONCILED_SUBJECT = "finding:"
# Only by these words does the trail tell such a call from one that was cancelled after it was sent.
_CANCELLED_UNSENT = (
    "The host cancelled the call before it was sent.",
    "The caller went away before the request was sent.",
)


class Item(msgspec.Struct, gc=False):
    """A call with its outcome, or an event."""

    seq: int
    kind: str
    timestamp: str
    utc_offset: str
    principal_id: str
    principal_name: str
    server: str | None
    method: str
    tool: str | None
    record_class: str
    status: str
    late_status: str | None
    reason: str | None
    rule: str | None
    error: str | None
    subject: str | None
    outcome: int | None  # the entry that ended it; in a period's rows, its late answer if it has one
    arguments: str | None  # of a write only, and only if they are stored
    detail: str | None  # JSON; of a call that was not forwarded, or an event
    placed_at: str  # decides its period: its timestamp, unless the clock was ahead

    @property
    def facts(self) -> dict[str, Any]:
        return msgspec.json.decode(self.detail or "{}", type=dict[str, Any])

    @property
    def is_call(self) -> bool:
        return self.kind != "event"

    @property
    def is_work(self) -> bool:
        """A call that was meant for an upstream, unlike a command or a look at the trail."""
        return self.kind == "request" or (self.kind == "local" and self.server is not None)

    @property
    def has_failed(self) -> bool:
        """A task that was reported as completed may yet give an error as its result."""
        return self.status == "failed" or (self.status, self.late_status) == ("ok", "failed")

    @property
    def was_not_sent(self) -> bool:
        return self.status == "cancelled" and self.error in _CANCELLED_UNSENT

    @property
    def is_in_doubt(self) -> bool:
        """Whether nobody can tell from the trail what it did."""
        if self.status == "cancelled":
            return self.kind == "request" and self.is_write and not self.was_not_sent
        return self.kind == "request" and self.status in ("unknown", "in_flight")

    @property
    def is_automatic(self) -> bool:
        """The daemon's own read of an old or new value. It has the class of the write that it serves."""
        return (self.rule or "").startswith("old_values:")

    @property
    def is_write(self) -> bool:
        return self.record_class == "gxp_data" and self.is_work and not self.is_automatic


_SPECIAL = {
    "principal_id": "coalesce(principal_id, '')",
    "principal_name": "coalesce(principal_name, '')",
    "method": "coalesce(method, '')",
    "arguments": "iif(kind = 'request' AND record_class = 'gxp_data'"
    " AND EXISTS (SELECT 1 FROM main.bodies WHERE seq = activity.seq), arguments, NULL)",
    "placed_at": "timestamp",
    "subject": "iif(kind = 'event', (SELECT subject FROM journal WHERE seq = activity.seq), NULL)",
    "detail": "iif(kind = 'request', NULL, (SELECT entry -> '$.detail' FROM journal WHERE seq = activity.seq))",
}
_ITEMS = f"SELECT {', '.join(_SPECIAL.get(name, name) for name in Item.__struct_fields__)} FROM activity"
_DATED = "FROM journal INDEXED BY journal_by_time WHERE request IS NULL AND timestamp BETWEEN ? AND ?"


class JournalSource:
    def __init__(self, trail: Trail) -> None:
        self._trail = trail

    def items(self, since: str, until: str) -> Iterator[Item]:
        """The period's rows in the order of the chain, without imported ones."""
        ahead = dated_ahead(self._trail, since, until)
        seqs = f"SELECT seq {_DATED} UNION ALL SELECT value FROM json_each(?)"
        query = f"{_ITEMS} WHERE seq IN ({seqs}) AND imported IS NULL ORDER BY seq"
        for row in self._trail.rows(query, (since, until, str([*ahead]))):
            item = Item(*row)
            item.placed_at = ahead.get(item.seq, item.timestamp)
            if item.late_status:
                item.outcome = max((seq for _, seq in self._answers(item.seq, item.seq, item.seq)), default=None)
            yield item

    def item(self, seq: int) -> Item | None:
        """The row that entry `seq` belongs to."""
        first = self._at(seq, "SELECT coalesce(request, seq) FROM journal WHERE seq = ?")
        row = first and self._at(first[0], f"{_ITEMS} WHERE seq = ? AND imported IS NULL")
        return Item(*row) if row else None

    def time_of(self, seq: int) -> str | None:
        row = self._at(seq, "SELECT entry ->> '$.timestamp' FROM journal WHERE seq = ?")
        return row[0] if row else None

    def first_time(self) -> str | None:
        query = "SELECT timestamp FROM journal WHERE request IS NULL AND kind <> 'imported' ORDER BY timestamp LIMIT 1"
        return min((time for (time,) in self._trail.rows(query)), default=None)

    def first_after(self, time: str) -> int | None:
        """The row with the earliest date that is later."""
        query = f"SELECT timestamp, seq {_DATED} AND kind <> 'imported' ORDER BY timestamp, seq LIMIT 1"
        return min(self._trail.rows(query, (f"{time}~", "~")), default=("", None))[1]

    def last_seq(self) -> int:
        return self._trail.segments[-1].last

    def has_grown(self, since: str, until: str, after: int) -> bool:
        """Whether a row later than entry `after` is dated within the period, as when the clock was set back."""
        query = f"SELECT 1 {_DATED} AND seq > ? AND kind <> 'imported' LIMIT 1"
        return any(list(each.rows(query, (since, until, after))) for each in self._trail.segments if each.last > after)

    def has_ended_badly(self, since: str, until: str, after: int) -> bool:
        """Whether an outcome or a late answer after entry `after` has made or changed a finding of the period."""
        span = f"SELECT min(seq), max(seq) {_DATED} AND seq <= ?"
        for first, last in list(self._trail.rows(span, (since, until, after))):
            for seq, _ in self._answers(first, last, after) if first else ():
                call = self.item(seq)
                is_finding = call and (call.is_in_doubt or (call.is_write and call.has_failed))
                if call and is_finding and since <= call.timestamp <= until:
                    return True
        return False

    def notes(self, since: str) -> list[Note]:
        """Those on periods that end at `since` or later, oldest first."""
        return self._kept(NOTE_SUBJECT, since, Note)

    def sign_offs(self, since: str) -> list[SignOff]:
        return self._kept(SIGN_OFF_SUBJECT, since, SignOff)

    def reconciliation(self, seq: int) -> Finding | None:
        """What a person has found out about a call whose outcome is unknown."""
        query = "SELECT entry -> '$.detail' FROM state WHERE subject = ?"
        rows = list(self._trail.segments[-1].rows(query, (f"{RECONCILED_SUBJECT}{seq}",)))
        return msgspec.json.decode(rows[0][0], type=Finding) if rows else None

    def gaps(self) -> list[str]:
        return list(gaps_of(self._trail))

    def missing_segment(self, since: str, until: str) -> int | None:
        """One that may hold rows of the period, and whose file is gone with no disposal or break on record."""
        live, disposal = self._trail.segments[-1], live_state(self._trail, DISPOSAL_SUBJECT, Disposal)
        broken = {each.segment for each in live.start.broken} if live.start else set()
        reached, began = disposal.segment if disposal else 0, ""
        for segment in self._trail.segments:
            missing = set(range(reached + 1, segment.number)) - broken
            if missing and began <= until and since < (self.time_of(segment.first) or "~"):
                return min(missing)
            reached, began = max(reached, segment.number), self.time_of(segment.last) or began
        return None

    def _answers(self, first: int, last: int, after: int) -> list[tuple[int, int]]:
        """Each call from `first` to `last` with each of its outcomes and late answers that follow entry `after`."""
        query = "SELECT request, seq FROM journal INDEXED BY journal_by_request"
        query += " WHERE request BETWEEN ? AND ? AND seq > ?"
        segments = (each for each in self._trail.segments if each.last > after)
        return [row for each in segments for row in each.rows(query, (first, last, after))]

    def _at(self, seq: int, query: str) -> Any:
        segment = self._trail.holding(seq)
        return next(iter(list(segment.rows(query, (seq,)))), None) if segment else None

    def _kept(self, prefix: str, since: str, kind: type[T]) -> list[T]:
        query = "SELECT entry FROM state WHERE subject >= ? AND subject < ? ORDER BY seq"
        rows = self._trail.segments[-1].rows(query, (prefix + since, f"{prefix}~"))
        return [stated_in(decode_entry(text), kind) for (text,) in rows if self._trail.may_see(text)]


def stated_in(entry: Entry, kind: type[T]) -> T:
    """A note or a sign-off. Who made it, when and with what comment is what its entry says."""
    assert entry.principal is not None
    own = {"seq": entry.seq, "timestamp": entry.timestamp, "utc_offset": entry.utc_offset, "comment": entry.reason}
    own |= {"principal_id": entry.principal.id, "principal_name": entry.principal.name}
    return msgspec.convert(own | (entry.detail or {}), kind)
