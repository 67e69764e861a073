"""Commands that pair machines and run teams."""

import sys

import click

from ledger.cli.output import count, echo, echo_err, echo_table, format_date, indent, quote, report, warn
from ledger.cli.session import YES, Commands, Reply, Session
from ledger.errors import run

TEAM = click.option("--team", metavar="NAME", help="That team's space, and not your own.")
MACHINE = click.option("--machine", metavar="NAME", help="This machine's name. By default, its host's.")
_NAME = click.argument("name")

commands = Commands()


@commands.add(
    "invite", "memseal invite", "memseal invite --team backend --name Ana", "memseal invite --cancel"
)
@TEAM
@click.option("--name", metavar="PERSON", help="Whom the code is for. One person's machines share a name.")
@click.option("--cancel", is_flag=True, help="Close the unused codes, or those for --name.")
def invite(session: Session, team: str | None, name: str | None, cancel: bool) -> None:
    """Print a code that lets one machine join.

    Without --team it is for another of your own machines, which you then approve here. A team's code is a
    password. Each is good once, for seven days.
    """
    if cancel:
        reply = session.existing.invite_cancel(team=team, name=name)
        session.show(reply, lambda reply: echo(f"Closed {count(reply['count'], 'code')}."))
        return

    def print_code(reply: Reply) -> None:
        echo(reply["code"])
        if team:
            steps = "On their machine: memseal join CODE\nThis machine's next sync finishes the join."
        else:
            steps = (
                "On your other machine: memseal join CODE --own\nTo approve it, then "
                + run("sync")
                + " here. It gets every memory, so for a colleague, use --team."
            )
        echo_err(
            f"{session.render(steps)}\nThe code works once, until {format_date(reply['expires'])}. "
            f"This machine's fingerprint is {reply['fingerprint']}."
        )
        warn(reply)

    session.show(session.existing.invite(team=team, name=name), print_code)


@commands.add("join", "memseal join CODE", "memseal join CODE --own --location ~/Dropbox/memseal")
@click.argument("code")
@click.option(
    "--own", is_flag=True, help="The code is from another of your machines. Every memory is shared."
)
@click.option("--location", metavar="L", help="Where the sync location is on this machine, if that differs.")
@MACHINE
@YES
def join(
    session: Session, code: str, own: bool, location: str | None, machine: str | None, yes: bool
) -> None:
    """Join a team, or your other machines, with a code from `memseal invite`.

    A CODE of - is read from standard input, which keeps it out of the shell's history. A team's join is
    finished by a sync on the inviter's machine and then one here, which running servers do. One of your own
    machines must first be approved there, with the command that this prints.
    """
    asks = not yes and code != "-" and sys.stdin.isatty()
    code = sys.stdin.read(1 << 20) if code == "-" else code
    plan = session.ledger.join(code, own=own, location=location, machine=machine, dry_run=True)
    inviter = f"{quote(plan['inviter'])} (fingerprint {plan['inviterFingerprint']})"
    if own:
        echo_err(
            f"This store's {count(plan['memories'], 'memory')} and all new ones will be shared with {inviter}."
        )
    else:
        echo_err(f"{inviter} invites you to the team {quote(plan['team'] or '')}. {_describe_projects(plan)}")
    if asks and (plan["memories"] or plan["projects"]):
        session.confirm("Join?")
    with session.progress() as progress:
        reply = session.ledger.join(code, own=own, location=location, machine=machine, progress=progress)
    session.show(reply, lambda reply: _print_join(session, reply), failed=reply["status"] == "failed")


def _describe_projects(reply: Reply) -> str:
    if not reply["projects"]:
        return "No project's memories go to the team yet."
    return f"New memories of {', '.join(map(quote, reply['projects']))} go to the team."


def _print_join(session: Session, reply: Reply) -> None:
    if reply["status"] == "waiting":
        echo(
            f"Asked to join through {reply['location']}. This machine's fingerprint is {reply['fingerprint']}."
        )
        if reply["admitCommand"]:
            step = f"To approve it, run this on {quote(reply['inviter'])}:\n  {reply['admitCommand']}\nThen "
        else:
            step = f"Running servers do the rest. Without them, sync on {quote(reply['inviter'])}, then "
        echo(session.render(step + run("sync") + " here."))
    elif reply["status"] == "joined":
        echo(f"This machine has joined, as {reply['fingerprint']}.")
    for problem in reply["problems"]:
        report("error", problem)
    warn(reply)


