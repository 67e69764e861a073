"""Commands that check a store, prove what it holds, and mend it."""

from pathlib import Path

import click

from ledger.cli.output import count, indented, label, say, say_exactly, table, tell
from ledger.cli.session import FILE, ID, Commands, Reply, Session
from ledger.errors import NotFoundError, run

commands = Commands()


@commands.add("status", "memseal status", "memseal status --user team --json")
def status(session: Session) -> None:
    """Say where the store is, what it holds and what is wrong.

    It checks the signed heads. `memseal audit` checks every record.
    """
    reply = session.ledger.status()
    if reply["status"] != "none" or session.as_json:
        session.show(reply, _status, failed=reply["status"] == "failed")
    else:
        table([("Data directory", reply["dataDir"]), ("Key directory", reply["keyDir"])])
        say(f"\n{session.render(session.no_store())}")


def _status(reply: Reply) -> None:
    held = f"{count(reply['memories'], 'memory', 'memories')} in {count(reply['records'], 'record')}"
    rows = [
        ("Status", reply["status"] + ("" if reply["writable"] else ", and refuses writes")),
        ("User", label(reply["user"])),
        ("Data directory", reply["dataDir"]),
        ("Key directory", reply["keyDir"]),
        ("Store", reply["store"]),
        ("Holds", held + (f", {reply['erased']:,} erased" if reply["erased"] else "")),
        ("Key", reply["key"] or "none"),
    ]
    if "semantic" in reply:
        rows.append(("Search by meaning", reply["semantic"]))
    if "sync" in reply:
        rows.append(("Syncs with", reply["sync"]["location"]))
    table(rows)
    if len(reply["logs"]) > 1:
        say("\nLogs")
        table(map(_log, reply["logs"]), "  ")
    for advice in reply.get("sync", {}).get("next", []):
        say(f"\nSync: {indented(advice)}")
    for problem in reply["problems"]:
        if problem["message"] not in reply.get("warning", ""):
            say(f"\n{indented(problem['message'])}")


def _log(log: Reply) -> list[str]:
    return [
        log["log"],
        label(log["signer"]),
        count(log["size"], "record"),
        "retired" if log["retired"] else "",
    ]


@commands.add("verify", "memseal verify mem_3f2a")
@ID
def verify(session: Session, id: str) -> None:
    """Check one memory against the signed head.

    To check a bundle or a proof, use memseal-verify.
    """
    reply = session.existing.verify(id)
    if reply["status"] == "not_found" and not session.as_json:
        advice = (
            "To check a file, use memseal-verify"
            if Path(id[:200]).is_file()
            else "To list ids, " + run("timeline")
        )
        raise NotFoundError(f"No memory has the id {label(id)}. " + advice + ".")
    session.show(reply, _verified, failed=reply["status"] == "failed")
    if reply["status"] == "not_found":
        session.status = 2


def _verified(reply: Reply) -> None:
    say(f"{label(reply['id'])}: {indented(reply.get('summary', reply['status']))}")
    table(
        ([name, "ok" if check["passed"] else "FAILED"] for name, check in reply.get("checks", {}).items()),
        "  ",
    )
    if "signer" in reply:
        say(f"Signed by {label(reply['signer'])}")
    if "unverified" in reply:
        say(reply["unverified"])


@commands.add("audit", "memseal audit", "memseal audit --extends last-week.checkpoint")
@click.option(
    "--extends", type=FILE, metavar="FILE", help="An earlier checkpoint or bundle that the store must extend."
)
def audit(session: Session, extends: Path | None) -> None:
    """Check every record, signature and derived table."""
    with session.progress() as progress:
        reply = session.existing.audit(extends=extends, progress=progress)
    session.show(reply, _audited, failed=not reply["valid"])


def _audited(reply: Reply) -> None:
    checked = f"{count(reply['totalChecked'], 'record')} checked"
    checked += f", {reply['erased']:,} erased" if reply["erased"] else ""
    say(
        f"Intact: {checked}."
        if reply["valid"]
        else f"FAILED: {count(reply['problemCount'], 'problem')}, {checked}."
    )
    for problem in reply["problems"]:
        if problem["message"] not in reply.get("warning", ""):
            which = f"{label(problem['id'])}: " if "id" in problem else ""
            say(f"- {which}{indented(problem['message'])}")
    if (more := reply["problemCount"] - len(reply["problems"])) > 0:
        say(f"- and {more:,} more")


