"""Review by exception: findings, the reviewer's notes, and signed periods."""

from typing import Annotated, Literal

import msgspec

from glp_schema.control.base import Method, Ordinal, Params, SignedParams, about

MAX_FINDINGS = 5000
MAX_GROUPS_A_NOTE = 500

# Gravest first, which is how a review lists them.
FindingKind = Literal[
    "trail_fault",
    "unknown_outcome",
    "failed_write",
    "repeated_write",
    "refusal",
    "failed_login",
    "policy_change",
    "people_change",
    "tool_change",
    "config_change",
    "record_change",
    "clock_step",
    "downtime",
    "overdue_anchor",
    "alert",
    "thin_reason",
    "out_of_hours",
    "picked",  # no rule found it, but a reviewer has made a note on it
]
State = Literal["open", "flagged", "closed"]
Action = Literal["flag", "comment", "close"]
# `partly`: signed by somebody who made calls in it. `reopened`: entries came in after it was signed.
Coverage = Literal["unreviewed", "partly", "reopened", "signed"]


class PeriodParams(Params, kw_only=True):
    since: Annotated[str | None, about("first day or time; else where the unreviewed time begins")] = None
    until: Annotated[str | None, about("last day or time; a day counts whole; else now")] = None


class ReviewParams(PeriodParams, kw_only=True):
    group: Annotated[str | None, about("list only the group with this id")] = None
    findings: Annotated[int, msgspec.Meta(ge=0, le=MAX_FINDINGS, description="findings listed for each group")] = 3
    after: Annotated[int, msgspec.Meta(ge=0, lt=2**53, description="list findings after this entry")] = 0
    stream: Annotated[bool, about("list none, and send all as progress: JSON text of [group, finding] pairs")] = False


class Phrase(msgspec.Struct, gc=False):
    """One of the review's own sentences, in no language yet."""

    key: str
    values: dict[str, str] = {}


class Finding(msgspec.Struct, gc=False):
    seq: int
    timestamp: str
    utc_offset: str
    principal_id: str
    principal_name: str
    what: str  # the tool, or else the method
    text: str  # `phrases` in English
    phrases: list[Phrase]
    recorded: str | None  # the message that stands on the trail, word for word
    reason: str | None
    state: State = "open"


class Note(msgspec.Struct, kw_only=True):
    """It covers the findings of `groups` between `since` and `until` as of entry `as_of`, or else the row `call`."""

    action: Action
    comment: str
    groups: list[str] = []
    call: int | None = None
    since: str
    until: str
    as_of: int
    seq: int = 0
    timestamp: str = ""
    utc_offset: str = ""
    principal_id: str = ""
    principal_name: str = ""


class Group(msgspec.Struct, kw_only=True):
    """Like findings. Its id is the same in every period."""

    id: str
    kind: FindingKind
    title: str
    facts: dict[str, str]  # what the title is made of, for saying it in another language
    state: State = "closed"  # open if any finding is, else flagged if any is
    count: int = 0
    open: int = 0
    flagged: int = 0
    own_open: int = 0  # open findings that the caller may not close, being their own
    first: str
    last: str
    findings: list[Finding] = []
    notes: list[Note] = []


class SignOff(msgspec.Struct, kw_only=True):
    """`seq` is the signed entry, whose body is the review as it stood. `signature` is the entry of the signature."""

    since: str
    until: str
    as_of: int
    calls: int
    findings: int
    flagged: int
    own_left_out: int  # the signer's own calls and changes, for which a second reviewer must sign
    meaning: str
    seq: int
    signature: int
    comment: str | None = None
    timestamp: str = ""
    utc_offset: str = ""
    principal_id: str = ""
    principal_name: str = ""


class Period(msgspec.Struct):
    since: str
    until: str
    state: Coverage
    sign_offs: list[SignOff]


class Review(msgspec.Struct, kw_only=True):
    """`since` and `until` are exact, and can be passed back as they are. So can `as_of`, the last entry seen."""

    since: str
    until: str
    as_of: int
    calls: int = 0
    writes: int = 0
    calls_by_person: dict[str, int] = {}
    own: int = 0  # the caller's own calls and changes
    findings: int = 0
    open: int = 0
    flagged: int = 0
    groups: list[Group] = []
    periods: list[Period] = []  # how this time is covered by signatures
    rules: dict[str, str] = {}  # the `[review]` settings that were applied
    gaps: list[str] = []  # parts of the trail that could not be read


class NoteParams(PeriodParams, kw_only=True):
    """Name `groups` and the period, or else one `call`: any row of the trail, whether it is a finding or not."""

    action: Action
    comment: str
    groups: Annotated[list[str], msgspec.Meta(max_length=MAX_GROUPS_A_NOTE)] = []
    call: Ordinal | None = None
    as_of: Ordinal | None = None  # of the review that was looked at, so that nothing unseen is closed


class CallParams(Params, kw_only=True):
    seq: Ordinal


class SignParams(SignedParams, kw_only=True):
    since: str | None = None
    until: str | None = None
    comment: str | None = None


class ActivityParams(Params, kw_only=True):
    since: Annotated[str | None, about("first day; else 13 days before the last")] = None
    until: Annotated[str | None, about("last day; else today")] = None
    by: Literal["day", "hour"] = "day"


class Bar(msgspec.Struct):
    """The calls of one local day (2027-01-31) or hour (2027-01-31T08). Either form serves as `since` and `until`."""

    start: str
    calls: int = 0
    writes: int = 0
    by_status: dict[str, int] = {}


REVIEW = Method("review", ReviewParams, Review)
NOTE = Method("review.note", NoteParams, Note)
CALL_NOTES = Method("review.notes", CallParams, list[Note])
SIGN_PERIOD = Method("review.sign", SignParams, SignOff)
PERIODS = Method("review.periods", Params, list[Period])
ACTIVITY = Method("activity", ActivityParams, list[Bar])
