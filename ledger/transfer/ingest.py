"""Prepare drafts for the store's own log, skipping duplicates and forgotten texts.

A draft is a duplicate if a visible memory has its text, and also its time, id, project and patterns where it has
them. Within one run only an exact duplicate is dropped. Screening comes first, so no redacted value
leaves a hash.
"""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

from ledger.errors import InputError
from ledger.memory import validation
from ledger.memory.author import Author
from ledger.memory.erasure import fingerprint_memory, forgotten_texts
from ledger.memory.ids import ref_to
from ledger.memory.keyed_drafts import build_copy
from ledger.memory.render import find_relations
from ledger.memory.screening import find_secrets, join_texts
from ledger.memory.store import Store
from ledger.proof.errors import FormatError
from ledger.proof.events import Ref
from ledger.proof.keyed import KEYED_MEMBERS, read_key
from ledger.proof.members import (
    FOLDER,
    is_private,
    list_free_text,
    read_expiry,
    read_optional,
    read_when,
)
from ledger.proof.record import HEX_HASH, MAX_TAGS, Json, content_hash, matches, record_bytes
from ledger.proof.times import format_time
from ledger.store.database import connect
from ledger.store.index import versions
from ledger.store.index.fitness import Effect
from ledger.store.index.projects import full_name
from ledger.store.index.schema import locate
from ledger.store.index.snapshot import Snapshot
from ledger.store.index.staging import Journal, find_ids
from ledger.store.snapshot import VerifiedRecord
from ledger.store.state import fingerprint
from ledger.system.progress import batched
from ledger.transfer.readers.drafts import Draft, FileWarning, Item, LeftOut, Link, NoteFile, Skipped
from ledger.transfer.readers.markdown import list_headings
from ledger.transfer.results import MAX_PREVIEWED, IngestResult
from ledger.transfer.same_texts import find_same_texts, is_usable_id
from ledger.transfer.update import Update, is_misplaced, is_unfollowed


class _Screened(NamedTuple):
    draft: Draft
    """As it will be stored."""
    members: Json
    digest: str
    kinds: Sequence[str]
    """The kinds of secret that it had."""
    unredacted: Draft | None
    """As the file has it, if that differs. An earlier import may have stored it so."""

    def list_digests(self) -> set[str]:
        return {self.digest, content_hash(self.unredacted.content)} if self.unredacted else {self.digest}


def ingest(
    store: Store, items: Iterable[Item], journal: Journal | None, author: Author, update: Update | None = None
) -> IngestResult:
    """Put the items in the journal. Without one this is a dry run, which locks, creates and writes nothing."""
    with closing(_Ingester(journal, author._replace(via="import"), update)) as ingester:
        for batch in batched(items, _size):
            with store.index.read() as snapshot:
                ingester.add_batch(snapshot, batch)
        if update:
            with store.index.read() as snapshot:
                ingester.result.changes = update.finish(snapshot, ingester.write)
        return ingester.result


def draft_of(record: Json, source: Json, key: str | None = None) -> Draft:
    """Return the draft that copies a memory record. `source` needs no `at`."""
    return Draft(
        f"record {record['index']} of {record['log']}",
        record["content"],
        tuple(record["tags"]),
        record["id"],
        record["createdAt"],
        record["type"],
        record.get("category"),
        record.get("project"),
        record.get("client"),
        record.get("details"),
        source,
        key=key,
        when=tuple(read_when(record)),
        private=is_private(record),
        folder=FOLDER.read(record),
        others=read_optional(record),
        keyed=record if read_key(record) else None,
        keeps_hash=True,
    )


def _size(item: Item) -> int:
    return 2 * (len(item.content) + len(str(item.keyed or item.details))) if isinstance(item, Draft) else 0


