"""What the trail records of its own tree, keys and anchors: the `detail` of those entries. See docs/proof.md."""

from typing import Annotated, Self

import msgspec

from glp_schema.chain import GENESIS_HASH, MAX_SAFE_INTEGER
from glp_schema.merkle import HASH_BYTES, Tree, leaf_hash, node_hash
from glp_schema.notes import BadEvidence, Note, VerifierKey, statement

CHECKPOINT_SUBJECT = "checkpoint"
KEYS_SUBJECT = "checkpoint-keys"
ANCHOR_SUBJECT = "anchor/"  # and the anchor's name
INHERITED_SUBJECT = "checkpoint-inherited"
TRAIL_SUBJECT = "trail"  # whether it is broken

SUCCESSION = "key succession"


class TreeState(msgspec.Struct, frozen=True):
    """All that tree and chain need to go on after entry `size`, without the entries up to it."""

    size: Annotated[int, msgspec.Meta(ge=0, le=MAX_SAFE_INTEGER)] = 0
    peaks: tuple[bytes, ...] = ()
    entry_hash: str = GENESIS_HASH

    def __post_init__(self) -> None:
        if [len(peak) for peak in self.peaks] != [HASH_BYTES] * self.size.bit_count():
            raise ValueError("the peaks do not fit the size")

    @classmethod
    def of(cls, tree: Tree, entry_hash: str) -> Self:
        return cls(tree.size, tuple(tree.peaks), entry_hash)

    @classmethod
    def blank(cls, size: int, entry_hash: str) -> Self:
        """Where entries were lost a new tree starts. Empty leaves stand for all before it, so that numbers run on."""
        full = [leaf_hash(b"")]
        for _ in range(size.bit_length()):
            full.append(node_hash(full[-1], full[-1]))
        return cls(size, tuple(full[level] for level in reversed(range(len(full))) if size >> level & 1), entry_hash)

    def tree(self) -> Tree:
        return Tree(self.size, self.peaks)


class Signed(msgspec.Struct, frozen=True):
    """A checkpoint's entry."""

    note: str
    tree: TreeState

    @property
    def origin(self) -> str:
        return self.note.partition("\n")[0]


class Inherited(msgspec.Struct, frozen=True):
    """Entries that a starting daemon found unsigned. It signs them without having seen them written."""

    first: int
    last: int


class KeyRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    key: str
    # A note in which the key before names this one. The first key has none, nor has one that replaced a lost key.
    succession: str | None = None

    def follows(self, earlier: VerifierKey) -> bool:
        """Whether `earlier` handed over to this key. Raises `BadEvidence` if that is claimed and not so."""
        if self.succession is None:
            return False
        note = Note.parse(self.succession)
        note.signer([earlier])
        if note.text != succession_text(self.key):
            raise BadEvidence("It hands over to another key.")
        return True


class Keys(msgspec.Struct, frozen=True):
    """A key's entry: every key so far, oldest first."""

    keys: tuple[KeyRecord, ...]


class Anchored(msgspec.Struct, frozen=True, omit_defaults=True):
    """An anchor's entry."""

    kind: str
    note: str
    token: tuple[bytes, ...] = ()  # a time stamp, in pieces that fit an entry's limit on text


def succession_text(new_key: str) -> str:
    return statement(SUCCESSION, f"{new_key}\n")
