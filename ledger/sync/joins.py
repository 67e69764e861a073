"""Both sides of a join: the newcomer's request, and the inviter's answer."""

import io
from collections import defaultdict
from contextlib import suppress

from ledger.errors import run
from ledger.format.record import canonical
from ledger.format.text import quoted
from ledger.format.times import format_time, now_ms
from ledger.membership import age
from ledger.membership.codes import Body, check_request, parse_request
from ledger.membership.messages import MembershipError, digest, fingerprint_of, require
from ledger.membership.roster import count_shared, list_people, list_recipients
from ledger.membership.signers import load_membership, save_membership
from ledger.membership.state import Amendment, Branch, Invitation, Joining, Membership
from ledger.store.health import verify_checkpoint
from ledger.sync.attachment import removal_command
from ledger.sync.changes import find_limit, sign
from ledger.sync.remotes.names import seq_of
from ledger.sync.rosters import list_paths, read_branch, read_small_file
from ledger.sync.state import FileInfo, Round

CODE_LIFETIME_MS = 7 * 86_400_000
_MAX_REQUEST_BYTES = 1 << 20


def describe_wait(joining: Joining) -> str:
    code, key = joining["code"], joining["request"]["body"]["key"]
    inviter, until = quoted(code["inviter"], 300), format_time(code["expires"])[:10]
    if now_ms() > code["expires"]:
        return f"{inviter} did not admit this machine before its code expired on {until}. Ask for a new code."
    return (
        f"Waiting for {inviter} to sync, which admits this machine as {fingerprint_of(key)}. "
        f"The code works once, until {until}. If it is refused, the inviter's `memseal status` says why."
    )


def await_admission(round: Round) -> None:
    """Accept the roster that admits this machine. Until there is one, keep the request in place."""
    membership = load_membership(round.store)
    joining, requests = membership.joining, round.listing.requests
    assert joining
    code, path = joining["code"], joining["path"]
    for candidate in sorted(round.listing.rosters, key=seq_of, reverse=True):
        with suppress(MembershipError):
            branch = read_branch(round, membership, candidate)
            pin = _check_admission(branch, joining)
            if count_shared(branch["chain"], membership.chain) < len(membership.chain):
                save_membership(round.store, membership._replace(rival=branch))
                return
            admitted = membership._replace(branch=branch, pin=pin, joining=None, leaving=False)
            round.report_cuts(save_membership(round.store, admitted))
            round.changes.append(f"This machine has joined, as {fingerprint_of(membership.key)}.")
            if requests.pop(path, None):
                round.remove(path)
            return
    # Only the inviter can read the file, so any change to it counts as damage.
    if path not in requests or round.cache.seen.get(path) != FileInfo(requests[path]):
        content = age.encrypt(canonical(joining["request"]), [code["recipient"]])
        requests[path] = round.place.write(path, io.BytesIO(content))
        round.cache.seen[path] = FileInfo(requests[path])
        round.files_written += 1
    round.warnings.append(describe_wait(joining))


def _check_admission(branch: Branch, joining: Joining) -> int:
    """Return the `seq` of the code's roster, if a later one that the code's key signed adds this machine."""
    code, key = joining["code"], joining["request"]["body"]["key"]
    rosters = [signed["roster"] for signed in branch["chain"]]
    first = next(roster for roster in rosters if key in roster["members"])
    hashes = [digest(roster) for roster in rosters[: first["seq"]]]
    require(code["roster"] in hashes and first["signer"] == code["key"], "it is not the inviter's")
    require((first["space"], first["own"]) == (code["space"], code["team"] is None), "it is another space's")
    return hashes.index(code["roster"])


def withdraw_files(round: Round, before: Membership, after: Membership) -> None:
    """Delete a request that is given up, and the roster of a space that its only member gives up."""
    if before.joining and before.joining["path"] in round.listing.requests:
        round.remove(before.joining["path"])
    if before.branch and not after.branch and len(before.tip["members"]) == 1:
        for path in round.listing.rosters.keys() & list_paths(before.branch):
            round.remove(path)


def is_open(invitation: Invitation) -> bool:
    return not (invitation["closed"] or invitation["usedBy"] or now_ms() > invitation["code"]["expires"])


