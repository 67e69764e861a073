"""Both sides of a join: the newcomer's request, and the inviter's answer."""

from collections import defaultdict
from contextlib import suppress
from typing import TypedDict

from ledger.errors import Message, run
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.store.health import verify_checkpoint
from ledger.sync import unsent
from ledger.sync.attachment import removal_command
from ledger.sync.membership import age
from ledger.sync.membership.codes import MAX_REQUEST_BYTES, Body, check_request, parse_request
from ledger.sync.membership.messages import MembershipError, digest, fingerprint_of, require
from ledger.sync.membership.roster import count_shared, find_admission, list_people, list_recipients
from ledger.sync.membership.signers import load_membership, save_membership, sign_amendment
from ledger.sync.membership.state import Amendment, Branch, Invitation, Joining, Membership, read_membership
from ledger.sync.remotes.names import seq_of
from ledger.sync.renewals import choose_limit
from ledger.sync.rosters import list_paths, read_branch, read_small_file
from ledger.sync.state import Round
from ledger.system.hints import command_line

CODE_LIFETIME_MS = 7 * 86_400_000
"""By the inviter's clock, which is the one that decides."""


class Waiting(TypedDict):
    """A machine that has asked to join the user's own, and can read nothing until a person admits it."""

    machine: str
    """The name that it gave itself. Only the fingerprint identifies it."""
    fingerprint: str
    key: str
    command: str
    """The command that admits it."""


def list_waiting(store: Store) -> list[Waiting]:
    """Return the machines that waited for approval when the location was last read."""
    membership = read_membership(store.log.keys.state())
    machines: dict[str, str] = {}
    for invitation in filter(is_open, membership.invitations if membership else ()):
        machines |= invitation.get("asking", {})
    return [
        Waiting(
            machine=machine,
            fingerprint=fingerprint_of(key),
            key=key,
            command=command_line(("sync", "--admit", fingerprint_of(key)), store.log.paths),
        )
        for key, machine in sorted(machines.items())
    ]


def describe_request(waiting: Waiting) -> Message:
    fingerprint = waiting["fingerprint"]
    return (
        f"A machine called {quoted(waiting['machine'])} asks for every memory, as {fingerprint}. Only the user may "
        "decide. If `memseal join` printed that fingerprint on a machine of yours, "
        + run("sync", "--admit", fingerprint)
        + ". If not, "
        + run("sync", "--refuse", fingerprint)
        + "."
    )


def describe_wait(joining: Joining) -> str:
    code, key = joining["code"], joining["request"]["body"]["key"]
    inviter, until = quoted(code["inviter"], 300), format_time(code["expires"])[:10]
    if now_ms() > code["expires"]:
        return f"{inviter} did not admit this machine before its code expired on {until}. Ask for a new code."
    if code["team"] is None:
        return (
            f"Waiting for approval on {inviter}, until {until}. There, run "
            f"`memseal sync --admit {fingerprint_of(key)}`. That is this machine's fingerprint."
        )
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
            if membership.leaving:
                unsent.erase_forgotten(round.store)
            limits = unsent.find_removals(round.store, branch["chain"])
            round.changes += unsent.keep_past_limits(round.store, limits)
            admitted = membership._replace(branch=branch, pin=pin, joining=None, leaving=False)
            round.report_cuts(save_membership(round.store, admitted))
            round.changes.append(f"This machine has joined, as {fingerprint_of(membership.key)}.")
            if requests.pop(path, None):
                round.remove(path)
            return
    # Only the inviter can read the file, so any change to it counts as damage.
    if not round.is_in_place(requests, path) and now_ms() <= code["expires"]:
        round.put(requests, path, joining["request"], [code["recipient"]])
    round.warnings.append(describe_wait(joining))


def _check_admission(branch: Branch, joining: Joining) -> int:
    """Return the `seq` of the code's roster, if a later one that the code's key signed adds this machine."""
    code, key = joining["code"], joining["request"]["body"]["key"]
    rosters = [signed["roster"] for signed in branch["chain"]]
    first = find_admission(branch["chain"], key)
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
    """Admit each teammate who alone answers an open code, and each own machine that a person has approved."""
    for code, bodies in read_requests(round).items():
        membership = load_membership(round.store)
        invitation = next(each for each in membership.invitations if digest(each["code"]) == code)
        if chosen := invitation["usedBy"] or invitation.get("approved"):
            bodies = {path: body for path, body in bodies.items() if body["key"] == chosen}
        elif membership.tip["own"]:
            continue
        if len({(body["key"], body["recipient"]) for body in bodies.values()}) > 1:
            save_membership(round.store, replace_invitation(membership, {**invitation, "closed": True}))
            round.warnings.append(
                f"Two machines used the code for {quoted(invitation['person'])}, so neither was admitted. Someone "
                "else has seen that code. Send a new one by another channel."
            )
            continue
        if bodies and not invitation["usedBy"]:
            body = next(iter(bodies.values()))
            if _is_listed(membership, body):  # it answered two codes at once
                continue
            _admit(round, invitation, body)
        for path in bodies:
            round.remove(path)


