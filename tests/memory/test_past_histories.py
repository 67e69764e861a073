"""In random histories, the answers as of a moment are those that were given then."""

import itertools
import random
from contextlib import suppress

import pytest

from ledger import InputError
from ledger.proof.times import format_time
from tests.clock import WEEK, Clock
from tests.needs import SOAK
from tests.sync.sharing import exported, key_of, one_person

SEEDS = range(16) if SOAK else [1]
STEPS = 60 if SOAK else 30
WORDS = ["deploy", "deploys", "invoice", "staging", "getUserId", "src/app.py", "数据库", "port"]
QUERIES = ["deploy staging", "which invoice port is it now?", "getUser", ""]
STATE = ("id", "content", "tags", "fitness", "pinned", "archived", "disputed", "expired")
ACTS = {
    "remember": 6, "supersede": 3, "relate": 1, "reinforce": 1, "deprecate": 2, "archive": 1, "restore": 1,
    "pin": 1, "unpin": 1, "retag": 1, "access": 2, "decay": 1, "undo": 1, "import": 1, "forget": 1,
}  # fmt: skip


class History:
    def __init__(self, folder, clock, seed):
        self.chance, self.folder, self.clock = random.Random(seed), folder, clock
        self.numbers, self.forgotten = itertools.count(), set()

    def choose(self):
        return self.chance.choices(list(ACTS), list(ACTS.values()))[0]

    def text(self):
        return " ".join([*self.chance.choices(WORDS, k=4), f"n{next(self.numbers)}"])

    def act(self, name, person, agent):
        self.clock.move(1)
        entries = person.timeline(limit=-1)["entries"]
        id, other = (self.chance.choice(entries)["id"] if entries else "none" for _ in range(2))
        with suppress(InputError):  # such as an undo with no decay before it
            match name:
                case "remember":
                    kind = self.chance.choice(["fact", "preference", "antipattern"])
                    person.remember(self.text(), type=kind, expires=self.chance.choice([None, None, "30d"]))
                case "supersede":
                    person.remember(self.text(), supersedes=id)
                case "relate":
                    person.relate(id, other, "supersedes")
                case "retag":
                    person.retag([id], add=[self.chance.choice(WORDS)])
                case "access":
                    agent.recall(self.chance.choice(WORDS))
                    agent.flush()
                case "decay":
                    self.clock.move(self.chance.choice([1.5, 4, 20]) * WEEK)
                    person.decay_fitness()
                case "undo":
                    person.undo_decay()
                case "import":
                    path = self.folder / f"{next(self.numbers)}.jsonl"
                    path.write_text(f'{{"content": "{self.text()}", "createdAt": "2020-01-01"}}', "utf-8")
                    person.import_file(path)
                case "forget":
                    self.forgotten.add(person.forget(id)["id"])
                case _:
                    getattr(person, name)(id)


def ask(ledger, **moment):
    replies = [ledger.timeline(limit=-1, include_content=True, **moment), ledger.briefing(**moment)]
    replies += [ledger.recall(query, **moment) for query in QUERIES]
    return [{name: value for name, value in reply.items() if name != "asOf"} for reply in replies]


def list_states(reply, without=()):
    return [
        (*map(entry.get, STATE), "supersededBy" in entry, entry.get("score"))
        for entry in reply["entries"]
        if entry["id"] not in without
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_one_machine_answers_as_it_did_then(machine, tmp_path, monkeypatch, seed):
    history = History(tmp_path, Clock(monkeypatch), seed)
    person, agent = machine(project="shop"), machine(project="shop", agent=True)
    person.remember(history.text())
    recorded, unchecked = {}, []

    def check_whole_replies():
        while unchecked:
            note, time, replies = unchecked.pop()
            assert ask(person, as_of=note) == replies == ask(person, as_of=time)

    for step in range(STEPS):
        if (name := history.choose()) == "forget":
            check_whole_replies()
        size = person.status()["records"]
        history.act(name, person, agent)
        if step % 4 == 0 and person.status()["records"] > size:
            note, replies = person.checkpoint(), ask(person)
            recorded[note] = replies[0]
            unchecked.append((note, format_time(history.clock.ms), replies))
    history.act("remember", person, agent)
    check_whole_replies()

    history.act("forget", person, agent)
    assert len(recorded) > STEPS // 12
    for note, then in recorded.items():
        reply = person.timeline(limit=-1, include_content=True, as_of=note)
        assert list_states(reply) == list_states(then, history.forgotten)
        assert reply["asOf"]["forgotten"] == then["count"] - reply["count"]


@pytest.mark.parametrize("seed", SEEDS)
def test_three_machines_answer_as_a_store_that_has_only_the_cut(machine, tmp_path, monkeypatch, seed):
    history = History(tmp_path, Clock(monkeypatch), seed)
    people = one_person(*(machine(name, project="shop") for name in "abc"))
    agents = {
        person: machine(name, project="shop", agent=True) for person, name in zip(people, "abc", strict=True)
    }
    cuts = []

    def send(source, ledger):
        history.clock.move(1)
        ledger.import_file(exported(source, tmp_path / "bundle.json"))

    for step in range(1, STEPS + 1):
        person, source = history.chance.sample(people, 2)
        if history.chance.random() < 0.4:
            send(source, person)
        history.act(history.choose(), person, agents[person])
        if step % 15 == 0:
            history.act("remember", person, agents[person])  # a checkpoint's time is that of its last record
            bundles = {
                key_of(each): exported(each, tmp_path / f"{step}-{n}") for n, each in enumerate(people)
            }
            cuts.append((person.checkpoint(), history.clock.ms, bundles))
    for source, ledger in itertools.permutations(people, 2):
        send(source, ledger)
    history.clock.move(1)

    for number, (note, time, bundles) in enumerate(cuts):
        ledger = history.chance.choice(people)
        answers = ask(ledger, as_of=note)
        assert answers == ask(ledger, as_of=format_time(time))
        only = machine(f"only {number}", project="shop")
        for log in ledger.status()["logs"]:  # in this order, since a log's number breaks ties in a search
            only.trust_add(log["key"], own=True)
            only.import_file(bundles[log["key"]])
        for entry in only.timeline(limit=-1)["entries"]:
            if entry["id"] in history.forgotten:
                only.forget(entry["id"])
        now, history.clock.ms = history.clock.ms, time
        timeline, briefing, *recalls = ask(only)
        history.clock.ms = now
        assert timeline["count"] and briefing == answers.pop(1)
        assert list(map(list_states, answers)) == list(map(list_states, [timeline, *recalls]))
