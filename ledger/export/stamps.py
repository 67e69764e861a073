"""Add to a part of a log the stamps around its records, and the consistency proofs that tie them in."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ledger.export.bundle import Part, prove_extension
from ledger.format.stamps import Stamp
from ledger.index.stamps import list_stamps
from ledger.stamps.windows import read_stamps
from ledger.store.health import verify_checkpoint
from ledger.store.snapshot import Snapshot
from ledger.tlog.note import split_note

MAX_STAMPS = 8000
"""For a whole bundle, so that their proofs fit in its header. Fewer stamps only make wider windows."""


def add_stamps(snapshot: Snapshot, part: Part, limit: int = MAX_STAMPS) -> Part:
    log, span = part.log, part.span
    indexes = sorted(pos - log.start for pos in (*part.memories, *part.events, *span[:1]))
    if part.start == 0 or not indexes:  # a complete log has them all, and its leaves give their roots
        return part
    by_service: defaultdict[object, list[Stamp]] = defaultdict(list)
    for stamp in read_stamps(snapshot, list_stamps(snapshot, log.span)):
        signers = tuple((name, data[:4]) for name, data in split_note(stamp.checkpoint.note)[1])
        by_service[signers, bool(stamp.token)].append(stamp._replace(token=None))
    # A checker may trust any one service, so each service's stamps are chosen alone.
    chosen = [
        stamp
        for stamps in by_service.values()
        for stamp in _thin(_find_around(stamps, indexes), max(limit // len(by_service), 1))
    ]
    proofs = {each.checkpoint.size: each for each in part.consistency}
    events = set(part.events)
    for stamp in chosen:
        size, pos = stamp.checkpoint.size, log.start + stamp.position
        if size and size not in proofs and log.start + size not in span:
            earlier = verify_checkpoint(stamp.checkpoint.note, log.signer.key)
            if not (proof := earlier and prove_extension(snapshot, log, earlier)):
                continue
            proofs[size] = proof
        if pos not in span:
            events.add(pos)
    return replace(part, events=sorted(events), consistency=list(proofs.values()))


def _find_around(stamps: Sequence[Stamp], indexes: Iterable[int]) -> list[Stamp]:
    """Return the last stamp before each record and the first that covers it, and the latest of all."""
    positions, sizes = [each.position for each in stamps], [each.checkpoint.size for each in stamps]
    numbers = {len(stamps) - 1}
    for index in indexes:
        numbers |= {bisect_left(positions, index) - 1, bisect_right(sizes, index)}
    return [stamps[number] for number in sorted(numbers) if 0 <= number < len(stamps)]


def _thin(stamps: list[Stamp], limit: int) -> list[Stamp]:
    """Keep at most `limit` stamps, evenly spaced, and always the last."""
    return stamps[:: -((len(stamps) + limit - 1) // limit)]
