"""The one check on every way out of the store: who is asking, and what they may see and change.

|                   | A private memory    | A suspected secret | Another project's | A teammate's              |
|-------------------|---------------------|--------------------|-------------------|---------------------------|
| `person`          | shown               | shown              | shown             | shown                     |
| `viewer`          | shown               | masked             | shown             | shown                     |
| `agent`           | only in its project | masked             | unless `confined` | only in accepted projects |
| `hook`, unasked   | only in its project | masked             | hidden            | only in accepted projects |
| `selection`       | hidden              | hidden             | unless `confined` | shown                     |

A disputed memory is hidden from a `hook` too, unless a person wrote or pinned it and only agents dispute it.
A project that is off is hidden from a `hook` or an `agent` that works elsewhere, in its `selection` too.
A replaced memory is hidden wherever its text is today, once that was made private or moved. See `moves.py`.
A `hook` does not get an imported line that has left its file.
A keyed value is hidden from a `selection`. For the others, no list or search has one: see `Filters.prefix`.
An `agent` must already have its whole id.

`restrict` puts the check on a snapshot, whose lookups and verified records then pass through it. So code that builds a
reply cannot forget it. A team gets only what `why_personal` lets through, and `guard_changes` checks an agent's write.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from ledger.errors import InputError, run
from ledger.memory import moves
from ledger.memory.following import NoteFiles
from ledger.memory.off import list_off_keys
from ledger.memory.screening import find_secrets, join_texts, redact_memory
from ledger.proof.events import read_event
from ledger.proof.keyed import read_key
from ledger.proof.members import is_past_turn, is_private
from ledger.proof.record import Json, content_hash
from ledger.search import queries
from ledger.search.style import PRIVATE, RULE, SECRET
from ledger.search.view import View
from ledger.store.index.fitness import BY_AGENT, BY_PERSON, MemoryState
from ledger.store.index.projects import is_accepted, project_keys
from ledger.store.index.schema import label_key, locate
from ledger.store.index.snapshot import Gate, Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.teams import list_teams
from ledger.system.git import Project, Workplace

ALL_PROJECTS = "*"
Role = Literal["person", "viewer", "agent", "hook", "selection"]


class Reader(NamedTuple):
    """Who is asking."""

    role: Role = "person"
    project: str | None = None
    """The project that it works in. No argument of a tool changes this."""
    folder: str | None = None
    """Where it works, if that is in no project."""
    confined: bool = False
    """It sees only one project's memories, and those for everywhere."""
    asked: str | None = None
    """The project that it asks about, if not its own. It may be `ALL_PROJECTS`."""
    is_for_agent: bool = False
    """An agent gets what is read, even as a `selection`."""

    @property
    def subject(self) -> str:
        return (self.project if self.asked is None else self.asked) or ""

    @property
    def sees_all_projects(self) -> bool:
        return self.asked == ALL_PROJECTS or not (self.confined or self.role == "hook")


PERSON = Reader()
_KINDS = {
    "selection": f"NOT m.flags & {SECRET} AND m.key IS NULL",
    "hook": f"NOT m.disputed OR (m.disputed = {BY_AGENT} AND (m.by_person OR m.pinned))",
}
"""What a row of `memories m` must pass for these roles, wherever it belongs."""


def restrict(view: View, reader: Reader) -> View:
    """Make each of a view's snapshots give only what this reader may see."""
    view.here = Workplace(reader.project, reader.folder)
    if reader.role == "person":
        return view
    places = _list_places(view, reader)
    if (reader.role == "hook" or reader.is_for_agent) and (off := list_off_keys(view.spaces)):
        off -= project_keys(view.spaces, reader.project)  # hooks and servers have stopped there before this
        places.append(f"m.project IS NULL OR m.project NOT IN ({_join(off)})")
    accepted = {team.name: team.projects for team in list_teams(view.personal.state)}
    files = NoteFiles(view) if reader.role == "hook" and not view.as_of else None
    for space in view.spaces:
        tests = _follow_moves(space, places)
        if reader.role in _KINDS:
            tests.append(_KINDS[reader.role])
        if space is not view.personal and reader.role in ("agent", "hook"):
            tests.append(_limit_team(view, space, accepted.get(view.names[space], []), reader))
        space.gate = ReaderGate(space, _require_all(tests), reader, files)
    return view


