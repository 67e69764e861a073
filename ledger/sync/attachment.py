"""The tie between a team's store and the personal one, and the commands that suit either kind of store."""

from collections.abc import Callable
from typing import TypeVar

from ledger.errors import Command, run
from ledger.memory.store import Store
from ledger.store.keydir import StoreKeys, find_keys_by_path
from ledger.store.teams import Team, list_teams, personal_paths
from ledger.sync.membership.state import read_membership
from ledger.system.hints import aim_at, command_line, render_messages

T = TypeVar("T")


def change_teams(personal: StoreKeys, edit: Callable[[list[Team]], list[Team]]) -> None:
    if edit(list_teams(personal.state())) != list_teams(personal.state()):
        personal.change(lambda s: s.with_settings(teams=[t._asdict() for t in edit(list_teams(s))]))


def update_attachment(store: Store) -> None:
    """Bring a team's entry in the personal store in line with its membership, from which it is derived."""
    state, id = store.log.keys.state(), store.log.paths.user
    if not ((personal := _find_personal(store)) and (membership := read_membership(state))):
        return
    joined, removed = bool(membership.branch) and not membership.leaving, bool(membership.removed_at)
    projects = list(membership.accepted)

    def edit(teams: list[Team]) -> list[Team]:
        return [
            team._replace(joined=joined, removed=removed, projects=projects) if team.id == id else team
            for team in teams
            if not (membership.left and team.id == id)
        ]

    change_teams(personal, edit)


def team_flag(store: Store) -> Command:
    """Return the option that picks this store's team in a command for the personal store, if it is a team's."""
    personal = _find_personal(store)
    names = {team.id: team.name for team in list_teams(personal.state())} if personal else {}
    return ("--team", names.get(store.log.paths.user, store.log.paths.user)) if personal else ()


def suggest_team(store: Store, location: str) -> str | None:
    """Return advice for someone who may have meant a team's location, and left out `--team`."""
    teams = list_teams(store.log.keys.state()) if store.log.exists() else []
    if not teams:
        return None
    name = teams[0].name if len(teams) == 1 else "NAME"
    return "If a team's space has moved there, " + run("sync", location, "--team", name) + "."


def removal_command(store: Store, fingerprint: str) -> Command:
    if flag := team_flag(store):
        return ("team", "remove", flag[1], fingerprint)
    return ("trust", "remove", fingerprint)


def render_commands(store: Store, reply: T) -> T:
    """Word a reply's commands for a terminal. Some act on a team's store, and others on the personal one."""
    personal = personal_paths(store.log.paths, store.log.settings.get("attachedTo"))

    def step(command: Command) -> str:
        aimed = aim_at(flag[1], command) if (flag := team_flag(store)) else command
        # `--space` refuses a team that is being joined or left, while its store's own paths always work.
        if "--space" in aimed and aimed != command:
            return f"run `{command_line(command, store.log.paths)}`"
        return f"run `{command_line(aimed, personal)}`"

    return render_messages(reply, lambda message: message.render(step))


def _find_personal(store: Store) -> StoreKeys | None:
    if not (user := store.log.settings.get("attachedTo")):
        return None
    return find_keys_by_path(
        store.log.paths.key_dir, personal_paths(store.log.paths, user).folder / "ledger.db"
    )


def how_to_rejoin(*, own: bool) -> str:
    inviter = "another of your machines" if own else "the admin, under the same name"
    step = run("join", "CODE", "--own") if own else run("join", "CODE")
    return (
        f"This machine has a new key, so nothing is sent. Get a new code from {inviter}, then " + step + "."
    )
