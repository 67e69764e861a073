"""Read what an index means, leaving out how it got there: term ids, batch numbers and absent logs' numbers."""

from collections import defaultdict

from ledger.memory.store import Store
from ledger.search.fulltext import BATCH, load_bitmap
from ledger.store.index.projects import read_places
from ledger.store.tree import index_of, log_of
from tests.insides import spaces_of, store_of

POSITIONS = {"pos", "target", "bound"}
INCIDENTAL = {"batch", "hidden"}
READ_APART = {"origins", "terms", "stems", "blocks", "postings", "places"}


def index_folder(ledger):
    return store_of(ledger).log.keys.folder / "index"


def meaning(store):
    with store.index.read() as snapshot:
        db = snapshot.index
        assert db.execute("PRAGMA integrity_check").get == "ok"
        origins = dict(iter(db.execute("SELECT no, origin FROM origins")))

        def named(pos):
            return origins[log_of(pos)], index_of(pos)

        found = {"origins": sorted(db.execute("SELECT * FROM origins WHERE no >= 0 AND size"))}
        for (table,) in list(db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")):
            if table not in READ_APART:
                columns = [row[1] for row in db.execute(f"PRAGMA table_xinfo({table})")]
                rows = (zip(columns, row, strict=True) for row in db.execute(f"SELECT * FROM {table}"))
                found[table] = {
                    tuple((c, named(v) if c in POSITIONS else v) for c, v in row if c not in INCIDENTAL)
                    for row in rows
                }
        found["places"] = read_places(snapshot)  # the table has a row for each batch
        found["visible"] = set(db.execute("SELECT pos FROM memories UNION SELECT pos FROM events"))
        postings = defaultdict(set)
        for word, blob in db.execute(
            "SELECT word, bitmap FROM terms t JOIN blocks b JOIN postings p ON p.id = b.first + t.id"
        ):
            postings[word] |= set(map(named, load_bitmap(blob)))
        found["postings"] = {word: each for word, each in postings.items() if not word.startswith(BATCH)}
        stems = db.execute("SELECT word, key FROM terms LEFT JOIN stems ON term = id WHERE trim(word) <> ''")
        found["stems"] = {(word, key) for word, key in stems if not word.startswith(BATCH)}
        return found


def assert_equals_rebuilt(ledger, folder):
    """Compare the live index with one that is built from the log in `folder`, which must be new."""
    assert not folder.exists()
    fresh = Store(spaces_of(ledger).paths, read_only=True, index_folder=folder)
    try:
        kept, rebuilt = meaning(store_of(ledger)), meaning(fresh)
    finally:
        fresh.close()
    for table in rebuilt:
        assert kept[table] == rebuilt[table], table
