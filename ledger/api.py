"""`Ledger`, the front door. Each method opens a snapshot or a transaction and hands it to the code for that job.

What few calls need is imported where it is used, so that the command line starts quickly.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self

from ledger.audit import status, verify
from ledger.audit.index import audit_store
from ledger.audit.log import audit_extends
from ledger.errors import InputError, IntegrityError, MemsealError
from ledger.memory import corrections, decay, ids, listing, replies, validation, write
from ledger.memory.accesses import AccessCounter
from ledger.memory.briefing import build_briefing
from ledger.memory.history import get_memory
from ledger.memory.open import open_store
from ledger.memory.paging import Window
from ledger.memory.pending import finish_pending_tasks
from ledger.memory.recall import recall
from ledger.memory.relations import relate
from ledger.store.health import Log
from ledger.store.rebuild import repair
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.store import Store
from ledger.store.writer import Writer
from ledger.system.git import default_project
from ledger.system.paths import PathLike, find_paths
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.export.run import ExportReply
    from ledger.importers.run import ImportReply
    from ledger.recovery.recover import RecoverReply
    from ledger.replication.trust import TrustListReply, TrustReply
    from ledger.search.semantic import Embedder, SemanticReply
    from ledger.space import Background
    from ledger.sql.replies import ExecuteReply, QueryReply
    from ledger.sql.workspace import Workspace
    from ledger.sync.run import SyncReply

When = str | date | None
Params = Sequence[Any] | dict[str, Any] | None

_ACCESSED = 5


class Ledger:
    """One user's memory. It is safe to share between threads, and any number of processes can open the same one.

    Methods named after MCP tools give those tools' replies. A negative `limit` means no limit, and `cursor`
    takes an earlier reply's `nextCursor`. Failures are `MemsealError`s.

    :param project: For new memories and for ranking. By default, the git repository of the current folder.
    :param client: A label for new memories.
    :param agent: Count what is recalled as accessed, and make the configured user's store on first use.
    :param reply_chars: Page replies so that their JSON stays within this many characters.
    """

    def __init__(
        self,
        data_dir: PathLike | None = None,
        key_dir: PathLike | None = None,
        user: str | None = None,
        *,
        project: str | None = None,
        client: str | None = None,
        read_only: bool = False,
        agent: bool = False,
        reply_chars: int | None = None,
    ) -> None:
        paths = find_paths(data_dir, key_dir, user)
        self.data_dir: Path = paths.data_dir
        self.key_dir: Path = paths.key_dir
        self.user: str = paths.user
        self.read_only = read_only
        self.client = client
        self._project = project
        self._agent = agent and not read_only
        self._chars = reply_chars
        self._unopened = open_store(paths, read_only=read_only)
        self._unopened.on_first_run = self._adopt_old_store
        self._accesses = AccessCounter(self._unopened)
        self._background: Background | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops background work, writes the accesses that were counted, and lets go of the files."""
        background, self._background = self._background, None
        if background:
            background.stop()
        self.flush()
        if "_workspace" in vars(self):
            vars(self).pop("_workspace").close()
        self._unopened.close()

    def flush(self) -> None:
        """Writes the accesses that were counted, which otherwise happens within a few seconds."""
        self._accesses.flush()

    def exists(self) -> bool:
        return self._unopened.exists()

    @property
    def project(self) -> str | None:
        """As given, else `MEMSEAL_PROJECT`, else detected. An empty one is none."""
        if self._project is None:
            self._project = os.environ.get("MEMSEAL_PROJECT", "").strip() or default_project() or ""
        return self._project or None

    @project.setter
    def project(self, project: str | None) -> None:
        self._project = project

    # Remembering and recalling

    def remember(
        self,
        content: str,
        tags: Iterable[str] | None = None,
        *,
        type: str | None = None,
        category: str | None = None,
        project: str | None = None,
        supersedes: str | None = None,
    ) -> replies.RememberReply:
        """The type is `fact` by default. `project=""` means everywhere, which is the default for a preference.

        With `supersedes`, a type, category or project that is left out is the older memory's.
        """
        labels = {"type": type, "category": category, "project": project}
        if project is None and validation.check_type(type) != "preference":
            project = self.project
        draft = validation.build_draft(content, tags, type, category, project, self.client)
        with self._write() as writer:
            if older := ids.require(writer, supersedes) if supersedes else None:
                draft = write.inherit_labels(draft, older, [name for name in labels if labels[name] is None])
            return write.remember(writer, draft, older)[0]

    def recall(
        self,
        query: str,
        *,
        limit: int = 20,
        tag: str | None = None,
        type: str | None = None,
        category: str | None = None,
        project: str | None = None,
        since: When = None,
        until: When = None,
        include_archived: bool = False,
        cursor: str | None = None,
    ) -> replies.RecallReply:
        filters = validation.filters(
            tag=tag,
            type=type,
            category=category,
            project=project,
            since=since,
            until=until,
            active_only=not include_archived,
        )
        embedder = self._embedder if self._store.setting("semantic") else None
        if embedder and not self._background and not self.read_only:
            with suppress(MemsealError):  # nothing embeds in the background here, so do one batch
                embedder.catch_up(stop=lambda: True)
        with self._read() as snapshot:
            reply, found = recall(
                snapshot, query, filters, self._window(limit, cursor), self.project, embedder
            )
        if embedder and embedder.warning:
            reply["warning"] = f"{reply.get('warning', '')} {embedder.warning}".strip()
        self._count([] if cursor else found[:_ACCESSED])
        return reply

    def timeline(
        self,
        *,
        tag: str | None = None,
        limit: int | None = None,
        include_content: bool = False,
        since: When = None,
        until: When = None,
        type: str | None = None,
        category: str | None = None,
        project: str | None = None,
        cursor: str | None = None,
    ) -> replies.TimelineReply:
        """Fifty by default. A `limit` that is given is kept to, whatever the reply's size."""
        filters = validation.filters(
            tag=tag, type=type, category=category, project=project, since=since, until=until
        )
        window = self._window(50, cursor) if limit is None else Window(limit, cursor)
        with self._read() as snapshot:
            return listing.list_timeline(snapshot, tag, filters, window, include_content)

    def get_memory(self, id: str, *, offset: int = 0) -> replies.MemoryReply:
        with self._read(with_accesses=True) as snapshot:
            return get_memory(snapshot, id, offset, self._chars)

    def briefing(self, *, project: str | None = None, max_chars: int = 4000) -> replies.BriefingReply:
        chosen = self.project if project is None else validation.check_label("project", project)
        with self._read() as snapshot:
            reply, shown = build_briefing(snapshot, chosen, max_chars, self._chars)
        self._count(shown)
        return reply

    def list_memories(
        self,
        *,
        type: str | None = None,
        category: str | None = None,
        project: str | None = None,
        tag: str | None = None,
        sort: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> replies.ListReply:
        """`sort` is `fitness` (the default), `recent`, `oldest` or `accesses`."""
        filters = validation.filters(tag=tag, type=type, category=category, project=project, active_only=True)
        with self._read(with_accesses=True) as snapshot:
            return listing.list_memories(snapshot, filters, sort, self._window(limit, cursor))

    def forget(self, id: str) -> replies.ForgetReply:
        """Erases a memory for good. It returns once the text is out of the store's files."""
        with self._write(existing=True) as writer:
            reply = write.forget(writer, id, self._store.folder)
        self._store.scrub()  # an earlier try may have been cut short
        return reply

    # Fitness and relations

    def reinforce(self, id: str) -> replies.RatingReply:
        with self._write(existing=True) as writer:
            return write.rate(writer, "reinforce", ids.require(writer, id))

    def deprecate(self, id: str) -> replies.RatingReply:
        with self._write(existing=True) as writer:
            return write.rate(writer, "deprecate", ids.require(writer, id))

    def relate(self, from_id: str, to_id: str, relation: str) -> replies.RelateReply:
        with self._write(existing=True) as writer:
            return relate(writer, from_id, to_id, relation)

    def decay_fitness(self, *, dry_run: bool = False) -> replies.DecayReply:
        with self._read(with_accesses=True) if dry_run else self._write() as snapshot:
            return decay.decay(snapshot)

    def archive_low_fitness(self, *, threshold: float = 0.2, dry_run: bool = False) -> replies.ArchiveReply:
        below = validation.to_millionths("threshold", threshold)
        with self._read() if dry_run else self._write() as snapshot:
            return decay.archive(snapshot, below)

    def get_promotions(self, *, limit: int = -1, cursor: str | None = None) -> replies.ListReply:
        with self._read(with_accesses=True) as snapshot:
            return listing.list_promotions(snapshot, self._window(limit, cursor))

    def get_at_risk(
        self, *, threshold: float = 0.4, limit: int = -1, cursor: str | None = None
    ) -> replies.ListReply:
        with self._read(with_accesses=True) as snapshot:
            return listing.list_at_risk(
                snapshot, validation.to_millionths("threshold", threshold), self._window(limit, cursor)
            )

    # Self-correction

    def log_correction(
        self,
        mistake: str,
        correction: str,
        *,
        lesson: str | None = None,
        category: str | None = None,
        memory_id: str | None = None,
        project: str | None = None,
    ) -> replies.RememberReply:
        """The project is by default that of the memory that it corrects, else the current one."""
        text, details = corrections.build_correction(mistake, correction, lesson)
        chosen, unsaid = (self.project, ["project"]) if project is None else (project, [])
        draft = validation.build_draft(text, None, "correction", category, chosen, self.client)
        with self._write() as writer:
            return corrections.log_correction(writer, draft | {"details": details}, memory_id, unsaid)

    def create_antipattern(
        self, *, correction_id: str | None = None, content: str | None = None, project: str | None = None
    ) -> replies.RememberReply:
        if correction_id:
            with self._write(existing=True) as writer:
                return corrections.create_antipattern(writer, correction_id, content, project, self.client)
        if content is None:
            raise InputError("An antipattern needs `correctionId` or `content`. Pass one of them.")
        return self.remember(content, type="antipattern", project=project)

    def check_antipatterns(
        self, task: str, *, limit: int = 5, cursor: str | None = None
    ) -> replies.ListReply:
        with self._read() as snapshot:
            reply, found = corrections.check_antipatterns(snapshot, task, self._window(limit, cursor))
        self._count(found)
        return reply

    def get_corrections(
        self, *, limit: int = 20, category: str | None = None, cursor: str | None = None
    ) -> replies.ListReply:
        with self._read() as snapshot:
            return corrections.get_corrections(snapshot, category, self._window(limit, cursor))

    def get_correction_stats(self) -> replies.CorrectionStatsReply:
        with self._read() as snapshot:
            return corrections.correction_stats(snapshot)

    # SQL

    def query(self, sql: str, params: Params = None, *, cursor: str | None = None) -> QueryReply:
        self._accesses.flush(wait=False)
        return self._workspace.query(sql, params, cursor=cursor, reply_chars=self._chars)

    def execute(self, sql: str, params: Params = None) -> ExecuteReply:
        return self._workspace.execute(sql, params)

    # Checking

    def verify(self, id: str) -> replies.VerifyReply:
        with self._read() as snapshot:
            return verify.verify(snapshot, id)

    def chain(self, *, limit: int | None = None, cursor: str | None = None) -> replies.ChainReply:
        """Checks every record, and lists the first links: a hundred by default."""
        window = self._window(100, cursor) if limit is None else Window(limit, cursor)
        return verify.chain(self._store, window)

    def audit(
        self, *, extends: PathLike | None = None, progress: Progress = no_progress
    ) -> replies.AuditReply:
        """Checks every record, tree node and derived table. `extends` holds an earlier checkpoint or bundle."""
        from ledger.verifier.consistency import read_extends

        earlier = read_extends(Path(extends)) if extends else []
        audit = audit_store(self._store, progress)
        audit_extends(self._store, audit, earlier)
        return verify.audit_reply(self._store, audit)

    def repair(self, *, progress: Progress = no_progress) -> replies.RepairReply:
        """Builds all that is derived anew from the records, then audits."""
        evidence, left_out = repair(self._existing(), progress)
        self._embed_what_came(progress)
        audit = self.audit(progress=progress)
        status = "repaired" if audit["valid"] else "failed"
        return {
            "status": status,
            "evidence": [str(path) for path in evidence],
            "leftOut": left_out,
            "audit": audit,
        }

    def status(self) -> replies.StatusReply:
        """Checks the signed heads and anchors, but reads no record."""
        reply = status.status(self._store)
        if sync := self._sync_status():
            reply["sync"] = sync
        if semantic := self._store.setting("semantic"):
            reply["semantic"] = semantic["model"]
        return reply

    def health_check(self) -> replies.HealthReply:
        self._accesses.flush(wait=False)
        reply = status.health_check(self._store)
        if sync := self._sync_status():
            reply["sync"] = sync
            reply["next"] += sync["next"]
        return reply

    def key(self) -> str:
        """The verifier key of the log that this store writes."""
        with self._read() as snapshot:
            return str(self._own(snapshot).key)

    def checkpoint(self) -> str:
        """Its signed head."""
        with self._read() as snapshot:
            self._store.publish(snapshot)
            return self._own(snapshot).head.note

    def prove(self, id: str) -> str:
        """A C2SP `tlog-proof` whose `extra` is the record."""
        with self._read() as snapshot:
            self._store.publish(snapshot)
            return verify.prove(snapshot, id)

    # Sharing

    def export(
        self,
        out: BinaryIO,
        *,
        ids: Sequence[str] | None = None,
        tag: str | None = None,
        project: str | None = None,
        since: When = None,
        until: When = None,
        everyone: bool = False,
        extends: str | Path | None = None,
        new_only: bool = False,
        compact: bool = False,
        format: Literal["bundle", "0.1", "jsonl", "markdown"] = "bundle",
        limit: int | None = None,
        progress: Progress = no_progress,
    ) -> ExportReply:
        """`extends` is the text of an earlier checkpoint, or the `Path` of a file with one or with a bundle."""
        from ledger.export.run import export

        self._accesses.flush(wait=False)
        return export(
            self._store,
            out,
            ids=ids,
            filters=validation.filters(tag=tag, project=project, since=since, until=until),
            everyone=everyone,
            extends=extends,
            new_only=new_only,
            compact=compact,
            format=format,
            limit=limit,
            progress=progress,
        )

    def import_file(
        self,
        path: PathLike,
        *,
        trust: Sequence[str] = (),
        tags: Sequence[str] = (),
        type: str | None = None,
        project: str | None = None,
        dry_run: bool = False,
        progress: Progress = no_progress,
    ) -> ImportReply:
        """A bundle, or another tool's file. It is all or nothing, and harmless to repeat."""
        from ledger.importers.run import import_file

        reply = import_file(
            self._store,
            Path(path),
            trust=trust,
            tags=tags,
            type=type,
            project=project,
            dry_run=dry_run,
            progress=progress,
        )
        if not dry_run:
            self._embed_what_came(progress)
        return reply

    def trust_add(self, key: str, *, name: str | None = None, own: bool = False) -> TrustReply:
        from ledger.replication import trust

        return trust.add(self._store, key, name=name, own=own)

    def trust_list(self) -> TrustListReply:
        from ledger.replication import trust

        return trust.list_signers(self._store)

    def trust_remove(self, key_or_name: str, *, drop: bool = False) -> TrustReply:
        from ledger.replication import trust

        return trust.remove(self._existing(), key_or_name, drop=drop)

    def sync(self, location: PathLike | None = None, *, progress: Progress = no_progress) -> SyncReply:
        """Shares the whole store through a folder or `s3://bucket/prefix`, which is remembered for next time."""
        from ledger.sync.run import sync

        self.flush()
        reply = sync(self._store, None if location is None else os.fspath(location), progress)
        self._embed_what_came(progress)
        return reply

    def sync_off(self) -> None:
        from ledger.sync.run import sync_off

        sync_off(self._existing())

    def recover(
        self,
        *,
        accept_keys: Sequence[str] = (),
        salvage: bool = False,
        dry_run: bool = False,
        progress: Progress = no_progress,
    ) -> RecoverReply:
        """Goes on under a new key. A dry run says what would happen, and which keys `accept_keys` must name."""
        from ledger.recovery.recover import recover

        return recover(
            self._store, accept_keys=accept_keys, salvage=salvage, dry_run=dry_run, progress=progress
        )

    # Meaning, and work in the background

    def enable_semantic(
        self, model: PathLike | None = None, *, progress: Progress = no_progress
    ) -> SemanticReply:
        """Downloads a model by name, or takes a folder, and embeds every memory. It needs the extra `semantic`."""
        from ledger.search.semantic import enable

        return enable(self._store, None if model is None else os.fspath(model), progress)

    def disable_semantic(self) -> SemanticReply:
        from ledger.search.semantic import disable

        return disable(self._existing())

    def start_background(self, *, auto_decay: bool = False) -> None:
        """Until `close`: syncs if the store has a location, embeds if meaning is on, and decays daily if asked."""
        from ledger.space import Background

        if not self.read_only and not self._background:
            self._background = Background(self._opened, self._accesses, self._embedder, auto_decay)

    def _opened(self) -> Store:
        return self._store if self.exists() else self._unopened

    @cached_property
    def _store(self) -> Store:
        finish_pending_tasks(self._unopened)
        paths = self._unopened.paths
        if self._agent and paths.user == paths.configured_user and not self.exists():
            with (
                suppress(MemsealError),
                self._unopened.locked(),
            ):  # reads work without a store; a write will say why
                pass
        return self._unopened

    @cached_property
    def _workspace(self) -> Workspace:
        from ledger.sql.workspace import Workspace

        return Workspace(self._store)

    @cached_property
    def _embedder(self) -> Embedder:
        from ledger.search.semantic import Embedder

        return Embedder(self._unopened)

    def _existing(self) -> Store:
        if not self.exists():
            raise self._store.absent()
        return self._store

    def _own(self, snapshot: Snapshot) -> Log:
        if not snapshot.own:
            self._existing()
            raise IntegrityError(" ".join(problem.message for problem in snapshot.problems))
        return snapshot.own

    @contextmanager
    def _read(self, *, with_accesses: bool = False) -> Iterator[Snapshot]:
        if with_accesses:
            self._accesses.flush(wait=False)
        with self._store.read() as snapshot:
            yield snapshot

    def _write(self, *, existing: bool = False) -> AbstractContextManager[Writer]:
        store = self._existing() if existing else self._store
        return self._accesses.write() if self._agent else store.write()

    def _window(self, limit: int, cursor: str | None) -> Window:
        return Window(limit, cursor, self._chars)

    def _count(self, memories: list[VerifiedRecord]) -> None:
        if self._agent:
            self._accesses.count(memories)

    def _embed_what_came(self, progress: Progress) -> None:
        if self._store.setting("semantic"):
            with suppress(MemsealError):  # the records are in; recall will say if the model is at fault
                self._embedder.embed_all(progress)

    def _sync_status(self) -> dict[str, Any] | None:
        if not self._store.setting("sync"):
            return None
        from ledger.sync.run import sync_status

        return dict(sync_status(self._store))

    def _adopt_old_store(self) -> None:
        paths = self._unopened.paths
        if paths.user == paths.configured_user:
            from ledger.importers.run import adopt_old_store

            adopt_old_store(self._unopened, use_home=paths.is_default)
