"""What the buttons do, to one memory, to the selected ones, or to all that match."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ledger.api import Ledger
from ledger.errors import InputError, MemsealError, NotFoundError
from ledger.memory.replies import Entry
from ledger.web.lists import PAGE_SIZE, read_list
from ledger.web.rendering import count_memories
from ledger.web.results import Fields, Page, Redirect, find_back

_ASKS_FIRST = ("forget", "retag", "share")
_TRACED = 3
"""Up to this many memories, the question before forgetting says where else their text is."""

Action = Callable[[Ledger, list[Entry], Fields], str]


def apply(ledger: Ledger, fields: Fields) -> Redirect:
    """Do the action in `do`, after asking if it needs that, and return to where the person was."""
    back = find_back(fields if "back" in fields else {"back": str(Redirect("memory", fields))})
    try:
        action, handles = _read_request(fields)
        if "confirmed" not in fields and (action in _ASKS_FIRST or handles is None):
            return Redirect("confirm", fields)
        if handles is None:
            chosen = _read_all(ledger, fields, -1)
            if str(chosen["total"]) != fields.get("expect"):
                raise InputError("The list has changed since you were asked. Nothing was done. Look again.")
            entries = chosen["entries"]
        else:
            entries = ledger.browse(ids=handles)["entries"] if action != "forget" else []
        if action == "forget":  # by handle, since an altered record has no entry
            done = _forget(
                ledger, (handles or _list_handles(entries)) + fields.get("related", "").splitlines()
            )
            return replace(find_back(back.query) if back.path == "memory" else back, done=done)
        if not entries:
            raise NotFoundError("What you chose is no longer there. Nothing was done.")
        return replace(back, done=_ACTIONS[action](ledger, entries, fields))
    except MemsealError as error:
        if "back" not in fields:
            raise
        asked = {name: value for name, value in fields.items() if name != "confirmed"}
        return replace(Redirect("confirm", asked) if "confirmed" in fields else back, error=error)


def apply_now(action: str, ledger: Ledger, fields: Fields) -> Redirect:
    return apply(ledger, {**fields, "do": action, "confirmed": "on"})


def confirm(ledger: Ledger, fields: Fields) -> Page:
    action, handles = _read_request(fields := {"do": "forget", **fields})
    reply = ledger.browse(ids=handles) if handles else _read_all(ledger, fields, PAGE_SIZE)
    count = reply["total"]
    if handles and action == "forget":  # an altered record can still be erased
        count = min(count + reply.get("withheldCount", 0), len(handles))
    if not count:
        raise NotFoundError("What you chose is no longer there.")
    values: dict[str, Any] = {"action": action, "reply": reply, "count": count}
    if action == "forget" and handles and count <= _TRACED:
        values["related"] = ledger.forget_many(handles, dry_run=True)["related"]
    if action == "retag":
        values["labels"] = ledger.labels()
    return Page("confirm", values)


def _read_request(fields: Fields) -> tuple[str, list[str] | None]:
    """Return the action and the chosen handles, or None for all that match. A row's button beats the selection."""
    if (action := fields.get("do", "")) not in (*_ACTIONS, "forget"):
        raise InputError("There is no such action. Use one of the buttons.")
    if "all" in fields and not fields.get("id"):
        return action, None
    if not (handles := (fields.get("id") or fields.get("pick", "")).splitlines()):
        raise InputError("No memory is selected. Tick at least one.")
    return action, handles


def _read_all(ledger: Ledger, fields: Fields, limit: int) -> Any:
    back = find_back(fields)
    reply = read_list(ledger, back.path, back.query, limit) if back.path != "memory" else {}
    if "back" not in fields or "total" not in reply or reply.get("totalIsPartial"):
        raise InputError("This list cannot be selected whole. Narrow it, or tick its rows.")
    return reply


def _list_handles(entries: list[Entry]) -> list[str]:
    return [entry["handle"] for entry in entries]


