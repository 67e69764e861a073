"""Commands that look after memories: view, pin, archive, forget, share and scan them, and merge projects."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from ledger.cli.output import (
    MARGIN,
    count,
    echo,
    echo_err,
    echo_table,
    format_date,
    format_memory,
    quote,
    report,
)
from ledger.cli.session import PROJECT, SESSION, SINCE, TAG, UNTIL, YES, Commands, Handler, Reply, Session
from ledger.errors import InputError, IntegrityError, run

Ids = tuple[str, ...]

IDS = click.argument("ids", metavar="ID...", nargs=-1, required=True)
_PREVIEWED = 5


commands = Commands()


@commands.add("ui", "memseal ui", "memseal ui --port 4100 --user team")
@click.option("--port", type=click.IntRange(0, 65535), metavar="P", default=4000, help="A port on loopback.")
def ui(session: Session, port: int) -> None:
    """Open the viewer in a browser.

    If the port is busy it takes any free one, and if this store's viewer is already running it opens that.
    """
    from ledger.web.server import run_viewer

    if session.space_name:  # it would open the team's store as a personal one, which takes secrets too
        session.find_paths()
        raise InputError(
            "The viewer shows all your spaces together, so it takes no --space. " + run("ui") + "."
        )

    def announce(link: str) -> None:
        session.show({"url": link}, lambda _: echo(link))
        sys.stdout.flush()

    run_viewer(session.ledger, port, announce)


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
@click.option("--prefix", metavar="PREFIX", help="Erase every version of the keyed values under this prefix.")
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
    if not (wanted or ask):
        return reply
    left, gone = [], []
    for each in reply["related"]:
        try:
            if not wanted:
                _preview(session, each["id"])
                session.confirm(f"This one remains ({each['reason']}). Erase it too?")
            gone.append(session.ledger.forget(each["id"])["id"])
        except InputError as error:
            if error.code != "not_confirmed":
                report("warning", session.render(error.message))
            left.append(each)
    if not gone:
        return reply
    kept = {name: [id for id in reply[name] if id not in gone] for name in ("sameText", "derived")}
    return {**reply, **kept, "related": left, "alsoForgot": gone}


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
    if dry_run:
        session.show(plan, partial(_print_plan, verb))
        return
    if ask and plan["count"]:
        for id in plan["ids"][:_PREVIEWED]:
            _preview(session, id)
        echo_err(f"This would {verb} {count(plan['count'], 'memory')}.")
        session.confirm("Erase permanently? This cannot be undone." if verb == "forget" else "Go on?")
    reply = method(ids, expect=plan["count"] if ask else None, **filters)
    if verb == "forget":
        reply = _erase_related(session, reply, related, ask)
    session.show(reply, partial(_print_done, session))


def _print_plan(verb: str, plan: Reply) -> None:
    echo(f"Would {verb} {count(plan['count'], 'memory')}.")
    for id in plan["ids"]:
        echo(f"  {quote(id)}")
    if plan["count"] > len(plan["ids"]):
        echo("  ...")
    for each in plan.get("related", ()):
        echo(f"Related: {quote(each['id'])} ({each['reason']})")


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

    Choose them as for archive. It shows them and asks first. Private memories, past turns and suspected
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
    if reply["dryRun"]:
        for entry in reply["entries"]:
            echo(format_memory(entry) + "\n")
    verb = "Would share" if reply["dryRun"] and reply["count"] else "Shared"
    echo(f"{verb} {count(reply['count'], 'memory')} with {quote(reply['team'])}.")
    echo_table((["Left out", quote(each["id"]), each["reason"]] for each in reply["leftOut"]), "  ")


@commands.add("project list", "memseal project list")
def project_list(session: Session) -> None:
    """List the projects that have memories, or are off.

    A star marks the current one.
    """
    session.show(session.existing.project_list(), _print_projects)


def _print_projects(reply: Reply) -> None:
    echo_table(
        [
            f"{'*' if project['current'] else ' '} {quote(project['name'])}",
            count(project["memories"], "memory"),
            "off" if project.get("off") else "",
            "also " + ", ".join(map(quote, project["otherNames"])) if project["otherNames"] else "",
        ]
        for project in reply["projects"]
    )
    if not reply["projects"]:
        echo("No memory has a project.")
    if "note" in reply:
        echo(reply["note"])


@commands.add(
    "project off",
    "memseal project off",
    "memseal project off github.com/acme/shop",
    "memseal project off ~/clients",
)
@click.argument("name", required=False)
def project_off(session: Session, name: str | None) -> None:
    """Turn memory off for agents in a project or a folder.

    On this machine, no hook speaks or captures there, and the tools say that memory is off. Nothing is erased.
    NAME is by default the current project.
    """
    session.show(session.ledger.project_off(_read_place(session, name)), _print_switched)


@commands.add("project on", "memseal project on github.com/acme/shop")
@click.argument("name", required=False)
def project_on(session: Session, name: str | None) -> None:
    """Turn memory on again in a project or a folder."""
    session.show(session.ledger.project_on(_read_place(session, name)), _print_switched)


def _read_place(session: Session, name: str | None) -> str | None:
    """Return the whole path if the name is a folder's, as `clients/acme` may be, and no known project's."""
    if not (name and os.path.isdir(name)):
        return name
    projects = session.ledger.project_list()["projects"]
    known = (other.partition("#")[0] for each in projects for other in (each["name"], *each["otherNames"]))
    # A folder that is off is listed too.
    names = (f"/{each}".casefold() for each in known if not (each.startswith("~/") or os.path.isabs(each)))
    is_project = any(each.endswith(f"/{name}".casefold()) for each in names)
    return name if is_project else os.path.abspath(name)


def _print_switched(reply: Reply) -> None:
    echo(f"Memory is {reply['status']} for agents in {quote(reply['project'])}, on this machine.")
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


@commands.add("scan", "memseal scan", "memseal scan --clear mem_3f2a")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--clear", is_flag=True, help="These memories hold no secret, so let agents see them whole.")
def scan(session: Session, ids: tuple[str, ...], clear: bool) -> None:
    """List memories that seem to hold a secret.

    It never prints the values. The exit status is 1 if there are any.
    """
    if clear:
        session.show(session.existing.scan_clear(ids), _print_cleared)
    elif ids:
        raise InputError("scan takes ids only with --clear. Add it, or leave them out.")
    else:
        reply = session.existing.scan()
        session.show(reply, lambda found: _print_suspects(session, found), failed=bool(reply["count"]))


def _print_cleared(reply: Reply) -> None:
    echo(f"Cleared {count(reply['changed'], 'memory')}.")
    if unchanged := len(reply["ids"]) - reply["changed"]:
        echo(f"Not suspected, or cleared already: {unchanged:,}.")


def _print_suspects(session: Session, reply: Reply) -> None:
    for entry in reply["entries"]:
        space = f"  space {quote(entry['space'])}" if "space" in entry else ""
        echo(f"{quote(entry['id'])}  {format_date(entry['createdAt'])}  {', '.join(entry['kinds'])}{space}")
        echo(MARGIN + " ".join(entry["content"].split()) + "\n")
    if reply["count"]:
        step = "Revoke each secret that is real. To erase a memory, " + run("forget", "ID") + ". "
        step += "If it holds none, " + run("scan", "--clear", "ID") + "."
        echo(f"{count(reply['count'], 'memory')} with a suspected secret. {session.render(step)}")
    else:
        echo("No memory seems to hold a secret.")
