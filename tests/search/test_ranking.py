import random
from datetime import UTC, datetime, timedelta
from statistics import mean

import pytest

from ledger.memory.validation import build_draft
from tests import needs
from tests.bench import quality, sets
from tests.bench.stores import write_lines
from tests.insides import store_of
from tests.search.paraphrases import OTHERS

START = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture
def load(ledger, tmp_path):
    """Import sessions, a month apart. A memory is a text, or a dict of its members."""

    def load(*sessions):
        lines = [
            {"createdAt": (START + timedelta(days=31 * month, seconds=20 * turn)).isoformat()}
            | (memory if isinstance(memory, dict) else {"content": memory})
            for month, session in enumerate(sessions)
            for turn, memory in enumerate(session)
        ]
        ledger.import_file(write_lines(tmp_path / "memories.jsonl", lines))

    return load


def texts(ledger, query, **options):
    return [entry["content"] for entry in ledger.recall(query, **options)["entries"]]


def test_an_answer_is_found_by_the_words_of_the_question_before_it(ledger, load):
    load(["Lunch is ready.", "Which port does the staging database use?", "5433, since Monday.", "Thanks."])
    assert texts(ledger, "what is the staging database port")[:2] == [
        "Which port does the staging database use?",
        "5433, since Monday.",
    ]


def test_terms_are_not_shared_with_another_session_or_project(ledger, load):
    load(
        ["Earlier."],
        ["The staging database moved.", {"content": "Elsewhere.", "project": "other"}],
        ["Later."],
    )
    assert texts(ledger, "where is the staging database") == ["The staging database moved."]


def test_events_between_memories_do_not_separate_them(ledger):
    asked = ledger.remember("Which port does the staging database use?")
    for _ in range(6):
        ledger.reinforce(asked["id"])
    ledger.remember("5433.")
    assert "5433." in texts(ledger, "port of the staging database")


def test_one_or_two_words_find_only_memories_that_contain_one(ledger, load):
    load(
        ["Before.", "The staging port?", "After.", {"content": "Tagged.", "tags": ["port"]}, "Call the user."]
    )
    assert set(texts(ledger, "staging port")) == {"The staging port?", "Tagged."}
    assert texts(ledger, "getUserId") == []


def test_a_named_date_favours_that_time_and_then_the_week_after(ledger, load):
    days = {"2024-05-01": "cache", "2024-05-08": "index", "2024-05-10": "login", "2024-06-20": "theme"}
    load([{"content": f"Fixed the {what}.", "createdAt": f"{day}T12:00:00Z"} for day, what in days.items()])
    assert texts(ledger, "what was fixed on 8 May 2024")[:2] == ["Fixed the index.", "Fixed the login."]
    assert texts(ledger, "what happened in June 2024") == ["Fixed the theme."]


def test_a_tag_counts_for_more_than_a_mention(ledger, load):
    load([{"content": "Run the script on Tuesday.", "tags": ["Deploy"]}], ["We spoke of a deploy."])
    assert texts(ledger, "deploy")[0] == "Run the script on Tuesday."


def test_the_current_project_comes_first_then_everywhere_then_others(machine):
    ledger = machine(project="here")
    for project in ("here", "", "there"):
        ledger.remember(f"Tests run nightly, says {project or 'everyone'}", project=project)
    for query in ("nightly", "when do the tests run"):
        assert [text.split()[-1] for text in texts(ledger, query)] == ["here", "everyone", "there"]


def test_an_old_memory_of_this_project_beats_hundreds_of_newer_equals(ledger, load):
    others = [{"content": f"Tests run nightly on node {n}", "project": "there"} for n in range(300)]
    load([{"content": "Tests run nightly on our own node", "project": "here"}], others)
    ledger.project = "here"
    assert texts(ledger, "when do the tests run")[0] == "Tests run nightly on our own node"


def test_a_deprecated_memory_falls_behind_its_equal(ledger):
    ledger.remember("The cache lives in Redis")
    newer = ledger.remember("The cache lives in Memcached")
    for first in ("Memcached", "Redis"):
        assert texts(ledger, "cache")[0].endswith(first)
        assert texts(ledger, "where does the cache live")[0].endswith(first)
        ledger.deprecate(newer["id"])


def test_a_long_text_does_not_win_by_having_every_word(ledger, load):
    load(["Backups go to cold storage."], [" ".join(OTHERS) + " Backups, cold, storage."])
    assert texts(ledger, "are backups in cold storage")[0] == "Backups go to cold storage."


def test_of_equal_hits_the_one_more_about_the_word_is_first(ledger, load):
    load(["Kafka topics, Kafka brokers and Kafka lag."], ["Lunch, a walk, some Kafka and bed."], OTHERS[:5])
    assert texts(ledger, "kafka")[0].startswith("Kafka topics")


def test_duplicates_crowd_nothing_out(ledger):
    ledger.remember("A build is green.")
    with store_of(ledger).index.write() as writer:
        writer.append_all([build_draft("The build is red.")] * 300)
    assert texts(ledger, "why is the build red") == ["The build is red.", "A build is green."]


def test_in_a_large_store_filters_pages_and_common_words_lose_nothing(ledger, load, monkeypatch):
    choose = random.Random(1)
    notes = [f"common {'rare ' * (n % 5 == 0)}{choose.choice(['alpha', 'beta'])} n{n}" for n in range(400)]
    load([{"content": "common needle", "tags": ["wanted"]}], notes)
    query = "common rare alpha"
    assert texts(ledger, query, tag="wanted") == ["common needle"]

    paged, cursor = [], None
    while (reply := ledger.recall(query, limit=90, cursor=cursor))["entries"]:
        paged += [entry["content"] for entry in reply["entries"]]
        if not (cursor := reply.get("nextCursor")):
            break
    assert paged == texts(ledger, query, limit=-1)
    assert sorted(paged) == sorted([*notes, "common needle"])
    assert all(text.startswith(query) for text in paged[:10])


def test_locomo_evidence_is_found():
    conversation = sets.read_conversation(needs.shared("locomo") / "30-memories.jsonl")
    with sets.holding(conversation.memories) as (ledger, keys):
        found = quality.score_recall(ledger, keys, conversation.questions)
    assert mean(found["evidence in the top 10"]) >= 0.76


def test_a_letter_with_symbols_is_a_name_of_its_own(ledger):
    texts = ["I like C++17 a lot", "C# is used in tools", "vitamin C helps"]
    for text in texts:
        ledger.remember(text)
    for query, expected in (("c++", texts[:1]), ("C#", texts[1:2]), ("c", texts)):
        assert sorted(entry["content"] for entry in ledger.recall(query)["entries"]) == sorted(expected)
    assert ledger.recall("what do we write in C++?")["entries"][0]["content"] == texts[0]
    assert ledger.audit()["valid"]
