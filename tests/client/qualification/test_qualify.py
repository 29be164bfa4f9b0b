import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from glp_client.qualification.operation import CHECKS
from tests.support.clock import running_from
from tests.support.programs import as_uid
from tests.support.regulated import RegulatedLab
from tests.support.waiting import wait_for


def observed(check):
    return " ".join(step["observed"] for step in check["steps"])


def rewrite(path, text):
    path.unlink()  # it is a hard link to the file that all tests share
    path.write_text(text)


@pytest.mark.long
def test_with_no_arguments_it_passes_from_the_wheel_and_leaves_only_the_report(installed):
    with tempfile.TemporaryDirectory() as scratch:
        done = installed.run(TMPDIR=scratch, TZ="Asia/Kolkata")
        assert not list(Path(scratch).iterdir())
    assert done.returncode == 0, done.stdout
    assert len(re.findall("^Passed +OQ-", done.stdout, re.MULTILINE)) == len(CHECKS)
    assert re.search("^Passed +IQ-02", done.stdout, re.MULTILINE)
    (report,) = installed.home.iterdir()
    page = report.read_text()
    for part in ("PASSED, with open points", "<th>Expected</th><th>Observed</th>", "+05:30", "<th>Signature</th>"):
        assert part in page
    rows = re.findall("<tr><td>R-.*", page)
    assert rows
    assert all("OQ-" in row or "IQ-" in row for row in rows)
    assert not re.search("<script|<link|<img|src=|href=|url\\(", page)


@pytest.mark.long
@pytest.mark.parametrize(
    ("zone", "now", "until"),
    [("Asia/Kolkata", "2027-01-03T01:00+05:30", "2027-07-03"), ("Etc/GMT+8", "2027-01-02T20:00-08:00", "2027-07-02")],
)
def test_the_retention_check_passes_while_the_lab_and_utc_have_different_days(installed, zone, now, until):
    status, checks = installed.qualify("--only", "retention", TZ=zone, **running_from(now))
    assert (status, checks["retention"]["steps"][0]["observed"]) == (0, f"until {until}")


def test_with_record_the_result_and_the_hash_of_the_report_go_on_the_trail(installed, lab):
    # The test above runs every check. One is enough here.
    installed.patch("glp_client/qualification/operation.py", "\ndef operational_", "\ndel CHECKS[1:]\ndef operational_")
    # With no list of hashes to hold it against, that change fails no check.
    (next(installed.packages.glob("*.dist-info")) / "direct_url.json").write_text('{"dir_info": {"editable": true}}')
    installed.qualify("--record", "--socket", lab.start().socket)
    (entry,), (report,) = lab.entries(subject="qualification"), installed.home.iterdir()
    assert (entry["status"], entry["detail"]["report_sha256"]) == (
        "ok",
        hashlib.sha256(report.read_bytes()).hexdigest(),
    )


def test_it_needs_no_root_and_adds_nothing_to_a_live_trail(installed, lab):
    lab.config["principals"]["ada"]["account"] = uid = 61020
    options = {"prefix": as_uid(uid), "GLP_AUDIT_SOCKET": str(lab.socket)}
    lab.start()
    installed.home = lab.folder / "home"
    installed.home.mkdir()
    os.chown(installed.home, uid, uid)
    names = "service,accounts,modes,clock,disk,upstreams,folders,hosts,login"
    _, checks = installed.qualify("--config", lab.config_file, "--only", names, **options)
    assert checks["login"]["outcome"] == "passed"
    assert all(entry.get("principal", {}).get("id") == "system" for entry in lab.entries())


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda path: rewrite(path / "glp_daemon/alerts.py", "# gone"), "alerts.py: changed"),
        (lambda path: (path / "glp_daemon/py.typed").unlink(), "py.typed: No such file"),
        (lambda path: (path / "glp_daemon/operations/extra.py").touch(), "operations/extra.py"),
    ],
)
def test_a_changed_missing_or_added_file_fails_it(installed, damage, named):
    damage(installed.packages)
    status, checks = installed.qualify("--only", "files")
    assert (status, checks["files"]["outcome"]) == (1, "failed")
    assert named in observed(checks["files"])


def test_a_library_that_is_too_old_or_changed_fails_it(installed):
    (info := installed.packages / "uvloop-0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: uvloop\nVersion: 0.1\n")
    (info / "RECORD").write_text("uvloop-0.1.dist-info/METADATA,sha256=other,1\n")
    _, checks = installed.qualify("--only", "Files, versions")
    assert [step["action"] for step in checks["versions"]["steps"] if step["outcome"] == "failed"] == [
        "Version of uvloop"
    ]
    assert "METADATA: changed" in observed(checks["files"])


