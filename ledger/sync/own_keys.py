"""What a round does for the logs that this store writes or wrote, which a restore or a clone may have overtaken.

The location's copy of the log    This store
extends the store's               catches up, and keeps its key
has diverged from it              takes a new key, and copies its own later records there. The old key stays a
                                  member, since a clone may go on writing with it
has both branches                 takes a new key, copies the other branch's records, and retires the old key

No key is retired while the location or another member may have more of its log than the store.
"""

from typing import Literal

from ledger.audit.recover import recover
from ledger.errors import run
from ledger.memory.store import Store
from ledger.store.health import verify_checkpoint
from ledger.store.state import State
from ledger.sync import branches, renewals
from ledger.sync.attachment import how_to_rejoin, removal_command
from ledger.sync.membership.messages import fingerprint_of, origin_of
from ledger.sync.membership.roster import find_admission, may_sign
from ledger.sync.membership.signers import discard_branch, find_limit, list_earlier_keys, load_membership
from ledger.sync.pull import take_in
from ledger.sync.replication.forks import save_fork_evidence
from ledger.sync.state import Round, count_held, name_some
from ledger.system.hints import run_elsewhere

Standing = Literal["level", "behind", "diverged"]
CAUGHT_UP = (
    "The sync location had later records of this machine's own key, so it was restored or cloned. "
    "It has caught up."
)


def catch_up(round: Round) -> Standing:
    """Take in the later records that the location has of the current log, and say how the two then compare."""
    store, origin = round.store, round.store.log.keys.state().current or ""
    intake = take_in(round, origin)
    if intake.status == "extended":
        round.changes.append(CAUGHT_UP)
    _follow_inviter(round)
    _drop_abandoned_branches(round)
    if intake.status == "diverged" or _is_forked(store, origin):
        return "diverged"
    unsent = (
        file for file in round.listing.files[origin] if file.size > round.cache.published.get(origin, 0)
    )
    if unread := intake.unread or [file.path for file in unsent if branches.is_of_unknown_epoch(round, file)]:
        round.problems.append(
            "Nothing is sent, since the sync location has later records of this machine's own key that cannot be "
            f"read yet: {name_some(unread)}. Try again once they are copied. To go on without them, "
            + run("recover")
            + "."
        )
        return "behind"
    return "level"


def _is_forked(store: Store, origin: str) -> bool:
    with store.index.read() as snapshot:
        return any(problem.kind == "forked" and problem.log == origin for problem in snapshot.problems)


def leave_fork(round: Round, origin: str) -> bool:
    """Go on under a new key. Return False if the other branch's file has gone meanwhile."""
    published = round.cache.published.get(origin, 0)
    if split := branches.find_split(round, origin):
        ours, theirs, shared, at_location = split
        save_fork_evidence(round.store, ours, theirs, shared)
        published = max(published, at_location)
    elif not _is_forked(round.store, origin):
        return False
    recover(round.store, progress=round.progress, published=published)
    round.cache.logs.append(round.store.log.keys.state().current or "")
    _read_again(round, origin)
    round.changes.append(
        "Another copy of this machine's key has written, so it was restored or cloned. It goes on under a new key, "
        "with the memories of both."
    )
    return True


def _follow_inviter(round: Round) -> None:
    """Follow an earlier key again if it has admitted this store, which is then a copy of the machine that uses it."""
    store, membership = round.store, load_membership(round.store)
    state, members = store.log.keys.state(), membership.tip["members"]
    if not (membership.is_member(state) and membership.key in members):
        return
    inviter = find_admission(membership.chain, membership.key)["signer"]
    origin = origin_of(inviter)
    if inviter in members and state.signers[origin].limit:
        _set_limit(store, origin, None, is_retiring=False)
        _read_again(round, origin)
        if take_in(round, origin).status == "diverged":
            round.report_cuts(discard_branch(store, origin))
            _read_again(round, origin)


def _drop_abandoned_branches(round: Round) -> None:
    """Fetch an earlier log again if an older data directory has brought back the branch that was given up."""
    state = round.store.log.keys.state()
    for origin in state.settings.get("abandonedLogs", ()):
        signer = state.signers.get(origin)
        if not signer or signer.limit or signer.dropped or signer.forked:
            continue
        with round.store.index.read() as snapshot:
            is_amiss = any(p.log == origin and p.kind in ("behind", "forked") for p in snapshot.problems)
        if is_amiss and (_is_forked(round.store, origin) or take_in(round, origin).status == "diverged"):
            round.report_cuts(discard_branch(round.store, origin))
            _read_again(round, origin)


