"""The evidence register's tools, and the ways of writing to it. None of them takes SQL."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import apsw
import msgspec

from glp_daemon.access.roles import READ_SELF, RECORD_QUALIFICATION, WRITE_REGISTER, scopes_of
from glp_daemon.evidence.access_log import access_log
from glp_daemon.evidence.changes import Plan
from glp_daemon.evidence.collecting import QUALIFICATION_SUBJECT
from glp_daemon.evidence.part import Register
from glp_daemon.evidence.queries import Queries
from glp_daemon.operations.dispatcher import Context, operation, require_reason
from glp_schema.control import evidence as api
from glp_schema.control.base import Params
from glp_schema.control.evidence import Access, Caller, Control, Coverage, Evidence, Finding, Gaps, Rows, Written

T = TypeVar("T")


@operation(api.WHOAMI, scope=READ_SELF, tool="whoami")
async def whoami(context: Context, params: Params) -> Caller:
    """Say who you act for, with their scopes, clearance and business units. These bound every other answer."""
    actor = context.actor
    principal = context.daemon.config.principals.get(actor.id)
    scopes, units = sorted(scopes_of(actor.role, principal)), principal.business_units if principal else []
    context.detail["rows"] = 1
    return Caller(actor.id, actor.name, actor.role, scopes, context.boundary.held.classification, units)


@operation(api.LIST_CONTROLS, scope="controls:read", tool="list_controls")
async def list_controls(context: Context, params: api.ControlsParams) -> Rows[Control]:
    """List the controls of the evidence register that you may see. Filters are optional."""
    return await _ask(context, lambda queries: queries.controls(params))


@operation(api.GET_CONTROL, scope="controls:read", tool="get_control")
async def get_control(context: Context, params: api.ControlParams) -> Control | None:
    """Get one control. The answer is null if there is none of this id that you may see."""
    return await _ask(context, lambda queries: queries.control(params.control_id))


@operation(api.LIST_EVIDENCE, scope="evidence:read", tool="list_evidence")
async def list_evidence(context: Context, params: api.EvidenceParams) -> Rows[Evidence]:
    """List the evidence that you may see, by control and newest first. Filters are optional.
    Notes are masked below the clearance CONFIDENTIAL."""
    return await _ask(context, lambda queries: queries.evidence(params))


@operation(api.GET_COVERAGE, scope="coverage:read", tool="get_control_coverage")
async def get_control_coverage(context: Context, params: api.CoverageParams) -> Coverage:
    """Count, for each framework, the controls that have valid evidence. Only what you may see is counted."""
    return await _ask(context, lambda queries: queries.coverage(params))


@operation(api.GET_GAPS, scope="coverage:read", tool="get_evidence_gaps")
async def get_evidence_gaps(context: Context, params: api.GapsParams) -> Gaps:
    """List the controls for which you may see no evidence that is valid on the day `as_of`."""
    return await _ask(context, lambda queries: queries.gaps(params))


@operation(api.LIST_FINDINGS, scope="findings:read", tool="list_findings")
async def list_findings(context: Context, params: api.FindingsParams) -> Rows[Finding]:
    """List the audit findings that you may see. Filters are optional.
    Their detail is masked below the clearance CONFIDENTIAL."""
    return await _ask(context, lambda queries: queries.findings(params))


@operation(api.GET_ACCESS_LOG, scope="findings:read", tool="get_access_log")
async def get_access_log(context: Context, params: api.AccessLogParams) -> Rows[Access]:
    """List the newest queries of the register, refusals too, by those who may see no more than you."""
    page = await asyncio.to_thread(access_log, context.daemon.journal.store.path, context.boundary, params.limit)
    context.detail["rows"] = page.count
    return page


@operation(api.SEND_ROWS, scope=WRITE_REGISTER, is_recorded=False)
async def send_rows(context: Context, params: api.PieceParams) -> int:
    return context.daemon.part(Register).receive(context, params.rows)


@operation(api.WRITE_ROWS, scope=WRITE_REGISTER, record_class="gxp_data")
async def write_rows(context: Context, params: api.WriteParams) -> Written:
    pieces = [*context.daemon.part(Register).received(context, params.pieces), params.rows]

    def write(plan: Plan) -> None:
        for piece in pieces:
            plan.write(piece)
        plan.require_whole_ids()

    return await _change(context, params.table, write, params.existing, params.dry_run)


@operation(api.CLOSE_FINDING, scope=WRITE_REGISTER, record_class="gxp_data")
async def close_finding(context: Context, params: api.RowParams) -> Written:
    return await _change(context, "findings", lambda plan: plan.amend(params.id, status="closed"))


@operation(api.REMOVE_ROW, scope=WRITE_REGISTER, record_class="gxp_data")
async def remove_row(context: Context, params: api.RemoveParams) -> Written:
    return await _change(context, params.table, lambda plan: plan.remove(params.id))


@operation(api.RECORD_QUALIFICATION, scope=RECORD_QUALIFICATION, record_class="gxp_data")
async def record_qualification(context: Context, params: api.QualificationParams) -> int:
    """It is the caller's statement, which the report with this hash bears out."""
    detail, status = msgspec.to_builtins(params), "ok" if params.passed else "failed"
    return await context.record(subject=QUALIFICATION_SUBJECT, status=status, detail=detail)


async def _ask(context: Context, asking: Callable[[Queries], T]) -> T:
    boundary = context.boundary
    result = await context.daemon.part(Register).read(lambda database: asking(Queries(database, boundary)))
    if isinstance(result, Coverage):
        context.detail["rows"] = result.controls
    else:
        context.detail["rows"] = result.count if isinstance(result, Rows) else int(result is not None)
    return result


async def _change(
    context: Context, table: api.Table, fill: Callable[[Plan], None], existing: str = "update", dry_run: bool = False
) -> Written:
    require_reason(context.reason)
    boundary = context.boundary

    def make(database: apsw.Connection) -> Plan:
        fill(plan := Plan(database, boundary, table, existing))
        return plan

    return await context.daemon.part(Register).write(context, make, dry_run)
