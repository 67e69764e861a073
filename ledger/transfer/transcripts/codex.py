"""Codex's rollout: lines of `{timestamp, type, payload}`. Much is there twice, as an item and as an event."""

import re
from collections.abc import Iterable, Iterator

from ledger.proof.record import Json
from ledger.transfer.readers.drafts import Skipped
from ledger.transfer.transcripts.lines import SUBAGENTS, Line, load_object, skip_unknown
from ledger.transfer.transcripts.records import get_object, get_text, join_blocks
from ledger.transfer.transcripts.turns import Action, Found, Session, check_version, read_action

_LATEST = 0
_TYPES = ("session_meta", "turn_context", "response_item", "event_msg")
_EXIT_CODE = re.compile(r'(?:^Process exited with code|^Exit code:|"exit_code":) ?(-?\d{1,9})', re.MULTILINE)
_HEADER = 300


def is_record(record: Json) -> bool:
    is_first_format = "record_type" in record or record.keys() >= {"id", "timestamp", "instructions"}
    return is_first_format or (record.get("type") in _TYPES and "payload" in record)


def read(lines: Iterable[Line]) -> Iterator[Found]:
    session, version, key = Session("codex"), "", ""
    for line in lines:
        if isinstance(line, Skipped):
            session.lose_record()
            yield line
            continue
        number, record = line
        kind, payload = record.get("type"), get_object(record, "payload")
        if not payload:
            yield skip_unknown("Codex", version, number)
        elif kind == "session_meta" and not session.id:  # a fork repeats its original's
            if "subagent" in get_object(payload, "source"):
                yield Skipped(SUBAGENTS, f"line {number}")
                return
            version = get_text(payload, "cli_version")
            yield from check_version("Codex", version, _LATEST)
            _begin(session, payload)
        elif kind == "turn_context" or payload.get("type") == "task_started":
            key = get_text(payload, "turn_id") or key
            session.move_to(get_text(payload, "cwd"))
        elif kind == "response_item":
            _read_item(session, payload, key, record)
        elif kind == "event_msg":
            _read_event(session, payload, key, record)
        yield from session.take_closed()
    yield from session.end()


def _begin(session: Session, meta: Json) -> None:
    git = get_object(meta, "git")
    session.id = get_text(meta, "id", "session_id")
    session.move_to(get_text(meta, "cwd"), get_text(git, "branch"))
    session.place = session.place._replace(remote=get_text(git, "repository_url"))


def _read_item(session: Session, item: Json, key: str, record: Json) -> None:
    id, about = get_text(item, "call_id"), get_object(item, "internal_chat_message_metadata_passthrough")
    match item.get("type"), item.get("role"):
        case "message", "user":
            kinds = about.get("content_item_kinds")
            if type(kinds) is not list or any(str(kind).startswith(("user.", "unknown")) for kind in kinds):
                text = join_blocks(item.get("content"))
                session.ask(get_text(about, "turn_id") or key, record.get("timestamp"), text)
        case "message", "assistant":
            session.resume(key, record.get("timestamp"))
            session.say(join_blocks(item.get("content")), is_final=item.get("phase") != "commentary")
        case "function_call", _:
            tool = get_text(item, "namespace") + get_text(item, "name")
            session.call(id, read_action(tool, load_object(get_text(item, "arguments")) or {}))
        case "custom_tool_call", _:
            session.call(id, read_action(get_text(item, "name"), item))
        case "local_shell_call", _:
            session.call(id, read_action("shell", get_object(item, "action")))
        case "function_call_output" | "custom_tool_call_output", _:
            _read_output(session, id, join_blocks(item.get("output")))


def _read_output(session: Session, id: str, output: str) -> None:
    if not (action := session.awaits(id)):
        return
    if output.startswith('{"output"') and (wrapped := load_object(output)):
        failed = bool(get_object(wrapped, "metadata").get("exit_code"))
        session.end_call(id, get_text(wrapped, "output"), failed=failed)
    elif code := _EXIT_CODE.search(output[:_HEADER]):
        session.end_call(id, output, failed=code[1] != "0")
    elif action.paths:  # a command with no exit code is still running
        session.end_call(id, output, failed="Success" not in output[:_HEADER])


def _read_event(session: Session, event: Json, key: str, record: Json) -> None:
    item = get_object(event, "item")
    match event.get("type"), item.get("type"):
        case "user_message", _:
            session.ask(key, record.get("timestamp"), get_text(event, "message"))
        case "agent_message", _:
            session.say(get_text(event, "message"), is_final=event.get("phase") != "commentary")
        case "task_complete", _:
            session.say(get_text(event, "last_agent_message"))
        case "item_completed", "CommandExecution" if type(item.get("exit_code")) is int:
            _end_item(session, item, read_action("shell", item), failed=item["exit_code"] != 0)
        case "item_completed", "FileChange":
            changed = Action(paths=tuple(get_object(item, "changes")))
            _end_item(session, item, changed, failed=item.get("status") != "completed")


def _end_item(session: Session, item: Json, action: Action, *, failed: bool) -> None:
    """Take a call from its event, which also comes for one that a script made, or that ran for long."""
    id = get_text(item, "id")
    session.call(id, action)
    session.end_call(id, get_text(item, "aggregated_output"), failed=failed)
