"""Signs checkpoints. Each extends the one before, and covers what the daemon wrote or has noted as inherited.

A checkpoint is an entry. Before anyone is given it, it is also put in the private folder: a journal that is
rolled back then cannot make the key sign a second history.
"""

import asyncio
from typing import TYPE_CHECKING, cast

import msgspec

from glp_daemon.durable import write_durably
from glp_daemon.journal.lookback import is_restored_since
from glp_daemon.proof.growth import Altered, first_seq, grow
from glp_daemon.proof.keyring import Keyring, new_origin
from glp_daemon.proof.last_written import LastWritten
from glp_daemon.proof.records import checkpoint_at_or_after, first_work, last_detail
from glp_schema.entry import system_event
from glp_schema.errors import GlpError
from glp_schema.notes import BadEvidence, Checkpoint, Note
from glp_schema.sealing import CHECKPOINT_SUBJECT, INHERITED_SUBJECT, TRAIL_SUBJECT, Inherited, Signed, TreeState
from glp_schema.shapes import UNDECODABLE

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

LAST_SIGNED_FILE = "last-checkpoint.json"


class Checkpoints:
    """Its caller runs one coroutine of it at a time."""

    def __init__(self, daemon: "Daemon", keyring: Keyring) -> None:
        self._daemon, self._keyring, self._store = daemon, keyring, daemon.journal.store
        self._file = daemon.journal.folder.private / LAST_SIGNED_FILE
        self.last: Signed | None = None
        self._found_at_start, self._last_written = self._store.tip.seq, LastWritten(daemon.journal)

    @property
    def size(self) -> int:
        return self.last.tree.size if self.last else 0

    def has_unsigned_work(self) -> bool:
        return first_work(self._store.database, self.size, self._store.tip.seq) is not None

    def is_segment_unsigned(self) -> bool:
        """Whether the live segment still lacks the checkpoint that its tree starts from."""
        first = first_seq(self._store)
        return first > 1 and checkpoint_at_or_after(self._store.database, first - 1) is None

    async def take_over(self) -> None:
        """Checks that the journal still holds what was signed and written before this start. Raises `Altered`."""
        if not self.is_segment_unsigned():  # else the first signing does, which knows of recorded losses
            self._load()
            await self._take_over_unsigned()

    def _load(self) -> None:
        """Finds the last checkpoint, and checks that the journal still holds its last entry. Raises `Altered`."""
        try:
            if recorded := last_detail(self._store.database, CHECKPOINT_SUBJECT, Signed):
                Note.parse(recorded.note).signer(self._keyring.keys)
            found = [each for each in (self._read_file(), recorded) if each]
            self.last = max(found, key=lambda each: each.tree.size, default=None)
            if recorded and self.last and self.last.origin != recorded.origin:
                self.last = recorded if self.last.origin in self._retired_origins() else self.last
            if self.last is None:
                return
            checkpoint, tree = Checkpoint.parse(Note.parse(self.last.note).text), self.last.tree
            if (checkpoint.size, checkpoint.root) != (tree.size, tree.tree().root()):
                raise BadEvidence("Its tree is not the one that was signed.")
        except BadEvidence as error:
            raise Altered(f"The last checkpoint was tampered with. {error.cause}") from None
        if self._hash_of(tree.size) != tree.entry_hash and not self.is_segment_unsigned():
            raise Altered(f"Entry {tree.size} was signed, and is now gone or another: the journal was replaced or cut.")

    def _hash_of(self, seq: int) -> str | None:
        """A segment's first checkpoint ends just before it, at the entry whose hash its first entry holds."""
        database = self._store.database
        if seq == first_seq(self._store) - 1:
            found = database.execute("SELECT entry ->> '$.prev_hash' FROM journal WHERE seq = ?", (seq + 1,))
        else:
            found = database.execute("SELECT entry_hash FROM journal WHERE seq = ?", (seq,))
        return cast(str | None, found.get)

    async def sign(self) -> Signed:
        """Signs up to the tip. Raises `Altered` instead of signing what is not the daemon's own."""
        origin = (await self._keyring.ready()).name
        try:
            trees = await self._continued(origin)
        except Altered:
            if not await self._loss_is_recorded():
                raise
            origin, trees = await self._started_anew()
        for tree in trees:
            note = await self._keyring.sign(Note(str(Checkpoint(origin, tree.size, tree.tree().root()))))
            signed = Signed(str(note), tree)
            await self._daemon.recorder.record(
                system_event("checkpoint/signed", subject=CHECKPOINT_SUBJECT, detail=msgspec.to_builtins(signed))
            )
            try:
                await asyncio.to_thread(write_durably, self._file, msgspec.json.encode(signed))
            except OSError as error:
                raise GlpError(f"{self._file} cannot be written: {error.strerror}.", "Check the disk.") from None
            finally:
                self.last = signed
        assert self.last is not None
        return self.last

    async def _continued(self, origin: str) -> list[TreeState]:
        if self.last is None or self.is_segment_unsigned():
            self._load()
        if self.last and self.last.origin != origin:
            raise Altered("The last checkpoint is of another trail than the journal's key: the journal was replaced.")
        # What was signed after a backup may be unknown here, and a new tree cannot contradict it.
        if self.is_segment_unsigned() and (self.size >= first_seq(self._store) or await self._follows_restore()):
            raise Altered("The live segment starts before the end of what was signed.")
        await self._take_over_unsigned()
        if self.last and self.size == first_seq(self._store) - 1 and self.is_segment_unsigned():
            return [self.last.tree, *await grow(self._store, self.last.tree)]
        return await grow(self._store, self.last.tree if self.last else TreeState())

    async def _take_over_unsigned(self) -> None:
        await self._last_written.check(self.size)
        await self._record_inherited(max(self.size, self._last_written.at_start.seq))
        self._last_written.follow()

    async def _record_inherited(self, after: int) -> None:
        """Nothing shows that a daemon wrote these entries, so the checkpoint that covers them also says so."""
        if first_work(self._store.database, after, self._found_at_start):
            detail = msgspec.to_builtins(Inherited(after + 1, self._found_at_start))
            entry = system_event("checkpoint/inherited", subject=INHERITED_SUBJECT, detail=detail)
            await self._daemon.recorder.record(entry)
        self._found_at_start = 0

    async def _follows_restore(self) -> bool:
        """Whether nothing was signed since a restore. Its segment may have been closed meanwhile."""
        signed = self._store.state(CHECKPOINT_SUBJECT)
        return await asyncio.to_thread(is_restored_since, self._store.path, signed.entry.seq if signed else 0)

    async def _loss_is_recorded(self) -> bool:
        """Whether people have started the live segment to leave a break or a loss behind."""
        start, state = self._store.start, self._store.state(TRAIL_SUBJECT)
        if start is None or not self.is_segment_unsigned():
            return False
        was_halted = state is not None and state.entry.seq < first_seq(self._store)
        return bool(start.broken) or was_halted or await self._follows_restore()

    async def _started_anew(self) -> tuple[str, list[TreeState]]:
        """A tree that cannot go on gets a successor under a new origin, so that no two checkpoints conflict."""
        first = self._store.record(first_seq(self._store))
        assert first is not None
        start, origin = TreeState.blank(first.entry.seq - 1, first.entry.prev_hash), new_origin()
        await self._record_inherited(start.size)
        trees = await grow(self._store, start)
        entry = system_event("key/rotated", "config", reason="Entries were lost or altered, so a new tree starts.")
        await self._keyring.replace(entry, origin=origin)
        self._last_written.follow()
        return origin, [start, *trees]

    def _retired_origins(self) -> set[str]:
        names = [key.name for key in self._keyring.keys]
        return set(names) - set(names[-1:])

    def _read_file(self) -> Signed | None:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=Signed)
        except FileNotFoundError:
            return None
        except (*UNDECODABLE, OSError) as error:
            raise BadEvidence(f"{self._file} cannot be read: {error}.") from None
