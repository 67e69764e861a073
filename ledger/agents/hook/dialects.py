"""Translate each client's hook events into one form, and an answer into that client's JSON.

Claude Code's format is the common one. The OpenCode plugin sends it too, and `DIALECTS` has the others' ways.
"""

import os
import re
from typing import Any, Literal, NamedTuple

from ledger.agents.hook.payloads import (
    find_text,
    list_paths,
    name_last_passage,
    read_action,
    read_arguments,
    read_failure,
    read_last_answer,
)
from ledger.system.notices import is_notice

Moment = Literal["start", "compact", "prompt", "task", "return", "before", "after", "read", "failed", "stop"]
"""`after` stands in for `before` where a client takes no context until a tool has run. It stops nothing.

At `task` a subagent is given its task, and at `return` it has finished.
"""


class Dialect(NamedTuple):
    """How a client departs from Claude Code."""

    deaf_at: tuple[Moment, ...] = ()
    """The moments at which an answer cannot be given to the model, unless it stops the tool."""
    lost_at: tuple[str, ...] = ()
    """Each `source` of a start, besides compaction, after which the model lacks what it was shown."""
    summary_ending: bytes = b""
    """How a summary ends in the transcript, if no event tells of compaction."""
    answer_mark: bytes = b""
    """What the transcript holds once the model has answered, if the briefing has to wait for the first prompt."""
    session_names: tuple[str, ...] = ("session_id", "sessionId")
    marks_subagents: bool = True
    """Whether a subagent's start is an event, and its other events name it."""
    task_tools: tuple[str, ...] = ()
    """The tools whose `prompt` is a subagent's task, if no event gives that as the subagent's prompt."""
    new_arguments: str = "updatedInput"
    """The member that takes a tool's arguments, with our answer added to the task."""
    context: str = "additionalContext"
    """The member that takes an answer."""
    denial: tuple[str, str] = ("permissionDecision", "permissionDecisionReason")
    """The members that take "deny" and its reason."""
    context_at: tuple[str, ...] = ("nested",)
    denial_at: tuple[str, ...] = ("nested",)
    """Whether those are read at the `top` of the output, or `nested` in `hookSpecificOutput`. Codex refuses extras."""
    escapes: tuple[tuple[str, str], ...] = ()
    """What the client replaces in an answer, other than a denial or a task."""
    echo: str = ""
    """A pattern of what the client has added to a prompt from our earlier answer."""
    result_is_json: bool = False
    names_every_failure: bool = False
    """Whether a command with no exit code in its result has succeeded."""
    answer_is_in_log: bool = False
    """Whether the event at a turn's end lacks the final answer."""


_COPILOT = Dialect(
    lost_at=("resume",),
    session_names=("parent_agent_id", "parentAgentId", "session_id", "sessionId"),
    context_at=("top", "nested"),  # VS Code runs the same hooks, and reads only the nested form
    denial_at=("top", "nested"),
    echo=r"(?s)\Amemseal \(nonce \S+\): .*?\n\n",
    answer_is_in_log=True,
)
DIALECTS = {
    "claude-code": Dialect(task_tools=("agent", "task")),
    "codex": Dialect(),
    "copilot": _COPILOT,
    "cursor": Dialect(
        deaf_at=("before", "prompt"),
        session_names=("conversation_id", "session_id"),
        context="additional_context",
        denial=("permission", "agent_message"),
        context_at=("top",),
        denial_at=("top",),
        result_is_json=True,
    ),
    "gemini": Dialect(
        # With -p it puts a start's answer before the first prompt, and on resume drops that whole message.
        deaf_at=("start", "compact", "before"),
        lost_at=("resume",),
        summary_ending=b"</state_snapshot>",
        answer_mark=b'"type":"gemini"',
        marks_subagents=False,
        task_tools=("invoke_agent",),
        new_arguments="tool_input",
        denial=("decision", "reason"),
        denial_at=("top",),
        escapes=(("<", "&lt;"), (">", "&gt;")),
        echo=r"(?s)<hook_context>.*?</hook_context>\s*",
        names_every_failure=True,
    ),
    "opencode": Dialect(lost_at=("startup", "resume")),  # only our plugin's process holds the briefing
    "vscode": _COPILOT,
}
CLIENTS = tuple(DIALECTS)

_MOMENTS: dict[str, Moment] = {
    **dict.fromkeys(("sessionstart", "subagentstart"), "start"),
    "precompact": "compact",
    **dict.fromkeys(
        ("userpromptsubmit", "userpromptsubmitted", "beforesubmitprompt", "beforeagent"), "prompt"
    ),
    **dict.fromkeys(("pretooluse", "beforetool"), "before"),
    **dict.fromkeys(("posttooluse", "aftertool", "posttoolusefailure"), "after"),
    **dict.fromkeys(("stop", "agentstop", "afteragent", "afteragentresponse"), "stop"),
}
_READS = ("read", "read_file", "readfile", "view")


