"""What `verify`, reviews and exports say of a break or a loss, a search and a row say too."""

import shutil

import pytest

from glp_client.control import ControlClient
from glp_schema.control.trail import SEARCH, SHOW, SearchParams, ShowParams
from tests.client.console.visitor import Visitor
from tests.support.approvals import decide, id_in, quoted_in
from tests.support.console import running_console, start_with_reviewer
from tests.support.journals import unguarded
from tests.support.keeping import WHY, close_segment, write
from tests.support.regulated import ADA
from tests.support.signers import password_of

BROKEN = "Segment 2 is recorded as BROKEN"


@pytest.mark.long
def test_an_altered_row_is_never_shown_without_a_warning_once_the_break_is_known(lab):
    host = lab.start().host()
    sound = write(lab, host, "7.10")
    assert "gaps" not in lab.host("--role", "qa").call("glp_search_audit")["result"]["structuredContent"]
    close_segment(lab)
    altered = write(lab, host, "7.11")
    with unguarded(lab.journal) as database:
        database.execute("UPDATE journal SET entry = replace(entry, 'Analyst', 'Forged') WHERE seq = ?", (altered,))
    lab.cli("verify", status=1)
    with ControlClient(str(lab.socket)) as client:
        assert "is BROKEN" in client.call(SHOW, ShowParams(seq=altered)).warnings[0]
        assert "is BROKEN" in client.call(SEARCH, SearchParams()).gaps[0]
        close_segment(lab, ticket="DEV-17")
        assert client.call(SHOW, ShowParams(seq=sound)).warnings == []
    assert BROKEN in lab.cli("show", altered).stdout
    assert BROKEN in lab.host("--role", "qa").call("glp_search_audit")["result"]["structuredContent"]["gaps"][0]
    with running_console(lab) as link:
        visitor = Visitor(link).enter()
        assert [BROKEN in visitor.ask(path).text for path in ("/trail", f"/trail/{altered}")] == [True, True]


def test_a_search_that_finds_nothing_says_that_entries_were_lost(lab):
    lab.start().cli("backup", "--out", lab.folder / "backup")
    lost = write(lab, lab.host(), "7.10")
    lab.stop()
    lab.cli("restore", lab.folder / "backup", "--config", lab.config_file, "--reason", "Disk fault")
    found = lab.start().cli("search", "--json")
    assert (found.stdout.strip(), "recorded as LOST" in found.stderr) == ("[]", True)
    assert "recorded as LOST" in lab.cli("show", lost, status=1).stderr


@pytest.mark.long
def test_an_approved_write_is_shown_with_its_approval_when_the_held_call_is_gone(lab):
    host = start_with_reviewer(lab).host(uid=ADA)
    held = host.call("cells__set_checked", cell="A1", value="7.10", **WHY)
    close_segment(lab)
    decide(lab, id_in(held), person="rita", password=password_of("rita"))
    host.call("cells__set_checked", **quoted_in(held))
    [run] = lab.json("search", "--tool", "cells__set_checked", "--status", "ok")
    shutil.rmtree(lab.state_dir / "segments/000001")  # as a disposal does
    shown = lab.json("show", run["seq"])
    assert (shown["values"]["new"]["text"], "approved by Rita" in str(shown["decisions"])) == ("7.10", True)
