"""The commands of the README and the guides, taken from their pages and typed against a real daemon."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest

from tests.docs.pages import blocks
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
from tests.support.approvals import id_in, with_people
from tests.support.host import Host, succeeded
from tests.support.https import HttpsLab
from tests.support.lab import Lab
from tests.support.programs import as_uid, need
from tests.support.reference_trails import OLIVE, write_trail
from tests.support.regulated import ADA
from tests.support.remote import Remote
from tests.support.signers import enrol
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def worked_lab():
    """Ada has made a write and a refused call. The tests that share this lab change no setting."""
    with Lab() as lab:
        (lab.folder / "share").mkdir()
        lab.config["anchors"] = {"qa": {"kind": "folder", "path": str(lab.folder / "share")}}
        lab.config["bodies"] = {"tools": {"lab__echo": {"mode": "hash_only"}}}
        host = lab.start().host("--study", "S-114")
        host.call("lab__delete_sheet")
        host.call("lab__write_cell", cell="A1", value="balance of sample 42", _glp_reason=REASON)
        lab.write = last_call(lab)
        host.call("lab__echo", text="id,mass\n7,1.15\n")
        lab.read = last_call(lab)
        lab.key = lab.cli("key").stdout.strip()
        yield lab


def test_the_readme_leads_from_a_hosts_server_to_a_recorded_call(lab):
    with Reader(lab, "README.md") as reader:
        del reader.env["GLP_AUDIT_SOCKET"]
        file = cursor_with_a_server(lab, reader.home)
        reader.run("init")
        reader.run("wire")
        serve(reader)
        entry = json.loads(file.read_text())["mcpServers"]["lab"]
        host = Host([entry["command"], *entry["args"]])
        assert succeeded(host.call("write_cell", cell="A1", _glp_reason=REASON))
        host.close()
        reader.env["GLP_AUDIT_SOCKET"] = reader.type(reader.take("export")[0] + "\nprintf %s $GLP_AUDIT_SOCKET")
        assert re.search(f"lab__write_cell +ok +{REASON}", reader.run("search"))
        assert "Intact" in reader.run("verify")


def test_hosts_are_wired_and_unwired(worked_lab):
    with Reader(worked_lab, "hosts.md", {"sudo tee /usr/local/share/zsh/site-functions/": "tee "}) as reader:
        before = (file := cursor_with_a_server(worked_lab, reader.home)).read_text()
        assert "direct" in reader.run("hosts list")
        reader.run("wire")
        wired = json.loads(file.read_text())["mcpServers"]["lab"]
        shown = json.loads(f"{{{blocks('hosts.md', 'json')[0]}}}")["fs"]
        assert (Path(wired["command"]).name, wired["args"][::2]) == (Path(shown["command"]).name, shown["args"][::2])
        reader.run("wire --add")
        reader.run("unwire")
        assert file.read_text() == before
    assert (reader.home / "_glp-audit").read_text().startswith("#compdef")


def test_a_write_is_found_by_person_study_and_text(worked_lab):
    swaps = january(worked_lab) | {"1234": worked_lab.write}
    with Reader(worked_lab, "search.md", swaps) as reader:
        for words in ("--principal", "search --study", "--text", "show"):
            assert REASON in reader.run(words)
        host = Host(reader.program("glp-audit-shim"), env=reader.env)
        assert succeeded(host.call("lab__big", size=1))
        host.close()
    assert worked_lab.entries(tool="lab__big")[0]["via"]["study"] == "S-114"


@pytest.mark.long
def test_the_console_opens_at_the_link_that_it_prints(worked_lab):
    with Reader(worked_lab, "console.md") as reader:
        assert "Ada Analyst" in first_page_of_the_console(reader)


def test_reports_are_written(worked_lab):
    with Reader(worked_lab, "reports.md", january(worked_lab)) as reader:
        pass
    assert {file.read_bytes()[:2] for file in reader.home.iterdir()} >= {b"%P", b"PK"}


def test_a_regulatory_report_is_made_for_the_daemon_and_for_a_draft(worked_lab):
    with Reader(worked_lab, "regulations.md", {"draft.toml": worked_lab.config_file}) as reader:
        reader.run("--fail-on-gap", status=1)  # the personal profile has gaps
    assert "11.10" in (reader.home / "report.html").read_text()


def test_a_withheld_result_is_proved(worked_lab):
    with Reader(
        worked_lab, "bodies.md", {"412": worked_lab.read, "without spaces": "as Python's json module spells it"}
    ) as reader:
        (reader.home / "readings.csv").write_text("id,mass\n7,1.15\n")


def test_copies_are_verified_by_key_checkpoint_and_anchor(worked_lab):
    lab, copy = worked_lab, worked_lab.folder / "copy"
    swaps = january(lab) | {"KEY": lab.key} | dict.fromkeys(("/media/copy", "COPY", "trail-2027"), copy)
    with Reader(lab, "proof.md", swaps) as qa:
        qa.run("key >")
        qa.run("checkpoint >")
        wait_for(lambda: lab.entries(method="anchor/stored"))
        # An anchor that is ahead of the copy would read as a cut tail.
        qa.type("mkdir share; cp ../share/*.checkpoint share")
        (qa.home / "anchors.toml").write_text('[anchors.qa]\nkind = "folder"\npath = "share"\n')
        lab.cli("archive", "create", "--out", copy)
        assert "by a key that you gave" in qa.run("verify")
    swaps |= {"lab.key": qa.home / "lab.key", "last-visit.checkpoint": next(qa.home.glob("*.checkpoint"))}
    with Reader(lab, "inspector.md", swaps) as inspector:
        assert re.search("Unchanged up to entry [0-9]+ since", inspector.run("--checkpoint"))
        lab.cli("prove", lab.write, "--out", inspector.home / "record.tlog-proof")
    with Reader(lab, "anchors.md", swaps | {"anchors.toml": qa.home / "anchors.toml"}) as reader:
        assert "Anchored up to entry" in reader.run("verify --anchors")
    with Reader(lab, "export.md", swaps) as reader:
        pass
    assert "lab__delete_sheet" in (reader.home / "denied.json").read_text()


def test_the_references_config_and_trail_are_taken_over(worked_lab):
    swaps = {"/etc/glp-audit/": "", "/opt/glp-audit/bin/": "", "--account ada": "--account nobody"}
    with Reader(worked_lab, "moving-from-the-reference.md", swaps) as reader:
        (reader.home / "data").mkdir()
        write_trail(reader.home / "data/audit.jsonl", [{}, {}])
        (reader.home / "config.json").write_text(json.dumps({"principal": OLIVE, "policy": {"allow": ["old__*"]}}))
    assert tomllib.loads((reader.home / "glp-audit.toml").read_text())["policy"]["allow"] == ["old__*"]
    assert [call["role"] for call in worked_lab.calls()].count("imported operator") == 2


def test_the_policy_is_amended_and_a_changed_tool_accepted(lab):
    script = Path(lab.config["upstreams"]["lab"]["args"][0]).read_text().replace("write_cell", "write_file")
    (server := lab.folder / "fs.py").write_text(script)
    lab.config["principals"]["ivan"] = lab.config["principals"].pop("ada")
    lab.config["principals"]["ada"] = {"name": "Ada Analyst", "account": ADA, "roles": ["operator"]}
    lab.config |= {"policy": {"allow": ["fs__*", "lims__*"]}, "upstreams": {"fs": lab.script(server, os.devnull)}}
    host = lab.start().host()
    assert succeeded(host.call("fs__write_file", _glp_reason=REASON))
    with Reader(lab, "policy-changes.md", january(lab), person="ivan") as reader:
        (reader.home / "draft.toml").write_text('[policy]\nallow = ["fs__read_*"]\n')
        assert "fs__write_file" in reader.run("policy test")
    host.close()
    server.write_text(script.replace("Write `value`", "Put `value`"))
    host = lab.host()
    assert not succeeded(host.call("fs__write_file", _glp_reason=REASON))
    with Reader(lab, "mcp.md", person="ivan") as reader:
        assert re.search("fs__write_file +withheld", reader.run("tools"))
    assert succeeded(host.call("fs__write_file", _glp_reason=REASON))


def test_an_unknown_call_is_reconciled_and_its_period_reviewed(lab):
    with_people(lab).config["review"] = {"working_days": []}
    host = lab.start().host(uid=ADA)
    enrol(lab, "quinn")
    host.call("lab__write_cell", cell="B4", _glp_reason=REASON)
    write = last_call(lab)
    host.call("lab__crash", _glp_reason=REASON)
    swaps = {"412": last_call(lab), "sheets__write_cell": "lab__crash"}
    with Reader(lab, "reconciliation.md", swaps, person="quinn") as reader:
        assert "lab__crash" in reader.run("reconcile")
    with Reader(lab, "review.md", january(lab) | {"1234": write}, person="quinn") as reader:
        reader.run("periods")
        groups = re.findall(r"\bg[0-9a-f]{10}\b", reader.run("review --since"))
        reader.swaps["g1a2b3c4d5e"] = groups[0]
        for words in ("review show", "show", "flag", "close"):
            reader.run(words)
        sign = reader.take("sign")[0]
        assert "open" in reader.type(sign, status=1)
        reader.type(sign.replace("sign", f"close {' '.join(groups)} --comment 'Looked at'"))
        reader.type(sign)


def test_a_new_signer_is_confirmed_and_an_approver_sees_the_old_value(lab):
    (studies := lab.folder / "studies/42").mkdir(parents=True)
    (studies / "mass.txt").write_text("mass 1.10")
    lab.config["upstreams"] = {"fs": {"command": need("mcp-server-filesystem"), "args": [str(studies)]}}
    with_people(lab, **setting_of("approvals.md")["policy"] | {"approval_wait_seconds": 0})
    lab.config["policy"]["shipped_old_values"] = {"fs": "server-filesystem"}
    enrol(lab.start(), "pia", "quinn")
    with Reader(lab, "signatures.md") as reader:
        reader.swaps["7K2M-Q9XD-41TB"] = re.search(r"confirm ada (\S+)", reader.run("enrol"))[1]
        reader.run("confirm", "pia")
    host = lab.host(uid=ADA, name="claude-code")
    write = {
        "path": str(studies / "mass.txt"),
        "content": "mass 1.15",
        "_glp_reason": "The balance printout says 1.15 g",
    }
    held = id_in(host.call("fs__write_file", **write))
    with Reader(lab, "approvals.md", person="pia") as reader:
        reader.run("approvals")
        reader.type(f"glp-audit approve {held[:8]}")
    assert succeeded(host.call("fs__write_file", **write))


def test_a_login_at_a_shared_workstation_names_the_calls(lab):
    as_uid(ADA)
    shared = setting_of("shared-workstation.md")
    lab.config["login"] = shared["login"] | {"accounts": [ADA]}
    lab.config["principals"] = {key: person | {"account": ADA} for key, person in shared["principals"].items()}
    lab.config["principals"]["root"] = {"name": "Root", "account": 0, "roles": ["admin"]}
    host = lab.start().host(uid=ADA)
    with Reader(lab, "shared-workstation.md") as reader:
        reader.type(re.search("glp-audit signer confirm .*", reader.run("enrol"))[0], "root")
        reader.run("login")
        assert succeeded(host.call("lab__echo"))
    assert not succeeded(host.call("lab__echo"))
    assert [call["principal_id"] for call in lab.calls() if call["tool"] == "lab__echo"] == ["ada", "unknown"]


def test_bodies_are_erased_by_two_people_and_an_archive_changes_hands(lab):
    with_people(lab).config["principals"]["pia"]["roles"] = ["qa"]
    host = lab.start().host(uid=ADA)
    enrol(lab, "quinn", "pia")
    swaps = {}
    for number in ("412", "418"):
        host.call("lab__echo", text="A donor's name")
        swaps[number] = last_call(lab)
    with Reader(lab, "retention.md", swaps, person="quinn") as reader:
        erase = reader.take("erase")[0]
        reader.type(erase)
        assert "donor" in str(lab.calls())
        reader.type(f"{erase}\ntest $? -le 1", "pia")  # 1 while a reader, such as the indexer, puts off the last step
        wait_for(lambda: lab.entries(method="erase/done"))
        assert "donor" not in str(lab.calls())
    swaps = {"KEY": lab.cli("key").stdout.strip(), " [CHECKPOINT ...]": ""}
    with Reader(lab, "archives.md", swaps, person="root") as reader:
        reader.type("glp-audit archive create --out FOLDER")


def test_a_token_lets_curl_write_through_a_route():
    with HttpsLab() as lab, Remote(lab.ca) as lims:
        lab.config |= setting_of("rest-and-llm.md")
        lab.config["upstreams"]["lims"] |= lims.upstream("/api/v2")
        with Reader(lab.start(), "https.md") as admin:
            token = re.search(r"glp_\S+", admin.run("token create"))[0]
        with Reader(lab, "rest-and-llm.md", {"https://labpc.lab.example:8443": lab.url}) as reader:
            reader.env |= {"TOKEN": token, "CURL_CA_BUNDLE": lab.ca.file}
            assert reader.type(reader.take("curl")[0].replace("curl", need("curl"), 1)) == '{"done": true}'
        assert [(seen.target, seen.body) for seen in lims.seen] == [("/api/v2/samples/S-17/results", b'{"mass": 1.10}')]
        assert [(call["tool"], call["reason"]) for call in lab.calls() if call["principal_id"] == "ben"] == [
            ("lims__POST /samples/S-17/results", "Second weighing")
        ]


def test_the_evidence_register_is_loaded_and_shows_its_gaps(lab):
    lab.config["principals"] = {"sam": setting_of("evidence.md")["principals"]["sam"] | {"account": os.geteuid()}}
    with Reader(lab.start(), "evidence.md", person="sam") as reader:
        evidence_sheet(reader.home / "evidence.xlsx", "E-1")
        reader.run("load")
        reader.run("import")
        gaps = reader.run("gaps")
    assert ("CC6.2" in gaps, "CC6.1" in gaps) == (True, False)
