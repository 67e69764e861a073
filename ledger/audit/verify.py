"""Build the replies of `verify`, `prove`, `audit` and `chain`."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress

from ledger.audit.dates import audit_dates
from ledger.audit.log import Audit, audit_extends, audit_records, audit_store
from ledger.audit.stamps.status import list_alarms
from ledger.errors import InputError, IntegrityError, run, sentences
from ledger.memory import ids
from ledger.memory.gate import Reader, ReaderGate, restrict
from ledger.memory.paging import Window, add_paging, take_page
from ledger.memory.render import UNVERIFIED, signer_of
from ledger.memory.replies import (
    AuditReply,
    ChainLink,
    ChainReply,
    Check,
    ProblemReport,
    VerifyReply,
    combine,
    with_warnings,
)
from ledger.memory.store import Store
from ledger.memory.windows import find_window
from ledger.proof.checkpoint import ClaimedCheckpoint
from ledger.proof.proof_file import format_proof
from ledger.proof.proofs import check_inclusion, prove_inclusion
from ledger.proof.record import HEX_HASH, content_hash, entry_hash, is_salvaged, matches
from ledger.search import queries
from ledger.search.style import SECRET
from ledger.search.view import View
from ledger.store.health import Log
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import DamagedTreeError, index_of, log_of, node_reader
from ledger.system.hints import name_space
from ledger.system.progress import Progress, no_progress


def verify(view: View, handle: str) -> VerifyReply:
    snapshot = ids.find_home(view, handle)
    pos = ids.find(snapshot, handle)
    reply: VerifyReply = {"status": "not_found", "id": handle[:300]}
    if snapshot.is_erased(pos) if pos is not None else ids.find_forget(snapshot, handle):
        reply["status"] = "forgotten"
        reply["summary"] = "Entry was erased on purpose; its leaf hash keeps every proof valid"
    elif pos is not None:
        seen = snapshot.verify_one(pos)
        ids.refuse_hidden(snapshot, pos, handle)
        reply = _verify_record(snapshot, pos)
        if isinstance(snapshot.gate, ReaderGate) and _may_hide_a_secret(snapshot, pos, seen):
            for check in reply["checks"].values():
                check.pop("stored", None)
                check.pop("computed", None)
    return with_warnings(view, reply)


def _may_hide_a_secret(snapshot: Snapshot, pos: int, seen: VerifiedRecord | None) -> bool:
    """The hashes of an altered record are still those of its text, so the index must vouch for it."""
    if seen:
        return seen.is_masked
    return bool(queries.read_visible_flags(snapshot, [pos]).get(pos, SECRET) & SECRET)


def _verify_record(snapshot: Snapshot, pos: int) -> VerifyReply:
    log, memory = snapshot.held[log_of(pos)], snapshot.prove([pos]).get(pos)
    checks = {} if queries.is_event(snapshot, pos) else _check_hashes(snapshot.unverified.record(pos))
    checks["inclusion"] = {"passed": bool(memory), "index": index_of(pos), "treeSize": log.head.size}
    # A visible log's checkpoint signature is already verified. This says whether the tree matches it.
    checks["signature"] = {"passed": bool(memory) or log.frontier is not None, "key": str(log.key)}
    checks["stateRoot"] = _check_anchor(snapshot, log)
    reply: VerifyReply = {
        "status": "ok" if memory else "failed",
        "id": memory.data["id"] if memory and memory.is_memory else ids.unverified_id(snapshot, pos),
        "valid": bool(memory),
        "stateRootVerified": checks["stateRoot"]["passed"],
        "createdAt": memory.data["createdAt"] if memory else None,
        "checks": checks,
        "summary": "Entry is intact and chain-verified"
        if memory
        else "Entry is not what was signed, and is withheld. " + run("audit"),
        "log": log.origin,
    }
    if signer := signer_of(snapshot, pos):
        reply["signer"] = signer
    if memory and memory.is_memory and is_salvaged(memory.data):
        reply["unverified"] = UNVERIFIED
    if memory and (window := find_window(snapshot, memory)):
        reply["window"] = window
    return reply


def _check_anchor(snapshot: Snapshot, log: Log) -> Check:
    """Return whether the log extends its anchor, which verifiable-memory-mcp calls the state root."""
    faults = {problem.kind for problem in snapshot.problems if problem.log == log.origin}
    if faults & {"behind", "forked", "tree"}:
        return {"passed": False, "status": "mismatch"}
    is_anchored = log.origin in snapshot.anchors
    return {"passed": is_anchored, "status": "verified" if is_anchored else "missing"}


def _check_hashes(raw: bytes | None) -> dict[str, Check]:
    """Run verifiable-memory-mcp's two checks on untrusted bytes. Only hashes are returned, never text."""
    content: tuple[object, str | None] = None, None
    chain = content
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        data = json.loads(raw or b"")
        content = data["contentHash"], content_hash(data["content"])
        chain = data["entryHash"], entry_hash(data["contentHash"], data["prevHash"], data["createdAt"])
    return {
        name: {
            "passed": computed is not None and stored == computed,
            "stored": str(stored) if matches(HEX_HASH, stored) else None,
            "computed": computed,
        }
        for name, (stored, computed) in (("contentIntegrity", content), ("chainIntegrity", chain))
    }


def prove(snapshot: Snapshot, handle: str) -> str:
    pos = ids.find(snapshot, handle)
    record = (pos is not None and snapshot.verify_one(pos)) or ids.require(snapshot, handle)
    if record.is_masked:
        raise InputError(
            "A proof holds the whole memory, and this one has a suspected secret. To review it, "
            + run("scan")
            + ".",
            code="not_allowed",
        )
    log, index = snapshot.held[log_of(record.pos)], index_of(record.pos)
    proof = prove_inclusion(index, log.head.size, node_reader(snapshot.unverified.db, log.no))
    if not check_inclusion(record.leaf, index, log.head.size, proof, log.head.root):
        raise DamagedTreeError
    return format_proof(index, proof, log.head.note, record.raw)


