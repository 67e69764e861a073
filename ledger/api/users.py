"""List the users of a data directory, and delete one."""

import os
import shutil
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Literal, TypedDict
from urllib.parse import unquote

from ledger.errors import InputError, MemsealError, NotFoundError, run
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.store import keydir, tokens
from ledger.store.index.file import IndexFile
from ledger.store.keydir import Binding, StoreKeys
from ledger.store.teams import team_paths
from ledger.system import files
from ledger.system.locks import FileLock
from ledger.system.paths import StorePaths, user_folder

_DATABASES = ("ledger.db", "workspace.db")
_ELSEWHERE = (
    "Backups, and bundles or other exports that were saved or imported elsewhere.",
    "Settings of clients that name this user, and what agents were already shown.",
)


class User(TypedDict):
    user: str
    folder: str
    bytes: int
    """In the data directory."""
    tokens: int


class UserListReply(TypedDict):
    users: list[User]


class UserDeleteReply(User):
    status: Literal["deleted", "dry_run"]
    notReached: list[str]
    """Where their words or their name may remain."""


def list_users(paths: StorePaths) -> UserListReply:
    """Return everyone who has a store here, had one that is lost, or has a token. No store is opened."""
    holders = [token.user for token in tokens.list_tokens(paths.key_dir)]
    # A long name is not whole in its folder's, so the key directory's spelling counts first.
    folders = {file.parent for name in _DATABASES for file in paths.data_dir.glob(f"*/{name}")}
    names = {folder: unquote(folder.name) for folder in folders}
    for binding in keydir.list_stores(paths.key_dir):
        folder = paths._replace(user=binding.user).folder
        if folder in names or Path(binding.path).parent == folder:
            names[folder] = binding.user
    users = {name for folder, name in names.items() if _is_name_of(folder, name)} | set(holders)
    return {"users": [_describe(paths._replace(user=user), holders.count(user)) for user in sorted(users)]}


def _is_name_of(folder: Path, name: str) -> bool:
    with suppress(InputError):
        return user_folder(name) == folder.name
    return False


def _describe(paths: StorePaths, held: int) -> User:
    size = files.measure_folder(paths.folder)
    return {"user": paths.user, "folder": str(paths.folder), "bytes": size, "tokens": held}


def delete_user(paths: StorePaths, *, dry_run: bool) -> UserDeleteReply:
    """Delete a user's tokens, stores and keys. After a crash they are still listed, and this finishes the job."""
    held = [token for token in tokens.list_tokens(paths.key_dir) if token.user == paths.user]
    with closing(Store(paths)) as store, store.log.translate_errors():
        shared = _list_shared(store)
        bindings = [each for each in keydir.list_stores(paths.key_dir) if _lies_in(each, paths.folder)]
        # A data directory may hold folders that are not ours.
        has_store = bool(bindings) or any((paths.folder / name).exists() for name in _DATABASES)
        if not (has_store or held):
            message = f"There is no user {quoted(paths.user)} in {paths.data_dir}. To see who there is, "
            raise NotFoundError(message + run("user", "list") + ".", code="no_store")
        reply: UserDeleteReply = {
            "status": "dry_run" if dry_run else "deleted",
            **_describe(paths, len(held)),
            "notReached": [*shared, *_list_other_copies(paths), *_ELSEWHERE],
        }
        if dry_run:
            return reply
        store.close()
        if has_store:
            _delete_stores(paths, bindings, held)
        else:
            _revoke(paths, held)
    return reply


def _lies_in(binding: Binding, folder: Path) -> bool:
    return Path(binding.path).is_relative_to(folder)


def _list_shared(personal: Store) -> list[str]:
    """Name each location that has a copy. Reading the settings also binds a moved store to its keys."""
    found = []
    if location := personal.log.settings.get("sync"):
        found.append(f"The sync location {location}, and the user's other machines.")
    names = {team["id"]: team["name"] for team in personal.log.settings.get("teams", ())}
    for folder in sorted(personal.log.folder.glob("teams/*")):
        with closing(Store(team_paths(personal.log.paths, folder.name))) as team:
            location = team.log.settings.get("sync")
        if location and folder.name in names:
            found.append(
                f"The team {quoted(names[folder.name])} at {location}, which keeps what they shared, and them as a "
                "member. If they are its only admin, it is left with none."
            )
    return found


def _list_other_copies(paths: StorePaths) -> list[str]:
    found = [
        f"Another store of that name, {each.path}. The key directory keeps its keys and the name."
        for each in keydir.list_stores(paths.key_dir)
        if each.user == paths.user and not _lies_in(each, paths.folder)
    ]
    links = (path for path in (paths.folder, *paths.folder.glob("*")) if path.is_symlink())
    found += [f"{os.path.realpath(link)}, to which {link} is only a link." for link in links]
    if paths.user == paths.configured_user:
        from ledger.transfer.importing import old_store_path

        with closing(Store(paths)) as store, suppress(MemsealError):
            if old := old_store_path(store, paths.is_default):
                found.append(f"{old}, which a new store of that name would import.")
    return found


def _delete_stores(paths: StorePaths, bindings: list[Binding], held: list[tokens.Token]) -> None:
    # A team's locks come before the personal store's, and its path is the longer one.
    bindings = sorted(bindings, key=lambda binding: -len(binding.path))
    folders = [keydir.find_folder(paths.key_dir, binding) for binding in bindings]
    with ExitStack() as holding:
        for lock in _list_locks([folder for folder in folders if folder.is_dir()]):
            holding.enter_context(lock)
        for database in paths.folder.rglob("*.db"):
            files.require_replaceable(database)
        _revoke(paths, held)
        _remove_tree(paths.folder)
        for folder in folders:
            for file in list(folder.rglob("*")):
                if not file.is_dir() and not file.name.endswith("lock"):  # Windows deletes no held lock
                    files.remove(file)
        for binding in bindings:
            keydir.unbind(paths.key_dir, binding)
    for folder in (*folders, keydir.find_viewers(paths)):
        shutil.rmtree(folder, ignore_errors=True)  # only empty files are left, which a waiter may have open


def _list_locks(folders: list[Path]) -> list[FileLock]:
    """Return every lock under which these stores are written, in the order that `keydir` gives."""
    stores = [StoreKeys(folder) for folder in folders]
    indexes = [IndexFile(folder / "index") for folder in folders if (folder / "index").is_dir()]
    return [
        *(FileLock(folder / "sync.lock", keydir.LOCK_SECONDS) for folder in folders),
        *(keys.import_lock for keys in stores),
        *(keys.lock for keys in stores),
        *(lock for index in indexes for lock in (index.build_lock, index.lock)),
    ]


def _revoke(paths: StorePaths, held: list[tokens.Token]) -> None:
    for token in held:
        tokens.remove(paths.key_dir, token.id)


def _remove_tree(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)
    files.sync_folder(folder.parent)
