"""Bearer tokens for the HTTP server. The key directory stores only their hashes.

Each token is one file, named by its hash. So adding and removing need no lock, a removal applies from the
next request on, and a lookup's timing reveals nothing about any secret. A secret has 256 random
bits, so a plain hash is enough.
"""

import hashlib
import json
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

from ledger.errors import InputError, NotFoundError, StorageError, run
from ledger.proof.times import format_time, now_ms
from ledger.system import files
from ledger.system.paths import user_folder

FOLDER = "tokens"
ID_DIGITS = 12


class TokenReply(TypedDict):
    id: str
    user: str
    name: str
    createdAt: str
    token: NotRequired[str]
    """The secret, given once."""
    status: NotRequired[str]


class TokenListReply(TypedDict):
    tokens: list[TokenReply]


@dataclass(frozen=True)
class Token:
    id: str
    """The start of the secret's hash: safe to show."""
    user: str
    name: str
    created_at: str

    def describe(self) -> TokenReply:
        return {"id": self.id, "user": self.user, "name": self.name, "createdAt": self.created_at}


def add(key_dir: Path, user: str, name: str = "") -> tuple[Token, str]:
    """Create a token for `user`. Return it and its secret, which cannot be shown again."""
    user_folder(user)
    if len(name) > 256 or not name.isprintable():
        raise InputError("A token's name is at most 256 printable characters. Choose another.")
    secret = f"memseal_{secrets.token_urlsafe(32)}"
    created_at = format_time(now_ms())
    path = _path(key_dir, secret)
    try:
        files.write_atomically(
            path, json.dumps({"user": user, "name": name, "createdAt": created_at}).encode()
        )
    except OSError as error:
        raise _write_error(key_dir, error) from error
    return Token(path.stem[:ID_DIGITS], user, name, created_at), secret


def list_tokens(key_dir: Path) -> list[Token]:
    """Return the tokens, oldest first."""
    return sorted(_read_all(key_dir).values(), key=lambda token: (token.created_at, token.id))


def lookup(key_dir: Path, secret: str) -> Token | None:
    return _read(_path(key_dir, secret))


def remove(key_dir: Path, which: str) -> Token:
    """Revoke the one token that has this name, secret or id prefix."""
    tokens = _read_all(key_dir)
    which = which.strip()
    exact = [path for path, token in tokens.items() if which == token.name or path == _path(key_dir, which)]
    found = exact or [path for path, token in tokens.items() if token.id.startswith(which)]
    if not which or not found:
        raise NotFoundError("No token has that id or name. To see them, " + run("token", "list") + ".")
    if len(found) > 1:
        ids = ", ".join(tokens[path].id for path in found)
        raise InputError(f"That matches {len(found)} tokens. Name one by id: {ids}.", code="ambiguous_id")
    try:
        files.remove(found[0])
    except OSError as error:
        raise _write_error(key_dir, error) from error
    files.sync_folder(found[0].parent)
    return tokens[found[0]]


def _path(key_dir: Path, secret: str) -> Path:
    return key_dir / FOLDER / f"{hashlib.sha256(secret.encode(errors='replace')).hexdigest()}.json"


def _read_all(key_dir: Path) -> dict[Path, Token]:
    return {path: token for path in (key_dir / FOLDER).glob("*.json") if (token := _read(path))}


def _read(path: Path) -> Token | None:
    """Return the file's token, or None if it is unreadable, so that a damaged file grants no access."""
    try:
        saved = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    match saved:
        case {"user": str(user), "name": str(name), "createdAt": str(created_at)} if user:
            return Token(path.stem[:ID_DIGITS], user, name, created_at)
    return None


def _write_error(key_dir: Path, error: OSError) -> StorageError:
    return StorageError(f"Cannot change the tokens in {key_dir}: {error.strerror}. Make it writable.")
