"""What the buttons do, to one memory, to the selected ones, or to all that match.

Forget needs no `--allow-forget`, which applies only to agents.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ledger.api import Ledger
from ledger.errors import AUDIT, InputError, IntegrityError, MemsealError, NotFoundError
from ledger.memory.replies import Entry, Remaining
from ledger.web.lists import PAGE_SIZE, read_list
from ledger.web.notices import join_names
from ledger.web.rendering import count_memories
from ledger.web.results import Fields, MaskedLedger, Page, Redirect, find_back

_ASKS_FIRST = ("forget", "retag", "share")
_TRACED = 3
"""Up to this many memories, the question before forgetting says where else their text is."""
_COMPARED = 500
"""How many of "all that match" must be the same memories when the person confirms."""

Action = Callable[[Ledger, list[Entry], Fields], str]
"""It gets the unmasked store, so that no masked text is ever saved, and reports only counts and ids."""


def apply(ledger: MaskedLedger, fields: Fields) -> Redirect:
    """Do the action in `do`, after asking if it needs that, and return to where the person was."""
    back = find_back(fields) if "back" in fields else Redirect("memory", fields)
    try:
        action, handles = _read_request(fields)
        if "confirmed" not in fields and (action in _ASKS_FIRST or handles is None):
            return Redirect("confirm", fields)
        if handles is None:
            chosen = _read_all(ledger, fields, -1)
            if _hash_list(chosen) != fields.get("expect"):
                raise InputError("The list has changed since you were asked. Nothing was done. Look again.")
            entries = chosen["entries"]
        else:
            entries = _look_up(ledger, handles)["entries"]
        if not entries:
            raise NotFoundError("What you chose is no longer there. Nothing was done.")
        done = _ACTIONS[action](ledger.unmasked(), entries, fields)
        if handles and (gone := len(set(handles)) - len(entries)):
            done += f" Left out, as forgotten or withheld meanwhile: {gone:,}."
        if action == "forget" and back.path == "memory":
            back = find_back(back.query)
        return replace(back, done=done)
    except MemsealError as error:
        if "back" not in fields:
            raise
        asked = {name: value for name, value in fields.items() if name != "confirmed"}
        return replace(Redirect("confirm", asked) if "confirmed" in fields else back, error=error)


def confirm(ledger: Ledger, fields: Fields) -> Page:
    fields = {"do": "forget", **fields}
    action, handles = _read_request(fields)
    reply = _look_up(ledger, handles) if handles else _read_all(ledger, fields, _COMPARED)
    if not (count := reply["total"]):
        raise NotFoundError("What you chose is no longer there.")
    values: dict[str, Any] = {"action": action, "count": count, "expect": _hash_list(reply)}
    values["reply"] = reply | {"entries": reply["entries"][:PAGE_SIZE]}
    if action == "forget":
        values["theirs"] = _list_theirs(reply["entries"])
        if handles and count <= _TRACED:
            related = ledger.forget_many(_list_erasable(reply["entries"]), dry_run=True)["related"]
            values["related"] = _read_related(ledger, related[:PAGE_SIZE])
            values["related_count"] = len(related)
    if action == "retag":
        values["labels"] = ledger.labels()
    return Page("confirm", values)


def _look_up(ledger: Ledger, handles: list[str]) -> Any:
    """Return the memories that verify. No action reaches another: to forget it would erase its good copies too."""
    reply = ledger.browse(ids=handles)
    if reply.get("withheld") and not reply["entries"]:
        cause = "What you chose is not what was signed, so nothing was done. "
        raise IntegrityError(cause + "To restore it, " + AUDIT, code="record_altered")
    return reply


def _read_related(ledger: Ledger, related: list[Remaining]) -> list[tuple[Remaining, Entry | None]]:
    """Pair each related memory with its entry. One that fails verification has none."""
    entries = ledger.browse(ids=[each["id"] for each in related])["entries"]
    by_name = {name: entry for entry in entries for name in (entry["id"], entry["handle"])}
    return [(each, by_name.get(each["id"])) for each in related]


def _read_request(fields: Fields) -> tuple[str, list[str] | None]:
    """Return the action and the chosen handles, or None for all that match. A row's button beats the selection."""
    if (action := fields.get("do", "")) not in _ACTIONS:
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


def _hash_list(reply: Any) -> str:
    """Tell one list from another, even if as many memories have come as have gone."""
    handles = sorted(_list_handles(reply["entries"][:_COMPARED]))
    return hashlib.sha256(repr((reply["total"], handles)).encode()).hexdigest()[:16]


def _list_theirs(entries: list[Entry]) -> list[str]:
    """Return the memories that only a teammate can erase."""
    return [entry["handle"] for entry in entries if entry.get("erasable") is False]


