"""Copy records into a new log, from a log that cannot be repaired or from a branch that is given up."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ledger.errors import MemsealError
from ledger.memory.erasure import fingerprint_memory, forgotten_texts
from ledger.memory.ids import ref_to
from ledger.memory.keyed_drafts import build_copy
from ledger.memory.relations import iter_successors, relation_event
from ledger.memory.validation import TYPES, build_draft, check_label
from ledger.proof.events import Ref, merge_event, read_event
from ledger.proof.keyed import read_key
from ledger.proof.members import is_private, list_own_members, read_optional
from ledger.proof.record import ORIGIN, Json, is_count, is_salvaged, matches
from ledger.proof.times import format_time, is_time, now_ms
from ledger.proof.tree import leaf_hash
from ledger.search import queries
from ledger.store.index.schema import locate, original_of
from ledger.store.index.snapshot import Writer
from ledger.store.scan import read_slots
from ledger.store.snapshot import LogSnapshot, VerifiedRecord
from ledger.store.writer import LogWriter

_BATCH = 200


@dataclass
class RecordCopier:
    live: LogSnapshot
    writer: LogWriter
    copied: int = 0
    salvaged: int = 0
    _copies: dict[tuple[str, int], tuple[bytes | None, Ref]] = field(default_factory=dict)
    """By the original's log and index: its leaf hash, or None if it was unverified, and the copy."""
    _present: dict[tuple[str, str], Ref] = field(default_factory=dict)
    """What the user's other logs have, by `_identify`."""
    _forgotten: set[str] = field(default_factory=set)
    """The leaf hashes that those logs have forgotten."""

    def skip_copied(self, origin: str) -> None:
        """Leave out what the user's other logs have of this one. Another copy of the machine may have been first."""
        for log in self.writer.logs.values():
            first = log.start
            while log.signer.own and log.origin != origin and first < log.end:
                slots = read_slots(self.writer, log, first, log.end)
                first += len(slots)
                for pos, _, leaf, raw in slots:
                    if leaf and raw and (record := self.writer.parse(log, pos, leaf, raw)):
                        self._note_present(record)

    def _note_present(self, record: VerifiedRecord) -> None:
        self._present[_identify(record)] = ref_to(record)
        if record.data["op"] == "forget" and (event := read_event(record.data)):
            self._forgotten.add(event.targets[0].leaf.hex())

    def is_new(self, record: VerifiedRecord) -> bool:
        """Return whether a memory or a `forget` would be lost unless it is copied."""
        if record.is_memory:
            original = original_of(record)
            leaves = [record.leaf, original.leaf] if original else [record.leaf]
            is_forgotten = any(leaf in self.writer.erased or leaf.hex() in self._forgotten for leaf in leaves)
            return not is_forgotten and _identify(record) not in self._present
        event = read_event(record.data)
        if not event or event.op != "forget":
            return False
        leaf = event.targets[0].leaf
        return leaf not in self.writer.erased and leaf.hex() not in self._forgotten

    def copy_verified(self, records: Iterable[VerifiedRecord]) -> None:
        """Copy the memories, and replay the events onto the copies. The caller then applies the `forget`s."""
        for record in records:
            if present := self._present.get(_identify(record)):
                self._copies[record.data["log"], record.data["index"]] = record.leaf, present
            elif record.is_memory:
                if self.is_new(record):
                    self._copy_memory(record)
            else:
                self._copy_event(record.data, record.leaf)

    def copy(self, first: int, last: int, *, include_unverified: bool) -> None:
        """Copy the memories at these positions of the live store, and replay the events there onto the copies."""
        erased = {(erasure.log, erasure.position) for erasure in self.live.erased.values()}
        forgotten = forgotten_texts(self.live)
        for raw, data, record in self._read_rows(first, last):
            if record:
                self.copy_verified([record])
            elif include_unverified and leaf_hash(raw) not in self.live.erased:
                with suppress(MemsealError, TypeError, KeyError, ValueError):  # skip what is unreadable
                    if data["op"] != "remember":
                        self._copy_event(data, None)
                    elif (data.get("log"), data.get("index")) not in erased and (
                        fingerprint_memory(data) not in forgotten
                    ):
                        self._copy_unverified(data, leaf_hash(raw))

    def _read_rows(self, first: int, last: int) -> Iterator[tuple[bytes, Json, VerifiedRecord | None]]:
        while rows := self.live.unverified.records(first, last, _BATCH):
            verified = self.live.verify(pos for pos, _ in rows)
            for pos, raw in rows:
                try:
                    data = json.loads(raw.decode(errors="replace"), strict=False)
                except (ValueError, RecursionError):
                    continue
                yield raw, data, verified.get(pos)
            first = rows[-1][0] + 1

    def _copy_memory(self, memory: VerifiedRecord) -> None:
        draft = {
            name: memory.data[name] for name in ("op", "checkout", *list_own_members()) if name in memory.data
        }
        # Keep an earlier source: it may say that the text is unverified, or who else may erase it.
        source = draft.get("source") or {"kind": "recover", "at": format_time(now_ms())}
        if not original_of(memory):
            source = source | ref_to(memory).members()
        copy = self.writer.append(draft | {"source": source})
        self._note_present(copy)
        self._copies[memory.data["log"], memory.data["index"]] = memory.leaf, ref_to(copy)
        self.copied += 1

    def _copy_unverified(self, data: Json, leaf: bytes) -> None:
        kind = data["type"] if data.get("type") in TYPES else None
        if read_key(data):
            draft = build_copy(data)
        else:
            draft = build_draft(data["content"], {"type": kind, "private": is_private(data) or None})
        with suppress(MemsealError, TypeError):  # a damaged label must not lose the text
            labels = {name: data.get(name) for name in ("tags", "category", "project")}
            if "key" not in draft:
                draft = build_draft(data["content"], labels | read_optional(data) | {"type": draft["type"]})
            draft |= {"id": data["id"]} if check_label("id", data.get("id")) else {}
        draft |= {"createdAt": data["createdAt"]} if is_time(data.get("createdAt")) else {}
        source: Json = {"kind": "salvage", "at": format_time(now_ms())}
        if matches(ORIGIN, data.get("log")) and is_count(data.get("index")):
            source |= Ref(data["log"], data["index"], leaf).members()  # so that a forget reaches the original
        copy = self.writer.append(draft | {"source": source})
        self.salvaged += 1
        self._copies[data["log"], data["index"]] = None, ref_to(copy)

    def _copy_event(self, data: Json, verified: bytes | None) -> None:
        """Append the event again, aimed at the copies. `verified` is its leaf hash, if that is proven.

        An unverified event may affect only unverified memories.
        """
        event = read_event(data)
        if event and event.op == "merge" and verified:
            merged = self.writer.append(merge_event(event.projects[:-1], event.projects[-1]))
            self._copies[data["log"], data["index"]] = verified, ref_to(merged)  # for an `undo` of it
        if event and event.op == "forget" and verified:
            # It keeps its target, since erasing an original erases its copies.
            self.writer.append({"op": "forget", "target": event.targets[0].members()})
        # An unverified pin would put a text that nobody signed at the top of every briefing.
        ops = ["access", "reinforce", "deprecate", "relate"]
        if verified:
            ops += ["pin", "unpin", "clear", "undo"]
        if not event or event.op not in ops:
            return
        if event.op == "undo" and event.targets[0][:2] not in self._copies:
            return
        targets = []
        for ref in event.targets:
            leaf, copy = self._copies.get((ref.log, ref.position), (b"", ref))
            if not verified and leaf is not None:
                return
            targets.append((copy if leaf in (None, ref.leaf) else ref).members())
        if event.op == "access":
            counted = [target | {"count": count} for target, count in zip(targets, event.counts, strict=True)]
            members: Json = {"targets": counted}
            if event.is_briefing:
                members["tool"] = "briefing"
        elif event.op == "relate":
            relation = check_label("relation", event.relation) or "related"
            members = {"from": targets[0], "to": targets[1], "relation": relation}
            members |= {"carries": event.carried._asdict()} if event.carried else {}
        else:
            members = {"target": targets[0]} | ({"intent": event.intent} if event.intent else {})
            if verified and event.by_person:
                members["via"] = "person"
        self.writer.append({"op": event.op, "createdAt": data["createdAt"], **members})


