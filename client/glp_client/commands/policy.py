"""`glp-audit policy`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glp_client.cli import Commands
from glp_client.passwords import add_password_option, ask_signed
from glp_client.terminal import print_fields, print_json, print_table
from glp_schema.errors import GlpError

if TYPE_CHECKING:
    from glp_schema.control.policy import Decision, RuleRow


def register(commands: Commands) -> None:
    group = commands.group("policy", "Show, change and try out the policy", example="glp-audit policy", run=run_show)
    group.add("show", "List each rule in force with its source", example="glp-audit policy show", run=run_show)
    for action, summary, example, count, about in (
        ("set", "Set one value", "approval_wait_seconds 20", 1, "as the config file would have it"),
        ("add", "Add items to a list", "deny 'fs__move_*'", "+", "an item"),
        ("remove", "Take items from a list", "deny 'fs__move_*'", "*", "an item; with none, the table KEY goes"),
    ):
        example = f'glp-audit policy {action} {example} --reason "Change request 14"'
        parser = group.add(action, summary, example=example, run=run_amend)
        parser.add_argument("key", metavar="KEY", help="a key under [policy], such as deny or principals.ada.allow")
        parser.add_argument("values", nargs=count, metavar="VALUE", help=about)
        parser.add_argument("--reason", "--change-reason", required=True, metavar="TEXT")
        parser.set_defaults(action=action)
        add_password_option(parser)

    example = "glp-audit policy explain fs__write_file"
    explain = group.add("explain", "Name the rule that decides a call", example=example, run=run_explain)
    explain.add_argument("tool", metavar="TOOL")
    explain.add_argument("--principal", metavar="ID", help="who calls (else you)")
    explain.add_argument("--arguments", metavar="JSON", help="the call's arguments, for rules on their values")

    example = "glp-audit policy test draft.toml --since 2027-01-01"
    test = group.add("test", "Show which past calls a draft would decide differently", example=example, run=run_test)
    test.add_argument("file", type=Path, metavar="FILE", help="a config, or its [policy] alone")
    test.add_argument("--since", metavar="DAY")
    test.add_argument("--until", metavar="DAY")
    test.add_argument("--limit", type=int, default=1000, metavar="N", help="list at most so many (1000)")


def run_show(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_schema.control.base import Params
    from glp_schema.control.policy import SHOW_POLICY

    view = ask(options, SHOW_POLICY, Params())
    if options.json:
        print_json(view)
    else:
        print_table(("KEY", "VALUE", "SOURCE"), map(_rule_cells, view.rules))
    return 0


def run_amend(options: argparse.Namespace) -> int:
    from glp_client.rows import print_changes
    from glp_schema.control.policy import AMEND_POLICY, AmendParams

    values = [_value(text) for text in options.values] if options.action == "set" else options.values
    params = AmendParams(action=options.action, path=_path(options.key), values=values, reason=options.reason)
    amended = ask_signed(options, AMEND_POLICY, params)
    if options.json:
        print_json(amended)
    else:
        print("The policy is changed:" if amended.difference else "The policy says that already.")
        print_changes(amended.difference, "  ")
    return 0


def run_explain(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_schema.control.policy import EXPLAIN_POLICY, ExplainParams

    params = ExplainParams(tool=options.tool, principal_id=options.principal, arguments=options.arguments)
    found = ask(options, EXPLAIN_POLICY, params)
    if options.json:
        print_json(found)
        return 0
    kind = f"a {'write' if found.write else 'read'} ({found.write_rule})" if found.write_rule else None
    fields = [("Tool", found.tool), ("For", found.principal_id), ("Decision", found.verdict), ("Rule", found.rule)]
    fields += [("Rule from", found.source or ""), ("Counts as", kind or "")]
    print_fields([*fields, ("Reason", "needed" if found.needs_reason else ""), *(("Note", n) for n in found.notes)])
    return 0


def run_test(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_client.rows import print_changes
    from glp_schema.control.policy import TRY_POLICY, TrialParams
    from glp_schema.periods import local_time

    params = TrialParams(draft=_policy_in(options.file), since=options.since, until=options.until, limit=options.limit)
    trial = ask(options, TRY_POLICY, params)
    if options.json:
        print_json(trial)
        return 0
    print("The draft would change:" if trial.difference else "The draft would change nothing in the policy.")
    print_changes(trial.difference, "  ")
    print(f"\nIt decides {trial.differing:,} of {trial.calls:,} past calls differently from the policy in force.")
    if trial.without_arguments:
        print(f"{trial.without_arguments:,} were judged without rules on arguments, which the trail does not hold.")
    if trial.departures:
        rows = (
            (d.seq, local_time(d.timestamp, d.utc_offset), d.principal_id, d.tool, _words(d.now), _words(d.draft))
            for d in trial.departures
        )
        print_table(("SEQ", "TIME", "WHO", "WHAT", "NOW", "DRAFT"), rows)
    if trial.differing > len(trial.departures):
        print("For the rest, raise --limit or use --since.")
    return 0


def _words(decision: "Decision") -> str:
    kind = "" if decision.verdict == "denied" else " as a write" if decision.write else " as a read"
    return f"{decision.verdict}{kind} [{decision.rule}]"


def _rule_cells(rule: "RuleRow") -> tuple[str, ...]:
    import msgspec

    source = "file" if rule.source == "file" else f"amendment by {rule.by} (entry {rule.seq})"
    return rule.key, msgspec.json.encode(rule.value).decode(), source if rule.in_force else f"TAKEN AWAY: {source}"


def _path(key: str) -> list[str]:
    import tomllib

    from glp_schema.shapes import UNDECODABLE

    try:
        table: Any = tomllib.loads(f"{key.removeprefix('policy.')} = 0")
    except UNDECODABLE:
        raise GlpError(
            f"`{key}` is not a key.", 'Write it as the file would: deny, or principals."a.b".deny.'
        ) from None
    path = []
    while isinstance(table, dict) and table:
        name, table = next(iter(table.items()))
        path.append(name)
    return path


def _value(text: str) -> object:
    """JSON or TOML, and otherwise the text itself."""
    import tomllib

    import msgspec

    from glp_schema.shapes import UNDECODABLE

    try:
        return msgspec.json.decode(text)
    except UNDECODABLE:
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except UNDECODABLE:
            return text


def _policy_in(file: Path) -> dict[str, Any]:
    """The policy alone: the rest of a config may hold secrets."""
    import tomllib

    from glp_daemon.named_files import read_text
    from glp_schema.shapes import UNDECODABLE

    try:
        table = tomllib.loads(read_text(file, str(file)))
    except UNDECODABLE as error:
        raise GlpError(f"{file} is not valid TOML: {error}.", "Write it as the config's [policy].") from None
    is_config = not table or any(key in table for key in ("policy", "upstreams", "state_dir"))
    if not isinstance(policy := table.get("policy") if is_config else table, dict):
        raise GlpError(f"{file} has no [policy].", "Give a config, or its [policy] alone.")
    return policy
