"""Copies drafts into the own log, a batch at a time, leaving out what is already here or was forgotten.

A draft is already here if a memory in view has its text, and also its time, id and project where it gives
them. Within one run only an exact repeat is dropped, so equal texts under different headings both come in.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from hashlib import sha256

from ledger.errors import InputError
from ledger.format.errors import FormatError
from ledger.format.events import Ref
from ledger.format.record import HEX_HASH, Json, check_record, content_hash, matches
from ledger.format.times import format_time, now_ms
from ledger.importers.readers.drafts import Draft, FileWarning, Item, LeftOut, Link
from ledger.index import queries
from ledger.index.fitness import Effect
from ledger.index.schema import locate, text_key
from ledger.keydir.state import fingerprint
from ledger.memory import validation
from ledger.memory.forget import forgotten_texts
from ledger.memory.ids import ref_to
from ledger.memory.render import find_relations
from ledger.store.database import connect
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.store import Store
from ledger.store.writer import Writer
from ledger.system.batches import batched

MAX_NAMED = 100

_CANDIDATES = 4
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
    """The first `MAX_NAMED` of the skipped."""
    cautions: list[str] = field(default_factory=list)


def ingest(writer: Writer, items: Iterable[Item], *, skip_forgotten: bool = True) -> IngestResult:
    """Raises InputError for a draft that cannot be a record. The caller's transaction then takes nothing."""
    with closing(_Copier(skip_forgotten)) as copier:
        for batch in batched(items, _size):
            copier.take(writer, batch, writer)
        return copier.copied


def preview(store: Store, items: Iterable[Item], *, skip_forgotten: bool = True) -> IngestResult:
    """What `copy_into` would do. Nothing is locked, made or written."""
    with closing(_Copier(skip_forgotten)) as copier:
        for batch in batched(items, _size):
            with store.read() as snapshot:
                copier.take(snapshot, batch, None)
        return copier.copied


def draft_of(record: Json, source: Json, key: str | None = None) -> Draft:
    """The draft that copies a memory record. `source` needs no `at`."""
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
    )


def _size(item: Item) -> int:
    return 2 * (len(item.content) + len(str(item.details))) if isinstance(item, Draft) else 0


