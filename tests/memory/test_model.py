"""Random sequences of every operation, against a model that is a few lines of plain arithmetic."""

import io
import random
from dataclasses import dataclass

import pytest

from ledger import InputError
from ledger.proof.verifier.bundle import verify_bundle
from tests.clock import WEEK, Clock


@dataclass
class Memory:
    text: str
    used: int
    fitness: int = 1_000_000
    accesses: int = 0
    reinforcements: int = 0
    archived: bool = False
    replaced_by: str | None = None

    @property
    def active(self):
        return not self.archived and not self.replaced_by


class Run:
    def __init__(self, ledger, clock, seed):
        self.ledger, self.clock, self.random, self.model = ledger, clock, random.Random(seed), {}
        self.words = (f"w{number}x" for number in range(10_000))

    def pick(self):
        id = self.random.choice(list(self.model))
        return id, self.model[id]

    def add(self, write):
        """Call `write` with a new word, and add the memory that it stores to the model."""
        word = next(self.words)
        id = write(word)["id"]
        self.model[id] = Memory(word, self.clock.ms)
        return id

    def remember(self):
        self.add(lambda word: self.ledger.remember(word, ["a", "B"][: self.random.randrange(3)]))

    def find_latest(self, id):
        """Return the last stored version. The model does not know where forgotten ones linked."""
        return self.model[self.ledger.without_receipts().get_memory(id).get("latest", id)]

    def supersede(self):
        id, _ = self.pick()
        old = self.find_latest(id)
        old.replaced_by = self.add(lambda word: self.ledger.remember(word, supersedes=id))

    def correct(self):
        id, old = self.pick()
        old.fitness //= 2
        old = self.find_latest(id)
        old.replaced_by = self.add(lambda word: self.ledger.log_correction(word, "so", memory_id=id))
        self.add(lambda word: self.ledger.create_antipattern(correction_id=old.replaced_by, content=word))

    def relate(self):
        (source, newer), (target, older) = self.pick(), self.pick()
        relation = self.random.choice(["supersedes", "supports"])
        try:
            self.ledger.relate(source, target, relation)
        except InputError:
            later = newer.replaced_by
            while later in self.model and later != target:
                later = self.model[later].replaced_by
            assert source == target or (later == target != newer.replaced_by)
        else:
            if relation == "supersedes":
                older.replaced_by = source
                if newer.replaced_by == target:
                    newer.replaced_by = None

    def recall(self):
        id, memory = self.pick()
        assert [entry["id"] for entry in self.ledger.recall(memory.text)["entries"]] == [id] * memory.active
        if memory.active:
            memory.accesses, memory.used = memory.accesses + 1, self.clock.ms
            self.ledger.flush()

    def reinforce(self):
        id, memory = self.pick()
        self.ledger.reinforce(id)
        memory.fitness = min(max(memory.fitness + 100_000, 200_000), 1_000_000)
        memory.reinforcements += 1
        memory.used, memory.archived, memory.replaced_by = self.clock.ms, False, None

    def deprecate(self):
        id, memory = self.pick()
        self.ledger.deprecate(id)
        memory.fitness //= 2

    def wait(self):
        self.clock.move(self.random.uniform(0, 4 * WEEK))

    def decay(self):
        self.ledger.decay_fitness()
        for memory in self.model.values():
            while self.clock.ms - memory.used >= WEEK * 1000:
                memory.fitness, memory.used = memory.fitness * 95 // 100, memory.used + WEEK * 1000

    def archive(self):
        self.ledger.archive_low_fitness(threshold=0.45)
        for memory in self.model.values():
            memory.archived |= memory.fitness < 450_000

    def forget(self):
        if len(self.model) > 2:
            self.ledger.forget(id := self.pick()[0])
            del self.model[id]

    def step(self):
        self.random.choice(
            [self.remember, self.supersede, self.correct, self.relate, self.archive, self.forget]
            + [self.recall, self.reinforce, self.deprecate, self.wait, self.decay] * 2
        )()
        for memory in self.model.values():
            memory.archived |= memory.fitness < 200_000
        active = {id for id, memory in self.model.items() if memory.active}
        assert {entry["id"] for entry in self.ledger.list_memories(limit=-1)["entries"]} == active


def states(ledger):
    ledger = ledger.without_receipts()  # each of which has a nonce of its own
    return [ledger.get_memory(entry["id"]) for entry in ledger.timeline(limit=-1)["entries"]]


@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_agrees_with_the_model_and_replays(machine, monkeypatch, seed):
    ledger = machine(agent=True)
    run = Run(ledger, Clock(monkeypatch), seed)
    run.remember()
    for _ in range(80):
        run.step()

    assert {entry["id"] for entry in ledger.timeline(limit=-1)["entries"]} == set(run.model)
    for id, memory in run.model.items():
        shown = ledger.get_memory(id)
        assert (shown["fitness"], shown["archived"]) == (memory.fitness / 1e6, memory.archived)
        assert (shown["accessCount"], shown["reinforcementCount"]) == (memory.accesses, memory.reinforcements)
        assert shown["history"][-1]["fitness"] == shown["fitness"]
    assert ledger.audit()["valid"]

    before = states(ledger)
    assert ledger.repair()["audit"]["valid"] and states(ledger) == before
    ledger.export(out := io.BytesIO())
    out.seek(0)
    assert verify_bundle(out).intact
