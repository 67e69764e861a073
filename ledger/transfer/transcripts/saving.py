"""Save the turns that are new. One is known by its id on all of a person's machines, even after it was forgotten."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from ledger.memory.author import Author
from ledger.memory.erasure import forgotten_texts
from ledger.memory.ids import ref_to
from ledger.memory.store import Store
from ledger.proof.members import read_via
from ledger.proof.record import Json, content_hash
from ledger.search import queries
from ledger.store.index.schema import text_key
from ledger.store.index.snapshot import Snapshot
from ledger.store.index.staging import find_ids
from ledger.store.state import fingerprint
from ledger.system.git import Workplace
from ledger.system.progress import batched
from ledger.transfer.readers.drafts import Labels, Skipped
from ledger.transfer.results import MAX_PREVIEWED, IngestResult
from ledger.transfer.transcripts import places
from ledger.transfer.transcripts.memories import build_memory, hash_brief_forms, to_id
from ledger.transfer.transcripts.off import OffTurns
from ledger.transfer.transcripts.turns import Found, Place, Turn

_OFF, _EMPTY = "Turns in a project that is off", "Trivial or private turns"


def save_all(store: Store, found: Iterable[Found], saver: "TurnSaver") -> IngestResult:
    for batch in batched(found, _measure):
        with store.index.read() as snapshot:
            saver.add(snapshot, batch)
    return saver.result


def _measure(item: Found) -> int:
    if not isinstance(item, Turn):
        return 0
    outputs = (failure.output for failure in item.failures)
    return sum(map(len, [item.asked, *item.answers, *outputs, *(call.command for call in item.calls)]))


class TurnSaver:
    """Passes each new turn's records to `write`. Without that, it only counts them, and keeps previews."""

    def __init__(
        self,
        author: Author,
        write: Callable[[Json], object] | None,
        labels: Labels | None = None,
        locate: Callable[[Place], Workplace] = places.locate,
    ) -> None:
        self.result = IngestResult()
        # Nobody chose these words for storing, and the transcript still has them, so a guess is taken out too.
        self._author = author._replace(secrets="redact")
        self._write, self._labels, self._locate = write, labels or Labels(), cache(locate)
        self._seen: set[object] = set()
        """The ids that this run has met, and its texts, each with its time and with its session."""
        self._is_off: dict[str, bool] = {}
        """For each session, whether its latest turn was off."""

    def add(self, snapshot: Snapshot, batch: Sequence[Found]) -> None:
        turns = [item for item in batch if isinstance(item, Turn)]
        ids = [to_id(turn, is_finished=state) for turn in turns for state in (True, False)]
        stored, texts = find_ids(snapshot, ids), forgotten_texts(snapshot)
        forgotten = {id for _, _, id in queries.list_forgets(snapshot, None)}
        off = OffTurns(snapshot)
        for item in batch:
            if not isinstance(item, Turn):
                self.result.note(item)
                continue
            whole, part = to_id(item), to_id(item, is_finished=False)
            own = whole if item.is_finished else part
            if self._check_off(off, item):
                self.result.note(Skipped(_OFF, _name(item)))
            elif whole in forgotten or part in forgotten:
                self._add_forgotten(item)
            elif any(id in stored or id in self._seen for id in (whole, own)):
                self.result.duplicates += 1
            elif self._add_new(snapshot, item, texts):
                self._seen.add(own)
                if own == whole and part in stored:
                    self._replace(snapshot, whole, stored[part][0])

    def _check_off(self, off: OffTurns, turn: Turn) -> bool:
        """Return whether a turn is off, and note that for its session's next one."""
        follows_off = self._is_off.get(turn.session, False)
        is_off = off.covers(turn, self._locate(turn.place), self._place(turn), follows_off=follows_off)
        self._is_off[turn.session] = is_off
        return is_off

    def _add_forgotten(self, turn: Turn) -> None:
        self.result.forgotten += 1
        self._seen.add(hash((turn.asked, turn.at)))  # a fork's copy may have another id

    def _add_new(self, snapshot: Snapshot, turn: Turn, forgotten: frozenset[str]) -> bool:
        result, kinds = self.result, set[str]()
        if hash((turn.asked, turn.at)) in self._seen:
            result.forgotten += 1
            return False
        draft = build_memory(turn, self._place(turn), forgotten, kinds)
        if draft is None:
            result.note(Skipped(_EMPTY, _name(turn)))
            return False
        draft |= {"tags": list(self._labels.tags), "type": self._labels.type or draft["type"]}
        memory, more_kinds = self._author._replace(session=draft["session"]).complete(draft)
        digest = content_hash(memory["content"])
        kinds.update(more_kinds)
        brief = hash_brief_forms(turn, has_secrets=bool(kinds))
        if not forgotten.isdisjoint(map(fingerprint, [digest, *brief])):
            result.forgotten += 1
            return False
        if self._is_repeat(snapshot, memory, digest):
            result.duplicates += 1
            return False
        result.added += 1
        if kinds:
            result.redacted.add(_name(turn), kinds)
        if "project" in memory:
            result.projects.add(memory["project"])
        if self._write:
            self._write(memory)
            if (captured := _find_captured(snapshot, brief, memory["session"])) is not None:
                self._replace(snapshot, memory["id"], captured)
        elif len(result.previews) < MAX_PREVIEWED:
            shown = {
                name: value for name, value in memory.items() if name not in ("op", "source", "checkout")
            }
            result.previews.append({"where": _name(turn), **shown})
        return True

    def _place(self, turn: Turn) -> Workplace:
        return self._locate(turn.place) if self._labels.project is None else Workplace(self._labels.project)

    def _is_repeat(self, snapshot: Snapshot, memory: Json, digest: str) -> bool:
        """Return whether it is there under another id, as after a fork, or a capture that saw no transcript."""
        marks = _list_marks(memory, digest)
        same = snapshot.verify(pos for pos, *_ in queries.find_by_text(snapshot, [text_key(digest)]))
        stored = (mark for each in same.values() for mark in _list_marks(each.data, each.data["contentHash"]))
        is_repeat = not (marks.isdisjoint(self._seen) and marks.isdisjoint(stored))
        self._seen |= marks
        return is_repeat

    def _replace(self, snapshot: Snapshot, id: str, pos: int) -> None:
        if self._write and (shorter := snapshot.verify_one(pos)):
            self._write(
                {"op": "relate", "from": id, "to": ref_to(shorter).members(), "relation": "supersedes"}
            )


def _find_captured(snapshot: Snapshot, digests: set[str], session: str) -> int | None:
    """Return the position of a turn that release 2 captured in this session, with one of these hashes."""
    same = snapshot.verify(pos for pos, *_ in queries.find_by_text(snapshot, map(text_key, digests)))
    for pos, each in same.items():
        is_brief = read_via(each.data) == "capture" and "pastTurn" not in each.data
        if is_brief and each.data.get("session") == session:
            return pos
    return None


def _list_marks(memory: Json, digest: str) -> set[object]:
    return {hash((digest, memory[name])) for name in ("createdAt", "session") if memory.get(name)}


def _name(turn: Turn) -> str:
    return f"the turn of {turn.at}" if turn.at else "a turn with no date"
