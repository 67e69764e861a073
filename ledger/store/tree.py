"""How each log's tree is stored, and the one function that verifies leaves against a checkpoint.

A record's position, `log number << 40 | index`, is its rowid in every table. A node above the leaves is
keyed by the position of its last leaf and its level, so that appends only ever add to a table's end.
"""

from collections.abc import Iterable, Mapping, Sequence

import apsw

from ledger.errors import REPAIR, IntegrityError
from ledger.proof.checkpoint import Checkpoint, ClaimedCheckpoint
from ledger.proof.tree import Frontier, Node, ReadNodes, frontier_nodes, node_hash

INDEX_BITS = 40
LOG_SPAN = 1 << INDEX_BITS
MAX_LOGS = 1 << 16
IN_LIST = "IN (SELECT value FROM json_each(?))"


class DamagedTreeError(IntegrityError):
    def __init__(self) -> None:
        super().__init__("The store's Merkle tree is damaged. " + REPAIR, code="store_damaged")


def position(log: int, index: int) -> int:
    return log << INDEX_BITS | index


def log_of(pos: int) -> int:
    return pos >> INDEX_BITS


def index_of(pos: int) -> int:
    return pos & (LOG_SPAN - 1)


def node_key(last_leaf: int, level: int) -> int:
    return last_leaf << 6 | level


def in_list(values: Iterable[int]) -> tuple[str]:
    """Return the parameters for `IN_LIST`."""
    return (str(list(values)),)


def read_nodes(db: apsw.Connection, log: int, nodes: Iterable[Node]) -> dict[Node, bytes]:
    """Return those of the nodes that the file has, unverified."""
    base = position(log, 0)
    leaves: dict[int, Node] = {}
    inner: dict[int, Node] = {}
    for node in nodes:
        level, number = node
        if level:
            inner[node_key(base + ((number + 1) << level) - 1, level)] = node
        else:
            leaves[base + number] = node
    found = {}
    for wanted, table, key in ((leaves, "leaves", "pos"), (inner, "nodes", "place")):
        if wanted:
            sql = f"SELECT {key}, CAST(hash AS BLOB) FROM {table} WHERE {key} {IN_LIST}"
            for rowid, value in db.execute(sql, in_list(wanted)):
                if rowid in wanted and value is not None and len(value) == 32:
                    found[wanted[rowid]] = value
    return found


def node_reader(db: apsw.Connection, log: int) -> ReadNodes:
    """Return a reader for building proofs. The nodes are untrusted, so verify a proof before handing it out."""

    def read(nodes: Sequence[Node]) -> list[bytes]:
        found = read_nodes(db, log, nodes)
        if not found.keys() >= set(nodes):
            raise DamagedTreeError
        return [found[node] for node in nodes]

    return read


def read_frontier(db: apsw.Connection, log: int, head: ClaimedCheckpoint) -> Frontier | None:
    """Return the stored frontier at the checkpoint's size, if it matches the checkpoint's root."""
    try:
        frontier = Frontier(head.size, node_reader(db, log)(frontier_nodes(head.size)))
    except DamagedTreeError:
        return None
    return frontier if frontier.root() == head.root else None


def verify_leaves(db: apsw.Connection, log: int, head: Checkpoint, leaves: Mapping[int, bytes]) -> set[int]:
    """Return the indexes at which these leaf hashes are proven to be in the checkpoint's tree."""
    indexes = sorted(index for index in leaves if 0 <= index < head.size)
    if not indexes or _matches_root(db, log, head, {index: leaves[index] for index in indexes}):
        return set(indexes)
    if len(indexes) == 1:
        return set()
    # Some leaf or node is wrong. Halve the set until the good leaves are apart from it.
    middle = len(indexes) // 2
    left, right = ({index: leaves[index] for index in half} for half in (indexes[:middle], indexes[middle:]))
    return verify_leaves(db, log, head, left) | verify_leaves(db, log, head, right)


def _matches_root(db: apsw.Connection, log: int, head: Checkpoint, leaves: dict[int, bytes]) -> bool:
    """Run RFC 6962's inclusion check for many leaves at once, hashing each shared node once."""
    # 1. Read the frontier, and each sibling on the leaves' paths that cannot be computed. `n ^ 1` is n's sibling.
    frontier = frontier_nodes(head.size)
    wanted = list(frontier)
    numbers = set(leaves)
    for level in range(head.size.bit_length()):
        width = head.size >> level
        wanted += [(level, n ^ 1) for n in numbers if n ^ 1 < width and n ^ 1 not in numbers]
        numbers = {n >> 1 for n in numbers if n ^ 1 < width}
    stored = read_nodes(db, log, wanted)

    # 2. Hash the leaves upward, a level at a time. Each path ends in a node of the frontier.
    row = leaves
    try:
        for level in range(head.size.bit_length()):
            width = head.size >> level
            if width % 2 and width - 1 in row:  # a frontier node: the computed hash replaces the stored one
                stored[level, width - 1] = row[width - 1]
            row = {
                n >> 1: node_hash(row.get(n) or stored[level, n], row.get(n + 1) or stored[level, n + 1])
                for n in {n & ~1 for n in row if n ^ 1 < width}
            }
        # 3. Fold the frontier, and compare with the signed root. A wrong leaf or sibling has changed it.
        return Frontier(head.size, [stored[node] for node in frontier]).root() == head.root
    except KeyError:  # the file lacks a node
        return False
