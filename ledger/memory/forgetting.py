"""Forget, archive and restore across spaces. Each memory is acted on in its own."""

from collections.abc import Sequence

from ledger.errors import InputError, run, sentences
from ledger.memory import bulk, ids, write
from ledger.memory.erasure import apply_forgets, may_erase
from ledger.memory.gate import Reader
from ledger.memory.near_misses import find_near_misses, warn_of_no_match
from ledger.memory.projects import check_project
from ledger.memory.remains import find_remains
from ledger.memory.replies import BulkReply, ForgetReply, Remaining, combine
from ledger.memory.routing import find_home, group_by_home
from ledger.memory.spaces import Spaces, require_existing, write_as
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.search.filters import Filters
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import log_of

_MAX_TRACED = 1000


def forget(spaces: Spaces, reader: Reader, handle: str) -> ForgetReply:
    store = require_existing(find_home(spaces, handle))
    spaces.finish(store)  # an interrupted import's journal may hold the text
    with store.index.read() as snapshot:
        pos = write.find_erasable(snapshot, handle)
        going = [] if pos is None else _check_erasable(snapshot, [pos], is_team=bool(store.team), strict=True)
    related = _find_related(spaces, {store: going})
    with write_as(reader, store) as writer:
        if store.log.keys.pending_task("scrub"):  # this scrub would end an interrupted one's marker
            apply_forgets(writer)
        reply = write.forget(writer, handle, store.log.folder)
    store.index.scrub()  # even if already erased: an earlier attempt may have been interrupted
    reply["related"] = _still_there(spaces, related)
    return reply


def act_in_spaces(
    spaces: Spaces,
    reader: Reader,
    action: bulk.Action,
    handles: Sequence[str],
    filters: Filters,
    dry_run: bool,
    expect: int | None,
) -> BulkReply:
    """Choose the memories first, so that a bad id changes nothing. Then act on them a slice at a time."""
    with spaces.read(by=reader) as view:
        check_project(view.personal, filters.project)
        misses = {} if view.count(filters.resolve(*view.spaces)) else find_near_misses(view.personal, filters)
    groups = group_by_home(spaces, handles)
    groups |= {team: [] for _, team in spaces.joined() if not handles}
    chosen, parts = {}, {}
    for store, named in groups.items():
        if action == "forget":
            spaces.finish(store)  # an interrupted import's journal may hold the texts
        store.accesses.flush(0.1)
        with store.index.read() as snapshot:
            chosen[store] = bulk.choose(snapshot, action, named, filters.resolve(snapshot))
            if action == "forget":
                chosen[store] = _check_erasable(
                    snapshot, chosen[store], is_team=bool(store.team), strict=bool(named)
                )
            parts[store] = bulk.describe(snapshot, action, chosen[store], dry_run)
    if expect not in (None, count := sum(map(len, chosen.values()))):
        message = f"{count:,} memories match now, not {expect:,}. Nothing was changed. Try again."
        raise InputError(message, code="not_confirmed")
    related = _find_related(spaces, chosen) if action == "forget" else []
    for store in () if dry_run else groups:
        bulk.act(store, reader, action, chosen[store], parts[store])
    reply = combine(list(parts.values()))
    if misses:
        reply["warning"] = sentences(reply.get("warning"), *warn_of_no_match(filters, misses))
    if action == "forget":
        reply["related"] = related if dry_run else _still_there(spaces, related)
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


def _find_related(spaces: Spaces, chosen: dict[Store, list[int]]) -> list[Remaining]:
    going, leaving = list[VerifiedRecord](), set[str]()
    for store, positions in chosen.items():
        with store.index.read() as snapshot:
            going += snapshot.verify(positions[:_MAX_TRACED]).values()
            leaving |= {ids.unverified_id(snapshot, pos) for pos in positions[_MAX_TRACED:]}
    with spaces.read() as view:
        return [each for each in find_remains(view, going) if each["id"] not in leaving]


def _still_there(spaces: Spaces, related: list[Remaining]) -> list[Remaining]:
    """Copies of a memory are erased with it."""
    with spaces.read() as view:
        return [
            each for each in related if any(ids.find(space, each["id"]) is not None for space in view.spaces)
        ]
