"""`Ledger`, the public API. Each method opens a snapshot or a transaction, and delegates.

Rarely needed modules are imported where they are used, so that the command line starts quickly.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self, Unpack

from ledger import routing
from ledger.audit import status, verify
from ledger.errors import InputError, IntegrityError, MemsealError, sentences
from ledger.index.spaces import PERSONAL
from ledger.memory import bulk, corrections, decay, ids, listing, projects, replies, validation, write
from ledger.memory.author import Author, check_policy, to_session
from ledger.memory.briefing import build_briefing
from ledger.memory.history import get_memory
from ledger.memory.paging import Window
from ledger.memory.recall import recall
from ledger.memory.receipts import ReceiptDraft, find_receipts
from ledger.memory.relations import DERIVED_FROM, link, relate
from ledger.recovery.repair import repair
from ledger.search.ranking import Search
from ledger.space import Space
from ledger.store.health import Log
from ledger.store.snapshot import Snapshot
from ledger.system.git import default_project
from ledger.system.locks import waiting_at_most
from ledger.system.paths import PathLike, find_paths
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.editing import Changes
    from ledger.importers.run import ImportReply
    from ledger.memory.browse import BrowseReply, LabelsReply
    from ledger.memory.review import MarkReply, ReviewReply
    from ledger.memory.sessions import SessionsReply
    from ledger.recovery.recover import RecoverReply
    from ledger.replication.trust import TrustListReply, TrustReply
    from ledger.search.semantic import SemanticReply
    from ledger.sql.replies import ExecuteReply, QueryReply, SchemaReply
    from ledger.stamps.manage import TimestampReply, WitnessReply
    from ledger.sync.run import SyncReply
    from ledger.teams.describe import TeamListReply
    from ledger.teams.joining import CancelReply, InviteReply, JoinReply
    from ledger.teams.manage import TeamReply
    from ledger.teams.run import KeysReply

When = str | date | None
Params = Sequence[Any] | dict[str, Any] | None

_COUNTED_RESULTS = 5  # how many of a recall's results count as accessed


class Ledger:
    """One user's memory. It is safe to share between threads, and any number of processes can open the same one.

    Methods named after MCP tools return those tools' replies. A negative `limit` means no limit, and `cursor`
    takes an earlier reply's `nextCursor`. Failures are `MemsealError`s.

    :param project: For new memories and for ranking. By default, the git repository of the current folder.
    :param client: A label for new memories.
    :param agent: Count what is recalled as accessed, and create the configured user's store on first use.
    :param reply_chars: Page replies so that their JSON stays within this many bytes.
    :param session: Recorded on new memories, so that one session's can be found. By default, a random id.
    :param secrets: What a write does with a suspected secret: `warn`, `redact`, `refuse` or `keep`. By default,
        `MEMSEAL_SECRETS`, or else `warn`.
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
        session: str | None = None,
        secrets: str | None = None,
    ) -> None:
        author = Author("agent" if agent else "person", to_session(session), client, check_policy(secrets))
        space = Space(find_paths(data_dir, key_dir, user), read_only=read_only, agent=agent)
        self._attach(space, project, author, reply_chars)

    def _attach(self, space: Space, project: str | None, author: Author, reply_chars: int | None) -> None:
        self.data_dir: Path = space.paths.data_dir
        self.key_dir: Path = space.paths.key_dir
        self.user: str = space.paths.user
        self.read_only = space.read_only
        self.client, self._given_author = author.client, author
        self._space, self._project, self._chars = space, project, reply_chars
        self._receipt: ReceiptDraft | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop background work, save the access counts, and close the files."""
        self._space.close()

    def flush(self) -> None:
        """Save the access counts now. Otherwise that happens within a few seconds."""
        self._space.accesses.flush()

    def exists(self) -> bool:
        """Return whether there is a store here, or was one that is now lost."""
        return self._space.exists()

    @property
    def project(self) -> str | None:
        """The current project: as given, else `MEMSEAL_PROJECT`, else the current folder's git repository."""
        if self._project is None:
            self._project = os.environ.get("MEMSEAL_PROJECT", "").strip() or default_project() or ""
        return self._project or None

    @project.setter
    def project(self, project: str | None) -> None:
        self._project = project

    def in_space(self, name: str) -> Ledger:
        """Return a `Ledger` for one team's store alone, to audit, export or repair it. Closing this one closes it."""
        space = (
            self._space
            if name.strip().lower() == PERSONAL
            else routing.find_joined_team(self._space, name)[1]
        )
        return ledger_for(space, self.project or "", self._author, self._chars)

    def _read(self, *, with_accesses: bool = False) -> AbstractContextManager[Snapshot]:
        return self._space.read_all(self._receipt, with_accesses=with_accesses)

    @property
    def _personal(self) -> Space:
        from ledger.teams.spaces import require_personal

        return require_personal(self._space)

    def _home(self, id: str) -> Space:
        return routing.find_home(self._space, id).space

    @property
    def _author(self) -> Author:
        return self._given_author._replace(client=self.client)

    def _interpret(self, project: str | None) -> str | None:
        """Return the project that a caller means: `shop` inside acme/shop is that repository."""
        return projects.interpret(project, self.project) if project else project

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
        similar: bool = False,
        keep_pin: bool = False,
        when: Iterable[str] | None = None,
        private: bool = False,
    ) -> replies.RememberReply:
        """Store a memory. It is signed and on disk when this returns.

        The type is `fact` by default. `project=""` means everywhere, which is the default for a preference.
        With `supersedes`, a type, category or project that is left out is the older memory's. If the text is the
        same, so are its fitness and counts. A pin carries over only with `keep_pin`, which is for a person to ask.
        With `similar`, the reply names up to three memories that this one may repeat or make outdated.
        `when` has glob patterns for the commands or paths before which a hook shows it. `private` keeps it from teams.
        """
        labels = {
            "type": type,
            "category": category,
            "project": project,
            "when": when,
            "private": private or None,
        }
        project = self._interpret(project)
        if project is None and validation.check_type(type) != "preference":
            project = self.project
        draft = validation.build_draft(content, tags, type, category, project, self.client, when, private)
        embedder = self._space.find_embedder() if similar else None
        omitted = [name for name in labels if labels[name] is None]
        draft["via"] = self._author.via
        route = routing.choose_space(self._space, draft, supersedes, omitted)
        with route.space.write() if route.older else route.space.append() as writer:
            if older := ids.require(writer, route.older) if route.older else None:
                draft = write.inherit_labels(draft, older, omitted)
            reply, memory = write.remember(
                writer, self._author, route.draft or draft, older, keep_pin=keep_pin
            )
        route.describe(reply)
        if similar and not older:
            from ledger.memory.similar import add_similar

            # The memory is stored already, so nothing here may fail the call or make it run again.
            with suppress(MemsealError), waiting_at_most(0), self._read() as snapshot:
                add_similar(snapshot, memory, embedder, reply)
        return reply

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
        min_score: float = 0,
        passage_chars: int | None = None,
    ) -> replies.RecallReply:
        """Search the memories, best match first. An empty query lists the newest.

        A `score` of 0.5 is a good match. With `passage_chars`, a longer text gives way to its passage that matches.
        """
        active_only, window = not include_archived, self._window(limit, cursor)
        filters = validation.filters(
            tag, type, category, self._interpret(project), since, until, active_only=active_only
        )
        embedder = self._space.find_embedder()
        with self._read() as snapshot:
            reply, found = recall(
                snapshot, Search(query, filters, self.project, embedder), window, min_score, passage_chars
            )
            snapshot.used = [] if cursor else found[:_COUNTED_RESULTS]
        if embedder and embedder.warning:
            reply["warning"] = sentences(reply.get("warning"), embedder.warning)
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
        """List memories, newest first. The default is fifty; a given `limit` overrides `reply_chars`."""
        filters = validation.filters(tag, type, category, self._interpret(project), since, until)
        window = self._window(50, cursor) if limit is None else Window(limit, cursor)
        with self._read() as snapshot:
            return listing.list_timeline(snapshot, tag, filters, window, include_content)

    def get_memory(self, id: str, *, offset: int = 0) -> replies.MemoryReply:
        """Return one memory with its relations and history. `offset` continues a truncated text."""
        with self._read(with_accesses=True) as snapshot:
            home = ids.find_home(snapshot, id)
            reply = get_memory(home, id, offset, self._chars)
            snapshot.shown = home.shown
            return replies.with_warnings(snapshot, reply)

    def briefing(self, *, project: str | None = None, max_chars: int = 4000) -> replies.BriefingReply:
        """Return what to know before starting work: preferences, antipatterns, decisions and corrections."""
        chosen = (
            self.project if project is None else validation.check_label("project", self._interpret(project))
        )
        with self._read() as snapshot:
            reply, snapshot.used = build_briefing(snapshot, chosen, max_chars, self._chars)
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
        """List active memories, sorted by `fitness` (the default), `recent`, `oldest` or `accesses`."""
        filters = validation.filters(tag, type, category, self._interpret(project), active_only=True)
        with self._read(with_accesses=True) as snapshot:
            return listing.list_memories(snapshot, filters, sort, self._window(limit, cursor))

    def forget(self, id: str) -> replies.ForgetReply:
        """Erase a memory permanently. Its text is out of the store's files when this returns.

        `related` names the memories that may still hold that text, or a secret from it. `forget_many` takes their ids.
        """
        from ledger.forgetting import forget

        return forget(self._space, id)

    def scan(self) -> replies.ScanReply:
        """List the memories that hold a suspected secret, archived and replaced ones too. Values are left out."""
        from ledger.memory.remains import scan

        with self._read() as snapshot:
            return scan(snapshot)

    # Many memories at once

    def pin(self, ids: Sequence[str]) -> replies.PinReply:
        """Put memories first in the briefing, and exempt them from decay. This is for a person, not an agent."""
        return self._set_pinned(ids, True)

    def unpin(self, ids: Sequence[str]) -> replies.PinReply:
        """Remove the pins of memories."""
        return self._set_pinned(ids, False)

    def _set_pinned(self, ids: Sequence[str], pinned: bool) -> replies.PinReply:
        parts = []
        for space, handles in routing.group_by_home(self._space, _to_list(ids)).items():
            with space.write(existing=True) as writer:
                parts.append(write.set_pinned(writer, handles, pinned))
        return replies.combine(parts)

    def archive(
        self,
        ids: Sequence[str] = (),
        *,
        dry_run: bool = False,
        expect: int | None = None,
        **filters: Unpack[bulk.Selection],
    ) -> replies.BulkReply:
        """Take memories out of recall, chosen by id or by `tag`, `project`, `session`, `since` and `until`.

        With `expect`, such as a dry run's `count`, nothing changes unless exactly that many would.
        """
        return self._act("archive", ids, filters, dry_run, expect)

    def restore(
        self,
        ids: Sequence[str] = (),
        *,
        dry_run: bool = False,
        expect: int | None = None,
        **filters: Unpack[bulk.Selection],
    ) -> replies.BulkReply:
        """Bring archived memories back, chosen as for `archive`. A superseded one returns only if named by id."""
        return self._act("restore", ids, filters, dry_run, expect)

    def forget_many(
        self,
        ids: Sequence[str] = (),
        *,
        dry_run: bool = False,
        expect: int | None = None,
        **filters: Unpack[bulk.Selection],
    ) -> replies.BulkReply:
        """Erase memories permanently, chosen as for `archive`. Filters match archived and superseded ones too."""
        return self._act("forget", ids, filters, dry_run, expect)

    def _act(
        self,
        action: bulk.Action,
        ids: Sequence[str],
        selection: bulk.Selection,
        dry_run: bool,
        expect: int | None,
    ) -> replies.BulkReply:
        from ledger.forgetting import act_in_spaces

        handles, selection["project"] = _to_list(ids), self._interpret(selection.get("project"))
        filters = bulk.check_selection(handles, selection)
        return act_in_spaces(self._space, action, handles, filters, dry_run, expect)

    def share(
        self,
        ids: Sequence[str] = (),
        *,
        team: str,
        dry_run: bool = False,
        expect: int | None = None,
        **filters: Unpack[bulk.Selection],
    ) -> replies.ShareReply:
        """Copy personal memories to a team, chosen as for `archive`. From then on the team's copy stands for each."""
        from ledger.sharing import share

        handles, filters["project"] = _to_list(ids), self._interpret(filters.get("project"))
        return share(self._space, team, handles, bulk.check_selection(handles, filters), dry_run, expect)

    # Looking after memories

    def browse(
        self,
        query: str = "",
        *,
        ids: Sequence[str] | None = None,
        state: str = "all",
        tag: str | None = None,
        type: str | None = None,
        category: str | None = None,
        project: str | None = None,
        session: str | None = None,
        since: When = None,
        until: When = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> BrowseReply:
        """List and count what matches, duplicates included, or else those of `ids` that still exist.

        `state` is `all`, `active`, `pinned`, `archived` or `replaced`. A label may differ in `#`, case and spaces.
        """
        from ledger.memory.browse import browse, look_up

        filters = validation.filters(
            tag, type, category, self._interpret(project), since, until, session=session
        )
        search = Search(query, filters, self.project, self._space.find_embedder() if query else None)
        with self._read() as snapshot:
            if ids is not None:
                return look_up(snapshot, _to_list(ids))
            return browse(snapshot, search, state, self._window(limit, cursor))

    def labels(self) -> LabelsReply:
        """List the commonest tags, projects and categories."""
        from ledger.memory.browse import list_labels

        with self._read() as snapshot:
            return list_labels(snapshot)

    def edit(self, id: str, **changes: Unpack[Changes]) -> replies.RememberReply:
        """Replace a memory's latest version with one that has these changes, and keeps the rest and the pin.

        They are `remember`'s `content`, `tags`, `type`, `category`, `project`, `when` and `private`, or a
        correction's `mistake`, `correction` and `lesson`.
        """
        from ledger.editing import edit

        if project := changes.get("project"):
            changes["project"] = self._interpret(project) or project
        return edit(self._space, self._author, id, changes)

    def retag(
        self, ids: Sequence[str], *, add: Iterable[str] = (), remove: Iterable[str] = ()
    ) -> replies.BulkReply:
        """Add and remove tags. Each memory gets a new version, with the same fitness, status and pin."""
        from ledger.editing import retag

        added, removed = validation.check_tags(add), validation.check_tags(remove)
        return retag(self._space, self._author, _to_list(ids), added, removed)

    def review(
        self, queue: str, *, done: bool = False, limit: int = 50, cursor: str | None = None
    ) -> ReviewReply:
        """List what waits in `look-alikes`, `secrets`, `at-risk`, `promotions` or `corrections`, or what is `done`."""
        from ledger.memory import review

        marks = review.read_marks(self._space.store)
        embedder = self._space.find_embedder() if queue == review.LOOKALIKES else None
        with self._read(with_accesses=True) as snapshot:
            return review.list_queue(snapshot, marks, queue, done, self._window(limit, cursor), embedder)

    def mark_reviewed(self, queue: str, ids: Sequence[str], *, undo: bool = False) -> MarkReply:
        """Take memories out of a review queue on this machine, and change none. Look-alikes come in pairs."""
        from ledger.memory import review

        with self._read() as snapshot:
            marks = review.build_marks(snapshot, queue, _to_list(ids))
        return review.save_marks(self._space.existing, queue, marks, undo)

    def sessions(
        self, *, session: str | None = None, limit: int = 50, cursor: str | None = None
    ) -> SessionsReply:
        """List the sessions, latest first, each with how many memories it wrote and how many receipts it has."""
        from ledger.memory.sessions import list_sessions

        with self._read(with_accesses=True) as snapshot:
            return list_sessions(snapshot, session, self._window(limit, cursor))

    # Projects

    def project_list(self) -> replies.ProjectListReply:
        """List the projects that have memories, each with all its names."""
        with self._read() as snapshot:
            return projects.list_projects(snapshot, self.project)

    def project_merge(self, old: str, new: str, *, undo: bool = False) -> replies.MergeReply:
        """Make two projects one, with a signed event, or undo that. No memory is rewritten."""
        if not (validation.check_text("old", old).strip() and validation.check_text("new", new).strip()):
            raise InputError("A project's name is empty. Pass the old name and the new one.")
        with self._space.write(existing=True) as writer:
            return (projects.unmerge if undo else projects.merge)(writer, old, self._interpret(new) or new)

    # Fitness and relations

    def reinforce(self, id: str) -> replies.RatingReply:
        """Raise a memory's fitness by 0.1. An archived or superseded memory returns to recall."""
        with self._home(id).write(existing=True) as writer:
            return write.rate(writer, "reinforce", ids.require(writer, id))

    def deprecate(self, id: str) -> replies.RatingReply:
        """Halve a memory's fitness. Below 0.2 it is archived."""
        with self._home(id).write(existing=True) as writer:
            return write.rate(writer, "deprecate", ids.require(writer, id))

    def relate(self, from_id: str, to_id: str, relation: str) -> replies.RelateReply:
        """Link two memories. The relation `supersedes` takes `to_id` out of recall."""
        if (space := self._home(from_id)) is not self._home(to_id):
            return routing.relate_across(self._space, from_id, to_id, relation)
        with space.write(existing=True) as writer:
            return relate(writer, from_id, to_id, relation)

    def decay_fitness(self, *, dry_run: bool = False) -> replies.DecayReply:
        """Multiply each memory's fitness by 0.95 for every whole week in which it was not used."""
        self._space.accesses.flush(0.1 if dry_run else 5)
        return decay.decay(self._space.store, dry_run=dry_run)

    def undo_decay(self) -> replies.UndoDecayReply:
        """Undo the latest decay, or all that ran with a clock ahead. What they archived is active again."""
        return decay.undo(self._space.existing)

    def archive_low_fitness(self, *, threshold: float = 0.2, dry_run: bool = False) -> replies.ArchiveReply:
        """Archive the memories whose fitness is below the threshold."""
        below = validation.to_millionths("threshold", threshold)
        with self._space.read() if dry_run else self._space.write() as snapshot:
            return decay.archive(snapshot, below)

    def get_promotions(self, *, limit: int = -1, cursor: str | None = None) -> replies.ListReply:
        """List the memories that are used enough to belong in a project's docs."""
        with self._read(with_accesses=True) as snapshot:
            return listing.list_promotions(snapshot, self._window(limit, cursor))

    def get_at_risk(
        self, *, threshold: float = 0.4, limit: int = -1, cursor: str | None = None
    ) -> replies.ListReply:
        """List active memories whose fitness is below the threshold, lowest first."""
        below = validation.to_millionths("threshold", threshold)
        with self._read(with_accesses=True) as snapshot:
            return listing.list_at_risk(snapshot, below, self._window(limit, cursor))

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
        when: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        private: bool = False,
    ) -> replies.RememberReply:
        """Store a mistake and its correction. Deprecate and supersede `memory_id`, and inherit its project."""
        text, details = corrections.build_correction(mistake, correction, lesson)
        chosen, omitted = (self.project, ["project"]) if project is None else (self._interpret(project), [])
        draft = validation.build_draft(text, tags, "correction", category, chosen, self.client, when, private)
        draft["details"] = details
        route = routing.choose_space(self._space, draft, memory_id, omitted)
        with route.space.write() as writer:
            reply = corrections.log_correction(
                writer, self._author, draft, route.older, omitted if private else [*omitted, "private"]
            )
        return route.describe(reply)

    def create_antipattern(
        self,
        *,
        correction_id: str | None = None,
        content: str | None = None,
        project: str | None = None,
        when: Iterable[str] | None = None,
    ) -> replies.RememberReply:
        """Store something never to do again, from a correction or from `content`."""
        if correction_id:
            with self._space.read_all() as snapshot:
                correction = ids.require(ids.find_home(snapshot, correction_id), correction_id)
            draft = corrections.build_antipattern(
                correction, content, self._interpret(project), self.client, when
            )
            route = routing.choose_space(
                self._space, draft, correction_id, ["project"] if project is None else []
            )
            with route.space.write() as writer:
                reply, antipattern = write.remember(writer, self._author, draft, None)
                if route.older:
                    link(writer, antipattern, correction, DERIVED_FROM)
            return route._replace(note=None).describe(reply)
        if content is None:
            raise InputError("An antipattern needs `correctionId` or `content`. Pass one of them.")
        return self.remember(content, type="antipattern", project=project, when=when)

    def check_antipatterns(
        self, task: str, *, limit: int = 5, cursor: str | None = None
    ) -> replies.ListReply:
        """List the antipatterns that apply to a task, if any."""
        search = Search(task, validation.filters(), self.project, self._space.find_embedder())
        with self._read() as snapshot:
            reply, snapshot.used = corrections.check_antipatterns(
                snapshot, search, self._window(limit, cursor)
            )
        return reply

    def get_corrections(
        self, *, limit: int = 20, category: str | None = None, cursor: str | None = None
    ) -> replies.ListReply:
        """List corrections, newest first."""
        with self._read() as snapshot:
            return corrections.get_corrections(snapshot, category, self._window(limit, cursor))

    def get_correction_stats(self) -> replies.CorrectionStatsReply:
        """Count corrections by category and week, and list the mistakes that repeat."""
        with self._read() as snapshot:
            return corrections.correction_stats(snapshot)

    # SQL

    def query(
        self, sql: str, params: Params = None, *, cursor: str | None = None, max_chars: int | None = None
    ) -> QueryReply:
        """Run one read-only statement on the views and your own tables. `max_chars` overrides `reply_chars`."""
        self._space.flush_accesses()
        reply, read = self._space.workspace.query(
            sql, params, cursor=cursor, reply_chars=max_chars or self._chars
        )
        if self._receipt and reply["rows"]:
            from ledger.memory.shown import find_in_rows

            with suppress(IntegrityError), self._read() as snapshot:  # an unreadable store has shown nothing
                snapshot.shown += find_in_rows(snapshot, reply["rows"], read)
        return reply

    def list_tables(self) -> SchemaReply:
        """List the SQL views and your own tables, with their columns."""
        return self._space.workspace.schema()

    def execute(self, sql: str, params: Params = None) -> ExecuteReply:
        """Run SQL that changes your own tables, as one transaction. It cannot change memories."""
        return self._space.workspace.execute(sql, params)

    # Verification

    def verify(self, id: str) -> replies.VerifyReply:
        """Verify one memory's hashes, its inclusion in the log, and the log's signature."""
        with self._home(id).read() as snapshot:
            return verify.verify(snapshot, id)

    def chain(self, *, limit: int | None = None, cursor: str | None = None) -> replies.ChainReply:
        """Verify every record, and list the first links of the hash chain: a hundred by default."""
        window = self._window(100, cursor) if limit is None else Window(limit, cursor)
        return verify.chain(self._space.store, window)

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
            return verify.prove(snapshot, id)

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
        with self._space.read_all(with_accesses=True) as snapshot:
            return find_receipts(snapshot, filters, id, self._window(limit, cursor))

    # Proven time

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

    # Sharing

    def export(
        self,
        out: BinaryIO | None = None,
        *,
        ids: Sequence[str] | None = None,
        tag: str | None = None,
        project: str | None = None,
        since: When = None,
        until: When = None,
        everyone: bool = False,
        extends: str | Sequence[str] | Path | None = None,
        new_only: bool = False,
        compact: bool = False,
        format: Literal["bundle", "0.1", "jsonl", "markdown"] = "bundle",
        limit: int | None = None,
        session: str | None = None,
        receipts: bool = False,
        stamp: bool = False,
        dry_run: bool = False,
        progress: Progress = no_progress,
    ) -> replies.ExportReply:
        """Write a signed bundle or an unsigned file. `extends` is checkpoints as text, or a file as a `Path`.

        With `receipts`, it has those of `session`, `since` and `until`, and the memories that they name.
        `stamp` first asks the timestamp authority and the witnesses, if any are set.
        `dry_run` needs no `out`, and returns only the counts of memories and receipts, the warnings and `nearMisses`.
        """
        from ledger.export.run import ExportRequest, export, preview

        self.flush() if receipts else self._space.flush_accesses()
        filters = validation.filters(tag, None, None, self._interpret(project), since, until, session=session)
        store, *teams = self._space.stores()
        request = ExportRequest(
            format, ids or (), filters, everyone, extends, new_only, compact, limit, receipts, teams, stamp
        )
        if dry_run:
            return preview(store, request)
        if out is None:
            raise InputError("`out` is missing. Pass a binary file to write to, or `dry_run`.")
        return export(store, out, request, progress, self._space.finish_pending_tasks)

    def import_file(
        self,
        path: PathLike,
        *,
        trust: Sequence[str] = (),
        tags: Sequence[str] = (),
        type: str | None = None,
        project: str | None = None,
        dry_run: bool = False,
        update: bool = False,
        progress: Progress = no_progress,
    ) -> ImportReply:
        """Import a bundle, another tool's file, or a folder of notes. It is all or nothing, and safe to repeat.

        `update` supersedes or archives what an earlier import took from this path, and is no longer there.
        """
        from ledger.importers import run
        from ledger.replication.import_bundle import import_bundle

        store, file, labels = self._space.store, Path(path), run.check_labels(tags, type, project)
        reply: ImportReply
        if (kind := run.identify_file(store, file, labels, trust)) == "bundle":
            reply = import_bundle(store, file, self._author, trust=trust, dry_run=dry_run, progress=progress)
        elif self._space.team:
            raise InputError(
                "A file may hold preferences and secrets, so it is not imported straight into a team. "
                "Import it into your own space, and `share` what the team should have.",
                code="not_allowed",
            )
        else:
            reply = run.import_file(
                store, file, kind, labels, self._author, dry_run=dry_run, update=update, progress=progress
            )
        if not dry_run:
            self._space.embed_new(progress)
        return reply

    def trust_add(
        self, key: str, *, name: str | None = None, own: bool = False, machine: str | None = None
    ) -> TrustReply:
        """Trust a signer's key. `own` marks one of your machines, and keys with one `name` are one person."""
        from ledger.replication import trust

        return trust.add(self._space.store, key, name=name, own=own, machine=machine)

    def trust_list(self) -> TrustListReply:
        """List the known signers."""
        from ledger.replication import trust

        return trust.list_signers(self._space.store)

    def trust_remove(self, key_or_name: str, *, drop: bool = False) -> TrustReply:
        """Retire a key, so that nothing more is imported from it. `drop` also hides what it wrote.

        With encrypted sync, this holds on every machine, and changes the encryption key.
        """
        from ledger.replication import trust
        from ledger.teams.manage import remove_machine

        remove = remove_machine if self._space.is_encrypted() else trust.remove
        return remove(self._space.existing, key_or_name, drop=drop)

    def sync(
        self,
        location: PathLike | None = None,
        *,
        encrypt: bool = False,
        plain: bool = False,
        team: str | None = None,
        machine: str | None = None,
        accept_roster: str | None = None,
        progress: Progress = no_progress,
    ) -> SyncReply:
        """Sync the whole store through a folder or `s3://bucket/prefix`. The location is remembered.

        With no location, sync each team's space too, or with `team`, that one alone. `encrypt` lasts until
        `plain` ends it at another location. `machine` names this machine. `accept_roster` settles a fork.
        """
        from ledger.teams import run

        self.flush()
        if machine is not None:
            run.rename_machine(self._personal, machine)
        where = None if location is None else os.fspath(location)
        return run.sync(
            self._personal, where, progress, team=team, encrypt=encrypt, plain=plain, accept=accept_roster
        )

    def sync_off(self, *, team: str | None = None) -> None:
        """Stop syncing this store, or a team's. The remote keeps its files."""
        from ledger.sync.run import sync_off
        from ledger.teams.spaces import choose_store

        with choose_store(self._personal, team) as store:
            sync_off(store if team else self._space.existing)

    def sync_keys(self, *, team: str | None = None) -> KeysReply:
        """Return the secret keys that open an encrypted location's files, and the keys that verify them."""
        from ledger.teams.run import show_keys

        return show_keys(self._personal, team)

    def invite(self, *, team: str | None = None, name: str | None = None) -> InviteReply:
        """Make a code that admits one machine: another of yours, or with `team`, one of the person `name`."""
        from ledger.teams.joining import invite

        return invite(self._personal, team, name)

    def invite_cancel(self, *, team: str | None = None, name: str | None = None) -> CancelReply:
        """Close the unused codes, or those for one person."""
        from ledger.teams.joining import cancel_invitations

        return cancel_invitations(self._personal, team, name)

    def join(
        self,
        code: str,
        *,
        own: bool = False,
        location: PathLike | None = None,
        machine: str | None = None,
        dry_run: bool = False,
        progress: Progress = no_progress,
    ) -> JoinReply:
        """Ask to join with a code. A sync by the inviter and then one here finish it. It is safe to repeat."""
        from ledger.teams.joining import join

        where = None if location is None else os.fspath(location)
        return join(self._personal, code, progress, own=own, location=where, machine=machine, dry_run=dry_run)

    def team_create(
        self, name: str, location: PathLike, *, projects: Sequence[str] = (), person: str | None = None
    ) -> TeamReply:
        """Start a team with this machine as its admin. `person` is your name there, by default your login."""
        from ledger.teams.manage import create

        chosen = [self._interpret(project) or project for project in _to_list(projects)]
        return create(self._personal, name, os.fspath(location), chosen, person)

    def team_list(self) -> TeamListReply:
        """List the teams, each with its projects, people, machines and last sync."""
        from ledger.teams.describe import list_teams

        return list_teams(self._personal)

    def team_project(self, name: str, project: str, *, remove: bool = False) -> TeamReply:
        """Send a project's new memories to a team, or stop. The admin's call also changes the team's list."""
        from ledger.teams.manage import set_project

        return set_project(self._personal, name, self._interpret(project) or project, remove=remove)

    def team_remove(self, name: str, who: str) -> TeamReply:
        """Remove a person, or one machine by its name, key or fingerprint, and change the encryption key."""
        from ledger.teams.manage import remove_member

        return remove_member(self._personal, name, who)

    def team_admin(self, name: str, who: str, *, successor: bool = False) -> TeamReply:
        """Hand over the admin's role, or name a successor. A successor takes over by naming themselves."""
        from ledger.teams.manage import set_admin

        return set_admin(self._personal, name, who, successor=successor)

    def team_leave(self, name: str, *, force: bool = False) -> TeamReply:
        """Take this machine out of a team. `force` does so even if the team cannot be told."""
        from ledger.teams.manage import leave

        return leave(self._personal, name, force=force)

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

    # Semantic search and background jobs

    def enable_semantic(
        self, model: PathLike | None = None, *, progress: Progress = no_progress
    ) -> SemanticReply:
        """Turn on semantic search, with a model's name or folder. It needs the extra `semantic`."""
        from ledger.search.semantic import enable

        reply = enable(self._space.store, None if model is None else os.fspath(model), progress)
        self._space.embed_new(progress)
        return reply

    def disable_semantic(self) -> SemanticReply:
        """Turn off semantic search, and delete the vectors."""
        from ledger.search.semantic import disable

        reply = disable(self._space.existing)
        self._space.embed_new(no_progress)
        return reply

    def start_background(self, *, auto_decay: bool = False) -> None:
        """Until `close`, sync, stamp and embed in the background if they are set up, and decay daily if asked."""
        self._space.start_background(auto_decay=auto_decay)

    def _describe_spaces(self) -> list[Any]:
        """Return the personal space and then each team's, or nothing if this store shares with nobody."""
        if not (self._space.store.setting("sync") or self._space.is_encrypted() or self._space.teams()):
            return []
        from ledger.teams.describe import describe_space, list_teams

        return [describe_space(self._space), *list_teams(self._space)["teams"]]

    def _own_log(self, snapshot: Snapshot) -> Log:
        if not snapshot.own:
            raise snapshot.problems[0].error() if snapshot.problems else self._space.store.absent()
        return snapshot.own

    def _window(self, limit: int, cursor: str | None) -> Window:
        return Window(limit, cursor, self._chars)


def _to_list(ids: Sequence[str]) -> list[str]:
    return [ids] if isinstance(ids, str) else list(ids)


def ledger_for(
    space: Space,
    project: str | None = None,
    author: Author | None = None,
    reply_chars: int | None = None,
    receipt: ReceiptDraft | None = None,
) -> Ledger:
    """Return a `Ledger` for one caller of a space that is already open. The space's owner closes it."""
    ledger = Ledger.__new__(Ledger)
    ledger._attach(
        space, project, author or Author("person", to_session(), None, check_policy(None)), reply_chars
    )
    ledger._receipt = receipt
    return ledger
