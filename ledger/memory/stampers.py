"""The services that a person has named, and what each last answered. Both are in the key directory."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ledger.memory.store import Store
from ledger.proof.cosignature import UnsupportedKeyError, WitnessKey
from ledger.proof.note import from_base64
from ledger.proof.verifier.services import Services
from ledger.store.state import State
from ledger.system.files import write_atomically

_OUTCOMES = "stamps.json"


class Service(NamedTuple):
    url: str
    key: str | None = None
    """A witness's. None for the timestamp authority."""
    certificates: Sequence[str] = ()
    """The authority's, as base64 of DER."""

    @property
    def id(self) -> str:
        return self.key or self.url

    @property
    def title(self) -> str:
        return (
            f"The witness {self.key.partition('+')[0]}" if self.key else f"The timestamp authority {self.url}"
        )


class Outcome(NamedTuple):
    """How one service has answered for one log."""

    log: str
    asked: int = 0
    """When it was last asked, by this machine's clock."""
    size: int = 0
    time: int | None = None
    """With `size`, of its last stamp."""
    failure: str | None = None
    refusal: str | None = None
    """Why a witness holds the log to be rewritten. Only its next cosignature clears this."""
    others: Mapping[str, int] = {}
    """The size at which it last stamped each other log."""


def list_services(state: State) -> list[Service]:
    return [Service(**each) for each in state.settings.get("stamps", ())]


def with_services(state: State, services: Sequence[Service]) -> State:
    return state.with_settings(stamps=[service._asdict() for service in services])


def to_trusted(services: Sequence[Service]) -> Services:
    """Return the services whose stamps can be checked here. Asking one of the others for a stamp says why not."""
    witnesses = []
    for key in (WitnessKey.parse(service.key) for service in services if service.key):
        with suppress(UnsupportedKeyError):
            key.load_verifier()
            witnesses.append(key)
    certificates = (from_base64(each) or b"" for service in services for each in service.certificates)
    return Services(tuple(witnesses), tuple(certificates))


def read_outcomes(store: Store) -> dict[Service, Outcome]:
    """Return each service with its outcome for the log that the store now writes. A damaged file counts as empty."""
    state, saved = store.log.keys.state(), {}
    with suppress(OSError, ValueError, TypeError, AttributeError):
        members = json.loads((store.log.keys.folder / _OUTCOMES).read_bytes())
        saved = {id: Outcome(**each) for id, each in members.items() if each.get("log") == state.current}
    services = (each._replace(certificates=tuple(each.certificates)) for each in list_services(state))
    return {service: saved.get(service.id, Outcome(state.current or "")) for service in services}


def save_outcomes(store: Store, outcomes: Mapping[Service, Outcome]) -> None:
    members = {service.id: outcome._asdict() for service, outcome in outcomes.items()}
    with store.log.translate_errors():
        write_atomically(store.log.keys.folder / _OUTCOMES, json.dumps(members).encode())