class ReaderGate(Gate):
    def __init__(self, space: Snapshot, condition: str, reader: Reader, files: NoteFiles | None) -> None:
        self._space, self.condition, self._reader, self._files = space, condition, reader, files
        self.names_keyed = reader.role == "viewer"
        self.hidden: set[int] = set()

    def admit(self, records: dict[int, VerifiedRecord]) -> dict[int, VerifiedRecord]:
        """Leave out the memories that are hidden, or not indexed yet, and mask the suspected secrets."""
        memories = [pos for pos, record in records.items() if record.is_memory]
        flags = queries.read_visible_flags(self._space, memories) if memories else {}
        admitted = dict(records)
        for pos in memories:
            memory = records[pos] if pos in flags else None
            if memory and self._files:
                memory = self._files.follow(memory)
            if memory:
                admitted[pos] = mask(memory) if flags[pos] & SECRET else memory
            else:
                self.hidden.add(pos)
                del admitted[pos]
        if self._reader.role == "agent":
            for pos, record in records.items():
                if record.data["op"] == "relate" and self._is_hidden_link(record):
                    self.hidden.add(pos)
                    del admitted[pos]
        return admitted

    def _is_hidden_link(self, record: VerifiedRecord) -> bool:
        """A link's name is free text, so it is as hidden as the memories that it joins."""
        event = read_event(record.data)
        if not event or event.relation in ("supersedes", "derived_from"):
            return False
        ends = [pos for ref in event.targets if (pos := locate(self._space, ref)) is not None]
        stored, seen = queries.read_states(self._space, ends), queries.read_visible_flags(self._space, ends)
        return bool(stored.keys() - seen.keys() or find_secrets(event.relation))


def _list_places(view: View, reader: Reader) -> list[str]:
    """Return the tests of where a memory belongs, in any space. They are on a row `m` of `memories` or `moves`."""
    conditions = []
    here = project_keys(view.spaces, reader.project)
    in_folder = f"m.folder IS NULL OR m.folder IN ({_join(_list_folder_keys(reader.folder))})"
    if reader.role == "selection":
        conditions.append(f"NOT m.flags & {PRIVATE}")
    elif reader.role != "viewer":
        at_home = f"iif(m.project IS NULL, {in_folder}, m.project IN ({_join(here)}))"
        conditions.append(f"NOT m.flags & {PRIVATE} OR {at_home}")
    if reader.role == "hook":
        conditions.append(in_folder)
    if not reader.sees_all_projects:
        subject = here if reader.asked is None else project_keys(view.spaces, reader.asked)
        conditions.append(f"m.project IS NULL OR m.project IN ({_join(subject)})")
    return conditions


def _follow_moves(space: Snapshot, places: list[str]) -> list[str]:
    """Return these tests, and one that holds a replaced memory to them under its text's labels of today."""
    if not places:
        return []
    moved = moves.select_failing(_require_all(places))
    if space.present is space:
        return [*places, f"m.superseded_by IS NULL OR m.pos NOT IN ({moved})"]
    today = frozenset(pos for (pos,) in space.present.index.execute(moved))
    return [*places, f"m.pos NOT IN ({_join(today)})"]


def _limit_team(view: View, team: Snapshot, names: list[str], reader: Reader) -> str:
    """Return the condition under which a team's memory reaches the reader. What I wrote there always does."""
    tests = [queries.within([log.span for log in team.logs.values() if log.signer.own])]
    subject: str | None = reader.subject
    while isinstance(subject, Project) and not is_accepted(view.personal, team, names, subject):
        subject = subject.parent  # a submodule counts as part of its repository
    is_in_accepted = bool(subject) and is_accepted(view.personal, team, names, subject or "")
    if is_in_accepted or reader.sees_all_projects:
        projects = [*names, subject] if is_in_accepted else names
        keys = frozenset[int]().union(*(project_keys(view.spaces, name) for name in projects))
        tests.append(f"m.project IN ({_join(keys)})")
    if is_in_accepted or (reader.sees_all_projects and reader.subject in ("", ALL_PROJECTS)):
        tests.append("m.project IS NULL")
    return " OR ".join(tests)


