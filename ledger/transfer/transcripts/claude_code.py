"""Claude Code's transcript: a line for each message, among many other records. Tool results are `user` lines."""

from collections.abc import Iterable, Iterator

from ledger.proof.record import Json
from ledger.transfer.readers.drafts import Skipped
from ledger.transfer.transcripts.lines import SUBAGENTS, Line, skip_unknown
from ledger.transfer.transcripts.records import get_object, get_text, join_blocks, list_objects
from ledger.transfer.transcripts.turns import Found, Session, check_version, read_action

_LATEST = 2
_NOT_THE_USERS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly")
_OWN_TYPES = ("queue-operation", "file-history-snapshot", "api-request-route", "last-prompt")


def is_record(record: Json) -> bool:
    kind = record.get("type")
    if kind in ("user", "assistant"):
        message = get_object(record, "message")  # in Gemini's log of prompts it is a string
        return "role" in message or bool(message and "sessionId" in record)
    return kind in _OWN_TYPES or (kind == "summary" and "leafUuid" in record)


def read(lines: Iterable[Line]) -> Iterator[Found]:
    session, version, side_line = Session("claude-code"), "", 0
    for line in lines:
        if isinstance(line, Skipped):
            session.lose_record()
            yield line
            continue
        number, record = line
        kind = record.get("type")
        if record.get("isSidechain"):
            side_line = side_line or number
        elif kind == "attachment":
            if (attachment := get_object(record, "attachment")).get("type") == "queued_command":
                session.add_request(join_blocks(attachment.get("prompt")))
        elif kind in ("user", "assistant"):
            if version != get_text(record, "version"):
                version = get_text(record, "version")
                yield from check_version("Claude Code", version, _LATEST)
            if type(get_object(record, "message").get("content")) in (str, list):
                _read_message(session, record)
                yield from session.take_closed()
            else:
                session.lose_record()
                yield skip_unknown("Claude Code", version, number)
    if side_line and not session.id:
        yield Skipped(SUBAGENTS, f"line {side_line}")
    yield from session.end()


def _read_message(session: Session, record: Json) -> None:
    session.id = get_text(record, "sessionId") or session.id
    session.move_to(get_text(record, "cwd"), get_text(record, "gitBranch"))
    message, time = record["message"], record.get("timestamp")
    content, blocks = message["content"], list_objects(message["content"])
    if record["type"] == "assistant":
        if record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            return
        session.resume(get_text(record, "uuid"), time)
        session.say(join_blocks(content), is_final=message.get("stop_reason") != "tool_use")
        for block in blocks:
            if block.get("type") == "tool_use":
                session.call(
                    get_text(block, "id"), read_action(get_text(block, "name"), get_object(block, "input"))
                )
    elif results := [block for block in blocks if block.get("type") == "tool_result"]:
        for result in results:
            failed = bool(result.get("is_error"))
            output = join_blocks(result.get("content")) if failed else ""
            session.end_call(get_text(result, "tool_use_id"), output, failed=failed)
    elif not any(record.get(name) for name in _NOT_THE_USERS):
        # A fork rewrites `promptId`, and keeps these two. A hook is given the first.
        session.ask(get_text(record, "turnPromptId", "uuid"), time, join_blocks(content))
