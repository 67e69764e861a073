"""Read and publish a space's roster files, and settle a fork between two chains."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ledger.errors import InputError, run
from ledger.memory.store import Store
from ledger.proof.text import quoted, unquote
from ledger.sync import removals
from ledger.sync.attachment import team_flag
from ledger.sync.membership import age
from ledger.sync.membership.messages import MembershipError, digest, require
from ledger.sync.membership.roster import count_shared, list_people, list_steps
from ledger.sync.membership.signers import load_membership, save_membership
from ledger.sync.membership.state import Branch, Membership, describe_key, parse_branch
from ledger.sync.remotes.names import roster_path, seq_of
from ledger.sync.state import FileInfo, Round

MAX_ROSTER_BYTES = 32 << 20
_HASH_DIGITS = 16


def hash_of(branch: Branch) -> str:
    return digest(branch["chain"][-1]["roster"])


def list_paths(branch: Branch | None) -> list[str]:
    """Return the name that each roster's file has or had, oldest first."""
    chain = branch["chain"] if branch else []
    return [roster_path(seq, digest(signed["roster"])) for seq, signed in enumerate(chain)]


def read_small_file(round: Round, path: str, identity: str, limit: int) -> bytes:
    """Return what a file that was encrypted for this machine holds, or raise MembershipError."""
    try:
        return age.decrypt(round.place.peek(path, limit), identity)
    except OSError as error:
        raise MembershipError(f"it cannot be read ({error.strerror or 'it is gone'})") from None


def read_branch(round: Round, membership: Membership, path: str) -> Branch:
    """Return a roster file's content, if it is a valid chain of this space whose tip lists this machine."""
    branch = parse_branch(
        read_small_file(round, path, membership.identity, MAX_ROSTER_BYTES), membership.chain
    )
    require(list_paths(branch)[-1] == path, "its content does not match its name")
    me = branch["chain"][-1]["roster"]["members"].get(membership.key)
    require(me and me["recipient"] == age.recipient_of(membership.identity), "it does not list this machine")
    require(not membership.chain or count_shared(branch["chain"], membership.chain), "it is another space's")
    return branch


def read_rosters(round: Round) -> None:
    """Accept a later roster, halt at a fork, or hold if a file that may be a later one cannot be accepted."""
    membership, faults = load_membership(round.store), {}
    for path in sorted(round.listing.rosters, key=seq_of, reverse=True):
        if membership.rival or path in list_paths(membership.branch):
            continue
        try:
            branch = read_branch(round, membership, path)
        except MembershipError as error:
            faults[path] = error
            continue
        shared = count_shared(branch["chain"], membership.chain)
        if shared == len(membership.chain):
            if any(signed["roster"]["signer"] == membership.key for signed in branch["chain"][shared:]):
                # This is an older copy of the signer, so its open codes may have been used or cancelled since.
                membership = membership._replace(
                    invitations=[{**each, "closed": True} for each in membership.invitations]
                )
            round.report_cuts(save_membership(round.store, membership._replace(branch=branch)))
            round.changes += _describe_steps(membership._replace(branch=branch), shared)
        elif shared > membership.pin:
            removals.settle_fork(round, membership, branch, path)
        else:
            round.warnings.append(f"{path} was ignored: it is of a branch that this machine has turned down.")
        membership = load_membership(round.store)
    if removals.follow_notice(round):
        return
    for path, fault in faults.items():
        if seq_of(path) < membership.tip["seq"] or removals.is_of_another_branch(membership, fault):
            round.warnings.append(f"{path} was ignored: {fault}.")
        else:
            round.held = True
            round.problems.append(
                f"Sync waits for {path}, which may be a later list of members: {fault}. Either it is still being "
                "copied, or this machine was removed. If this lasts, ask the others. If nobody was removed, and it "
                "is not the roster that their `memseal status` shows, delete it. If it is, ask them for a new code."
            )


def _describe_steps(membership: Membership, start: int) -> Iterator[str]:
    for signer, added, removed in list_steps(membership.chain, start):
        for verb, keys in (("admitted", added), ("removed", removed)):
            for key in keys:
                yield f"{membership.identify(signer)} {verb} {membership.identify(key)}."


