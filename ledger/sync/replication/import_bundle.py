"""`import` of a signed bundle: verify all of it, then import all of it or nothing.

Its exporter must be trusted. A log whose key is not is left out and named, and a forked log is refused while the
others are imported. A record that is altered or missing here is restored. A selection cannot extend a log, so its
memories and their relations are copied into the store's own, once and with their fitness reset. A copy's `source`
names the original, whose signer can still erase it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from ledger.errors import InputError, IntegrityError, run, sentences
from ledger.memory.author import Author
from ledger.memory.erasure import refused_forgets
from ledger.memory.render import resolve_ref
from ledger.memory.store import Store
from ledger.proof.checkpoint import parse_key
from ledger.proof.errors import FormatError
from ledger.proof.events import read_event
from ledger.proof.note import VerifierKey
from ledger.proof.record import is_salvaged, parse_record
from ledger.proof.text import printable, quoted
from ledger.proof.verifier.files import open_file
from ledger.proof.verifier.report import Report
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.style import SECRET
from ledger.store.index.snapshot import Snapshot
from ledger.store.problems import fork_message
from ledger.store.state import Signer
from ledger.sync.replication.plan import Plan, apply_plans, plan_import, record_fork
from ledger.sync.replication.spool import Spool
from ledger.sync.replication.trust import (
    UntrustedSigner,
    describe_untrusted,
    how_to_retrust,
    how_to_trust,
    unnamed_signer,
)
from ledger.system.progress import Progress, no_progress
from ledger.transfer.importing import STORED_SECRETS, ImportReply, add_findings
from ledger.transfer.ingest import draft_of, ingest
from ledger.transfer.readers.drafts import Item, Link
from ledger.transfer.results import IngestResult

_Signers = Mapping[str, Signer]


class BundleReply(ImportReply):
    records: int
    """How many records were appended to other signers' logs, including events."""
    waiting: list[UntrustedSigner]


