"""Commands that pin, archive, restore and forget memories, and that merge projects."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from ledger.cli.output import count, echo, echo_err, echo_table, format_memory, quote, report
from ledger.cli.session import PROJECT, SESSION, SINCE, TAG, UNTIL, YES, Commands, Handler, Reply, Session
from ledger.errors import InputError, IntegrityError, run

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
def archive(session: Session, /, id: Ids, dry_run: bool, yes: bool, **filters: Any) -> None:
    """Take memories out of recall, without erasing them.

    Choose them by id, or by filters, which must all match. With filters it counts them and asks first.
    """
    _act(session, "archive", session.existing.archive, id, filters, dry_run, ask=not (yes or id))


@commands.add("restore", "memseal restore mem_3f2a", "memseal restore --project acme/shop --yes")
@_add_selection
def restore(session: Session, /, id: Ids, dry_run: bool, yes: bool, **filters: Any) -> None:
    """Bring archived memories back to recall.

    Choose them as for archive. A superseded memory returns only if it is named by id.
    """
    _act(session, "restore", session.existing.restore, id, filters, dry_run, ask=not (yes or id))


@commands.add("forget", "memseal forget mem_3f2a", "memseal forget --tag client-x --until 2025 --yes")
@_add_selection
@click.option("--related", is_flag=True, help="Also erase the memories that may still hold its text.")
def forget(session: Session, /, id: Ids, dry_run: bool, yes: bool, related: bool, **filters: Any) -> None:
    """Erase memories permanently.

    Choose them as for archive. Each erasure is signed, and every proof stays valid.
    """
    ledger = session.existing
    if len(id) != 1 or dry_run or any(value is not None for value in filters.values()):
        _act(session, "forget", ledger.forget_many, id, filters, dry_run, ask=not yes, related=related)
    else:
        if not yes:
            _preview(session, id[0])
            session.confirm("Erase this memory? This cannot be undone.")
        reply = _erase_related(session, ledger.forget(id[0]), related, ask=not yes)
        session.show(reply, partial(_print_forgotten, session))


def _erase_related(session: Session, reply: Reply, wanted: bool, ask: bool) -> Reply:
    """Erase what still holds the text, if that was asked for or the person agrees now."""
    left, gone = [], []
    for each in reply["related"]:
        try:
            if ask and not wanted:
                _preview(session, each["id"])
                session.confirm(f"This one remains ({each['reason']}). Erase it too?")
            if ask or wanted:
                gone.append(session.ledger.forget(each["id"])["id"])
                continue
        except InputError as error:
            if error.code != "not_confirmed":
                report("warning", session.render(error.message))
        left.append(each)
    kept = {name: [id for id in reply[name] if id not in gone] for name in ("sameText", "derived")}
    return {**reply, **kept, "related": left, "alsoForgot": gone} if gone else reply


def _act(
    session: Session,
    verb: str,
    method: Callable[..., Reply],
    ids: Ids,
    filters: Reply,
    dry_run: bool,
    ask: bool,
    related: bool = False,
) -> None:
    """Count the memories, ask if need be, and act only if the count still holds."""
    plan = method(ids, dry_run=True, **filters)
    counted = count(plan["count"], "memory")
    if dry_run:
        listed = "".join(f"\n  {quote(id)}" for id in plan["ids"]) + "\n  ..." * (
            plan["count"] > len(plan["ids"])
        )
        listed += "".join(
            f"\nRelated: {quote(each['id'])} ({each['reason']})" for each in plan.get("related", ())
        )
        session.show(plan, lambda _: echo(f"Would {verb} {counted}.{listed}"))
        return
    if ask and plan["count"]:
        for id in plan["ids"][:_PREVIEWED]:
            _preview(session, id)
        echo_err(f"This would {verb} {counted}.")
        session.confirm("Erase permanently? This cannot be undone." if verb == "forget" else "Go on?")
    reply = method(ids, expect=plan["count"] if ask else None, **filters)
    reply = _erase_related(session, reply, related, ask) if verb == "forget" else reply
    session.show(reply, partial(_print_done, session))


def _preview(session: Session, id: str) -> None:
    try:
        echo_err(format_memory(session.ledger.get_memory(id)))
    except IntegrityError as error:  # an altered record cannot be shown, but can be forgotten
        report("warning", session.render(error.message))


def _print_done(session: Session, reply: Reply) -> None:
    verb = "Forgot" if reply["status"] == "forgotten" else reply["status"].capitalize()
    echo(f"{verb} {count(reply['count'], 'memory')}.")
    if "note" in reply:
        echo(reply["note"])
    if "notReached" in reply and reply["count"]:
        _print_remains(session, reply)


def _print_forgotten(session: Session, reply: Reply) -> None:
    echo(f"Forgot {quote(reply['id'])}")
    _print_remains(session, reply)


def _print_remains(session: Session, reply: Reply) -> None:
    if "alsoForgot" in reply:
        echo(f"Also forgot {' '.join(map(quote, reply['alsoForgot']))}")
    if related := reply["related"]:
        echo("Its text, or a secret from it, may still be in:")
        echo_table(([quote(each["id"]), each["reason"]] for each in related), "  ")
        echo(session.render("To erase those too, " + run("forget", *(each["id"] for each in related)) + "."))
    echo("Copies may remain where this cannot reach:")
    echo_table(([item] for item in reply["notReached"]), "  ")


@commands.add("share", "memseal share mem_3f2a --team shop", "memseal share --project acme/shop --team shop")
@_add_selection
@click.option("--team", metavar="NAME", required=True, help="The team to copy them to.")
def share(session: Session, /, id: Ids, dry_run: bool, yes: bool, **options: Any) -> None:
    """Copy personal memories to a team.

    Choose them as for archive. It shows them and asks first. Private memories, captured turns and suspected
    secrets are left out, and so are preferences, unless named by id.
    """
    reply = session.existing.share(id, dry_run=True, **options)
    if reply["count"] and not dry_run:
        for entry in reply["entries"]:
            echo_err(format_memory(entry) + "\n")
        if not yes:
            session.confirm(f"Let everyone in {quote(reply['team'])} read {count(reply['count'], 'memory')}?")
        reply = session.ledger.share(id, expect=reply["count"], **options)
    session.show(reply, _print_shared)


def _print_shared(reply: Reply) -> None:
    for entry in reply["entries"] if reply["dryRun"] else ():
        echo(format_memory(entry) + "\n")
    verb = "Would share" if reply["dryRun"] and reply["count"] else "Shared"
    echo(f"{verb} {count(reply['count'], 'memory')} with {quote(reply['team'])}.")
    echo_table((["Left out", quote(each["id"]), each["reason"]] for each in reply["leftOut"]), "  ")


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
