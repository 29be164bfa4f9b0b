"""Calls of several hosts at once, each with a random fate, while the lab is changed under them.

Each request has a tag of its own in `_meta`, by which hosts, upstreams and the trail are compared afterwards.
"""

import csv
import json
import random
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from glp_daemon.journal.database import open_for_reading
from glp_schema.control.approvals import APPROVALS, DECIDE, DecideParams, ListParams
from glp_schema.errors import GlpError
from glp_schema.wire import OUTCOME_UNKNOWN
from tests.daemon.upstreams.puppet import REASON, Puppet, tool
from tests.faults.traffic_servers import TIMEOUT, TOOLS, RemotePuppet, Server, pause
from tests.soak.gauges import holdings
from tests.support.approvals import with_approvals
from tests.support.host import LEGACY, MODERN, succeeded, text_of
from tests.support.https import HttpsLab
from tests.support.signers import client_of
from tests.support.waiting import wait_for

CALLERS = 32
CALLED = ("read", "read", "write", "write", "write", "held", "held", "limited", "sometimes", "missing")
CHANGES = ("disconnect", "disconnect", "change_tools", "replace", "replace", "remove", "amend", "close_segment")
MAPPING = {"read": "get", "arguments": {"cell": "cell"}}


class Traffic(HttpsLab):
    def __init__(self, seed, kinds_of_host):
        super().__init__()
        self.seed, self.random, self._numbers, self._kinds = seed, random.Random(seed), count(), kinds_of_host
        self.arrived, self.ended = [], {}  # what the upstreams saw, and how they answered
        self.told, self.cancelled, self.approved = {}, set(), set()
        self.first = {}  # for a repeat with input, the tag of its first round; for any other request its own
        self._faults, self._threads, self._is_over = [], [], False
        local = Puppet(self, "old"), Puppet(self, "new", MODERN), Puppet(self, "pool", shared=True)
        self.puppets = [*local, RemotePuppet(self, "farold", LEGACY), RemotePuppet(self, "farnew", MODERN)]
        for puppet in self.puppets:
            puppet.config |= {"timeout": TIMEOUT, "idle_timeout": self.random.choice([0.3, 600])}
            Server(self, puppet)
        self._mapped = self.random.sample(self.puppets, 2)
        self.config["policy"] = {"allow": ["*"], "rate_limits": {"few": {"calls": 40, "tools": ["*__limited"]}}}
        with_approvals(self, require_approval_for_writes=["*__held"], approval_wait_seconds=0.5, approval_ttl_seconds=2)
        self._configure(self.puppets)

    def run(self, steps):
        self._channels_at_rest = self.start()._channels()
        self.bearer = self.token("ben")
        self.in_background(self._keep_deciding, client_of(self, "pia"), random.Random(self.seed))
        self.agents = [kind(self, revision) for kind, revision in self._kinds]
        for number in range(CALLERS):
            self.in_background(self._keep_calling, random.Random(f"{self.seed}/{number}"))
        try:
            for change in self.random.choices(CHANGES, k=steps):
                getattr(self, change)()
                time.sleep(self.random.uniform(0, 0.3))
        finally:
            self._is_over = True
            while self._threads:
                self._threads.pop().join()
        if self._faults:
            raise self._faults[0]

    def check(self):
        for agent in self.agents:
            agent.leave(is_abrupt=False)
        for client in self._clients:
            client.close()
        self.listen["session_idle_seconds"] = 1
        self.reload("--change-reason", "Invented")
        wait_for(lambda: self.json("status", status=None)["hosts"] == 0)
        self._reload([])  # ends the shared process
        wait_for(lambda: not holdings(self).processes and self._channels() <= self._channels_at_rest)
        trail = self._trail()
        requests = [entry for entry in trail if entry["kind"] == "request"]
        outcomes = [entry for entry in trail if entry["kind"] == "outcome"]
        assert Counter(entry["request"] for entry in outcomes) == Counter(entry["seq"] for entry in requests)
        assert set(Counter(self.arrived).values()) == {1}, "a call was sent twice"
        spent = Counter(entry["detail"]["approval_id"] for entry in requests if entry["tool"].endswith("__held"))
        assert spent <= Counter(self.approved)
        self._check_answers(self._checked_endings(trail, {entry["request"]: entry for entry in outcomes}))
        self.cli("export", "--out", file := self.folder / "calls.csv")
        with file.open(encoding="utf-8-sig") as rows:
            exported = {(int(row["seq"]), row["status"]) for row in csv.DictReader(rows)}
        assert {(entry["request"], entry["status"]) for entry in outcomes} <= exported
        assert "Check the disk" not in self.log()
        self.cli("verify")

    def _checked_endings(self, trail, outcomes):
        """The entry that says how each tag's request ended."""
        by_tag, ran, endings = defaultdict(list), {tag for tag, _ in self.arrived}, {}
        for entry in trail:
            if entry.get("method") == "tools/call" and (tag := re.search(r'"tag":"(#\d+)"', entry["content"])):
                by_tag[tag[1]].append(entry)
        for tag in ran | by_tag.keys():
            kinds = [entry["kind"] for entry in by_tag[tag] if entry.get("status") != "pending_approval"]
            assert kinds == ["request"] if tag in ran else len(kinds) <= 1, (tag, by_tag[tag])
            ending = endings[tag] = outcomes.get(by_tag[tag][-1]["seq"], by_tag[tag][-1])
            status, error = ending["status"], ending.get("error", "")
            if status == "cancelled":
                assert self.first[tag] in self.cancelled, (tag, ending)
                assert tag not in ran or "before it was sent" not in error, (tag, ending)
            elif status == "ok" or (status == "failed" and tag in ran and "asked for input" not in error):
                assert (status, f'"{tag}"' in ending["content"]) == (self.ended.get(tag), True), (tag, ending)
        return endings

    def _check_answers(self, endings):
        # A repeat has no entries of its own while its first round waits for it.
        latest = {self.first[tag]: tag for tag in self.first if tag in endings}
        ran = {self.first[tag] for tag, _ in self.arrived}
        for first, answer in self.told.items():
            ending, text = endings[latest[first]], text_of(answer)
            if text.startswith("#"):
                is_true = (text, ending["status"]) == (latest[first], "ok" if succeeded(answer) else "failed")
            elif answer.get("error", {}).get("code") == OUTCOME_UNKNOWN:
                is_true = ending["status"] == "unknown" or "asked for input" in text
            elif first in ran:
                is_true = "may have taken effect" in text
            else:
                is_true = ending["status"] in ("denied", "failed", "pending_approval")
            assert is_true, (first, answer, ending)

    def disconnect(self):
        kind, revision = self._kinds[place := self.random.randrange(len(self._kinds))]
        old, self.agents[place] = self.agents[place], kind(self, revision)
        self.in_background(old.leave, self.random.random() < 0.5)

    def change_tools(self):
        puppet = self.random.choice(self.puppets)
        puppet.tools = [*TOOLS, tool(f"added{next(self._numbers)}")]
        for process in puppet.running():
            process.notify("tools/list_changed")

    def replace(self):
        self.random.choice(self.puppets).config["start_timeout"] = 30 + self.random.random()
        self._reload(self.puppets)

    def remove(self):
        self._reload(self.random.sample(self.puppets, len(self.puppets) - 1))
        self._reload(self.puppets)

    def amend(self):
        for verb in ("add", "remove"):
            self.cli("policy", verb, "deny", "*__sometimes", "--reason", "Invented")

    def close_segment(self):
        self.cli("segment", "close", "--reason", "Invented")

    def in_background(self, work, *arguments):
        (thread := threading.Thread(target=self.watched, args=(work, *arguments), daemon=True)).start()
        self._threads.append(thread)

    def watched(self, work, *arguments):
        try:
            work(*arguments)
        except Exception as error:
            self._faults.append(error)

    def close(self):
        for puppet in self.puppets:
            puppet.close()
        super().close()

    def _keep_calling(self, dice):
        while not self._is_over:
            name = f"{dice.choice(self.puppets).name}__{dice.choice(CALLED)}"
            params = {"name": name, "arguments": {"cell": dice.randrange(2), **REASON}}  # so that many calls are equal
            self._call(dice.choice(self.agents), params, dice)
            pause(dice)

    def _call(self, agent, params, dice, first=None):
        agent.tags.add(tag := f"#{next(self._numbers)}")
        first = self.first[tag] = first or tag
        patience = dice.choice([0.0001, 0.002, 0.01, 0.3]) if dice.random() < 0.2 else None
        if patience is not None:
            self.cancelled.add(first)
        answer = agent.request({**params, "_meta": {"tag": tag, "progressToken": tag}}, patience)
        if answer is None:
            assert patience is not None or agent.is_gone, f"no answer to {tag}"
        elif (asked := answer.get("result", {})).get("resultType") != "input_required":
            self.told[first] = answer
        elif dice.random() < 0.95:
            pause(dice)
            given = {key: {"about": each["params"]["about"]} for key, each in asked["inputRequests"].items()}
            self._call(agent, params | {"requestState": asked["requestState"], "inputResponses": given}, dice, first)

    def _keep_deciding(self, approver, dice):
        with approver:
            while not self._is_over:
                time.sleep(dice.uniform(0, 0.6))
                for request in approver.call(APPROVALS, ListParams()):
                    meaning = dice.choice(["approved"] * 9 + ["rejected"])
                    with suppress(GlpError):  # it has expired meanwhile
                        approver.call(DECIDE, DecideParams(approval_id=request.id, meaning=meaning, comment="Invented"))
                        if meaning == "approved":
                            self.approved.add(request.id)

    def _configure(self, puppets):
        self.config["upstreams"] = {each.name: each.config for each in puppets}
        mapped = [f"{each.name}__{name}" for each in self._mapped if each in puppets for name in ("write", "held")]
        self.config["policy"]["old_values"] = dict.fromkeys(mapped, MAPPING)

    def _reload(self, puppets):
        self._configure(puppets)
        self.reload("--change-reason", "Invented")

    def _channels(self):
        """The daemon's sockets and pipes. SQLite keeps some files open for later."""
        return sum(each.is_socket() or each.is_fifo() for each in Path(f"/proc/{self.daemon.pid}/fd").iterdir())

    def _trail(self):
        """The entries of all segments, each with its body as `content`."""
        entries = []
        for file in (*sorted(self.state_dir.glob("segments/0*/journal.db")), self.journal):
            with closing(open_for_reading(file)) as database:
                rows = database.execute("SELECT entry, content FROM journal LEFT JOIN bodies USING (seq) ORDER BY seq")
                entries += [json.loads(entry) | {"content": content or ""} for entry, content in rows]
        return entries
