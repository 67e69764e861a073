"""`import`: a bundle goes to the verifier, and any other file is copied into the own log."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from ledger.errors import InputError, MemsealError, run
from ledger.format.errors import FormatError
from ledger.format.text import printable
from ledger.importers.ingest import IngestResult, ingest, preview
from ledger.importers.readers.detect import Kind, detect_kind, read_file
from ledger.importers.readers.drafts import Draft, Item
from ledger.memory import validation
from ledger.store.store import Store
from ledger.system.hints import for_terminal
from ledger.system.progress import Progress, no_progress


class ImportReply(TypedDict):
    status: Literal["imported", "unchanged", "dry-run"]
    path: str
    kind: str
    """`bundle`, `0.1`, `memory.db`, `json` or `markdown`."""
    added: int
    duplicates: int
    """Memories that the store already had."""
    forgotten: int
    """Memories whose text was forgotten here, and so did not come back."""
    relations: int
    leftOut: list[str]
    warnings: list[str]


class Labels(NamedTuple):
    """`tags` are added to each memory's own. `type` and `project` replace the file's."""

    tags: tuple[str, ...] = ()
    type: str | None = None
    project: str | None = None


def check_labels(tags: Sequence[str], type: str | None, project: str | None) -> Labels:
    validation.check_label("project", project)
    return Labels(tuple(validation.check_tags(tags)), validation.check_type(type), project)


def identify_file(store: Store, path: Path, labels: Labels, trust: Sequence[str] = ()) -> Kind:
    """Return the file's kind, after checking that the options suit it."""
    with _naming(path):
        # Opening and closing the file would drop this process's SQLite locks on it.
        if os.path.realpath(path) == str(store.path):
            raise InputError("It is this store's own file. Import a bundle that `memseal export` wrote.")
        kind = detect_kind(path)
        if kind == "bundle" and labels != Labels():
            raise InputError(
                "It is a signed bundle, so its memories cannot be relabelled. Leave out --tag, --type and --project."
            )
        if kind != "bundle" and trust:
            raise InputError("It is not a signed bundle, so it cannot show who wrote it. Leave out --trust.")
    return kind


def import_file(
    store: Store,
    path: Path,
    kind: Kind,
    labels: Labels,
    *,
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> ImportReply:
    with _naming(path), closing(read_file(path, kind, progress)) as read:
        items = _labelled(read, *labels)
        copied = preview(store, items) if dry_run else _copy(store, path, items)
    return {
        "status": "dry-run" if dry_run else "imported" if copied.added or copied.relations else "unchanged",
        "path": str(path),
        "kind": kind,
        "added": copied.added,
        "duplicates": copied.duplicates,
        "forgotten": copied.forgotten,
        "relations": copied.relations,
        "leftOut": [f"{entry.where}: {entry.reason}" for entry in copied.left_out],
        "warnings": describe_result(copied),
    }


def describe_result(copied: IngestResult) -> list[str]:
    warnings = list(copied.cautions)
    if copied.skipped:
        named = (
            "" if copied.skipped == len(copied.left_out) else f" The first {len(copied.left_out)} are named."
        )
        warnings.append(f"Entries left out: {copied.skipped:,}.{named}")
    if copied.forgotten:
        warnings.append(
            f"Memories that were forgotten here, and did not come back: {copied.forgotten:,}. "
            "To have one again, remember it anew."
        )
    if copied.renamed:
        warnings.append(f"Memories given a new id, since theirs was taken or unusable: {copied.renamed:,}.")
    if not (copied.added or copied.duplicates or copied.forgotten or copied.skipped):
        warnings.append("The file holds no memories.")
    return warnings


def _copy(store: Store, path: Path, items: Iterator[Item]) -> IngestResult:
    # Most bad files fail at once. They should neither make a store nor wait for its lock.
    first = list(islice(items, 10))
    if not first:
        return IngestResult()
    adopt = store.on_first_run
    if old_store_path(store, store.paths.is_default) == path.resolve():
        store.on_first_run = None  # or it would come in by itself, without the labels and the reply
    try:
        with store.write() as writer:
            return ingest(writer, chain(first, items))
    finally:
        store.on_first_run = adopt


def _labelled(
    items: Iterable[Item], tags: tuple[str, ...], type: str | None, project: str | None
) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Draft):
            if tags:
                item = replace(item, tags=(*item.tags, *(tag for tag in tags if tag not in item.tags)))
            if project is not None:
                item = replace(item, project=project.strip() or None)
            if type or (item.type and item.type not in validation.TYPES):
                item = replace(item, type=type or _known_type(item))
        yield item


def _known_type(draft: Draft) -> str | None:
    try:
        return validation.check_type(draft.type)
    except InputError as error:
        raise InputError(f"In {draft.where}: {error} Or pass --type to give one to the whole file.") from None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, FormatError) as error:
        raise InputError(
            f"Nothing was imported from {printable(str(path))}. " + error.message, code=error.code
        ) from None


def adopt_old_store(store: Store, *, use_home: bool) -> None:
    """Imports verifiable-memory-mcp's file into a new store. A failure must not cost the write that made it."""
    path = old_store_path(store, use_home)
    if path is None:
        return
    from ledger.system.logs import log

    try:
        with _naming(path):
            if detect_kind(path) != "memory.db":
                raise InputError("It is not an SQLite database.")
        reply = import_file(store, path, "memory.db", Labels())
    except MemsealError as error:
        log.warning(
            "%s", for_terminal(error.message + " Then " + run("import", str(path)) + ".", store.paths)
        )
    else:
        notes = (f"Imported {reply['added']:,} memories from {path}.", *reply["warnings"], *reply["leftOut"])
        log.warning("%s", printable("\n".join(notes)))


def old_store_path(store: Store, use_home: bool) -> Path | None:
    folders = [store.paths.data_dir, *([Path.home() / ".verifiable-memory-mcp"] if use_home else [])]
    return next((path.resolve() for folder in folders if os.path.isfile(path := folder / "memory.db")), None)
