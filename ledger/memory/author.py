"""Who is writing, and what their writes do with a suspected secret."""

import os
from hashlib import sha256
from typing import Literal, NamedTuple

from ledger.errors import InputError, argument, run, sentences
from ledger.memory.screening import Secret, find_secrets, join_texts, redact_memory
from ledger.proof.members import OPTIONAL, SESSION, list_free_text
from ledger.proof.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS, Json
from ledger.proof.text import quoted

POLICIES = ("screen", "warn", "redact", "refuse", "keep")


class Author(NamedTuple):
    via: Literal["agent", "person", "import", "capture"]
    session: str
    client: str | None = None
    secrets: str = "screen"

    def complete(self, draft: Json, older: Json | None = None) -> tuple[Json, list[str]]:
        """Return the memory to store, screened and with its provenance, and the kinds of secret that it had.

        `screen` keeps a certain secret out, unless the `older` version has it already, and stores a guess as given.
        """
        draft = draft | {"via": self.via, "session": self.session}
        text = join_texts(draft)
        if self.secrets == "keep" or not (found := find_secrets(text)):
            return draft, []
        kinds = sorted({secret.kind for secret in found})
        if self.secrets == "redact":
            return _fit_limits(redact_memory(draft)[0]), kinds
        if self.secrets == "refuse":
            raise _refuse(draft, text, found[0])
        stored = join_texts(older) if older else ""
        certain = [each for each in found if each.certain and text[each.start : each.end] not in stored]
        if self.secrets == "screen" and certain:
            if self.via not in ("import", "capture"):
                raise _refuse(draft, text, certain[0])
            draft = _fit_limits(redact_memory(draft, only_certain=True)[0])
        return draft, kinds

    def explain(self, kinds: list[str], memory: Json) -> str:
        """Say what became of the secrets in a new memory."""
        if not find_secrets(join_texts(memory)):
            return f"Taken out before storing: {', '.join(kinds)}."
        return sentences(
            f"This seems to hold a secret ({', '.join(kinds)}). It is stored as given, stays personal, and is "
            "masked for agents.",
            "If it is none, " + run("scan", "--clear", memory["id"]) + ".",
            "To erase it, " + run("forget", memory["id"]) + ".",
        )


def _refuse(draft: Json, text: str, secret: Secret) -> InputError:
    """Return the error that names a secret's kind and place, and never its value. `text` is the joined draft."""
    if secret.start < len(draft["content"]):
        before = text[: secret.start].split("\n")
        place = f"line {len(before)}, column {len(before[-1]) + 1} of the text"
    else:
        value = text[secret.start : secret.end]
        place = next(
            (argument(name) for name in list_free_text()[1:] if value in str(draft.get(name))), "its labels"
        )
    return InputError(
        f"This {'holds' if secret.certain else 'seems to hold'} a secret ({secret.kind}), in "
        + place
        + ", so it was not stored. Leave the value out, and say where it is kept instead.",
        code="secret_refused",
    )


def _fit_limits(draft: Json) -> Json:
    """A marker can be longer than the value that it replaces."""
    if len(draft["content"].encode()) > MAX_CONTENT_BYTES:
        raise InputError(
            "With its secrets redacted, this is past the limit of 1 MiB. Split it.", code="limit_exceeded"
        )
    for name in draft.keys() & {"tags", *(member.name for member in OPTIONAL if member.kind == "labels")}:
        draft[name] = [each[:MAX_LABEL_CHARS] for each in draft[name]]
    return draft | {
        name: draft[name][:MAX_LABEL_CHARS] for name in draft.keys() & {"category", "project", "client"}
    }


def check_policy(given: str | None) -> str:
    """Return the policy for secrets: as given, else `MEMSEAL_SECRETS`, else `screen`."""
    policy = (given or os.environ.get("MEMSEAL_SECRETS", "")).strip().lower() or "screen"
    if policy not in POLICIES:
        name = "`secrets`" if given else "MEMSEAL_SECRETS"
        raise InputError(f"{name} is {quoted(policy)}. Use one of: {', '.join(POLICIES)}.")
    return policy


def to_session(given: str | None = None) -> str:
    """Return a client's id for a session, or a new one. Events hold it, so one that could be text is hashed."""
    if not (given := (given or "").strip()):
        return os.urandom(6).hex()
    return given if SESSION.fullmatch(given) else sha256(given.encode(errors="replace")).hexdigest()[:32]
