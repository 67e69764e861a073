"""Verify, prove, stamp, repair and recover."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledger.api.base import Base, When
from ledger.audit import status, verify
from ledger.index.spaces import View
from ledger.memory import replies, validation
from ledger.memory.gate import ALL_PROJECTS, restrict
from ledger.memory.paging import Window
from ledger.memory.receipts import find_receipts
from ledger.recovery.repair import repair
from ledger.store.health import Log
from ledger.store.snapshot import Snapshot
from ledger.system.paths import PathLike
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.recovery.recover import RecoverReply
    from ledger.stamps.manage import TimestampReply, WitnessReply


class Integrity(Base):
    def verify(self, id: str) -> replies.VerifyReply:
        """Verify one memory's hashes, its inclusion in the log, and the log's signature."""
        with self._read(ALL_PROJECTS) as view:
            return verify.verify(view, id)

    def chain(self, *, limit: int | None = None, cursor: str | None = None) -> replies.ChainReply:
        """Verify every record, and list the first links of the hash chain: a hundred by default."""
        window = self._window(100, cursor) if limit is None else Window(limit, cursor)
        return verify.chain(self._space.store, self._reader(ALL_PROJECTS), window)

    def audit(
        self, *, extends: PathLike | None = None, progress: Progress = no_progress
    ) -> replies.AuditReply:
        """Verify every record, tree node and stamp. `extends` is a file with an earlier checkpoint or bundle."""
        from ledger.verifier.consistency import read_extends

        return verify.audit_all(
            self._space.stores(), read_extends(Path(extends)) if extends else [], progress
        )

    def repair(self, *, progress: Progress = no_progress) -> replies.RepairReply:
        """Rebuild everything that is derived from the records, then audit."""
        evidence, left_out = repair(self._space.existing, progress)
        self._space.embed_new(progress)
        audit = self.audit(progress=progress)
        outcome = "repaired" if audit["valid"] else "failed"
        return {"status": outcome, "evidence": list(map(str, evidence)), "leftOut": left_out, "audit": audit}

    def status(self) -> replies.StatusReply:
        """Describe the store. This checks its checkpoints and anchors, but reads no record."""
        reply = status.status(self._space.store, self._space.stores()[1:])
        if sync := self._space.sync_status():
            reply["sync"] = sync
        if spaces := self._describe_spaces():
            reply["spaces"] = spaces
        if semantic := self._space.store.setting("semantic"):
            reply["semantic"] = semantic["model"]
        return reply

    def health_check(self) -> replies.HealthReply:
        """Verify every record, count memories by state, and suggest what to do next."""
        self._space.flush_accesses()
        reply = status.health_check(self._space.store, self._space.stores()[1:])
        if sync := self._space.sync_status():
            reply["sync"] = sync
            reply["next"] += sync["next"]
        for team in self._describe_spaces()[1:]:
            reply["next"] += [f"Team {team['name']!r}: " + step for step in team["next"]]
        return reply

    def key(self) -> str:
        """Return the public key that verifies this store's log."""
        with self._space.read() as snapshot:
            return str(self._own_log(snapshot).key)

    def checkpoint(self) -> str:
        """Return the signed checkpoint of this store's log."""
        with self._space.read() as snapshot:
            self._space.store.publish(snapshot)
            return self._own_log(snapshot).head.note

    def prove(self, id: str) -> str:
        """Return a C2SP `tlog-proof` of a memory, or of any record by `#INDEX@LOG`. Its `extra` line is the record."""
        with (space := self._home(id)).read() as snapshot:
            space.store.publish(snapshot)
            return verify.prove(restrict(View(snapshot), self._reader(ALL_PROJECTS)).personal, id)

    def receipts(
        self,
        *,
        session: str | None = None,
        id: str | None = None,
        since: When = None,
        until: When = None,
        limit: int = -1,
        cursor: str | None = None,
    ) -> replies.ReceiptsReply:
        """List what agents were shown, newest first: in one `session`, or wherever the memory `id` was shown."""
        filters = validation.filters(since=since, until=until, session=session)
        with self._space.read_all(with_accesses=True) as view:
            return find_receipts(view, filters, id, self._window(limit, cursor))

    def timestamp(
        self, url: str | None = None, *, cert: PathLike | Sequence[PathLike] = (), off: bool = False
    ) -> TimestampReply:
        """Ask each service for a stamp now. `url` and `cert` first name an RFC 3161 authority, and `off` drops it."""
        from ledger.stamps.manage import timestamp

        self.flush()
        files = [cert] if isinstance(cert, str | os.PathLike) else cert
        return timestamp(self._space.stores(), url, list(map(Path, files)), off)

    def witness_add(self, url: str, key: str) -> WitnessReply:
        """Name a C2SP witness. Its operator must be given the reply's `logKeys`."""
        from ledger.stamps.manage import add_witness

        return add_witness(self._space.stores(), url, key)

    def witness_list(self) -> WitnessReply:
        """List the witnesses, and what each last answered."""
        from ledger.stamps.manage import list_witnesses

        return list_witnesses(self._space.stores())

    def witness_remove(self, key_or_name: str) -> WitnessReply:
        """Stop asking a witness, and stop counting its stamps here."""
        from ledger.stamps.manage import remove_witness

        return remove_witness(self._space.stores(), key_or_name)

    def recover(
        self,
        *,
        accept_keys: Sequence[str] = (),
        salvage: bool = False,
        team: str | None = None,
        dry_run: bool = False,
        progress: Progress = no_progress,
    ) -> RecoverReply:
        """Continue under a new key. A dry run says what would happen, and which keys `accept_keys` must name."""
        from ledger.teams.recovering import recover_space

        return recover_space(
            self._space, team, progress, accept_keys=accept_keys, salvage=salvage, dry_run=dry_run
        )

    def _describe_spaces(self) -> list[Any]:
        """Return the personal space and then each team's, or nothing if this store shares with nobody."""
        if not (self._space.store.setting("sync") or self._space.is_encrypted() or self._space.teams()):
            return []
        from ledger.teams.describe import describe_spaces

        return describe_spaces(self._space)

    def _own_log(self, snapshot: Snapshot) -> Log:
        if not snapshot.own:
            raise snapshot.problems[0].error() if snapshot.problems else self._space.store.absent()
        return snapshot.own
