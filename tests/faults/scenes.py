"""The work that a fault interrupts, and what must hold afterwards beyond the checks of `Stage`."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest.mock import patch

import apsw

from glp_daemon.config_file import read_config
from glp_daemon.journal.verify import verify_journal
from glp_daemon.keeping import offline
from glp_migrations.runner import migrate
from glp_schema.control.keeping import ERASE, PLACE_HOLD, EraseParams, HoldParams
from glp_schema.control.proof import CHECKPOINT, KEY, ROTATE_KEY, RotateParams
from glp_schema.control.service import STATUS
from glp_schema.control.signers import CHANGE_PASSWORD, ChangePasswordParams
from glp_schema.control.trail import VERIFY, VerifyParams
from glp_schema.errors import GlpError
from tests.faults.stage import Interrupted
from tests.support.approvals import decide, id_in, quoted_in
from tests.support.host import succeeded
from tests.support.keeping import WHY, as_person, close_segment
from tests.support.signers import client_of, password_of
from tests.support.waiting import PATIENCE_SECONDS, wait_for

HOLD = HoldParams(name="Inspection", reason="Notice of 3 May")


class Scene:
    """Each method is given the stage."""

    has_donor = keeps_key = keeps_tree = True
    breaks = 0
    # Else only the first and the last write to each file get a fault, besides every sync and rename.
    at_every_write = False

    @property
    def name(self):
        return re.sub("(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()

    def prepare(self, stage):
        """Once: turns the state folder `used` into the one that the scene begins with."""

    def command(self, stage):
        """The arguments of the command that meets the fault, if that is not a running daemon."""

    def lead_in(self, stage):
        """What the running daemon does before the faults begin."""

    def play(self, stage):
        with stage.daemon.stdin as gate:
            gate.write(b"\n")
        wait_for(lambda: '"listening"' in stage.log() or stage.daemon.poll() is not None)
        if stage.daemon.poll():
            raise Interrupted

    def before_restart(self, stage):
        """What the manual asks of a person before the daemon can start."""

    def take_up(self, stage):
        """Does again what did not happen, where the lab cannot work without it."""

    def check(self, stage):
        pass


class Start(Scene):
    def command(self, stage):
        return "serve", "--config", stage.config_file


class FirstStart(Start):
    has_donor = keeps_key = keeps_tree = False
    at_every_write = True

    def prepare(self, stage):
        shutil.rmtree(stage.state_dir)
        stage.state_dir.mkdir()


class Migration(Start):
    at_every_write = True

    def prepare(self, stage):
        shutil.rmtree(stage.state_dir)
        stage.put_back("young")
        with closing(apsw.Connection(str(stage.journal))) as new:
            entries = new.execute("SELECT seq, entry, entry_hash FROM journal").fetchall()
            bodies = new.execute("SELECT * FROM bodies").fetchall()
        for file in stage.state_dir.glob("journal.db*"):
            file.unlink()
        with closing(apsw.Connection(str(stage.journal))) as old:
            old.pragma("journal_mode", "wal")
            migrate(old, up_to=1)
            with old:
                old.executemany("INSERT INTO journal (seq, entry, entry_hash) VALUES (?, ?, ?)", entries)
                old.executemany("INSERT INTO bodies VALUES (?, ?, ?)", bodies)


class Call(Scene):
    at_every_write = True

    def lead_in(self, stage):
        self._agent = stage.host()

    def play(self, stage):
        self._forward(stage, "lab__echo", text="reading 1")

    def _ask(self, tool, **arguments):
        try:
            return self._agent.call(tool, **arguments)
        except (AssertionError, BrokenPipeError):  # the shim has ended
            raise Interrupted from None

    def _forward(self, stage, tool, **arguments):
        if not succeeded(self._ask(tool, **arguments)):
            raise Interrupted
        stage.note_answer(arguments["text"])


class Approval(Call):
    def play(self, stage):
        held = self._ask("lab__write_cell", text="reading 2", **WHY)
        if "approval_id=" not in str(held):
            raise Interrupted
        decide(stage, id_in(held), person="quinn", password=password_of("quinn"))
        stage.note_answer("approved")
        self._forward(stage, "lab__write_cell", **quoted_in(held))

    def check(self, stage):
        if "approved" in stage.answers():
            assert stage.query("SELECT 1 FROM journal WHERE subject GLOB 'signature*'"), "an approval was lost"


class Checkpoint(Scene):
    at_every_write = True

    def play(self, stage):
        stage.ask(CHECKPOINT)


class Verify(Scene):
    def play(self, stage):
        stage.ask(VERIFY, VerifyParams())


class SegmentClose(Scene):
    at_every_write = True

    def play(self, stage):
        close_segment(stage, ticket="DEV-17")
        stage.note_answer("closed")

    def check(self, stage):
        assert _is_closed(stage) or "closed" not in stage.answers(), "a close was undone"


class Erase(Scene):
    at_every_write = True

    def lead_in(self, stage):
        _erase(stage, "ada")

    def play(self, stage):
        _erase(stage, "quinn")
        stage.note_answer("erased")


class KeyRotation(Scene):
    def play(self, stage):
        stage.note_answer(stage.ask(ROTATE_KEY, RotateParams(reason="Yearly", old_key_lost=not self.keeps_key)).key)

    def check(self, stage):
        keys = stage.ask(KEY)
        assert set(stage.answers()) <= {*keys.earlier, keys.key}, "a rotation was undone"
        for retired in keys.earlier:
            assert not list(stage.state_dir.glob(f"private/*-{retired.split('+')[1]}.pem")), "an old key is kept"


class LostKey(KeyRotation):
    keeps_key = False

    def prepare(self, stage):
        next(stage.state_dir.glob("private/*.pem")).unlink()

    def take_up(self, stage):
        if stage.ask(KEY).key == stage.first_key:
            assert not stage.answers(), "a rotation was undone"
            self.play(stage)


class PasswordChange(Scene):
    NEW = "fig ladle quinn comet"

    def play(self, stage):
        self._change(stage, password_of("quinn"), self.NEW)
        stage.note_answer("changed")

    def check(self, stage):
        is_changed = bool(stage.entries(method="signer/key-replaced"))
        assert is_changed or not stage.answers(), "a change of password was undone"
        self._change(stage, self.NEW if is_changed else password_of("quinn"), "a third set of words")

    def _change(self, stage, old, new):
        with client_of(stage, "quinn") as client:
            client.call(CHANGE_PASSWORD, ChangePasswordParams(password=old, new_password=new))


class BrokenClose(SegmentClose):
    """Over a journal that was rolled back, so that a new tree has to start."""

    keeps_tree, breaks, at_every_write = False, 1, False

    def prepare(self, stage):
        stage.start().stop()
        for file in (stage.folder / "used").glob("journal.*"):
            shutil.copy(file, stage.state_dir)

    def take_up(self, stage):
        if not _is_closed(stage):
            assert not stage.answers(), "a close was undone"
            assert stage.ask(STATUS).problems, "a halt was lifted"
            self.play(stage)


class OfflineClose(Scene):
    """After a crash, which leaves entries in the WAL, and the loss of the head file."""

    breaks = 1

    def prepare(self, stage):
        stage.start().ask(PLACE_HOLD, HOLD)
        stage.kill()
        stage.journal.with_suffix(".head").unlink()

    def command(self, stage):
        return "segment", "close", "--reason", "Disk fault", "--ticket", "DEV-17", "--config", stage.config_file

    def before_restart(self, stage):
        if not (_is_closed(stage) or (stage.state_dir / "segments/incoming").exists()):
            stage.cli(*self.command(stage))

    def check(self, stage):
        assert stage.ask(STATUS).reports.get("Legal hold") == HOLD.name, "state was lost"


class Restore(Scene):
    """After a crash, which leaves in the WAL a hold that the backup lacks."""

    keeps_tree = False

    def prepare(self, stage):
        stage.start().cli("backup", "--out", stage.folder / f"{self.name}-backup")
        stage.ask(PLACE_HOLD, HOLD)
        stage.kill()
        self._last = stage.entries()[-1]["seq"]

    def command(self, stage):
        return self._restore(stage)

    def before_restart(self, stage):
        if (stage.state_dir / "restoring").exists() or not list(stage.state_dir.glob("replaced-*")):
            stage.cli(*self._restore(stage))

    def check(self, stage):
        assert stage.ask(STATUS).reports.get("Legal hold") == HOLD.name, "a hold was lost"
        verdict = verify_journal(min(stage.state_dir.glob("replaced-*")) / "journal.db")
        assert (verdict.problems, verdict.head.seq) == ([], self._last), "the replaced files are not whole"

    def _restore(self, stage):
        return "restore", stage.folder / f"{self.name}-backup", "--reason", "Disk fault", "--config", stage.config_file


class NewTree(Start, Restore):
    """The first start after a restore, whose tree begins after entries that are lost."""

    def prepare(self, stage):
        super().prepare(stage)
        stage.cli(*self._restore(stage))


class Recovery(Start):
    """A start that finds a call open, an erasure half done and a new segment not yet in its place."""

    def prepare(self, stage):
        _erase(stage.start(), "quinn")
        stage.host().send_call("lab__echo", text="left open", seconds=900)
        wait_for(stage.effects)
        closed = stage.state_dir / "segments/000001/journal.db"
        with closing(apsw.Connection(str(closed))) as obstacle, ThreadPoolExecutor(1) as other:
            obstacle.set_busy_timeout(PATIENCE_SECONDS * 1000)
            obstacle.execute("BEGIN IMMEDIATE")
            erasing = other.submit(_erase, stage, "ada")
            wait_for(lambda: stage.entries(method="erase/erased"))
            stage.kill()
            with suppress(GlpError):
                erasing.result()
        with patch.object(offline, "finish_switch"):
            offline.close_offline(read_config(stage.config_file), "End of the year", None, [], str)

    def check(self, stage):
        assert _is_closed(stage)
        assert len(stage.entries(kind="outcome", status="unknown")) == 1
        assert len(stage.entries(method="erase/done")) == 1


def _erase(stage, person):
    as_person(stage, person, ERASE, EraseParams(seqs=stage.donor_calls, reason="Request 2027-03"))


def _is_closed(stage):
    return (stage.state_dir / "segments/000002/journal.db").exists()


_OF_A_DAEMON = (Call, Approval, Checkpoint, Verify, SegmentClose, Erase, KeyRotation, LostKey, PasswordChange)
_AFTER_A_MISHAP = (BrokenClose, OfflineClose, Restore, NewTree, Recovery)
SCENES = {scene.name: scene for scene in (kind() for kind in (FirstStart, Migration, *_OF_A_DAEMON, *_AFTER_A_MISHAP))}
