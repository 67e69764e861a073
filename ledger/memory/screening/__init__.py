"""Find suspected secrets in text, and take them out.

A secret is known by its form (`tokens`), by the syntax around it (`contexts`), or by a label (`labelled`). A value
with no label and no known form is not found: it cannot be told from a hash or an id.
Every repeat in a pattern is bounded or possessive, and starts at a boundary, so matching is linear in the text.
A pattern is compiled and tried only if the text has one of its cues, and most texts have none.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import blake2b
from itertools import chain
from os.path import commonprefix
from typing import Any

from ledger.memory.screening.contexts import find_by_syntax, has_syntax_cue
from ledger.memory.screening.labelled import NEXT_TEXT, find_labelled
from ledger.memory.screening.labels import select_ascii_spellings, select_other_spellings
from ledger.memory.screening.tokens import find_tokens
from ledger.memory.screening.values import Secret
from ledger.proof.errors import FormatError
from ledger.proof.keyed import is_deletion, read_value
from ledger.proof.members import list_free_text

__all__ = ["Secret", "find_secrets", "join_texts", "redact", "redact_memory"]


_SHORTEST_PIECE, _LONGEST_PIECE = 4, 200
_FURTHER_TEXTS = list_free_text()[2:]
"""The members that are screened after `content` and `tags`."""
_WORD_BYTES = bytes(byte if chr(byte) in "-@" or chr(byte).isalpha() else ord(" ") for byte in range(256))
"""Keeps all that a cue in ASCII is made of."""
_LONGEST_BY_WORDS, _MOST_PLAIN_WORDS = 1000, 20_000
_plain_words: set[bytes] = set()
"""Words that were found to hold no cue."""
_MOST_CLEAN_TEXTS = 200_000  # about 18 MB
_clean_texts: set[bytes] = set()
"""Digests of texts that had no secret. A memory is screened when it is written, and again when it is indexed."""


def find_secrets(text: str) -> list[Secret]:
    """Return the suspected secrets in order. Overlapping ones are joined, and are certain if a part is."""
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
    if digest in _clean_texts:
        return []
    if found := _find_all(text):
        return _join(found)
    if len(_clean_texts) >= _MOST_CLEAN_TEXTS:
        _clean_texts.clear()
    _clean_texts.add(digest)
    return []


def _find_all(text: str) -> list[Secret]:
    found, lower = find_tokens(text), text.lower()
    if len(text) > _LONGEST_BY_WORDS or _has_cue(lower):
        found += find_by_syntax(text, lower)
        found += find_labelled(text, lower)
    return found


def _has_cue(lower: str) -> bool:
    """Say whether a text may have a label, or the syntax of a rule. Words recur, so each is looked into once."""
    words = lower.encode("ascii", "replace").translate(_WORD_BYTES).split()
    if not _plain_words.issuperset(words):
        if len(_plain_words) > _MOST_PLAIN_WORDS:
            _plain_words.clear()
        for word in set(words) - _plain_words:
            spaced = f" {word.decode()} "
            if has_syntax_cue(spaced) or select_ascii_spellings(spaced):
                return True
            _plain_words.add(word)
    return bool(select_other_spellings(lower))


def join_texts(memory: Mapping[str, Any]) -> str:
    """Return all of a memory's free text, so that one search covers it."""
    texts = [memory["content"], *memory["tags"]]
    for name in _FURTHER_TEXTS:
        if name in memory:
            texts.append(_flatten(_read_member(memory, name)))
    return NEXT_TEXT.join(texts)


def redact(value: Any, kinds: set[str], *, only_certain: bool = False) -> Any:
    """Return a JSON value with each suspected secret replaced wherever it occurs, and add their kinds to the set."""
    return _redact_texts([value], kinds, only_certain)[0]


def redact_memory(
    memory: Mapping[str, Any], *, only_certain: bool = False
) -> tuple[dict[str, Any], set[str]]:
    """Return a copy of a memory without its suspected secrets, and their kinds.

    A value that is found in one place goes from every member, also where it has no label.
    """
    tags = memory["tags"]
    names = ["content", *(name for name in _FURTHER_TEXTS if name in memory)]
    texts = [memory["content"], *tags, *(_read_member(memory, name) for name in names[1:])]
    kinds: set[str] = set()
    content, *rest = _redact_texts(texts, kinds, only_certain)
    members = dict(zip(names, [content, *rest[len(tags) :]], strict=True))
    if "value" in members and not is_deletion(memory):
        members["value"] = json.dumps(members["value"], ensure_ascii=False, separators=(",", ":"))
    return {**memory, **members, "tags": rest[: len(tags)]}, kinds


def _read_member(memory: Mapping[str, Any], name: str) -> Any:
    """A keyed value is screened as what it stands for, since JSON's escapes would change a secret's spelling."""
    if name == "value" and not is_deletion(memory):
        with suppress(FormatError):
            return read_value(memory)
    return memory[name]


