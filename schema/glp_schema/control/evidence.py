"""The evidence register: controls, evidence and findings."""

from datetime import date
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec

from glp_schema.control.base import Method, Params, about
from glp_schema.labels import Classification, full_name, name_key

T = TypeVar("T")

MAX_IMPORT_ROWS = 500_000
MAX_IMPORT_BYTES = 128 * 1024 * 1024
MAX_PIECE_LENGTH = 1024 * 1024
MAX_NAME_LENGTH = 200
MAX_TEXT_LENGTH = 10_000
MASKED = "[masked]"

Table = Literal["controls", "evidence", "findings"]
FindingStatus = Literal["open", "in_progress", "remediated", "accepted", "closed"]
Severity = Literal["critical", "high", "medium", "low", "info"]
Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH, pattern=r"\A[^\s\x00]([^\x00\n]*[^\s\x00])?\Z")]
Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT_LENGTH, pattern=r"\A[^\x00]*\Z")]
Sha256 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Unset = msgspec.UnsetType


class Given(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    """A row to be written. A field that is left out keeps its value."""

    row: int = 0  # of the sheet, for messages
    classification: Classification = "RESTRICTED"


class GivenControl(Given, kw_only=True):
    control_id: Name
    framework: Name
    title: Text | Unset | None = msgspec.UNSET
    owner: Name | Unset | None = msgspec.UNSET
    business_unit: Name


class GivenEvidence(Given, kw_only=True):
    evidence_id: Name
    control_id: Name
    kind: Name
    collected_at: date
    valid_until: date | Unset | None = msgspec.UNSET
    notes: Text | Unset | None = msgspec.UNSET
    sha256: Sha256 | Unset | None = msgspec.UNSET


class GivenFinding(Given, kw_only=True):
    finding_id: Name
    control_id: Name
    status: FindingStatus
    severity: Severity
    detail: Text | Unset | None = msgspec.UNSET


GIVEN: dict[Table, type[Given]] = {"controls": GivenControl, "evidence": GivenEvidence, "findings": GivenFinding}


class Control(msgspec.Struct, gc=False):
    control_id: str
    framework: str
    title: str | None
    owner: str | None
    business_unit: str
    classification: Classification

    @property
    def full_name(self) -> str:
        return full_name(self.control_id, name_key(self.business_unit), self.classification)


class Gap(Control):
    last_valid_until: str | None  # of the visible evidence that had run out by then


class Evidence(msgspec.Struct, gc=False):
    evidence_id: str
    control_id: str
    kind: str
    collected_at: str
    valid_until: str | None
    classification: Classification
    notes: str | None
    sha256: str | None
    business_unit: str
    control: str  # its full name, since two controls can have one id
    entries: list[int]  # on the trail, for evidence that collected itself


class Finding(msgspec.Struct, gc=False):
    finding_id: str
    control_id: str
    status: FindingStatus
    severity: Severity
    classification: Classification
    detail: str | None
    business_unit: str
    control: str  # its full name


class Access(msgspec.Struct):
    seq: int
    timestamp: str
    utc_offset: str
    principal_id: str
    tool: str
    arguments: dict[str, Any] | None
    decision: Literal["allowed", "refused", "failed"]
    rows: int


class Rows(msgspec.Struct, Generic[T]):
    rows: list[T]
    count: int
    truncated: bool  # more match
    next_cursor: str | None  # gives them, but for the access log, which takes a higher limit


class Gaps(Rows[Gap]):
    as_of: str


class FrameworkCoverage(msgspec.Struct):
    framework: str
    controls: int
    covered: int
    gaps: int
    percent: float


class Coverage(msgspec.Struct):
    as_of: str
    controls: int
    covered: int
    gaps: int
    frameworks: list[FrameworkCoverage]


class Caller(msgspec.Struct):
    id: str
    name: str
    role: str
    scopes: list[str]
    clearance: Classification
    business_units: list[str]


Framework = Annotated[str | None, about("name of a framework, such as SOC 2")]
Cursor = Annotated[str | None, about("`next_cursor` of the page before, to go on with the same filters")]


class ControlsParams(Params, kw_only=True):
    framework: Framework = None
    business_unit: Annotated[str | None, about("name of a business unit")] = None
    cursor: Cursor = None


class ControlParams(Params, kw_only=True):
    control_id: Annotated[str, about("id of the control, such as CC6.2")]


class EvidenceParams(Params, kw_only=True):
    control_id: Annotated[str | None, about("id of a control")] = None
    kind: Annotated[str | None, about("kind of evidence, such as signed_review")] = None
    cursor: Cursor = None


class CoverageParams(Params, kw_only=True):
    framework: Framework = None
    as_of: Annotated[str | None, about("day on which evidence must be valid, such as 2027-01-31; default today")] = None


class GapsParams(CoverageParams, kw_only=True):
    cursor: Cursor = None


class FindingsParams(Params, kw_only=True):
    status: Annotated[str | None, about("open, in_progress, remediated, accepted or closed")] = None
    severity: Annotated[str | None, about("critical, high, medium, low or info")] = None
    cursor: Cursor = None


class AccessLogParams(Params, kw_only=True):
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000, description="how many of the newest queries")] = 50


class PieceParams(Params, kw_only=True):
    table: Table
    rows: Annotated[str, msgspec.Meta(max_length=MAX_PIECE_LENGTH)]  # a JSON array of the table's `Given` rows


class WriteParams(PieceParams, kw_only=True):
    """Writes `rows` together with the pieces that this connection has sent before."""

    reason: str
    pieces: int = 0
    existing: Literal["update", "keep", "refuse"] = "update"
    dry_run: bool = False


class RowParams(Params, kw_only=True):
    id: Name
    reason: str


class RemoveParams(RowParams, kw_only=True):
    table: Table


class Written(msgspec.Struct):
    table: Table
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    removed: int = 0
    moved: int = 0  # of the changed rows, those that are now in another unit
    text_kept: int = 0  # rows whose notes or detail the writer may not read, and so cannot replace
    dry_run: bool = False
    elsewhere: int = 0  # of the controls that were kept as they are, those in another unit than the one given


class QualificationParams(Params, kw_only=True):
    passed: bool
    report_sha256: Sha256
    checks: Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
    version: Name


WHOAMI = Method("whoami", Params, Caller)
LIST_CONTROLS = Method("list_controls", ControlsParams, Rows[Control])
GET_CONTROL: Method[ControlParams, Control | None] = Method("get_control", ControlParams, Control | None)  # type: ignore[arg-type]
LIST_EVIDENCE = Method("list_evidence", EvidenceParams, Rows[Evidence])
GET_COVERAGE = Method("get_control_coverage", CoverageParams, Coverage)
GET_GAPS = Method("get_evidence_gaps", GapsParams, Gaps)
LIST_FINDINGS = Method("list_findings", FindingsParams, Rows[Finding])
GET_ACCESS_LOG = Method("get_access_log", AccessLogParams, Rows[Access])
SEND_ROWS = Method("evidence.piece", PieceParams, int)
WRITE_ROWS = Method("evidence.write", WriteParams, Written)
CLOSE_FINDING = Method("evidence.close_finding", RowParams, Written)
REMOVE_ROW = Method("evidence.remove", RemoveParams, Written)
RECORD_QUALIFICATION = Method("qualification.record", QualificationParams, int)
