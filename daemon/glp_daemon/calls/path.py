"""The one call path: decide, record, forward, record, answer.

Nothing is forwarded before `_record_request` has put the request on disk, and nothing is answered
before `end` has put the outcome there.
"""

import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from glp_daemon.access.policy import Policy
from glp_daemon.background import log_bug
from glp_daemon.calls.call import Call, NoAnswer, NotSent, Outcome, Target
from glp_daemon.calls.rates import Rates
from glp_daemon.calls.studies import Studies
from glp_daemon.calls.turns import Turns
from glp_daemon.calls.values import Reading, finding, read_call, value_text
from glp_daemon.journal.recorder import Keep, Recorder
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.protocol.messages import Answer
from glp_schema.config.old_values import ValueRead
from glp_schema.entry import Entry, Kind, Status
from glp_schema.errors import GlpError, Refusal

if TYPE_CHECKING:
    from glp_daemon.approvals.gate import Gate

MAY_HAVE_RUN = "The call may have taken effect. Check before you repeat it, and tell the user."


class Recorded(Exception):
    """A call ended without an answer to pass on, and the trail already says so. `error` is for the caller."""

    def __init__(self, error: GlpError) -> None:
        self.error = error


class CallPath:
    gate: "Gate"  # set by the approvals part

    def __init__(self, recorder: Recorder, policy: Policy) -> None:
        self.recorder = recorder
        self.policy = policy
        self.halts: dict[str, GlpError] = {}  # while there is one, nothing is forwarded
        self.studies = Studies([])  # set by the review part
        self.traced_detail: Callable[[Call], dict[str, Any] | None] | None = None  # set while telemetry is on
        self._rates = Rates()
        self._turns = Turns()

    async def run(self, call: Call, target: Target) -> Answer:
        """The target's answer. Raises `Recorded`."""
        try:
            await self._decide(call, target)
            if self.policy.config.rate_limits:
                self._rates.count(call, self.policy.finer_rules(call.name, call.actor.id).limits)
            if call.needs_approval or (call.is_write and call.server in self.policy.servers_with_old_values):
                return await self._run_guarded(call, target)
        except (Refusal, NotSent) as error:
            raise await self.turn_down(call, error) from None
        await self._record_request(call)
        outcome = await self._forward(call, target)
        await self.end(call, outcome)
        assert outcome.answer is not None
        return outcome.answer

    async def begin(self, call: Call) -> None:
        """Decides and records a request that the caller forwards itself. Raises `Recorded` if it must not."""
        try:
            self._stop_if_halted()
            self.policy.judge(call)
        except Refusal as error:
            raise await self.turn_down(call, error) from None
        await self._record_request(call)

    async def end(self, call: Call, outcome: Outcome) -> None:
        """Records the outcome. Raises `Recorded` if that fails, since the answer must then be withheld."""
        entry = self.step(call, "task/created") if outcome.goes_on else self._ending(call, "outcome", outcome)
        try:
            await self.recorder.record(entry, outcome.body, _result_keep(call, outcome), call.tools)
        except JournalUnavailable as error:
            raise Recorded(NoAnswer(f"{error.cause} The outcome is unknown. {MAY_HAVE_RUN}")) from None

    async def fail(self, call: Call, error: Exception) -> Recorded:
        """Records that a begun call brought no answer."""
        if not isinstance(error, NotSent | NoAnswer):
            log_bug(error)
            error = NoAnswer("glp-audit met an internal error.")
        await self.end(call, Outcome(error.status, error=error.cause))
        if error.status == "unknown":
            error = NoAnswer(f"{error.cause} The outcome is unknown. {MAY_HAVE_RUN}")
        return Recorded(error)

    async def turn_down(self, call: Call, error: Refusal | NotSent) -> Recorded:
        """Records a call that is not forwarded."""
        entry = self.entry(call, "local", "denied" if isinstance(error, Refusal) else error.status)
        entry.rule, entry.error = error.rule if isinstance(error, Refusal) else call.rule, error.cause
        # A refused name may be a misspelling of one whose payloads are confidential.
        is_known = entry.rule != "tool:unknown" and not (entry.rule or "").endswith("allow:none")
        try:
            tools = call.tools if is_known else ()
            await self.recorder.record(entry, call.payload, Keep.REDACTED_IF_SMALL, tools, call.approval_change)
        except JournalUnavailable:
            pass  # the entry on the gap counts it
        return Recorded(error)

    def note_late(self, call: Call, outcome: Outcome) -> None:
        """Records an answer that came after the call's outcome. It is given to nobody."""
        self.recorder.note(self._ending(call, "late", outcome), outcome.body, _result_keep(call, outcome), call.tools)

    def step(self, call: Call, method: str) -> Entry:
        """An event on the way to the call's outcome."""
        entry = self.entry(call, "event", "ok")
        entry.method, entry.parent, entry.reason, entry.detail = method, call.seq, None, None
        return entry

    def entry(self, call: Call, kind: Kind, status: Status | None = None) -> Entry:
        return Entry(
            kind=kind,
            record_class=call.record_class,
            principal=call.actor,
            via=self.studies.via_of(call),
            method=call.method,
            server=call.server,
            tool=call.name,
            reason=call.reason,
            rule=call.rule,
            status=status,
            parent=call.parent,
            detail=call.detail if self.traced_detail is None else self.traced_detail(call),
        )

    def turn(self, call: Call) -> AbstractAsyncContextManager[object]:
        if call.server not in self.policy.servers_with_old_values:
            return nullcontext()
        return self._turns.take(call, self.policy.value_reads.get(call.name))

    async def old_value(self, call: Call, target: Target) -> Reading | None:
        """None if the tool has no mapping. Raises `Refusal`, which never quotes the read: the caller may not see it."""
        if (mapping := self.policy.value_reads.get(call.name)) is None:
            return None
        try:
            seq, result = await self._read(call, target, mapping, "old")
        except NotSent as error:
            cause = f"{call.name} was not run, because its old value could not be read. {error.cause}"
            raise Refusal("old-value:unread", cause, "Check the arguments, or tell the user.") from None
        return Reading(seq, None if result is None else value_text(result))

    async def _run_guarded(self, call: Call, target: Target) -> Answer:
        """A write that needs approval, or whose upstream has old values read. After each wait it is decided anew."""
        request = await self.gate.wait_for_approval(call, target) if call.needs_approval else None
        async with self.turn(call), AsyncExitStack() as held:
            await self._decide(call, target)
            held.enter_context(target.staying())  # a value read from another server is not the one that was written
            self.gate.check(call, request)
            mapping, old = self.policy.value_reads.get(call.name), await self.old_value(call, target)
            await self._decide(call, target)
            with self.gate.spending(call, request, old):
                await self._record_request(call)
            outcome = await self._forward(call, target)
            await self.end(call, outcome)
            if mapping is not None and outcome.status != "unknown" and not outcome.goes_on:
                with suppress(NotSent):  # the write stands, and the trail says why its new value is missing
                    await self._read(call, target, mapping, "new")
        assert outcome.answer is not None
        return outcome.answer

    async def _read(self, write: Call, beside: Target, mapping: ValueRead, which: str) -> tuple[int, bytes | None]:
        """The read's entry, and its result if there is a value. Raises `NotSent`.

        The lab's config asks for this read, so the rules on the caller do not apply.
        """
        call = read_call(write, mapping, which)
        target = beside.beside(call.server or "")
        try:
            try:
                self._stop_if_halted()
                await target.reach(call)
                if self.policy.is_write(call.name, call.hinted_read_only).holds:
                    raise Refusal("old-value:not-a-read", f"{call.name} counts as a write, so it cannot fetch a value.")
            except (Refusal, NotSent) as error:
                raise await self.turn_down(call, error) from None
            await self._record_request(call)
            if which == "old":  # also a write that is then refused names it, so that an erasure finds it
                write.detail = {**(write.detail or {}), "old_value": call.seq}
            outcome = await self._forward(call, target)
            found = finding(outcome, mapping)
            outcome.detail = {"value": found}
            await self.end(call, outcome)
        except Recorded as recorded:
            raise NotSent(recorded.error.cause.removesuffix(f" The outcome is unknown. {MAY_HAVE_RUN}")) from None
        if found == "unread":
            raise NotSent(f"{call.name} failed or gave only a part; its answer is with entry {call.seq}.")
        return call.seq, outcome.body if found == "found" else None

    async def _decide(self, call: Call, target: Target) -> None:
        self._stop_if_halted()
        self.policy.admit(call)
        await target.reach(call)
        self.policy.judge(call)

    def _stop_if_halted(self) -> None:
        for rule, halt in self.halts.items():
            raise Refusal(f"halt:{rule}", f"{halt.cause} Nothing was done.", halt.remedy)

    async def _record_request(self, call: Call) -> None:
        entry, params = self.entry(call, "request"), call.payload
        try:
            call.seq = await self.recorder.record(entry, params, Keep.REDACTED, call.tools, call.approval_change)
        except JournalUnavailable as error:
            raise Recorded(NotSent(f"{error.cause} Nothing was done.", error.remedy)) from None
        call.started = time.perf_counter()

    async def _forward(self, call: Call, target: Target) -> Outcome:
        try:
            return await target.forward(call)
        except Exception as error:
            raise await self.fail(call, error) from None

    def _ending(self, call: Call, kind: Kind, outcome: Outcome) -> Entry:
        return Entry(
            kind=kind,
            record_class=call.record_class,
            request=call.seq,
            status=outcome.status,
            error=outcome.error,
            duration_us=int((time.perf_counter() - call.started) * 1e6),
            detail=outcome.detail,
        )


def _result_keep(call: Call, outcome: Outcome) -> Keep:
    """The same large file read a thousand times must not be stored a thousand times."""
    return Keep.REDACTED if call.record_class == "gxp_data" or outcome.is_only_copy else Keep.REDACTED_IF_SMALL
