"""Puts the commands together, and turns every way of ending into a sentence and an exit status."""

import errno
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import click

from ledger.cli import audit, briefing, memories, serving, sync, transfer
from ledger.cli import setup as setup
from ledger.cli.output import complain, tell
from ledger.cli.session import Session, common_options
from ledger.errors import MemsealError

COMMANDS = {
    name: command
    for subject in (memories, briefing, audit, transfer, sync, serving, setup)
    for name, command in subject.commands.items()
}
GROUPS = {
    "trust": "Choose whose memories this store takes in.",
    "semantic": "Turn search by meaning on or off.",
    "token": "Manage bearer tokens for the HTTP server.",
}
_HELP = """Memory for AI agents that can prove what it holds.

\b
Start with:
  memseal setup claude-code
  memseal remember "We deploy on Tuesdays" --tag ops
  memseal recall deploy

Exit status: 0 done, 1 an integrity or trust failure, 2 bad usage or input.
"""
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # by subject, not by alphabet


def build() -> click.Group:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True}
    app = _Group("memseal", help=_HELP, params=common_options(), context_settings=settings)
    click.version_option(package_name="memseal", message="memseal %(version)s")(app)
    groups = {"": app}
    for name, command in COMMANDS.items():
        group = name.rpartition(" ")[0]
        if group not in groups:
            groups[group] = _Group(group, help=GROUPS[group], params=common_options())
            app.add_command(groups[group])
        groups[group].add_command(command)
    return app


def run(args: Sequence[str]) -> int:
    _prepare_process()
    session = Session()
    try:
        try:
            return _dispatch(session, args)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except MemsealError as error:
        complain("error", session.aimed(str(error)))
        return error.exit_code
    except OSError as error:
        _drop_output()
        if error.errno == errno.EPIPE:
            return _PIPE_CLOSED
        place = error.filename or "the output"
        complain("error", f"Cannot use {place}: {error.strerror}. Check its permissions and the free space.")
    except Exception as error:
        advice = session.aimed("Run `memseal audit`, and report this.")
        complain("error", f"memseal failed unexpectedly: {error!r:.300}. {advice}")
    return 2


def _dispatch(session: Session, args: Sequence[str]) -> int:
    # Not click's `main`: it exits with 1, which here means tampering, on Ctrl-C and on a closed pipe. On
    # Windows it also expands wildcards and variables in a memory's text.
    app = build()
    with closing(session):
        try:
            with app.make_context("memseal", list(args), obj=session) as context:
                app.invoke(context)
        except click.exceptions.Exit as end:
            return end.exit_code
        except click.ClickException as error:
            error.show()
            if isinstance(error, click.NoSuchOption) and any(arg[:1] == "-" and " " in arg for arg in args):
                tell("Text that starts with a dash goes last, after --")
            return 2
    return session.status


def _prepare_process() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would give a pipe or a file its legacy code page.
            chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=stream.encoding if chosen else "utf-8", errors="backslashreplace")
    with suppress(ValueError):  # not the main thread
        signal.signal(signal.SIGTERM, _terminate)


def _terminate(number: int, frame: Any) -> None:
    sys.exit(128 + number)  # unwinds, so that no half-written file stays


def _drop_output() -> None:
    """Or Python would try to flush it again at exit, and print that failure."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
