"""The upstreams of traffic.py. What one does with a call depends on the seed and the call's tag alone."""

import json
import queue
import random
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

from tests.daemon.upstreams.puppet import Heard, Puppet, reading, said, tool
from tests.support.host import MODERN
from tests.support.remote import Remote

TIMEOUT = 0.8
TOOLS = [reading("read"), reading("get"), *map(tool, ("write", "held", "limited", "sometimes"))]
ENDINGS = {"ok": 70, "tool error": 6, "error": 6, "twice": 8, "late": 2, "never": 2, "crash": 2}


def pause(dice):
    """Mostly next to nothing, so that events meet within one turn of the daemon's loop."""
    time.sleep(dice.choice([0, 0, 0, 0.001, 0.003, 0.03, 0.3]) * dice.random())


class Server:
    def __init__(self, traffic, puppet):
        self.traffic, self._is_modern, self._asked = traffic, puppet.era == MODERN, {}
        puppet.tools = TOOLS
        puppet.answers["tools/call"] = lambda heard: traffic.in_background(self._serve, heard)
        puppet.answers[None] = lambda heard: self._asked[heard["id"]].put(heard)

    def _serve(self, heard):
        params = heard["params"]
        if params["name"] == "get":  # an old or new value, which changes now and then
            heard.reply(said(str(time.time() // 3)))
            return
        tag, token, state = params["_meta"]["tag"], params["_meta"]["progressToken"], params.get("requestState")
        self.traffic.arrived.append((tag, state))
        assert all(each["about"] == state for each in params.get("inputResponses", {}).values()), heard
        pause(dice := random.Random(f"{self.traffic.seed}{tag}{state}"))
        progress = {"progressToken": token, "progress": 1, "message": tag}
        heard.process.send(method="notifications/progress", params=progress)
        while dice.random() < 0.25:
            methods = ["sampling/createMessage", "elicitation/create", *([] if self._is_modern else ["roots/list"])]
            question = {"method": dice.choice(methods), "params": {"about": (about := f"{tag}?{dice.random()}")}}
            if self._is_modern:
                heard.reply({"resultType": "input_required", "inputRequests": {"q": question}, "requestState": about})
                return
            self._ask(heard.process, about, question, dice)
        pause(dice)
        self._end(heard, tag, dice)

    def _ask(self, process, about, question, dice):
        answers = self._asked[about] = queue.Queue()
        process.send(id=about, **question)
        try:
            answer = answers.get(timeout=dice.choice([0, 0.005, 1, 1, 1]))
            assert answer.get("result", {}).get("about", about) == about, answer
        except queue.Empty:
            if dice.random() < 0.5:
                process.send(method="notifications/cancelled", params={"requestId": about})

    def _end(self, heard, tag, dice):
        (ending,) = dice.choices(list(ENDINGS), list(ENDINGS.values()))
        if ending == "late":
            time.sleep(TIMEOUT + dice.uniform(-0.01, 0.01))
        if ending not in ("crash", "never"):
            self.traffic.ended[tag] = "failed" if "error" in ending else "ok"
            answer = {"code": 7, "message": tag} if ending == "error" else {}
            heard.reply(said(tag, isError=ending == "tool error"), **answer)
        if ending == "twice":
            heard.reply(said("a second answer", isError=True))
        if ending == "crash" or dice.random() < 0.01:
            heard.process.end()


class RemotePuppet(Puppet):
    """A puppet over HTTPS. Each request's stream stands for a process."""

    def __init__(self, lab, name, era):
        self.name, self.era, self.processes, self._news = name, era, [], threading.Condition()
        self._remote = Remote(lab.ca)
        self._remote.answer, self.config = self._answer, self._remote.upstream()
        self.reset()

    def _answer(self, exchange):
        if exchange.command != "POST":
            exchange.reply(b"", 405)
            return
        if len(exchange.seen.body) < int(exchange.seen.headers["content-length"]):  # cancelled on its way
            exchange.hang_up()
            return
        heard, said = Heard(exchange.seen.json), queue.Queue()
        heard.process = SimpleNamespace(puppet=self, send=lambda **fields: said.put(fields), end=lambda: said.put(None))
        self.hear(heard)
        if not {"id", "method"} <= heard.keys() or heard["method"] == "subscriptions/listen":
            exchange.reply(b"", 202)
            return
        exchange.begin_stream()
        with suppress(queue.Empty):
            while fields := said.get(timeout=3 * TIMEOUT):
                exchange.chunk(b"data: %b\n\n" % json.dumps({"jsonrpc": "2.0", **fields}).encode())
                if "method" not in fields:
                    exchange.chunk(b"")
                    return
        exchange.hang_up()

    def close(self):
        self._remote.__exit__()
