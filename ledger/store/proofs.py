"""Inclusion proofs for many leaves at once. Neighbours share all but the lowest nodes of their paths."""

from collections.abc import Mapping

import apsw

from ledger.proof.tree import Node, fold, node_hash, span_nodes
from ledger.store.health import Log
from ledger.store.tree import DamagedTreeError, node_reader


def prove_leaves(db: apsw.Connection, log: Log, leaves: Mapping[int, bytes]) -> dict[int, list[bytes]]:
    """Return an inclusion proof for each of these leaf hashes, by index.

    Nodes above the leaves are computed, and only the siblings outside them are read from the file. One
    comparison with the signed root therefore verifies every proof.
    """
    if not leaves:
        return {}
    size = log.head.size
    outside = _read_outside_siblings(db, log, set(leaves))
    rows = [dict(leaves)]
    for level, siblings in enumerate(outside):
        row = rows[level]
        parents = {n & ~1 for n in row}
        row |= siblings
        # The last node of a level, if it has no sibling, is promoted unchanged.
        rows.append(
            {n >> 1: node_hash(row[n], row[n + 1]) if n + 1 << level < size else row[n] for n in parents}
        )
    if rows.pop()[0] != log.head.root:
        raise DamagedTreeError

    proofs: dict[int, list[bytes]] = {0: []}
    for row, siblings in zip(reversed(rows), reversed(outside), strict=True):
        proofs = {
            n: [row[n ^ 1], *proofs[n >> 1]] if n ^ 1 in row else proofs[n >> 1]
            for n in row.keys() - siblings.keys()
        }
    return proofs


def _read_outside_siblings(db: apsw.Connection, log: Log, numbers: set[int]) -> list[dict[int, bytes]]:
    """Return, for each level, the siblings on these leaves' paths that have none of the leaves under them."""
    size = log.head.size
    parts: list[dict[int, list[Node]]] = []
    for level in range((size - 1).bit_length()):
        siblings = {n ^ 1 for n in numbers if (n ^ 1) << level < size} - numbers
        parts.append({n: span_nodes(n << level, min(n + 1 << level, size)) for n in siblings})
        numbers = {n >> 1 for n in numbers}
    wanted = [node for row in parts for nodes in row.values() for node in nodes]
    stored = dict(zip(wanted, node_reader(db, log.no)(wanted), strict=True))
    return [{n: fold([stored[node] for node in nodes]) for n, nodes in row.items()} for row in parts]