@commands.add(
    "team create", "memseal team create backend s3://acme-memory/backend --project acme/shop --name Ana"
)
@_NAME
@click.argument("location")
@click.option("--project", "projects", metavar="P", multiple=True, help="Its new memories go to the team.")
@click.option("--name", "person", metavar="PERSON", help="Your name in the team. By default, your login.")
def team_create(
    session: Session, name: str, location: str, projects: tuple[str, ...], person: str | None
) -> None:
    """Start a team, with this machine as its admin.

    LOCATION is a folder or s3://bucket/prefix that only this team uses. Everything there is encrypted.
    """
    reply = session.ledger.team_create(name, location, projects=projects, person=person)
    session.show(reply, _print_change)
    if not session.as_json:
        step = run("invite", "--team", reply["team"]["name"], "--name", "PERSON")
        echo(session.render("\nFor each teammate, " + step + "."))


@commands.add("team list", "memseal team list")
def team_list(session: Session) -> None:
    """List your teams, with their projects, people and machines."""

    def print_teams(reply: Reply) -> None:
        for number, team in enumerate(reply["teams"]):
            print_space(team, "\n" if number else "")
        if not reply["teams"]:
            echo(session.render("No teams. To start one, " + run("team", "create", "NAME", "LOCATION") + "."))

    session.show(session.ledger.team_list(), print_teams)


@commands.add(
    "team project", "memseal team project backend acme/shop", "memseal team project backend shop --remove"
)
@_NAME
@click.argument("project")
@click.option("--remove", is_flag=True, help="Keep its new memories personal again.")
def team_project(session: Session, name: str, project: str, remove: bool) -> None:
    """Send a project's new memories to a team.

    The admin's command also adds the project to the team, or removes it for everyone. Each member accepts an
    added one with the same command.
    """
    session.show(session.existing.team_project(name, project, remove=remove), _print_change)


@commands.add("team remove", "memseal team remove backend Ben")
@_NAME
@click.argument("who", metavar="PERSON|KEY")
def team_remove(session: Session, name: str, who: str) -> None:
    """Remove a person or one machine, and change the team's encryption key.

    What they wrote so far stays. KEY may be a fingerprint or a machine's name.
    """
    session.show(session.existing.team_remove(name, who), _print_change)


@commands.add("team admin", "memseal team admin backend Ben", "memseal team admin backend Ben --successor")
@_NAME
@click.argument("who", metavar="PERSON")
@click.option("--successor", is_flag=True, help="Stay admin, and let them take over if this machine is lost.")
def team_admin(session: Session, name: str, who: str, successor: bool) -> None:
    """Hand the admin's role to another machine.

    A successor takes over by naming themselves, which removes the admin's machine.
    """
    session.show(session.existing.team_admin(name, who, successor=successor), _print_change)


@commands.add("team leave", "memseal team leave backend")
@_NAME
@click.option("--force", is_flag=True, help="Leave even if the team cannot be told, or would have no admin.")
def team_leave(session: Session, name: str, force: bool) -> None:
    """Take this machine out of a team. What the team has of it stays there, and the rest becomes personal."""

    def print_leave(reply: Reply) -> None:
        echo(f"{reply['status'].capitalize()} {quote(reply['team']['name'])}.")
        warn(reply)

    session.show(session.existing.team_leave(name, force=force), print_leave)


def _print_change(reply: Reply) -> None:
    print_space(reply["team"])
    for warning in reply["warnings"]:
        if not any(warning in advice for advice in reply["team"]["next"]):
            report("warning", warning)


def print_space(space: Reply, before: str = "") -> None:
    """Print a team, or the personal space, which has no `id`."""
    is_team, rows = bool(space["id"]), []
    echo(before + (f"Team {quote(space['name'])}: {space['state']}" if is_team else "Your machines"))
    if is_team:
        rows.append(("Syncs with", space["location"] or "nothing"))
    if space["sync"] and space["sync"].get("lastSync"):
        rows.append(("Last sync", format_date(space["sync"]["lastSync"])))
    if is_team:
        rows.append(("Holds", count(space["memories"], "memory")))
        rows.append(("Projects", ", ".join(map(quote, space["projects"])) or "none"))
    if space["offered"]:
        rows.append(("Not accepted", ", ".join(map(quote, space["offered"]))))
    if space["roster"]:
        rows.append(("Roster", space["roster"][:16]))
    echo_table(rows, "  ")
    if space["roster"]:
        machines = ((person, machine) for person in space["people"] for machine in person["machines"])
        echo_table((_format_machine(space, *each) for each in machines), "  ")
    for advice in space["next"]:
        echo(f"  {indent(indent(advice))}")


def _format_machine(space: Reply, person: Reply, machine: Reply) -> list[str]:
    states = {"current": "this machine", "trusted": "", "retired": "removed", "dropped": "removed"}
    roles = [role for role in ("admin", "successor") if machine[role] and space["id"]]
    return [
        *([quote(person["name"])] if space["id"] else []),
        quote(machine["name"] or "-"),
        machine["fingerprint"],
        count(machine["records"], "record"),
        format_date(machine["lastGrew"]) if machine["lastGrew"] else "",
        ", ".join(filter(None, [*roles, states.get(machine["state"], machine["state"])])),
    ]
