"""Archive, restore or forget many memories, chosen by id or by filter."""

import time
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal, TypedDict

from ledger.errors import InputError, argument, sentences
from ledger.memory import forgetting, ids, validation
from ledger.memory.erasure import apply_forgets
from ledger.memory.gate import ALL_PROJECTS, Reader, guard_changes, restrict
from ledger.memory.indexing import remove_waiting_prompts
from ledger.memory.keyed import delete_before_erasing
from ledger.memory.keyed_drafts import check_prefix
from ledger.memory.near_misses import find_near_misses, warn_of_no_match
from ledger.memory.projects import check_project
from ledger.memory.rating import explain_expired, status_event
from ledger.memory.relations import add_conflicts
from ledger.memory.replies import BulkReply, combine, with_warnings
from ledger.memory.routing import group_by_home
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.view import View
from ledger.store.index import versions
from ledger.store.index.fitness import MemoryState
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.system.progress import batched

Action = Literal["archive", "restore", "forget"]

SLICE = 500
"""How many memories one transaction acts on. Other writers wait for at most one slice.

Each slice of a `forget` is scrubbed. After an interruption, the same command does the rest.
"""
_MAX_IDS = 100
_DONE = {"archive": "archived", "restore": "restored", "forget": "forgotten"}


class Selection(TypedDict, total=False):
    """The filters that choose memories, as `validation.filters` takes them. A memory must pass all."""

    tag: str | None
    project: str | None
    session: str | None
    since: str | date | None
    until: str | date | None


def check_selection(handles: Sequence[str], selection: Selection, prefix: str | None = None) -> Filters:
    """Return the filters. A blank one is refused: it is probably an unset variable, and would select more."""
    for name, value in (*selection.items(), ("prefix", prefix)):
        if isinstance(value, str) and not value.strip():
            raise InputError(argument(name) + " is empty. Give it a value, or leave it out.")
    filters, names = validation.filters(**selection), ", ".join(Selection.__annotations__)
    if prefix is not None:
        filters = filters._replace(prefix=check_prefix(prefix))
    if handles and filters != Filters():
        raise InputError("Both ids and filters were given. Pass one or the other.")
    if not handles and filters == Filters():
        raise InputError(f"No memory was chosen. Pass ids, or at least one of: {names}.")
    return filters


