"""Tell a removed machine so, and keep a removed key's rosters from stopping the machines that remain."""

import io

from ledger.errors import run
from ledger.proof.record import canonical
from ledger.sync import unsent
from ledger.sync.attachment import team_flag
from ledger.sync.membership import age
from ledger.sync.membership.messages import MembershipError, digest, fingerprint_of, require
from ledger.sync.membership.removals import has_removal, list_notices, parse_notice, weigh_fork
from ledger.sync.membership.roster import Chain, Roster, count_shared, list_people, was_replaced
from ledger.sync.membership.signers import load_membership, save_membership
from ledger.sync.membership.state import Branch, Membership
from ledger.sync.remotes.names import NOTICES, roster_path
from ledger.sync.state import FileInfo, Round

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
        if path not in files or round.cache.seen.get(path) != FileInfo(files[path]):
            files[path] = round.place.write(path, io.BytesIO(age.encrypt(canonical(chain), [recipient])))
            round.cache.seen[path] = FileInfo(files[path])
            round.files_written += 1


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
        return (known if known and known["seq"] > membership.tip["seq"] else None), []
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
    step = run("trust", "remove", fingerprint_of(roster["signer"]), "--drop")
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
        return cause + "New memories stay personal. Ask the admin for a new code, or " + step + "."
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
