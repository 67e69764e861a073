"""Split text into terms, for the index and for queries.

Text is cut at white space into chunks, and each chunk into atoms: words, the pieces of an identifier such as
`getUserId`, and single characters of scripts that are written without spaces. Neighbouring atoms of a chunk are
also indexed as pairs, which is how a path, an identifier or a Chinese word is matched as a phrase.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import Stemmer

from ledger.search.english import FORMS, STOP_WORDS

# A longer query is read at both ends, where a pasted error or a task says most.
MAX_CHUNKS, MAX_TERMS = 3000, 6000
MAX_PHRASE = 12
_LONGEST_CACHED = 40

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han, and Hangul, whose words carry their particles.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U000323af"
)
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
# A letter that is a name only with its signs: C++, C#, g++.
_SIGNED = re.compile(r"(?<![A-Za-z0-9_])([A-Za-z])(\+\+|#)(?![A-Za-z_+#])")
SYMBOL = re.compile(r"[^\w\s]")
_ASCII_WORD = re.compile(r"\w+")
# Most chunks are one atom, with at most a punctuation mark after it.
_PLAIN_CHUNK = re.compile(r"([A-Za-z0-9][a-z0-9]*)([.,:;!?]?)")
_ENDING = re.compile(r"(?<=\w)['’](?:s|t|d|m|re|ve|ll)\b", re.IGNORECASE)
_PLAIN = re.compile(r"LATIN (SMALL|CAPITAL) (?:LETTER|LIGATURE) (?:DOTLESS )?([A-Z]|[AO]E)(?: WITH |$)")
_STEMMER = Stemmer.Stemmer("english", 0)


class Term(NamedTuple):
    """One thing to look for. A memory has it if it has any of the spellings, each a phrase of atoms."""

    spellings: tuple[str, ...]
    piece: bool = False
    """A piece of an identifier, such as `user` of `getUserId`, and not a word that was asked for."""


class Query(NamedTuple):
    terms: tuple[Term, ...]
    short: bool
    """One or two words are a lookup, not a question: only memories that contain one may answer."""
    cut: bool = False


class _Folding(dict[int, str]):
    """A table for `str.translate` that keeps letters, digits and marks, and drops accents."""

    def __missing__(self, code: int) -> str:
        # One character at a time: normalizing a long run of marks takes quadratic time.
        parts = chr(code) if chr(code) in "йЙ" else unicodedata.normalize("NFKD", chr(code))
        kept = (_fold_character(part) for part in parts)
        self[code] = folded = unicodedata.normalize("NFC", "".join(kept))
        return folded


def _fold_character(char: str) -> str:
    if "\u0300" <= char <= "\u036f":
        return ""
    # These letters have no decomposition, but people type them without their marks too.
    if plain := _PLAIN.match(unicodedata.name(char, "")):
        return plain[2] if plain[1] == "CAPITAL" else plain[2].lower()
    # Variation selectors are marks, but only choose a glyph, as after an emoji.
    is_word = unicodedata.category(char)[0] in "LNM" and not (
        "\ufe00" <= char <= "\ufe0f" or char == "\u20e3"
    )
    return char if is_word or char in "_+#" else " "


_FOLDING = _Folding()


def stem(term: str) -> str:
    return " ".join(_STEMMER.stemWords(term.split(" "))) if " " in term else str(_STEMMER.stemWord(term))


def split_words(chunk: str) -> list[list[str]]:
    """Return the atoms of each word in a chunk. A run of unspaced script counts as one word."""
    if chunk.isascii():
        return [atoms for word in _ASCII_WORD.findall(chunk) if (atoms := _split_identifier(word))]
    slices = (chunk[at : at + 500].translate(_FOLDING) for at in range(0, len(chunk), 500))
    text = "".join(unicodedata.normalize("NFC", part) for part in slices)
    # Compiled on first use: that takes milliseconds, which a command with an ASCII query need not pay.
    found = re.findall(f"([{_UNSPACED}]+)|([^ +#{_UNSPACED}]+)", text)
    return [atoms for run, word in found if (atoms := list(run) or _split_identifier(word))]


def _split_identifier(word: str) -> list[str]:
    return _HUMP.sub(r" \g<0>", word).replace("_", " ").casefold().split()


def _is_unspaced(atoms: list[str]) -> bool:
    return not atoms[0].isascii() and re.match(f"[{_UNSPACED}]", atoms[0]) is not None


def _spell_signs(signed: re.Match[str]) -> str:
    return signed[1].lower() + ("sharp" if signed[2] == "#" else "plusplus")


def index_chunk(chunk: str) -> tuple[int, tuple[str, ...]]:
    """Return a chunk's length in atoms, and its terms, each as often as it occurs. Symbols serve substring search."""
    # Numbers and long chunks seldom recur, so they stay out of the cache.
    if chunk.isascii() and chunk.isdigit():
        return 1, (chunk,)
    return _index_short_chunk(chunk) if len(chunk) < _LONGEST_CACHED else _index_chunk(chunk)


