"""Links between memories, and replacing one memory with another."""

from collections.abc import Iterable, Iterator

from ledger.errors import InputError, sentences
from ledger.memory import ids, validation
from ledger.memory.paging import is_listed
from ledger.memory.render import End, find_relations, resolve_end
from ledger.memory.replies import Conflicts, RelateReply, Superseding, with_warnings
from ledger.memory.screening import find_secrets
from ledger.proof.events import Carried, Event, Ref
from ledger.proof.members import FOLDER, is_private, read_via, read_when
from ledger.proof.record import Json, content_hash
from ledger.proof.text import quoted
from ledger.search.filters import Filters
from ledger.search.queries import duplicates, find_by_text, list_flagged, list_pinned, read_states
from ledger.search.style import RULE
from ledger.search.view import View
from ledger.store.index.fitness import Effect
from ledger.store.index.projects import project_key
from ledger.store.index.schema import hash_prefix, locate, text_key
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.snapshot import VerifiedRecord

DERIVED_FROM = "derived_from"
MAX_LISTED = 500


def relation_event(source: VerifiedRecord, target: VerifiedRecord, relation: str) -> Json:
    ends = {"from": ids.ref_to(source).members(), "to": ids.ref_to(target).members()}
    return {"op": "relate", **ends, "relation": relation}


def link(writer: Writer, source: VerifiedRecord, target: VerifiedRecord, relation: str) -> None:
    writer.append(relation_event(source, target, relation))


def find_derivations(snapshot: Snapshot, memory: VerifiedRecord) -> list[Event]:
    """Return the events that link an antipattern to this memory as its source."""
    links = find_relations(snapshot, memory, Effect.RELATED_FROM)
    return [event for _, event in links if event.relation == DERIVED_FROM]


def relate(writer: Writer, from_id: str, to_id: str, relation: str) -> RelateReply:
    kind = (validation.check_label("relation", relation) or "").strip()
    if not kind:
        raise InputError("`relation` is empty. Name the link, such as supersedes, supports or contradicts.")
    if found := find_secrets(kind):
        message = (
            f"`relation` seems to hold a secret ({found[0].kind}), and a link cannot be erased. Use a word."
        )
        raise InputError(message, code="secret_refused")
    kind = "supersedes" if kind.lower() == "supersedes" else kind
    source, target = ids.require(writer, from_id), ids.require(writer, to_id)
    if source.pos == target.pos:
        raise InputError("A memory cannot be related to itself. Pass two different ids.")
    from_name, to_name = source.data["id"], target.data["id"]
    reply: RelateReply = {"status": "related", "from": from_name, "to": to_name, "relation": kind}
    if kind != "supersedes":
        link(writer, source, target, kind)
    elif target.pos in [later.pos for later in iter_successors(writer, source)][1:]:
        raise InputError(
            f"{quoted(to_id)} is a later version of {quoted(from_id)}, so this would hide every version. "
            f"Reinforce {quoted(from_id)} first, to bring it back."
        )
    else:
        supersede(writer, source, target, reply)
    return with_warnings(writer, reply)


def supersede(
    writer: Writer,
    newer: VerifiedRecord,
    older: VerifiedRecord,
    reply: Superseding,
    carried: Carried | None = None,
) -> None:
    """Supersede a memory and its duplicates, or the next recall would show one of them in its place.

    To undo that, supersede the other way round or reinforce the older one. Forgetting the newer one does not.
    """
    successors = list(iter_successors(writer, older))
    carries = {"carries": carried._asdict()} if carried else {}
    writer.append(relation_event(newer, older, "supersedes") | carries)
    if successors and newer.pos not in {later.pos for later in successors}:
        latest = ids.short_id(writer, successors[-1])
        reply["note"] = (
            f"That memory was already replaced, and its latest version, {latest}, stays in recall. "
            "Replace that one too, if it is outdated."
        )
    if newer.data["contentHash"] != older.data["contentHash"]:
        spared = {later.pos for later in (*successors, *iter_successors(writer, newer))}
        spared.update([older.pos], list_pinned(writer))
        if read_via(newer.data) != "person":
            spared.update(list_flagged(writer, RULE))
        if others := [other for other in find_copies(writer, older.data) if other.pos not in spared]:
            reply["alsoSupersedes"] = [ids.short_id(writer, other) for other in others[:MAX_LISTED]]
            writer.append_all([relation_event(newer, other, "supersedes") for other in others])


def find_copies(snapshot: Snapshot, memory: Json) -> list[VerifiedRecord]:
    """Return the active memories that have this one's text and labels, oldest first. It may be a draft."""
    positions = [row[0] for row in find_by_text(snapshot, [text_key(content_hash(memory["content"]))])]
    active = [pos for pos, state in read_states(snapshot, positions).items() if state.is_active]
    wanted = _identify(memory)
    return [other for _, other in sorted(snapshot.verify(active).items()) if _identify(other.data) == wanted]


def _identify(memory: Json) -> tuple[object, ...]:
    tags, category = {tag.casefold() for tag in memory["tags"]}, memory.get("category", "").casefold()
    place = project_key(memory), FOLDER.read(memory), is_private(memory)
    return memory["content"], memory["type"], tags, category, place, set(read_when(memory))


