"""The example of each command's help, which docs/cli.md repeats, typed against a real daemon."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.docs.props import (
    REASON,
    cursor_with_a_server,
    evidence_sheet,
    first_page_of_the_console,
    january,
    last_call,
    serve,
    setting_of,
)
from tests.docs.reader import Reader
from tests.support.approvals import id_in, with_approvals, with_people
from tests.support.host import Host, succeeded
from tests.support.keeping import close_a_segment_in_2010, with_signers, write
from tests.support.reference_trails import OLIVE, write_trail
from tests.support.regulated import ADA
from tests.support.signers import enrol, password_of
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def test_the_everyday_commands(lab):
    script = Path(lab.config["upstreams"]["lab"]["args"][0]).read_text().replace("write_cell", "write_file")
    (server := lab.folder / "fs.py").write_text(script)
    lab.config["upstreams"] = {"fs": lab.script(server, os.devnull)}
    lab.config["bodies"] = {"mode": "hash_only"}
    lab.write_config()
    swaps = {"/var/lib/glp-audit": lab.state_dir, "glp-audit init": "glp-audit init --output new.toml"}
    with Reader(lab, "cli.md", swaps) as reader:
        home = reader.home
        shutil.copy(lab.config_file, home)
        reader.run("config check")
        serve(reader)
        host = Host(reader.program("glp-audit shim"), env=reader.env)
        assert succeeded(host.call("write_file", cell="A1", _glp_reason=REASON))
        host.close()
        written = last_call(lab)
        swaps |= {"match 42": f"match {written}", "show 42": f"show {written}", "1234": written}
        swaps |= {
            f"--{end} {day}": f"--{end} {time}"
            for end, (day, time) in zip(("since", "until"), january(lab).items(), strict=True)
        }
        with reader.watching("tail") as lines:
            assert any("fs__write_file" in line for line in lines)
        assert "Ada Analyst" in first_page_of_the_console(reader)

        server.write_text(script.replace("Write `value`", "Put `value`"))
        assert re.search("fs__write_file +withheld", reader.run("glp-audit tools"))
        swaps["3f9c01ab77de"] = reader.run("token create").split("glp_")[1].split("_")[0]

        (home / "data").mkdir()
        trail = write_trail(home / "data/audit.jsonl", [{}, {}])
        reader.run("import trail")
        swaps["original 57"] = f"original {lab.entries(method='glp/import.trail')[0]['seq']}"
        (home / "config.json").write_text(json.dumps({"principal": OLIVE, "policy": {"allow": ["old__*"]}}))
        (home / "glp-audit.toml").unlink()
        reader.run("import config")
        shutil.copy(lab.config_file, home)

        cursor_with_a_server(lab, home, "filesystem")
        (home / ".local/share/bash-completion/completions").mkdir(parents=True)
        (home / "arguments.json").write_text('{"cell": "A1"}')
        (home / "draft.toml").write_text('[policy]\nallow = ["fs__read_*"]\n')
    assert (home / "audit.jsonl").read_bytes() == trail.read_bytes()
    assert {"january.pdf", "report.html", "new.toml"} <= {file.name for file in home.iterdir()}


def test_the_commands_of_approval_and_review(lab):
    with_approvals(lab, require_approval_for_writes=["lab__write_*"]).config["review"] = {"working_days": []}
    host = lab.start().host(uid=ADA)
    enrol(lab, "quinn")
    with Reader(lab, "cli.md", person="pia", part="review") as reader:
        for verb in ("approve ", "reject "):
            reader.swaps["44a0abc0"] = id_in(host.call("lab__write_cell", cell=verb, _glp_reason=REASON))[:8]
            if verb == "approve ":
                with reader.watching("--watch") as lines:
                    assert any(REASON in line for line in lines)
            reader.run(verb)
        assert succeeded(host.call("lab__write_cell", cell="approve ", _glp_reason=REASON))
        host.call("lab__crash", _glp_reason=REASON)
        reader.person, reader.swaps["412"] = "quinn", last_call(lab)
        reader.run("reconcile")
        reader.swaps |= january(lab)
        groups = re.findall(r"\bg[0-9a-f]{10}\b", reader.run("review --since"))
        reader.swaps["g1a2b3c4d5e"] = groups[0]
        reader.run("review show")
        reader.swaps["g1a2b3c4d5e"] = " ".join(groups)
    assert lab.entries(method="review/signed")


def test_the_commands_of_keeping(lab, monkeypatch):
    close_a_segment_in_2010(lab, monkeypatch, calls=2)
    host = with_signers(lab).host()
    swaps = {"/media/archive/": "", "/mnt/backup/": "", "--on 2027-01-31": "--on 2010-03-01"}
    swaps |= {"glp-audit.toml": lab.config_file, "412": write(lab, host, "Donor 1"), "418": write(lab, host, "Donor 2")}
    with Reader(lab, "cli.md", swaps, part="keeping") as reader:
        for words in ("complete", "hold", "release"):
            reader.run(words)
        for words, done in ("dispose", "segment/disposed"), ("erase", "erase/done"):
            reader.type(command := reader.take(words)[0])
            reader.type(f"{command}\ntest $? -le 1", "quinn")  # 1 while a reader puts off the last step
            wait_for(lambda: lab.entries(method=done))  # noqa: B023
        reader.run("backup --out")
        lab.stop()
        reader.run("restore")
        lab.start()
        reader.type("glp-audit verify trail-2027-01-31 --run-log runs.jsonl")
    assert "Intact" in lab.cli("verify").stdout


def test_the_commands_of_signers_and_logins(lab):
    with_people(lab).config["login"] = {"accounts": [bench := 61020]}
    lab.config["principals"]["bench"] = {"name": "Invented", "account": bench, "roles": ["operator"]}
    with Reader(lab.start(), "cli.md", part="people") as reader:
        reader.run("enrol", "ben")
        reader.swaps["7K2M-Q9XD-41TB"] = re.search(r"confirm ada (\S+)", reader.run("enrol"))[1]
        reader.run("confirm", "root")
        assert "Ada Analyst is logged in" in reader.run("login", "bench", answers={"assword: ": password_of("ada")})
        reader.run("logout", "bench")
        new = "a new and invented password"
        reader.run("password", answers={"New password: ": new, "again: ": new, "assword: ": password_of("ada")})
        reader.run("revoke")
        assert re.search("ada .*revoked", reader.run("list", "root"))


def test_the_commands_of_the_register(lab):
    lab.config["principals"] = {"sam": setting_of("evidence.md")["principals"]["sam"] | {"account": os.geteuid()}}
    with Reader(lab.start(), "cli.md", person="sam", part="evidence") as reader:
        evidence_sheet(reader.home / "q1.xlsx", "E-7")
        for words in ("load", "import", "add"):
            reader.run(words)
        reader.swaps["F-12"] = reader.run("open-finding").strip()
        assert reader.swaps["F-12"] in reader.run("findings")


def test_qualify_writes_the_report_that_it_is_told_to(lab):
    with Reader(lab, "cli.md", part="qualify") as reader:
        assert "Failed" not in reader.run()
    assert "PASSED" in (reader.home / "qualification.html").read_text()