def _flatten(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_flatten(each)}" for name, each in value.items())
    return "\n".join(map(_flatten, value)) if isinstance(value, list) else str(value)


def _join(found: list[Secret]) -> list[Secret]:
    """Join overlapping finds. The kind is that of the one that comes first in the list."""
    joined: list[Secret] = []
    best_rank = 0
    for rank, secret in sorted(enumerate(found), key=lambda each: each[1].start):
        if joined and secret.start < joined[-1].end:
            last = joined[-1]
            kind = secret.kind if rank < best_rank else last.kind
            joined[-1] = Secret(last.start, max(last.end, secret.end), kind, last.certain or secret.certain)
            best_rank = min(best_rank, rank)
        else:
            joined.append(secret)
            best_rank = rank
    return joined


def _redact_texts(texts: list[Any], kinds: set[str], only_certain: bool) -> list[Any]:
    """Redact until nothing is found, since taking a value out can bring a label closer to another."""
    while True:
        text = NEXT_TEXT.join(map(_flatten, texts))
        found = [each for each in find_tokens(text) if each.certain] if only_certain else find_secrets(text)
        if not found:
            return texts
        kinds.update(secret.kind for secret in found)
        redactor = _Redactor(_join([*found, *_find_repeats(text, found)]))
        redacted = redactor.rewrite_all(texts, NEXT_TEXT)
        if redacted == texts:
            return texts
        texts = redacted


def _find_repeats(text: str, found: list[Secret]) -> Iterator[Secret]:
    """Find each place that has one of these secrets' values, in one pass however many they are."""
    kinds = {piece: each.kind for each in found for piece in _split_value(text[each.start : each.end])}
    pieces = sorted(kinds)
    beginnings = {piece[:_SHORTEST_PIECE] for piece in pieces}
    # A piece that starts deep inside a secret ends inside it too.
    starts = [0, *(max(each.start, each.end - _LONGEST_PIECE) for each in found)]
    stops = [*(each.start for each in found), len(text)]
    for at in chain.from_iterable(map(range, starts, stops)):
        if text[at : at + _SHORTEST_PIECE] not in beginnings:
            continue
        # The longest piece that starts here sorts just before the text, or shares its start with the one that does.
        ahead = text[at : at + _LONGEST_PIECE]
        while place := bisect_right(pieces, ahead):
            piece = pieces[place - 1]
            if ahead.startswith(piece):
                yield Secret(at, at + len(piece), kinds[piece])
                break
            ahead = commonprefix([ahead, piece])  # noqa: RUF071, since these are no paths


def _split_value(value: str) -> Iterator[str]:
    """Split a value into its lines, and a long line into pieces that overlap."""
    for line in map(str.strip, value.splitlines()):
        if len(line) >= _SHORTEST_PIECE and not line.startswith("-----"):
            for start in range(0, len(line) - _LONGEST_PIECE, _LONGEST_PIECE - 1):
                yield line[start : start + _LONGEST_PIECE]
            yield line[-_LONGEST_PIECE:]


class _Redactor:
    """Walks JSON values in the order of `_flatten`, and replaces what lies in the given spans of that text."""

    def __init__(self, secrets: list[Secret]) -> None:
        self._secrets = secrets
        self._ends = [secret.end for secret in secrets]
        self._at = 0

    def rewrite_all(self, values: list[Any], separator: str) -> list[Any]:
        rewritten: list[Any] = []
        for value in values:
            if rewritten:
                self._at += len(separator)
            rewritten.append(self._rewrite(value))
        return rewritten

    def _rewrite(self, value: Any) -> Any:
        if isinstance(value, list):
            return self.rewrite_all(value, "\n")
        if isinstance(value, dict):
            return self._rewrite_members(value)
        text = str(value)
        redacted = self._rewrite_text(text)
        return value if redacted == text else redacted

    def _rewrite_members(self, members: dict[Any, Any]) -> dict[Any, Any]:
        rewritten: dict[Any, Any] = {}
        for name, value in members.items():
            if rewritten:
                self._at += len("\n")
            new_name = self._rewrite(name)
            if new_name in rewritten:  # two names were secrets of one kind
                new_name = f"{new_name} {len(rewritten)}"
            self._at += len(": ")
            rewritten[new_name] = self._rewrite(value)
        return rewritten

    def _rewrite_text(self, text: str) -> str:
        start, end = self._at, self._at + len(text)
        self._at = end
        parts: list[str] = []
        kept_from = 0
        for place in range(bisect_right(self._ends, start), len(self._secrets)):
            secret = self._secrets[place]
            if secret.start >= end or not text:
                break
            parts += text[kept_from : max(secret.start - start, 0)], f"[redacted {secret.kind}]"
            kept_from = secret.end - start
        return "".join(parts) + text[kept_from:]
