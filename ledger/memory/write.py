"""Append a new memory or a new version of one, in a store that is open for writing."""

from collections.abc import Iterable

from ledger.errors import run, sentences
from ledger.memory import ids, validation
from ledger.memory.author import Author
from ledger.memory.origin import add_origin, has_reached_default
from ledger.memory.rating import mark_event, status_event
from ledger.memory.relations import find_copies, find_latest, list_current_versions, supersede
from ledger.memory.render import is_mine
from ledger.memory.replies import RememberReply, with_warnings
from ledger.memory.screening import find_secrets, join_texts, redact
from ledger.proof.events import Carried
from ledger.proof.members import (
    EXPIRES,
    MAX_CUES,
    OPTIONAL,
    is_expired,
    is_past_turn,
    read_cues,
    read_expiry,
    read_first_leaf,
    read_optional,
    read_subfolder,
    read_via,
    read_when,
)
from ledger.proof.record import Json
from ledger.proof.times import format_time, now_ms
from ledger.search.queries import duplicates, read_recency, read_states
from ledger.search.view import View
from ledger.store.index.fitness import BY_AGENT, BY_PERSON
from ledger.store.index.snapshot import Writer
from ledger.store.snapshot import VerifiedRecord
from ledger.system.places import list_with_parents


def inherit_labels(draft: Json, older: VerifiedRecord, omitted: Iterable[str]) -> Json:
    """Copy the omitted labels from the older version, or replacing a preference would confine it to one project."""
    draft, names = draft.copy(), set(omitted)
    if draft["content"] != older.data["content"]:
        names.discard("expires")  # "Staging is back" must not vanish when "Staging is down" would have
    if "project" in names:
        names |= {"checkout", *(member.name for member in OPTIONAL if member.follows_project)}
    elif draft.get("project") == older.data.get("project") and "checkout" not in draft:
        names.add("checkout")
    optional = {member.name for member in OPTIONAL}
    held = {name: value for name, value in older.data.items() if name not in optional} | read_optional(
        older.data
    )
    if held["type"] not in validation.TYPES:
        names.discard("type")
    for name in names:
        if name in held:
            draft[name] = held[name]
        else:
            draft.pop(name, None)
    return draft


def remember(
    writer: Writer, author: Author, draft: Json, older: VerifiedRecord | None, *, keep_pin: bool = False
) -> tuple[RememberReply, VerifiedRecord]:
    draft, secrets = author.complete(draft, older.data if older else None)
    if older and draft["content"] == older.data["content"]:
        draft = _keep_origin(writer, older, draft)
    memory = writer.append(draft)
    reply = _describe(memory)
    if others := duplicates(writer, memory, 4):
        reply["duplicateOf"] = ids.short_id(writer, others[0])
    if older:
        if "project" in reply:  # it may be inherited from a memory that the caller saw masked
            reply["project"] = redact(reply["project"], set())
        if _stays_cleared(writer, memory, older):
            writer.append(mark_event("clear", memory))
            secrets = []
        _replace(writer, memory, older, reply, keep_pin)
    if note := _explain_expiry(memory, older, writer.now):
        reply["note"] = sentences(reply.get("note"), note)
    if secrets:
        reply["secrets"] = secrets
        reply["note"] = sentences(author.explain(secrets, memory.data), reply.get("note"))
    return with_warnings(writer, reply), memory


def _explain_expiry(memory: VerifiedRecord, older: VerifiedRecord | None, now: int) -> str | None:
    if is_expired(memory.data, now):
        return "It has expired already, so it is stored but out of recall."
    if older and EXPIRES.read(older.data) and not EXPIRES.read(memory.data):
        return "The older memory had an expiry, and this one has none."
    return None


def explain_latest(
    writer: Writer, named: VerifiedRecord | None, older: VerifiedRecord | None, reply: RememberReply
) -> None:
    """Say so if a write replaced a later version than the one that it named, and name any that it left in recall."""
    if named and older and older.leaf != named.leaf and "supersedes" in reply:
        name = ids.unverified_id(writer, older.pos)
        note = f"That memory had been replaced already, so this replaces its latest version, {name}. "
        note += "If both hold, " + run("reinforce", name) + "."
        new = find_latest(writer, older)
        if others := [each.pos for each in list_current_versions(writer, named) if each.pos != new.pos]:
            names = ", ".join(ids.unverified_id(writer, pos) for pos in others)
            note += (
                f" Another replacement of it stays in recall: {names}. Replace that too, if it is outdated."
            )
        reply["note"] = sentences(note, reply.get("note"))


