"""`export`: plan the export in one snapshot, then write it as of that snapshot's checkpoints."""

import os
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from ledger.errors import InputError, IntegrityError, MemsealError, StorageError, argument, run
from ledger.memory.gate import ALL_PROJECTS, PERSON, Reader, restrict
from ledger.memory.near_misses import find_near_misses, warn_of_no_match
from ledger.memory.replies import ExportReply
from ledger.memory.store import Store
from ledger.proof.bundle import Inactive
from ledger.proof.checkpoint import ClaimedCheckpoint
from ledger.proof.events import Ref
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.proof.times import format_time
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.view import View
from ledger.store.health import Log
from ledger.store.index.snapshot import Snapshot
from ledger.store.problems import LOST
from ledger.system.hints import aim_message, name_space
from ledger.system.progress import Progress
from ledger.transfer.export import consistency, notices, receipts, selection, unsigned
from ledger.transfer.export.batches import ExportCounts, verified_batches
from ledger.transfer.export.bundle import ConcurrentForgetError, Part, is_forked, write_parts
from ledger.transfer.export.stamps import MAX_STAMPS, add_stamps

_ATTEMPTS = 5
_MAX_INACTIVE = 500_000  # with the stamps' proofs, these must fit in a bundle's header


@dataclass
class ExportRequest:
    """No ids means all memories, and a negative limit means none. A memory named by id may be in any log."""

    format: str
    ids: Sequence[str]
    filters: Filters
    everyone: bool
    extends: str | Path | Sequence[str | Path] | None
    new_only: bool
    compact: bool
    limit: int | None
    receipts: bool = False
    """Export the receipts that match the filters' session and times, with what they name."""
    teams: Sequence[Store] = ()
    """The other stores, which may hold what a receipt names, or a log that `extends` does."""
    unstamped: Sequence[str] = ()
    """Warnings from the stamping that came before the export."""
    reader: Reader = PERSON

    def __post_init__(self) -> None:
        if self.format != "bundle" and self.format not in unsigned.WRITERS:
            formats = ", ".join(unsigned.WRITERS)
            raise InputError(f"There is no format {quoted(self.format)}. Use bundle, {formats}.")
        is_selected = self.ids or self.filters.tag or self.filters.project
        if self.receipts and (is_selected or self.new_only or self.format != "bundle"):
            raise InputError(
                "--receipts makes a bundle, chosen by --session, --since and --until. "
                "Leave out --id, --tag, --project, --new-only and --format."
            )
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
    memories: int = 0
    receipts: int = 0
    left_out: int = 0
    near_misses: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unstamped: list[str] = field(default_factory=list)
    """Warnings that a dry run leaves out, since the export stamps first."""


def preview(store: Store, request: ExportRequest) -> ExportReply:
    """Return how many memories the export would hold, and what it would warn of. Nothing is written."""
    with store.index.read() as snapshot:
        plan = _make_plan(snapshot, request, {})
    reply = _build_reply(request, plan, ExportCounts(memories=plan.memories))
    reply["status"] = "dry-run"
    return reply


def export(
    store: Store, out: BinaryIO, request: ExportRequest, progress: Progress, before_retry: Callable[[], None]
) -> ExportReply:
    """Write the export. A bundle starts again, after `before_retry`, if a memory is forgotten meanwhile."""
    try:
        if request.format == "bundle":
            plan, written = _write_bundle(store, out, request, progress, before_retry)
        else:
            with store.index.read() as snapshot:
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
    plan.warnings += [*request.unstamped, *plan.unstamped]
    return _build_reply(request, plan, written)


