"""Commands that verify a store, prove what it holds and what it showed, and repair it."""

from pathlib import Path
from typing import Any

import click

from ledger.cli.output import count, echo, echo_err, echo_raw, echo_table, indent, quote
from ledger.cli.session import FILE, ID, SESSION, SINCE, UNTIL, Commands, Reply, Session, refuse_blank
from ledger.cli.stamps import format_services, format_window
from ledger.cli.teams import TEAM, print_space
from ledger.errors import NotFoundError, run

commands = Commands()


@commands.add("status", "memseal status", "memseal status --user team --json")
def status(session: Session) -> None:
    """Show where the store is, what it holds and any problems.

    It verifies the checkpoints. `memseal audit` verifies every record.
    """
    reply = session.ledger.status()
    if reply["status"] != "none" or session.as_json:
        session.show(reply, _print_status, failed=reply["status"] == "failed")
    else:
        echo_table([("Data directory", reply["dataDir"]), ("Key directory", reply["keyDir"])])
        echo(f"\n{session.render(session.describe_no_store())}")


def _print_status(reply: Reply) -> None:
    team = next((space["name"] for space in reply.get("spaces", []) if space["id"] == reply["user"]), None)
    keyed = f" and {count(reply['keyedVersions'], 'keyed version')}" if "keyedVersions" in reply else ""
    contents = f"{count(reply['memories'], 'memory')}{keyed} in {count(reply['records'], 'record')}"
    rows = [
        ("Status", reply["status"] + ("" if reply["writable"] else ", and refuses writes")),
        ("Team", quote(team)) if team else ("User", quote(reply["user"])),
        ("Data directory", reply["dataDir"]),
        ("Key directory", reply["keyDir"]),
        ("Store", reply["store"]),
        ("Holds", contents + (f", {reply['erased']:,} erased" if reply["erased"] else "")),
        ("Key", reply["key"] or "none"),
    ]
    if "semantic" in reply:
        rows.append(("Search by meaning", reply["semantic"]))
    if "projectsOff" in reply:
        rows.append(("Off in", ", ".join(map(quote, reply["projectsOff"]))))
    if "sync" in reply:
        rows.append(("Syncs with", reply["sync"]["location"]))
    echo_table(rows)
    shown = [space for space in reply.get("spaces", []) if space["encrypted"]]
    is_paired = any(space["id"] in (None, reply["user"]) for space in shown)
    if len(reply["logs"]) > 1 and not is_paired:
        echo("\nLogs")
        echo_table(map(_format_log, reply["logs"]), "  ")
    if "stamps" in reply:
        echo("\nStamps")
        echo_table(format_services(reply["stamps"]), "  ")
        for service in reply["stamps"]:
            if "message" in service and service["status"] != "refused":
                echo(f"\n{service['message']}")
    if "sync" in reply and not is_paired:  # or else the space's own lines have it
        for advice in reply["sync"].get("next", []):
            echo(f"\nSync: {indent(advice)}")
    for space in shown:
        print_space(space, "\n")
    for problem in reply["problems"]:
        if problem["message"] not in reply.get("warning", ""):
            echo(f"\n{indent(problem['message'])}")


def _format_log(log: Reply) -> list[str]:
    name = quote(log["signer"]) + (f" on {quote(log['machine'])}" if log["machine"] else "")
    return [log["log"], name, count(log["size"], "record"), "retired" if log["retired"] else ""]


@commands.add("verify", "memseal verify mem_3f2a")
@ID
def verify(session: Session, id: str) -> None:
    """Verify one memory against the checkpoint, and show its proven window.

    To verify a bundle or a proof, use memseal-verify.
    """
    reply = session.existing.verify(id)
    if reply["status"] == "not_found" and not session.as_json:
        is_file = Path(id[:200]).is_file()
        advice = "To verify a file, use memseal-verify" if is_file else "To list ids, " + run("timeline")
        raise NotFoundError(f"No memory has the id {quote(id)}. " + advice + ".")
    is_false = reply.get("window", {}).get("falseDate", False)
    session.show(reply, _print_verified, failed=reply["status"] == "failed" or is_false)
    if reply["status"] == "not_found":
        session.status = 2


def _print_verified(reply: Reply) -> None:
    echo(f"{quote(reply['id'])}: {indent(reply.get('summary', reply['status']))}")
    checks = reply.get("checks", {})
    echo_table(([name, "ok" if check["passed"] else "FAILED"] for name, check in checks.items()), "  ")
    if "window" in reply:
        echo(format_window(reply["window"]))
    if "signer" in reply:
        echo(f"Signed by {quote(reply['signer'])}")
    if "unverified" in reply:
        echo(reply["unverified"])


@commands.add("audit", "memseal audit", "memseal audit --extends last-week.checkpoint")
@click.option("--extends", type=FILE, metavar="FILE", help="An earlier checkpoint or bundle it must extend.")
def audit(session: Session, extends: Path | None) -> None:
    """Verify every record, signature, tree node and stamp."""
    with session.progress() as progress:
        reply = session.existing.audit(extends=extends, progress=progress)
    session.show(reply, _print_audit, failed=not reply["valid"])


def _print_audit(reply: Reply) -> None:
    verdict = "Intact:" if reply["valid"] else f"FAILED: {count(reply['problemCount'], 'problem')},"
    erased = f", {reply['erased']:,} erased" if reply["erased"] else ""
    echo(f"{verdict} {count(reply['totalChecked'], 'record')} verified{erased}.")
    for problem in reply["problems"]:
        if problem["message"] not in reply.get("warning", ""):
            which = f"{quote(problem['id'])}: " if "id" in problem else ""
            echo(f"- {which}{indent(problem['message'])}")
    if (more := reply["problemCount"] - len(reply["problems"])) > 0:
        echo(f"- and {more:,} more")


