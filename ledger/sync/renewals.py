"""Put a machine's new key on the roster, with the roles of its old one.

A key that may sign does that itself. Any other member of a team asks the admin, in a request that its keys sign.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ledger.memory.store import Store
from ledger.store.health import verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.sync.membership import age
from ledger.sync.membership import messages as m
from ledger.sync.membership.codes import MAX_REQUEST_BYTES
from ledger.sync.membership.messages import MembershipError, fingerprint_of, origin_of, require
from ledger.sync.membership.roster import count_shared, list_people, list_recipients
from ledger.sync.membership.signers import find_limit, load_membership, save_membership, sign_amendment
from ledger.sync.membership.state import Amendment, Membership, Renewal, new_id
from ledger.sync.remotes.names import REQUESTS
from ledger.sync.replication.forks import find_conflict
from ledger.sync.rosters import read_branch
from ledger.sync.state import Round

WAITING = "This machine has a new key. Its memories are sent at its first sync after the admin's next one."
_RENEWED = (
    "This machine's new key has taken the old one's place. Back up the key directory again: an earlier backup "
    "lacks the new key."
)
_is_request = m.record(
    body=m.record(
        space=m.is_id,
        old=m.is_key,
        key=m.is_key,
        recipient=m.is_recipient,
        earlier=m.mapping(m.is_key, m.optional(m.is_note)),
    ),
    notes=m.mapping(m.is_key, m.is_note),
)


def sign_renewal(round: Round, new: str, earlier: Mapping[str, str | None]) -> None:
    """Let the old key admit the new one and pass on its roles. The new one removes the `earlier` keys."""
    store, membership = round.store, load_membership(round.store)
    old, identity, is_team = membership.key, age.new_identity(), not membership.tip["own"]
    amendment = _add_key(membership, old, new, age.recipient_of(identity), is_kept=old not in earlier)
    if old in earlier:  # `was_replaced` looks for a role here
        amendment.admin = new
        if not is_team:
            amendment.successor = new
    membership = sign_amendment(store, amendment, membership)
    if old not in earlier and is_team:
        amendment = Amendment(membership)
        amendment.admin = new
        # Restoring the same backup again must not leave the team without an admin.
        amendment.successor = amendment.successor or old
        membership = sign_amendment(store, amendment, membership)
    membership = membership._replace(key=new, identity=identity, renewal=None)
    if due := {key: limit for key, limit in earlier.items() if key not in membership.tip["removed"]}:
        amendment = Amendment(membership)
        for key, limit in due.items():
            amendment.remove(key, membership.tip["members"][new]["person"], limit)
        membership = sign_amendment(store, amendment, membership)
    round.report_cuts(save_membership(store, membership))
    round.changes.append(_RENEWED)


def _add_key(membership: Membership, old: str, new: str, recipient: str, *, is_kept: bool) -> Amendment:
    amendment = Amendment(membership)
    amendment.add(new, recipient, membership.tip["members"][old]["person"], amendment.machines[old])
    if not is_kept:
        amendment.machines[new] = amendment.machines[old]
    if amendment.successor == old:
        amendment.successor = new
    return amendment


def save_request(store: Store, new: str, earlier: Mapping[str, str | None]) -> None:
    """Save a request to the admin, signed by each of its keys that this store has."""
    membership, identity = load_membership(store), age.new_identity()
    due = {key: limit for key, limit in earlier.items() if key not in membership.tip["removed"]}
    body = {
        "space": membership.tip["space"],
        "old": membership.key,
        "key": new,
        "recipient": age.recipient_of(identity),
        "earlier": due,
    }
    notes = {
        key: m.sign("renewal", body, store.log.keys.signing_key(origin_of(key)))
        for key in (membership.key, new, *due)
        if store.log.keys.can_sign(origin_of(key))
    }
    request: dict[str, object] = {"body": body, "notes": notes}
    renewal = Renewal(key=new, identity=identity, request=request, path=f"{REQUESTS}/{new_id()}.age")
    save_membership(store, membership._replace(renewal=renewal))


def send_request(round: Round) -> None:
    """Keep the request in place. It is encrypted to the epoch, so that whoever is admin by then can read it."""
    membership, requests = load_membership(round.store), round.listing.requests
    assert membership.renewal
    path = membership.renewal["path"]
    if not round.is_in_place(requests, path):
        round.put(requests, path, membership.renewal["request"], [membership.tip["epoch"]])
    round.warnings.append(WAITING)


def read_answer(round: Round) -> None:
    """Go on under the new key, if a roster that follows this store's lists it."""
    membership = load_membership(round.store)
    if not (renewal := membership.renewal) or membership.rival:
        return
    renewed = membership._replace(key=renewal["key"], identity=renewal["identity"], renewal=None)
    for path in round.listing.rosters:
        with suppress(MembershipError):
            branch = read_branch(round, renewed, path)
            if count_shared(branch["chain"], membership.chain) == len(membership.chain):
                round.report_cuts(save_membership(round.store, renewed._replace(branch=branch)))
                round.changes.append(_RENEWED)
                return


