"""`search`, `show`, `tail`, `verify` and `status`, and the tools that share their operations."""

import json
import os
import pty
import subprocess
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.support.host import text_of
from tests.support.journals import copy_journal, unguarded
from tests.support.lab import Lab
from tests.support.programs import GLP_AUDIT

ODD_REASON = "Größe 日本語 =1+1 <b> \x1b[2J\u202e"


@pytest.fixture(scope="module")
def site():
    with Lab() as lab:
        host = lab.start().host()
        host.call("lab__echo", text="hello")
        host.call("lab__write_cell", cell="A1", _glp_reason=ODD_REASON)
        host.call("lab__delete_sheet", _glp_reason="Tidy")
        yield lab


def tools_found(site, *filters):
    return [row["tool"] for row in site.json("search", "--server", "lab", *filters)]


def test_search_filters_by_glob_person_status_and_class(site):
    assert tools_found(site) == ["lab__echo", "lab__write_cell", "lab__delete_sheet"]
    assert tools_found(site, "--tool", "lab__*e_*") == ["lab__write_cell", "lab__delete_sheet"]
    assert tools_found(site, "--status", "denied") == ["lab__delete_sheet"]
    assert tools_found(site, "--class", "gxp_data") == ["lab__write_cell"]
    assert tools_found(site, "--principal", "nobody") == []
    assert tools_found(site, "--newest-first", "--limit", 1) == ["lab__delete_sheet"]


def test_until_a_day_includes_that_day_and_an_offset_is_honoured(site):
    first, *_, last = (datetime.fromisoformat(call["timestamp"]) for call in site.calls() if call["server"])
    assert len(tools_found(site, "--since", first.astimezone().date(), "--until", last.astimezone().date())) == 3
    far_east = timezone(timedelta(hours=13))
    assert len(tools_found(site, "--since", first.astimezone(far_east).isoformat())) == 3
    assert tools_found(site, "--until", (first - timedelta(seconds=1)).astimezone(far_east).isoformat()) == []
    assert tools_found(site, "--since", (datetime.now(UTC) + timedelta(days=2)).date()) == []


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["--principle", "ada"], "Did you mean `--principal`?"),
        (["--status", "denyed"], "Did you mean `denied`?"),
        (["--since", "01/02/2027"], "ambiguous"),
        (["--since", "2027-02-01", "--until", "2027-01-01"], "Swap them"),
    ],
)
def test_a_wrong_filter_is_refused_with_the_remedy(site, arguments, remedy):
    done = site.cli("search", *arguments, status=None)
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert remedy in done.stderr


def test_text_from_a_model_stays_text_in_every_output(site):
    (write,) = site.json("search", "--tool", "lab__write_cell")
    assert write["reason"] == ODD_REASON
    for command in (["search"], ["show", write["seq"]], ["tail", "-n", 100], ["show", write["seq"], "--json"]):
        shown = site.cli(*command).stdout
        assert "Größe 日本語 =1+1 <b> \\u001b[2J\\u202e" in shown
        assert not {"\x1b", "\u202e"} & set(shown)


def test_show_gives_the_whole_call_from_either_of_its_entries(site):
    seq = site.calls()[0]["seq"]
    (outcome,) = site.entries(request=seq)
    shown = site.json("show", outcome["seq"])
    assert (shown["seq"], shown["status"], shown["arguments"]) == (seq, "ok", '{"text":"hello"}')
    assert [each["entry"]["kind"] for each in shown["entries"]] == ["request", "outcome"]
    assert "There is no entry 99999" in site.cli("show", 99999, status=1).stderr


def test_reading_the_trail_is_itself_recorded(site):
    site.cli("search", "--tool", "looked-for")
    entry = site.entries(method="glp/search")[-1]
    assert (entry["principal"]["id"], entry["principal"]["role"], entry["record_class"]) == ("ada", "qa", "access")
    assert "looked-for" in site.json("show", entry["seq"])["arguments"]


