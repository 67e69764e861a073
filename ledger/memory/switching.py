"""`project off` and `project on`, and the check that hooks, tools and imports make.

The list is a setting in the key directory, so it holds on this machine, and needs no memory of the project.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ledger.errors import InputError, MemsealError, run
from ledger.memory.caller import Caller
from ledger.memory.gate import ALL_PROJECTS
from ledger.memory.off import find_off, is_same_project, list_off
from ledger.memory.projects import check_project, interpret, list_projects
from ledger.memory.replies import SwitchReply
from ledger.memory.spaces import Spaces
from ledger.memory.validation import check_label
from ledger.proof.text import quoted
from ledger.store.index.projects import full_name
from ledger.store.state import State
from ledger.system.git import Project, Workplace, detect_project, name_folder, parse_remote


def is_off(spaces: Spaces, here: Workplace) -> bool:
    """Return whether memory is off in this project or folder. It builds no index, and reads none if nothing is off."""
    return bool(_find_causes(spaces, here))


def _find_causes(spaces: Spaces, here: Workplace) -> list[Project]:
    """Return the projects and folders, of those that are off, that make it so here."""
    entries = list_off(spaces.log.settings)
    if not entries:
        return []
    if found := find_off(entries, here, None):
        return found
    with suppress(MemsealError):  # whatever the caller does next reports a store that cannot be read
        if here.project and spaces.is_quick_to_open():
            with spaces.personal.index.read() as snapshot:
                return find_off(entries, here, snapshot)
    return []


def require_on(spaces: Spaces, workplace: Workplace, asked: str | None) -> None:
    """Refuse an agent's call where memory is off, or about a project where it is."""
    places = [workplace]
    if asked and asked != ALL_PROJECTS:
        places.append(Workplace(interpret(asked, workplace.project)))
    for here in places:
        if causes := _find_causes(spaces, here):
            name = full_name(causes[0])
            raise InputError(
                f"Memory is off in {quoted(name, 300)}, as the user chose. Nothing was read or stored. "
                "Go on without it. To turn it on, " + run("project", "on", name) + ".",
                code="project_off",
            )


def turn_off(spaces: Spaces, caller: Caller, name: str | None) -> SwitchReply:
    here = _find_workplace(caller, name)
    log, chosen = spaces.personal.log, here.project or here.folder or ""
    log.require_writable()
    if not log.exists():
        log.create()
    with spaces.read() as view:
        snapshot = view.personal
        check_project(snapshot, here.project)
        known = list_projects(snapshot, None, view.teams)["projects"]
        entry = chosen if isinstance(chosen, Project) else Project(chosen)
        same = [each for each in known if is_same_project(entry, each["name"], snapshot)]
    # Its other names are saved too, for a hook that has no time to build the index.
    others = (other for each in same for other in (each["name"], *each["otherNames"]))
    _change(spaces, add=[entry, *map(Project, filter(_is_full, others))])
    reply = SwitchReply(status="off", project=str(full_name(chosen)))
    if here.project and not same and not isinstance(chosen, Project):
        reply["note"] = (
            "No memory has that project yet. To check its name, " + run("project", "list") + " there."
        )
    return reply


def turn_on(spaces: Spaces, caller: Caller, name: str | None) -> SwitchReply:
    here = _find_workplace(caller, name)
    entries, chosen = list_off(spaces.log.settings), here.project or here.folder or ""
    spaces.personal.log.require_writable()
    with spaces.personal.index.read() as snapshot:
        check_project(snapshot, here.project)
        same = [entry for entry in entries if is_same_project(entry, chosen, snapshot)]
        outer = [entry for entry in find_off(entries, here, snapshot) if entry not in same]
        are_several = not all(is_same_project(entry, same[0], snapshot) for entry in same)
    if are_several and not isinstance(chosen, Project) and not _is_full(chosen):
        listed = ", ".join(quoted(entry, 300) for entry in same[:6])
        raise InputError(
            f"{quoted(chosen, 300)} matches more than one project: {listed}. Choose one of these."
        )
    if same:
        _change(spaces, remove=same)
    reply = SwitchReply(status="off" if outer else "on", project=str(full_name(chosen)))
    if outer:
        step = run("project", "on", full_name(outer[0]))
        reply["note"] = f"It lies in {quoted(outer[0], 300)}, which is off. To turn that on, " + step + "."
    elif not same:
        reply["note"] = "It was not off. To see what is, " + run("project", "list") + "."
    return reply


def _is_full(name: str) -> bool:
    """Return whether a name says more than `shop`, which other projects may be called too."""
    return "/" in name or "#" in name


def _find_workplace(caller: Caller, name: str | None) -> Workplace:
    """Return what a name means: a project, a remote's URL, or a folder's path. With none, where the caller works."""
    name = (check_label("name", name) or "").strip()
    if not name:
        here = caller.workplace
    elif name in (".", "..") or name.startswith(("./", "../", ".\\", "..\\", "~")) or os.path.isabs(name):
        path = Path(os.path.expanduser(name)).resolve()
        project = detect_project(path)
        here = Workplace(project) if project else Workplace(None, name_folder(path))
    else:
        here = Workplace(caller.interpret(parse_remote(name) or name.removesuffix("/").removesuffix(".git")))
    if not any(here) or here.project == ALL_PROJECTS:
        raise InputError("That is no single project or folder. Name one, or " + run("project", "list") + ".")
    return here


def _change(spaces: Spaces, add: Sequence[Project] = (), remove: Sequence[Project] = ()) -> None:
    def change(state: State) -> State:
        by_name: dict[str, Project] = {}
        for entry in (*list_off(state.settings), *add):
            by_name.setdefault(full_name(entry).casefold(), entry)
        for entry in remove:
            by_name.pop(full_name(entry).casefold(), None)
        saved = [{"name": str(entry), "checkout": entry.checkout} for entry in by_name.values()]
        return state.with_settings(projectsOff=saved)

    spaces.log.keys.change(change)
