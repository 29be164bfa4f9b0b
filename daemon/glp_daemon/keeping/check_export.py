"""Checks an export, a line at a time."""

import hashlib
from base64 import b64decode
from pathlib import Path

import msgspec

from glp_daemon.keeping.check_manifest import open_manifest
from glp_daemon.keeping.export import Line
from glp_daemon.keeping.export_layout import signed_lines
from glp_daemon.proof.assurance import describe_inherited
from glp_daemon.proof.outside import Outside
from glp_daemon.proof.records import verifier_keys
from glp_daemon.proof.verify_tree import SAVED, Claim
from glp_schema.chain import Head, body_hash, entry_hash
from glp_schema.control.copies import Manifest, PackageVerdict
from glp_schema.control.trail import Assurance, Problem
from glp_schema.entry import Entry
from glp_schema.errors import CannotCheck
from glp_schema.merkle import Tree, leaf_hash
from glp_schema.notes import BadEvidence, tidy
from glp_schema.sealing import INHERITED_SUBJECT, Inherited
from glp_schema.shapes import UNDECODABLE

USE_AN_ARCHIVE = "Leave that option out, or verify an archive with it."


class _Ending(msgspec.Struct):
    manifest: msgspec.Raw
    signature: str


def check_export(path: Path, expected: Head | None, outside: Outside, verdict: PackageVerdict) -> None:
    if expected or outside.anchors:
        raise CannotCheck("An export is checked against keys and saved checkpoints alone.", USE_AN_ARCHIVE)
    try:
        saved = [Claim.of(SAVED, "The saved checkpoint", tidy(note)) for note in outside.checkpoints]
    except BadEvidence as error:
        raise BadEvidence(f"The saved checkpoint cannot be used. {error.cause}") from None
    digest, walk, last = hashlib.sha256(), _ExportWalk({claim.size for claim in saved}), b""
    for line in signed_lines(path):
        digest.update(last and last + b"\n")
        last = line
        if line.startswith(b'{"entry":') and not walk.problems:
            walk.step(line.removesuffix(b","))
    try:
        ending = msgspec.json.decode(b"{" + last.removeprefix(b"],").removeprefix(b"{"), type=_Ending)
    except UNDECODABLE:
        raise BadEvidence("The export does not end in its manifest: it was cut, or added to.") from None
    manifest = open_manifest(bytes(ending.manifest), ending.signature, outside.keys, verdict)
    if not manifest.gaps or digest.hexdigest() != manifest.sha256:  # a recorded break shows in the entries too
        verdict.problems += walk.problems
    if digest.hexdigest() != manifest.sha256:
        raise BadEvidence("The export was altered: its content is not what its manifest names.")
    is_whole = (walk.count, walk.tip) == (manifest.head.seq, manifest.head)
    if manifest.format == "json" and manifest.complete and not (is_whole or walk.problems or manifest.gaps):
        raise BadEvidence(f"The export is marked complete, but does not hold all entries up to {manifest.head.seq}.")
    if saved and not verdict.problems:
        if not is_whole or manifest.gaps:
            raise CannotCheck("Only a JSON export of the whole trail can be held against a checkpoint.", USE_AN_ARCHIVE)
        for claim in saved:
            _compare(claim, manifest, walk.roots)
    if not verdict.problems:
        verdict.assurance = _assurance(manifest, bool(outside.keys), max((each.size for each in saved), default=0))
        describe_inherited(verdict.assurance, walk.inherited)


def _compare(claim: Claim, manifest: Manifest, roots: dict[int, bytes]) -> None:
    try:
        claim.note.signer(key for key in verifier_keys(manifest.keys) if key.name == claim.origin)
    except BadEvidence as error:
        raise BadEvidence(f"{claim.source} does not vouch for this trail. {error.cause}") from None
    if claim.size > manifest.head.seq:
        cause = f"The export ends at entry {manifest.head.seq}. {claim.source} vouches for {claim.size}."
        raise BadEvidence(f"{cause} The export is older than it, or the trail was cut.")
    if roots.get(claim.size) != claim.root:
        raise BadEvidence(f"{claim.source} vouches for other entries than the first {claim.size}: they were rewritten.")


def _assurance(manifest: Manifest, key_from_outside: bool, saved_to: int) -> Assurance:
    key = manifest.keys[-1].key if manifest.keys else None
    facts = Assurance(manifest.head.seq, key, key_from_outside, saved_to)
    facts.proved.append(f"Signed up to entry {manifest.head.seq}: the manifest covers every entry in this file.")
    facts.not_proved.append("That the trail is anchored or time-stamped. Verify an archive with --anchors.")
    if saved_to:
        facts.proved.append(f"Unchanged up to entry {saved_to} since the checkpoint was saved.")
    else:
        facts.not_proved.append("That nobody with root on the lab PC rewrote it all. Give --checkpoint.")
    return facts


class _ExportWalk:
    """Each entry matches its hash and its body, and follows the one before wherever that is there too."""

    def __init__(self, sizes: set[int]) -> None:
        self.count, self.tip = 0, Head()
        self.roots: dict[int, bytes] = {}  # of the trees of those sizes
        self.inherited: list[Inherited] = []
        self._sizes, self._tree = sizes, Tree()
        self.problems: list[Problem] = []

    def step(self, text: bytes) -> None:
        try:
            line = msgspec.json.decode(text, type=Line)
            entry = msgspec.json.decode(line.entry, type=Entry)
            if entry.subject == INHERITED_SUBJECT:
                self.inherited.append(msgspec.convert(entry.detail, Inherited))
            stored = b64decode(line.stored) if line.stored else (line.body or "").encode()
            found = None if line.body is None else body_hash(bytes.fromhex(line.salt or ""), stored)
        except UNDECODABLE:
            self.problems.append(Problem("hash", f"The line after entry {self.tip.seq} is cut or altered."))
            return
        if entry_hash(bytes(line.entry)) != line.entry_hash:
            self.problems.append(
                Problem("hash", f"Entry {entry.seq} was altered: it does not match its hash.", entry.seq)
            )
        elif entry.seq <= self.tip.seq or (entry.seq == self.tip.seq + 1 and entry.prev_hash != self.tip.entry_hash):
            self.problems.append(Problem("link", f"Entry {entry.seq} does not follow entry {self.tip.seq}.", entry.seq))
        elif found and found != (entry.body and entry.body.sha256):
            self.problems.append(Problem("body", f"The body of entry {entry.seq} was altered.", entry.seq))
        self.count, self.tip = self.count + 1, Head(line.entry_hash, entry.seq)
        if self._sizes:
            self._tree.extend([leaf_hash(bytes(line.entry))])
        if self.count in self._sizes:
            self.roots[self.count] = self._tree.root()
