"""`import` of a plain sync location: join each log's files into one history, and import those like one bundle."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import IO

from ledger.errors import InputError, IntegrityError
from ledger.memory.author import Author
from ledger.memory.store import Store
from ledger.proof.errors import FormatError
from ledger.proof.text import quoted
from ledger.proof.tree import Frontier
from ledger.proof.verifier.report import LogReport, Report
from ledger.store.state import Signer
from ledger.sync.replication.forks import find_conflict_in_bundle
from ledger.sync.replication.import_bundle import BundleReply, import_spooled, offer_signers
from ledger.sync.replication.spool import Spool
from ledger.sync.replication.trust import describe_untrusted, how_to_trust
from ledger.system.progress import Progress

OpenFile = Callable[[str], AbstractContextManager[IO[bytes]]]


def import_location(
    store: Store,
    location: str,
    paths: Mapping[str, Sequence[str]],
    open_file: OpenFile,
    author: Author,
    *,
    trust: Sequence[str],
    dry_run: bool,
    progress: Progress,
) -> BundleReply:
    """Import the files of each trusted log, which `paths` lists by origin in the log's order.

    A file that is unusable is named in `leftOut`, and does not stop the others.
    """
    offered, signers = offer_signers(store, trust)
    with store.log.translate_errors(), closing(Spool()) as spool:
        reader = _Reader(store, spool, signers, open_file)
        for done, origin in enumerate(sorted(paths)):
            progress("Verifying", done, len(paths))
            reader.read_log(origin, paths[origin])
        reply = import_spooled(store, location, spool, reader.report, offered, author, dry_run, progress)
    named = {signer["key"] for signer in reply["waiting"]}
    for key in sorted(reader.unknown_exporters - named):
        reply["waiting"].append(waiting := describe_untrusted(store, key))
        reply["warnings"].append(f"Files that an unknown signer wrote were skipped. {how_to_trust(waiting)}")
    reply["leftOut"] += reader.left_out
    reply["warnings"] += reader.warnings
    return reply


class _Reader:
    def __init__(
        self, store: Store, spool: Spool, signers: Mapping[str, Signer], open_file: OpenFile
    ) -> None:
        self._store, self._spool, self._signers, self._open_file = store, spool, signers, open_file
        self.report = Report()
        """Describes the spool as if one bundle had filled it."""
        self.unknown_exporters: set[str] = set()
        self.left_out: list[str] = []
        self.warnings: list[str] = []

    def read_log(self, origin: str, paths: Sequence[str]) -> None:
        with self._store.index.read() as snapshot:
            held = log.head.size if (log := snapshot.log_named(origin)) else 0
        tree: Frontier | None = None
        for path, part, report in self._read_files(origin, paths):
            offer = report.logs[origin]
            if not self._is_trusted(origin):
                self.report.logs[origin] = offer  # it names the key
                return
            assert report.exporter and offer.start is not None and offer.frontier is not None
            if not self._is_trusted(report.exporter.name):
                if report.exporter.name not in self._signers:
                    self.unknown_exporters.add(str(report.exporter))
                continue
            with self._store.index.read() as snapshot:
                conflict = find_conflict_in_bundle(snapshot, part, offer)
            if conflict and self._signers[origin].limit:
                self.warnings.append(
                    f"{quoted(path, 200)} was skipped: its retired key signed another history."
                )
                continue
            if conflict or ((tree is None or tree.size < offer.start) and offer.start <= held):
                tree = Frontier(offer.start, offer.frontier)
                self.report.logs[origin] = offer
            elif tree is None or tree.size < offer.start:
                self.left_out.append(f"{quoted(path, 200)}: the records before it are not there.")
                continue
            elif not self._is_same_history(part, offer, tree):
                self.left_out.append(f"{quoted(path, 200)}: it contradicts the files before it.")
                continue
            self._add(part, report, offer, tree)
            if conflict:
                return  # the import refuses this log, and saves the evidence

    def _is_trusted(self, origin: str) -> bool:
        return origin in self._signers and not self._signers[origin].dropped

    def _read_files(self, origin: str, paths: Sequence[str]) -> Iterator[tuple[str, Spool, Report]]:
        """Yield each valid file of the log, with a spool that holds it until the next is asked for."""
        for path in paths:
            with closing(Spool()) as part:
                try:
                    with self._open_file(path) as stream:
                        report = part.fill(stream, lambda header: {origin} & set(header.logs))
                    if origin not in report.logs or report.logs[origin].frontier is None:
                        raise InputError("It is not a part of the log that its folder is named after.")
                except OSError as error:
                    self.left_out.append(f"{quoted(path, 200)}: it cannot be read ({error.strerror}).")
                except (InputError, FormatError, IntegrityError) as error:
                    self.left_out.append(f"{quoted(path, 200)}: {error}")
                else:
                    yield path, part, report

    def _is_same_history(self, part: Spool, offer: LogReport, tree: Frontier) -> bool:
        """Return whether a file that starts within the joined history agrees with it."""
        origin, start, size = offer.key.name, offer.start or 0, offer.checkpoint.size
        if size < tree.size:
            ours, theirs = (spool.items(origin, start, size) for spool in (self._spool, part))
            return [item.leaf for item in ours] == [item.leaf for item in theirs]
        overlap = Frontier(start, offer.frontier or ())
        for item in part.items(origin, start, tree.size):
            overlap.append(item.leaf)
        return overlap.root() == tree.root()

    def _add(self, part: Spool, report: Report, offer: LogReport, tree: Frontier) -> None:
        """Add a file's items to the joined history, whose tree grows with them."""
        origin, joined = offer.key.name, self.report.logs[offer.key.name]
        self._spool.absorb(part, origin)
        self.report.missing += [absent for absent in report.missing if absent.log == origin]
        for item in part.items(origin, tree.size, offer.checkpoint.size):
            tree.append(item.leaf)
        if offer.checkpoint.size > joined.checkpoint.size:
            self.report.logs[origin] = replace(joined, checkpoint=offer.checkpoint)
