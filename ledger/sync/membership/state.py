"""What a store knows of its encrypted space, and how a new roster changes that. No I/O.

It is one setting in the key directory, so that a roster, its secret and a code's state are saved together.
"""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NotRequired, TypedDict

from ledger.proof.note import SigningKey
from ledger.proof.text import quoted
from ledger.store.state import State
from ledger.sync.membership import age
from ledger.sync.membership import messages as m
from ledger.sync.membership.codes import Code, Request
from ledger.sync.membership.messages import digest, require
from ledger.sync.membership.roster import (
    Member,
    Names,
    Removed,
    Roster,
    Signed,
    check_chain,
    check_names,
    count_shared,
    is_names,
    is_signed_roster,
    list_epochs,
    list_people,
    may_sign,
)


class Branch(TypedDict):
    """The content of a roster file."""

    chain: list[Signed]
    secrets: list[str]
    """Each epoch's age identity, oldest first."""
    names: Names
    """The tip's."""


class Invitation(TypedDict):
    code: Code
    person: str
    """The name under which it admits."""
    closed: bool
    usedBy: str | None
    asking: NotRequired[dict[str, str]]
    """For an own machine's code: the machine name of each key that waits for a person's approval."""
    approved: NotRequired[str]
    refused: NotRequired[list[str]]


class Joining(TypedDict):
    code: Code
    request: Request
    path: str


class Renewal(TypedDict):
    """A member's request that the admin admit its new key."""

    key: str
    identity: str
    request: dict[str, object]
    path: str


class Membership(NamedTuple):
    key: str
    """The log key that `identity` was made for. After `recover`, it is not the store's current one."""
    identity: str
    branch: Branch | None = None
    """None until the first admission."""
    rival: Branch | None = None
    """The other side of a fork. While there is one, the store is halted."""
    pin: int = 0
    """A chain that differs at or below this `seq` is ignored."""
    invitations: Sequence[Invitation] = ()
    joining: Joining | None = None
    leaving: bool = False
    left: bool = False
    """The team was told, or never will be. Its store is no longer attached."""
    accepted: Sequence[str] = ()
    """The team's projects whose new memories this machine sends there."""
    unlogged: Sequence[int] = ()
    """The rosters that this store has signed, and may not have appended to its log."""
    shown: int = 0
    """How many secrets there were when `sync --show-key` last ran."""
    removed_at: Roster | None = None
    """The roster that removed this machine, once a notice has shown it."""
    renewal: Renewal | None = None

    @property
    def chain(self) -> list[Signed]:
        return self.branch["chain"] if self.branch else []

    @property
    def tip(self) -> Roster:
        return self.chain[-1]["roster"]

    @property
    def names(self) -> Names:
        assert self.branch
        return self.branch["names"]

    def is_member(self, state: State) -> bool:
        """Return whether the key that the store now signs with is a member."""
        return bool(self.branch) and not self.joining and m.origin_of(self.key) == state.current

    def is_admin(self, state: State) -> bool:
        return self.is_member(state) and may_sign(self.tip, self.key)

    def name_of(self, key: str) -> str:
        """Return a key's person and machine, for a message."""
        return describe_key(self.tip, self.names, key)

    def identify(self, key: str) -> str:
        """Return a key's name with its fingerprint, since anyone can choose any name."""
        return f"{quoted(self.name_of(key), 200)} ({m.fingerprint_of(key)})"


def read_membership(state: State) -> Membership | None:
    return Membership(**state.settings["encrypt"]) if "encrypt" in state.settings else None


def describe_key(roster: Roster, names: Names, key: str) -> str:
    machine = names["machines"].get(key, m.fingerprint_of(key))
    return machine if roster["own"] else f"{names['people'][list_people(roster)[key]]} on {machine}"


def new_id() -> str:
    return os.urandom(16).hex()


_is_branch = m.record(chain=m.array(is_signed_roster), secrets=m.array(m.is_identity), names=is_names)


