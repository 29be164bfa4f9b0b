"""`glp-audit qualify`: runs the checks, and writes the report."""

import argparse
import itertools
import platform
import re
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

import apsw

from glp_client.control import ask
from glp_client.doctor.findings import Site
from glp_client.qualification import installation, operation, package
from glp_client.qualification.report import WORDS, Qualification, conclusion, document, in_words, requirements
from glp_client.qualification.results import Result
from glp_client.regulations.document import as_html, as_markdown, require_new
from glp_client.runs import offline_run
from glp_client.terminal import print_json, printable
from glp_daemon.journal.files import file_sha256
from glp_schema import __version__
from glp_schema.control.evidence import RECORD_QUALIFICATION, QualificationParams
from glp_schema.errors import CannotCheck, GlpError, suggest

EXIT_STATUS = {"passed": 0, "failed": 1, "incomplete": 2}
ALL_NAMES = [*(check.name for check in installation.CHECKS), *(check.name for check in operation.CHECKS)]


def qualify(options: argparse.Namespace) -> int:
    out = options.out or Path(f"glp-audit-qualification-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.html")
    try:
        names = _chosen(options.only)
        if options.record and options.only:
            raise GlpError("A partial run is not recorded as a qualification.", "Leave out --only or --record.")
        if out.suffix.lower() not in (".html", ".htm", ".md"):
            raise GlpError(f"--out: {out} ends in neither .html nor .md.", "For a PDF, print the HTML file to one.")
        require_new(out)
        site = installation.site_of(options.config)
    except GlpError as error:
        raise CannotCheck(error.cause, error.remedy) from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch daemon and its folder go too
    with offline_run(options, *([site.config_path] if site else [])) as run:
        results = []
        for result in itertools.chain(
            installation.installation_results(site, names), operation.operational_results(names)
        ):
            results.append(result)
            if not options.json:
                _show(result)
        verdict = _verdict(results, site)
        run["exit_code"] = EXIT_STATUS[verdict]
        made = Qualification(
            verdict=verdict,
            profile=site.config.profile if site else None,
            left_out=[name for name in ALL_NAMES if name not in names],
            system=_system(),
            libraries={library.name: library.version for library in package.libraries()},
            requirements=requirements(results),
            checks=results,
            report=printable(str(out)),
            run=run,
        )
        out.write_text((as_markdown if out.suffix.lower() == ".md" else as_html)(document(made)), encoding="utf-8")
    if options.json:
        print_json(made)
    else:
        print(f"\n{conclusion(made)}\nThe report to print and sign: {made.report}")
    if options.record:
        _record(options, made, out)
    return EXIT_STATUS[verdict]


def _record(options: argparse.Namespace, made: Qualification, out: Path) -> None:
    passed, digest = made.verdict == "passed", file_sha256(out)
    params = QualificationParams(passed=passed, report_sha256=digest, checks=len(made.checks), version=__version__)
    try:
        seq = ask(options, RECORD_QUALIFICATION, params)
    except GlpError as error:
        raise CannotCheck(
            f"The report is written, but the run is not on the trail. {error.cause}", error.remedy
        ) from None
    print(f"The run is on the trail as entry {seq}.", file=sys.stderr)


def _chosen(only: list[str] | None) -> list[str]:
    if only is None:
        return ALL_NAMES
    names = re.findall(r"[^\s,;]+", " ".join(only).lower()) or [""]
    for name in names:
        if name not in ALL_NAMES:
            raise GlpError(f"--only: there is no check `{name}`.", suggest(name, ALL_NAMES))
    return names


def _verdict(results: list[Result], site: Site | None) -> str:
    outcomes = {result.outcome for result in results}
    if "failed" in outcomes:
        return "failed"
    return "incomplete" if "unchecked" in outcomes and site is not None and site.is_regulated else "passed"


def _system() -> dict[str, str]:
    return {
        "System": platform.platform(),
        "Python": f"{platform.python_version()}, {printable(sys.executable)}",
        "SQLite": apsw.sqlite_lib_version(),
        "Digest of the code": package.code_digest() or "None is recorded.",
    }


def _show(result: Result) -> None:
    print(f"{WORDS[result.outcome]:<12} {result.id} {result.name}: {result.claim}", flush=True)
    for step in result.steps:
        if step.outcome != "passed":
            print(f"{'':<12} {printable(in_words(step))}")
