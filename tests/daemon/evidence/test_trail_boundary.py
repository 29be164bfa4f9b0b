"""Whatever is hidden carries the word SECRET, and each way of reading the trail is searched for it."""

import json
import re
import zlib
from base64 import b64decode
from pathlib import Path

import pytest

from glp_daemon.access.trail_readers import BOUNDED
from glp_schema.control import approvals, copies, keeping, payloads, policy, proof, reconcile, reports, review, tools
from glp_schema.control import evidence as api
from glp_schema.control.service import STATUS
from glp_schema.control.tokens import TOKENS
from glp_schema.control.trail import SEARCH, SHOW, TAIL, VERIFY, Filters
from glp_schema.errors import GlpError
from tests.support import cell_server
from tests.support.approvals import id_in
from tests.support.keeping import close_segment
from tests.support.lab import Lab
from tests.support.register import ask, control, evidence, put, with_register
from tests.support.signers import client_of

LISTINGS = {
    SEARCH: {"events": True, "limit": 5000},
    TAIL: {"events": True, "lines": 5000},
    copies.STREAM_EXPORT: {"place": "here"},
    copies.EXPORT: {},
    reports.REPORT: {"filters": Filters(), "format": "csv", "place": "here"},
    review.REVIEW: {"findings": 100},
    approvals.APPROVALS: {},
    reconcile.UNKNOWN_CALLS: {"all": True},
    policy.TRY_POLICY: {"draft": {"allow": []}},
}
BY_NUMBER = {
    SHOW: {},
    payloads.VALUES: {},
    payloads.MATCH: {"secret": zlib.compress(b"{}")},
    proof.PROVE: {},
    review.CALL_NOTES: {},
    review.NOTE: {"action": "comment", "comment": "Seen"},
    reconcile.RECONCILE: {"result": "took-effect", "reason": "Seen"},
}


def work(lab, server, word):
    host, why = lab.host(), {"_glp_reason": f"Because {word}"}
    host.call(f"{server}__echo", text=word)
    host.call(f"{server}__delete_sheet", text=word, **why)
    host.call(f"{server}__crash", text=word, **why)
    crashed = lab.calls()[-1]["seq"]
    ask(lab, "ada", review.NOTE, action="comment", comment=f"About {word}", call=crashed)
    return crashed, id_in(host.call(f"{server}__write_cell", value=word, **why))


@pytest.fixture(scope="module")
def worked():
    with Lab() as lab:
        with_register(lab).config["principals"]["auditor"]["roles"] = ["approver", "qa"]
        upstreams = lab.config["upstreams"]
        upstreams["lab"] |= {"business_unit": "Lab", "classification": "INTERNAL"}
        upstreams["hr"] = lab.script(Path(cell_server.__file__), lab.folder / "hr", business_unit="hr")
        upstreams["gone"] = lab.script(Path(cell_server.__file__), lab.folder / "gone", classification="RESTRICTED")
        upstreams["plain"] = lab.script(Path(cell_server.__file__), lab.folder / "plain")
        upstreams["plains"] = upstreams["plain"] | {"classification": "RESTRICTED"}
        lab.config["policy"] |= {"deny": ["*__delete_*"], "require_approval_for_writes": ["*__write_cell"]}
        lab.config["policy"] |= {"approval_wait_seconds": 0, "require_signature_for_approvals": False}
        lab.start().host().call("gone__echo", text="SECRET")
        del upstreams["gone"]
        lab.reload()
        lab.host().call("plain__echo", text="UNLABELLED")
        old, _ = work(lab, "hr", "SECRET one")
        close_segment(lab)
        ask(lab, "ada", review.NOTE, action="comment", comment="Later on SECRET", call=old)
        lab.hidden, lab.hidden_approval = work(lab, "hr", "SECRET")
        lab.visible, _ = work(lab, "lab", "OPEN")
        lab.host().call("hr__no_such_tool", text="SECRET")
        put(lab, "controls", control("C.1"), control("SECRET.1", "hr"))
        put(lab, "evidence", evidence("E-1", "C.1", notes="Whisper"), evidence("SECRET-2", "C.1", "RESTRICTED"))
        ask(lab, "ada", api.GET_CONTROL, control_id="SECRET.1")
        ask(lab, "ada", SEARCH, text="SECRET")
        yield lab


def everything_sent(lab, person, method, params):
    pieces = []
    with client_of(lab, person) as client:
        result = client.call(method, method.params(**params), pieces.append)
    texts = [piece if isinstance(piece, str) else piece[1] for piece in pieces]
    return repr(result) + "".join(b64decode(text).decode() for text in texts)


def test_each_operation_that_serves_a_bounded_caller_is_tried_here():
    others = (approvals.DECIDE, review.ACTIVITY, review.PERIODS, VERIFY, TOKENS)  # the last three name no call
    assert {method.name for method in (*LISTINGS, *BY_NUMBER, *others)} == BOUNDED


