"""`trust remove` in a store that syncs, and what a removal tells the person who asked for it."""

from collections.abc import Sequence
from typing import Literal

from ledger.errors import InputError, NotFoundError, run
from ledger.memory.store import Store
from ledger.store.state import Signer, State
from ledger.sync import unsent
from ledger.sync.attachment import how_to_rejoin, removal_command
from ledger.sync.joins import describe_wait
from ledger.sync.membership.codes import parse_fingerprint
from ledger.sync.membership.messages import fingerprint_of, origin_of
from ledger.sync.membership.removals import find_heirs
from ledger.sync.membership.roster import list_people
from ledger.sync.membership.signers import load_membership
from ledger.sync.membership.state import Membership, read_membership
from ledger.sync.removals import remove_keys
from ledger.sync.replication import trust
from ledger.sync.replication.trust import TrustReply, find_signers, list_signers
from ledger.sync.run import syncing
from ledger.sync.state import describe_cuts
from ledger.sync.teams.spaces import changing, publish, require_admin

_AFTER_REMOVAL = (
    "The removed keep what they have read, and can read what a member writes until that member syncs. "
    "Take away their access to the sync location too."
)


def remove_signer(store: Store, key_or_name: str, *, drop: bool, keep: Sequence[str]) -> TrustReply:
    """`trust remove`. A member or a key of one's own goes by a roster, and any other on this machine alone."""
    if keep and not drop:
        raise InputError("Without --drop, the machines that the key admitted stay anyway. Leave out --keep.")
    if drop and (reply := trust.drop_untrusted(store, key_or_name)):
        return reply
    state, warnings = store.log.keys.state(), list[str]()
    membership = read_membership(state)
    if not (membership and membership.branch):
        return trust.remove(store, key_or_name, drop=drop)
    key_or_name, keep = _tidy_fingerprint(key_or_name), [_tidy_fingerprint(each) for each in keep]
    # The location is read only for a name that is unknown here, and never before a drop.
    signers: list[Signer] = []
    try:
        signers = [state.signers[origin] for origin in find_signers(state, key_or_name)]
    except NotFoundError:
        if drop:
            raise
    if signers and not any(signer.own or trust.is_listed(state, signer.key) for signer in signers):
        return trust.remove(store, key_or_name, drop=drop)
    if drop:
        with syncing(store):
            keys = _drop(store, _find_removable(store, key_or_name), keep, warnings)
            publish(store, warnings)
        return _build_trust_reply(store, keys, "dropped", warnings)
    with changing(store, warnings, "pull") as membership:
        require_admin(store, membership)
        keys = _find_removable(store, key_or_name)
        is_changed = remove_members(store, keys, warnings)
    return _build_trust_reply(store, keys, "retired" if is_changed else "unchanged", warnings)


def remove_members(store: Store, keys: list[str], warnings: list[str]) -> bool:
    """Remove those of the keys that are not removed yet, and return whether there were any.

    The members that go back to them stay, since an old laptop has often admitted every other machine. But a
    thief may hold one, and only a person can tell. So name those.
    """
    before = load_membership(store)
    if due := [key for key in keys if key not in before.tip["removed"]]:
        warnings += [_AFTER_REMOVAL, *describe_cuts(remove_keys(store, due))]
    else:
        warnings += [f"{before.identify(key)} was removed already." for key in keys]
    after = load_membership(store)
    for heir, source in find_heirs(after.chain, keys, _list_own_keys(store, after)).items():
        step = run(*removal_command(store, fingerprint_of(heir)))
        warnings.append(
            f"{after.identify(heir)} is still a member, and reads and writes. It may have been brought in by "
            f"{after.identify(source)}, or took its place. If it may be in the wrong hands, " + step + "."
        )
    return bool(due)


def _list_own_keys(store: Store, membership: Membership) -> list[str]:
    """Return the keys that this machine has or had."""
    written = unsent.list_written(store)
    return [key for key in list_people(membership.tip) if origin_of(key) in written]


def _tidy_fingerprint(key_or_name: str) -> str:
    try:
        return parse_fingerprint(key_or_name)
    except InputError:
        return key_or_name


def _find_removable(store: Store, key_or_name: str) -> list[str]:
    state = store.log.keys.state()
    signers = [state.signers[origin] for origin in find_signers(state, key_or_name)]
    keys = [signer.key for signer in signers if signer.own or trust.is_listed(state, signer.key)]
    if load_membership(store).key in keys:
        raise InputError("That is this machine's earlier key. To retire it, " + run("sync") + ".")
    return keys


def _build_trust_reply(
    store: Store, keys: list[str], status: Literal["dropped", "retired", "unchanged"], warnings: list[str]
) -> TrustReply:
    entries = {entry["key"]: entry for entry in list_signers(store)["signers"]}
    signers = [entries[key] for key in keys]
    if status == "retired" and all(entry["state"] == "dropped" for entry in signers):
        status = "dropped"  # it had sent nothing
    return {"status": status, "signers": signers, "warnings": warnings}


def _drop(store: Store, keys: list[str], keep: Sequence[str], warnings: list[str]) -> list[str]:
    """Remove stolen keys and the machines that go back to them, by what this machine knows. Return them all.

    Nothing is read first, since whatever the location has that is new may be the thief's.
    """
    membership, state = load_membership(store), store.log.keys.state()
    if membership.joining:
        raise InputError("This machine has not joined yet. " + describe_wait(membership.joining))
    if not store.log.keys.can_sign(origin_of(membership.key)):
        raise InputError(how_to_rejoin(own=membership.tip["own"]), code="not_allowed")
    if not membership.tip["own"]:
        require_admin(store, membership)
    mine = _list_own_keys(store, membership)
    kept = {key for each in keep for key in _find_kept(state, each, mine)}
    if kept.intersection(keys):
        raise InputError("--keep names the key that is to be dropped. Leave it out, or choose another.")
    heirs = find_heirs(membership.chain, keys, mine) if membership.tip["own"] else {}
    going = [heir for heir in heirs if heir not in kept]
    due = [key for key in keys if key not in membership.tip["removed"]]
    retired = [key for key in keys if key not in due and not state.signers[origin_of(key)].dropped]
    if retired:
        cause = "That key is retired already, and its limit is final. "
        message = cause + "To take out what it wrote, " + run("forget", "ID") + "."
        if not (due or going):
            raise InputError(message)
        warnings.append(message)
    if not (due or going):
        warnings += [f"{membership.identify(key)} was removed already." for key in keys]
        return keys
    warnings += [_AFTER_REMOVAL, *describe_cuts(remove_keys(store, [*due, *going], dropped=keys))]
    for heir in going:
        warnings.append(
            f"{membership.identify(heir)} is removed too, since {membership.identify(heirs[heir])} admitted it, or "
            "had its place. What this machine has of it stays. If it is yours, " + run("invite") + "."
        )
    return [*keys, *going]


def _find_kept(state: State, key_or_name: str, mine: list[str]) -> list[str]:
    """Return the keys that `--keep` names. It may name this machine, which stays anyway."""
    current = state.signers[state.current or ""]
    if key_or_name in (current.machine, *map(fingerprint_of, mine)):
        return []
    return [state.signers[origin].key for origin in find_signers(state, key_or_name)]
