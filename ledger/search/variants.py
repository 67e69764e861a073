"""Find the indexed words that a query's word may stand for: with other endings, written in full, or spelled right."""

from collections.abc import Iterator
from functools import cache

import apsw
import Stemmer

from ledger.search import fulltext
from ledger.search.english import GENERAL_WORDS
from ledger.search.tokenizer import stem


@cache
def _stemmers() -> list[Stemmer.Stemmer]:
    """A word or two do not show their language, so every language's stemmer gets a try."""
    return [Stemmer.Stemmer(name, 0) for name in Stemmer.algorithms() if name not in ("english", "porter")]


def find_variants(db: apsw.Connection, word: str, *, is_known: bool, may_be_typo: bool = True) -> list[str]:
    """A word that the index has is taken as correctly spelled, and as complete unless it is short."""
    if len(word) < 4 or not word.isalpha() or (is_known and word.isascii() and len(word) > 6):
        return []
    if not is_known:
        near = fulltext.list_words(db, word[:3], range(3, 60))
        found = [other for other in near if other.startswith(word) or _abbreviates(other, word)]
        found += _find_inflections(word, near)
        if may_be_typo:
            found += _find_corrections(db, word)
    else:
        found = fulltext.list_words(db, word, range(len(word) + 3, 60))
        if not word.isascii():
            found += _find_inflections(word, fulltext.list_words(db, word[:3], range(3, 60)))
    return [other for other in dict.fromkeys(found) if other not in GENERAL_WORDS]


def _find_inflections(word: str, near: list[str]) -> Iterator[str]:
    others = [other for other in near if other != word and word.startswith(other[:4])][:50]
    if not others:
        return
    for stemmer in _stemmers():
        root, *roots = stemmer.stemWords([word, *others])
        yield from (other for other, each in zip(others, roots, strict=True) if each == root)


def _abbreviates(short: str, word: str) -> bool:
    return 4 <= len(short) <= len(word) - 3 and word.startswith(short)


def _find_corrections(db: apsw.Connection, word: str) -> Iterator[str]:
    letters, root = set(word), stem(word)
    for start in {word[0], word[1] + word[0]}:
        for other in fulltext.list_words(db, start, range(len(word) - 3, len(word) + 4)):
            # One edit leaves the second or the third letter near its place.
            if word[1] not in other[:3] and word[2] not in other[1:3]:
                continue
            if len(letters.symmetric_difference(other)) > 4:
                continue
            if _is_one_edit(word, other) or (len(root) >= 5 and _is_one_edit(root, stem(other))):
                yield other


def _is_one_edit(one: str, other: str) -> bool:
    """Return whether a letter was added, left out, replaced, or swapped with the next."""
    if abs(len(one) - len(other)) > 1:
        return False
    same = next(
        (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )
    one, other = one[same:], other[same:]
    return (
        one[1:] in (other, other[1:]) or one == other[1:] or (one[1::-1], one[2:]) == (other[:2], other[2:])
    )
