"""Find the memories that an earlier import took from a file and that are no longer in it, and retire them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from pyroaring import BitMap64

from ledger.memory.following import read_text
from ledger.memory.ids import ref_to, short_id
from ledger.memory.rating import status_event
from ledger.memory.screening import redact
from ledger.proof.members import is_inner_path, read_folder, read_note_place, read_subfolder, read_when
from ledger.proof.record import Json, content_hash
from ledger.search import queries
from ledger.store.index.fitness import Effect
from ledger.store.index.projects import full_name, project_of
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import log_of
from ledger.system.git import Project
from ledger.system.note_files import path_key
from ledger.system.progress import batched
from ledger.transfer.readers.drafts import Draft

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
    misplaced: int = 0
    """Notes that are here, but not under the project of their place."""


class Update:
    """Follows one import of a file or a folder. Unless it `applies`, it only names what is outdated."""

    def __init__(self, path: Path, project: str | None, applies: bool) -> None:
        self.applies, self.changes = applies, Changes()
        self._key, self._project = path_key(path), project
        self._files, self._unread = {self._key}, set[str]()
        self._folders = {path_key(folder) for folder in path.absolute().parents}
        self._kept = BitMap64()
        self._successors: list[_Successor] = []
        self._replacements: dict[int, str] = {}
        """For each stale memory, the id of the new one with its text."""
        self._older: defaultdict[str, dict[str, list[VerifiedRecord]]] = defaultdict(dict)
        self._searched: set[str] = set()
        self._read_text = cache(read_text)

    def find_labels(self, snapshot: Snapshot) -> tuple[str | None, str | None]:
        """Return the type, and the project that a person chose, if the notes' earlier memories all agree on them."""
        earlier = islice(self._find_earlier(snapshot, BitMap64()), _MAX_PAIRED)
        found = [memory for memory, _ in earlier if memory.data["source"]["kind"] != "relabel"]
        types = {memory.data["type"] for memory in found}
        projects = {_read_chosen_project(memory) for memory in found}
        return types.pop() if len(types) == 1 else None, projects.pop() if len(projects) == 1 else None

    def add_note(self, path: Path) -> None:
        self._files.add(path_key(path))

    def add_keys(self, source: Json) -> None:
        """Take the memories with this `source` for those of a note that is being imported."""
        if source:
            self._files.add(source["file"])
            self._folders.add(str(source.get("folder", source["file"])))

    def spare(self, file: str) -> None:
        """Leave a file's memories alone, since it could not be read whole."""
        self._unread.add(file or self._key)

    def is_stale(self, snapshot: Snapshot, draft: Draft, members: Json, memory: VerifiedRecord) -> bool:
        """Return whether a memory with a draft's text is to be replaced: its labels differ, or it has a secret."""
        data = memory.data
        if self._has_moved(draft, memory):
            return _may_replace(snapshot, memory)
        if not self.applies or not _is_as_imported(memory, draft.file):
            return False
        names = ["when", "private"]
        if draft.type:
            names.append("type")
        if "cues" in members:
            names.append("cues")
        if not (draft.has_span and "expires" in data):
            names.append("expires")
        if draft.category:
            names.append("category")
        is_relabelled = any(data.get(name) != members.get(name) for name in names)
        has_tags = set(members["tags"]) <= set(data["tags"])
        has_text = data["contentHash"] == content_hash(draft.content)
        is_placed = not is_misplaced(draft, memory) and not is_unfollowed(draft, memory)
        if has_text and has_tags and not is_relabelled and is_placed:
            return False
        return _may_replace(snapshot, memory)

    def _has_moved(self, draft: Draft, memory: VerifiedRecord) -> bool:
        """Return whether a text has left the memory's file for the draft's. That memory would never come unasked."""
        place, root = read_note_place(memory.data), getattr(draft.project, "root", "")
        if (
            not (place and root and is_inner_path(place.path))
            or memory.data["source"].get("file") == draft.file
        ):
            return False
        text, own = self._read_text(Path(root, place.path)), memory.data["content"][place.start :]
        return text is None or text.keep_present(own) != own

    def keep(
        self,
        snapshot: Snapshot,
        draft: Draft,
        memory: VerifiedRecord,
        same: Sequence[VerifiedRecord],
        write: Callable[[Json], None],
    ) -> None:
        """Note that a stored memory is in the file. If an update had retired it, it comes back."""
        is_back = self.applies and not draft.archived and memory.pos not in self._kept
        is_back = is_back and _was_retired(snapshot, memory)
        self._keep(snapshot, draft, memory)
        # A file may have one text twice, under other labels.
        self._kept.update([each.pos for each in same if self._is_twin(draft, each)])
        if is_back:
            self.changes.restored += 1
            write(status_event("restore", memory))
        if len(self._successors) < _MAX_PAIRED:
            ref, pos = ref_to(memory).members(), None if is_back else memory.pos
            self._successors.append(_Successor(draft, memory.data["id"], ref, pos))

    def _keep(self, snapshot: Snapshot, draft: Draft, memory: VerifiedRecord) -> None:
        if memory.pos not in self._kept and is_misplaced(draft, memory) and _is_current(snapshot, memory):
            self.changes.misplaced += 1
        self._kept.add(memory.pos)

    def _is_twin(self, draft: Draft, memory: VerifiedRecord) -> bool:
        if is_misplaced(draft, memory) or memory.data["content"] != draft.content:
            return False
        return set(draft.tags) <= set(memory.data["tags"]) and draft.when == tuple(read_when(memory.data))

    def keep_pieces(self, snapshot: Snapshot, draft: Draft, is_forgotten: bool) -> bool:
        """Return whether the memories that release 2 split a note into stand for a draft, and if so keep them.

        They do if they have all of its lines. An update replaces them, unless that would undo a person's choice.
        """
        is_note = draft.source is not None and "scope" in draft.source
        if not (is_note and draft.file and (older := self._find_older(snapshot, draft.file))):
            return False
        found = [
            [memory for memory in older.get(line, ()) if _may_be_piece(memory, draft)]
            for line in map(_to_words, (draft.bare or draft.content).split("\n"))
            if line
        ]
        pieces = {memory.pos: memory for memories in found for memory in memories}.values()
        words = {word for memory in pieces for word in _to_words(memory.data["content"]).split()}
        has_all = all(found) and words.issuperset(_to_words(draft.content).split())
        may_replace = self.applies and all(_may_replace(snapshot, memory) for memory in pieces)
        if not is_forgotten and (not pieces or not has_all or may_replace):
            return False
        for memory in pieces:
            self._keep(snapshot, draft, memory)
        return True

    def _find_older(self, snapshot: Snapshot, file: str) -> dict[str, list[VerifiedRecord]]:
        """Return the memories that release 2 took from a note, under the words of each of their lines."""
        for key in {file, self._key, *self._folders} - self._searched:
            self._searched.add(key)
            for positions in batched(queries.find_imported(snapshot, [key])):
                for memory in snapshot.verify(positions).values():
                    source = memory.data["source"]
                    if source["kind"] == "markdown" and "scope" not in source:
                        for line in _list_lines(memory.data["content"]):
                            self._older[source.get("file")].setdefault(line, []).append(memory)
        return self._older[file]

    def add(self, draft: Draft, id: str, stale: VerifiedRecord | None) -> None:
        """Note a new memory, and the stale one that it replaces."""
        if stale:
            self._replacements[stale.pos] = id
        if len(self._successors) < _MAX_PAIRED:
            self._successors.append(_Successor(draft, id, id, None))

    def finish(self, snapshot: Snapshot, write: Callable[[Json], None]) -> Changes:
        changes = self.changes
        for memory, is_pinned in self._find_earlier(snapshot, self._kept):
            changes.count += 1
            text = " ".join(redact(memory.data["content"], set()).split())
            preview = text if len(text) <= 100 else text[:100] + "…"
            entry = Outdated(id=short_id(snapshot, memory), preview=preview)
            if len(changes.outdated) < MAX_LISTED:
                changes.outdated.append(entry)
            if not self.applies:
                continue
            if successor := self._find_successor(memory):
                changes.superseded += 1
                entry["supersededBy"], newer = successor
                older = ref_to(memory).members()
                write({"op": "relate", "from": newer, "to": older, "relation": "supersedes"})
                if is_pinned:
                    write({"op": "pin", "target": newer})
            else:
                changes.archived += 1
                write(status_event("archive", memory))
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

    def _find_successor(self, memory: VerifiedRecord) -> tuple[str, Json | str] | None:
        """Return the id and the reference of the file's later memory with its text, its id or most of its words."""
        if id := self._replacements.get(memory.pos):
            return id, id
        if self.changes.count > _MAX_PAIRED:
            return None
        old, file = _find_words(memory.data["content"]), memory.data["source"].get("file")
        best, best_score = None, (0.5, 1.0)
        for each, (own, context) in zip(self._successors, self._successors_words, strict=True):
            is_later = each.pos is None or each.pos > memory.pos
            if not is_later or each.draft.archived or each.draft.file != file:
                continue
            if each.draft.id == memory.data["id"]:
                return each.id, each.ref
            shared = len(old & own)
            score = shared / (len(old - context) or 1), shared / (len(own) + 1)
            if score > best_score:
                best, best_score = (each.id, each.ref), score
        return best

    @cached_property
    def _successors_words(self) -> list[tuple[set[str], set[str]]]:
        return [_split_words(each.draft) for each in self._successors]


