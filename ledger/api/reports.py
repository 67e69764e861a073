"""Reports on all of a user's spaces, and the proofs that they give out.

Audit and sync are imported where they are used, since most commands need neither.
"""

from pathlib import Path
from typing import Any

from ledger.errors import run, sentences
from ledger.memory.gate import Reader, restrict
from ledger.memory.off import list_off_names
from ledger.memory.replies import AuditReply, HealthReply, RememberReply, RepairReply, StatusReply
from ledger.memory.routing import find_home
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.search.view import PERSONAL, View
from ledger.store.health import Log
from ledger.store.index.snapshot import Snapshot
from ledger.store.problems import FOREIGN
from ledger.system.progress import Progress


def read_status(spaces: Spaces) -> StatusReply:
    from ledger.audit.status import status

    personal, *teams = spaces.stores()
    reply = status(personal, teams)
    for id in spaces.list_lost_teams():
        message = "A team's store here has lost its keys, so its memories are not shown. "
        message += run("recover", "--team", id) + "."
        reply["problems"].append({"kind": FOREIGN.kind, "message": message})
        reply["warning"] = sentences(reply.get("warning"), message)
        reply["status"] = "failed" if reply["status"] == "failed" else "warning"
    if sync := _read_sync_status(personal):
        reply["sync"] = sync
    if described := _describe_spaces(spaces):
        reply["spaces"] = described
    if semantic := personal.log.settings.get("semantic"):
        reply["semantic"] = semantic["model"]
    if off := list_off_names(personal.log.settings):
        reply["projectsOff"] = off
    return reply


def check_health(spaces: Spaces) -> HealthReply:
    from ledger.audit.status import health_check

    spaces.flush_accesses()
    personal, *teams = spaces.stores()
    reply = health_check(personal, teams)
    if sync := _read_sync_status(personal):
        reply["sync"] = sync
        reply["next"] += sync["next"]
    for team in _describe_spaces(spaces)[1:]:
        reply["next"] += [f"Team {team['name']!r}: " + step for step in team["next"]]
    return reply


def warn_if_unsent(spaces: Spaces, reply: RememberReply) -> RememberReply:
    """Add a warning if a new memory went to a team whose sync is failing."""
    if reply["space"] == PERSONAL:
        return reply
    for store in spaces.stores():
        status = _read_sync_status(store) if store.team == reply["space"] else None
        if status and status["status"] == "failed":
            cause = f"The sync of {quoted(reply['space'])} is failing, so teammates may not get this. "
            reply["warning"] = sentences(reply.get("warning"), cause + run("status") + ".")
    return reply


def _read_sync_status(store: Store) -> dict[str, Any] | None:
    if "sync" not in store.log.settings:
        return None
    from ledger.sync.run import sync_status

    return dict(sync_status(store))


def _describe_spaces(spaces: Spaces) -> list[Any]:
    """Return the personal space and then each team's, or nothing if this store shares with nobody."""
    settings = spaces.personal.log.settings
    if not (settings.get("sync") or "encrypt" in settings or spaces.teams()):
        return []
    from ledger.sync.teams.describe import describe_spaces

    return describe_spaces(spaces)


def audit(spaces: Spaces, extends: Path | None, progress: Progress) -> AuditReply:
    from ledger.audit.verify import audit_all
    from ledger.proof.verifier.consistency import read_extends

    return audit_all(spaces.stores(), read_extends(extends) if extends else [], progress)


def repair(spaces: Spaces, progress: Progress) -> RepairReply:
    from ledger.audit.repair import repair as rebuild

    evidence, left_out = rebuild(spaces.existing, progress)
    spaces.embed_new(progress)
    audited = audit(spaces, None, progress)
    outcome = "repaired" if audited["valid"] else "failed"
    return {"status": outcome, "evidence": list(map(str, evidence)), "leftOut": left_out, "audit": audited}


def read_key(store: Store) -> str:
    with store.index.read() as snapshot:
        return str(_require_own_log(store, snapshot).key)


def publish_checkpoint(store: Store) -> str:
    with store.index.read() as snapshot:
        store.log.publish(snapshot)
        return _require_own_log(store, snapshot).head.note


def prove(spaces: Spaces, reader: Reader, handle: str) -> str:
    from ledger.audit import verify

    store = find_home(spaces, handle)
    with store.index.read() as snapshot:
        store.log.publish(snapshot)
        return verify.prove(restrict(View(snapshot), reader).personal, handle)


def _require_own_log(store: Store, snapshot: Snapshot) -> Log:
    if snapshot.own:
        return snapshot.own
    raise snapshot.problems[0].error() if snapshot.problems else store.log.absent()
