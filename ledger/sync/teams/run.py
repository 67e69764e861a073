"""`sync` as a person asks for it: every space, or one."""

from collections.abc import Callable
from functools import partial
from typing import TypedDict

from ledger.errors import InputError, MemsealError, run
from ledger.memory.routing import find_team
from ledger.memory.spaces import Spaces
from ledger.proof.text import quoted
from ledger.search.view import PERSONAL
from ledger.sync import run as rounds
from ledger.sync.attachment import render_commands, update_attachment
from ledger.sync.membership.roster import list_people
from ledger.sync.membership.signers import load_membership, save_membership, sign_amendment
from ledger.sync.membership.state import Amendment, read_membership
from ledger.sync.remotes.base import normalize_location
from ledger.sync.replication.trust import check_name, name_machine
from ledger.sync.rosters import accept_roster
from ledger.sync.run import SyncReply
from ledger.sync.start import start_space
from ledger.sync.state import Round
from ledger.sync.teams.spaces import changing, choose_store, require_space
from ledger.system.progress import Progress


class KeysReply(TypedDict):
    identities: list[str]
    """Each epoch's age identity. Together they open every file."""
    keys: list[str]
    """The verifier key of each member, past or present."""


def sync(
    spaces: Spaces,
    location: str | None,
    progress: Progress,
    *,
    team: str | None,
    encrypt: bool,
    accept: str | None,
    machine: str | None,
) -> SyncReply:
    if encrypt and accept is not None:
        raise InputError("--encrypt and --accept-roster do not go together. Use one of them.")
    if machine is not None:
        if location is not None and team is None and not encrypt:  # a refusal must leave no trace
            rounds.require_membership(spaces.personal, normalize_location(location, spaces.paths))
        _rename_machine(spaces, machine)
    if team is None and location is None and not encrypt and accept is None and spaces.teams():
        return _sync_all(spaces, progress)
    with choose_store(spaces, team) as store:
        prepare: Callable[[Round], None] | None = None
        if accept is not None:
            require_space(store)
            prepare = partial(accept_roster, pasted=accept)
        elif encrypt and team is None:
            prepare = start_space
        reply = rounds.sync(store, location, progress, prepare)
    if team is None:
        spaces.embed_new(progress)
        return reply
    return render_commands(store, reply)


def _sync_all(spaces: Spaces, progress: Progress) -> SyncReply:
    """Sync each space. One that fails does not stop the others."""
    replies = []
    if spaces.personal.log.settings.get("sync"):
        replies.append(_sync_one(spaces, PERSONAL, None, progress))
    total = SyncReply(**replies[0]) if replies else _build_empty_reply(PERSONAL, "", [])
    for team, space in spaces.teams():
        if space.log.settings.get("sync") or "encrypt" not in space.log.settings:
            replies.append(reply := _sync_one(spaces, team.name, team.id, progress))
            for count in ("received", "restored", "sent", "filesRead", "filesWritten", "filesRemoved"):
                total[count] += reply[count]
            for notes in ("changes", "problems", "warnings"):
                total[notes] = total[notes] + [f"Team {quoted(team.name)}: " + note for note in reply[notes]]
        else:
            with space.log.translate_errors():
                update_attachment(space)  # a `team leave` may have been interrupted
    statuses = {reply["status"] for reply in replies}
    if "failed" in statuses:
        total["status"] = "failed"
    elif "synced" in statuses:
        total["status"] = "synced"
    total["spaces"] = replies
    total.pop("space")
    return total


def _sync_one(spaces: Spaces, name: str, id: str | None, progress: Progress) -> SyncReply:
    space = find_team(spaces, id)[1] if id else spaces.personal
    space.accesses.flush()
    try:
        with choose_store(spaces, id) as store:
            reply = rounds.sync(store, None, progress)
    except MemsealError as error:
        if error.code == "read_only":
            raise
        return _build_empty_reply(name, space.log.settings.get("sync") or "", [error.message])
    spaces.embed_new(progress)
    reply["space"] = name
    return render_commands(store, reply) if id else reply


def _build_empty_reply(name: str, location: str, problems: list[str]) -> SyncReply:
    return SyncReply(
        status="failed" if problems else "unchanged",
        space=name,
        location=location,
        first=False,
        encrypted=True,
        held=False,
        received=0,
        restored=0,
        sent=0,
        filesRead=0,
        filesWritten=0,
        filesRemoved=0,
        signers=[],
        waiting=[],
        strays=[],
        plainFiles=[],
        changes=[],
        problems=problems,
        warnings=[],
    )


def show_keys(spaces: Spaces, team: str | None) -> KeysReply:
    with choose_store(spaces, team) as store:
        require_space(store)
        with rounds.syncing(store):
            membership = load_membership(store)
            if not membership.branch:
                raise InputError("This machine has not joined yet, so it has no keys. " + run("status") + ".")
            secrets = membership.branch["secrets"]
            save_membership(store, membership._replace(shown=len(secrets)))
    return {"identities": secrets, "keys": list(list_people(membership.tip))}


def _rename_machine(spaces: Spaces, name: str) -> None:
    """Name this machine. A team keeps the name that it has."""
    store, name = spaces.personal, check_name("machine", name)
    store.log.create()
    membership = read_membership(state := store.log.keys.state())
    if not (membership and membership.is_member(state)):
        with store.log.translate_errors():
            name_machine(store, state.current or "", name)
    elif membership.names["machines"][membership.key] != name:
        with changing(store, []) as membership:
            amendment = Amendment(membership)
            amendment.machines[membership.key] = name
            save_membership(store, sign_amendment(store, amendment, membership))
