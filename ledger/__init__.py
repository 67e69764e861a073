"""memseal: memory for AI agents that can prove what it holds.

The names in `__all__` and the adapters' classes are the whole public library. All else is internal, and may change.
"""

from typing import TYPE_CHECKING

from ledger.errors import InputError, IntegrityError, MemsealError, NotFoundError, StorageError

if TYPE_CHECKING:
    from ledger.api import Ledger

__all__ = ["InputError", "IntegrityError", "Ledger", "MemsealError", "NotFoundError", "StorageError"]


def __getattr__(name: str) -> object:
    # On first use, so that the standalone verifier can import this package without SQLite.
    if name == "Ledger":
        from ledger.api import Ledger

        return Ledger
    raise AttributeError(f"module 'ledger' has no attribute {name!r}")
