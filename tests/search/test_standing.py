"""What a memory's fitness, project, space and exact characters do to its place in recall."""

import pytest

from tests.memory.test_spaces import team  # noqa: F401


def ids(reply):
    return [entry["id"] for entry in reply["entries"]]


def contents(reply):
    return [entry["content"] for entry in reply["entries"]]


def test_fitness_affects_recall(ledger):
    first, second = (ledger.remember(f"deploy on {day}")["id"] for day in ("monday", "friday"))
    ledger.deprecate(second)
    assert ids(ledger.recall("deploy")) == [first, second]
    ledger.deprecate(first)
    ledger.deprecate(first)
    assert ids(ledger.recall("deploy")) == ids(ledger.list_memories()) == [second, first]


@pytest.mark.parametrize(("query", "rival"), [("100%", "100x"), ("a_b-c", "a b c"), ("$5", "5")])
def test_the_literal_match_comes_first(ledger, query, rival):
    for text in (f"It is about {query} or so", f"{rival} more", f"{rival} less"):
        ledger.remember(text)
    first, *others = ledger.recall(query)["entries"]
    assert query in first["content"] and all(each["score"] < first["score"] for each in others)


def test_the_substring_fallback_takes_every_character_literally(ledger):
    odd = 'rate 97%_ish! "quoted\\path"\nnext'
    ledger.remember(odd, ["Misc-Tag"])
    ledger.remember("rate 97ab")
    for query in ("%_", "!", "ed\\pa", "\\", '"', "isc-ta"):
        assert contents(ledger.recall(query)) == [odd]
    for query in ("ntentHas", "__", "\0"):
        assert ledger.recall(query)["count"] == 0


def test_a_personal_fact_is_shown_with_the_teams_update_and_can_be_replaced_by_it(team):  # noqa: F811
    ana, _ = team
    old = ana.remember("The staging database listens on port 5432", private=True)["id"]
    new = ana.remember("The staging database now listens on port 5433", similar=True)
    assert [(each["id"], each["space"]) for each in new["similar"]] == [(old, "personal")]
    assert new["id"] in ids(ana.recall("staging database port 5432", min_score=0.02))
    ana.relate(new["id"], old, "supersedes")
    assert ana.get_memory(old)["archived"]


def test_the_project_ranks(machine):
    here, there = machine(project="here"), machine(project="there")
    here.remember("build with make", category="decision")
    there.remember("build with cargo", category="decision")
    there.remember("short answers", type="preference")
    there.remember("true everywhere", project="")
    assert contents(here.recall("build")) == ["build with make", "build with cargo"]
    assert contents(there.recall("build")) == ["build with cargo", "build with make"]


def test_a_shared_memory_keeps_its_place(team):  # noqa: F811
    ana, _ = team
    text = "The staging database listens on port 5433"
    project, ana.project = ana.project, "elsewhere"
    shared = ana.remember(text, project="")["id"]
    ana.project = project
    ana.share([shared], team="shop")
    for other in (
        "The production database listens on port 5432",
        "Staging is rebuilt nightly",
        "Ports are in a file",
    ):
        ana.remember(other)
    assert contents(ana.recall("which port does the staging database listen on?"))[0] == text
