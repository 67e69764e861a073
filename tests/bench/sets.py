"""The labelled sets on which recall is fitted and measured, and stores that hold them."""

import random
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ledger import Ledger
from tests.bench.stores import read_lines, write_lines
from tests.needs import ROOT

OWN = ROOT / "fixtures" / "recall"
LABELS = ("key", "updates", "duplicates")


class Set(NamedTuple):
    name: str
    memories: list[dict]
    questions: list[dict]

    @property
    def has_cues(self):
        return any("cues" in memory for memory in self.memories)

    def without_cues(self):
        memories = [{name: value for name, value in each.items() if name != "cues"} for each in self.memories]
        return self._replace(memories=memories)

    def sample(self, size, seed):
        """Return a small store's worth of one project, with half as many questions unanswered as answered."""
        choose = random.Random(seed)
        project = choose.choice(sorted({each["project"] for each in self.questions}))
        here = [each for each in self.memories if each.get("project") in (project, "")]
        keys = set(choose.sample([each["key"] for each in here], min(size, len(here))))
        asked = [each for each in self.questions if each["project"] == project]
        answered = [each for each in asked if keys.intersection(each["relevant"])]
        others = [each for each in asked if keys.isdisjoint([*each["relevant"], *each.get("stale", ())])]
        others = choose.sample(others, min(len(others), len(answered) // 2 + 1))
        unanswered = [each | {"kind": "none", "relevant": []} for each in others]
        return Set(self.name, [each for each in here if each["key"] in keys], answered + unanswered)


def read_set(folder, name=None):
    memories = read_lines(folder / "memories.jsonl")
    if (folder / "cues.jsonl").exists():
        cues = {each["key"]: each["cues"] for each in read_lines(folder / "cues.jsonl")}
        memories = [memory | {"cues": cues[memory["key"]]} for memory in memories]
    return Set(name or folder.name, memories, read_lines(folder / "questions.jsonl"))


def split_projects(whole):
    """Return a set for each project, as if each team had a store of its own."""
    return [
        Set(
            whole.name,
            [each for each in whole.memories if each["project"] == project],
            [each for each in whole.questions if each["project"] == project],
        )
        for project in sorted({each["project"] for each in whole.questions})
    ]


def read_conversation(file):
    """Return one of LoCoMo's conversations as a set."""
    memories = [memory | {"key": line} for line, memory in enumerate(read_lines(file))]
    questions = [
        {"query": each["question"], "project": "", "kind": "turn", "relevant": each["evidence"]}
        for each in read_lines(file.with_name(file.name.replace("memories", "questions")))
    ]
    return Set(f"locomo-{file.name.partition('-')[0]}", memories, questions)


def load(ledger, memories, folder):
    """Import the memories, and return their keys by id."""
    rows = [{name: value for name, value in each.items() if name not in LABELS} for each in memories]
    ids = {f"mem_{number:016x}": each["key"] for number, each in enumerate(memories)}
    if rows:
        ledger.import_file(
            write_lines(
                folder / "memories.jsonl", (row | {"id": id} for row, id in zip(rows, ids, strict=True))
            )
        )
    return ids


@contextmanager
def holding(memories):
    """Yield a new store with these memories, and their keys by id."""
    with (
        TemporaryDirectory() as name,
        Ledger(Path(name, "data"), Path(name, "keys"), project="", secrets="keep") as ledger,
    ):
        yield ledger, load(ledger, memories, Path(name))


_ATTRIBUTES = [
    (
        "{} is owned by {}.",
        "Who owns {}?",
        "Amara,the payments team,Li Wei,platform engineering,Tomasz,the night shift",
    ),
    ("{} is written in {}.", "Which language is {} written in?", "Go,Rust,Kotlin,Python 3.12,TypeScript,C++"),
    (
        "The main database of {} is {}.",
        "What is the main database of {}?",
        "Postgres,SQLite,Amazon DynamoDB,MariaDB",
    ),
    ("{} runs in the region {}.", "Where does {} run?", "eu-west-1,Frankfurt,North Virginia,ap-south-1,Oslo"),
    (
        "Releases of {} go out on {}.",
        "On what day is {} released?",
        "Mondays,every second Thursday,Fridays,demand",
    ),
    (
        "{} sends its alerts to {}.",
        "Who gets the alerts from {}?",
        "PagerDuty,the ops channel,nobody,a mailing list",
    ),
    ("The licence of {} is {}.", "Under which licence is {}?", "MIT,Apache 2.0,the GNU GPL,a commercial one"),
]


def make_restated(seed=0):
    """Return facts about invented services. Many are stated again later with another value, and no word says so."""
    choose = random.Random(seed)
    names = [
        f"{colour} {animal}"
        for colour in ("Amber", "Cobalt", "Ivory", "Jade", "Scarlet")
        for animal in ("Heron", "Lynx", "Otter", "Wren", "Yak", "Marten")
    ]
    facts = []
    for name in names:
        for statement, question, values in choose.sample(_ATTRIBUTES, 4):
            chosen = choose.sample(values.split(","), choose.choice((1, 2, 2)))
            facts += [(statement.format(name, value), question.format(name)) for value in chosen]
    choose.shuffle(facts)
    start, keys = datetime(2025, 1, 1, tzinfo=UTC), defaultdict(list)
    memories = []
    for key, (text, question) in enumerate(facts):
        at = start + timedelta(hours=5 * key)
        memories.append({"key": key, "content": text, "project": "p", "createdAt": at.isoformat()})
        keys[question].append(key)
    questions = [
        {"query": query, "project": "p", "kind": "update", "relevant": found[-1:], "stale": found[:-1]}
        for query, found in keys.items()
    ]
    return Set("restated", memories, questions)
