"""How far the index has got, and how that compares with a snapshot of the log."""

import json
from typing import Any, NamedTuple
from zlib import crc32

import apsw

from ledger.errors import REPAIR
from ledger.store.health import Advisor, Log, verify_checkpoint
from ledger.store.index.schema import VERSION
from ledger.store.problems import Problem, behind_problem, fork_problem, gap_problem
from ledger.store.snapshot import LogSnapshot
from ledger.store.state import State
from ledger.store.tree import position


class LogCursor(NamedTuple):
    """The first `done` records of log `no` are indexed, and were verified under the checkpoint (`size`, `root`)."""

    no: int
    size: int
    root: bytes
    done: int

    def checksum(self, origin: str) -> int:
        """Without this, one flipped bit would look like a rollback, which `repair` must not undo."""
        return crc32(repr((origin, *self)).encode())


class Cursor(NamedTuple):
    """Each transaction on the index commits this too. The three texts are digests of the key directory's state."""

    trust: str
    erased: str
    importing: str
    gaps: int
    """How many records were neither intact nor erased in their turn. Each might have superseded any memory."""
    logs: dict[str, LogCursor]

    def needs_rebuild(self, snapshot: LogSnapshot) -> bool:
        """Return whether the index holds records that no longer count, or holds them at other positions."""
        erased = self.erased.partition(" ")[0]
        if (
            self.trust != digest_trust(snapshot.state)
            or not erased.isdecimal()
            or int(erased) > len(snapshot.erased)
        ):
            return True
        if not all(self._is_still_trusted(snapshot, origin) for origin in self.logs):
            return True
        # After a rollback the index knows more than the log, and keeps that until `recover` changes the key.
        return self.is_renumbered(snapshot) and not self.find_rollbacks(snapshot)

    def _is_still_trusted(self, snapshot: LogSnapshot, origin: str) -> bool:
        signer, known = snapshot.state.signers.get(origin), self.logs[origin]
        if signer is None:
            return False
        limit = verify_checkpoint(signer.limit, signer.key) if signer.limit else None
        return limit is None or known.size < limit.size or known.root == limit.root

    def is_renumbered(self, snapshot: LogSnapshot) -> bool:
        return any(map(self._is_renumbered, snapshot.logs.values()))

    def _is_renumbered(self, log: Log) -> bool:
        return any((origin == log.origin) != (known.no == log.no) for origin, known in self.logs.items())

    def unindexed(self, snapshot: LogSnapshot) -> dict[int, range]:
        """Return the positions that the index lacks, by log number."""
        done = {known.no: known.done for known in self.logs.values()}
        spans = {no: range(position(no, done.get(no, 0)), log.end) for no, log in snapshot.logs.items()}
        return {no: span for no, span in spans.items() if span}

    def due(self, snapshot: LogSnapshot, *, with_imports: bool = False) -> list[Log]:
        """Return the logs to catch up on. One that a large import is extending is left to that import."""
        importing = () if with_imports else snapshot.state.settings.get("importing", {}).get("logs", ())
        logs = (snapshot.held[no] for no in self.unindexed(snapshot))
        return [log for log in logs if log.origin not in importing and not self._is_renumbered(log)]

    def is_behind(self, snapshot: LogSnapshot) -> bool:
        same = (self.erased, self.importing) == (snapshot.erased.digest, digest_import(snapshot.state))
        return not same or bool(self.due(snapshot))

    def find_rollbacks(self, snapshot: LogSnapshot, *, syncs: bool = False) -> list[Problem]:
        """Return a problem for each log that lacks or contradicts what was indexed. Its anchor may not show that."""
        problems = []
        for origin, known in self.logs.items():
            log, own = snapshot.log_named(origin), origin == snapshot.state.current
            if log is None or log.head.size < known.size:
                problems.append(behind_problem(origin, log.head.size if log else 0, known.size, own, syncs))
            elif log.head.size == known.size and log.head.root != known.root:
                problems.append(fork_problem(origin, log.signer, own))
        return problems

    def find_problems(self, snapshot: LogSnapshot, advisor: Advisor) -> tuple[Problem, ...]:
        """Return what replies must warn of, besides the problems that the snapshot has already."""
        reported = {problem.log for problem in snapshot.problems if problem.kind != "head"}
        rollbacks = self.find_rollbacks(snapshot, syncs=advisor.syncs(snapshot.state))
        problems = [problem for problem in rollbacks if problem.log not in reported]
        if self.is_renumbered(snapshot):
            problems.append(Problem("index", "The store's logs were renumbered. " + REPAIR, "writes"))
        if self.gaps:
            problems.append(gap_problem(self.gaps))
        return tuple(problems)


def digest_trust(state: State) -> str:
    """Return what the index depends on. A new current key means that `recover` has accepted the store as it is."""
    dropped = sorted(origin for origin, signer in state.signers.items() if signer.dropped)
    return f"{VERSION} {state.current} {dropped}"


def digest_import(state: State) -> str:
    return json.dumps(importing) if (importing := state.settings.get("importing")) else "null"


def read_cursor(db: apsw.Connection) -> Cursor:
    """Raise `apsw.CorruptError` if it is damaged. It is one statement, so it is whole even outside a transaction."""
    rows: list[Any] = db.execute(
        "SELECT trust, erased, importing, (SELECT count(*) FROM gaps WHERE batch <> hidden),"
        " origin, no, size, root, done, checksum FROM meta LEFT JOIN origins ON no >= 0"
    ).fetchall()
    if not rows or any(type(digest) is not str for digest in rows[0][:3]):
        raise apsw.CorruptError
    logs = {}
    for *_, origin, no, size, root, done, checksum in rows:
        if origin:
            logs[origin] = LogCursor(no, size, root, done)
            if checksum != logs[origin].checksum(origin):
                raise apsw.CorruptError
    trust, erased, importing, gaps = rows[0][:4]
    return Cursor(trust, erased, importing, gaps, logs)
