"""Open a store together with the tables that are derived from it."""

from ledger.index import fulltext, schema
from ledger.index.projection import MemoryProjection
from ledger.memory.forget import apply_forgets
from ledger.store.store import Store
from ledger.store.writer import Projections
from ledger.system.paths import StorePaths

PROJECTIONS = Projections(
    (*schema.SCHEMA, *fulltext.SCHEMA), lambda writer: MemoryProjection(writer, apply_forgets), fulltext.purge
)


def open_store(paths: StorePaths, *, read_only: bool = False) -> Store:
    return Store(paths, PROJECTIONS, read_only=read_only)
