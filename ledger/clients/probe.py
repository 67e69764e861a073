"""Starts the server as a client would, to show that the command which goes into the settings works."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from ledger.errors import InputError

_SECONDS = 60
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "memseal setup", "version": "1"},
}
_MESSAGES = (
    {"id": 1, "method": "initialize", "params": _HELLO},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/list"},
)


def program_path(name: str) -> str:
    """The absolute path of one of memseal's commands: a desktop client does not have the shell's PATH."""
    # A link such as ~/.local/bin/memseal is not followed, since it outlives the environment behind it.
    beside = [os.path.dirname(sys.argv[0]), sysconfig.get_path("scripts")]
    for folder in filter(None, beside):
        path = Path(folder, name + (".exe" if os.name == "nt" else ""))
        if path.is_file():
            return os.path.abspath(path)
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise InputError(f"{name} is not beside memseal or on PATH. Install memseal again, with uv tool or pipx.")


def count_tools(command: Sequence[str]) -> int:
    requests = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in _MESSAGES)
    try:
        done = subprocess.run(command, input=requests.encode(), capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise _failed(f"it gave no answer in {_SECONDS} seconds") from None
    except OSError as error:
        raise _failed(f"{command[0]}: {error.strerror}") from None
    for line in done.stdout.splitlines():
        try:
            return len(json.loads(line)["result"]["tools"])
        except (ValueError, KeyError, TypeError):
            continue
    complaint = done.stderr.decode(errors="replace").strip().splitlines()
    raise _failed(complaint[-1].rstrip(".") if complaint else f"it ended with status {done.returncode}")


def _failed(cause: str) -> InputError:
    return InputError(f"The server did not start, so no settings were changed: {cause}.")
