"""`glp-audit regulatory-report`: a verdict on each clause."""

import argparse
from collections import Counter
from typing import Any, Literal

import msgspec

from glp_client.regulations.basis import from_daemon, from_file
from glp_client.regulations.catalogue import Catalogue, Clause, load_catalogue
from glp_client.regulations.controls import CONTROLS, Standing
from glp_client.regulations.document import FORMS, Block, Cell, Document, Heading, Table, Verdict, require_new
from glp_client.runs import offline_run
from glp_client.terminal import json_text, printable
from glp_schema.errors import CannotCheck, GlpError

Status = Literal["supported", "gap", "procedure", "not_provided"]

WORDS: dict[Status, Verdict] = {
    "supported": Verdict("Supported", "good"),
    "gap": Verdict("GAP", "bad"),
    "procedure": Verdict("Lab's procedure", "open"),
    "not_provided": Verdict("Not provided", "open"),
}
KEY = (
    "Supported: this configuration has in force what glp-audit offers for the clause; the lab's part remains. "
    "Gap: it has not. Lab's procedure: the clause is the lab's alone. Not provided: glp-audit has no such function."
)
_SUFFIXES = {".md": "md", ".html": "html", ".htm": "html", ".json": "json", ".txt": "text"}


class Finding(Clause, kw_only=True):
    framework: str
    status: Status


class Report(msgspec.Struct):
    basis: str
    caveats: list[str]
    frameworks: list[str]
    gaps: int
    clauses: list[Finding]
    controls: dict[str, dict[str, Any]]
    run: dict[str, Any]


def report(options: argparse.Namespace) -> int:
    catalogue = load_catalogue()
    with offline_run(options, *filter(None, [options.config])) as run:
        try:
            frameworks = catalogue.chosen(options.applies)
            if options.out:
                if options.out.suffix.lower() not in _SUFFIXES and not options.format:
                    cause = f"--out: {options.out} ends in none of {', '.join(_SUFFIXES)}."
                    raise GlpError(cause, "Choose one. For a PDF, print the HTML file to one.")
                require_new(options.out)
            basis = from_file(options.config) if options.config else from_daemon(options)
        except GlpError as error:
            raise CannotCheck(error.cause, error.remedy) from None  # exit 1 is kept for a gap
        standings = {name: CONTROLS[name](basis) for name in catalogue.controls}
        findings = [_judge(name, clause, standings) for name, each in frameworks.items() for clause in each.clauses]
        gaps = sum(finding.status == "gap" for finding in findings)
        status = run["exit_code"] = int(options.fail_on_gap and gaps > 0)
    used = {name for finding in findings for name in finding.controls}
    controls = {name: standing._asdict() for name, standing in standings.items() if name in used}
    _deliver(
        options, catalogue, Report(basis.description, catalogue.caveats, [*frameworks], gaps, findings, controls, run)
    )
    return status


def run_facts(run: dict[str, Any]) -> list[tuple[str, Cell]]:
    facts: list[tuple[str, Cell]] = [
        ("Release", f"glp-audit {run['product_version']}"),
        ("Run by", f"{run['os_user']} on {run['host']}"),
        ("Time", f"{run['started_at'][:19].replace('T', ' ')} UTC"),
        ("Command", " ".join(["glp-audit", *run["arguments"]])),
    ]
    return facts + [("Input", [each["name"], f"SHA-256 {each['sha256']}"]) for each in run["inputs"]]


def reference(clause: Clause) -> list[str]:
    return [clause.ref or "No number", *([] if clause.confirmed else ["(unconfirmed)"])]


def _judge(framework: str, clause: Clause, standings: dict[str, Standing]) -> Finding:
    status: Status = "not_provided" if clause.not_provided else "procedure"
    if clause.controls:
        status = "supported" if all(standings[name].holds for name in clause.controls) else "gap"
    return Finding(**msgspec.structs.asdict(clause), framework=framework, status=status)


def _deliver(options: argparse.Namespace, catalogue: Catalogue, made: Report) -> None:
    def written_as(form: str) -> str:
        if form == "json":
            return json_text(made) + "\n"
        return FORMS[form](_document(catalogue, made))

    if not options.out:
        print(written_as("json" if options.json else options.format or "text"), end="")
        return
    form = options.format or _SUFFIXES[options.out.suffix.lower()]
    options.out.write_text(written_as(form), encoding="utf-8")
    summary = printable(f"Wrote {options.out}. Clauses: {len(made.clauses)}. Gaps: {made.gaps}.")
    print(written_as("json").rstrip() if options.json else summary)


def _document(catalogue: Catalogue, made: Report) -> Document:
    by_framework = {name: [each for each in made.clauses if each.framework == name] for name in made.frameworks}
    counts = {name: Counter(each.status for each in findings) for name, findings in by_framework.items()}
    summary = [
        (catalogue.frameworks[name].short, "; ".join(f"{WORDS[key]}: {count[key]}" for key in WORDS if count[key]))
        for name, count in counts.items()
    ]
    controls: list[list[Cell]] = [
        [
            catalogue.controls[name].title,
            Verdict("In force", "good") if standing["holds"] else Verdict("NOT IN FORCE", "bad"),
            standing["evidence"],
            "" if standing["holds"] else catalogue.controls[name].needs,
        ]
        for name, standing in sorted(made.controls.items(), key=lambda item: item[1]["holds"])
    ]
    blocks: list[Block] = [
        Verdict(f"Gaps in {made.gaps} of the {len(made.clauses)} clauses listed.", "bad" if made.gaps else "good"),
        Table({"Item": 20, "Value": 80}, [("Configuration", made.basis), *run_facts(made.run)], "facts"),
        *made.caveats,
        Heading("Summary"),
        Table({"Framework": 28, "Clauses": 72}, summary, "facts"),
        KEY,
        Heading("Controls in this configuration"),
        Table({"Control": 20, "State": 15, "Evidence": 37, "It needs": 28}, controls),
    ]
    columns = {"Clause": 14, "Asks": 27, "Verdict": 12, "Because": 22, "The lab must": 25}
    for name, findings in by_framework.items():
        framework = catalogue.frameworks[name]
        rows = [[reference(f), f.asks, WORDS[f.status], _because(catalogue, made, f), f.lab] for f in findings]
        blocks += [Heading(framework.title), framework.source, Table(columns, rows)]
    return Document(
        "Regulatory report", blocks, f"Regulatory report, {made.run['host']}, {made.run['started_at'][:19]}Z"
    )


def _because(catalogue: Catalogue, made: Report, finding: Finding) -> Cell:
    lines = []
    for label, holds in (("Not in force", False), ("In force", True)):
        names = [name for name in finding.controls if made.controls[name]["holds"] == holds]
        lines += [f"{label}: {', '.join(catalogue.controls[name].title for name in names)}."] if names else []
    return lines or finding.not_provided
