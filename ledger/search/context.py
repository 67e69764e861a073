"""Score memories together with those written around them: an answer often lacks the words of its question."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from pyroaring import BitMap64

from ledger.search.features import FeatureReader, Features
from ledger.search.term_weights import WeightedTerm
from ledger.store.tree import LOG_SPAN

# The share of a term's weight that a memory gets from a neighbour that has the term, largest first:
# from the one before it, the one before that, the one after it, and the one after that.
SHARES = 0.5, 0.3, 0.3, 0.2
ANSWER_SHARE = 0.8  # in place of the first, when that neighbour ends in a question
SESSION_MS = 30 * 60_000


def add_context(
    seeds: Sequence[Features], terms: Sequence[WeightedTerm], rows: FeatureReader
) -> dict[int, float]:
    """Score the seeds and their neighbours. A term counts once: a memory's own, or its best neighbour's share."""
    runs, features = rows.load_neighbours([seed.pos for seed in seeds]), rows.cache
    before: dict[int, int] = {}
    for run in runs:
        before.update(pairwise(reversed(run)))
    after = {earlier: later for later, earlier in before.items()}

    # A set of terms is an integer, with a bit for each.
    masks = {pos: 0 for run in runs for pos in run if pos in features}
    present = BitMap64(masks)
    for number, term in enumerate(terms):
        for pos in present & term.postings:
            masks[pos] |= 1 << number
    words = sum(1 << number for number, term in enumerate(terms) if term.kind in ("word", "piece"))
    weigh = cache(lambda mask: sum(term.weight for number, term in enumerate(terms) if mask >> number & 1))

    scores = {}
    for pos, own in masks.items():
        row, lacking = features[pos], words & ~own
        score, previous, following = weigh(own) * row.length_norm, before.get(pos, -1), after.get(pos, -1)
        neighbours = previous, before.get(previous, -1), following, after.get(following, -1)
        for other, share in zip(neighbours, SHARES, strict=True):
            if (borrowed := masks.get(other, 0) & lacking) and _same_session(row, lender := features[other]):
                lacking ^= borrowed
                is_answer = lender.asks and other == previous
                score += (ANSWER_SHARE if is_answer else share) * lender.length_norm * weigh(borrowed)
        if score:
            scores[pos] = score
    return scores


def _same_session(one: Features, other: Features) -> bool:
    same_log = one.pos ^ other.pos < LOG_SPAN
    return same_log and abs(one.at - other.at) <= SESSION_MS and one.project == other.project
