"""Read the spaces as they stood at a moment, which is a time or a checkpoint, and say what that rests on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ledger.errors import AUDIT, InputError, IntegrityError, StorageError, argument, for_program, run
from ledger.memory.replies import AsOf
from ledger.memory.store import Store
from ledger.memory.validation import TIME_EXAMPLES, check_text, parse_time_span
from ledger.proof.checkpoint import ClaimedCheckpoint
from ledger.proof.errors import FormatError
from ledger.proof.note import NoteError
from ledger.proof.text import quoted
from ledger.proof.times import format_time
from ledger.search.view import View, read_spaces
from ledger.store.health import Log, extends, verify_checkpoint
from ledger.store.index.past import Edge, find_time
from ledger.store.index.snapshot import Snapshot
from ledger.store.problems import Problem
from ledger.system.hints import name_space

if TYPE_CHECKING:
    from ledger.memory.spaces import RunBuild
    from ledger.proof.stamps import Window

Moment = int | Sequence[ClaimedCheckpoint]
"""A time in milliseconds, or checkpoints of different logs, as a bundle has them."""

_ATTEMPTS = 4
_EARLIEST = 2 * 86_400_000
"""An earlier time has no local date on Windows."""


def read_moment(given: str | date | PathLike[str]) -> Moment:
    """Parse a date, a time, a checkpoint's text, or a file. A string never names a file, since an agent may pass it."""
    if isinstance(given, PathLike):
        from ledger.proof.verifier.consistency import read_extends

        return read_extends(Path(given))
    text = given if isinstance(given, date) else check_text("asOf", given)
    try:
        return parse_time_span("asOf", text)[1]
    except InputError:
        return [_parse_checkpoint(str(text))]


def _parse_checkpoint(text: str) -> ClaimedCheckpoint:
    from ledger.proof.verifier.consistency import pasted_checkpoint

    try:
        return pasted_checkpoint(text)
    except (NoteError, FormatError) as error:
        if "\n" in text.strip():
            cause = str(error).partition(". ")[0]
            advice = f" is not a whole checkpoint: {cause}. Pass all its lines, as they were printed."
            raise InputError(argument("asOf") + advice) from None
        raise InputError(
            argument("asOf") + f" is {quoted(text)}, which is neither a time nor a checkpoint. "
            f"Write a time like {TIME_EXAMPLES}."
            + for_program(" For a checkpoint, pass its text, and not a file's name.")
        ) from None


class _Cut(NamedTuple):
    at: int
    exact: Mapping[str, int]
    """The sizes that checkpoints give, by origin."""
    edges: Mapping[str, Edge]
    """Of every log in every space."""

    def list_sizes(self, space: Snapshot) -> dict[str, int]:
        return {log.origin: self.edges[log.origin].size for log in space.logs.values()}


@contextmanager
def read_past(
    personal: Store, teams: Mapping[str, Store], moment: Moment, run_build: "RunBuild"
) -> Iterator[View]:
    """Yield a view of the spaces at a moment. An index that is lacking is built first, with no snapshot open."""
    for _ in range(_ATTEMPTS):
        with ExitStack() as opened:
            view = opened.enter_context(
                read_spaces(personal.index, [(name, store.index) for name, store in teams.items()])
            )
            stores = {view.personal: personal} | {space: teams[view.names[space]] for space in view.teams}
            cut = _find_cut(view, stores, moment)
            now = min(max(cut.at, _EARLIEST), view.personal.now)
            found, lacking = {}, {}
            for space, store in stores.items():
                sizes = cut.list_sizes(space)
                if past := opened.enter_context(store.past.open(space, sizes, now)):
                    found[space] = past
                else:
                    lacking[store] = sizes
            if not lacking:
                past_view = _join(view, found)
                forgotten = sum(store.past.count_forgotten(found[space]) for space, store in stores.items())
                past_view.as_of = _describe(past_view, cut, forgotten)
                yield past_view
                return
        for store, sizes in lacking.items():
            run_build(sizes, partial(store.past.build, sizes))
    raise StorageError("The store kept changing while its past was being read. Try again.", code="locked")


def _join(present: View, found: Mapping[Snapshot, Snapshot]) -> View:
    """Return the view that has each space's past in its place, and warns of both."""
    problems = list(present.team_problems)
    for team in present.teams:
        for problem in found[team].problems[len(team.problems) :]:
            problems.append(Problem("index", name_space(present.names[team], problem.message)))
    return View(
        found[present.personal], {found[space]: name for space, name in present.names.items()}, problems
    )


def _find_cut(view: View, stores: Mapping[Snapshot, Store], moment: Moment) -> _Cut:
    now = view.personal.now
    exact: dict[str, int] = {}
    if isinstance(moment, int):
        at = min(moment, now)
    else:
        at, exact = _check_checkpoints(view, moment)
    edges = {}
    for space, store in stores.items():
        for log in space.logs.values():
            if log.origin in exact:
                edges[log.origin] = Edge(exact[log.origin])
            elif not exact and at == now:  # whatever their dates, all records have been written by now
                edges[log.origin] = Edge(log.head.size)
            else:
                edges[log.origin] = store.past.find_edge(space, log, at)
    return _Cut(at, exact, edges)


