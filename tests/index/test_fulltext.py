import random
from contextlib import nullcontext

import apsw
import pytest

from ledger.index import fulltext

FIRST = 1 << 40
WORDS = [f"word{number}" for number in range(300)]


def memories(count, seed=0):
    choose = random.Random(seed)
    texts = (" ".join(choose.choices(WORDS, k=12)) + choose.choice("?.") for _ in range(count))
    return [(FIRST + 2 * n, {"content": text, "tags": ["ops"]}) for n, text in enumerate(texts)]


def indexed(rows, batch=7):
    db = apsw.Connection(":memory:")
    db.execute(";".join(fulltext.SCHEMA))
    for start in range(0, len(rows), batch):
        with db:
            fulltext.add(db, rows[start : start + batch])
    return db


def differs(db, rows, skip=()):
    audit = fulltext.IndexAudit()
    for start in range(0, len(rows), 50):
        audit.expect(rows[start : start + 50])
    return audit.differs(lambda: nullcontext(db), [(FIRST, FIRST + 200), (FIRST + 200, FIRST + 400)], skip)


def file_contains(db, word):
    db.execute("VACUUM")
    return word.encode() in db.serialize("main")


@pytest.mark.parametrize(("count", "batch", "purged"), [(1, 1, False), (900, 1, False), (900, 900, True)])
def test_purge_leaves_no_word_of_a_removed_memory(count, batch, purged):
    rows = memories(count)
    # Neighbouring words are stored without their common prefix, so look for the suffixes.
    secrets = " ".join(f"word{number}xqzzyvk" for number in range(300))
    rows[count // 2][1].update(content=f"{secrets} getXqzzyvk", tags=["0xqzzyvk"])
    db = indexed(rows, batch)
    db.execute("INSERT INTO vectors VALUES (1, ?, CAST('xqzzyvk' AS BLOB), NULL)", (rows[count // 2][0],))
    if purged:
        fulltext.purge(db)

    fulltext.remove(db, rows[count // 2][0])
    assert file_contains(db, "qzzyvk")
    fulltext.purge(db)
    assert not file_contains(db, "qzzyvk")
    assert db.execute("SELECT count(*) FROM words('ops')").get == count - 1


def test_length_and_question_mark_are_read_back():
    db = indexed([(1, {"content": "word " * 200, "tags": ["a"]}), (2, {"content": "Is it so? ", "tags": []})])
    shapes = [fulltext.read_shape(sizes) for (sizes,) in db.execute("SELECT sz FROM words_docsize")]
    assert shapes == [(201, 0), (3, 1)]
    assert fulltext.count_rows(db) == 2


def test_audit_accepts_a_correct_index_over_many_snapshots(monkeypatch):
    monkeypatch.setattr(fulltext, "_OCCURRENCES_PER_SNAPSHOT", 100)
    rows = memories(250)
    db = indexed(rows)
    fulltext.remove(db, rows.pop(3)[0])
    # The last fifty lie past the ranges, as if written during the audit.
    assert not differs(db, rows[:199])
    assert differs(db, rows[:198])
    assert not differs(db, rows[:198], skip={rows[198][0]})


def replace(db, pos, content):
    fulltext.remove(db, pos)
    fulltext.add(db, [(pos, {"content": content, "tags": ["ops"]})])


def swap_two(db, rows):
    replace(db, rows[1][0], rows[2][1]["content"])
    replace(db, rows[2][0], rows[1][1]["content"])


EDITS = {
    "a memory hidden": lambda db, rows: fulltext.remove(db, rows[5][0]),
    "words for an event": lambda db, rows: fulltext.add(db, [(FIRST + 1, rows[0][1])]),
    "a word changed": lambda db, rows: replace(db, rows[5][0], "x" + rows[5][1]["content"]),
    "two memories swapped": swap_two,
    "a length changed": lambda db, _: db.execute(f"UPDATE words_docsize SET sz = x'7f00' WHERE id = {FIRST}"),
    "pages lost": lambda db, rows: db.execute("DELETE FROM words_data WHERE id > 10"),
    "the page index lost": lambda db, rows: db.execute("DELETE FROM words_idx"),
    "the count changed": lambda db, rows: db.execute("UPDATE words_data SET block = x'010101' WHERE id = 1"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_audit_finds(edit):
    rows = memories(200)
    db = indexed(rows, 200)
    EDITS[edit](db, rows)
    assert differs(db, rows)


def test_writes_between_the_audits_snapshots_raise_no_alarm(machine, monkeypatch):
    ledger, other = machine(), machine()
    ledger.remember("first")
    differs = fulltext.IndexAudit.differs

    def interleaved(self, snapshot, *ranges):
        def after_writes():
            for number in range(20):  # enough for FTS5 to merge segments
                other.remember(f"meanwhile {number}")
            return snapshot()

        return differs(self, after_writes, *ranges)

    monkeypatch.setattr(fulltext.IndexAudit, "differs", interleaved)
    report = ledger.audit()
    assert report["valid"] and "warning" not in report
