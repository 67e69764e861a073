"""Starts the server as a client would, to test the command before it goes into the settings."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ledger.errors import InputError

_TIMEOUT = 60
_CLIENT = {"name": "memseal setup", "version": "1"}
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": _CLIENT}
_MESSAGES = (
    {"id": 1, "method": "initialize", "params": _HELLO},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/list"},
)


def find_program(name: str) -> str:
    """Return the absolute path of a memseal command, since a desktop client lacks the shell's PATH."""
    # A link such as ~/.local/bin/memseal is not followed, since it outlives the environment behind it.
    for folder in filter(None, (os.path.dirname(sys.argv[0]), sysconfig.get_path("scripts"))):
        path = Path(folder, name + (".exe" if os.name == "nt" else ""))
        if path.is_file():
            return os.path.abspath(path)
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise InputError(f"{name} is not beside memseal or on PATH. Install memseal again, with uv tool or pipx.")


def count_tools(command: Sequence[str]) -> int:
    requests = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in _MESSAGES)
    try:
        done = subprocess.run(command, input=requests.encode(), capture_output=True, timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise _start_error(f"it did not answer in {_TIMEOUT} seconds") from None
    except OSError as error:
        raise _start_error(f"{command[0]}: {error.strerror}") from None
    for line in () if done.returncode else done.stdout.splitlines():
        with suppress(ValueError, KeyError, TypeError):
            return len(json.loads(line)["result"]["tools"])
    stderr = done.stderr.decode(errors="replace").strip().splitlines()
    raise _start_error(stderr[-1].rstrip(".") if stderr else f"it ended with status {done.returncode}")


def _start_error(cause: str) -> InputError:
    return InputError(f"The server did not start, so no settings were changed: {cause}.")
