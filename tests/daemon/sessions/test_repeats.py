"""A modern host repeats its call with the input that was asked for. By then the call has reached the server."""

from glp_schema.wire import OUTCOME_UNKNOWN
from tests.daemon.sessions.test_questions import ABLE, UPSTREAM_ERAS, Dialogue
from tests.daemon.upstreams.puppet import last_row
from tests.support.host import MODERN, text_of
from tests.support.waiting import wait_for


def asked(lab, puppet):
    dialogue = Dialogue(lab.start().host("--upstream", puppet.name, revision=MODERN, capabilities=ABLE), puppet)
    dialogue.asked()
    return dialogue


def repeated(dialogue):
    dialogue.answer({"action": "accept"})
    answer = dialogue.end()
    assert "Nothing was" not in text_of(answer)
    assert "may have taken effect" in text_of(answer)
    return answer


@UPSTREAM_ERAS
def test_a_call_that_awaits_input_can_finish_while_the_daemon_stops(lab, puppets, theirs):
    lab.config["stop_grace_seconds"] = 600
    dialogue = asked(lab, puppets("up", theirs))
    lab.daemon.terminate()
    wait_for(lambda: "waiting for open calls" in lab.log())
    assert "is stopping. Nothing was done" in text_of(dialogue.host.call("read"))
    dialogue.answer({"action": "accept"})
    dialogue.supplied()
    assert (text_of(dialogue.end()), lab.daemon.wait(), lab.calls()[0]["status"]) == ("done", 0, "ok")


def test_a_repeat_that_is_refused_is_not_told_that_nothing_was_done(lab, puppets):
    dialogue = asked(lab, puppets("up", MODERN))
    dialogue.call.process.end()
    wait_for(lambda: last_row(lab)["status"] == "unknown")
    lab.config["policy"]["deny"] = ["up__write"]
    lab.reload()
    assert "does not allow" in text_of(repeated(dialogue))
    lab.config["principals"]["ada"]["roles"] = ["admin"]
    lab.reload()
    assert "does not hold the role" in text_of(repeated(dialogue))


def test_a_repeat_that_cannot_be_sent_has_an_unknown_outcome(lab, puppets):
    dialogue = asked(lab, puppets("up", MODERN))
    dialogue.call.process.end()
    wait_for(lambda: last_row(lab)["status"] == "unknown")
    lab.config["upstreams"]["up"]["command"] = "false"
    lab.reload()
    assert repeated(dialogue)["error"]["code"] == OUTCOME_UNKNOWN

    del lab.config["upstreams"]["up"]  # so the shim is turned away, and answers by itself
    lab.kill()
    lab.start()
    assert repeated(dialogue)["error"]["code"] == OUTCOME_UNKNOWN
