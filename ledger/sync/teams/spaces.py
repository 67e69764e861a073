"""Find and attach a personal space's teams, and change a space's membership between two rounds."""

from collections.abc import Iterator
from contextlib import contextmanager

from ledger.errors import (
    InputError,
    IntegrityError,
    MemsealError,
    Message,
    StorageError,
    run,
    sentences,
)
from ledger.memory.routing import find_team, fold
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.search.view import PERSONAL
from ledger.store.teams import Team, list_teams
from ledger.sync.attachment import change_teams, how_to_rejoin, render_commands, team_flag
from ledger.sync.changes import take_changes
from ledger.sync.joins import describe_wait
from ledger.sync.membership.messages import fingerprint_of
from ledger.sync.membership.signers import has_membership, load_membership
from ledger.sync.membership.state import Membership
from ledger.sync.renewals import WAITING
from ledger.sync.run import require_location, sync_locked, syncing
from ledger.sync.state import Stage


def require_personal(spaces: Spaces) -> Spaces:
    """Refuse a team's space, which has no teams and no machines of the user's own."""
    if flag := team_flag(spaces.personal):
        raise InputError(
            f"This command does not work on a team's space. Leave out --space, and pass --team {quoted(flag[1])} "
            "to `invite` or `sync`, or that name to a `team` command.",
            code="not_allowed",
        )
    return spaces


@contextmanager
def choose_store(spaces: Spaces, team: str | None) -> Iterator[Store]:
    """Yield the personal store or a team's. A team's errors suggest commands that act on the right one."""
    if team is None:
        yield spaces.personal
        return
    found, space = find_team(spaces, team)
    if not has_membership(space):
        raise InputError(describe_unfinished(found))
    with blaming_team(space):
        yield space


@contextmanager
def blaming_team(store: Store) -> Iterator[None]:
    try:
        yield
    except MemsealError as error:
        error.args = (render_commands(store, error.message),)
        raise


def describe_unfinished(team: Team) -> str:
    step = run("team", "leave", team.name)
    return f"Creating or joining {quoted(team.name)} was interrupted. Repeat that command, or " + step + "."


def attach(spaces: Spaces, id: str, name: str) -> tuple[Team, Store]:
    """List a team in the personal store, under a name that no other has there, and create its store."""

    def add(teams: list[Team]) -> list[Team]:
        is_taken = fold(name) in {PERSONAL, *(fold(team.name) for team in teams)}
        new = Team(id, f"{name}-{id[:4]}" if is_taken else name, [], joined=False)
        return teams if any(team.id == id for team in teams) else [*teams, new]

    spaces.personal.log.create()
    with spaces.personal.log.translate_errors():
        change_teams(spaces.personal.log.keys, add)
    team, space = find_team(spaces, id)
    with blaming_team(space), space.log.locked() as keys:
        keys.save(keys.state().with_settings(attachedTo=spaces.paths.user))
    return team, space


def find_owner(spaces: Spaces, project: str, besides: str) -> Team | None:
    """Return the team, other than the one with this id, to which a project's memories go."""
    teams = list_teams(spaces.personal.log.keys.state()) if spaces.exists() else []
    return next((t for t in teams if t.id != besides and fold(project) in map(fold, t.projects)), None)


def refresh(store: Store, until: Stage = "end") -> Membership:
    """Sync, and return the membership if this machine may act on it. The caller holds the sync lock.

    A removal syncs only `until` some stage, and goes ahead even if the location is out of reach.
    """
    reply, urgent = None, until != "end"
    if not urgent or store.log.settings.get("sync"):
        try:
            reply = sync_locked(store, require_location(store), until=until)
        except StorageError:
            if not urgent:
                raise
    membership = load_membership(store)
    if membership.joining:
        raise InputError("This machine has not joined yet. " + describe_wait(membership.joining))
    if membership.renewal:
        raise InputError(WAITING, code="not_allowed")
    if membership.rival or (reply and reply["held"] and not urgent):
        causes = reply["problems"] if reply else [run("sync") + "."]
        raise IntegrityError(sentences("Nothing was changed.", *causes))
    if not membership.is_member(store.log.keys.state()):
        raise InputError(
            sentences(*reply["problems"]) if reply else how_to_rejoin(own=membership.tip["own"]),
            code="not_allowed",
        )
    return membership


def require_admin(store: Store, membership: Membership) -> None:
    if not membership.is_admin(store.log.keys.state()):
        admin = quoted(membership.name_of(membership.tip["admin"]), 200)
        message = Message(f"Only the team's admin may do that. Ask {admin}.")
        if membership.tip["successor"] == membership.key:
            step = run("team", "admin", store.team or "NAME", fingerprint_of(membership.key))
            message += " If that machine is lost, " + step + " to take over here, which removes it."
        raise InputError(message, code="not_allowed")


@contextmanager
def changing(store: Store, warnings: list[str], until: Stage = "end") -> Iterator[Membership]:
    """Yield the latest membership, and afterwards publish what the block has saved, or say why not."""
    with syncing(store):
        yield refresh(store, until)
        publish(store, warnings)


def publish(store: Store, warnings: list[str]) -> None:
    """Sync after a change of membership, or say that the change has yet to leave this machine."""
    try:
        reply = sync_locked(store, require_location(store))
        warnings += render_commands(store, reply["problems"] + reply["warnings"])
    except (StorageError, InputError) as error:
        cause = "The change is saved, but the others see it only after this machine's next sync. "
        warnings.append(render_commands(store, cause + error.message))
    warnings[:0] = take_changes(store)


def require_space(store: Store) -> None:
    if not has_membership(store):
        step = run("sync", "LOCATION", "--encrypt")
        raise InputError("This store does not sync. For a team's space, add --team. To start, " + step + ".")
