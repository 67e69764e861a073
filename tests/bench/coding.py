"""Recall on what a coding agent saves: through MCP in the agent profile, with `query` as the only argument."""

import json
from collections import defaultdict
from contextlib import ExitStack
from importlib.util import find_spec
from statistics import mean

from tests.bench.report import Row
from tests.bench.stores import command, read_lines, write_lines
from tests.bench.timing import Server
from tests.needs import ROOT

SECOND_SET = ROOT / "fixtures" / "coding"
LABELS = ("key", "updates", "duplicates")
TARGETS = {
    "first": ("≥", 72, 78),
    "top 5": ("≥", 86, 93),
    "stale alone": ("≤", 15, 8),
    "tokens": ("≤", 400, 400),
    "quiet on chatter": ("≥", 80, 80),
    "predecessor named": ("≥", 78, 85),
    "needless": ("≤", 20, 20),
}
"""For the first set: by words, and with meaning."""


def read_set(folder):
    return read_lines(folder / "memories.jsonl"), read_lines(folder / "questions.jsonl")


def load(ledger, memories, folder):
    rows = ({name: value for name, value in memory.items() if name not in LABELS} for memory in memories)
    ledger.import_file(write_lines(folder / "memories.jsonl", rows))


def is_chatter(question):
    """The sets do not label it. These are the short prompts with no answer that are not questions."""
    words = question["query"].lower().split()
    asks = words[0].removesuffix("'s") in (
        "who",
        "what",
        "which",
        "how",
        "where",
        "do",
        "does",
        "did",
        "are",
        "is",
    )
    return question["kind"] == "none" and len(words) <= 8 and not asks


def score_keys(questions, ask):
    """`ask` returns a question's result keys, and the reply's text."""
    found = defaultdict(list)
    for question in questions:
        keys, reply = ask(question)
        found["tokens"].append(len(reply) / 400)
        if question["kind"] == "none":
            found["quiet"].append(not keys)
            found["quiet on chatter"] += [not keys] * is_chatter(question)
            continue
        answered = not set(keys[:5]).isdisjoint(question["relevant"])
        found["first"].append(bool(keys) and keys[0] in question["relevant"])
        found["top 5"].append(answered)
        if question["kind"] == "update":
            found["stale alone"].append(not answered and not set(keys[:5]).isdisjoint(question["stale"]))
    return {measure: 100 * mean(values) for measure, values in found.items()}


def score_recall(ledger, memories, questions, recall):
    by_text = {memory["content"]: memory["key"] for memory in memories}
    stored = ledger.timeline(limit=-1, include_content=True)["entries"]
    keys = {entry["id"]: by_text[entry["content"]] for entry in stored}

    def ask(question):
        reply = recall(question)
        return [keys[entry["id"]] for entry in json.loads(reply)["entries"]], reply

    return score_keys(questions, ask)


def coding(bench):
    first = bench.locomo.with_name("coding")
    for name, folder in (("coding set", first), ("second coding set", SECOND_SET)):
        if not folder.is_dir():
            yield Row(f"The {name}", f"not measured: there is no folder {folder.name} beside LoCoMo's")
            continue
        for meaning in (False, True) if find_spec("onnxruntime") else (False,):
            found = _recall(bench, *read_set(folder), meaning) | _similar(bench, read_set(folder)[0], meaning)
            how = f"The {name}, {'with meaning' if meaning else 'by words'}"
            shown = {m: f"{value:.0f}" if m == "tokens" else f"{value:.1f}%" for m, value in found.items()}
            if folder == SECOND_SET:
                yield Row(how, ", ".join(f"{measure} {text}" for measure, text in shown.items()))
                continue
            for measure, (sign, *targets) in TARGETS.items():
                target = targets[meaning]
                met = found[measure] >= target if sign == "≥" else found[measure] <= target
                yield Row(f"{how}: {measure}", shown[measure], f"{sign} {target}", met)
            yield Row(f"{how}: quiet on every prompt with no answer", shown["quiet"])


def _serve(stack, place, project):
    return stack.enter_context(
        Server([command("memseal-mcp"), "--profile", "agent"], place, MEMSEAL_PROJECT=project)
    )


def _recall(bench, memories, questions, meaning):
    place = bench.empty("coding")
    with place.ledger() as ledger, ExitStack() as stack:
        load(ledger, memories, place.folder)
        if meaning:
            ledger.enable_semantic()
        servers = {
            project: _serve(stack, place, project) for project in {each["project"] for each in questions}
        }
        return score_recall(
            ledger, memories, questions, lambda q: servers[q["project"]].call("recall", query=q["query"])
        )


def _similar(bench, memories, meaning):
    place, ids, named, needless = bench.empty("coding"), {}, [], []
    with place.ledger() as ledger, ExitStack() as stack:
        if meaning:
            ledger.enable_semantic()
        server = _serve(stack, place, "bench")
        for memory in memories:
            arguments = {name: memory[name] for name in ("content", "tags", "type", "project")}
            reply = json.loads(server.call("remember", **arguments))
            ids[memory["key"]], similar = reply["id"], [each["id"] for each in reply.get("similar", ())]
            if predecessor := memory.get("updates") or memory.get("duplicates"):
                named.append(ids[predecessor] in similar)
            else:
                needless.append(bool(similar))
    return {"predecessor named": 100 * mean(named), "needless": 100 * mean(needless)}
