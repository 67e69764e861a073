"""Sum weights over whole bitmaps at once, with bit-sliced arithmetic (Rinfret, O'Neil and O'Neil, 2001).

Slice `n` holds the positions whose sum has bit `n` set. So no loop here runs once for each posting.
"""

from collections.abc import Iterable, Iterator, Sequence

from pyroaring import BitMap64

_CHUNK = 64
_STEPS = 63  # how finely weights are rounded


def add_up(weighted: Iterable[tuple[int, BitMap64]]) -> list[BitMap64]:
    """Return the slices of each position's total weight, lowest bit first."""
    columns: list[list[BitMap64]] = [[] for _ in range(32)]
    for weight, postings in weighted:
        for bit in range(weight.bit_length()):
            if postings and weight >> bit & 1:
                columns[bit].append(postings)
    slices = []
    for bit, column in enumerate(columns):
        column.sort(key=len)
        total = column[0] if column else BitMap64()
        for addend in column[1:]:
            if carry := total & addend:
                columns[bit + 1].append(carry)
            total = total ^ addend
        slices.append(total)
    return slices


def rank_by_sum(
    terms: Sequence[tuple[float, BitMap64]], among: BitMap64, sums: dict[int, float]
) -> Iterator[int]:
    """Yield positions by the sum of their terms' weights, highest first, and put each sum in `sums`."""
    unit = max((weight for weight, _ in terms), default=1) / _STEPS
    slices = add_up((max(round(weight / unit), 1), postings) for weight, postings in terms)
    for total, positions in descending(slices, among):
        sums.update(dict.fromkeys(positions, total * unit))
        yield from positions


def descending(slices: Sequence[BitMap64], among: BitMap64) -> Iterator[tuple[int, Sequence[int]]]:
    """Yield totals from the highest down, each with a few of its positions, from the last down."""
    used = [(bit, bitmap) for bit, bitmap in enumerate(slices) if bitmap]
    stack = [(len(used), 0, among, BitMap64())]
    while stack:
        depth, total, group, done = stack.pop()
        group = group - done if done else group  # deferred, since few groups are ever reached
        while depth and group:
            depth -= 1
            bit, bitmap = used[depth]
            if higher := group & bitmap:
                if len(higher) < len(group):
                    stack.append((depth, total, group, higher))
                group, total = higher, total | 1 << bit
        for end in range(len(group), 0, -_CHUNK):
            yield total, list(group[max(end - _CHUNK, 0) : end])[::-1]
