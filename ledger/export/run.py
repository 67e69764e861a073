"""`export`: works out what was asked for in one snapshot, then writes it as of that snapshot's heads."""

import os
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal, TypedDict

from ledger.errors import InputError, IntegrityError, StorageError
from ledger.export import consistency, selection, unsigned
from ledger.export.batches import ExportCounts, verified_batches
from ledger.export.bundle import ConcurrentForgetError, Part, is_forked, write_parts
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index import queries
from ledger.index.filters import Filters
from ledger.memory.pending import finish_pending_tasks
from ledger.store.health import LOST, Log
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.store import Store
from ledger.system.progress import Progress, no_progress
from ledger.tlog.checkpoint import Checkpoint

_ATTEMPTS = 5
_NO_FILTERS = Filters()


class ExportReply(TypedDict):
    status: Literal["exported", "incomplete"]
    """`incomplete`: the rest was written, but a record is missing or a forked log was left out."""
    format: str
    memories: int
    events: int
    erased: int
    missing: list[str]
    """Up to 100 of the records that are altered or gone."""
    unknownIds: list[str]
    truncated: bool
    """`limit` cut it."""
    warnings: list[str]
    """A sentence for each of the above, and for trouble with the store."""


@dataclass(frozen=True)
class _Request:
    ids: Sequence[str]
    filters: Filters
    everyone: bool
    claims: Sequence[Checkpoint]
    new_only: bool
    limit: int | None


@dataclass
class _Plan:
    parts: list[Part] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    truncated: bool = False
    forked: bool = False
    warnings: list[str] = field(default_factory=list)


def export(
    store: Store,
    out: BinaryIO,
    *,
    ids: Sequence[str] | None = None,
    filters: Filters = _NO_FILTERS,
    everyone: bool = False,
    extends: str | Path | None = None,
    new_only: bool = False,
    compact: bool = False,
    format: str = "bundle",
    limit: int | None = None,
    progress: Progress = no_progress,
) -> ExportReply:
    """No ids means all, and a negative limit none. A memory that is named by id is taken from any log."""
    if format != "bundle" and format not in unsigned.WRITERS:
        raise InputError(f"There is no format {quoted(format)}. Use bundle, {', '.join(unsigned.WRITERS)}.")
    claims = consistency.read_claims(extends)
    if new_only and not claims:
        raise InputError("--new-only needs to know what is old. Add --extends with an earlier export.")
    ids = [ids] if isinstance(ids, str) else ids or ()
    limit = None if ids or limit is None or not 0 <= limit < 1 << 62 else limit
    request = _Request(ids, filters, everyone, claims, new_only, limit)
    try:
        if format == "bundle":
            plan, written = _bundle(store, out, request, compact, progress)
        else:
            plan, written = _plain(store, out, request, format, progress)
        out.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(
            f"The export could not be written: {error.strerror or error}. Free some space, or write it elsewhere."
        ) from error
    return _reply(format, plan, written)


def _bundle(
    store: Store, out: BinaryIO, request: _Request, compact: bool, progress: Progress
) -> tuple[_Plan, ExportCounts]:
    if not store.exists() and not store.read_only:
        with store.locked():
            pass  # even an empty bundle is signed, so there must be a key
    previous = consistency.read_previous_export(store)
    start = _rewind_point(out)
    for _ in range(_ATTEMPTS):
        with store.read() as snapshot:
            if snapshot.own is None:
                raise IntegrityError(LOST.message)
            plan = _plan(snapshot, request, previous)
        with suppress(ConcurrentForgetError):
            written = write_parts(store, plan.parts, out, compact=compact, progress=progress)
            consistency.record_export(store, (part.log for part in plan.parts))
            return plan, written
        if start is None:
            break
        finish_pending_tasks(store)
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
    store: Store, out: BinaryIO, request: _Request, format: str, progress: Progress
) -> tuple[_Plan, ExportCounts]:
    with store.read() as snapshot:
        plan = _plan(snapshot, request, {})
    written = ExportCounts()
    for text in unsigned.WRITERS[format](_rows(store, plan.parts, written, progress)):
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


def _plan(snapshot: Snapshot, request: _Request, previous: Mapping[str, str]) -> _Plan:
    plan = _Plan(warnings=[problem.message for problem in snapshot.problems])
    asked = consistency.prove_claims(snapshot, request.claims, plan.warnings)
    logs = [log for log in snapshot.logs.values() if not is_forked(snapshot, log)]
    wanted = [log for log in snapshot.logs.values() if log.signer.own or request.everyone]
    for log in wanted:
        if log not in logs:
            plan.forked = True
            plan.warnings.append(
                f"The log {log.origin} has forked, so it was left out. "
                "It is exported again after `memseal recover`, or once its key is retired here."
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
    snapshot: Snapshot, request: _Request, spans: Sequence[range], plan: _Plan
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
    if plan.truncated or request.filters != _NO_FILTERS:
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
            f"Records that are altered or missing, and were left out: {written.missing:,}, starting with "
            f"{written.names[0]}. Run `memseal audit`; then import a bundle that has them, or forget them."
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
