"""Commands that store, find and rate memories."""

import json
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from ledger.cli.output import (
    count,
    echo,
    echo_err,
    echo_table,
    format_date,
    format_memory,
    quote,
)
from ledger.cli.session import (
    ID,
    PROJECT,
    SECRETS,
    SINCE,
    TAG,
    UNTIL,
    Commands,
    Handler,
    Reply,
    Session,
    refuse_blank,
)
from ledger.errors import InputError, run
from ledger.proof.members import list_given
from ledger.proof.text import printable, quoted

TYPE = click.option("--type", metavar="T", help="Only memories of this type.")
CATEGORY = click.option("--category", metavar="C", help="Only this category.")
LIMIT = partial(click.option, "--limit", "-n", metavar="N", help="At most this many; -1 for all.")

commands = Commands()


def _read_moment(context: click.Context, option: click.Parameter, value: str | None) -> str | Path | None:
    """Return a file's path as a `Path`, and anything else as it is. A time wins over a file of that name."""
    refuse_blank("--as-of", value)
    if value is None:
        return None
    from ledger.memory.validation import TIME_EXAMPLES, parse_time_span

    with suppress(InputError):
        parse_time_span("asOf", value)
        return value
    if os.path.exists(value):
        return Path(value)
    if "\n" in value:  # a checkpoint's text, as from "$(memseal checkpoint)"
        return value
    raise InputError(
        f"--as-of is {quoted(value)}, which is neither a time nor a file. Write a time like {TIME_EXAMPLES}. "
        "Or name a file that `memseal checkpoint` wrote."
    )


AS_OF = click.option(
    "--as-of",
    metavar="TIME|FILE",
    callback=_read_moment,
    help="As it was at this time, at the end of this day (UTC), or at the checkpoint in this file.",
)


def _add_members(command: Handler) -> Handler:
    """Add an option for each optional member of a memory. One that is left out is None."""
    for member in reversed(list_given()):
        command = click.option(
            member.option or f"--{member.name}",
            member.name,
            metavar={"flag": None, "time": "WHEN"}.get(member.kind, "TEXT"),
            is_flag=member.kind == "flag",
            multiple=member.kind == "labels",
            callback=lambda context, option, value: value or None,
            help=member.help + ("; repeat for more." if member.kind == "labels" else "."),
        )(command)
    return command


def _add_filters(command: Handler) -> Handler:
    for option in reversed((TAG, TYPE, CATEGORY, PROJECT, SINCE, UNTIL)):
        command = option(command)
    return command


@commands.add(
    "remember",
    'memseal remember "We deploy on Tuesdays" --tag ops',
    'memseal remember "Staging needs the VPN" --cue "ssh to staging times out"',
    'memseal remember "Main is frozen for the release" --expires 7d',
    'memseal remember "Use tabs" --type preference --supersedes mem_3f2a',
    'memseal remember "Never force-push" --type antipattern --when "git push*--force*"',
    "git log -1 --format=%B | memseal remember -",
)
@click.argument("text")
@click.option("--tag", "tags", metavar="T", multiple=True, help="A tag; repeat for more.")
@click.option(
    "--type",
    metavar="T",
    help="fact (the default), preference, episodic, context, correction or antipattern.",
)
@click.option("--category", metavar="C", help="A free label, such as decision.")
@click.option("--project", metavar="P", help='By default the current git repository; "" for everywhere.')
@click.option("--supersedes", metavar="ID", help="A memory to replace; its type, project and pin carry over.")
@_add_members
@SECRETS
def remember(session: Session, text: str, **labels: Any) -> None:
    """Store a memory.

    With - as TEXT, it reads standard input.
    """
    content = _read_standard_input() if text == "-" else text
    session.show(session.ledger.remember(content, keep_pin=True, **labels), _print_remembered)


def _read_standard_input() -> str:
    from ledger.proof.record import MAX_CONTENT_BYTES
    from ledger.proof.text import open_text

    if sys.stdin.isatty():
        echo_err(f"Type the text, then press {'Ctrl-Z and Enter' if sys.platform == 'win32' else 'Ctrl-D'}.")
        text = sys.stdin.read()
    else:
        text = open_text(sys.stdin.buffer).read(MAX_CONTENT_BYTES + 3)
    if len(text) > MAX_CONTENT_BYTES + 2:
        raise InputError(
            "The input is longer than a memory's limit of 1 MiB. Split it, or " + run("import", "FILE") + ".",
            code="limit_exceeded",
        )
    return text.removesuffix("\n").removesuffix("\r")