def _write_bundle(
    store: Store, out: BinaryIO, request: ExportRequest, progress: Progress, before_retry: Callable[[], None]
) -> tuple[_Plan, ExportCounts]:
    if not store.log.exists() and not store.log.read_only:
        store.log.create()  # even an empty bundle is signed, so there must be a key
    previous = consistency.read_previous_export(store)
    start = _find_rewind_point(out)
    for _ in range(_ATTEMPTS):
        with store.index.read() as snapshot:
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
    if "at" in snapshot.state.settings.get("importing", ()):
        plan.warnings.append(
            "An import has not finished, so this may hold a part of it. Export again after it."
        )
    claims, of_teams = consistency.split_claims(snapshot, request.claims, request.teams)
    if of_teams and not claims and not request.receipts:
        raise consistency.refuse_team(next(iter(of_teams)))
    requested = consistency.prove_claims(snapshot, claims, plan.warnings)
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
    shown: set[Ref] = set()
    chosen: Sequence[int] | None
    events: Sequence[int]
    if request.receipts:
        if request.reader.role == "agent":
            raise InputError(
                "Receipts come with every memory that they name, so only a person exports them.",
                code="not_allowed",
            )
        found, shown = receipts.find_receipts(snapshot, filters, {log.no for log in logs if log in wanted})
        named = receipts.find_named(snapshot, shown)
        chosen, events, filters = named.memories, sorted([*found, *named.forgets]), Filters()
        plan.receipts, shown = len(found), shown - named.found
    else:
        chosen = _select(snapshot, request, filters, [span(log) for log in logs if log in wanted], plan)
        events = selection.find_events(snapshot, chosen) if chosen else []
        if not request.ids:
            _count_others(snapshot, request, filters, [span(log) for log in logs if log not in wanted], plan)
            _count_teams(request, plan)
    parts = []
    for log in logs:
        exported = previous.get(log.origin, "")
        proofs = consistency.collect_proofs(snapshot, log, requested.get(log.origin), exported)
        if chosen is None and log in wanted:
            parts.append(Part(log, span(log).start - log.start, consistency=proofs))
            continue
        memories = selection.within(chosen or (), span(log))
        related = selection.within(events, span(log)) if memories or log in wanted or request.receipts else ()
        if memories or related or log.origin in requested or log.origin == snapshot.state.current:
            parts.append(Part(log, None, memories, related, proofs, filters))
    _add_parts(snapshot, request, plan, parts)
    for store in request.teams:
        if shown or store in of_teams:
            shown = shown - _add_team(store, request, plan, shown, of_teams.get(store, []), previous)
    if request.receipts:
        plan.warnings += notices.warn_of_receipts(plan.receipts, len(shown))
        return plan
    plan.warnings += notices.warn_of_losses(snapshot, parts, request.format)
    has_match = plan.memories or plan.truncated or plan.left_out
    if not has_match and not request.ids and request.filters != Filters():
        visible = restrict(View(snapshot), request.reader).personal
        plan.near_misses = find_near_misses(visible, request.filters)
        plan.warnings += warn_of_no_match(request.filters, plan.near_misses)
    return plan


