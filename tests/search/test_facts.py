"""Recall on what a coding agent saves: inexact words, scores, and facts that go stale."""

import json
from statistics import mean

import pytest

from ledger import InputError
from mcp_server import agent
from tests.bench import quality, sets
from tests.bench.stores import write_lines
from tests.insides import as_caller
from tests.search.paraphrases import OTHERS

LEAST = agent.DEFAULTS["recall"]["min_score"]


def texts(ledger, query, **options):
    return [entry["content"] for entry in ledger.recall(query, **options)["entries"]]


@pytest.fixture
def filled(ledger):
    for text in OTHERS[:20]:
        ledger.remember(text)
    return ledger


INEXACT = {
    "Authentication uses signed cookies.": ["how does auth work", "authentcation", "uathentication"],
    "Staging runs on Kubernetes.": ["kuberntes", "where is kubernetse", "kube"],
    "The config lives in etc.": ["where is the configuration"],
    "The depot is in Wrocław.": ["wroclaw"],
    "Søren and Đorđe review the œuvre.": ["soren", "dorde", "oeuvre"],
    "Rechnungen müssen aufbewahrt werden.": ["Rechnung aufbewahren"],
    "Las facturas se guardaron.": ["guardar factura"],
    "Блокировка репозитория устарела.": ["блокировки в репозитории"],
}


def test_typos_beginnings_marks_and_endings(filled):
    for text in INEXACT:
        filled.remember(text)
    for text, queries in INEXACT.items():
        for query in queries:
            assert texts(filled, query, min_score=LEAST)[:1] == [text], query


def test_an_exact_word_beats_its_variants(ledger):
    for text in ("The port is 80.", "The portfolio is here.", "The porter is here."):
        ledger.remember(text)
    assert texts(ledger, "port")[0] == "The port is 80."


def test_an_id_or_a_time_finds_its_memories(ledger, tmp_path):
    rows = [
        {"content": f"Note {day}.", "createdAt": f"2026-{day}T12:00:00Z"}
        for day in ("01-05", "01-31", "02-02")
    ]
    ledger.import_file(write_lines(tmp_path / "notes.jsonl", rows))
    id = ledger.remember("Fresh.")["id"]
    for query in (id, id[:12], f"what was {id} about", "today", "what did we do today?"):
        assert texts(ledger, query, min_score=LEAST) == ["Fresh."], query
    assert texts(ledger, "January 2026", min_score=LEAST) == ["Note 01-31.", "Note 01-05."]


@pytest.mark.parametrize("lines", [150, 6000])
def test_a_pasted_traceback_is_searched_by_its_telling_words(filled, lines):
    fix = "PoolTimeout under load means that pgbouncer has too few connections."
    filled.remember(fix)
    frames = "".join(f'  File "/srv/lib/m{n}.py", line {n}, in call{n}\n' for n in range(lines))
    reply = filled.recall(f"Traceback:\n{frames}PoolTimeout: no connections from pgbouncer", min_score=LEAST)
    assert reply["entries"][0]["content"] == fix
    assert ("most telling words" in reply.get("note", "")) == (lines > 150)


def test_the_budget_counts_bytes(machine):
    ledger = machine(reply_chars=40_000)
    for number in range(20):
        ledger.remember(f"{number} " + "数据库的密钥放在保险库里。" * 150)
    reply = ledger.recall("密钥")
    assert reply["truncated"] and 20_000 < len(json.dumps(reply, ensure_ascii=False).encode()) <= 40_000


def test_a_score_says_how_good_a_match_is(filled):
    filled.remember("The staging database listens on port 5433.")
    filled.remember("Yes, you can go ahead with refunds under ten euros.")
    queries = ("staging database port", "which port does the mail relay in Frankfurt use", "yes go ahead")
    good, partial, chatter = (filled.recall(query)["entries"][0]["score"] for query in queries)
    assert 1 >= good > 0.6 and 0.5 > partial > 0 and good > chatter
    assert [bool(texts(filled, query, min_score=0.5)) for query in queries[:2]] == [True, False]
    with pytest.raises(InputError, match="between 0 and 1"):
        filled.recall("port", min_score=50)


def test_another_project_needs_a_strong_match(machine):
    ledger = machine(project="here")
    ledger.remember("The staging database listens on port 5433.", project="there")
    assert texts(ledger, "which port does the mail relay use", min_score=LEAST) == []
    assert texts(ledger, "staging database listens on which port", min_score=LEAST)


