"""Find the memories that come with a file, because they cite it or a folder above it."""

from collections.abc import Iterator
from functools import partial

from pyroaring import BitMap64

from ledger.memory.checkouts import get_checkouts
from ledger.memory.paging import verify_candidates
from ledger.search import path_terms
from ledger.search.filters import Filters
from ledger.search.triggers import MOST_FOR_FOLDER
from ledger.search.view import View
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.system.places import list_with_parents

_FEW, _LARGEST_SHARE = 2, 1 / 3
"""A folder says nothing if more than a few memories cite it, and they are more than this share of those in reach."""


def iter_citing(view: View, filters: Filters, root: str, path: str) -> Iterator[VerifiedRecord]:
    """Yield those that cite a file of the repository at `root`, and then each folder's. The most proven are first."""
    checkouts = get_checkouts(view)
    for cited in list_with_parents(path):
        among = partial(_find_citing, cited, cited != path)
        candidates = list(view.in_order(filters, "proven", among=among))
        if (
            cited != path
            and len(candidates) > _FEW
            and len(candidates) > _LARGEST_SHARE * view.count(filters)
        ):
            continue
        for memory, _, _ in verify_candidates(view, candidates, []):
            checkout = checkouts.find(memory.data)
            if checkout and checkout.root == root:
                yield memory


def _find_citing(path: str, is_folder: bool, space: Snapshot) -> BitMap64:
    found = path_terms.find_citing(space.index, path)
    return BitMap64() if is_folder and len(found) > MOST_FOR_FOLDER else found