def _add_parts(snapshot: Snapshot, request: ExportRequest, plan: _Plan, parts: Sequence[Part]) -> None:
    """Add one store's parts to the plan, each with its stamps and with the state of its memories."""
    plan.warnings += notices.warn_of_disclosure(snapshot, parts)
    if request.format == "bundle":
        taken = {part.log.origin for part in plan.parts}
        parts, unstamped = add_stamps(snapshot, parts, MAX_STAMPS // (1 + len(request.teams)), taken)
        plan.unstamped += unstamped
    for part in parts:
        everything = Filters(with_keyed=True)
        plan.memories += queries.count(snapshot, everything, [part.span]) if part.span else len(part.memories)
        if request.format == "bundle":
            archived, superseded = (
                [pos - part.log.start for pos in notices.find_in(snapshot, part, state)]
                for state in ("archived", "superseded")
            )
            fits = len(archived) + len(superseded) <= _MAX_INACTIVE // len(parts)
            part = replace(part, inactive=Inactive(archived, superseded) if fits else None)
        plan.parts.append(part)


def _add_team(
    store: Store,
    request: ExportRequest,
    plan: _Plan,
    shown: set[Ref],
    claims: Sequence[ClaimedCheckpoint],
    previous: Mapping[str, str],
) -> set[Ref]:
    """Add what receipts name in a team's store, and the proofs that its logs extend the claims. Return what it had."""
    try:
        with store.index.read() as snapshot:
            requested = consistency.prove_claims(snapshot, claims, plan.warnings)
            taken = {part.log.origin for part in plan.parts}
            named = receipts.find_named(snapshot, {ref for ref in shown if ref.log not in taken})
            parts = []
            for log in snapshot.logs.values():
                memories = selection.within(named.memories, log.span)
                forgets = selection.within(named.forgets, log.span)
                is_needed = memories or forgets or log.origin in requested
                if is_needed and log.origin not in taken and not is_forked(snapshot, log):
                    exported = previous.get(log.origin, "")
                    proofs = consistency.collect_proofs(snapshot, log, requested.get(log.origin), exported)
                    parts.append(Part(log, None, memories, forgets, proofs, store=store))
            store.log.publish(snapshot)
            _add_parts(snapshot, request, plan, parts)
            return named.found
    except IntegrityError:
        if claims:
            raise
        return set()  # what a damaged store holds counts as being elsewhere


def _select(
    snapshot: Snapshot, request: ExportRequest, filters: Filters, spans: Sequence[range], plan: _Plan
) -> Sequence[int] | None:
    """Return the selection's positions in order, or None to export whole logs.

    A person's whole export is a backup, and has everything, as have the memories that a person names.
    """
    is_person, limit = request.reader.role != "agent", request.limit
    if request.ids:
        found, plan.unknown = selection.find_named(snapshot, request.ids)
        if is_person:
            return found
        with _restricting(snapshot, request.reader._replace(role="selection", asked=ALL_PROJECTS)):
            allowed = sorted(queries.read_visible_flags(snapshot, found))
        _count_left_out(plan, len(found) - len(allowed), request.reader)
        return allowed
    matching = queries.count(snapshot, filters._replace(with_keyed=filters == Filters()), spans)
    if is_person and filters == Filters() and (limit is None or matching <= limit):
        return None
    reader = request.reader._replace(role="selection")
    if filters.project and reader.sees_all_projects:  # a text that was moved away has left the project
        reader = reader._replace(confined=True, asked=filters.project)
    with _restricting(snapshot, reader):
        total = queries.count(snapshot, filters, spans)
        chosen = array("q", sorted(islice(queries.oldest_first(snapshot, filters, spans), limit)))
    _count_left_out(plan, matching - total, reader)
    if len(chosen) < total:
        plan.truncated = True
        plan.warnings.append(
            f"This has the oldest {limit:,} of {total:,} memories, because of `limit`. "
            "Raise it, or export to a file, to get them all."
        )
    return None if filters == Filters() and len(chosen) == matching else chosen


@contextmanager
def _restricting(snapshot: Snapshot, reader: Reader) -> Iterator[None]:
    """Choose as this reader, and then read the chosen records whole: a bundle omits, and never masks."""
    whole = snapshot.gate
    restrict(View(snapshot), reader)
    yield
    snapshot.gate = whole


def _count_others(
    snapshot: Snapshot, request: ExportRequest, filters: Filters, spans: Sequence[range], plan: _Plan
) -> None:
    """Count the matching memories in these ranges, which are other people's logs, as left out."""
    if not spans:
        return
    with _restricting(snapshot, request.reader):
        count = queries.count(snapshot, filters, spans)
    if count:
        plan.left_out += count
        plan.warnings.append(
            f"Left out as other people's: {count:,}. To include them, add " + argument("everyone") + "."
        )


def _count_teams(request: ExportRequest, plan: _Plan) -> None:
    """Count each team's matching memories as left out, and give the command that exports the same selection."""
    if request.reader.role == "agent":  # the count would include projects that it may not see
        return
    filters = request.filters
    given = {
        "--project": filters.project,
        "--tag": filters.tag,
        "--session": filters.session,
        "--since": None if filters.since is None else format_time(filters.since),
        "--until": None if filters.until is None else format_time(filters.until),
        "--format": None if request.format == "bundle" else request.format,
    }
    options = [word for option, value in given.items() if value for word in (option, value)]
    for store in request.teams:
        name = store.team or ""
        try:
            with store.index.read() as snapshot:
                count = queries.count(snapshot, filters.resolve(snapshot))
        except MemsealError as error:  # a team's damage must not stop a personal backup
            plan.warnings.append(name_space(name, error.message))
            continue
        if count:
            plan.left_out += count
            step = aim_message(name, run("export", "--all", *options, "-o", "FILE"))
            plan.warnings.append(
                f"Left out as held by the team {quoted(name)}: {count:,}. To export them, " + step + "."
            )


def _count_left_out(plan: _Plan, count: int, reader: Reader) -> None:
    plan.left_out += count
    if count:
        other = ", of another project" if reader.confined or reader.is_for_agent else ""
        plan.warnings.append(
            f"Left out as private{other}, keyed, or suspected of holding a secret: {count:,}. "
            "To include one, " + run("export", "--id", "ID", "-o", "FILE") + "."
        )


def _build_reply(request: ExportRequest, plan: _Plan, written: ExportCounts) -> ExportReply:
    if plan.unknown:
        shown = ", ".join(map(quoted, plan.unknown[:20])) + (", and more" if len(plan.unknown) > 20 else "")
        plan.warnings.append(f"These ids match no memory here, and were skipped: {shown}.")
    if written.missing:
        cause = f"Left out as altered or missing: {written.missing:,}, starting with {written.names[0]}. "
        plan.warnings.append(cause + written.advice)
    reply: ExportReply = {
        "status": "incomplete" if written.missing or plan.forked else "exported",
        "format": request.format,
        "memories": written.memories,
        "events": written.events,
        "erased": written.erased,
        "missing": written.names,
        "unknownIds": plan.unknown,
        "truncated": plan.truncated,
        "warnings": plan.warnings,
    }
    if plan.left_out:
        reply["leftOut"] = plan.left_out
    if request.receipts:
        reply["receipts"] = plan.receipts
    if plan.near_misses:
        reply["nearMisses"] = plan.near_misses
    return reply
