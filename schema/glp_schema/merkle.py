"""The Merkle tree of RFC 6962. Leaf `n`, counted from 0, is the bytes of entry `n + 1`."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

HASH_BYTES = 32

# Leaves `start` up to, but not including, `end`.
Span = tuple[int, int]


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """A tree that grows without its leaves. It keeps its peaks: the roots of its full subtrees, largest first."""

    def __init__(self, size: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.size, self.peaks = size, list(peaks)

    def extend(self, leaf_hashes: Sequence[bytes]) -> None:
        """Pairs the new nodes level by level. An old peak joins from the left, and a node left over is a new peak."""
        level, old_nodes, new_peaks = leaf_hashes, self.size, []
        while level:
            if old_nodes % 2:
                level = [self.peaks.pop(), *level]
            if len(level) % 2:
                new_peaks.append(level[-1])
            nodes = iter(level)
            level = [sha256(b"\x01" + left + right).digest() for left, right in zip(nodes, nodes, strict=False)]
            old_nodes //= 2
        self.peaks += reversed(new_peaks)
        self.size += len(leaf_hashes)

    def root(self) -> bytes:
        return _fold(self.peaks) if self.peaks else sha256().digest()

    def span_root(self, start: int, next_leaf_hash: bytes) -> bytes:
        """The root of the subtree that runs from leaf `start` through the leaf that would be added next."""
        inside = (self.size - start).bit_count()
        return _fold([*self.peaks[len(self.peaks) - inside :], next_leaf_hash])


def _fold(peaks: Sequence[bytes]) -> bytes:
    root = peaks[-1]
    for peak in reversed(peaks[:-1]):
        root = node_hash(peak, root)
    return root


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The subtrees whose roots prove leaf `index`, from the leaf up (RFC 6962, 2.1.1)."""
    spans, start, end = [], 0, size
    while end - start > 1:
        middle = _split(start, end)
        spans.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return spans[::-1]


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """The subtrees whose roots prove that a tree extends its first `old_size` leaves (RFC 6962, 2.1.2)."""
    spans, start, end = [], 0, size
    while end != old_size:
        middle = _split(start, end)
        spans.append((middle, end) if old_size <= middle else (start, middle))
        start, end = (start, middle) if old_size <= middle else (middle, end)
    if start:  # from 0 it would be the old root, which the verifier has
        spans.append((start, end))
    return spans[::-1]


def _split(start: int, end: int) -> int:
    return start + (1 << (end - start - 1).bit_length() - 1)


def proves_inclusion(path: Sequence[bytes], leaf: bytes, index: int, size: int, root: bytes) -> bool:
    if not 0 <= index < size or len(leaf) != HASH_BYTES:
        return False
    spans, node = inclusion_spans(index, size), leaf
    if len(path) != len(spans):
        return False
    for (start, _), sibling in zip(spans, path, strict=True):
        node = node_hash(node, sibling) if start > index else node_hash(sibling, node)
    return node == root


def proves_consistency(path: Sequence[bytes], old_size: int, old_root: bytes, size: int, root: bytes) -> bool:
    if not 0 < old_size <= size:
        return False
    spans = consistency_spans(old_size, size)
    if len(path) != len(spans):
        return False
    steps = list(zip(spans, path, strict=True))
    old = new = steps.pop(0)[1] if spans and spans[0][1] == old_size else old_root
    for (start, _), sibling in steps:
        if start >= old_size:
            new = node_hash(new, sibling)
        else:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
    return (old, new) == (old_root, root)
