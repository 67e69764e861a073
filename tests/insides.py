"""The one way in which tests reach inside a `Ledger`."""

from dataclasses import replace

from ledger.api import ledger_for


def spaces_of(ledger):
    return ledger._spaces


def store_of(ledger):
    """Return the personal store."""
    return ledger._spaces.personal


def synced_store(ledger):
    """Return the first team's store if there is one, and else the personal one."""
    teams = ledger._spaces.teams()
    return teams[0][1] if teams else store_of(ledger)


def synced_ledger(ledger):
    """Return a `Ledger` for `synced_store` alone."""
    spaces, store = ledger._spaces, synced_store(ledger)
    return ledger_for(spaces.alone(store) if store.team else spaces)


def as_caller(ledger, **changes):
    """Return a `Ledger` on the same open files, for a caller that differs in these members."""
    return ledger_for(ledger._spaces, replace(ledger._caller, **changes))
