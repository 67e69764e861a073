"""A turn is one request of the user's, and all that the agent did about it. Each reader tells a `Session` of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ledger.proof.record import Json
from ledger.system.notices import is_notice
from ledger.transfer.readers.drafts import FileWarning, LeftOut, Skipped
from ledger.transfer.transcripts.private import list_lasting
from ledger.transfer.transcripts.records import get_text, to_time
from ledger.transfer.transcripts.wording import drop_additions, trim_output

_EDITS = ("edit", "write", "replace", "patch")
_PATH_NAMES = ("file_path", "filePath", "notebook_path", "path")
_PLACE_NAMES = (*_PATH_NAMES, "absolute_path", "dir_path", "workdir")
_PATCHED = re.compile(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$")
_ONLY_LOOKS = re.compile(
    r"(?:cd \S+ *(?:&&|;) *)?(?:cat|ls|ll|pwd|cd|grep|rg|find|fd|head|tail|wc|which|echo|tree|stat|file|nl|diff"
    r"|sed -n|git (?:status|diff|log|show|grep|blame))(?: (?:[^>&;]|2>\S+)*)?"
)
_HIDES_STATUS = re.compile(r"[|;\n]|(?<![>&])&(?![>&])|--(?:help|version|dry-run)\b")
"""After a command, this lets the line succeed although the command would fail."""
_SHORTEST_UNIQUE_KEY = 16
_MAX_CALLS = 2000
_MAX_FAILURES, _MAX_STEPS, _MAX_CHANGED, _LONGEST_COMMAND = 20, 3, 1000, 2000


class Action(NamedTuple):
    """What a tool call does: it runs a command, changes files, or neither."""

    command: str = ""
    paths: tuple[str, ...] = ()
    looks_at: str = ""
    """The file or folder that it reads, searches or runs in."""


def read_action(tool: str, arguments: Json) -> Action:
    tool = tool.lower()
    if tool.startswith("mcp"):
        return Action()
    given = arguments.get("command") or arguments.get("cmd")
    if type(given) is list and all(type(word) is str for word in given):
        is_script = len(given) == 3 and given[1] in ("-c", "-lc", "-Command")
        given = given[2] if is_script else " ".join(given)
    command = given.strip() if type(given) is str else ""
    if command and (arguments.get("run_in_background") or arguments.get("is_background")):
        command += " &"  # its result tells only that it has started
    if not (any(word in tool for word in _EDITS) or command.startswith("apply_patch")):
        return Action(_cut_command(command), looks_at=get_text(arguments, *_PLACE_NAMES))
    if path := get_text(arguments, *_PATH_NAMES):
        return Action(looks_at=path) if command == "view" else Action(paths=(path,))
    return Action(paths=tuple(_PATCHED.findall(command or get_text(arguments, "patchText", "input"))))


def _cut_command(command: str) -> str:
    """Cut a long command between words, as half a secret is not recognized."""
    if len(command) <= _LONGEST_COMMAND:
        return command
    return command[:_LONGEST_COMMAND].rsplit(maxsplit=1)[0]


@dataclass
class Failure:
    command: str
    output: str
    steps: list[str] = field(default_factory=list)
    """The last few commands that succeeded since, other than those that only look."""
    changed: list[str] = field(default_factory=list)
    is_fixed: bool = False
    """The command, or one much like it, has succeeded since."""

    def note_success(self, action: Action) -> None:
        if action.paths:
            self.changed = list(dict.fromkeys([*self.changed, *action.paths]))[-_MAX_STEPS:]
            return
        if action.command.startswith(self.command) and _hides_status(self.command, action.command):
            return  # neither a step, nor a sign that it works now
        self.is_fixed = action.command == self.command or _is_retry(self.command, action.command)
        if action.command != self.command and not only_looks(action.command):
            self.steps = list(dict.fromkeys([*self.steps, action.command]))[-_MAX_STEPS:]


def only_looks(command: str) -> bool:
    return _ONLY_LOOKS.fullmatch(command) is not None


def _is_retry(failed: str, later: str) -> bool:
    """Return whether a command is one that failed, with more options or started in another way."""
    before, is_within, _ = f" {later} ".partition(f" {failed} ")
    if not is_within or only_looks(later) or _hides_status(failed, later):
        return False
    return {"install", "add"}.isdisjoint(before.split())


def _hides_status(failed: str, later: str) -> bool:
    """Return whether a line that has the failed command succeeds in any case, as `pytest | tail` does."""
    _, is_within, after = f" {later} ".rpartition(f" {failed} ")
    return bool(is_within and _HIDES_STATUS.search(after))


class Place(NamedTuple):
    """Where a turn took place, as far as the transcript says."""

    folder: str = ""
    start: str = ""
    """The folder in which the session began."""
    remote: str = ""
    branch: str = ""


@dataclass
class Turn:
    client: str
    key: str
    """Tells it from the client's other turns, and stays the same in a forked session."""
    session: str
    at: str | None
    place: Place
    asked: str
    answers: list[str] = field(default_factory=list)
    """What the agent said last."""
    changed: dict[str, None] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    calls: set[Action] = field(default_factory=set)
    is_finished: bool = False
    """The agent has answered, or the user has gone on. Otherwise the transcript may still grow."""
    earlier_private: tuple[str, ...] = ()
    """What the session's earlier requests kept private."""

    def note_result(self, action: Action, output: str, *, failed: bool) -> None:
        if not failed:
            if len(self.changed) < _MAX_CHANGED:
                self.changed.update(dict.fromkeys(action.paths))
            for failure in self.failures:
                if not failure.is_fixed:
                    failure.note_success(action)
            return
        is_repeated = any(each.command == action.command and not each.is_fixed for each in self.failures)
        if action.command and not is_repeated and len(self.failures) < _MAX_FAILURES:
            self.failures.append(Failure(action.command, trim_output(output)))


