"""Keeps one log's folder as it should be: whole, in few files, and free of forgotten text.

One step serves to add, merge, put back and replace: write the log from some index up to its head, then
remove what that made needless. It goes to the head since the `forget` for an erased leaf may lie there.
"""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ledger.errors import IntegrityError
from ledger.export.bundle import ForgottenMeanwhile, write_log
from ledger.store.health import Log
from ledger.store.scan import scan
from ledger.store.snapshot import View
from ledger.sync.pull import fetch_records
from ledger.sync.remotes.names import File, path_of
from ledger.sync.round import Round, erased_indexes
from ledger.sync.state import FORK, Seen

MAX_SMALL_FILES = 12
SMALL = 10_000
"""In records. A larger file is never merged, since every peer would fetch it again."""


@dataclass(frozen=True)
class _Survey:
    log: Log
    erased: set[int]
    chain: list[File]
    """Files that others can rely on, none of them within another."""
    spare: list[File]
    """Files that this store may remove once the chain covers them."""
    doomed: list[File]
    """Files that must go: they hold forgotten text, or a branch that was given up."""


def write_folder(round: Round, origin: str) -> None:
    while True:
        with round.store.read() as view:
            log = view.log_named(origin)
            if log is None or not _may_write(round, view, log):
                return
            survey, is_current = _survey(round, view, log), origin == view.state.current
        start = _first_needed(round, survey, is_current)
        if start is None:
            break
        with suppress(ForgottenMeanwhile):
            if not _write(
                round, survey, _merged(survey.chain, start, log.head.size) if is_current else start
            ):
                continue
            with round.store.read() as view:
                after = _survey(round, view, log)
            if after.erased == survey.erased:
                survey = after
                break
    covered = [
        file for file in survey.spare if _gap(survey.chain, file.start, min(file.size, log.head.size)) is None
    ]
    for file in (*survey.doomed, *covered):
        round.place.remove(file.path)
        round.files_removed += 1
        for listed in (round.contents.files[origin], round.contents.copies[origin]):
            with suppress(ValueError):
                listed.remove(file)


def _may_write(round: Round, view: View, log: Log) -> bool:
    if not log.signer.own or log.signer.dropped:
        return False
    if log.signer.forked and not log.signer.limit:
        if erased_indexes(view, log.origin):
            round.warnings.append(
                f"The files of {log.origin} may still hold forgotten text. They are replaced once its key is retired."
            )
        return False
    return True


def _survey(round: Round, view: View, log: Log) -> _Survey:
    erased, is_current = erased_indexes(view, log.origin), log.origin == view.state.current
    doomed, usable, spare = round.abandoned(view, log.origin), [], []
    for file in round.contents.files[log.origin]:
        seen = round.notes.of(file)
        if seen is None or file in doomed or _awaits_trust(view, log, file, seen):
            continue
        if (seen.fault or seen.lacks is not None) and set(filter(file.spans, erased)) - set(seen.lacks or ()):
            doomed.append(file)
        elif _is_usable(view, log, seen, erased):
            usable.append(file)
        elif seen.fault != FORK and (seen.fault or seen.lacks is not None):
            spare.append(file)
    # A copy that is first seen after the erasure may be a clean file on its way here, so it gets one round.
    lately = len(view.erased) != round.notes.erased
    for copy in round.contents.copies[log.origin]:
        if any(map(copy.spans, erased)) and (lately or round.notes.of(copy)):
            doomed.append(copy)

    chain: list[File] = []
    for file in sorted(usable, key=lambda file: (file.start, -file.size, file.path)):
        (chain if not chain or file.size > chain[-1].size else spare).append(file)
    # What this store has lost must not vanish from the shared place too.
    lost = {index for file in chain for index in _lacks(round, file)} - erased
    spare = [
        file
        for file in spare
        if (is_current or file.path in round.notes.written)
        and not set(filter(file.spans, lost)) - _lacks(round, file)
    ]
    return _Survey(log, erased, chain, spare, doomed)


def _awaits_trust(view: View, log: Log, file: File, seen: Seen) -> bool:
    """It has records that this store has not taken and could not write again, so it stays whatever it holds."""
    is_stranger = bool(seen.exporter) and seen.exporter.partition("+")[0] not in view.state.signers
    return is_stranger and file.size > log.head.size and not log.signer.limit


def _lacks(round: Round, file: File) -> set[int]:
    seen = round.notes.of(file)
    return set(seen.lacks or ()) if seen else set()


def _is_usable(view: View, log: Log, seen: Seen, erased: set[int]) -> bool:
    """Peers may trust no key of mine but the log's own, so the current log is kept under that."""
    exporter = view.state.signers.get(seen.exporter.partition("+")[0])
    if seen.lacks is None or exporter is None or exporter.dropped:
        return False
    if log.origin == view.state.current and exporter.key != log.signer.key:
        return False
    return not any(view.check_one(log.start + index) for index in set(seen.lacks) - erased)


def _first_needed(round: Round, survey: _Survey, is_current: bool) -> int | None:
    size = survey.log.head.size
    if is_current and not survey.chain:
        return 0  # even an empty log shows peers its key
    whole = round.publishes(survey.log.origin)
    spans = [(0, size)] if whole else [(file.start, min(file.size, size)) for file in survey.doomed]
    gaps = (_gap(survey.chain, *span) for span in spans)
    return min((gap for gap in gaps if gap is not None), default=None)


def _gap(chain: Iterable[File], start: int, stop: int) -> int | None:
    """The first index in the range that no file covers."""
    for file in chain:
        if file.spans(start):
            start = file.size
    return start if start < stop else None


def _merged(chain: Sequence[File], start: int, size: int) -> int:
    """Where to start instead, once small files abound. A record is written again only as its file grows by half."""
    earlier = [file for file in chain if file.start < start]
    if sum(file.size - file.start < SMALL for file in earlier) >= MAX_SMALL_FILES:
        for count, file in enumerate(reversed(earlier)):
            length = file.size - file.start
            if length >= SMALL or (count and length > 2 * (size - start)):
                break
            start = file.start
    return start


def _write(round: Round, survey: _Survey, start: int) -> bool:
    """False if records that were damaged here have first been fetched back, so that it must begin again."""
    log, lost = survey.log, set()
    round.progress("Sending", 0, log.head.size - start)
    with tempfile.TemporaryFile(dir=round.store.folder) as content:
        written = write_log(round.store, log, start, content)
        if written.unproven:
            raise IntegrityError(
                f"The stored tree of {log.origin} is damaged, so it was not sent. Run `memseal repair`."
            )
        if written.missing:
            slots = (slot for batch in scan(round.store, log, start) for slot in batch)
            lost = {slot.pos - log.start for slot in slots if slot.status in ("altered", "missing")}
            if fetch_records(round, log.origin, lost):
                return False
        path = path_of(log.origin, start, log.head.size, written.digest)
        content.seek(0)
        stamp = round.place.write(path, content)
    round.progress("Sending", log.head.size - start, log.head.size - start)
    state = round.store.keys.state()
    lacks = {index for index in survey.erased if start <= index < log.head.size} | lost
    round.notes.seen[path] = Seen(stamp, exporter=state.signers[state.current or ""].key, lacks=sorted(lacks))
    round.notes.written[path] = log.head.note
    round.contents.files[log.origin].append(File(path, stamp, log.origin, start, log.head.size))
    round.files_written += 1
    round.sent += log.head.size - start
    return True
