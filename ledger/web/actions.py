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
from ledger.proof.text import quoted
from ledger.web.lists import PAGE_SIZE, read_list
from ledger.web.notices import Notice, join_names
from ledger.web.rendering import count_memories, count_of
from ledger.web.results import PAIRS, Fields, MaskedLedger, Page, Redirect, find_back, read_moment

_ASKS_FIRST = ("forget", "retag", "share")
_NOTHING = Notice("warn", "Nothing was done.")
_COMPARED = 500
"""How many of "all that match" must be the same memories when the person confirms, and are traced."""

Action = Callable[[Ledger, list[Entry], Fields], Notice]
"""It gets the unmasked store, so that no masked text is ever saved, and reports only counts and ids.

In an action on pairs, each entry has the other memory as its `older`.
"""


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
            entries = _look_up(ledger, handles, fields)["entries"]
        if not entries:
            raise NotFoundError("What you chose is no longer there. Nothing was done.")
        done = _ACTIONS[action](ledger.unmasked(), entries, fields)
        if handles and (gone := len(set(handles)) - len(entries)):
            done = done.add(f"Left out, as forgotten or withheld meanwhile: {gone:,}.")
        if action == "forget" and back.path == "memory":
            back = find_back(back.query)
        return replace(back, done=done)
    except MemsealError as error:
        if "back" not in fields:
            raise
        asked = {name: value for name, value in fields.items() if name != "confirmed"}
        return replace(
            Redirect("confirm", asked) if "confirmed" in fields else _tick_again(fields), error=error
        )


def _tick_again(fields: Fields) -> Redirect:
    """Return the page from which the person came, with the rows that they had ticked."""
    back = find_back(fields)
    ticked = "all" if "all" in fields else fields.get("pick", "")
    return replace(back, query={**back.query, "ticked": ticked})


def confirm(ledger: Ledger, fields: Fields) -> Page:
    fields = {"do": "forget", **fields}
    action, handles = _read_request(fields)
    reply = _look_up(ledger, handles, fields) if handles else _read_all(ledger, fields, _COMPARED)
    if not (count := reply["total"]):
        raise NotFoundError("What you chose is no longer there.")
    values: dict[str, Any] = {"action": action, "count": count, "expect": _hash_list(reply)}
    values |= {"cancel": str(_tick_again(fields)), "is_pairs": _is_on_pairs(fields)}
    values["reply"] = reply | {"entries": reply["entries"][:PAGE_SIZE]}
    if action == "forget":
        values["theirs"] = _list_theirs(reply["entries"])
        related = ledger.forget_many(_list_erasable(reply["entries"]), dry_run=True)["related"]
        values["related"], values["traced"] = _read_related(ledger, related), len(reply["entries"])
    if action == "retag":
        values["labels"] = ledger.labels()
    return Page("confirm", values)


def switch_project(ledger: Ledger, fields: Fields) -> Redirect:
    """Turn memory on or off in the project that the button names."""
    if not (name := (fields.get("on") or fields.get("off", "")).strip()):
        raise InputError("No project was chosen. Use one of the buttons under Projects.")
    reply = ledger.project_on(name) if "on" in fields else ledger.project_off(name)
    return Redirect(
        "projects", done=Notice("good", f"Memory is {reply['status']} in {quoted(reply['project'], 300)}.")
    )


def _is_on_pairs(fields: Fields) -> bool:
    return fields["do"] in ("keep", "keep-older") or (
        fields["do"] in ("done", "reopen") and find_back(fields).path == PAIRS
    )


def _look_up(ledger: Ledger, handles: list[str], fields: Fields) -> Any:
    """Return the rows that these handles name. A pair is left out if one of the two is gone."""
    if not _is_on_pairs(fields):
        return _read_verified(ledger, handles)
    found = [_read_verified(ledger, pair.splitlines())["entries"] for pair in handles]
    pairs = [pair[0] | {"older": pair[1]} for pair in found if len(pair) == 2]
    return {"entries": pairs, "total": len(pairs)}


def _read_verified(ledger: Ledger, handles: list[str]) -> Any:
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
    """Return the action and the chosen handles, or None for all that match. A row's button beats the selection.

    A pair's handle is those of its memories, on two lines.
    """
    if (action := fields.get("do", "")) not in _ACTIONS:
        raise InputError("There is no such action. Use one of the buttons.")
    if "all" in fields and not fields.get("id"):
        return action, None
    if not (handles := (fields.get("id") or fields.get("pick", "")).splitlines()):
        raise InputError("No memory is selected. Tick at least one.")
    if not _is_on_pairs(fields):
        return action, handles
    return action, [fields["id"]] if fields.get("id") else [pair.replace("+", "\n") for pair in handles]


def _read_all(ledger: Ledger, fields: Fields, limit: int) -> Any:
    back = find_back(fields)
    if read_moment(back.query):
        raise InputError("This list is of the past, which cannot be changed. Go back to today first.")
    reply = read_list(ledger, back.path, back.query, limit) if back.path != "memory" else {}
    is_same_kind = _is_on_pairs(fields) == (back.path == PAIRS)
    if "back" not in fields or not is_same_kind or "total" not in reply or reply.get("totalIsPartial"):
        raise InputError("This list cannot be selected whole. Narrow it, or tick its rows.")
    return reply


def _list_handles(entries: list[Entry]) -> list[str]:
    """Return each row's handle, or a pair's two."""
    return [each["handle"] for entry in entries for each in (entry, entry.get("older")) if each]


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


