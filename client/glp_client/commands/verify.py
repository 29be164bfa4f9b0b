"""`glp-audit verify`"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from glp_client.cli import Commands
from glp_client.fleet.options import add_fleet_options, is_for_fleet
from glp_client.runs import add_run_log_option, end_run, hashing_meanwhile, run_text
from glp_client.terminal import print_json, printable, show_progress
from glp_schema.errors import CannotCheck, GlpError

if TYPE_CHECKING:
    from glp_daemon.proof.outside import Outside
    from glp_schema.chain import Head
    from glp_schema.control.trail import Verdict

# An error on a missing file would quote it, with its password.
_LIKE_A_DSN = re.compile(r"^postgres(ql)?:|\b(password|host|dbname)\s*=")


def register(commands: Commands) -> None:
    summary = "Check the trail; exit 0 if intact, 1 if not, 2 if it could not be checked"
    example = "glp-audit verify /var/lib/glp-audit --key lab.key --checkpoint 2027-01-31.checkpoint"
    parser = commands.add("verify", summary, example=example, run=run)
    add = parser.add_argument
    kinds = "a journal or its folder, a proof, export, archive or backup, or a trail of mcp-glp-audit-proxy"
    add("path", nargs="?", type=Path, metavar="PATH", help=f"{kinds} (else the live trail)")
    add("--key", action="append", default=[], help="the lab's key as kept outside the PC: its text, or a file")
    saved = "a checkpoint saved earlier, or a folder of them, which the trail must extend"
    add("--checkpoint", action="append", default=[], type=Path, metavar="FILE", help=saved)
    add("--anchors", action="store_true", help="compare the trail with its anchors and check its time stamps")
    add("--config", type=Path, metavar="FILE", help="with PATH: a file whose [anchors.NAME] tables to compare with")
    add("--print-head", action="store_true", help="print only the head, to be kept somewhere safe")
    add("--expect-head", metavar="SEQ:HASH", help="a head printed earlier, which the trail must hold")
    add("--segments", nargs="+", type=Path, metavar="FILE", help="trails of mcp-glp-audit-proxy, oldest first")
    add("--single-segment", action="store_true", help="check this one file, without the segments before it")
    add("--rebuilt", action="store_true", help="PATH is from `fleet rebuild`: absent bodies are only counted")
    add_run_log_option(parser)
    add_fleet_options(parser)


def run(options: argparse.Namespace) -> int:
    inputs = [*(options.segments or []), *filter(None, [options.path])]
    if any(_LIKE_A_DSN.search(str(each)) and not each.exists() for each in inputs):
        raise CannotCheck("PATH looks like a connection string.", "Give it in quotes, after --fleet.")
    if options.rebuilt and (not options.path or options.segments or options.single_segment):
        raise CannotCheck("--rebuilt is for a whole folder from `fleet rebuild`.", "Give that folder alone, as PATH.")
    if is_for_fleet(options):
        return _run_on_fleet(options, inputs)
    if not inputs and (options.run_log or options.config or options.single_segment):
        raise CannotCheck("--run-log, --config and --single-segment are for files.", "Leave that out, or give PATH.")
    facts = None
    try:
        if inputs:
            with hashing_meanwhile([*inputs, *options.checkpoint]) as facts:
                verdict = _verify_files(options)
        else:
            verdict = _verify_live(options)
    except GlpError as error:
        if facts:
            end_run(options, facts, CannotCheck.exit_code, error=printable(error.cause))
        raise CannotCheck(error.cause, error.remedy) from None
    if facts:
        end_run(options, facts, int(not verdict.ok), head=str(verdict.head))
    if options.json:
        import msgspec

        print_json(msgspec.to_builtins(verdict) | ({"run": facts} if facts else {}))
    else:
        text = report(verdict) + (f"\n{run_text(facts)}" if facts else "")
        # With --print-head the report steps aside, so that the output can be saved as it is.
        print(printable(text, keep_lines=True), file=sys.stderr if options.print_head else sys.stdout)
        if options.print_head and verdict.ok:
            print(verdict.head)
    return int(not verdict.ok)


def _run_on_fleet(options: argparse.Namespace, inputs: list[Path]) -> int:
    import msgspec

    from glp_client.fleet.reading import verdicts

    if inputs or options.run_log or options.single_segment:
        raise CannotCheck("PATH, --run-log and --single-segment are for files.", "Leave that out, or --fleet.")
    results = []
    try:
        for name, verdict in verdicts(options, *_evidence(options)):
            results.append({"trail": name} | msgspec.to_builtins(verdict))
            if not options.json:
                text = printable(f"== {printable(name)} ==\n{report(verdict)}\n", keep_lines=True)
                print(text, file=sys.stderr if options.print_head else sys.stdout)
                if options.print_head and verdict.ok:
                    print(verdict.head)
    except GlpError as error:
        raise CannotCheck(error.cause, error.remedy) from None
    failed = [each["trail"] for each in results if not each["ok"]]
    if options.json:
        print_json(results)
    elif len(results) > 1:
        print(printable(f"NOT INTACT: {', '.join(failed)}" if failed else f"All {len(results)} trails are intact."))
    return int(bool(failed))


def report(verdict: "Verdict") -> str:
    from glp_client.importing.verdict import reference_report
    from glp_schema.control.imports import ReferenceVerdict

    if isinstance(verdict, ReferenceVerdict):
        return reference_report(verdict)
    notes = list(map(printable, verdict.notes))
    if not verdict.ok:
        lines = ["NOT INTACT:", *(f"  {printable(problem.message)}" for problem in verdict.problems)]
        if (good := verdict.problems[0].last_good_seq) is not None:
            lines.append(f"The last good entry before that is {good}." if good else "No entry before it is good.")
        if all(problem.check == "segment" for problem in verdict.problems):
            lines.append("If you were given one segment only, add --single-segment.")
        return "\n".join([*lines, *notes, "Keep the files as they are, and tell QA."])
    lines = [*_summary(verdict), *notes]
    if facts := verdict.assurance:
        for title, sentences in (("Proved:", facts.proved), ("Not proved:", facts.not_proved)):
            lines += [title, *(f"  {printable(sentence)}" for sentence in sentences)] if sentences else []
    return "\n".join(lines)


def _summary(verdict: "Verdict") -> list[str]:
    from glp_schema.control.copies import PackageVerdict
    from glp_schema.control.trail import ProofVerdict

    if isinstance(verdict, PackageVerdict):
        return verdict.summary
    if isinstance(verdict, ProofVerdict):
        return [
            "The proof holds.",
            *([json.dumps(verdict.entry, indent=2, ensure_ascii=False)] if verdict.entry else []),
        ]
    return [f"Intact: {verdict.entries:,} entries, the bodies held, the head and the schema.", f"Head: {verdict.head}"]


def _outside(options: argparse.Namespace) -> "Outside":
    from glp_daemon.proof.outside import Outside, read_checkpoints, read_keys

    keys = [key for given in options.key for key in read_keys(given)]
    return Outside(keys, [note for path in options.checkpoint for note in read_checkpoints(path)])


def _evidence(options: argparse.Namespace) -> tuple["Head | None", "Outside"]:
    from glp_daemon.proof.outside import read_anchors
    from glp_schema.chain import parse_head

    expected, outside = None if options.expect_head is None else parse_head(options.expect_head), _outside(options)
    if options.config:
        outside.anchors = read_anchors(options.config)
    elif options.anchors:
        raise GlpError("The trail itself is not trusted to say where its anchors are.", "Add --config FILE.")
    return expected, outside


def _verify_files(options: argparse.Namespace) -> "Verdict":
    from glp_daemon.verification import verify_path, verify_reference_trails, verify_segment

    expected, outside = _evidence(options)
    if options.rebuilt:
        from glp_daemon.fleet.verifying import verify_rebuilt

        return verify_rebuilt(options.path, expected, outside, show_progress)
    if options.segments:
        files = [*options.segments, *([options.path] if options.path else [])]
        return verify_reference_trails(files, expected, outside, show_progress)
    if options.single_segment:
        return verify_segment(options.path, expected, outside)
    return verify_path(options.path, expected, outside, show_progress)


def _verify_live(options: argparse.Namespace) -> "Verdict":
    from glp_client.control import connect
    from glp_schema.control.trail import VERIFY, VerifyParams

    params = VerifyParams(expect_head=options.expect_head, anchors=options.anchors)
    if options.key or options.checkpoint:
        outside = _outside(options)
        params.keys, params.checkpoints = list(map(str, outside.keys)), outside.checkpoints
    with connect(options) as client:
        return client.call(VERIFY, params, lambda step: show_progress(*step))