def act(
    spaces: Spaces,
    reader: Reader,
    action: Action,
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
    if not handles and filters.prefix is None:
        groups |= {team: [] for _, team in spaces.joined()}
    chosen, parts = {}, {}
    for store, named in groups.items():
        if action == "forget":
            spaces.finish(store)  # an interrupted import's journal may hold the texts
        store.accesses.flush(0.1)
        if filters.prefix:
            store.index.catch_up()  # a read would give up waiting for another process, and miss the latest puts
        with store.index.read() as snapshot:
            restrict(View(snapshot), reader._replace(asked=ALL_PROJECTS))
            chosen[store] = _choose(snapshot, action, named, filters.resolve(snapshot))
            if action == "forget":
                chosen[store] = forgetting.check_erasable(
                    snapshot, chosen[store], is_team=bool(store.team), strict=bool(named)
                )
            parts[store] = _describe(snapshot, action, chosen[store], dry_run)
            restored = (ids.require(snapshot, handle) for handle in named)
            if action == "restore" and (expired := explain_expired(snapshot, restored)):
                parts[store]["warning"] = sentences(parts[store].get("warning"), expired)
    count = sum(map(len, chosen.values()))
    if expect not in (None, count):
        message = f"{count:,} memories match now, not {expect:,}. Nothing was changed. Try again."
        raise InputError(message, code="not_confirmed")
    if action == "forget" and not dry_run:
        for store, positions in chosen.items():
            delete_before_erasing(store, reader, positions)
        if filters.session and not spaces.read_only:  # its only text may be a prompt that is no memory yet
            with spaces.log.translate_errors():
                remove_waiting_prompts(spaces.log.keys.folder)
    related = forgetting.find_related(spaces, chosen) if action == "forget" else []
    if not dry_run:
        for store in groups:
            _act(store, reader, action, chosen[store], parts[store])
        if filters.prefix and filters == Filters(prefix=filters.prefix):
            forgetting.erase_unindexed(spaces.personal, filters.prefix)
    reply = combine(list(parts.values()))
    if misses:
        reply["warning"] = sentences(reply.get("warning"), *warn_of_no_match(filters, misses))
    if action == "forget":
        reply["related"] = related if dry_run else forgetting.list_still_there(spaces, related)
    return reply


def _describe(snapshot: Snapshot, action: Action, chosen: list[int], dry_run: bool) -> BulkReply:
    shown = snapshot.verify(chosen[:_MAX_IDS])
    reply: BulkReply = {
        "status": "ok" if dry_run else _DONE[action],
        "dryRun": dry_run,
        "count": len(chosen),
        "ids": [
            ids.short_id(snapshot, shown[pos]) if pos in shown else ids.unverified_id(snapshot, pos)
            for pos in chosen[:_MAX_IDS]
        ],
    }
    return with_warnings(snapshot, reply)


def _act(store: Store, reader: Reader, action: Action, chosen: list[int], reply: BulkReply) -> None:
    """Act on the memories a slice at a time, and complete the reply."""
    same: dict[str, int] = {}
    derived: dict[str, int] = {}
    for done, positions in enumerate(batched(chosen, limit=SLICE)):
        if done:
            time.sleep(0.002)  # lets a waiting process take the lock
        with store.naming_space(), store.index.write() as writer, guard_changes(writer, reader):
            if action == "forget":
                _forget(writer, positions, same, derived, resume=bool(store.log.keys.pending_task("scrub")))
            else:
                reply["count"] -= len(positions) - _set_status(writer, action, positions)
            with_warnings(writer, reply)
    if action == "forget":
        if not chosen:
            store.index.scrub()  # an earlier attempt may have been interrupted
        gone = set(chosen)
        reply["sameText"] = [name for name, pos in same.items() if pos not in gone][:_MAX_IDS]
        reply["derived"] = [name for name, pos in derived.items() if pos not in gone][:_MAX_IDS]
        reply["notReached"] = forgetting.list_not_reached(store.log.folder)
    else:
        with store.index.read() as snapshot:
            add_conflicts(View(snapshot), snapshot.verify(chosen[:SLICE]).values(), reply)


def _choose(snapshot: Snapshot, action: Action, handles: Sequence[str], filters: Filters) -> list[int]:
    """Return the memories that the action would change."""
    found: Iterable[int | None]
    if not handles:
        found = (pos for pos, _ in queries.in_order(snapshot, filters))
    elif action == "forget":
        found = (forgetting.find_erasable(snapshot, handle) for handle in handles)
    else:
        found = (ids.refuse_keyed(ids.require(snapshot, handle), handle).pos for handle in handles)
    positions = [pos for pos in dict.fromkeys(found) if pos is not None]
    if action == "forget":
        # A key's last version goes last, or an interruption would leave an older one live.
        last = set(versions.list_live(snapshot.index, positions))
        return sorted(positions, key=last.__contains__)

    def would_change(state: MemoryState) -> bool:
        if action == "archive":
            return not state.archived
        # A filter must not bring back the outdated versions of what it restores.
        return bool(state.archived) if state.superseded_by is None else bool(handles)

    states = queries.read_states(snapshot, positions)
    return [pos for pos in positions if pos in states and would_change(states[pos])]


def _set_status(writer: Writer, intent: str, positions: Sequence[int]) -> int:
    memories = writer.verify(positions).values()
    if memories:
        writer.append_all([status_event(intent, memory) for memory in memories])
    return len(memories)


def _forget(
    writer: Writer, positions: Sequence[int], same: dict[str, int], derived: dict[str, int], *, resume: bool
) -> None:
    """Erase memories, and add those that may repeat their words to `same` and `derived`."""
    if resume:  # this scrub would end an interrupted one's marker
        apply_forgets(writer)
    records = writer.verify(positions)
    texts = {record.data["contentHash"]: record for record in records.values()}
    others = [other for record in texts.values() for other in queries.duplicates(writer, record)]
    names = [(ids.short_id(writer, other), other) for other in others if other.pos not in records]
    for record in records.values():
        derived |= {name: memory.pos for name, memory in forgetting.list_derived(writer, record)}
    forgetting.erase_all(writer, positions, records)
    same |= {name: other.pos for name, other in names if other.leaf not in writer.erased}
