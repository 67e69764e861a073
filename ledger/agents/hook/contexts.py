"""Tell which context an event belongs to, and whether that context is owed a briefing.

A context is what one model has before it: a session's own, or one of its subagents'. It loses what it was shown when
it is compacted, and in some clients when it is resumed. If the client takes no answer then, the briefing is owed until
the next event at which it does.
"""

import os
from collections.abc import Callable

from ledger.agents.hook.dialects import DIALECTS, Event
from ledger.agents.hook.payloads import name_last_passage
from ledger.agents.hook.seen import OFF, ContextState

BRIEFED = "briefing"
_STARTED = "started"
_DELEGATING = "delegating"
"""A subagent is at work, in a client that does not mark its events."""


def enter_context(client: str, event: Event, open_state: Callable[[str], ContextState]) -> ContextState:
    """Return the state of the event's context, after noting what the event did to it."""
    name = _name_context(client, event)
    own = open_state(name)
    is_another = event.moment == "start" and not event.session  # sessions with no id share a name
    if is_another or event.moment == "compact" or event.is_lost or _has_new_summary(event, own):
        own.reset()
    if is_another:
        own.release(OFF)
    if event.summary:
        own.claim(event.summary)
    if event.summary or (event.moment in ("start", "compact") and not event.takes_context):
        own.claim(_STARTED)
    if not DIALECTS[client].marks_subagents:
        subagent = open_state(f"{name}/subagent")
        if event.moment == "task":
            subagent.reset()
            own.claim(_DELEGATING)
        elif event.moment in ("return", "prompt"):  # a subagent that was cancelled does not return
            own.release(_DELEGATING)
        elif event.moment in ("before", "after", "read", "failed") and own.has(_DELEGATING):
            return subagent
    # The subagent has no id yet, and several may start at once.
    return open_state(f"{name}/{os.urandom(8).hex()}") if event.moment == "task" else own


def is_owed_briefing(client: str, event: Event, open_state: Callable[[str], ContextState]) -> bool:
    """Tell whether this event should bring the briefing that an earlier one could not. It changes nothing."""
    if event.moment not in ("prompt", "after", "read", "failed") or not event.takes_context:
        return False
    own = open_state(_name_context(client, event))
    if own.has(_DELEGATING):
        return False
    return _has_new_summary(event, own) or (own.has(_STARTED) and not own.has(BRIEFED))


def opens_session(client: str, event: Event) -> bool:
    """Tell whether a session's briefing is due, where there is no store to keep any state in."""
    if mark := DIALECTS[client].answer_mark:
        return event.moment == "prompt" and not name_last_passage(event.transcript, mark)
    return event.moment == "start" and event.is_users


def _has_new_summary(event: Event, state: ContextState) -> bool:
    return bool(event.summary) and not state.has(event.summary)


def _name_context(client: str, event: Event) -> str:
    session = event.session or f"{client} {event.folder}"
    return f"{session}/{event.agent}" if event.agent else session
