"""What a person must hear of after a sync: changes of membership, and teammates' changes to pinned memories.

They wait in the key directory until a person's own command shows them, since most rounds run in the background.
They name memories by id alone, so that a `forget` leaves no text there.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ledger.errors import MemsealError
from ledger.memory.store import Store
from ledger.proof.events import Event, read_event
from ledger.proof.text import quoted
from ledger.search import queries
from ledger.store.health import Log
from ledger.store.scan import scan
from ledger.store.snapshot import parse_verified
from ledger.sync.attachment import render_commands
from ledger.sync.state import Round
from ledger.system.files import write_atomically

_UNSEEN = "sync-changes.json"
_OPS = (b'"op":"unpin"', b'"op":"deprecate"', b'"op":"forget"', b'"op":"relate"')


def list_changes(store: Store) -> list[str]:
    """Return the changes that no person has been shown yet, oldest first."""
    with suppress(OSError, ValueError, TypeError):
        return [str(each) for each in json.loads((store.log.keys.folder / _UNSEEN).read_bytes())]
    return []


def keep_changes(store: Store, changes: list[str]) -> None:
    """Add changes to the unseen ones. The caller holds the sync lock."""
    if changes:
        unseen = [*list_changes(store), *render_commands(store, changes)]
        write_atomically(store.log.keys.folder / _UNSEEN, json.dumps(unseen).encode())


def take_changes(store: Store) -> list[str]:
    """Return the unseen changes, which the caller must show. The caller holds the sync lock."""
    changes = list_changes(store)
    (store.log.keys.folder / _UNSEEN).unlink(missing_ok=True)
    return changes


@contextmanager
def watching_pins(round: Round) -> Iterator[None]:
    """Report each change that the block imports from a teammate, to a memory that was pinned before."""
    store = round.store
    with store.index.read() as snapshot:
        states = queries.read_states(snapshot, queries.list_pinned(snapshot))
        positions = [pos for pos, state in states.items() if state.is_active]
        pinned = {record.leaf: str(record.data["id"]) for record in snapshot.verify(positions).values()}
        sizes = {log.origin: log.head.size for log in snapshot.held.values()}
    try:
        yield
    finally:
        if pinned and round.received:
            with suppress(MemsealError):  # it must not hide the block's own error
                round.changes += dict.fromkeys(_describe_pin_changes(store, pinned, sizes))


def _describe_pin_changes(
    store: Store, pinned: Mapping[bytes, str], sizes: Mapping[str, int]
) -> Iterator[str]:
    with store.index.read() as snapshot:
        logs, erased = [log for log in snapshot.logs.values() if not log.signer.own], snapshot.erased
    for log in logs:
        who = quoted(log.signer.name)
        for event in _read_events(store, log, sizes.get(log.origin, 0)):
            leaf, verb = event.targets[-1].leaf, _name_change(event)
            if verb and leaf in pinned and (event.op != "forget" or leaf in erased):
                yield f"{who} {verb} the pinned memory {pinned[leaf]}."


def _read_events(store: Store, log: Log, start: int) -> Iterator[Event]:
    for batch in scan(store.log, log, start):
        for slot in batch:
            if slot.leaf and slot.raw and any(op in slot.raw for op in _OPS):
                record = parse_verified(slot.pos, slot.leaf, slot.raw)
                if record and (event := read_event(record.data)) and event.targets:
                    yield event


def _name_change(event: Event) -> str | None:
    match event.op:
        case "unpin":
            return "unpinned"
        case "forget":
            return "forgot"
        case "deprecate":
            return "archived" if event.intent == "archive" else "deprecated"
        case "relate" if event.relation == "supersedes":
            return "superseded"
    return None
