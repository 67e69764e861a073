"""How a hook reaches a running server, which has the store open and the model loaded.

A server listens on a Unix socket in a folder that only the user can enter, or on Windows on a named pipe that only
the user can write to. It publishes an `Address` in the key directory. Each message is JSON, never a pickle:

    hook    the address's `knock`
    server  its `reply`
    hook    {"store", "client", "event", "capture", "workplace"}
    server  {"claim": [root, context, name]}    for each thing that it would show
    hook    the result of `ContextState.claim`
    server  {"answer": the members of an `Answer`, or null}

Anybody can take over a dead server's socket or pipe by its name. Whoever does so lacks `reply`, and gets no prompt.

`multiprocessing.connection` takes a hook as long to import as all the rest, so it serves only for Windows' pipes.
"""

import json
import os
import sys
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from ledger.system.files import file_stamp
from ledger.system.paths import StorePaths

MOMENTS = ("prompt", "task", "failed")
"""Those that need the model. A rule's stop never depends on a server."""

_INSTALLATION = os.path.realpath(__file__), file_stamp(__file__)
"""Any upgrade or other installation changes this. Reading the version would take a hook too long."""


class Address(NamedTuple):
    path: str
    knock: str
    reply: str

    @staticmethod
    def read(file: Path) -> "Address":
        return Address(**json.loads(file.read_bytes()))


def name_store(paths: StorePaths) -> str:
    """Return a name that is equal only for the same store, opened by the same code."""
    return sha256(ascii((_INSTALLATION, str(paths.folder), str(paths.key_dir))).encode()).hexdigest()[:24]


def find_address_folder(paths: StorePaths) -> Path:
    return paths.key_dir / "servers"


def list_address_files(paths: StorePaths) -> list[Path]:
    """Return the files of this store's servers, the latest first. Those of another version are left out."""
    folder, store = find_address_folder(paths), name_store(paths)
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return [folder / name for name in sorted(names, reverse=True) if name.endswith(f"-{store}.json")]


if sys.platform == "win32":

    class Channel:
        """One connection. Each method raises OSError, EOFError or ValueError if the other end fails."""

        def __init__(self, pipe: Any) -> None:
            self._pipe = pipe

        def send(self, message: object) -> None:
            self._pipe.send_bytes(json.dumps(message).encode())

        def receive(self, seconds: float) -> Any:
            if not self._pipe.poll(seconds):
                raise TimeoutError
            return json.loads(self._pipe.recv_bytes())

        def close(self) -> None:
            self._pipe.close()

    def connect(path: str) -> Channel:
        from multiprocessing.connection import Client

        return Channel(Client(path, "AF_PIPE"))

else:

    class Channel:
        """One connection. Each method raises OSError or ValueError if the other end fails."""

        def __init__(self, socket: Any) -> None:
            self._socket, self._lines = socket, socket.makefile("rb")

        def send(self, message: object) -> None:
            self._socket.sendall(json.dumps(message).encode() + b"\n")

        def receive(self, seconds: float) -> Any:
            self._socket.settimeout(seconds)
            return json.loads(self._lines.readline())

        def close(self) -> None:
            self._lines.close()
            self._socket.close()

    def connect(path: str) -> Channel:
        from socket import AF_UNIX, socket

        opened = socket(AF_UNIX)
        try:
            opened.settimeout(1)  # or a server whose queue is full would block this
            opened.connect(path)
        except OSError:
            opened.close()
            raise
        return Channel(opened)


FAILURES = (OSError, EOFError, ValueError)