def test_saved_facts_lend_no_words_but_turns_do(ledger):
    turns = "Ana: I booked the Lisbon flights.", "Ben: Great, for March then.", "Ana: Yes."
    for text in (
        *turns,
        "CI uses Go.",
        "Lint is strict.",
        "Deploy: push a release tag.",
        "Tests: set REDIS_URL.",
    ):
        ledger.remember(text)
    assert set(texts(ledger, "when are the Lisbon flights")) == set(turns)
    assert texts(ledger, "how do I deploy a release") == ["Deploy: push a release tag."]


def test_a_long_memory_shows_the_passage_that_matches(ledger):
    filler = " ".join(OTHERS[:40])
    ledger.remember(f"{filler} The quarantine bucket is purged nightly. {filler}")
    (entry,) = ledger.recall("when is the quarantine purged", passage_chars=200)["entries"]
    assert "purged nightly" in entry["content"] and len(entry["content"]) <= 204 and entry["truncated"]


def test_remember_names_lookalikes_and_supersedes_nothing(machine):
    ledger = machine(project="here")
    old = ledger.remember("Deploys go out on Tuesdays at ten.", similar=True)
    ledger.remember("Deploys go out on Mondays at ten.", project="there")
    assert "similar" not in old and "similar" not in ledger.remember("Lunch is at noon.", similar=True)
    new = ledger.remember("Deploys go out on Thursdays at ten.", similar=True)
    assert [(each["id"], each["content"][:20]) for each in new["similar"]] == [
        (old["id"], "Deploys go out on Tu")
    ]
    assert new["id"] in new["note"] and "supersededBy" not in ledger.get_memory(old["id"])


def test_a_hit_brings_its_later_lookalike_along_with_a_score_of_its_own(filled):
    old = filled.remember("The cache backend for sessions is Memcached.", ["cache"])["id"]
    new = filled.remember("Sessions moved to Redis.", ["cache"])["id"]
    first, second = filled.recall("is memcached what we use", min_score=LEAST)["entries"]
    assert (first["id"], second["id"]) == (old, new) and first["score"] > second["score"]
    assert "newer" not in first
    filled.relate(new, old, "supersedes")
    assert texts(filled, "memcached") == []


def test_of_two_statements_of_one_fact_the_later_is_first_and_both_are_shown(filled):
    stated = [f"The chair of the ethics board is {name}." for name in ("Ada", "Grace Brewster Murray Hopper")]
    for text in stated:
        filled.remember(text)
    assert texts(filled, "Who chairs the ethics board?", min_score=LEAST) == stated[::-1]


def test_cues_find_a_memory_that_shares_no_word_with_the_question(filled):
    text, question = (
        "Every user-facing change needs a line in CHANGES.md.",
        "Do I need a release note for this fix?",
    )
    filled.remember(text, cues=["Should I write release notes?", "finishing a bug fix"])
    (entry, *_) = filled.recall(question, min_score=0.3)["entries"]
    assert entry["content"] == text and "cues" not in entry


def unasked(ledger, prompt):
    return [note.text for note in as_caller(ledger, role="hook").hook_relevant(prompt).notes]


def test_a_shared_folder_name_brings_nothing_unasked(machine):
    ledger = machine(project="here")
    subjects = (
        "parser,colours,prompts,globals,testing,shell completion,errors,formatting,types,pager,utils,core"
    )
    for subject in subjects.split(","):
        ledger.remember(f"The code for {subject} lives in src/pkg/{subject.replace(' ', '_')}.py.")
    assert unasked(ledger, "Add a flag to the version command in src/pkg/decorators.py") == []
    assert len(unasked(ledger, "Shell completion is broken for zsh")) == 1


SERVICES = ("billing", "checkout", "search", "mailing")
SMALL_TALK = {
    "ja bitte, mach weiter mit dem Rest": [
        "Der Rest der Migration läuft mit dem nächsten Release.",
        "Bitte vor dem Deployment mit dem Team sprechen.",
        "Die Tests laufen weiter mit Postgres 15.",
        "Rechnungen werden zehn Jahre aufbewahrt.",
    ],
    # This language has no list of everyday words.
    "ja tack, gör så med de andra": [
        "De andra tjänsterna startas med docker compose.",
        "Gör en säkerhetskopia så att inget går förlorat.",
        "Testerna körs med pytest varje natt.",
        "Fakturor sparas i tio år.",
    ],
}


@pytest.mark.parametrize("prompt", SMALL_TALK)
def test_small_talk_brings_nothing_unasked_in_another_language(machine, prompt):
    ledger = machine(project="here")
    for text in SMALL_TALK[prompt]:
        ledger.remember(text)
    assert unasked(ledger, prompt) == []
    assert unasked(ledger, SMALL_TALK[prompt][-1]) == SMALL_TALK[prompt][-1:]


