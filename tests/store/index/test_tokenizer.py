import pytest

from ledger.search.filters import Filters
from ledger.search.ranking import Search, rank
from ledger.search.tokenizer import MAX_TERMS, parse_query
from ledger.search.view import View
from tests.insides import store_of

MEMORIES = [
    'What\'s the "foo-bar" flag for in the C++ build?',
    "Coverage stands at 97% of lines.",
    "The crash is at src/app.py:12, in the import.",
    "The app folder has src and py files, 12 of them.",
    "我们把数据库的密钥放在保险库里。",
    "东京的天气很好,但钥匙丢了,密码也忘了。",
    "La migración terminó el martes.",
    "Call getUserId before anything else.",
    "Rename load_config_file some day.",
    "The HTTPServer class takes a port.",
    "データベースのパスワードは金庫にあります。",
    "รหัสผ่านอยู่ในตู้เซฟ",
    "비밀번호는 금고에 있습니다",
    "Пароль лежит в Сейфе.",
    "Die Hauptstraße ist gesperrt.",
    "पासवर्ड तिजोरी में है",
    "❤️thanks, ｗｉｄｅ letters",
    "Ask IT for a laptop.",
    "She bought two kayaks.",
]


@pytest.fixture
def filled(ledger):
    for text in MEMORIES:
        ledger.remember(text)
    return ledger


def by_words(ledger, query):
    """Return what ranking alone finds. Recall would fall back to a substring search, and hide a miss."""
    with store_of(ledger).index.read() as snapshot:
        found = [hit.pos for hit in rank(View(snapshot), Search(query, Filters())).hits]
        return [snapshot.verify_one(pos).data["content"] for pos in found]


def test_every_script_and_spelling_is_found_and_nothing_else(filled):
    wanted = {
        "97%_": 1,
        "密钥": 4,
        "migracion": 6,
        "MIGRACIO\u0301N": 6,
        "user id": 7,
        "getuserid": 7,
        "getUserId": 7,
        "get_user_id": 7,
        "loadConfigFile": 8,
        "config": 8,
        "http server": 9,
        "パスワード": 10,
        "ตู้เซฟ": 11,
        "비밀번호": 12,
        "сейфе": 13,
        "hauptstrasse": 14,
        "तिजोरी": 15,
        "thanks": 16,
        "wide": 16,
        "kayak": 18,
    }
    for query, number in wanted.items():
        assert by_words(filled, query) == [MEMORIES[number]], query


def test_the_best_match_comes_first(filled):
    wanted = {
        'what\'s "foo-bar" AND (c++ OR NEAR*': 0,
        "src/app.py:12": 2,
        "数据库的密钥在哪里": 4,
        "who is in IT": 17,
        "what did she buy": 18,
    }
    for query, number in wanted.items():
        assert by_words(filled, query)[0] == MEMORIES[number], query


def test_no_query_is_read_as_syntax(filled):
    operators = '"', "*", "(", "NEAR(a b)", "body:x", "asks:\ue000", "^x", "{x}"
    for query in (*operators, "\ue000", "a\0b", "_", "\u0301"):
        assert by_words(filled, f"{query} kayaks")[0] == MEMORIES[18]
    assert by_words(filled, "\ue000") == []


def test_stop_words_are_searched_only_when_alone():
    assert [term.spellings for term in parse_query("where is the key").terms] == [("key",)]
    assert [term.spellings for term in parse_query("the who").terms] == [("the",), ("who",)]


def test_a_pasted_page_is_searched_by_a_bounded_number_of_terms():
    query = parse_query(" ".join(f"word{n}" for n in range(50_000)))
    assert query.cut and len(query.terms) <= MAX_TERMS and query.terms[-1].spellings == ("word49999",)
