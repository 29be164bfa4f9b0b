"""Each operational check fails, at the step that should notice, once its control is broken in the installed code."""

import pytest

from glp_client.qualification.operation import CHECKS
from tests.support.programs import ROOT

PATH, POLICY = "glp_daemon/calls/path.py", "glp_daemon/access/policy.py"

# The check, the start of the step that must fail, and the file with what is replaced in it.
BREAKS = [
    (
        "recorded-first",
        "The tool's server finds",
        PATH,
        "\n        await self._record_request(call)\n        outcome = await self._forward(call, target)",
        "\n        outcome = await self._forward(call, target)\n        await self._record_request(call)",
    ),
    ("attribution", "Reason", PATH, "reason=call.reason,", ""),
    ("time-stamps", "The recorded time", "glp_daemon/journal/clock.py", "gmtime(second)", "gmtime(second - 86400)"),
    (
        "exact-content",
        "Arguments on",
        PATH,
        '"request"), call.payload',
        '"request"), call.payload.replace(b"1.10", b"1.1")',
    ),
    ("policy", "Call a denied", POLICY, "Globs(config.deny)", "Globs([])"),
    ("reasons", "Write with no", POLICY, "self.config.require_reason_for_writes", "False"),
    ("old-values", "Change 1.10", POLICY, "} | config.old_values", "}"),
    ("masking", "Send a field", "glp_daemon/journal/recorder.py", "if treatment.paths else", "if False else"),
    (
        "fail-closed",
        "Calls that reached",
        PATH,
        "\n        await self._record_request(call)\n        outcome",
        "\n        try:\n            await self._record_request(call)\n        except Recorded:\n"
        "            await target.forward(call)\n            raise\n        outcome",
    ),
    ("lost-answer", "Status on", "glp_daemon/calls/call.py", 'status: Status = "unknown"', 'status: Status = "failed"'),
    ("daemon-crash", "Kill and restart", "glp_daemon/daemon.py", "for seq in left_open:", "for seq in ():"),
    (
        "strangers",
        "Calls that reached",
        "glp_daemon/access/people.py",
        "self._actors.get(uid)) is None",
        "self._actors.get(uid) or [*self._actors.values()][0]) is None",
    ),
    ("https", "Connect with it once", "glp_daemon/gateway/identity/tokens.py", 'row.state == "revoked" or ', ""),
    (
        "roles",
        "An operator reads",
        "glp_daemon/access/roles.py",
        "{*_EVERYONE, USE_UPSTREAMS}",
        "{*_READERS, USE_UPSTREAMS}",
    ),
    ("change-control", "Change the config", "glp_daemon/revision.py", "_Body(self.changes,", "_Body([],"),
    (
        "append-only",
        "Delete an entry",
        "glp_migrations/0001_*.sql",
        "BEFORE DELETE ON journal\n",
        "BEFORE DELETE ON journal WHEN 0\n",
    ),
    (
        "tampering",
        "Verify a copy in which arguments",
        "glp_daemon/journal/verify_chain.py",
        "if found != committed and",
        "if False and",
    ),
    ("checkpoints", "Verify an older", "glp_daemon/proof/vouching.py", "outside.checkpoints", "[]"),
    (
        "search",
        "Search three",
        "glp_daemon/journal/search.py",
        "= filter_conditions(params)",
        "= filter_conditions(SearchParams())",
    ),
    ("encryption", "A field that", "glp_daemon/journal/cipher.py", "if self._key_id is None or", "if True or"),
    (
        "export",
        "Verify it after",
        "glp_daemon/verification.py",
        "return verify_package_against(path, expected, outside, progress)",
        "return Verdict(True, 1, Head(), [])",
    ),
    ("reports", "A reason that looks", "glp_client/reports/formats/*csv*.py", """.sub("\\0'",""", """.sub("\\0","""),
    (
        "backup",
        "Calls that a daemon",
        "glp_daemon/keeping/restore.py",
        "_files_of(StateFolder(ready)):",
        "journal_files(StateFolder(ready).journal):\n        shutil.rmtree(StateFolder(ready).segments, True)",
    ),
    ("retention", "A study was completed", "glp_schema/config/retention.py", '"swiss_glp": 10', '"swiss_glp": 9'),
    (
        "login",
        "Call while nobody",
        "glp_daemon/logins/part.py",
        "is None:\n            return None\n        limit",
        'is None:\n            return "ada"\n        limit',
    ),
    (
        "approval",
        "The requester approves",
        "glp_daemon/operations/approvals.py",
        "if approver.id == requester.id or",
        "if",
    ),
    (
        "signatures",
        "Approve with no",
        "glp_daemon/operations/approvals.py",
        "if part.desk.needs_signature or params.password is not None:",
        "if False:",
    ),
    (
        "sign-off",
        "The person who made",
        "glp_daemon/operations/review.py",
        "    _require_ready(result, context.actor.id)\n",
        "",
    ),
    ("erasure", "One person signs", "glp_daemon/signatures/joint.py", "[person], False)", "[person], True)"),
    ("lock-out", "Give the right", "glp_daemon/signatures/part.py", "self._locked_seconds(key) > 0", "False"),
]


def test_every_operational_check_has_a_break():
    assert [name for name, *_ in BREAKS] == [check.name for check in CHECKS]
    for name, _, file, old, _ in BREAKS:
        assert old in next(ROOT.glob(f"*/{file}")).read_text(), name


@pytest.mark.long
@pytest.mark.parametrize(("name", "step", "file", "old", "new"), BREAKS, ids=[name for name, *_ in BREAKS])
def test_a_check_fails_when_its_control_is_broken(installed, name, step, file, old, new):
    installed.patch(next(installed.packages.glob(file)), old, new)
    status, checks = installed.qualify("--only", name)
    failed = [each["action"] for each in checks[name]["steps"] if each["outcome"] == "failed"]
    assert (status, checks[name]["outcome"]) == (1, "failed")
    assert any(action.startswith(step) for action in failed), checks[name]["steps"]
