"""What the buttons do to the memories that were chosen.

Forget needs no `--allow-forget`, which applies only to agents.
"""

from collections.abc import Callable

from ledger.api import Ledger
from ledger.errors import InputError
from ledger.memory.replies import Entry
from ledger.web.notices import Notice, join_names
from ledger.web.rendering import count_memories, count_of
from ledger.web.results import Fields, find_back

_NOTHING = Notice("warn", "Nothing was done.")

Action = Callable[[Ledger, list[Entry], Fields], Notice]
"""It gets the unmasked store, so that no masked text is ever saved, and reports only counts and ids.

In an action on pairs, each entry has the other memory as its `older`.
"""


def list_handles(entries: list[Entry]) -> list[str]:
    """Return each row's handle, or a pair's two."""
    return [each["handle"] for entry in entries for each in (entry, entry.get("older")) if each]


def list_theirs(entries: list[Entry]) -> list[str]:
    """Return the memories that only a teammate can erase."""
    return [entry["handle"] for entry in entries if entry.get("erasable") is False]


def list_erasable(entries: list[Entry]) -> list[str]:
    """Return the memories that are mine to erase. If none is, return all, so that the refusal says whose they are."""
    theirs = set(list_theirs(entries))
    handles = list_handles(entries)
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
    count = ledger.forget_many(list_erasable(entries) + list_handles(ticked))["count"]
    text = f"Forgot {count_memories(count)}."
    if theirs := list_theirs(entries):
        text += f" Left, as only a teammate can erase them: {len(theirs):,}."
    return Notice("good", text)


def _clear(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    count = ledger.scan_clear(list_handles(entries))["changed"]
    return _report("Unmasked, for agents too:", count, entries, "no secret is suspected")


def _archive(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    count = ledger.archive(list_handles(entries))["count"]
    return _report("Archived", count, entries, "archived already").add(_name_successors(entries))


def _restore(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    handles = list_handles([entry for entry in entries if "supersededBy" not in entry])
    count = ledger.restore(handles)["count"] if handles else 0
    return _report("Restored", count, entries, "in recall, replaced or expired")


def _pin(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    latest = [entry for entry in entries if "supersededBy" not in entry]
    count = ledger.pin(list_handles(latest))["changed"] if latest else 0
    restored = sum("archived" in entry for entry in latest)
    outcome = f"That restored {restored:,}." if restored else ""
    return _report("Pinned", count, entries, "pinned, or replaced").add(outcome)


def _unpin(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    count = ledger.unpin(list_handles(entries))["changed"]
    return _report("Unpinned", count, entries, "not pinned").add(_name_successors(entries))


def _retag(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    add, remove = (split_tags(fields.get(name, "")) for name in ("add", "remove"))
    if remove:  # a stored tag may itself start with `#`, or hold a comma
        remove += [f"#{tag}" for tag in remove] + [fields["remove"].strip()]
    reply = ledger.retag(list_handles(entries), add=add, remove=remove)
    return _report("Retagged", reply["count"], entries, "tagged so already, or left as they are")


def split_tags(typed: str) -> list[str]:
    return [tag for each in typed.split(",") if (tag := each.strip().removeprefix("#").strip())]


def _share(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    handles = list_handles([entry for entry in entries if entry.get("space", "personal") == "personal"])
    count = ledger.share(handles, team=fields.get("team", ""))["count"] if handles else 0
    return _report("Shared", count, entries, "in a team already, or left out")


def _reinforce(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    for handle in list_handles(entries):
        ledger.reinforce(handle)
    return Notice("good", f"Reinforced {count_memories(len(entries))}.")


def _deprecate(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    archived = sum(ledger.deprecate(handle)["archived"] for handle in list_handles(entries))
    outcome = " That archived it." if archived and len(entries) == 1 else ""
    return Notice("good", f"Deprecated {count_memories(len(entries))}.{outcome}").add(
        _name_successors(entries)
    )


def _is_retired(entry: Entry) -> bool:
    return bool(entry.keys() & {"archived", "supersededBy", "expired"})


def _keep_one(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    """Let one of each pair replace the other. Where pairs share memories, the one to keep must come last."""
    pairs = [list_handles([entry]) for entry in entries]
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
    made = [ledger.create_antipattern(correction_id=handle)["id"] for handle in list_handles(entries)]
    ledger.mark_reviewed("corrections", list_handles(entries))
    return Notice("good", f"Made the antipattern {join_names(made)}.")


def _mark(ledger: Ledger, entries: list[Entry], fields: Fields) -> Notice:
    undo = fields["do"] == "reopen"
    count = ledger.mark_reviewed(find_back(fields).path, list_handles(entries), undo=undo)["count"]
    return Notice("good", f"{'Reopened' if undo else 'Marked as done'}: {count:,}. No memory was changed.")


ACTIONS: dict[str, Action] = {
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
