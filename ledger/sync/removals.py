"""Remove keys, tell their machines so, and keep a removed key's rosters from stopping the machines that remain.

A removed machine cannot read the roster that removed it, so the admin leaves it a notice.
"""

from collections.abc import Collection
from pathlib import Path

from ledger.errors import run, sentences
from ledger.memory.store import Store
from ledger.store.health import Log
from ledger.store.snapshot import LogSnapshot
from ledger.sync import unsent
from ledger.sync.attachment import team_flag
from ledger.sync.membership import age
from ledger.sync.membership.messages import MembershipError, digest, fingerprint_of, origin_of, require
from ledger.sync.membership.removals import has_removal, list_notices, parse_notice, weigh_fork
from ledger.sync.membership.roster import Chain, Roster, count_shared, list_people, was_replaced
from ledger.sync.membership.signers import find_limit, load_membership, save_membership, sign_amendment
from ledger.sync.membership.state import Amendment, Branch, Invitation, Membership
from ledger.sync.remotes.names import NOTICES, roster_path
from ledger.sync.state import Round
from ledger.system.hints import run_elsewhere

_MAX_NOTICE_BYTES = 32 << 20


def _path_of(key: str) -> str:
    return f"{NOTICES}/{fingerprint_of(key)}.age"


def publish_notices(round: Round, membership: Membership) -> None:
    """As the admin, write each former member's notice, unless it is there as this machine left it."""
    if membership.tip["admin"] != membership.key:
        return
    files = round.listing.notices
    for key, (recipient, chain) in list_notices(membership.chain).items():
        path = _path_of(key)
        if not round.is_in_place(files, path):
            round.put(files, path, chain, [recipient])


def follow_notice(round: Round) -> bool:
    """Return whether this machine was removed. If so, hold the round, and keep what the team did not get."""
    store, membership = round.store, load_membership(round.store)
    roster, chain = _read_notice(round, membership)
    if roster != membership.removed_at:
        save_membership(store, membership := membership._replace(removed_at=roster))
    if roster is None:
        if membership.leaving:
            unsent.erase_forgotten(store)
        return False
    round.held = True
    if membership.leaving:
        round.changes += unsent.keep_on_leaving(store, membership, is_final=True)
        save_membership(store, membership._replace(left=True), sync="")
        return True
    if chain and not roster["own"]:
        round.changes += unsent.keep_past_limits(store, unsent.find_removals(store, chain))
    if was_replaced(chain or membership.chain, membership.key):
        round.problems.append(_describe_replacement(roster))
    else:
        round.problems.append(_describe_removal(round, membership, roster))
    return True


def _read_notice(round: Round, membership: Membership) -> tuple[Roster | None, Chain]:
    """Return the roster that removed this machine, unless the chain that it has accepted says otherwise.

    It comes with its chain, if the notice can be read now.
    """
    known, path = membership.removed_at, _path_of(membership.key)
    try:
        require(path in round.listing.notices, "there is none")
        content = age.decrypt(round.place.peek(path, _MAX_NOTICE_BYTES), membership.identity)
        chain = parse_notice(content, membership.chain, membership.key)
    except (MembershipError, OSError):
        is_current = known and known["seq"] > membership.tip["seq"]
        return known if is_current else None, []
    shared = count_shared(chain, membership.chain)
    if shared == len(membership.chain):
        return chain[-1]["roster"], chain
    winner = weigh_fork(membership.chain, chain, membership.key) if shared > membership.pin else None
    if winner == "mine":  # the notice names files of that branch, which this machine cannot read
        for seq in range(shared, len(chain)):
            if round.listing.rosters.pop(name := roster_path(seq, digest(chain[seq]["roster"])), None):
                round.remove(name)
    return (chain[-1]["roster"], chain) if winner == "theirs" else (None, [])


def _describe_replacement(roster: Roster) -> str:
    cause = (
        "Nothing is exchanged, since a later copy of this machine has replaced its key. Nothing that it has "
        "written is lost. To come back, get a new code from "
    )
    if not roster["own"]:
        return cause + "the admin, under the same name, and " + run("join", "CODE") + "."
    step = run_elsewhere("trust", "remove", fingerprint_of(roster["signer"]), "--drop")
    return (
        cause + "another of your machines, and " + run("join", "CODE", "--own") + ". If you have no other, "
        "restore a later backup of the key directory. If that copy is a thief's, " + step + " on another."
    )


def _describe_removal(round: Round, membership: Membership, roster: Roster) -> str:
    signer = roster["signer"]
    who = membership.identify(signer) if signer in list_people(membership.tip) else fingerprint_of(signer)
    cause = f"Nothing is exchanged, since this machine was removed by {who}. "
    if flag := team_flag(round.store):
        step = run("team", "leave", flag[1])
        lost = unsent.describe_lost_erasures(round.store, unsent.find_limits(round.store, roster))
        return sentences(
            cause + "New memories stay personal. Ask the admin for a new code, or " + step + ".", *lost
        )
    cause += (
        "To come back, get a code from another of your machines, and " + run("join", "CODE", "--own") + "."
    )
    if signer in membership.tip["members"]:
        cause += " If a thief did this, " + run("trust", "remove", fingerprint_of(signer), "--drop") + "."
    return cause


def is_of_another_branch(membership: Membership, fault: MembershipError) -> bool:
    """Return whether a roster file that cannot be read is no reason to wait.

    A removed machine of one's own can write such a file for as long as it reaches the location. Had a member
    removed this machine, there would be a notice, which is written before the roster.
    """
    return isinstance(fault, age.OthersFileError) and membership.tip["own"] and has_removal(membership.chain)


def settle_fork(round: Round, membership: Membership, other: Branch, path: str) -> None:
    """Keep the branch that a removal leaves standing, or else halt until a person chooses."""
    winner = weigh_fork(membership.chain, other["chain"], membership.key)
    if winner is None:
        save_membership(round.store, membership._replace(rival=other))
    elif winner == "mine":
        round.remove(path)
        del round.listing.rosters[path]
        round.changes.append("A list of members that a removed machine had signed was ignored and deleted.")
    else:
        shared = count_shared(membership.chain, other["chain"])
        unlogged = [seq for seq in membership.unlogged if seq < shared]
        round.report_cuts(save_membership(round.store, membership._replace(branch=other, unlogged=unlogged)))
        round.changes.append(
            "Another of your machines has removed one that changed the list of members. Those changes are undone."
        )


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
    after = sign_amendment(store, amendment, membership)._replace(invitations=invitations, removed_at=None)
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
    with round.store.log.read() as snapshot:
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


def _has_left(snapshot: LogSnapshot, log: Log | None) -> bool:
    last = snapshot.verify_one(log.end - 1) if log and log.head.size else None
    return bool(last and last.data["op"] == "leave")
