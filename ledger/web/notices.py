"""Collects the notes and warnings of every reply that a page asks for, so that no page can drop one."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ledger.api import Ledger
from ledger.errors import AUDIT, Message, sentences
from ledger.memory.replies import Remaining
from ledger.system.hints import name_space

_NAMED, _MAX_WAITING = 10, 100


class Notice(NamedTuple):
    tone: Literal["good", "warn", "bad"]
    text: str
    details: Sequence[str] = ()

    def add(self, sentence: str) -> "Notice":
        return self._replace(text=sentences(self.text, sentence))


class Listener:
    """Stands in for the `Ledger` during one request. With `team`, it is the one for that team's store alone."""

    def __init__(self, ledger: Ledger, notices: list[Notice], team: str | None = None) -> None:
        self._ledger, self._notices, self._team = ledger, notices, team

    def in_space(self, name: str) -> "Listener":
        return Listener(self._ledger.in_space(name), self._notices, None if name == "personal" else name)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._ledger, name)

        def call(*arguments: Any, **options: Any) -> Any:
            reply = member(*arguments, **options)
            if isinstance(reply, Ledger):
                return Listener(reply, self._notices, self._team)
            if isinstance(reply, dict):
                for notice in map(self._name_team, read_notices(reply)):
                    if notice not in self._notices:
                        self._notices.append(notice)
            return reply

        return call if callable(member) else member

    def _name_team(self, notice: Notice) -> Notice:
        """Pasted as it is, a command that the team's store suggests would act on the personal one."""
        has_command = any(not isinstance(part, str) for part in Message(notice.text).parts)
        return (
            notice._replace(text=name_space(self._team, notice.text))
            if self._team and has_command
            else notice
        )


def read_notices(reply: Mapping[str, Any]) -> Iterator[Notice]:
    """Yield what a reply has to say. A `bad` notice means that a record failed verification."""
    if withheld := reply.get("withheld"):
        count, names = reply.get("withheldCount", len(withheld)), [each["id"] for each in withheld]
        yield Notice("bad", f"Withheld here, as not what was signed: {join_names(names, count)}. " + AUDIT)
    is_sync = "location" in reply
    waiting = [each["fingerprint"] for each in reply["waiting"]] if is_sync else []
    for text in filter(None, (reply.get("warning"), *reply.get("warnings", ()), reply.get("note"))):
        if any(fingerprint in text for fingerprint in waiting):
            continue  # the commands to admit a machine, for which Spaces has buttons
        message = Message(text)
        if message.for_person({}).strip():
            yield Notice("bad" if _is_alarm(reply, message) else "warn", message)
    if is_sync:  # it reports each change only once
        yield from (Notice("warn", change) for change in reply.get("changes", ()))
    if similar := [each["id"] for each in reply.get("similar", ())]:
        yield Notice("warn", f"It looks like {join_names(similar)}. Compare them under Review.")
    if not reply.get("dryRun"):  # the question before forgetting shows them in full
        yield from _group_by_reason("The text may remain in", reply.get("related", ()))
    if "team" in reply:  # an export's `leftOut` is a count, which its page shows
        yield from _group_by_reason("Left out:", reply.get("leftOut", ()))
    if places := reply.get("notReached"):
        yield Notice("good", "What forgetting cannot reach", places)


def _is_alarm(reply: Mapping[str, Any], warning: Message) -> bool:
    """Tell whether a warning is about records that fail verification: it names one, or its next step is an audit."""
    if any(name in warning for name in reply.get("missing", ())):  # an export had to leave them out
        return True
    return any(part[:1] == ("audit",) for part in warning.parts)


def _group_by_reason(start: str, memories: Iterable[Remaining]) -> Iterator[Notice]:
    by_reason = defaultdict(list)
    for each in memories:
        by_reason[each["reason"]].append(each["id"])
    for reason, ids in by_reason.items():
        yield Notice("warn", f"{start} {join_names(ids)} ({reason}).")


def join_names(names: Sequence[str], count: int = 0) -> str:
    listed = ", ".join(names[:_NAMED])
    more = max(count, len(names)) - len(names[:_NAMED])
    return f"{listed} and {more:,} more" if more else listed


class Mailbox:
    """Keeps an action's notices for the page that follows it, which can take them only once."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[Notice]] = {}
        self._lock = threading.Lock()

    def put(self, notices: list[Notice]) -> str:
        with self._lock:
            if len(self._waiting) >= _MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]
            self._waiting[token := secrets.token_hex(4)] = notices
        return token

    def take(self, token: str) -> list[Notice]:
        with self._lock:
            return self._waiting.pop(token, [])
