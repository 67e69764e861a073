"""Answers a client's start-up hook with the briefing."""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from ledger.api import ledger_for
from ledger.clients.catalog import find_client, format_hook_output
from ledger.errors import AUDIT, MemsealError, StorageError, run
from ledger.space import Space
from ledger.system.hints import for_agent, for_terminal
from ledger.system.paths import StorePaths


def answer_session_start(
    name: str, find_paths: Callable[[], StorePaths], project: str | None, max_chars: int
) -> dict[str, Any] | None:
    """Return the client's answer, if any. A failing hook can block a client, so errors go to the model instead."""
    client, paths = find_client(name), None
    try:
        with closing(Space(paths := find_paths(), agent=True)) as space:
            if not space.exists():
                return None
            if not space.is_quick_to_open():
                raise StorageError(
                    "There is no briefing until the index is built. To build it, " + run("status") + "."
                )
            reply = ledger_for(space).briefing(project=project, max_chars=max_chars)
        parts = [
            reply.get("warning", ""),
            "Some memories failed verification and were withheld. " + AUDIT if "withheld" in reply else "",
            reply.get("note", ""),
            reply["briefing"] and f"Stored memories:\n{reply['briefing']}",
        ]
    except MemsealError as error:
        parts = [error.message]
        print(f"error: {for_terminal(error.message, paths)}", file=sys.stderr)
    text = "\n".join(filter(None, for_agent(parts, paths, {})))
    return format_hook_output(client.name, f"memseal: {text}") if text else None
