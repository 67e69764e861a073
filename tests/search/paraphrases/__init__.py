"""Twenty questions that share no word with their answers, among 500 memories."""

import json
import random
from pathlib import Path

_HERE = Path(__file__).parent
PAIRS = [line.split("\t") for line in (_HERE / "questions.tsv").read_text(encoding="utf-8").splitlines()]
OTHERS = (_HERE / "others.txt").read_text(encoding="utf-8").splitlines()


def load(ledger, folder):
    texts = [*OTHERS, *(answer for _, answer in PAIRS)]
    random.Random(0).shuffle(texts)
    file = folder / "paraphrases.jsonl"
    file.write_text("".join(json.dumps({"content": text}) + "\n" for text in texts), encoding="utf-8")
    ledger.import_file(file)


def answered(ledger):
    """Count the questions whose answer is in the top 5."""
    return sum(
        answer in [entry["content"] for entry in ledger.recall(question, limit=5)["entries"]]
        for question, answer in PAIRS
    )
