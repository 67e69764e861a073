"""Identifies a file or folder to import, and copies what is unsigned into the store's own log.

A file is imported whole or not at all, and importing it again adds nothing. It is known by its full path, so to
`update` a moved file is another one.
"""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from ledger.errors import InputError, MemsealError, run, sentences
from ledger.memory import validation
from ledger.memory.author import Author, check_policy, to_session
from ledger.memory.store import Store
from ledger.proof.errors import FormatError
from ledger.proof.record import Json
from ledger.proof.text import printable
from ledger.system.hints import for_terminal
from ledger.system.progress import Progress, no_progress
from ledger.transfer.ingest import ingest
from ledger.transfer.placing import find_earlier_source, place_notes, recognize_notes
from ledger.transfer.readers.detect import Kind, detect_kind, read_file
from ledger.transfer.readers.drafts import Draft, Item, Labels, NoteFile
from ledger.transfer.readers.folder import follow_includes, read_folder
from ledger.transfer.readers.json_files import BLANK_ROWS
from ledger.transfer.results import Findings, IngestResult
from ledger.transfer.transcripts.files import read_transcripts
from ledger.transfer.transcripts.saving import TurnSaver, save_all
from ledger.transfer.update import MAX_LISTED, Outdated, Update, find_folder

STORED_SECRETS = (
    "They are stored as given, stay personal, and are masked for agents. To list them, " + run("scan") + "."
)


class ImportReply(TypedDict):
    status: Literal["imported", "unchanged", "dry-run"]
    path: str
    kind: str
    """`bundle`, `0.1`, `memory.db`, `json`, `csv`, `markdown`, `folder` or `transcripts`."""
    added: int
    duplicates: int
    """Memories that the store already had."""
    forgotten: int
    """Memories whose text was forgotten here, and so were not imported."""
    relations: int
    leftOut: list[str]
    warnings: list[str]
    blank: NotRequired[int]
    """Rows with no text, which were skipped."""
    secrets: NotRequired[list[str]]
    """The kinds of suspected secret in what was added. A warning says where."""
    redacted: NotRequired[int]
    """Memories from which a secret was taken out."""
    suspected: NotRequired[int]
    """Memories that are stored with a suspected secret."""
    projects: NotRequired[list[str]]
    """The repositories, or the folders outside git, that new notes lie in or are kept for."""
    memories: NotRequired[list[Json]]
    """In a dry run, the first 1,000 memories that would be added."""
    outdated: NotRequired[list[Outdated]]
    """The first 100 memories that came from this path earlier, and are not in it now."""
    superseded: NotRequired[int]
    archived: NotRequired[int]
    restored: NotRequired[int]
    """For a bundle, records that were altered or missing here. With `update`, memories that are back in the file."""


def check_labels(tags: Sequence[str], type: str | None, project: str | None) -> Labels:
    validation.check_label("project", project)
    if project and project != project.strip():  # stripping a `Project` would drop its checkout
        project = project.strip()
    return Labels(tuple(validation.check_tags(tags)), validation.check_type(type), project)


def identify_file(
    store: Store, path: Path, labels: Labels, trust: Sequence[str] = (), *, update: bool = False
) -> Kind:
    """Return the file's kind, after checking that the options suit it. To an update, a deleted note is an empty one."""
    if update and not os.path.lexists(path) and find_earlier_source(store, path):
        return "markdown"
    with _prefix_errors(path):
        # Opening and closing the file would drop this process's SQLite locks on it.
        if os.path.realpath(path) == str(store.log.path):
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
    author: Author,
    *,
    dry_run: bool = False,
    update: bool = False,
    progress: Progress = no_progress,
) -> ImportReply:
    if kind == "transcripts":
        result = _ingest_transcripts(store, path, labels, author, dry_run, progress)
        return _build_reply(path, kind, result, author, dry_run=dry_run, update=False)
    tracker, folder = None, None
    if kind not in ("0.1", "memory.db"):  # a chain is never edited
        tracker = Update(path, labels.project, update)
        with store.index.read() as snapshot:
            folder = find_folder(snapshot, path)
    read = read_folder(path, progress) if kind == "folder" else read_file(path, kind, progress, folder)
    with _prefix_errors(path), closing(read):
        is_deleted = not os.path.lexists(path)
        items = _apply_labels(follow_includes([NoteFile(path)] if is_deleted else read), labels)
        if tracker and kind in ("markdown", "folder"):
            items = recognize_notes(store, items, tracker)
            if update:
                items = _inherit_labels(store, list(items), tracker)
            items = place_notes(items, store, in_own_folder=labels.in_own_folder)
        if dry_run:
            result = ingest(store, items, None, author, tracker)
        else:
            result = _write(store, path, items, author, tracker, progress)
    return _build_reply(path, kind, result, author, dry_run=dry_run, update=update)


