"""Find the memories that an earlier import took from a file and that are no longer in it, and retire them."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from pyroaring import BitMap64

from ledger.format.provenance import read_when
from ledger.format.record import Json
from ledger.importers.readers.drafts import Draft, path_key
from ledger.index import queries
from ledger.index.fitness import Effect
from ledger.memory.ids import ref_to, short_id
from ledger.memory.write import status_events
from ledger.screening import redact
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.tree import log_of
from ledger.system.batches import batched

MAX_LISTED = 100

_MAX_PAIRED = 2000
"""Past this many new or outdated memories, the outdated are archived with no search for a successor."""


class Outdated(TypedDict):
    id: str
    preview: str
    supersededBy: NotRequired[str]


class _Successor(NamedTuple):
    draft: Draft
    id: str
    ref: Json | str
    pos: int | None
    """None if this import adds it."""


@dataclass
class Changes:
    outdated: list[Outdated] = field(default_factory=list)
    """The first `MAX_LISTED`."""
    count: int = 0
    superseded: int = 0
    archived: int = 0
    restored: int = 0


class Update:
    """Follows one import of a file or a folder. Unless it `applies`, it only names what is outdated."""

    def __init__(self, path: Path, project: str | None, applies: bool) -> None:
        self.applies, self.changes = applies, Changes()
        self._key, self._project = path_key(path), project
        self._files, self._unread = {self._key}, set[str]()
        self._folders = {path_key(folder) for folder in path.absolute().parents}
        self._kept = BitMap64()
        self._successors: list[_Successor] = []

    def find_labels(self, snapshot: Snapshot) -> tuple[str | None, str | None]:
        """Return the type and the project that the earlier memories of the notes so far all have, if they agree."""
        found = [memory.data for memory, _ in islice(self._find_earlier(snapshot, BitMap64()), _MAX_PAIRED)]
        types, projects = ({each.get(name) for each in found} for name in ("type", "project"))
        return types.pop() if len(types) == 1 else None, projects.pop() if len(projects) == 1 else None

    def add_note(self, path: Path) -> None:
        self._files.add(path_key(path))

    def spare(self, file: str) -> None:
        """Leave a file's memories alone, since it could not be read whole."""
        self._unread.add(file or self._key)

    def is_stale(self, draft: Draft, members: Json, memory: VerifiedRecord) -> bool:
        """Return whether the file has given this memory's text other labels since."""
        if not self.applies or memory.data.get("source", {}).get("file") != (draft.source or {}).get(
            "file", ""
        ):
            return False
        data, given = (
            memory.data,
            ["when", "private", *["type"] * bool(draft.type), *["category"] * bool(draft.category)],
        )
        return any(data.get(name) != members.get(name) for name in given) or not {*members["tags"]} <= {
            *data["tags"]
        }

    def keep(
        self,
        snapshot: Snapshot,
        draft: Draft,
        memory: VerifiedRecord,
        same: list[VerifiedRecord],
        write: Callable[[Json], None],
    ) -> None:
        """Note that a stored memory is in the file. If an update had retired it, it comes back."""
        is_back = self.applies and not draft.archived and memory.pos not in self._kept
        self._kept.add(memory.pos)
        if len(same) > 1:  # a file may have one text twice, under other labels
            self._kept.update([each.pos for each in same if self._is_twin(draft, each)])
        if is_back := is_back and _was_retired(snapshot, memory):
            self.changes.restored += 1
            write(*status_events("restore", memory))
        if len(self._successors) < _MAX_PAIRED:
            ref, pos = ref_to(memory).members(), None if is_back else memory.pos
            self._successors.append(_Successor(draft, memory.data["id"], ref, pos))

    def _is_twin(self, draft: Draft, memory: VerifiedRecord) -> bool:
        return {*draft.tags} <= {*memory.data["tags"]} and draft.when == tuple(read_when(memory.data))

    def add(self, draft: Draft, id: str) -> None:
        if len(self._successors) < _MAX_PAIRED:
            self._successors.append(_Successor(draft, id, id, None))

    def finish(self, snapshot: Snapshot, write: Callable[[Json], None]) -> Changes:
        changes, words = self.changes, list[tuple[set[str], set[str]]]()
        for memory, is_pinned in self._find_earlier(snapshot, self._kept):
            changes.count += 1
            text = " ".join(redact(memory.data["content"], set()).split())
            entry = Outdated(id=short_id(snapshot, memory), preview=text[:100] + "…" * (len(text) > 100))
            changes.outdated += [entry][: MAX_LISTED - len(changes.outdated)]
            if not self.applies:
                continue
            words = words or [_split_words(each.draft) for each in self._successors]
            if changes.count <= _MAX_PAIRED and (newer := self._find_successor(memory, words)):
                changes.superseded += 1
                entry["supersededBy"] = newer.id
                write(
                    {
                        "op": "relate",
                        "from": newer.ref,
                        "to": ref_to(memory).members(),
                        "relation": "supersedes",
                    }
                )
                if is_pinned:
                    write({"op": "pin", "target": newer.ref})
            else:
                changes.archived += 1
                for event in status_events("archive", memory):
                    write(event)
        return changes

    def _find_earlier(self, snapshot: Snapshot, but: BitMap64) -> Iterator[tuple[VerifiedRecord, bool]]:
        """Yield the current memories that came from this path, and whether each is pinned."""
        found = BitMap64(queries.find_imported(snapshot, self._files | self._folders))
        for positions in batched(found - but):
            states = queries.read_states(snapshot, positions)
            active = [
                pos for pos, state in states.items() if not state.archived and state.superseded_by is None
            ]
            for pos, memory in sorted(snapshot.verify(active).items()):
                source = memory.data["source"]
                is_ours = source.get("file") in self._files or source.get("folder") == self._key
                if is_ours and source.get("file") not in self._unread and self._is_in_scope(snapshot, memory):
                    yield memory, bool(states[pos].pinned)

    def _is_in_scope(self, snapshot: Snapshot, memory: VerifiedRecord) -> bool:
        """Leave out other people's memories, and the copies that one file gave another project."""
        is_elsewhere = self._project and memory.data.get("project") not in (None, self._project)
        return not is_elsewhere and snapshot.held[log_of(memory.pos)].signer.own

    def _find_successor(
        self, memory: VerifiedRecord, words: list[tuple[set[str], set[str]]]
    ) -> _Successor | None:
        """Return the later memory of the same file that has its id, or else more than half of its words."""
        old, file = set(_to_words(memory.data["content"]).split()), memory.data["source"].get("file")
        best, best_score = None, (0.5, 1.0)
        for each, (own, context) in zip(self._successors, words, strict=True):
            is_later = each.pos is None or each.pos > memory.pos
            if is_later and not each.draft.archived and file == (each.draft.source or {}).get("file"):
                if each.draft.id == memory.data["id"]:
                    return each
                shared = len(old & own)
                score = shared / (len(old - context) or 1), shared / (len(own) + 1)
                best, best_score = (each, score) if score > best_score else (best, best_score)
        return best


