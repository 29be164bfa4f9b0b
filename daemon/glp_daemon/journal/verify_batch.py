"""Whether a run of entries passes steps 1 to 4 of `verify`, and each index finds them.

SQLite joins each column into one string, so that little is left to do entry by entry.
"""

from typing import Any, NamedTuple

import apsw
import msgspec

from glp_daemon.proof.digests import sha256_each, split
from glp_schema.chain import SALT_BYTES, body_hash
from glp_schema.merkle import HASH_BYTES, LEAF_PREFIX

MAX_JOINED_BYTES = 8 * 1024 * 1024
SHORT_BODY_BYTES = 1024
# A salt can hold any byte. These all differ, so two separators cannot overlap, and one too many shows in the count.
_SEPARATOR = bytes(range(0xF8, 0x100))
_DIGEST_OF_NOTHING = bytes.fromhex("e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855")

_ENTRIES = (
    "SELECT count(*), CAST(group_concat(entry, char(10)) AS BLOB), group_concat(entry_hash, ',') FROM journal"
    " WHERE seq BETWEEN ? AND ? AND typeof(entry) = 'text' AND typeof(entry_hash) = 'text'"
)
_IS_BODY = f"typeof(salt) = 'blob' AND length(salt) = {SALT_BYTES} AND typeof(content) = 'text'"
_SHORT_BODY_OR_NOTHING = f"iif({_IS_BODY} AND octet_length(content) <= {SHORT_BODY_BYTES}, salt || content, '')"
_BODIES = (
    f"SELECT json_group_array(seq), CAST(group_concat({_SHORT_BODY_OR_NOTHING}, x'{_SEPARATOR.hex()}') AS BLOB)"
    " FROM bodies WHERE seq BETWEEN ? AND ?"
)
_ONE_BODY = f"SELECT salt, CAST(content AS BLOB) FROM bodies WHERE seq = ? AND {_IS_BODY}"

# Each index of the table `journal`, and how a row is looked up in it.
_LOOKUPS = {
    "journal_by_time": "journal.timestamp = wanted.value AND journal.request IS NULL",
    "journal_by_principal": "journal.principal_id = wanted.value",
    "journal_by_tool": "journal.tool = wanted.value",
    "journal_by_request": "journal.request = wanted.value",
    "journal_by_parent": "journal.parent = wanted.value",
    "journal_by_subject": "journal.subject = wanted.value",
}
# It is tested again on the row found, since a doctored row can stand under one number and lead to another.
_IS_WANTED = "journal.seq = CAST(wanted.key AS INTEGER)"
_COUNT_FOUND = "SELECT " + " + ".join(
    f"(SELECT total({_IS_WANTED}) FROM json_each(CAST(:{index} AS TEXT)) AS wanted"
    f" CROSS JOIN journal INDEXED BY {index} ON {lookup} AND {_IS_WANTED})"
    for index, lookup in _LOOKUPS.items()
)


class Doubt(Exception):
    """Something is not as the daemon writes it. That need not be a fault."""


class Passed(NamedTuple):
    follows: str  # the hash that the first entry names
    last_hash: str
    leaves: list[bytes]
    bodiless: list[int]  # entries whose body is gone, which an erasure has to name
    index_rows: int


class _Body(msgspec.Struct, gc=False):
    sha256: str | None = None


class _Principal(msgspec.Struct, gc=False):
    id: str


class _Detail(msgspec.Struct, gc=False):
    imported: Any = None


class _Entry(msgspec.Struct, kw_only=True, gc=False):
    """The fields that link an entry and those that the indexes hold, in the order in which they are stored."""

    body: _Body = msgspec.field(default_factory=_Body)
    detail: _Detail | None = None
    parent: int | None = None
    prev_hash: str
    principal: _Principal | None = None
    request: int | None = None
    seq: int
    subject: str | None = None
    timestamp: str
    tool: str | None = None


