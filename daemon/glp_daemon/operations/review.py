"""Reviewing a period, making notes on what was found, and signing it off."""

import asyncio
import secrets
import shlex
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from glp_daemon.journal.recorder import Keep
from glp_daemon.journal.trail import open_trail
from glp_daemon.keeping.register import send_piece
from glp_daemon.operations.dispatcher import Context, operation, require_reason
from glp_daemon.review.coverage import all_periods
from glp_daemon.review.reviewing import Request, request_for, review_journal, stream_review
from glp_daemon.review.rules import is_own, judged
from glp_daemon.review.source import NOTE_SUBJECT, SIGN_OFF_SUBJECT, Item, JournalSource, stated_in
from glp_daemon.signatures.signing import authenticate
from glp_daemon.worker import run_in_process
from glp_schema.control import review as api
from glp_schema.control.base import Params
from glp_schema.control.review import Group, Note, Period, PeriodParams, Review, SignOff
from glp_schema.errors import GlpError, Refusal, suggest
from glp_schema.periods import period_in_words, timestamp_now

T = TypeVar("T")

REVIEW = "trail:review"
_SECOND_REVIEWER = "A second person with the role qa must do that."


@operation(api.REVIEW, scope="trail:read")
async def review(context: Context, params: api.ReviewParams) -> Review:
    request = request_for(context, params)
    request.findings, request.after = params.findings, params.after
    result = await (_streamed(context, request, params.group) if params.stream else _reviewed(context, request))
    context.detail = {"since": result.since, "until": result.until, "findings": result.findings}
    if params.group is not None:
        result.groups = [_group(result, params.group)]
    return result


@operation(api.PERIODS, scope="trail:read")
async def periods(context: Context, params: Params) -> list[Period]:
    return await _read(context, lambda source: all_periods(source, timestamp_now()))


@operation(api.CALL_NOTES, scope="trail:read")
async def call_notes(context: Context, params: api.CallParams) -> list[Note]:
    item = await _item(context, params.seq)
    return [note for note in await _read(context, lambda source: source.notes(item.timestamp)) if note.call == item.seq]


@operation(api.NOTE, scope=REVIEW, record_class="gxp_data")
async def note(context: Context, params: api.NoteParams) -> Note:
    """Nothing is taken back: a later flag or close stands beside the earlier one, and decides."""
    require_reason(params.comment)
    if bool(params.groups) == (params.call is not None):
        raise GlpError("A note is on groups of findings, or else on one entry.", "Name one or the other.")
    seen = min(params.as_of or 2**53, context.daemon.journal.store.tip.seq)
    if params.call is not None:
        item = await _item(context, params.call)
        is_all_own = await _read(context, lambda source: _is_own(context, source, item))
        about: dict[str, Any] = {"call": item.seq, "since": item.timestamp, "until": item.timestamp}
    else:
        context.require_whole_trail("A note on a group, which may hold findings that are hidden,")
        result = await _reviewed(context, request_for(context, params))
        groups = [_group(result, name) for name in params.groups]
        is_all_own = all(group.own_open == group.count for group in groups)
        about = {"groups": sorted({group.id for group in groups}), "since": result.since, "until": result.until}
    if is_all_own and params.action != "comment":
        raise Refusal("review:own", f"Nobody may {params.action} their own calls or changes.", _SECOND_REVIEWER)
    entry = context.entry(
        reason=params.comment,
        parent=about.get("call"),
        subject=f"{NOTE_SUBJECT}{about['until']}/{secrets.token_hex(8)}",
        detail={"action": params.action, "as_of": seen, **about},
    )
    await context.daemon.recorder.record(entry)
    return stated_in(entry, Note)


