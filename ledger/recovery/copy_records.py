"""Copies into a new log the records of one that cannot be kept, or of the part of one that a clone disputes."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ledger.errors import MemsealError
from ledger.format.events import Ref, read_event
from ledger.format.record import MEMORY_MEMBERS, ORIGIN, Json, content_hash, is_count, is_salvaged, matches
from ledger.format.times import format_time, is_time, now_ms
from ledger.index import queries
from ledger.index.schema import locate, original_of
from ledger.keydir.state import fingerprint
from ledger.memory.forget import forgotten_texts
from ledger.memory.ids import ref_to
from ledger.memory.relations import iter_successors, relation_event
from ledger.memory.validation import TYPES, build_draft, check_label
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.writer import Writer
from ledger.tlog.tree import leaf_hash

_BATCH = 200


@dataclass
class RecordCopier:
    live: Snapshot
    writer: Writer
    copied: int = 0
    salvaged: int = 0
    _copies: dict[tuple[str, int], tuple[bytes | None, Ref]] = field(default_factory=dict)
    """By the original's place: its leaf hash, or None if it was unverified, and the copy."""

    def copy(self, first: int, last: int, *, unverified_too: bool) -> None:
        """The memories at these positions of the live store, and then what the events there did to them."""
        erased = {(erasure.log, erasure.position) for erasure in self.live.erased.values()}
        forgotten = forgotten_texts(self.live)
        for raw, data, record in self._rows(first, last):
            if record and record.is_memory:
                self._copy_checked(record)
            elif record:
                self._repeat(record.data, checked=True)
            elif unverified_too and leaf_hash(raw) not in self.live.erased:
                with suppress(
                    MemsealError, TypeError, KeyError, ValueError
                ):  # what is not readable stays behind
                    if data["op"] != "remember":
                        self._repeat(data, checked=False)
                    elif (data.get("log"), data.get("index")) not in erased and (
                        fingerprint(content_hash(data["content"])) not in forgotten
                    ):
                        self._copy_unverified(data, leaf_hash(raw))

    def _rows(self, first: int, last: int) -> Iterator[tuple[bytes, Json, VerifiedRecord | None]]:
        while rows := self.live.raw_records(first, last, _BATCH):
            checked = self.live.verify(pos for pos, _ in rows)
            for pos, raw in rows:
                try:
                    data = json.loads(raw.decode(errors="replace"), strict=False)
                except (ValueError, RecursionError):
                    continue
                yield raw, data, checked.get(pos)
            first = rows[-1][0] + 1

    def _copy_checked(self, memory: VerifiedRecord) -> None:
        draft = {name: memory.data[name] for name in ("op", *MEMORY_MEMBERS) if name in memory.data}
        # An earlier source stands: it may say that the text is unverified, or who else may erase it.
        draft.setdefault(
            "source", {"kind": "recover", "at": format_time(now_ms()), **ref_to(memory).members()}
        )
        self._copies[memory.data["log"], memory.data["index"]] = (
            memory.leaf,
            ref_to(self.writer.append(draft)),
        )
        self.copied += 1

    def _copy_unverified(self, data: Json, leaf: bytes) -> None:
        draft = build_draft(data["content"], type=data["type"] if data.get("type") in TYPES else None)
        with suppress(MemsealError, TypeError):  # a damaged label must not cost the text
            draft = build_draft(
                data["content"], data.get("tags"), draft["type"], data.get("category"), data.get("project")
            )
            draft |= {"id": data["id"]} if check_label("id", data.get("id")) else {}
        draft |= {"createdAt": data["createdAt"]} if is_time(data.get("createdAt")) else {}
        source: Json = {"kind": "salvage", "at": format_time(now_ms())}
        if matches(ORIGIN, data.get("log")) and is_count(data.get("index")):
            source |= Ref(data["log"], data["index"], leaf).members()  # so that a forget reaches the original
        copy = self.writer.append(draft | {"source": source})
        self.salvaged += 1
        self._copies[data["log"], data["index"]] = None, ref_to(copy)

    def _repeat(self, data: Json, *, checked: bool) -> None:
        """An event that does not check may touch only memories that are marked as unverified themselves."""
        event = read_event(data)
        if not event or event.op not in ("access", "reinforce", "deprecate", "relate"):
            return
        targets = []
        for ref in event.targets:
            leaf, copy = self._copies.get((ref.log, ref.position), (b"", ref))
            if not checked and leaf is not None:
                return
            targets.append((copy if leaf in (None, ref.leaf) else ref).members())
        if event.op == "access":
            members: Json = {
                "targets": [t | {"count": count} for t, count in zip(targets, event.counts, strict=True)]
            }
        elif event.op == "relate":
            members = {
                "from": targets[0],
                "to": targets[1],
                "relation": check_label("relation", event.relation) or "related",
            }
        else:
            members = {"target": targets[0]}
        self.writer.append({"op": event.op, "createdAt": data["createdAt"], **members})


def replace_salvaged(writer: Writer, returned: range) -> None:
    """Where the signed records at these positions are back, they supersede the unverified copies made of them."""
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
        for pos, true in sorted(writer.verify(copies).items()):
            if true.is_memory and any(
                true.data[name] == copies[pos].data[name] for name in ("id", "content")
            ):
                # Whatever has replaced the copy meanwhile replaces the true record too.
                newer = next(iter_successors(writer, copies[pos]), None)
                ends = (newer, true) if newer and newer.pos != pos else (true, copies[pos])
                events.append(relation_event(*ends, "supersedes"))
        if events:
            writer.append_all(events)
