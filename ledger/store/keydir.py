"""The key directory, which is the root of trust.

paths/<hash of a store's path>.json   which store belongs at that path
servers/<name>.json                   where a running server answers hooks
tokens/, viewers/                     the hashes of HTTP tokens, and the link of each running viewer
stores/<id>/state.json                its signers, its own log and its settings, with any age keys
stores/<id>/<log>.key                 its private keys
stores/<id>/<log>.anchor              the latest checkpoint of each log that it holds
stores/<id>/erased                    the leaves that it has erased
stores/<id>/<name>.chore              a pending task, which the next open finishes if this process cannot
stores/<id>/import.journal            the rest of a large import that is being appended
stores/<id>/cut/                      records cut from a log that it wrote, until they are copied to its new one
stores/<id>/receipts/                 receipts that wait to be appended
stores/<id>/checkouts/                where its projects are on this machine
stores/<id>/sessions/                 what hooks have shown in each session
stores/<id>/index/                    the index, which can be rebuilt from the log, and those of a few past moments

Its locks are files too. A process that needs several takes them in this order, and a plain read takes none:

stamps.lock         one round of stamping
sync.lock           a sync round, or a change of membership; a team's comes before the personal store's `lock`
import.lock         a whole import, repair or recovery
lock                one transaction on the log, or one change to the key directory
index/past.lock     building an index of the past
index/build.lock    a rebuild of the index
index/lock          one transaction on the index
index/past/N/lock   replacing or emptying one index of the past
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from ledger.errors import InputError, IntegrityError, MemsealError, run
from ledger.store.anchors import read_anchor, write_anchor
from ledger.store.state import Erased, Erasure, State, TrustedState
from ledger.system.files import Stamp, file_stamp, make_private_folder, remove, sync_file, write_atomically
from ledger.system.locks import FileLock
from ledger.system.paths import StorePaths

if TYPE_CHECKING:
    from ledger.proof.checkpoint import Checkpoint
    from ledger.proof.note import SigningKey

PendingTask = Literal["scrub", "vacuum", "rebuild", "welcome"]
LOCK_SECONDS = 30
T = TypeVar("T")


class _CachedFile(Generic[T]):
    """A file that is parsed again only after it was replaced."""

    def __init__(self, path: Path, parse: Callable[[bytes], T], default: T) -> None:
        self.path = path
        self._name = str(path)
        self._parse = parse
        self._default = default
        self._last: tuple[Stamp | None, T] = (None, default)

    def read(self) -> T:
        stamp, (cached_stamp, value) = file_stamp(self._name), self._last
        if stamp != cached_stamp:
            value = _load(self.path, self._parse) if stamp else self._default
            self._last = (stamp, value)
        return value


def _load(path: Path, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(path.read_bytes())
    except InputError:  # written by a newer release
        raise
    except (ValueError, KeyError, TypeError, AttributeError, MemsealError) as error:
        raise IntegrityError(
            f"{path} in the key directory is damaged. Restore it from a backup, or move the key directory "
            "aside and " + run("recover") + ".",
            code="key_directory_damaged",
        ) from error


def _parse_erased(content: bytes) -> Erased:
    lines = (line.split() for line in content.decode().splitlines())
    return Erased({bytes.fromhex(leaf): Erasure(log, int(index), text) for leaf, log, index, text in lines})


class StoreKeys:
    """One store's folder in the key directory. Change it only while holding `lock`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = FileLock(folder / "lock", LOCK_SECONDS)
        self.import_lock = FileLock(folder / "import.lock", LOCK_SECONDS, heartbeat=True)
        """Held for the whole of an import, repair or recovery. Take it before `lock`, never after."""
        self._prefix = f"{folder}{os.sep}"
        self._state = _CachedFile(folder / "state.json", State.decode, State())
        self._erased = _CachedFile(folder / "erased", _parse_erased, Erased())
        self._signing: dict[str, SigningKey] = {}

    def read(self) -> TrustedState:
        state = self.state()
        anchors = {}
        for origin in state.signers:
            if note := self.read_anchor(origin):
                anchors[origin] = note
        return TrustedState(state, anchors, self.erased())

    def state(self) -> State:
        return self._state.read()

    def save(self, state: State) -> None:
        write_atomically(self._state.path, state.encode())

    def change(self, update: Callable[[State], State]) -> None:
        with self.lock:
            self.save(update(self.state()))

    def erased(self) -> Erased:
        return self._erased.read()

    def add_erased(self, more: Mapping[bytes, Erasure]) -> None:
        erased = {**more, **self.erased()}
        lines = (f"{leaf.hex()} {log} {index} {text}\n" for leaf, (log, index, text) in erased.items())
        write_atomically(self._erased.path, "".join(lines).encode())

    def can_sign(self, origin: str) -> bool:
        """Return whether the log was written here, now or before a recovery."""
        return os.path.exists(self._file(origin, "key"))

    def signing_key(self, origin: str) -> "SigningKey":
        if origin not in self._signing:
            from ledger.proof.note import SigningKey  # here, since a hook that reads has no time for it

            path = Path(self._file(origin, "key"))
            if not path.exists():
                message = f"This store's private key, {path}, is gone. Restore it, or " + run("recover")
                raise IntegrityError(message + " for a new key.", code="key_directory_damaged")
            self._signing[origin] = _load(path, lambda content: SigningKey.parse(content.decode().strip()))
        return self._signing[origin]

    def save_key(self, key: "SigningKey") -> None:
        write_atomically(Path(self._file(key.verifier.name, "key")), f"{key.encode()}\n".encode())

    def read_anchor(self, origin: str) -> str | None:
        return read_anchor(self._file(origin, "anchor"))

    def anchor(self, head: "Checkpoint") -> None:
        write_anchor(self._file(head.origin, "anchor"), head.note)

    def find_anchor_time(self, origin: str) -> int | None:
        """Return when the log last grew here, in milliseconds."""
        stamp = file_stamp(self._file(origin, "anchor"))
        return stamp[1] // 1_000_000 if stamp else None

    def flush_anchor(self, origin: str) -> None:
        sync_file(Path(self._file(origin, "anchor")))

    def discard(self, origin: str, what: Literal["key", "anchor"]) -> None:
        remove(Path(self._file(origin, what)))

    def pending_task(self, name: PendingTask) -> bytes | None:
        """Return a token that changes each time the task is set, or None if it is not pending."""
        try:
            return (self.folder / f"{name}.chore").read_bytes()
        except FileNotFoundError:
            return None

    def set_pending(self, name: PendingTask) -> None:
        write_atomically(self.folder / f"{name}.chore", os.urandom(8).hex().encode())

    def clear_pending(self, name: PendingTask) -> None:
        remove(self.folder / f"{name}.chore")

    def _file(self, origin: str, kind: str) -> str:
        return f"{self._prefix}{origin.rpartition('/')[2]}.{kind}"