def publish_roster(round: Round) -> None:
    """Write the tip's file if it is missing or bad, and then delete its ancestors' files."""
    membership, files = load_membership(round.store), round.listing.rosters
    if round.held or not membership.is_member(round.store.log.keys.state()):
        return
    removals.publish_notices(round, membership)
    *ancestors, path = list_paths(membership.branch)
    if path not in files or not _is_intact(round, membership, path):
        recipients = [member["recipient"] for member in membership.tip["members"].values()]
        round.put(files, path, membership.branch, recipients)
    round.cache.seen[path] = FileInfo(files[path])
    for old in files.keys() & ancestors:
        round.remove(old)
        del files[old]


def _is_intact(round: Round, membership: Membership, path: str) -> bool:
    if round.is_in_place(round.listing.rosters, path):
        return True
    with suppress(MembershipError):
        return read_branch(round, membership, path) == membership.branch
    return False


def describe_fork(round: Round, membership: Membership) -> str:
    assert membership.branch and membership.rival
    mine = _describe_branch(membership.branch, membership.rival)
    theirs = _describe_branch(membership.rival, membership.branch)
    how = "Ask the admin, by another channel, which roster `memseal status` shows there."
    if membership.tip["own"]:
        how = (
            "Take the roster that `memseal status` shows on a machine that you hold and that still syncs. If "
            "none does, and none was stolen, take either, but the same on each."
        )
    return (
        "Sync has stopped, since there are two lists of members, and neither follows from the other.\n"
        f"This machine's, {mine}\nThe other, {theirs}\n"
        f"Only a person may choose. {how} Then "
        + run("sync", "--accept-roster", "HASH", *team_flag(round.store))
        + "."
    )


def _describe_branch(branch: Branch, other: Branch) -> str:
    tip, names = branch["chain"][-1]["roster"], branch["names"]
    own_part = branch["chain"][count_shared(branch["chain"], other["chain"]) :]
    signers = dict.fromkeys(signed["roster"]["signer"] for signed in own_part)
    theirs = other["chain"][-1]["roster"]
    extra = {
        "It keeps what the other removes": tip["members"].keys() & theirs["removed"].keys(),
        "It removes what the other keeps": tip["removed"].keys() & theirs["members"].keys(),
        "It adds": tip["members"].keys() - list_people(theirs).keys(),
    }
    parts = {f"{hash_of(branch)[:_HASH_DIGITS]}, is signed by": signers.keys(), **extra}
    return " ".join(
        f"{what}: {', '.join(sorted(quoted(describe_key(tip, names, key), 200) for key in keys))}."
        for what, keys in parts.items()
        if keys
    )


def accept_roster(round: Round, pasted: str) -> None:
    """End a fork by taking the branch whose tip has this hash, and ignore the others from now on."""
    membership, prefix = load_membership(round.store), unquote(pasted).lower()
    if not (membership.branch and membership.rival):
        raise InputError("This space's rosters have no fork to settle. " + run("sync") + ".")
    branches = [membership.branch, membership.rival]
    for path in round.listing.rosters:  # either branch may have grown since the halt
        with suppress(MembershipError):
            branches.append(read_branch(round, membership, path))
    fork = count_shared(membership.chain, membership.rival["chain"])
    past_fork = (branch for branch in branches if len(branch["chain"]) > fork)
    chosen = next((branch for branch in past_fork if hash_of(branch).startswith(prefix)), None)
    ancestors = list_paths(membership.branch)[:-1]
    if len(prefix) < _HASH_DIGITS or chosen is None or list_paths(chosen)[-1] in ancestors:
        raise InputError(
            f"No branch ends in the roster {quoted(pasted)}. " + describe_fork(round, membership)
        )
    unlogged = [seq for seq in membership.unlogged if seq < count_shared(chosen["chain"], membership.chain)]
    pin = len(chosen["chain"]) - 1
    taken = membership._replace(branch=chosen, rival=None, pin=pin, joining=None, unlogged=unlogged)
    if membership.joining:
        taken = taken._replace(leaving=False)
    round.report_cuts(save_membership(round.store, taken))
    # The other branch's files go, or one that this machine cannot read would hold it for ever.
    others = [branch for branch in branches if count_shared(branch["chain"], chosen["chain"]) <= pin]
    for path in {path for branch in others for path in list_paths(branch)} - set(list_paths(chosen)):
        if round.listing.rosters.pop(path, None):
            round.remove(path)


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
