"""What the plain sync of releases 1 and 2 has left behind: its files, and the stores that used it.

Sync never reads, writes or deletes a plain file. It names them, and `import` takes in their records.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ledger.errors import InputError, MemsealError, Message, run, sentences
from ledger.memory.author import Author
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.sync.membership.messages import fingerprint_of
from ledger.sync.membership.state import read_membership
from ledger.sync.remotes.base import Remote, is_bucket, normalize_location, open_remote
from ledger.sync.remotes.names import LOG_FOLDER, Listing, RemoteFile, parse_listing, parse_path
from ledger.sync.replication.import_bundle import BundleReply
from ledger.sync.replication.import_location import import_location
from ledger.sync.replication.trust import is_listed
from ledger.sync.state import name_some
from ledger.system.paths import expand
from ledger.system.progress import Progress


def _open(store: Store, location: str) -> Remote:
    return open_remote(location, store.log.paths, "reader", create=False)


def look_at(store: Store, location: str) -> Listing:
    """List a location that the store does not sync with. One that is out of reach shows nothing."""
    with suppress(MemsealError):
        return parse_listing(_open(store, location).listing())
    return Listing()


def describe_stopped(store: Store, location: str, listing: Listing) -> Message:
    """Return the steps for a store whose location was set by plain sync."""
    if listing.plain or is_bucket(location):
        first = "First, to take in what only that location holds, " + run("import", location) + "."
    else:
        first = Message(
            "No plain files are there now. If they are unmounted or have moved, import them first."
        )
    join = run("join", "CODE", "--own") + ", with a code from `memseal invite`"
    if listing.holds_space:
        start = "Another machine has started encrypted sync there. If it is yours, then " + join + " on it."
    else:
        start = (
            "Then, on one of your machines, "
            + run("sync", location, "--encrypt")
            + ". On each of the others, import in the same way and "
            + join
            + " on the first."
        )
    team = None
    if any(not (s.own or s.limit or s.dropped) for s in store.log.keys.state().signers.values()):
        team = "To go on sharing with other people, " + run("team", "create", "NAME", "LOCATION") + "."
    return sentences(
        f"This store synced in plain text with {location}. Sync is now always encrypted, so it has stopped. "
        "Nothing is lost.",
        first,
        start,
        team,
        _name_files(location, listing.plain) if listing.plain else None,
    )


def describe_leftovers(store: Store, location: str, plain: Sequence[RemoteFile]) -> list[Message]:
    """Return the steps that are left to a store which has a space: for plain files, and for machines left out."""
    steps = [_describe_plain_files(location, plain)] if plain else []
    return steps + _describe_unjoined(store, plain)


def watch_location(store: Store, location: str) -> None:
    """Have the next round look for plain files at a location that the store leaves."""
    watched = sorted({*(store.log.settings.get("plainAt") or ()), location})
    store.log.keys.change(lambda state: state.with_settings(plainAt=watched))


def check_earlier_locations(store: Store, current: str) -> list[Message]:
    """Name the plain files at the locations that the store has left, and stop watching those that have none."""
    watched = store.log.settings.get("plainAt") or []
    found = {each: files for each in watched if each != current and (files := look_at(store, each).plain)}
    if list(found) != watched:
        store.log.keys.change(lambda state: state.with_settings(plainAt=list(found)))
    return [_describe_plain_files(location, files) for location, files in found.items()]


def _describe_plain_files(location: str, files: Sequence[RemoteFile]) -> Message:
    return sentences(
        f"Sync no longer reads plain files. To take in what only those in {location} hold, "
        + run("import", location)
        + ".",
        _name_files(location, files),
    )


def _name_files(location: str, files: Sequence[RemoteFile]) -> str:
    return (
        f"Whoever can read {location} can read its plain files, and `forget` does not reach them. Once each "
        "machine has imported them, delete them, with any backups and old versions that the provider keeps: "
        f"{name_some(sorted(file.path for file in files))}."
    )


def _describe_unjoined(store: Store, plain: Sequence[RemoteFile]) -> list[Message]:
    """Name the user's machines that synced in plain text, and are neither members nor retired."""
    state = store.log.keys.state()
    membership = read_membership(state)
    if not (membership and membership.is_member(state) and membership.tip["own"]):
        return []
    only_by_bundle = set(state.settings.get("localLogs", ())) - {file.origin for file in plain}
    messages = []
    for origin, signer in state.signers.items():
        is_live = signer.own and not (signer.limit or signer.dropped)
        if is_live and origin not in only_by_bundle and not is_listed(state, signer.key):
            fingerprint = fingerprint_of(signer.key)
            messages.append(
                f"Your machine {quoted(signer.machine or fingerprint)} has not joined, so nothing is exchanged "
                "with it. To pair it, "
                + run("invite")
                + ". If it is gone, import any plain files first, and then "
                + run("trust", "remove", fingerprint)
                + ", which passes its memories on to your other machines."
            )
    return messages


def is_plain_location(path: str) -> bool:
    """Return whether `import` was given a sync location: a bucket, or a folder that has a log's files."""
    if is_bucket(path):
        return True
    with suppress(OSError, ValueError):
        folders = [each for each in Path(path).iterdir() if LOG_FOLDER.fullmatch(each.name) and each.is_dir()]
        return any(parse_path(f"{each.name}/{file.name}", "") for each in folders for file in each.iterdir())
    return False


def import_plain(
    store: Store, location: str, author: Author, *, trust: Sequence[str], dry_run: bool, progress: Progress
) -> BundleReply:
    """Import the bundles of a plain location."""
    location = normalize_location(location, store.log.paths) if is_bucket(location) else str(expand(location))
    remote = _open(store, location)
    listing = parse_listing(remote.listing())
    paths: dict[str, list[str]] = {}
    for file in sorted(listing.plain, key=lambda file: (file.start, -file.size, file.path)):
        if file.path == file.original:
            paths.setdefault(file.origin, []).append(file.path)
    if not paths and listing.holds_space:
        raise InputError(
            f"{location} has no plain files to import. Its encrypted files are read by sync: as a member, "
            + run("sync")
            + ", and otherwise "
            + run("join", "CODE")
            + "."
        )
    if not paths:
        raise InputError(f"{location} has no sync files to import. Check the bucket and the prefix.")
    return import_location(
        store, location, paths, remote.read, author, trust=trust, dry_run=dry_run, progress=progress
    )
