"""Keep out what a user put between `<private>` and `</private>`, also where the agent repeats it."""

import re
from collections.abc import Iterable
from hashlib import sha256

from ledger.search.everyday import is_everyday

WITHHELD = "<private></private>"
"""A request of which nothing may be kept. Its turn is not saved."""

_TAG = re.compile(r"<(/?)private>", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]{3,}")
_DIGESTS = re.compile(r"#[0-9a-f]{4}(?: #[0-9a-f]{4})*")
_SHORTEST_REPEATED, _MOST_REPEATED = 4, 100


def split_private(text: str) -> tuple[str, list[str]]:
    """Return a text without its `<private>` parts, and those parts. One that is not closed runs to the end."""
    kept, hidden = list[str](), list[str]()
    depth = start = 0
    for tag in _TAG.finditer(text):
        (hidden if depth else kept).append(text[start : tag.start()])
        depth = max(depth - 1, 0) if tag[1] else depth + 1
        start = tag.end()
    (hidden if depth else kept).append(text[start:])
    return "".join(kept).strip(), [part.strip() for part in hidden]


def digest_words(hidden: Iterable[str], public: str) -> set[str]:
    """Return a digest of each telling word that only the private parts have. It is too short to give the word back."""
    digests, words = set[str](), set[str]()
    for part in hidden:
        if _DIGESTS.fullmatch(part):  # as `format_digests` left it
            digests.update(part.split())
        else:
            words.update(_WORD.findall(part.casefold()))
    if words:
        words.difference_update(_WORD.findall(public.casefold()))
    return digests | {_digest(word) for word in words if not is_everyday(word)}


def format_digests(digests: set[str]) -> str:
    """Return what stands for a prompt's private parts while it waits on disk for its answer."""
    return f"<private>{' '.join(sorted(digests))}</private>" if digests else ""


def list_lasting(request: str) -> list[str]:
    """Return what later turns must not repeat either: a request's private parts, and their words that have a digit."""
    hidden = split_private(request)[1]
    return [*hidden, *(word for part in hidden for word in _WORD.findall(part) if not word.isalpha())]


def drop_private(text: str, hidden: list[str], digests: set[str]) -> str:
    """Return a text without its own private parts, without these, and without the words that have these digests."""
    text = split_private(text)[0]
    for part in hidden[:_MOST_REPEATED]:
        if len(part) >= _SHORTEST_REPEATED:
            text = text.replace(part, "…")
    if not digests:
        return text
    return _WORD.sub(lambda word: "…" if _digest(word[0].casefold()) in digests else word[0], text)


def _digest(word: str) -> str:
    return "#" + sha256(word.encode(errors="replace")).hexdigest()[:4]