def replace_invitation(membership: Membership, new: Invitation) -> Membership:
    invitations = [new if each["code"] == new["code"] else each for each in membership.invitations]
    return membership._replace(invitations=invitations)


def read_requests(round: Round) -> dict[str, dict[str, Body]]:
    """Return the valid requests, by their code's hash and their path. Save who waits, and name the rest."""
    membership = load_membership(round.store)
    invitations = _list_invitations(round.store, membership)
    answers: defaultdict[str, dict[str, Body]] = defaultdict(dict)
    paths = sorted(round.listing.requests) if invitations else []
    for path in paths:
        try:
            request = parse_request(read_small_file(round, path, membership.identity, MAX_REQUEST_BYTES))
            body = request["body"]
            require(body["code"] in invitations, "it answers no code of this machine's")
            invitation = invitations[body["code"]]
            check_request(request, invitation["code"])
            if body["key"] in invitation.get("refused", ()):
                round.remove(path)
            else:
                _check_newcomer(round, membership, invitation, body)
                answers[body["code"]][path] = body
        except age.OthersFileError:
            continue  # it answers another machine's code
        except MembershipError as error:
            round.warnings.append(f"The request {path} was refused: " + error.message + ".")
    if membership.tip["own"]:
        for code, invitation in invitations.items():
            invitation["asking"] = {body["key"]: body["machine"] for body in answers.get(code, {}).values()}
    if list(invitations.values()) != list(membership.invitations):
        save_membership(round.store, membership._replace(invitations=list(invitations.values())))
    return answers


def _list_invitations(store: Store, membership: Membership) -> dict[str, Invitation]:
    """Return the invitations by their code's hash. Those that this key can no longer honour are closed."""
    is_admin, invitations = membership.is_admin(store.log.keys.state()), dict[str, Invitation]()
    for each in membership.invitations:
        code = each["code"]
        if now_ms() < code["expires"] + CODE_LIFETIME_MS:  # a late request can still be told why it fails
            is_closed = each["closed"] or not is_admin or code["key"] != membership.key
            invitations[digest(code)] = {**each, "closed": is_closed}
    return invitations


def _is_listed(membership: Membership, body: Body) -> bool:
    keys, recipients = list_people(membership.tip), list_recipients(membership.chain)
    return body["key"] in keys or body["recipient"] in recipients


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


def _admit(round: Round, invitation: Invitation, body: Body) -> None:
    """Sign and save a roster that adds the newcomer and removes its earlier keys, and use up the code."""
    store, membership = round.store, load_membership(round.store)
    amendment, people = Amendment(membership), list_people(membership.tip)
    person = amendment.find_person(invitation["person"])
    with store.index.read() as snapshot:
        for key, offered in body["earlier"].items():
            limit = verify_checkpoint(choose_limit(snapshot, key, offered) or "", key)
            is_theirs = people[key] == person if key in people else bool(limit and limit.size)
            if is_theirs and key != membership.key:
                amendment.remove(key, person, limit.note if limit else None)
    amendment.add(body["key"], body["recipient"], person, body["machine"])
    others = {key: name for key, name in invitation.get("asking", {}).items() if key != body["key"]}
    refused = [*invitation.get("refused", ()), *others]
    used: Invitation = {**invitation, "usedBy": body["key"], "asking": {}, "refused": refused}
    admitted = replace_invitation(sign_amendment(store, amendment, membership), used)
    round.report_cuts(save_membership(store, admitted))
    round.changes.append(f"Admitted {admitted.name_of(body['key'])}, as {fingerprint_of(body['key'])}.")
    for key, name in others.items():
        round.changes.append(
            f"Turned down {quoted(name)} ({fingerprint_of(key)}), which had the same code. A code admits one machine."
        )
