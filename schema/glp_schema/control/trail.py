"""Reading and verifying the trail."""

from typing import Annotated, Any, Literal

import msgspec

from glp_schema.chain import Head
from glp_schema.control.base import Count, Method, Params, about
from glp_schema.entry import CallStatus, RecordClass

MAX_PAGE_ROWS = 5000


class Filters(Params, kw_only=True):
    tool: Annotated[str | None, about("full name of a tool, prompt or resource, or a glob such as fs__*")] = None
    principal_id: Annotated[str | None, about("id of the person")] = None
    server: Annotated[str | None, about("name of the upstream")] = None
    method: Annotated[str | None, about("method, such as tools/call or daemon/start")] = None
    status: Annotated[CallStatus | None, about("how the call ended")] = None
    record_class: Annotated[RecordClass | None, about("class of the record")] = None
    study: Annotated[str | None, about("id of the study")] = None
    text: Annotated[str | None, about("words to find in reasons, errors, and stored arguments and results")] = None
    since: Annotated[str | None, about("first day or time, such as 2027-01-31 or 2027-01-31T08:00+01:00")] = None
    until: Annotated[str | None, about("last day or time; a day counts whole")] = None
    events: Annotated[bool, about("also list handshakes, lists, commands and the daemon's own entries")] = False


class SearchParams(Filters, kw_only=True):
    order: Annotated[Literal["oldest", "newest"], about("which rows come first")] = "oldest"
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE_ROWS, description="rows on a page")] = 100
    cursor: Annotated[str | None, about("`next_cursor` of the page before")] = None


class Row(msgspec.Struct):
    """A call with its outcome, or an event."""

    seq: int
    timestamp: str
    utc_offset: str
    principal_id: str
    principal_name: str
    role: str
    client: str | None
    server: str | None
    method: str | None
    tool: str | None
    record_class: RecordClass
    status: CallStatus
    late_status: str | None
    reason: str | None
    rule: str | None
    error: str | None
    duration_ms: float | None
    imported: int | None  # set on a record of another program's trail: the entry that tells of its import
    study: str | None


class Page(msgspec.Struct, omit_defaults=True):
    entries: list[Row]
    count: int
    next_cursor: str | None
    gaps: list[str] = []  # what is broken, lost or disposed of, so that rows may be missing or wrong


class ShowParams(Params, kw_only=True):
    seq: Count


class ShownEntry(msgspec.Struct):
    entry: dict[str, Any]
    entry_hash: str


class Shown(Row):
    """One row with its payloads, as JSON text, and every entry that belongs to it."""

    arguments: str | None
    result: str | None
    entries: list[ShownEntry]
    held: list[ShownEntry] = []  # those of the held call that it repeats, where decisions and signatures stand
    warnings: list[str] = []  # why these entries may not be as they were recorded


class TailParams(Params, kw_only=True):
    lines: Annotated[int, msgspec.Meta(ge=0, le=MAX_PAGE_ROWS)] = 10
    follow: bool = False
    events: bool = False


class VerifyParams(Params, kw_only=True):
    expect_head: Annotated[str | None, about("a head saved earlier, as SEQ:HASH, that the trail must hold")] = None
    keys: Annotated[list[str], about("verifier keys kept outside the lab PC")] = []
    checkpoints: Annotated[list[str], about("signed checkpoints saved earlier, which the trail must extend")] = []
    anchors: Annotated[bool, about("also compare the trail with the configured anchors")] = False


class Problem(msgspec.Struct):
    check: str
    message: str
    seq: int | None = None
    last_good_seq: int | None = None


class Assurance(msgspec.Struct):
    """Up to which entry the trail is vouched for by more than its own chain. 0 means not at all."""

    signed_to: int = 0
    key: str | None = None
    key_from_outside: bool = False
    saved_checkpoint_to: int = 0
    anchored_to: int = 0
    time_stamped_to: int = 0
    time_stamped_at: str | None = None
    proved: list[str] = []
    not_proved: list[str] = []


class Verdict(msgspec.Struct):
    ok: bool
    entries: int
    head: Head
    problems: list[Problem]
    notes: list[str] = []  # what the trail itself records as broken, lost or disposed of
    assurance: Assurance | None = None


class ProofVerdict(Verdict):
    """Of a proof file."""

    entry: dict[str, Any] | None = None


SEARCH = Method("search", SearchParams, Page)
SHOW = Method("show", ShowParams, Shown)
TAIL = Method("tail", TailParams, list[Row])
VERIFY = Method("verify", VerifyParams, Verdict)
