"""Fitness, relations, corrections and antipatterns."""

from __future__ import annotations

from collections.abc import Iterable

from ledger import routing
from ledger.api.memories import Memories
from ledger.errors import InputError
from ledger.memory import corrections, decay, ids, listing, replies, validation, write
from ledger.memory.gate import ALL_PROJECTS
from ledger.memory.relations import DERIVED_FROM, link, relate
from ledger.search.ranking import Search


class Learning(Memories):
    def reinforce(self, id: str) -> replies.RatingReply:
        """Raise a memory's fitness by 0.1. An archived or superseded memory returns to recall."""
        with self._write(self._home(id), existing=True) as writer:
            return write.rate(writer, "reinforce", ids.require(writer, id))

    def deprecate(self, id: str) -> replies.RatingReply:
        """Halve a memory's fitness. Below 0.2 it is archived."""
        with self._write(self._home(id), existing=True) as writer:
            return write.rate(writer, "deprecate", ids.require(writer, id))

    def relate(self, from_id: str, to_id: str, relation: str) -> replies.RelateReply:
        """Link two memories. The relation `supersedes` takes `to_id` out of recall."""
        if (space := self._home(from_id)) is not self._home(to_id):
            return routing.relate_across(self._space, self._reader(), from_id, to_id, relation)
        with self._write(space, existing=True) as writer:
            return relate(writer, from_id, to_id, relation)

    def decay_fitness(self, *, dry_run: bool = False) -> replies.DecayReply:
        """Multiply each memory's fitness by 0.95 for every whole week in which it was not used."""
        self._space.accesses.flush(0.1 if dry_run else 5)
        return decay.decay(self._space.store, dry_run=dry_run, spare_rules=self._author.via == "agent")

    def undo_decay(self) -> replies.UndoDecayReply:
        """Undo the latest decay, or all that ran with a clock ahead. What they archived is active again."""
        return decay.undo(self._space.existing)

    def archive_low_fitness(self, *, threshold: float = 0.2, dry_run: bool = False) -> replies.ArchiveReply:
        """Archive the memories whose fitness is below the threshold."""
        below = validation.to_millionths("threshold", threshold)
        with self._space.read() if dry_run else self._space.write() as snapshot:
            return decay.archive(snapshot, below, spare_rules=self._author.via == "agent")

    def get_promotions(self, *, limit: int = -1, cursor: str | None = None) -> replies.ListReply:
        """List the memories that are used enough to belong in a project's docs."""
        with self._read(with_accesses=True) as view:
            return self._deliver(view, listing.list_promotions(view, self._window(limit, cursor)))

    def get_at_risk(
        self, *, threshold: float = 0.4, limit: int = -1, cursor: str | None = None
    ) -> replies.ListReply:
        """List active memories whose fitness is below the threshold, lowest first."""
        below = validation.to_millionths("threshold", threshold)
        with self._read(with_accesses=True) as view:
            return self._deliver(view, listing.list_at_risk(view, below, self._window(limit, cursor)))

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
        draft = self._place(draft | {"details": details}, project)
        route = routing.choose_space(self._space, draft, memory_id, omitted)
        with self._write(route.space) as writer:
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
        private: bool = False,
    ) -> replies.RememberReply:
        """Store something never to do again, from a correction or from `content`."""
        if correction_id:
            with self._space.read_all(by=self._reader(ALL_PROJECTS)) as view:
                correction = ids.require_across(view, correction_id)
            draft = corrections.build_antipattern(
                correction, content, self._interpret(project), self.client, when, private
            )
            draft = self._place(draft, "" if project is None else project)
            route = routing.choose_space(
                self._space, draft, correction_id, ["project"] if project is None else []
            )
            with self._write(route.space) as writer:
                reply, antipattern = write.remember(writer, self._author, draft, None)
                if route.older:
                    link(writer, antipattern, correction, DERIVED_FROM)
            return route._replace(note=None).describe(reply)
        if content is None:
            raise InputError("An antipattern needs `correctionId` or `content`. Pass one of them.")
        return self.remember(content, type="antipattern", project=project, when=when, private=private)

    def check_antipatterns(
        self, task: str, *, limit: int = 5, cursor: str | None = None
    ) -> replies.ListReply:
        """List the antipatterns that apply to a task, if any."""
        search = Search(task, validation.filters(), self.project, self._space.find_embedder())
        with self._read() as view:
            return self._deliver(
                view, corrections.check_antipatterns(view, search, self._window(limit, cursor))
            )

    def get_corrections(
        self, *, limit: int = 20, category: str | None = None, cursor: str | None = None
    ) -> replies.ListReply:
        """List corrections, newest first."""
        with self._read() as view:
            return self._deliver(
                view, corrections.get_corrections(view, category, self._window(limit, cursor))
            )

    def get_correction_stats(self) -> replies.CorrectionStatsReply:
        """Count corrections by category and week, and list the mistakes that repeat."""
        with self._read() as view:
            return self._deliver(view, corrections.correction_stats(view))
