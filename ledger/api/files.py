"""Export and import: choose the reader or the writer, and run the steps around it that belong to other layers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ledger.errors import InputError
from ledger.memory.author import Author
from ledger.memory.replies import ExportReply
from ledger.memory.spaces import Spaces
from ledger.system.git import detect_project
from ledger.system.progress import Progress
from ledger.transfer import importing
from ledger.transfer.export import run as exporting
from ledger.transfer.readers.drafts import Labels


def export(
    spaces: Spaces,
    request: exporting.ExportRequest,
    out: BinaryIO | None,
    *,
    stamp: bool,
    dry_run: bool,
    progress: Progress,
) -> ExportReply:
    if request.receipts:
        spaces.flush()
    else:
        spaces.flush_accesses()
    store, *teams = spaces.stores()
    request = replace(request, teams=teams)
    if dry_run:
        return exporting.preview(store, request)
    if out is None:
        raise InputError("`out` is missing. Pass a binary file to write to, or `dry_run`.")
    if stamp and request.format == "bundle":
        from ledger.audit.stamps.run import stamp_for_export

        request = replace(request, unstamped=stamp_for_export([store, *teams]))
    return exporting.export(store, out, request, progress, lambda: spaces.finish(store))


def import_path(
    spaces: Spaces,
    author: Author,
    path: str,
    labels: Labels,
    *,
    trust: Sequence[str],
    dry_run: bool,
    update: bool,
    progress: Progress,
) -> importing.ImportReply:
    from ledger.sync.leftovers import import_plain, is_plain_location
    from ledger.sync.replication.import_bundle import import_bundle

    if not path:  # as from a variable that is not set; `Path` would make it the current folder
        raise InputError("The path is empty. Pass the path of a saved file or a folder.")
    store, file = spaces.personal, Path(path)
    reply: importing.ImportReply
    if is_plain_location(path):
        if labels != Labels() or update:
            raise InputError(
                "Signed records cannot be relabelled or updated. Leave out --tag, --type, --project and --update."
            )
        reply = import_plain(store, path, author, trust=trust, dry_run=dry_run, progress=progress)
    elif (kind := importing.identify_file(store, file, labels, trust, update=update)) == "bundle":
        reply = import_bundle(store, file, author, trust=trust, dry_run=dry_run, progress=progress)
    elif store.team:
        raise InputError(
            "A file may hold preferences and secrets, so it is not imported straight into a team. "
            "Import it into your own space, and `share` what the team should have.",
            code="not_allowed",
        )
    else:
        reply = importing.import_file(
            store, file, kind, labels, author, dry_run=dry_run, update=update, progress=progress
        )
    if not dry_run:
        spaces.note_checkout(detect_project(file))
        spaces.embed_new(progress)
    return reply