def _identify(record: VerifiedRecord) -> tuple[str, str]:
    """Return what a record and its copy have in common."""
    if record.is_memory:
        return record.data["id"], record.data["contentHash"]
    event = read_event(record.data)
    if event and event.op == "forget":
        return "forget", event.targets[0].leaf.hex()
    return record.data["op"], record.data["createdAt"]


def replace_salvaged(writer: Writer, returned: range) -> None:
    """Make the signed records that have returned at these positions supersede their unverified copies."""
    own = writer.own
    if own is None or any(problem.stops != "nothing" for problem in writer.problems):
        return
    positions = queries.copies_in(writer, own.span)
    for at in range(0, len(positions), _BATCH):
        copies = {
            pos: copy
            for copy in writer.verify(positions[at : at + _BATCH]).values()
            if copy.is_memory and is_salvaged(copy.data) and (original := original_of(copy))
            if (pos := locate(writer, original)) is not None and pos in returned
        }
        events = []
        for pos, signed in sorted(writer.verify(copies).items()):
            copy = copies[pos]
            if signed.is_memory and any(signed.data[name] == copy.data[name] for name in ("id", "content")):
                # Whatever has superseded the copy meanwhile supersedes the signed record too.
                newer = next(iter_successors(writer, copy), None)
                ends = (newer, signed) if newer and newer.pos != pos else (signed, copy)
                events.append(relation_event(*ends, "supersedes"))
        if events:
            writer.append_all(events)