def _read_again(round: Round, origin: str) -> None:
    """Forget what a log's files were found to hold. They were compared with a branch or a limit that is given up."""
    for file in round.listing.files[origin]:
        round.cache.seen.pop(file.path, None)


def replace_keys(round: Round) -> None:
    """Put the current key on the roster if it is new, and retire the earlier keys that are due."""
    store, membership = round.store, load_membership(round.store)
    state, members = store.log.keys.state(), membership.tip["members"]
    former = [
        key for key in members if origin_of(key) != state.current and store.log.keys.can_sign(origin_of(key))
    ]
    if membership.is_member(state):
        if not any(state.signers[origin_of(key)].forked for key in former):
            return
        # A limit that comes with a new key tells the members that no person removed the old one.
        recover(store, progress=round.progress)
        round.cache.logs.append(store.log.keys.state().current or "")
        former.append(membership.key)
    if membership.renewal and not may_sign(membership.tip, membership.key):
        renewals.send_request(round)
        return
    for key in former:
        if not _prepare_retirement(round, key):
            return

    state = store.log.keys.state()
    new = state.signers[state.current or ""].key
    is_forced = any(_had_to_leave(state, key, membership.key) for key in former)
    with store.index.read() as snapshot:
        earlier = list_earlier_keys(snapshot)
    if membership.key in former and may_sign(membership.tip, membership.key):
        renewals.sign_renewal(round, new, earlier)
    elif membership.key in former and is_forced:
        renewals.save_request(store, new, earlier)
        renewals.send_request(round)
    else:
        round.problems.append(how_to_rejoin(own=membership.tip["own"]))
        return
    if membership.key not in earlier:
        removal = removal_command(store, fingerprint_of(membership.key))
        may_remove = may_sign(membership.tip, membership.key)
        step = run(*removal) if may_remove else "have the admin " + run_elsewhere(*removal)
        kept = "The old key stays a member, so that nothing it wrote is cut off. If no machine uses it, "
        round.changes.append(kept + step + ".")


def _had_to_leave(state: State, key: str, member: str) -> bool:
    """Return whether the store needs a new key because of this one. A key that is only rotated may be stolen."""
    origin, signer = origin_of(key), state.signers[origin_of(key)]
    is_abandoned = state.lost or origin in state.settings.get("abandonedLogs", ())
    return is_abandoned and bool(key == member or signer.limit)


def _prepare_retirement(round: Round, key: str) -> bool:
    """Take in all that the location has of a key that is to be retired, and set its limit. Return False to wait.

    If others may hold more, the key gets no limit, and stays a member.
    """
    store, origin = round.store, origin_of(key)
    state = store.log.keys.state()
    signer, retiring = state.signers[origin], origin in state.settings.get("retiringLogs", ())
    if not (signer.limit or signer.dropped or signer.forked or retiring):
        return True
    limit = verify_checkpoint(signer.limit or "", key)
    if state.lost and limit and count_held(store, origin) < limit.size:
        round.problems.append(
            "Nothing is sent until this store has its old key's records back. If the sync location lacks them, "
            "sync another machine that has them, or else " + run("recover") + " to go on without them."
        )
        return False

    _set_limit(store, origin, None, is_retiring=True)
    intake = take_in(round, origin)
    has_branches = signer.forked or intake.status == "diverged"
    if has_branches and (copied := branches.copy_files(round, origin, round.listing.files[origin])):
        round.changes.append(f"Memories of the old key's other branch that were copied: {copied:,}.")
    is_short = intake.unread or count_held(store, origin) < round.cache.published.get(origin, 0)
    with store.index.read() as snapshot:
        head = find_limit(snapshot, key)
    _set_limit(store, origin, None if is_short and not has_branches else head, is_retiring=False)
    return True


def _set_limit(store: Store, origin: str, limit: str | None, *, is_retiring: bool) -> None:
    def update(state: State) -> State:
        retiring = set(state.settings.get("retiringLogs", ())) - {origin}
        signer = state.signers[origin]._replace(limit=limit, dropped=False)
        if is_retiring:
            retiring.add(origin)
        elif limit:
            signer = signer._replace(forked=False)
        else:
            state = state.with_settings(
                abandonedLogs=sorted({*state.settings.get("abandonedLogs", ()), origin})
            )
        return state.with_signer(origin, signer).with_settings(retiringLogs=sorted(retiring))

    store.log.keys.change(update)
