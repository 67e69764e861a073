"""What `Ledger(agent=True)` adds to every method, including those that are added later: receipts, and refusals."""

import json
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar

from ledger.errors import sentences
from ledger.memory.receipts import UNSAVED, ReceiptDraft
from ledger.memory.spaces import Spaces

T = TypeVar("T")

FOR_PERSON = {
    "pin", "unpin", "scan_clear", "mark_reviewed", "share", "project_merge", "project_off", "project_on",
    "trust_add", "trust_remove", "recover", "sync_keys", "invite", "join",
    "team_create", "team_project", "team_remove", "team_admin", "team_leave",
}  # fmt: skip
"""These record a person's judgement, or decide whom the store trusts and who can read it. No tool does either."""
_SHOWING_NOTHING = {"in_space", "with_session", "for_agent", "without_receipts", "put", "put_many", "delete"}
_BARE = {"get", "get_item", "items"}
"""They return the program's own data, which has no room for a nonce or a warning."""


def guarding_agents(cls: type[T]) -> type[T]:
    for name, method in list(vars(cls).items()):
        if name in FOR_PERSON:
            setattr(cls, name, _refuse_agents(method))
        elif isfunction(method) and not name.startswith("_") and name not in _SHOWING_NOTHING:
            setattr(cls, name, _add_receipt(method))
    return cls


def _refuse_agents(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def checked(self: Any, /, *args: Any, **options: Any) -> Any:
        self._caller.require_person(f"call `{method.__name__}`")
        return method(self, *args, **options)

    return checked


def _add_receipt(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def receipted(self: Any, /, *args: Any, **options: Any) -> Any:
        caller = self._caller
        if not caller.issues_receipts:
            return method(self, *args, **options)
        # Threads share a `Ledger`, so each call collects what it shows in a copy.
        receipt, own = ReceiptDraft(method.__name__, caller.author), copy(self)
        own._caller = replace(
            caller, given_workplace=caller.workplace, receipt=receipt, issues_receipts=False
        )
        reply = method(own, *args, **options)
        if receipt.shown:
            _issue(self._spaces, receipt, reply)
        return reply

    return receipted


def _issue(spaces: Spaces, receipt: ReceiptDraft, reply: Any) -> None:
    """Queue the receipt of `json.dumps(reply)`. A bare value is hashed with a nonce that nobody learns."""
    hashed = {"reply": reply} if receipt.tool in _BARE else reply
    hashed["nonce"] = receipt.nonce
    if not spaces.issue(receipt, json.dumps(hashed)):
        hashed["warning"] = sentences(hashed.get("warning"), UNSAVED)
        spaces.issue_later(receipt, json.dumps(hashed))