def _report(verb: str, changed: int, entries: list[Entry], why: str) -> Notice:
    done = Notice("good", f"{verb} {count_memories(changed)}.") if changed else _NOTHING
    return done.add(f"{len(entries) - changed:,} did not change: {why}.") if changed < len(entries) else done


def _name_successors(entries: list[Entry]) -> str:
    """Say what an action missed: a row may have been replaced since its page was loaded."""
    newer = {entry["supersededBy"] for entry in entries if "supersededBy" in entry}
    newer -= {entry["id"] for entry in entries}
    return f"Newer versions were left as they are: {join_names(sorted(newer))}." if newer else ""


def _forget(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    ticked = ledger.browse(ids=fields.get("related", "").splitlines())["entries"]
    count = ledger.forget_many(_list_erasable(entries) + _list_handles(ticked))["count"]
    text = f"Forgot {count_memories(count)}."
    if theirs := _list_theirs(entries):
        text += f" Left, as only a teammate can erase them: {len(theirs):,}."
    return Notice("good", text)


def _clear(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    count = ledger.scan_clear(_list_handles(entries))["changed"]
    return _report("Unmasked, for agents too:", count, entries, "no secret is suspected")


def _archive(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    count = ledger.archive(_list_handles(entries))["count"]
    return _report("Archived", count, entries, "archived already").add(_name_successors(entries))


def _restore(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    handles = _list_handles([entry for entry in entries if "supersededBy" not in entry])
    count = ledger.restore(handles)["count"] if handles else 0
    return _report("Restored", count, entries, "in recall, replaced or expired")


def _pin(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    latest = [entry for entry in entries if "supersededBy" not in entry]
    count = ledger.pin(_list_handles(latest))["changed"] if latest else 0
    restored = sum("archived" in entry for entry in latest)
    outcome = f"That restored {restored:,}." if restored else ""
    return _report("Pinned", count, entries, "pinned, or replaced").add(outcome)


def _unpin(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    count = ledger.unpin(_list_handles(entries))["changed"]
    return _report("Unpinned", count, entries, "not pinned").add(_name_successors(entries))


def _retag(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    add, remove = (split_tags(fields.get(name, "")) for name in ("add", "remove"))
    if remove:  # a stored tag may itself start with `#`, or hold a comma
        remove += [f"#{tag}" for tag in remove] + [fields["remove"].strip()]
    reply = ledger.retag(_list_handles(entries), add=add, remove=remove)
    return _report("Retagged", reply["count"], entries, "tagged so already, or left as they are")


def split_tags(typed: str) -> list[str]:
    return [tag for each in typed.split(",") if (tag := each.strip().removeprefix("#").strip())]


def _share(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    handles = _list_handles([entry for entry in entries if entry.get("space", "personal") == "personal"])
    count = ledger.share(handles, team=fields.get("team", ""))["count"] if handles else 0
    return _report("Shared", count, entries, "in a team already, or left out")


def _reinforce(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    for handle in _list_handles(entries):
        ledger.reinforce(handle)
    return Notice("good", f"Reinforced {count_memories(len(entries))}.")


def _deprecate(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    archived = sum(ledger.deprecate(handle)["archived"] for handle in _list_handles(entries))
    outcome = " That archived it." if archived and len(entries) == 1 else ""
    return Notice("good", f"Deprecated {count_memories(len(entries))}.{outcome}").add(
        _name_successors(entries)
    )


def _is_retired(entry: Entry) -> bool:
    return bool(entry.keys() & {"archived", "supersededBy", "expired"})


def _keep_one(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    """Let one of each pair replace the other. Where pairs share memories, the one to keep must come last."""
    pairs = [_list_handles([entry]) for entry in entries]
    pairs = pairs[::-1] if fields["do"] == "keep" else [pair[::-1] for pair in pairs]
    settled = 0
    for kept, other in pairs:
        now = ledger.browse(ids=[kept, other])["entries"]
        if len(now) == 2 and not any(map(_is_retired, now)):
            ledger.relate(kept, other, "supersedes")
            if now[1].get("pinned"):
                ledger.pin([kept])
            settled += 1
    if not settled:
        raise InputError("One of the two has changed since this page was loaded. Nothing was done.")
    if len(pairs) == 1:
        return Notice("good", "Kept one. It replaces the other in recall.")
    done = Notice("good", f"Kept one in {count_of(settled, 'pair')}. It replaces the other in recall.")
    if settled < len(pairs):
        return done.add(f"In {len(pairs) - settled:,} more, one of the two had left recall by then.")
    return done


def _make_rule(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    if any(map(_is_retired, entries)):
        raise InputError("The correction has changed since this page was loaded. Nothing was done.")
    made = [ledger.create_antipattern(correction_id=handle)["id"] for handle in _list_handles(entries)]
    ledger.mark_reviewed("corrections", _list_handles(entries))
    return Notice("good", f"Made the antipattern {join_names(made)}.")


def _mark(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    undo = fields["do"] == "reopen"
    count = ledger.mark_reviewed(find_back(fields).path, _list_handles(entries), undo=undo)["count"]
    return Notice("good", f"{'Reopened' if undo else 'Marked as done'}: {count:,}. No memory was changed.")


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
    "keep": _keep_one,
    "keep-older": _keep_one,
    "antipattern": _make_rule,
    "done": _mark,
    "reopen": _mark,
}
