"""Write and read keyed values. They belong to the program that put them, so no gate stands before these reads."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import chain, islice
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from ledger.errors import AUDIT, InputError, IntegrityError, StorageError, argument, sentences
from ledger.memory import ids
from ledger.memory.author import Author
from ledger.memory.gate import Reader
from ledger.memory.keyed_drafts import build_deletion, check_prefix
from ledger.memory.render import UNVERIFIED
from ledger.memory.replies import Reply, with_warnings
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.memory.validation import check_text
from ledger.proof.keyed import is_deletion, read_revision, read_value
from ledger.proof.members import EXPIRES, is_expired
from ledger.proof.record import MAX_INTEGER, Json, is_salvaged
from ledger.proof.text import quoted
from ledger.proof.times import now_ms
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.ranking import Search
from ledger.search.retrieve import retrieve
from ledger.search.view import View
from ledger.store.index import versions
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.index.versions import Version
from ledger.store.snapshot import VerifiedRecord
from ledger.store.synced import advise_to_restore

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

Moment = str | date | PathLike[str] | None

_UNINDEXED = 1024
"""How many records a write leaves for the next read to index. One at a time, that would be most of its cost."""
_BATCH = 256


class PutReply(Reply):
    status: Literal["stored", "deleted", "not_found"]
    key: str
    id: NotRequired[str]
    """The new version's."""


class Item(TypedDict):
    key: str
    value: Any
    text: str
    id: str
    createdAt: str
    expires: NotRequired[str]
    score: NotRequired[float]
    unverified: NotRequired[str]


def write(
    store: Store, author: Author, drafts: Sequence[Json], expect: Mapping[str, str | None]
) -> list[PutReply]:
    """Append a version for each draft, in one commit. Each key in `expect` must have that live id, or no value."""
    if store.team:
        raise InputError("A keyed value cannot go to a team. Put it in your own space.", code="not_allowed")
    with store.index.append() as writer:
        if is_known := writer.unindexed_keys is not None:
            replies = _append(writer, author, drafts, expect)
            is_due = sum(map(len, writer.cursor.unindexed(writer).values())) >= _UNINDEXED
    if not is_known:
        with store.index.write() as writer:
            return _append(writer, author, drafts, expect)
    if is_due:
        store.index.catch_up_after_write()
    return replies


def _append(
    writer: Writer, author: Author, drafts: Sequence[Json], expect: Mapping[str, str | None]
) -> list[PutReply]:
    expected = {key: _verify_live(writer, _find_last(writer, key)) for key in expect}
    for key, live in expected.items():
        if (live.data["id"] if live else None) != expect[key]:
            message = (
                f"The key {quoted(key)} has changed since it was read. Nothing was stored. Read it again."
            )
            raise InputError(message, code="not_confirmed")
    signed = {"via": author.via, "session": author.session}
    if author.client:
        signed["client"] = author.client
    new: dict[str, Json] = {}
    for draft in drafts:
        last = _find_last(writer, draft["key"])
        if not is_deletion(draft) or _may_have_value(writer, last):
            revision = _choose_revision(draft, last, expected.get(draft["key"]))
            new[draft["key"]] = draft | signed | {"revision": revision}
    stored = {record.data["key"]: record for record in writer.append_all(list(new.values()))} if new else {}
    return [with_warnings(writer, _describe(draft["key"], stored.get(draft["key"]))) for draft in drafts]


def _choose_revision(draft: Json, last: Version | None, expected: VerifiedRecord | None) -> int:
    """Go by the clock, so that the later of two machines' versions wins, but stay above each one that was seen.

    A version that repeats the one it expects only renews it, and must not undo a change that has yet to arrive.
    """
    least = last.revision + 1 if last else 0
    if least > MAX_INTEGER:
        cause = f"The key {quoted(draft['key'])} has a version that none can follow. Nothing was stored. "
        raise InputError(cause + "Forget that version.", code="limit_exceeded")
    if expected and all(draft.get(name) == expected.data.get(name) for name in ("value", "content")):
        return least
    return max(now_ms(), least)


def _describe(key: str, version: VerifiedRecord | None) -> PutReply:
    if version is None:
        return {"status": "not_found", "key": key}
    return {
        "status": "deleted" if is_deletion(version.data) else "stored",
        "key": key,
        "id": version.data["id"],
    }


def _find_last(writer: Writer, key: str) -> Version | None:
    found = versions.find_live(writer.index, key), (writer.unindexed_keys or {}).get(key)
    return max(filter(None, found), default=None)


def _may_have_value(writer: Writer, last: Version | None) -> bool:
    """A version that fails verification may, and must be open to deletion."""
    if last is None:
        return False
    record = writer.verify_one(last.pos)
    return record is None or _has_value(record, writer.now)


def _has_value(version: VerifiedRecord, now: int) -> bool:
    return not (is_deletion(version.data) or is_expired(version.data, now))


def _verify_live(snapshot: Snapshot, last: Version | None) -> VerifiedRecord | None:
    record = next(_verify_all(snapshot, iter([last.pos])), None) if last else None
    return record if record and _has_value(record, snapshot.now) else None


