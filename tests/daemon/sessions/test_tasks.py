"""A call that runs as a task is in flight until the task is seen to end."""

import json

import pytest

from tests.daemon.upstreams.puppet import REASON, last_row, said
from tests.support.host import LEGACY, META, MODERN, text_of
from tests.support.waiting import wait_for

ERAS = pytest.mark.parametrize("era", [LEGACY, MODERN])


def begin(host, puppet, name="write"):
    """The id that the host is given for the upstream's task `t`, and the process that runs it."""
    task, is_modern = {"taskId": "t", "status": "working"}, puppet.era == MODERN
    request_id = host.send("tools/call", {"name": name, "arguments": REASON} | ({} if is_modern else {"task": {}}))
    (call := puppet.next()).reply({"resultType": "task", **task} if is_modern else {"task": task})
    result = host.response(request_id)["result"]
    return result.get("task", result)["taskId"], call.process


def poll(host, puppet, task_id, answer, method="tasks/get"):
    request_id, asked = host.send(method, {"taskId": task_id}), puppet.next(method)
    assert asked["params"]["taskId"] == "t"
    asked.reply(answer)
    return host.response(request_id)["result"], asked.process


@ERAS
@pytest.mark.parametrize(
    ("state", "status"),
    [
        ({"status": "completed"}, "ok"),
        ({"status": "completed", "result": said("no", isError=True)}, "failed"),
        ({"status": "cancelled"}, "cancelled"),
    ],
)
def test_a_call_ends_as_its_task_does(stage, era, state, status):
    host = stage.front(puppet := stage.of_era[era], era)
    task_id, _ = begin(host, puppet)
    poll(host, puppet, task_id, {"taskId": "t", "status": "working"})
    assert last_row(stage)["status"] == "in_flight"
    assert state.items() <= poll(host, puppet, task_id, {"taskId": "t", **state})[0].items()
    assert (last_row(stage)["status"], last_row(stage, "tasks/get")["parent"]) == (status, last_row(stage)["seq"])


def test_a_status_notification_ends_the_call_and_a_result_that_belies_it_is_recorded(stage):
    host = stage.front(stage.old)
    task_id, process = begin(host, stage.old)
    process.notify("tasks/status", taskId="t", status="completed")
    assert host.incoming("notifications/tasks/status")["params"] == {"taskId": "t", "status": "completed"}
    assert last_row(stage)["status"] == "ok"
    poll(host, stage.old, task_id, said("no", isError=True), "tasks/result")
    assert last_row(stage)["late_status"] == "failed"


def test_a_modern_host_that_listens_hears_of_its_task(stage):
    host = stage.front(stage.new, MODERN)
    task_id, process = begin(host, stage.new)
    listen = host.send("subscriptions/listen", {"notifications": {"taskIds": [task_id]}})
    assert stage.new.next("subscriptions/listen")["params"]["notifications"] == {"taskIds": ["t"]}
    process.notify("tasks", taskId="t", status="completed")
    assert host.incoming("notifications/tasks")["params"]["_meta"] == {META + "subscriptionId": listen}


def test_tasks_with_one_id_at_two_upstreams_are_kept_apart_and_from_other_hosts(stage):
    host, other = stage.host(), stage.front(stage.pool)
    ids = {puppet: begin(host, puppet, f"{puppet.name}__write")[0] for puppet in (stage.pool, stage.old)}
    assert len(set(ids.values())) == 2
    for puppet, task_id in ids.items():
        puppet.answers["tasks/list"] = {"tasks": [{"taskId": "t"}, {"taskId": "another host's"}]}
        assert poll(host, puppet, task_id, {"taskId": "t", "status": "working"})[0]["taskId"] == task_id
    assert [task["taskId"] for task in host.request("tasks/list")["result"]["tasks"]] == list(ids.values())
    assert "no task with that id" in text_of(other.request("tasks/get", {"taskId": "t"}))


@ERAS
def test_a_task_whose_upstream_ends_is_unknown_and_is_not_confused_with_the_next_one(stage, era):
    host = stage.front(puppet := stage.of_era[era], era)
    lost_id, process = begin(host, puppet)
    process.end()
    wait_for(lambda: last_row(stage)["status"] == "unknown")
    assert begin(host, puppet)[0] != lost_id
    assert "ended with its server's process" in text_of(host.request("tasks/get", {"taskId": lost_id}))
    host.close()
    wait_for(lambda: last_row(stage)["status"] == "unknown")


def test_a_task_is_followed_on_its_own_process_after_a_reload(lab, puppets):
    up = puppets("up")
    host = lab.start().host("--upstream", "up")
    task_id, process = begin(host, up)
    up.config["env"] = {"CHANGED": "1"}
    lab.reload()
    assert poll(host, up, task_id, said("done"), "tasks/result") == (said("done"), process)
    assert last_row(lab)["status"] == "ok"
    up.wait_until_ended()


def test_tasks_are_not_offered_across_eras(lab, puppets):
    old, new = puppets("old"), puppets("new", MODERN)
    able = old.capabilities = new.capabilities = {"tools": {}, "tasks": {}, "extensions": {META + "tasks": {}}}
    lab.start()
    for puppet, era in ((old, MODERN), (new, LEGACY)):
        host = lab.host("--upstream", puppet.name, revision=era, capabilities=able)
        assert "tasks" not in str([host.greeting["result"]["capabilities"], puppet.processes[-1].capabilities])
    assert "Leave out `task`" in text_of(host.request("tools/call", {"name": "read", "task": {}}))


def test_the_server_is_told_when_a_host_no_longer_listens_to_a_task(stage):
    host = stage.front(stage.new, MODERN)
    listen = host.send("subscriptions/listen", {"notifications": {"taskIds": [begin(host, stage.new)[0]]}})
    asked = stage.new.next("subscriptions/listen")
    host.incoming("notifications/subscriptions/acknowledged")
    host.notify("notifications/cancelled", {"requestId": listen})
    stage.new.echo()
    host.call("read")  # the server has now heard all that came before
    assert [each["params"]["requestId"] for each in stage.new.got("notifications/cancelled")] == [asked["id"]]


@pytest.mark.parametrize("is_polled", [True, False])
def test_the_end_of_a_task_counts_if_it_is_the_last_word_of_its_process(stage, is_polled):
    host = stage.front(stage.new, MODERN)
    task_id, process = begin(host, stage.new)
    state = {"taskId": "t", "status": "completed", "result": said("done")}
    last = {"method": "notifications/tasks", "params": state}
    if is_polled:
        host.send("tasks/get", {"taskId": task_id})
        last = {"id": stage.new.next("tasks/get")["id"], "result": {"resultType": "complete", **state}}
    process.write(json.dumps({"jsonrpc": "2.0", **last}).encode())  # with no line break, it is read at the very end
    process.end()
    wait_for(lambda: last_row(stage)["status"] != "in_flight")
    assert last_row(stage)["status"] == "ok"
