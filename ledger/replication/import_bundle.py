"""`import` of a signed bundle: verified whole, then taken in one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ledger.errors import InputError, IntegrityError, run, sentences
from ledger.format.errors import FormatError
from ledger.format.events import read_event
from ledger.format.keys import parse_key
from ledger.format.record import is_salvaged, parse_record
from ledger.format.text import printable, quoted
from ledger.importers.ingest import IngestResult, draft_of, ingest, preview
from ledger.importers.readers.drafts import Item, Link
from ledger.importers.run import ImportReply, describe_result
from ledger.keydir.state import Signer, State
from ledger.memory.forget import apply_forgets, refused_forgets
from ledger.memory.render import resolve_ref
from ledger.replication.plan import Plan, apply_plan, plan_import, record_fork
from ledger.replication.spool import Spool
from ledger.replication.trust import Waiting, describe_waiting, how_to_revive, how_to_trust, unnamed_signer
from ledger.store.health import fork_message
from ledger.store.snapshot import Snapshot
from ledger.store.store import Store
from ledger.system.progress import Progress, no_progress
from ledger.verifier.files import open_file
from ledger.verifier.report import Report


class BundleReply(ImportReply):
    records: int
    """Records that other logs grew by, events among them."""
    restored: int
    """Records that were altered or missing here, and were put back."""
    waiting: list[Waiting]


def import_bundle(
    store: Store,
    path: Path,
    *,
    trust: Sequence[str] = (),
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> BundleReply:
    """The keys in `trust` become trusted if the import succeeds. A key that is known here stays as it is."""
    with store.read() as snapshot:
        state = snapshot.state
    offered = {
        key.name: unnamed_signer(key) for key in map(parse_key, trust) if key.name not in state.signers
    }
    signers = {**offered, **state.signers}
    refusal = f"Nothing was imported from {printable(str(path))}."

    with store.translate_errors(), closing(Spool()) as spool:
        try:
            with open_file(path) as stream:
                report = spool.fill(stream, lambda header: _wanted(store, header, signers), progress)
        except (InputError, FormatError, IntegrityError) as error:
            kind = IntegrityError if isinstance(error, IntegrityError) else InputError
            raise kind(sentences(refusal, error.message), code=error.code) from None
        if not dry_run and store.exists():
            store.create()  # a store that is gone starts anew first, which retires its old key
        reply = None
        while reply is None:
            plans = _plans(store, spool, report, offered)
            for plan in () if dry_run else plans:
                record_fork(store, plan)
            if gaps := [_gap_message(plan) for plan in plans if plan.obstacle == "gap"]:
                raise InputError(f"{refusal} {' '.join(gaps)}")
            reply = _take(store, spool, plans, offered, dry_run, progress)

    with store.read() as snapshot:
        if forks := [
            fork_message(plan.origin, plan.signer, plan.origin == snapshot.state.current)
            for plan in plans
            if plan.obstacle == "fork"
        ]:
            partly = f"Only part of {printable(str(path))} was imported."
            raise IntegrityError(
                sentences(partly if reply["status"] == "imported" else refusal, *forks), code="forked"
            )
        reply["path"] = str(path)
        reply["waiting"] = [
            describe_waiting(store, log.key) for origin, log in report.logs.items() if origin not in signers
        ]
        reply["warnings"] += _warnings(snapshot, report, plans, reply["waiting"])
        reply["warnings"] += [
            f"The signer is now trusted, but has no name. `--name NAME` or `--own` gives it one:\n"
            f"  {describe_waiting(store, signer.key)['command']}"
            for origin, signer in offered.items()
            if origin in snapshot.state.signers
        ]
    return reply


def _wanted(store: Store, header: Report, signers: Mapping[str, Signer]) -> set[str]:
    assert header.exporter
    exporter = signers.get(header.exporter.name)
    if exporter is None:
        raise IntegrityError(
            f"Its signer is not trusted here. {how_to_trust(describe_waiting(store, header.exporter))}",
            code="untrusted_signer",
        )
    if exporter.dropped:
        raise IntegrityError(
            f"Its signer, {exporter.name}, was dropped. To trust it again, "
            + run("trust", "add", exporter.key)
            + ".",
            code="untrusted_signer",
        )
    return {origin for origin in header.logs if origin in signers and not signers[origin].dropped}


def _plans(store: Store, spool: Spool, report: Report, offered: Mapping[str, Signer]) -> list[Plan]:
    with store.read() as snapshot:
        signers = {**offered, **snapshot.state.signers}
    origins = sorted(_wanted(store, report, signers) & spool.origins)
    return [plan_import(store, spool, report.logs[origin], signers[origin]) for origin in origins]


def _take(
    store: Store,
    spool: Spool,
    plans: Sequence[Plan],
    offered: Mapping[str, Signer],
    dry_run: bool,
    progress: Progress,
) -> BundleReply | None:
    """None if the store has moved on since the plans were made."""
    picks = [plan for plan in plans if _is_selection(plan) and plan.offer.entries]
    linking = [plan for plan in plans if picks and _is_selection(plan) and plan.offer.events]
    items = chain(*(_drafts(spool, plan, bool(linking)) for plan in picks), _links(spool, linking))
    with store.read() as snapshot:
        reply = _counts(snapshot, spool, [plan for plan in plans if plan.offer.start is not None])
    copied, restored = IngestResult(), sum(len(plan.to_restore) for plan in plans)
    refused = all(plan.obstacle == "fork" for plan in plans) and any(plan.obstacle for plan in plans)
    if dry_run:
        copied = preview(store, items)
    elif picks or (offered and not refused) or any(plan.changes for plan in plans):
        with store.write(repairing=True) as writer:
            if not all(plan.is_current(writer) for plan in plans):
                return None
            if offered:
                writer.change_state(_trusting(writer.state, offered))
            restored = sum(apply_plan(writer, spool, plan, progress) for plan in plans)
            if picks:
                copied = ingest(writer, items)
                apply_forgets(writer)  # the first signer may have erased one already

    reply["added"] += copied.added
    reply["duplicates"] += copied.duplicates
    reply["forgotten"] += copied.forgotten
    reply["relations"], reply["restored"] = copied.relations, restored
    reply["warnings"] = describe_result(copied) if picks else []
    changed = reply["records"] or restored or copied.added or copied.relations
    reply["status"] = "dry-run" if dry_run else "imported" if changed else "unchanged"
    return reply


def _trusting(state: State, offered: Mapping[str, Signer]) -> State:
    return replace(state, signers={**offered, **state.signers})


def _counts(snapshot: Snapshot, spool: Spool, plans: Sequence[Plan]) -> BundleReply:
    added = duplicates = forgotten = records = 0
    for plan in plans:
        stop = plan.head.size if plan.head else plan.size
        erased = [
            erasure.position
            for erasure in snapshot.erased.values()
            if erasure.log == plan.origin
            and erasure.position < stop
            and spool.count_memories(plan.origin, erasure.position, erasure.position + 1)
        ]
        early = sum(index < plan.size for index in erased)
        added += spool.count_memories(plan.origin, plan.size, stop) - (len(erased) - early)
        duplicates += spool.count_memories(plan.origin, 0, plan.size) - early
        forgotten += len(erased)
        records += stop - plan.size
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


def _is_selection(plan: Plan) -> bool:
    """Whether its memories are copied. A retired key's are not: nothing ties them to the head that is believed."""
    return plan.offer.start is None and not plan.obstacle and not plan.signer.limit


