"""Summaries of the store: `status`, which is fast, and `health_check`, which verifies every record."""

from collections.abc import Sequence

from ledger.audit.log import is_failure
from ledger.audit.stamps.status import describe_services, list_alarms
from ledger.audit.verify import verify_records
from ledger.errors import AUDIT, IntegrityError, sentences
from ledger.memory import decay
from ledger.memory.replies import HealthReply, LogStatus, StatusReply, with_warnings
from ledger.memory.store import Store
from ledger.memory.validation import TYPES
from ledger.proof.times import now_ms
from ledger.search.filters import ACTIVE, PROMOTABLE
from ledger.search.queries import count_keyed, preview_decay, total_memories, within
from ledger.store.health import Log
from ledger.store.index.fitness import FULL
from ledger.store.index.snapshot import Snapshot
from ledger.system.hints import name_space

_BANDS = {"0.8-1.0": (8, 11), "0.6-0.8": (6, 8), "0.4-0.6": (4, 6), "0.2-0.4": (2, 4), "0.0-0.2": (0, 2)}


def status(store: Store, teams: Sequence[Store] = ()) -> StatusReply:
    paths = store.log.paths
    reply: StatusReply = {
        "status": "failed",
        "user": paths.user,
        "dataDir": str(paths.data_dir),
        "keyDir": str(paths.key_dir),
        "store": str(store.log.path),
        "key": None,
        "checkpoint": None,
        "writable": False,
        "memories": 0,
        "records": 0,
        "erased": 0,
        "logs": [],
        "problems": [],
    }
    try:
        with store.index.read(despite_problems=True) as snapshot:
            _add_status(store, snapshot, reply)
    except IntegrityError as error:
        reply["status"], reply["warning"] = "failed", error.message
        reply["problems"] = [{"kind": "damaged", "message": error.message}]
    for team in teams:
        theirs = status(team)
        for problem in (each for each in theirs["problems"] if each["kind"] != "witness"):
            message = name_space(team.team or "", problem["message"])
            reply["problems"].append({"kind": problem["kind"], "message": message})
            reply["warning"] = sentences(reply.get("warning"), message)
            reply["status"] = "failed" if reply["status"] == "failed" else theirs["status"]
    if services := describe_services([store, *teams]):
        reply["stamps"] = services
    for alarm in list_alarms([store, *teams]):
        reply["status"], reply["warning"] = "failed", sentences(reply.get("warning"), alarm)
        reply["problems"].append({"kind": "witness", "message": alarm})
    return reply


def _add_status(store: Store, snapshot: Snapshot, reply: StatusReply) -> None:
    store.log.publish(snapshot)
    if not snapshot.problems:
        reply["status"] = "ok" if snapshot.own else "none"
    elif not any(map(is_failure, snapshot.problems)):
        reply["status"] = "warning"
    if snapshot.own:
        reply["key"], reply["checkpoint"] = str(snapshot.own.key), snapshot.own.head.note
    reply["writable"] = not store.log.read_only and all(p.stops == "nothing" for p in snapshot.problems)
    if snapshot.logs:
        reply["memories"], keyed = count_held(snapshot)
        if keyed:
            reply["keyedVersions"] = keyed
    reply["records"] = sum(log.head.size for log in snapshot.logs.values())
    reply["erased"] = len(snapshot.erased)
    reply["logs"] = [_describe_log(log) for log in snapshot.logs.values()]
    reply["problems"] = [{"kind": problem.kind, "message": problem.message} for problem in snapshot.problems]
    with_warnings(snapshot, reply)


def count_held(snapshot: Snapshot) -> tuple[int, int]:
    """Return how many memories the logs hold, and how many versions of keyed values."""
    if not snapshot.problems:
        keyed = count_keyed(snapshot)
        return total_memories(snapshot) - keyed, keyed
    # After a rollback, the index still has rows for the records that are gone.
    held = within([log.span for log in snapshot.logs.values()])
    total, keyed = snapshot.index.execute(f"SELECT count(*), count(m.key) FROM memories m WHERE {held}").get
    return total - keyed, keyed


def _describe_log(log: Log) -> LogStatus:
    return {
        "log": log.origin,
        "key": str(log.key),
        "signer": log.signer.name,
        "machine": log.signer.machine,
        "own": log.signer.own,
        "retired": log.signer.limit is not None,
        "size": log.head.size,
        "checkpoint": log.head.note,
    }


def health_check(store: Store, teams: Sequence[Store] = ()) -> HealthReply:
    integrity = verify_records([store, *teams])
    reply: HealthReply = {
        "status": "ok" if integrity["valid"] else "failed",
        "counts": {},
        "byType": {},
        "fitness": {},
        "averageFitness": None,
        "checkpoint": None,
        "integrity": integrity,
        "next": [] if integrity["valid"] else ["The store fails verification; tell the user. " + AUDIT],
    }
    try:
        with store.index.read() as snapshot:
            store.log.publish(snapshot)
            reply["checkpoint"] = snapshot.own.head.note if snapshot.own else None
            _add_counts(snapshot, reply)
            with_warnings(snapshot, reply)
            if warning := decay.warn_of_past_decay(snapshot):
                reply["warning"] = sentences(reply.get("warning"), warning)
            return reply
    except IntegrityError as error:
        reply["status"], reply["warning"] = "failed", error.message
        return reply


def _add_counts(snapshot: Snapshot, reply: HealthReply) -> None:
    expired = f"ifnull(m.expires < {snapshot.now}, 0)"
    active = f"{ACTIVE} AND NOT {expired}"
    counts = {
        "memories": "1",
        "active": active,
        "archived": "m.archived",
        "superseded": "m.superseded_by NOT NULL",
        "expired": expired,
        "atRisk": f"{active} AND m.fitness < {FULL * 4 // 10}",
        "promotions": f"{active} AND {PROMOTABLE}",
    }
    types = {name: f"m.type = '{name}'" for name in TYPES}
    bands = {
        name: f"m.fitness >= {low * FULL // 10} AND m.fitness < {high * FULL // 10}"
        for name, (low, high) in _BANDS.items()
    }
    groups = counts, types, bands
    columns = ", ".join(f"count(*) FILTER (WHERE {test})" for tests in groups for test in tests.values())
    sql = f"SELECT avg(m.fitness), {columns} FROM memories m WHERE m.key IS NULL"
    average, *numbers = snapshot.index.execute(sql).get
    remaining = iter(numbers)
    reply["counts"], reply["byType"], reply["fitness"] = (
        dict(zip(tests, remaining, strict=False)) for tests in groups
    )
    reply["counts"] |= {"erased": len(snapshot.erased), "logs": len(snapshot.logs)}
    if keyed := count_keyed(snapshot):
        reply["counts"]["keyedVersions"] = keyed
    reply["averageFitness"] = None if average is None else round(average / FULL, 4)
    paused = decay.warn_of_mass_archival(snapshot)
    reply["next"] += [paused] if paused else []
    advice = (
        (not paused and preview_decay(snapshot, now_ms())[0], "are due to decay: call decay_fitness."),
        (reply["counts"]["atRisk"], "may soon be archived: call get_at_risk, and reinforce the true ones."),
        (reply["counts"]["promotions"], "are ready for promotion: call get_promotions."),
    )
    reply["next"] += [f"{count} of the memories {step}" for count, step in advice if count]
