"""A report's receipts and proven windows, as JSON and as text."""

from collections.abc import Iterator

from ledger.format.events import Ref
from ledger.format.record import Json
from ledger.format.stamps import TOLERANCE_MS, describe_window
from ledger.format.times import format_time
from ledger.verifier.report import Listed, Report

MAX_LISTED = 20


def timeline_json(report: Report) -> Json:
    """Return the report's members about receipts and time. They are empty unless the records are authentic."""
    memories = report.listed_memories.values() if report.authentic else ()
    return {
        "receipts": [_receipt_json(report, listed) for listed in _list_receipts(report)],
        "windows": [_dated_json(listed) for listed in memories if listed.window],
    }


def timeline_lines(report: Report) -> Iterator[str]:
    yield from _stamp_lines(report)
    dated = [listed for listed in report.listed_memories.values() if listed.window]
    for listed in dated[:MAX_LISTED]:
        yield f"Memory     {listed.id or 'one'} at index {listed.ref.position}, dated {listed.created_at}"
        yield from (f"           {line}" for line in _window_lines(listed))
    if len(dated) > MAX_LISTED:
        yield f"Memory     {len(dated) - MAX_LISTED:,} more, whose windows --json lists"
    if receipts := _list_receipts(report):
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


def _list_receipts(report: Report) -> list[Listed]:
    """Return the receipts for the reply, if one matched, or else those of the selections, oldest first."""
    found = report.matched or [each for each in report.receipts if report.logs[each.ref.log].start is None]
    ordered = sorted(found, key=lambda each: (each.receipt and each.receipt.shown_at, each.ref))
    return ordered if report.authentic else []


def _stamp_lines(report: Report) -> Iterator[str]:
    total, good = (
        sum(getattr(log, name) for log in report.logs.values()) for name in ("stamps", "good_stamps")
    )
    if report.services_given:
        yield f"Stamps     {good:,} of {total:,} are by a service that you gave, and tied to their log"
        yield f"           A date is false if it is over {TOLERANCE_MS // 60_000} minutes outside its window."
        yield "           The key's holder could have rewritten whatever follows the last of them."
    elif total:
        yield f"Stamps     {total:,}, not checked, so every date is a claim. Pass --tsa or --witness."


def _window_lines(listed: Listed) -> Iterator[str]:
    if listed.window:
        yield f"written {describe_window(listed.window)}" + ": FALSE DATE" * listed.window.get(
            "falseDate", False
        )
        if (copied := format_time(listed.claimed)) != listed.created_at:
            yield f"as a copy made at {copied}; its own date is a claim"


def _dated_json(listed: Listed) -> Json:
    members: Json = {"log": listed.ref.log, "index": listed.ref.position, "createdAt": listed.created_at}
    copied = format_time(listed.claimed)
    optional = {"id": listed.id, "copiedAt": copied != listed.created_at and copied, "window": listed.window}
    return members | {name: value for name, value in optional.items() if value}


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
    if memory := report.listed_memories.get(ref):
        return {"status": "present", "id": memory.id, "preview": memory.preview}
    if forget := report.forgets.get(ref):
        return {"status": "erased", "id": forget.id, "by": forget.by, "at": forget.at}
    return {"status": "elsewhere"}


def _describe_shown(shown: Json) -> str:
    # `log` is any string that the receipt's writer chose.
    name = shown.get("id") or f"record {shown['index']} of {shown['log'][:60]!r}"
    if shown["status"] == "present":
        return f"{name}  {shown['preview']!r}"
    if shown["status"] == "erased":
        return f"{name}  erased by {shown['by']} at {shown['at']}"
    return f"{name}  held elsewhere, not in this file"
