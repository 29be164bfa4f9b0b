"""What a lab goes through over the years: people leave, things are renamed, CAs change and segments pile up."""

import resource
import shutil
from pathlib import Path

import pytest

from glp_daemon.config_file import read_config
from glp_daemon.keeping import offline
from tests.support import quick_start
from tests.support.host import succeeded, text_of
from tests.support.https import Authority
from tests.support.journals import write_journal
from tests.support.keeping import WHY
from tests.support.remote import Remote
from tests.support.waiting import wait_for

# Starts a daemon that finds its accounts in a file, as lines of NAME:UID.
WITH_ACCOUNTS = """
import pathlib, pwd, runpy, sys

def find(field, value):
    for name, uid in (line.split(":") for line in pathlib.Path(__file__).with_name("accounts").read_text().split()):
        if (account := pwd.struct_passwd((name, "x", int(uid), int(uid), "", "/", "")))[field] == value:
            return account
    raise KeyError(value)

pwd.getpwnam, pwd.getpwuid = lambda name: find(0, name), lambda uid: find(2, uid)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
BEN = 61011


def test_whoever_is_given_a_leavers_uid_is_not_taken_for_the_leaver_and_an_alert_names_the_lost_account(lab):
    (script := lab.folder / "with_accounts.py").write_text(WITH_ACCOUNTS)
    (accounts := lab.folder / "accounts").write_text(f"ben:{BEN}")
    lab.config["principals"]["ben"] = {"name": "Ben Bench", "account": "ben", "roles": ["operator"]}
    lab.config["checks"] = {"every_seconds": 0.1}
    lab.start(prefix=[*quick_start.PYTHON, str(script)])

    accounts.write_text("")  # a directory that does not answer looks the same
    assert succeeded(lab.host(uid=BEN).call("lab__write_cell", value=1, **WHY))
    wait_for(lambda: "the next start will fail" in lab.cli("status").stdout)

    accounts.write_text(f"zoe:{BEN}")
    assert "now belongs to zoe" in text_of(lab.host(uid=BEN, greet=False).greet())
    assert lab.entries(rule="identity:unknown")[0]["principal"]["name"] == "zoe"

    del lab.config["principals"]["ben"]
    lab.reload()
    wait_for(lambda: "the next start will fail" not in lab.cli("status").stdout)


def rename(table, old, new):
    table[new] = table.pop(old)


def test_an_upstream_is_not_renamed_while_that_would_end_an_amended_deny(lab):
    lab.config["policy"]["deny"] = []
    lab.start().cli("policy", "add", "deny", "lab__write_*", "--reason", "Deviation 7")
    rename(lab.config["upstreams"], "lab", "bench")
    lab.write_config()
    assert "policy.deny: `lab__write_*` would not hold for `bench`" in lab.cli("reload", status=1).stderr

    lab.cli("policy", "add", "deny", "bench__write_*", "--reason", "The server is to be renamed")
    lab.reload()
    assert not succeeded(lab.host().call("bench__write_cell", value=1, **WHY))


def test_a_start_names_each_restriction_that_a_new_name_would_end_and_no_other(lab):
    stale = ["LAB__write_cell"]
    lab.config["policy"] = {
        "allow": ["*", "lab__*"],
        "deny": ["delete_*", "*__drop_[a-z]", "gone__*"],
        "write_tools": ["lab__read_*", "bench__*"],
        "require_approval_for_writes": stale,
        "principals": {"ada": {"deny": stale}},
        "arguments": {"dose": {"tools": stale, "arguments": ["value"], "max": 2}},
        "rate_limits": {"writes": {"tools": stale, "calls": 1}},
    }
    lab.config["bodies"] = {"tools": {"lab__*": {"mode": "hash_only"}}}
    lab.config["studies"] = {"rules": [{"tools": ["la*"], "arguments": ["study"]}]}
    lab.start().stop()
    rename(lab.config["upstreams"], "lab", "bench")
    lab.write_config()
    said = lab.cli("serve", "--config", lab.config_file, status=1, timeout=20).stderr.removeprefix("glp-audit: ")
    assert [line.partition(":")[0] for line in said.splitlines() if "would not hold" in line] == [
        "policy.require_approval_for_writes",
        "policy.principals.ada.deny",
        "policy.arguments.dose.tools",
        "policy.rate_limits.writes.tools",
        "bodies.tools",
        "studies.rules[0].tools",
    ]
    assert "bodies.tools: `lab__*` names no upstream" in lab.cli("config", "check", lab.config_file).stdout


def test_a_person_gets_no_new_id_while_that_would_end_a_rule_that_was_amended_for_them(lab):
    lab.start().cli("policy", "add", "principals.ada.deny", "lab__write_*", "--reason", "Not trained yet")
    lab.cli("policy", "set", "rate_limits.few", '{calls = 1, principals = ["ada"]}', "--reason", "Not trained yet")
    rename(lab.config["principals"], "ada", "aanalyst")
    lab.write_config()
    said = lab.cli("reload", status=1).stderr
    assert "policy.principals: `ada` would not hold for `aanalyst`" in said
    assert "policy.rate_limits.few.principals: `ada`" in said

    lab.config["policy"]["principals"] = {"aanalyst": {"deny": ["lab__write_*"]}}
    lab.config["policy"]["rate_limits"] = {"few": {"calls": 1, "principals": ["aanalyst"]}}
    lab.reload()


def test_an_upstreams_ca_file_is_replaced_under_a_running_daemon(lab):
    old, new = Authority(lab.folder, "old"), Authority(lab.folder, "new")
    with Remote(new) as remote:
        ca_file = shutil.copy(old.file, lab.folder / "trusted.pem")
        endpoints = [{"tool": "get", "method": "GET", "path": "/x"}]
        lab.config["upstreams"]["far"] = remote.upstream(kind="api", ca_file=str(ca_file), endpoints=endpoints)
        lab.config["policy"]["http_allow"] = ["GET /x"]
        host = lab.start().host()
        assert "not trusted" in text_of(host.call("far__get"))
        shutil.copy(new.file, ca_file)
        assert succeeded(host.call("far__get"))
        Path(ca_file).write_text(Path(old.file).read_text())
        assert "not trusted" in text_of(host.call("far__get"))


@pytest.mark.parametrize(("hard", "status", "said"), [(1024, 0, "Intact"), (32, 2, "ulimit")])
def test_more_segments_than_files_may_be_open_are_not_taken_for_damage(lab, monkeypatch, hard, status, said):
    write_journal(lab.state_dir, calls=1)
    lab.write_config()
    monkeypatch.setattr(offline, "find_breaks", lambda *_: [])
    for _ in range(16):
        offline.close_offline(read_config(lab.config_file), "End of the month", None, [], str)
    done = lab.cli(
        "verify",
        lab.state_dir,
        status=status,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, hard)),
    )
    assert said in done.stdout + done.stderr
