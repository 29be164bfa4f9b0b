"""Step 12 of `verify`: the time stamps on the trail, and how long entries waited for them."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import apsw

from glp_daemon.proof.records import details, first_work
from glp_daemon.proof.verify_tree import STAMPED, Claim
from glp_schema.config.proof import AnchorConfig
from glp_schema.control.trail import Problem
from glp_schema.notes import BadEvidence
from glp_schema.sealing import ANCHOR_SUBJECT, Anchored

DAY_SECONDS = 24 * 3600

_SUBJECTS = "SELECT DISTINCT subject FROM journal WHERE subject GLOB 'anchor/*'"


@dataclass
class Stamps:
    """Only those of an authority in `anchors` are checked against its certificate."""

    anchors: dict[str, AnchorConfig]
    checked: dict[str, tuple[Claim, datetime]] = field(default_factory=dict)  # the last of each authority
    unchecked_to: int = 0
    problems: list[Problem] = field(default_factory=list)
    longest_wait: tuple[float, str] | None = None

    def read(self, database: apsw.Connection) -> list[Claim]:
        """The checkpoints that this file's checked time stamps are for."""
        claims: list[Claim] = []
        for (subject,) in database.execute(_SUBJECTS).fetchall():
            name = str(subject).removeprefix(ANCHOR_SUBJECT)
            try:
                claims += self._read_anchor(database, name)
            except BadEvidence as error:
                self.problems.append(Problem(STAMPED, f"A record of the anchor {name} cannot be used. {error.cause}"))
        return claims

    def _read_anchor(self, database: apsw.Connection, name: str) -> list[Claim]:
        from glp_daemon.proof.time_stamps import read_roots, stamped_at

        config, claims = self.anchors.get(name), []
        roots = read_roots(Path(config.ca_file or "")) if config and config.kind == "timestamp" else None
        for seq, anchored in details(database, ANCHOR_SUBJECT + name, Anchored):
            if not anchored.token:
                continue
            claim = Claim.of(STAMPED, f"The time stamp in entry {seq}", anchored.note)
            time = stamped_at(b"".join(anchored.token), anchored.note, roots)
            if config and roots:
                self._judge_wait(database, name, claim, time)
                self.checked[name] = claim, time
                claims.append(claim)
            else:
                self.unchecked_to = max(self.unchecked_to, claim.size)
        return claims

    def _judge_wait(self, database: apsw.Connection, name: str, claim: Claim, time: datetime) -> None:
        """Whoever rewrites the trail can have it stamped again, but only with the day on which they did."""
        config, after = self.anchors[name], self.checked[name][0].size if name in self.checked else 0
        if seq := first_work(database, after, claim.size):
            written = database.execute("SELECT entry ->> '$.timestamp' FROM journal WHERE seq = ?", (seq,)).get
            try:
                wait = (time - datetime.fromisoformat(str(written))).total_seconds()
            except (ValueError, TypeError):
                raise BadEvidence(f"Entry {seq} has no time that can be read.") from None
            text = f"Entry {seq} says it was written at {written}, but {name} first stamped it at {time.isoformat()}."
            if wait > config.max_delay_days * DAY_SECONDS:
                cause = f"{text} The trail was rewritten, or went without time stamps for over max_delay_days."
                self.problems.append(Problem(STAMPED, cause, claim.size))
            elif abs(wait) > config.overdue_seconds:
                self.longest_wait = max(self.longest_wait or (0, ""), (abs(wait), text))
