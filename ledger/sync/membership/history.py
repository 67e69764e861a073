"""What a store's logs say of its membership. It grants no trust, and only words advice."""

from collections.abc import Iterator

from ledger.memory.store import Store
from ledger.proof.record import Json, parse_record
from ledger.store.health import Log
from ledger.store.scan import scan
from ledger.sync.membership.roster import Roster, is_signed_roster, list_people


def _read_op(store: Store, log: Log, op: str, start: int = 0) -> Iterator[Json]:
    needle = f'"op":"{op}"'.encode()
    found = (slot.raw for batch in scan(store.log, log, start) for slot in batch if slot.raw)
    return (record for raw in found if needle in raw and (record := parse_record(raw))["op"] == op)


def count_memories(store: Store, log: Log, start: int = 0) -> int:
    """Return how many memories the log has from this index on."""
    return sum(1 for _ in _read_op(store, log, "remember", start))


def list_logged_rosters(store: Store) -> list[Roster]:
    """Return the rosters in the store's logs that list a key of the user's. They outlast the key directory."""
    with store.index.read() as snapshot:
        logs, mine = list(snapshot.logs.values()), {s.key for s in snapshot.state.signers.values() if s.own}
    events = (event for log in logs for event in _read_op(store, log, "roster"))
    signed = filter(is_signed_roster, ({name: e.get(name) for name in ("roster", "note")} for e in events))
    rosters: list[Roster] = [each["roster"] for each in signed if each["roster"]]
    return [roster for roster in rosters if mine & list_people(roster).keys()]
