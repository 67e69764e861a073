"""Find the labels in a text: the words for a password, a key, a PIN or a login, in any known language."""

from functools import cache
from typing import NamedTuple

from ledger.memory.screening import vocabulary as words
from ledger.memory.screening.vocabulary import is_unspaced

_LABELS = {
    "passphrase": words.PASSPHRASE,
    "password": words.PASSWORD,
    "pass": words.PASSWORD_OR_OTHER,
    "key": words.KEY,
    "auth": words.KEY_IF_ASSIGNED,
    "pin": words.PIN,
    "code": words.CODE,
    "login": words.LOGIN,
}
_ONLY_LETTERS = bytes(byte if chr(byte).islower() and byte < 128 else 32 for byte in range(256))


class Label(NamedTuple):
    start: int
    end: int
    role: str


class Spelling(NamedTuple):
    text: str
    role: str
    has_any_start: bool
    has_any_ending: bool


class _Cues(NamedTuple):
    """The labels, by a piece that a text must have. A whole word is the cheapest piece to look for."""

    words: dict[bytes, list[Spelling]]
    ascii: dict[str, list[Spelling]]
    other: dict[str, list[Spelling]]


@cache
def _index_labels() -> _Cues:
    cues = _Cues({}, {}, {})
    for role, labels in _LABELS.items():
        for label in labels.split():
            text = label.strip("*").replace("_", " ")
            spelling = Spelling(text, role, label.startswith("*"), label.endswith("*"))
            if not text.isascii():
                cues.other.setdefault(max(text), []).append(spelling)
            elif "pass" in text:  # it may follow another word with no space, as in dbPass
                cues.ascii.setdefault("pass", []).append(spelling)
            elif "key" in text:
                cues.ascii.setdefault("key", []).append(spelling)
            elif "*" in label:
                cues.ascii.setdefault(text[:5], []).append(spelling)
            else:
                word = max(text.replace("-", " ").replace("'", " ").split(), key=len)
                cues.words.setdefault(word.encode(), []).append(spelling)
    return cues


def select_ascii_spellings(lower: str) -> list[Spelling]:
    """Return the labels in ASCII that a text may have. Any one of its words is enough to select a label."""
    cues = _index_labels()
    spellings = [each for cue in cues.ascii if cue in lower for each in cues.ascii[cue]]
    for word in cues.words.keys() & lower.encode("ascii", "replace").translate(_ONLY_LETTERS).split():
        spellings += cues.words[word]
    return spellings


def select_other_spellings(lower: str) -> list[Spelling]:
    """Return the labels with other letters that a text may have."""
    if lower.isascii():
        return []
    lower = lower.replace("\u0307", "")  # what is left of the dot of İ
    cues = _index_labels().other
    return [each for character in cues.keys() & lower for each in cues[character] if each.text in lower]


def find_labels(text: str, spellings: list[Spelling]) -> list[Label]:
    """Return the labels in order. Of two that overlap, the longer one counts."""
    lower, found = text.lower().replace("_", " "), list[Label]()
    for spelling in spellings:
        start = lower.find(spelling.text)
        while start >= 0:
            end = start + len(spelling.text)
            if spelling.has_any_ending:
                last = end + 6
                while end < last and _is_inside_word(text, end):
                    end += 1
            starts_well = spelling.has_any_start or not _is_inside_word(text, start)
            if starts_well and not _is_inside_word(text, end):
                found.append(Label(start, end, spelling.role))
            start = lower.find(spelling.text, end)
    labels: list[Label] = []
    for label in sorted(found, key=lambda each: (each.start, -each.end)):
        if not labels or label.start >= labels[-1].end:
            labels.append(label)
    return labels


def _is_inside_word(text: str, at: int) -> bool:
    if not 0 < at < len(text):
        return False
    left, right = text[at - 1], text[at]
    if not left.isalpha() or not right.isalpha() or is_unspaced(left) or is_unspaced(right):
        return False
    return not (left.islower() and right.isupper())