def _list_folder_keys(folder: str | None) -> frozenset[int]:
    """Return the keys of a folder and of those above it."""
    parts = folder.split("/") if folder else []
    keys = (label_key("/".join(parts[:end])) for end in range(1, len(parts) + 1))
    return frozenset(key for key in keys if key is not None)


def _require_all(conditions: list[str]) -> str:
    return " AND ".join(f"({condition})" for condition in conditions) or "1"


def _join(keys: frozenset[int]) -> str:
    return ", ".join(map(str, sorted(keys)))


def mask(memory: VerifiedRecord) -> VerifiedRecord:
    """Return the memory without its suspected secrets, its bytes, or a hash that would confirm a guess at them."""
    if memory.is_masked:
        return memory
    data, kinds = redact_memory(memory.data)
    del data["entryHash"], data["prevHash"]
    data["contentHash"], data["secrets"] = content_hash(data["content"]), sorted(kinds)
    if "source" in data:
        data["source"] = {"kind": data["source"]["kind"], "at": data["source"]["at"]}
    return memory._replace(raw=b"", data=data)


def why_personal(memory: Json, *, cleared: bool = False) -> str | None:
    """Return why a memory may not go to a team, or None if it may."""
    if read_key(memory):
        return "a keyed value"
    if is_private(memory):
        return "private"
    if is_past_turn(memory):
        return "a past turn"
    if not cleared and find_secrets(join_texts(memory)):
        return "suspected of holding a secret"
    return "a preference" if memory["type"] == "preference" else None


@contextmanager
def guard_changes(writer: Snapshot, reader: Reader) -> Iterator[None]:
    """Refuse an agent's write if it undoes what a person decided, or changes a memory that the agent may not see.

    This compares the states before and after, so it holds whichever events were written. It is never checked on
    replay: every machine must derive the same state from the same records.
    """
    if reader.role in ("person", "viewer"):
        yield
        return
    seen = _require_all(_list_places(View(writer), reader._replace(role="agent", asked=ALL_PROJECTS)))
    hidden = set(queries.list_flagged(writer, PRIVATE, f"NOT ({seen})"))
    hidden.update(pos for (pos,) in writer.index.execute(moves.select_failing(seen)))
    decided = {*queries.list_pinned(writer), *queries.list_flagged(writer, RULE)}
    before = queries.read_states(writer, hidden | decided)
    names = {pos: queries.id_at(writer, pos) or "" for pos in decided}
    yield
    after = queries.read_states(writer, before) if before else {}
    for pos, state in before.items():
        now = None if writer.is_erased(pos) else after.get(pos)
        if now == state:
            continue
        if pos in hidden:
            message = "That memory is private to another project. Nothing was changed."
            raise InputError(message, code="not_allowed")
        if now is None or _overrules(state, now):
            raise _refuse(state, names[pos])


def _overrules(before: MemoryState, now: MemoryState) -> bool:
    """Return whether a change to a pinned memory, or to a person's rule, is a person's to make."""
    if before.disputed == BY_PERSON and not now.disputed:
        return True
    if before.pinned:
        return _read_status(now) != _read_status(before) or now.fitness < before.fitness
    return now.is_active != before.is_active


def _read_status(state: MemoryState) -> tuple[bool, bool, bool]:
    return bool(state.archived), state.superseded_by is None, bool(state.pinned)


def _refuse(state: MemoryState, id: str) -> InputError:
    name = id if id.isidentifier() else "ID"  # another log's ids may hold anything
    cause = f"A person {'pinned' if state.pinned else 'wrote the rule in'} the memory {name}"
    if state.is_active and state.disputed != BY_PERSON:
        message = (
            f"{cause}, so only a person can replace or retire it. Nothing was changed. "
            "Save what you learned as a memory of its own. If the old one is wrong, " + run("archive", name)
        )
    else:
        message = (
            f"{cause} and it was retired since, so only a person can change it. Nothing was changed. "
            "To bring it back, " + run("restore", name)
        )
    return InputError(message + ".", code="not_allowed")