def _print_remembered(reply: Reply) -> None:
    project = f" for the project {quote(reply['project'])}" if "project" in reply else ""
    team = f", in the team {quote(reply['space'])}" if reply["space"] != "personal" else ""
    echo(f"Remembered {reply['id']}{project}{team}")
    if "expires" in reply:
        echo(f"It expires {format_date(reply['expires'])}")
    if "supersedes" in reply:
        echo(f"It replaces {' '.join(map(quote, [reply['supersedes'], *reply.get('alsoSupersedes', [])]))}")
    if "note" in reply:
        echo(reply["note"])
    if "duplicateOf" in reply:
        echo(f"It has the same text as {quote(reply['duplicateOf'])}")


@commands.add(
    "recall",
    "memseal recall when do we deploy",
    "memseal recall db --tag ops --since 2026-01-01",
    "memseal recall staging host --as-of 2026-03-01",
)
@click.argument("query", nargs=-1, required=True)
@LIMIT(default=20)
@_add_filters
@click.option(
    "--min-score", metavar="S", default=0.0, help="The least chance, from 0 to 1, that it is wanted."
)
@click.option("--include-archived", is_flag=True, help="Search archived and expired memories too.")
@AS_OF
def recall(session: Session, query: tuple[str, ...], **options: Any) -> None:
    """Find memories, best first.

    QUERY is a question, or words to look for. With "" it lists the newest. A result's score is the chance, from
    0 to 1, that it is what was wanted.
    """
    session.show(session.existing.recall(" ".join(query), **options), _print_entries)


def _print_moment(reply: Reply) -> None:
    if "asOf" in reply:
        echo(reply["asOf"]["summary"] + "\n")


def _print_entries(reply: Reply) -> None:
    _print_moment(reply)
    if reply["entries"]:
        echo("\n\n".join(map(format_memory, reply["entries"])))
    elif reply.get("archivedMatches"):
        echo("Only archived or expired memories match. Add --include-archived to see them.")
    else:
        echo(f"No memory matches. {reply.get('note', '')}".strip())
    if "nextCursor" in reply:
        echo_err("There are more: raise --limit to see them.")


@commands.add("timeline", "memseal timeline", "memseal timeline --since 2026-03-01 --include-content")
@LIMIT(default=50)
@_add_filters
@click.option("--include-content", is_flag=True, help="Whole texts, not 120 characters.")
@AS_OF
def timeline(session: Session, **options: Any) -> None:
    """List memories, newest first, archived and expired ones too."""
    session.show(session.existing.timeline(**options), _print_entries)


@commands.add("show", "memseal show mem_3f2a")
@ID
def show(session: Session, id: str) -> None:
    """Show one memory, its relations and its history.

    Any unique prefix of an id works, here and in other commands.
    """
    session.show(session.existing.get_memory(id), _print_memory)


def _print_memory(reply: Reply) -> None:
    echo(format_memory(reply))
    if "value" in reply:
        echo("\nValue " + printable(json.dumps(reply["value"], ensure_ascii=False)))
    echo(f"\nRecord {reply['index']} of {reply['log']}")
    echo(f"{count(reply['accessCount'], 'access')}, {count(reply['reinforcementCount'], 'reinforcement')}")
    if came := [f"{name} {quote(reply[name])}" for name in ("via", "client", "session") if name in reply]:
        echo("Written " + ", ".join(came))
    if "window" in reply:
        from ledger.cli.stamps import format_window

        echo(format_window(reply["window"]))
    if "source" in reply:
        echo("Copied: " + ", ".join(f"{name} {quote(str(value))}" for name, value in reply["source"].items()))
    if reply["relations"]:
        echo("\nRelations")
        echo_table(map(_format_relation, reply["relations"]), "  ")
    echo("\nHistory")
    echo_table(map(_format_event, reply["history"]), "  ")


def _format_relation(item: Reply) -> list[str]:
    other = quote(item["id"]) + ("" if item["status"] == "ok" else f" ({item['status']})")
    first, second = ("this", other) if item["direction"] == "out" else (other, "this")
    return [f"{first} {quote(item['relation'])} {second}", _format_signer(item)]