@commands.add("key", "memseal key", "memseal key > ana.key")
def key(session: Session) -> None:
    """Print the public key that others check your memories with."""
    session.show({"key": session.existing.key()}, lambda reply: say(reply["key"]))


@commands.add("checkpoint", "memseal checkpoint > today.checkpoint")
def checkpoint(session: Session) -> None:
    """Print the signed head of your log.

    Whoever keeps it can later tell whether history was rewritten.
    """
    session.show(
        {"checkpoint": session.existing.checkpoint()}, lambda reply: say_exactly(reply["checkpoint"])
    )


@commands.add("prove", "memseal prove mem_3f2a > memory.tlog-proof")
@ID
def prove(session: Session, id: str) -> None:
    """Print a proof of one memory, for memseal-verify.

    It is a C2SP tlog-proof whose extra line is the record, text and all.
    """
    session.show({"proof": session.existing.prove(id)}, lambda reply: say_exactly(reply["proof"]))


@commands.add("repair", "memseal repair")
def repair(session: Session) -> None:
    """Rebuild the index and all else derived from the records."""
    with session.progress() as progress:
        reply = session.existing.repair(progress=progress)
    session.show(reply, _repaired, failed=not reply["audit"]["valid"])


def _repaired(reply: Reply) -> None:
    say("Rebuilt from the signed records.")
    table(
        [("Left out", item) for item in reply["leftOut"]] + [("Evidence", path) for path in reply["evidence"]]
    )
    _audited({**reply["audit"], "warning": ""})


@commands.add("recover", "memseal recover", "memseal recover --salvage --yes")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first, and accept the keys found.")
@click.option("--salvage", is_flag=True, help="Copy what is readable out of a damaged store, as unverified.")
def recover(session: Session, yes: bool, salvage: bool) -> None:
    """Go on under a new key, after a restore, a move or damage.

    It says what it found before it changes anything. It is also how a key is rotated.
    """
    ledger = session.existing
    with session.progress() as progress:
        plan = ledger.recover(salvage=salvage, dry_run=True, progress=progress)
    tell(session.render(plan["summary"]))
    for found in plan["keys"]:
        tell(
            f"  {found['key']}  {count(found['records'], 'record')}{', wrote this store' if found['own'] else ''}"
        )
    for lost in plan["lost"]:
        tell(f"  Lost: {count(lost['records'], 'record')} of {lost['log']}")
    if not yes:
        session.confirm("Accept these keys and start a new log?" if plan["keys"] else "Start a new log?")
    with session.progress() as progress:
        accepted = [found["key"] for found in plan["keys"]]
        reply = ledger.recover(accept_keys=accepted, salvage=salvage, progress=progress)
    session.show(reply, lambda reply: _recovered(session, reply))


def _recovered(session: Session, reply: Reply) -> None:
    say(f"Recovered. The new key is {reply['key']}")
    if reply["copied"]:
        say(f"Copied {count(reply['copied'], 'memory', 'memories')} into the new log.")
    if reply["salvaged"]:
        say(f"Salvaged {count(reply['salvaged'], 'memory', 'memories')}, marked as unverified.")
    table(("Evidence", path) for path in reply["evidence"])
    if "sync" in session.ledger.status():
        say(session.render("First " + run("sync") + " here, to share everything that the old key wrote."))
    say(f"On each of your other machines, run:\n  {indented(reply['trustCommand'])}")
    say("A teammate runs it with --name and your name, in place of --own.")
    if "retireCommand" in reply:
        say("They believe the old key until it is retired. Once they have synced what it wrote, run there:")
        say(f"  {indented(reply['retireCommand'])}")
    if (user := session.ledger.user) != "default":
        say(f"Add --user with the name that this store has there. Here it is {label(user)}.")
