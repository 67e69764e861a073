"""Sync now, approving a machine, and importing a bundle. A sync and an import also restore damaged records."""

from dataclasses import replace
from pathlib import Path

from ledger.api import Ledger
from ledger.errors import InputError, MemsealError, Message, sentences
from ledger.proof.text import quoted
from ledger.proof.verifier.consistency import read_extends
from ledger.web.notices import Notice
from ledger.web.results import Fields, Redirect, find_back


def sync(ledger: Ledger, fields: Fields) -> Redirect:
    """Sync every space. `admit` or `refuse` is the fingerprint of a waiting machine, from its own button."""
    back = find_back(fields) if "back" in fields else Redirect("spaces")
    try:
        reply = ledger.sync(admit=fields.get("admit"), refuse=fields.get("refuse"))
    except MemsealError as error:
        return replace(back, error=error)
    if reply["status"] == "failed":
        return replace(back, error=MemsealError(sentences("The sync did not finish.", *reply["problems"])))
    counts = f"Records received: {reply['received']:,}, sent: {reply['sent']:,}."
    is_held = any(each["held"] for each in reply.get("spaces", [reply]))
    if is_held or any(space["state"] == "joining" for space in ledger.status().get("spaces", [])):
        return replace(back, done=Notice("warn", f"Not every space can sync yet. {counts}"))
    return replace(back, done=Notice("good", f"Synced. {counts}"))


def import_bundle(ledger: Ledger, fields: Fields) -> Redirect:
    """Import an uploaded bundle into the space whose logs it has."""
    back = find_back(fields)
    if "upload" not in fields:
        return replace(back, error=InputError("No file was chosen. Choose a signed bundle."))
    file, name = Path(fields["upload"]), quoted(fields["upload-name"])
    try:
        reply = _find_space(ledger, file, name).import_file(file)
    except MemsealError as error:
        # The upload's path is temporary, and means nothing to the person.
        parts = [
            each.replace(str(file), name) if isinstance(each, str) else each for each in error.message.parts
        ]
        return replace(back, error=MemsealError(Message(*parts), code=error.code))
    if reply["status"] == "imported":
        counts = f"Records restored: {reply.get('restored', 0):,}. Memories added: {reply['added']:,}."
        return replace(back, done=Notice("good", f"Imported {name}. {counts}"))
    cause = f"{name} has no record that is damaged or missing here. Try a later bundle, of whole logs."
    return replace(back, error=InputError(cause))


def _find_space(ledger: Ledger, bundle: Path, name: str) -> Ledger:
    """Return the space that holds the most of the bundle's logs."""
    not_a_bundle = InputError(f"{name} is not a signed bundle. Choose one that Export made.")
    try:
        origins = {checkpoint.origin for checkpoint in read_extends(bundle)}
    except InputError:
        raise not_a_bundle from None

    def count_held(space: Ledger) -> int:
        return len(origins & {log["log"] for log in space.status()["logs"]})

    teams = [team["name"] for team in ledger.team_list()["teams"] if team["state"] != "joining"]
    space = max(map(ledger.in_space, ["personal", *teams]), key=count_held)
    if not count_held(space):
        raise InputError(
            f"{name} has none of this store's logs, so it was not imported. Choose another bundle."
        )
    if space.import_file(bundle, dry_run=True)["kind"] != "bundle":  # a checkpoint would be read as a note
        raise not_a_bundle
    return space
