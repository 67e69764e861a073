"""The inviter's commands: make and cancel codes, and approve one of the user's own machines.

A code works once, for seven days. The rounds that follow do the rest (`sync/joins.py`).
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

from ledger.errors import InputError, NotFoundError, run, sentences
from ledger.memory.routing import fold
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.sync.changes import take_changes
from ledger.sync.joins import CODE_LIFETIME_MS, is_open, list_waiting, read_requests, replace_invitation
from ledger.sync.membership import age
from ledger.sync.membership.codes import Code, format_code, parse_fingerprint
from ledger.sync.membership.messages import digest, fingerprint_of
from ledger.sync.membership.signers import load_membership, save_membership
from ledger.sync.membership.state import Invitation, Membership
from ledger.sync.remotes.base import normalize_location
from ledger.sync.replication.trust import ME, check_name
from ledger.sync.round import open_round
from ledger.sync.run import require_location, syncing
from ledger.sync.start import describe_unshared
from ledger.sync.teams.spaces import choose_store, refresh, require_admin, require_space
from ledger.system.progress import no_progress


class InviteReply(TypedDict):
    code: str
    expires: str
    fingerprint: str
    """This machine's. `join` shows it too."""
    warnings: list[str]


class CancelReply(TypedDict):
    status: Literal["cancelled"]
    count: int


def check_person(name: str) -> str:
    if fold(name := check_name("person", name)) == ME:
        raise InputError(f"A teammate cannot be called {quoted(name)}. Use a name that the others know.")
    return name


def invite(spaces: Spaces, team: str | None, name: str | None) -> InviteReply:
    if (team is None) != (name is None):
        raise InputError(
            "For a teammate, pass both --team and --name. For another of your machines, pass neither."
        )
    person = ME if name is None else check_person(name)
    with choose_store(spaces, team) as store:
        require_space(store)
        with syncing(store):
            require_admin(store, membership := refresh(store))
            code = _make_code(store, membership)
            text = format_code(code)
            invitation = Invitation(code=code, person=person, closed=False, usedBy=None)
            save_membership(store, membership._replace(invitations=[*membership.invitations, invitation]))
            warnings = take_changes(store)
    if team:
        warnings.append(
            "The code is a password. With access to the sync location, it opens all of the team's memories."
        )
    else:
        warnings += describe_unshared(store)
    if team and fold(person) in map(fold, membership.names["people"].values()):
        warnings.append(
            f"The team knows {quoted(person)} already. The new machine joins as that same person."
        )
    return InviteReply(
        code=text,
        expires=format_time(code["expires"]),
        fingerprint=fingerprint_of(code["key"]),
        warnings=warnings,
    )


def cancel_invitations(spaces: Spaces, team: str | None, name: str | None) -> CancelReply:
    """Close the open codes, or one person's. It does not sync first, since that could admit someone."""
    with choose_store(spaces, team) as store:
        require_space(store)
        with syncing(store):
            return {"status": "cancelled", "count": close_codes(store, name)}


def close_codes(store: Store, name: str | None) -> int:
    membership = load_membership(store)
    chosen = [
        each
        for each in membership.invitations
        if is_open(each) and (name is None or fold(name) == fold(each["person"]))
    ]
    after: list[Invitation] = [
        {**each, "closed": each["closed"] or each in chosen} for each in membership.invitations
    ]
    save_membership(store, membership._replace(invitations=after))
    return len(chosen)


def decide(
    spaces: Spaces, location: str | None, *, team: str | None, admit: str | None, refuse: str | None
) -> None:
    """Save a person's answers to machines that ask to join their own. The next round carries them out."""
    if team is not None:
        raise InputError("A team's join needs no approval. Leave out --team, or --admit and --refuse.")
    admitted, refused = (None if each is None else parse_fingerprint(each) for each in (admit, refuse))
    if admitted == refused:
        raise InputError("--admit and --refuse name the same machine. Use one of them.")
    store = spaces.existing
    require_space(store)
    location = require_location(store) if location is None else normalize_location(location, spaces.paths)
    with syncing(store):
        if load_membership(store).is_member(store.log.keys.state()):
            with open_round(store, location, no_progress, create=False) as round:
                read_requests(round)
        membership = load_membership(store)
        if refused:
            membership = _refuse(store, membership, refused)
        if admitted:
            membership = _approve(store, membership, admitted)
        save_membership(store, membership)


def _approve(store: Store, membership: Membership, fingerprint: str) -> Membership:
    if _is_member(membership, fingerprint):
        return membership
    if found := _find_request(membership, fingerprint):
        invitation, key = found
        return replace_invitation(membership, {**invitation, "approved": key})
    if _was_refused(membership, fingerprint):
        step = run("invite")
        raise InputError("That machine was turned down. For a new code, " + step + ".", code="not_allowed")
    raise NotFoundError(_describe_unknown(store, fingerprint))


def _refuse(store: Store, membership: Membership, fingerprint: str) -> Membership:
    if _is_member(membership, fingerprint):
        step = run("trust", "remove", fingerprint)
        raise InputError("That machine was admitted already. To remove it, " + step + ".")
    if found := _find_request(membership, fingerprint):
        invitation, key = found
        asking = {each: name for each, name in invitation["asking"].items() if each != key}
        after: Invitation = {**invitation, "asking": asking, "refused": [*invitation.get("refused", ()), key]}
        if after.get("approved") == key:
            del after["approved"]
        return replace_invitation(membership, after)
    if _was_refused(membership, fingerprint):
        return membership
    raise NotFoundError(_describe_unknown(store, fingerprint))


def _find_request(membership: Membership, fingerprint: str) -> tuple[Invitation, str] | None:
    """Return the open invitation that a waiting machine has answered, and that machine's key."""
    for invitation in filter(is_open, membership.invitations):
        for key in invitation.get("asking", {}):
            if fingerprint_of(key) == fingerprint:
                return invitation, key
    return None


def _is_member(membership: Membership, fingerprint: str) -> bool:
    return bool(membership.branch) and fingerprint in map(fingerprint_of, membership.tip["members"])


def _was_refused(membership: Membership, fingerprint: str) -> bool:
    refused = (key for invitation in membership.invitations for key in invitation.get("refused", ()))
    return fingerprint in map(fingerprint_of, refused)


def _describe_unknown(store: Store, fingerprint: str) -> str:
    others = [f"{quoted(each['machine'])} ({each['fingerprint']})" for each in list_waiting(store)]
    return sentences(
        f"No machine has asked this one to join as {fingerprint}, so nothing was changed. Run this on the machine "
        "that made the code. If the request is still being copied, try again later. If the code has expired or was "
        "used, " + run("invite") + ".",
        f"Waiting now: {', '.join(others)}." if others else None,
    )


def _make_code(store: Store, membership: Membership) -> Code:
    location, home = store.log.settings["sync"], None
    with suppress(ValueError, RuntimeError):
        home = "~/" + Path(location).relative_to(Path.home().resolve()).as_posix()
    return Code(
        location=location,
        home=home,
        space=membership.tip["space"],
        team=membership.names["team"],
        projects=membership.names["projects"],
        inviter=membership.name_of(membership.key)[:256],
        roster=digest(membership.tip),
        key=membership.key,
        recipient=age.recipient_of(membership.identity),
        expires=now_ms() + CODE_LIFETIME_MS,
        secret=os.urandom(32).hex(),
    )
