"""Writes take turns where old values are read, and one that hangs holds up only those to the same data."""

import json

import pytest

from tests.daemon.upstreams.puppet import REASON, Puppet, said
from tests.support.approvals import with_people
from tests.support.host import succeeded, text_of
from tests.support.regulated import ADA, BEN
from tests.support.waiting import wait_for


def write(host, cell, **arguments):
    return host.send_call("lab__write_cell", cell=cell, _glp_reason="Result", **arguments)


def written(lab):
    sent = (json.loads(line)["params"] for line in lab.effects())
    return [params["arguments"]["cell"] for params in sent if params["name"] == "write_cell"]


def test_a_hung_write_holds_up_only_the_same_data_and_a_person_removed_meanwhile_writes_nothing(lab):
    mapping = {"read": "echo", "arguments": {"text": "cell"}}
    with_people(lab, old_values={"lab__write_cell": mapping}).start()
    ada, ben = lab.host(uid=ADA), lab.host(uid=BEN)
    hung = write(ada, "/plates/7.csv", seconds=3600)
    wait_for(lambda: written(lab))
    same = write(ben, "/plates/./7.CSV")
    assert succeeded(ben.response(write(ben, "/plates/8.csv")))
    assert written(lab) == ["/plates/7.csv", "/plates/8.csv"]
    marks = [(entry["tool"], "out_of_turn" in entry["detail"]) for entry in lab.entries(kind="request")]
    read, change = "lab__echo", "lab__write_cell"
    assert marks == [(read, False), (change, False), (read, True), (change, True), (read, True)]

    del lab.config["principals"]["ben"]
    lab.reload()
    ada.notify("notifications/cancelled", {"requestId": hung})
    assert "Ben Bench lost the role" in text_of(ben.response(same))
    assert len(written(lab)) == 2


@pytest.mark.parametrize("reload_before", [0, 1], ids=["old-value", "write"])
def test_a_write_and_its_reads_go_to_one_server_though_a_reload_replaces_it(lab, reload_before):
    first, second = Puppet(lab, "up"), Puppet(lab, "other").echo()
    del lab.config["upstreams"]["other"]
    lab.config["policy"]["old_values"] = {"up__write": {"read": "read", "arguments": {"cell": "cell"}}}
    host = lab.start().host("--upstream", "up")
    request_id = host.send_call("write", cell="A1", **REASON)
    for step, text in enumerate(["old", "done", "new"]):
        wait_for(lambda step=step: len(first.got("tools/call")) > step or second.got("tools/call"))
        assert not second.got("tools/call")
        if step == reload_before:
            lab.config["upstreams"]["up"] = second.config
            lab.reload()
        first.next().reply(said(text))
    assert text_of(host.response(request_id)) == "done"
    first.wait_until_ended()
    assert text_of(host.call("write", cell="A1", **REASON)) == "write"
    first.close()
    second.close()
