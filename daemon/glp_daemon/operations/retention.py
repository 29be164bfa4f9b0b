"""Retention: studies, legal holds, and the disposal of segments."""

import asyncio
from datetime import UTC, datetime

import msgspec

from glp_daemon.indexing.part import SearchIndex
from glp_daemon.keeping import retention as rules
from glp_daemon.keeping.part import Keeper
from glp_daemon.keeping.register import copies_holding
from glp_daemon.operations.dispatcher import Context, operation, require_reason
from glp_daemon.signatures.joint import sign_jointly
from glp_daemon.signatures.part import Signers
from glp_daemon.signatures.signing import authenticate, authenticate_if_regulated
from glp_schema.control.base import Params
from glp_schema.control.keeping import (
    BEGIN_STUDY,
    COMPLETE_STUDY,
    DISPOSE,
    PLACE_HOLD,
    RELEASE_HOLD,
    RETENTION,
    CompleteParams,
    DisposeParams,
    Hold,
    HoldParams,
    Removed,
    Retention,
    Study,
    StudyParams,
)
from glp_schema.errors import GlpError, Refusal, suggest
from glp_schema.labels import name_key
from glp_schema.periods import day_here, span, timestamp_now
from glp_schema.segments import DISPOSAL_SUBJECT, Disposal


@operation(RETENTION, scope="trail:read")
async def retention(context: Context, params: Params) -> Retention:
    daemon, config = context.daemon, context.daemon.config.retention
    rows = await asyncio.to_thread(rules.segment_rows, daemon.journal.store.path)
    named = await daemon.part(Keeper).studies_in({row.number for row in rows[:-1]})
    for row in rows[:-1]:
        row.studies = named[row.number]
    holds, studies = rules.holds(daemon), rules.studies(daemon)
    for row in rows:
        rules.judge(row, studies, config, holds, day_here(timestamp_now()))
    return Retention(config.profile, config.years, config.min_months, holds, studies, rows)


@operation(BEGIN_STUDY, scope="trail:archive", record_class="gxp_data")
async def begin_study(context: Context, params: StudyParams) -> Study:
    """Also opens a completed study again. It only ever keeps more, so it takes no signature."""
    live, known = context.daemon.journal.store.segment, _study(context, params.study)
    study = known or Study(params.study.strip(), live)
    study = Study(study.name, min(study.first_segment, params.first_segment or live), years=study.years)
    async with context.daemon.part(Signers).agreeing:
        await context.record(subject=_subject(rules.STUDY_SUBJECT, study.name), detail=msgspec.to_builtins(study))
    return study


@operation(COMPLETE_STUDY, scope="trail:archive", record_class="gxp_data")
async def complete_study(context: Context, params: CompleteParams) -> Study:
    daemon, subject = context.daemon, _subject(rules.STUDY_SUBJECT, params.study)
    first, last = (datetime.fromisoformat(stamp) for stamp in span(params.date))
    if first > datetime.now(UTC):
        raise GlpError(f"{params.date} lies in the future.", "Record the completion once it has happened.")
    day = str(first.astimezone().date())
    study = _study(context, params.study) or Study(params.study.strip(), 1)
    if study.completed:
        cause = f"The study {study.name} is recorded as completed on {study.completed}."
        raise GlpError(cause, "To correct that, open it again with `glp-audit retention begin`.")
    rows = await asyncio.to_thread(rules.segment_rows, daemon.journal.store.path)
    begun = [row.number for row in rows if row.began and datetime.fromisoformat(row.began) <= last]
    study.completed, study.years = day, max(study.years, daemon.config.retention.years)
    study.last_segment = max([*begun, study.first_segment])
    what = f"confirm that the study {study.name} was completed on {day}"
    signer = await authenticate(context, params.password, command="glp-audit retention complete", what=what)
    signed = await signer.sign_run("study completed", study)
    entry = context.entry(method="study/completed", parent=signed, subject=subject, detail=msgspec.to_builtins(study))
    await daemon.recorder.record(entry)
    return study


@operation(PLACE_HOLD, scope="trail:archive", record_class="gxp_data")
async def place_hold(context: Context, params: HoldParams) -> Hold:
    require_reason(params.reason)
    hold = Hold(params.name.strip(), True)
    async with context.daemon.part(Signers).agreeing:
        await context.record(subject=_subject(rules.HOLD_SUBJECT, hold.name), detail=msgspec.to_builtins(hold))
    return hold


@operation(RELEASE_HOLD, scope="trail:archive", record_class="gxp_data")
async def release_hold(context: Context, params: HoldParams) -> Hold:
    require_reason(params.reason)
    hold, subject = Hold(params.name.strip(), False), _subject(rules.HOLD_SUBJECT, params.name)
    record = context.daemon.journal.store.state(subject)
    if record is None or not msgspec.convert(record.entry.detail, Hold).is_active:
        raise GlpError(f"No hold `{hold.name}` is recorded.", suggest(hold.name, rules.holds(context.daemon)))
    what = f"release the legal hold {hold.name}"
    signer = await authenticate_if_regulated(context, params.password, command="glp-audit retention release", what=what)
    signed = await signer.sign_run("authorised") if signer else None
    await context.record(method="hold/released", parent=signed, subject=subject, detail=msgspec.to_builtins(hold))
    return hold


@operation(DISPOSE, scope="trail:erase", record_class="gxp_data")
async def dispose(context: Context, params: DisposeParams) -> Removed:
    require_reason(params.reason)
    daemon = context.daemon
    with daemon.part(Keeper).changing("A disposal"):
        disposal, first = await _disposal(context, params.segment)
        what = f"destroy segment {params.segment} for good"
        signer = await authenticate(context, params.password, command="glp-audit retention dispose", what=what)
        fields = {"method": "segment/disposed", "subject": DISPOSAL_SUBJECT, "detail": msgspec.to_builtins(disposal)}
        agreement = await sign_jointly(
            signer,
            "dispose",
            disposal,
            lambda agreed: [daemon.recorder.record(context.entry(parent=agreed.proposal, **fields))],
            lambda: _disposal(context, params.segment),
        )
        if agreement.is_complete:
            await asyncio.to_thread(rules.remove_segments, daemon.journal.folder, disposal.segment)
            daemon.part(SearchIndex).drop_if_outdated()
        return Removed(agreement, copies_holding(daemon, first), is_off_disk=agreement.is_complete)


async def _disposal(context: Context, number: int) -> tuple[Disposal, int]:
    """What would be recorded, and the segment's first entry. Raises unless the segment may go."""
    rows = (await retention.function(context, Params())).segments
    head = await asyncio.to_thread(rules.head_of, context.daemon.journal.store.path, number)
    if (row := next((each for each in rows if each.number == number), None)) is None:
        raise GlpError(f"There is no segment {number}.", "`glp-audit segment list` shows them.")
    rules.refuse_under_hold(context.daemon)
    if row.kept_because:
        raise Refusal("retention:kept", f"Segment {number} must be kept: {row.kept_because}.")
    if row is not rows[0]:
        raise Refusal("retention:order", f"Segment {rows[0].number} is older.", "Segments go oldest first.")
    return Disposal(number, head, row.retained_until or ""), row.first or 1


def _subject(prefix: str, name: str) -> str:
    if not name.strip():
        raise GlpError("The name is blank.", "Give one that people will recognise.")
    return prefix + name_key(name)


def _study(context: Context, name: str) -> Study | None:
    record = context.daemon.journal.store.state(_subject(rules.STUDY_SUBJECT, name))
    return msgspec.convert(record.entry.detail, Study) if record else None
