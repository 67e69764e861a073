"""The server's end of the `link`: run the hook's own code on a store that is already open."""

import hmac
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ledger.agents.hook import link
from ledger.agents.hook.dialects import Event
from ledger.agents.hook.moments import Hook, Host
from ledger.agents.hook.seen import ContextState
from ledger.api import Caller, Spaces, ledger_for
from ledger.errors import MemsealError
from ledger.search.triggers import to_action
from ledger.system.files import write_atomically
from ledger.system.git import Project, Workplace
from ledger.system.logs import log
from ledger.system.paths import StorePaths

_PATIENCE = 5.0
"""Seconds to wait for a hook's next message. A hook does not live longer."""
_EXIT_PATIENCE = 2.0
_PRELOAD_DELAY = 1.0
"""Seconds, so that neither a client's first calls nor a server that is only being tried out pay for the model."""

if sys.platform == "win32":
    from multiprocessing.connection import Listener

    class _Port:
        def __init__(self) -> None:
            self.path = rf"\\.\pipe\memseal-{os.urandom(16).hex()}"
            self._listener = Listener(self.path, "AF_PIPE")

        def accept(self) -> link.Channel:
            return link.Channel(self._listener.accept())

        def close(self) -> None:
            self._listener.close()

    def _remove_port(path: str) -> None:
        """A pipe goes with its process."""

else:
    import socket
    import tempfile

    _MAX_TEMPORARY_BYTES = 75  # macOS allows 103 for the socket's whole path

    class _Port:
        """It lies outside the key directory, whose path may be too long, and which backups must be able to copy."""

        def __init__(self) -> None:
            usual = tempfile.gettempdir()
            parent = usual if len(os.fsencode(usual)) <= _MAX_TEMPORARY_BYTES else "/tmp"
            self.path = os.path.join(tempfile.mkdtemp(prefix="memseal-", dir=parent), "hooks")  # mode 0700
            self._socket = socket.create_server(self.path, family=socket.AF_UNIX)
            os.chmod(self.path, 0o600)

        def accept(self) -> link.Channel:
            return link.Channel(self._socket.accept()[0])

        def close(self) -> None:
            self._socket.close()

    def _remove_port(path: str) -> None:
        with suppress(OSError):
            os.unlink(path)
            os.rmdir(os.path.dirname(path))


class HookListener:
    """Answers the hooks of one store, each on a thread, until it is closed. If it cannot, they answer by themselves."""

    def __init__(
        self, paths: StorePaths, use_spaces: Callable[[], AbstractContextManager[Spaces]], *, preload: bool
    ) -> None:
        """With `preload`, load the model ahead of the first prompt. It is for a server that knows of hooks."""
        self._paths, self._use_spaces = paths, use_spaces
        self._store = link.name_store(paths)
        self._file = link.find_address_folder(paths) / f"{time.time_ns():x}-{os.getpid()}-{self._store}.json"
        self._address: link.Address | None = None
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._working: list[threading.Thread] = []
        threading.Thread(target=self._start, args=(preload,), name="hooks", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            address, self._address = self._address, None
            if address:
                with suppress(OSError):
                    link.connect(address.path).close()  # wakes the thread that accepts
                _withdraw(self._file, address)
        # ONNX Runtime can abort a process that exits while a thread is inside it.
        deadline = time.monotonic() + _EXIT_PATIENCE
        for thread in self._working:
            thread.join(max(deadline - time.monotonic(), 0))

    def _start(self, preload: bool) -> None:
        while not os.path.isdir(self._paths.key_dir):  # it comes with the first store
            if self._closed.wait(0.1):
                return
        try:
            self._listen()
        except (OSError, MemsealError):
            log.debug("Hooks cannot reach this server", exc_info=True)
            self.close()
            return
        for file in link.list_address_files(self._paths):
            _withdraw_if_dead(file)
        if preload and not self._closed.wait(_PRELOAD_DELAY):
            self._start_work(self._preload)

    def _start_work(self, work: Callable[[], None]) -> None:
        with self._lock:
            if not self._closed.is_set():
                thread = threading.Thread(target=work, daemon=True)
                thread.start()
                self._working = [thread, *(each for each in self._working if each.is_alive())]

    def _preload(self) -> None:
        with suppress(MemsealError), self._use_spaces() as spaces:  # a hook or a call reports the cause
            if "semantic" in spaces.log.settings:
                ledger_for(spaces, Caller(role="hook", given_workplace=Workplace())).hook_relevant("preload")

    def _listen(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            port = _Port()
            address = self._address = link.Address(port.path, os.urandom(16).hex(), os.urandom(16).hex())
            threading.Thread(target=self._accept, args=(port, address), daemon=True).start()
            self._file.parent.mkdir(0o700, exist_ok=True)
            write_atomically(self._file, json.dumps(address._asdict()).encode())

    def _accept(self, port: _Port, address: link.Address) -> None:
        with closing(port):
            while not self._closed.is_set():
                try:
                    channel = port.accept()
                except OSError:  # as when the process has too many open files
                    self._closed.wait(1)
                else:
                    self._start_work(partial(self._serve, channel, address))

    def _serve(self, channel: link.Channel, address: link.Address) -> None:
        """After any failure the connection just ends."""
        try:
            with closing(channel), suppress(*link.FAILURES):  # the hook has left, or was only a probe
                if hmac.compare_digest(channel.receive(_PATIENCE), address.knock):
                    channel.send(address.reply)
                    self._answer(channel, channel.receive(_PATIENCE))
        except Exception:
            log.debug("A hook was not answered", exc_info=True)

    def _answer(self, channel: link.Channel, request: dict[str, Any]) -> None:
        event = Event(**request["event"])
        if request["store"] != self._store or event.moment not in link.MOMENTS or self._closed.is_set():
            return
        here = Workplace(**request["workplace"] | {"project": _read_project(request["workplace"]["project"])})
        action = to_action(event.command, event.paths, event.folder)
        with self._use_spaces() as spaces:
            host = Host(spaces, here, partial(_HooksState, channel))
            answer = Hook(
                self._paths, request["client"], event, action, capture=request["capture"], host=host
            ).answer()
        channel.send({"answer": answer._asdict() if answer else None})


class _HooksState(ContextState):
    """The hook makes each claim, since only it knows whether the answer was in time to be shown."""

    def __init__(self, channel: link.Channel, root: Path, context: str) -> None:
        super().__init__(root, context)
        self._channel, self._where = channel, (str(root), context)

    def claim(self, name: str) -> bool | None:
        self._channel.send({"claim": [*self._where, name]})
        claimed: bool | None = self._channel.receive(_PATIENCE)
        return claimed


def _read_project(described: Any) -> Any:
    if not isinstance(described, dict):
        return described
    project = Project(described.pop("name"))
    vars(project).update(described)
    project.aliases, project.parent = tuple(project.aliases), _read_project(described["parent"])
    return project


def _withdraw(file: Path, address: link.Address) -> None:
    with suppress(OSError):
        file.unlink()
    _remove_port(address.path)


def _withdraw_if_dead(file: Path) -> None:
    """Remove what a killed server left behind."""
    with suppress(*link.FAILURES, TypeError):
        address = link.Address.read(file)
        try:
            link.connect(address.path).close()
        except (FileNotFoundError, ConnectionRefusedError):
            _withdraw(file, address)