def audit_reply(store: Store, audit: Audit) -> AuditReply:
    problems: list[ProblemReport] = [{"kind": kind, "message": text} for kind, text, _ in audit.findings]
    with (
        suppress(IntegrityError),
        store.index.read() as snapshot,
    ):  # an unreadable store still gets its report
        for problem, (_, _, pos) in zip(problems, audit.findings, strict=True):
            if pos is not None and (log := snapshot.held.get(log_of(pos))):
                problem["id"] = ids.unverified_id(snapshot, pos)
                problem["log"], problem["index"] = log.origin, index_of(pos)
    reply: AuditReply = {
        "status": "failed" if audit.count else "ok",
        "valid": not audit.count,
        "totalChecked": audit.scanned,
        "erased": audit.erased,
        "problems": problems,
        "problemCount": audit.count,
    }
    store_wide = [finding.message for finding in audit.findings if finding.pos is None]
    if warnings := audit.warnings + store_wide[:8]:
        reply["warning"] = sentences(*warnings)
    return reply


def audit_all(
    stores: Sequence[Store], earlier: Sequence[ClaimedCheckpoint], progress: Progress
) -> AuditReply:
    """Audit the first store, and then the others, which are its teams'."""

    def check(store: Store) -> Audit:
        audit = audit_store(store, progress)
        audit_extends(store, audit, earlier if store is stores[0] else [])
        audit_dates(store, audit, progress)
        return audit

    return _check_all(stores, check)


def verify_records(stores: Sequence[Store], *, with_alarms: bool = True) -> AuditReply:
    """Verify every record. Unlike an audit, this leaves out the stored tree nodes, the index and the dates."""
    reply = _check_all(stores, lambda store: audit_records(store, no_progress), with_alarms)
    del reply["problems"][10:]
    return reply


def _check_all(
    stores: Sequence[Store], check: Callable[[Store], Audit], with_alarms: bool = True
) -> AuditReply:
    audit = check(stores[0])
    if with_alarms:
        for alarm in list_alarms(stores):
            audit.report("witness", alarm)
    parts = [audit_reply(stores[0], audit)]
    for team in stores[1:]:
        parts.append(part := audit_reply(team, check(team)))
        for problem in part["problems"]:
            problem["message"] = name_space(team.team or "", problem["message"])
        if "warning" in part:
            part["warning"] = name_space(team.team or "", part["warning"])
    reply = combine(parts)
    reply["valid"], reply["status"] = not reply["problemCount"], "failed" if reply["problemCount"] else "ok"
    return reply


def chain(store: Store, reader: Reader, window: Window) -> ChainReply:
    (done,) = queries.parse_cursor(window.cursor, 1) or (-1,)
    report = verify_records([store], with_alarms=False)
    reply: ChainReply = {
        **report,  # type: ignore[typeddict-item]  # mypy wants the optional members of paging too
        "chainLength": 0,
        "totalEntries": 0,
        "isPartialCheck": False,
        "failedAt": next((problem["id"] for problem in report["problems"] if "id" in problem), None),
        "entries": [],
    }
    with suppress(IntegrityError), store.index.read() as snapshot:
        reply["totalEntries"] = queries.total_memories(snapshot)
        reply["failedAt"] = _find_broken_link(snapshot, report["problems"]) or reply["failedAt"]
        # This machine's logs: the one it writes, and those that it wrote before a recovery.
        mine = [log for log in snapshot.logs.values() if store.log.keys.can_sign(log.origin)]
        within = " OR ".join(f"pos BETWEEN {log.start} AND {log.end - 1}" for log in mine) or "0"
        view = restrict(View(snapshot), reader)
        listed = f"({within}) AND (key IS NULL OR {snapshot.gate.names_keyed:d})"
        rows = snapshot.rows(f"SELECT pos FROM memories WHERE pos > ? AND {listed} ORDER BY pos", (done,))
        window = window._replace(chars=window.chars and window.chars - 4000)
        page = take_page(view, ((pos, (pos,)) for (pos,) in rows), window, lambda _: True, _link)
        reply["entries"], reply["chainLength"] = page.entries, len(page.entries)
        reply["isPartialCheck"] = page.cursor is not None or (window.limit == 0 and reply["totalEntries"] > 0)
        add_paging(view, page, reply)
    return reply


def _find_broken_link(snapshot: Snapshot, problems: Sequence[ProblemReport]) -> str | None:
    """If the first fault is a deleted memory, return its successor, as verifiable-memory-mcp does."""
    first = next((problem for problem in problems if "id" in problem), None)
    if not first or first["kind"] != "missing" or not (log := snapshot.log_named(first["log"])):
        return None
    deleted = log.start + first["index"]
    if queries.is_event(snapshot, deleted):
        return None
    for (pos,) in snapshot.rows(
        "SELECT pos FROM memories WHERE pos > ? AND pos < ? ORDER BY pos", (deleted, log.end)
    ):
        if snapshot.unverified.record(pos) is not None:
            return ids.unverified_id(snapshot, pos)
    return None


def _link(view: View, memory: VerifiedRecord, state: object) -> ChainLink:
    data = memory.data
    return {
        "id": data["id"],
        "createdAt": data["createdAt"],
        "contentHash": None if memory.is_masked else data["contentHash"],
        "prevHash": data.get("prevHash"),
        "entryHash": data.get("entryHash"),
    }
