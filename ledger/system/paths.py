"""Where stores and keys live, and which folder belongs to which user."""

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from ledger.errors import InputError

PathLike = str | os.PathLike[str]

_DATA_VARIABLES = ("MEMSEAL_DATA_DIR", "VMCP_DATA_DIR", "DUCKPOND_DATA_DIR")
_USER_VARIABLES = ("MEMSEAL_USER", "DUCKPOND_DEFAULT_USER")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}|\$(\w+)|%(\w+)%")


class StorePaths(NamedTuple):
    data_dir: Path
    key_dir: Path
    user: str
    configured_user: str
    """The user that is served when none is named."""
    is_default: bool
    """Neither a data directory nor a user was set."""

    @property
    def folder(self) -> Path:
        return self.data_dir / user_folder(self.user)


def find_paths(
    data_dir: PathLike | None = None, key_dir: PathLike | None = None, user: str | None = None
) -> StorePaths:
    """Resolve a store's paths from the arguments, then the environment, then the platform's defaults."""
    data_dir = data_dir or read_variable(*_DATA_VARIABLES)
    key_dir = key_dir or read_variable("MEMSEAL_KEY_DIR")
    configured = read_variable(*_USER_VARIABLES)
    data = expand(data_dir) if data_dir else _home() / "data"
    keys = expand(key_dir) if key_dir else _home() / "keys"
    if keys.is_relative_to(data) or data.is_relative_to(keys):
        raise InputError(
            f"The key directory ({keys}) and the data directory ({data}) must not lie one inside the other, "
            "since the data is verified against the keys. Set MEMSEAL_KEY_DIR to a separate folder."
        )
    name = user or configured or "default"
    user_folder(name)
    is_default = not data_dir and name == "default" and not configured
    return StorePaths(data, keys, name, configured or "default", is_default)


def user_folder(user: str) -> str:
    """Return a folder name that is safe, and unique to the user, on every file system."""
    if not isinstance(user, str) or not user.strip() or len(user) > 256 or not user.isprintable():
        raise InputError("A user name is 1 to 256 printable characters. Choose another, such as 'default'.")
    name = re.sub(r"[^a-z0-9_@-]", lambda found: _escape(found[0]), user)
    if _WINDOWS_DEVICE.fullmatch(name):
        name = _escape(name[0]) + name[1:]
    if len(name) > 80:
        name = f"{name[:40]}~{hashlib.sha256(user.encode()).hexdigest()[:32]}"
    return name


def expand(path: PathLike) -> Path:
    """Return the absolute path, with `~` and variables expanded, since MCP clients start servers without a shell."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3]
        if name in os.environ:
            return os.environ[name]
        if name in ("HOME", "USERPROFILE", "userHome"):
            return str(Path.home())
        if found[1]:
            raise InputError(f"The variable {name} in the path {path} is not set. Write the path in full.")
        return found[0]

    try:
        return Path(_VARIABLE.sub(value, os.fspath(path))).expanduser().resolve()
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"The path {path!r} cannot be used ({error}). Write it out in full.") from error


def _escape(character: str) -> str:
    return "".join(f"%{byte:02x}" for byte in character.encode())


def read_variable(*names: str) -> str | None:
    """Return the first of these environment variables that is not blank."""
    return next((value for name in names if (value := os.environ.get(name, "").strip())), None)


def _home() -> Path:
    """Return the first of the platform's folders that holds a store, or else the last."""
    xdg = read_variable("XDG_DATA_HOME")
    if sys.platform == "win32":
        # A packaged app, such as Claude Desktop, gets a private copy of what it creates under AppData, so it and a
        # terminal would see different stores. Release 1's folder there is used only where it already exists.
        bases = [read_variable("LOCALAPPDATA") or "~/AppData/Local", "~/.local/share"]
    elif sys.platform == "darwin":
        bases = [*filter(None, [xdg]), "~/Library/Application Support"]
    else:
        bases = [xdg or "~/.local/share"]
    homes = [(Path(base).expanduser() / "memseal").resolve() for base in bases]
    return next(
        (home for home in homes[:-1] if (home / "keys").is_dir() or (home / "data").is_dir()), homes[-1]
    )
