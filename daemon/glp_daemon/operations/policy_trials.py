"""What the policy would say: to one call, or as a draft to the past ones."""

from glp_daemon.access.http_rules import is_reading
from glp_daemon.amendments.layers import as_policy, as_table, rules
from glp_daemon.amendments.state import load_amendments
from glp_daemon.amendments.trial import Judge, imagined_call, try_draft
from glp_daemon.calls.call import Nature
from glp_daemon.operations.dispatcher import Context, operation
from glp_daemon.protocol.exact_json import BadJson, JsonObject, parse_request
from glp_daemon.protocol.names import full_name, short_name, split_name
from glp_daemon.protocol.request_meta import is_hinted_read_only
from glp_daemon.settings import on_top_of
from glp_daemon.worker import run_in_process
from glp_schema.config.remote import HTTP_METHODS
from glp_schema.control.policy import EXPLAIN_POLICY, TRY_POLICY, ExplainParams, Explanation, Trial, TrialParams
from glp_schema.difference import difference
from glp_schema.errors import GlpError, suggest


@operation(EXPLAIN_POLICY, scope="policy:read")
async def explain(context: Context, params: ExplainParams) -> Explanation:
    config, hints = context.daemon.config, _pinned_hints(context)
    name = next((full for full in hints if short_name(full, config.max_tool_name_length) == params.tool), params.tool)
    context.tools = () if params.arguments is None else (name,)
    person, role = _caller(context, params.principal_id)
    judge = Judge(config.policy)
    server, own_name = split_name(name)
    method, _, path = own_name.partition(" ")
    nature = Nature.HTTP if method in HTTP_METHODS and path.startswith("/") else Nature.TOOL
    if nature is Nature.HTTP and server in config.upstreams:
        hints = hints | {name: is_reading(config.upstreams[server].kind, method, path)}
    call = imagined_call(person, role, nature, name, {"arguments": _arguments(params.arguments)}, "a reason")
    call.hinted_read_only = hints.get(name, False)
    decision = judge.decide(call, has_arguments=params.arguments is not None)
    writes, finer = judge.policy.is_write(name, call.hinted_read_only), judge.policy.finer_rules(name, person)
    limits = (key for key, limit in finer.limits.items() if writes.holds or not limit.writes_only)
    notes = [f"The rate limit `{key}` applies." for key in limits]
    if finer.checks and params.arguments is None:
        notes.append("Rules on its arguments apply too. Give --arguments to try them.")
    if name not in hints:
        notes.append(f"No tool of this name is pinned. {suggest(name, hints) if hints else 'Run `glp-audit tools`.'}")
    return Explanation(
        verdict=decision.verdict,
        rule=decision.rule,
        write=writes.holds,
        tool=name,
        principal_id=person,
        write_rule=writes.rule,
        needs_reason=writes.holds and config.policy.require_reason_for_writes,
        source=_source(context, decision.rule),
        notes=notes,
    )


@operation(TRY_POLICY, scope="trail:read")
async def try_policy(context: Context, params: TrialParams) -> Trial:
    """The draft is taken as a new version of the file, so the amendments that would outlast it stay on top."""
    daemon, file = context.daemon, as_policy(params.draft)
    if mistakes := list(file.strangers(daemon.config.principals, daemon.config.upstreams)):
        raise GlpError("\n".join(mistakes))
    now, store = daemon.config.policy, daemon.journal.store
    draft, _ = on_top_of(file, as_table(daemon.settings.config.policy), load_amendments(store))
    trial = await run_in_process(try_draft, store.path, (now, draft), _pinned_hints(context), params)
    trial.difference = difference(as_table(now), as_table(draft))
    context.detail = {"calls": trial.calls, "differing": trial.differing}
    return trial


def _pinned_hints(context: Context) -> dict[str, bool]:
    """For each pinned tool, whether its server says that it only reads."""
    return {
        full_name(upstream.name, name): is_hinted_read_only(tool)
        for upstream in context.daemon.upstreams.by_name.values()
        if context.sees_server(upstream.name)
        for pins in upstream.catalogue.by_profile.values()
        for name, tool in pins.pinned.items()
    }


def _caller(context: Context, named: str | None) -> tuple[str, str]:
    """Someone who asks without being an operator is told what holds for an operator with no rules of their own."""
    principals, person = context.daemon.config.principals, named or context.actor.id
    if person not in principals:
        raise GlpError(f"No principal has the id `{person[:100]}`.", suggest(person, principals))
    if "operator" in principals[person].roles:
        return person, "operator"
    return (person, principals[person].roles[0]) if named else ("any operator", "operator")


def _arguments(text: str | None) -> JsonObject:
    remedy = """Give them as in --arguments '{"path": "/srv/studies/a.csv"}'."""
    try:
        arguments = parse_request((text or "{}").encode())
    except BadJson as error:
        raise GlpError(f"The arguments cannot be read: {error}.", remedy) from None
    if not isinstance(arguments, dict):
        raise GlpError("The arguments are not a JSON object.", remedy)
    return arguments


def _source(context: Context, rule: str) -> str | None:
    """Where the item that a rule such as `deny:fs__*` names comes from."""
    key, _, item = rule.partition(":")
    for row in rules(as_table(context.daemon.config.policy), load_amendments(context.daemon.journal.store)):
        if row.in_force and row.key == key and row.value in (item, True):
            return "file" if row.source == "file" else f"amendment by {row.by} (entry {row.seq})"
    return None
