"""Two labs live the same life, but for rows and calls that are hidden. The caller cannot tell them apart."""

import json
import os
import re
from base64 import b64decode
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from glp_schema.control import evidence as api
from glp_schema.control.copies import STREAM_EXPORT
from glp_schema.control.reports import REPORT
from glp_schema.control.review import ACTIVITY, REVIEW
from glp_schema.control.service import STATUS
from glp_schema.control.trail import SEARCH, SHOW, Filters
from glp_schema.errors import GlpError
from tests.daemon.evidence.lives import LISTS, WHY, Life, as_given
from tests.support import cell_server
from tests.support.lab import Lab
from tests.support.register import CALLERS, control, evidence, with_register
from tests.support.signers import client_of

ROUNDS = 3
# On the trail: sequence numbers, hashes and times, and the random name of a connection.
EXEMPT = re.compile(
    r'\\*"(seq|open_from|change|request|first_seq|last_seq|as_of|duration_ms|duration_us|session|salt|checkpoint|key|'
    r'next_cursor|[a-z_0-9]*(hash|sha256))\\*":(\\*"[^"]*"|[\d.]+)|\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{64}'
    r"|register(-done)?(/\d+)+|entry \d+"
)


class Twin:
    """One of the two labs."""

    def __init__(self, cleanup, person, zone):
        self.lab = lab = with_register(cleanup.enter_context(Lab()))
        caller = lab.config["principals"][person]
        caller["scopes"] = sorted({*caller["scopes"], "evidence:write"})
        lab.config["upstreams"]["hr"] = lab.script(Path(cell_server.__file__), lab.folder / "hr", business_unit="hr")
        lab.config["policy"]["deny"] = ["*__delete_*"]
        self.host = lab.start(env=os.environ | {"TZ": zone}).host()
        self.clients = {"caller": client_of(lab, person), "ada": client_of(lab)}
        for client in self.clients.values():
            cleanup.enter_context(client)

    def ask(self, method, params=(), who="caller", on_progress=None):
        if "rows" in (params := dict(params)):
            params["rows"] = json.dumps(params["rows"])
        try:
            return msgspec.to_builtins(self.clients[who].call(method, method.params(**params), on_progress))
        except GlpError as error:
            return f"error: {error}"

    def call(self, server, tool, word):
        self.host.call(f"{server}__{tool}", text=word, _glp_reason=word)

    def streamed(self, method, **params):
        pieces = []
        result = self.ask(method, params | {"place": "here"}, on_progress=pieces.append)
        return result, b"".join(b64decode(each if isinstance(each, str) else each[1]) for each in pieces).decode()

    def searched(self, **filters):
        """Each page, and some of its rows in full."""
        cursor = None
        while True:
            yield (page := self.ask(SEARCH, filters | {"limit": 7, "cursor": cursor}))
            yield from (self.ask(SHOW, {"seq": row["seq"]}) for row in page["entries"][::3])
            if not (cursor := page["next_cursor"]):
                return

    def trail(self, person):
        """It asks for people's entries. The daemon's own, such as checkpoints, come with time."""
        yield from self.searched(principal_id="ada", events=True)
        yield from self.searched(method="register/change", text="beta", order="newest")
        yield from self.searched(principal_id=person, status="failed", events=True)
        yield self.ask(ACTIVITY)
        status = self.ask(STATUS)
        yield status["calls_in_flight"], status["counted"], [each["name"] for each in status["upstreams"]]
        review = self.ask(REVIEW, {"findings": 100})
        yield [review[count] for count in ("calls", "writes", "calls_by_person", "own")]
        yield [group for group in review["groups"] if group["findings"][0]["principal_id"] in ("ada", person)]
        made, text = self.streamed(STREAM_EXPORT, principal_id="ada", events=True)
        yield made["manifest"] | {"keys": None}
        yield from json.loads(text)["entries"]
        cover, text = self.streamed(REPORT, filters=Filters(principal_id="ada", events=True), format="csv")
        yield cover
        yield from (record[1:] for line in text.splitlines() for record in without_durations(json.loads(line)))


def without_durations(records):
    return [[None if isinstance(value, float) else value for value in record] for record in records]


def exempted(answers):
    return [EXEMPT.sub("", json.dumps(answer, separators=(",", ":"))) for answer in answers]


@pytest.mark.long
@pytest.mark.parametrize(("person", "seed"), [("bot", 1), ("analyst", 2), ("auditor", 3)])
def test_what_a_caller_may_not_see_changes_no_byte_of_their_answers(person, seed):
    life, answers = Life(seed, *CALLERS[person][3:]), []
    zone = f"NOON{datetime.now(UTC).hour - 12:+}"  # so that no day or working time ends between the two labs' turns
    with ExitStack() as cleanup:
        plain, busy = twins = [Twin(cleanup, person, zone) for _ in range(2)]

        def compare(method, params):
            answers.append(plain.ask(method, params))
            assert busy.ask(method, params) == answers[-1], (method.name, params)
            return answers[-1]

        def listed(table):
            return busy.ask(LISTS[table], who="ada")["rows"]

        # One import holds both visible and hidden rows, and the hidden ones have ids that the caller will pick.
        visible, hidden = [control("C0"), control("C1")], [control("C2", "hr"), control("C3", level="RESTRICTED")]
        for twin, rows in ((plain, visible), (busy, hidden + visible)):
            twin.ask(api.WRITE_ROWS, {"table": "controls", "rows": rows, **WHY}, "ada")
        same_ids = {"table": "evidence", "rows": [evidence("E0", "C2"), evidence("E1", "C3")], **WHY}
        busy.ask(api.WRITE_ROWS, same_ids, "ada")
        compare(api.WRITE_ROWS, {"table": "controls", "rows": [control("C2"), control("C3")], **WHY})
        compare(api.WRITE_ROWS, same_ids)
        for _ in range(ROUNDS):
            for _ in range(20):
                if write := life.hidden_write(listed):
                    busy.ask(*write, "ada")
            for row in compare(api.LIST_EVIDENCE, {})["rows"] if person != "bot" else ():
                guess = as_given(row) | {"notes": life.pick(("alpha", "beta", None))}
                compare(api.WRITE_ROWS, {"table": "evidence", "rows": [guess], "dry_run": True, **WHY})
            for _ in range(20):
                compare(*life.own_write())
            for server in ("hr", "lab", "hr"):
                call = life.pick(("echo", "write_cell", "delete_sheet")), life.pick(("alpha", "beta"))
                for twin in twins if server == "lab" else [busy]:
                    twin.call(server, *call)
            for method, params in life.questions():
                compare(method, params)
            logs = exempted(twin.ask(api.GET_ACCESS_LOG, {"limit": 40}) for twin in twins)
            assert logs[0] == logs[1]
        if person != "bot":  # which may not read the trail
            trails = [exempted(twin.trail(person)) for twin in twins]
            for one, other in zip(*trails, strict=True):
                assert one == other
            assert all(word in str(trails[0]) for word in ("register/change", "lab__"))
        # The life was worth comparing: writes went through and failed, and ids came to be shared.
        assert all(re.search(words, str(answers)) for words in ("'added': [12]", "'changed': [12]", "error: Row"))
        for table in ("controls", "evidence"):
            ids = [next(iter(row.values())) for row in listed(table)]
            assert len(set(ids)) < len(ids)
