"""The agent profile stores no copy of a live memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.search.triggers import to_action
from tests.insides import as_caller

TEXT, SHOP = "Never force-push", "github.com/acme/shop"
LABELS = {"tags": ["git", "ci"], "type": "antipattern", "when": ["git push*"]}


@pytest.fixture
def agent(machine):
    return as_caller(machine(agent=True, project=SHOP), confined=True)


def live(ledger):
    return [entry["id"] for entry in ledger.list_memories(project="*")["entries"]]


def test_the_same_text_and_labels_give_the_same_id(agent):
    id = agent.remember(TEXT, **LABELS)["id"]
    for more in ({}, {"tags": ["CI", "git"]}, {"supersedes": id}):
        again = agent.remember(TEXT, similar=True, **LABELS | more)
        assert again["id"] == id and again["existing"] and not again.keys() & {"similar", "duplicateOf"}
    assert agent.timeline()["count"] == 1


def test_corrections_and_antipatterns_are_stored_once(agent):
    corrections = {agent.log_correction("Used npm", "Use pnpm")["id"] for _ in "12"}
    rules = {agent.create_antipattern(correction_id=min(corrections))["id"] for _ in "12"}
    assert set(live(agent)) == corrections | rules and len(live(agent)) == 2


@pytest.mark.parametrize(
    "other",
    [
        {"tags": []},
        {"type": "fact"},
        {"when": ["gh*"]},
        {"project": ""},
        {"private": True},
        {"category": "x"},
    ],
)
def test_another_label_makes_another_memory(agent, other):
    assert agent.remember(TEXT, **LABELS)["id"] != agent.remember(TEXT, **LABELS | other)["id"]
    assert len(live(agent)) == 2


def test_a_memory_that_is_out_of_recall_does_not_count(agent, ledger):
    ledger.archive([archived := agent.remember(TEXT)["id"]])
    agent.remember("Force-push freely", supersedes=(replaced := agent.remember(TEXT)["id"]))
    assert len({archived, replaced, agent.remember(TEXT)["id"]}) == 3


def test_a_stored_text_still_replaces_what_it_is_said_to(agent):
    old, id = agent.remember("Force-push freely")["id"], agent.remember(TEXT)["id"]
    reply = agent.remember(TEXT, supersedes=old)
    assert (reply["id"], reply["supersedes"]) == (id, old) and live(agent) == [id]


def test_new_cues_are_added_to_an_agents_memory_and_leave_a_persons_alone(agent, machine):
    agent.remember(TEXT, cues=["rewrite history"])
    id = agent.remember(TEXT, cues=["push is rejected"])["id"]
    assert live(agent) == [id] and agent.get_memory(id)["cues"] == ["push is rejected", "rewrite history"]
    rule = machine(project=SHOP).remember(TEXT, **LABELS)["id"]
    assert agent.remember(TEXT, cues=["push is rejected"], **LABELS)["id"] == rule


def test_saving_again_ends_an_agents_dispute_but_not_a_persons(agent, ledger):
    id = agent.remember(TEXT)["id"]
    for rater, is_disputed in ((agent, False), (ledger, True)):
        rater.deprecate(id)
        assert agent.remember(TEXT)["id"] == id and ("disputed" in agent.get_memory(id)) == is_disputed


def test_a_rule_for_everywhere_is_saved_for_each_project_in_which_it_must_stop(agent, machine):
    other = as_caller(machine(agent=True, project="blog"), confined=True)
    assert len({each.remember(TEXT, project="", **LABELS)["id"] for each in (agent, other) * 2}) == 2
    for each in (agent, other):
        (note,) = as_caller(each, role="hook").hook_triggered(to_action("git push", [])).notes
        assert note.stops


def test_writers_that_race_store_it_once(agent, machine):
    agent.remember("The store exists")
    agents = [as_caller(machine(agent=True, project=SHOP), confined=True) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda each: each.remember(TEXT)["id"], agents))) == 1


def test_other_callers_get_copies_and_a_stop_prints_the_rule_once(machine):
    agent = machine(agent=True, project=SHOP)
    assert len({agent.remember(TEXT, **LABELS)["id"] for _ in "123"}) == 3
    assert len(as_caller(agent, role="hook").hook_triggered(to_action("git push", [])).notes) == 1
