"""`deprecate` means that a memory is wrong, so it stops coming unasked."""

import pytest

from ledger import InputError
from ledger.search.triggers import to_action
from ledger.system.progress import no_progress
from tests.insides import as_caller, store_of
from tests.memory.test_spaces import SHOP, sync, team  # noqa: F401

TEXT = "The staging database listens on port 5433"


def unasked(ledger):
    """Return whether the text comes in a briefing, in a prompt's notes, and as a reminder."""
    hook = as_caller(ledger, role="hook")
    found = hook.hook_briefing(), hook.hook_relevant(TEXT), hook.hook_triggered(to_action("psql", []))
    ways = [any(note.text == TEXT for note in each.notes) for each in found]
    return [TEXT in ledger.briefing()["briefing"], *ways]


def comes(ledger):
    (everywhere,) = set(unasked(ledger))
    return everywhere


@pytest.fixture
def callers(machine):
    person = machine(project=SHOP)
    for text in ("Invoices have no gaps", "Releases are cut on Mondays", "Logs are kept for a month"):
        person.remember(text)
    return {"person": person, "agent": machine(project=SHOP, agent=True)}


@pytest.mark.parametrize("type", ["fact", "antipattern"])
@pytest.mark.parametrize(
    ("writer", "raters", "still_comes"),
    [
        ("agent", ["agent"], False),
        ("agent", ["person"], False),
        ("person", ["person"], False),
        ("person", ["agent"], True),
        ("person", ["agent", "agent"], True),
        ("person", ["person", "agent"], False),
    ],
)
def test_a_disputed_memory_comes_only_when_asked_for(callers, type, writer, raters, still_comes):
    person, agent = callers.values()
    id = callers[writer].remember(TEXT, type=type, when=["psql*"])["id"]
    assert comes(person) and "disputed" not in person.get_memory(id)
    for rater in raters:
        reply = callers[rater].deprecate(id)
    assert reply["fitness"] == 0.5 ** len(raters)
    for is_replayed in (False, True):
        if is_replayed:
            store_of(person).index.rebuild(no_progress)
        assert comes(person) == still_comes == ("disputed" in person.briefing()["briefing"])
        assert agent.recall(TEXT)["entries"][0]["disputed"] and agent.get_memory(id)["disputed"]
    person.reinforce(id)
    assert "disputed" not in person.get_memory(id) and comes(person)


def test_an_archive_is_no_dispute_and_a_restore_ends_one(callers):
    person = callers["person"]
    id = person.remember(TEXT, when=["psql*"])["id"]
    person.archive([id])
    assert "disputed" not in person.get_memory(id)
    person.deprecate(id)
    person.restore([id])
    assert "disputed" not in person.get_memory(id) and comes(person)


def test_a_pin_overrules_an_earlier_dispute_and_yields_to_a_persons_later_one(callers):
    person, agent = callers.values()
    id = agent.remember(TEXT, when=["psql*"])["id"]
    for expected, step in ((False, person.deprecate), (True, person.pin)) * 2:
        step(id)
        assert comes(person) == expected


@pytest.mark.parametrize("rater", ["agent", "person"])
def test_a_change_of_labels_keeps_a_dispute(callers, rater):
    person, agent = callers.values()
    callers[rater].deprecate(id := agent.remember(TEXT, when=["psql*"])["id"])
    (id,) = person.retag([id], add=["db"])["ids"]
    assert person.get_memory(id)["disputed"] and not comes(person)
    assert "disputed" not in person.get_memory(person.edit(id, content="It is 5434")["id"])


def test_an_agent_cannot_turn_on_a_rule_that_a_person_disputes(callers):
    person, agent = callers.values()
    person.deprecate(id := person.remember(TEXT, type="antipattern", when=["psql*"])["id"])
    with pytest.raises(InputError) as refused:
        agent.reinforce(id)
    assert refused.value.command == ["memseal", "restore", id]
    agent.archive_low_fitness(threshold=0.9)
    assert not comes(person)


def test_the_reply_says_how_to_bring_back_what_it_had_replaced(callers):
    person, agent = callers.values()
    right = agent.remember(TEXT, when=["psql*"])["id"]
    wrong = agent.remember("Staging is gone", supersedes=right)["id"]
    (wrong,) = person.retag([wrong], add=["db"])["ids"]
    reply = agent.deprecate(wrong)
    assert reply["replaced"] == [right] and ("reinforce", right) in reply["note"].parts
    assert not comes(person)
    assert "conflictsWith" not in agent.reinforce(right)
    assert comes(person) and "replaced" not in agent.deprecate(wrong)


def test_a_teammates_dispute_silences_a_shared_memory_unless_i_pinned_it(team, machine):  # noqa: F811
    ana, ben = team
    id = machine("ana", agent=True, project="elsewhere").remember(TEXT, project="", when=["psql*"])["id"]
    (copy,) = ana.share([id], team="shop")["ids"]
    sync(ana, ben)
    assert comes(ana) and comes(ben)
    machine("ben", agent=True, project=SHOP).deprecate(copy)
    sync(ana, ben)
    assert not comes(ana) and not comes(ben)
    ana.pin([id])
    assert comes(ana) and not comes(ben)
