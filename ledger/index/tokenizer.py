"""How text becomes words, for the index and for queries.

SQLite's tokenizer folds case and accents, stems English and splits at punctuation. It cannot split
`getUserId`, nor scripts written without spaces, so that is done here first.
"""

import re
import unicodedata
from dataclasses import dataclass

from ledger.index.english import FORMS, STOP_WORDS

TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"

# Each term costs a pass over the index, so a pasted page is searched by its first ones.
MAX_TERMS = 64
MAX_PHRASE = 12  # likewise each word of a phrase

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han, and Hangul, whose words carry their particles.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U000323af"
)
# Not compiled here: that takes milliseconds, which a command with an ASCII query need not pay.
_UNSPACED_LETTER = f"[{_UNSPACED}]"
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
# A letter that is a name only with its signs: C++, C#, g++.
_SIGNED = re.compile(r"(?<![A-Za-z0-9_])([A-Za-z])(\+\+|#)(?![A-Za-z_+#])")
_WORD = re.compile(r"[^\W_]+")
# Marks that choose a glyph, as after an emoji. SQLite would take one for part of the next word.
_SELECTORS = re.compile("[\ufe00-\ufe0f\u20e3]")
_ENDING = re.compile(r"(?<=\w)['’](?:s|t|d|m|re|ve|ll)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Term:
    """One thing to look for. A memory holds it if it holds any of the spellings, each a phrase."""

    spellings: tuple[str, ...]
    # A piece of an identifier, such as `user` of `getUserId`. It is not a word that was asked for.
    piece: bool = False

    @property
    def match(self) -> str:
        """The FTS5 expression. Spellings have no quotes in them, so nothing is read as syntax."""
        return " OR ".join(f'"{spelling}"' for spelling in self.spellings)


@dataclass(frozen=True)
class Query:
    terms: tuple[Term, ...]
    # One or two words are a look-up, not a question: only memories that hold one may answer.
    short: bool


def indexed_text(text: str) -> str:
    """The text as the tokenizer should get it. An identifier is there both whole and in pieces."""
    if not text.isascii():
        text = re.sub(_UNSPACED_LETTER, r" \g<0> ", _normal(text))
    if "++" in text or "#" in text:
        text = " ".join((text, *map(_spelled, _SIGNED.finditer(text))))
    if _HUMP.search(text):
        split = [" ".join(_pieces(word)) for word in _WORD.findall(text) if _HUMP.search(word)]
        text = f"{text} {' '.join(split)}"
    return text.casefold()


def parse_query(text: str) -> Query:
    """Reads any text as words. Common English words are left out unless there is nothing else."""
    chunks = _SIGNED.sub(_spelled, _ENDING.sub("", _normal(text))).split()
    terms: dict[tuple[str, ...], Term] = {}
    common: dict[tuple[str, ...], Term] = {}
    for chunk in dict.fromkeys(chunks):
        for term in _terms_of(chunk):
            # In capitals it is more likely a name: IT, US, WHO.
            is_common = term.spellings[0] in STOP_WORDS and not (len(chunk) > 1 and chunk.isupper())
            found = common if is_common else terms
            if not term.piece or term.spellings not in found:
                found[term.spellings] = term
        if len(terms) >= MAX_TERMS:
            break
    chosen = list((terms or common).values())[:MAX_TERMS]
    if len(chunks) <= 2:
        return Query(tuple(chosen), short=True)
    inflected = (Term(FORMS.get(term.spellings[0], term.spellings), term.piece) for term in chosen)
    return Query(tuple(dict.fromkeys(inflected)), short=False)


def _spelled(signed: re.Match[str]) -> str:
    return signed[1].lower() + ("sharp" if signed[2] == "#" else "plusplus") + "/"


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", _SELECTORS.sub(" ", text))


def _pieces(word: str) -> list[str]:
    return _HUMP.sub(r" \g<0>", word).replace("_", " ").casefold().split()


def _terms_of(chunk: str) -> list[Term]:
    """The terms of what stands between two spaces: a word, an identifier, a path, a Chinese sentence."""
    kept = "".join(c if c == "_" or unicodedata.category(c)[0] in "LNM" else " " for c in chunk)
    terms = []
    phrase: list[str] = []
    words = kept.split() if kept.isascii() else re.findall(f"[{_UNSPACED}]+|[^ {_UNSPACED}]+", kept)
    for word in words:
        if not word.isascii() and re.match(_UNSPACED_LETTER, word):
            terms += [Term((" ".join(word[i : i + 2]),)) for i in range(max(1, len(word) - 1))]
            phrase += word
            continue
        pieces = _pieces(word)
        phrase += word.replace("_", " ").casefold().split()
        if len(pieces) > 1:
            terms.append(Term(("".join(pieces), " ".join(pieces[:MAX_PHRASE]))))
            terms += [Term((piece,), piece=True) for piece in pieces]
        elif pieces:
            terms.append(Term((pieces[0],)))
    # The whole of `src/app.py` counts for more than its words apart.
    if len(terms) > 1 and len(words) > 1:
        terms.append(Term((" ".join(phrase[:MAX_PHRASE]),)))
    return terms
