"""`Ledger`. Each method says what it does, checks its arguments, and delegates.

Rarely needed modules are imported where they are used, so that the command line and the hook start quickly.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self, Unpack

from ledger.api import reports, upkeep
from ledger.api.attributing import attributing
from ledger.api.for_agents import guarding_agents
from ledger.api.mending import mending_index
from ledger.errors import InputError, IntegrityError, MemsealError, sentences
from ledger.memory import (
    bulk,
    corrections,
    decay,
    following,
    ids,
    keyed,
    keyed_drafts,
    listing,
    projects,
    rating,
    replies,
    routing,
    saving,
    switching,
    unasked,
    unindexed_rules,
    validation,
)
from ledger.memory.author import Author, check_policy, to_session
from ledger.memory.briefing import build_briefing
from ledger.memory.caller import Caller
from ledger.memory.gate import ALL_PROJECTS, PERSON
from ledger.memory.history import get_memory
from ledger.memory.keyed_drafts import Expiry, NewItem
from ledger.memory.paging import Window
from ledger.memory.recall import recall
from ledger.memory.receipts import Use, find_receipts
from ledger.memory.replies import Answer, R
from ledger.memory.spaces import Spaces, require_existing, write_as
from ledger.proof.record import Json
from ledger.search.ranking import Search
from ledger.search.triggers import Action
from ledger.search.view import PERSONAL, View
from ledger.store.index.retry import retry
from ledger.store.index.snapshot import Writer
from ledger.store.snapshot import VerifiedRecord
from ledger.system.git import Workplace
from ledger.system.locks import waiting_at_most
from ledger.system.paths import PathLike, StorePaths, find_paths
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.api.users import UserDeleteReply, UserListReply
    from ledger.audit.recover import RecoverReply
    from ledger.audit.stamps.manage import TimestampReply, WitnessReply
    from ledger.memory.browse import BrowseReply, LabelsReply
    from ledger.memory.changes import ChangesReply
    from ledger.memory.review import MarkReply, ReviewReply
    from ledger.memory.sessions import SessionsReply
    from ledger.memory.sql.replies import ExecuteReply, QueryReply, SchemaReply
    from ledger.search.semantic import SemanticReply
    from ledger.store.tokens import TokenListReply, TokenReply
    from ledger.sync.replication.trust import TrustListReply, TrustReply
    from ledger.sync.run import SyncReply
    from ledger.sync.teams.describe import TeamListReply
    from ledger.sync.teams.inviting import CancelReply, InviteReply
    from ledger.sync.teams.joining import JoinReply
    from ledger.sync.teams.manage import TeamReply
    from ledger.sync.teams.run import KeysReply
    from ledger.transfer.importing import ImportReply

When = str | date | None
Moment = str | date | os.PathLike[str] | None
Params = Sequence[Any] | dict[str, Any] | None

_HOOK_VECTORS = 5000
"""How many of the newest vectors a hook has time to search."""


@mending_index
@attributing
@guarding_agents
class Ledger:
    """One user's memory. It is safe to share between threads, and any number of processes can open the same one.

    Methods named after MCP tools return those tools' replies. A negative `limit` means no limit, and `cursor`
    takes an earlier reply's `nextCursor`. `as_of` reads the past: it is a date, a time, a checkpoint's text, or the
    `Path` of a checkpoint or a bundle. Failures are `MemsealError`s.

    :param project: For new memories and for ranking. By default, the git repository of the current folder.
    :param client: A label for new memories.
    :param agent: The caller is an agent. Each read that shows a memory has a receipt, and what it recalls counts as
        accessed. It sees and changes only what an agent may. The configured user's store is created on first use.
    :param reply_chars: Page replies so that their JSON stays within this many bytes.
    :param session: Recorded on writes and receipts, so that one session's can be found. By default, a random id.
    :param secrets: What a write does with a suspected secret: `screen`, `warn`, `redact`, `refuse` or `keep`. By
        default, `MEMSEAL_SECRETS`, or else `screen`.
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
        caller = Caller(
            Author("person", to_session(session), client, check_policy(secrets)), reply_chars=reply_chars
        )
        spaces = upkeep.open_spaces(find_paths(data_dir, key_dir, user), read_only=read_only, agent=agent)
        self._attach(spaces, caller.as_agent(read_only=read_only) if agent else caller)
        self.project = project

    def _attach(self, spaces: Spaces, caller: Caller) -> None:
        self._spaces, self._caller = spaces, caller
        self.data_dir: Path = spaces.paths.data_dir
        self.key_dir: Path = spaces.paths.key_dir
        self.user: str = spaces.paths.user
        self.read_only = spaces.read_only

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop background work, save the access counts, and close the files."""
        self._spaces.close()

    def flush(self) -> None:
        """Save the access counts now. Otherwise that happens within a few seconds."""
        self._spaces.flush()

    def exists(self) -> bool:
        """Return whether there is a store here, or was one that is now lost."""
        return self._spaces.exists()

    @property
    def project(self) -> str | None:
        """The current project: as given, else `MEMSEAL_PROJECT`, else the current folder's git repository."""
        return self._caller.project

    @project.setter
    def project(self, project: str | None) -> None:
        self._caller.given_workplace = None if project is None else Workplace(project or None)

    @property
    def client(self) -> str | None:
        """The label of new memories."""
        return self._caller.author.client

    @client.setter
    def client(self, client: str | None) -> None:
        self._caller.author = self._caller.author._replace(client=client)

    def in_space(self, name: str) -> Ledger:
        """Return a `Ledger` for one team's store alone, to audit, export or repair it. Closing this one closes it."""
        spaces = self._spaces
        if name.strip().lower() != PERSONAL:
            spaces = spaces.alone(routing.find_joined_team(spaces, name)[1])
        return ledger_for(spaces, replace(self._caller))

    def with_session(self, session: str) -> Ledger:
        """Return a `Ledger` whose writes and receipts name another session. It shares this one's open files."""
        author = self._caller.author._replace(session=to_session(validation.check_text("session", session)))
        return ledger_for(
            self._spaces, replace(self._caller, author=author, given_workplace=self._caller.workplace)
        )

    def for_agent(self) -> Ledger:
        """Return a `Ledger` with an agent's receipts, limits and `via`. It shares this one's open files."""
        return ledger_for(self._spaces, self._caller.as_agent(read_only=self.read_only))

    def without_receipts(self) -> Ledger:
        """Return a `Ledger` for the reads that no model is shown. It shares this one's open files."""
        return ledger_for(self._spaces, replace(self._caller, issues_receipts=False))

    def start_background(self, *, auto_decay: bool = False) -> None:
        """Until `close`, sync, stamp and embed in the background if they are set up, and decay daily if asked."""
        upkeep.start_background(self._spaces, auto_decay=auto_decay)

    def _read(
        self, asked: str | None = None, *, with_accesses: bool = False, as_of: Moment = None
    ) -> AbstractContextManager[View]:
        return self._spaces.read(by=self._caller.reader(asked), with_accesses=with_accesses, as_of=as_of)

    def _change(self, id: str) -> AbstractContextManager[Writer]:
        """Open a write on the store that holds a memory."""
        return write_as(self._caller.reader(), require_existing(routing.find_home(self._spaces, id)))

    def _deliver(self, view: View, answer: Answer[R], *, briefed: bool = False) -> R:
        """Note what an answer shows, count what it used, and return its reply."""
        if receipt := self._caller.receipt:
            receipt.show(map(ids.ref_to, answer.shown))
        if view.as_of:  # a look back is no use
            return replies.with_moment(view, answer.reply, for_agent=self._caller.is_agent)
        self._spaces.count_uses((Use.of(view, memory) for memory in answer.used), receipt, briefed=briefed)
        return answer.reply

    # Remember, recall and forget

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
        **members: Any,
    ) -> replies.RememberReply:
        """Store a memory. It is signed and on disk when this returns.

        The type is `fact` by default. `project=""` means everywhere, the default for a person's preference.
        With `supersedes`, a type, category or project that is left out is the older memory's. If the text is the
        same, so are its fitness and counts. A pin carries over only with `keep_pin`, which is for a person to ask.
        With `similar`, the reply names up to three memories that this one may repeat or make outdated.
        `when` has glob patterns for the commands or paths before which a hook shows it. `private` keeps it from teams.
        `cues` are up to five short questions, symptoms or tasks for which it will be needed. Search reads them.
        After `expires` it is out of recall. That is a date, a time, a `timedelta`, or a span such as `"7d"`.
        """
        labels = {"tags": tags, "type": type, "category": category, "project": project}
        labels |= validation.check_given(members)
        embedder = self._spaces.find_embedder() if similar else None
        new = saving.plan(self._spaces, self._caller, content, labels, supersedes)
        reply, memory = saving.remember(self._spaces, self._caller, new, keep_pin=keep_pin)
        if similar and not reply.keys() & {"supersedes", "existing"}:
            from ledger.memory.similar import add_similar

            def find_similar() -> None:
                with self._read(memory.data.get("project")) as view:
                    self._deliver(view, add_similar(view, memory, embedder, reply))

            # The memory is stored already, so nothing here may fail the call or make it run again.
            with suppress(MemsealError), waiting_at_most(0):
                retry(find_similar)
        return reports.warn_if_unsent(self._spaces, reply)

    def remember_many(self, items: Iterable[str | Mapping[str, Any]]) -> list[replies.RememberReply]:
        """Store many memories in one commit, or one for each space. If an item is refused, none is stored.

        Each is a text, or a dict of `remember`'s arguments other than `similar` and `keep_pin`.
        """
        from ledger.memory.saving_many import remember_many

        stored = remember_many(self._spaces, self._caller, items)
        return [reports.warn_if_unsent(self._spaces, reply) for reply in stored]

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
        as_of: Moment = None,
        prefix: str | None = None,
    ) -> replies.RecallReply:
        """Search the memories, best match first. An empty query lists the newest. The project `"*"` means all.

        A `score` of 0.5 is a good match. With `passage_chars`, a longer text gives way to its passage that matches.
        With `prefix`, it searches the keyed values under that prefix, and nothing else.
        """
        active_only, window = not include_archived, self._caller.window(limit, cursor)
        asked, project = self._caller.split_project(project)
        filters = validation.filters(tag, type, category, project, since, until, active_only=active_only)
        if prefix is not None:
            filters, asked = filters._replace(prefix=keyed_drafts.check_prefix(prefix)), ALL_PROJECTS
        embedder = self._spaces.find_embedder()
        reading = self._read(asked, as_of=as_of) if prefix is None else keyed.read(self._spaces, as_of)
        with reading as view:
            search = Search(query, filters, self.project if prefix is None else None, embedder)
            reply = self._deliver(view, recall(view, search, window, min_score, passage_chars))
        if not reply["entries"] and not self._caller.reader(asked).sees_all_projects and "note" not in reply:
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
        as_of: Moment = None,
    ) -> replies.TimelineReply:
        """List memories, newest first. The default is fifty; a given `limit` overrides `reply_chars`."""
        asked, project = self._caller.split_project(project)
        filters = validation.filters(tag, type, category, project, since, until)
        window = self._caller.window(50, cursor) if limit is None else Window(limit, cursor)
        with self._read(asked, as_of=as_of) as view:
            return self._deliver(view, listing.list_timeline(view, tag, filters, window, include_content))

    def get_memory(self, id: str, *, offset: int = 0, as_of: Moment = None) -> replies.MemoryReply:
        """Return one memory with its relations and history. `offset` continues a truncated text."""
        with self._read(ALL_PROJECTS, with_accesses=True, as_of=as_of) as view:
            return self._deliver(view, get_memory(view, id, offset, self._caller.reply_chars))

    def briefing(
        self, *, project: str | None = None, max_chars: int = 4000, as_of: Moment = None
    ) -> replies.BriefingReply:
        """Return what to know before starting work: preferences, antipatterns, decisions and corrections."""
        chosen, reader = self._caller.choose_briefing(project)
        with self._spaces.read(by=reader, as_of=as_of) as view:
            answer = build_briefing(view, chosen, max_chars, self._caller.reply_chars)
            return self._deliver(view, answer, briefed=True)

    # The next three are for `memseal-hook`, which chooses among their notes. They are not part of the library.

    def hook_briefing(self, max_chars: int = 4000) -> unasked.Unasked:
        self._spaces.flush_accesses()  # where no server runs, nothing else appends the queued receipts
        self._spaces.note_checkout(self.project)
        with self._read() as view:
            return unasked.find_briefing(view, self.project, max_chars, self._caller.author.session)

    def hook_relevant(self, text: str) -> unasked.Unasked:
        embedder = (
            self._spaces.personal.embedder if self._spaces.personal.log.settings.get("semantic") else None
        )
        if embedder and not self._spaces.stop_jobs:  # a server has time for all, and shares the embedder
            embedder.scanned = _HOOK_VECTORS
        with self._read() as view:
            return unasked.find_relevant(view, text, self.project, embedder, self._caller.author.session)

    def hook_capture(self, prompt: str, answer: str, transcript: str, turn: str, follows_off: bool) -> bool:
        from ledger.transfer.transcripts.capture import capture

        return capture(self._spaces, self._caller, prompt, answer, transcript, turn, follows_off)

    def hook_triggered(self, action: Action) -> unasked.Unasked:
        with unindexed_rules.read_rules(self._spaces, self._caller.reader(), action) as view:
            return unasked.find_triggered(view, action, self._caller.workplace)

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
        asked, project = self._caller.split_project(project)
        filters = validation.filters(tag, type, category, project, active_only=True)
        with self._read(asked, with_accesses=True) as view:
            return self._deliver(
                view, listing.list_memories(view, filters, sort, self._caller.window(limit, cursor))
            )

    def forget(self, id: str) -> replies.ForgetReply:
        """Erase a memory permanently. Its text is out of the store's files when this returns.

        `related` names the memories that may still hold that text, or a secret from it. `forget_many` takes their ids.
        """
        from ledger.memory.forgetting import forget

        return forget(self._spaces, self._caller.reader(), id)

    def scan(self) -> replies.ScanReply:
        """List the memories that hold a suspected secret, archived and replaced ones too. Values are left out."""
        from ledger.memory.remains import scan

        with self._read() as view:
            return scan(view)

    def scan_clear(self, ids: Sequence[str]) -> replies.PinReply:
        """Say that what looks like a secret in these memories is none, so that agents see it. This is for a person."""
        return routing.mark_in_homes(self._spaces, _to_list(ids), rating.clear)

    def enable_semantic(
        self, model: PathLike | None = None, *, progress: Progress = no_progress
    ) -> SemanticReply:
        """Turn on semantic search, with a model's name or folder. It needs the extra `semantic`."""
        from ledger.search.semantic import enable

        reply = enable(self._spaces.personal.index, None if model is None else os.fspath(model), progress)
        self._spaces.embed_new(progress)
        return reply

    def disable_semantic(self) -> SemanticReply:
        """Turn off semantic search, and delete the vectors."""
        from ledger.search.semantic import disable

        reply = disable(self._spaces.existing.index)
        self._spaces.embed_new(no_progress)
        return reply

    # Keyed values

    def put(self, key: str, value: Any, text: str | None = None, *, expires: Expiry = None) -> keyed.PutReply:
        """Sign a JSON value under an exact key, in place of the live version. It is on disk when this returns.

        `text` is what a search reads: by default, the value's strings. After `expires`, the key has no value.
        """
        return self._write_keyed([keyed_drafts.build_value(key, value, text, expires)])[0]

    def delete(self, key: str) -> keyed.PutReply:
        """Take a key's value away. Its versions stay in the log; `forget_many(prefix=…)` erases them."""
        return self._write_keyed([keyed_drafts.build_deletion(key)])[0]

    def put_many(
        self, items: Iterable[NewItem], *, delete: Iterable[str] = (), expect: Mapping[str, str | None] = {}
    ) -> list[keyed.PutReply]:
        """Put and delete in one commit. Each item is a dict of `put`'s arguments.

        Nothing changes unless each key in `expect` still has the version with that `id`, or for None, no value.
        """
        return self._write_keyed(keyed_drafts.build_all(items, delete), keyed_drafts.check_expected(expect))

    def _write_keyed(self, drafts: list[Json], expect: Mapping[str, str | None] = {}) -> list[keyed.PutReply]:
        return keyed.write(self._spaces.personal, self._caller.author, drafts, expect)

    def get(self, key: str, default: Any = None, *, as_of: Moment = None) -> Any:
        """Return exactly the value that was put, verified, or `default` if the key has none."""
        item = self._get_item(key, as_of)
        return item["value"] if item else default

    def get_item(self, key: str, *, as_of: Moment = None) -> keyed.Item | None:
        """Return a key's `value` with its version's `id`, `text`, `createdAt` and `expires`, or None."""
        return self._get_item(key, as_of)

    def _get_item(self, key: str, as_of: Moment) -> keyed.Item | None:
        version = keyed.find(self._spaces, keyed_drafts.check_key(key), as_of)
        return self._show_items([(version, keyed.to_item(version))])[0] if version else None

    def keys(self, prefix: str = "", *, as_of: Moment = None) -> list[str]:
        """List the keys that have a value, sorted. A prefix is whole `/` segments, so `a/1` does not have `a/10`."""
        with keyed.read(self._spaces, as_of) as view:
            return keyed.list_keys(view.personal, prefix)

    def items(
        self,
        prefix: str = "",
        *,
        query: str = "",
        where: Callable[[keyed.Item], bool] | None = None,
        offset: int = 0,
        limit: int = -1,
        as_of: Moment = None,
    ) -> list[keyed.Item]:
        """List the values under a prefix for which `where` is true, as `get_item` gives them, newest first.

        Those that match `query` come before the rest, each with its `score`.
        """
        embedder = self._spaces.find_embedder() if query else None
        search = keyed.build_search(prefix, query, embedder)
        with keyed.read(self._spaces, as_of) as view:
            return self._show_items(keyed.select(view.personal, search, where, offset, limit))

    def _show_items(self, found: list[tuple[VerifiedRecord, keyed.Item]]) -> list[keyed.Item]:
        if receipt := self._caller.receipt:
            receipt.show(ids.ref_to(version) for version, _ in found)
        return [item for _, item in found]

    # Fitness, relations and corrections

    def reinforce(self, id: str) -> replies.RatingReply:
        """Raise a memory's fitness by 0.1. An archived or superseded memory returns to recall."""
        with self._change(id) as writer:
            return rating.reinforce(writer, ids.require(writer, id))

    def deprecate(self, id: str) -> replies.RatingReply:
        """Say that a memory is wrong. Its fitness halves, and below 0.2 it is archived.

        It is `disputed` until it is reinforced or restored. Meanwhile it does not come unasked, unless a person
        wrote it and only agents dispute it.
        """
        with self._change(id) as writer:
            return rating.deprecate(writer, ids.require(writer, id), by_agent=self._caller.is_agent)

    def relate(self, from_id: str, to_id: str, relation: str) -> replies.RelateReply:
        """Link two memories. The relation `supersedes` takes `to_id` out of recall."""
        return routing.relate(self._spaces, self._caller.reader(), from_id, to_id, relation)

    def decay_fitness(self, *, dry_run: bool = False) -> replies.DecayReply:
        """Multiply each memory's fitness by 0.95 for every whole week in which it was not used."""
        return decay.decay(self._spaces.personal, dry_run=dry_run, spare_rules=self._caller.is_agent)

    def undo_decay(self) -> replies.UndoDecayReply:
        """Undo the latest decay, or all that ran with a clock ahead. What they archived is active again."""
        return decay.undo(self._spaces.existing)

    def archive_low_fitness(self, *, threshold: float = 0.2, dry_run: bool = False) -> replies.ArchiveReply:
        """Archive the memories whose fitness is below the threshold."""
        below = validation.to_millionths("threshold", threshold)
        return decay.archive(self._spaces.personal, below, dry_run=dry_run, spare_rules=self._caller.is_agent)

    def get_promotions(self, *, limit: int = -1, cursor: str | None = None) -> replies.ListReply:
        """List the memories that are used enough to belong in a project's docs."""
        with self._read(with_accesses=True) as view:
            return self._deliver(view, listing.list_promotions(view, self._caller.window(limit, cursor)))

    def get_at_risk(
        self, *, threshold: float = 0.4, limit: int = -1, cursor: str | None = None
    ) -> replies.ListReply:
        """List active memories whose fitness is below the threshold, lowest first."""
        below = validation.to_millionths("threshold", threshold)
        with self._read(with_accesses=True) as view:
            return self._deliver(view, listing.list_at_risk(view, below, self._caller.window(limit, cursor)))

    def log_correction(
        self,
        mistake: str,
        correction: str,
        *,
        lesson: str | None = None,
        category: str | None = None,
        memory_id: str | None = None,
        project: str | None = None,
        tags: Iterable[str] | None = None,
        **members: Any,
    ) -> replies.RememberReply:
        """Store a mistake and its correction. Deprecate and supersede `memory_id`, and inherit its project."""
        labels = {"tags": tags, "category": category, "project": project} | validation.check_given(members)
        parts = mistake, correction, lesson
        return reports.warn_if_unsent(
            self._spaces, saving.log_correction(self._spaces, self._caller, parts, labels, memory_id)
        )

    def create_antipattern(
        self,
        *,
        correction_id: str | None = None,
        content: str | None = None,
        project: str | None = None,
        **members: Any,
    ) -> replies.RememberReply:
        """Store something never to do again, from a correction or from `content`."""
        if correction_id:
            labels = {"project": project} | validation.check_given(members)
            return reports.warn_if_unsent(
                self._spaces,
                saving.derive_antipattern(self._spaces, self._caller, correction_id, content, labels),
            )
        if content is None:
            raise InputError("An antipattern needs `correctionId` or `content`. Pass one of them.")
        return self.remember(content, type="antipattern", project=project, **members)

    def check_antipatterns(
        self, task: str, *, limit: int = 5, cursor: str | None = None
    ) -> replies.ListReply:
        """List the antipatterns that apply to a task, if any."""
        search = Search(task, validation.filters(), self.project, self._spaces.find_embedder())
        with self._read() as view:
            return self._deliver(
                view, corrections.check_antipatterns(view, search, self._caller.window(limit, cursor))
            )

    def get_corrections(
        self, *, limit: int = 20, category: str | None = None, cursor: str | None = None
    ) -> replies.ListReply:
        """List corrections, newest first."""
        with self._read() as view:
            return self._deliver(
                view, corrections.get_corrections(view, category, self._caller.window(limit, cursor))
            )

    def get_correction_stats(self) -> replies.CorrectionStatsReply:
        """Count corrections by category and week, and list the mistakes that repeat."""
        with self._read() as view:
            return self._deliver(view, corrections.correction_stats(view))

    # Look after many memories

    def pin(self, ids: Sequence[str]) -> replies.PinReply:
        """Put memories first in the briefing, and exempt them from decay. This is for a person, not an agent."""
        return routing.mark_in_homes(self._spaces, _to_list(ids), partial(rating.set_pinned, pinned=True))

    def unpin(self, ids: Sequence[str]) -> replies.PinReply:
        """Remove the pins of memories."""
        return routing.mark_in_homes(self._spaces, _to_list(ids), partial(rating.set_pinned, pinned=False))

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
        prefix: str | None = None,
        **filters: Unpack[bulk.Selection],
    ) -> replies.BulkReply:
        """Erase memories permanently, chosen as for `archive`. Filters match archived and superseded ones too.

        With `prefix`, it erases every version of the keyed values under that prefix, and nothing else.
        """
        return self._act("forget", ids, filters, dry_run, expect, prefix)

    def _act(
        self,
        action: bulk.Action,
        ids: Sequence[str],
        selection: bulk.Selection,
        dry_run: bool,
        expect: int | None,
        prefix: str | None = None,
    ) -> replies.BulkReply:
        handles, selection["project"] = _to_list(ids), self._caller.interpret(selection.get("project"))
        filters = bulk.check_selection(handles, selection, prefix)
        return bulk.act(self._spaces, self._caller.reader(), action, handles, filters, dry_run, expect)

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
        from ledger.memory.sharing import share

        handles, filters["project"] = _to_list(ids), self._caller.interpret(filters.get("project"))
        chosen = bulk.check_selection(handles, filters)
        return share(self._spaces, self._caller.author, team, handles, chosen, dry_run, expect)

    def browse(
        self,
        query: str = "",
        *,
        ids: Sequence[str] | None = None,
        state: str = "all",
        kind: str | None = None,
        prefix: str = "",
        tag: str | None = None,
        type: str | None = None,
        category: str | None = None,
        project: str | None = None,
        session: str | None = None,
        since: When = None,
        until: When = None,
        limit: int = 50,
        cursor: str | None = None,
        as_of: Moment = None,
    ) -> BrowseReply:
        """List and count what matches, duplicates included, or else those of `ids` that still exist.

        `state` is `all`, `active`, `pinned`, `disputed`, `expired`, `archived` or `replaced`. `kind` is `saved`,
        `turns` for past turns, or `keyed` for the values under `prefix`. A label may differ in `#`, case and spaces.
        """
        from ledger.memory.browse import browse, look_up, narrow_to_kind

        filters = validation.filters(
            tag, type, category, self._caller.interpret(project), since, until, session=session
        )
        filters = narrow_to_kind(filters, kind, prefix)
        search = Search(query, filters, self.project, self._spaces.find_embedder() if query else None)
        with self._read(as_of=as_of) as view:
            if ids is not None:
                return self._deliver(view, look_up(view, _to_list(ids)))
            return self._deliver(view, browse(view, search, state, self._caller.window(limit, cursor)))

    def labels(self) -> LabelsReply:
        """List the commonest tags, projects and categories."""
        from ledger.memory.browse import list_labels

        with self._read() as view:
            return list_labels(view)

    def edit(self, id: str, **changes: Any) -> replies.RememberReply:
        """Replace a memory's latest version with one that has these changes, and keeps the rest and the pin.

        They are `remember`'s `content`, `tags`, `type`, `category`, `project`, `when` and `private`, or a
        correction's `mistake`, `correction` and `lesson`.
        """
        from ledger.memory.editing import edit

        return reports.warn_if_unsent(self._spaces, edit(self._spaces, self._caller, id, changes))

    def retag(
        self, ids: Sequence[str], *, add: Iterable[str] = (), remove: Iterable[str] = ()
    ) -> replies.BulkReply:
        """Add and remove tags. Each memory gets a new version, with the same fitness, status and pin."""
        from ledger.memory.editing import retag

        added, removed = validation.check_tags(add), validation.check_tags(remove)
        return retag(self._spaces, self._caller, _to_list(ids), added, removed)

    def review(
        self, queue: str, *, done: bool = False, limit: int = 50, cursor: str | None = None
    ) -> ReviewReply:
        """List what waits or is `done`: in `look-alikes`, `gone`, `secrets`, `at-risk`, `promotions`, `corrections`."""
        from ledger.memory import review

        marks = review.read_marks(self._spaces.personal)
        embedder = self._spaces.find_embedder()
        with self._read(with_accesses=True) as view:
            return self._deliver(
                view,
                review.list_queue(view, marks, queue, done, self._caller.window(limit, cursor), embedder),
            )

    def mark_reviewed(self, queue: str, ids: Sequence[str], *, undo: bool = False) -> MarkReply:
        """Take memories out of a review queue on this machine, and change none. Look-alikes come in pairs."""
        from ledger.memory import review

        with self._read() as view:
            marks = review.build_marks(view, queue, _to_list(ids))
        return review.save_marks(self._spaces.existing, queue, marks, undo)

    def sessions(
        self, *, session: str | None = None, limit: int = 50, cursor: str | None = None
    ) -> SessionsReply:
        """List the sessions, latest first, each with how many memories it wrote and how many receipts it has."""
        from ledger.memory.sessions import list_sessions

        with self._read(with_accesses=True) as view:
            return list_sessions(view, session, self._caller.window(limit, cursor))

    def project_list(self) -> replies.ProjectListReply:
        """List the projects that have memories or are off, each with all its names."""
        with self._read() as view:
            return projects.list_projects(view.personal, self.project, view.teams)

    def project_off(self, name: str | None = None) -> replies.SwitchReply:
        """Turn memory off for hooks and tools in a project or a folder, by default the current one."""
        return switching.turn_off(self._spaces, self._caller, name)

    def project_on(self, name: str | None = None) -> replies.SwitchReply:
        """Undo `project_off`."""
        return switching.turn_on(self._spaces, self._caller, name)

    def is_off(self) -> bool:
        """Return whether memory is off for hooks and tools in the current project or folder."""
        return switching.is_off(self._spaces, self._caller.workplace)

    def require_on(self, project: str | None = None) -> None:
        """Raise the error `project_off` if memory is off here or in that project, as a server does at each call."""
        switching.require_on(self._spaces, self._caller.workplace, project)

    def project_merge(self, old: str, new: str, *, undo: bool = False) -> replies.MergeReply:
        """Make two projects one, with a signed event, or undo that. No memory is rewritten."""
        change = projects.unmerge if undo else projects.merge
        with write_as(PERSON, self._spaces.existing) as writer:
            return change(writer, old, self._caller.interpret(new) or new)

    # SQL

    def query(
        self, sql: str, params: Params = None, *, cursor: str | None = None, max_chars: int | None = None
    ) -> QueryReply:
        """Run one read-only statement on the views and your own tables. `max_chars` overrides `reply_chars`."""
        self._spaces.flush_accesses()
        reply, read = self._spaces.workspace.query(
            sql,
            params,
            self._caller.reader(),
            cursor=cursor,
            reply_chars=max_chars or self._caller.reply_chars,
        )
        if self._caller.receipt and reply["rows"]:
            from ledger.memory.shown import find_in_rows

            with suppress(IntegrityError), self._read() as view:  # an unreadable store has shown nothing
                self._deliver(view, Answer(reply, find_in_rows(view, reply["rows"], read)))
        return reply

    def list_tables(self) -> SchemaReply:
        """List the SQL views and your own tables, with their columns."""
        return self._spaces.workspace.schema()

    def execute(self, sql: str, params: Params = None) -> ExecuteReply:
        """Run SQL that changes your own tables, as one transaction. It cannot change memories."""
        return self._spaces.workspace.execute(sql, params, self._caller.reader())

    # Verify, stamp and recover

    def verify(self, id: str) -> replies.VerifyReply:
        """Verify one memory's hashes, its inclusion in the log, and the log's signature."""
        from ledger.audit import verify

        with self._read(ALL_PROJECTS) as view:
            return verify.verify(view, id)

    def chain(self, *, limit: int | None = None, cursor: str | None = None) -> replies.ChainReply:
        """Verify every record, and list the first links of the hash chain: a hundred by default."""
        from ledger.audit import verify

        window = self._caller.window(100, cursor) if limit is None else Window(limit, cursor)
        return verify.chain(self._spaces.personal, self._caller.reader(ALL_PROJECTS), window)

    def audit(
        self, *, extends: PathLike | None = None, progress: Progress = no_progress
    ) -> replies.AuditReply:
        """Verify every record, tree node and stamp. `extends` is a file with an earlier checkpoint or bundle."""
        return reports.audit(self._spaces, Path(extends) if extends else None, progress)

    def repair(self, *, progress: Progress = no_progress) -> replies.RepairReply:
        """Rebuild everything that is derived from the records, then audit."""
        return reports.repair(self._spaces, progress)

    def status(self) -> replies.StatusReply:
        """Describe the store. This checks its checkpoints and anchors, but reads no record."""
        return reports.read_status(self._spaces)

    def health_check(self) -> replies.HealthReply:
        """Verify every record, count memories by state, and suggest what to do next."""
        return reports.check_health(self._spaces)

    def key(self) -> str:
        """Return the public key that verifies this store's log."""
        return reports.read_key(self._spaces.personal)

    def checkpoint(self) -> str:
        """Return the signed checkpoint of this store's log."""
        return reports.publish_checkpoint(self._spaces.personal)

    def prove(self, id: str) -> str:
        """Return a C2SP `tlog-proof` of a memory, or of any record by `#INDEX@LOG`. Its `extra` line is the record."""
        return reports.prove(self._spaces, self._caller.reader(ALL_PROJECTS), id)

    def log(
        self,
        *,
        since: When = None,
        until: When = None,
        session: str | None = None,
        id: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> ChangesReply:
        """List what changed, newest first, and who changed it: in one `session`, or to the memory `id`.

        The default is fifty, or all with `since`, `session` or `id`. An import, or an action on many, is one change.
        """
        from ledger.memory.changes import list_changes

        filters = validation.filters(since=since, until=until, session=session)
        if limit is None:
            limit = -1 if since or session or id else 50
        with self._read(ALL_PROJECTS if id else None) as view:
            return self._deliver(view, list_changes(view, filters, id, self._caller.window(limit, cursor)))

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
        with self._spaces.read(with_accesses=True) as view:
            return find_receipts(view, filters, id, self._caller.window(limit, cursor))

    def timestamp(
        self, url: str | None = None, *, cert: PathLike | Sequence[PathLike] = (), off: bool = False
    ) -> TimestampReply:
        """Ask each service for a stamp now. `url` and `cert` first name an RFC 3161 authority, and `off` drops it."""
        from ledger.audit.stamps.manage import timestamp

        self.flush()
        files = [cert] if isinstance(cert, str | os.PathLike) else cert
        return timestamp(self._spaces.stores(), url, list(map(Path, files)), off)

    def witness_add(self, url: str, key: str) -> WitnessReply:
        """Name a C2SP witness. Its operator must be given the reply's `logKeys`."""
        from ledger.audit.stamps.manage import add_witness

        return add_witness(self._spaces.stores(), url, key)

    def witness_list(self) -> WitnessReply:
        """List the witnesses, and what each last answered."""
        from ledger.audit.stamps.manage import list_witnesses

        return list_witnesses(self._spaces.stores())

    def witness_remove(self, key_or_name: str) -> WitnessReply:
        """Stop asking a witness, and stop counting its stamps here."""
        from ledger.audit.stamps.manage import remove_witness

        return remove_witness(self._spaces.stores(), key_or_name)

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
        from ledger.sync.teams.recovering import recover_space

        return recover_space(
            self._spaces, team, progress, accept_keys=accept_keys, salvage=salvage, dry_run=dry_run
        )

    # Export and import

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
        extends: str | Path | Sequence[str | Path] | None = None,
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
        """Write a signed bundle or an unsigned file. `extends` is a checkpoint as text, a file as a `Path`, or several.

        With `receipts`, it has those of `session`, `since` and `until`, and the memories that they name.
        `stamp` first asks the timestamp authority and the witnesses, if any are set.
        `dry_run` needs no `out`, and returns only the counts of memories and receipts, the warnings and `nearMisses`.
        """
        from ledger.api import files
        from ledger.transfer.export.run import ExportRequest

        filters = validation.filters(
            tag, None, None, self._caller.interpret(project), since, until, session=session
        )
        request = ExportRequest(
            format,
            ids or (),
            filters,
            everyone,
            extends,
            new_only,
            compact,
            limit,
            receipts,
            reader=self._caller.reader(),
        )
        return files.export(self._spaces, request, out, stamp=stamp, dry_run=dry_run, progress=progress)

    def outdated_notes(self) -> dict[str, int]:
        """Return each imported file at hand that has lost lines since, with the number of memories that have them."""
        with self._read() as view:
            return following.count_outdated(view)

    def find_history(self) -> list[replies.History]:
        """Return where the agent clients on this machine keep past sessions, each path ready for `import_file`."""
        from ledger.transfer.transcripts.installed import find_history

        return find_history()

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
        in_own_folder: bool = False,
        progress: Progress = no_progress,
    ) -> ImportReply:
        """Import a bundle, a plain sync location, another tool's file, or notes, transcripts or a folder of either.

        It is all or nothing, and safe to repeat.
        `update` supersedes or archives what an earlier import took from this path, and is no longer there.
        Notes belong to the repository that they lie in or are kept for, unless `project` names another, or is "".
        Outside git they apply everywhere, but with `in_own_folder` an instruction file is for its folder.
        """
        from ledger.api import files
        from ledger.transfer.importing import check_labels

        if trust:
            self._caller.require_person("trust a key")
        labels = check_labels(tags, type, project)._replace(in_own_folder=in_own_folder)
        return files.import_path(
            self._spaces,
            self._caller.author,
            os.fspath(path),
            labels,
            trust=trust,
            dry_run=dry_run,
            update=update,
            progress=progress,
        )

    # Users and tokens. These concern the two directories, and open no store.

    def _administer(self, *, changes: bool) -> StorePaths:
        self._caller.require_person("manage users and tokens")
        if changes:
            self._spaces.log.require_writable()
        return self._personal.paths

    def user_list(self) -> UserListReply:
        """List the users that have a store or a token."""
        from ledger.api.users import list_users

        return list_users(self._administer(changes=False))

    def user_delete(self, name: str, *, dry_run: bool = False) -> UserDeleteReply:
        """Delete a user's stores, keys and tokens for good. `notReached` says where copies may remain.

        Any `Ledger` that has that user's store open, this one too, must be opened again.
        """
        from ledger.api.users import delete_user

        paths = self._administer(changes=True)
        if name == self.user and not dry_run:
            self.close()
        return delete_user(paths._replace(user=name), dry_run=dry_run)

    def token_add(self, name: str = "", *, user: str | None = None) -> TokenReply:
        """Create a bearer token for the HTTP server, by default for this user. Its secret, `token`, is given once."""
        from ledger.store import tokens

        paths = self._administer(changes=True)
        token, secret = tokens.add(paths.key_dir, self.user if user is None else user, name)
        return {**token.describe(), "token": secret}

    def token_list(self, *, user: str | None = None) -> TokenListReply:
        """List every user's tokens, or one user's."""
        from ledger.store.tokens import list_tokens

        found = list_tokens(self._administer(changes=False).key_dir)
        return {"tokens": [each.describe() for each in found if user in (None, each.user)]}

    def token_remove(self, id_or_name: str) -> TokenReply:
        """Revoke a token, from the next request on."""
        from ledger.store import tokens

        token = tokens.remove(self._administer(changes=True).key_dir, id_or_name)
        return {**token.describe(), "status": "removed"}

    # Trust, sync and teams

    @property
    def _personal(self) -> Spaces:
        from ledger.sync.teams.spaces import require_personal

        return require_personal(self._spaces)

    def trust_add(
        self, key: str, *, name: str | None = None, own: bool = False, machine: str | None = None
    ) -> TrustReply:
        """Trust a signer's key. `own` marks one of your machines, and keys with one `name` are one person."""
        from ledger.sync.replication import trust

        return trust.add(self._spaces.personal, key, name=name, own=own, machine=machine)

    def trust_list(self) -> TrustListReply:
        """List the known signers."""
        from ledger.sync.replication import trust

        return trust.list_signers(self._spaces.personal)

    def trust_remove(self, key_or_name: str, *, drop: bool = False, keep: Sequence[str] = ()) -> TrustReply:
        """Retire a key, so that nothing more is imported from it. `drop` also hides what it wrote.

        For one of your machines, this holds on all of them, and changes the encryption key. `drop` is for a
        stolen one: it reads nothing first, and also removes the machines that the key admitted, except this
        one and those in `keep`.
        """
        from ledger.sync.teams.removing import remove_signer

        return remove_signer(self._spaces.existing, key_or_name, drop=drop, keep=_to_list(keep))

    def sync(
        self,
        location: PathLike | None = None,
        *,
        encrypt: bool = False,
        team: str | None = None,
        machine: str | None = None,
        accept_roster: str | None = None,
        admit: str | None = None,
        refuse: str | None = None,
        progress: Progress = no_progress,
    ) -> SyncReply:
        """Sync the whole store through a folder or `s3://bucket/prefix`. The location is remembered.

        `encrypt=True` starts syncing at a location. Without it, a location moves the space there. With no
        location, sync each team's space too, or with `team`, that one alone. `machine` names this machine.
        `accept_roster` settles a fork. `admit` and `refuse` take the fingerprint of a machine in `waiting`.
        Pass `admit` only when a person has compared it with the one that their new machine shows.
        """
        from ledger.sync.teams import inviting, run

        if admit is not None or accept_roster is not None:
            self._caller.require_person("admit a machine, or accept a roster")
        self.flush()
        where = None if location is None else os.fspath(location)
        if admit is not None or refuse is not None:
            inviting.decide(self._personal, where, team=team, admit=admit, refuse=refuse)
        return run.sync(
            self._personal, where, progress, team=team, encrypt=encrypt, accept=accept_roster, machine=machine
        )

    def sync_off(self, *, team: str | None = None) -> None:
        """Stop syncing this store, or a team's. The remote keeps its files."""
        from ledger.sync.run import sync_off
        from ledger.sync.teams.spaces import choose_store

        with choose_store(self._personal, team) as store:
            sync_off(store if team else self._spaces.existing)

    def sync_keys(self, *, team: str | None = None) -> KeysReply:
        """Return the secret keys that open an encrypted location's files, and the keys that verify them."""
        from ledger.sync.teams.run import show_keys

        return show_keys(self._personal, team)

    def invite(self, *, team: str | None = None, name: str | None = None) -> InviteReply:
        """Make a code that admits one machine: another of yours, or with `team`, one of the person `name`."""
        from ledger.sync.teams.inviting import invite

        return invite(self._personal, team, name)

    def invite_cancel(self, *, team: str | None = None, name: str | None = None) -> CancelReply:
        """Close the unused codes, or those for one person."""
        from ledger.sync.teams.inviting import cancel_invitations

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
        """Ask to join with a code. It is safe to repeat.

        A sync by the inviter and then one here finish it. With `own`, the inviter's must be
        `sync(admit=fingerprint)`, with the fingerprint in this reply.
        """
        from ledger.sync.teams.joining import join

        where = None if location is None else os.fspath(location)
        return join(self._personal, code, progress, own=own, location=where, machine=machine, dry_run=dry_run)

    def team_create(
        self, name: str, location: PathLike, *, projects: Sequence[str] = (), person: str | None = None
    ) -> TeamReply:
        """Start a team with this machine as its admin. `person` is your name there, by default your login."""
        from ledger.sync.teams.manage import create

        chosen = [self._caller.interpret(project) or project for project in _to_list(projects)]
        return create(self._personal, name, os.fspath(location), chosen, person)

    def team_list(self) -> TeamListReply:
        """List the teams, each with its projects, people, machines and last sync."""
        from ledger.sync.teams.describe import list_teams

        return list_teams(self._personal)

    def team_project(self, name: str, project: str, *, remove: bool = False) -> TeamReply:
        """Send a project's new memories to a team, or stop. The admin's call also changes the team's list."""
        from ledger.sync.teams.manage import set_project

        return set_project(self._personal, name, self._caller.interpret(project) or project, remove=remove)

    def team_remove(self, name: str, who: str) -> TeamReply:
        """Remove a person, or one machine by its name, key or fingerprint, and change the encryption key."""
        from ledger.sync.teams.manage import remove_member

        return remove_member(self._personal, name, who)

    def team_admin(self, name: str, who: str, *, successor: bool = False) -> TeamReply:
        """Hand over the admin's role, or name a successor. A successor takes over by naming themselves."""
        from ledger.sync.teams.manage import set_admin

        return set_admin(self._personal, name, who, successor=successor)

    def team_leave(self, name: str, *, force: bool = False) -> TeamReply:
        """Take this machine out of a team. `force` does so even if the team cannot be told."""
        from ledger.sync.teams.manage import leave

        return leave(self._personal, name, force=force)


def ledger_for(spaces: Spaces, caller: Caller | None = None) -> Ledger:
    """Return a `Ledger` for one caller of spaces that are already open. Their owner closes them."""
    ledger = Ledger.__new__(Ledger)
    ledger._attach(spaces, caller or Caller())
    return ledger


def _to_list(ids: Sequence[str]) -> list[str]:
    return [ids] if isinstance(ids, str) else list(ids)
