"""The checks on what a bundle's records say: their dates against its stamps, and a reply against its receipts."""

from collections import defaultdict
from collections.abc import Mapping
from hashlib import sha256

from ledger.proof.events import Ref, read_event
from ledger.proof.receipts import read_receipt
from ledger.proof.record import Json
from ledger.proof.stamps import ProvenTime, Stamp, Windows, describe_window, read_dates, read_stamp
from ledger.proof.times import format_time
from ledger.proof.tree import EMPTY_ROOT
from ledger.proof.verifier.items import safe_id
from ledger.proof.verifier.leaves import Leaves
from ledger.proof.verifier.report import MAX_FAILURES, Failure, Item, Listed, Report, ServiceReport, Shown
from ledger.proof.verifier.services import Services, check_stamp

PREVIEW_CHARS = 100


class Timeline:
    """Collects records as they pass. Those of a log's range are kept only if a check needs them."""

    def __init__(self, report: Report, services: Services, reply: str | None) -> None:
        self._report, self._services, self._reply = report, services, reply
        self._is_asked = bool(services) or reply is not None
        report.services = {id_: ServiceReport(kind) for id_, kind in services.list_kinds().items()}
        self._stamps: list[tuple[str, Stamp]] = []
        """Each with the log that holds it."""
        self._dated: defaultdict[str, list[Listed]] = defaultdict(list)

    def add(self, item: Item) -> None:
        record, report, log = item.record, self._report, self._report.logs[item.log]
        if record is None:
            return
        if record["op"] == "stamp":
            log.stamps += 1
            if self._services and (stamp := read_stamp(record)):
                self._stamps.append((item.log, stamp))
            return
        receipt = read_receipt(record)
        if receipt:
            log.receipts += 1
        if log.start is not None and not self._is_asked and record["op"] != "forget":
            return
        ref = Ref(item.log, item.position, item.leaf)
        listed = Listed(ref, record["createdAt"], read_dates(record), receipt)
        if record["op"] == "remember":
            listed.id, listed.preview = safe_id(record), _preview(record)
            report.listed_memories[ref] = listed
        elif receipt:
            report.receipts.append(listed)
        elif record["op"] == "forget" and (event := read_event(record)):
            listed.id = safe_id(record["target"])
            report.forgets[event.targets[0]] = listed
        if self._services:
            self._dated[item.log].append(listed)

    def list_stamped_sizes(self, log: str) -> set[int]:
        return {stamp.checkpoint.size for _, stamp in self._stamps if stamp.checkpoint.origin == log}

    def check_dates(self, logs: Mapping[str, Leaves]) -> None:
        if not self._services:
            return
        times = self._verify_stamps(logs)
        for name, leaves in logs.items():
            records = sorted(self._dated[name], key=lambda listed: listed.ref)
            self._check_windows(records, Windows(times[name]))
            self._check_cover(records, times[name], leaves.where)

    def _verify_stamps(self, logs: Mapping[str, Leaves]) -> defaultdict[str, list[ProvenTime]]:
        """Return what the stamps show of each log."""
        times: defaultdict[str, list[ProvenTime]] = defaultdict(list)
        for holder, stamp in self._stamps:
            if (proven := check_stamp(stamp, self._services)) is None:
                continue
            times[holder].append(proven.as_lower_bound())
            name, size = stamp.checkpoint.origin, stamp.checkpoint.size
            if name not in logs:
                continue
            root = logs[name].roots.get(size) if size else EMPTY_ROOT
            if root == stamp.checkpoint.root:
                times[name].append(proven.as_upper_bound())
                logs[holder].log.good_stamps += 1
                for signer in proven.signers:
                    self._report.services[signer].good_stamps += 1
            elif root is not None and not stamp.is_foreign:  # anyone can have a made-up checkpoint stamped
                why = f"it has forked: its first {size} records are not those that this stamp covers"
                self._report.fail(Failure("fork", logs[name].where, why, name, stamp.position))
        return times

    def _check_windows(self, records: list[Listed], windows: Windows) -> None:
        """Give each record its window, and fail a false date."""
        for listed in records:
            log, index, _ = listed.ref
            window = windows.find(index)
            listed.window = window.members(listed.dates)
            if window.not_before is None:
                self._report.no_lower_bound += 1
            false = window.find_false(listed.dates)
            if false is not None and len(self._report.failures) < MAX_FAILURES:
                why = f"it says {format_time(false)}, but was written {describe_window(listed.window)}"
                id_ = listed.id if listed.preview is not None else None
                self._report.failures.append(Failure("date", "a false date", why, log, index, id_))

    def _check_cover(self, records: list[Listed], times: list[ProvenTime], where: str) -> None:
        """Require a stamp of each kind, since an authority also stamps a log that a witness has refused."""
        services = self._report.services
        for kind in dict.fromkeys(service.kind for service in services.values()):
            sizes = (time.size for time in times if any(services[id_].kind == kind for id_ in time.signers))
            covered = max(sizes, default=0)
            unstamped = [
                each
                for each in records
                if each.ref.position >= covered and (each.receipt or each.preview is not None)
            ]
            if unstamped:
                why = f"no {kind} that you gave has stamped this record"
                if len(unstamped) > 1:
                    why += f" and {len(unstamped) - 1:,} later memories and receipts"
                first = unstamped[0]
                self._report.failures.append(Failure("unstamped", where, why, *first.ref[:2], first.id))

    def resolve_shown(self, logs: Mapping[str, Leaves]) -> None:
        """Find what the file has of each memory that the timeline names."""
        report = self._report
        refs = {ref for each in report.list_receipts() if each.receipt for ref in each.receipt.shown}
        held = {
            name: leaves.find({ref.position for ref in refs if ref.log == name})
            for name, leaves in logs.items()
        }

        def resolve(ref: Ref) -> Shown:
            leaf, array = held.get(ref.log, {}).get(ref.position, (ref.leaf, None))
            if leaf != ref.leaf or array == "events":
                return "contradicted"
            if array == "entries":
                return "present"
            if ref in report.forgets:
                return "erased"
            is_here = ref.log in logs and ref.position < logs[ref.log].log.checkpoint.size
            return "omitted" if is_here else "elsewhere"

        report.shown = {ref: resolve(ref) for ref in refs}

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
