import random
from collections import defaultdict

import apsw
import pytest

from ledger.search import fulltext
from ledger.search.tokenizer import index_terms, stem
from ledger.store.index.file import connect
from ledger.store.index.schema import SCHEMA
from ledger.store.tree import MAX_LOGS, position

WORDS = [
    *("deploy", "deploys", "deployed", "Rechnung", "Straße", "naïve", "Wrocław", "getUserId", "HTTPServer"),
    *(
        "load_config",
        "src/app.py:12",
        "c++",
        "97%",
        "数据库的密钥",
        "パスワード",
        "❤️",
        "it's",
        "a\0b",
        "İstanbul",
    ),
]
# Both sides of a block's edge, a second log, and the highest position there is.
STARTS = [0, 65_536 - 20, position(1, 0), position(MAX_LOGS - 1, (1 << 32) - 40)]


@pytest.fixture
def db(tmp_path):
    db = connect(tmp_path / "index.db")
    db.execute(f"PRAGMA synchronous=OFF; BEGIN; {SCHEMA}; COMMIT")
    yield db
    db.close()


def add(db, texts):
    postings = fulltext.NewPostings()
    for pos, text in texts.items():
        postings.add(pos, {"content": text, "tags": []})
    with db:
        postings.write(db)


def fill(db, chance):
    texts = {start + n: " ".join(chance.choices(WORDS, k=3)) for start in STARTS for n in range(40)}
    rows = list(texts.items())
    chance.shuffle(rows)
    for at in range(0, len(rows), 7):
        add(db, dict(rows[at : at + 7]))
    return texts


def test_postings_are_those_of_a_naive_index_after_adding_and_removing(db):
    chance = random.Random(0)
    texts = fill(db, chance)
    terms = {pos: set(index_terms(text)[1]) for pos, text in texts.items()}
    everything = set().union(*terms.values())
    for count in (0, 1, 100, len(texts) - 101):
        gone = chance.sample(sorted(terms), count)
        fulltext.remove(db, gone)
        expected = defaultdict(set)
        for pos in gone:
            del terms[pos]
        for pos, own in terms.items():
            for term in own:
                expected[stem(term)].add(pos)
        found = fulltext.read(db, everything)
        assert {term: set(found[term]) for term in everything} == {t: expected[stem(t)] for t in everything}
    assert (
        db.execute("SELECT count(*) FROM postings").get == db.execute("SELECT count(*) FROM stems").get == 0
    )


def test_every_substring_is_among_the_candidates(db):
    chance = random.Random(1)
    texts, narrowed = fill(db, chance), 0
    for _ in range(400):
        text = chance.choice(list(texts.values()))
        start = chance.randrange(len(text))
        if needle := chance.choice([str, str.lower])(text[start : start + chance.randint(1, 12)]).strip():
            having = {pos for pos, each in texts.items() if needle.lower() in each.lower()}
            found = fulltext.find_substring(db, needle)
            assert found is None or having <= set(found), needle
            narrowed += found is not None and len(found) < len(texts)
    assert narrowed > 300


def test_every_quote_is_among_the_candidates(db):
    chance = random.Random(2)
    texts, narrowed = fill(db, chance), 0
    for _ in range(200):
        text = chance.choice(list(texts.values()))
        start = chance.randrange(len(text))
        quote = text[start : start + chance.randint(20, 250)].strip()
        found = fulltext.find_quoting(db, quote)
        assert found is None or {pos for pos, each in texts.items() if quote in each} <= set(found), quote
        narrowed += found is not None and len(found) < len(texts)
    assert narrowed > 150


def test_words_whose_keys_collide_stay_apart(db, monkeypatch):
    monkeypatch.setattr(fulltext, "crc32", lambda _: 7)
    add(db, {1: "apples", 2: "pears"})
    add(db, {3: "apple"})
    assert set(fulltext.read(db, ["apple"])["apple"]) == {1, 3}
    fulltext.remove(db, [1, 3])
    assert {term: set(found) for term, found in fulltext.read(db, ["apple", "pear"]).items()} == {
        "apple": set(),
        "pear": {2},
    }


def test_tags_and_repeated_words_have_terms_of_their_own(db):
    postings = fulltext.NewPostings()
    assert postings.add(1, {"content": "the cache, the cache", "tags": ["Ops", "two words"]}) == 7
    postings.add(2, {"content": "one cache", "tags": []})
    postings.write(db)
    terms = [term for (term,) in db.execute("SELECT word FROM terms") if not term.isprintable()]
    assert {term: set(found) for term, found in fulltext.read(db, terms).items()} == {
        fulltext.TAG + "ops": {1},
        fulltext.REPEATED + "cache": {1},
    }


@pytest.mark.parametrize("when", [0, 30, 59])
def test_no_word_of_a_removed_memory_stays_in_the_file(db, tmp_path, when):
    chance = random.Random(when)
    secret = " ".join([*(f"w{n}xqzzyvk" for n in range(200)), "getXqzzyvk", "xqzzyvk" * 2000])
    for number in range(60):
        others = " ".join(f"w{chance.randrange(5000)}{'y' * chance.randrange(40)}" for _ in range(40))
        add(db, {number: secret if number == when else others})
    assert b"qzzyvk" in (tmp_path / "index.db").read_bytes()
    fulltext.remove(db, [when])
    assert b"qzzyvk" not in (tmp_path / "index.db").read_bytes()
    add(db, {60: "w1xqzzyvk"})
    assert set(fulltext.read(db, ["w1xqzzyvk"])["w1xqzzyvk"]) == {60}


@pytest.mark.parametrize("blob", [b"", b"\x01", b"\xff" * 40])
def test_a_damaged_bitmap_is_corruption(blob):
    with pytest.raises(apsw.CorruptError):
        fulltext.load_bitmap(blob)
