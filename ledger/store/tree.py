"""Where each log's tree lies in the file, and the one check that ties leaves to a signed head.

A record's position, `log number << 40 | index`, is its rowid in every table. A node above the leaves is
kept under the position of its last leaf and its level, so that appends only ever add to a table's end.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

import apsw

from ledger.errors import REPAIR, IntegrityError
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.tree import Frontier, Node, ReadNodes, frontier_nodes, node_hash

INDEX_BITS = 40
LOG_SPAN = 1 << INDEX_BITS
MAX_LOGS = 1 << 16
IN_LIST = "IN (SELECT value FROM json_each(?))"


class DamagedTreeError(IntegrityError):
    def __init__(self) -> None:
        super().__init__(
            "Part of the store's Merkle tree is missing or damaged. " + REPAIR, code="store_damaged"
        )


def position(log: int, index: int) -> int:
    return log << INDEX_BITS | index


def log_of(pos: int) -> int:
    return pos >> INDEX_BITS


def index_of(pos: int) -> int:
    return pos & (LOG_SPAN - 1)


def node_key(last_leaf: int, level: int) -> int:
    return last_leaf << 6 | level


def in_list(values: Iterable[int]) -> tuple[str]:
    """The binding for `IN_LIST`."""
    return (json.dumps(list(values)),)


def read_nodes(db: apsw.Connection, log: int, nodes: Iterable[Node]) -> dict[Node, bytes]:
    """Those of the nodes that the file has. They are unchecked."""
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
            for place, value in db.execute(sql, in_list(wanted)):
                if place in wanted and value is not None and len(value) == 32:
                    found[wanted[place]] = value
    return found


def node_reader(db: apsw.Connection, log: int) -> ReadNodes:
    """For building proofs. Check a proof before it leaves, since the nodes are not believed."""

    def read(nodes: Sequence[Node]) -> list[bytes]:
        found = read_nodes(db, log, nodes)
        if not found.keys() >= set(nodes):
            raise DamagedTreeError
        return [found[node] for node in nodes]

    return read


def read_frontier(db: apsw.Connection, log: int, head: Checkpoint) -> Frontier | None:
    """The stored right edge at the head's size, if it gives the head's root."""
    try:
        edge = Frontier(head.size, node_reader(db, log)(frontier_nodes(head.size)))
    except DamagedTreeError:
        return None
    return edge if edge.root() == head.root else None


def verify_leaves(db: apsw.Connection, log: int, head: Checkpoint, leaves: Mapping[int, bytes]) -> set[int]:
    """The indexes at which these leaf hashes are shown to be in the head's tree."""
    indexes = sorted(index for index in leaves if 0 <= index < head.size)
    if not indexes or _give_root(db, log, head, {index: leaves[index] for index in indexes}):
        return set(indexes)
    if len(indexes) == 1:
        return set()
    halves = indexes[: len(indexes) // 2], indexes[len(indexes) // 2 :]
    return {
        good
        for half in halves
        for good in verify_leaves(db, log, head, {index: leaves[index] for index in half})
    }


def _give_root(db: apsw.Connection, log: int, head: Checkpoint, leaves: dict[int, bytes]) -> bool:
    """RFC 6962's inclusion check for many leaves at once: a node that their paths share is hashed once."""
    edge = frontier_nodes(head.size)
    wanted = list(edge)
    numbers = set(leaves)
    for level in range(head.size.bit_length()):
        width = head.size >> level
        wanted += [(level, n ^ 1) for n in numbers if n ^ 1 < width and n ^ 1 not in numbers]
        numbers = {n >> 1 for n in numbers if n ^ 1 < width}
    stored = read_nodes(db, log, wanted)

    row = leaves
    try:
        for level in range(head.size.bit_length()):
            width = head.size >> level
            if width % 2 and width - 1 in row:  # the top of a full subtree: it takes the stored one's place
                stored[level, width - 1] = row[width - 1]
            row = {
                n >> 1: node_hash(row.get(n) or stored[level, n], row.get(n + 1) or stored[level, n + 1])
                for n in {n & ~1 for n in row if n ^ 1 < width}
            }
        return Frontier(head.size, [stored[node] for node in edge]).root() == head.root
    except KeyError:
        return False
