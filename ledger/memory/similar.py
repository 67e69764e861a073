"""Name the memories that a new one may repeat or make outdated. Nothing is superseded by a guess."""

from contextlib import suppress
from typing import TYPE_CHECKING

from ledger.errors import MemsealError, sentences
from ledger.index.store import Store
from ledger.memory import ids
from ledger.memory.replies import RememberReply, with_warnings
from ledger.search.lookalikes import find_lookalikes
from ledger.search.passage import find_passage
from ledger.store.snapshot import VerifiedRecord
from ledger.system.locks import waiting_at_most

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

_MAX_NAMED, _CHARS = 3, 240


def add_similar(
    store: Store, memory: VerifiedRecord, embedder: "Embedder | None", reply: RememberReply
) -> None:
    # The memory is stored already, so nothing here may fail the call or make it run again.
    with suppress(MemsealError), waiting_at_most(0), store.read() as snapshot:
        found = [
            row.pos
            for likeness, row in find_lookalikes(snapshot, memory, embedder, later=False)
            if likeness >= 1
        ]
        verified = snapshot.verify(found[:_MAX_NAMED])
        for other in filter(None, map(verified.get, found)):
            text = find_passage(other.data["content"], memory.data["content"], _CHARS)
            date = other.data["createdAt"][:10]
            reply.setdefault("similar", []).append(
                {"id": ids.short_id(snapshot, other), "date": date, "content": text}
            )
        if "similar" in reply:
            reply["note"] = sentences(
                reply.get("note"),
                f"If this repeats one of these or makes it outdated, call relate with from={memory.data['id']}, "
                "to=that id, relation=supersedes. If both hold, do nothing.",
            )
        with_warnings(snapshot, reply)
