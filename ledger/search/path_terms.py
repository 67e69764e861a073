"""Find memories by the paths that they cite, and by the folder of the repository in which they were saved.

Both are terms of the inverted index, so they are erased with a memory's words. A folder is a label, and so is hashed.
"""

from collections.abc import Iterable

import apsw
from pyroaring import BitMap64

from ledger.proof.members import CITES, is_past_turn, list_cited, read_subfolder
from ledger.proof.record import Json
from ledger.search import fulltext
from ledger.search.triggers import CITED, to_cited_term
from ledger.store.index.schema import label_key
from ledger.system.places import list_with_parents

_CITES_ANY, _HAS_FOLDER = f"{CITED}/", "\x07/"


def list_terms(memory: Json) -> list[str]:
    terms = []
    if list_cited(memory) and not is_past_turn(memory):
        terms += [_CITES_ANY, *map(to_cited_term, list_cited(memory, (CITES,)))]
    if folder := read_subfolder(memory):
        terms += [_HAS_FOLDER, _to_term("at", folder)]
        terms += [_to_term("in", each) for each in list_with_parents(folder)]
    return terms


def _to_term(relation: str, folder: str) -> str:
    return f"\x07{relation}{label_key(folder)}/"


def find_citing(db: apsw.Connection, path: str | None = None) -> BitMap64:
    """Return the memories whose text cites a path, or else all that cite any, in a pattern too."""
    return _read_any(db, [_CITES_ANY if path is None else to_cited_term(path)])


def find_near(db: apsw.Connection, package: str) -> BitMap64:
    """Return the memories that were saved in a package, or in a folder between it and the root."""
    above = (_to_term("at", each) for each in list_with_parents(package))
    return _read_any(db, [_to_term("in", package), *above])


def find_in_folders(db: apsw.Connection) -> BitMap64:
    """Return the memories that were not saved at the root."""
    return _read_any(db, [_HAS_FOLDER])


def _read_any(db: apsw.Connection, terms: Iterable[str]) -> BitMap64:
    return BitMap64().union(BitMap64(), *fulltext.read(db, terms).values())
