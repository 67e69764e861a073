"""Edit and retag. No record changes: each writes a new version, which keeps whatever was left out."""

from collections.abc import Sequence

from ledger.errors import InputError, sentences
from ledger.memory import ids, validation, write
from ledger.memory.caller import Caller
from ledger.memory.corrections import build_correction, read_parts
from ledger.memory.gate import ALL_PROJECTS, restrict
from ledger.memory.origin import add_origin
from ledger.memory.relations import add_conflicts, find_latest
from ledger.memory.render import CORRECTION_PARTS
from ledger.memory.replies import BulkReply, Conflicts, RememberReply, with_warnings
from ledger.memory.routing import choose_space, choose_space_for_update, group_by_home
from ledger.memory.screening import find_secrets
from ledger.memory.spaces import Spaces, write_as
from ledger.proof.members import OPTIONAL, list_given, read_optional
from ledger.proof.record import Json, is_salvaged
from ledger.search.queries import read_states
from ledger.search.view import View
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.system.progress import batched

_SLICE = 50


def edit(spaces: Spaces, caller: Caller, handle: str, changes: Json) -> RememberReply:
    known = [
        "content",
        *CORRECTION_PARTS,
        "tags",
        "type",
        "category",
        "project",
        *(each.name for each in list_given()),
    ]
    if unknown := changes.keys() - known:
        raise InputError(f"A memory has no {min(unknown)}. Use one of: {', '.join(known)}.")
    if project := changes.get("project"):
        changes = changes | {"project": caller.interpret(project)}
    with spaces.read(by=caller.reader(ALL_PROJECTS)) as view:
        home = ids.find_home(view, handle)
        named = ids.refuse_keyed(ids.require(home, handle), handle)
        latest = _unmask(home, find_latest(home, named))
    draft = add_origin(_build_draft(latest, changes, caller.author.client), caller.project, latest.data)
    is_same_project = draft.get("project") == named.data.get("project")
    # Whoever makes a shared memory private must hear that the team keeps its copy.
    choose = choose_space_for_update if changes.get("private") else choose_space
    route = choose(spaces, draft, handle, ["project"] if is_same_project else [])
    with write_as(caller.reader(), route.store) as writer:
        older = find_latest(writer, ids.require(writer, handle)) if route.older else None
        reply, _ = write.remember(writer, caller.author, draft, older, keep_pin=True)
        write.explain_latest(writer, named, older, reply)
    if older and older.data["contentHash"] != reply["contentHash"]:
        copies = Conflicts()
        with spaces.read(by=caller.reader(ALL_PROJECTS)) as view:
            add_conflicts(view, [older], copies)
        if "sameText" in copies:
            reply["note"] = sentences(reply.get("note"), copies["note"])
    return route.describe(reply)


def retag(
    spaces: Spaces, caller: Caller, handles: Sequence[str], add: list[str], remove: list[str]
) -> BulkReply:
    if not handles or not (add or remove):
        raise InputError("Nothing would change. Choose memories, and a tag to add or to remove.")
    dropped, planned, skipped = {tag.casefold() for tag in remove}, [], 0
    for store, named in group_by_home(spaces, handles).items():
        if store.team and (found := find_secrets("\n".join(add))):
            message = (
                f"A tag seems to hold a secret ({found[0].kind}), so it cannot go to a team. Leave it out."
            )
            raise InputError(message, code="secret_refused")
        with store.index.read() as snapshot:  # everything is checked first, so bad input changes nothing
            restrict(View(snapshot), caller.reader(ALL_PROJECTS))
            memories = snapshot.verify_ungated(
                ids.refuse_keyed(ids.require(snapshot, each), each).pos for each in named
            )
            states, drafts = read_states(snapshot, memories), []
        for pos, memory in sorted(memories.items()):  # so that memories of one date keep their order
            kept = [tag for tag in memory.data["tags"] if tag.casefold() not in dropped]
            known = {tag.casefold() for tag in kept}
            tags = kept + list({tag.casefold(): tag for tag in add if tag.casefold() not in known}.values())
            if states[pos].superseded_by is not None or is_salvaged(memory.data):
                skipped += 1
            elif tags != memory.data["tags"]:
                draft = _build_draft(memory, {"tags": tags}, caller.author.client)
                drafts.append((memory, caller.author.complete(draft, memory.data)[0]))
        planned.append((store, drafts))
    reply = BulkReply(status="retagged", dryRun=False, count=0, ids=[])
    notes = [f"Left as they are, being replaced or unverified: {skipped:,}."] if skipped else []
    for store, drafts in planned:
        for batch in batched(drafts, limit=_SLICE):
            with write_as(caller.reader(), store) as writer:
                for memory, draft in batch:
                    state = read_states(writer, [memory.pos]).get(memory.pos)
                    if state and state.superseded_by is None:  # else it was forgotten or replaced meanwhile
                        new, _ = write.remember(writer, caller.author, draft, memory, keep_pin=True)
                        reply["count"] += 1
                        if reply["count"] <= 100:
                            reply["ids"].append(new["id"])
                        if "secrets" in new and len(notes) < 4:
                            notes.append(new["note"])
                with_warnings(writer, reply)
    if notes:
        reply["note"] = sentences(*notes)
    return reply


def _unmask(snapshot: Snapshot, memory: VerifiedRecord) -> VerifiedRecord:
    """Return the memory as it is stored, or its new version would keep the mask in place of the text."""
    return snapshot.verify_ungated([memory.pos])[memory.pos]


def _build_draft(older: VerifiedRecord, changes: Json, client: str | None) -> Json:
    data = older.data
    kept: Json = {name: data[name] for name in ("content", "tags", "category", "project") if name in data}
    kept |= read_optional(data)
    if "project" in changes and (changes["project"] or None) != data.get("project"):
        kept |= {member.name: None for member in OPTIONAL if member.follows_project}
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
    draft = validation.build_draft(new["content"], new | {"client": client})
    draft = write.inherit_labels(draft, older, [] if "type" in changes else ["type"])
    return draft | {"details": details} if details else draft