class _Copier:
    def __init__(self, skip_forgotten: bool) -> None:
        self.copied = IngestResult()
        self._skip_forgotten = skip_forgotten
        self._forgotten: frozenset[str] | None = None
        self._added = range(0)
        self._ends: dict[str, Ref | None] = {}
        """The memories that links may name. None for one that a preview would add."""
        # Digests of what this run has met. They are in a scratch file so that memory use stays flat.
        self._met = connect("", create=True)
        self._met.execute(
            "PRAGMA journal_mode=OFF; BEGIN; CREATE TABLE met (digest PRIMARY KEY) WITHOUT ROWID"
        ).fetchall()

    def close(self) -> None:
        self._met.close()

    def take(self, snapshot: Snapshot, batch: Sequence[Item], writer: Writer | None) -> None:
        if self._forgotten is None:
            self._forgotten = forgotten_texts(snapshot) if self._skip_forgotten else frozenset()
        new = self._new(snapshot, [item for item in batch if isinstance(item, Draft)])
        self.copied.added += len(new)
        if writer and new:
            self._append(writer, new)
        for item in batch:
            if isinstance(item, Link):
                self._link(snapshot, item, writer)
            elif isinstance(item, FileWarning):
                self.copied.cautions.append(item.text)
            elif isinstance(item, LeftOut):
                self.copied.skipped += 1
                self.copied.left_out += [item][: MAX_NAMED - len(self.copied.left_out)]

    def _new(self, snapshot: Snapshot, drafts: Sequence[Draft]) -> list[tuple[Draft, Json]]:
        now = format_time(now_ms())
        completed = [_members(draft, now) for draft in drafts]
        hashes = [content_hash(draft.content) for draft in drafts]
        taken = queries.ids_in_use(snapshot, (draft.id for draft in drafts if draft.id is not None))
        twins = self._twins(snapshot, drafts, hashes, taken)
        new = []
        for draft, members, digest, twin in zip(drafts, completed, hashes, twins, strict=True):
            if twin:
                self.copied.duplicates += 1
                self._name(draft, ref_to(twin))
            elif self._was_forgotten(snapshot, draft, digest):
                self.copied.forgotten += 1
            elif not self._is_first(
                digest, draft.id, draft.created_at, draft.tags, draft.type, draft.category, draft.project
            ):
                self.copied.duplicates += 1
            else:
                if draft.id is not None:
                    if draft.id not in taken and _USABLE_ID.fullmatch(draft.id) and self._is_first(draft.id):
                        members["id"] = draft.id
                    else:
                        self.copied.renamed += 1
                self._name(draft, None)
                new.append((draft, members))
        return new

    def _append(self, writer: Writer, new: Sequence[tuple[Draft, Json]]) -> None:
        records = writer.append_all([members for _, members in new])
        self._added = range(self._added.start if self._added else records[0].pos, records[-1].pos + 1)
        events = []
        for (draft, _), record in zip(new, records, strict=True):
            if draft.key is not None:
                self._name(draft, ref_to(record))
            if draft.archived:
                events += [{"op": "deprecate", "target": ref_to(record).members()}] * _HALVINGS_TO_ARCHIVE
        if events:
            writer.append_all(events)

    def _name(self, draft: Draft, ref: Ref | None) -> None:
        if draft.key is not None:
            self._ends[draft.key] = ref

    def _is_first(self, *what: object) -> bool:
        self._met.execute(
            "INSERT OR IGNORE INTO met VALUES (?)", (sha256(ascii(what).encode()).digest()[:16],)
        )
        return self._met.changes() > 0

    def _was_forgotten(self, snapshot: Snapshot, draft: Draft, digest: str) -> bool:
        if not self._forgotten:
            return False
        original = (draft.source or {}).get("leafHash", "")
        if matches(HEX_HASH, original) and bytes.fromhex(original) in snapshot.erased:
            return True
        return fingerprint(digest) in self._forgotten

    def _twins(
        self, snapshot: Snapshot, drafts: Sequence[Draft], hashes: Sequence[str], taken: set[str]
    ) -> list[VerifiedRecord | None]:
        """For each draft, a memory from before this run that it repeats. The index suggests; records decide."""
        marks = [text_key(digest) for digest in hashes]
        keys = [(mark, draft.created_at, draft.project) for mark, draft in zip(marks, drafts, strict=True)]
        wanted = set(keys)
        found: defaultdict[object, list[int]] = defaultdict(list)
        for pos, id_, mark, at, project in queries.find_by_text(snapshot, set(marks), self._added):
            for key in wanted & {
                (mark, at, project),
                (mark, at, None),
                (mark, None, project),
                (mark, None, None),
            }:
                for holder in {None, id_ if id_ in taken else None}:
                    if len(found[key, holder]) < _CANDIDATES:
                        found[key, holder].append(pos)
        if not found:
            return [None] * len(drafts)

        candidates = []
        for draft, key in zip(drafts, keys, strict=True):
            # A draft whose id is unusable, or is another memory's, was given a new one if it came before.
            any_id = draft.id is None or draft.id in taken or not _USABLE_ID.fullmatch(draft.id)
            positions = found.get((key, draft.id)) or (found.get((key, None), []) if any_id else [])
            candidates.append(positions)
        checked = snapshot.verify({pos for positions in candidates for pos in positions})
        return [
            next((checked[pos] for pos in positions if _holds(checked.get(pos), digest)), None)
            for positions, digest in zip(candidates, hashes, strict=True)
        ]

    def _link(self, snapshot: Snapshot, link: Link, writer: Writer | None) -> None:
        if link.from_key == link.to_key or not {link.from_key, link.to_key} <= self._ends.keys():
            return
        try:
            relation = validation.check_label("relation", link.relation)
        except InputError as error:
            raise InputError(f"{_placed(link.where)}: {error}") from None
        start, end = self._ends[link.from_key], self._ends[link.to_key]
        if not relation or not self._is_first(link.from_key, link.to_key, relation):
            return
        if start and end and (start == end or self._is_linked(snapshot, start, end, relation)):
            return
        self.copied.relations += 1
        if writer and start and end:
            writer.append(
                {"op": "relate", "from": start.members(), "to": end.members(), "relation": relation}
            )

    def _is_linked(self, snapshot: Snapshot, start: Ref, end: Ref, relation: str) -> bool:
        pos = locate(snapshot, start)
        if pos is None or pos in self._added or (memory := snapshot.verify_one(pos)) is None:
            return False
        effect = Effect.SUPERSEDES if relation == "supersedes" else Effect.RELATED_TO
        return any(
            (e.targets[1], e.relation) == (end, relation) for _, e in find_relations(snapshot, memory, effect)
        )


def _holds(record: VerifiedRecord | None, digest: str) -> bool:
    return record is not None and record.is_memory and record.data["contentHash"] == digest


def _members(draft: Draft, now: str) -> Json:
    """All but the id, checked, since the writer checks nothing."""
    try:
        members = validation.build_draft(
            draft.content, draft.tags, None, draft.category, draft.project, draft.client
        )
        if draft.type is not None:
            members["type"] = validation.check_label("type", draft.type) or "fact"
        if draft.id is not None:
            validation.check_text("id", draft.id)
        if draft.details is not None:
            members["details"] = _details(draft.details)
    except InputError as error:
        raise InputError(f"{_placed(draft.where)}: {error}") from None
    if draft.created_at is not None:
        members["createdAt"] = draft.created_at
    if draft.source is not None:
        members["source"] = {**draft.source, "at": now}
    return members


def _details(details: Json) -> Json:
    """Checked inside a stand-in record, by the rules for every record."""
    probe = {
        "log": "memseal/" + "0" * 32,
        "index": 0,
        "op": "",
        "createdAt": format_time(0),
        "nonce": "0" * 32,
    }
    try:
        check_record(probe | {"details": details})
    except FormatError as error:
        raise InputError(f"its `details` cannot be kept, as {error}. Remove them.") from None
    return details


def _placed(where: str) -> str:
    return where[:1].upper() + where[1:]