def answer_requests(round: Round) -> None:
    """Admit each newcomer who alone answers an open code, and name every other request."""
    store, membership = round.store, load_membership(round.store)
    is_admin = membership.is_admin(store.keys.state())
    invitations: dict[str, Invitation] = {
        digest(each["code"]): {
            **each,
            "closed": each["closed"] or not is_admin or each["code"]["key"] != membership.key,
        }
        for each in membership.invitations
        if now_ms()
        < each["code"]["expires"] + CODE_LIFETIME_MS  # a late request can still be told why it fails
    }
    if list(invitations.values()) != list(membership.invitations):
        save_membership(store, membership._replace(invitations=list(invitations.values())))

    answers: defaultdict[str, dict[str, Body]] = defaultdict(dict)
    for path in sorted(round.listing.requests) if invitations else ():
        try:
            request = parse_request(read_small_file(round, path, membership.identity, _MAX_REQUEST_BYTES))
            body = request["body"]
            require(body["code"] in invitations, "it answers no code of this machine's")
            check_request(request, invitations[body["code"]]["code"])
            _check_newcomer(round, membership, invitations[body["code"]], body)
            answers[body["code"]][path] = body
        except MembershipError as error:
            round.warnings.append(f"The request {path} was refused: " + error.message + ".")

    for code, bodies in answers.items():
        invitation, body = invitations[code], next(iter(bodies.values()))
        if len({(each["key"], each["recipient"]) for each in bodies.values()}) > 1:
            invitation["closed"] = True
            save_membership(store, load_membership(store)._replace(invitations=list(invitations.values())))
            round.warnings.append(
                f"Two machines used the code for {quoted(invitation['person'])}, so neither was admitted. Someone "
                "else has seen that code. Send a new one by another channel."
            )
            continue
        if not invitation["usedBy"]:
            if _is_listed(load_membership(store), body):  # it answered two codes at once
                continue
            invitation["usedBy"] = body["key"]
            admitted = _admit(round, invitation["person"], body)
            round.report_cuts(
                save_membership(store, admitted._replace(invitations=list(invitations.values())))
            )
            round.changes.append(
                f"Admitted {admitted.name_of(body['key'])}, as {fingerprint_of(body['key'])}."
            )
        for path in bodies:
            round.remove(path)


def _is_listed(membership: Membership, body: Body) -> bool:
    return body["key"] in list_people(membership.tip) or body["recipient"] in list_recipients(
        membership.chain
    )


def _check_newcomer(round: Round, membership: Membership, invitation: Invitation, body: Body) -> None:
    """Raise MembershipError unless the request may be admitted, or has been."""
    if (user := invitation["usedBy"]) == body["key"]:
        return
    if user:
        command = removal_command(round.store, fingerprint_of(user))
        raise MembershipError(
            f"its code has already admitted {fingerprint_of(user)}, so two machines had that code. Ask "
            "whom you invited for their fingerprint. If it is another, " + run(*command)
        )
    require(now_ms() <= invitation["code"]["expires"], "its code has expired")
    require(not invitation["closed"], "its code was closed")
    require(not _is_listed(membership, body), "its key is or was a member, and needs `memseal recover` first")
    age.encrypt(b"", [body["recipient"]])  # one that age refuses would stop every later roster


def _admit(round: Round, name: str, body: Body) -> Membership:
    """Return the membership with the newcomer added, and with its earlier keys removed."""
    membership = load_membership(round.store)
    amendment, people = Amendment(membership), list_people(membership.tip)
    person = amendment.find_person(name)
    with round.store.read() as snapshot:
        for key, offered in body["earlier"].items():
            heads = filter(
                None, (verify_checkpoint(note or "", key) for note in (find_limit(snapshot, key), offered))
            )
            longest = max(heads, key=lambda head: head.size, default=None)
            if key != membership.key and (
                people[key] == person if key in people else longest and longest.size
            ):
                amendment.remove(key, person, longest.note if longest else None)
    amendment.add(body["key"], body["recipient"], person, body["machine"])
    return sign(round.store, amendment, membership)
