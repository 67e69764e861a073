"""Name the memories that a new one may repeat or make outdated. Nothing is superseded by a guess."""

from typing import TYPE_CHECKING

from ledger.errors import for_program, sentences
from ledger.memory import ids
from ledger.memory.checkouts import get_checkouts
from ledger.memory.replies import Answer, RememberReply, SimilarMemory, with_warnings
from ledger.search.filters import Filters
from ledger.search.lookalikes import find_lookalikes
from ledger.search.passage import find_passage
from ledger.search.style import SECRET
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

_MAX_NAMED, _CHARS = 3, 240


def add_similar(
    view: View, memory: VerifiedRecord, embedder: "Embedder | None", reply: RememberReply
) -> Answer[RememberReply]:
    alike = find_lookalikes(view, memory, embedder, Filters(unflagged=SECRET))
    found = [each.row.pos for each in alike[:_MAX_NAMED]]
    verified = view.verify(found)
    shown = [verified[pos] for pos in found if pos in verified]
    for other in shown:
        space, text = view.home(other), other.data["content"]
        entry: SimilarMemory = {
            "id": ids.short_id(space, other),
            "date": other.data["createdAt"][:10],
            "content": find_passage(text, memory.data["content"], _CHARS),
        }
        if gone := get_checkouts(view).list_gone(other.data):
            entry["gone"] = gone
        if view.names:
            entry["space"] = view.names[space]
        reply.setdefault("similar", []).append(entry)
    if "similar" in reply:
        reply["note"] = sentences(
            reply.get("note"),
            for_program(
                f"If this repeats one of these or makes it outdated, call relate with from={memory.data['id']}, "
                "to=that id, relation=supersedes. If both hold, do nothing."
            ),
        )
    return Answer(with_warnings(view, reply), shown)