@operation(api.SIGN_PERIOD, scope=REVIEW, record_class="gxp_data")
async def sign(context: Context, params: api.SignParams) -> SignOff:
    """The signature is on an entry whose body is the review as it stood."""
    if params.comment is not None:
        require_reason(params.comment)
    result = await _reviewed(context, request_for(context, PeriodParams(since=params.since, until=params.until)))
    if missing := await _read(context, lambda source: source.missing_segment(result.since, result.until)):
        cause = f"Segment {missing} is missing, so this period's review may lack calls. Nothing was signed."
        raise GlpError(cause, "Have its folder put back. If it is lost, record that with `glp-audit segment close`.")
    _require_ready(result, context.actor.id)
    meaning = "reviewed, except the signer's own calls and changes" if result.own else "reviewed"
    counts = {"calls": result.calls, "findings": result.findings, "flagged": result.flagged}
    what = f"sign {period_in_words(result.since, result.until)} as {meaning}"
    what += f" ({', '.join(f'{name}: {count:,}' for name, count in counts.items())})"
    command = shlex.join(["glp-audit", "review", "sign", "--since", result.since, "--until", result.until])
    signer = await authenticate(context, params.password, command=command, what=what)
    detail = {"since": result.since, "until": result.until, "as_of": result.as_of, "own_left_out": result.own}
    detail |= {"meaning": meaning, **counts}
    stated = context.entry(reason=params.comment, detail=detail)
    terms = msgspec.json.encode(msgspec.structs.replace(result, periods=[]))
    seq = await context.daemon.recorder.record(stated, terms, Keep.FULL)
    signature = await signer.sign(seq, meaning)
    in_force = context.entry(
        method="review/signed",
        reason=params.comment,
        parent=seq,
        subject=f"{SIGN_OFF_SUBJECT}{result.until}/{seq}",
        detail={**detail, "seq": seq, "signature": signature},
    )
    await context.daemon.recorder.record(in_force)
    return stated_in(in_force, SignOff)


def _is_own(context: Context, source: JournalSource, item: Item) -> bool:
    rows = judged(source, context.daemon.config.review, item.timestamp, item.timestamp)
    return any(each.seq == item.seq and is_own(each, hits, context.actor.id) for each, hits in rows)


def _require_ready(result: Review, reviewer: str) -> None:
    signed = (each for period in result.periods for each in period.sign_offs)
    is_second = any(each.own_left_out and each.principal_id != reviewer for each in signed)
    if result.calls and result.calls == result.calls_by_person.get(reviewer) and not is_second:
        cause = "All calls in this period are your own, and nobody signs off their own calls."
        raise Refusal("review:own", cause, _SECOND_REVIEWER)
    if waiting := [group for group in result.groups if group.open > group.own_open]:
        names = "; ".join(f"{group.id} {group.title}" for group in waiting[:3]) + "; …" * (len(waiting) > 3)
        raise GlpError(
            f"Groups of findings that are still open: {len(waiting)} ({names}).", "Close or flag each first."
        )


def _group(result: Review, name: str) -> Group:
    groups = {group.id: group for group in result.groups}
    if (group := groups.get(name.strip().lower())) is None:
        remedy = suggest(name, groups) if len(groups) < 10 else "`glp-audit review` lists the groups."
        raise GlpError(f"No group has the id `{name[:40]}` in {period_in_words(result.since, result.until)}.", remedy)
    return group


async def _reviewed(context: Context, request: Request) -> Review:
    return await run_in_process(review_journal, context.daemon.journal.store.path, request)


async def _streamed(context: Context, request: Request, group: str | None) -> Review:
    async def send(piece: Any) -> None:
        await send_piece(context, piece[0])

    context.detail = {"until": request.until} | ({"since": request.since} if request.since else {})
    await context.record()  # before any of it leaves
    journal, only = context.daemon.journal.store.path, group and group.strip().lower()
    return await run_in_process(stream_review, journal, request, only, progress=send, sends_little=True)


async def _item(context: Context, seq: int) -> Item:
    if (item := await _read(context, lambda source: source.item(seq))) is None:
        raise GlpError(
            f"Entry {seq} is not on the trail, or is an imported record.", "Find it with `glp-audit search`."
        )
    return item


async def _read(context: Context, reading: Callable[[JournalSource], T]) -> T:
    def read() -> T:
        with open_trail(context.daemon.journal.store.path) as trail:
            return reading(JournalSource(trail))

    return await asyncio.to_thread(read)
