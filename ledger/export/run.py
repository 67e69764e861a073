"""`export`: works out what was asked for in one snapshot, then writes it as of that snapshot's heads."""

import os
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from ledger.errors import AUDIT, InputError, StorageError, run
from ledger.export import consistency, selection, unsigned
from ledger.export.batches import ExportCounts, verified_batches
from ledger.export.bundle import ConcurrentForgetError, Part, is_forked, write_parts
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index import queries
from ledger.index.filters import Filters
from ledger.memory.replies import ExportReply
from ledger.store.health import LOST, Log
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.store import Store
from ledger.system.progress import Progress

_ATTEMPTS = 5


@dataclass
class ExportRequest:
    """No ids means all memories, and a negative limit means none. A memory named by id may be in any log."""

    format: str
    ids: Sequence[str]
    filters: Filters
    everyone: bool
    extends: str | Path | None
    new_only: bool
    compact: bool
    limit: int | None

    def __post_init__(self) -> None:
        if self.format != "bundle" and self.format not in unsigned.WRITERS:
            raise InputError(
                f"There is no format {quoted(self.format)}. Use bundle, {', '.join(unsigned.WRITERS)}."
            )
        self.claims = consistency.read_claims(self.extends)
        if self.new_only and not self.claims:
            raise InputError("--new-only needs to know what is old. Add --extends with an earlier export.")
        self.ids = [self.ids] if isinstance(self.ids, str) else self.ids
        if self.ids or not 0 <= (self.limit or 0) < 1 << 62:
            self.limit = None


@dataclass
class _Plan:
    parts: list[Part] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    truncated: bool = False
    forked: bool = False
    warnings: list[str] = field(default_factory=list)


def export(
    store: Store, out: BinaryIO, request: ExportRequest, progress: Progress, before_retry: Callable[[], None]
) -> ExportReply:
    """Write the export. A bundle starts again, after `before_retry`, if a memory is forgotten meanwhile."""
    try:
        if request.format == "bundle":
            plan, written = _bundle(store, out, request, progress, before_retry)
        else:
            plan, written = _plain(store, out, request, progress)
        out.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(
            f"The export could not be written: {error.strerror or error}. Free some space, or write it elsewhere."
        ) from error
    return _reply(request.format, plan, written)


def _bundle(
    store: Store, out: BinaryIO, request: ExportRequest, progress: Progress, before_retry: Callable[[], None]
) -> tuple[_Plan, ExportCounts]:
    if not store.exists() and not store.read_only:
        store.create()  # even an empty bundle is signed, so there must be a key
    previous = consistency.read_previous_export(store)
    start = _rewind_point(out)
    for _ in range(_ATTEMPTS):
        with store.read() as snapshot:
            if snapshot.own is None:
                raise LOST.error()
            plan = _plan(snapshot, request, previous)
        with suppress(ConcurrentForgetError):
            written = write_parts(store, plan.parts, out, compact=request.compact, progress=progress)
            consistency.record_export(store, (part.log for part in plan.parts))
            return plan, written
        if start is None:
            break
        before_retry()
        out.seek(start)
        out.truncate()
    raise ConcurrentForgetError


def _rewind_point(out: BinaryIO) -> int | None:
    """Where to start again from, if the stream allows that and nothing of the caller's lies beyond it."""
    with suppress(OSError, ValueError):
        start = out.tell()
        if out.seek(0, os.SEEK_END) == out.seek(start):
            return start
    return None


def _plain(
    store: Store, out: BinaryIO, request: ExportRequest, progress: Progress
) -> tuple[_Plan, ExportCounts]:
    with store.read() as snapshot:
        plan = _plan(snapshot, request, {})
    written = ExportCounts()
    for text in unsigned.WRITERS[request.format](_rows(store, plan.parts, written, progress)):
        out.write(text.encode())
    return plan, written


