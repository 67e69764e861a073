"""The `doctor` command: checks the store, the model, sync and each client, and says how to fix each fault."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ledger.cli.output import count, echo, indent
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import AUDIT, MemsealError, run

if TYPE_CHECKING:
    from ledger.clients.checks import Finding

commands = Commands()


@commands.add("doctor", "memseal doctor")
def doctor(session: Session) -> None:
    """Check the store, search by meaning, sync and each client.

    It starts each client's server and hook, and gives the fix for each fault. It exits 1 if there is one.
    """
    from ledger.clients.catalog import find_installed
    from ledger.clients.checks import Finding, check_clients

    findings: list[Finding] = []
    try:
        findings.extend(_check_store(session))
    except MemsealError as error:
        findings.append(Finding("Store", "fault", error.message))
    findings += list(check_clients(find_installed())) or [Finding("Clients", "note", "None was found.")]
    checks = [{name: value for name, value in each._asdict().items() if value} for each in findings]
    faults = sum(each.status == "fault" for each in findings)
    reply = {"status": "failed" if faults else "ok", "faults": faults, "checks": checks}
    session.show(reply, _print_checks, failed=bool(faults))


def _check_store(session: Session) -> Iterator[Finding]:
    from ledger.clients.checks import Finding

    status = session.ledger.status()
    if status["status"] == "none":
        yield Finding(
            "Store", "ok", f"There is none yet. The first memory creates it in {status['dataDir']}."
        )
        return
    for problem in [each["message"] for each in status["problems"]] or filter(None, [status.get("warning")]):
        yield Finding("Store", "fault", problem, "To check every record, " + AUDIT)
    if status["status"] == "ok" and "warning" not in status:
        yield Finding("Store", "ok", f"{count(status['memories'], 'memory')} in {status['store']}.")
    if status["status"] == "failed":
        return

    if "semantic" not in status:
        yield Finding("Search by meaning", "note", "It is off.", run("semantic", "enable") + ".")
    else:
        with session.space.read() as snapshot:
            session.space.embedder.similarity(snapshot, "a trial")
        failure = session.space.embedder.warning
        yield Finding(
            "Search by meaning", "fault" if failure else "ok", failure or f"{status['semantic']} loads."
        )

    if sync := status.get("sync"):
        place, faults = sync["location"], sync["next"]
        if not faults and os.path.isabs(place) and not os.path.isdir(place):
            faults = [f"The folder {place} is missing. Mount it, or " + run("sync", "LOCATION") + "."]
        yield from (Finding("Sync", "fault", fault, "Then " + run("sync") + ".") for fault in faults)
        if not faults:
            yield Finding("Sync", "ok", f"With {place}; last at {sync['lastSync'] or 'no time yet'}.")


def _print_checks(reply: Reply) -> None:
    for check in reply["checks"]:
        label = "FAULT" if check["status"] == "fault" else check["status"]
        echo(f"{label:<6}{check['subject']}: {indent(check['detail'])}")
        if "fix" in check:
            echo(f"      {check['fix']}")
    echo(f"\n{count(reply['faults'], 'fault')}." if reply["faults"] else "\nNo faults.")
