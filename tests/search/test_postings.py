import apsw
import pytest

from ledger.index import fulltext
from ledger.search import postings


@pytest.fixture(autouse=True)
def cache_every_list(monkeypatch):
    monkeypatch.setattr(postings, "MIN_CACHED_LENGTH", 1)
    monkeypatch.setattr(postings, "_cache", {})


def read(ledger, word):
    """Return a word's postings, after checking them against the index."""
    with ledger._space.store.read() as snapshot:
        found = postings.Postings(snapshot).read(word)
        assert list(found) == [pos for (pos,) in snapshot.db.execute("SELECT rowid FROM words(?)", (word,))]
        return found


def apples(ledger):
    return len(read(ledger, "apple"))


def test_a_cached_list_follows_writes_imports_and_forgetting(machine, tmp_path):
    ledger, other = machine(), machine("other")

    def import_other():
        with (tmp_path / "bundle.json").open("wb") as out:
            other.export(out)
        ledger.import_file(tmp_path / "bundle.json", trust=[other.key()])

    first = ledger.remember("An apple.")
    assert apples(ledger) == 1
    ledger.remember("A pear.")
    assert apples(ledger) == 1
    other.remember("Their apple.")
    import_other()
    assert apples(ledger) == 2
    machine().remember("My second apple.")
    other.remember("Their second apple.")
    import_other()
    assert apples(ledger) == 4
    ledger.forget(first["id"])
    assert apples(ledger) == 3


def test_a_cached_list_follows_a_repair_and_a_filled_gap(ledger):
    for text in ("An apple.", "Another apple.", "A pear."):
        ledger.remember(text)
    db = apsw.Connection(str(ledger._space.store.path))
    first, _, pear = db.execute("SELECT pos FROM memories ORDER BY pos").get
    fulltext.remove(db, first)
    assert apples(ledger) == 1
    ledger.repair()
    assert apples(ledger) == 2
    fulltext.remove(db, pear)
    assert apples(ledger) == 2
    fulltext.add(db, [(pear, {"content": "An apple in the middle of the log.", "tags": []})])
    db.close()
    assert apples(ledger) == 3


def test_the_least_recently_used_lists_are_evicted(ledger, monkeypatch):
    monkeypatch.setattr(postings, "CACHE_CAPACITY", 2)
    ledger.remember("apple pear plum")
    first = {word: read(ledger, word) for word in ("apple", "pear", "apple", "plum")}
    reused = [word for word in ("apple", "plum", "pear") if read(ledger, word) is first[word]]
    assert reused == ["apple", "plum"]
