"""What the layers above save in a store's `state.json`. The modules that own them give the nested ones their types."""

from collections.abc import Mapping, Sequence
from typing import Any

from ledger.store.state import CoreSettings


class Settings(CoreSettings, total=False):
    semantic: Mapping[str, str]
    """The model for search by meaning."""
    semanticOff: bool
    """A person turned that search off, so `setup` does not turn it on."""
    projectsOff: Sequence[Mapping[str, str]]
    """The `name` and `checkout` of each project or folder in which agents have no memory."""
    stamps: Sequence[Mapping[str, Any]]
    """The timestamp authority and the witnesses."""
    sync: str
    """The sync location."""
    syncFilling: bool
    """The location may be missing or empty. This lasts until a round has seen a roster there."""
    plainAt: Sequence[str]
    """The locations that the store has left, and that may still hold plain files."""
    encrypt: Mapping[str, Any]
    """The `Membership` of the space that the store syncs with."""
    teams: Sequence[Mapping[str, Any]]
    """In a personal store, each `Team` that is attached."""
    attachedTo: str
    """In a team's store, the personal store's user."""
    shared: int
    """After a fork of the own log, how many records both branches have."""
    cutting: Mapping[str, Mapping[str, Any]]
    """The logs that are hidden until they are cut back, each with the signer that it then has."""
    localLogs: Sequence[str]
    """The logs that a person has trusted by hand. No roster takes that trust away."""
    adoptedLogs: Sequence[str]
    """The logs that this store wrote under a key directory that it no longer has."""
    retiringLogs: Sequence[str]
    """The retired logs whose limit is lifted while the rest of them is taken in."""
    disowned: Sequence[str]
    """The logs that `trust remove --drop` has removed, at a person's word on this machine."""