def import_bundle(
    store: Store,
    path: Path,
    author: Author,
    *,
    trust: Sequence[str] = (),
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> BundleReply:
    """Import a bundle. The keys in `trust` become trusted if it succeeds; a known key is left as it is."""
    offered, signers = offer_signers(store, trust)
    with store.log.translate_errors(), closing(Spool()) as spool:
        try:
            with open_file(path) as stream:
                report = spool.fill(stream, lambda header: _select_logs(store, header, signers), progress)
        except (InputError, FormatError, IntegrityError) as error:
            kind = IntegrityError if isinstance(error, IntegrityError) else InputError
            raise kind(sentences(_describe_refusal(str(path)), error.message), code=error.code) from None
        return import_spooled(store, str(path), spool, report, offered, author, dry_run, progress)


def offer_signers(store: Store, trust: Sequence[str]) -> tuple[_Signers, _Signers]:
    """Return the signers that these keys would add, and all that would then be known."""
    with store.index.read() as snapshot:
        known = snapshot.state.signers
    offered = {key.name: unnamed_signer(key) for key in map(parse_key, trust) if key.name not in known}
    return offered, {**offered, **known}


def _describe_refusal(source: str) -> str:
    return f"Nothing was imported from {printable(source)}."


def import_spooled(
    store: Store,
    source: str,
    spool: Spool,
    report: Report,
    offered: _Signers,
    author: Author,
    dry_run: bool,
    progress: Progress,
) -> BundleReply:
    """Import the verified logs in a spool, and trust the `offered` signers if that succeeds."""
    refusal = _describe_refusal(source)
    if not dry_run and store.log.exists():
        store.log.create()  # a lost store is created again first, which retires its old key
    reply = None
    while reply is None:
        plans = _make_plans(store, spool, report, offered)
        if not dry_run:
            for plan in plans:
                record_fork(store, plan)
        if gaps := [_gap_message(plan) for plan in plans if plan.obstacle == "gap"]:
            raise InputError(f"{refusal} {' '.join(gaps)}")
        try:
            reply = _apply_plans(store, spool, plans, offered, author, dry_run, progress)
        except InputError as error:
            raise InputError(sentences(refusal, error.message), code=error.code) from None

    with store.index.read() as snapshot:
        if forked := [plan for plan in plans if plan.obstacle == "fork"]:
            forks = [fork_message(p.origin, p.signer, p.origin == snapshot.state.current) for p in forked]
            partly = f"Only part of {printable(source)} was imported."
            outcome = partly if reply["status"] == "imported" else refusal
            is_own = any(plan.origin == snapshot.state.current for plan in forked)
            again = "Then import the bundle again." if is_own else None
            raise IntegrityError(sentences(outcome, *forks, again), code="forked")
        reply["path"] = source
        known = {*offered, *snapshot.state.signers}
        untrusted = [log.key for origin, log in report.logs.items() if origin not in known]
        reply["waiting"] = [describe_untrusted(store, key) for key in untrusted]
        reply["warnings"] += _list_warnings(snapshot, report, plans, reply["waiting"])
        if author.secrets != "keep":
            reply["warnings"] += _warn_of_secrets(snapshot, plans)
        reply["warnings"] += [
            f"The signer is now trusted, but has no name. `--name NAME` or `--own` gives it one:\n"
            f"  {describe_untrusted(store, signer.key)['command']}"
            for origin, signer in offered.items()
            if origin in snapshot.state.signers
        ]
    return reply


def _select_logs(store: Store, header: Report, signers: _Signers) -> set[str]:
    """Return the origins of the bundle's trusted logs. Raise if its exporter is untrusted."""
    if header.exporter:  # a location's files have been checked one by one
        _require_trusted(store, header.exporter, signers.get(header.exporter.name))
    return {origin for origin in header.logs if origin in signers and not signers[origin].dropped}


def _require_trusted(store: Store, key: VerifierKey, exporter: Signer | None) -> None:
    if exporter is None:
        cause = f"Its signer is not trusted here. {how_to_trust(describe_untrusted(store, key))}"
    elif exporter.dropped:
        step = run("trust", "add", exporter.key)
        cause = f"Its signer, {exporter.name}, was dropped. To trust it again, " + step + "."
    else:
        return
    raise IntegrityError(cause, code="untrusted_signer")


def _make_plans(store: Store, spool: Spool, report: Report, offered: _Signers) -> list[Plan]:
    with store.index.read() as snapshot:
        signers = {**offered, **snapshot.state.signers}
    origins = sorted(_select_logs(store, report, signers) & spool.starts.keys())
    return [plan_import(store, spool, report.logs[origin], signers[origin]) for origin in origins]


def _apply_plans(
    store: Store,
    spool: Spool,
    plans: Sequence[Plan],
    offered: _Signers,
    author: Author,
    dry_run: bool,
    progress: Progress,
) -> BundleReply | None:
    """Apply the plans, or return None if the store has changed since they were made."""
    selections = [plan for plan in plans if _is_selection(plan) and plan.offer.entries]
    linking = [plan for plan in plans if selections and _is_selection(plan) and plan.offer.events]
    drafts = (_read_drafts(spool, plan, bool(linking)) for plan in selections)
    items = chain(*drafts, _read_links(spool, linking))
    with store.index.read() as snapshot:
        reply = _count_changes(snapshot, spool, [plan for plan in plans if plan.offer.start is not None])
        restored = sum(len(_list_restored(snapshot, spool, plan)) for plan in plans)
    copied = IngestResult()
    refused = {plan.obstacle for plan in plans} == {"fork"}
    if dry_run:
        copied = ingest(store, items, None, author)
    elif selections or (offered and not refused) or any(plan.changes for plan in plans):
        with store.importing(progress) as journal:
            copied = ingest(store, items, journal, author)
            if (applied := apply_plans(store, journal, spool, plans, progress, offered)) is None:
                return None
        restored = applied

    reply["added"] += copied.added
    reply["duplicates"] += copied.duplicates
    reply["forgotten"] += copied.forgotten
    reply["relations"], reply["restored"] = copied.relations, restored
    changed = reply["records"] or restored or copied.added or copied.relations
    if dry_run:
        reply["status"] = "dry-run"
    elif changed:
        reply["status"] = "imported"
    if selections:
        add_findings(reply, copied, author)
    return reply


def _warn_of_secrets(snapshot: Snapshot, plans: Sequence[Plan]) -> Iterator[str]:
    """Warn if the logs brought suspected secrets. Their records are signed, so none can be redacted or left out."""
    logs = ((snapshot.log_named(plan.origin), plan) for plan in plans if plan.new_size > plan.size)
    spans = [range(log.start + plan.size, log.start + plan.new_size) for log, plan in logs if log]
    if spans and (count := queries.count(snapshot, Filters(flagged=SECRET), spans)):
        found = f"Signed memories with a suspected secret, which cannot be redacted or refused: {count:,}."
        yield sentences(found, STORED_SECRETS)


def _count_changes(snapshot: Snapshot, spool: Spool, plans: Sequence[Plan]) -> BundleReply:
    added = duplicates = forgotten = records = 0
    for plan in plans:
        indexes = (each.position for each in snapshot.erased.values() if each.log == plan.origin)
        erased = [i for i in indexes if i < plan.new_size and spool.count_memories(plan.origin, i, i + 1)]
        already_here = sum(index < plan.size for index in erased)
        added += spool.count_memories(plan.origin, plan.size, plan.new_size) - (len(erased) - already_here)
        restored = sum(
            spool.count_memories(plan.origin, i, i + 1) for i in _list_restored(snapshot, spool, plan)
        )
        duplicates += spool.count_memories(plan.origin, 0, plan.size) - already_here - restored
        forgotten += len(erased)
        records += plan.new_size - plan.size
    return {
        "status": "unchanged",
        "path": "",
        "kind": "bundle",
        "added": added,
        "duplicates": duplicates,
        "forgotten": forgotten,
        "relations": 0,
        "leftOut": [],
        "warnings": [],
        "records": records,
        "restored": 0,
        "waiting": [],
    }


def _list_restored(snapshot: Snapshot, spool: Spool, plan: Plan) -> list[int]:
    """Return the indexes whose records the plan brings back. At its others, only the leaf hash differs."""
    log = snapshot.log_named(plan.origin)
    if log is None:
        return []
    items = (item for index in plan.to_restore for item in spool.items(plan.origin, index, index + 1))
    return [
        index
        for index, leaf, raw in items
        if raw and leaf not in snapshot.erased and snapshot.unverified.record(log.start + index) != raw
    ]


def _is_selection(plan: Plan) -> bool:
    """Return whether the log's memories are copied. A retired key's are not: nothing ties them to its limit."""
    return plan.offer.start is None and not plan.obstacle and not plan.signer.limit


def _read_drafts(spool: Spool, plan: Plan, linked: bool) -> Iterator[Item]:
    for index, leaf, raw in spool.items(plan.origin, 0, plan.offer.checkpoint.size, "entries"):
        record = parse_record(raw or b"")
        source = {
            # A salvaged memory stays unverified, however often it is copied.
            "kind": "salvage" if is_salvaged(record) else "selection",
            "log": plan.origin,
            "index": index,
            "leafHash": leaf.hex(),
            "signer": plan.signer.name,
        }
        yield draft_of(record, source, leaf.hex() if linked else None)


def _read_links(spool: Spool, plans: Sequence[Plan]) -> Iterator[Item]:
    for plan in plans:
        for item in spool.items(plan.origin, 0, plan.offer.checkpoint.size, "events"):
            event = read_event(parse_record(item.raw or b""))
            if event and event.op == "relate":
                start, end = (target.leaf.hex() for target in event.targets)
                yield Link(f"record {item.position} of {plan.origin}", start, end, event.relation)


def _gap_message(plan: Plan) -> str:
    found = f"Its records of {plan.origin} start at {plan.offer.start:,}"
    if plan.local is None:
        return (
            f"{found}, and this store has none before. Ask for a whole bundle, exported without --new-only."
        )
    return (
        f"{found}, and this store has only {plan.size:,}. Save the checkpoint below as a file, and ask for "
        f"`memseal export --extends FILE --new-only -o BUNDLE`.\n\n{plan.local.note}"
    )


def _list_warnings(
    snapshot: Snapshot, report: Report, plans: Sequence[Plan], unknown: Sequence[UntrustedSigner]
) -> Iterator[str]:
    for signer in unknown:
        yield f"The log of an unknown signer was not imported. {how_to_trust(signer)}"
    for origin in report.logs:
        if (known := snapshot.state.signers.get(origin)) and known.dropped:
            yield f"The log of {known.name} ({origin}) was not imported, since that key was dropped."
    for plan in plans:
        retired = f"The key of {plan.signer.name} ({plan.origin}) is retired"
        if plan.obstacle == "short":
            yield (
                f"{retired}, and this bundle stops before its last trusted checkpoint, so its records were not "
                "imported. Import a later bundle."
            )
        elif plan.signer.limit and plan.offer.checkpoint.size > plan.new_size:
            what = "this selection from it was" if plan.offer.start is None else "its later records were"
            yield f"{retired}, so {what} not imported. " + how_to_retrust(plan.signer)
    if count := _count_missing(snapshot, report, plans):
        yield (
            f"Records that the bundle lacks, with no authorized erasure: {count:,}. "
            "Import a bundle from their writer to fill them in."
        )
    yield from refused_forget_warnings(snapshot, set(report.logs))


def _count_missing(snapshot: Snapshot, report: Report, plans: Sequence[Plan]) -> int:
    """Count the records that neither side has. Sizes come from the plans, so that a dry run counts them too."""
    sizes = {plan.origin: plan.new_size for plan in plans}
    missing = {absent for absent in report.missing if absent.leaf not in snapshot.erased}
    lacking = [absent for absent in missing if absent.position < sizes.get(absent.log, 0)]
    positions = [log.start + absent.position for absent in lacking if (log := snapshot.log_named(absent.log))]
    return len(lacking) - len(snapshot.verify(positions))


def refused_forget_warnings(snapshot: Snapshot, origins: set[str] | None = None) -> list[str]:
    """Return a warning for each person who forgot memories that are not theirs, in these logs or in any."""
    by_author: dict[str, dict[str, None]] = {}
    for forget in refused_forgets(snapshot):
        if origins is None or forget.origin in origins:
            handle = quoted(resolve_ref(snapshot, forget.target)[0])
            by_author.setdefault(forget.author.name, {})[handle] = None
    return [
        f"{name} erased memories that they did not write, which are not erased here: {len(ids):,}, starting "
        f"with {', '.join(list(ids)[:5])}. To erase one here too, " + run("forget", "ID") + "."
        for name, ids in by_author.items()
    ]