def has_place(memory: VerifiedRecord, draft: Draft) -> bool:
    """Return whether a memory has a draft's project or folder, or both are for everywhere."""
    project = project_of(memory.data)
    if not project or not draft.project:
        return not project and not draft.project and read_folder(memory.data) == draft.folder
    if (draft.folder or read_note_place(memory.data)) and read_subfolder(memory.data) != draft.folder:
        return False
    # Two repositories with no remote may have one name. Their checkouts tell them apart, where both are known.
    if project.checkout and isinstance(draft.project, Project) and draft.project.checkout:
        return full_name(project) == full_name(draft.project)
    return project == draft.project


def is_misplaced(draft: Draft, memory: VerifiedRecord) -> bool:
    """Return whether a memory of a draft's note lacks the project of the note's place, though nobody chose so."""
    if not draft.is_placed or not _is_as_imported(memory, draft.file):
        return False
    return not has_place(memory, draft) and _read_chosen_project(memory) is None


def is_unfollowed(draft: Draft, memory: VerifiedRecord) -> bool:
    """Return whether a memory of a draft's note does not say where it stands there, as one of release 2 does not."""
    is_followable = draft.is_placed and draft.source is not None and "path" in draft.source
    return is_followable and _is_as_imported(memory, draft.file) and not read_note_place(memory.data)


