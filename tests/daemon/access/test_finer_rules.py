"""Rules for one person, on argument values, and on the rate of calls."""

import json
from pathlib import PurePosixPath

import pytest

from glp_daemon.access.policy import Policy
from glp_daemon.calls.call import Call, Nature
from glp_daemon.protocol.exact_json import parse
from glp_schema.config import PolicyConfig, parse_config
from glp_schema.entry import Actor
from glp_schema.errors import GlpError, Refusal
from glp_schema.shapes import convert
from tests.support.approvals import with_people
from tests.support.host import succeeded, text_of
from tests.support.regulated import ADA, BEN
from tests.support.waiting import wait_for

STUDY = {"arguments": ["path", "paths", "edits.file"], "under": ["/srv/42/"], "not_under": ["/srv/42/raw/é"]}
PERSON = 'profile = "personal"\nprincipals.ada = { name = "Ada", account = 0, roles = ["operator"] }\n'


def is_allowed(rule, arguments, person="ada", tool="fs__read"):
    policy = {"allow": ["*"], "read_tools": ["*"], "arguments": {"study": {"tools": ["fs__*"], **rule}}}
    params = {"arguments": parse((arguments if isinstance(arguments, str) else json.dumps(arguments)).encode())}
    call = Call(Actor(person, "", "operator", ""), None, "tools/call", Nature.TOOL, "fs", tool, params)
    try:
        Policy(convert(policy, PolicyConfig)).judge(call)
    except Refusal as refusal:
        return {"arguments:study": False}[refusal.rule]
    return True


@pytest.mark.parametrize(
    "path", ["/srv/42/a.txt", "//srv/./42//a", "/srv/42/..a", "/srv/42/日本\u3000語", "/srv/42/raw/e"]
)
def test_a_path_under_the_folder_is_allowed(path):
    assert is_allowed(STUDY, {"path": path})


@pytest.mark.parametrize(
    "path",
    [
        *("/srv/421/a", "/srv/42/../43/a", "/srv/42/link/../a", "srv/42/a", "~/a", "", "file:///srv/42/a", "/SRV/42/a"),
        *("/srv/42/..\\43", "/srv/42/.. ", '/srv/42/.."', "/srv/42/a\0", 42, True, {"path": "/srv/42/a"}),
        *("/srv/42/raw/é/a", "/srv/42/RAW/e\u0301", "/srv/42/raw/é ", "/srv/42/raw"),
    ],
)
def test_a_path_that_may_lie_elsewhere_is_refused_alone_in_a_list_and_nested(path):
    assert not is_allowed(STUDY, {"path": path})
    assert not is_allowed(STUDY, {"path": "/srv/42/a", "paths": ["/srv/42/b", path]})
    assert not is_allowed(STUDY, {"edits": [{"file": "/srv/42/a"}, {"file": path}]})


@pytest.mark.parametrize("arguments", [{}, {"path": None}, {"paths": []}, {"folder": "/etc"}])
def test_a_missing_argument_is_refused_unless_the_rule_says_that_it_is_optional(arguments):
    assert not is_allowed(STUDY, arguments)
    assert is_allowed(STUDY | {"optional": True}, arguments)


def test_a_rule_holds_only_for_its_tools_and_people():
    rule = STUDY | {"principals": ["ben"]}
    assert not is_allowed(rule, {}, "ben")
    assert is_allowed(rule, {}, "ada")
    assert is_allowed(rule, {}, "ben", "lims__read")


@pytest.mark.parametrize(
    "glob",
    [
        *("FS__write_file", "fs__Write_*", "write_*", "Write_?ile", "*WRITE*", " fs__write_file "),
        *("fs__move_*, fs__write_*", "write_file;move_file;", "fs__write_file my-fs__move_file"),
    ],
)
def test_a_glob_that_is_loosely_typed_restricts_but_permits_nothing(glob):
    def policy(**table):
        return Policy(convert(table, PolicyConfig))

    for name, is_meant in (("fs__write_file", True), ("fs__read_file", False)):
        for denying in ({"deny": [glob]}, {"principals": {"ada": {"deny": [glob]}}}):
            assert policy(allow=["*"], **denying).allows(name, Nature.TOOL, "ada").holds != is_meant
        assert policy(require_approval_for_writes=[glob]).needs_approval(name).holds == is_meant
        assert policy(write_tools=[glob]).is_write(name, hinted_read_only=True).holds == is_meant
        assert is_allowed(STUDY | {"tools": [glob]}, {}, tool=name) != is_meant
        assert not policy(allow=[glob]).allows(name, Nature.TOOL).holds
        assert policy(read_tools=[glob]).is_write(name, hinted_read_only=False).holds


@pytest.mark.parametrize("glob", ["*;*", "db__*;*", "db__*,*", "db__*;view=*"])
def test_a_glob_on_a_comma_or_semicolon_in_a_uri_is_no_list(glob):
    policy = Policy(convert({"allow": ["*"], "deny": [glob]}, PolicyConfig))
    assert not policy.allows("db__rows:1,2;view=raw", Nature.RESOURCE).holds
    assert policy.allows("db__rows:1", Nature.RESOURCE).holds


def test_a_denied_value_is_denied_in_any_case_and_a_class_of_letters_keeps_its_case():
    assert not is_allowed({"arguments": ["sql"], "deny": ["*drop *"]}, {"sql": "DROP TABLE results"})
    assert not is_allowed({"arguments": ["id"], "deny": ["*[!a-z]*"]}, {"id": "aB"})
    assert is_allowed({"arguments": ["id"], "deny": ["[A-Z]*"]}, {"id": "ab"})


