"""The memories that one search is about: those with no key, or else the keyed values under one prefix.

All share one inverted index. Each term's postings are cut down to the corpus before they are counted, so the words
of one corpus change no score in another.
"""

from collections.abc import Iterable

import apsw
from pyroaring import BitMap64

from ledger.search import fulltext
from ledger.store.index.versions import select_under


class Corpus:
    def __init__(self, db: apsw.Connection, prefix: str | None = None) -> None:
        self.db = db
        hidden = fulltext.read_hidden(db)
        self.only: BitMap64 | None = None
        """With a prefix, its memories."""
        self.without = BitMap64()
        """With none, the memories that it lacks."""
        if prefix is None:
            keyed = _read_keyed(db)
            self.without = keyed | hidden
            self.size: int = db.execute("SELECT memories FROM meta").get - len(keyed - hidden)
        else:
            under = (
                BitMap64(pos for (pos,) in db.execute(*select_under(prefix))) if prefix else _read_keyed(db)
            )
            self.only = under - hidden
            self.size = len(self.only)

    def read(self, terms: Iterable[str]) -> dict[str, BitMap64]:
        return {term: self.keep(postings) for term, postings in fulltext.read(self.db, terms).items()}

    def keep(self, postings: BitMap64) -> BitMap64:
        if self.only is not None:
            return postings & self.only
        return postings - self.without if self.without else postings


def _read_keyed(db: apsw.Connection) -> BitMap64:
    return fulltext.read(db, [fulltext.KEYED])[fulltext.KEYED]
