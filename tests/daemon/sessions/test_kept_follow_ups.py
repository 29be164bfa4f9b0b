"""A call's questions and task hold its data, so `[bodies]` and erasure must reach them."""

import pytest

from glp_schema.control.keeping import ERASE, EraseParams
from tests.daemon.sessions.test_questions import ABLE, ERAS, Dialogue
from tests.daemon.sessions.test_tasks import begin, poll
from tests.daemon.upstreams.puppet import last_row, said
from tests.support.approvals import on_disk
from tests.support.host import MODERN, text_of
from tests.support.keeping import as_person, files_holding, with_signers


@pytest.fixture
def withholding(lab):
    lab.config["bodies"] = {"tools": {"hr__write": {"mode": "hash_only"}}}
    return lab


def ask_among_two_calls(host, puppet):
    """The server does not say which of them its question is for."""
    read_id, read = host.send_call("read"), puppet.next()
    dialogue = Dialogue(host, puppet)
    dialogue.asked()
    dialogue.answer({"action": "accept", "content": {"name": "donor-7"}})
    assert dialogue.supplied()["content"] == {"name": "donor-7"}
    read.reply(said("public"))
    dialogue.end()
    host.response(read_id)


@ERAS
def test_a_question_is_kept_no_more_than_its_call(withholding, puppets, era):
    puppet = puppets("hr", era)
    dialogue = Dialogue(withholding.start().host("--upstream", "hr", capabilities=ABLE), puppet)
    dialogue.asked()
    dialogue.answer({"action": "accept", "content": {"name": "donor-7"}})
    dialogue.supplied()
    assert text_of(dialogue.end()) == "done"
    assert (b"donor-7" in on_disk(withholding), b"Sure?" in on_disk(withholding)) == (False, False)


@ERAS
def test_a_hosts_error_in_answer_to_a_question_is_kept_no_more_either(withholding, puppets, era):
    puppet = puppets("hr", era)
    host = withholding.start().host("--upstream", "hr", capabilities=ABLE)
    dialogue = Dialogue(host, puppet)
    question = host.incoming(dialogue.method)
    host.write({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -1, "message": "Not for donor-7"}})
    if era != MODERN:
        dialogue.supplied()
    dialogue.end()
    assert b"donor-7" not in on_disk(withholding)


def test_a_question_among_several_calls_is_kept_like_the_most_confidential(withholding, puppets):
    puppet = puppets("hr")
    ask_among_two_calls(withholding.start().host("--upstream", "hr", capabilities=ABLE), puppet)
    assert (b"donor-7" in on_disk(withholding), b"public" in on_disk(withholding)) == (False, True)


def test_a_tasks_result_is_kept_no_more_than_its_call_even_on_a_later_connection(withholding, puppets):
    puppet = puppets("hr")
    task_id, _ = begin(host := withholding.start().host("--upstream", "hr"), puppet)
    for asking in (host, withholding.host("--upstream", "hr")):
        assert poll(asking, puppet, task_id, said("donor-7"), "tasks/result")[0] == said("donor-7")
    assert b"donor-7" not in on_disk(withholding)


def test_an_erasure_names_the_questions_that_may_have_been_the_calls(lab, puppets):
    puppet = puppets("hr")
    ask_among_two_calls(with_signers(lab).host("--upstream", "hr", capabilities=ABLE), puppet)
    call, question = last_row(lab)["seq"], last_row(lab, "elicitation/create")["seq"]
    for seq, left in ((call, [f"entry {question}"]), (question, [])):
        for person in ("ada", "quinn"):
            removed = as_person(lab, person, ERASE, EraseParams(seqs=[seq], reason="Request 3"))
        assert [copy.place for copy in removed.copies] == left
    assert files_holding(lab.state_dir, "donor-7") == []
