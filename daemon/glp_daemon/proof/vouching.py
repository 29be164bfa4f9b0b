"""Steps 9 to 12 of `verify`: what vouches for the trail besides its own chain, and up to which entry."""

from collections.abc import Iterable
from operator import attrgetter

import apsw

from glp_daemon.journal.trail import read_start
from glp_daemon.proof.anchors import open_anchor
from glp_daemon.proof.assurance import describe, describe_inherited
from glp_daemon.proof.outside import Outside
from glp_daemon.proof.records import details, first_work, key_records, verifier_keys
from glp_daemon.proof.verify_stamps import Stamps
from glp_daemon.proof.verify_tree import ANCHORED, RECORDED, SAVED, Claim, Start, TreeWalk, recorded_start
from glp_schema.control.trail import Assurance, Problem
from glp_schema.errors import CannotCheck, GlpError
from glp_schema.merkle import Tree
from glp_schema.notes import BadEvidence, VerifierKey, tidy
from glp_schema.sealing import INHERITED_SUBJECT, Inherited

CUT_OR_OLDER = "Its tail was cut, or it is a copy made before that checkpoint; a newer copy tells which."


class Vouching:
    """Call `read_keys` with the newest file, `begin` and `end` around each file's walk, and then `conclude`."""

    def __init__(self, outside: Outside) -> None:
        self.problems: list[Problem] = []
        self._outside, self._stamps, self._assurance = outside, Stamps(outside.anchors), Assurance()
        self.keys: list[VerifierKey] = []
        self._trusted: list[VerifierKey] = []
        self._matched: set[tuple[int, bytes]] = set()
        self._walk: TreeWalk | None = None
        self._unsigned_work: int | None = None
        self._first, self._admits_loss = 0, False
        self._inherited: list[Inherited] = []
        # Anchors are read before the trail, so that they cannot be ahead of it while a daemon runs.
        self._claims = self._parse(SAVED, "The saved checkpoint", outside.checkpoints)
        for name in outside.anchors:
            self._claims += self._parse(ANCHORED, f"The anchor {name}", self._fetch(name))

    def read_keys(self, database: apsw.Connection) -> None:
        """9. Each key was named by the one before. Trust starts at a key from outside, and passes only that way."""
        given = self._outside.keys
        try:
            records = key_records(database)
            self.keys = verifier_keys(records)
            for index, (record, key) in enumerate(zip(records, self.keys, strict=True)):
                is_named = index > 0 and record.follows(self.keys[index - 1])
                if key in given or not given or (is_named and self.keys[index - 1] in self._trusted):
                    self._trusted.append(key)
                elif self._trusted:
                    remedy = "If a lost key was replaced, get the new one from the lab and give it with another --key."
                    self._fault("key", f"The key {key.label} was not named by a key that you gave. {remedy}")
                if index and not is_named:
                    self._assurance.not_proved.append(f"That the key {key.label} is the lab's: it replaced a lost one.")
        except BadEvidence as error:
            self._fault("key", f"The trail's record of its keys cannot be used. {error.cause}")
        if given and not self._trusted:
            self._fault("key", f"The trail does not know the key {given[0].label}: it is another trail, or rewritten.")

    def begin(self, database: apsw.Connection, first: int) -> TreeWalk | None:
        """The walk for a file that starts at entry `first`, if the tree before it is known."""
        before, self._walk = self._walk, None
        if first > 1 and not self._first:
            self._assurance.not_proved.append(f"Anything about the entries before {first}: they are not here.")
        self._first, opening = self._first or first, read_start(database)
        self._admits_loss |= bool(opening and (opening.broken or opening.restored))
        start = Start(self.keys[0].name if self.keys else "", Tree()) if first == 1 else None
        try:
            start = start or recorded_start(database, first)
        except BadEvidence as error:
            self._fault(RECORDED, error.cause)
        if before and before.tree.size == first - 1 and (start is None or start.origin == before.origin):
            start = Start(before.origin, before.tree)
        if start is not None:
            claims = sorted([*self._claims, *self._stamps.read(database)], key=attrgetter("size"))
            self._walk = TreeWalk(database, start, claims)
        return self._walk

    def end(self, database: apsw.Connection) -> None:
        assurance, walk = self._assurance, self._walk
        if walk is not None:
            self.problems += [walk.problem] if walk.problem else []
            self._matched |= walk.matched
            for claim in walk.last_of_key.values():
                if (key := self._signer(claim)) in self._trusted and claim.size >= assurance.signed_to:
                    assurance.signed_to, assurance.key, self._unsigned_work = claim.size, str(key), None
        try:
            self._inherited += [each for _, each in details(database, INHERITED_SUBJECT, Inherited)]
        except BadEvidence as error:
            self._fault(RECORDED, error.cause)
        self._unsigned_work = self._unsigned_work or first_work(database, assurance.signed_to)

    def conclude(self, last: int) -> Assurance:
        """Raises `CannotCheck` where something that was asked for could not be compared."""
        assurance = self._assurance
        self.problems += self._stamps.problems
        if not self.problems:
            assurance.saved_checkpoint_to = self._reach(SAVED, last)
            assurance.anchored_to = self._reach(ANCHORED, last)
            self._conclude_stamps()
        if self._outside.keys and not assurance.signed_to and not self.problems:
            self._fault(RECORDED, "No checkpoint on the trail is signed by the key that you gave.")
        describe_inherited(assurance, self._inherited)
        assurance.key_from_outside = bool(self._outside.keys)
        describe(
            assurance, last, has_unsigned_work=bool(self._unsigned_work), unchecked_stamps_to=self._stamps.unchecked_to
        )
        return assurance

    def _reach(self, kind: str, last: int) -> int:
        """11. Each checkpoint from outside is signed by a key of this trail, and the trail extends it."""
        claims = [claim for claim in self._claims if claim.kind == kind]
        if any(self._signer(claim) is None for claim in claims):
            return 0
        unmatched = [claim for claim in claims if (claim.size, claim.root) not in self._matched]
        for claim in unmatched:
            if claim.size > last and self.keys and claim.origin == self.keys[-1].name:
                cause = f"The trail ends at entry {last}. {claim.source} vouches for {claim.size}. {CUT_OR_OLDER}"
                self.problems.append(Problem(kind, cause, last + 1, last))
                return 0
            if claim.size >= self._first and not self._admits_loss:
                self._fault(kind, f"{claim.source} vouches for entries that the trail does not hold: it was rewritten.")
                return 0
        if unmatched:
            what = f"the trail up to entry {unmatched[-1].size}, which is in a segment that is not here, broken or lost"
            if kind == SAVED and self.keys and unmatched[-1].origin != self.keys[-1].name:
                self._fault(kind, f"The saved checkpoint vouches for {what}. A new tree has been started since.")
            elif kind == SAVED or len(unmatched) == len(claims):
                raise CannotCheck(f"{unmatched[-1].source} vouches for {what}.", "Verify that segment with it.")
            self._assurance.not_proved.append(f"That {len(unmatched)} older checkpoints hold: they are for {what}.")
        return max((claim.size for claim in claims if (claim.size, claim.root) in self._matched), default=0)

    def _conclude_stamps(self) -> None:
        assurance = self._assurance
        for name, config in self._outside.anchors.items():
            claim, time = self._stamps.checked.get(name, (None, None))
            if config.kind == "timestamp" and (claim is None or (claim.size, claim.root) not in self._matched):
                self._fault(
                    ANCHORED, f"The trail holds no time stamp of {name} that fits it: rewritten, or never stamped."
                )
            elif claim and time and claim.size >= assurance.time_stamped_to:
                assurance.time_stamped_to, assurance.time_stamped_at = claim.size, time.isoformat()
        if self._stamps.longest_wait:
            assurance.not_proved.append(f"That each entry's time is true. {self._stamps.longest_wait[1]}")

    def _fetch(self, name: str) -> list[str]:
        config = self._outside.anchors[name]
        try:
            notes = open_anchor(config).notes()
            found = [] if notes is None else list(notes)
        except (GlpError, OSError) as error:
            raise CannotCheck(f"The anchor {name} cannot be read: {error}") from None
        if not found and config.kind != "timestamp":
            cause = "has no fetch_command to read it back" if notes is None else "holds no checkpoint yet"
            if len(self._outside.anchors) == 1 or notes is not None:
                raise CannotCheck(f"The anchor {name} {cause}.", "`glp-audit status` shows how far each anchor is.")
            self._assurance.not_proved.append(f"That the anchor {name} agrees: it {cause}.")
        return found

    def _parse(self, kind: str, source: str, notes: Iterable[str]) -> list[Claim]:
        try:
            return [Claim.of(kind, source, tidy(note)) for note in notes]
        except BadEvidence as error:
            self._fault(kind, f"{source} cannot be used. {error.cause}")
            return []

    def _signer(self, claim: Claim) -> VerifierKey | None:
        try:
            return claim.note.signer(key for key in self.keys if key.name == claim.origin)
        except BadEvidence as error:
            is_foreign = all(key.name != claim.origin for key in self.keys)
            why = " It is of another trail, or this trail and its key were replaced." if is_foreign else ""
            self._fault(claim.kind, f"{claim.source} does not vouch for this trail. {error.cause}{why}")
            return None

    def _fault(self, check: str, message: str) -> None:
        self.problems.append(Problem(check, message))