def _report(verb: str, changed: int, entries: list[Entry], why: str) -> str:
    rest = f" {len(entries) - changed:,} did not change: {why}." * (changed < len(entries))
    return f"{verb} {count_memories(changed)}.{rest}"


def _forget(ledger: Ledger, handles: list[str]) -> str:
    return f"Forgot {count_memories(ledger.forget_many(handles)['count'])}."


def _archive(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    return _report("Archived", ledger.archive(_list_handles(entries))["count"], entries, "archived already")


def _restore(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    handles = _list_handles([entry for entry in entries if "supersededBy" not in entry])
    return _report(
        "Restored", ledger.restore(handles)["count"] if handles else 0, entries, "in recall, or replaced"
    )


def _pin(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    handles = _list_handles([entry for entry in entries if "supersededBy" not in entry])
    return _report("Pinned", ledger.pin(handles)["changed"] if handles else 0, entries, "pinned, or replaced")


def _unpin(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    return _report("Unpinned", ledger.unpin(_list_handles(entries))["changed"], entries, "not pinned")


def _retag(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    add, remove = (split_tags(fields.get(name, "")) for name in ("add", "remove"))
    # A stored tag may itself start with `#`, or hold a comma.
    remove += [f"#{tag}" for tag in remove] + [fields.get("remove", "").strip()] * bool(remove)
    reply = ledger.retag(_list_handles(entries), add=add, remove=remove)
    return f"Retagged {count_memories(reply['count'])}."


def split_tags(typed: str) -> list[str]:
    return [tag for each in typed.split(",") if (tag := each.strip().removeprefix("#").strip())]


def _share(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    handles = _list_handles([entry for entry in entries if entry.get("space", "personal") == "personal"])
    count = ledger.share(handles, team=fields.get("team", ""))["count"] if handles else 0
    return _report("Shared", count, entries, "in a team already, or left out")


def _reinforce(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    return f"Reinforced {count_memories(len(list(map(ledger.reinforce, _list_handles(entries)))))}."


def _deprecate(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    archived = sum(ledger.deprecate(handle)["archived"] for handle in _list_handles(entries))
    return f"Deprecated {count_memories(len(entries))}." + " That archived it." * (
        archived == len(entries) == 1
    )


def _keep_first(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    if len(entries) != 2 or any(entry.get("archived") or "supersededBy" in entry for entry in entries):
        raise InputError("One of the two has changed since this page was loaded. Nothing was done.")
    kept, other = _list_handles(entries)
    ledger.relate(kept, other, "supersedes")
    if entries[1].get("pinned"):
        ledger.pin([kept])
    return "Kept one. It replaces the other in recall."


def _make_rule(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    made = [ledger.create_antipattern(correction_id=handle)["id"] for handle in _list_handles(entries)]
    ledger.mark_reviewed("corrections", _list_handles(entries))
    return f"Made the antipattern {', '.join(made[:10])}."


def _mark(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    undo = fields["do"] == "reopen"
    count = ledger.mark_reviewed(find_back(fields).path, _list_handles(entries), undo=undo)["count"]
    return f"{'Reopened' if undo else 'Marked as done'}: {count:,}. No memory was changed."


_ACTIONS: dict[str, Action] = {
    "archive": _archive,
    "restore": _restore,
    "pin": _pin,
    "unpin": _unpin,
    "retag": _retag,
    "share": _share,
    "reinforce": _reinforce,
    "deprecate": _deprecate,
    "keep": _keep_first,
    "antipattern": _make_rule,
    "done": _mark,
    "reopen": _mark,
}


def sync(ledger: Ledger, fields: Fields) -> Redirect:
    try:
        reply = ledger.sync()
    except MemsealError as error:
        return Redirect("spaces", error=error)
    if reply["status"] == "failed":
        return Redirect("spaces", error=MemsealError("The sync did not finish everywhere."))
    return Redirect(
        "spaces", done=f"Synced. Records received: {reply['received']:,}, sent: {reply['sent']:,}."
    )