def _index_chunk(chunk: str) -> tuple[int, tuple[str, ...]]:
    if plain := _PLAIN_CHUNK.fullmatch(chunk):
        return 1, (plain[1].lower(), *plain[2])
    words = split_words(chunk)
    atoms = [atom for word in words for atom in word]
    whole = ["".join(word) for word in words if len(word) > 1 and not _is_unspaced(word)]
    signed = map(_spell_signs, _SIGNED.finditer(chunk))
    return len(atoms), (*atoms, *whole, *map(" ".join, pairwise(atoms)), *signed, *set(SYMBOL.findall(chunk)))


_index_short_chunk = lru_cache(maxsize=20_000)(_index_chunk)


def index_terms(text: str) -> tuple[int, list[str]]:
    """Return a text's length in atoms, and the terms of all its chunks."""
    length = 0
    terms: list[str] = []
    for atoms, found in map(index_chunk, text.split()):
        length += atoms
        terms += found
    return length, terms


def phrase_terms(spelling: str) -> list[str]:
    """Return the terms that a memory must all have to contain this phrase."""
    return list(map(" ".join, pairwise(spelling.split(" ")))) or [spelling]


def parse_query(text: str) -> Query:
    """Read any text as words. Common English words are left out unless there is nothing else."""
    chunks = _SIGNED.sub(lambda signed: f"{_spell_signs(signed)}/", _ENDING.sub("", text)).split()
    terms: dict[tuple[str, ...], Term] = {}
    common: dict[tuple[str, ...], Term] = {}
    distinct = list(dict.fromkeys(chunks))
    if cut := len(distinct) > MAX_CHUNKS:
        distinct = distinct[: MAX_CHUNKS // 2] + distinct[-MAX_CHUNKS // 2 :]
    for chunk in distinct:
        for term in _query_chunk(chunk[:MAX_TERMS]):
            # In capitals it is more likely a name: IT, US, WHO.
            is_common = term.spellings[0] in STOP_WORDS and not (len(chunk) > 1 and chunk.isupper())
            found = common if is_common else terms
            if not term.piece or term.spellings not in found:
                found[term.spellings] = term
        if len(terms) >= MAX_TERMS or len(chunk) > MAX_TERMS:
            cut = True
        if len(terms) >= MAX_TERMS:
            break
    chosen = list((terms or common).values())[:MAX_TERMS]
    if len(chunks) <= 2:
        return Query(tuple(chosen), short=True, cut=cut)
    inflected = (Term(FORMS.get(term.spellings[0], term.spellings), term.piece) for term in chosen)
    return Query(tuple(dict.fromkeys(inflected)), short=False, cut=cut)


def _query_chunk(chunk: str) -> Iterator[Term]:
    words = split_words(chunk)
    for atoms in words:
        if len(atoms) == 1 or _is_unspaced(atoms):
            yield from (Term((term,)) for term in phrase_terms(" ".join(atoms)))
        else:
            yield Term(("".join(atoms), " ".join(atoms[:MAX_PHRASE])))
            yield from (Term((atom,), piece=True) for atom in atoms)
    if len(words) > 1:  # the whole of `src/app.py` counts for more than its words apart
        yield Term((" ".join([atom for atoms in words for atom in atoms][:MAX_PHRASE]),))