def _verify_all(
    snapshot: Snapshot, positions: Iterator[int], batch: int = _BATCH
) -> Iterator[VerifiedRecord]:
    """Yield the records, reading them lazily. To pass over an altered one would say that its key has no value."""
    while chunk := list(islice(positions, batch)):
        records = snapshot.verify(chunk)
        for pos in chunk:
            if pos in records:
                yield records[pos]
            elif not snapshot.is_erased(pos):
                cause = f"The keyed value {ids.unverified_id(snapshot, pos)} is not what was signed, so it is withheld."
                raise IntegrityError(
                    sentences(cause, AUDIT, advise_to_restore(snapshot.state)), code="record_altered"
                )
        batch = min(batch * 2, _BATCH)


def _require_whole(snapshot: Snapshot) -> Snapshot:
    """Raise if the store may lack a version. Other replies warn of that, but a bare value has no place to."""
    for problem in snapshot.problems:
        if problem.kind == "index" and problem.stops == "nothing":
            raise StorageError(problem.message, code="locked")
        is_own_fork = problem.kind == "forked" and problem.stops != "nothing"
        if is_own_fork or problem.kind in ("behind", "gap", "index", "lost", "unsigned"):
            raise problem.error()
    return snapshot


@contextmanager
def read(spaces: Spaces, as_of: Moment = None) -> Iterator[View]:
    """Yield a view of the personal store that has every version. Unlike other reads, it waits for the index."""
    if as_of:
        with spaces.read(as_of=as_of) as past:
            view = View(_require_whole(past.personal), problems=past.problems[len(past.personal.problems) :])
            view.as_of = past.as_of
            yield view
        return
    store = spaces.personal
    with store.index.read() as snapshot:
        if all(problem.kind != "index" for problem in snapshot.problems):
            yield View(_require_whole(snapshot))
            return
    store.index.catch_up()
    with store.index.read() as snapshot:
        yield View(_require_whole(snapshot))


def find(spaces: Spaces, key: str, as_of: Moment = None) -> VerifiedRecord | None:
    """Return the key's live version, unless it has none, is deleted, or has expired."""
    found = None if as_of else spaces.personal.index.look_up(versions.LIVE, (versions.hash_key(key),))
    if found is not None:
        return found[0] if found and _has_value(found[0], now_ms()) else None
    with read(spaces, as_of) as view:
        return _verify_live(view.personal, versions.find_live(view.personal.index, key))


def build_search(prefix: str, query: str = "", embedder: "Embedder | None" = None) -> Search:
    filters = Filters(active_only=True, prefix=check_prefix(prefix))
    return Search(check_text("query", query), filters, None, embedder)


def list_keys(snapshot: Snapshot, prefix: str) -> list[str]:
    return sorted(
        version.data["key"] for version, _ in _iter_matching(snapshot, build_search(prefix), _BATCH)
    )


def select(
    snapshot: Snapshot, search: Search, where: Callable[[Item], bool] | None, offset: int, limit: int
) -> list[tuple[VerifiedRecord, Item]]:
    """Return a page of the live values under a prefix: those that match the query, and then the rest, newest first."""
    if offset < 0:
        raise InputError(argument("offset") + " cannot be negative. Start from 0.")
    end = offset + limit if limit >= 0 else None
    found = _iter_matching(snapshot, search, min(end or _BATCH, _BATCH))
    items = ((version, to_item(version, score)) for version, score in found)
    return list(islice((each for each in items if where is None or where(each[1])), offset, end))


def _iter_matching(
    snapshot: Snapshot, search: Search, batch: int
) -> Iterator[tuple[VerifiedRecord, float | None]]:
    scores: dict[int, float] = {}

    def iter_hits() -> Iterator[int]:
        if not search.query.strip():
            return
        for hit in retrieve(View(snapshot), search).hits:
            scores[hit.pos] = hit.score
            yield hit.pos

    def iter_rest() -> Iterator[int]:
        yield from (pos for pos, _ in queries.in_order(snapshot, search.filters) if pos not in scores)

    for version in _verify_all(snapshot, chain(iter_hits(), iter_rest()), batch):
        yield version, scores.get(version.pos)


def to_item(version: VerifiedRecord, score: float | None = None) -> Item:
    data = version.data
    item: Item = {
        "key": data["key"],
        "value": read_value(data),
        "text": data["content"],
        "id": data["id"],
        "createdAt": data["createdAt"],
    }
    if expires := EXPIRES.read(data):
        item["expires"] = expires
    if is_salvaged(data):
        item["unverified"] = UNVERIFIED
    if score is not None:
        item["score"] = score
    return item


def delete_before_erasing(store: Store, reader: Reader, going: Collection[int]) -> None:
    """Delete each key whose last version is to be erased while an older value stays, which would then be live again."""
    with store.index.read() as snapshot:
        if not _draft_deletions(snapshot, going):
            return
    with store.index.write() as writer:
        if drafts := _draft_deletions(writer, going):
            via = "agent" if reader.role == "agent" else "person"
            writer.append_all([draft | {"via": via} for draft in drafts])


def _draft_deletions(snapshot: Snapshot, going: Collection[int]) -> list[Json]:
    leaving, drafts = set(going), []
    for pos in versions.list_live(snapshot.index, going):
        last, *older = versions.list_versions(snapshot.index, pos)
        staying = snapshot.verify([each.pos for each in older if each.pos not in leaving][:_BATCH]).values()
        heir = max(staying, key=Version.of, default=None)
        if heir and not is_deletion(heir.data):
            revision = max(last.revision, read_revision(heir.data)) + 1
            drafts.append(build_deletion(heir.data["key"]) | {"revision": min(revision, MAX_INTEGER)})
    return drafts
