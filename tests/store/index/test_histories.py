"""Three machines act at random and sync in any order. Each index must equal one rebuilt from its log."""

import itertools
import random
from collections import Counter
from contextlib import suppress

import pytest

from ledger import InputError, Ledger
from ledger.store.index import staging
from ledger.store.index.schema import STATE_COLUMNS
from ledger.sync.replication import plan
from tests.clock import WEEK, Clock
from tests.insides import store_of
from tests.needs import SOAK
from tests.store.edits import files_holding
from tests.store.index.tables import assert_equals_rebuilt
from tests.sync.sharing import exported, key_of, one_person

SEEDS = range(40) if SOAK else [1]
WORDS = ["deploy", "deploys", "invoice", "getUserId", "src/app.py", "数据库", "naïve", "c++", "why?"]


class History:
    """Each `do_` method is one step on one machine."""

    def __init__(self, machine, folder, clock, seed):
        self.chance, self.folder, self.clock = random.Random(seed), folder, clock
        self.machines = one_person(*(machine(name, project="") for name in "abc"))
        self.stranger = machine("stranger", project="")
        self.numbers, self.forgotten, self.done = itertools.count(), [], Counter()

    def step(self):
        weights = {"remember": 6, "supersede": 3, "relate": 4, "pull": 8, "forget": 2, "decay": 2}
        names = [name[3:] for name in dir(self) if name.startswith("do_")]
        (name,) = self.chance.choices(names, [weights.get(name, 1) for name in names])
        self.clock.move(1)
        with suppress(InputError):  # such as a ring that this machine can see
            getattr(self, f"do_{name}")(self.chance.choice(self.machines))
            self.done[name] += 1

    def text(self):
        return " ".join([f"zq{next(self.numbers)}xjv", *self.chance.choices(WORDS, k=3)])

    def pick(self, ledger):
        entries = ledger.timeline(limit=-1)["entries"]
        return self.chance.choice(entries) if entries else {"id": "none"}

    def other(self, ledger):
        return self.chance.choice([each for each in self.machines if each is not ledger])

    def send(self, source, ledger, trust=(), **options):
        ledger.import_file(exported(source, self.folder / "bundle.json", **options), trust=trust)

    def do_remember(self, ledger):
        ledger.remember(
            self.text(), self.chance.sample(WORDS, 1), category=self.chance.choice([None, "decision"])
        )

    def do_supersede(self, ledger):
        ledger.remember(self.text(), supersedes=self.pick(ledger)["id"])

    def do_relate(self, ledger):
        relation = self.chance.choice(["supersedes", "supersedes", "supports"])
        ledger.relate(self.pick(ledger)["id"], self.pick(ledger)["id"], relation)

    def do_ring(self, ledger):
        ids = [ledger.remember(self.text())["id"] for _ in range(3)]
        self.send(ledger, other := self.other(ledger))
        ledger.relate(ids[1], ids[0], "supersedes")
        ledger.relate(ids[2], ids[1], "supersedes")
        other.relate(ids[0], ids[2], "supersedes")

    def do_reinforce(self, ledger):
        ledger.reinforce(self.pick(ledger)["id"])

    def do_deprecate(self, ledger):
        ledger.deprecate(self.pick(ledger)["id"])

    def do_access(self, ledger):
        with Ledger(ledger.data_dir, ledger.key_dir, agent=True, project="") as agent:
            agent.recall(self.chance.choice(WORDS))

    def do_put(self, ledger):
        key = f"cust/{self.chance.randrange(3)}"
        if self.chance.random() < 0.7:
            ledger.put(key, self.text())
        else:
            ledger.delete(key)

    def do_move(self, ledger):
        ledger.edit(self.pick(ledger)["id"], **self.chance.choice([{"private": True}, {"project": "shop"}]))

    def do_decay(self, ledger):
        self.clock.move(self.chance.choice([1.5, 4, 20]) * WEEK)
        ledger.decay_fitness()

    def do_undo(self, ledger):
        ledger.undo_decay()

    def do_archive(self, ledger):
        ledger.archive_low_fitness(threshold=self.chance.choice([0.4, 0.6, 0.9]))

    def do_forget(self, ledger):
        entry = self.pick(ledger)
        reply = ledger.forget(entry["id"])
        if not reply["sameText"]:
            self.forgotten.append(word := entry["content"].split()[0])
            assert not self.files_holding(ledger, word)

    def do_pull(self, ledger):
        self.send(self.other(ledger), ledger, everyone=self.chance.random() < 0.3)

    def do_selection(self, ledger):
        source = self.other(ledger)
        self.send(source, ledger, ids=[self.pick(source)["id"] for _ in range(5)])

    def do_stranger(self, ledger):
        self.stranger.remember(self.text())
        ledger.trust_add(key_of(self.stranger), name="Sam")
        self.send(self.stranger, ledger)
        self.stranger.trust_add(key_of(ledger), name="Ana")
        self.send(ledger, self.stranger)
        self.stranger.deprecate(self.pick(self.stranger)["id"])
        self.send(self.stranger, ledger)

    def do_drop(self, ledger):
        ledger.trust_remove("Sam", drop=True)

    def files_holding(self, ledger, word):
        ledger.close()
        return files_holding(ledger, word)

    def converge(self):
        for ledger in self.machines:
            ledger.trust_add(key_of(self.stranger), name="Sam")
            self.send(self.stranger, ledger)
        for _ in range(2):
            for source, ledger in itertools.permutations(self.machines, 2):
                self.send(source, ledger)


def states(ledger):
    with store_of(ledger).index.read() as snapshot:
        return sorted(snapshot.index.execute(f"SELECT leaf, {STATE_COLUMNS} FROM memories m"))


@pytest.mark.parametrize("seed", SEEDS)
def test_an_index_kept_up_to_date_equals_a_rebuilt_one(machine, tmp_path, monkeypatch, seed):
    for module in (staging, plan) if seed % 2 else ():
        monkeypatch.setattr(module, "SLICE", 3)
    history = History(machine, tmp_path, Clock(monkeypatch), seed)

    def compare(when):
        for number, ledger in enumerate(history.machines):
            assert_equals_rebuilt(ledger, tmp_path / f"rebuilt {when} {number}")

    for round in range(3):
        for _ in range(20):
            history.step()
        compare(round)
    history.converge()
    compare("last")
    first, *others = (states(ledger) for ledger in history.machines)
    assert first and all(other == first for other in others)
    for ledger, word in itertools.product(history.machines, history.forgotten):
        shown = word in str(ledger.timeline(limit=-1))  # a copy that another machine made on its own
        assert shown or not history.files_holding(ledger, word)
    assert len(history.done) >= 10
