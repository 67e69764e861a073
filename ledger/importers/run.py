"""Identifies a file to import, and copies an unsigned one into the store's own log."""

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
from ledger.importers.ingest import MAX_LISTED, IngestResult, ingest
from ledger.importers.readers.detect import Kind, detect_kind, read_file
from ledger.importers.readers.drafts import Draft, Item
from ledger.index.store import Store
from ledger.memory import validation
from ledger.recovery.staging import importing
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
    """Memories whose text was forgotten here, and so were not imported."""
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
    with _prefix_errors(path):
        # Opening and closing the file would drop this process's SQLite locks on it.
        if os.path.realpath(path) == str(store.path):
            raise InputError("It is this store's own file. Import a bundle that `memseal export` wrote.")
        kind = detect_kind(path)
        if kind == "bundle" and labels != Labels():
            raise InputError("A signed bundle cannot be relabelled. Leave out --tag, --type and --project.")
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
    with _prefix_errors(path), closing(read_file(path, kind, progress)) as read:
        items = _apply_labels(read, labels)
        result = ingest(store, items, None) if dry_run else _write(store, path, items, progress)
    return {
        "status": "dry-run" if dry_run else "imported" if result.added or result.relations else "unchanged",
        "path": str(path),
        "kind": kind,
        "added": result.added,
        "duplicates": result.duplicates,
        "forgotten": result.forgotten,
        "relations": result.relations,
        "leftOut": [f"{entry.where}: {entry.reason}" for entry in result.left_out],
        "warnings": describe_result(result),
    }


def describe_result(result: IngestResult) -> list[str]:
    warnings = list(result.warnings)
    if result.skipped:
        listed = f" The first {MAX_LISTED} are listed." if result.skipped > MAX_LISTED else ""
        warnings.append(f"Entries left out: {result.skipped:,}.{listed}")
    if result.forgotten:
        warnings.append(f"Forgotten memories skipped: {result.forgotten:,}. To restore one, remember it.")
    if result.renamed:
        warnings.append(f"Memories given a new id, since theirs was taken or unusable: {result.renamed:,}.")
    if not (result.added or result.duplicates or result.forgotten or result.skipped):
        warnings.append("The file holds no memories.")
    return warnings


def _write(store: Store, path: Path, items: Iterator[Item], progress: Progress) -> IngestResult:
    # Most bad files fail at once. They should neither create a store nor wait for its lock.
    first = list(islice(items, 10))
    if not first:
        return IngestResult()
    adopt = store.on_first_run
    if old_store_path(store, store.paths.is_default) == path.resolve():
        store.on_first_run = None  # or it would be imported automatically, without the labels and the reply
    try:
        with importing(store, progress) as journal:
            result = ingest(store, chain(first, items), journal)
            with store.write() as writer:
                journal.commit(writer)
        return result
    finally:
        store.on_first_run = adopt


def _apply_labels(items: Iterable[Item], labels: Labels) -> Iterator[Item]:
    tags, type, project = labels
    for item in items:
        if isinstance(item, Draft):
            if tags:
                item = replace(item, tags=(*item.tags, *(tag for tag in tags if tag not in item.tags)))
            if project is not None:
                item = replace(item, project=project.strip() or None)
            if type or (item.type and item.type not in validation.TYPES):
                item = replace(item, type=type or _check_type(item))
        yield item


def _check_type(draft: Draft) -> str | None:
    try:
        return validation.check_type(draft.type)
    except InputError as error:
        advice = " Or pass --type to set one for the whole file."
        raise InputError(f"In {draft.where}: " + error.message + advice) from None


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, FormatError) as error:
        prefix = f"Nothing was imported from {printable(str(path))}. "
        raise InputError(prefix + error.message, code=error.code) from None


def adopt_old_store(store: Store, *, use_home: bool) -> None:
    """Import verifiable-memory-mcp's file into a new store. Errors are logged, so the first write succeeds."""
    path = old_store_path(store, use_home)
    if path is None:
        return
    from ledger.system.logs import log

    try:
        with _prefix_errors(path):
            if detect_kind(path) != "memory.db":
                raise InputError("It is not an SQLite database.")
        reply = import_file(store, path, "memory.db", Labels())
    except MemsealError as error:
        message = error.message + " Then " + run("import", str(path)) + "."
        log.warning("%s", for_terminal(message, store.paths))
    else:
        lines = (f"Imported {reply['added']:,} memories from {path}.", *reply["warnings"], *reply["leftOut"])
        log.warning("%s", printable("\n".join(lines)))


def old_store_path(store: Store, use_home: bool) -> Path | None:
    folders = [store.paths.data_dir, *([Path.home() / ".verifiable-memory-mcp"] if use_home else [])]
    return next((path.resolve() for folder in folders if os.path.isfile(path := folder / "memory.db")), None)
