"""The hook's end of the `link`: ask a running server, and give up soon if it does not answer.

Starting Python is most of a hook's time when this succeeds, so nothing here imports the store.
"""

import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ledger.agents.hook import link
from ledger.agents.hook.dialects import Answer, Event
from ledger.agents.hook.seen import ContextState
from ledger.agents.hook.subjects import find_subject
from ledger.system.git import Project
from ledger.system.paths import StorePaths

PATIENCE = 0.8
"""Seconds for all servers together, so that none can delay a turn by a whole second."""
GREETING_PATIENCE = 0.3
"""Seconds after which the next server is tried. A suspended one still takes connections."""


class UnansweredError(Exception):
    """No server answered in time. Nothing is marked as shown, so the hook can answer by itself."""


def ask_server(paths: StorePaths, client: str, event: Event, *, capture: bool) -> Answer | None:
    """Return what `Hook.answer` would, or raise `UnansweredError`."""
    files = link.list_address_files(paths)
    if not files:
        raise UnansweredError
    here = find_subject(event)
    question = _Question(
        {
            "store": link.name_store(paths),
            "client": client,
            "event": event._asdict(),
            "capture": capture,
            "workplace": here._asdict() | {"project": _describe(here.project)},
        }
    )
    # On a thread, since Windows gives no time limit for opening a pipe or writing to one.
    asking = threading.Thread(target=question.ask, args=(files,), daemon=True)
    asking.start()
    asking.join(PATIENCE)
    return question.finish()


def _describe(project: str | None) -> Any:
    if not isinstance(project, Project):
        return project
    return vars(project) | {"name": str(project), "parent": _describe(project.parent)}


class _Question:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._lock = threading.Lock()
        self._is_finished = False
        self._claims: list[tuple[ContextState, str]] = []
        self._reply: dict[str, Any] | None = None

    def ask(self, files: list[Path]) -> None:
        """Ask the first server that proves to be the one in its file."""
        for file in files:
            with suppress(*link.FAILURES, TypeError):  # TypeError: the file is damaged
                address = link.Address.read(file)
                with closing(link.connect(address.path)) as channel:
                    channel.send(address.knock)
                    if channel.receive(GREETING_PATIENCE) == address.reply:
                        self._converse(channel)
                        return

    def _converse(self, channel: link.Channel) -> None:
        with suppress(*link.FAILURES):
            channel.send(self._request)
            while "claim" in (message := channel.receive(PATIENCE)):
                channel.send(self._claim(*message["claim"]))
            self._reply = message

    def _claim(self, root: str, context: str, name: str) -> bool | None:
        with self._lock:
            if self._is_finished:
                raise TimeoutError
            state = ContextState(Path(root), context)
            if claimed := state.claim(name):
                self._claims.append((state, name))
            return claimed

    def finish(self) -> Answer | None:
        """Return the answer if it has come. Otherwise take back the claims, and refuse any more."""
        with self._lock:
            self._is_finished = True
        if self._reply is None:
            for state, name in self._claims:
                state.release(name)
            raise UnansweredError
        answer = self._reply["answer"]
        return Answer(**answer) if answer else None
