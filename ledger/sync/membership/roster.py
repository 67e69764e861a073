"""Rosters, and the rules by which one follows another. No I/O.

A roster holds a space's whole membership, and no free text. Each names the one before by its hash, so they form
a chain, whose last roster is its tip.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypedDict

from ledger.proof.record import is_count
from ledger.store.health import verify_checkpoint
from ledger.sync.membership import messages as m
from ledger.sync.membership.messages import digest, require


class Member(TypedDict):
    recipient: str
    person: str
    """A random id. A person's machines share it."""


class Removed(TypedDict):
    person: str
    limit: str | None
    """The checkpoint up to which the key's log counts. With none, no record does."""


class Roster(TypedDict):
    space: str
    """A random id, which names a team's store."""
    seq: int
    prev: str | None
    own: bool
    """The members are one person's machines."""
    signer: str
    admin: str
    successor: str | None
    epoch: str
    """The age recipient that sync files are encrypted to."""
    members: dict[str, Member]
    removed: dict[str, Removed]
    """Both are by verifier key."""
    names: str
    """The hash of this roster's `Names`."""


class Signed(TypedDict):
    roster: Roster
    note: str


class Names(TypedDict):
    """A roster's free text. It is kept apart, since an event cannot be erased."""

    salt: str
    team: str | None
    projects: list[str]
    people: dict[str, str]
    machines: dict[str, str]
    """By verifier key. A key that was never a member has no name."""


Chain = Sequence[Signed]

is_signed_roster = m.record(
    roster=m.record(
        space=m.is_id,
        seq=is_count,
        prev=m.optional(m.is_hash),
        own=m.is_flag,
        signer=m.is_key,
        admin=m.is_key,
        successor=m.optional(m.is_key),
        epoch=m.is_recipient,
        members=m.mapping(m.is_key, m.record(recipient=m.is_recipient, person=m.is_id)),
        removed=m.mapping(m.is_key, m.record(person=m.is_id, limit=m.optional(m.is_note))),
        names=m.is_hash,
    ),
    note=m.is_note,
)
is_names = m.record(
    salt=m.is_id,
    team=m.optional(m.is_name),
    projects=m.array(m.is_name),
    people=m.mapping(m.is_id, m.is_name),
    machines=m.mapping(m.is_key, m.is_name),
)


def may_sign(roster: Roster, key: str) -> bool:
    """Return whether the key has the admin's rights. A successor has none until it takes over."""
    return key == roster["admin"] or (roster["own"] and key in roster["members"])


def list_people(roster: Roster) -> dict[str, str]:
    """Return the person of each key, member or removed."""
    removed = {key: each["person"] for key, each in roster["removed"].items()}
    return removed | {key: each["person"] for key, each in roster["members"].items()}


def list_epochs(chain: Chain) -> list[str]:
    return list(dict.fromkeys(signed["roster"]["epoch"] for signed in chain))


def list_recipients(chain: Chain) -> set[str]:
    members = (member for signed in chain for member in signed["roster"]["members"].values())
    return {member["recipient"] for member in members} | set(list_epochs(chain))


def list_steps(chain: Chain, start: int = 1) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield the signer of each roster from this `seq` on, the keys that it adds, and those that it removes."""
    for old, new in pairwise(signed["roster"] for signed in chain[start - 1 :]):
        added, removed = new["members"].keys() - old["members"], new["removed"].keys() - old["removed"]
        yield new["signer"], sorted(added), sorted(removed)


def find_admission(chain: Chain, key: str) -> Roster:
    """Return the roster that added a key, which must be in the chain."""
    return next(signed["roster"] for signed in chain if key in signed["roster"]["members"])


def was_replaced(chain: Chain, key: str) -> bool:
    """Return whether a key was removed because its machine took a new one, and not at a person's word.

    Either one roster adds the new key and removes the old. Or the old key adds the new one and gives it a role at
    once, which no invitation does, and the new one then removes the old.
    """
    tip, steps = chain[-1]["roster"], list(list_steps(chain))
    people = list_people(tip)
    for seq, (signer, added, removed) in enumerate(steps, 1):
        if key in removed and tip["removed"][key]["limit"]:
            if any(people[each] == people[key] for each in added):
                return True
            before = chain[seq - 1]["roster"]
            is_new = seq > 1 and steps[seq - 2][1] == [signer]
            return is_new and signer in (before["admin"], before["successor"]) and before["signer"] in removed
    return False


def count_shared(one: Chain, other: Chain) -> int:
    """Return how many rosters two chains begin with. If that is fewer than either has, they are a fork."""
    for seq, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine["roster"] != theirs["roster"]:
            return seq
    return min(len(one), len(other))


def check_chain(chain: Chain, checked: int = 0) -> None:
    """Raise MembershipError unless each roster after the first `checked` is signed, and follows the one before."""
    require(chain, "it has no roster")
    for seq in range(checked, len(chain)):
        roster, note = chain[seq]["roster"], chain[seq]["note"]
        require(m.is_signed("roster", roster, note, roster["signer"]), "a roster's signature is bad")
        require(roster["seq"] == seq, "a roster is out of order")
        _check_roster(roster)
        if seq:
            _check_step(chain[:seq], roster)
        else:
            require(roster["prev"] is None, "the first roster follows another")
            require([roster["signer"]] == list(roster["members"]), "the first roster has other members")


def _check_roster(roster: Roster) -> None:
    members, removed = roster["members"], roster["removed"]
    require(members.keys() >= {roster["signer"], roster["admin"]}, "its signer or admin is not a member")
    require(
        roster["successor"] in {None, *members} - {roster["admin"]}, "its successor is not another member"
    )
    require(not members.keys() & removed.keys(), "a key is both a member and removed")
    recipients = {roster["epoch"], *(member["recipient"] for member in members.values())}
    require(len(recipients) == len(members) + 1, "a recipient is listed twice")
    require(not roster["own"] or len(set(list_people(roster).values())) == 1, "it lists another person")
    for key, each in removed.items():
        require(not each["limit"] or verify_checkpoint(each["limit"], key), "a limit is not that key's")


def _check_step(chain: Chain, new: Roster) -> None:
    old, signer, used = chain[-1]["roster"], new["signer"], list_recipients(chain)
    require(new["prev"] == digest(old), "a roster does not follow the one before")
    require((new["space"], new["own"]) == (old["space"], old["own"]), "a roster is of another space")

    require(may_sign(old, signer) or signer == old["successor"], "a roster's signer may not sign")
    if signer != old["admin"]:
        require(new["admin"] == signer, "a roster's signer is neither the old admin nor the new")
        require(new["own"] or old["admin"] in new["removed"], "a takeover keeps the old admin")

    people = list_people(new)
    for key, member in old["members"].items():
        is_kept = people.get(key) == member["person"] and new["members"].get(key, member) == member
        require(is_kept, "a member is changed or left out")
    require(
        all(new["removed"].get(key) == each for key, each in old["removed"].items()), "a removal is undone"
    )
    for key in new["members"].keys() - old["members"].keys():
        require(new["members"][key]["recipient"] not in used, "a new member has a used recipient")

    if len(new["removed"]) > len(old["removed"]):
        require(new["epoch"] not in used, "a removal starts no new epoch")
    else:
        require(new["epoch"] == old["epoch"], "the epoch changes without a removal")


def check_names(roster: Roster, names: Names) -> None:
    require(digest(names) == roster["names"], "its names are not the signed ones")
    require(names["people"].keys() == set(list_people(roster).values()), "a person has no name")
    require(len(set(names["people"].values())) == len(names["people"]), "two people have one name")
