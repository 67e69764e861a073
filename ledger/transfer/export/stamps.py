"""Add to parts of logs the stamps around their records, with the proofs that tie them in, and warn where none is."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ledger.errors import run
from ledger.memory.stampers import list_services, to_trusted
from ledger.memory.windows import (
    list_memories_and_receipts,
    list_stamps,
    read_foreign_stamps,
    read_stamps,
    verify_cover,
)
from ledger.proof.note import split_note
from ledger.proof.stamps import Stamp
from ledger.store.health import verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.transfer.export.bundle import Part, is_forked, prove_extension

MAX_STAMPS = 8000
"""For a whole bundle, so that their proofs fit in its header. Fewer stamps only make wider windows."""


def add_stamps(
    snapshot: Snapshot, parts: Sequence[Part], limit: int, taken: Collection[str]
) -> tuple[list[Part], list[str]]:
    """Return the parts with their stamps, and warnings. A log that holds a stamp of one is added, unless `taken`."""
    holders = {
        log.origin: log
        for log in snapshot.logs.values()
        if log.origin not in taken and not is_forked(snapshot, log)
    }
    foreign, found = read_foreign_stamps(snapshot), {part.log.origin: part for part in parts}
    warnings: list[str] = []
    for part in parts:
        log = part.log
        held = {name: stamps for name, stamps in foreign.get(log.origin, {}).items() if name in holders}
        warnings += _warn_of_unstamped(snapshot, part, held)
        indexes = sorted(pos - log.start for pos in (*part.memories, *part.events, *part.span[:1]))
        if not indexes:
            continue
        if part.start != 0:  # a complete log has all of its own
            own = read_stamps(snapshot, list_stamps(snapshot, log.span))
            held[log.origin] = [stamp for stamp in own if not stamp.is_foreign]
        for name, stamps in held.items():
            chosen = _choose(stamps, indexes, limit // len(parts) // len(held))
            found[log.origin], tied = _tie_in(snapshot, found[log.origin], chosen)
            if tied:
                holder = found.get(name) or Part(holders[name], store=part.store)
                added = (
                    pos for stamp in tied if (pos := holder.log.start + stamp.position) not in holder.span
                )
                found[name] = replace(holder, events=sorted({*holder.events, *added}))
    return list(found.values()), warnings


def _choose(stamps: Iterable[Stamp], indexes: Sequence[int], limit: int) -> list[Stamp]:
    """Choose each service's stamps alone, since a checker may trust any one."""
    by_service: defaultdict[object, list[Stamp]] = defaultdict(list)
    for stamp in stamps:
        signers = tuple((name, data[:4]) for name, data in split_note(stamp.checkpoint.note)[1])
        by_service[signers, bool(stamp.token)].append(stamp)
    return [
        stamp
        for each in by_service.values()
        for stamp in _thin(_find_around(each, indexes), max(limit // len(by_service), 1))
    ]


def _tie_in(snapshot: Snapshot, part: Part, stamps: Iterable[Stamp]) -> tuple[Part, list[Stamp]]:
    """Return the part with the consistency proofs that these stamps need, and the stamps that could have one."""
    log, tied = part.log, []
    proofs = {each.checkpoint.size: each for each in part.consistency}
    for stamp in stamps:
        size = stamp.checkpoint.size
        if size and size not in proofs and log.start + size not in part.span and size != log.head.size:
            earlier = verify_checkpoint(stamp.checkpoint.note, log.signer.key)
            if not (proof := earlier and prove_extension(snapshot, log, earlier)):
                continue
            proofs[size] = proof
        tied.append(stamp)
    return replace(part, consistency=list(proofs.values())), tied


def _warn_of_unstamped(snapshot: Snapshot, part: Part, foreign: Mapping[str, list[Stamp]]) -> Iterator[str]:
    """Warn of the records that would fail a checker who names one of this store's services."""
    log, kinds = part.log, to_trusted(list_services(snapshot.state)).list_kinds()
    for kind in dict.fromkeys(kinds.values()):
        own = read_stamps(snapshot, list_stamps(snapshot, log.span, newest_first=True))
        covered = 0
        for stamps in (own, *map(reversed, foreign.values())):
            times = verify_cover(snapshot, log, (s for s in stamps if kind == "witness" or s.token))
            sizes = (time.size for time in times if kind in map(kinds.get, time.signers))
            covered = max(covered, next(sizes, 0))
        listed, span = {*part.memories, *part.events}, part.span
        tail = list_memories_and_receipts(snapshot, range(log.start + covered, log.end))
        if count := sum(pos in span or pos in listed for pos in tail):
            flag = "--witness" if kind == "witness" else "--tsa"
            step: str = "To stamp them, " + run("timestamp") + "."
            if kind == "witness" and log.origin != snapshot.state.current:
                step = "A witness is asked only by the log's owner, and must know its key and accept its history."
            cause = f"Memories and receipts of {log.origin} that no {kind} has stamped: {count:,}."
            yield f"{cause} The file will fail `memseal-verify {flag}`. " + step


def _find_around(stamps: Sequence[Stamp], indexes: Iterable[int]) -> list[Stamp]:
    """Return the last stamp before each record and the first that covers it, and the latest of all."""
    positions, sizes = [each.position for each in stamps], [each.checkpoint.size for each in stamps]
    numbers = {len(stamps) - 1}
    for index in indexes:
        before = -1 if stamps[0].is_foreign else bisect_left(positions, index) - 1
        numbers |= {before, bisect_right(sizes, index)}
    return [stamps[number] for number in sorted(numbers) if 0 <= number < len(stamps)]


def _thin(stamps: list[Stamp], limit: int) -> list[Stamp]:
    """Keep at most `limit` stamps, evenly spaced, and always the last."""
    step = math.ceil(len(stamps) / limit)
    return stamps[::-step]
