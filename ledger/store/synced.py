"""What a store's membership of a synced space adds to its health. It is outside the trusted core."""

from collections.abc import Collection, Mapping

from ledger.errors import Message, run
from ledger.store.health import Advisor, Log, verify_checkpoint
from ledger.store.problems import Problem, advise_to_trust
from ledger.store.state import State

ROSTER_FORK = Problem(
    "roster",
    "The members of this encrypted space disagree on who belongs to it, so sync has stopped. To see both "
    "sides, " + run("sync") + ".",
)


class SyncAdvisor(Advisor):
    def find_warnings(self, state: State, held: Mapping[int, Log]) -> list[Problem]:
        removed, warnings = _list_removed(state), []
        for log in held.values():
            if log.signer.key in removed and not log.signer.dropped:
                warnings += _check_limit_is_reached(log)
        if state.settings.get("encrypt", {}).get("rival"):
            warnings.append(ROSTER_FORK)
        return warnings

    def syncs(self, state: State) -> bool:
        return "sync" in state.settings

    def advise_on_untrusted(self, state: State, log: Log, wrote_store: bool) -> Message:
        key = log.signer.key
        if "encrypt" not in state.settings:
            return super().advise_on_untrusted(state, log, wrote_store)
        if key in _list_removed(state):
            return "That key was removed. " + run("sync") + "."
        step = run("trust", "add", key, "--own")
        if wrote_store and not log.signer.limit:
            step = run("recover")  # a key that is trusted by hand is not synced onward
        return advise_to_trust(key, run("sync") + ", and if this lasts, " + step)


def advise_to_restore(state: State) -> Message:
    """Return how to get back a record that is altered or missing."""
    if SyncAdvisor().syncs(state):
        return "To restore it, " + run("sync") + ", or import a bundle that has it."
    return Message("To restore it, import a bundle that has it.")


def _list_removed(state: State) -> Collection[str]:
    """Return the keys that a roster has removed."""
    branch = state.settings.get("encrypt", {}).get("branch")
    return list(branch["chain"][-1]["roster"]["removed"]) if branch else []


def _check_limit_is_reached(log: Log) -> list[Problem]:
    """Warn while a removed member's log is short of its limit, since until then it may be another branch."""
    limit = verify_checkpoint(log.signer.limit or "", log.signer.key)
    if limit is None or log.head.size >= limit.size:
        return []
    message = (
        f"The log {log.origin} was removed at {limit.size} records, of which this store has {log.head.size}. "
    )
    return [Problem("behind", message + "For the rest, " + run("sync") + ".", log=log.origin)]
