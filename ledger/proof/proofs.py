"""Inclusion and consistency proofs: RFC 6962, sections 2.1.1 and 2.1.2.

Both are the siblings met on the way from one subtree up to the root, lowest first.
"""

from collections.abc import Sequence

from ledger.proof.tree import HASH_SIZE, ReadNodes, fold, node_hash, span_nodes

Span = tuple[int, int]


def prove_inclusion(index: int, size: int, read: ReadNodes) -> list[bytes]:
    if not 0 <= index < size:
        raise ValueError(f"a tree of {size} leaves has no leaf {index}")
    return _span_hashes(_siblings(0, index, size), read)


def check_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    return inclusion_root(leaf, index, size, proof) == root


def inclusion_root(leaf: bytes, index: int, size: int, proof: Sequence[bytes]) -> bytes | None:
    """Return the root that a proof leads to, or None if it cannot be a proof of that position."""
    if not 0 <= index < size or not _are_hashes([leaf, *proof]):
        return None
    # Below `split`, the paths to this leaf and to the last one differ. From there up they run together
    # along the frontier, where every sibling is on the left.
    split = (index ^ (size - 1)).bit_length()
    if len(proof) != split + (index >> split).bit_count():
        return None
    node = leaf
    for level, sibling in enumerate(proof):
        node = node_hash(sibling, node) if level >= split or index >> level & 1 else node_hash(node, sibling)
    return node


def frontier_from_proof(index: int, size: int, proof: Sequence[bytes]) -> list[bytes]:
    """Return the frontier of the first `index` leaves, from a verified inclusion proof of the next leaf."""
    steps = zip(_siblings(0, index, size), proof, strict=True)
    return [sibling for (start, _), sibling in steps if start < index][::-1]


def prove_consistency(old_size: int, size: int, read: ReadNodes) -> list[bytes]:
    if not 0 <= old_size <= size:
        raise ValueError(f"a tree of {size} leaves does not extend one of {old_size}")
    if old_size in (0, size):
        return []
    return _span_hashes(_consistency_spans(old_size, size), read)


def check_consistency(old_size: int, size: int, proof: Sequence[bytes], old_root: bytes, root: bytes) -> bool:
    """Verify a consistency proof. An `old_size` of 0 proves nothing and is refused: see `checkpoint.extends`."""
    if not 0 < old_size <= size or not _are_hashes([old_root, root, *proof]):
        return False
    if old_size == size:
        return not proof and old_root == root
    spans = _consistency_spans(old_size, size)
    if len(proof) != len(spans):
        return False
    steps = list(zip(spans, proof, strict=True))
    old = new = old_root if old_size.bit_count() == 1 else steps.pop(0)[1]
    for (start, _), sibling in steps:
        if start < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    return old == old_root and new == root


def _consistency_spans(old_size: int, size: int) -> list[Span]:
    """Return the old tree's last full subtree, then its siblings in the new tree."""
    width = old_size & -old_size
    siblings = _siblings(width.bit_length() - 1, old_size // width - 1, size)
    # When that subtree is the whole old tree, the verifier already has its hash.
    return siblings if width == old_size else [(old_size - width, old_size), *siblings]


def _siblings(level: int, number: int, size: int) -> list[Span]:
    """Return the span of leaves under each sibling on the way from a node to the root."""
    spans = []
    while 1 << level < size:
        start = (number ^ 1) << level
        if start < size:
            spans.append((start, min(start + (1 << level), size)))
        level += 1
        number >>= 1
    return spans


def _span_hashes(spans: Sequence[Span], read: ReadNodes) -> list[bytes]:
    parts = [span_nodes(start, end) for start, end in spans]
    hashes = iter(read([node for part in parts for node in part]))
    return [fold([next(hashes) for _ in part]) for part in parts]


def _are_hashes(hashes: Sequence[bytes]) -> bool:
    return set(map(len, hashes)) == {HASH_SIZE}