@pytest.mark.parametrize("method", LISTINGS, ids=lambda method: method.name)
def test_a_listing_holds_nothing_of_another_unit_or_a_higher_class(worked, method):
    seen, whole = (everything_sent(worked, person, method, LISTINGS[method]) for person in ("auditor", "ada"))
    assert "hr__" in whole
    assert "lab__" in seen
    assert [word for word in ("SECRET", "hr__", "gone__", worked.hidden_approval) if word in seen] == []


def test_a_streamed_review_holds_nothing_of_another_unit_or_a_higher_class(worked):
    def sent(person):
        with client_of(worked, person) as client:
            client.call(review.REVIEW, review.ReviewParams(stream=True), (pieces := []).append)
        return [word for word in ("lab__", "hr__", "SECRET") if word in "".join(pieces)]

    assert (sent("auditor"), sent("ada")) == (["lab__"], ["lab__", "hr__", "SECRET"])


@pytest.mark.parametrize("method", BY_NUMBER, ids=lambda method: method.name)
def test_a_hidden_entry_is_answered_like_one_that_is_not_there(worked, method):
    def error(seq):
        with pytest.raises(GlpError) as raised:
            ask(worked, "auditor", method, **BY_NUMBER[method], **{"call" if method is review.NOTE else "seq": seq})
        return re.sub(r"\d+", "N", str(raised.value))

    outcome = worked.entries(request=worked.hidden)[0]["seq"]
    assert error(worked.hidden) == error(outcome) == error(10**9)
    assert re.search("no entry N|N is not on the trail", error(worked.hidden))


def test_a_search_answers_the_name_of_a_hidden_upstream_like_one_that_is_not_there(worked):
    for server in ("plains", "plainx"):
        with pytest.raises(GlpError, match="Did you mean `plain`"):
            ask(worked, "auditor", SEARCH, server=server)
    assert ask(worked, "ada", SEARCH, server="plains")["count"] == 0
    for typed in ({"server": "HR"}, {"tool": "HR__echo"}, {"tool": "no_such_tool"}):
        assert ask(worked, "auditor", SEARCH, **typed)["count"] == 0


def test_counts_tools_and_approvals_leave_out_a_hidden_upstream(worked):
    assert sum(bar["calls"] for bar in ask(worked, "auditor", review.ACTIVITY)) == 5
    assert ask(worked, "auditor", review.REVIEW)["calls"] == 5
    assert {row["server"] for row in ask(worked, "auditor", tools.TOOLS)["tools"]} == {"lab", "plain"}
    assert [each["name"] for each in ask(worked, "auditor", STATUS)["upstreams"]] == ["lab", "plain"]
    waiting = [ask(worked, person, STATUS)["reports"]["Waiting for approval"] for person in ("auditor", "ada")]
    assert waiting == ["1", "3"]
    with pytest.raises(GlpError, match="No request has the id"):
        ask(worked, "auditor", approvals.DECIDE, approval_id=worked.hidden_approval, meaning="approved")


def test_what_is_unlabelled_or_about_a_visible_call_stays_visible_and_an_export_says_that_it_is_a_part(worked):
    assert ask(worked, "auditor", SEARCH, text="UNLABELLED")["count"] == 1
    assert [note["comment"] for note in ask(worked, "auditor", review.CALL_NOTES, seq=worked.visible)] == ["About OPEN"]
    manifest = ask(worked, "auditor", copies.EXPORT)["manifest"]
    assert (manifest["complete"], manifest["filters"]) == (False, {"visible_to": "clearance CONFIDENTIAL; units: lab"})


def test_masked_notes_can_be_neither_found_nor_exported(worked):
    assert [
        ask(worked, person, SEARCH, text="Whisper", method="register/change")["count"]
        for person in ("analyst", "auditor")
    ] == [0, 1]
    exported = json.dumps(
        [
            each.get("body")
            for each in ask(worked, "analyst", copies.EXPORT)["entries"]
            if each["entry"].get("method") == "register/change"
        ]
    )
    assert "E-1" in exported
    assert "Whisper" not in exported


@pytest.mark.parametrize(
    ("method", "params"),
    [
        (copies.ARCHIVE, {"place": "here"}),
        (copies.BACKUP, {"place": "here"}),
        (keeping.RETENTION, {}),
        (review.SIGN_PERIOD, {"since": "2020-01-01", "until": "2020-01-02"}),
        (review.NOTE, {"action": "close", "comment": "Fine", "groups": ["abc"]}),
    ],
)
def test_what_takes_in_the_whole_trail_is_refused_to_one_who_sees_a_part(worked, method, params):
    with pytest.raises(GlpError, match="may see the whole trail"):
        ask(worked, "auditor", method, **params)


def test_following_the_trail_skips_what_is_hidden_and_ends_when_the_boundary_changes(worked):
    steps, sent = iter(("hr", "lab")), []

    def on_rows(rows):
        sent.extend(row["tool"] for row in rows)
        if server := next(steps, None):
            worked.host().call(f"{server}__echo", text="x")
        elif rows:
            worked.config["principals"]["analyst"]["business_units"] = ["it"]
            worked.reload()

    with client_of(worked, "analyst") as client, pytest.raises(GlpError, match="may see has changed"):
        client.call(TAIL, TAIL.params(lines=0, follow=True), on_rows)
    assert sent == ["lab__echo"]
