"""The `memseal-hook` program. Whatever happens, it ends soon and with status 0, so that the client's turn goes on.

It runs before every command, so it imports only what the moment needs.
"""

import gc
import json
import os
import sys
import threading
import time
from functools import partial
from typing import NoReturn

from ledger.agents.hook import link
from ledger.agents.hook.dialects import CLIENTS, Answer, Event, format_answer, read_event
from ledger.errors import InputError, MemsealError
from ledger.system.paths import StorePaths, find_paths

USAGE = f"""usage: memseal-hook CLIENT [--event NAME] [--capture] [--user U] [--data-dir DIR] [--key-dir DIR]

Reads a client's hook event on standard input, and prints that client's answer or nothing.
CLIENT is one of: {", ".join(CLIENTS)}. `memseal setup --hook` installs it."""
OPTIONS = ("--event", "--user", "--data-dir", "--key-dir")
SWITCHES = ("--capture", "--verbose", "--help", "-h")
DEADLINE = 5.0
"""Seconds. An exit in the middle of a write is as safe as any crash."""
_MAX_INPUT = 16 << 20

_printing = threading.Lock()


def main() -> NoReturn:
    gc.disable()
    threading.Thread(target=_exit_at_deadline, daemon=True).start()
    try:
        if output := run(sys.argv[1:]):
            with _printing:
                sys.stdout.buffer.write(output.encode() + b"\n")
                sys.stdout.buffer.flush()
    except BaseException as error:
        if "--verbose" in sys.argv:
            sys.excepthook(type(error), error, error.__traceback__)
        cause = f"failed ({type(error).__name__}). --verbose says more."
        if isinstance(error, MemsealError):
            cause = str(error)
        print(f"memseal-hook: {cause}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)  # tearing down the interpreter would take a tenth of the whole run


def _exit_at_deadline() -> None:
    time.sleep(DEADLINE)
    _printing.acquire(timeout=1)
    os._exit(0)


def run(args: list[str]) -> str | None:
    """Return what to print for the event on standard input."""
    flags = _parse(args)
    if "client" not in flags or flags.keys() & {"--help", "-h"}:
        return USAGE
    try:
        payload = json.loads(sys.stdin.buffer.read(_MAX_INPUT))
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise InputError("The input is not a hook's event, which is one JSON object.")
    event = read_event(flags["client"], flags.get("--event"), payload)
    answer = respond(event, flags) if event else None
    return json.dumps(answer) if answer else None


def respond(event: Event, flags: dict[str, str]) -> dict[str, object] | None:
    paths = find_paths(flags.get("--data-dir"), flags.get("--key-dir"), flags.get("--user"))
    client, capture = flags["client"], "--capture" in flags
    if event.moment == "stop" and not (capture and event.is_users):
        return None
    if event.moment in link.MOMENTS:
        from ledger.agents.hook.asking import UnansweredError, ask_server

        try:
            answer = ask_server(paths, client, event, capture=capture)
        except UnansweredError:
            answer = _answer_alone(paths, client, event, capture)
    else:
        answer = _answer_alone(paths, client, event, capture)
    return format_answer(client, event, answer) if answer else None


def _answer_alone(paths: StorePaths, client: str, event: Event, capture: bool) -> Answer | None:
    from ledger.search.triggers import may_trigger, to_action

    action = to_action(event.command, event.paths, event.folder, only_reads=event.moment == "read")
    if event.moment in ("before", "after", "read"):
        may_match = any(action) and may_trigger(paths, action)
        if not (may_match or _is_owed_briefing(paths, client, event)):
            return None
    from ledger.agents.hook.moments import Hook

    return Hook(paths, client, event, action, capture=capture).answer()


def _is_owed_briefing(paths: StorePaths, client: str, event: Event) -> bool:
    from ledger.agents.hook.contexts import is_owed_briefing
    from ledger.agents.hook.seen import ContextState
    from ledger.store.keydir import find_keys_by_path

    keys = find_keys_by_path(paths.key_dir, paths.folder / "ledger.db")
    if keys is None:
        return False
    return is_owed_briefing(client, event, partial(ContextState, keys.folder / "sessions"))


def _parse(args: list[str]) -> dict[str, str]:
    flags, rest = {}, iter(args)
    for word in rest:
        if word == ";":  # cmd.exe passes on the `; exit 0` that ends a shared line
            break
        name, _, value = word.partition("=")
        if name in OPTIONS:
            flags[name] = value or next(rest, "")
        elif word in SWITCHES:
            flags[word] = ""
        elif word.lower() in CLIENTS and "client" not in flags:
            flags["client"] = word.lower()
        else:
            raise InputError(f"There is no client or option {word!r}.\n{USAGE}")
    return flags
