"""The steps of one round. It settles the membership, pulls, and then pushes.

Each step leaves both sides consistent, so a round can be interrupted at any moment and the next one continues.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ledger.errors import InputError, IntegrityError, run
from ledger.memory.store import Store
from ledger.store.health import read_log_rows
from ledger.sync import branches, joins, own_keys, removals, renewals, rosters
from ledger.sync.attachment import team_flag
from ledger.sync.membership.messages import origin_of
from ledger.sync.membership.roster import list_people
from ledger.sync.membership.signers import cut_restored_logs, load_membership, save_membership
from ledger.sync.pull import pull_log, report_missing
from ledger.sync.push import push_log, remove_dropped_logs
from ledger.sync.remotes.base import EncryptedRemote, open_remote
from ledger.sync.remotes.names import parse_listing
from ledger.sync.replication.import_bundle import refused_forget_warnings
from ledger.sync.state import CACHE, FileInfo, Round, erased_indexes, load_cache, name_some
from ledger.system.progress import Progress


@contextmanager
def open_round(store: Store, location: str, progress: Progress, *, create: bool) -> Iterator[Round]:
    """List the location, and yield a round whose cache is saved at the end. The caller holds the sync lock."""
    with store.log.read() as snapshot:
        # An older key directory may not know every key that wrote here.
        writers = [origin_of(key) for key, row in read_log_rows(snapshot.unverified.db).items() if row.wrote]
        state = snapshot.state
    place = open_remote(location, store.log.paths, store.log.keys.folder.name, create=create)
    listing = parse_listing(place.listing())
    cache_path = store.log.keys.folder / CACHE
    round = Round(store, place, place, listing, load_cache(cache_path, location), progress)
    round.cache.logs = sorted({*round.cache.logs, *writers, state.current or ""})
    try:
        yield round
    finally:
        if location == store.log.keys.state().settings.get("sync"):
            round.cache.save(cache_path)


def run_round(round: Round) -> None:
    _run_steps(round)
    listing = round.listing
    if round.has_pulled:
        _for_each_log(round, report_missing, _list_held(round))
        _report_copies(round)
    copies = [copy for copies in listing.copies.values() for copy in copies]
    round.cache.seen |= {copy.path: FileInfo(copy.stamp) for copy in copies}
    files = {file.path for files in (copies, *listing.files.values()) for file in files}
    round.cache.keep_only(files.union(listing.rosters, listing.requests, listing.notices))


def _run_steps(round: Round) -> None:
    store = round.store
    round.report_cuts(cut_restored_logs(store))
    if (membership := load_membership(store)).joining and not membership.rival:
        joins.await_admission(round)
    if not load_membership(store).joining:
        renewals.read_answer(round)
        rosters.read_rosters(round)
        rosters.publish_roster(round)
    if (membership := load_membership(store)).rival:
        round.problems.append(rosters.describe_fork(round, membership))
    if membership.rival or membership.joining or round.held or round.until == "rosters":
        return

    _use_tip(round)
    if not _pull(round):
        return
    branches.copy_cut_records(round)
    own_keys.replace_keys(round)
    rosters.publish_roster(round)
    if round.received:
        branches.merge_twins(store)
    if not load_membership(store).is_member(store.log.keys.state()) or round.until == "pull":
        return
    renewals.answer_renewals(round)
    joins.answer_requests(round)
    removals.remove_leavers(round)
    rosters.publish_roster(round)
    if _use_tip(round):  # the admin must know what a removed log's files hold before it replaces them
        _for_each_log(round, pull_log, _list_offered(round))
    rosters.log_rosters(store)
    if membership.leaving:
        removals.announce_leaving(store)
    _push(round)
    remove_dropped_logs(round)
    _report_new_epoch(round)
    if membership.leaving and not round.problems:
        save_membership(store, load_membership(store)._replace(left=True), sync="")


def take_late_records(round: Round) -> int:
    """Copy what the user's replaced keys signed past their limits. Return how many memories and erasures."""
    _use_tip(round)
    late = branches.list_late_files(round)
    signers = round.store.log.keys.state().signers
    return sum(
        branches.take_late(round, origin, files) for origin, files in late.items() if signers[origin].own
    )