class Binding(NamedTuple):
    path: str
    user: str
    store: str


def _read_binding(file: Path) -> Binding:
    return _load(file, lambda content: Binding(**json.loads(content)))


def list_stores(key_dir: Path) -> list[Binding]:
    return sorted(map(_read_binding, (key_dir / "paths").glob("*.json")))


def _hash_path(path: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.normcase(path))).hexdigest()[:32]


def _binding_file(key_dir: Path, database: Path) -> Path:
    return key_dir / "paths" / f"{_hash_path(database)}.json"


def find_folder(key_dir: Path, binding: Binding) -> Path:
    return key_dir / "stores" / binding.store


def find_viewers(paths: StorePaths) -> Path:
    """Return the folder in which a store's running viewers leave their links."""
    return paths.key_dir / "viewers" / _hash_path(paths.folder)


def list_drafts(keys_folder: Path) -> list[Path]:
    """Return the viewer's drafts of the user who has this store. A team's store lies within that user's folder."""
    key_dir = keys_folder.parents[1]
    if not (drafts := list(key_dir.glob("viewers/*/*.draft"))):
        return []
    stores = (Path(each.path) for each in list_stores(key_dir) if each.store == keys_folder.name)
    names = {_hash_path(folder) for store in stores for folder in store.parents}
    return [draft for draft in drafts if draft.parent.name in names]


def find_keys_by_path(key_dir: Path, database: Path) -> StoreKeys | None:
    """Return the keys of the store that is bound to this path, if any."""
    file = _binding_file(key_dir, database)
    return StoreKeys(find_folder(key_dir, _read_binding(file))) if file.exists() else None


def find_keys_by_origin(key_dir: Path, origin: str) -> StoreKeys | None:
    stores = (StoreKeys(folder) for folder in (key_dir / "stores").glob("*"))
    return next((keys for keys in stores if keys.can_sign(origin)), None)


def is_bound_elsewhere(key_dir: Path, keys: StoreKeys) -> bool:
    return any(each.store == keys.folder.name and os.path.exists(each.path) for each in list_stores(key_dir))


def bind(key_dir: Path, database: Path, user: str, keys: StoreKeys | None = None) -> StoreKeys:
    """Bind the path to these keys, or to an empty folder for new ones, unless another process bound it first."""
    make_private_folder(key_dir / "paths")
    with FileLock(key_dir / "paths" / "lock"):
        if bound := find_keys_by_path(key_dir, database):
            return bound
        folder = keys.folder if keys else key_dir / "stores" / os.urandom(8).hex()
        make_private_folder(folder)
        binding = Binding(str(database), user, folder.name)
        write_atomically(_binding_file(key_dir, database), json.dumps(binding._asdict()).encode())
        if keys is None:
            return StoreKeys(folder)
        # The store has moved here, so free its old path, or it would be reported as lost.
        for other in list_stores(key_dir):
            if other.store == folder.name and other.path != binding.path:
                unbind(key_dir, other)
        return keys


def unbind(key_dir: Path, binding: Binding) -> None:
    remove(_binding_file(key_dir, Path(binding.path)))
