"""Semantic search: turn it on and off, and keep every memory embedded.

NumPy and ONNX Runtime are imported only once a model is needed, so they never slow start-up or `remember`.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict
from weakref import WeakValueDictionary

from ledger.errors import InputError, MemsealError, run
from ledger.search import vectors
from ledger.search.vectors import Setting
from ledger.store.index.index import Index
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.system.locks import FileLock
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from pyroaring import BitMap64

    from ledger.search.embedding import Model
    from ledger.search.nearest import SignIndex, Similarity

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 64
NEWEST = 16  # how many records at the end of each log a recall embeds on the fly, if they have no vector
_LOOKED_AT = 1000


class SemanticReply(TypedDict):
    enabled: bool
    model: NotRequired[str]
    embedded: NotRequired[int]
    waiting: NotRequired[int]


def enable(index: Index, model: str | Path | None = None, progress: Progress = no_progress) -> SemanticReply:
    """Load a model from a folder or download it by name, and embed every memory. A second run resumes."""
    with index.read() as snapshot:
        before = Setting.of(snapshot.state)
    name = str(model or (before.model if before else DEFAULT_MODEL))
    with _require_extra():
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
        loaded = Model(folder)

    setting = Setting(name, str(folder), loaded.digest)
    _models[setting] = loaded
    _save_setting(index, setting, keep_vectors=before is not None and before.digest == setting.digest)
    Embedder(index).embed_all(progress)
    return status(index)


def disable(index: Index) -> SemanticReply:
    """Turn semantic search off and delete the vectors. The model's files stay."""
    if index.log.exists():
        _save_setting(index, None, keep_vectors=False)
        index.log.keys.change(lambda state: state.with_settings(semanticOff=True))
    return {"enabled": False}


def status(index: Index) -> SemanticReply:
    with index.read() as snapshot:
        if not (setting := Setting.of(snapshot.state)):
            return {"enabled": False}
        done, total = vectors.count(snapshot.index), vectors.count_wanted(snapshot.index)
    return {"enabled": True, "model": setting.model, "embedded": done, "waiting": max(total - done, 0)}


def _save_setting(index: Index, setting: Setting | None, *, keep_vectors: bool) -> None:
    # Delete the vectors first, so that a crash in between leaves none from another model.
    with index.log.locked() as keys:
        if not keep_vectors:
            with index.edit() as db:
                vectors.clear(db)
        keys.save(keys.state().with_settings(semantic=setting._asdict() if setting else {}))


@contextmanager
def _require_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"Semantic search needs the extra `semantic` ({error.name} is missing). "
            'In a clone of memseal, run: uv tool install ".[semantic]"',
            code="missing_extra",
        ) from error


_models: "WeakValueDictionary[Setting, Model]" = WeakValueDictionary()


def _load_model(setting: Setting) -> "Model":
    """Load a model once for all the spaces that use it."""
    from ledger.search.embedding import Model

    if (model := _models.get(setting)) is None:
        model = _models[setting] = Model(Path(setting.folder))
    return model


def follow_setting(team: Index, personal: Index) -> None:
    """Give a team's store the personal one's model, or none."""
    if (setting := Setting.of(personal.log.keys.state())) != Setting.of(team.log.keys.state()):
        _save_setting(team, setting, keep_vectors=False)


class _Loaded(NamedTuple):
    setting: Setting
    model: "Model"
    signs: dict[str | None, "SignIndex"]
    """For each space that was searched, by its current log."""


