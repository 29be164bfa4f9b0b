"""Calls, cancels, time-outs, crashes and disconnects in a seeded order, over several hosts and upstreams."""

import json
import random
from collections import Counter

import pytest

from glp_schema.wire import NOT_SENT, OUTCOME_UNKNOWN
from tests.daemon.upstreams.puppet import REASON, said
from tests.support.host import LEGACY, MODERN, text_of
from tests.support.timers import HELD_SECONDS, HOLDING, run_out
from tests.support.waiting import wait_for

WEIGHTS = {
    "call": 40,
    "answer": 25,
    "settle": 8,
    "cancel": 8,
    "progress": 8,
    "crash": 2,
    "disconnect": 2,
    "time_out": 1,
}


class Machine:
    """Each call has a tag of its own, and every host numbers its requests from the same start."""

    def __init__(self, lab, upstreams, seed):
        self.lab, self.upstreams, self.random = lab, upstreams, random.Random(seed)
        self.steps = random.Random(seed)
        self.arrived, self.unanswered = [], []
        self.requests, self.cancelled, self.answered = {}, set(), set()
        for puppet in upstreams:
            puppet.answers["tools/call"] = lambda heard: (self.arrived.append(heard), self.unanswered.append(heard))
        self.hosts = [lab.host(revision=era) for era in (LEGACY, MODERN, LEGACY, MODERN)]

    def run(self, steps):
        """Gives the statuses so far, once every call has one."""
        for step in self.steps.choices(list(WEIGHTS), list(WEIGHTS.values()), k=steps):
            getattr(self, step)()

        def last_statuses():
            self.time_out()
            statuses = [row["status"] for row in self.lab.query("SELECT status FROM calls")]
            return len(statuses) >= len(self.requests) and "in_flight" not in statuses and set(statuses)

        return wait_for(last_statuses)

    def call(self):
        host, puppet, tag = self.random.choice(self.hosts), self.random.choice(self.upstreams), f"#{len(self.requests)}"
        params = {"name": f"{puppet.name}__write", "arguments": {"tag": tag, **REASON}}
        self.requests[tag] = host, host.send("tools/call", {**params, "_meta": {"progressToken": tag}})

    def answer(self):
        if call := self._some_call():
            self.unanswered.remove(call)
            self.answered.add(tag_of(call))
            call.reply(said(tag_of(call)))

    def progress(self):
        if call := self._some_call():
            token = call["params"]["_meta"]["progressToken"]
            call.process.notify("progress", progressToken=token, progress=1, message=tag_of(call))

    def crash(self):
        if call := self._some_call():
            call.process.end()

    def time_out(self):
        run_out(self.lab)

    def settle(self):
        self.random.choice(self.hosts).request("tools/list")

    def cancel(self):
        recent = [tag for tag, (host, _) in self.requests.items() if host in self.hosts][-8:]
        if recent:
            self.cancelled.add(tag := self.random.choice(recent))
            self.requests[tag][0].notify("notifications/cancelled", {"requestId": self.requests[tag][1]})

    def disconnect(self):
        host = self.hosts.pop(self.random.randrange(len(self.hosts)))
        host.request("ping")  # all that it has sent has arrived
        host.kill()
        self.hosts.append(self.lab.host(revision=host.revision))

    def _some_call(self):
        chance, calls = self.random.random(), self.unanswered[-12:]
        return calls[int(chance * len(calls))] if calls else None


def tag_of(call):
    return call["params"]["arguments"]["tag"]


@pytest.mark.parametrize("seed", [1, 2])
def test_each_request_gets_at_most_one_answer_its_own_and_has_its_entries(lab, puppets, seed):
    held = {"timeout": HELD_SECONDS}
    upstreams = [puppets("old", **held), puppets("new", MODERN, **held), puppets("pool", shared=True, **held)]
    machine = Machine(lab.start(prefix=HOLDING), upstreams, seed)
    # Upstreams that are slow to start can miss a whole run.
    assert any({"ok", "cancelled", "unknown"} <= machine.run(600) for _ in range(10))
    for host in machine.hosts:
        host.close()
    wait_for(lambda: lab.json("status")["hosts"] == 0)

    rows = {json.loads(row["arguments"])["tag"]: row for row in lab.calls()}
    arrivals = Counter(map(tag_of, machine.arrived))
    assert len(lab.calls()) == len(rows) == len(machine.requests)
    assert max(arrivals.values()) == 1, "nothing is sent twice"
    outcomes = Counter(entry["request"] for entry in lab.entries(kind="outcome"))
    assert outcomes == Counter(entry["seq"] for entry in lab.entries(kind="request"))
    for tag, (host, request_id) in machine.requests.items():
        answers, status = [each for each in host.seen if each.get("id") == request_id], rows[tag]["status"]
        is_owed = host in machine.hosts and tag not in machine.cancelled
        assert is_owed <= len(answers) <= 1
        assert status != "failed" or tag not in arrivals
        assert status != "cancelled" or tag in machine.cancelled
        assert status != "ok" or tag in machine.answered
        assert status != "ok" or json.loads(rows[tag]["result"])["content"] == said(tag)["content"]
        for answer in answers:
            told = answer["error"]["code"] if "error" in answer else text_of(answer)
            assert told == {"ok": tag, "unknown": OUTCOME_UNKNOWN, "failed": NOT_SENT}[status]
    for host in {host for host, _ in machine.requests.values()}:
        for news in (each["params"] for each in host.seen if each.get("method") == "notifications/progress"):
            assert (news["progressToken"], machine.requests[news["message"]][0]) == (news["message"], host)
    lab.cli("verify")
