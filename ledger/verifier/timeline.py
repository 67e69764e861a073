"""The checks on what a bundle's records say: their dates against its stamps, and a reply against its receipts."""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256

from ledger.format.events import Ref, read_event
from ledger.format.receipts import read_receipt
from ledger.format.record import Json
from ledger.format.stamps import ProvenTime, Stamp, Windows, claimed_time, describe_window, read_stamp
from ledger.format.times import format_time
from ledger.tlog.tree import EMPTY_ROOT
from ledger.verifier.items import safe_id
from ledger.verifier.leaves import Leaves
from ledger.verifier.report import MAX_FAILURES, Absent, Failure, Item, Listed, Report
from ledger.verifier.services import Services, check_stamp

PREVIEW_CHARS = 100


class Timeline:
    """Collects records as they pass. Those of a log's range are kept only if a check needs them."""

    def __init__(self, report: Report, services: Services, reply: str | None) -> None:
        self._report, self._services, self._reply = report, services, reply
        self._is_asked = bool(services) or reply is not None
        self._stamps: defaultdict[str, list[Stamp]] = defaultdict(list)
        self._dated: defaultdict[str, list[Listed]] = defaultdict(list)

    def add(self, item: Item) -> None:
        record, report, log = item.record, self._report, self._report.logs[item.log]
        if record is None:
            return
        if record["op"] == "stamp":
            log.stamps += 1
            if self._services and (stamp := read_stamp(record)):
                self._stamps[item.log].append(stamp)
            return
        receipt = read_receipt(record)
        log.receipts += receipt is not None
        if log.start is not None and not self._is_asked:
            return
        ref = Ref(item.log, item.position, item.leaf)
        listed = Listed(ref, record["createdAt"], claimed_time(record), receipt)
        if record["op"] == "remember":
            listed.id, listed.preview = safe_id(record), _preview(record)
            report.listed_memories[ref] = listed
        elif receipt:
            report.receipts.append(listed)
        elif record["op"] == "forget" and (event := read_event(record)):
            target = event.targets[0]
            report.forgets[target] = Absent(*target, item.log, safe_id(record["target"]), record["createdAt"])
        if self._services:
            self._dated[item.log].append(listed)

    def list_stamped_sizes(self, log: str) -> set[int]:
        return {stamp.checkpoint.size for stamp in self._stamps[log]}

    def check_dates(self, leaves: Leaves) -> None:
        """Give each of a log's records its window. Fail a false date, and a memory or receipt that no stamp covers."""
        if not self._services:
            return
        name, unstamped = leaves.log.key.name, []
        windows = Windows(self._verify_stamps(leaves))
        for listed in sorted(self._dated[name], key=lambda listed: listed.ref):
            index = listed.ref.position
            listed.window = windows.find(index).members(listed.claimed)
            if listed.window.get("falseDate") and len(self._report.failures) < MAX_FAILURES:
                why = (
                    f"it says {format_time(listed.claimed)}, but was written {describe_window(listed.window)}"
                )
                self._report.failures.append(Failure("date", "a false date", why, name, index, listed.id))
            if listed.window["notAfter"] is None and (listed.receipt or listed.preview is not None):
                unstamped.append(listed)
        if unstamped:
            more = f" and {len(unstamped) - 1:,} later memories and receipts" * (len(unstamped) > 1)
            why = f"no stamp of a service that you gave covers this record{more}"
            first = unstamped[0]
            self._report.failures.append(
                Failure("unstamped", leaves.where, why, name, first.ref.position, first.id)
            )

    def _verify_stamps(self, leaves: Leaves) -> Iterator[ProvenTime]:
        log = leaves.log
        for stamp in self._stamps[log.key.name]:
            size = stamp.checkpoint.size
            root = leaves.roots.get(size) if size else EMPTY_ROOT
            if root is None or (proven := check_stamp(stamp, self._services)) is None:
                continue
            if root == stamp.checkpoint.root:
                log.good_stamps += 1
                yield proven
            else:
                why = f"it has forked: its first {size} records are not those that this stamp covers"
                self._report.fail(Failure("fork", leaves.where, why, log.key.name, stamp.position))

    def check_without_stamps(self, what: str) -> None:
        """Make the checks of a file that cannot hold a stamp."""
        if self._services:
            why = f"{what} has no stamps: ask for a bundle from `memseal export`"
            self._report.failures.append(Failure("unstamped", "--tsa or --witness", why))
        self.check_reply()

    def check_reply(self) -> None:
        """Find the receipts for a kept reply. Saving it may have added one final newline."""
        if self._reply is None:
            return
        texts = (self._reply.removesuffix(ending) for ending in ("", "\n", "\r\n"))
        digests = {sha256(text.encode()).hexdigest() for text in texts}
        receipts = self._report.receipts
        self._report.matched = [
            each for each in receipts if each.receipt and each.receipt.reply_sha256 in digests
        ]
        if not self._report.matched:
            why = (
                f"none of this file's {len(receipts):,} receipts is for exactly that text, line ends included"
            )
            self._report.failures.append(Failure("reply", "--reply", why))


def _preview(memory: Json) -> str:
    text: str = memory["content"]
    return text if len(text) <= PREVIEW_CHARS else text[:PREVIEW_CHARS] + "…"