@commands.add("key", "memseal key", "memseal key > ana.key")
def key(session: Session) -> None:
    """Print the public key that others verify your memories with."""
    session.show({"key": session.existing.key()}, lambda reply: echo(reply["key"]))


@commands.add("checkpoint", "memseal checkpoint > today.checkpoint")
def checkpoint(session: Session) -> None:
    """Print the signed checkpoint of your log.

    Whoever keeps it can later tell whether history was rewritten.
    """
    note = session.existing.checkpoint()
    session.show({"checkpoint": note}, lambda _: echo_raw(note))


@commands.add("prove", "memseal prove mem_3f2a > memory.tlog-proof", "memseal prove '#12' > event.tlog-proof")
@ID
def prove(session: Session, id: str) -> None:
    """Print a proof of one record, for memseal-verify.

    ID is a memory's id, or #INDEX or #INDEX@LOG for any record, such as a receipt.
    It is a C2SP tlog-proof whose extra line is the record, text and all.
    """
    session.show({"proof": session.existing.prove(id)}, lambda reply: echo_raw(reply["proof"]))


@commands.add("repair", "memseal repair")
def repair(session: Session) -> None:
    """Rebuild the index and everything else derived from the records."""
    with session.progress() as progress:
        reply = session.existing.repair(progress=progress)
    session.show(reply, _print_repair, failed=not reply["audit"]["valid"])


def _print_repair(reply: Reply) -> None:
    echo("Rebuilt from the signed records.")
    left_out = [("Left out", item) for item in reply["leftOut"]]
    echo_table(left_out + [("Evidence", path) for path in reply["evidence"]])
    _print_audit({**reply["audit"], "warning": ""})


@commands.add("recover", "memseal recover", "memseal recover --salvage --yes")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first, and accept the keys found.")
@click.option("--salvage", is_flag=True, help="Copy what is readable out of a damaged store, as unverified.")
@TEAM
def recover(session: Session, yes: bool, salvage: bool, team: str | None) -> None:
    """Continue under a new key, after a restore, a move or damage.

    It reports what it found before it changes anything, and a store that syncs first takes in what the
    location has. It is also how a key is rotated.
    """
    ledger = session.existing
    with session.progress() as progress:
        plan = ledger.recover(salvage=salvage, team=team, dry_run=True, progress=progress)
    echo_err(session.render(plan["summary"]))
    for found in plan["keys"]:
        own = ", wrote this store" if found["own"] else ""
        echo_err(f"  {found['key']}  {count(found['records'], 'record')}{own}")
    for lost in plan["lost"]:
        echo_err(f"  Lost: {count(lost['records'], 'record')} of {lost['log']}")
    if not yes:
        session.confirm("Accept these keys and start a new log?" if plan["keys"] else "Recover?")
    with session.progress() as progress:
        accepted = [found["key"] for found in plan["keys"]]
        reply = ledger.recover(accept_keys=accepted, salvage=salvage, team=team, progress=progress)
    session.show(reply, lambda reply: _print_recovery(session, reply))


def _print_recovery(session: Session, reply: Reply) -> None:
    if reply["reason"] == "synced":
        echo(f"Recovered. {session.render(reply['summary'])}")
    else:
        echo(f"Recovered. The new key is {reply['key']}")
    if reply["copied"]:
        echo(f"Copied {count(reply['copied'], 'memory')} into the new log.")
    if reply["salvaged"]:
        echo(f"Salvaged {count(reply['salvaged'], 'memory')}, marked as unverified.")
    echo_table(("Evidence", path) for path in reply["evidence"])
    for step in reply.get("next", ()):
        echo(step)
    if "trustCommand" not in reply:
        return
    echo(f"On each of your other machines, run:\n  {indent(reply['trustCommand'])}")
    echo("Someone else who shares this store runs it with --name and your name, in place of --own.")
    if "retireCommand" in reply:
        echo("They trust the old key until it is retired. Once they have imported what it wrote, run there:")
        echo(f"  {indent(reply['retireCommand'])}")
    if (user := session.ledger.user) != "default":
        echo(f"Add --user with the name that this store has there. Here it is {quote(user)}.")


@commands.add("receipts", "memseal receipts --session 3f2a91c07d55", "memseal receipts --id mem_3f2a")
@SESSION
@click.option("--id", metavar="ID", help="Only replies that showed this memory.")
@SINCE
@UNTIL
@click.option("--limit", "-n", metavar="N", default=-1, help="At most this many; -1 for all.")
def receipts(session: Session, /, **options: Any) -> None:
    """List what agents were shown, newest first.

    A receipt is a signed record of one reply: its tool, client, session and memories.
    """
    for name, value in options.items():
        refuse_blank(f"--{name}", value)
    session.show(session.existing.receipts(**options), _print_receipts)


def _print_receipts(reply: Reply) -> None:
    for receipt in reply["receipts"]:
        who = "  ".join(
            f"{name} {quote(receipt[name])}" for name in ("client", "machine", "session") if name in receipt
        )
        echo(
            f"{receipt['shownAt'][:19].replace('T', ' ')}Z  {quote(receipt['tool'])}  {who}  {receipt['id']}"
        )
        erased = receipt.get("erased", ())
        echo("  " + " ".join(quote(id) + (" (erased)" if id in erased else "") for id in receipt["shown"]))
    if not reply["receipts"]:
        echo("No receipt matches.")
    if "nextCursor" in reply:
        echo_err("There are more: raise --limit to see them.")
