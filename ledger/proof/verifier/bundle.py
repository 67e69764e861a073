"""Verifies a bundle. The checks are numbered as in docs/formats.md."""

from collections.abc import Callable, Collection, Sequence
from typing import IO, Any

from ledger.proof.bundle import (
    ARRAYS,
    OLD_VERSION,
    manifest_digest,
    manifest_text,
    read_key,
    read_log_header,
)
from ledger.proof.bundle_reader import BundleReader
from ledger.proof.checkpoint import ClaimedCheckpoint, extends
from ledger.proof.errors import RuleError
from ledger.proof.note import NoteError, VerifierKey, open_note
from ledger.proof.record import Json
from ledger.proof.verifier.consistency import check_extends
from ledger.proof.verifier.items import ItemChecker, OnItem
from ledger.proof.verifier.leaves import Leaves
from ledger.proof.verifier.legacy import check_legacy_bundle
from ledger.proof.verifier.report import MAX_FAILURES, TEAM_KEY, Failure, Report, TooManyFailures
from ledger.proof.verifier.services import NO_SERVICES, Services
from ledger.proof.verifier.timeline import Timeline

OnHeader = Callable[[Report], None]


def verify_bundle(
    stream: IO[bytes],
    *,
    keys: Collection[VerifierKey] = (),
    earlier: Sequence[ClaimedCheckpoint] = (),
    services: Services = NO_SERVICES,
    reply: str | None = None,
    on_header: OnHeader | None = None,
    on_item: OnItem | None = None,
) -> Report:
    """Verify a bundle and report each failure. Raises FormatError if the file is not a bundle, or is past a limit.

    `stream` must be seekable. For a version 1 bundle whose header verifies, `on_header` gets the report with
    `exporter` and `logs` filled in, and then `on_item` gets each item once, in the file's order. Nothing
    that they get may be kept unless the report that is returned is `sound`.
    """
    report, reader = Report(key_given=bool(keys)), BundleReader(stream)
    timeline = Timeline(report, services, reply)
    try:
        if reader.open() == OLD_VERSION:
            check_legacy_bundle(reader, report, earlier)
            timeline.check_without_stamps("a version 0.1 bundle")
        else:
            _check(reader, report, keys, earlier, timeline, on_header, on_item)
    except RuleError as error:
        report.failures.append(Failure("shape", reader.location, str(error)))
    except TooManyFailures:
        pass
    return report


def _check(
    reader: BundleReader,
    report: Report,
    keys: Collection[VerifierKey],
    earlier: Sequence[ClaimedCheckpoint],
    timeline: Timeline,
    on_header: OnHeader | None,
    on_item: OnItem | None,
) -> None:
    # 1. The exporter's key is well formed, and is one of those given.
    _check_exporter(reader.header.get("key"), report, keys)
    # 2. Each log's checkpoints are signed by its key, and each earlier one is a prefix.
    logs = _check_logs(reader.header.get("logs"), report)
    if logs is None:
        return
    report.leaves = logs
    if on_header is not None and report.intact:
        on_header(report)
    # 3. Each item is a valid record, is in order, and has a proof that leads to the root.
    items = ItemChecker(
        report, logs, [timeline.add, on_item] if on_item and report.intact else [timeline.add]
    )
    digests = {name: items.check_array(name, values) for name, values in reader.arrays()}
    # 4. No position is shown twice, each range is complete, and a compact one hashes to the signed root.
    for name, leaves in logs.items():
        held = {checkpoint.size for checkpoint in earlier if checkpoint.origin == name}
        leaves.check(report, held | timeline.list_stamped_sizes(name))
    # 5. The exporter signed exactly this bundle.
    _check_manifest(reader.header, digests, report)
    if type(reader.header.get("machine")) is str:
        report.machine = reader.header["machine"]
    # 6. Each checkpoint that the caller holds is a prefix of the same log here.
    for checkpoint in earlier:
        check_extends(checkpoint, logs.get(checkpoint.origin), report)
    # 7. Each absent record was erased by someone who may erase it.
    _check_absent(items, report)
    if report.authentic:
        # 8. Each memory and receipt lies under a stamp of each kind of service given, and no date is false.
        timeline.check_dates(logs)
        # 9. If a reply was given, a receipt has its hash.
        timeline.check_reply()
        timeline.resolve_shown(logs)


def _check_exporter(value: Any, report: Report, keys: Collection[VerifierKey]) -> None:
    try:
        report.exporter = read_key(value)
    except RuleError as error:
        report.fail(Failure("signer", "key", str(error)))
        return
    if keys and report.exporter not in keys:
        why = f"it was exported under {report.exporter}, not a key given. {TEAM_KEY}"
        report.fail(Failure("signer", "key", why))


def _check_logs(values: Any, report: Report) -> dict[str, Leaves] | None:
    """Verify the log headers. Return None if one is unreadable, since all its items would fail too."""
    if type(values) is not list:
        report.fail(Failure("shape", "logs", "it is missing or is not an array"))
        return None
    logs, previous = {}, ""
    for number, value in enumerate(values):
        where = f"logs[{number}]"
        try:
            header = read_log_header(value)
        except RuleError as error:
            report.fail(Failure("log", where, str(error)))
            return None
        name = header.key.name
        if name <= previous:
            report.fail(Failure("order", where, "it is out of order, or repeats the log before it", name))
        for checkpoint, proof in header.consistency:
            if not extends(header.checkpoint, checkpoint, proof):
                why = f"its consistency proof does not show the checkpoint of size {checkpoint.size} to be a prefix"
                report.fail(Failure("log", where, why, name))
        logs[name], previous = Leaves(header, where), name
        report.logs[name] = logs[name].log
    return logs


def _check_manifest(header: Json, digests: dict[str, str], report: Report) -> None:
    for name in ARRAYS:
        if name not in digests:
            report.fail(Failure("shape", name, "it is missing or is not an array"))
    for name in ("exportedAt", "manifest"):
        if type(header.get(name)) is not str:
            report.fail(Failure("shape", name, "it is missing or is not text"))
            return
    report.digest = manifest_digest(header, digests)
    report.exported_at = header["exportedAt"]
    if report.exporter is None:
        return
    try:
        signed = open_note(header["manifest"], report.exporter)
    except NoteError as error:
        report.fail(Failure("manifest", "manifest", str(error)))
        return
    if signed != manifest_text(report.digest):
        why = "it was signed for other contents: something was changed, added, dropped or moved after the export"
        report.fail(Failure("manifest", "manifest", why))


def _check_absent(items: ItemChecker, report: Report) -> None:
    # This check never stops early, since import accepts a bundle with any number of missing records.
    for number, absent in enumerate(items.absent):
        if forget := items.forgets.get((absent.log, absent.position, absent.leaf)):
            report.erased.append(forget)
            continue
        report.missing.append(absent)
        if len(report.failures) < MAX_FAILURES:
            why = "its record is missing: neither its own log nor the exporter's has a `forget` for it"
            report.failures.append(Failure("missing", f"erased[{number}]", why, absent.log, absent.position))
