"""A report's receipts and proven windows, as JSON and as text."""

from collections.abc import Iterator

from ledger.format.events import Ref
from ledger.format.record import Json
from ledger.format.stamps import TOLERANCE_MS, describe_window
from ledger.format.times import format_time
from ledger.verifier.report import Listed, Report

MAX_LISTED = 20
_FATES = {
    "present": "in this file",
    "omitted": "left out by the exporter",
    "elsewhere": "held elsewhere, not in this file",
    "contradicted": "CONTRADICTED: this file has another record at that position",
}


def timeline_json(report: Report) -> Json:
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


def list_caveats(report: Report) -> Iterator[str]:
    """Yield what the verdict must add, though it fails no check."""
    if count := report.no_lower_bound:
        yield f"Records with no lower bound: {count:,}. No stamp here precedes them, so they could be backdated."
    fates = list(report.shown.values())
    if count := fates.count("omitted"):
        yield f"Memories that the receipts name, but that the exporter left out: {count:,}."
    if count := fates.count("contradicted"):
        yield f"References in the receipts that this file contradicts: {count:,}."


def timeline_lines(report: Report) -> Iterator[str]:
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
