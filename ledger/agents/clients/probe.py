"""Starts memseal's programs as a client would, to test the commands in its settings."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ledger.agents.clients.commands import make_environment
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


def count_tools(command: Sequence[str], variables: Mapping[str, str]) -> int:
    requests = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in _MESSAGES)
    for line in _run_program("server", command, variables, requests).stdout.splitlines():
        with suppress(ValueError, KeyError, TypeError):
            return len(json.loads(line)["result"]["tools"])
    raise _start_error("server", "it listed no tools")


def try_hook(command: Sequence[str]) -> None:
    """Run a hook on an empty event. It ends with status 0 whatever happens, so only its complaint tells."""
    done = _run_program("hook", command, {}, "{}")
    if complaint := re.search(r"(?m)^memseal-hook: (.*?)\.?\r?$", done.stderr.decode(errors="replace")):
        raise _start_error("hook", complaint[1])


def _run_program(
    role: str, command: Sequence[str], variables: Mapping[str, str], text: str
) -> subprocess.CompletedProcess[bytes]:
    environment = make_environment(variables)
    try:
        done = subprocess.run(
            command, input=text.encode(), env=environment, capture_output=True, timeout=_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        raise _start_error(role, f"it did not answer in {_TIMEOUT} seconds") from None
    except OSError as error:
        raise _start_error(role, f"{command[0]}: {error.strerror}") from None
    if done.returncode:
        stderr = done.stderr.decode(errors="replace").strip().splitlines()
        raise _start_error(
            role, stderr[-1].rstrip(".") if stderr else f"it ended with status {done.returncode}"
        )
    return done


def _start_error(role: str, cause: str) -> InputError:
    return InputError(f"The {role} did not start: {cause}.")
