"""Gemini CLI's chat: one JSON document, or lines to replay, in which a message is written again when it changes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.transfer.readers.drafts import Skipped
from ledger.transfer.transcripts.lines import SUBAGENTS, Line, load_object
from ledger.transfer.transcripts.records import get_object, get_text, join_blocks, list_objects
from ledger.transfer.transcripts.turns import Action, Found, Session, read_action
from ledger.transfer.transcripts.wording import trim_output

_EXIT_CODE = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_FOLDER = re.compile(r"(?:Workspace Directories:\**\s+- |currently working in the directory: )(.+)")


class _Message(NamedTuple):
    """What is kept of a message until the replay is over."""

    type: str
    time: Any
    text: str
    calls: list[tuple[Action, str, bool | None]]
    """Each with its output, and whether it failed, if it has ended."""


def is_record(record: Json) -> bool:
    is_header = record.keys() >= {"sessionId", "projectHash"} and "messages" not in record
    return is_header or "$set" in record or (record.get("type") == "gemini" and "timestamp" in record)


def read(lines: Iterable[Line], path: Path) -> Iterator[Found]:
    about: Json = {}
    messages: dict[str, _Message] = {}
    for line in lines:
        if isinstance(line, Skipped):
            messages[line.where] = _Message("lost", None, "", [])
            yield line
        elif unknown := _replay(line[1], about, messages):
            yield Skipped(f"Records of an unknown form (Gemini CLI's {quoted(unknown)})", f"line {line[0]}")
    if about.get("kind") == "subagent":
        yield Skipped(SUBAGENTS, "line 1")
        return
    session = Session("gemini", get_text(about, "sessionId"))
    session.move_to(_find_folder(path, about, messages))
    for id, message in messages.items():
        _tell(session, id, message)
    yield from session.end()


def _replay(record: Json, about: Json, messages: dict[str, _Message]) -> str | None:
    """Apply a record, or return the name of its unknown operation.

    What a `$patch` or a `$set` removes has only left the model's context, so it stays. A rewind is the user's wish.
    """
    if "$rewindTo" in record:
        while get_text(record, "$rewindTo") in messages:
            messages.popitem()
    elif "type" in record and (id := get_text(record, "id")):
        messages[id] = _read_message(record)
    elif "$set" in record or "sessionId" in record:
        members = get_object(record, "$set") or record
        about |= {name: members[name] for name in ("sessionId", "projectHash", "kind") if name in members}
        for number, message in enumerate(list_objects(members.get("messages"))):
            messages.setdefault(get_text(message, "id") or str(number), _read_message(message))
    elif "$patch" not in record:
        return next(iter(record), None)
    return None


def _read_message(record: Json) -> _Message:
    calls = []
    for call in list_objects(record.get("toolCalls")):
        action = read_action(get_text(call, "name"), get_object(call, "args"))
        responses = (
            get_object(get_object(each, "functionResponse"), "response")
            for each in list_objects(call.get("result"))
        )
        output = "\n".join(get_text(each, "output", "error") for each in responses)
        failed = None
        if call.get("status") in ("success", "error"):
            failed = call["status"] == "error" or bool(action.command and _EXIT_CODE.search(output[-2000:]))
        calls.append((action, trim_output(output) if failed else "", failed))
    text = join_blocks(record.get("displayContent")) or join_blocks(record.get("content"))
    return _Message(get_text(record, "type"), record.get("timestamp"), text, calls)


def _tell(session: Session, id: str, message: _Message) -> None:
    if message.type == "lost":
        session.lose_record()
    elif message.type == "user":
        session.ask(id, message.time, message.text)
    elif message.type == "gemini":
        session.resume(id, message.time)
        session.say(message.text)
        for action, output, failed in message.calls:
            session.call(id, action)
            if failed is not None:
                session.end_call(id, output, failed=failed)


def _find_folder(path: Path, about: Json, messages: dict[str, _Message]) -> str:
    """Return the project's folder, which a chat has only as a hash, or else a name that stands in for it."""
    home, digest = path.absolute().parent.parent, get_text(about, "projectHash")
    with suppress(OSError):
        return (home / ".project_root").read_text("utf-8", "replace").strip()
    for message in messages.values():
        if message.text.startswith("<session_context>") and (found := _FOLDER.search(message.text)):
            return found[1].strip()
    folders = []
    with suppress(OSError):
        folders.append(str(Path.cwd()))
        known = load_object((home.parent.parent / "projects.json").read_text("utf-8", "replace"))
        folders += get_object(known or {}, "projects")
    for folder in folders:
        if sha256(folder.encode(errors="replace")).hexdigest() == digest:
            return folder
    return home.name[:40] if path.parent.name == "chats" else f"gemini-{digest[:12]}"
