"""Find the stored memories of which a draft may be a duplicate."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from ledger.memory.screening import find_secrets
from ledger.proof.members import read_folder
from ledger.search import queries
from ledger.store.index.schema import label_key, text_key
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.transfer.readers.drafts import Draft
from ledger.transfer.update import has_place

_CANDIDATES = 64
_EVERYWHERE = 0
_USABLE_ID = re.compile(r"[\w.:-]{1,256}")  # anything else could be read as `ID@LOG` or `#INDEX`


def is_usable_id(id: str) -> bool:
    """Events name a memory by its id and cannot be erased, so no policy keeps an id that may be a secret."""
    return bool(_USABLE_ID.fullmatch(id)) and not find_secrets(id)


def find_same_texts(
    snapshot: Snapshot, drafts: Sequence[Draft], digests: Sequence[set[str]], taken: set[str]
) -> list[list[VerifiedRecord]]:
    """Return the memories with one of each draft's digests, and its time, id and project where it has them."""
    # The index has only prefixes of hashes, so the record decides.
    rows: defaultdict[int, _Rows] = defaultdict(_Rows)
    for pos, id, key, time, project in queries.find_by_text(snapshot, map(text_key, set().union(*digests))):
        rows[key].add(pos, id if id in taken else None, time, project)
    if not rows:
        return [[] for _ in drafts]
    candidates = [
        sorted({pos for digest in own for pos in rows[text_key(digest)].find(draft, taken)})
        for draft, own in zip(drafts, digests, strict=True)
    ]
    verified = snapshot.verify({pos for positions in candidates for pos in positions})
    found = []
    for draft, own, positions in zip(drafts, digests, candidates, strict=True):
        memories = (verified[pos] for pos in positions if pos in verified and verified[pos].is_memory)
        found.append([m for m in memories if m.data["contentHash"] in own and _has_project(m, draft)])
    return found


class _Rows:
    """The positions of the memories with one text, by id, time and project. None stands for any."""

    def __init__(self) -> None:
        self._positions: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)

    def add(self, pos: int, id: str | None, time: str, project: int | None) -> None:
        for key in product({id, None}, (time, None), (project or _EVERYWHERE, None)):
            if len(self._positions[key]) < _CANDIDATES:
                self._positions[key].append(pos)

    def find(self, draft: Draft, taken: set[str]) -> list[int]:
        projects = [None if draft.project is None else label_key(draft.project) or _EVERYWHERE]
        if draft.is_placed:  # an earlier import may have given it any other
            projects.append(None)
        found = self._find(draft.id, draft.created_at, projects)
        # A draft whose id is unusable, or is another memory's, got a new one if it was imported before.
        if not found and draft.id is not None and (draft.id in taken or not is_usable_id(draft.id)):
            return self._find(None, draft.created_at, projects)
        return found

    def _find(self, id: str | None, time: str | None, projects: Sequence[int | None]) -> list[int]:
        return [pos for project in projects for pos in self._positions.get((id, time, project), ())]


def _has_project(memory: VerifiedRecord, draft: Draft) -> bool:
    """Return whether a memory with a draft's text stands for it, as far as their projects go."""
    file = memory.data.get("source", {}).get("file")
    if (draft.project is None and draft.folder is None) or has_place(memory, draft):
        return True
    if not draft.is_placed:
        return False
    # Another file's copy for everywhere applies here too, but only until that file is updated.
    is_everywhere = not (memory.data.get("project") or read_folder(memory.data))
    return file == draft.file or (is_everywhere and file is None)
