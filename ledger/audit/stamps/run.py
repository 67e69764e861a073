"""One round of stamping: ask the services at once, with no lock on the store, then append what they signed.

A round also stamps other logs that the store holds. Such a stamp shows only that their records existed by then.
A witness's alarm ends when it cosigns again or is removed, or with a new key. A refusal is not signed, so only HTTPS
shows that it is the witness's.
"""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile

from ledger.audit.stamps import client
from ledger.audit.stamps.status import describe_services, list_warnings
from ledger.errors import MemsealError, StorageError, sentences
from ledger.memory.stampers import (
    Outcome,
    Service,
    list_services,
    read_outcomes,
    save_outcomes,
    with_services,
)
from ledger.memory.store import Store
from ledger.memory.windows import list_stamps
from ledger.proof.proofs import check_consistency, prove_consistency
from ledger.proof.times import now_ms
from ledger.proof.tree import fold, frontier_nodes
from ledger.store.health import Log
from ledger.store.index.snapshot import Snapshot
from ledger.store.tree import DamagedTreeError, node_reader
from ledger.system.locks import FileLock

PATIENCE = 15.0
EXPORT_PATIENCE = 4.0
"""How many seconds a round waits for its services."""
_IMPORT_PATIENCE = 2
_HOUR_MS, _RETRY_MS = 3_600_000, 600_000
_UNSTORED = client.Failed("the store was busy with an import, or could not be written")

IsDue = Callable[[Snapshot, Log, Outcome], bool]
Answers = dict[tuple[Service, str], client.Answer | client.Failed]
"""By service, and by the name of the log that it was asked to stamp."""


def stamp_now(stores: Sequence[Store]) -> None:
    """Ask every service to stamp each store's own log, and any news in others. The first store is the personal one."""
    share_services(stores)
    for store in stores:
        _run_round(store, lambda *_: True, PATIENCE)


def stamp_for_export(stores: Sequence[Store]) -> list[str]:
    """Stamp what is new, and return warnings. Nothing that goes wrong here stops the export."""
    if not stores[0].log.settings.get("stamps") or stores[0].log.read_only or stores[0].log.is_copy:
        return []
    try:
        share_services(stores)
        for store in stores:
            _run_round(store, _has_news, EXPORT_PATIENCE)
    except MemsealError as error:
        return [sentences("The latest records were not stamped.", error.message)]
    return list_warnings(describe_services(stores))


def stamp_in_background(stores: Sequence[Store]) -> None:
    """Stamp what is new in the first store, at most hourly. Raise any failure, so that it is logged."""

    def is_due(snapshot: Snapshot, log: Log, outcome: Outcome) -> bool:
        wait = _RETRY_MS if outcome.failure else _HOUR_MS
        return not 0 <= now_ms() - outcome.asked < wait and _has_news(snapshot, log, outcome)

    share_services(stores)
    if not stores[0].log.is_copy and not stores[0].log.settings.get("importing"):
        _run_round(stores[0], is_due, PATIENCE, in_background=True)
    if warnings := list_warnings(describe_services(stores[:1])):
        raise StorageError(sentences(*warnings), code="remote_failed")


def share_services(stores: Sequence[Store]) -> None:
    """Give the teams' stores the personal one's services, so that what this machine writes there is stamped too."""
    for store in stores[1:]:
        if store.log.settings.get("stamps") != stores[0].log.settings.get("stamps"):
            store.log.keys.change(
                lambda state: with_services(state, list_services(stores[0].log.keys.state()))
            )


def _has_news(snapshot: Snapshot, log: Log, outcome: Outcome) -> bool:
    """Return whether anything but stamps was added since the service's last one."""
    size = _find_stamped_size(log, outcome)
    added = range(log.start + size, log.end)
    return size > log.head.size or len(added) > len(list_stamps(snapshot, added))


def _find_stamped_size(log: Log, outcome: Outcome) -> int:
    return outcome.size if log.origin == outcome.log else outcome.others.get(log.origin, 0)


def _list_others(snapshot: Snapshot, service: Service, outcome: Outcome, only_retired: bool) -> list[Log]:
    """Return the other logs to stamp. A witness gets only the user's retired ones: it may be ahead of the rest."""
    return [
        log
        for log in snapshot.logs.values()
        if log.origin != outcome.log
        and ((log.signer.own and log.signer.limit is not None) or not (only_retired or service.key))
        and _has_news(snapshot, log, outcome)
    ]


