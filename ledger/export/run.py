"""`export`: plan the export in one snapshot, then write it as of that snapshot's checkpoints."""

import os
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from ledger.errors import InputError, StorageError, run
from ledger.export import consistency, selection, unsigned
from ledger.export.batches import FIX_MISSING, ExportCounts, verified_batches
from ledger.export.bundle import ConcurrentForgetError, Part, is_forked, write_parts
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index import queries
from ledger.index.filters import Filters
from ledger.index.store import Store
from ledger.keydir.state import IMPORTING
from ledger.memory.replies import ExportReply
from ledger.store.health import LOST, Log
from ledger.store.snapshot import Snapshot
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
            formats = ", ".join(unsigned.WRITERS)
            raise InputError(f"There is no format {quoted(self.format)}. Use bundle, {formats}.")
        self.claims = consistency.read_claims(self.extends)
        if self.new_only and not self.claims:
            raise InputError("--new-only needs a starting point. Add --extends with an earlier export.")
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
            plan, written = _write_bundle(store, out, request, progress, before_retry)
        else:
            with store.read() as snapshot:
                plan, written = _make_plan(snapshot, request, {}), ExportCounts()
            for text in unsigned.WRITERS[request.format](_read_rows(store, plan.parts, written, progress)):
                out.write(text.encode())
        out.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(
            f"The export could not be written: {error.strerror or error}. Free some space, or write it elsewhere."
        ) from error
    return _build_reply(request.format, plan, written)


def _write_bundle(
    store: Store, out: BinaryIO, request: ExportRequest, progress: Progress, before_retry: Callable[[], None]
) -> tuple[_Plan, ExportCounts]:
    if not store.exists() and not store.read_only:
        store.create()  # even an empty bundle is signed, so there must be a key
    previous = consistency.read_previous_export(store)
    start = _find_rewind_point(out)
    for _ in range(_ATTEMPTS):
        with store.read() as snapshot:
            if snapshot.own is None:
                raise LOST.error()
            plan = _make_plan(snapshot, request, previous)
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


def _find_rewind_point(out: BinaryIO) -> int | None:
    """Return the offset to restart from, if the stream is seekable and has no data after it."""
    with suppress(OSError, ValueError):
        start = out.tell()
        if out.seek(0, os.SEEK_END) == out.seek(start):
            return start
    return None


def _read_rows(store: Store, parts: list[Part], written: ExportCounts, progress: Progress) -> Iterator[Json]:
    """Yield the rows log by log, in the order written."""
    total = sum(len(part.span or part.memories) for part in parts)
    for part in parts:
        positions = part.span or part.memories
        for batch in verified_batches(store, positions, part.matches, written, unsigned.render_rows):
            written.memories += len(batch)
            progress("Exporting", written.memories, total)
            yield from batch
    progress("Exporting", total, total)


def _make_plan(snapshot: Snapshot, request: ExportRequest, previous: Mapping[str, str]) -> _Plan:
    plan = _Plan(warnings=[problem.message for problem in snapshot.problems])
    if "at" in snapshot.state.settings.get(IMPORTING, ()):
        plan.warnings.append(
            "An import has not finished, so this may hold a part of it. Export again after it."
        )
    requested = consistency.prove_claims(snapshot, request.claims, plan.warnings)
    logs = [log for log in snapshot.logs.values() if not is_forked(snapshot, log)]
    wanted = [log for log in snapshot.logs.values() if log.signer.own or request.everyone]
    for log in wanted:
        if log not in logs:
            plan.forked = True
            cause = f"The log {log.origin} has forked, so it was left out."
            plan.warnings.append(f"{cause} To export it, retire its key here or " + run("recover") + ".")

    def span(log: Log) -> range:
        old = requested[log.origin].checkpoint.size if request.new_only and log.origin in requested else 0
        return range(log.start + old, log.end)

    filters = request.filters.resolve(snapshot)
    chosen = _select(snapshot, request, filters, [span(log) for log in logs if log in wanted], plan)
    if (
        filters.project
        and not request.ids
        and not queries.count(snapshot, Filters(project=filters.project).resolve(snapshot))
    ):
        cause = f"No memory has the project {quoted(filters.project)}. To see the names, "
        plan.warnings.append(cause + run("project", "list") + ".")
    events = selection.find_events(snapshot, chosen) if chosen else ()
    for log in logs:
        exported = previous.get(log.origin, "")
        proofs = consistency.collect_proofs(snapshot, log, requested.get(log.origin), exported)
        if chosen is None and log in wanted:
            plan.parts.append(Part(log, span(log).start - log.start, consistency=proofs))
            continue
        memories = selection.within(chosen or (), span(log))
        related = selection.within(events, span(log)) if memories or log in wanted else ()
        if memories or related or log.origin in requested or log.origin == snapshot.state.current:
            plan.parts.append(Part(log, None, memories, related, proofs, filters))
    return plan


def _select(
    snapshot: Snapshot, request: ExportRequest, filters: Filters, spans: Sequence[range], plan: _Plan
) -> Sequence[int] | None:
    """Return the selection's positions in order, or None to export whole logs."""
    if request.ids:
        found, plan.unknown = selection.find_named(snapshot, request.ids)
        return found
    limit = request.limit
    if limit is not None and (total := queries.count(snapshot, filters, spans)) > limit:
        plan.truncated = True
        plan.warnings.append(
            f"This has the oldest {limit:,} of {total:,} memories, because of `limit`. "
            "Raise it, or export to a file, to get them all."
        )
    if plan.truncated or filters != Filters():
        return array("q", sorted(islice(queries.oldest_first(snapshot, filters, spans), limit)))
    return None


def _build_reply(format: str, plan: _Plan, written: ExportCounts) -> ExportReply:
    if plan.unknown:
        shown = ", ".join(map(quoted, plan.unknown[:20])) + (", and more" if len(plan.unknown) > 20 else "")
        plan.warnings.append(f"These ids match no memory here, and were skipped: {shown}.")
    if written.missing:
        cause = f"Left out as altered or missing: {written.missing:,}, starting with {written.names[0]}. "
        plan.warnings.append(cause + FIX_MISSING)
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