def list_replaced(snapshot: Snapshot, memory: VerifiedRecord) -> list[VerifiedRecord]:
    """Return the other texts that are out of recall because of this memory, or of a version with its text."""
    replaced, versions, seen = [], [memory], {memory.pos}
    while versions:
        newer = versions.pop()
        for _, event in find_relations(snapshot, newer, Effect.SUPERSEDES):
            older = resolve_end(snapshot, event, 1)[1]
            if older is None or older.pos in seen:
                continue
            if read_states(snapshot, [older.pos])[older.pos].superseded_by != hash_prefix(newer.leaf):
                continue
            seen.add(older.pos)
            if older.data["contentHash"] == memory.data["contentHash"]:
                versions.append(older)
            else:
                replaced.append(older)
    return replaced


def add_conflicts(
    view: View, memories: Iterable[VerifiedRecord], reply: Conflicts, *, unwanted: bool = False
) -> None:
    """Name what recall shows against these memories' states: an inactive one's copy, or an active one's replacement.

    `unwanted` names the copies of an active memory too.
    """
    copies, rivals = dict[bytes, VerifiedRecord](), dict[bytes, VerifiedRecord]()
    for memory in memories:
        snapshot = view.home(memory)
        is_active = _is_active(snapshot, memory)
        if (unwanted or not is_active) and len(copies) < MAX_LISTED:
            versions = {each.leaf for each in (memory, *iter_successors(snapshot, memory))}
            for space in view.spaces:
                same = duplicates(space, memory._replace(pos=-1), MAX_LISTED, active_only=True)
                shown = (other for other in same if is_listed(view, Filters(active_only=True), other))
                copies |= {other.leaf: other for other in shown if other.leaf not in versions}
        if not is_active:
            continue
        for _, event in find_relations(snapshot, memory, Effect.SUPERSEDED):
            if latest := _find_replacement(snapshot, event):
                state = read_states(snapshot, [latest.pos])[latest.pos]
                if latest.pos != memory.pos and state.is_active and not state.disputed:
                    rivals[latest.leaf] = latest
    if copies:
        reply["sameText"], names = _name(view, copies.values())
        reply["note"] = f"Recall can still show this text, from {names}. Deprecate or archive each copy too."
    if rivals:
        reply["conflictsWith"], names = _name(view, rivals.values())
        note = f"This was replaced by {names}, and now recall shows both. Keep the one that is right."
        reply["note"] = sentences(reply.get("note"), note)


def _find_replacement(snapshot: Snapshot, replacement: Event) -> VerifiedRecord | None:
    """Return the latest version of the memory that an event put in another's place."""
    newer = locate_end(snapshot, replacement.targets[0])
    later = list(iter_successors(snapshot, newer)) if newer else []
    return later[-1] if later else resolve_end(snapshot, replacement, 0)[1]


def _is_active(snapshot: Snapshot, memory: VerifiedRecord) -> bool:
    state = read_states(snapshot, [memory.pos]).get(memory.pos)
    return bool(state and state.is_active)


def _name(view: View, memories: Iterable[VerifiedRecord]) -> tuple[list[str], str]:
    """Return the memories' ids, and a phrase with the first few, in a form that cannot inject text."""
    found = list(memories)[:MAX_LISTED]
    phrase = ", ".join(ids.unverified_id(view.home(memory), memory.pos) for memory in found[:3])
    if len(found) > 3:
        phrase += f" and {len(found) - 3:,} more"
    return [ids.short_id(view.home(memory), memory) for memory in found], phrase


def find_latest(snapshot: Snapshot, memory: VerifiedRecord) -> VerifiedRecord:
    """Return the version that a new one replaces, whichever was named. Otherwise two would be current."""
    return [memory, *iter_successors(snapshot, memory)][-1]


def list_current_versions(snapshot: Snapshot, memory: VerifiedRecord) -> list[VerifiedRecord]:
    """Return every later version that is in recall. There are several if two machines each replaced one version."""
    waiting, seen = [End(memory.pos, memory.leaf)], {memory.pos}
    while waiting:
        for _, event in find_relations(snapshot, waiting.pop(), Effect.SUPERSEDED):
            if (newer := locate_end(snapshot, event.targets[0])) and newer.pos not in seen:
                seen.add(newer.pos)
                waiting.append(newer)
    active = [pos for pos, state in read_states(snapshot, seen - {memory.pos}).items() if state.is_active]
    return [version for _, version in sorted(snapshot.verify(active).items())]


def iter_successors(snapshot: Snapshot, memory: VerifiedRecord | End) -> Iterator[VerifiedRecord]:
    """Yield the memory that replaced this one, the one that replaced that, and so on.

    One that was forgotten is passed over, since it still links the versions on either side.
    """
    seen: set[int] = set()
    current: End | None = End(memory.pos, memory.leaf)
    while current and current.pos not in seen:
        seen.add(current.pos)
        current = _find_successor(snapshot, current)
        if current and (record := snapshot.verify_one(current.pos)):
            if not record.is_memory or record.leaf != current.leaf:
                return
            yield record


def _find_successor(snapshot: Snapshot, older: End) -> End | None:
    state = read_states(snapshot, [older.pos]).get(older.pos)
    if state and state.superseded_by is None:
        return None
    newer = [event.targets[0] for _, event in find_relations(snapshot, older, Effect.SUPERSEDED)]
    if state:  # a forgotten memory has none, so its last replacement counts
        newer = [ref for ref in newer if hash_prefix(ref.leaf) == state.superseded_by]
    return locate_end(snapshot, newer[-1]) if newer else None


def locate_end(snapshot: Snapshot, ref: Ref) -> End | None:
    pos = locate(snapshot, ref)
    return None if pos is None else End(pos, ref.leaf)
