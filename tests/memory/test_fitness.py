import time

import pytest

from ledger import InputError
from ledger.api.upkeep import decay_if_due
from tests.clock import WEEK, Clock
from tests.insides import store_of
from tests.memory.refusals import refused


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def ids(reply):
    return [entry["id"] for entry in reply["entries"]]


def wait_until(condition):
    for _ in range(2000):
        if condition():
            return
        time.sleep(0.01)


def test_reinforce_and_deprecate_at_their_bounds(ledger):
    id = ledger.remember("a fact")["id"]
    assert ledger.reinforce(id)["fitness"] == 1.0
    replies = [ledger.deprecate(id) for _ in range(5)]
    assert [reply["fitness"] for reply in replies] == [0.5, 0.25, 0.125, 0.0625, 0.03125]
    assert [reply["archived"] for reply in replies] == [False, False, True, True, True]
    missed = ledger.recall("fact")
    assert (missed["count"], missed["archivedMatches"]) == (0, 1)
    assert ids(ledger.recall("fact", include_archived=True)) == ids(ledger.timeline()) == [id]
    assert [ledger.reinforce(id)["fitness"] for _ in range(3)] == [0.2, 0.3, 0.4]
    assert ids(ledger.recall("fact")) == [id]


def test_thresholds_mean_below(ledger):
    id = ledger.remember("a fact")["id"]
    for act in [ledger.deprecate] * 4 + [ledger.reinforce] * 3:
        act(id)
    assert ids(ledger.get_at_risk()) == [] and ids(ledger.get_at_risk(threshold=0.400001)) == [id]
    expected = {"status": "deprecated", "id": id, "fitness": 0.2, "archived": False, "reinforcementCount": 3}
    assert ledger.deprecate(id) == expected
    assert ids(ledger.get_at_risk()) == [id]
    assert ledger.archive_low_fitness()["archived"] == 0
    assert ledger.archive_low_fitness(threshold=0.200001, dry_run=True)["ids"] == [id]
    assert not ledger.get_memory(id)["archived"]
    assert ledger.archive_low_fitness(threshold=0.200001)["archived"] == 1
    assert ledger.get_memory(id)["archived"]
    assert ids(ledger.get_at_risk()) == ids(ledger.list_memories()) == []
    for bad in (-0.1, 1.1, float("nan")):
        with refused():
            ledger.archive_low_fitness(threshold=bad)


def test_three_idle_weeks_decay_once(ledger, clock):
    id = ledger.remember("a fact")["id"]
    clock.move(WEEK - 0.001)
    assert ledger.decay_fitness()["decayed"] == 0
    clock.move(2.5 * WEEK)
    assert ledger.decay_fitness(dry_run=True)["decayed"] == 1 and ledger.get_memory(id)["fitness"] == 1.0
    assert ledger.decay_fitness()["decayed"] == 1
    assert ledger.get_memory(id)["fitness"] == 0.857375
    checkpoint = ledger.checkpoint()
    assert ledger.decay_fitness()["decayed"] == 0 and ledger.checkpoint() == checkpoint
    clock.move(0.5 * WEEK + 0.001)
    ledger.decay_fitness()
    history = [(item["op"], item["fitness"]) for item in ledger.get_memory(id)["history"]]
    assert history == [("remember", 1.0), ("decay", 0.857375), ("decay", 0.814506)]


def test_use_stops_decay_and_long_idleness_archives(machine, clock):
    agent = machine(agent=True)
    used, idle = (agent.remember(text)["id"] for text in ("used often", "never asked for"))
    clock.move(31 * WEEK)
    agent.recall("often")
    assert (agent.decay_fitness()["archived"], agent.get_memory(used)["fitness"]) == (0, 1.0)
    clock.move(WEEK)
    assert agent.decay_fitness()["archived"] == 1 and agent.get_memory(idle)["archived"]


def test_an_agent_accesses_its_first_five_and_a_person_none(machine, ledger):
    for number in range(7):
        ledger.remember(f"note {number}")
    ledger.recall("note")
    ledger.briefing()
    agent = machine(agent=True)
    found = ids(agent.recall("note"))
    assert ledger.status()["records"] == 7
    agent.close()
    assert ledger.status()["records"] == 8
    assert [ledger.get_memory(id)["accessCount"] for id in found] == [1, 1, 1, 1, 1, 0, 0]


