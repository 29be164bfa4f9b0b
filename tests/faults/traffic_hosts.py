"""The hosts of traffic.py. `request` gives the answer or None, and cancels the call once its `patience` is over."""

import json
import queue
import random
import threading
import uuid
from contextlib import suppress

import httpx2

from tests.daemon.gateway import mcp_http
from tests.faults.traffic_servers import pause
from tests.support.host import MODERN
from tests.support.regulated import ADA
from tests.support.waiting import PATIENCE_SECONDS

CAPABILITIES = {"sampling": {}, "elicitation": {}, "roots": {}}
IDS = (0, "0", 1, "1", -1, "", "null", 2**63, 'é"\n', *range(2, 40))


def cancel(request_id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}


class Agent:
    """It uses an id again as soon as that is free."""

    def __init__(self, traffic):
        self.traffic, self.is_gone, self.free_ids, self.tags = traffic, False, list(reversed(IDS)), set()

    def hear(self, message):
        params, first = message.get("params", {}), self.traffic.first
        if message["method"] == "notifications/progress" and params["message"].startswith("#"):
            assert params["message"] in self.tags, f"another host's progress: {message}"
            assert first[params["progressToken"]] == first[params["message"]], f"another call's progress: {message}"
        elif "id" in message:
            self.traffic.in_background(self._answer, message)

    def _answer(self, question):
        pause(dice := random.Random(about := question["params"]["about"]))
        assert about.partition("?")[0] in self.tags, f"another host's question: {question}"
        answer = {"error": {"code": 8, "message": "No"}} if dice.random() < 0.1 else {"result": {"about": about}}
        for _ in range(dice.choice([0, 1, 1, 1, 1, 1, 1, 2])):
            self.write({"jsonrpc": "2.0", "id": question["id"], **answer})


class ShimAgent(Agent):
    def __init__(self, traffic, revision):
        super().__init__(traffic)
        self._open, self._writing, self._has_ended = {}, threading.Lock(), False
        self._host = traffic.host(uid=ADA, revision=revision, capabilities=CAPABILITIES)
        threading.Thread(target=traffic.watched, args=(self._read,), daemon=True).start()

    def request(self, params, patience):
        answers = self._send(request_id := self.free_ids.pop(), "tools/call", params)
        try:
            return answers.get(timeout=PATIENCE_SECONDS if patience is None else patience)
        except queue.Empty:
            assert patience is not None, f"no answer to {params}"
            self.write(cancel(request_id))
            self._send(params["_meta"]["tag"], "ping", {}).get(timeout=PATIENCE_SECONDS)  # no answer may follow this
            self._open.pop(request_id, None)
            return None if answers.empty() else answers.get()
        finally:
            self.free_ids.append(request_id)

    def write(self, message):
        with self._writing, suppress(OSError, ValueError):
            self._host.write(message)

    def leave(self, is_abrupt):
        self.is_gone = True
        (self._host.kill if is_abrupt else self._host.close)()

    def _send(self, request_id, method, params):
        answers = self._open[request_id] = queue.Queue()
        with self._writing, suppress(OSError, ValueError):
            self._host.send(method, params, request_id)
        if self._has_ended:
            answers.put(None)
        return answers

    def _read(self):
        while (message := self._host._arriving.get()) is not None:
            if "method" in message:
                self.hear(message)
            else:
                assert message["id"] in self._open, f"an answer to no open request: {message}"
                self._open.pop(message["id"]).put(message)
        self._has_ended = True
        for answers in list(self._open.values()):
            answers.put(None)


class HttpsAgent(Agent):
    def __init__(self, traffic, revision):
        super().__init__(traffic)
        self._client, self._info = traffic.https(traffic.bearer), {"name": str(uuid.uuid4()), "version": "1"}
        self._session = {} if revision == MODERN else mcp_http.open_session(self._client, **CAPABILITIES)

    def request(self, params, patience):
        request_id, answers = self.free_ids.pop(), []
        cancelling = threading.Timer(patience, self.write, [cancel(request_id)])
        if self._session:
            post = {"json": mcp_http.legacy("tools/call", params, request_id), "headers": self._session}
            if patience is not None:
                cancelling.start()
        else:  # closing the stream is the cancel
            meta = params["_meta"] | {mcp_http.AT + "clientInfo": self._info}
            post = mcp_http.modern("tools/call", params, number=request_id, meta=meta, capabilities=CAPABILITIES)
            post["timeout"] = httpx2.Timeout(PATIENCE_SECONDS, read=(patience or PATIENCE_SECONDS))
        with suppress(httpx2.ReadTimeout), self._client.stream("POST", "/mcp", **post) as response:
            if response.status_code == 404 and self.is_gone:
                cancelling.cancel()
                return None
            is_json = response.headers["content-type"].startswith("application/json")
            for message in [json.loads(response.read())] if is_json else mcp_http.events(response):
                (self.hear if "method" in message else answers.append)(message)
        cancelling.cancel()
        if cancelling.is_alive():
            cancelling.join()
        self.free_ids.append(request_id)
        assert [each["id"] for each in answers] in ([request_id], []), answers
        return answers[0] if answers else None

    def write(self, message):
        self._client.post("/mcp", json=message, headers=self._session)

    def leave(self, is_abrupt):
        self.is_gone = True
        if self._session and not is_abrupt:
            self._client.delete("/mcp", headers=self._session)
