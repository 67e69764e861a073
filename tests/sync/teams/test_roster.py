"""Each rule by which a roster follows another, broken in turn by someone who can sign."""

import copy

import pytest

from ledger.proof.checkpoint import new_key, sign_checkpoint
from ledger.proof.tree import EMPTY_ROOT
from ledger.sync.membership import age
from ledger.sync.membership.messages import MembershipError, digest, sign
from ledger.sync.membership.roster import check_chain, check_names
from ledger.sync.membership.state import Amendment, found, new_id

KEYS = {name: new_key() for name in ("admin", "successor", "member", "removed", "new")}
ADMIN, SUCCESSOR, MEMBER, REMOVED, NEW = (str(key.verifier) for key in KEYS.values())


def fresh():
    return age.recipient_of(age.new_identity())


def build():
    amendment = Amendment(found(KEYS["admin"], new_id(), "backend", "Ana", "pc"))
    for key in (SUCCESSOR, MEMBER, REMOVED):
        amendment.add(key, fresh(), amendment.find_person(key), "pc")
    amendment.successor = SUCCESSOR
    amendment = Amendment(amendment.sign(KEYS["admin"]))
    amendment.remove(REMOVED, amendment.members[REMOVED]["person"], None)
    return amendment.sign(KEYS["admin"])


TEAM = build()
FIRST, SECOND, TIP = (signed["roster"] for signed in TEAM.chain)


def remove(roster, key, limit=None, **changes):
    roster["removed"][key] = {"person": roster["members"].pop(key)["person"], "limit": limit}
    roster.update({"epoch": fresh()} | changes)


def add(roster, key, recipient):
    roster["members"][key] = {"recipient": recipient, "person": new_id()}


def follow(signer, edit):
    roster = copy.deepcopy(TIP) | {"seq": 3, "prev": digest(TIP), "signer": str(KEYS[signer].verifier)}
    edit(roster)
    check_chain([*TEAM.chain, {"roster": roster, "note": sign("roster", roster, KEYS[signer])}])


def limit_by(name):
    return sign_checkpoint(KEYS[name], 0, EMPTY_ROOT).note


@pytest.mark.parametrize(
    ("signer", "edit"),
    [
        ("admin", lambda r: add(r, NEW, fresh())),
        ("admin", lambda r: remove(r, MEMBER, limit_by("member"))),
        ("admin", lambda r: r.update(admin=MEMBER)),
        ("successor", lambda r: remove(r, ADMIN, admin=SUCCESSOR, successor=None)),
    ],
)
def test_a_valid_step_is_accepted(signer, edit):
    follow(signer, edit)


@pytest.mark.parametrize(
    ("signer", "edit", "why"),
    [
        ("member", lambda r: r.update(signer=ADMIN), "signature is bad"),
        ("admin", lambda r: r.update(seq=4), "out of order"),
        ("admin", lambda r: r.update(prev=digest(SECOND)), "does not follow"),
        ("admin", lambda r: r.update(space=new_id()), "another space"),
        ("admin", lambda r: r.update(own=True), "another person"),
        ("member", lambda r: r.update(admin=MEMBER), "may not sign"),
        ("new", lambda r: add(r, NEW, fresh()), "may not sign"),
        ("removed", lambda r: None, "not a member"),
        ("successor", lambda r: None, "neither the old admin nor the new"),
        ("successor", lambda r: r.update(admin=SUCCESSOR, successor=None), "keeps the old admin"),
        ("admin", lambda r: remove(r, ADMIN, admin=MEMBER), "not a member"),
        ("admin", lambda r: r.update(successor=REMOVED), "successor is not another member"),
        ("admin", lambda r: r["members"].pop(MEMBER), "changed or left out"),
        ("admin", lambda r: r["members"][MEMBER].update(recipient=fresh()), "changed or left out"),
        ("admin", lambda r: r["members"][MEMBER].update(person=new_id()), "changed or left out"),
        ("admin", lambda r: r["removed"].clear(), "removal is undone"),
        ("admin", lambda r: r["removed"][REMOVED].update(limit=limit_by("removed")), "removal is undone"),
        ("admin", lambda r: add(r, REMOVED, fresh()), "both a member and removed"),
        ("admin", lambda r: add(r, NEW, SECOND["members"][REMOVED]["recipient"]), "used recipient"),
        ("admin", lambda r: add(r, NEW, TIP["epoch"]), "listed twice"),
        ("admin", lambda r: remove(r, MEMBER, limit_by("admin")), "limit is not that key's"),
        ("admin", lambda r: remove(r, MEMBER, epoch=TIP["epoch"]), "no new epoch"),
        ("admin", lambda r: remove(r, MEMBER, epoch=FIRST["epoch"]), "no new epoch"),
        ("admin", lambda r: r.update(epoch=fresh()), "without a removal"),
    ],
)
def test_a_broken_rule_is_refused(signer, edit, why):
    with pytest.raises(MembershipError, match=why):
        follow(signer, edit)


def test_a_chain_starts_with_its_only_member():
    roster = SECOND | {"seq": 0, "prev": None}
    with pytest.raises(MembershipError, match="other members"):
        check_chain([{"roster": roster, "note": sign("roster", roster, KEYS["admin"])}])


def test_names_are_the_signed_ones():
    check_names(TIP, TEAM.names)
    with pytest.raises(MembershipError, match="not the signed ones"):
        check_names(TIP, TEAM.names | {"projects": ["diary"]})
