"""The geometry of the two drawings on a memory's page. The templates turn it into SVG."""

from collections.abc import Sequence
from dataclasses import dataclass

PLOT_LEFT, PLOT_RIGHT, PLOT_TOP, PLOT_BOTTOM = 30, 470, 10, 130


@dataclass(frozen=True)
class Plot:
    points: list[tuple[float, float]]
    line: str


@dataclass(frozen=True)
class Sibling:
    """One hash of an inclusion proof, and the records under it."""

    hash: str
    left: bool
    first: int
    last: int


def plot_fitness(values: Sequence[float]) -> Plot:
    """Plot one evenly spaced step per event: machines' clocks disagree, but the events' order does not."""
    step = (PLOT_RIGHT - PLOT_LEFT) / len(values)
    points = [
        (round(PLOT_LEFT + number * step, 1), round(PLOT_BOTTOM - value * (PLOT_BOTTOM - PLOT_TOP), 1))
        for number, value in enumerate(values)
    ]
    steps = "".join(f"H{x}V{y}" for x, y in points[1:])
    return Plot(points, f"M{points[0][0]} {points[0][1]}{steps}H{PLOT_RIGHT}")


def trace_proof(index: int, size: int, proof: Sequence[bytes]) -> list[Sibling]:
    """Split the tree as in RFC 6962, section 2.1.1, to find which side each hash of the proof is on."""
    siblings = []
    start, end = 0, size
    for node in reversed(proof):
        left_size = 2 ** ((end - start - 1).bit_length() - 1)  # the largest power of two below the size
        split = start + left_size
        if index < split:
            siblings.append(Sibling(node.hex(), False, split, end - 1))
            end = split
        else:
            siblings.append(Sibling(node.hex(), True, start, split - 1))
            start = split
    return siblings
