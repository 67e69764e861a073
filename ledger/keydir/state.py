"""What the key directory says of one store: whose logs it takes, which is its own, and what it erased."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from ledger.errors import InputError

VERSION = 1


@dataclass(frozen=True)
class Signer:
    key: str
    name: str
    own: bool = False
    """One of my keys, on this machine or another."""
    limit: str | None = None
    """Set for a retired key: the last checkpoint that is believed."""
    dropped: bool = False
    """Its records are kept, but out of view."""
    forked: bool = False
    """It signed two checkpoints that cannot both be true. For the own log: this machine was cloned."""

    def is_same_person(self, other: "Signer") -> bool:
        return self.own == other.own and (self.own or self.name == other.name)


@dataclass(frozen=True)
class State:
    current: str | None = None
    """The origin of the log that this store writes."""
    signers: Mapping[str, Signer] = field(default_factory=dict)
    """By origin. The store's own keys are among them."""
    lost: bool = False
    """A store at this path vanished, and nobody has run `recover` since."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    pending: "State | None" = None
    """The state that takes over if the first commit of its log turns out to have happened."""

    def with_signer(self, origin: str, signer: Signer) -> "State":
        return replace(self, signers={**self.signers, origin: signer})

    def with_setting(self, name: str, value: Any) -> "State":
        """None removes the setting."""
        settings = {**self.settings, name: value}
        return replace(self, settings={key: each for key, each in settings.items() if each is not None})

    def encode(self) -> bytes:
        return json.dumps({"version": VERSION, **asdict(self)}, indent=1).encode()

    @staticmethod
    def decode(content: bytes) -> "State":
        members = json.loads(content)
        if members.pop("version") > VERSION:
            raise InputError(
                "This key directory was written by a newer memseal. Upgrade memseal to use it.",
                code="newer_version",
            )
        return _state(members)


def _state(members: dict[str, Any]) -> State:
    signers = {origin: Signer(**signer) for origin, signer in members.pop("signers").items()}
    pending = members.pop("pending")
    return State(**members, signers=signers, pending=pending and _state(pending))


class Erasure(NamedTuple):
    log: str
    position: int
    fingerprint: str
    """Of the memory's text, so that a file which holds it is not imported again; `-` if it was unreadable."""


def fingerprint(content_hash: str) -> str:
    return hashlib.sha256(b"memseal erased text\n" + content_hash.encode()).hexdigest()


class TrustedState(NamedTuple):
    """One reading of the key directory. It is taken before the snapshot that it judges."""

    state: State
    anchors: Mapping[str, str]
    """The signed note of each anchored log, by origin."""
    erased: Mapping[bytes, Erasure]
    """By leaf hash."""


NOTHING_TRUSTED = TrustedState(State(), {}, {})
