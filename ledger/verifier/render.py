"""A report as JSON, and as text for a person."""

from collections.abc import Iterator

from ledger.format.record import Json
from ledger.format.text import printable, quoted
from ledger.tlog.encoding import to_base64
from ledger.verifier.render_timeline import MAX_LISTED, list_caveats, timeline_json, timeline_lines
from ledger.verifier.report import Absent, LogReport, Report

STATUS = {0: "verified", 1: "failed", 3: "intact"}
_SHORTFALLS = {
    "date": "has a false date",
    "reply": "has no receipt for the reply",
    "unstamped": "has records under no stamp",
    "extends": "is not shown to extend the earlier checkpoint",
}


def as_json(report: Report) -> Json:
    return {
        "status": STATUS[report.exit_code],
        "valid": report.intact,
        "exitCode": report.exit_code,
        "kind": report.kind,
        "signer": str(report.exporter) if report.exporter else None,
        "exportedAt": report.exported_at,
        "digest": report.digest,
        "memories": report.memories,
        "logs": [_log_json(log) for log in report.logs.values()],
        "erased": [_absent_json(absent) for absent in report.erased],
        "missing": [_absent_json(absent) for absent in report.missing],
        "extends": [{"log": earlier.origin, "size": earlier.size} for earlier in report.extended],
        "record": report.record if report.intact else None,
        **timeline_json(report),
        "failures": [_without_none(vars(failure)) for failure in report.failures],
        "stoppedEarly": report.stopped_early,
    }


def as_text(report: Report) -> str:
    return printable("\n".join(_lines(report)))


def _log_json(log: LogReport) -> Json:
    return {
        "log": log.key.name,
        "key": str(log.key),
        "size": log.checkpoint.size,
        "root": to_base64(log.checkpoint.root),
        "scope": log.scope,
        "from": log.start,
        "compact": log.compact,
        "entries": log.entries,
        "events": log.events,
        "erased": log.erased,
        "salvaged": log.salvaged,
        "receipts": log.receipts,
        "stamps": log.stamps,
        "goodStamps": log.good_stamps,
        "archived": log.inactive and log.inactive.archived,
        "superseded": log.inactive and log.inactive.superseded,
    }


def _absent_json(absent: Absent) -> Json:
    members = {"log": absent.log, "index": absent.position, "leafHash": absent.leaf.hex()}
    return _without_none({**members, "id": absent.id, "by": absent.by, "at": absent.at})


def _without_none(members: Json) -> Json:
    return {name: value for name, value in members.items() if value is not None}


def _lines(report: Report) -> Iterator[str]:
    yield _verdict(report)
    if report.authentic:
        yield from list_caveats(report)
    yield from (f"  {failure}" for failure in report.failures)
    if report.stopped_early:
        yield "  The rest was not verified."
    if len(report.missing) > MAX_LISTED:
        yield f"  {len(report.missing):,} records are missing in all."
    if not report.authentic:
        # Nothing that a failed file says about itself can be trusted.
        return
    if report.exporter:
        yield f"Signed by  {report.exporter}"
    if report.exported_at:
        yield f"Exported   {quoted(report.exported_at)[1:-1]}, by the exporter's own clock"
    for log in report.logs.values():
        yield f"Log        {log.key.name}: {_scope(log)}"
        yield f"           {_count(log.entries, 'memory', 'memories')}, {_count(log.events, 'event', 'events')}"
        if log.receipts:
            yield f"           {_count(log.receipts, 'event is a receipt', 'events are receipts')}"
        if log.inactive and any(log.inactive):
            archived, superseded = map(len, log.inactive)
            yield f"           {superseded:,} replaced and {archived:,} archived, says the exporter; --json lists them"
        if log.salvaged:
            yield f"           {log.salvaged:,} salvaged from a damaged store: that text was unverified when signed"
    for absent in report.erased[:MAX_LISTED]:
        yield f"Erased     {absent.id or 'a record'} ({absent.log}, index {absent.position})"
        yield f"           by {absent.by} at {absent.at}; the id and the time are its claims"
    if len(report.erased) > MAX_LISTED:
        yield f"Erased     {len(report.erased) - MAX_LISTED:,} more, which --json lists"
    for earlier in report.extended:
        yield f"Extends    {earlier.origin} at {_count(earlier.size, 'record', 'records')}"
    if report.record:
        yield from _record_lines(report.record)
    yield from timeline_lines(report)


def _verdict(report: Report) -> str:
    what = "proof" if report.kind == "proof" else "bundle"
    codes = {failure.code for failure in report.failures}
    if codes and report.authentic and "missing" not in codes:
        faults = ", and ".join(fault for code, fault in _SHORTFALLS.items() if code in codes)
        return f"FAILED: this {what} is intact, but {faults}."
    if report.failures:
        return f"FAILED: this {what} does not verify."
    if report.kind == "bundle-0.1":
        return (
            f"INTACT, BUT UNSIGNED: the {_count(report.memories, 'memory', 'memories')} of this version 0.1 bundle "
            "form one chain.\nAnyone could have made it, and its hashes do not cover ids or tags."
        )
    if report.key_given:
        return f"VERIFIED: this {what} is intact, and signed by a key that you gave."
    return (
        "INTACT, BUT THE SIGNER IS NOT CONFIRMED: anyone could have made this bundle.\n"
        "Get the signer's key from them (`memseal key`), and pass it with --key."
    )


def _scope(log: LogReport) -> str:
    size = _count(log.checkpoint.size, "record", "records")
    if log.start is None:
        return f"a selection from {size}; nothing is claimed about the rest"
    if log.start == 0:
        return f"complete, {size}"
    return f"incremental, every record from index {log.start} of {size}"


def _record_lines(record: Json) -> Iterator[str]:
    if record["op"] != "remember":
        yield f"Event      {quoted(record['op'])} at index {record['index']}, {record['createdAt']}"
        return
    yield f"Memory     {quoted(record['id'])[1:-1]} at index {record['index']}, {record['createdAt']}"
    yield from (f"         | {line}" for line in record["content"].splitlines())


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