class Embedder:
    """One store's model and vectors in this process. It costs nothing while semantic search is off."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.warning: str | None = None
        """Why the latest recall fell back to keyword search, though semantic search is on."""
        self._lock = threading.Lock()
        self._loaded: _Loaded | None = None
        self.scanned: int | None = None
        """If set, only this many of the newest vectors are searched. Hits by words are still compared."""
        self._cursors: tuple[object, dict[int, int]] = (None, {})

    def similarity(
        self, snapshot: Snapshot, query: str, among: "BitMap64 | None" = None, *, may_be_typo: bool = False
    ) -> "Similarity | None":
        """Compare memories with a query, or return None if words alone must serve. `among` are the only ones wanted."""
        return self._compare(snapshot, query, None, among, with_parts=True, may_be_typo=may_be_typo)

    def likeness(self, snapshot: Snapshot, memory: VerifiedRecord, *, is_home: bool) -> "Similarity | None":
        """Compare memories with another. In its own space, its stored vector is used."""
        text = vectors.texts_to_embed(memory.data)[0]
        return self._compare(snapshot, text, memory.pos if is_home else None, with_parts=False)

    def _compare(
        self,
        snapshot: Snapshot,
        text: str,
        pos: int | None,
        among: "BitMap64 | None" = None,
        *,
        with_parts: bool,
        may_be_typo: bool = False,
    ) -> "Similarity | None":
        self.warning = None
        if not (setting := Setting.of(snapshot.state)):
            return None
        try:
            _, model, signs = self._load(setting)
        except MemsealError as error:
            self.warning = "Recall used keyword search only. " + error.message
            return None
        if not model.can_read(text, may_be_typo=may_be_typo):
            return None
        from ledger.search.nearest import SignIndex, Similarity

        space, db = snapshot.state.current, snapshot.present.index  # the past has today's vectors
        # Embed the newest memories here, so that they are found before their vectors are stored.
        ends = [(max(log.start, log.end - NEWEST), log.end) for log in snapshot.logs.values()]
        if among is None:
            missing = [pos for span in ends for pos in vectors.find_missing(db, *span, NEWEST)]
        else:
            missing = vectors.find_missing_among(db, among[-_LOOKED_AT:], BATCH)
        newest = [record for record in snapshot.verify(missing).values() if record.is_memory]
        unsaved = {
            record.pos: b"".join(map(model.embed_again, vectors.texts_to_embed(record.data)))
            for record in newest
        }
        stored = None if pos is None else unsaved.get(pos) or vectors.read(db, pos)
        vector = stored[: model.dimensions] if stored else model.embed_again(text)
        index = signs.get(space) or signs.setdefault(space, SignIndex(model.dimensions, self.scanned))
        within = None if snapshot.present is snapshot else [log.span for log in snapshot.logs.values()]
        return Similarity(db, index, vector, unsaved, with_parts=with_parts, within=within)

    def catch_up(self, stop: Callable[[], bool] = lambda: False) -> None:
        """Embed the memories that have no vector, on one core, unless another process is. Cheap when idle."""
        if (
            self.index.log.read_only
            or not self.index.log.exists()
            or not Setting.of(self.index.log.keys.state())
        ):
            return
        with self.index.log.translate_errors(), self._file_lock().if_free() as free:
            if not free:
                return
            for _ in self._embed_batches(map):
                if stop():
                    return

    def embed_all(self, progress: Progress = no_progress) -> None:
        """Embed the memories that have no vector, on every core, for a caller who waits."""
        from concurrent.futures import ThreadPoolExecutor

        done, total = 0, status(self.index).get("waiting", 0)
        if not total:
            return
        progress("Embedding", 0, total)
        with (
            self.index.log.translate_errors(),
            self._file_lock(),
            ThreadPoolExecutor(os.cpu_count()) as threads,
        ):
            for embedded in self._embed_batches(threads.map):
                done += embedded
                progress("Embedding", min(done, total), total)

    def _file_lock(self) -> FileLock:
        return FileLock(self.index.log.keys.folder / "embedding.lock")

    def _embed_batches(self, mapper: Callable[..., Iterable[bytes]]) -> Iterator[int]:
        """Yield the size of each batch done. The model runs with no store lock held and no snapshot open."""
        while True:
            with self.index.read() as snapshot:
                if not (setting := Setting.of(snapshot.state)) or "importing" in snapshot.state.settings:
                    return
                cursors = self._load_cursors(snapshot, setting)
                log = next((log for log in snapshot.logs.values() if cursors.get(log.no, 0) < log.end), None)
                if log is None:
                    return
                batch = vectors.find_missing(snapshot.index, cursors.get(log.no, log.start), log.end, BATCH)
                records = snapshot.verify(batch)
            if records:
                texts = [vectors.texts_to_embed(record.data) for record in records.values()]
                made = mapper(self._load(setting).model.embed_each, texts)
                rows = [(r.pos, r.leaf, vector) for r, vector in zip(records.values(), made, strict=True)]
                with self.index.edit() as db:
                    if Setting.of(self.index.log.keys.state()) == setting:
                        vectors.save(db, rows)
            cursors[log.no] = batch[-1] + 1 if len(batch) == BATCH else log.end
            yield len(batch)

    def _load_cursors(self, snapshot: Snapshot, setting: Setting) -> dict[int, int]:
        """Return the position reached in each log. Start over when the table has been emptied."""
        table = setting, snapshot.index.execute("SELECT min(added) FROM vectors").get
        if self._cursors[0] != table:
            self._cursors = table, {}
        return self._cursors[1]

    def _load(self, setting: Setting) -> _Loaded:
        with self._lock, _require_extra():
            if self._loaded is None or self._loaded.setting != setting:
                model = _load_model(setting)
                if model.digest != setting.digest:
                    changed = f"The model in {setting.folder} has changed. "
                    raise InputError(changed + run("semantic", "enable") + ".", code="invalid_file")
                self._loaded = _Loaded(setting, model, {})
            return self._loaded
