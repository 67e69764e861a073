"""Commands that store, find and judge memories."""

import sys
from collections.abc import Callable
from typing import Any

import click

from ledger.cli.output import complain, count, label, memory, say, say_json, table, tell, when
from ledger.cli.session import ID, PROJECT, SINCE, TAG, UNTIL, YES, Commands, Reply, Session
from ledger.errors import InputError, IntegrityError, run

TYPE = click.option("--type", metavar="T", help="Only memories of this type.")
CATEGORY = click.option("--category", metavar="C", help="Only this category.")

commands = Commands()


def _limit(default: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--limit", "-n", metavar="N", default=default, help="At most this many; -1 for all.")


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed((TAG, TYPE, CATEGORY, PROJECT, SINCE, UNTIL)):
        command = option(command)
    return command


@commands.add(
    "remember",
    'memseal remember "We deploy on Tuesdays" --tag ops',
    'memseal remember "Use tabs" --type preference --supersedes mem_3f2a',
    "git log -1 --format=%B | memseal remember -",
)
@click.argument("text")
@click.option("--tag", "tags", metavar="T", multiple=True, help="A tag; repeat for more.")
@click.option("--type", metavar="T", help="fact (the default), preference, episodic, context or antipattern.")
@click.option("--category", metavar="C", help="A free label, such as decision.")
@click.option("--project", metavar="P", help='By default the current git repository; "" for everywhere.')
@click.option(
    "--supersedes", metavar="ID", help="A memory that this one replaces, keeping its type and project."
)
def remember(session: Session, text: str, **labels: Any) -> None:
    """Store a memory.

    With - as TEXT, it reads standard input.
    """
    content = _read_standard_input() if text == "-" else text
    session.show(session.ledger.remember(content, **labels), _remembered)


def _read_standard_input() -> str:
    from ledger.format.record import MAX_CONTENT_BYTES
    from ledger.format.text import open_text

    if sys.stdin.isatty():
        tell(f"Type the memory, then press {'Ctrl-Z and Enter' if sys.platform == 'win32' else 'Ctrl-D'}.")
        text = sys.stdin.read()
    else:
        text = open_text(sys.stdin.buffer).read(MAX_CONTENT_BYTES + 3)
    if len(text) > MAX_CONTENT_BYTES + 2:
        raise InputError(
            "The input is longer than a memory's limit of 1 MiB. Split it, or " + run("import", "FILE") + ".",
            code="limit_exceeded",
        )
    return text.removesuffix("\n").removesuffix("\r")


def _remembered(reply: Reply) -> None:
    say(
        f"Remembered {reply['id']}"
        + (f" for the project {label(reply['project'])}" if "project" in reply else "")
    )
    if "supersedes" in reply:
        say(f"It replaces {' '.join(map(label, [reply['supersedes'], *reply.get('alsoSupersedes', [])]))}")
    if "note" in reply:
        say(reply["note"])
    if "duplicateOf" in reply:
        say(f"It has the same text as {label(reply['duplicateOf'])}")


@commands.add(
    "recall", "memseal recall when do we deploy", "memseal recall postgres --tag ops --since 2026-01-01"
)
@click.argument("query", nargs=-1, required=True)
@_limit(20)
@_filters
@click.option("--include-archived", "archived", is_flag=True, help="Search archived memories too.")
def recall(
    session: Session, query: tuple[str, ...], limit: int, archived: bool, **filters: str | None
) -> None:
    """Find memories, best first.

    QUERY is words to look for. With "" it lists the newest.
    """
    reply = session.existing.recall(" ".join(query), limit=limit, include_archived=archived, **filters)
    session.show(reply, _listed)


def _listed(reply: Reply) -> None:
    if reply["entries"]:
        say("\n\n".join(map(memory, reply["entries"])))
    elif reply.get("archivedMatches"):
        say("Only archived memories match. Add --include-archived to see them.")
    else:
        say(f"No memory matches. {reply.get('note', '')}".strip())
    if "nextCursor" in reply:
        tell("There are more: raise --limit to see them.")


@commands.add(
    "timeline", "memseal timeline", "memseal timeline --tag ops --since 2026-03-01 --include-content"
)
@_limit(50)
@_filters
@click.option("--include-content", "whole", is_flag=True, help="Whole texts, not 120 characters.")
def timeline(session: Session, limit: int, whole: bool, **filters: str | None) -> None:
    """List memories, newest first, archived ones too."""
    reply = session.existing.timeline(limit=limit, include_content=whole, **filters)
    session.show(reply, _listed)


@commands.add("show", "memseal show mem_3f2a")
@ID
def show(session: Session, id: str) -> None:
    """Show one memory, its relations and its history.

    Any unique start of an id will do, here and in other commands.
    """
    session.show(session.existing.get_memory(id), _shown)


def _shown(reply: Reply) -> None:
    say(memory(reply))
    say(f"\nRecord {reply['index']} of {reply['log']}")
    say(
        f"{count(reply['accessCount'], 'access', 'accesses')}, {count(reply['reinforcementCount'], 'reinforcement')}"
    )
    if "source" in reply:
        say("Copied: " + ", ".join(f"{name} {label(str(value))}" for name, value in reply["source"].items()))
    if reply["relations"]:
        say("\nRelations")
        table(map(_relation, reply["relations"]), "  ")
    say("\nHistory")
    table(map(_step, reply["history"]), "  ")


def _relation(item: Reply) -> list[str]:
    other = label(item["id"]) + ("" if item["status"] == "ok" else f" ({item['status']})")
    first, second = ("this", other) if item["direction"] == "out" else (other, "this")
    return [f"{first} {label(item['relation'])} {second}", _by(item)]


def _step(item: Reply) -> list[str]:
    what = item["op"] + (f" x{item['count']}" if "count" in item else "")
    state = f"{item['fitness']:.2f}" + (" archived" if item["archived"] else "")
    return [when(item["createdAt"]), what, state, _by(item)]


def _by(item: Reply) -> str:
    return f"by {label(item['signer'])}" if "signer" in item else ""


@commands.add("reinforce", "memseal reinforce mem_3f2a")
@ID
def reinforce(session: Session, id: str) -> None:
    """Raise a memory's fitness by 0.1.

    An archived or superseded memory comes back, at 0.2 or more.
    """
    _judged(session, session.existing.reinforce(id))


@commands.add("deprecate", "memseal deprecate mem_3f2a")
@ID
def deprecate(session: Session, id: str) -> None:
    """Halve a memory's fitness.

    Below 0.2 it is archived: out of recall, but not deleted.
    """
    _judged(session, session.existing.deprecate(id))


def _judged(session: Session, reply: Reply) -> None:
    archived = (
        ", and is archived. To bring it back, " + run("reinforce", reply["id"]) if reply["archived"] else ""
    )
    sentence = f"{label(reply['id'])} now has fitness {reply['fitness']:.2f}" + archived + "."
    if "sameText" in reply:
        sentence += f"\nRecall can still show the same text, from: {' '.join(map(label, reply['sameText']))}"
    session.show(reply, lambda _: say(session.render(sentence)))


@commands.add("forget", "memseal forget mem_3f2a", "memseal forget mem_3f2a --yes")
@ID
@YES
def forget(session: Session, id: str, yes: bool) -> None:
    """Erase a memory for good.

    The erasure is signed, and every proof stays good.
    """
    ledger = session.existing
    if not yes:
        try:
            found = ledger.get_memory(id)
            tell(memory(found))
        except IntegrityError as error:  # an altered record cannot be shown, but can be forgotten
            complain("warning", session.render(error.message))
        session.confirm("Erase this memory? It cannot be brought back.")
    session.show(ledger.forget(id), _forgotten)


def _forgotten(reply: Reply) -> None:
    say(f"Forgot {label(reply['id'])}")
    if reply["sameText"]:
        say(f"The same text is still in: {' '.join(map(label, reply['sameText']))}")
    if reply["derived"]:
        say(f"Made from it, and may repeat its words: {' '.join(map(label, reply['derived']))}")
    say("Copies may remain where this cannot reach:")
    table(([place] for place in reply["notReached"]), "  ")


@commands.add("decay", "memseal decay --dry-run", "memseal decay")
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
def decay(session: Session, dry_run: bool) -> None:
    """Lower the fitness of unused memories.

    Each whole week unused multiplies it by 0.95, and no week is charged twice.
    """
    session.show(session.existing.decay_fitness(dry_run=dry_run), _decayed)


def _decayed(reply: Reply) -> None:
    decayed, archived = ("Would decay", "archive") if reply["dryRun"] else ("Decayed", "archived")
    say(f"{decayed} {count(reply['decayed'], 'memory', 'memories')}, and {archived} {reply['archived']:,}.")


@commands.add("promotions", "memseal promotions")
def promotions(session: Session) -> None:
    """List memories that have earned a place in your docs."""
    session.show(session.existing.get_promotions(), _promoted)


def _promoted(reply: Reply) -> None:
    none = "None yet. A memory needs fitness 0.9, and 10 accesses or 5 reinforcements."
    say("\n\n".join(f"For {entry['target']}:\n{memory(entry)}" for entry in reply["entries"]) or none)


@commands.add(
    "briefing", "memseal briefing", "memseal briefing --project github.com/acme/shop --max-chars 2000"
)
@click.option("--project", metavar="P", help="By default the current git repository.")
@click.option("--max-chars", metavar="N", default=4000, help="Its greatest length.")
@click.option("--hook", metavar="CLIENT", help="Answer as that client's start-up hook.")
def briefing(session: Session, project: str | None, max_chars: int, hook: str | None) -> None:
    """Print what an agent should know before it starts.

    With no store it prints nothing and succeeds, so it is safe in a start-up hook.
    """
    if hook:
        from ledger.clients.hook import answer_session_start

        if answer := answer_session_start(hook, session.find_paths, project, max_chars):
            say_json(answer)
    else:
        session.show(session.ledger.briefing(project=project, max_chars=max_chars), _briefed)


def _briefed(reply: Reply) -> None:
    if reply["briefing"]:
        say(reply["briefing"])
    elif sys.stdout.isatty():
        tell("There is nothing to brief on yet.")
