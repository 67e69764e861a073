"""Search by meaning: turning it on and off, and keeping every memory embedded.

NumPy and ONNX Runtime are imported only once a model is needed, so they never slow start-up or `remember`.
"""

import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict

from ledger.errors import InputError, MemsealError, run
from ledger.index import vectors
from ledger.index.vectors import SETTING, Setting
from ledger.store.snapshot import Snapshot
from ledger.store.store import Store
from ledger.system.files import FileLock
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.search.embedding import Model
    from ledger.search.nearest import SignIndex, Similarity

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 64
NEWEST = 16  # how many records at the end of each log a recall embeds for itself, if need be


class SemanticReply(TypedDict):
    enabled: bool
    model: NotRequired[str]
    embedded: NotRequired[int]
    waiting: NotRequired[int]


def enable(store: Store, model: str | Path | None = None, progress: Progress = no_progress) -> SemanticReply:
    """Takes a folder, or downloads a model by name, and embeds every memory. Run again, it resumes."""
    with store.read() as snapshot:
        before = Setting.of(snapshot.state)
    name = str(model or (before.model if before else DEFAULT_MODEL))
    with _extra_needed():
        from ledger.search.embedding import Model, download

        folder = Path(name).expanduser()
        if folder.exists() or isinstance(model, Path) or folder.is_absolute() or name.startswith("."):
            folder = folder.resolve()
            name = str(folder)
        elif before and before.model == name and Path(before.folder).is_dir() and not model:
            folder = Path(before.folder)
        else:
            progress(f"Downloading {name}", 0, 0)
            folder = download(name)
        digest = Model(folder).digest

    same = before is not None and before.digest == digest
    secret = before.secret if before and same else secrets.token_hex(32)
    _switch(store, Setting(name, str(folder), digest, secret), keep_vectors=same)
    Embedder(store).embed_all(progress)
    return status(store)


def disable(store: Store) -> SemanticReply:
    """Goes back to words alone, and drops the vectors. The model's files stay where they are."""
    if store.exists():
        _switch(store, None, keep_vectors=False)
    return {"enabled": False}


def status(store: Store) -> SemanticReply:
    with store.read() as snapshot:
        if not (setting := Setting.of(snapshot.state)):
            return {"enabled": False}
        embedded, held = snapshot.db.execute(
            "SELECT (SELECT count(*) FROM vectors), count(*) FROM memories"
        ).get
    return {"enabled": True, "model": setting.model, "embedded": embedded, "waiting": max(held - embedded, 0)}


def _switch(store: Store, setting: Setting | None, *, keep_vectors: bool) -> None:
    # The vectors go first, so that a crash in between leaves none that the setting does not vouch for.
    with store.locked() as keys:
        if not keep_vectors:
            with store.write() as writer:
                writer.db.execute("DELETE FROM vectors")
        keys.save(keys.state().with_setting(SETTING, setting and setting._asdict()))


@contextmanager
def _extra_needed() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"Search by meaning needs the extra `semantic` ({error.name} is missing). "
            'In a clone of memseal, run: uv tool install ".[semantic]"',
            code="missing_extra",
        ) from error


class _Loaded(NamedTuple):
    setting: Setting
    model: "Model"
    signs: "SignIndex"


class Embedder:
    """One store's model and vectors in this process. It costs nothing while search by meaning is off."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.warning: str | None = None
        """Why the latest recall went by words alone, though search by meaning is on."""
        self._lock = threading.Lock()
        self._loaded: _Loaded | None = None
        self._unsaved: dict[bytes, bytes] = {}
        self._swept: tuple[object, dict[int, int]] = (None, {})

    def similarity(self, snapshot: Snapshot, query: str) -> "Similarity | None":
        self.warning = None
        if not (setting := Setting.of(snapshot.state)):
            return None
        try:
            _, model, signs = self._load(setting)
        except MemsealError as error:
            self.warning = "Recall went by words alone. " + error.message
            return None
        from ledger.search.nearest import Similarity

        # What was remembered a moment ago is found by meaning too, before it has been stored as a vector.
        ends = [(max(log.start, log.end - NEWEST), log.end) for log in snapshot.logs.values()]
        newest = snapshot.verify(
            pos for first, end in ends for pos in vectors.find_missing(snapshot.db, first, end, NEWEST)
        )
        self._unsaved = unsaved = {
            record.leaf: self._unsaved.get(record.leaf) or model.embed(record.data["content"]).tobytes()
            for record in newest.values()
            if record.is_memory
        }
        by_position = {pos: unsaved[record.leaf] for pos, record in newest.items() if record.is_memory}
        return Similarity(snapshot.db, signs, model.embed(query), by_position)

    def catch_up(self, stop: Callable[[], bool] = lambda: False) -> None:
        """Embeds what has no vector yet, on one core, unless another process is at it. Cheap when idle."""
        if self.store.read_only or not self.store.exists() or not Setting.of(self.store.keys.state()):
            return
        with self.store.translate_errors(), self._turn().if_free() as free:
            for _ in self._embed_batches(map) if free else ():
                if stop():
                    return

    def embed_all(self, progress: Progress = no_progress) -> None:
        """The same on every core, for someone who is waiting."""
        from concurrent.futures import ThreadPoolExecutor

        done, total = 0, status(self.store).get("waiting", 0)
        if not total:
            return
        progress("Embedding", 0, total)
        with self.store.translate_errors(), self._turn(), ThreadPoolExecutor(os.cpu_count()) as threads:
            for embedded in self._embed_batches(threads.map):
                done += embedded
                progress("Embedding", min(done, total), total)

    def _turn(self) -> FileLock:
        return FileLock(self.store.keys.folder / "embedding.lock")

    def _embed_batches(self, each: Callable[..., Iterable[bytes]]) -> Iterator[int]:
        """The model runs with no lock held and no snapshot open."""
        while True:
            with self.store.read() as snapshot:
                if not (setting := Setting.of(snapshot.state)):
                    return
                swept = self._swept_so_far(snapshot, setting)
                log = next((log for log in snapshot.logs.values() if swept.get(log.no, 0) < log.end), None)
                if log is None:
                    return
                batch = vectors.find_missing(snapshot.db, swept.get(log.no, log.start), log.end, BATCH)
                texts = {
                    pos: it.data["content"] for pos, it in snapshot.verify(batch).items() if it.is_memory
                }
            if texts:
                embed = self._load(setting).model.embed
                made = each(lambda text, embed=embed: embed(text).tobytes(), texts.values())
                vectors.save(self.store, setting, dict(zip(texts, made, strict=True)))
            swept[log.no] = batch[-1] + 1 if len(batch) == BATCH else log.end
            yield len(batch)

    def _swept_so_far(self, snapshot: Snapshot, setting: Setting) -> dict[int, int]:
        """For each log, the position that was reached. It starts over when the table has been emptied."""
        table = setting, snapshot.db.execute("SELECT min(added) FROM vectors").get
        if self._swept[0] != table:
            self._swept = table, {}
        return self._swept[1]

    def _load(self, setting: Setting) -> _Loaded:
        with self._lock, _extra_needed():
            if self._loaded is None or self._loaded.setting != setting:
                from ledger.search.embedding import Model
                from ledger.search.nearest import SignIndex

                model = Model(Path(setting.folder))
                if model.digest != setting.digest:
                    raise InputError(
                        f"The model in {setting.folder} has changed. " + run("semantic", "enable") + "."
                    )
                self._loaded, self._unsaved = _Loaded(setting, model, SignIndex(model.dimensions)), {}
            return self._loaded
