import apsw
import pytest

from ledger.index import fulltext
from ledger.search import postings


@pytest.fixture(autouse=True)
def keep_every_list(monkeypatch):
    monkeypatch.setattr(postings, "SHORTEST_KEPT", 1)
    monkeypatch.setattr(postings, "_kept", {})


def holders(ledger, word="apple"):
    """How many there are, having seen that the kept list is what the index gives."""
    with ledger._space.store.read() as snapshot:
        found = postings.Postings(snapshot).holders(word)
        assert list(found) == [pos for (pos,) in snapshot.db.execute("SELECT rowid FROM words(?)", (word,))]
        return len(found)


def test_a_kept_list_follows_writes_imports_and_forgetting(machine, tmp_path):
    ledger, other = machine(), machine("other")

    def take_others():
        with (tmp_path / "bundle.json").open("wb") as out:
            other.export(out)
        ledger.import_file(tmp_path / "bundle.json", trust=[other.key()])

    first = ledger.remember("An apple.")
    assert holders(ledger) == 1
    ledger.remember("A pear.")
    assert holders(ledger) == 1
    other.remember("Their apple.")
    take_others()
    assert holders(ledger) == 2
    machine().remember("My second apple.")
    other.remember("Their second apple.")
    take_others()
    assert holders(ledger) == 4
    ledger.forget(first["id"])
    assert holders(ledger) == 3


def test_a_kept_list_follows_a_repair_and_a_filled_gap(ledger):
    for text in ("An apple.", "Another apple.", "A pear."):
        ledger.remember(text)
    db = apsw.Connection(str(ledger._space.store.path))
    first, _, pear = db.execute("SELECT pos FROM memories ORDER BY pos").get
    fulltext.remove(db, first)
    assert holders(ledger) == 1
    ledger.repair()
    assert holders(ledger) == 2
    fulltext.remove(db, pear)
    assert holders(ledger) == 2
    fulltext.add(db, [(pear, {"content": "An apple in the middle of the log.", "tags": []})])
    db.close()
    assert holders(ledger) == 3


def test_the_least_recently_used_lists_make_room(ledger, monkeypatch):
    monkeypatch.setattr(postings, "MOST_KEPT", 2)
    ledger.remember("apple pear plum")
    for word in ("apple", "pear", "apple", "plum"):
        holders(ledger, word)
    assert [word for _, word in postings._kept] == ["apple", "plum"]
