"""Errors and messages for users. Each names the cause and the next step, and holds any command as data."""

from collections.abc import Callable
from typing import Any, Literal, Self

Code = Literal[
    "error", "internal",
    "invalid_input", "invalid_file", "limit_exceeded", "ambiguous_id", "read_only", "newer_version",
    "missing_extra", "not_confirmed", "not_allowed", "secret_refused",
    "not_found", "no_store", "forgotten",
    "integrity", "record_altered", "store_damaged", "key_directory_damaged", "foreign_store", "store_lost",
    "rolled_back", "forked", "untrusted_signer", "bad_bundle",
    "storage", "locked", "disk_full", "remote_failed",
]  # fmt: skip

Command = tuple[str, ...]
"""The arguments of a `memseal` command that is meant for the store in question, without the store's flags."""


class Message(str):
    """Text that suggests commands, which a front end words for its reader. As a plain string, it says to run them.

    Build one with `run`, `+` and `sentences`. An f-string or `str.join` would flatten its commands into text.
    """

    parts: tuple[str | Command, ...]

    def __new__(cls, *parts: str | Command) -> Self:
        flat = tuple(each for part in parts for each in (part.parts if isinstance(part, Message) else [part]))
        self = super().__new__(cls, _render(flat, lambda command: f"run `memseal {' '.join(command)}`", str))
        self.parts = flat
        return self

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def render(self, step: Callable[[Command], str], text: Callable[[str], str] = str) -> str:
        """Return the message, with each command worded by `step` as a verb phrase."""
        return _render(self.parts, step, text)


def _render(
    parts: tuple[str | Command, ...], step: Callable[[Command], str], text: Callable[[str], str]
) -> str:
    done = ""
    for part in parts:
        piece = text(part) if isinstance(part, str) else step(part)
        starts_sentence = not isinstance(part, str) and done.rstrip()[-1:] in ("", ".")
        done += piece[0].upper() + piece[1:] if starts_sentence else piece
    return done


def run(*command: str) -> Message:
    """Return the verb phrase that suggests this command."""
    return Message(command)


def sentences(*texts: str | None) -> Message:
    """Join messages with spaces, and leave out the empty ones."""
    return Message(*[part for text in texts if text for part in (" ", text)][1:])


AUDIT = run("audit") + "."
REPAIR = run("repair") + "."


class MemsealError(Exception):
    """The base of every error that memseal raises on purpose. Test `code`, since messages may be reworded."""

    exit_code = 2
    code: Code = "error"

    def __init__(self, *args: object, code: Code | None = None) -> None:
        super().__init__(*args)
        self.code = code or self.code

    @property
    def message(self) -> Message:
        return self.args[0] if self.args and isinstance(self.args[0], Message) else Message(str(self))

    @property
    def command(self) -> list[str] | None:
        """The first command that the message suggests. It needs the flags that choose this store, if any."""
        return next((["memseal", *part] for part in self.message.parts if not isinstance(part, str)), None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exception.__new__, (type(self), *self.args), {"args": self.args, **vars(self)}


class InputError(MemsealError):
    """An argument or a file that cannot be used as given."""

    code: Code = "invalid_input"


class NotFoundError(InputError):
    """No such memory, signer or store."""

    code: Code = "not_found"


class IntegrityError(MemsealError):
    """Something failed verification, or comes from a signer who is not trusted."""

    exit_code = 1
    code: Code = "integrity"


class StorageError(MemsealError):
    """A disk, a directory or a sync remote failed."""

    code: Code = "storage"
