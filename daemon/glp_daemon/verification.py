"""`glp-audit verify PATH`: the one place that tells the kinds of evidence apart."""

from pathlib import Path

from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.verify import verify_file, verify_journal
from glp_daemon.journal.verify_chain import Progress
from glp_daemon.keeping.check import is_package, verify_package_against
from glp_daemon.proof.outside import Outside
from glp_daemon.proof.verify_proof import is_proof, verify_proof
from glp_daemon.reference.verify import is_reference_trail, verify_reference
from glp_schema.chain import Head
from glp_schema.control.trail import Verdict
from glp_schema.errors import CannotCheck

SQLITE_START = b"SQLite format 3\0"
WHAT_TO_GIVE = (
    "Give the folder of an archive or backup (unpacked, with bagit.txt in it), a journal.db, a proof, or a JSON or"
    " text export. A PDF, CSV or XLSX report carries no signature."
)


def verify_path(path: Path, expected: Head | None, outside: Outside, progress: Progress) -> Verdict:
    """An option that cannot apply to this kind raises `CannotCheck`: ignoring it would look like a pass."""
    if is_proof(path):
        _refuse_if(expected is not None, "A proof has no head.")
        return verify_proof(path, outside)
    if is_package(path):
        return verify_package_against(path, expected, outside, progress)
    if is_reference_trail(path):
        return verify_reference_trails([path], expected, outside, progress)
    return verify_journal(_journal_at(path), expected, outside, progress)


def verify_segment(path: Path, expected: Head | None, outside: Outside) -> Verdict:
    _refuse_if(is_package(path), "An archive, backup or export is checked whole.")
    return verify_file(_journal_at(path), None, expected, outside)


def verify_reference_trails(files: list[Path], expected: Head | None, outside: Outside, progress: Progress) -> Verdict:
    _refuse_if(bool(outside), "A trail of mcp-glp-audit-proxy has no keys, checkpoints or anchors.")
    return verify_reference(files, expected, progress)


def _journal_at(path: Path) -> Path:
    journal = StateFolder(path).journal if path.is_dir() else path
    if not journal.is_file():
        cause = "holds no journal, archive or backup of its own" if path.is_dir() else "is no file or folder"
        raise CannotCheck(f"{path} {cause}.", WHAT_TO_GIVE)
    if journal.suffix != ".db":  # closing a journal's file would drop this process's locks
        with journal.open("rb") as file:
            if not SQLITE_START.startswith(file.read(len(SQLITE_START))):
                raise CannotCheck(f"{path} is not a kind of file that can be verified.", WHAT_TO_GIVE)
    return journal


def _refuse_if(cannot_apply: bool, cause: str) -> None:
    if cannot_apply:
        raise CannotCheck(cause, "Leave out the options that do not apply to it.")
