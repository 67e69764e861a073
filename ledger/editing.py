"""Edit and retag. No record changes: each writes a new version, which keeps whatever was left out."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

from ledger.errors import InputError, sentences
from ledger.format.provenance import is_private, read_when
from ledger.format.record import Json, is_salvaged
from ledger.index.queries import read_states
from ledger.memory import ids, validation, write
from ledger.memory.author import Author
from ledger.memory.corrections import build_correction, read_parts
from ledger.memory.gate import Reader
from ledger.memory.relations import iter_successors
from ledger.memory.render import CORRECTION_PARTS
from ledger.memory.replies import BulkReply, RememberReply, with_warnings
from ledger.routing import choose_space, group_by_home
from ledger.screening import find_secrets
from ledger.space import Space
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.system.batches import batched

_SLICE = 50


class Changes(TypedDict, total=False):
    """`mistake`, `correction` and `lesson` are a correction's parts, from which its text is made."""

    content: str
    mistake: str
    correction: str
    lesson: str
    tags: Iterable[str]
    type: str
    category: str
    project: str
    when: Iterable[str]
    private: bool


def edit(personal: Space, author: Author, reader: Reader, handle: str, changes: Changes) -> RememberReply:
    if unknown := changes.keys() - Changes.__annotations__.keys():
        raise InputError(f"A memory has no {min(unknown)}. Use one of: {', '.join(Changes.__annotations__)}.")
    with personal.read_all() as view:
        home = ids.find_home(view, handle)
        named = ids.require(home, handle)
        draft = _build_draft(_find_latest(home, named), changes, author.client)
    is_same_project = draft.get("project") == named.data.get("project")
    route = choose_space(personal, draft, handle, ["project"] if is_same_project else [])
    with route.space.write(by=reader) as writer:
        older = _find_latest(writer, ids.require(writer, handle)) if route.older else None
        reply, _ = write.remember(writer, author, draft, older, keep_pin=True)
        if older and older.leaf != named.leaf:
            name = ids.unverified_id(writer, older.pos)
            note = f"That memory had been replaced already, so this replaces its latest version, {name}."
            reply["note"] = sentences(note, reply.get("note"))
    return route.describe(reply)


def retag(
    personal: Space, author: Author, reader: Reader, handles: Sequence[str], add: list[str], remove: list[str]
) -> BulkReply:
    if not handles or not (add or remove):
        raise InputError("Nothing would change. Choose memories, and a tag to add or to remove.")
    dropped, planned, skipped = {tag.casefold() for tag in remove}, [], 0
    for space, named in group_by_home(personal, handles).items():
        if space.team and (found := find_secrets("\n".join(add))):
            message = (
                f"A tag seems to hold a secret ({found[0].kind}), so it cannot go to a team. Leave it out."
            )
            raise InputError(message, code="secret_refused")
        with space.existing.read() as snapshot:  # everything is checked first, so bad input changes nothing
            memories = {memory.pos: memory for memory in (ids.require(snapshot, each) for each in named)}
            states, drafts = read_states(snapshot, memories), []
        for pos, memory in sorted(memories.items()):  # so that memories of one date keep their order
            kept = [tag for tag in memory.data["tags"] if tag.casefold() not in dropped]
            known = {tag.casefold() for tag in kept}
            tags = kept + list({tag.casefold(): tag for tag in add if tag.casefold() not in known}.values())
            if states[pos].superseded_by is not None or is_salvaged(memory.data):
                skipped += 1
            elif tags != memory.data["tags"]:
                draft = _build_draft(memory, {"tags": tags}, author.client)
                drafts.append((memory, author.complete(draft, memory.data)[0]))
        planned.append((space, drafts))
    reply = BulkReply(status="retagged", dryRun=False, count=0, ids=[])
    notes = [f"Left as they are, being replaced or unverified: {skipped:,}."] if skipped else []
    for space, drafts in planned:
        for batch in batched(drafts, limit=_SLICE):
            with space.write(by=reader) as writer:
                for memory, draft in batch:
                    state = read_states(writer, [memory.pos]).get(memory.pos)
                    if state and state.superseded_by is None:  # else it was forgotten or replaced meanwhile
                        new, _ = write.remember(writer, author, draft, memory, keep_pin=True)
                        reply["count"] += 1
                        if reply["count"] <= 100:
                            reply["ids"].append(new["id"])
                        if "secrets" in new and len(notes) < 4:
                            notes.append(new["note"])
                with_warnings(writer, reply)
    if notes:
        reply["note"] = sentences(*notes)
    return reply


def _find_latest(snapshot: Snapshot, memory: VerifiedRecord) -> VerifiedRecord:
    return [memory, *iter_successors(snapshot, memory)][-1]


def _build_draft(older: VerifiedRecord, changes: Changes, client: str | None) -> Json:
    data = older.data
    kept = {"when": read_when(data), "private": is_private(data), "category": None, "project": None}
    kept |= {name: data[name] for name in ("content", "tags", "category", "project") if name in data}
    new: Json = {**kept, **read_parts(older), **changes}
    details = None
    if changes.keys() & CORRECTION_PARTS:
        if "content" in changes:
            raise InputError(
                "A correction's text is made from its parts. Change either the text or the parts."
            )
        new["content"], details = build_correction(
            new.get("mistake", ""), new.get("correction", ""), new.get("lesson")
        )
    labels = new["tags"], new.get("type"), new["category"], new["project"]
    draft = validation.build_draft(new["content"], *labels, client, new["when"], new["private"])
    draft = write.inherit_labels(draft, older, [] if "type" in changes else ["type"])
    if "project" not in draft and "project" not in changes:
        draft |= {name: data[name] for name in ("folder", "savedIn") if name in data}
    return draft | {"details": details} if details else draft
