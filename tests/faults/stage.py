"""The lab in which scenes are played, and what must hold after any fault. The people and data are invented."""

import json
import shutil
import subprocess
from contextlib import suppress

from glp_client.control import ControlClient
from glp_schema.control.base import Params
from glp_schema.control.proof import CHECKPOINT, KEY
from glp_schema.control.service import STATUS
from glp_schema.control.trail import VERIFY, VerifyParams
from glp_schema.errors import GlpError
from tests.support.host import succeeded
from tests.support.keeping import close_segment, files_holding, with_signers
from tests.support.lab import Lab
from tests.support.programs import GLP_AUDIT
from tests.support.waiting import wait_for

DONOR = "donor-4711"
OF_THE_PC = ("Alert clock", "Alert disk", "Alert ntp")


class Interrupted(Exception):
    """The host got no result, or a command did not end well."""


class Stage(Lab):
    """A lab that can be put back to the moment before each scene."""

    is_quick = True  # a scene that is a start, or another command, runs as shipped all the same

    def build(self):
        """Keeps the state folder `young`, of one segment, and `used`, of two."""
        self.answered_file = self.folder / "answered"
        self.config["policy"] |= {"require_approval_for_writes": True, "approval_wait_seconds": 0}
        with_signers(self)
        self.donor_calls = [self._record_donor()]
        self.first_key = self.ask(KEY).key
        self.stop()
        self.keep("young")
        close_segment(self.start())
        self.donor_calls.append(self._record_donor())
        self.stop()
        self.keep("used")
        return self

    def keep(self, name):
        shutil.copytree(self.state_dir, self.folder / name)

    def put_back(self, name):
        shutil.copytree(self.folder / name, self.state_dir, dirs_exist_ok=True)

    def clear(self):
        self.end_all()
        shutil.rmtree(self.state_dir, ignore_errors=True)
        for file in (self.effects_file, self.answered_file, self.log_file):
            file.write_bytes(b"")

    def end_all(self):
        self.kill()
        while self._hosts:
            self._hosts.pop().kill()

    def set_up(self, scene, prefix=()):
        """Leaves the daemon running. A scene's command stands in its place, held until a line comes on its input."""
        if not (self.folder / scene.name).exists():
            self.clear()
            self.put_back("used")
            scene.prepare(self)
            self.end_all()
            self.keep(scene.name)
        self.clear()
        self.put_back(scene.name)
        if not any(self.state_dir.iterdir()):  # a first start makes the folder too
            self.state_dir.rmdir()
        if command := scene.command(self):
            held = ["sh", "-c", 'read _ && exec "$@"', "sh", *prefix, GLP_AUDIT, *command]
            with self.log_file.open("ab") as log:
                self.daemon = subprocess.Popen(held, stdin=subprocess.PIPE, stdout=log, stderr=log)
        else:
            scene.lead_in(self.start(prefix=prefix))

    def play(self, scene):
        """Whether the scene came to its end."""
        with suppress(GlpError, Interrupted):
            scene.play(self)
            return True
        return False

    def play_through(self, scene):
        """With no fault, up to the end of the signing that a new segment sets off."""
        assert self.play(scene), self.log()
        if self.daemon.poll() is None and (first := self.entries()[0]["seq"]) > 1:
            wait_for(lambda: self._last_signed()["tree"]["size"] >= first)

    def ask(self, method, params=None):
        with ControlClient(str(self.socket)) as client:
            return client.call(method, params or Params())

    def note_answer(self, text):
        with self.answered_file.open("a") as file:
            print(text, file=file)

    def answers(self):
        return self.answered_file.read_text().splitlines()

    def check_it_goes_on(self, scene):
        """A daemon that has met an error forwards and signs again, with no restart."""

        def has_recovered():
            with suppress(GlpError):
                scene.take_up(self)
                return self.ask(CHECKPOINT)

        wait_for(has_recovered)
        host = self.host()
        wait_for(lambda: succeeded(host.call("lab__big", size=1, text=f"probe {len(host.seen)}")))

    def check_recovery(self, scene):
        """The daemon starts and works, also after one more crash, and has all that happened or was confirmed."""
        scene.before_restart(self)
        scene.take_up(self.start())
        self._check_calls()
        scene.check(self)
        if scene.has_donor:
            self._check_erasure()
        self._check_at_work(scene)
        self.end_all()
        self.start()._check_status()
        self.ask(CHECKPOINT)
        for sign_of_a_bug in ("internal error", "Traceback", "glp-audit: Unexpected"):
            assert sign_of_a_bug not in self.log(), self.log()

    def _check_at_work(self, scene):
        self._check_status()  # first, since a checkpoint clears the alert on signing
        assert succeeded(answer := self.host().call("lab__echo", text="after the fault")), answer
        origin = self.ask(CHECKPOINT).origin
        verdict = self.ask(VERIFY, VerifyParams(keys=[self.first_key] * scene.keeps_key))
        assert verdict.ok, verdict.problems
        assert (origin == self.first_key.split("+")[0]) == scene.keeps_tree, "the tree is not the expected one"
        assert sum("BROKEN" in note for note in verdict.notes) == scene.breaks, verdict.notes
        assert not self.entries(method="trail/broken"), self.log()

    def _check_status(self):
        status = self.ask(STATUS)
        alerts = [
            text for label, text in status.reports.items() if label.startswith("Alert") and label not in OF_THE_PC
        ]
        assert not (wrong := status.problems + alerts), wrong

    def _check_calls(self):
        calls = self.calls()
        sent = [(json.loads(call["arguments"] or "{}").get("text"), call["status"]) for call in calls]
        effects = [json.loads(line)["params"]["arguments"]["text"] for line in self.effects()]
        assert len(effects) == len(set(effects)), "a call was sent twice"
        for text in effects:
            assert (text, "ok") in sent or (text, "unknown") in sent, f"an effect has no entry: {text}"
        for text in (text for text in self.answers() if text.startswith("reading")):
            assert (text, "ok") in sent, f"an answer has no outcome: {text}"
        assert "in_flight" not in {call["status"] for call in calls}

    def _check_erasure(self):
        is_erased = bool(self.query("SELECT 1 FROM state WHERE subject = 'erasure'"))
        assert is_erased or "erased" not in self.answers(), "an erasure was undone"
        if is_erased:
            wait_for(lambda: "Erasure" not in self.ask(STATUS).reports)
        assert bool(files_holding(self.state_dir, DONOR)) != is_erased

    def _record_donor(self):
        assert succeeded(self.host().call("lab__echo", text=DONOR))
        return self.calls()[-1]["seq"]

    def _last_signed(self):
        return json.loads((self.state_dir / "private/last-checkpoint.json").read_bytes())
