"""Look after memories: act on many, edit, review, and merge projects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Unpack

from ledger import routing
from ledger.api.base import Base, When, to_list
from ledger.errors import InputError
from ledger.memory import bulk, projects, replies, validation, write
from ledger.memory.gate import ALL_PROJECTS
from ledger.search.ranking import Search

if TYPE_CHECKING:
    from ledger.editing import Changes
    from ledger.memory.browse import BrowseReply, LabelsReply
    from ledger.memory.review import MarkReply, ReviewReply
    from ledger.memory.sessions import SessionsReply


class Curation(Base):
    def pin(self, ids: Sequence[str]) -> replies.PinReply:
        """Put memories first in the briefing, and exempt them from decay. This is for a person, not an agent."""
        return self._set_pinned(ids, True)

    def unpin(self, ids: Sequence[str]) -> replies.PinReply:
        """Remove the pins of memories."""
        return self._set_pinned(ids, False)

    def _set_pinned(self, ids: Sequence[str], pinned: bool) -> replies.PinReply:
        parts = []
        for space, handles in routing.group_by_home(self._space, to_list(ids)).items():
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

        handles, selection["project"] = to_list(ids), self._interpret(selection.get("project"))
        filters = bulk.check_selection(handles, selection)
        return act_in_spaces(self._space, self._reader(), action, handles, filters, dry_run, expect)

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

        handles, filters["project"] = to_list(ids), self._interpret(filters.get("project"))
        return share(self._space, team, handles, bulk.check_selection(handles, filters), dry_run, expect)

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
        with self._read() as view:
            if ids is not None:
                return self._deliver(view, look_up(view, to_list(ids)))
            return self._deliver(view, browse(view, search, state, self._window(limit, cursor)))

    def labels(self) -> LabelsReply:
        """List the commonest tags, projects and categories."""
        from ledger.memory.browse import list_labels

        with self._read() as view:
            return list_labels(view)

    def edit(self, id: str, **changes: Unpack[Changes]) -> replies.RememberReply:
        """Replace a memory's latest version with one that has these changes, and keeps the rest and the pin.

        They are `remember`'s `content`, `tags`, `type`, `category`, `project`, `when` and `private`, or a
        correction's `mistake`, `correction` and `lesson`.
        """
        from ledger.editing import edit

        if project := changes.get("project"):
            changes["project"] = self._interpret(project) or project
        return edit(self._space, self._author, self._reader(ALL_PROJECTS), id, changes)

    def retag(
        self, ids: Sequence[str], *, add: Iterable[str] = (), remove: Iterable[str] = ()
    ) -> replies.BulkReply:
        """Add and remove tags. Each memory gets a new version, with the same fitness, status and pin."""
        from ledger.editing import retag

        added, removed = validation.check_tags(add), validation.check_tags(remove)
        return retag(self._space, self._author, self._reader(), to_list(ids), added, removed)

    def review(
        self, queue: str, *, done: bool = False, limit: int = 50, cursor: str | None = None
    ) -> ReviewReply:
        """List what waits in `look-alikes`, `secrets`, `at-risk`, `promotions` or `corrections`, or what is `done`."""
        from ledger.memory import review

        marks = review.read_marks(self._space.store)
        embedder = self._space.find_embedder() if queue == review.LOOKALIKES else None
        with self._read(with_accesses=True) as view:
            return self._deliver(
                view, review.list_queue(view, marks, queue, done, self._window(limit, cursor), embedder)
            )

    def mark_reviewed(self, queue: str, ids: Sequence[str], *, undo: bool = False) -> MarkReply:
        """Take memories out of a review queue on this machine, and change none. Look-alikes come in pairs."""
        from ledger.memory import review

        with self._read() as view:
            marks = review.build_marks(view, queue, to_list(ids))
        return review.save_marks(self._space.existing, queue, marks, undo)

    def sessions(
        self, *, session: str | None = None, limit: int = 50, cursor: str | None = None
    ) -> SessionsReply:
        """List the sessions, latest first, each with how many memories it wrote and how many receipts it has."""
        from ledger.memory.sessions import list_sessions

        with self._read(with_accesses=True) as view:
            return list_sessions(view, session, self._window(limit, cursor))

    def project_list(self) -> replies.ProjectListReply:
        """List the projects that have memories, each with all its names."""
        with self._read() as view:
            return projects.list_projects(view.personal, self.project)

    def project_merge(self, old: str, new: str, *, undo: bool = False) -> replies.MergeReply:
        """Make two projects one, with a signed event, or undo that. No memory is rewritten."""
        if not (validation.check_text("old", old).strip() and validation.check_text("new", new).strip()):
            raise InputError("A project's name is empty. Pass the old name and the new one.")
        with self._space.write(existing=True) as writer:
            return (projects.unmerge if undo else projects.merge)(writer, old, self._interpret(new) or new)