def test_accesses_are_saved_by_the_next_write_or_a_timer(machine, ledger, monkeypatch):
    agent = machine(agent=True)
    id = agent.remember("a note")["id"]
    agent.recall("note")
    with pytest.raises(InputError):
        agent.reinforce("mem_nothing")
    agent.remember("another")
    assert ledger.get_memory(id)["accessCount"] == 1
    agent.flush()
    monkeypatch.setattr("ledger.memory.accesses._DELAY", 0.01)
    agent.recall("note")
    wait_until(lambda: ledger.get_memory(id)["accessCount"] == 2)
    assert ledger.get_memory(id)["accessCount"] == 2


def test_promotions_at_their_bounds(machine):
    agent = machine(agent=True)
    types = "preference", "episodic", "fact", "fact", "context"
    categories = None, None, "decision", "system", None
    made = [agent.remember(f"word{n}", type=types[n], category=categories[n])["id"] for n in range(5)]
    for id in made[1:]:
        for _ in range(4):
            agent.reinforce(id)
    for _ in range(9):
        agent.recall("word0")
    assert ids(agent.get_promotions()) == []
    agent.recall("word0")
    for id in made[1:]:
        agent.reinforce(id)
    targets = {entry["id"]: entry["target"] for entry in agent.get_promotions()["entries"]}
    assert [targets[id] for id in made] == ["CLAUDE.md", *["Skill or Config"] * 2, *["Documentation"] * 2]
    agent.deprecate(made[1])
    steps = [(agent.reinforce(made[1])["fitness"], made[1] in ids(agent.get_promotions())) for _ in range(4)]
    assert steps[2:] == [(0.8, False), (0.9, True)]


def test_superseding(ledger):
    old = ledger.remember("deploy on monday")["id"]
    new = ledger.remember("deploy on friday", supersedes=old)["id"]
    (shown,) = ledger.recall("deploy")["entries"]
    assert (shown["id"], shown["supersedes"], ledger.get_memory(old)["supersededBy"]) == (new, [old], new)
    ledger.relate(old, new, "Supersedes")
    assert ids(ledger.recall("deploy")) == [old]
    third = ledger.remember("deploy daily", supersedes=old)["id"]
    with refused():
        ledger.relate(new, third, "supersedes")
    ledger.reinforce(new)
    assert set(ids(ledger.recall("deploy"))) == {new, third}


def test_relations_are_shown_from_both_ends(ledger):
    one, other = (ledger.remember(text)["id"] for text in ("one", "other"))
    ledger.relate(one[:10], other[4:], "supports")
    ledger.relate(one, other, "supports")

    def relations(id):
        found = ledger.get_memory(id)["relations"]
        return [(r["relation"], r["direction"], r["id"], r["status"]) for r in found]

    assert relations(one) == [("supports", "out", other, "ok")]
    assert relations(other) == [("supports", "in", one, "ok")]
    bad = {"itself": (one, one, "x"), "empty": (one, other, " "), "more than one": ("mem_", other, "x")}
    for cause, args in bad.items():
        with pytest.raises(InputError, match=cause):
            ledger.relate(*args)
    ledger.forget(other)
    assert relations(one)[0][3] == "forgotten"


def test_auto_decay_runs_once_a_day(machine, ledger, clock):
    id = ledger.remember("one")["id"]
    clock.move(3600)
    other = ledger.remember("other")["id"]
    clock.move(WEEK - 3600)
    decay_if_due(store_of(ledger))
    clock.move(24 * 3600 - 1)
    decay_if_due(store_of(ledger))
    assert [ledger.get_memory(each)["fitness"] for each in (id, other)] == [0.95, 1.0]
    clock.move(1)
    machine().start_background(auto_decay=True)
    wait_until(lambda: ledger.get_memory(other)["fitness"] < 1)
    assert ledger.get_memory(other)["fitness"] == 0.95