def _ingest_transcripts(
    store: Store, path: Path, labels: Labels, author: Author, dry_run: bool, progress: Progress
) -> IngestResult:
    author = author._replace(via="import")
    with _prefix_errors(path), closing(read_transcripts(path, progress)) as found:
        if dry_run:
            return save_all(store, found, TurnSaver(author, None, labels))
        with store.importing(progress) as journal:
            result = save_all(store, found, TurnSaver(author, journal.add, labels))
            with store.index.write() as writer:
                journal.commit(writer)
    return result


def _build_reply(
    path: Path, kind: Kind, result: IngestResult, author: Author, *, dry_run: bool, update: bool
) -> ImportReply:
    changes = result.changes
    changed = result.added or result.relations or changes.superseded or changes.archived or changes.restored
    status: Literal["imported", "unchanged"] = "imported" if changed else "unchanged"
    reply: ImportReply = {
        "status": "dry-run" if dry_run else status,
        "path": str(path),
        "kind": kind,
        "added": result.added,
        "duplicates": result.duplicates,
        "forgotten": result.forgotten,
        "relations": result.relations,
        "leftOut": [f"{entry.where}: {entry.reason}" for entry in result.left_out],
        "warnings": [],
    }
    add_findings(reply, result, author)
    if result.projects:
        reply["projects"] = sorted(result.projects)
    if changes.outdated:
        reply["outdated"] = changes.outdated
    if update:
        reply |= {
            "superseded": changes.superseded,
            "archived": changes.archived,
            "restored": changes.restored,
        }
    elif changes.count:
        reply["warnings"].append(
            f"Memories from an earlier import that it no longer has in that form: {changes.count:,}. "
            "They are still current. To supersede or archive them, import it again with --update."
        )
    if changes.misplaced:
        reply["warnings"].append(
            f"Memories from an earlier import that are not limited to their note's project: {changes.misplaced:,}. "
            "To move them there, import it again with --update."
        )
    return reply


def add_findings(reply: ImportReply, result: IngestResult, author: Author) -> None:
    """Add the warnings, the kinds of secret, and a dry run's memories."""
    warnings = reply["warnings"]
    warnings += result.warnings
    if result.skipped:
        listed = f" The first {MAX_LISTED} are listed." if result.skipped > MAX_LISTED else ""
        warnings.append(f"Entries left out: {result.skipped:,}.{listed}")
    if result.forgotten:
        warnings.append(f"Forgotten memories skipped: {result.forgotten:,}. To restore one, remember it.")
    if result.renamed:
        warnings.append(f"Memories given a new id, since theirs was taken or unusable: {result.renamed:,}.")
    warnings += [f"{what} skipped: {n:,}, from {first}." for what, (n, first) in result.passed_over.items()]
    if not (result.added or result.duplicates or result.forgotten or result.skipped):
        warnings.append(f"The {'folder' if os.path.isdir(reply['path']) else 'file'} holds no memories.")
    if BLANK_ROWS in result.passed_over:
        reply["blank"] = result.passed_over[BLANK_ROWS][0]
    if result.previews:
        reply["memories"] = result.previews
    redacted, suspected = result.redacted, result.suspected
    if redacted.count or suspected.count:
        reply["secrets"] = sorted(redacted.kinds | suspected.kinds)
        reply["redacted"], reply["suspected"] = redacted.count, suspected.count
    if redacted.count:
        warnings.append(f"Memories with a secret {_describe(redacted)}. The values are taken out.")
    if suspected.count:
        found = f"Memories with a suspected secret {_describe(suspected)}."
        if reply["status"] == "dry-run":
            advice = "They would be stored as given. To take the values out, add --secrets redact."
            warnings.append(f"{found} {advice}")
        else:
            warnings.append(sentences(found, STORED_SECRETS))