def _list_erasable(entries: list[Entry]) -> list[str]:
    """Return the memories that are mine to erase. If none is, return all, so that the refusal says whose they are."""
    theirs = set(_list_theirs(entries))
    handles = _list_handles(entries)
    return [handle for handle in handles if handle not in theirs] or handles


def _report(verb: str, changed: int, entries: list[Entry], why: str) -> str:
    text = f"{verb} {count_memories(changed)}."
    if changed < len(entries):
        text += f" {len(entries) - changed:,} did not change: {why}."
    return text


def _name_successors(entries: list[Entry]) -> str:
    """Say what an action missed: a row may have been replaced since its page was loaded."""
    newer = {entry["supersededBy"] for entry in entries if "supersededBy" in entry}
    newer -= {entry["id"] for entry in entries}
    return f" Newer versions were left as they are: {join_names(sorted(newer))}." if newer else ""


def _forget(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    ticked = ledger.browse(ids=fields.get("related", "").splitlines())["entries"]
    count = ledger.forget_many(_list_erasable(entries) + _list_handles(ticked))["count"]
    text = f"Forgot {count_memories(count)}."
    if theirs := _list_theirs(entries):
        text += f" Left, as only a teammate can erase them: {len(theirs):,}."
    return text


def _clear(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    count = ledger.scan_clear(_list_handles(entries))["changed"]
    return _report("Unmasked, for agents too:", count, entries, "no secret is suspected")


def _archive(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    count = ledger.archive(_list_handles(entries))["count"]
    return _report("Archived", count, entries, "archived already") + _name_successors(entries)


def _restore(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    handles = _list_handles([entry for entry in entries if "supersededBy" not in entry])
    count = ledger.restore(handles)["count"] if handles else 0
    return _report("Restored", count, entries, "in recall, or replaced")


def _pin(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    latest = [entry for entry in entries if "supersededBy" not in entry]
    count = ledger.pin(_list_handles(latest))["changed"] if latest else 0
    restored = sum("archived" in entry for entry in latest)
    outcome = f" That restored {restored:,}." if restored else ""
    return _report("Pinned", count, entries, "pinned, or replaced") + outcome


def _unpin(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    count = ledger.unpin(_list_handles(entries))["changed"]
    return _report("Unpinned", count, entries, "not pinned") + _name_successors(entries)


def _retag(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    add, remove = (split_tags(fields.get(name, "")) for name in ("add", "remove"))
    if remove:  # a stored tag may itself start with `#`, or hold a comma
        remove += [f"#{tag}" for tag in remove] + [fields["remove"].strip()]
    reply = ledger.retag(_list_handles(entries), add=add, remove=remove)
    return _report("Retagged", reply["count"], entries, "tagged so already, or left as they are")


def split_tags(typed: str) -> list[str]:
    return [tag for each in typed.split(",") if (tag := each.strip().removeprefix("#").strip())]


def _share(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    handles = _list_handles([entry for entry in entries if entry.get("space", "personal") == "personal"])
    count = ledger.share(handles, team=fields.get("team", ""))["count"] if handles else 0
    return _report("Shared", count, entries, "in a team already, or left out")


def _reinforce(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    for handle in _list_handles(entries):
        ledger.reinforce(handle)
    return f"Reinforced {count_memories(len(entries))}."


def _deprecate(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    archived = sum(ledger.deprecate(handle)["archived"] for handle in _list_handles(entries))
    outcome = " That archived it." if archived and len(entries) == 1 else ""
    return f"Deprecated {count_memories(len(entries))}.{outcome}{_name_successors(entries)}"


def _is_retired(entry: Entry) -> bool:
    return "archived" in entry or "supersededBy" in entry


def _keep_first(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    if len(entries) != 2 or any(map(_is_retired, entries)):
        raise InputError("One of the two has changed since this page was loaded. Nothing was done.")
    kept, other = _list_handles(entries)
    ledger.relate(kept, other, "supersedes")
    if entries[1].get("pinned"):
        ledger.pin([kept])
    return "Kept one. It replaces the other in recall."


def _make_rule(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    if any(map(_is_retired, entries)):
        raise InputError("The correction has changed since this page was loaded. Nothing was done.")
    made = [ledger.create_antipattern(correction_id=handle)["id"] for handle in _list_handles(entries)]
    ledger.mark_reviewed("corrections", _list_handles(entries))
    return f"Made the antipattern {join_names(made)}."


def _mark(ledger: Ledger, entries: list[Entry], fields: Fields) -> str:
    undo = fields["do"] == "reopen"
    count = ledger.mark_reviewed(find_back(fields).path, _list_handles(entries), undo=undo)["count"]
    return f"{'Reopened' if undo else 'Marked as done'}: {count:,}. No memory was changed."


_ACTIONS: dict[str, Action] = {
    "forget": _forget,
    "clear": _clear,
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
