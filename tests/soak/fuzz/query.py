"""The search query: any text is searched without an error, and finds a memory with the same text."""

from datetime import UTC, datetime

from ledger.search import fulltext
from ledger.search.corpus import Corpus
from ledger.search.dates import split_dates
from ledger.search.passage import find_passage
from ledger.search.term_weights import weigh_terms
from ledger.search.tokenizer import MAX_TERMS, parse_query
from ledger.store.index.file import create_scratch

NOW = datetime(2026, 3, 11, tzinfo=UTC)
_db = create_scratch()
_db.execute("UPDATE meta SET memories = 1")


def seeds():
    queries = (
        'what\'s "foo-bar" AND (c++ OR NEAR*',
        "97%_ src/app.py:12 getUserId HTTPServer load_config",
        "数据库的密钥 パスワード รหัสผ่าน 비밀번호 migración ❤️",
        "on 8 May, 2023 or 2024-02-29, in June, 3 weeks ago, last month",
        "body: ^a + {b c} \0 \ue000",
    )
    return [query.encode() for query in queries]


def check(data):
    text = data.decode(errors="replace")
    query, spans = parse_query(text), split_dates(text, NOW)[0]
    assert len(query.terms) <= MAX_TERMS
    assert all(start < end for start, end in spans)
    assert len(find_passage(text, text[-20:], 30)) <= 34

    _db.execute("BEGIN")
    try:
        postings = fulltext.NewPostings()
        postings.add(1, {"content": text, "tags": []})
        postings.write(_db)
        terms = weigh_terms(Corpus(_db), text, query, spans).terms
        candidates = fulltext.find_substring(_db, text[len(text) // 3 :].strip())
        fulltext.remove(_db, [1])
        assert not _db.execute("SELECT word FROM terms WHERE trim(word) <> ''").fetchall()
    finally:
        _db.execute("ROLLBACK")
    assert all(term.weight > 0 for term in terms)
    assert candidates is None or 1 in candidates
    if query.terms and text.isascii():
        assert any(term.postings for term in terms)