def test_the_tools_search_in_pages_and_verify(site):
    host = site.host("--role", "qa")
    first = host.call("glp_search_audit", server="lab", limit=2)["result"]["structuredContent"]
    rest = host.call("glp_search_audit", server="lab", cursor=first["next_cursor"])["result"]["structuredContent"]
    assert (first["entries"] + rest["entries"], rest["next_cursor"]) == (site.json("search", "--server", "lab"), None)
    assert "Did you mean `principal_id`?" in text_of(host.call("glp_search_audit", principal="ada"))
    assert host.call("glp_verify_chain")["result"]["structuredContent"]["ok"] is True


def test_tail_follows_calls_as_they_end(lab):
    host = lab.start().host()
    host.call("lab__echo")
    command = [GLP_AUDIT, "tail", "--follow", "--json", "--socket", lab.socket]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as tail:
        try:
            assert json.loads(tail.stdout.readline())["tool"] == "lab__echo"
            host.call("lab__write_cell", seconds=0.5, _glp_reason="Later")
            row = json.loads(tail.stdout.readline())
            assert (row["reason"], row["status"]) == ("Later", "ok")
        finally:
            tail.terminate()


def test_a_head_saved_earlier_passes_after_the_trail_has_grown_and_a_wrong_one_fails(site):
    head = site.cli("verify", "--print-head").stdout.strip()
    site.cli("search")
    site.cli("verify", "--expect-head", head)
    site.cli("verify", site.journal, "--expect-head", head)
    seq, digest = head.split(":")
    assert "rewritten" in site.cli("verify", "--expect-head", f"{int(seq) - 1}:{digest}", status=1).stdout
    assert "cut" in site.cli("verify", site.journal, "--expect-head", f"99999:{digest}", status=1).stdout
    site.cli("verify", "--expect-head", "", status=2)


def test_verify_names_an_edited_entry_and_the_last_good_one_and_leaves_no_files(lab, tmp_path):
    lab.start().host().call("lab__write_cell", _glp_reason="Typo")
    lab.stop()
    seq, copy = lab.calls()[0]["seq"], copy_journal(lab.journal, tmp_path)
    lab.cli("verify", copy)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["journal.db", "journal.head"]
    with unguarded(copy) as database:
        database.execute("UPDATE journal SET entry = replace(entry, 'Typo', 'Plan')")
    said = lab.cli("verify", copy, status=1).stdout
    assert f"Entry {seq} was altered" in said
    assert f"The last good entry before that is {seq - 1}." in said


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 100])
def test_verify_cannot_check_a_missing_empty_or_foreign_file(lab, tmp_path, content):
    if content is not None:
        (tmp_path / "journal.db").write_bytes(content)
    assert lab.cli("verify", tmp_path / "journal.db", status=2).stdout == ""
    assert (tmp_path / "journal.db").exists() == (content is not None)


def test_with_no_daemon_the_message_names_the_socket_and_the_remedy(lab):
    assert str(lab.socket) in lab.cli("status", status=1).stderr
    assert "glp-audit serve" in lab.cli("verify", status=2).stderr


def test_verify_shows_progress_on_a_terminal_only(lab):
    lab.start()
    with lab.raw_connection() as connection, connection.makefile("rb") as lines:
        connection.sendall(b'{"jsonrpc":"2.0","id":0,"method":"glp/hello","params":{"wire":1}}\n')
        lines.readline()
        for _ in range(110):
            connection.sendall(b"x\n" * 200)
            assert all(lines.readline() for _ in range(200))
    assert lab.cli("verify").stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([GLP_AUDIT, "verify", "--socket", lab.socket], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.set_blocking(ours, False)
    assert b" entries (" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("method", ["signature", "call/reconciled"])
def test_show_takes_no_request_of_a_host_for_a_signature_or_a_finding(site, method):
    site.host().request(method)
    shown = site.json("show", site.entries(method=method)[-1]["seq"])
    assert (shown["method"], shown.get("decisions")) == (method, None)