class _Ingester:
    def __init__(self, journal: Journal | None, author: Author, update: Update | None) -> None:
        self._author, self._update, self._is_dry_run = author, update, journal is None
        self._journal = journal
        self.result = IngestResult()
        self._forgotten: frozenset[str] | None = None
        self._refs: dict[str, Ref | str] = {}
        """The memories that links may name. One that this run adds is known by its id."""
        # Digests of what this run has seen. They are in a scratch file so that memory use stays flat.
        self._seen = connect("", create=True)
        self._seen.pragma("journal_mode", "OFF")
        self._seen.execute("BEGIN; CREATE TABLE seen (digest PRIMARY KEY) WITHOUT ROWID")
        self._insert = self._seen.cursor()

    def close(self) -> None:
        self._seen.close()

    def write(self, draft: Json) -> None:
        """Put a record in the journal, unless this is a dry run. An event is marked as this import's."""
        if self._journal:
            signed = {"via": self._author.via, "session": self._author.session}
            self._journal.add(draft if draft["op"] == "remember" else signed | draft)

    def add_batch(self, snapshot: Snapshot, batch: Sequence[Item]) -> None:
        if self._forgotten is None:
            self._forgotten = forgotten_texts(snapshot)
        drafts = [item for item in batch if isinstance(item, Draft)]
        screened = [self._screen(draft) for draft in drafts if not draft.keyed]
        taken = set(find_ids(snapshot, (draft.id for draft in drafts if draft.id)))
        digests = [each.list_digests() for each in screened]
        found = find_same_texts(snapshot, [each.draft for each in screened], digests, taken)
        for each, same in zip(screened, found, strict=True):
            self._add_draft(snapshot, each, same, taken)
        for item in batch:
            if not isinstance(item, Draft):
                self._add_other(snapshot, item)
            elif item.keyed:
                self._add_keyed(snapshot, item, item.keyed, taken)

    def _add_keyed(self, snapshot: Snapshot, draft: Draft, version: Json, taken: set[str]) -> None:
        """Write a version of a keyed value as it is. Only the same key, revision and value are a duplicate."""
        try:
            members = build_copy(version)
        except InputError as error:
            raise _locate_error(draft.where, error) from None
        held = snapshot.verify(versions.find_revision(snapshot.index, members["key"], members["revision"]))
        is_held = any(each.data.get("value") == members.get("value") for each in held.values())
        if fingerprint_memory(members | {"id": draft.id}) in (self._forgotten or ()):
            self.result.forgotten += 1
        elif is_held or not self._is_first(*map(members.get, KEYED_MEMBERS)):
            self.result.duplicates += 1
        else:
            members |= {"via": self._author.via, "session": self._author.session}
            if draft.created_at:
                members["createdAt"] = draft.created_at
            if draft.source is not None:
                members["source"] = draft.source
            copy = _Screened(replace(draft, archived=False), members, "", (), None)
            self._write_new(copy, self._choose_id(draft, taken))

    def _add_other(self, snapshot: Snapshot, item: Item) -> None:
        match item:
            case Link():
                self._add_link(snapshot, item)
            case NoteFile() if self._update:
                self._update.add_note(item.path)
            case FileWarning() | Skipped() | LeftOut():
                self.result.note(item)
        if isinstance(item, LeftOut) and self._update:
            self._update.spare(item.file)

    def _screen(self, draft: Draft) -> _Screened:
        author = self._author
        if draft.keeps_hash and author.secrets == "screen":
            author = author._replace(secrets="warn")
        try:
            given = _build_members(draft)
            members, kinds = author.complete(given)
        except InputError as error:
            raise _locate_error(draft.where, error) from None
        digest = content_hash(members["content"])
        if not kinds or all(members.get(name) == given.get(name) for name in list_free_text()):
            return _Screened(draft, members, digest, kinds, None)
        redacted = replace(draft, content=members["content"], tags=tuple(members["tags"]), bare=None)
        redacted.when = tuple(read_when(members))
        if members.get("project") != given.get("project"):
            redacted.project = members["project"]
        return _Screened(redacted, members, digest, kinds, draft)

    def _add_draft(
        self, snapshot: Snapshot, screened: _Screened, same: Sequence[VerifiedRecord], taken: set[str]
    ) -> None:
        """Write a draft, unless it is a duplicate or was forgotten. `same` are the memories with its text."""
        draft, update = screened.draft, self._update
        stale = None
        for memory in reversed(same):
            if update and update.is_stale(snapshot, draft, screened.members, memory):
                stale = stale or memory
            elif _reaches_as_far(memory, screened):
                self.result.duplicates += 1
                self._register(draft, ref_to(memory))
                if update:
                    update.keep(snapshot, draft, memory, same, self.write)
                return
        if stale and (is_misplaced(draft, stale) or is_unfollowed(draft, stale)):
            screened = self._screen(_take_labels(screened.unredacted or draft, stale))
        labels = draft.id, draft.created_at, draft.tags, draft.type, draft.category, draft.when, draft.folder
        is_forgotten = self._was_forgotten(snapshot, screened)
        is_in_pieces = (
            update and not stale and update.keep_pieces(snapshot, screened.unredacted or draft, is_forgotten)
        )
        if is_forgotten:
            self.result.forgotten += 1
        elif is_in_pieces or not self._is_first(screened.digest, full_name(draft.project or ""), *labels):
            self.result.duplicates += 1
        else:
            id = self._choose_id(draft, taken)
            self._write_new(screened, id)
            if update:
                update.add(screened.draft, id, stale)

    def _choose_id(self, draft: Draft, taken: set[str]) -> str:
        if draft.id is not None:
            if draft.id not in taken and is_usable_id(draft.id) and self._is_first(draft.id):
                return draft.id
            self.result.renamed += 1
        return f"mem_{os.urandom(8).hex()}"

    def _write_new(self, screened: _Screened, id: str) -> None:
        draft, members, result = screened.draft, screened.members, self.result
        members["id"] = id
        self.write(members)
        if draft.archived:
            self.write({"op": "deprecate", "target": id, "intent": "archive"})
        self._register(draft, id)
        result.added += 1
        if draft.is_placed and (place := draft.project or draft.folder):
            result.projects.add(str(place))
        if screened.kinds:
            self._count_secrets(screened)
        if self._is_dry_run and len(result.previews) < MAX_PREVIEWED:
            result.previews.append(_preview(draft, members))

    def _count_secrets(self, screened: _Screened) -> None:
        """One memory may lose a certain secret, and keep a guess."""
        where, kept = screened.draft.where, set(screened.kinds)
        if screened.unredacted:
            kept = {secret.kind for secret in find_secrets(join_texts(screened.members))}
            self.result.redacted.add(where, set(screened.kinds) - kept or screened.kinds)
        if kept:
            self.result.suspected.add(where, kept)

    def _register(self, draft: Draft, ref: Ref | str) -> None:
        if draft.key is not None:
            self._refs[draft.key] = ref

    def _is_first(self, *what: object) -> bool:
        digest = sha256(ascii(what).encode()).digest()[:16]
        self._insert.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,))
        return self._seen.changes() > 0

    def _was_forgotten(self, snapshot: Snapshot, screened: _Screened) -> bool:
        if not self._forgotten:
            return False
        draft = screened.unredacted or screened.draft
        leaf = (draft.source or {}).get("leafHash", "")
        if matches(HEX_HASH, leaf) and bytes.fromhex(leaf) in snapshot.erased:
            return True
        texts = {screened.draft.content, draft.content}
        if draft.bare:
            # A paragraph or a line of it may have been a memory of its own, with or without the headings.
            redacted = screened.draft.content.removeprefix(draft.content.removesuffix(draft.bare))
            parts = {draft.bare, redacted, *draft.bare.split("\n\n"), *draft.bare.split("\n")}
            texts |= parts | {headings + part for headings in list_headings(draft) for part in parts}
        return any(fingerprint(content_hash(text)) in self._forgotten for text in texts)

    def _add_link(self, snapshot: Snapshot, link: Link) -> None:
        if link.from_key == link.to_key or not {link.from_key, link.to_key} <= self._refs.keys():
            return
        try:
            relation = validation.check_label("relation", link.relation)
        except InputError as error:
            raise _locate_error(link.where, error) from None
        start, end = self._refs[link.from_key], self._refs[link.to_key]
        # A link cannot be erased. In a graph, the relation's own memory has been screened and reported.
        if not relation or find_secrets(relation) or not self._is_first(link.from_key, link.to_key, relation):
            return
        if start == end or (isinstance(start, Ref) and self._is_linked(snapshot, start, end, relation)):
            return
        self.result.relations += 1
        ends = {
            name: ref if isinstance(ref, str) else ref.members()
            for name, ref in (("from", start), ("to", end))
        }
        self.write({"op": "relate", **ends, "relation": relation})

    def _is_linked(self, snapshot: Snapshot, start: Ref, end: Ref | str, relation: str) -> bool:
        pos = locate(snapshot, start)
        if pos is None or (memory := snapshot.verify_one(pos)) is None:
            return False
        effect = Effect.SUPERSEDES if relation == "supersedes" else Effect.RELATED_TO
        relations = find_relations(snapshot, memory, effect)
        return any((event.targets[1], event.relation) == (end, relation) for _, event in relations)