def _is_as_imported(memory: VerifiedRecord, file: str | None) -> bool:
    """Return whether a memory is from this file, and nobody has changed its labels since."""
    source = memory.data.get("source", {})
    return file is not None and source.get("file") == file and source["kind"] != "relabel"


def _read_chosen_project(memory: VerifiedRecord) -> str | None:
    """Return the project that was named for a note's memory, or "" if it was meant for everywhere.

    Release 2 wrote no `scope`, and gave a project only when one was named.
    """
    scope, project = memory.data["source"].get("scope"), project_of(memory.data)
    if scope == "found":
        return None
    return (project or "") if scope == "given" else project


def find_folder(snapshot: Snapshot, path: Path) -> Path | None:
    """Return the imported folder that a note is in, so that the note alone gives the same memories."""
    for folder in Path(os.path.abspath(path)).parents:
        if any(True for _ in queries.find_imported(snapshot, [path_key(folder)])):
            return folder
    return None


def _may_be_piece(memory: VerifiedRecord, draft: Draft) -> bool:
    """Return whether a memory of a draft's note is under the same headings, and for the same project."""
    return set(draft.tags) <= set(memory.data["tags"]) and (draft.is_placed or has_place(memory, draft))


def _may_replace(snapshot: Snapshot, memory: VerifiedRecord) -> bool:
    """A replacement would bring back what a person or an agent took out of recall."""
    return _is_current(snapshot, memory) or _was_retired(snapshot, memory)


def _is_current(snapshot: Snapshot, memory: VerifiedRecord) -> bool:
    state = queries.read_states(snapshot, [memory.pos])[memory.pos]
    return not state.archived and state.superseded_by is None


def _was_retired(snapshot: Snapshot, memory: VerifiedRecord) -> bool:
    """Return whether an import took the memory out of recall. What a person or an agent decided stands."""
    if _is_current(snapshot, memory):
        return False
    effects = (Effect.SUPERSEDED, Effect.ARCHIVE_ONE, Effect.RESTORE)
    found = [pos for effect in effects for pos in queries.events_affecting(snapshot, memory.pos, effect)]
    events = [event.data for event in snapshot.verify(found).values()]
    last: Json = max(events, key=lambda event: event["clock"], default={})
    return "source" in last and last["op"] != "reinforce"


def _split_words(draft: Draft) -> tuple[set[str], set[str]]:
    """Return a draft's own words, and those that only its headings have."""
    own = _find_words(draft.bare or draft.content)
    return own, _find_words(draft.content) - own


def _find_words(text: str) -> set[str]:
    return set(_to_words(text).split())


def _list_lines(content: str) -> set[str]:
    """Return the words of each line. The first may start with headings, which end at one of its colons."""
    first, *rest = content.split("\n")
    endings = [first[colon.end() :] for colon in islice(re.finditer(r"[:.!?] ", first), 10)]
    return set(map(_to_words, [first, *endings, *rest])) - {""}


def _to_words(text: str) -> str:
    """Return a text's words, without a step's number."""
    return " ".join(re.findall(r"\w+", re.sub(r"^\s*+\d++[.)]", "", text.casefold())))