def _drafts(spool: Spool, plan: Plan, linked: bool) -> Iterator[Item]:
    for index, leaf, raw in spool.items(plan.origin, 0, plan.offer.checkpoint.size, "entries"):
        record = parse_record(raw or b"")
        source = {
            # What was unverified stays so, however often it is copied.
            "kind": "salvage" if is_salvaged(record) else "selection",
            "log": plan.origin,
            "index": index,
            "leafHash": leaf.hex(),
            "signer": plan.signer.name,
        }
        yield draft_of(record, source, leaf.hex() if linked else None)


def _links(spool: Spool, plans: Sequence[Plan]) -> Iterator[Item]:
    for plan in plans:
        for item in spool.items(plan.origin, 0, plan.offer.checkpoint.size, "events"):
            event = read_event(parse_record(item.raw or b""))
            if event and event.op == "relate":
                start, end = (target.leaf.hex() for target in event.targets)
                yield Link(f"record {item.position} of {plan.origin}", start, end, event.relation)


def _gap_message(plan: Plan) -> str:
    found = f"Its records of {plan.origin} start at {plan.offer.start:,}"
    if plan.held is None:
        return f"{found}, and this store has none before. Ask for a whole bundle: `memseal export` without --new-only."
    return (
        f"{found}, and this store has only {plan.size:,}. Save the checkpoint below as a file, and ask for "
        f"`memseal export --extends FILE --new-only`.\n\n{plan.held.note}"
    )