class Event(NamedTuple):
    moment: Moment
    name: str
    """The client's own name for it."""
    session: str | None
    folder: str | None
    text: str
    """The prompt, a subagent's task, a failed command's output, or at `stop` the final answer."""
    command: str
    paths: list[str]
    """The files that a tool changes, or at `read` those that it has read."""
    prompt: str = ""
    """At `stop`, the turn's prompt, if the client repeats it."""
    takes_context: bool = True
    """Whether the model would see an answer that does not stop the tool."""
    agent: str = ""
    """The subagent whose event it is. Each has a context of its own, though most have their parent's session."""
    is_notice: bool = False
    """Whether the client wrote the prompt."""
    transcript: str = ""
    """The path of the client's transcript."""
    turn: str = ""
    """The client's id for the turn."""
    is_lost: bool = False
    """At `start`, whether the model lacks what this context was shown before."""
    summary: str = ""
    """A name for the context's latest compaction, if no event tells of that."""
    arguments: dict[str, Any] | None = None
    """At `task`, the tool's arguments."""

    @property
    def is_users(self) -> bool:
        """Whether a prompt is the user's, or an answer is to the user. At `stop`, a notice may not be known."""
        return not (self.agent or self.is_notice)


class Answer(NamedTuple):
    text: str
    stops: bool = False
    """The tool must not run, and `text` is the reason."""


def read_event(client: str, name: str | None, payload: dict[str, Any]) -> Event | None:
    """Return None for an event that needs no answer."""
    name, dialect = name or find_text(payload, "hook_event_name", "hookEventName"), DIALECTS[client]
    if not name and "agentName" in payload:  # the one event that Copilot does not name
        name = "SubagentStart"
    is_borrowed = client != "cursor" and "cursor_version" in payload  # Cursor also runs Claude Code's hooks
    if not (moment := _MOMENTS.get(name.lower())) or is_borrowed:
        return None
    prompt = re.sub(dialect.echo, "", find_text(payload, "prompt"))
    event = Event(
        moment,
        name,
        session=find_text(payload, *dialect.session_names) or None,
        folder=_read_folder(payload) or None,
        text=prompt,
        command="",
        paths=[],
        prompt=prompt,
        agent=find_text(payload, "agent_id", "agentId"),
        is_notice=is_notice(prompt),
        transcript=find_text(payload, "transcript_path", "transcriptPath"),
        turn=find_text(payload, "turn_id", "prompt_id", "generation_id"),
    )
    if moment == "start":
        if payload.get("source") == "fork":  # it has its parent's briefing
            return None
        event = _read_start(dialect, event, payload)
    elif moment == "stop":
        event = _read_stop(dialect, event, payload)
    elif moment in ("before", "after"):
        event = _read_tool_call(dialect, event, payload)
    takes_context = event.moment not in dialect.deaf_at and name.lower() != "precompact"
    if dialect.summary_ending and takes_context:
        event = event._replace(summary=name_last_passage(event.transcript, dialect.summary_ending))
    return event._replace(takes_context=takes_context)


def _read_start(dialect: Dialect, event: Event, payload: dict[str, Any]) -> Event:
    if event.name.lower() == "subagentstart":
        return event._replace(agent=event.agent or os.urandom(8).hex())
    if payload.get("source") in ("compact", "clear"):
        return event._replace(moment="compact")
    return event._replace(is_lost=payload.get("source") in dialect.lost_at)


def _read_stop(dialect: Dialect, event: Event, payload: dict[str, Any]) -> Event:
    text = find_text(payload, "last_assistant_message", "prompt_response", "text")
    if not text and dialect.answer_is_in_log and event.is_users:
        text = read_last_answer(event.transcript)
    return event._replace(text=text)


def _read_tool_call(dialect: Dialect, event: Event, payload: dict[str, Any]) -> Event:
    tool, arguments = find_text(payload, "tool_name", "toolName").lower(), read_arguments(payload)
    if tool in dialect.task_tools and event.moment == "after":
        return event._replace(moment="return")
    if tool in dialect.task_tools and (task := find_text(arguments, "prompt")):
        return event._replace(moment="task", text=task, arguments=arguments)
    if tool in _READS and event.moment == "after":
        return event._replace(moment="read", paths=list_paths(arguments))
    command, paths = read_action(tool, arguments)
    event = event._replace(command=command, paths=paths)
    if event.moment == "before" or not command:
        return event
    failure = read_failure(
        payload, is_json=dialect.result_is_json, names_every_failure=dialect.names_every_failure
    )
    return event._replace(moment="failed", text=failure) if failure else event


def escape_context(client: str, text: str) -> str:
    """Return the text as the client would pass it on. It then finds nothing to change, and the receipt matches."""
    for plain, escaped in DIALECTS[client].escapes:
        text = text.replace(plain, escaped)
    return text


def format_answer(client: str, event: Event, answer: Answer) -> dict[str, Any]:
    dialect = DIALECTS[client]
    members: dict[str, Any]
    if event.arguments:
        arguments = event.arguments | {"prompt": f"{event.text}\n\n{answer.text}"}
        members, places = {dialect.new_arguments: arguments}, dialect.context_at
    elif answer.stops:
        decision, reason = dialect.denial
        members, places = {decision: "deny", reason: answer.text}, dialect.denial_at
    else:
        members, places = {dialect.context: answer.text}, dialect.context_at
    output = dict(members) if "top" in places else {}
    if "nested" in places:
        output["hookSpecificOutput"] = {"hookEventName": event.name, **members}
    return output


def _read_folder(payload: dict[str, Any]) -> str:
    roots = payload.get("workspace_roots")
    if isinstance(roots, list) and roots and isinstance(roots[0], str) and roots[0]:
        return re.sub(r"^/(?=[A-Za-z]:)", "", roots[0])  # Cursor on Windows writes /c:/shop
    return find_text(payload, "cwd")