def _rows(store: Store, parts: Sequence[Part], written: ExportCounts, progress: Progress) -> Iterator[Json]:
    """Log by log, each in the order written. A whole log is walked, so a damaged index hides nothing."""
    total, done = sum(len(part.span or part.memories) for part in parts), 0
    for part in parts:

        def rows(snapshot: Snapshot, records: list[VerifiedRecord], part: Part = part) -> list[Json]:
            return unsigned.render_rows(snapshot, list(filter(part.matches, records)))

        for batch in verified_batches(store, part.span or part.memories, written, rows):
            written.memories += len(batch)
            progress("Exporting", done := done + len(batch), total)
            yield from batch
    progress("Exporting", total, total)


def _plan(snapshot: Snapshot, request: ExportRequest, previous: Mapping[str, str]) -> _Plan:
    plan = _Plan(warnings=[problem.message for problem in snapshot.problems])
    asked = consistency.prove_claims(snapshot, request.claims, plan.warnings)
    logs = [log for log in snapshot.logs.values() if not is_forked(snapshot, log)]
    wanted = [log for log in snapshot.logs.values() if log.signer.own or request.everyone]
    for log in wanted:
        if log not in logs:
            plan.forked = True
            plan.warnings.append(
                f"The log {log.origin} has forked, so it was left out. To export it again, retire its key here or "
                + run("recover")
                + "."
            )

    def span(log: Log) -> range:
        old = asked[log.origin].checkpoint.size if request.new_only and log.origin in asked else 0
        return range(log.start + old, log.end)

    chosen = _chosen(snapshot, request, [span(log) for log in logs if log in wanted], plan)
    events = selection.find_events(snapshot, chosen) if chosen else ()
    for log in logs:
        proofs = consistency.collect_proofs(
            snapshot, log, asked.get(log.origin), previous.get(log.origin, "")
        )
        if chosen is None and log in wanted:
            plan.parts.append(Part(log, span(log).start - log.start, consistency=proofs))
            continue
        memories = selection.within(chosen or (), span(log))
        about = selection.within(events, span(log)) if memories or log in wanted else ()
        if memories or about or log.origin in asked or log.origin == snapshot.state.current:
            plan.parts.append(Part(log, None, memories, about, proofs, request.filters))
    return plan


def _chosen(
    snapshot: Snapshot, request: ExportRequest, spans: Sequence[range], plan: _Plan
) -> Sequence[int] | None:
    """The selection's positions in order, or None when whole logs go out."""
    if request.ids:
        found, plan.unknown = selection.find_named(snapshot, request.ids)
        return found
    if (
        request.limit is not None
        and (total := queries.count(snapshot, request.filters, spans)) > request.limit
    ):
        plan.truncated = True
        plan.warnings.append(
            f"This has the oldest {request.limit:,} of {total:,} memories, because of `limit`. "
            "Raise it, or export to a file, to get them all."
        )
    if plan.truncated or request.filters != Filters():
        return array(
            "q", sorted(islice(queries.oldest_first(snapshot, request.filters, spans), request.limit))
        )
    return None


def _reply(format: str, plan: _Plan, written: ExportCounts) -> ExportReply:
    if plan.unknown:
        shown = ", ".join(map(quoted, plan.unknown[:20])) + (", and more" if len(plan.unknown) > 20 else "")
        plan.warnings.append(f"These ids name no memory here, and were skipped: {shown}.")
    if written.missing:
        plan.warnings.append(
            f"Left out as altered or missing: {written.missing:,}, starting with {written.names[0]}. "
            + AUDIT
            + " Then import a bundle that has them, or forget them."
        )
    return {
        "status": "incomplete" if written.missing or plan.forked else "exported",
        "format": format,
        "memories": written.memories,
        "events": written.events,
        "erased": written.erased,
        "missing": written.names,
        "unknownIds": plan.unknown,
        "truncated": plan.truncated,
        "warnings": plan.warnings,
    }
