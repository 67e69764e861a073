"""Find suspected secrets in text. docs/secrets.md lists what counts.

Every repeat in a pattern is bounded or possessive, and starts at a boundary, so matching is linear in the text.
A pattern is compiled and tried only if the text has one of its cues, so ordinary text costs a few scans.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ledger.screening.contexts import CUES, find_by_context
from ledger.screening.tokens import SHORTEST, find_tokens

FREE_TEXT = ("content", "tags", "category", "project", "client", "details", "when")
"""The members of a memory that are screened."""


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


def find_secrets(text: str) -> list[Secret]:
    """Return the suspected secrets in order. Overlapping ones are joined, under the most exact kind."""
    lower = text.lower()
    found = [*find_tokens(text)] if len(max(text.split(), key=len, default="")) >= SHORTEST else []
    if cues := {cue for cue in CUES if cue in lower}:
        found += find_by_context(text, cues)
    if not found:
        return []
    joined: list[tuple[int, Secret]] = []
    for rank, secret in sorted(enumerate(map(Secret._make, found)), key=lambda each: each[1].start):
        if joined and secret.start < (last := joined[-1])[1].end:
            rank, best = min(last, (rank, secret))
            joined[-1] = rank, Secret(last[1].start, max(last[1].end, secret.end), best.kind)
        else:
            joined.append((rank, secret))
    return [secret for _, secret in joined]


def redact(value: Any, kinds: set[str]) -> Any:
    """Return a JSON value with each suspected secret in its texts replaced, and add their kinds to the set."""
    if isinstance(value, dict):
        return {redact(name, kinds): _redact_member(name, each, kinds) for name, each in value.items()}
    if isinstance(value, list):
        return [redact(each, kinds) for each in value]
    if not isinstance(value, str) or not (secrets := find_secrets(value)):
        return value
    parts, at = list[str](), 0
    for start, end, kind in secrets:
        parts += value[at:start], f"[redacted {kind}]"
        kinds.add(kind)
        at = end
    return "".join(parts) + value[at:]


def _redact_member(name: str, value: Any, kinds: set[str]) -> Any:
    """A member's name can be what shows that its whole value is a secret."""
    if isinstance(value, str) and not find_secrets(value) and not find_secrets(name):
        for secret in find_secrets(_flatten({name: value})):
            kinds.add(secret.kind)
            return f"[redacted {secret.kind}]"
    return redact(value, kinds)


def join_texts(memory: Mapping[str, Any]) -> str:
    """Return all of a memory's free text, so that one search covers it."""
    texts = [memory["content"], *memory["tags"], *(memory[name] for name in FREE_TEXT[2:] if name in memory)]
    return "\n;\n".join(map(_flatten, texts)) if len(texts) > 1 else str(texts[0])


def _flatten(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_flatten(each)}" for name, each in value.items())
    return "\n".join(map(_flatten, value)) if isinstance(value, list) else str(value)
