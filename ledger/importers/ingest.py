"""Prepare drafts for the store's own log, skipping duplicates and forgotten texts.

A draft is a duplicate if a visible memory has its text, and also its time, id, project and patterns where it has
them. Within one run only an exact duplicate is dropped. Screening comes first, so a redacted value is never hashed.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from hashlib import sha256

from ledger.errors import InputError
from ledger.format.errors import FormatError
from ledger.format.events import Ref
from ledger.format.provenance import is_private, read_when
from ledger.format.record import HEX_HASH, Json, content_hash, matches, record_bytes
from ledger.format.times import format_time
from ledger.importers.readers.drafts import Draft, FileWarning, Item, LeftOut, Link, NoteFile, Skipped
from ledger.importers.update import MAX_LISTED, Changes, Update
from ledger.index import queries
from ledger.index.fitness import Effect
from ledger.index.schema import label_key, locate, text_key
from ledger.index.store import Store
from ledger.keydir.state import fingerprint
from ledger.memory import validation
from ledger.memory.author import Author
from ledger.memory.forget import forgotten_texts
from ledger.memory.ids import ref_to
from ledger.memory.render import find_relations
from ledger.recovery.staging import Journal
from ledger.screening import FREE_TEXT, find_secrets
from ledger.store.database import connect
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.system.batches import batched

MAX_PREVIEWED = 1000

_CANDIDATES = 64
_HALVINGS_TO_ARCHIVE = 3
_USABLE_ID = re.compile(r"[\w.:-]{1,256}")  # anything else could be read as `ID@LOG` or `#INDEX`


@dataclass
class IngestResult:
    added: int = 0
    duplicates: int = 0
    forgotten: int = 0
    relations: int = 0
    renamed: int = 0
    """Memories that got a new id, since another memory has theirs or it cannot serve as one."""
    skipped: int = 0
    left_out: list[LeftOut] = field(default_factory=list)
    """The first `MAX_LISTED` of the skipped."""
    warnings: list[str] = field(default_factory=list)
    passed_over: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each kind of `Skipped`, how many there were, and where the first was."""
    secrets: set[str] = field(default_factory=set)
    with_secrets: int = 0
    secrets_at: list[str] = field(default_factory=list)
    """Where the first `MAX_LISTED` of those were."""
    previews: list[Json] = field(default_factory=list)
    """In a dry run, the first `MAX_PREVIEWED` new memories."""
    changes: Changes = field(default_factory=Changes)


def ingest(
    store: Store, items: Iterable[Item], journal: Journal | None, author: Author, update: Update | None = None
) -> IngestResult:
    """Put the items in the journal. Without one this is a dry run, which locks, creates and writes nothing."""
    with closing(_Ingester(journal, author._replace(via="import"), update)) as ingester:
        for batch in batched(items, _size):
            with store.read() as snapshot:
                ingester.add_batch(snapshot, batch)
        if update:
            with store.read() as snapshot:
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
    )


def _size(item: Item) -> int:
    return 2 * (len(item.content) + len(str(item.details))) if isinstance(item, Draft) else 0