Found = Turn | Skipped | LeftOut | FileWarning
"""What a reader yields."""


class Session:
    """Gathers one session's messages, which come in order, into turns."""

    def __init__(self, client: str, id: str = "") -> None:
        self.client, self.id, self.place = client, id, Place()
        self.turn: Turn | None = None
        self.closed: list[Turn] = []
        self._calls: dict[str, Action] = {}
        self._private: tuple[str, ...] = ()
        self._kept_answers = 0
        self._has_spoken_last = False

    def move_to(self, folder: str, branch: str | None = None) -> None:
        place = self.place
        if folder and folder != place.folder:
            self.place = place._replace(folder=folder, start=place.start or folder)
        if branch is not None and branch != place.branch:
            self.place = self.place._replace(branch=branch)

    def ask(self, key: str, time: Any, text: str) -> None:
        """Take a message in the user's role. It begins a turn, unless the client wrote it or it is of the open one."""
        turn = self.turn
        if is_notice(text):  # what the agent says next is a further answer to the same request
            if turn and turn.is_finished:
                self._kept_answers, self._has_spoken_last = len(turn.answers), False
            return
        if not (text := drop_additions(text)):  # it may have been an image
            self.lose_record()
            return
        if turn and not key and (turn.asked, turn.answers, self._calls) == (text, [], {}):
            return  # recorded twice
        if turn and key and turn.key == self._to_key(key, time, text):
            self.add_request(text)
        else:
            self._begin(key, time, text)

    def add_request(self, text: str) -> None:
        """Take what the user typed while the agent was at work."""
        if self.turn and not is_notice(text) and (text := drop_additions(text)) not in self.turn.asked:
            self.turn.asked += "\n" + text

    def resume(self, key: str, time: Any) -> None:
        """Take a message of the agent's. It begins a turn if the request is missing."""
        if self.turn is None:
            self._begin(key, time, "")

    def say(self, text: str, *, is_final: bool = True) -> None:
        if not self.turn or not (text := text.strip()):
            return
        answers = self.turn.answers
        if not self._has_spoken_last:
            del answers[self._kept_answers :]
        if answers[-1:] != [text]:
            answers.append(text)
        self.turn.is_finished, self._has_spoken_last = is_final, is_final

    def call(self, id: str, action: Action) -> None:
        self._has_spoken_last = False
        if self.turn:
            self.turn.is_finished = False
            if len(self.turn.calls) < _MAX_CALLS:
                self.turn.calls.add(action)
            if action.command or action.paths:
                self._calls[id] = action

    def awaits(self, id: str) -> Action | None:
        return self._calls.get(id)

    def end_call(self, id: str, output: str, *, failed: bool) -> None:
        if self.turn and (action := self._calls.pop(id, None)):
            self.turn.note_result(action, output, failed=failed)

    def lose_record(self) -> None:
        """After an answer, a record that cannot be read may be the next request, which must not join this turn."""
        if self.turn and self.turn.is_finished:
            self._close()

    def take_closed(self) -> Iterator[Turn]:
        closed, self.closed = self.closed, []
        return iter(closed)

    def end(self) -> Iterator[Turn]:
        yield from self.take_closed()
        if self.turn:
            yield self.turn

    def _begin(self, key: str, time: Any, text: str) -> None:
        self._close()
        self.turn = Turn(self.client, self._to_key(key, time, text), self.id, to_time(time), self.place, text)
        self.turn.earlier_private = self._private

    def _to_key(self, key: str, time: Any, text: str) -> str:
        """A key holds none of the text, since the id that is made of it outlives a `forget`."""
        return qualify_key(key, self.id) if key else f"{self.id} {to_time(time)} {len(text)}"

    def _close(self) -> None:
        if self.turn:
            self.turn.is_finished = True
            self.closed.append(self.turn)
            if lasting := list_lasting(self.turn.asked):
                self._private = tuple(dict.fromkeys([*lasting, *self._private]))
        self.turn, self._kept_answers, self._has_spoken_last = None, 0, False
        self._calls.clear()


def qualify_key(key: str, session: str) -> str:
    """Return a key that no other session has."""
    return key if len(key) >= _SHORTEST_UNIQUE_KEY else f"{session} {key}"


def check_version(title: str, version: str, latest: int) -> Iterator[FileWarning]:
    """Warn of a client whose major version is past the `latest` whose format is known."""
    major = re.match(r"\d{1,9}", version)
    if major and int(major[0]) > latest:
        name = re.sub(r"[^\w.+-]", "", version[:40])
        yield FileWarning(
            f"The format of {title} {name} is not known to this version of memseal, so turns may be missing. "
            "Upgrade memseal, and import again."
        )
