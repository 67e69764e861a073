"""Score the turns of a dialogue together: an answer often lacks the words of its question.

Saved facts stand alone, since what an agent saves minutes apart is usually unrelated.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from pyroaring import BitMap64

from ledger.search.features import FeatureReader, Features
from ledger.search.style import ASKS
from ledger.search.term_weights import WeightedTerm
from ledger.store.tree import log_of

# The share of a term's weight that a memory gets from a neighbour that has the term, largest first:
# from the one before it, the one before that, the one after it, and the one after that.
SHARES = 0.5, 0.3, 0.3, 0.2
ANSWER_SHARE = 0.8  # in place of the first, when that neighbour ends in a question
SESSION_MS = 30 * 60_000


def add_context(
    seeds: Sequence[Features], terms: Sequence[WeightedTerm], rows: FeatureReader
) -> dict[int, float]:
    """Score the turns around the seeds. A term counts once: a memory's own, or its best neighbour's share."""
    runs = rows.load_neighbours([seed.pos for seed in seeds if seed.speaker or seed.style & ASKS])
    features = rows.cache
    if not runs:
        return {}
    before: dict[int, int] = {}
    for run in runs:
        known = [features[pos] for pos in run if pos in features]
        speakers = [row.speaker for row in known if row.speaker]
        # Speakers recur, unlike topics such as "Deploy: ...".
        is_dialogue = 1 < len(set(speakers)) < len(speakers)
        for earlier, later in pairwise(known):
            if _continues(earlier, later, is_dialogue):
                before[later.pos] = earlier.pos
    after = {earlier: later for later, earlier in before.items()}

    # A set of terms is an integer, with a bit for each.
    masks = dict.fromkeys((*before, *after), 0)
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
            if borrowed := masks.get(other, 0) & lacking:
                lacking, lender = lacking ^ borrowed, features[other]
                is_answer = lender.style & ASKS and other == previous
                score += (ANSWER_SHARE if is_answer else share) * lender.length_norm * weigh(borrowed)
        if score:
            scores[pos] = score
    return scores


def _continues(earlier: Features, later: Features, is_dialogue: bool) -> bool:
    """Return whether a memory replies to the one before it: that one asks, or both are turns of a dialogue."""
    is_reply = bool(earlier.style & ASKS) or bool(is_dialogue and earlier.speaker and later.speaker)
    is_near = abs(earlier.at - later.at) <= SESSION_MS and log_of(earlier.pos) == log_of(later.pos)
    return is_reply and is_near and earlier.project == later.project