def remember_once(
    writer: Writer, author: Author, draft: Json, older: VerifiedRecord | None, here: str | None
) -> tuple[RememberReply, VerifiedRecord]:
    """Like `remember`, but answer with a live memory that has the same text and labels, and store no copy.

    If that is an agent's own, it gets the draft's cues and expiry, and its branch if that is the default one.
    """
    found = (copy for each in _list_with_wider(draft) for copy in find_copies(writer, each))
    copies = [copy for copy in found if _stands_for(copy.data, draft)]
    stored = max(copies, key=lambda copy: read_expiry(copy.data), default=None)
    if stored is None or is_expired(stored.data, writer.now):
        return remember(writer, author, draft, older)
    state = read_states(writer, [stored.pos])[stored.pos]
    may_change = not state.pinned and read_via(stored.data) == "agent" and is_mine(View(writer), stored)
    if not may_change and read_expiry(stored.data) < read_expiry(draft):
        return remember(writer, author, draft, older)
    notes = ["This is stored already, so no copy was made."]
    if state.disputed == BY_AGENT:  # to save it again is to say that it is right
        writer.append(mark_event("reinforce", stored))
    elif state.disputed == BY_PERSON:
        notes.append("A person has marked it as wrong.")
    if older and older.pos == stored.pos:
        older = None
    changed = []
    if not set(read_cues(draft)) <= set(read_cues(stored.data)):
        changed.append("cues")
    if read_expiry(draft) != read_expiry(stored.data):
        changed.append("expiry")
    if may_change and has_reached_default(stored.data, draft, here):
        changed.append("branch")
    if changed and may_change:
        cues = list(dict.fromkeys([*read_cues(draft), *read_cues(stored.data)]))[:MAX_CUES]
        branch = {"branch": draft["branch"]} if "branch" in changed else {}
        draft = add_origin(draft | {"cues": cues} if cues else draft, None, stored.data) | branch
        _, stored = remember(writer, author, draft, stored)
        notes.append(f"It now has this call's {' and '.join(changed)}, under this id.")
    elif changed:
        notes.append(f"It keeps its own {' and '.join(changed)}.")
    reply = _describe(stored)
    reply["id"], reply["existing"] = ids.short_id(writer, stored), True
    if older:
        _replace(writer, stored, older, reply, keep_pin=False)
    reply["note"] = sentences(*notes, reply.get("note"))
    return with_warnings(writer, reply), stored


def _list_with_wider(draft: Json) -> list[Json]:
    """Return the draft, and the same as it would be saved in each folder above, up to its repository's root."""
    folder = read_subfolder(draft)
    return [draft | {"folder": each} for each in (*list_with_parents(folder), None)] if folder else [draft]


def _stands_for(stored: Json, draft: Json) -> bool:
    """Return whether a stored copy comes unasked, and stops calls, wherever the draft would."""
    if read_via(stored) == "agent":
        return stored.get("savedIn") == draft.get("savedIn")
    return not is_past_turn(stored)


def _describe(memory: VerifiedRecord) -> RememberReply:
    data = memory.data
    reply: RememberReply = {
        "status": "remembered",
        "id": data["id"],
        "contentHash": data["contentHash"],
        "prevHash": data["prevHash"],
        "entryHash": data["entryHash"],
        "length": len(data["content"].encode("utf-16-le")) // 2,  # UTF-16 units, as in verifiable-memory-mcp
        "index": data["index"],
    }
    if "project" in data:
        reply["project"] = data["project"]
    if expires := EXPIRES.read(data):
        reply["expires"] = expires
    return reply


def _keep_origin(writer: Writer, older: VerifiedRecord, draft: Json) -> Json:
    """Return a draft that changes only labels, with the memory's date, identity, author and a correction's parts.

    Whoever changes when or where a memory applies becomes its author. A tag does not make an agent's text, or a
    captured turn, the user's own word.
    """
    first = read_first_leaf(older.data) or older.leaf
    source = {"kind": "relabel", "at": format_time(now_ms()), "first": first.hex(), "via": draft["via"]}
    for name in older.data.get("source", {}).keys() & {"file", "folder", "path", "start"}:
        source[name] = older.data["source"][name]  # so that `import --update` still knows the note
    draft = draft | {"createdAt": format_time(read_recency(writer, older.pos)), "source": source}
    if "details" in older.data:
        draft.setdefault("details", older.data["details"])
    if _read_reach(draft) == _read_reach(older.data):
        del draft["via"]
        if via := read_via(older.data):
            draft["via"] = via
    return draft


def _read_reach(memory: Json) -> tuple[object, ...]:
    return memory["type"], memory.get("project"), read_when(memory), read_expiry(memory)


def _stays_cleared(writer: Writer, memory: VerifiedRecord, older: VerifiedRecord) -> bool:
    """Return whether a new version's suspected secrets are all among those that a person cleared in the older."""
    if not read_states(writer, [older.pos])[older.pos].cleared:
        return False
    values = list_values(memory.data)
    return bool(values) and values <= list_values(older.data)


def list_values(memory: Json) -> set[str]:
    """Return the values of a memory's suspected secrets."""
    text = join_texts(memory)
    return {text[secret.start : secret.end] for secret in find_secrets(text)}


def _replace(
    writer: Writer, memory: VerifiedRecord, older: VerifiedRecord, reply: RememberReply, keep_pin: bool
) -> None:
    """Supersede a memory. If only its labels change, its fitness, counts and status carry over."""
    state, name = read_states(writer, [older.pos])[older.pos], memory.data["id"]
    is_relabelled = memory.data["contentHash"] == older.data["contentHash"]
    carried = Carried(state.fitness, state.accesses, state.reinforcements, state.disputed, state.briefed)
    supersede(writer, memory, older, reply, carried if is_relabelled else None)
    reply["supersedes"] = ids.short_id(writer, older)
    if is_relabelled and state.archived:
        writer.append(status_event("archive", memory))
        note = "It is archived, like the memory that it replaces. To bring it back, " + run("restore", name)
        reply["note"] = sentences(reply.get("note"), note + ".")
    elif state.pinned and keep_pin:
        writer.append(mark_event("pin", memory))
    elif state.pinned:
        note = "The older memory was pinned, and this one is not. To pin it, " + run("pin", name)
        reply["note"] = sentences(reply.get("note"), note + ".")
