"""Find suspected secrets in text, and take them out. docs/secrets.md lists what counts.

A secret is known by its form (`tokens`), by the syntax around it (`contexts`), or by a label (`labelled`).
Every repeat in a pattern is bounded or possessive, and starts at a boundary, so matching is linear in the text.
A label is read only a short way. A pattern is compiled and tried only if the text has one of its cues,
so ordinary text costs a few scans.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from os.path import commonprefix
from typing import Any

from ledger.memory.screening.contexts import find_by_syntax
from ledger.memory.screening.labelled import find_labelled
from ledger.memory.screening.tokens import find_tokens
from ledger.memory.screening.values import Secret
from ledger.proof.members import list_free_text

__all__ = ["Secret", "find_secrets", "join_texts", "redact", "redact_memory"]


_NEXT_TEXT = "\n;\n"
"""Stands between two texts of a memory. No label reaches across it."""
_SHORTEST_PIECE, _LONGEST_PIECE = 4, 200


def find_secrets(text: str) -> list[Secret]:
    """Return the suspected secrets in order. Overlapping ones are joined, and are certain if a part is."""
    lower = text.lower()
    found = [*find_tokens(text), *find_by_syntax(text, lower), *find_labelled(text, lower)]
    return _join(found) if found else []


def join_texts(memory: Mapping[str, Any]) -> str:
    """Return all of a memory's free text, so that one search covers it."""
    texts = [
        memory["content"],
        *memory["tags"],
        *(memory[name] for name in list_free_text()[2:] if name in memory),
    ]
    return _NEXT_TEXT.join(map(_flatten, texts)) if len(texts) > 1 else str(texts[0])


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
    names = ["content", *(name for name in list_free_text()[2:] if name in memory)]
    texts = [memory["content"], *tags, *(memory[name] for name in names[1:])]
    kinds: set[str] = set()
    content, *rest = _redact_texts(texts, kinds, only_certain)
    members = dict(zip(names, [content, *rest[len(tags) :]], strict=True))
    return {**memory, **members, "tags": rest[: len(tags)]}, kinds


def _flatten(value: Any) -> str:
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
        text = _NEXT_TEXT.join(map(_flatten, texts))
        found = [each for each in find_tokens(text) if each.certain] if only_certain else find_secrets(text)
        if not found:
            return texts
        kinds.update(secret.kind for secret in found)
        redactor = _Redactor(_join([*found, *_find_repeats(text, found)]))
        redacted = redactor.rewrite_all(texts, _NEXT_TEXT)
        if redacted == texts:
            return texts
        texts = redacted


def _find_repeats(text: str, found: Iterable[Secret]) -> Iterator[Secret]:
    """Find each place that has one of these secrets' values, in one pass however many they are."""
    kinds = {piece: each.kind for each in found for piece in _split_value(text[each.start : each.end])}
    pieces = sorted(kinds)
    beginnings = {piece[:_SHORTEST_PIECE] for piece in pieces}
    for at in range(len(text)):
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