def find_folder(snapshot: Snapshot, path: Path) -> Path | None:
    """Return the imported folder that a note is in, so that the note alone gives the same memories."""
    for folder in Path(os.path.abspath(path)).parents:
        if any(True for _ in queries.find_imported(snapshot, [path_key(folder)])):
            return folder
    return None


def _was_retired(snapshot: Snapshot, memory: VerifiedRecord) -> bool:
    """Return whether an import took the memory out of recall. What a person or an agent decided stands."""
    state = queries.read_states(snapshot, [memory.pos])[memory.pos]
    if not state.archived and state.superseded_by is None:
        return False
    effects = (Effect.SUPERSEDED, Effect.ARCHIVE_ONE, Effect.RESTORE)
    found = [pos for effect in effects for pos in queries.events_affecting(snapshot, memory.pos, effect)]
    events = [event.data for event in snapshot.verify(found).values()]
    last: Json = max(events, key=lambda event: event["clock"], default={})
    return "source" in last and last["op"] != "reinforce"


def _split_words(draft: Draft) -> tuple[set[str], set[str]]:
    """Return a draft's own words, and those that only its headings have."""
    own = set(_to_words(draft.bare or draft.content).split())
    return own, set(_to_words(draft.content).split()) - own


def _to_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", re.sub(r"^\s*+\d++[.)]", "", text.casefold())))