def test_an_editable_install_is_not_checked_which_leaves_a_regulated_run_incomplete(installed):
    (next(installed.packages.glob("*.dist-info")) / "direct_url.json").write_text('{"dir_info": {"editable": true}}')
    status, checks = installed.qualify("--only", "files")
    assert (status, checks["files"]["outcome"]) == (0, "unchecked")
    assert "editable install" in observed(checks["files"])
    with RegulatedLab() as lab:
        lab.write_config()
        assert installed.qualify("--only", "files", "--config", lab.config_file)[0] == 2


def test_findings_on_accounts_systemd_and_the_clock_fail_only_the_regulated_profile(installed, lab):
    (clock := lab.folder / "timedatectl").write_text("#!/bin/sh\necho no\n")
    clock.chmod(0o755)
    arguments, path = ("--only", "service,accounts,clock", "--config"), f"{lab.folder}:{os.environ['PATH']}"
    lab.config["require_ntp"] = True
    lab.write_config()
    status, checks = installed.qualify(*arguments, lab.config_file, PATH=path)
    assert (status, [check["outcome"] for check in checks.values()]) == (0, ["noted"] * 3)
    with RegulatedLab() as regulated:
        regulated.config["principals"]["ada"]["account"] = 0
        regulated.write_config()
        status, checks = installed.qualify(*arguments, regulated.config_file, PATH=path)
    assert (status, [check["outcome"] for check in checks.values()]) == (1, ["failed"] * 3)
    assert "ada runs agents as root" in observed(checks["accounts"])


def test_a_daemon_that_cannot_start_fails_each_check_with_the_cause(installed):
    installed.patch("glp_daemon/serve.py", "import asyncio", "raise SystemExit('no way to start')")
    status, checks = installed.qualify("--only", "policy,roles")
    assert status == 1
    assert ["no way to start" in observed(check) for check in checks.values()] == [True, True]


def test_the_report_keeps_text_as_text_and_names_its_run(installed, lab):
    lab.config["upstreams"]["lab"]["command"] = "<script>alert(1)<|**x**\x1b[2J\u202e"
    lab.write_config()
    arguments = ("--only", "upstreams", "--config", lab.config_file, "--run-log", "runs.jsonl", "--out")
    shown = installed.run(*arguments, "r.html").stdout + installed.run(*arguments, "r.md").stdout
    page, markdown = ((installed.home / name).read_text() for name in ("r.html", "r.md"))
    assert "&lt;script&gt;alert(1)&lt;|**x**" in page
    assert r"\<script\>alert(1)\<\|\*\*x\*\*" in markdown
    assert not {"\x1b", "\u202e"} & set(shown + page + markdown)
    digest = hashlib.sha256(lab.config_file.read_bytes()).hexdigest()
    assert digest in page
    assert "This is a partial run" in page
    runs = [json.loads(line)["run"] for line in (installed.home / "runs.jsonl").read_text().splitlines()]
    assert [(run["exit_code"], run["inputs"][0]["sha256"]) for run in runs] == [(1, digest)] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "signed.html"], "exists already"),
        (["--out", "no/folder.html"], "cannot be written"),
        (["--out", "report.pdf"], "print the HTML file"),
        (["--only", "clock", "--record"], "partial run"),
        (["--only", "bakup"], "Did you mean `backup`?"),
        (["--config", "none.toml"], "cannot be read"),
    ],
)
def test_bad_input_is_refused_before_any_check_runs(lab, arguments, message):
    (lab.folder / "signed.html").write_text("signed")
    done = lab.cli("qualify", *arguments, status=2, cwd=lab.folder)
    assert message in done.stderr
    assert not done.stdout
    assert [(path.name, path.read_text()) for path in lab.folder.iterdir()] == [("signed.html", "signed")]


def test_when_it_is_ended_the_scratch_daemon_and_its_folder_go_too(lab):
    command = [sys.executable, "-m", "glp_client", "qualify", "--only", ",".join(check.name for check in CHECKS)]
    environment = os.environ | {"TMPDIR": str(lab.folder)}
    with subprocess.Popen(command, env=environment, cwd=lab.folder, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        children = wait_for(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text).split()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 130
    wait_for(lambda: not any(Path("/proc", child).exists() for child in children))
    assert not list(lab.folder.iterdir())