def answer_renewals(round: Round) -> None:
    """As the admin, admit each new key that a member vouches for. No other step then sees these requests."""
    store = round.store
    for path in sorted(round.listing.requests):
        membership = load_membership(store)
        assert membership.branch
        try:
            content = age.decrypt_prefix(
                round.place.peek(path, MAX_REQUEST_BYTES), membership.branch["secrets"]
            )
            request = m.parse(content, _is_request)
        except (MembershipError, OSError):
            continue  # a newcomer's, or still being copied
        del round.listing.requests[path]
        if not membership.is_admin(store.log.keys.state()):
            continue
        if request["body"]["key"] not in list_people(membership.tip):
            try:
                _check_request(membership, request)
                _admit(round, membership, request)
            except MembershipError as error:
                round.warnings.append(f"The request {path} was refused: " + error.message + ".")
        round.remove(path)


def _check_request(membership: Membership, request: Mapping[str, Any]) -> None:
    body, tip, people = request["body"], membership.tip, list_people(membership.tip)
    signers = {body["old"], body["key"], *request["notes"]}
    for key in signers:
        require(m.is_signed("renewal", body, request["notes"].get(key, ""), key), "a signature is bad")
    require(body["space"] == tip["space"], "it is another space's")
    require(body["old"] in tip["members"], "its old key is not a member")
    require(membership.key not in signers, "it names the admin's key")
    person = people[body["old"]]
    require(
        all(people.get(key, person) == person for key in body["earlier"]), "it names another person's key"
    )
    require(body["key"] not in body["earlier"], "it removes its new key")
    require(body["recipient"] not in list_recipients(membership.chain), "its recipient has been used")
    age.encrypt(b"", [body["recipient"]])  # one that age refuses would stop every later roster


def _admit(round: Round, membership: Membership, request: Mapping[str, Any]) -> None:
    body, listed = request["body"], list_people(membership.tip)
    old, new = body["old"], body["key"]
    # One machine of a person may not remove another.
    earlier = {
        key: limit for key, limit in body["earlier"].items() if key in request["notes"] or key not in listed
    }
    amendment = _add_key(membership, old, new, body["recipient"], is_kept=old not in earlier)
    with round.store.index.read() as snapshot:
        for key, offered in earlier.items():
            amendment.remove(
                key, membership.tip["members"][old]["person"], choose_limit(snapshot, key, offered)
            )
    round.report_cuts(save_membership(round.store, sign_amendment(round.store, amendment, membership)))
    round.changes.append(
        f"{membership.identify(old)} was restored or cloned, and has the new key {fingerprint_of(new)}."
    )


def choose_limit(snapshot: Snapshot, key: str, offered: str | None) -> str | None:
    """Return the limit for a key that its machine gives up: the longer checkpoint, or of two branches, its own.

    That machine copies what the other branch has.
    """
    theirs = verify_checkpoint(offered or "", key)
    ours = verify_checkpoint(find_limit(snapshot, key) or "", key)
    if theirs and (not ours or theirs.size > ours.size or find_conflict(snapshot, theirs)):
        return theirs.note
    return ours.note if ours else None