def _check_checkpoints(view: View, claimed: Sequence[ClaimedCheckpoint]) -> tuple[int, dict[str, int]]:
    """Return the time of the checkpoints' last record, and their sizes. A bundle may have other logs too."""
    at, sizes = 0, {}
    for each in claimed:
        space = view.holder(each.origin)
        if (log := space.log_named(each.origin)) and not log.signer.dropped:
            sizes[log.origin] = _check_prefix(space, log, each)
            at = max(at, find_time(space, log, each.size) or 0)
    if not sizes:
        for space in view.spaces:
            if (signer := space.state.signers.get(claimed[0].origin)) and not (
                signer.dropped or signer.limit
            ):
                raise _refuse_unfetched(space, f"This store has no record of {claimed[0].origin} yet.")
        raise InputError(
            argument("asOf")
            + f" is a checkpoint of another log, {quoted(claimed[0].origin)}, which this store "
            "does not hold or no longer trusts. Use one of this store's, or a time. To see its logs, "
            + run("status")
            + "."
        )
    return at, sizes


def _refuse_unfetched(space: Snapshot, cause: str) -> InputError:
    step = run("sync") if "sync" in space.state.settings else run("import", "BUNDLE")
    return InputError(f"{cause} To fetch its records, " + step + ".")


def _check_prefix(space: Snapshot, log: Log, claimed: ClaimedCheckpoint) -> int:
    """Return the checkpoint's size, if the log's key signed it and the log extends it."""
    name = f"The checkpoint of {log.origin}"
    signed = verify_checkpoint(claimed.note, log.signer.key)
    if signed is None:
        raise IntegrityError(
            f"{name} is not signed by that log's key, so it was changed. Use an unedited copy."
        )
    if signed.size > log.head.size:
        sizes = f"{name} has {signed.size:,} records, and this store only {log.head.size:,}"
        if log.origin != space.state.current and not log.signer.limit:
            raise _refuse_unfetched(space, f"{sizes} of that log.")
        raise IntegrityError(
            f"{sizes}: the log was rolled back or cut short. Keep the checkpoint as evidence, and " + AUDIT,
            code="rolled_back",
        )
    if not extends(space.unverified.db, log.no, log.head, signed):
        raise IntegrityError(
            f"{name} is not a prefix of the log here: its history was rewritten, or its tree is damaged. "
            "Keep the checkpoint as evidence, and " + AUDIT,
            code="forked",
        )
    return signed.size


def _describe(view: View, cut: _Cut, forgotten: int) -> AsOf:
    time = format_time(cut.at)
    is_exact = bool(cut.exact) and cut.edges.keys() == cut.exact.keys()
    summary = [_describe_basis(cut, time, is_exact)]
    if any(edge.is_disputed for edge in cut.edges.values()):
        summary.append("A clock was wrong around then, so the log's order decided.")
    as_of = AsOf(
        kind="checkpoint" if cut.exact else "time",
        time=time,
        exact=is_exact,
        stamped=False,
        forgotten=forgotten,
        logs={origin: edge.size for origin, edge in cut.edges.items()},
        summary="",
    )
    summary.append(_add_stamps(view, cut, as_of))
    if forgotten:
        about = "Up to " if any(edge.undated for edge in cut.edges.values()) else ""
        what = "1 memory of that time was" if forgotten == 1 else f"{forgotten:,} memories of that time were"
        summary.append(f"{about}{what} forgotten since, and cannot be shown.")
    as_of["summary"] = " ".join(summary)
    return as_of


def _describe_basis(cut: _Cut, time: str, is_exact: bool) -> str:
    if not cut.exact:
        return f"This is memory as of {time}, by the writers' clocks."
    records = sum(cut.exact.values())
    basis = f"This is memory as of a checkpoint of {records:,} record{'' if records == 1 else 's'}"
    if is_exact:
        return f"{basis}, exactly."
    return f"{basis}: exact for its own log, and for the others as of {time}, by their writers' clocks."


def _add_stamps(view: View, cut: _Cut, as_of: AsOf) -> str:
    """Add the times that stamps prove on either side of the cut, and return a sentence on them."""
    unbounded = "No stamp bounds it."
    if not any(space.state.settings.get("stamps") for space in view.spaces):
        return unbounded
    from ledger.memory.windows import find_bounds
    from ledger.proof.stamps import TOLERANCE_MS

    last_in: list[Window] = []
    first_out: list[Window] = []
    for space in (each.present for each in view.spaces):
        for log in space.logs.values():
            end = log.start + cut.edges[log.origin].size
            if end > log.start:
                last_in.append(find_bounds(space, end - 1))
            if end < log.end:
                first_out.append(find_bounds(space, end))
    # A bound holds for the cut only if it holds for every log.
    not_after = _extreme(max, [window.not_after for window in last_in])
    not_before = _extreme(min, [window.not_before for window in first_out])
    proven = []
    if not_after is not None:
        as_of["notAfter"] = format_time(not_after)
        proven.append(f"all of it existed by {as_of['notAfter']}")
    if not_before is not None:
        as_of["notBefore"] = format_time(not_before)
        proven.append(f"what it leaves out was written after {as_of['notBefore']}")
    as_of["stamped"] = bool(proven)
    sentence = f"Stamps show that {', and that '.join(proven)}." if proven else unbounded
    has_later = any((window.not_before or 0) > cut.at + TOLERANCE_MS for window in last_in)
    lacks_earlier = any((window.not_after or cut.at) < cut.at - TOLERANCE_MS for window in first_out)
    if not as_of["exact"] and (has_later or lacks_earlier):
        as_of["falseDate"] = True
        sentence += " A stamp proves a date at the edge of it FALSE, so use a checkpoint."
    return sentence


def _extreme(choose: Callable[[list[int]], int], times: list[int | None]) -> int | None:
    known = [time for time in times if time is not None]
    return choose(known) if known and len(known) == len(times) else None
