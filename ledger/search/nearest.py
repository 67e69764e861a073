"""Nearest-neighbour search. Importing this module needs the extra `semantic`.

Only each vector's signs are kept in memory, one bit per dimension. They select candidates, whose full
vectors are then read from the index.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import apsw
import numpy as np
from numpy.typing import NDArray

from ledger.search.corpus import Corpus
from ledger.search.style import PAST_TURN
from ledger.store.tree import IN_LIST, in_list

RESCORED = 300
FARTHEST = 20_000  # how far to look when filters reject the nearer ones
# Past turns are not counted, or an import of them would push every saved fact out of a hook's reach.
_BEFORE_NEWEST = (
    f"SELECT added FROM vectors CROSS JOIN all_memories USING (pos) WHERE NOT flags & {PAST_TURN}"
    " ORDER BY added DESC LIMIT 1 OFFSET ?"
)


class SignIndex:
    """The signs of all of a store's vectors. Those of removed memories may linger; ranking drops them."""

    def __init__(self, dimensions: int, newest: int | None = None) -> None:
        self._dimensions, self._newest = dimensions, newest
        self._lock = threading.Lock()
        self._added = 0
        self._positions = np.empty(0, np.int64)
        self._bits = _bits(np.empty((0, dimensions), np.int8))

    def refresh(self, db: apsw.Connection) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
        with self._lock:
            if self._newest and not self._added:
                self._added = db.execute(_BEFORE_NEWEST, (self._newest,)).get or 0
            rows = db.execute(
                "SELECT added, pos, substr(vector, 1, ?2) FROM vectors WHERE added > ?1 AND length(vector) % ?2 = 0"
                " ORDER BY added",
                (self._added, self._dimensions),
            )
            positions, bits, last = [self._positions], [self._bits], self._added
            while chunk := list(islice(rows, 10_000)):
                last = chunk[-1][0]
                positions.append(np.array([pos for _, pos, _ in chunk], np.int64))
                bits.append(_bits(_matrix((vector for _, _, vector in chunk), self._dimensions)))
            if last != self._added:
                self._added, self._positions, self._bits = last, np.concatenate(positions), np.hstack(bits)
            return self._positions, self._bits


class Similarity:
    """The cosine similarity of one snapshot's memories to one query."""

    def __init__(
        self,
        db: apsw.Connection,
        signs: SignIndex,
        query: bytes,
        unsaved: Mapping[int, bytes],
        *,
        with_parts: bool,
        within: Sequence[range] | None = None,
    ) -> None:
        """`with_parts` averages a memory's cosine with that of its nearest part: its text or one of its cues.

        `within` has the only positions to search, so that later memories do not crowd out those of a past moment.
        """
        self._with_parts, self._within = with_parts, within
        self._db = db
        self._signs = signs
        self._query = np.frombuffer(query, np.int8)
        self._unsaved = unsaved
        self._cosines: dict[int, float] = {}

    def nearest(self, corpus: Corpus) -> Iterator[int]:
        if corpus.only is not None and corpus.size <= RESCORED:
            cosines = self.score(list(corpus.only))
            yield from sorted(cosines, key=cosines.__getitem__, reverse=True)
            return
        positions, bits = self._signs.refresh(self._db)
        if listed := corpus.only or corpus.without:
            kept = np.isin(positions, np.array(listed.to_array(), np.int64), invert=not corpus.only)
            positions, bits = positions[kept], bits[:, kept]
        distances = np.zeros(len(positions), np.uint16)
        for word, wanted in zip(bits, _bits(self._query[np.newaxis]), strict=True):
            distances += np.bitwise_count(word ^ wanted)
        if self._within is not None:
            is_within = np.zeros(len(positions), np.bool_)
            for span in self._within:
                is_within |= (positions >= span.start) & (positions < span.stop)
            positions, distances = positions[is_within], distances[is_within]
        order = positions[np.argsort(distances, kind="stable")[:FARTHEST]]
        cosines = self.score([*order[:RESCORED].tolist(), *self._unsaved])
        yield from sorted(cosines, key=cosines.__getitem__, reverse=True)
        yield from order[RESCORED:].tolist()

    def score(self, positions: list[int]) -> dict[int, float]:
        """Return the cosine for each of these positions that has a vector."""
        new = sorted(set(positions) - self._cosines.keys())
        vectors = {pos: self._unsaved[pos] for pos in new if pos in self._unsaved}
        sql = f"SELECT pos, vector FROM vectors WHERE pos {IN_LIST}"
        size = len(self._query)
        vectors.update(row for row in self._db.execute(sql, in_list(new)) if len(row[1]) % size == 0)
        matrix = _matrix(vectors.values(), size).astype(np.float32)
        query = self._query.astype(np.float32)
        lengths = np.maximum(np.linalg.norm(matrix, axis=1) * np.linalg.norm(query), 1)
        cosines = iter((np.einsum("ij,j", matrix, query) / lengths).tolist())
        for pos, stored in vectors.items():
            whole, *parts = islice(cosines, len(stored) // size)
            self._cosines[pos] = (whole + max(parts)) / 2 if parts and self._with_parts else whole
        return {pos: self._cosines[pos] for pos in positions if pos in self._cosines}


def _matrix(vectors: Iterable[bytes], dimensions: int) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(vectors), np.int8).reshape(-1, dimensions)


def _bits(matrix: NDArray[np.int8]) -> NDArray[np.uint64]:
    """Pack the signs: a row per 64 dimensions and a column per vector, so that comparisons read contiguously."""
    packed = np.packbits(matrix > 0, axis=1)
    padded = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))
    return np.ascontiguousarray(padded.view(np.uint64).T)