def parse_branch(content: bytes, known: Sequence[Signed] = ()) -> Branch:
    """Parse and check a roster file's content. The rosters that it shares with `known` are taken from there."""
    branch: Branch = m.parse(content, _is_branch)
    shared = count_shared(branch["chain"], known)
    branch["chain"][:shared] = known[:shared]
    check_chain(branch["chain"], shared)
    check_names(branch["chain"][-1]["roster"], branch["names"])
    recipients = list(map(age.recipient_of, branch["secrets"]))
    require(recipients == list_epochs(branch["chain"]), "its secrets are not those of the signed epochs")
    return branch


def found(
    key: SigningKey,
    space: str,
    team: str | None,
    person: str,
    machine: str,
    projects: Sequence[str] = (),
    retired: Mapping[str, str] = {},
) -> Membership:
    """Return the membership of a new space's only member. `retired` has the limits of its earlier keys."""
    me, id, identity, secret = str(key.verifier), new_id(), age.new_identity(), age.new_identity()
    names = Names(salt=new_id(), team=team, projects=[*projects], people={id: person}, machines={me: machine})
    roster = Roster(
        space=space,
        seq=0,
        prev=None,
        own=team is None,
        signer=me,
        admin=me,
        successor=None,
        epoch=age.recipient_of(secret),
        members={me: Member(recipient=age.recipient_of(identity), person=id)},
        removed={old: Removed(person=id, limit=limit) for old, limit in retired.items()},
        names=digest(names),
    )
    chain = [Signed(roster=roster, note=m.sign("roster", roster, key))]
    check_chain(chain)
    branch = Branch(chain=chain, secrets=[secret], names=names)
    return Membership(me, identity, branch, accepted=projects, unlogged=[0])


class Amendment:
    """The next roster, while it is being made."""

    def __init__(self, membership: Membership) -> None:
        self._before, tip, names = membership, membership.tip, membership.names
        self.members, self.removed = dict(tip["members"]), dict(tip["removed"])
        self.admin, self.successor = tip["admin"], tip["successor"]
        self.projects = list(names["projects"])
        self.people, self.machines = dict(names["people"]), dict(names["machines"])

    def find_person(self, name: str) -> str:
        """Return the id of the person with this name, who is added if there is none."""
        for id, known in self.people.items():
            if known.casefold() == name.casefold():
                return id
        id = new_id()
        self.people[id] = name
        return id

    def add(self, key: str, recipient: str, person: str, machine: str) -> None:
        taken = {self.machines.get(k) for k, member in self.members.items() if member["person"] == person}
        self.machines[key] = f"{machine[:200]}-{m.fingerprint_of(key)[:4]}" if machine in taken else machine
        self.members[key] = Member(recipient=recipient, person=person)

    def remove(self, key: str, person: str, limit: str | None) -> None:
        """Remove a key, unless its limit is set already."""
        self.members.pop(key, None)
        self.removed.setdefault(key, Removed(person=person, limit=limit))

    def sign(self, key: SigningKey) -> Membership:
        """Return the membership with the new roster as its tip, and with a new epoch if a key was removed."""
        before, tip, signer = self._before, self._before.tip, str(key.verifier)
        assert before.branch
        secrets = list(before.branch["secrets"])
        if len(self.removed) > len(tip["removed"]):
            secrets.append(age.new_identity())
        names = Names(
            salt=new_id(),
            team=before.names["team"],
            projects=self.projects,
            people=self.people,
            machines=self.machines,
        )
        admin = self.admin if signer == tip["admin"] else signer
        roster = Roster(
            space=tip["space"],
            seq=tip["seq"] + 1,
            prev=digest(tip),
            own=tip["own"],
            signer=signer,
            admin=admin,
            successor=self.successor if self.successor in self.members.keys() - {admin} else None,
            epoch=age.recipient_of(secrets[-1]),
            members=self.members,
            removed=self.removed,
            names=digest(names),
        )
        chain = [*before.chain, Signed(roster=roster, note=m.sign("roster", roster, key))]
        check_chain(chain, len(before.chain))
        check_names(roster, names)
        branch = Branch(chain=chain, secrets=secrets, names=names)
        return before._replace(branch=branch, unlogged=[*before.unlogged, roster["seq"]])
