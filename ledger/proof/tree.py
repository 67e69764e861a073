"""The Merkle tree of RFC 6962, section 2.1.

A node is named (level, number). It is the root of the full subtree over the 2**level leaves that start
at number * 2**level, so level 0 holds the leaf hashes. A node never changes once its subtree is full.
"""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

HASH_SIZE = 32
EMPTY_ROOT = sha256(b"").digest()

Node = tuple[int, int]
ReadNodes = Callable[[Sequence[Node]], Sequence[bytes]]
"""Returns the hash of each requested node, in the same order."""


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def span_nodes(start: int, end: int) -> list[Node]:
    """Return the full subtrees, largest first, that cover the leaves start to end - 1."""
    nodes = []
    while start < end:
        level = (end - start).bit_length() - 1
        nodes.append((level, start >> level))
        start += 1 << level
    return nodes


def frontier_nodes(size: int) -> list[Node]:
    """Return the full subtrees, largest first, that make up a tree of this size."""
    return span_nodes(0, size)


def fold(hashes: Sequence[bytes]) -> bytes:
    """Return the root over full subtrees, which are ordered largest first."""
    if not hashes:
        return EMPTY_ROOT
    root = hashes[-1]
    for left in reversed(hashes[:-1]):
        root = node_hash(left, root)
    return root


class Frontier:
    """The roots of a tree's full subtrees: enough to append to the tree and to compute its root."""

    __slots__ = ("hashes", "size")

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size = size
        self.hashes = list(hashes)
        if size < 0 or len(self.hashes) != size.bit_count():
            raise ValueError(f"a tree of {size} leaves has no frontier of {len(self.hashes)} hashes")

    def append(self, leaf: bytes) -> list[bytes]:
        """Add a leaf hash, and return the nodes that it completed, from level 1 upward."""
        completed = []
        carry, node = self.size, leaf
        while carry & 1:
            node = node_hash(self.hashes.pop(), node)
            completed.append(node)
            carry >>= 1
        self.hashes.append(node)
        self.size += 1
        return completed

    def root(self) -> bytes:
        return fold(self.hashes)

    def copy(self) -> "Frontier":
        return Frontier(self.size, self.hashes)
