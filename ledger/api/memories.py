"""Remember, recall, list and forget, and search by meaning."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ledger import routing
from ledger.api.base import Base, When, to_list
from ledger.errors import InputError, MemsealError, sentences
from ledger.index.retry import retry
from ledger.index.triggers import Action
from ledger.memory import ids, listing, replies, unasked, validation, write
from ledger.memory.briefing import build_briefing
from ledger.memory.gate import ALL_PROJECTS, Reader
from ledger.memory.history import get_memory
from ledger.memory.paging import Window
from ledger.memory.recall import recall
from ledger.search.ranking import Search
from ledger.system.git import Workplace
from ledger.system.locks import waiting_at_most
from ledger.system.paths import PathLike
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.search.semantic import SemanticReply


_HOOK_VECTORS = 5000
"""How many of the newest vectors a hook has time to search."""


class Memories(Base):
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

        The type is `fact` by default. `project=""` means everywhere, the default for a person's preference.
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
        chosen = self._interpret(project)
        is_own_preference = validation.check_type(type) == "preference" and self._author.via == "person"
        if chosen is None and not is_own_preference:
            chosen = self.project
        draft = validation.build_draft(content, tags, type, category, chosen, self.client, when, private)
        draft = self._place(draft, project)
        embedder = self._space.find_embedder() if similar else None
        omitted = [name for name in labels if labels[name] is None]
        route = routing.choose_space(self._space, draft, supersedes, omitted)
        with self._write(route.space) if route.older else route.space.append() as writer:
            if older := ids.require(writer, route.older) if route.older else None:
                draft = write.inherit_labels(draft, older, omitted)
            reply, memory = write.remember(
                writer, self._author, route.draft or draft, older, keep_pin=keep_pin
            )
        route.describe(reply)
        if similar and not older:
            from ledger.memory.similar import add_similar

            def find_similar() -> None:
                with self._read(draft.get("project")) as view:
                    self._deliver(view, add_similar(view, memory, embedder, reply))

            # The memory is stored already, so nothing here may fail the call or make it run again.
            with suppress(MemsealError), waiting_at_most(0):
                retry(find_similar)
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
        """Search the memories, best match first. An empty query lists the newest. The project `"*"` means all.

        A `score` of 0.5 is a good match. With `passage_chars`, a longer text gives way to its passage that matches.
        """
        active_only, window = not include_archived, self._window(limit, cursor)
        asked, project = self._split_project(project)
        filters = validation.filters(tag, type, category, project, since, until, active_only=active_only)
        embedder = self._space.find_embedder()
        with self._read(asked) as view:
            search = Search(query, filters, self.project, embedder)
            reply = self._deliver(view, recall(view, search, window, min_score, passage_chars))
        if not reply["entries"] and not self._reader(asked).sees_all_projects and "note" not in reply:
            reply["note"] = 'Other projects were not searched. To search them too, pass project "*".'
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
        asked, project = self._split_project(project)
        filters = validation.filters(tag, type, category, project, since, until)
        window = self._window(50, cursor) if limit is None else Window(limit, cursor)
        with self._read(asked) as view:
            return self._deliver(view, listing.list_timeline(view, tag, filters, window, include_content))

    def get_memory(self, id: str, *, offset: int = 0) -> replies.MemoryReply:
        """Return one memory with its relations and history. `offset` continues a truncated text."""
        with self._read(ALL_PROJECTS, with_accesses=True) as view:
            return self._deliver(view, get_memory(view, id, offset, self._chars))

    def briefing(self, *, project: str | None = None, max_chars: int = 4000) -> replies.BriefingReply:
        """Return what to know before starting work: preferences, antipatterns, decisions and corrections."""
        chosen = (
            self.project if project is None else validation.check_label("project", self._interpret(project))
        )
        if chosen == ALL_PROJECTS:
            raise InputError("A briefing is for one project. Name it, or leave `project` out.")
        # A person is shown what an agent in that project would get.
        here = self._workplace if self._author.via == "agent" or project is None else Workplace(chosen)
        reader = Reader("hook", *here, asked=chosen or "")
        with self._space.read_all(by=reader) as view:
            return self._deliver(view, build_briefing(view, chosen, max_chars, self._chars))

    def hook_briefing(self, max_chars: int = 4000) -> unasked.Unasked:
        self._space.flush_accesses()  # where no server runs, nothing else appends the queued receipts
        with self._read() as view:
            return unasked.find_briefing(view, self.project, max_chars)

    def hook_relevant(self, text: str) -> unasked.Unasked:
        embedder = self._space.embedder if self._space.store.setting("semantic") else None
        if embedder:
            embedder.scanned = _HOOK_VECTORS
        with self._read() as view:
            return unasked.find_relevant(view, text, self.project, embedder)

    def hook_triggered(self, action: Action) -> unasked.Unasked:
        with self._read() as view:
            return unasked.find_triggered(view, action, self._workplace)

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
        asked, project = self._split_project(project)
        filters = validation.filters(tag, type, category, project, active_only=True)
        with self._read(asked, with_accesses=True) as view:
            return self._deliver(
                view, listing.list_memories(view, filters, sort, self._window(limit, cursor))
            )

    def forget(self, id: str) -> replies.ForgetReply:
        """Erase a memory permanently. Its text is out of the store's files when this returns.

        `related` names the memories that may still hold that text, or a secret from it. `forget_many` takes their ids.
        """
        from ledger.forgetting import forget

        return forget(self._space, self._reader(), id)

    def scan(self) -> replies.ScanReply:
        """List the memories that hold a suspected secret, archived and replaced ones too. Values are left out."""
        from ledger.memory.remains import scan

        with self._read() as view:
            return scan(view)

    def scan_clear(self, ids: Sequence[str]) -> replies.PinReply:
        """Say that what looks like a secret in these memories is none, so that agents see it. This is for a person."""
        parts = []
        for space, handles in routing.group_by_home(self._space, to_list(ids)).items():
            with space.write(existing=True) as writer:
                parts.append(write.clear(writer, handles))
        return replies.combine(parts)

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
