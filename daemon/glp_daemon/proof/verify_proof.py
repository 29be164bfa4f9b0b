"""Checks a proof file. It needs no journal, only the lab's key."""

from pathlib import Path

import msgspec

from glp_daemon.proof.outside import Outside, read_evidence
from glp_schema.chain import Head, entry_hash
from glp_schema.control.trail import Assurance, Problem, ProofVerdict
from glp_schema.errors import CannotCheck
from glp_schema.notes import BadEvidence, Checkpoint, Note, VerifierKey, tidy
from glp_schema.proofs import ENTRY_PROOF_START, EXTENSION_PROOF_START, EntryProof, ExtensionProof
from glp_schema.shapes import UNDECODABLE


def is_proof(path: Path) -> bool:
    if not path.is_file() or path.suffix == ".db":  # closing a journal's file would drop this process's locks
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(200).lstrip()
    return path.suffix == ".tlog-proof" or start.startswith((ENTRY_PROOF_START, EXTENSION_PROOF_START))


def verify_proof(path: Path, outside: Outside) -> ProofVerdict:
    if outside.anchors or len(outside.checkpoints) > 1:
        raise CannotCheck("A proof is compared with one checkpoint at most.", "Give only that one, with --checkpoint.")
    text, verdict = tidy(read_evidence(path)), ProofVerdict(True, 0, Head(), [], assurance=Assurance())
    try:
        (_check_extension if text.startswith(EXTENSION_PROOF_START) else _check_entry)(text, outside, verdict)
    except BadEvidence as error:
        return ProofVerdict(False, 0, Head(), [Problem("proof", f"The proof does not hold. {error.cause}")])
    return verdict


def _check_entry(text: str, outside: Outside, verdict: ProofVerdict) -> None:
    proof = EntryProof.parse(text)
    checkpoint, facts = proof.check(), _signed(proof.note, outside, verdict)
    try:
        verdict.entry = msgspec.json.decode(proof.entry, type=dict[str, object])
    except UNDECODABLE:
        raise BadEvidence("What it proves is no entry.") from None
    verdict.entries, verdict.head = 1, Head(entry_hash(proof.entry), proof.seq)
    facts.proved.insert(0, f"This is entry {proof.seq} of the trail {checkpoint.origin}.")
    facts.not_proved.append("Anything about other entries, or this entry's payload, which the proof does not hold.")
    if not outside.checkpoints:
        facts.not_proved.append(
            "When it was signed, or that it is anchored. A proof made with --checkpoint shows that."
        )
    elif Note.parse(outside.checkpoints[0]).text == proof.note.text:
        facts.saved_checkpoint_to = checkpoint.size
        facts.proved.append("It is unchanged since the checkpoint was saved.")
    elif Checkpoint.parse(Note.parse(outside.checkpoints[0]).text).size == checkpoint.size:
        raise BadEvidence("Its checkpoint contradicts the saved one.")
    else:
        remedy = "Ask for one made with `glp-audit prove SEQ --checkpoint FILE`."
        raise CannotCheck("The proof is tied to another checkpoint than the saved one.", remedy)


def _check_extension(text: str, outside: Outside, verdict: ProofVerdict) -> None:
    proof = ExtensionProof.parse(text)
    if not outside.checkpoints:
        raise CannotCheck("This proof starts from a saved checkpoint.", "Give that with --checkpoint.")
    old = Checkpoint.parse(Note.parse(outside.checkpoints[0]).text)
    new, facts = proof.check(old), _signed(proof.note, outside, verdict)
    facts.saved_checkpoint_to = old.size
    facts.proved.append(f"The trail of {new.size} entries extends the saved checkpoint of {old.size}.")
    facts.not_proved.append("That the lab still holds those entries. Verify the journal for that.")


def _signed(note: Note, outside: Outside, verdict: ProofVerdict) -> Assurance:
    if not outside.keys:
        raise CannotCheck("Anyone can make a proof, so it shows nothing without the lab's key.", "Give it with --key.")
    checkpoint = Checkpoint.parse(note.text)
    if not {each.label for each in note.signatures} & {each.label for each in outside.keys}:
        # A forgery looks the same, so this is no pass.
        raise BadEvidence(
            f"It is signed by {', '.join(each.label for each in note.signatures)}, and by no key that you gave."
            " If the lab has changed its key since, get the new one from the lab and give that."
        )
    key: VerifierKey = note.signer(outside.keys)
    if key.name != checkpoint.origin:
        raise BadEvidence(f"Its checkpoint is of {checkpoint.origin}, and the key of {key.name}.")
    verdict.assurance = Assurance(checkpoint.size, str(key), key_from_outside=True)
    verdict.assurance.proved.append(f"Signed up to entry {checkpoint.size}, by a key that you gave.")
    return verdict.assurance
