"""What a verifier brings along, and so need not take from the trail: keys, saved checkpoints and anchors."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from glp_daemon.named_files import read_text
from glp_schema.config.proof import AnchorConfig
from glp_schema.config.root import anchor_paths, check
from glp_schema.config.section import Section
from glp_schema.errors import CannotCheck, GlpError
from glp_schema.notes import VerifierKey, split_notes, tidy
from glp_schema.plugins import ANCHORS, load
from glp_schema.shapes import UNDECODABLE, convert

MAX_FILE_BYTES = 16 * 1024 * 1024


@dataclass
class Outside:
    keys: list[VerifierKey] = field(default_factory=list)
    checkpoints: list[str] = field(default_factory=list)
    anchors: dict[str, AnchorConfig] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.keys or self.checkpoints or self.anchors)


class _Anchors(Section, kw_only=True):
    anchors: dict[str, AnchorConfig] = {}


def read_evidence(path: Path) -> str:
    try:
        return read_text(path, str(path), MAX_FILE_BYTES)
    except GlpError as error:
        raise CannotCheck(error.cause, error.remedy) from None


def read_keys(text_or_file: str) -> list[VerifierKey]:
    """A key's text, or a file with one key a line."""
    is_text = "+" in text_or_file and not Path(text_or_file).is_file()
    text = text_or_file if is_text else read_evidence(Path(text_or_file))
    return [VerifierKey.parse(line) for line in tidy(text).split() or [""]]


def read_checkpoints(path: Path) -> list[str]:
    """The notes in a file, or in each file of a folder that is named *.checkpoint."""
    files = sorted(path.glob("[!.]*.checkpoint")) if path.is_dir() else [path]
    if not files:
        raise CannotCheck(
            f"{path} holds no file named *.checkpoint.", "Give a checkpoint's file, or an anchor's folder."
        )
    return [note for file in files for note in split_notes(read_evidence(file))]


def read_anchors(path: Path) -> dict[str, AnchorConfig]:
    """The `[anchors.NAME]` tables of a file: the daemon's config, or one that holds nothing else."""
    try:
        tables = convert({"anchors": tomllib.loads(read_evidence(path)).get("anchors", {})}, _Anchors)
    except UNDECODABLE as error:
        raise CannotCheck(f"{path} is not valid TOML: {error}.", "Correct it.") from None
    check(tables)
    folder = PurePosixPath(path.absolute().parent)
    anchor_paths(tables, folder)
    for name, each in tables.anchors.items():
        each.options = load(ANCHORS, each.kind).settled(each.options, f"anchors.{name}.options", folder)
    return require_anchors(tables.anchors)


def require_anchors(anchors: dict[str, AnchorConfig]) -> dict[str, AnchorConfig]:
    if not anchors:
        raise CannotCheck("The config names no anchor to compare the trail with.", "Add an [anchors.NAME] table.")
    return anchors
