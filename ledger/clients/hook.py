"""Answers `memseal briefing --hook`, the start-up hook that release 1 installed."""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from ledger.clients.catalog import find_client
from ledger.errors import MemsealError
from ledger.hook.dialects import Answer, Event, format_answer
from ledger.hook.moments import Hook
from ledger.index.triggers import to_action
from ledger.system.paths import StorePaths


def answer_session_start(
    name: str, find_paths: Callable[[], StorePaths], project: str | None, max_chars: int
) -> dict[str, Any] | None:
    """Return the client's answer, if any. A failing hook can block a client, so errors go to the model instead."""
    client, event = find_client(name), Event("start", "SessionStart", None, None, "", "", [])
    try:
        hook = Hook(find_paths(), client.name, event, to_action("", []))
    except MemsealError as error:
        print(f"error: {error}", file=sys.stderr)
        return format_answer(client.name, event, Answer(f"memseal: {error}"))
    with closing(hook.space):
        hook.project = hook.project if project is None else project
        answer = hook.answer(max_chars)
    return format_answer(client.name, event, answer) if answer else None
