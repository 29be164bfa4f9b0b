"""Sampling, elicitation and roots, over each pairing of eras."""

import json

import pytest

from glp_schema.wire import OUTCOME_UNKNOWN
from tests.daemon.upstreams.puppet import REASON, Puppet, last_row, said
from tests.support.host import LEGACY, MODERN, text_of
from tests.support.regulated import RegulatedLab
from tests.support.timers import HELD_SECONDS, HOLDING, run_out
from tests.support.waiting import wait_for

ERAS = pytest.mark.parametrize("era", [LEGACY, MODERN])
UPSTREAM_ERAS = pytest.mark.parametrize("theirs", [LEGACY, MODERN], ids=["to-legacy", "to-modern"])
ABLE = {"sampling": {}, "elicitation": {}, "roots": {"listChanged": True}}
ELICIT = "elicitation/create"
WRITE = {"name": "write", "arguments": REASON}


class Dialogue:
    """A write during which the upstream asks one question."""

    def __init__(self, host, puppet, method=ELICIT):
        self.host, self.puppet, self.method = host, puppet, method
        self.request_id, self.call = host.send("tools/call", WRITE), puppet.next()
        question = {"method": method, "params": {"message": "Sure?"}}
        if puppet.era == MODERN:
            self.call.reply({"resultType": "input_required", "inputRequests": {"q": question}, "requestState": "s"})
        else:
            self.call.process.send(id="q", **question)

    def asked(self):
        if self.host.revision != MODERN:
            self._question = self.host.incoming(self.method)
            return self._question["params"]
        self._question = self.host.response(self.request_id)["result"]
        (question,) = self._question["inputRequests"].values()
        return question["params"]

    def answer(self, result, **changed):
        if self.host.revision != MODERN:
            self.host.write({"jsonrpc": "2.0", "id": self._question["id"], "result": result})
            return
        responses = dict.fromkeys(self._question["inputRequests"], result)
        repeat = {**WRITE, "inputResponses": responses, "requestState": self._question["requestState"], **changed}
        self.request_id = self.host.send("tools/call", repeat)

    def supplied(self):
        """What the upstream is given. It then ends the call."""
        if self.puppet.era == MODERN:
            self.call = self.puppet.next()
            assert self.call["params"]["requestState"] == "s"
            result = self.call["params"]["inputResponses"]["q"]
        else:
            response = self.puppet.next(None)
            assert response["id"] == "q"
            result = response.get("result") or response["error"]
        self.call.reply(said("done"))
        return result

    def end(self):
        return self.host.response(self.request_id)


@ERAS
@UPSTREAM_ERAS
@pytest.mark.parametrize("method", ["sampling/createMessage", ELICIT, "roots/list"])
def test_a_question_reaches_its_own_host_and_is_recorded_under_its_call(stage, era, theirs, method):
    puppet, before = stage.of_era[theirs], len(stage.calls())
    bystander = stage.front(puppet, era, capabilities=ABLE)
    dialogue = Dialogue(stage.front(puppet, era, capabilities=ABLE), puppet, method)
    assert dialogue.asked() == {"message": "Sure?"}
    dialogue.answer({"action": "accept"})
    assert dialogue.supplied() == {"action": "accept"}
    assert text_of(dialogue.end()) == "done"
    call, question = stage.calls()[before:]
    assert (call["status"], question["status"], json.loads(question["result"])) == ("ok", "ok", {"action": "accept"})
    assert last_row(stage, method)["parent"] == call["seq"]
    assert len(bystander.seen) == 1


def test_policy_can_refuse_a_question(lab, puppets):
    old, new = puppets("old"), puppets("new", MODERN)
    lab.config["policy"]["deny"] = [f"*__{ELICIT}"]
    lab.start()
    for era in (LEGACY, MODERN):
        dialogue = Dialogue(lab.host("--upstream", "old", revision=era, capabilities=ABLE), old)
        assert "does not allow" in dialogue.supplied()["message"]
        assert text_of(dialogue.end()) == "done"
        dialogue = Dialogue(lab.host("--upstream", "new", revision=era, capabilities=ABLE), new)
        assert "does not allow" in text_of(dialogue.end())
        assert b"Sure?" not in b"".join(dialogue.host.lines)
    assert [row["status"] for row in lab.calls()] == ["ok", "denied", "unknown", "denied"] * 2


def test_a_state_works_once_and_only_for_its_own_call_and_host(stage):
    host, other = (stage.front(stage.old, MODERN, capabilities=ABLE) for _ in range(2))
    dialogue = Dialogue(host, stage.old)
    dialogue.asked()
    dialogue.answer({}, arguments={"other": 1, **REASON})
    assert "belongs to another call" in text_of(dialogue.end())
    dialogue.host = other
    dialogue.answer({})
    assert "belongs to another call" in text_of(dialogue.end())
    dialogue.host = host
    dialogue.answer({"action": "accept"})
    dialogue.supplied()
    assert text_of(dialogue.end()) == "done"
    dialogue.answer({"action": "accept"})
    assert "was used before" in text_of(dialogue.end())
    assert len(stage.old.got("tools/call")) == 1


