"""Name the memories that a new one may repeat or make outdated. Nothing is superseded by a guess."""

from typing import TYPE_CHECKING

from ledger.errors import sentences
from ledger.index.filters import Filters
from ledger.index.style import SECRET
from ledger.memory import ids
from ledger.memory.replies import RememberReply, SimilarMemory, with_warnings
from ledger.search.lookalikes import find_lookalikes
from ledger.search.passage import find_passage
from ledger.store.snapshot import Snapshot, VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

_MAX_NAMED, _CHARS = 3, 240


def add_similar(
    snapshot: Snapshot, memory: VerifiedRecord, embedder: "Embedder | None", reply: RememberReply
) -> None:
    alike = find_lookalikes(snapshot, memory, embedder, later=False, filters=Filters(unflagged=SECRET))
    found = [row.pos for likeness, row in alike if likeness >= 1][:_MAX_NAMED]
    for other in filter(None, map(snapshot.verify_across(found).get, found)):
        space, text = snapshot.find_space(other.data["log"]), other.data["content"]
        entry: SimilarMemory = {
            "id": ids.short_id(space, other),
            "date": other.data["createdAt"][:10],
            "content": find_passage(text, memory.data["content"], _CHARS),
        }
        if space.space:
            entry["space"] = space.space
        reply.setdefault("similar", []).append(entry)
        snapshot.shown.append(other)
    if "similar" in reply:
        reply["note"] = sentences(
            reply.get("note"),
            f"If this repeats one of these or makes it outdated, call relate with from={memory.data['id']}, "
            "to=that id, relation=supersedes. If both hold, do nothing.",
        )
    with_warnings(snapshot, reply)
