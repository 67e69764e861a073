"""Assembles the commands, and turns every outcome into a message and an exit status."""

import errno
import io
import os
import signal
import stat
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from importlib import import_module
from typing import Any

import click

from ledger.cli.output import echo_err, echo_json, report
from ledger.cli.session import Session, common_options
from ledger.errors import AUDIT, MemsealError, StorageError
from ledger.system.hints import describe_error

_EVERYDAY = "Remember and recall"
# The modules of this package that have commands, by their heading in the help.
JOBS = {
    "Set up": ("setup", "doctor", "semantic", "users"),
    _EVERYDAY: ("memories", "sql"),
    "Look after memories": ("curate",),
    "Move in and out": ("transfer",),
    "Sync and share": ("sync", "teams"),
    "Verify and prove": ("changes", "audit", "stamps"),
}
GROUPS = {
    "project": "List projects, merge them, or turn memory off in one.",
    "witness": "Choose who cosigns the log.",
    "trust": "Choose whose memories this store imports.",
    "team": "Start, run and leave teams.",
    "semantic": "Turn search by meaning on or off.",
    "user": "List users, and delete one.",
    "token": "Manage bearer tokens for the HTTP server.",
}
_HELP = """Memory for AI agents that can prove what it holds.

\b
Start with:
  memseal setup
  memseal remember "We deploy on Tuesdays" --tag ops
  memseal recall deploy

Exit status: 0 done, 1 an integrity or trust failure, 2 bad usage or input.
"""
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def load_commands(jobs: Iterable[str] = JOBS) -> dict[str, click.Command]:
    """Import the commands of these jobs, and return them by full name."""
    commands: dict[str, click.Command] = {}
    for job in jobs:
        for module in JOBS[job]:
            commands |= import_module(f"ledger.cli.{module}").commands
    return commands


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # grouped by subject, not sorted


class _App(_Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job in JOBS:
            names = dict.fromkeys(name.split()[0] for name in load_commands([job]))
            width = formatter.width - 20
            with formatter.section(job):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(width)) for name in names])


def build(first_word: str = "") -> click.Group:
    """Return the program. If its first word is an everyday command, the others are not loaded, to start sooner."""
    commands = load_commands([_EVERYDAY])
    if first_word not in commands:
        commands = load_commands()
    defaults = {"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True}
    app = _App("memseal", help=_HELP, params=common_options(), context_settings=defaults)
    click.version_option(package_name="memseal", message="memseal %(version)s")(app)
    groups: dict[str, click.Group] = {"": app}
    for name, command in commands.items():
        group = name.rpartition(" ")[0]
        if group not in groups:
            groups[group] = _Group(group, help=GROUPS[group], params=common_options())
            app.add_command(groups[group])
        groups[group].add_command(command)
    return app


def run(args: Sequence[str]) -> int:
    _prepare_process()
    session, started = Session(), time.monotonic()
    failure: MemsealError
    try:
        try:
            return _dispatch(session, args)
        finally:
            sys.stdout.flush()
            if session.verbose:
                from ledger.system.logs import log

                store = session.paths.folder if session.paths else "no store"
                log.debug("Ran for %.3f s on %s", time.monotonic() - started, store, exc_info=sys.exception())
    except KeyboardInterrupt:
        return _INTERRUPTED
    except MemsealError as error:
        failure = error
    except OSError as error:
        if not error.filename:
            _discard_output()
        if error.errno == errno.EPIPE:
            return _PIPE_CLOSED
        path = error.filename or "the output"
        failure = StorageError(f"Cannot use {path}: {error.strerror}. Check its permissions and free space.")
    except Exception as error:
        cause = f"memseal failed with an internal error: {error!r:.300}. Report it, with --verbose's output."
        failure = MemsealError(cause + " To check the store, " + AUDIT, code="internal")
    failure.args = (session.aim(failure.message),)
    report("error", text := session.render(failure.message))
    if session.as_json:
        echo_json(describe_error(failure, text, session.paths))
    return failure.exit_code


def _dispatch(session: Session, args: Sequence[str]) -> int:
    # Not click's `main`: it exits with 1, which here means tampering, on Ctrl-C and on a closed pipe. On
    # Windows it also expands wildcards and variables in a memory's text.
    app = build(args[0] if args else "")
    with closing(session):
        try:
            with app.make_context("memseal", list(args), obj=session) as context:
                app.invoke(context)
        except click.exceptions.Exit as end:
            return end.exit_code
        except click.ClickException as error:
            error.show()
            if isinstance(error, click.NoSuchOption) and any(arg[:1] == "-" and " " in arg for arg in args):
                echo_err("Text that starts with a dash goes last, after --")
            return 2
    return session.status


class _WindowsPipe(io.FileIO):
    """Raises `BrokenPipeError` when its reader has gone, which Windows reports as EINVAL."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
            raise


def _prepare_process() -> None:
    if sys.platform == "win32" and sys.stdout is sys.__stdout__ and (out := sys.__stdout__):
        is_pipe = stat.S_ISFIFO(os.fstat(out.fileno()).st_mode)  # for a file, EINVAL is a real failure
        if is_pipe:
            pipe = _WindowsPipe(out.fileno(), "w", closefd=False)
            sys.stdout = io.TextIOWrapper(io.BufferedWriter(pipe), out.encoding)
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would give a pipe or a file its legacy code page.
            keep = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=stream.encoding if keep else "utf-8", errors="backslashreplace")
    with suppress(ValueError):  # not the main thread
        # Exit by unwinding, so that no half-written file is left.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def _discard_output() -> None:
    """Point stdout at the null device, or Python would flush it again at exit and print that failure."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
