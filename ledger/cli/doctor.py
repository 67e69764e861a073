"""The `doctor` command: checks each store, its model, sync, teams and each client, and gives each fault's fix."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from ledger.cli.output import count, echo, indent, quote
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import AUDIT, REPAIR, MemsealError, run
from ledger.system.hints import name_space, store_flags

if TYPE_CHECKING:
    from ledger.agents.clients.checks import Finding

commands = Commands()


@commands.add("doctor", "memseal doctor")
def doctor(session: Session) -> None:
    """Check each store in use, search by meaning, sync, teams and each client.

    It starts each client's server and hook, and gives the fix for each fault. It exits 1 if there is one.
    """
    from ledger.agents.clients.catalog import find_installed
    from ledger.agents.clients.checks import Finding, check_clients, list_stores
    from ledger.agents.clients.commands import Store

    clients, findings = find_installed(), _check_store(session, "")
    for store in list_stores(clients):
        if not session.paths or store != Store.at(session.paths):
            other = Session(user=store.user, data_dir=str(store.data_dir), key_dir=str(store.key_dir))
            with closing(other):
                findings += _check_store(other, f" of {store}")
    of_clients = list(check_clients(clients, store_flags(session.paths)))
    findings += of_clients or [Finding("Clients", "note", "None was found.")]
    checks = [{name: value for name, value in each._asdict().items() if value} for each in findings]
    faults = sum(each.status == "fault" for each in findings)
    reply = {"status": "failed" if faults else "ok", "faults": faults, "checks": checks}
    session.show(reply, _print_checks, failed=bool(faults))


def _check_store(session: Session, suffix: str) -> list[Finding]:
    """Return the findings on one store, with commands that name it."""
    from ledger.agents.clients.checks import Finding

    findings: list[Finding] = []
    try:
        findings.extend(_read_status(session))
    except MemsealError as error:
        findings.append(Finding("Store", "fault", error.message))
    return [
        Finding(subject + suffix, status, session.render(detail), session.render(fix))
        for subject, status, detail, fix in findings
    ]


def _read_status(session: Session) -> Iterator[Finding]:
    from ledger.agents.clients.checks import Finding

    damaged = []
    with suppress(MemsealError):  # `status` reports a store that cannot be opened
        damaged = [store for store in session.spaces.stores() if not store.index.check(thorough=True)]
    status = session.ledger.status()  # this read rebuilds a damaged index
    for store in damaged:
        if store.index.file.is_built():
            yield Finding(
                "Index", "note", f"{store.index.file.path} was damaged, and is rebuilt. No memory was lost."
            )
        else:
            fix = name_space(store.team, REPAIR) if store.team else REPAIR
            yield Finding("Index", "fault", f"{store.index.file.path} is damaged.", fix)
    problems = [each["message"] for each in status["problems"] if each["kind"] != "witness"]
    if not status["problems"] and "warning" in status:
        problems.append(status["warning"])
    yield from (Finding("Store", "fault", problem, "To check every record, " + AUDIT) for problem in problems)
    if status["status"] == "none":
        yield Finding(
            "Store", "ok", f"There is none yet. The first memory creates it in {status['dataDir']}."
        )
    elif not problems:
        yield Finding("Store", "ok", f"{count(status['memories'], 'memory')} in {status['store']}.")
    for service in status.get("stamps", ()):
        if "message" in service:  # its last sentence is the fix
            detail, _, fix = session.render(service["message"]).rpartition(". ")
            is_alarm = service["status"] == "refused"
            yield Finding(service["kind"].title(), "fault" if is_alarm else "note", detail + ".", fix)
    for name in status.get("projectsOff", ()):
        yield Finding(
            "Project",
            "note",
            f"Memory is off in {quote(name)}.",
            "To turn it on, " + run("project", "on", name) + ".",
        )
    for space in status.get("spaces", ()):
        yield from _check_space(space, problems)

    if status["status"] == "none" or (status["status"] == "failed" and problems):
        return
    for path, lost in session.ledger.outdated_notes().items():
        detail = f"{quote(path)} has lost lines of {count(lost, 'memory')}. Those no longer come unasked."
        yield Finding(
            "Imported notes", "note", detail, "To catch up, " + run("import", "--update", path) + "."
        )
    if "semantic" not in status:
        yield Finding("Search by meaning", "note", "It is off.", run("semantic", "enable") + ".")
    else:
        with session.spaces.personal.index.read() as snapshot:
            session.spaces.personal.embedder.similarity(snapshot, "a trial")
        failure = session.spaces.personal.embedder.warning
        yield Finding(
            "Search by meaning", "fault" if failure else "ok", failure or f"{status['semantic']} loads."
        )


def _check_space(space: Reply, reported: list[str]) -> Iterator[Finding]:
    """Check the personal store's sync, or a team's. Waiting to be admitted is a fault; waiting for a guest is not."""
    from ledger.agents.clients.checks import Finding

    subject, sync = f"Team {quote(space['name'])}" if space["id"] else "Sync", space["sync"]
    fix, failures = "Then " + run("sync") + ".", sync["next"] if sync else []
    if space["state"] == "failed" and reported:
        return
    if sync and not sync["problems"] and _is_missing(sync["location"]):
        team_flag = ("--team", space["name"]) if space["id"] else ()
        moving = run("sync", "NEW_LOCATION", *team_flag)
        detail = (
            f"The folder {sync['location']} is missing, or empty. Mount it. If it has moved, " + moving + "."
        )
        yield Finding(subject, "fault", detail, fix)
    elif sync and not space["next"]:
        yield Finding(subject, "ok", f"With {sync['location']}; last at {sync['lastSync'] or 'no time yet'}.")
    for line in space["next"]:
        is_fault = line in failures or space["state"] not in ("member", "admin")
        yield Finding(subject, "fault" if is_fault else "note", line, fix)


def _is_missing(location: str) -> bool:
    """Return whether the location is a folder that is gone, or an empty mount point."""
    try:
        return os.path.isabs(location) and not os.listdir(location)
    except OSError:
        return True


def _print_checks(reply: Reply) -> None:
    for check in reply["checks"]:
        label = "FAULT" if check["status"] == "fault" else check["status"]
        echo(f"{label:<6}{check['subject']}: {indent(check['detail'])}")
        if "fix" in check:
            echo(f"      {check['fix']}")
    echo(f"\n{count(reply['faults'], 'fault')}." if reply["faults"] else "\nNo faults.")
