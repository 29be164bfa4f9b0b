"""Reading the trail's own entries on checkpoints, keys and anchors."""

from collections.abc import Iterator
from typing import Generic, TypeVar

import apsw
import msgspec

from glp_schema.chain import MAX_SAFE_INTEGER
from glp_schema.notes import BadEvidence, VerifierKey
from glp_schema.sealing import CHECKPOINT_SUBJECT, KEYS_SUBJECT, KeyRecord, Keys, Signed
from glp_schema.shapes import UNDECODABLE

T = TypeVar("T")

_FIRST_WORK = (
    "SELECT seq FROM journal WHERE seq > ? AND seq <= ?"
    " AND coalesce(subject <> 'checkpoint' AND subject NOT GLOB 'anchor/*', 1) LIMIT 1"
)


class _Holder(msgspec.Struct, Generic[T]):
    detail: T


def detail_of(seq: int, entry: bytes, kind: type[T]) -> T:
    try:
        holder: _Holder[T] = msgspec.json.decode(entry, type=_Holder[kind])  # type: ignore[valid-type]
    except UNDECODABLE as error:
        raise BadEvidence(f"What entry {seq} records cannot be read: {error}.") from None
    return holder.detail


def details(database: apsw.Connection, subject: str, kind: type[T]) -> Iterator[tuple[int, T]]:
    """Each entry of this file on `subject`, oldest first."""
    rows = database.execute("SELECT seq, CAST(entry AS BLOB) FROM journal WHERE subject = ? ORDER BY seq", (subject,))
    return ((seq, detail_of(seq, entry, kind)) for seq, entry in rows)


def last_detail(database: apsw.Connection, subject: str, kind: type[T]) -> T | None:
    """The state of `subject`, which may have been carried over from an earlier segment."""
    for table in ("journal", "carried"):
        if database.table_exists("main", table):
            last = f"SELECT seq, CAST(entry AS BLOB) FROM {table} WHERE subject = ? ORDER BY seq DESC LIMIT 1"
            for seq, entry in list(database.execute(last, (subject,))):
                return detail_of(seq, entry, kind)
    return None


def first_work(database: apsw.Connection, after: int, up_to: int = MAX_SAFE_INTEGER) -> int | None:
    """The first entry that does not only record signing or anchoring. Those alone never call for another checkpoint."""
    seq: int | None = database.execute(_FIRST_WORK, (after, up_to)).get
    return seq


def key_records(database: apsw.Connection) -> tuple[KeyRecord, ...]:
    state = last_detail(database, KEYS_SUBJECT, Keys)
    return state.keys if state else ()


def verifier_keys(records: tuple[KeyRecord, ...]) -> list[VerifierKey]:
    return [VerifierKey.parse(record.key) for record in records]


def checkpoint_at_or_after(database: apsw.Connection, size: int) -> tuple[int, Signed] | None:
    """This file's first checkpoint that covers `size` entries. Its entry comes after them, which bounds the search."""
    first = (
        "SELECT seq, CAST(entry AS BLOB) FROM journal WHERE subject = ?1 AND seq > ?2"
        " AND entry ->> '$.detail.tree.size' >= ?2 ORDER BY seq LIMIT 1"
    )
    for seq, entry in list(database.execute(first, (CHECKPOINT_SUBJECT, size))):
        return seq, detail_of(seq, entry, Signed)
    return None
