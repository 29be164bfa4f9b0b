"""Asks the real policy about calls that are not made: an imagined one, or those on the trail."""

from pathlib import Path

import msgspec

from glp_daemon.access.policy import Policy
from glp_daemon.calls.call import Call, Nature
from glp_daemon.journal.search import filter_conditions
from glp_daemon.journal.trail import open_trail
from glp_daemon.protocol.exact_json import JsonObject, parse
from glp_daemon.protocol.names import full_name
from glp_schema.config import PolicyConfig
from glp_schema.config.remote import HTTP_METHODS
from glp_schema.control.policy import Decision, Departure, Trial, TrialParams
from glp_schema.control.trail import Filters
from glp_schema.entry import Actor, Via
from glp_schema.errors import Refusal

_NO_WAY = Via("none", "trial", "")
_NATURES = {
    **dict.fromkeys(HTTP_METHODS, Nature.HTTP),
    "tools/call": Nature.TOOL,
    "prompts/get": Nature.PROMPT,
    "resources/read": Nature.RESOURCE,
    "resources/subscribe": Nature.RESOURCE,
}
# Steps within another call, and the reads of its old and new value, are decided with it.
_PAST_CALLS = """
SELECT seq, timestamp, utc_offset, principal_id, role, method, server, tool, reason,
       kind = 'request' AND record_class = 'access',
       (SELECT content FROM payloads WHERE seq = activity.seq AND stored)
FROM activity WHERE kind IN ('request', 'local') AND server IS NOT NULL AND tool IS NOT NULL AND parent IS NULL
AND coalesce(rule, '') NOT GLOB 'old_values:*'"""


class Judge:
    def __init__(self, config: PolicyConfig) -> None:
        self.policy = Policy(config)
        self._by_name_alone = Policy(msgspec.structs.replace(config, arguments={}))

    def decide(self, call: Call, *, has_arguments: bool) -> Decision:
        try:
            (self.policy if has_arguments else self._by_name_alone).judge(call)
        except Refusal as refusal:
            return Decision("denied", refusal.rule, call.is_write)
        if call.needs_approval:
            return Decision("needs approval", self.policy.needs_approval(call.name).rule, True)
        return Decision("allowed", call.rule or "", call.is_write)


def imagined_call(person: str, role: str, nature: Nature, name: str, params: JsonObject, reason: str | None) -> Call:
    return Call(Actor(person, person, role, "none"), _NO_WAY, "", nature, None, name, params, reason)


def try_draft(
    journal: Path,
    policies: tuple[PolicyConfig, PolicyConfig],
    read_only: dict[str, bool],
    params: TrialParams,
) -> Trial:
    """Puts each past call to both policies: the one in force, and the draft."""
    judges, trial = [Judge(policy) for policy in policies], Trial([])
    conditions = filter_conditions(Filters(since=params.since, until=params.until, events=True))
    query = " AND ".join([_PAST_CALLS, *conditions]) + " ORDER BY seq"
    with open_trail(journal) as trail:
        for row in trail.rows(query, tuple(conditions.values())):
            seq, stamp, offset, person, role, method, server, name, reason, ran_as_read, content = row
            is_other_method = name == full_name(server, method) and not method.startswith("tasks/")
            if (nature := _NATURES.get(method, Nature.OTHER_METHOD if is_other_method else None)) is None:
                continue
            needs_arguments = any(judge.policy.finer_rules(name, person).checks for judge in judges)
            sent = parse(content.encode()) if needs_arguments and content else {}
            decisions = []
            for judge in judges:
                call = imagined_call(person, role, nature, name, sent, reason)
                call.hinted_read_only = read_only.get(name, bool(ran_as_read))
                decisions.append(judge.decide(call, has_arguments=content is not None))
            now, draft = decisions
            trial.calls += 1
            trial.without_arguments += needs_arguments and content is None
            if now.verdict != draft.verdict or (now.verdict != "denied" and now.write != draft.write):
                trial.differing += 1
                if len(trial.departures) < params.limit:
                    trial.departures.append(Departure(seq, stamp, offset, person, name, now, draft))
    return trial
