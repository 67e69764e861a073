"""Sign the rosters that remove keys: at a person's word, and after a `leave`."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path

from ledger.errors import run
from ledger.memory.store import Store
from ledger.store.health import Log
from ledger.store.index.snapshot import Snapshot
from ledger.sync.membership.messages import digest, origin_of
from ledger.sync.membership.removals import weigh_fork
from ledger.sync.membership.roster import list_people
from ledger.sync.membership.signers import load_membership, save_membership
from ledger.sync.membership.state import Amendment, Invitation, Membership
from ledger.sync.state import Round


def find_limit(snapshot: Snapshot, key: str) -> str | None:
    """Return the last checkpoint of a key whose records this store holds, or None."""
    for problem in snapshot.problems:  # a limit that is too low would cut the log on every machine
        if problem.log == origin_of(key) and problem.kind in ("unsigned", "tree"):
            raise problem.error()
    log = snapshot.log_named(origin_of(key))
    return log.head.note if log else None


def list_earlier_keys(snapshot: Snapshot) -> dict[str, str | None]:
    """Return the user's retired keys, each with its limit. One that `trust remove --drop` hid stays hidden."""
    signers = snapshot.state.signers.values()
    return {s.key: find_limit(snapshot, s.key) for s in signers if s.own and s.limit and not s.dropped}


def sign(store: Store, amendment: Amendment, membership: Membership) -> Membership:
    return amendment.sign(store.log.keys.signing_key(origin_of(membership.key)))


def remove_keys(store: Store, keys: Collection[str], dropped: Collection[str] = ()) -> list[Path]:
    """Sign and save a roster without these keys, and close their people's codes. Return what a cut saved.

    No record of the `dropped` among them counts. Signed by the successor, the roster is the takeover.
    """
    membership = load_membership(store)
    amendment, people, names = Amendment(membership), list_people(membership.tip), set()
    with store.index.read() as snapshot:
        for key in keys:
            person = people.get(key, people[membership.key])  # an own key that never joined is in no roster
            amendment.remove(key, person, None if key in dropped else find_limit(snapshot, key))
            names.add(amendment.people[person].casefold())
    invitations: list[Invitation] = [
        {**each, "closed": each["closed"] or each["person"].casefold() in names}
        for each in membership.invitations
    ]
    after = sign(store, amendment, membership)._replace(invitations=invitations, removed_at=None)
    if after.rival and weigh_fork(after.chain, after.rival["chain"], after.key) == "mine":
        after = after._replace(rival=None)
    disowned = list(store.log.settings.get("disowned") or ())
    if dropped and after.tip["own"]:
        disowned += map(origin_of, keys)
    return save_membership(store, after, disowned=disowned)


def remove_leavers(round: Round) -> None:
    """As a team's admin, remove each member whose log ends in a `leave`."""
    membership = load_membership(round.store)
    if not membership.is_admin(round.store.log.keys.state()) or membership.tip["own"]:
        return
    with round.store.index.read() as snapshot:
        others = membership.tip["members"].keys() - {membership.key}
        leavers = [key for key in others if _has_left(snapshot, snapshot.log_named(origin_of(key)))]
    if leavers:
        round.report_cuts(remove_keys(round.store, leavers))
        round.changes += [f"{membership.name_of(key)} has left." for key in leavers]


def announce_leaving(store: Store) -> None:
    """Make a `leave` the log's last record, which is the only one that the admin looks at."""
    with store.index.write() as writer:
        if not _has_left(writer, writer.own):
            writer.append({"op": "leave"})


def _has_left(snapshot: Snapshot, log: Log | None) -> bool:
    last = snapshot.verify_one(log.end - 1) if log and log.head.size else None
    return bool(last and last.data["op"] == "leave")


def how_to_rejoin(*, own: bool) -> str:
    inviter = "another of your machines" if own else "the admin, under the same name"
    step = run("join", "CODE", "--own") if own else run("join", "CODE")
    return (
        f"This machine has a new key, so nothing is sent. Get a new code from {inviter}, then " + step + "."
    )


def log_rosters(store: Store) -> None:
    """Append the rosters that this store has signed to its log. They are for audit, and have no effect there."""
    membership = load_membership(store)
    if not membership.unlogged:
        return
    with store.index.write() as writer:
        assert writer.own
        events = (r.data for r in writer.latest(writer.own, '"op":"roster"') if r.data["op"] == "roster")
        logged = {digest(event["roster"]) for event in islice(events, len(membership.unlogged))}
        due = (membership.chain[seq] for seq in membership.unlogged)
        if drafts := [{"op": "roster", **each} for each in due if digest(each["roster"]) not in logged]:
            writer.append_all(drafts)
    save_membership(store, membership._replace(unlogged=[]))