class _Ingester:
    def __init__(self, journal: Journal | None, author: Author, update: Update | None) -> None:
        self._author, self._update, self._is_dry_run = author, update, journal is None
        self.write = journal.add if journal else lambda draft: None
        self.result = IngestResult()
        self._forgotten: frozenset[str] | None = None
        self._refs: dict[str, Ref | str] = {}
        """The memories that links may name. One that this run adds is known by its id."""
        # Digests of what this run has seen. They are in a scratch file so that memory use stays flat.
        self._seen = connect("", create=True)
        self._seen.pragma("journal_mode", "OFF")
        self._seen.execute("BEGIN; CREATE TABLE seen (digest PRIMARY KEY) WITHOUT ROWID")

    def close(self) -> None:
        self._seen.close()

    def add_batch(self, snapshot: Snapshot, batch: Sequence[Item]) -> None:
        if self._forgotten is None:
            self._forgotten = forgotten_texts(snapshot)
        new = self._select_new(snapshot, [item for item in batch if isinstance(item, Draft)])
        self.result.added += len(new)
        for draft, members in new:
            self.write(members)
            for _ in range(_HALVINGS_TO_ARCHIVE if draft.archived else 0):
                self.write({"op": "deprecate", "target": members["id"]})
        for item in batch:
            if not isinstance(item, Draft):
                self._add_other(snapshot, item)

    def _add_other(self, snapshot: Snapshot, item: Item) -> None:
        result = self.result
        match item:
            case Link():
                self._add_link(snapshot, item)
            case FileWarning():
                result.warnings.append(item.text)
            case Skipped():
                count, first = result.passed_over.get(item.what, (0, item.where))
                result.passed_over[item.what] = count + 1, first
            case NoteFile() if self._update:
                self._update.add_note(item.path)
            case LeftOut():
                result.skipped += 1
                result.left_out += [item][: MAX_LISTED - len(result.left_out)]
                if self._update:
                    self._update.spare(item.file)

    def _select_new(self, snapshot: Snapshot, drafts: Sequence[Draft]) -> list[tuple[Draft, Json]]:
        screened = [self._screen(draft) for draft in drafts]
        hashes = [content_hash(members["content"]) for _, members, _ in screened]
        taken = set(queries.find_ids(snapshot, (draft.id for draft in drafts if draft.id is not None)))
        alike = self._find_same_texts(snapshot, [draft for draft, _, _ in screened], hashes, taken)
        new = []
        for (draft, members, kinds), digest, same in zip(screened, hashes, alike, strict=True):
            if same and (duplicate := self._choose_duplicate(draft, members, same)):
                self.result.duplicates += 1
                self._register(draft, ref_to(duplicate))
                if self._update:
                    self._update.keep(snapshot, draft, duplicate, same, self.write)
            elif self._was_forgotten(snapshot, draft, digest):
                self.result.forgotten += 1
            elif not self._is_first(
                digest,
                draft.id,
                draft.created_at,
                draft.tags,
                draft.type,
                draft.category,
                draft.project,
                draft.when,
            ):
                self.result.duplicates += 1
            else:
                if draft.id is not None:
                    if draft.id not in taken and _is_usable(draft.id) and self._is_first(draft.id):
                        members["id"] = draft.id
                    else:
                        self.result.renamed += 1
                self._register(draft, members.setdefault("id", f"mem_{os.urandom(8).hex()}"))
                self._report_new(draft, members, kinds)
                new.append((draft, members))
        return new

    def _screen(self, draft: Draft) -> tuple[Draft, Json, list[str]]:
        """Return the draft as it will be stored, its members, and the kinds of secret that it had."""
        try:
            members, kinds = self._author.complete(_build_members(draft))
        except InputError as error:
            raise _locate_error(draft.where, error) from None
        if kinds and self._author.secrets == "redact":
            draft = replace(draft, tags=tuple(members["tags"]), project=members.get("project"), bare=None)
            draft.content, draft.when = members["content"], tuple(read_when(members))
        return draft, members, kinds

    def _report_new(self, draft: Draft, members: Json, kinds: list[str]) -> None:
        result = self.result
        if self._update:
            self._update.add(draft, members["id"])
        if kinds:
            result.secrets.update(kinds)
            result.with_secrets += 1
            result.secrets_at += [draft.where][: MAX_LISTED - len(result.secrets_at)]
        if self._is_dry_run and len(result.previews) < MAX_PREVIEWED:
            shown = {
                name: members[name]
                for name in (*FREE_TEXT, "type", "createdAt", "private")
                if name in members
            }
            result.previews.append(
                {"where": draft.where, **shown} | ({"archived": True} if draft.archived else {})
            )

    def _choose_duplicate(
        self, draft: Draft, members: Json, same: list[VerifiedRecord]
    ) -> VerifiedRecord | None:
        for memory in reversed(same):
            is_stale = self._update and self._update.is_stale(draft, members, memory)
            if not is_stale and (not draft.when or members.get("when") == memory.data.get("when")):
                return memory
        return None

    def _register(self, draft: Draft, ref: Ref | str) -> None:
        if draft.key is not None:
            self._refs[draft.key] = ref

    def _is_first(self, *what: object) -> bool:
        digest = sha256(ascii(what).encode()).digest()[:16]
        self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,))
        return self._seen.changes() > 0

    def _was_forgotten(self, snapshot: Snapshot, draft: Draft, digest: str) -> bool:
        if not self._forgotten:
            return False
        original = (draft.source or {}).get("leafHash", "")
        erased = matches(HEX_HASH, original) and bytes.fromhex(original) in snapshot.erased
        digests = [digest, content_hash(draft.bare)] if draft.bare else [digest]
        return erased or any(fingerprint(each) in self._forgotten for each in digests)

    def _find_same_texts(
        self, snapshot: Snapshot, drafts: Sequence[Draft], hashes: Sequence[str], taken: set[str]
    ) -> list[list[VerifiedRecord]]:
        """Return each draft's possible duplicates. The index has only prefixes of hashes, so the record decides."""
        keys = [
            (text_key(digest), d.created_at, label_key(d.project))
            for digest, d in zip(hashes, drafts, strict=True)
        ]
        wanted, prefixes = set(keys), {key[0] for key in keys}
        found: defaultdict[object, list[int]] = defaultdict(list)
        for pos, id_, prefix, at, project in queries.find_by_text(snapshot, prefixes):
            hits = {(prefix, at, project), (prefix, at, None), (prefix, None, project), (prefix, None, None)}
            for key in wanted & hits:
                for owner in {None, id_ if id_ in taken else None}:
                    if len(found[key, owner]) < _CANDIDATES:
                        found[key, owner].append(pos)
        if not found:
            return [[]] * len(drafts)

        candidates = []
        for draft, key in zip(drafts, keys, strict=True):
            # A draft whose id is unusable, or is another memory's, got a new one if it was imported before.
            any_id = draft.id is None or draft.id in taken or not _is_usable(draft.id)
            candidates.append(found.get((key, draft.id)) or (found.get((key, None), []) if any_id else []))
        verified = snapshot.verify({pos for positions in candidates for pos in positions})
        return [
            [verified[pos] for pos in positions if _has_content(verified.get(pos), digest)]
            for positions, digest in zip(candidates, hashes, strict=True)
        ]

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


def _is_usable(id: str) -> bool:
    """Events name a memory by its id and cannot be erased, so no policy keeps an id that may be a secret."""
    return bool(_USABLE_ID.fullmatch(id)) and not find_secrets(id)


def _has_content(record: VerifiedRecord | None, digest: str) -> bool:
    return record is not None and record.is_memory and record.data["contentHash"] == digest


def _build_members(draft: Draft) -> Json:
    """Validate a draft, since the writer does not, and return its members except the id."""
    members = validation.build_draft(
        draft.content,
        draft.tags,
        None,
        draft.category,
        draft.project,
        draft.client,
        draft.when,
        draft.private,
    )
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
