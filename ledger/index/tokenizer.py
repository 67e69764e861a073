"""Split text into terms, for the index and for queries.

SQLite's tokenizer folds case and accents, stems English and splits at punctuation. It cannot split
`getUserId`, nor scripts written without spaces, so that is done here first.
"""

import re
import unicodedata
from dataclasses import dataclass

from ledger.index.english import FORMS, STOP_WORDS

TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"

# Each term costs a pass over the index, so a pasted page is searched by its first terms only.
MAX_TERMS = 64
MAX_PHRASE = 12  # likewise each word of a phrase

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han, and Hangul, whose words carry their particles.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U000323af"
)
# Not compiled here: that takes milliseconds, which a command with an ASCII query need not pay.
_UNSPACED_LETTER = f"[{_UNSPACED}]"
_CAMEL_CASE = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
# A letter whose trailing symbols make it a name: C++, C#, g++.
_SYMBOL_NAME = re.compile(r"(?<![A-Za-z0-9_])([A-Za-z])(\+\+|#)(?![A-Za-z_+#])")
_WORD = re.compile(r"[^\W_]+")
# Variation selectors, as after an emoji. SQLite would treat one as part of the next word.
_SELECTORS = re.compile("[\ufe00-\ufe0f\u20e3]")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|d|m|re|ve|ll)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Term:
    """A search term. A memory matches it if it contains any of the spellings, each a phrase."""

    spellings: tuple[str, ...]
    # A piece of an identifier, such as `user` of `getUserId`. The query does not have it as a word.
    piece: bool = False

    @property
    def match(self) -> str:
        """The FTS5 expression. Spellings have no quotes in them, so nothing is read as syntax."""
        return " OR ".join(f'"{spelling}"' for spelling in self.spellings)


@dataclass(frozen=True)
class Query:
    terms: tuple[Term, ...]
    # One or two words are a look-up, not a question: only memories that contain one may match.
    short: bool


def indexed_text(text: str) -> str:
    """Prepare text for SQLite's tokenizer. An identifier appears both whole and in pieces."""
    if not text.isascii():
        text = re.sub(_UNSPACED_LETTER, r" \g<0> ", _normalize(text))
    if "++" in text or "#" in text:
        text = " ".join((text, *map(_spell_out, _SYMBOL_NAME.finditer(text))))
    if _CAMEL_CASE.search(text):
        identifiers = filter(_CAMEL_CASE.search, _WORD.findall(text))
        text += " " + " ".join(piece for word in identifiers for piece in _split_identifier(word))
    return text.casefold()


def parse_query(text: str) -> Query:
    """Parse any text into terms. Stop words are dropped unless there is nothing else."""
    chunks = _SYMBOL_NAME.sub(_spell_out, _CONTRACTION.sub("", _normalize(text))).split()
    terms: dict[tuple[str, ...], Term] = {}
    stop_words: dict[tuple[str, ...], Term] = {}
    for chunk in dict.fromkeys(chunks):
        for term in _split_chunk(chunk):
            # In capitals it is more likely a name: IT, US, WHO.
            is_stop_word = term.spellings[0] in STOP_WORDS and not (len(chunk) > 1 and chunk.isupper())
            found = stop_words if is_stop_word else terms
            if not term.piece or term.spellings not in found:
                found[term.spellings] = term
        if len(terms) >= MAX_TERMS:
            break
    chosen = list((terms or stop_words).values())[:MAX_TERMS]
    if len(chunks) <= 2:
        return Query(tuple(chosen), short=True)
    inflected = (Term(FORMS.get(term.spellings[0], term.spellings), term.piece) for term in chosen)
    return Query(tuple(dict.fromkeys(inflected)), short=False)


def _spell_out(name: re.Match[str]) -> str:
    return name[1].lower() + ("sharp" if name[2] == "#" else "plusplus") + "/"


def _normalize(text: str) -> str:
    return unicodedata.normalize("NFKC", _SELECTORS.sub(" ", text))


def _split_identifier(word: str) -> list[str]:
    return _CAMEL_CASE.sub(r" \g<0>", word).replace("_", " ").casefold().split()


def _split_chunk(chunk: str) -> list[Term]:
    """Split a chunk without spaces into terms. It may be a word, an identifier, a path or a Chinese sentence."""
    cleaned = "".join(c if c == "_" or unicodedata.category(c)[0] in "LNM" else " " for c in chunk)
    terms = []
    phrase: list[str] = []
    pattern = f"[{_UNSPACED}]+|[^ {_UNSPACED}]+"
    words = cleaned.split() if cleaned.isascii() else re.findall(pattern, cleaned)
    for word in words:
        if not word.isascii() and re.match(_UNSPACED_LETTER, word):
            terms += [Term((" ".join(word[i : i + 2]),)) for i in range(max(1, len(word) - 1))]
            phrase += word
            continue
        pieces = _split_identifier(word)
        phrase += word.replace("_", " ").casefold().split()
        if len(pieces) > 1:
            terms.append(Term(("".join(pieces), " ".join(pieces[:MAX_PHRASE]))))
            terms += [Term((piece,), piece=True) for piece in pieces]
        elif pieces:
            terms.append(Term((pieces[0],)))
    # The whole of `src/app.py` counts for more than its separate words.
    if len(terms) > 1 and len(words) > 1:
        terms.append(Term((" ".join(phrase[:MAX_PHRASE]),)))
    return terms
