"""Start a space at a location, move it, and notice when it is gone. Each change is one write, made before any file."""

from ledger.errors import Command, InputError, Message, StorageError, run, sentences
from ledger.memory.store import Store
from ledger.proof.record import parse_record
from ledger.store.health import Log
from ledger.store.scan import scan
from ledger.store.settings import Settings
from ledger.sync.attachment import suggest_team, team_flag
from ledger.sync.membership import age
from ledger.sync.membership.messages import MembershipError, origin_of
from ledger.sync.membership.roster import list_people
from ledger.sync.membership.signers import list_earlier_keys, load_membership, save_membership
from ledger.sync.membership.state import Membership, found, new_id, read_membership
from ledger.sync.replication.trust import ME, machine_name
from ledger.sync.rosters import list_paths, read_branch
from ledger.sync.state import Round
from ledger.system.hints import run_elsewhere


def settings_for(location: str) -> Settings:
    """Return the settings under which the store syncs at a location that a person has just chosen."""
    return {"sync": location, "syncFilling": True}


def describe_unshared(store: Store) -> list[str]:
    """Warn of other people's memories, which sync does not pass on to the user's other machines."""
    with store.index.read() as snapshot:
        logs = [log for log in snapshot.logs.values() if not log.signer.own]
    if not (count := sum(_count_memories(store, log) for log in logs)):
        return []
    step = run("export", "--all", "--format", "jsonl", "-o", "FILE")
    return [
        f"Other people's memories ({count:,}) stay on this machine, since sync carries only yours. "
        "To copy them to another, " + step + " here, and import that file there."
    ]


def start_space(round: Round) -> None:
    """Found a space of the user's own machines at the round's location, unless the store has one."""
    store, location = round.store, round.cache.location
    membership = read_membership(state := store.log.keys.state())
    # A join that was never answered can be given up for a space of one's own, elsewhere.
    if membership and (membership.branch or state.settings.get("sync") == location):
        return
    age.require_available()
    if round.listing.holds_space:
        raise _refuse_taken(store, location)
    round.warnings += describe_unshared(store)
    with store.index.read() as snapshot:
        snapshot.require("reads", "writes")
        state = snapshot.state
        retired = {key: limit for key, limit in list_earlier_keys(snapshot).items() if limit}
    key = store.log.keys.signing_key(state.current or "")
    membership = found(key, new_id(), None, ME, machine_name(state), retired=retired)
    save_membership(store, membership, **settings_for(location))


def use_location(round: Round) -> None:
    """Check that the store's space is at the round's location, or may move there. Save a new location."""
    store, location = round.store, round.cache.location
    state, membership = store.log.keys.state(), load_membership(store)
    if location == state.settings.get("sync"):
        if "syncFilling" not in state.settings and not _has_space(round, membership):
            raise StorageError(_describe_lost(location, team_flag(store)), code="remote_failed")
        return
    if membership.branch and round.listing.rosters and not _has_roster(round, membership):
        raise _refuse_taken(store, location)
    save_membership(store, membership._replace(left=False), **settings_for(location))
    if membership.branch and len(membership.tip["members"]) > 1 and not _has_space(round, membership):
        round.warnings.append(
            f"{location} held nothing of this space, so this machine fills it. Each other machine must sync "
            "through the same place: if theirs is another, "
            + run_elsewhere("sync", location, *team_flag(store))
            + " there."
        )


def note_filled(round: Round) -> None:
    """Once the location has a roster or a log, never take it for a new one again."""
    is_filled = round.listing.rosters or any(round.listing.files.values())
    if is_filled and "syncFilling" in round.store.log.keys.state().settings:
        round.store.log.keys.change(lambda state: state.without("syncFilling"))


def _describe_lost(location: str, team: Command) -> Message:
    return (
        f"The sync location {location} is missing, or no longer holds this space, so nothing was exchanged. "
        "If it is only unmounted or still being copied, sync again once it is back. If it has moved, "
        + run("sync", "NEW_LOCATION", *team)
        + ". If it is lost, fill it again from this machine: "
        + run("sync", "--off", *team)
        + ", then "
        + run("sync", location, *team)
        + "."
    )


def _has_space(round: Round, membership: Membership) -> bool:
    """Return whether anything at the location belongs to the store's space."""
    if membership.joining:
        return round.listing.holds_space
    origins = map(origin_of, list_people(membership.tip))
    return any(map(round.listing.files.get, origins)) or _has_roster(round, membership)


def _has_roster(round: Round, membership: Membership) -> bool:
    for path in round.listing.rosters:
        try:
            return path in list_paths(membership.branch) or bool(read_branch(round, membership, path))
        except MembershipError:
            continue
    return False


def _refuse_taken(store: Store, location: str) -> InputError:
    message = (
        f"{location} holds an encrypted space that this store has not joined, so nothing was sent. Get a code "
        "from `memseal invite` on a machine that has, then "
        + run("join", "CODE")
        + ", with --own if it is yours."
    )
    return InputError(sentences(message, suggest_team(store, location)), code="not_allowed")


def _count_memories(store: Store, log: Log) -> int:
    """Return how many memories the log has."""
    slots = (slot for batch in scan(store.log, log) for slot in batch)
    return sum(1 for slot in slots if slot.raw and parse_record(slot.raw)["op"] == "remember")