def _format_event(item: Reply) -> list[str]:
    what = item["op"] + (f" x{item['count']}" if "count" in item else "")
    state = f"{item['fitness']:.2f}" + (" archived" if item["archived"] else "")
    return [format_date(item["createdAt"]), what, state, _format_signer(item)]


def _format_signer(item: Reply) -> str:
    return f"by {quote(item['signer'])}" if "signer" in item else ""


@commands.add("reinforce", "memseal reinforce mem_3f2a")
@ID
def reinforce(session: Session, id: str) -> None:
    """Raise a memory's fitness by 0.1.

    An archived or superseded memory returns to recall, at 0.2 or more.
    """
    _show_rating(session, session.existing.reinforce(id))


@commands.add("deprecate", "memseal deprecate mem_3f2a")
@ID
def deprecate(session: Session, id: str) -> None:
    """Say that a memory is wrong.

    It is marked as disputed, no longer comes unasked, and loses half its fitness. Below 0.2 it is archived: out
    of recall, but not deleted.
    """
    _show_rating(session, session.existing.deprecate(id), is_disputed=True)


def _show_rating(session: Session, reply: Reply, *, is_disputed: bool = False) -> None:
    text = f"{quote(reply['id'])} now has fitness {reply['fitness']:.2f}"
    if reply["archived"]:
        text += ", and is archived. To restore it, " + run("reinforce", reply["id"])
    elif is_disputed:
        text += ", and is disputed. To take that back, " + run("reinforce", reply["id"])
    text += "."
    if "sameText" in reply:
        text += f"\nRecall can still show the same text, from: {' '.join(map(quote, reply['sameText']))}"
    if "note" in reply:
        text += "\n" + reply["note"]
    session.show(reply, lambda _: echo(session.render(text)))


@commands.add("decay", "memseal decay --dry-run", "memseal decay", "memseal decay --undo")
@click.option("--dry-run", is_flag=True, help="Only report what would change.")
@click.option("--undo", is_flag=True, help="Undo the latest decay, or all that ran with a clock ahead.")
def decay(session: Session, dry_run: bool, undo: bool) -> None:
    """Lower the fitness of unused memories.

    Each whole week unused multiplies it by 0.95, and no week is charged twice.
    """
    if undo and dry_run:
        raise InputError("--undo has no dry run. Leave out one of the two.")
    if undo:
        session.show(session.existing.undo_decay(), _print_undone)
    else:
        session.show(session.existing.decay_fitness(dry_run=dry_run), _print_decay)


def _print_undone(reply: Reply) -> None:
    echo(
        f"Undid {count(reply['undone'], 'run')} of decay, which restored {count(reply['restored'], 'memory')}."
    )


def _print_decay(reply: Reply) -> None:
    decayed, archived = ("Would decay", "archive") if reply["dryRun"] else ("Decayed", "archived")
    echo(f"{decayed} {count(reply['decayed'], 'memory')}, and {archived} {reply['archived']:,}.")


@commands.add("promotions", "memseal promotions")
def promotions(session: Session) -> None:
    """List memories that are used enough to belong in your docs."""
    session.show(session.existing.get_promotions(), _print_promotions)


def _print_promotions(reply: Reply) -> None:
    if reply["entries"]:
        echo("\n\n".join(f"For {entry['target']}:\n{format_memory(entry)}" for entry in reply["entries"]))
    else:
        echo("None yet. A memory needs fitness 0.9, and 10 accesses or 5 reinforcements.")


@commands.add("briefing", "memseal briefing", "memseal briefing --project acme/shop --max-chars 2000")
@click.option("--project", metavar="P", help="By default the current git repository.")
@click.option("--max-chars", metavar="N", default=4000, help="Its maximum length.")
@AS_OF
def briefing(session: Session, **options: Any) -> None:
    """Print what an agent should know before it starts.

    With no store it prints nothing and succeeds, so it is safe in a start-up hook.
    """
    ledger = session.existing if options["as_of"] else session.ledger
    reply = ledger.briefing(**options)
    if not ledger.exists():
        reply.pop("note", None)
    session.show(reply, _print_briefing)


def _print_briefing(reply: Reply) -> None:
    _print_moment(reply)
    if reply["briefing"]:
        echo(reply["briefing"])
    elif sys.stdout.isatty():
        echo_err("There is nothing to brief on yet.")
    if "note" in reply:
        echo_err(reply["note"])