@pytest.mark.parametrize(("era", "theirs"), [(LEGACY, LEGACY), (LEGACY, MODERN), (MODERN, LEGACY)])
def test_a_write_whose_upstream_ends_while_the_host_is_being_asked_is_unknown(stage, era, theirs):
    dialogue = Dialogue(stage.front(puppet := stage.of_era[theirs], era, capabilities=ABLE), puppet)
    dialogue.asked()
    dialogue.call.process.end()
    wait_for(lambda: last_row(stage, ELICIT)["status"] == "cancelled" and last_row(stage)["status"] == "unknown")
    dialogue.answer({"action": "accept"})
    assert dialogue.end()["error"]["code"] == OUTCOME_UNKNOWN
    assert len(puppet.got("tools/call")) == 1


def test_a_modern_host_gets_the_result_of_a_call_that_ended_while_it_was_away(stage):
    dialogue = Dialogue(stage.front(stage.old, MODERN, capabilities=ABLE), stage.old)
    dialogue.asked()
    dialogue.call.process.notify("cancelled", requestId="q")
    dialogue.call.reply(said("went on without you"))
    wait_for(lambda: last_row(stage, ELICIT)["status"] == "cancelled" and last_row(stage)["status"] == "ok")
    dialogue.answer({"action": "accept"})
    assert text_of(dialogue.end()) == "went on without you"


@ERAS
def test_a_host_that_leaves_while_it_is_being_asked_leaves_nothing_in_flight(stage, era):
    dialogue = Dialogue(stage.front(stage.new, era, capabilities=ABLE), stage.new)
    dialogue.asked()
    dialogue.host.kill()
    wait_for(lambda: dialogue.call.process.has_ended)
    assert (last_row(stage)["status"], last_row(stage, ELICIT)["status"]) == ("unknown", "cancelled")


def test_a_call_cancelled_between_rounds_is_not_sent_again(stage):
    dialogue = Dialogue(stage.front(stage.new, capabilities=ABLE), stage.new)
    dialogue.asked()
    dialogue.host.notify("notifications/cancelled", {"requestId": dialogue.request_id})
    dialogue.host.incoming("notifications/cancelled")
    wait_for(lambda: last_row(stage)["status"] == "cancelled")
    assert len(stage.new.got("tools/call")) == 1


def test_a_call_that_awaits_input_outlives_a_reload_and_the_idle_limit(lab, puppets):
    up, clock = puppets("up", MODERN, idle_timeout=HELD_SECONDS), puppets("clock", idle_timeout=HELD_SECONDS).echo()
    dialogue = Dialogue(lab.start(prefix=HOLDING).host("--upstream", "up", capabilities=ABLE), up)
    dialogue.asked()
    up.config["env"] = {"CHANGED": "1"}
    lab.reload()
    lab.host("--upstream", "clock").call("read")
    run_out(lab)
    clock.wait_until_ended()
    dialogue.answer({"action": "accept"})
    dialogue.supplied()
    assert text_of(dialogue.end()) == "done"
    up.wait_until_ended()


def test_a_shared_upstream_cannot_ask_and_no_host_is_named_for_it(stage):
    dialogue = Dialogue(stage.front(stage.pool, capabilities=ABLE), stage.pool)
    assert "shared = false" in dialogue.supplied()["message"]
    dialogue.end()
    assert (dialogue.call.process.capabilities, len(dialogue.host.seen)) == ({}, 2)
    assert last_row(stage, "upstream/question")["principal_id"] == "system"


def test_a_host_is_asked_nothing_before_it_has_been_greeted(lab, puppets):
    eager, slow = puppets("eager"), puppets("slow")
    greet = slow.answers.pop("initialize")
    eager.answers["notifications/initialized"] = lambda heard: heard.process.send(id="q", method="roots/list")
    host = lab.start().host(capabilities=ABLE, greet=False)
    host.send("initialize", {"protocolVersion": LEGACY, "capabilities": ABLE})
    wait_for(lambda: lab.entries(method="tools/pinned"))
    greet(slow.next("initialize"))
    host.incoming("roots/list")
    assert "serverInfo" in host.seen[0]["result"]


def test_in_the_regulated_profile_roots_come_from_the_config():
    with RegulatedLab() as lab:
        old, new = (Puppet(lab, name, era, roots=["/srv/studies"]) for name, era in (("old", LEGACY), ("new", MODERN)))
        bare = Puppet(lab, "bare")
        lab.start()
        for puppet in (old, new):
            for era in (LEGACY, MODERN):
                host = lab.host("--upstream", puppet.name, revision=era, capabilities=ABLE)
                dialogue = Dialogue(host, puppet, "roots/list")
                assert dialogue.supplied() == {"roots": [{"uri": "file:///srv/studies", "name": "studies"}]}
                assert text_of(dialogue.end()) == "done"
                assert len(host.seen) == 2
        wide = {**WRITE, "inputResponses": {"q": {"roots": [{"uri": "file:///"}]}}}
        assert "come from the lab's config" in text_of(host.request("tools/call", wide))
        lab.host("--upstream", "bare", capabilities=ABLE)
        assert set(bare.processes[0].capabilities) == {"sampling", "elicitation"}
        for puppet in (old, new, bare):
            puppet.close()
