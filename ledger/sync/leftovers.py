"""Delete what an encrypted space no longer needs: plain files, and the files of logs that do not count."""

from ledger.errors import run
from ledger.format.text import quoted
from ledger.membership.messages import fingerprint_of, origin_of
from ledger.membership.signers import load_membership
from ledger.store.snapshot import Snapshot
from ledger.sync.push import find_gap
from ledger.sync.remotes.names import RemoteFile
from ledger.sync.state import Round, erased_indexes, name_some

OUT_OF_REACH = (
    "Plain text that was synced before may remain where sync cannot reach: in backups, in the provider's "
    "old versions and trash, in git history, and on machines that copied the folder."
)


def remove_leftovers(round: Round) -> None:
    """Delete each plain file that encrypted ones cover, once no machine may put it back. Name the rest."""
    assert round.roster
    state, listing = round.store.keys.state(), round.listing
    membership, kept, late = load_membership(round.store), [], set()
    awaited = membership.list_awaited(state)
    unsynced = {
        origin_of(key): key for key in round.roster["members"] if not listing.files.get(origin_of(key))
    }
    for key, removed in round.roster["removed"].items() if round.is_admin else ():
        for file in () if removed["limit"] else listing.files.pop(origin_of(key), ()):
            round.remove(file.path)

    with round.store.read() as snapshot:
        erased = {
            origin: erased_indexes(snapshot, origin) for origin in {file.origin for file in listing.plain}
        }
        covered = set() if awaited else {file for file in listing.plain if _is_covered(round, snapshot, file)}
    for file in listing.plain:
        if file in covered or any(map(file.spans, erased[file.origin])):
            round.remove(file.path)
        elif file.origin in unsynced:
            late.add(unsynced[file.origin])
        else:
            kept.append(file.path)

    if covered:
        round.changes.append(f"Deleted the plain files: {len(covered):,}. {OUT_OF_REACH}")
    for key in awaited:
        name = state.signers[origin_of(key)].machine or fingerprint_of(key)
        round.warnings.append(
            f"Your machine {quoted(name)} has not joined, so nothing is read from it, and the plain files stay. "
            "To pair it, "
            + run("invite")
            + ". To retire it, "
            + run("trust", "remove", fingerprint_of(key))
            + "."
        )
    for key in sorted(late):
        round.warnings.append(f"The plain files of {membership.identify(key)} stay until it next syncs.")
    if kept and not awaited:
        round.warnings.append(
            f"Plain files are not read, and anyone there can read them. No encrypted file covers these, so "
            f"remove them yourself if they are not needed: {name_some(sorted(kept))}."
        )
    if backups := [
        file.path for files in listing.backups.values() for file in files if not file.is_encrypted
    ]:
        round.warnings.append(f"Copies there are in plain text. Remove them: {name_some(sorted(backups))}.")


def _is_covered(round: Round, snapshot: Snapshot, file: RemoteFile) -> bool:
    signer, log = snapshot.state.signers.get(file.origin), snapshot.log_named(file.origin)
    if signer is None or log is None:
        return bool(signer and signer.dropped and round.is_removed(file.origin))
    good = (f for f in round.listing.files[file.origin] if (info := round.cache.get(f)) and not info.fault)
    stop = min(file.size, log.head.size) if round.is_removed(file.origin) else file.size
    is_whole = not any(problem.log == file.origin for problem in snapshot.problems)
    return (
        is_whole
        and stop <= log.head.size
        and find_gap(sorted(good, key=lambda f: f.start), file.start, stop) is None
    )
