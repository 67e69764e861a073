"""Commands that pin, archive, restore and forget memories, and that merge projects."""

from collections.abc import Callable
from typing import Any

import click

from ledger.cli.output import count, echo, echo_err, echo_table, format_memory, quote, report
from ledger.cli.session import PROJECT, SESSION, SINCE, TAG, UNTIL, YES, Commands, Handler, Reply, Session
from ledger.errors import IntegrityError

Ids = tuple[str, ...]

IDS = click.argument("ids", metavar="ID...", nargs=-1, required=True)
_PREVIEWED = 5

commands = Commands()


def _add_selection(command: Handler) -> Handler:
    ids = click.argument("id", metavar="[ID]...", nargs=-1)
    dry_run = click.option("--dry-run", is_flag=True, help="Only report what would change.")
    for option in reversed((ids, TAG, PROJECT, SESSION, SINCE, UNTIL, dry_run, YES)):
        command = option(command)
    return command


@commands.add("pin", "memseal pin mem_3f2a mem_91c0")
@IDS
def pin(session: Session, ids: Ids) -> None:
    """Put memories first in the briefing.

    A pinned memory does not decay. Agents have no tool that pins.
    """
    session.show(session.existing.pin(ids), _print_pinned)


@commands.add("unpin", "memseal unpin mem_3f2a")
@IDS
def unpin(session: Session, ids: Ids) -> None:
    """Remove the pins of memories."""
    session.show(session.existing.unpin(ids), _print_pinned)


def _print_pinned(reply: Reply) -> None:
    echo(f"{reply['status'].capitalize()} {' '.join(map(quote, reply['ids']))}")


@commands.add("archive", "memseal archive mem_3f2a", "memseal archive --tag sprint-12 --dry-run")
@_add_selection
def archive(session: Session, id: Ids, dry_run: bool, yes: bool, **filters: Any) -> None:
    """Take memories out of recall, without erasing them.

    Choose them by id, or by filters, which must all match. With filters it counts them and asks first.
    """
    _act(session, "archive", session.existing.archive, id, filters, dry_run, ask=not (yes or id))


@commands.add("restore", "memseal restore mem_3f2a", "memseal restore --project acme/shop --yes")
@_add_selection
def restore(session: Session, id: Ids, dry_run: bool, yes: bool, **filters: Any) -> None:
    """Bring archived memories back to recall.

    Choose them as for archive. A superseded memory returns only if it is named by id.
    """
    _act(session, "restore", session.existing.restore, id, filters, dry_run, ask=not (yes or id))


@commands.add("forget", "memseal forget mem_3f2a", "memseal forget --tag client-x --until 2025 --yes")
@_add_selection
def forget(session: Session, id: Ids, dry_run: bool, yes: bool, **filters: Any) -> None:
    """Erase memories permanently.

    Choose them as for archive. Each erasure is signed, and every proof stays valid.
    """
    ledger = session.existing
    if len(id) != 1 or dry_run or any(value is not None for value in filters.values()):
        _act(session, "forget", ledger.forget_many, id, filters, dry_run, ask=not yes)
        return
    if not yes:
        _preview(session, id[0])
        session.confirm("Erase this memory? This cannot be undone.")
    session.show(ledger.forget(id[0]), _print_forgotten)


def _act(
    session: Session,
    verb: str,
    method: Callable[..., Reply],
    ids: Ids,
    filters: Reply,
    dry_run: bool,
    ask: bool,
) -> None:
    """Count the memories, ask if need be, and act only if the count still holds."""
    plan = method(ids, dry_run=True, **filters)
    counted = count(plan["count"], "memory")
    if dry_run:
        listed = "".join(f"\n  {quote(id)}" for id in plan["ids"]) + "\n  ..." * (
            plan["count"] > len(plan["ids"])
        )
        session.show(plan, lambda _: echo(f"Would {verb} {counted}.{listed}"))
        return
    if ask and plan["count"]:
        for id in plan["ids"][:_PREVIEWED]:
            _preview(session, id)
        echo_err(f"This would {verb} {counted}.")
        session.confirm("Erase permanently? This cannot be undone." if verb == "forget" else "Go on?")
    session.show(method(ids, expect=plan["count"] if ask else None, **filters), _print_done)


def _preview(session: Session, id: str) -> None:
    try:
        echo_err(format_memory(session.ledger.get_memory(id)))
    except IntegrityError as error:  # an altered record cannot be shown, but can be forgotten
        report("warning", session.render(error.message))


def _print_done(reply: Reply) -> None:
    verb = "Forgot" if reply["status"] == "forgotten" else reply["status"].capitalize()
    echo(f"{verb} {count(reply['count'], 'memory')}.")
    if "notReached" in reply and reply["count"]:
        _print_remains(reply)


def _print_forgotten(reply: Reply) -> None:
    echo(f"Forgot {quote(reply['id'])}")
    _print_remains(reply)


def _print_remains(reply: Reply) -> None:
    if reply["sameText"]:
        echo(f"The same text is still in: {' '.join(map(quote, reply['sameText']))}")
    if reply["derived"]:
        echo(f"Made from it, and may repeat its words: {' '.join(map(quote, reply['derived']))}")
    echo("Copies may remain where this cannot reach:")
    echo_table(([item] for item in reply["notReached"]), "  ")


@commands.add("project list", "memseal project list")
def project_list(session: Session) -> None:
    """List the projects that have memories.

    A star marks the current one.
    """
    session.show(session.existing.project_list(), _print_projects)


def _print_projects(reply: Reply) -> None:
    echo_table(
        [
            f"{'*' if project['current'] else ' '} {quote(project['name'])}",
            count(project["memories"], "memory"),
            "also " + ", ".join(map(quote, project["otherNames"])) if project["otherNames"] else "",
        ]
        for project in reply["projects"]
    )
    if not reply["projects"]:
        echo("No memory has a project.")
    if "note" in reply:
        echo(reply["note"])


@commands.add("project merge", "memseal project merge github.com/acme/shop github.com/newco/store")
@click.argument("old")
@click.argument("new")
@click.option("--undo", is_flag=True, help="Undo an earlier merge of OLD into NEW.")
def project_merge(session: Session, old: str, new: str, undo: bool) -> None:
    """Make two projects one.

    The merge is a signed event, so it syncs. No memory is rewritten, and either name then finds them all.
    """
    session.show(session.existing.project_merge(old, new, undo=undo), _print_merged)


def _print_merged(reply: Reply) -> None:
    verb = {"merged": "is now", "unchanged": "was already", "unmerged": "is no longer"}[reply["status"]]
    echo(
        f"{quote(reply['old'])} ({count(reply['memories'], 'memory')}) {verb} merged into {quote(reply['new'])}."
    )
