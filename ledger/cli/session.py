"""What every command shares: the common options, the store, the reply, and confirmation prompts."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ledger.cli.output import echo_json, quote, report
from ledger.cli.progress import Bar
from ledger.errors import AUDIT, InputError, NotFoundError, run
from ledger.system.hints import aim_message, for_terminal, render_messages
from ledger.system.paths import StorePaths, find_paths

if TYPE_CHECKING:
    from ledger.api import Ledger, Spaces
    from ledger.system.progress import Progress

R = TypeVar("R", bound=Mapping[str, Any])
T = TypeVar("T")
Reply = Mapping[str, Any]
Handler = Callable[..., None]

FILE = click.Path(path_type=Path, readable=False)
ID = click.argument("id")
SECRETS = click.option(
    "--secrets",
    type=click.Choice(["screen", "warn", "redact", "refuse", "keep"], case_sensitive=False),
    expose_value=False,
    callback=lambda context, _, value: setattr(context.obj, "secrets", value),
    help="What to do with a suspected secret. By default MEMSEAL_SECRETS, or else screen.",
)
YES = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
TAG = click.option("--tag", metavar="T", help="Only memories with this tag.")
PROJECT = click.option("--project", metavar="P", help="Only this project's memories.")
SESSION = click.option("--session", metavar="S", help="Only this session's.")
SINCE = click.option("--since", metavar="DATE", help="From this date or time on.")
UNTIL = click.option("--until", metavar="DATE", help="Up to this date or time.")


@dataclass
class Session:
    as_json: bool = False
    user: str | None = None
    data_dir: str | None = None
    key_dir: str | None = None
    verbose: bool = False
    secrets: str | None = None
    space_name: str | None = None
    status: int = 0
    paths: StorePaths | None = None
    """Set once a command has chosen its store."""
    labels: dict[str, str] = field(default_factory=dict)
    """What the running command calls each of the library's arguments."""
    _team: str | None = None
    """Set once `--space` has chosen a team's store."""

    def close(self) -> None:
        if "spaces" in vars(self):
            self.spaces.close()
            self._bar.close()

    @cached_property
    def _bar(self) -> Bar:
        return Bar()

    def find_paths(self) -> StorePaths:
        self.paths = find_paths(self.data_dir, self.key_dir, self.user)
        return self.paths

    @cached_property
    def spaces(self) -> Spaces:
        from ledger.api.upkeep import open_spaces

        return open_spaces(self.find_paths(), progress=self._bar.update)

    @cached_property
    def ledger(self) -> Ledger:
        from ledger.api import Caller, ledger_for
        from ledger.memory.author import Author, check_policy, to_session

        author = Author("person", to_session(), None, check_policy(self.secrets))
        ledger = ledger_for(self.spaces, Caller(author))
        if self.space_name:
            ledger = ledger.in_space(self.space_name)
            self._team = None if self.space_name.strip().lower() == "personal" else self.space_name
        return ledger

    @property
    def existing(self) -> Ledger:
        """The ledger, if its store exists. An empty answer would hide a mistyped user or folder."""
        if not self.ledger.exists():
            raise NotFoundError(self.describe_no_store(), code="no_store")
        return self.ledger

    def describe_no_store(self) -> str:
        from ledger.store.keydir import list_stores

        message = f"There is no store for the user {quote(self.ledger.user)} in {self.ledger.data_dir}.\n"
        message += "To create one, " + run("remember", "TEXT") + " or " + run("import", "FILE") + "."
        if known := list_stores(self.ledger.key_dir):
            message += "\nThe key directory knows these; choose one with --user and --data-dir:"
        return message + "".join(f"\n  {quote(store.user)}  {store.path}" for store in known)

    def aim(self, reply: T) -> T:
        """Aim the commands in a message or a reply at the team that `--space` chose, if any."""
        return render_messages(reply, partial(aim_message, self._team)) if self._team else reply

    def render(self, reply: T) -> T:
        """Word the commands in a message or a reply for this terminal and this store."""
        return for_terminal(self.aim(reply), self.paths, self.labels)

    def show(self, reply: R, render: Callable[[R], None], *, failed: bool = False) -> None:
        """Print a reply. A withheld record counts as an integrity failure."""
        self._bar.close()
        reply = self.render(reply)
        if self.as_json:
            echo_json(reply)
        else:
            render(reply)
            self._report_problems(reply)
        if failed or reply.get("withheld"):
            self.status = 1

    def fail(self, status: int) -> None:
        """Note that one part of a command failed. An integrity failure, 1, outranks bad input, 2."""
        if self.status != 1:
            self.status = status

    def _report_problems(self, reply: Reply) -> None:
        withheld = reply.get("withheld", [])
        for item in withheld:
            report("withheld", f"{quote(item['id'])}: {item['reason']}")
        if (more := reply.get("withheldCount", 0) - len(withheld)) > 0:
            report("withheld", self.render(f"{more:,} more. To list them, " + AUDIT))
        if "warning" in reply:
            report("warning", reply["warning"])

    def confirm(self, question: str) -> None:
        if not sys.stdin.isatty():
            raise InputError("Nothing was changed. With no terminal, add --yes.", code="not_confirmed")
        self._bar.close()
        sys.stdout.flush()
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Cancelled. Nothing was changed.", code="not_confirmed")

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        with closing(self._bar):
            yield self._bar.update


def refuse_blank(flag: str, value: object) -> None:
    """Reject a blank value. It is probably an unset shell variable, and must not select a default."""
    if isinstance(value, str) and not value.strip():
        raise InputError(f"{flag} is empty. Give it a value, or leave it out.")


def common_options() -> list[click.Parameter]:
    """Return the options that may come before or after any command. The later one wins."""

    def store(context: click.Context, option: click.Parameter, value: str | bool | None) -> None:
        refuse_blank(option.opts[0], value)
        if value:
            setattr(context.obj, str(option.name), value)
        if value and option.name == "verbose":
            from ledger.system.logs import log_to_stderr

            log_to_stderr("memseal", verbose=True)

    option = partial(click.Option, expose_value=False, callback=store)
    return [
        option(["--json", "as_json"], is_flag=True, help="Print the reply as JSON."),
        option(["--user"], metavar="NAME", help="Whose store to use."),
        option(["--space", "space_name"], metavar="TEAM", help="Work on that team's store alone."),
        option(["--data-dir"], metavar="DIR", help="Where stores are kept."),
        option(["--key-dir"], metavar="DIR", help="Where keys, trust and anchors are kept."),
        option(["--verbose"], is_flag=True, help="Log tracebacks, but no memory text, to standard error."),
    ]


def _find_labels(command: click.Command) -> dict[str, str]:
    labels = {
        "content": "the text",
        "query": "the query",
        "id": "the id",
        "minScore": "--min-score",
        "asOf": "--as-of",
    }
    for option in command.params:
        if isinstance(option, click.Option):
            labels[str(option.name)] = option.opts[0]
    return labels


class Commands(dict[str, click.Command]):
    """Commands by full name, such as `trust add`."""

    def add(self, name: str, *examples: str, **settings: Any) -> Callable[[Handler], click.Command]:
        """Register a function as a command. It receives the session, then its own options."""

        def register(function: Handler) -> click.Command:
            @wraps(function)
            def start(session: Session, /, **options: Any) -> None:
                session.labels = _find_labels(self[name])
                function(session, **options)

            epilog = "\n  ".join(("\b\nExamples:", *examples))
            make = click.command(name.split()[-1], epilog=epilog, context_settings=settings)
            self[name] = make(click.pass_obj(start))
            self[name].params += common_options()
            return self[name]

        return register
