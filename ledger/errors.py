"""Errors and messages for users. Each names the cause and the next step, and holds any command or
argument as data, so that a front end can word it for its reader.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self

Code = Literal[
    "error", "internal",
    "invalid_input", "invalid_file", "limit_exceeded", "ambiguous_id", "read_only", "newer_version",
    "missing_extra", "not_confirmed", "not_allowed", "secret_refused", "project_off",
    "not_found", "no_store", "forgotten",
    "integrity", "record_altered", "store_damaged", "key_directory_damaged", "foreign_store", "store_lost",
    "rolled_back", "forked", "untrusted_signer", "bad_bundle",
    "storage", "locked", "disk_full", "remote_failed",
]  # fmt: skip

Command = tuple[str, ...]
"""The arguments of a `memseal` command that is meant for the store in question, without the store's flags."""


class _Argument(str):
    """The name of an argument of a tool or a method."""


class _ForProgram(str):
    """Advice that only a program can follow."""


class Message(str):
    """Text that may suggest commands and name arguments. As a plain string, it speaks to a program.

    Build one with `run`, `argument`, `for_program`, `+` and `sentences`. An f-string or `str.join` would flatten
    it into text.
    """

    parts: tuple[str | Command, ...]

    def __new__(cls, *parts: str | Command) -> Self:
        flat: list[str | Command] = []
        for part in parts:
            flat += part.parts if isinstance(part, Message) else [part]
        self = super().__new__(cls, _render(flat, lambda command: f"run `memseal {' '.join(command)}`", str))
        self.parts = tuple(flat)
        return self

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def render(self, step: Callable[[Command], str], text: Callable[[str], str] = str) -> str:
        """Return the message, with each command worded by `step` as a verb phrase, and the rest by `text`."""
        return _render(self.parts, step, text)

    def for_person(self, labels: Mapping[str, str]) -> "Message":
        """Return the message with each argument called by its label, and without the advice for programs."""
        done = Message()
        for part in self.parts:
            if isinstance(part, _Argument) and part in labels:
                done += _continue(done, labels[part])
            elif not isinstance(part, _ForProgram):
                done = Message(done, part)
        return done


def _render(
    parts: Iterable[str | Command], step: Callable[[Command], str], text: Callable[[str], str]
) -> str:
    done = ""
    for part in parts:
        if isinstance(part, _Argument):
            done += text(f"`{part}`")
        elif isinstance(part, str):
            done += text(part)
        else:
            done += _continue(done, step(part))
    return done


def _continue(before: str, phrase: str) -> str:
    """Return the phrase, with a capital if it starts a sentence."""
    starts_sentence = before.rstrip()[-1:] in ("", ".")
    return phrase[0].upper() + phrase[1:] if starts_sentence else phrase


def argument(name: str) -> Message:
    """Return the noun phrase that names this argument."""
    return Message(_Argument(name))


def for_program(advice: str) -> Message:
    """Return advice that a person at a form or a terminal is not shown."""
    return Message(_ForProgram(advice))


def run(*command: str) -> Message:
    """Return the verb phrase that suggests this command."""
    return Message(command)


def sentences(*texts: str | None) -> Message:
    """Join messages with spaces, and leave out the empty ones."""
    parts: list[str] = []
    for text in filter(None, texts):
        parts += [" ", text] if parts else [text]
    return Message(*parts)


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

    @property
    def argument(self) -> str | None:
        """The name of the argument that the error is about, if it is about one."""
        return next((str(part) for part in self.message.parts if isinstance(part, _Argument)), None)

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
