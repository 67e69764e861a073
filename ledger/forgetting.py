"""Forget, archive and restore across spaces. Each memory is acted on in its own."""

from collections.abc import Sequence

from ledger.errors import InputError, run, sentences
from ledger.export.notices import find_near_misses, warn_of_no_match
from ledger.format.text import quoted
from ledger.index.filters import Filters
from ledger.memory import bulk, ids, write
from ledger.memory.forget import apply_forgets, may_erase
from ledger.memory.gate import Reader
from ledger.memory.projects import check_project
from ledger.memory.remains import find_remains
from ledger.memory.replies import BulkReply, ForgetReply, Remaining, combine
from ledger.routing import find_home, group_by_home
from ledger.space import Space
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.tree import log_of

_MAX_TRACED = 1000


def forget(personal: Space, reader: Reader, handle: str) -> ForgetReply:
    space = find_home(personal, handle).space
    space.finish_pending_tasks()  # an interrupted import's journal may hold the text
    with space.existing.read() as snapshot:
        pos = write.find_erasable(snapshot, handle)
        going = [] if pos is None else _check_erasable(snapshot, [pos], is_team=bool(space.team), strict=True)
    related = _find_related(personal, {space: going})
    with space.write(by=reader, existing=True) as writer:
        if space.store.keys.pending_task("scrub"):  # this scrub would end an interrupted one's marker
            apply_forgets(writer)
        reply = write.forget(writer, handle, space.store.folder)
    space.store.scrub()  # even if already erased: an earlier attempt may have been interrupted
    reply["related"] = _still_there(personal, related)
    return reply


def act_in_spaces(
    personal: Space,
    reader: Reader,
    action: bulk.Action,
    handles: Sequence[str],
    filters: Filters,
    dry_run: bool,
    expect: int | None,
) -> BulkReply:
    """Choose the memories first, so that a bad id changes nothing. Then act on them a slice at a time."""
    with personal.read_all(by=reader) as view:
        check_project(view.personal, filters.project)
        misses = {} if view.count(filters.resolve(*view.spaces)) else find_near_misses(view.personal, filters)
    groups = group_by_home(personal, handles)
    groups |= {team: [] for _, team in personal.joined() if not handles}
    chosen, parts = {}, {}
    for space, named in groups.items():
        if action == "forget":
            space.finish_pending_tasks()  # an interrupted import's journal may hold the texts
        space.flush_accesses()
        with space.existing.read() as snapshot:
            chosen[space] = bulk.choose(snapshot, action, named, filters.resolve(snapshot))
            if action == "forget":
                chosen[space] = _check_erasable(
                    snapshot, chosen[space], is_team=bool(space.team), strict=bool(named)
                )
            parts[space] = bulk.describe(snapshot, action, chosen[space], dry_run)
    if expect not in (None, count := sum(map(len, chosen.values()))):
        message = f"{count:,} memories match now, not {expect:,}. Nothing was changed. Try again."
        raise InputError(message, code="not_confirmed")
    related = _find_related(personal, chosen) if action == "forget" else []
    for space in () if dry_run else groups:
        bulk.act(space.store, reader, action, chosen[space], parts[space])
    reply = combine(list(parts.values()))
    if misses:
        reply["warning"] = sentences(reply.get("warning"), *warn_of_no_match(filters, misses))
    if action == "forget":
        reply["related"] = related if dry_run else _still_there(personal, related)
    return reply


def _check_erasable(snapshot: Snapshot, positions: list[int], *, is_team: bool, strict: bool) -> list[int]:
    """Leave out, or refuse, a teammate's memories: erased here alone, they would live on for everyone else."""
    me = snapshot.state.signers.get(snapshot.state.current or "")
    theirs = {
        no for no, log in snapshot.held.items() if is_team and me and not may_erase(snapshot, me, log.origin)
    }
    if strict and (pos := next((pos for pos in positions if log_of(pos) in theirs), None)) is not None:
        name, author = ids.unverified_id(snapshot, pos), snapshot.held[log_of(pos)].signer.name
        message = f"Only {quoted(author)} can erase {quoted(name)}. To take it out of the team's recall, "
        raise InputError(message + run("archive", name) + ".", code="not_allowed")
    return [pos for pos in positions if log_of(pos) not in theirs]


def _find_related(personal: Space, chosen: dict[Space, list[int]]) -> list[Remaining]:
    going, leaving = list[VerifiedRecord](), set[str]()
    for space, positions in chosen.items():
        with space.read() as snapshot:
            going += snapshot.verify(positions[:_MAX_TRACED]).values()
            leaving |= {ids.unverified_id(snapshot, pos) for pos in positions[_MAX_TRACED:]}
    with personal.read_all() as view:
        return [each for each in find_remains(view, going) if each["id"] not in leaving]


def _still_there(personal: Space, related: list[Remaining]) -> list[Remaining]:
    """Copies of a memory are erased with it."""
    with personal.read_all() as view:
        return [
            each for each in related if any(ids.find(space, each["id"]) is not None for space in view.spaces)
        ]
