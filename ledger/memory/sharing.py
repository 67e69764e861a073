"""`share`: copy chosen memories from the personal space to a team's."""

from collections.abc import Sequence

from ledger.errors import InputError
from ledger.memory import ids
from ledger.memory.author import Author
from ledger.memory.bulk import SLICE
from ledger.memory.erasure import forgotten_texts
from ledger.memory.gate import why_personal
from ledger.memory.paging import verify_candidates
from ledger.memory.projects import check_project
from ledger.memory.rating import mark_event
from ledger.memory.render import is_mine, render_entry
from ledger.memory.replies import ShareReply, with_warnings
from ledger.memory.routing import find_joined_team
from ledger.memory.spaces import Spaces
from ledger.memory.write import list_values
from ledger.proof.members import (
    OPTIONAL,
    is_expired,
    is_inner_path,
    read_folder,
    read_note_place,
    read_optional,
)
from ledger.proof.record import Json, is_salvaged
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.view import View
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.state import fingerprint
from ledger.system.progress import batched

_COPIED = ("op", "createdAt", "content", "tags", "type", "category", "project", "client", "details", "via")


def share(
    spaces: Spaces,
    author: Author,
    name: str,
    handles: Sequence[str],
    filters: Filters,
    dry_run: bool,
    expect: int | None,
) -> ShareReply:
    team, store = find_joined_team(spaces, name)
    if team.removed:
        message = f"{quoted(team.name)} has removed this machine, so nothing reaches it. Ask its admin for a new code."
        raise InputError(message, code="not_allowed")
    reply = ShareReply(
        status="ok" if dry_run else "shared",
        dryRun=dry_run,
        team=team.name,
        count=0,
        entries=[],
        ids=[],
        leftOut=[],
    )
    drafts, texts = [], set[str]()
    with spaces.personal.index.read() as snapshot, store.index.read() as theirs:
        check_project(snapshot, filters.project)
        view = View(snapshot)
        found = [(ids.require(snapshot, handle).pos, ()) for handle in handles]
        candidates = found or queries.in_order(
            snapshot, filters._replace(active_only=True).resolve(snapshot), "oldest"
        )
        forgotten = forgotten_texts(theirs)
        for memory, state, _ in verify_candidates(view, candidates, []):
            digest = memory.data["contentHash"]
            if state and (state.archived or state.superseded_by is not None):
                reason: str | None = "archived or replaced"
            elif is_expired(memory.data, snapshot.now):
                reason = "expired"
            elif state and state.disputed:  # the copy would come unasked again
                reason = "disputed"
            elif digest in texts or _has_text(theirs, memory):
                reason = "already there"
            elif fingerprint(digest) in forgotten:
                reason = "forgotten there"
            else:
                reason = _why_not(view, memory, is_named=bool(handles), cleared=bool(state and state.cleared))
            if reason:
                reply["leftOut"].append({"id": ids.short_id(snapshot, memory), "reason": reason})
                continue
            texts.add(digest)
            drafts.append(_copy(memory, author))
            reply["entries"].append(render_entry(view, memory, state))
        reply["count"] = len(drafts)
        with_warnings(snapshot, reply)
    if expect not in (None, len(drafts)):
        message = f"{len(drafts):,} memories would go to {quoted(team.name)} now, not {expect:,}. Try again."
        raise InputError(message, code="not_confirmed")
    if dry_run:
        return reply
    for batch in batched(drafts, limit=SLICE):
        with store.naming_space(), store.index.write() as writer:
            copies = writer.append_all(batch)
            # Only a memory that was cleared gets here with a suspected secret.
            if cleared := [mark_event("clear", copy) for copy in copies if list_values(copy.data)]:
                writer.append_all(cleared)
        reply["ids"] += [copy.data["id"] for copy in copies]
    return reply


def _has_text(team: Snapshot, memory: VerifiedRecord) -> bool:
    """What the team retired counts, so that sharing does not undo that. What has merely expired does not."""
    copies = queries.duplicates(team, memory._replace(pos=-1))
    return any(not is_expired(copy.data, team.now) for copy in copies)


def _why_not(view: View, memory: VerifiedRecord, *, is_named: bool, cleared: bool) -> str | None:
    """A preference goes only if it is named by id. The rest of what stays personal never does."""
    if is_salvaged(memory.data) or not is_mine(view, memory):
        return "not known to be yours"
    return why_personal(memory.data | {"type": "fact"} if is_named else memory.data, cleared=cleared)


def _copy(memory: VerifiedRecord, author: Author) -> Json:
    draft = {name: value for name, value in memory.data.items() if name in _COPIED}
    shared = {member.name for member in OPTIONAL if member.is_shared}
    if read_folder(memory.data):  # a place on this disk
        shared.remove("folder")
    draft |= {name: value for name, value in read_optional(memory.data).items() if name in shared}
    source = {"kind": "share", "at": format_time(now_ms()), "via": author.via, "session": author.session}
    if (place := read_note_place(memory.data)) and is_inner_path(place.path):
        return draft | {"source": source | place._asdict()}
    return draft | {"source": source}