_decode = msgspec.json.Decoder(_Entry).decode


def need(holds: bool) -> None:
    if not holds:
        raise Doubt


def check_batch(database: apsw.Connection, first: int, last: int) -> Passed:
    """Raises `Doubt`."""
    try:
        count, joined, stored_hashes = _joined(database, _ENTRIES, first, last)
        texts = split(joined, b"\n")
        # 1. Each number has its row.
        need(count == len(texts) == last - first + 1)
        # 2. Each entry has the hash stored beside it, and stands at its own number.
        need(_hex(sha256_each(texts)) == stored_hashes)
        entries = list(map(_decode, texts))
        need([each.seq for each in entries] == list(range(first, last + 1)))
        # 3. It names the hash of the entry before.
        last_hash = stored_hashes[-2 * HASH_BYTES :]
        need(",".join([each.prev_hash for each in entries[1:]] + [last_hash]) == stored_hashes)
        # 4. Each body is the one that its entry commits to.
        held, digests = _body_digests(database, first, last)
        committed = {each.seq: each.body.sha256 for each in entries if each.body.sha256 is not None}
        need([committed.pop(seq, None) for seq in held] == list(map(bytes.hex, digests)))
        # 7. Each index finds it.
        wanted = _index_rows(entries)
        rows = sum(map(len, wanted.values()))
        need(database.execute(_COUNT_FOUND, {name: msgspec.json.encode(wanted[name]) for name in wanted}).get == rows)
    except (apsw.Error, msgspec.DecodeError, UnicodeError, RecursionError):
        raise Doubt from None
    return Passed(entries[0].prev_hash, last_hash, sha256_each(texts, LEAF_PREFIX), list(committed), rows)


def _joined(database: apsw.Connection, query: str, first: int, last: int) -> Any:
    before = database.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_JOINED_BYTES)
    try:
        return database.execute(query, (first, last)).get
    finally:
        database.limit(apsw.SQLITE_LIMIT_LENGTH, before)


def _hex(digests: list[bytes]) -> str:
    return b"".join(digests).hex(",", HASH_BYTES)


def _body_digests(database: apsw.Connection, first: int, last: int) -> tuple[list[int], list[bytes]]:
    """The numbers of the bodies that are held, and the digest of each. Long ones are read one at a time."""
    numbers, joined = _joined(database, _BODIES, first, last)
    held, digests = msgspec.json.decode(numbers), sha256_each(split(joined, _SEPARATOR))
    need(len(held) == len(digests))
    if _DIGEST_OF_NOTHING in digests:
        pairs = zip(held, digests, strict=True)
        digests = [_long_body_digest(database, seq) if each == _DIGEST_OF_NOTHING else each for seq, each in pairs]
    return held, digests


def _long_body_digest(database: apsw.Connection, seq: int) -> bytes:
    row = database.execute(_ONE_BODY, (seq,)).get
    need(row is not None)
    return bytes.fromhex(body_hash(*row))


def _index_rows(entries: list[_Entry]) -> dict[str, dict[int, Any]]:
    """What each index must hold of these entries, as the migrations define it."""
    return {
        "journal_by_time": {e.seq: _time_of(e) if e.detail else e.timestamp for e in entries if e.request is None},
        "journal_by_principal": {e.seq: e.principal.id for e in entries if e.principal},
        "journal_by_tool": {e.seq: e.tool for e in entries if e.tool is not None},
        "journal_by_request": {e.seq: e.request for e in entries if e.request is not None},
        "journal_by_parent": {e.seq: e.parent for e in entries if e.parent is not None},
        "journal_by_subject": {e.seq: e.subject for e in entries if e.subject is not None},
    }


def _time_of(entry: _Entry) -> Any:
    imported = entry.detail and entry.detail.imported
    happened = imported.get("timestamp") if isinstance(imported, dict) else None
    return entry.timestamp if happened is None else happened
