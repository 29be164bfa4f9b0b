"""A host that is told it has a subscription gets the updates, whatever else was asked at that moment."""

import json

from tests.support.host import succeeded
from tests.support.waiting import wait_for

UPDATED = "notifications/resources/updated"


def is_subscribed(puppet):
    changes = [each["method"] for each in puppet.heard if each.get("method", "").endswith("subscribe")]
    return changes[-1] == "resources/subscribe"


def test_a_subscription_that_is_ended_and_made_again_in_one_breath_stands(stage):
    host, uri = stage.front(stage.old), {"uri": "old://1"}
    assert succeeded(host.request("resources/subscribe", uri))
    both = [
        {"jsonrpc": "2.0", "id": each, "method": f"resources/{each}", "params": uri}
        for each in ("unsubscribe", "subscribe")
    ]
    host.write("\n".join(map(json.dumps, both)).encode())
    assert all(succeeded(host.response(each["id"])) for each in both)
    stage.old.echo()
    host.call("read")  # the server has now heard all that came before
    assert is_subscribed(stage.old)
    stage.old.heard[-1].process.notify("resources/updated", **uri)
    host.incoming(UPDATED)


def test_a_subscription_that_the_server_refuses_is_not_granted_to_a_host_that_asked_meanwhile(stage):
    first, second, uri = stage.front(stage.pool), stage.front(stage.pool), {"uri": "pool://refused"}
    del stage.pool.answers["resources/subscribe"]
    before = len(stage.entries(kind="request"))
    asked = {first: first.send("resources/subscribe", uri)}
    heard = stage.pool.next("resources/subscribe")
    asked[second] = second.send("resources/subscribe", uri)
    wait_for(lambda: len(stage.entries(kind="request")) == before + 2)
    heard.reply(code=-32002, message="No such resource")
    assert [succeeded(host.response(request_id)) for host, request_id in asked.items()] == [False, False]
    assert [entry["status"] for entry in stage.entries(kind="outcome")[-2:]] == ["failed", "failed"]
