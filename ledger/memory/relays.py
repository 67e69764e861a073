"""Keep a stolen key's erasures from reaching, through a third machine, the one on which it was dropped.

A machine signs again each `forget` that it applies, and says in `relays` whose it was. Its erasure is final, so
the dropping machine follows it too, but first writes the memory anew.
"""

from collections.abc import Iterable

from ledger.proof.record import Json
from ledger.store.index.snapshot import Snapshot


def describe_relay(snapshot: Snapshot, forgets: Iterable[int]) -> Json | None:
    """Return the `relays` member for an erasure that follows the events at these positions."""
    dropped = sorted(origin for origin, signer in snapshot.state.signers.items() if signer.dropped)
    for event in snapshot.verify(forgets).values():
        return _read_relay(event.data) or {"log": event.data["log"], "dropped": dropped}
    return None


def is_disowned(snapshot: Snapshot, forgets: Iterable[int]) -> bool:
    """Return whether each of these events only passes on the erasure of a key that was dropped here."""
    disowned, signers = snapshot.state.settings.get("disowned", ()), snapshot.state.signers
    stolen = {origin for origin in disowned if signers[origin].dropped}
    relays = [_read_relay(event.data) for event in snapshot.verify(forgets).values()] if disowned else []
    for relay in relays:
        if relay is None:
            return False
        # An unknown key is one that the thief admitted, unless the relaying machine had already seen the drop.
        is_thiefs = relay["log"] not in signers and not stolen.issubset(relay["dropped"])
        if not (relay["log"] in disowned or is_thiefs):
            return False
    return bool(relays)


def _read_relay(event: Json) -> Json | None:
    match event.get("relays"):
        case {"log": str(log), "dropped": list(dropped)} if all(type(each) is str for each in dropped):
            return {"log": log, "dropped": dropped}
    return None
