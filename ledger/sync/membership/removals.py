"""What follows from a removal: which machines go with a stolen key, and which branch of a fork it ends. No I/O."""

from collections.abc import Collection
from typing import Literal

from ledger.sync.membership import messages as m
from ledger.sync.membership.messages import require
from ledger.sync.membership.roster import (
    Chain,
    Roster,
    Signed,
    check_chain,
    count_shared,
    is_signed_roster,
    list_steps,
)


def find_heirs(chain: Chain, keys: Collection[str], mine: Collection[str]) -> dict[str, str]:
    """Return the members that these keys' machines admitted or were replaced by, at any remove.

    Each comes with the key that it goes back to. Nothing goes back through `mine`, this machine's own keys.
    """
    sources, heirs = {*keys, *_find_earlier_keys(chain, keys)} - {*mine}, dict[str, str]()
    for seq, (signer, added, removed) in enumerate(list_steps(chain), 1):
        for key in set(added) - {*mine}:
            sponsors = [signer, *removed, *_list_vouchers(chain[seq]["roster"], key)]
            if source := next((each for each in sponsors if each in sources), None):
                heirs[key] = source
        sources |= heirs.keys()
    members = chain[-1]["roster"]["members"]
    return {key: source for key, source in heirs.items() if key in members and key not in keys}


def _list_vouchers(roster: Roster, key: str) -> list[str]:
    """Return the members that may have asked for this key by a renewal, which a team's roster does not show."""
    if roster["own"]:
        return []
    person = roster["members"][key]["person"]
    return [each for each, member in roster["members"].items() if member["person"] == person and each != key]


def _find_earlier_keys(chain: Chain, keys: Collection[str]) -> set[str]:
    """Return the keys whose place these took, or a thief could hide what it had admitted by running `recover`."""
    steps, found = list(list_steps(chain)), set(keys)
    for number, (signer, added, removed) in reversed(list(enumerate(steps))):
        if found.intersection(added):  # it was invited again, or renewed its key
            found.update(removed)
        elif number and signer in found:
            old, added_by_old, _ = steps[number - 1]
            if added_by_old == [signer] and old in removed:
                found.add(old)
    return found - {*keys}


def weigh_fork(mine: Chain, theirs: Chain, me: str) -> Literal["mine", "theirs"] | None:
    """Return the branch that stands, or None if only a person can choose.

    Among one person's machines, a removal ends whatever the removed key signed that the remover had not seen. If
    each branch removes a signer of the other, only the machine on which the person did so knows which is true.
    """
    if not mine[-1]["roster"]["own"]:
        return None
    my_signers, their_signers = _list_signers(mine, theirs), _list_signers(theirs, mine)
    removers = _list_removers(mine, theirs)
    if me in removers or (removers and my_signers <= theirs[-1]["roster"]["members"].keys()):
        return "mine"
    loses_nothing_else = not my_signers & theirs[-1]["roster"]["members"].keys()
    if (
        _list_removers(theirs, mine)
        and loses_nothing_else
        and their_signers <= mine[-1]["roster"]["members"].keys()
    ):
        return "theirs"
    return None


def _list_signers(chain: Chain, other: Chain) -> set[str]:
    """Return who signed the rosters that the other chain lacks."""
    return {signed["roster"]["signer"] for signed in chain[count_shared(chain, other) :]}


def _list_removers(chain: Chain, other: Chain) -> set[str]:
    """Return who, since the fork, removed a key that signed the other branch alone."""
    opponents = _list_signers(other, chain) - _list_signers(chain, other)
    steps = list_steps(chain, count_shared(chain, other))
    return {signer for signer, _, removed in steps if opponents.intersection(removed)}


def has_removal(chain: Chain) -> bool:
    """Return whether a member was ever removed, who may go on signing a branch of its own."""
    return bool(list_notices(chain))


def list_notices(chain: Chain) -> dict[str, tuple[str, Chain]]:
    """Return each former member's recipient, and its notice: the chain up to the roster that removed it."""
    notices: dict[str, tuple[str, Chain]] = {}
    for seq, (_, _, removed) in enumerate(list_steps(chain), 1):
        members = chain[seq - 1]["roster"]["members"]
        notices |= {key: (members[key]["recipient"], chain[: seq + 1]) for key in removed if key in members}
    return notices


def parse_notice(content: bytes, known: Chain, key: str) -> list[Signed]:
    """Parse a notice, and raise MembershipError unless it is a valid chain of this space that removes the key."""
    chain: list[Signed] = m.parse(content, m.array(is_signed_roster))
    shared = count_shared(chain, known)
    require(shared, "it is another space's")
    check_chain(chain, shared)
    require(key in chain[-1]["roster"]["removed"], "it does not remove this machine")
    return chain