def test_numbers_are_compared_exactly_and_other_values_by_glob():
    dose = {"arguments": ["mg"], "min": 0, "max": 0.3}
    assert all(is_allowed(dose, f'{{"mg":{mg}}}') for mg in ("0", "0.30", "3e-1", '"0.2"'))
    assert not any(
        is_allowed(dose, f'{{"mg":{mg}}}') for mg in ("0.3000000000000000001", "-1", "1e999", '"NaN"', "true")
    )
    sample = {"arguments": ["id"], "allow": ["S-*", "false"], "deny": ["*-locked"]}
    assert [is_allowed(sample, {"id": each}) for each in ("S-1", False, "s-1", "S-locked")] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("text", ["1_0", "\u0661\u0660", "\uff11\uff10", "Infinity"])
def test_text_that_only_some_servers_read_as_that_number_is_refused(text):
    at_least_five = {"arguments": ["ml"], "min": 5}
    assert all(is_allowed(at_least_five, {"ml": each}) for each in ("10", " +10. ", ".1E2"))
    assert not is_allowed(at_least_five, {"ml": text})


def test_the_keys_of_approvals_have_their_defaults():
    policy = parse_config(PERSON, PurePosixPath("/")).policy
    assert (policy.require_approval_for_writes, policy.require_signature_for_approvals) == (False, True)
    assert (policy.approval_wait_seconds, policy.approval_ttl_seconds, policy.rate_limits) == (45, 3600, {})


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('require_approval_for_writes = ["write_file"]', "matches nothing"),
        ('require_approval_for_writes = "yes"', "true or false"),
        ('arguments.a = { tools = ["*"], arguments = ["path"] }', "no condition"),
        ('arguments.a = { tools = ["*"], arguments = ["path"], under = ["studies"] }', "full path"),
        ('arguments.a = { tools = ["*"], arguments = ["path"], not_under = ["/srv/*/raw"] }', "full path"),
        ('arguments.a = { tools = ["*"], arguments = ["$.path"], deny = ["x"] }', "names"),
        ('arguments.a = { tools = ["*"], arguments = ["n"], min = 2, max = 1 }', "no number"),
        ("rate_limits.a = { calls = 0 }", "rate_limits.a.calls"),
        ('shipped_old_values.fs = "filesystem"', "Did you mean `server-filesystem`"),
        ('old_values.fs__w = { read = "r", not_found = ["*"] }', "every failure"),
    ],
)
def test_a_rule_that_could_not_work_is_a_mistake_in_the_config(line, said):
    with pytest.raises(GlpError, match=said):
        parse_config(f"{PERSON}policy.{line}", PurePosixPath("/"))


def test_a_rule_on_a_misspelt_principal_or_upstream_is_named():
    policy = {"principals": {"adda": {}}, "rate_limits": {"a": {"calls": 1, "principals": ["adda"]}}}
    policy = convert(policy | {"shipped_old_values": {"fss": "server-filesystem"}}, PolicyConfig)
    assert [each.partition("Did you mean ")[2] for each in policy.strangers(["ada"], ["fs"])] == ["`ada`?"] * 2 + [
        "`fs`?"
    ]


def test_each_person_lists_and_calls_by_their_own_rules_and_a_general_deny_still_wins(lab):
    own = {"ada": {"deny": ["lab__big"]}, "ben": {"allow": ["lab__mirror", "lab__delete_sheet"]}}
    rule = {"tools": ["lab__echo"], "arguments": ["text"], "allow": ["S-*"]}
    with_people(lab, allow=["lab__echo", "lab__big"], principals=own, arguments={"samples": rule}).start()
    ada, ben = lab.host(uid=ADA), lab.host(uid=BEN)
    assert [[name for name in host.tools() if "__" in name] for host in (ada, ben)] == [["lab__echo"], ["lab__mirror"]]
    for host, tool in ((ada, "echo"), (ada, "big"), (ben, "mirror"), (ben, "echo"), (ben, "delete_sheet")):
        host.call(f"lab__{tool}", text="S-1")
    assert "must match one of: S-*" in text_of(ada.call("lab__echo", text="other"))
    assert [entry["rule"] for entry in lab.entries(method="tools/call")] == [
        "allow:lab__echo",
        "principals.ada.deny:lab__big",
        "principals.ben.allow:lab__mirror",
        "principals.ben.allow:none",
        "deny:lab__delete_*",
        "arguments:samples",
    ]
    assert len(lab.effects()) == 2


def test_a_rate_limit_counts_each_person_across_connections_and_reloads_and_then_frees_up(lab):
    limit = {"calls": 2, "seconds": 3600, "writes_only": True}
    with_people(lab, rate_limits={"writes": limit}).start()
    first, second, ben = lab.host(uid=ADA), lab.host(uid=ADA), lab.host(uid=BEN)

    def write(host):
        return host.call("lab__write_cell", _glp_reason="Typo")

    assert [succeeded(write(host)) for host in (first, second, first, ben)] == [True, True, False, True]
    assert succeeded(first.call("lab__echo"))
    lab.reload()
    assert "allows 2 such calls in 3600 s" in text_of(write(second))
    assert len(lab.entries(rule="rate:writes", status="denied")) == 2
    limit["seconds"] = 0.2
    lab.reload()
    wait_for(lambda: succeeded(write(first)))