def _warnings(
    snapshot: Snapshot, report: Report, plans: Sequence[Plan], unknown: Sequence[Waiting]
) -> Iterator[str]:
    for signer in unknown:
        yield f"The log of an unknown signer was not taken. {how_to_trust(signer)}"
    for origin in report.logs:
        if (known := snapshot.state.signers.get(origin)) and known.dropped:
            yield f"The log of {known.name} ({origin}) was not taken, since that key was dropped."
    for plan in plans:
        reached = plan.head.size if plan.head else plan.size
        if plan.obstacle == "short":
            yield (
                f"The key of {plan.signer.name} ({plan.origin}) is retired, and this bundle stops before the "
                "checkpoint that is believed, so its records were not taken. Import a later bundle."
            )
        elif plan.signer.limit and plan.offer.checkpoint.size > reached:
            what = "this selection from it was" if plan.offer.start is None else "its later records were"
            retired = f"The key of {plan.signer.name} ({plan.origin}) is retired"
            yield f"{retired}, so {what} not imported. " + how_to_revive(plan.signer)
    if count := _lacking(snapshot, report, plans):
        yield (
            f"Records that the bundle lacks, though nobody with the right has erased them: {count:,}. "
            "Import a bundle from their writer to fill them in."
        )
    yield from refused_forget_warnings(snapshot, set(report.logs))


def _lacking(snapshot: Snapshot, report: Report, plans: Sequence[Plan]) -> int:
    """By the plans, not by the store's size, so that a dry run counts them too."""
    reached = {plan.origin: plan.head.size if plan.head else plan.size for plan in plans}
    lacking = [
        absent
        for absent in report.missing
        if absent.position < reached.get(absent.log, 0) and absent.leaf not in snapshot.erased
    ]
    held = [log.start + absent.position for absent in lacking if (log := snapshot.log_named(absent.log))]
    return len(lacking) - len(snapshot.verify(held))


def refused_forget_warnings(snapshot: Snapshot, origins: set[str] | None = None) -> list[str]:
    """One for each person who asked for an erasure that is not theirs to make, in these logs or in any."""
    asked: dict[str, dict[str, None]] = {}
    for forget in refused_forgets(snapshot):
        if origins is None or forget.record.data["log"] in origins:
            asked.setdefault(forget.author.name, {})[quoted(resolve_ref(snapshot, forget.target)[0])] = None
    return [
        (
            f"{name} erased memories that they did not write, which are not erased here: {len(ids):,}, starting "
            f"with {', '.join(list(ids)[:5])}. To erase one here too, " + run("forget", "ID") + "."
        )
        for name, ids in asked.items()
    ]
