"""The trusted state of one store: which signers it trusts, which log is its own, and what it erased."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack, cast

from ledger.errors import InputError

if TYPE_CHECKING:
    from ledger.store.settings import Settings

VERSION = 3


class Importing(TypedDict, total=False):
    at: str
    """The `source.at` of the copies that are being appended to the own log."""
    logs: Mapping[str, int]
    """The other logs that are being extended, each with its size before."""


class CoreSettings(TypedDict, total=False):
    """The settings that the trusted core reads. It saves the others, in `settings.py`, and never looks at them."""

    importing: Importing
    """A large import, until it is whole."""
    lostLogs: Sequence[str]
    """The logs that were lost since the last `recover`, oldest first."""
    abandonedLogs: Sequence[str]
    """The logs that this store had to stop writing, after a restore or a cloning."""


class Signer(NamedTuple):
    """A key whose log this store accepts."""

    key: str
    name: str
    own: bool = False
    """One of the user's own keys, on this machine or another."""
    limit: str | None = None
    """Set for a retired key: the last checkpoint that is trusted."""
    dropped: bool = False
    """Its records are stored, but hidden."""
    forked: bool = False
    """It signed two inconsistent checkpoints. For this store's log, that means the machine was cloned."""
    machine: str = ""
    """The name of the machine that holds the key, if that is known."""
    admin: bool = False
    """It may erase what others wrote. This and the names are for the layers above."""

    @property
    def person(self) -> str:
        """Whose key it is, as its own user would say. In a team, `name` is what the others call them."""
        return "me" if self.own else self.name

    def is_same_person(self, other: "Signer") -> bool:
        return self.own == other.own and (self.own or self.name == other.name)


class State(NamedTuple):
    current: str | None = None
    """The origin of the log that this store writes."""
    signers: Mapping[str, Signer] = {}
    """By origin. The store's own keys are among them."""
    lost: bool = False
    """A store at this path vanished, and nobody has run `recover` since."""
    settings: "Settings" = {}  # noqa: RUF012, since it is replaced and never changed
    pending: "State | None" = None
    """The state that takes effect once the first commit of its log is known to have happened."""
    version: int = VERSION
    """As it was read. Saving a state always raises it, which stops every older release."""

    def with_signer(self, origin: str, signer: Signer) -> "State":
        return self._replace(signers={**self.signers, origin: signer})

    def with_settings(self, **changes: "Unpack[Settings]") -> "State":
        """Return a copy with these settings changed. An empty value removes one."""
        merged = {
            name: value for name, value in (self.settings | changes).items() if value not in ("", [], {})
        }
        return self._replace(settings=cast("Settings", merged))

    def without(self, *names: str) -> "State":
        kept = {name: value for name, value in self.settings.items() if name not in names}
        return self._replace(settings=cast("Settings", kept))

    def encode(self) -> bytes:
        return json.dumps(_to_json(self) | {"version": VERSION}, indent=1).encode()

    @staticmethod
    def decode(content: bytes) -> "State":
        members = json.loads(content)
        if members["version"] > VERSION:
            raise InputError(
                "This key directory was written by a newer memseal. Upgrade memseal to use it.",
                code="newer_version",
            )
        return _parse_state(members)


def _to_json(state: State) -> dict[str, Any]:
    signers = {origin: signer._asdict() for origin, signer in state.signers.items()}
    return state._asdict() | {"signers": signers, "pending": state.pending and _to_json(state.pending)}


def _parse_state(members: dict[str, Any]) -> State:
    signers = {origin: Signer(**signer) for origin, signer in members.pop("signers").items()}
    pending = members.pop("pending")
    return State(**members, signers=signers, pending=pending and _parse_state(pending))


class Erasure(NamedTuple):
    log: str
    position: int
    fingerprint: str
    """A hash of the memory's text, so that it is not imported again; `-` if the text was unreadable."""


class Erased(dict[bytes, Erasure]):
    """The erased leaves, by hash. It is replaced, never changed."""

    @cached_property
    def digest(self) -> str:
        return f"{len(self)} {hashlib.sha256(b''.join(self)).hexdigest()[:16]}"


def fingerprint(content_hash: str) -> str:
    return hashlib.sha256(b"memseal erased text\n" + content_hash.encode()).hexdigest()


class TrustedState(NamedTuple):
    """The key directory's content at one moment. It is read before the snapshot that is verified against it."""

    state: State
    anchors: Mapping[str, str]
    """The signed note of each anchored log, by origin."""
    erased: Erased


NOTHING_TRUSTED = TrustedState(State(), {}, Erased())