def _reaches_as_far(memory: VerifiedRecord, screened: _Screened) -> bool:
    """Return whether a memory with a draft's text has its patterns, and is the same memory or lasts as long."""
    draft, members = screened.draft, screened.members
    if draft.when and members.get("when") != memory.data.get("when"):
        return False
    return draft.id is not None or draft.has_span or read_expiry(memory.data) >= read_expiry(members)


def _take_labels(draft: Draft, memory: VerifiedRecord) -> Draft:
    """Return the draft with the date and the labels of the memory that it moves to another project."""
    data = memory.data
    return replace(
        draft,
        tags=tuple(dict.fromkeys([*data["tags"], *draft.tags]))[:MAX_TAGS],
        type=draft.type or data["type"],
        created_at=draft.created_at or data["createdAt"],
    )


def _preview(draft: Draft, members: Json) -> Json:
    shown = {
        name: members[name]
        for name in (*list_free_text(), "type", "createdAt", "expires", "private", "folder")
        if name in members
    }
    if draft.archived:
        shown["archived"] = True
    return {"where": draft.where, **shown}


def _build_members(draft: Draft) -> Json:
    """Validate a draft, since the writer does not, and return its members except the id."""
    labels: Json = {
        "tags": draft.tags,
        "category": draft.category,
        "project": draft.project,
        "client": draft.client,
    }
    for name, value in (draft.others or {}).items():
        if name not in ("when", "private", "folder"):  # a draft has fields for these, which may have changed
            labels[name] = value
    if draft.when:
        labels["when"] = draft.when
    if draft.private:
        labels["private"] = True
    if draft.folder:
        labels["folder"] = draft.folder
    members = validation.build_draft(draft.content, labels)
    if draft.type is not None:
        members["type"] = validation.check_label("type", draft.type) or "fact"
    if draft.id is not None:
        validation.check_text("id", draft.id)
    if draft.details is not None:
        members["details"] = _check_details(draft.details)
    if draft.created_at is not None:
        members["createdAt"] = draft.created_at
    if draft.source is not None:
        members["source"] = draft.source
    return members


def _check_details(details: Json) -> Json:
    """Validate `details` inside a placeholder record, so that the rules for every record apply."""
    record = {"log": "memseal/" + "0" * 32, "index": 0, "op": "", "nonce": "0" * 32, "details": details}
    try:
        record_bytes(record | {"createdAt": format_time(0)})
    except FormatError as error:
        raise InputError(f"its `details` cannot be stored: {error}. Remove them.", code=error.code) from None
    return details


def _locate_error(where: str, error: InputError) -> InputError:
    where = where.capitalize() if re.fullmatch(r"(?:line|item|row|record) \d[\w /]*", where) else where
    return InputError(f"{where}: " + error.message, code=error.code)
