"""Find suspected secrets that are stored, and the memories that would keep a text alive after a `forget`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, pairwise, takewhile

from pyroaring import BitMap64

from ledger.memory import ids
from ledger.memory.gate import mask
from ledger.memory.paging import Page, add_paging, verify_candidates
from ledger.memory.relations import DERIVED_FROM, locate_end
from ledger.memory.render import End, find_relations, resolve_end
from ledger.memory.replies import Entry, Remaining, ScanReply, Suspect
from ledger.memory.screening import find_secrets, join_texts
from ledger.proof.keyed import read_key
from ledger.proof.members import is_past_turn
from ledger.search import bitslices, fulltext, queries
from ledger.search.corpus import read_turns
from ledger.search.filters import Filters
from ledger.search.style import SECRET
from ledger.search.tokenizer import split_words
from ledger.search.view import View
from ledger.store.index.fitness import Effect
from ledger.store.index.snapshot import Snapshot
from ledger.store.index.versions import Version, list_versions
from ledger.store.snapshot import VerifiedRecord

_MAX_NAMED = 1000
_MAX_NEEDLES, _SHORTEST_QUOTE = 20, 20
_QUOTED, _FEWEST_PAIRS = 0.7, 3
_AROUND = 60
_OTHER_ENDS = {Effect.SUPERSEDES: 1, Effect.SUPERSEDED: 0, Effect.RELATED_FROM: 0, Effect.RELATED_TO: 1}

_Pairs = set[tuple[str, str]]


def scan(view: View) -> ScanReply:
    page: Page[Entry] = Page()
    entries: list[Suspect] = []
    for memory, _, _ in verify_candidates(view, view.in_order(Filters(flagged=SECRET)), page.withheld):
        masked, space = mask(memory).data, view.home(memory)
        entry: Suspect = {
            "id": ids.short_id(space, memory),
            "createdAt": memory.data["createdAt"],
            "kinds": masked["secrets"],
            "content": _cut_around_marker(
                masked["content"] if "[redacted " in masked["content"] else join_texts(masked)
            ),
        }
        if view.names:
            entry["space"] = view.names[space]
        entries.append(entry)
    reply = ScanReply(status="found" if entries else "clean", count=len(entries), entries=entries)
    return add_paging(view, page, reply).reply


def _cut_around_marker(text: str) -> str:
    start = max(text.find("[redacted ") - _AROUND, 0)
    end = start + 3 * _AROUND
    return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")


def find_remains(view: View, going: Iterable[VerifiedRecord]) -> list[Remaining]:
    """Return the other memories, in any space, that may hold the text of these or a secret from it."""
    leaving = {memory.leaf: memory for memory in going}
    found: dict[bytes, Remaining] = {}
    for other, reason in _iter_all_remains(view, leaving.values()):
        if other.leaf not in leaving and other.leaf not in found:
            found[other.leaf] = {"id": ids.short_id(view.home(other), other), "reason": reason}
        if len(found) == _MAX_NAMED:
            break
    unchecked = (ids.unverified_id(space, pos) for space in view.spaces for pos in sorted(space.failed))
    return [*found.values(), *(Remaining(id=id, reason="altered, so not checked") for id in unchecked)]


def _iter_all_remains(view: View, going: Collection[VerifiedRecord]) -> Iterator[tuple[VerifiedRecord, str]]:
    keys: set[str] = set()
    for memory in going:
        if not (key := read_key(memory.data)):
            yield from _iter_remains(view, memory)
        elif key not in keys:
            keys.add(key)
            yield from _iter_versions(view, memory)
    yield from ((turn, "a past turn quotes it") for turn in _iter_quoting_turns(view.personal, going))


def _iter_versions(view: View, memory: VerifiedRecord) -> Iterator[tuple[VerifiedRecord, str]]:
    """Only its own key is looked at, so that no other customer's value is named.

    The last version comes last, since to erase it before the others would take a new deletion.
    """
    home = view.home(memory)
    found = home.verify(each.pos for each in list_versions(home.index, memory.pos)[:_MAX_NAMED])
    return ((other, "another version") for other in sorted(found.values(), key=Version.of))


def _iter_remains(view: View, memory: VerifiedRecord) -> Iterator[tuple[VerifiedRecord, str]]:
    """A later version that was written to leave out a known secret is not named, since erasing it would be a loss."""
    text, home = join_texts(memory.data), view.home(memory)
    secrets = [_longest_line(text[each.start : each.end]) for each in find_secrets(text)]
    needles = dict.fromkeys(secrets[:_MAX_NEEDLES], "same secret")
    if len(quote := memory.data["content"].strip().rstrip(".")) >= _SHORTEST_QUOTE:
        needles[quote] = "quotes it"
    for space in view.spaces:
        yield from (
            (other, "same text") for other in queries.duplicates(space, memory._replace(pos=-1), _MAX_NAMED)
        )
        flagged = queries.list_suspected(space)  # the index lacks the words of their secrets
        for needle, reason in needles.items():
            candidates = [
                *islice(fulltext.find_quoting(space.index, needle) or (), 10 * _MAX_NAMED),
                *flagged,
            ]
            for other in space.verify(candidates).values():
                if needle in join_texts(other.data) and not read_key(other.data):
                    yield other, reason
    for other, reason in _iter_linked(home, memory):
        is_later = (queries.read_recency(home, other.pos), other.pos) > (
            queries.read_recency(home, memory.pos),
            memory.pos,
        )
        if not (secrets and is_later) or find_secrets(join_texts(other.data)):
            yield other, reason
            for space in view.spaces:  # sharing copies a text, and no relation links the two
                if space is not home:
                    copies = queries.duplicates(space, other._replace(pos=-1), _MAX_NAMED)
                    yield from ((copy, reason) for copy in copies)


def _iter_quoting_turns(space: Snapshot, memories: Iterable[VerifiedRecord]) -> Iterator[VerifiedRecord]:
    """Yield the turns that name a memory, or have most of its words in their order. Agents seldom quote exactly.

    Each turn is read once, however many of the memories it may quote.
    """
    if not (turns := read_turns(space.index)):
        return
    sought: defaultdict[int, list[tuple[str, _Pairs]]] = defaultdict(list)
    for memory in memories:
        if not (is_past_turn(memory.data) or read_key(memory.data)):
            id, pairs = memory.data["id"], _list_pairs(memory.data["content"])
            for pos in _find_likely_turns(space, turns, id, pairs):
                sought[pos].append((id, pairs))
    for pos, each in sought.items():
        if turn := space.verify_one(pos):
            text = turn.data["content"]
            said = _list_pairs(text)
            if any(_is_quoted(pairs, said) or (id.startswith("mem_") and id in text) for id, pairs in each):
                yield turn


def _find_likely_turns(space: Snapshot, turns: BitMap64, id: str, pairs: _Pairs) -> set[int]:
    words, digits = {word for pair in pairs for word in pair}, id.rpartition("_")[2].casefold()
    postings = fulltext.read(space.index, [*words, digits])
    sums: dict[int, float] = {}
    likely = bitslices.rank_by_sum([(1, postings[word]) for word in words], turns, sums)
    worded = takewhile(lambda pos: sums[pos] >= _QUOTED * len(words), islice(likely, _MAX_NAMED))
    return {*worded, *(postings[digits] & turns)}


def _is_quoted(pairs: _Pairs, said: _Pairs) -> bool:
    return len(pairs) >= _FEWEST_PAIRS and len(pairs & said) >= _QUOTED * len(pairs)


def _list_pairs(text: str) -> _Pairs:
    return set(pairwise(atom for chunk in text.split() for word in split_words(chunk) for atom in word))


def _longest_line(secret: str) -> str:
    """A key may be quoted with other line ends, or in part."""
    return max(re.split(r"\s|\\n", secret), key=len) if secret.startswith("-----") else secret


def _iter_linked(snapshot: Snapshot, memory: VerifiedRecord) -> Iterator[tuple[VerifiedRecord, str]]:
    """Yield every earlier and later version, and what was made from any of them."""
    seen, pending = {memory.pos}, [End(memory.pos, memory.leaf)]
    while pending and len(seen) < _MAX_NAMED:
        current = pending.pop()
        for effect, end in _OTHER_ENDS.items():
            for _, event in find_relations(snapshot, current, effect):
                if event.relation not in ("supersedes", DERIVED_FROM):
                    continue
                linked = locate_end(snapshot, event.targets[end])
                if linked is None or linked.pos in seen:
                    continue
                seen.add(linked.pos)
                pending.append(linked)  # even if it was forgotten, it leads to the versions beyond it
                if other := resolve_end(snapshot, event, end)[1]:
                    yield other, "made from it" if effect == Effect.RELATED_FROM else "another version"
