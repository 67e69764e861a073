"""Commands in messages name their store, so that a pasted one cannot act on another.

The library's sentences put commands between backticks, and know nothing of flags. Each face passes what it
shows through `aimed`.
"""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from ledger.errors import InputError
from ledger.system.paths import find_paths

T = TypeVar("T")

# Not `key` and `export`, which messages ask of other people, nor what is said to be run elsewhere.
_COMMAND = re.compile(
    r"(?<!owner run )(`memseal (?:audit|forget|import|recover|reinforce|remember|repair|semantic|show|sync|"
    r"timeline|token|trust|ui)\b[^`\n]*)`(?! on the machine)"
)
# The members of a reply that hold our own sentences, or lead to them. A memory's text is under none.
_SENTENCES = frozenset(
    ("warning", "warnings", "problems", "message", "next", "withheld", "reason", "summary", "error")
) | {"integrity", "audit", "sync"}
_VARIABLES = ("MEMSEAL_", "VMCP_", "DUCKPOND_")


class StoreLocation(Protocol):
    """A `Ledger`, or its `Places`."""

    @property
    def user(self) -> str: ...
    @property
    def data_dir(self) -> Path: ...
    @property
    def key_dir(self) -> Path: ...


def aimed(said: T, where: StoreLocation) -> T:
    """A sentence or a reply, with the store's flags added to each command that is meant for this machine."""
    value: Any = said
    if isinstance(value, dict) and _SENTENCES.isdisjoint(value):
        return said
    if isinstance(value, str):
        value = _COMMAND.sub(lambda found: f"{command_for(found[1], where)}`", value)
    elif isinstance(value, list):
        value = [aimed(item, where) for item in value]
    elif isinstance(value, Mapping):
        value = {name: aimed(item, where) if name in _SENTENCES else item for name, item in value.items()}
    return cast(T, value)


def command_for(command: str, where: StoreLocation) -> str:
    """What a variable chose is spelled out too: the shell that runs the command may not have it."""
    try:
        usual = find_paths()
    except InputError:
        usual = None
    variables = [name for name, value in os.environ.items() if name.startswith(_VARIABLES) and value.strip()]
    for name in ("user", "data_dir", "key_dir"):
        value = getattr(where, name)
        if value != getattr(usual, name, None) or any(each.endswith(name.upper()) for each in variables):
            command += f" --{name.replace('_', '-')} {quote_shell(str(value))}"
    return command


def quote_shell(word: str, platform: str = sys.platform) -> str:
    if platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w.:\\/-]+", word):
        return word
    # cmd and PowerShell read double quotes alike, but for these characters.
    return quote_powershell(word) if re.search(r'[$`%!"“”„]|\\$', word) else f'"{word}"'


def quote_powershell(word: str) -> str:
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