def _run_round(store: Store, is_due: IsDue, patience: float, *, in_background: bool = False) -> None:
    store.log.require_writable()
    # With two rounds at once, a witness could see the longer log first, and take the shorter one for a rollback.
    with store.log.translate_errors(), FileLock(store.log.keys.folder / "stamps.lock", 2 * patience):
        outcomes = read_outcomes(store)
        with store.index.read() as snapshot:
            snapshot.require("writes")
            if (log := snapshot.own) is None:
                raise store.log.absent()
            due = {service: [log] for service, each in outcomes.items() if is_due(snapshot, log, each)}
            for service, outcome in outcomes.items():
                is_asked = service in due or not in_background
                if is_asked and (others := _list_others(snapshot, service, outcome, in_background)):
                    due[service] = [*due.get(service, ()), *others]
            if not due:
                return
            store.log.publish(snapshot)
        answers, stored = _ask_all(store, due, outcomes, patience), False
        try:
            stored = _append(
                store, log, [each for each in answers.values() if isinstance(each, client.Answer)]
            )
        finally:  # an alarm is kept even if the store cannot be written
            for service, logs in due.items():
                for asked in logs:
                    answer = answers[service, asked.origin]
                    result = answer if stored or isinstance(answer, client.Failed) else _UNSTORED
                    outcomes[service] = _update(outcomes[service], result, asked)
            save_outcomes(store, outcomes)


def _ask_all(
    store: Store, due: Mapping[Service, Sequence[Log]], outcomes: Mapping[Service, Outcome], patience: float
) -> Answers:
    deadline = time.monotonic() + patience
    slow = client.Failed(client.TOO_SLOW)
    answers: Answers = {(service, log.origin): slow for service, logs in due.items() for log in logs}

    def ask(service: Service) -> None:
        for log in takewhile(lambda _: time.monotonic() < deadline, due[service]):
            prove, post = partial(_prove, store, log), partial(client.post_by, deadline)
            old_size = _find_stamped_size(log, outcomes[service])
            try:
                answers[service, log.origin] = client.ask(service, log.head, old_size, prove, post)
            except client.Failed as failure:
                answers[service, log.origin] = failure
            except MemsealError:
                answers[service, log.origin] = client.Failed("this store's tree could not be read")

    # Daemon threads, since a socket's timeout bounds neither a name lookup nor headers that trickle in.
    threads = [threading.Thread(target=ask, args=(service,), daemon=True) for service in due]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return dict(answers)


def _prove(store: Store, log: Log, old_size: int) -> list[bytes]:
    """Return a consistency proof. It is verified first, since a witness would take a damaged one for a fork."""
    with store.log.read() as snapshot:
        read, head = node_reader(snapshot.unverified.db, log.no), log.head
        proof, old_root = prove_consistency(old_size, head.size, read), fold(read(frontier_nodes(old_size)))
    if old_size and not check_consistency(old_size, head.size, proof, old_root, head.root):
        raise DamagedTreeError
    return proof


def _append(store: Store, log: Log, answers: Sequence[client.Answer]) -> bool:
    """Append the stamps, except amid an import: its later records would lie after a stamp that their date precedes."""
    if not answers:
        return True
    with store.log.keys.import_lock.if_free(_IMPORT_PATIENCE) as free:
        if not free or store.log.settings.get("importing") or store.log.keys.state().current != log.origin:
            return False
        with store.index.write() as writer:
            writer.append_all([answer.event for answer in answers])
    return True


def _update(outcome: Outcome, answer: client.Answer | client.Failed, log: Log) -> Outcome:
    if log.origin != outcome.log:  # a failure here is no alarm: `export` says what is left unstamped
        stamped = {log.origin: log.head.size} if isinstance(answer, client.Answer) else {}
        return outcome._replace(others={**outcome.others, **stamped})
    if isinstance(answer, client.Answer):
        return Outcome(log.origin, now_ms(), log.head.size, answer.time, others=outcome.others)
    if isinstance(answer, client.Refused):
        return outcome._replace(asked=now_ms(), failure=None, refusal=str(answer))
    step = f". Its operator must add the key {log.key}" if isinstance(answer, client.UnknownLog) else ""
    return outcome._replace(asked=now_ms(), failure=f"{answer}{step}")
