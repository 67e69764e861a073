"""Export and import."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

from ledger.api.base import Base, When
from ledger.errors import InputError
from ledger.memory import replies, validation
from ledger.system.paths import PathLike
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.importers.run import ImportReply


class Transfer(Base):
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
        from ledger.export.run import ExportRequest, export, preview

        if receipts:
            self.flush()
        else:
            self._space.flush_accesses()
        filters = validation.filters(tag, None, None, self._interpret(project), since, until, session=session)
        store, *teams = self._space.stores()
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
            teams,
            stamp,
            reader=self._reader(),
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
        """Import a bundle, a plain sync location, another tool's file, or a folder of notes.

        It is all or nothing, and safe to repeat.
        `update` supersedes or archives what an earlier import took from this path, and is no longer there.
        Notes belong to the repository that they lie in or are kept for, unless `project` names another, or is "".
        """
        from ledger.importers import run
        from ledger.replication.import_bundle import import_bundle
        from ledger.sync.leftovers import import_plain, is_plain_location

        if path == "":  # as from a variable that is not set; `Path` would make it the current folder
            raise InputError("The path is empty. Pass the path of a saved file or a folder.")
        store, file, labels = self._space.store, Path(path), run.check_labels(tags, type, project)
        reply: ImportReply
        if is_plain_location(location := os.fspath(path)):
            if labels != run.Labels() or update:
                raise InputError(
                    "Signed records cannot be relabelled or updated. Leave out --tag, --type, --project and --update."
                )
            reply = import_plain(
                store, location, self._author, trust=trust, dry_run=dry_run, progress=progress
            )
        elif (kind := run.identify_file(store, file, labels, trust)) == "bundle":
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
