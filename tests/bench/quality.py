"""Whether recall finds the right memories: loaded by `import`, asked through `recall`."""

import random
import statistics
from importlib.util import find_spec

from tests.bench.report import Row
from tests.bench.stores import write_lines
from tests.search import paraphrases

MEASURE = "LoCoMo evidence in the top 10"


def evidence_found(ledger, memories, questions):
    """For each question, the share of its evidence among the first ten results."""
    for question in questions:
        found = {entry["content"] for entry in ledger.recall(question["question"], limit=10)["entries"]}
        yield statistics.mean(memories[line]["content"] in found for line in question["evidence"])


def shuffled(memories, seed):
    """The same texts at the same times, but which at which is chance."""
    texts = random.Random(seed).sample([memory["content"] for memory in memories], len(memories))
    return [{**memory, "content": text} for memory, text in zip(memories, texts, strict=True)]


def locomo(bench):
    yield _row(MEASURE, _score(bench), 76)
    yield _row("The same, texts shuffled among the times", _score(bench, shuffle=True), 61)


def semantic(bench):
    if not find_spec("onnxruntime"):
        yield Row("Search by meaning", "not measured: the extra `semantic` is not installed")
        return
    yield _row(f"{MEASURE}, with `semantic`", _score(bench, meaning=True), 79)
    place = bench.empty("paraphrases")
    with place.ledger() as ledger:
        paraphrases.load(ledger, place.folder)
        ledger.enable_semantic()
        found = paraphrases.answered(ledger)
    yield Row("Answers that share no word, in the top 5 of 500", f"{found} of 20", "≥ 15", found >= 15)


def _score(bench, shuffle=False, meaning=False):
    shares = []
    for number, (memories, questions) in enumerate(bench.conversations):
        place = bench.empty("conversation")
        with place.ledger() as ledger:
            lines = shuffled(memories, number) if shuffle else memories
            ledger.import_file(write_lines(place.folder / "memories.jsonl", lines))
            if meaning:
                ledger.enable_semantic()
            shares += evidence_found(ledger, memories, questions)
    return 100 * statistics.mean(shares)


def _row(measure, score, least):
    return Row(measure, f"{score:.1f}%", f"≥ {least}%", score >= least)