def test_rewordings_take_one_place_unasked(machine):
    ledger = machine(project="here")
    other = "Dependencies of the web app go in apps/web/package.json, never in the root."
    wordings = [
        "Use pnpm to install dependencies.",
        "This repository uses pnpm, not npm, to install packages.",
        "Always install dependencies with pnpm.",
        "Install packages with pnpm; npm breaks the lockfile.",
    ]
    for text in (*OTHERS[:20], other, *wordings):
        ledger.remember(text)
    shown = unasked(ledger, "Install lodash with pnpm as a dependency of the web app")
    assert other in shown and len(set(shown) & set(wordings)) == 1


@pytest.mark.parametrize(
    "update", ["We moved it: staging now has its database on 5433.", "Staging has its database on 5433."]
)
def test_an_update_comes_unasked_though_the_old_fact_was_said_twice(ledger, update):
    for text in (
        "The staging database listens on port 5432.",
        "Staging's database is listening on port 5432.",
        update,
    ):
        ledger.remember(text)
    assert update in unasked(ledger, "which port does the staging database listen on?")


SAID_AGAIN = {
    "where is the staging database hosted?": (
        "The staging database is hosted on Heroku.",
        "Staging's database is hosted on Heroku.",
        "Render runs the staging database.",
    ),
    "who reviews billing pull requests?": (
        "Maria reviews the billing pull requests.",
        "Billing pull requests are reviewed by Maria.",
        "Omar takes the billing pull requests.",
    ),
    "when do production deploys happen?": (
        "Deploys to production happen on Tuesday.",
        "Production deploys happen every Tuesday.",
        "Production deploys are on Thursday.",
    ),
}


@pytest.mark.parametrize("prompt", SAID_AGAIN)
def test_an_update_with_no_number_and_no_word_for_change_is_no_rewording(filled, prompt):
    for text in SAID_AGAIN[prompt]:
        filled.remember(text)
    assert SAID_AGAIN[prompt][-1] in unasked(filled, prompt)


@pytest.mark.parametrize("times", [12, 60])
def test_what_was_said_many_times_comes_unasked_once(filled, times):
    notes = [f"Use pnpm to install dependencies (note {number})" for number in range(times)]
    filled.remember_many(notes)
    assert len(set(unasked(filled, "how do I install the dependencies?")) & set(notes)) == 1
    assert unasked(filled, "thanks, carry on with the next note") == []


def test_siblings_that_a_prompt_names_both_come(filled):
    notes = [f"The {name} service listens on port {8000 + n}." for n, name in enumerate(SERVICES)]
    for text in notes:
        filled.remember(text)
    assert set(
        unasked(filled, "which ports do the billing service and the checkout service listen on?")
    ) == set(notes[:2])


def test_a_word_for_today_brings_nothing_unasked_and_keeps_the_later_fact_first(filled):
    stated = [
        "The API rate limit is 100 requests a minute.",
        "We raised it: the API rate limit is now 500 requests a minute.",
    ]
    for text in stated:
        filled.remember(text)
    assert unasked(filled, "not today") == []
    assert texts(filled, "what is the API rate limit today?")[:2] == stated[::-1]


@pytest.mark.parametrize(("with_cues", "first", "top_5"), [(True, 0.68, 0.87), (False, 0.52, 0.74)])
def test_a_coding_set_is_answered(with_cues, first, top_5):
    """The weights were fitted on this set, so this only guards against a break. tests.bench.quality measures."""
    coding = sets.read_set(sets.OWN / "coding-hard")
    with sets.holding((coding if with_cues else coding.without_cues()).memories) as (ledger, keys):
        found = quality.score_recall(ledger, keys, coding.questions)
    assert mean(found["first"]) >= first and mean(found["top 5"]) >= top_5


def test_corrections_are_not_alike_for_their_labels(ledger):
    ledger.log_correction("ran npm install", "use pnpm")
    ledger.create_antipattern(correction_id=ledger.log_correction("skipped the linter", "run ruff")["id"])
    assert len(texts(ledger, "npm")) == 1


def test_a_word_that_is_there_is_found_however_long_or_many_its_memories(ledger):
    ledger.remember(" ".join(f"filler{number}" for number in range(800)) + " redis")
    for number in range(20):
        ledger.remember("今天讨论了很多别的事情。" * 60 + f"数据库迁移 {number}")
    assert [ledger.recall(query, min_score=LEAST, limit=5)["count"] for query in ("redis", "数据库迁移")] == [
        1,
        5,
    ]


def test_a_short_request_about_what_is_on_the_screen_needs_more_than_a_shared_word(ledger):
    ledger.remember("The nightly loop exports invoices to the archive bucket")
    assert not unasked(ledger, "tidy up this messy loop")
    assert unasked(ledger, "fix this nightly invoice export")