def _use_tip(round: Round) -> bool:
    """Read and write under the saved tip from now on. Return whether it is new to the round."""
    membership, before = load_membership(round.store), round.roster
    assert membership.branch
    round.roster = membership.tip
    round.remote = EncryptedRemote(round.place, membership.branch["secrets"], round.store.log.folder)
    round.cache.follow(rosters.list_paths(membership.branch))
    return round.roster != before


def _list_on_roster(round: Round) -> set[str]:
    """Return the logs of the tip's keys, members or removed."""
    assert round.roster
    return set(map(origin_of, list_people(round.roster)))


def _list_offered(round: Round) -> list[str]:
    """Return the logs to pull, with the current one first."""
    current = round.store.log.keys.state().current or ""
    return [current, *sorted((round.listing.files.keys() & _list_on_roster(round)) - {current})]


def _list_held(round: Round) -> list[str]:
    with round.store.log.read() as snapshot:
        held = {log.origin for log in snapshot.logs.values()} & _list_on_roster(round)
    return sorted(held, key=lambda origin: (origin != snapshot.state.current, origin))


def _pull(round: Round) -> bool:
    """Import what is new, and return whether the store may send."""
    offered = _list_offered(round)
    for origin in sorted(round.listing.files.keys() - set(offered)):
        if round.listing.files[origin]:
            round.listing.strays.append(f"{origin.partition('/')[2]}/")
    current, *others = offered
    standing = own_keys.catch_up(round)
    _for_each_log(round, pull_log, offered if standing == "level" else others)
    if standing == "diverged":  # only now, since another log may have copies of this branch already
        if not own_keys.leave_fork(round, current):
            return False
        _for_each_log(round, pull_log, [current])
    round.has_pulled = True
    with round.store.index.read() as snapshot:
        blocking = [problem for problem in snapshot.problems if problem.stops != "nothing"]
        round.warnings += refused_forget_warnings(snapshot)
    round.problems += [p.message for p in blocking if p.kind != "forked" or not round.problems]
    return standing != "behind" and not blocking


def _push(round: Round) -> None:
    erased = len(round.store.log.keys.erased())
    spared = branches.find_files_to_spare(round)
    for file in spared:
        round.listing.files[file.origin].remove(file)
    _for_each_log(round, push_log, _list_held(round))
    for file in spared:
        round.listing.files[file.origin].append(file)
    round.cache.erased = erased


def _for_each_log(round: Round, step: Callable[[Round, str], None], origins: list[str]) -> None:
    """Run a step for each log. A problem with one log does not stop the others."""
    for origin in origins:
        try:
            step(round, origin)
        except (IntegrityError, InputError) as error:
            round.problems.append(error.message)


def _report_new_epoch(round: Round) -> None:
    membership = load_membership(round.store)
    if membership.branch and 0 < membership.shown < len(membership.branch["secrets"]):
        step = run("sync", "--show-key", *team_flag(round.store))
        round.warnings.append(
            "The keys that you saved do not open new files. To save them again, " + step + "."
        )


def _report_copies(round: Round) -> None:
    """Name the copies that were not removed, and may hold forgotten text."""
    copied = {
        origin
        for by_log in (round.listing.copies, round.listing.backups)
        for origin in by_log
        if by_log[origin]
    }
    if not copied:
        return
    with round.store.index.read() as snapshot:
        erased = {origin: erased_indexes(snapshot, origin) for origin in copied}
    holding = []
    for origin, indexes in erased.items():
        # A name has the digest of its content, so the copy of a file that lacks a record lacks it too.
        lacks = {file.path: round.cache.lacks(file) for file in round.listing.files[origin]}
        for copy in (*round.listing.copies[origin], *round.listing.backups[origin]):
            if any(map(copy.spans, indexes - lacks.get(copy.original, set()))):
                holding.append(copy.path)
    if holding:
        round.warnings.append(
            f"Copies in the sync location may still hold forgotten text. Remove them: {name_some(sorted(holding))}."
        )
