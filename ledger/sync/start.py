"""Give a store a new sync location, and start or end encryption. Each change is one write, made before any file."""

from ledger.errors import InputError, run
from ledger.index.store import Store
from ledger.keydir.state import ENCRYPT, State
from ledger.keydir.teams import ATTACHED_TO
from ledger.membership import age
from ledger.membership.history import count_memories, list_logged_rosters
from ledger.membership.messages import MembershipError
from ledger.membership.roster import list_people
from ledger.membership.signers import save_membership
from ledger.membership.state import Membership, found, new_id, read_membership
from ledger.replication.trust import ME, machine_name
from ledger.sync.attachment import LOCATION
from ledger.sync.changes import list_earlier_keys
from ledger.sync.leftovers import OUT_OF_REACH
from ledger.sync.rosters import list_paths, read_branch
from ledger.sync.round import pull
from ledger.sync.state import Round

_ENCRYPTED_AT = "encryptedAt"
"""The setting that lists the locations at which this store has synced encrypted."""


def settings_for(state: State, location: str) -> dict[str, object]:
    """Return the settings under which the store syncs encrypted at this location."""
    return {LOCATION: location, _ENCRYPTED_AT: sorted({*state.settings.get(_ENCRYPTED_AT, ()), location})}


def holds_encrypted_space(round: Round) -> bool:
    files = (
        file for files in (*round.listing.files.values(), *round.listing.copies.values()) for file in files
    )
    return bool(round.listing.rosters) or any(file.is_encrypted for file in files)


def refuse_other_people(store: Store, space: str | None = None) -> None:
    """Refuse a store that trusts someone else. Without its key directory, the machines of its `space` look so."""
    others = {s.key for s in store.keys.state().signers.values() if not (s.own or s.limit or s.dropped)}
    for roster in list_logged_rosters(store) if others and space else ():
        if roster["space"] == space:
            others -= list_people(roster).keys()
    if others:
        raise InputError(
            "This store trusts other people, and encryption would pair only your own machines. To share with "
            "them, " + run("team", "create", "NAME", "LOCATION") + ". To retire their keys here, first "
            + run("trust", "list") + ".",
            code="not_allowed",
        )  # fmt: skip


def describe_unshared(store: Store) -> list[str]:
    """Warn of other people's memories, which encrypted sync does not pass on to the user's other machines."""
    with store.read() as snapshot:
        logs = [log for log in snapshot.logs.values() if log.signer.limit and not log.signer.own]
    if not (count := sum(count_memories(store, log) for log in logs)):
        return []
    step = run("export", "--all", "--format", "jsonl", "-o", "FILE")
    return [
        f"Other people's memories ({count:,}) stay on this machine, since encrypted sync carries only yours. "
        "To copy them to another, " + step + " here, and import that file there."
    ]


def use_location(round: Round) -> None:
    """Check that the store may sync at the round's location as it does now, and save that location."""
    store, location = round.store, round.cache.location
    state = store.keys.state()
    membership, is_new = read_membership(state), location != state.settings.get(LOCATION)
    if membership is None:
        _refuse_plain(round, state)
        if is_new:
            store.keys.change(lambda state: state.with_setting(LOCATION, location))
    elif is_new:
        if membership.branch and round.listing.rosters and not _is_same_space(round, membership):
            raise _taken(location)
        save_membership(store, membership._replace(left=False), **settings_for(state, location))


def start_encrypting(round: Round) -> None:
    """Import the plain files one last time, and found a space of the user's own machines."""
    store, location = round.store, round.cache.location
    age.require_available()
    if holds_encrypted_space(round):
        raise _taken(location)
    refuse_other_people(store)
    if any(round.listing.files.values()):
        round.warnings.append(OUT_OF_REACH)
    pull(round)
    round.warnings += describe_unshared(store)
    with store.read() as snapshot:
        snapshot.require("reads", "writes")
        state, retired = (
            snapshot.state,
            {key: limit for key, limit in list_earlier_keys(snapshot).items() if limit},
        )
    key = store.keys.signing_key(state.current or "")
    membership = found(key, new_id(), None, ME, machine_name(state), retired=retired)
    save_membership(store, membership, **settings_for(state, location))


def stop_encrypting(round: Round) -> None:
    store, location = round.store, round.cache.location
    if ATTACHED_TO in store.keys.state().settings:
        raise InputError("A team's space is always encrypted. Leave out --plain.", code="not_allowed")
    _refuse_plain(round, store.keys.state())
    store.keys.change(lambda state: state.with_setting(ENCRYPT, None).with_setting(LOCATION, location))


def _refuse_plain(round: Round, state: State) -> None:
    if (location := round.cache.location) in state.settings.get(_ENCRYPTED_AT, ()):
        raise InputError(
            f"This store has synced encrypted at {location}, so it never writes plain text there. Choose another "
            "location.",
            code="not_allowed",
        )
    if holds_encrypted_space(round):
        raise _taken(location)


def _is_same_space(round: Round, membership: Membership) -> bool:
    for path in round.listing.rosters:
        try:
            return path in list_paths(membership.branch) or bool(read_branch(round, membership, path))
        except MembershipError:
            continue
    return False


def _taken(location: str) -> InputError:
    return InputError(
        f"{location} holds an encrypted space that this store has not joined, so nothing was sent. Get a code "
        "from `memseal invite` on a machine that has, then "
        + run("join", "CODE")
        + ", with --own if it is yours.",
        code="not_allowed",
    )