def _describe(findings: Findings) -> str:
    places = findings.places if findings.count <= MAX_LISTED else [*findings.places, "…"]
    return f"({', '.join(sorted(findings.kinds))}): {findings.count:,}, at {'; '.join(places)}"


def _write(
    store: Store,
    path: Path,
    items: Iterator[Item],
    author: Author,
    tracker: Update | None,
    progress: Progress,
) -> IngestResult:
    # Most bad files fail at once. They should neither create a store nor wait for its lock.
    first = list(islice(items, 10))
    if len(first) < 10 and not store.log.exists() and not any(isinstance(item, Draft) for item in first):
        return ingest(store, first, None, author)
    adopt = store.log.on_first_run
    if old_store_path(store, store.log.paths.is_default) == path.resolve():
        # Otherwise it would be imported automatically, without the labels and the reply.
        store.log.on_first_run = None
    try:
        with store.importing(progress) as journal:
            result = ingest(store, chain(first, items), journal, author, tracker)
            with store.index.write() as writer:
                journal.commit(writer)
        return result
    finally:
        store.log.on_first_run = adopt


def _apply_labels(items: Iterable[Item], labels: Labels) -> Iterator[Item]:
    tags, type, project, _ = labels
    for item in items:
        if isinstance(item, Draft):
            if item.type and item.type not in validation.TYPES:
                _convert_type(item, item.type)
            if tags:
                item.tags = (*item.tags, *(tag for tag in tags if tag not in item.tags))
            if type:
                item.type = type
            if project is not None:
                item.project, item.folder = project, None
        yield item


def _inherit_labels(store: Store, items: list[Item], tracker: Update) -> Iterator[Item]:
    """Fill in the type and the project that the earlier import was given, or an edit would lose them."""
    for item in items:
        if isinstance(item, NoteFile):
            tracker.add_note(item.path)
    with store.index.read() as snapshot:
        type, project = tracker.find_labels(snapshot)
    for item in items:
        if isinstance(item, Draft):
            item.type = item.type or type
            if item.project is None:
                item.project = project
        yield item


def _convert_type(draft: Draft, given: str) -> None:
    """Keep another tool's type as the category, or as a tag if there is one already."""
    plain = unicodedata.normalize("NFKC", given).lower().removesuffix(".")
    draft.type = plain if plain in validation.TYPES else None
    if not draft.type and draft.category in (None, given):
        draft.category = given
    elif not draft.type and given not in draft.tags:
        draft.tags += (given,)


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
        reply = import_file(
            store, path, "memory.db", Labels(), Author("import", to_session(), None, check_policy(None))
        )
    except MemsealError as error:
        message = error.message + " Then " + run("import", str(path)) + "."
        log.warning("%s", for_terminal(message, store.log.paths))
    else:
        lines = (f"Imported {reply['added']:,} memories from {path}.", *reply["warnings"], *reply["leftOut"])
        log.warning("%s", printable("\n".join(lines)))


def old_store_path(store: Store, use_home: bool) -> Path | None:
    folders = [store.log.paths.data_dir, *([Path.home() / ".verifiable-memory-mcp"] if use_home else [])]
    return next((path.resolve() for folder in folders if os.path.isfile(path := folder / "memory.db")), None)
