"""Compare files that were verified together. Each can be intact, though one key signed two histories."""

from collections.abc import Sequence
from itertools import combinations

from ledger.proof.verifier.leaves import Leaves
from ledger.proof.verifier.report import Failure, Report


def compare(files: Sequence[tuple[str, Report]]) -> None:
    """Fail both files of each pair that contradict each other in a log. Note the pairs that do not show either way."""
    authentic = [(name, report) for name, report in files if report.authentic]
    for (first_name, first), (second_name, second) in combinations(authentic, 2):
        for log in sorted(first.leaves.keys() & second.leaves.keys()):
            agree = _agree(first.leaves[log], second.leaves[log])
            for report, other in ((first, second_name), (second, first_name)):
                if agree is False:
                    why = f"it has forked: {other} has another history, and its key signed both. Keep both files"
                    report.failures.append(Failure("fork", report.leaves[log].where, why, log))
                elif agree is None and other not in report.unrelated:
                    report.unrelated.append(other)


def _agree(first: Leaves, second: Leaves) -> bool | None:
    """Return whether one copy of a log is a prefix of the other, or None if the files do not show it."""
    shorter = min(first.log.checkpoint.size, second.log.checkpoint.size)
    signed = (each.size for log in (first.log, second.log) for each in (log.checkpoint, *log.consistency))
    sizes = {size for size in signed if 0 < size <= shorter}
    ours, theirs = first.find_roots(sizes), second.find_roots(sizes)
    if any(ours[size] != theirs[size] for size in ours.keys() & theirs.keys()):
        return False
    if shorter == 0 or (shorter in ours and shorter in theirs):
        return True
    leaves = dict(first.in_order())
    return False if any(leaves.get(index, leaf) != leaf for index, leaf in second.in_order()) else None
