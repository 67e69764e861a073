"""Compare each record's date with its proven window, and with the date of the record before it."""

from contextlib import suppress

from ledger.audit.log import Audit
from ledger.errors import MemsealError
from ledger.memory.store import Store
from ledger.memory.windows import list_stamps, list_times, read_foreign_stamps, verify_cover, verify_stamps
from ledger.proof.stamps import TOLERANCE_MS, Dates, ProvenTime, Stamp, Windows, describe_window, read_dates
from ledger.proof.times import format_time
from ledger.store.health import Log
from ledger.system.progress import Progress, batched

_SLICE = 50_000


def audit_dates(store: Store, audit: Audit, progress: Progress) -> None:
    """Report false dates, and warn of a log whose times run backwards."""
    with suppress(MemsealError):  # an unreadable store or index is already reported
        with store.index.read() as snapshot:
            foreign = read_foreign_stamps(snapshot) if store.log.settings.get("stamps") else {}
        for log in audit.logs:
            held_elsewhere = [stamp for stamps in foreign.get(log.origin, {}).values() for stamp in stamps]
            _audit_log(store, log, Windows(_verify_all(store, log, held_elsewhere, progress)), audit)


def _verify_all(store: Store, log: Log, foreign: list[Stamp], progress: Progress) -> list[ProvenTime]:
    with store.index.read() as snapshot:
        positions = list_stamps(snapshot, log.span) if store.log.settings.get("stamps") else []
    times: list[ProvenTime] = []
    done = 0
    for batch in batched(positions, limit=256):
        with store.index.read() as snapshot:
            times += verify_stamps(snapshot, log, batch)
        progress("Checking stamps", done := done + len(batch), len(positions))
    for stamps in batched(foreign, limit=256):
        with store.index.read() as snapshot:
            times += verify_cover(snapshot, log, stamps)
    return times


def _audit_log(store: Store, log: Log, windows: Windows, audit: Audit) -> None:
    previous, first, steps = None, "", 0
    for start in range(log.start, log.end, _SLICE):
        with store.index.read() as snapshot:
            for pos, time, latest, is_copy in list_times(
                snapshot, range(start, min(start + _SLICE, log.end))
            ):
                index = pos - log.start
                window = windows.find(index)
                if window.find_false(Dates(time, latest)) is not None and (
                    record := snapshot.verify_one(pos)
                ):
                    dates = read_dates(record.data)
                    if (false := window.find_false(dates)) is not None:
                        written = describe_window(window.members(dates))
                        message = (
                            f"Record {index} of {log.origin} has a false date. It says {format_time(false)}, but "
                            f"was written {written}. Its writer's clock was wrong, or was set."
                        )
                        audit.report("date", message, pos)
                if is_copy:
                    continue
                if previous is not None and time < previous - TOLERANCE_MS:
                    steps += 1
                    first = first or f"record {index} says {format_time(time)}, after {format_time(previous)}"
                previous = time
    if steps:
        count = f" That happens {steps:,} times." if steps > 1 else ""
        audit.warnings.append(
            f"The times in {log.origin} run backwards: {first}.{count} The order is proven, so a clock was wrong."
        )
