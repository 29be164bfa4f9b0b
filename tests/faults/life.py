"""A lab's work in a random order, several things at once, with kills, restarts and restores. Its people are invented.

The scenes try each point of one operation. This tries the operations against one another.
"""

import csv
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

from tests.support.approvals import id_in, quoted_in
from tests.support.host import succeeded, text_of
from tests.support.keeping import files_holding, with_signers
from tests.support.lab import Lab
from tests.support.signers import password_of, uid_of
from tests.support.waiting import wait_for

REASON = ("--reason", "Invented")
WORK = (
    *("write", "write", "slow_write", "slow_write", "lose_an_answer", "hold", "approve", "reconcile", "erase"),
    *("close_segment", "close_segment", "rotate_key", "save_checkpoint", "amend", "change_config", "add_evidence"),
    *("backup", "archive", "export", "report", "search", "prove", "verify", "sign_review", "look_around"),
)
# What a command may say when the daemon ends under it.
CUT_SHORT = ("stopped before it answered", "No glp-audit daemon", "is stopping")
BUSY = "is under way. Nothing was done."


class Life(Lab):
    """Each piece of work is the method of its name. A write is known by its text, which no other has."""

    interruptions = (None,) * 6 + ("crash",) * 4 + ("restart", "close_while_stopped", "restore")

    def __init__(self, seed):
        super().__init__()
        self.random, self._numbers, self.story = random.Random(seed), count(1000), []
        self.answered, self.erased, self.maybe_erased, self.lost = set(), set(), set(), set()
        self.held, self.backups, self.checkpoints = [], [], []
        self.evidence, self.is_interrupted = set(), False

    def begin(self):
        (self.folder / "anchor").mkdir()
        self.config["anchors"] = {"share": {"kind": "folder", "path": "anchor", "every_seconds": 0.3}}
        self.config["checkpoints"] = {"every_seconds": self.random.choice([0.1, 60])}
        self.config["policy"] = {"allow": ["*"], "approval_wait_seconds": 0}
        self.config["policy"]["require_approval_for_writes"] = ["lab__delete_*"]
        register = {"scopes": ["controls:read", "evidence:read", "evidence:write"], "clearance": "RESTRICTED"}
        self.config["principals"]["ada"] |= {**register, "business_units": ["*"]}
        with_signers(self).config["principals"]["quinn"] |= {"clearance": "RESTRICTED", "business_units": ["*"]}
        self.stop()
        self.start().cli("evidence", "load", "soc2", "--business-unit", "lab", *REASON)
        self.key = self.cli("key").stdout.strip()
        self.write()
        return self

    def go_on(self):
        """One to four pieces of work at once, and perhaps an interruption in their midst."""
        names = sorted(set(self.random.sample(WORK, self.random.randint(1, 4))))
        interruption, delay = self.random.choice(self.interruptions), self.random.uniform(0, 0.4 * len(names))
        self.story.append((names, interruption, round(delay, 2)))
        self.is_interrupted = False
        with ThreadPoolExecutor() as threads:
            running = [threads.submit(self._do, name) for name in names]
            if interruption:
                time.sleep(delay)
                self.is_interrupted = True
                self.kill() if interruption == "crash" else self.stop()
            for each in running:
                each.result()
        while self._hosts:
            self._hosts.pop().kill()
        if interruption in ("close_while_stopped", "restore"):
            getattr(self, interruption)()
        if interruption:
            self.start()

    def check(self):
        """Each effect and each answer is on the trail, erased values are gone, and every check passes."""
        self.is_interrupted = False
        self.write()
        self.add_evidence()
        self.verify()
        wait_for(lambda: "Erasure" not in self.json("status")["reports"])
        calls = self._exported_writes()
        effects = Counter(json.loads(line)["params"]["arguments"]["text"] for line in self.effects())
        assert set(effects.values()) == {1}, "a call was sent twice"
        for text in effects.keys() - self.lost:
            expected = {"ok"} if text in self.answered else {"ok", "unknown"}
            assert calls.get(text, {}).get("status") in expected, f"{text} is on the trail as {calls.get(text)}"
            is_shown = _value(text) in calls[text]["arguments"]
            assert text in self.maybe_erased or is_shown, f"the arguments of {text} are gone"
            assert text not in self.erased or not is_shown, f"{text} was erased"
        for text in self.erased:
            for place in (self.state_dir / "segments", *self.state_dir.glob("search*")):
                assert not files_holding(place, _value(text)), f"{text} was erased"
        assert "in_flight" not in {call["status"] for call in calls.values()}
        assert self.stop() == 0
        anchors = "--anchors", "--config", self.config_file
        self.cli("verify", self.state_dir, "--key", self.key, *self.checkpoints, *anchors)

    def write(self, tool="lab__write_cell", **arguments):
        text = f"write-{next(self._numbers)}"
        return self._call(tool, text=text, value=_value(text), _glp_reason=text, **arguments)

    def slow_write(self):
        self.write(seconds=0.5)

    def lose_an_answer(self):
        self.write("lab__crash")

    def hold(self):
        if "approval_id=" in text_of(answer := self.write("lab__delete_sheet")):
            self.held.append(answer)

    def approve(self):
        if self.held:
            answer = self.held.pop(0)
            self._signed("quinn", "approve", id_in(answer))
            repeated = self._call("lab__delete_sheet", **quoted_in(answer))
            assert succeeded(repeated) or self.is_interrupted, repeated

    def reconcile(self):
        for call in json.loads(self._run("reconcile", "--json"))[:1]:
            self._signed("quinn", "reconcile", call["seq"], "--finding", "took-effect", *REASON)

    def erase(self):
        calls = json.loads(self._run("search", "--tool", "lab__write_cell", "--status", "ok", "--json"))
        if left := [call for call in calls if call["reason"] not in self.maybe_erased]:
            call = left[next(self._numbers) % len(left)]
            self.maybe_erased.add(call["reason"])
            for person in ("ada", "quinn"):
                self._signed(person, "erase", call["seq"], *REASON, may_say="cannot finish")
            self.erased.add(call["reason"])

    def close_segment(self):
        self._run("segment", "close", *REASON)

    def close_while_stopped(self):
        self.cli("segment", "close", "--config", self.config_file, *REASON)

    def rotate_key(self):
        self._run("key", "rotate", *REASON)

    def save_checkpoint(self):
        (file := self._new_path()).write_text(self._run("checkpoint"))
        self.checkpoints = ["--checkpoint", file]

    def amend(self):
        self._run("policy", "add", "deny", glob := f"lab__other{next(self._numbers)}", *REASON)
        assert glob in self._run("policy", "show")

    def change_config(self):
        self.config["encryption"] = {"bodies": not self.config.get("encryption", {}).get("bodies")}
        self.write_config()
        self._run("reload", "--change-reason", "Invented")

    def add_evidence(self):
        known, name = set(self.evidence), f"E-{next(self._numbers)}"
        assert known <= {row["evidence_id"] for row in json.loads(self._run("evidence", "list", "--json"))}
        self._run("evidence", "add", "CC1.1", "--kind", "log", "--id", name, *REASON)
        self.evidence.add(name)

    def look_around(self):
        for command in ("tail", "approvals", "retention", "regulatory-report", "segment list", "archive list"):
            self._run(*command.split())

    def backup(self):
        before = set(self.answered), set(self.erased), set(self.evidence)
        self._run("backup", "--out", copy := self._new_path())
        self.backups.append((copy, *before))

    def restore(self):
        if not self.backups:
            return
        copy, answered, erased, evidence = self.backups[-1]
        self.cli("restore", copy, "--config", self.config_file, *REASON)
        self.lost |= {json.loads(line)["params"]["arguments"]["text"] for line in self.effects()} - answered
        self.erased &= erased
        self.evidence &= evidence
        self.held, self.checkpoints = [], []

    def archive(self):
        self._run("archive", "create", "--out", copy := self._new_path())
        self.cli("verify", copy, "--key", self.key)

    def export(self):
        self._run("export", "--out", file := self._new_path().with_suffix(".json"))
        self.cli("verify", file, "--key", self.key)

    def report(self):
        self._run("review", "--out", self._new_path().with_suffix(".csv"))

    def sign_review(self):
        self._signed("quinn", "review", "sign", "--comment", "Invented", may_say="finding")

    def search(self):
        for text in sorted(self.answered - self.maybe_erased - self.lost)[-1:]:
            assert text in self._run("search", "--text", text)

    def prove(self):
        (call,) = json.loads(self._run("search", "--newest-first", "--limit", "1", "--json"))
        self._run("prove", call["seq"], "--out", file := self._new_path())
        self.cli("verify", file, *(f"--key={key}" for key in json.loads(self._run("key", "list", "--json"))))

    def verify(self):
        self._run("verify", "--key", self.key, *self.checkpoints)

    def _do(self, name):
        with suppress(CutShort):
            getattr(self, name)()

    def _call(self, tool, **arguments):
        try:
            answer = self.host().call(tool, **arguments)
        except (AssertionError, BrokenPipeError):  # the shim has ended
            if self.is_interrupted:
                raise CutShort from None
            raise
        if succeeded(answer):
            self.answered.add(arguments["text"])
        elif tool == "lab__write_cell":
            assert self.is_interrupted, answer
        return answer

    def _run(self, *arguments, may_say=None, **options):
        done = self.cli(*arguments, status=None, **options)
        said = done.stdout + done.stderr
        if done.returncode and self.is_interrupted and any(each in said for each in CUT_SHORT):
            raise CutShort
        if done.returncode and BUSY in said:
            raise CutShort
        assert done.returncode == 0 or (may_say and may_say in said), f"{arguments}: {said}"
        return done.stdout

    def _signed(self, person, *arguments, **options):
        password = f"{password_of(person)}\n"
        return self._run(*arguments, "--password-stdin", uid=uid_of(self, person), input=password, **options)

    def _exported_writes(self):
        self.cli("export", "--out", file := self._new_path().with_suffix(".csv"))
        with file.open(encoding="utf-8-sig") as rows:
            return {row["reason"]: row for row in csv.DictReader(rows) if row["status"] != "pending_approval"}

    def _new_path(self):
        return self.folder / f"file{next(self._numbers)}"


class FollowedLife(Life):
    """Its trail also goes to a replica and to a folder of JSON lines. A restore would be a fork, so it has none."""

    interruptions = tuple(each for each in Life.interruptions if each != "restore")

    def __init__(self, seed, site):
        super().__init__(seed)
        self.site, self.collected = site, self.folder / "collected"
        self.collected.mkdir()
        site.join(self).config["destinations"] = {"agent": {"kind": "jsonl", "path": str(self.collected)}}

    def check(self):
        super().check()
        last = self.entries()[-1]["seq"]
        self.site.catch_up(self.start())
        self.cli("verify", *self.site.fleet, "--key", self.key)
        for text in self.erased:
            assert not self.site.query("SELECT 1 FROM bodies WHERE position(%s IN content) > 0", _value(text).encode())
        wait_for(lambda: set(range(1, last + 1)) <= self._collected())

    def _collected(self):
        lines = (line for file in self.collected.glob("*.jsonl") for line in file.read_text().split("\n")[:-1])
        return {json.loads(line)["entry"]["seq"] for line in lines}


class CutShort(Exception):
    """The daemon ended during the work, or was busy with work that cannot run beside it."""


def _value(text):
    return f"value-of-{text}"
