"""A report, with its receipts and proven windows, as JSON and as text for a person."""

from collections.abc import Iterator

from ledger.proof.events import Ref
from ledger.proof.note import to_base64
from ledger.proof.record import Json
from ledger.proof.stamps import TOLERANCE_MS, describe_window
from ledger.proof.text import printable, quoted
from ledger.proof.times import format_time
from ledger.proof.verifier.report import Absent, Listed, LogReport, Report

MAX_LISTED = 20
_FATES = {
    "present": "in this file",
    "omitted": "left out by the exporter",
    "elsewhere": "held elsewhere, not in this file",
    "contradicted": "CONTRADICTED: this file has another record at that position",
}
STATUS = {0: "verified", 1: "failed", 3: "intact"}
_SHORTFALLS = {
    "date": "has a false date",
    "reply": "has no receipt for the reply",
    "unstamped": "has records under no stamp",
    "extends": "is not shown to extend the earlier checkpoint",
    "incomplete": "is not complete",
}


def as_json(report: Report) -> Json:
    return {
        "status": STATUS[report.exit_code],
        "valid": report.intact,
        "exitCode": report.exit_code,
        "kind": report.kind,
        "complete": report.complete,
        "signer": str(report.exporter) if report.exporter else None,
        "exportedAt": report.exported_at,
        "digest": report.digest,
        "memories": report.memories,
        "logs": [_log_json(log) for log in report.logs.values()],
        "erased": [_absent_json(absent) for absent in report.erased],
        "missing": [_absent_json(absent) for absent in report.missing],
        "extends": [{"log": earlier.origin, "size": earlier.size} for earlier in report.extended],
        "record": report.record if report.intact else None,
        **_timeline_json(report),
        "failures": [_without_none(vars(failure)) for failure in report.failures],
        "stoppedEarly": report.stopped_early,
        "unrelated": report.unrelated,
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
        yield from _list_caveats(report)
    yield from _failure_lines(report)
    if not report.authentic:
        # Nothing that a failed file says about itself can be trusted.
        return
    if report.exporter:
        yield f"Signed by  {report.exporter}"
    if report.exported_at:
        yield f"Exported   {quoted(report.exported_at)[1:-1]}, by the exporter's own clock"
    for log in report.logs.values():
        yield from _log_lines(log)
    for absent in report.erased[:MAX_LISTED]:
        yield f"Erased     {absent.id or 'a record'} ({absent.log}, index {absent.position})"
        yield f"           by {absent.by} at {absent.at}; the id and the time are its claims"
    if len(report.erased) > MAX_LISTED:
        yield f"Erased     {len(report.erased) - MAX_LISTED:,} more, which --json lists"
    for earlier in report.extended:
        yield f"Extends    {earlier.origin} at {_count(earlier.size, 'record', 'records')}"
    if report.record:
        yield from _record_lines(report.record)
    yield from _timeline_lines(report)


def _failure_lines(report: Report) -> Iterator[str]:
    yield from (f"  {failure}" for failure in report.failures)
    if any(failure.code == "incomplete" for failure in report.failures):
        yield "  Ask the sender for `memseal export --all -o FILE`, with no filter and no --new-only."
        yield "  For a team's file they must add --space TEAM, or they would send their own memories."
    if report.stopped_early:
        yield "  The rest was not verified."
    if len(report.missing) > MAX_LISTED:
        yield f"  {len(report.missing):,} records are missing in all."


def _log_lines(log: LogReport) -> Iterator[str]:
    yield f"Log        {log.key.name}: {_scope(log)}"
    yield f"           {_count(log.entries, 'memory', 'memories')}, {_count(log.events, 'event', 'events')}"
    if log.receipts:
        yield f"           {_count(log.receipts, 'event is a receipt', 'events are receipts')}"
    if log.inactive and any(log.inactive):
        archived, superseded = map(len, log.inactive)
        yield f"           {superseded:,} replaced and {archived:,} archived, says the exporter; --json lists them"
    if log.salvaged:
        yield f"           {log.salvaged:,} salvaged from a damaged store: that text was unverified when signed"


def _verdict(report: Report) -> str:
    what = "proof" if report.kind == "proof" else "bundle"
    codes = {failure.code for failure in report.failures}
    if codes and report.authentic and "missing" not in codes:
        faults = ", and ".join(fault for code, fault in _SHORTFALLS.items() if code in codes)
        return f"FAILED: this {what} is intact, but {faults}.{_describe_extent(report)}"
    if codes == {"fork"}:
        return f"FAILED: a log in this {what} has forked: its key signed two histories."
    if report.failures:
        return f"FAILED: this {what} does not verify."
    if report.kind == "bundle-0.1":
        return (
            f"INTACT, BUT UNSIGNED: the {_count(report.memories, 'memory', 'memories')} of this version 0.1 bundle "
            "form one chain, which may be a selection.\n"
            "Anyone could have made it, and its hashes do not cover ids or tags."
        )
    if report.key_given:
        return (
            f"VERIFIED: this {what} is intact, and signed by a key that you gave.{_describe_extent(report)}"
        )
    return (
        f"INTACT, BUT THE SIGNER IS NOT CONFIRMED: anyone could have made this bundle.{_describe_extent(report)}\n"
        "Get the signer's key from them (`memseal key`), and pass it with --key."
    )


def _describe_extent(report: Report) -> str:
    """Return the sentence, if any, with which the verdict says that a bundle leaves records out."""
    if report.kind != "bundle" or report.complete:
        return ""
    is_incremental = any(log.start for log in report.logs.values())
    return " It is only a selection, of the later records." if is_incremental else " It is only a selection."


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


def _timeline_json(report: Report) -> Json:
    """Return the report's members about receipts and time. They are empty unless the records are authentic."""
    memories = report.listed_memories.values() if report.authentic else ()
    return {
        "receipts": [_receipt_json(report, listed) for listed in report.list_receipts()],
        "windows": [_dated_json(listed) for listed in memories if listed.window],
        "services": [
            {"kind": each.kind, "id": id_, "goodStamps": each.good_stamps}
            for id_, each in report.services.items()
        ],
        "noLowerBound": report.no_lower_bound if report.services else None,
    }


def _list_caveats(report: Report) -> Iterator[str]:
    """Yield what the verdict must add, though it fails no check."""
    for name in report.unrelated:
        yield f"It is not shown to share its history with {name}. To check that, use --extends."
    if count := report.no_lower_bound:
        yield f"Records with no lower bound: {count:,}. No stamp here precedes them, so they could be backdated."
    fates = list(report.shown.values())
    if count := fates.count("omitted"):
        yield f"Memories that the receipts name, but that the exporter left out: {count:,}."
    if count := fates.count("contradicted"):
        yield f"References in the receipts that this file contradicts: {count:,}."


def _timeline_lines(report: Report) -> Iterator[str]:
    yield from _stamp_lines(report)
    dated = [listed for listed in report.listed_memories.values() if listed.window]
    for listed in dated[:MAX_LISTED]:
        yield f"Memory     {listed.id or 'one'} at index {listed.ref.position}, dated {listed.created_at}"
        yield from (f"           {line}" for line in _window_lines(listed))
    if len(dated) > MAX_LISTED:
        yield f"Memory     {len(dated) - MAX_LISTED:,} more, whose windows --json lists"
    if receipts := report.list_receipts():
        yield (
            "\nThe receipt for the reply:"
            if report.matched
            else "\nTimeline, by the time that each receipt claims:"
        )
    for listed in receipts:
        each = _receipt_json(report, listed)
        client = f"  client {each['client']}" if "client" in each else ""
        yield f"\n{each['shownAt']}  {each['tool']}  session {each['session']}{client}"
        yield f"  receipt {listed.ref.position} of {listed.ref.log}"
        yield from (f"  {line}" for line in _window_lines(listed))
        yield from (f"  {number}. {_describe_shown(shown)}" for number, shown in enumerate(each["shown"], 1))
    if receipts:
        yield "\nA receipt shows what memseal signed that it sent. It never shows that a memory was not seen."


def _stamp_lines(report: Report) -> Iterator[str]:
    total = sum(log.stamps for log in report.logs.values())
    good = sum(log.good_stamps for log in report.logs.values())
    if report.services:
        yield f"Stamps     {good:,} of {total:,} are by a service that you gave, and tied to their log"
        for id_, each in sorted(report.services.items(), key=lambda item: -item[1].good_stamps)[:MAX_LISTED]:
            name = _shorten_key(id_) if each.kind == "witness" else f"whose certificate has the SHA-256 {id_}"
            yield f"           {each.good_stamps:,} by the {each.kind} {name}"
        yield f"           A date is false if it is over {TOLERANCE_MS // 60_000} minutes outside its window."
        yield "           The key's holder could have rewritten whatever follows the last of them."
    elif total:
        yield f"Stamps     {total:,}, not checked, so every date is a claim. Pass --tsa or --witness."


def _shorten_key(key: str) -> str:
    """Cut an ML-DSA-44 key, which would fill a screen."""
    name, id_, public = key.split("+", 2)
    return key if len(public) <= 44 else f"{name}+{id_}+{public[:44]}…"


def _window_lines(listed: Listed) -> Iterator[str]:
    if listed.window:
        verdict = ": FALSE DATE" if listed.window.get("falseDate") else ""
        yield f"written {describe_window(listed.window)}{verdict}"
        if (copied := format_time(listed.dates.appended)) != listed.created_at:
            yield f"as a copy made at {copied}; its own date is a claim"
        if listed.receipt and listed.receipt.shown_at < (listed.window["notBefore"] or ""):
            yield "it says that it was shown before that, which is only a claim"


def _dated_json(listed: Listed) -> Json:
    members: Json = {"log": listed.ref.log, "index": listed.ref.position, "createdAt": listed.created_at}
    copied = format_time(listed.dates.appended)
    if listed.id:
        members["id"] = listed.id
    if copied != listed.created_at:
        members["copiedAt"] = copied
    if listed.window:
        members["window"] = listed.window
    return members


def _receipt_json(report: Report, listed: Listed) -> Json:
    receipt = listed.receipt
    assert receipt
    return {
        **_dated_json(listed),
        "tool": receipt.tool,
        **({"client": receipt.client} if receipt.client else {}),
        "session": receipt.session,
        "shownAt": receipt.shown_at,
        "replySha256": receipt.reply_sha256,
        "shown": [ref.members() | _find_shown(report, ref) for ref in receipt.shown],
    }


def _find_shown(report: Report, ref: Ref) -> Json:
    members: Json = {"status": report.shown[ref]}
    if memory := report.listed_memories.get(ref):
        members |= {"id": memory.id, "preview": memory.preview}
    elif members["status"] == "erased":
        forget = report.forgets[ref]
        members |= {"by": forget.ref.log, "claimedId": forget.id, "claimedAt": forget.created_at}
        if forget.window:
            members["window"] = forget.window
    return members


def _describe_shown(shown: Json) -> str:
    # `log` is any string that the receipt's writer chose.
    name = shown.get("id") or f"record {shown['index']} of {shown['log'][:60]!r}"
    if "preview" in shown:
        return f"{name}  {shown['preview']!r}"
    if shown["status"] != "erased":
        return f"{name}  {_FATES[shown['status']]}"
    id_ = f"the id {shown['claimedId']!r} and " if shown["claimedId"] else ""
    written = f", and was written {describe_window(shown['window'])}" if "window" in shown else ""
    return f"{name}  erased by {shown['by']}\n     its `forget` claims {id_}the time {shown['claimedAt']}{written}"
