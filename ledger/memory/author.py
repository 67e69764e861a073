"""Who is writing, and what their writes do with a suspected secret."""

import os
from hashlib import sha256
from typing import Literal, NamedTuple

from ledger.errors import InputError, run, sentences
from ledger.format.provenance import SESSION
from ledger.format.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS, Json
from ledger.format.text import quoted
from ledger.screening import FREE_TEXT, find_secrets, join_texts, redact

POLICIES = ("warn", "redact", "refuse", "keep")


class Author(NamedTuple):
    via: Literal["agent", "person", "import", "capture"]
    session: str
    client: str | None = None
    secrets: str = "warn"

    def complete(self, draft: Json) -> tuple[Json, list[str]]:
        """Return the memory to store, screened and with its provenance, and the kinds of secret that it had."""
        draft = draft | {"via": self.via, "session": self.session}
        kinds: set[str] = set()
        if self.secrets == "keep" or not (found := find_secrets(join_texts(draft))):
            return draft, []
        if self.secrets == "redact":
            draft |= {name: redact(draft[name], kinds) for name in FREE_TEXT if name in draft}
            return _fit_limits(draft), sorted(kinds)
        kinds.update(secret.kind for secret in found)
        if self.secrets == "refuse":
            raise InputError(
                f"This seems to hold a secret ({', '.join(sorted(kinds))}), so it was not stored. "
                "Leave the value out, and say where it is kept instead.",
                code="secret_refused",
            )
        return draft, sorted(kinds)

    def explain(self, kinds: list[str], id: str) -> str:
        """Say what became of the secrets in a new memory."""
        if self.secrets == "redact":
            return f"Taken out before storing: {', '.join(kinds)}."
        return sentences(
            f"This seems to hold a secret ({', '.join(kinds)}). It is stored as given, and kept out of briefings.",
            "To erase it, " + run("forget", id) + ".",
        )


def _fit_limits(draft: Json) -> Json:
    """A marker can be longer than the value that it replaces."""
    if len(draft["content"].encode()) > MAX_CONTENT_BYTES:
        raise InputError(
            "With its secrets redacted, this is past the limit of 1 MiB. Split it.", code="limit_exceeded"
        )
    for name in draft.keys() & {"tags", "when"}:
        draft[name] = [each[:MAX_LABEL_CHARS] for each in draft[name]]
    return draft | {
        name: draft[name][:MAX_LABEL_CHARS] for name in draft.keys() & {"category", "project", "client"}
    }


def check_policy(given: str | None, default: str = "warn") -> str:
    """Return the policy for secrets: as given, else `MEMSEAL_SECRETS`, else the default."""
    policy = (given or os.environ.get("MEMSEAL_SECRETS", "")).strip().lower() or default
    if policy not in POLICIES:
        name = "`secrets`" if given else "MEMSEAL_SECRETS"
        raise InputError(f"{name} is {quoted(policy)}. Use one of: {', '.join(POLICIES)}.")
    return policy


def to_session(given: str | None = None) -> str:
    """Return a client's id for a session, or a new one. Events hold it, so one that could be text is hashed."""
    if not given:
        return os.urandom(6).hex()
    return given if SESSION.fullmatch(given) else sha256(given.encode(errors="replace")).hexdigest()[:32]
