"""Measure how often recall is right: `python -m tests.bench.quality FOLDER [SET ...]`.

FOLDER is as for `tests.bench.fit`. Each set is scored with weights that were fitted without it. Calls are made as the
agent profile and the prompt hook make them, with `query` as the only argument.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean
from unittest import mock

from ledger.search import models
from ledger.system.git import Workplace
from mcp_server import agent
from tests.bench.sets import OWN, holding, read_set
from tests.insides import as_caller


def score_recall(ledger, keys, questions):
    """Return each measure's outcomes. `keys` has the memories' keys by id."""
    found = defaultdict(list)
    for question in questions:
        here, relevant = Workplace(question["project"] or None), set(question["relevant"])
        if question["kind"] == "turn":
            shown = {keys[each["id"]] for each in ledger.recall(question["query"], limit=10)["entries"]}
            found["evidence in the top 10"].append(mean(line in shown for line in question["relevant"]))
            continue
        caller = as_caller(ledger, role="agent", confined=True, given_workplace=here)
        with mock.patch.object(
            caller, "_deliver", lambda view, answer: answer.reply
        ):  # a use changes no ranking
            reply = caller.recall(question["query"], **agent.DEFAULTS["recall"])
        shown = [keys[each["id"]] for each in reply["entries"]]
        short = json.dumps(
            agent.shorten("recall", reply, here, has_teams=False), ensure_ascii=False, separators=",:"
        )
        found["tokens"].append(len(short) / 4)
        found["right near 0.8"] += [
            keys[each["id"]] in relevant for each in reply["entries"] if 0.7 <= each["score"] <= 0.9
        ]
        if relevant:
            found["first"].append(not relevant.isdisjoint(shown[:1]))
            found["top 5"].append(not relevant.isdisjoint(shown))
        if question["kind"] == "update":
            found["stale alone"].append(
                relevant.isdisjoint(shown) and not set(question["stale"]).isdisjoint(shown)
            )
    return found


def score_prompts(ledger, keys, questions):
    found = defaultdict(list)
    for question in questions:
        hook = as_caller(ledger, role="hook", given_workplace=Workplace(question["project"]))
        shown = {keys[note.about.partition(",")[0]] for note in hook.hook_relevant(question["query"]).notes}
        if question["relevant"]:
            found["hook finds"].append(not shown.isdisjoint(question["relevant"]))
        else:
            found["hook quiet"].append(not shown)
    return found


def score_similar(memories, *, with_meaning):
    """Save the memories in turn, and see what each reply names."""
    found, ids = defaultdict(list), {}
    with holding([]) as (ledger, _):
        if with_meaning:
            ledger.enable_semantic()
        for memory in memories:
            given = {name: memory.get(name) for name in ("tags", "type", "project", "cues")}
            reply = ledger.remember(memory["content"], **given, similar=True)
            ids[memory["key"]], named = reply["id"], [each["id"] for each in reply.get("similar", ())]
            if predecessor := memory.get("updates") or memory.get("duplicates"):
                found["predecessor named"].append(any(ids[predecessor].startswith(id) for id in named))
            else:
                found["needless"].append(bool(named))
    return found


def score_set(set):
    """Yield whether meaning was on, and the outcomes."""
    with holding(set.memories) as (ledger, keys):
        for with_meaning in (False, True):
            if with_meaning:
                ledger.enable_semantic()
            found = score_recall(ledger, keys, set.questions)
            if set.name.startswith(("coding", "languages")):
                found |= score_prompts(ledger, keys, set.questions)
                found |= score_similar(set.memories, with_meaning=with_meaning)
            yield with_meaning, found


def measure(sets, weights_without):
    """Print a line for each set and way of searching. LoCoMo's conversations count as one set."""
    results = defaultdict(lambda: defaultdict(list))
    for whole in sets:
        weights = weights_without(whole.name)
        with mock.patch.object(models, "load_weights", lambda weights=weights: weights):
            for each in [whole, whole.without_cues()] if whole.has_cues else [whole]:
                for with_meaning, found in score_set(each):
                    row = "locomo" if each.name.startswith("locomo") else each.name
                    row += ", with cues" if each.has_cues else ""
                    row += ", with meaning" if with_meaning else ", by words"
                    for name, outcomes in found.items():
                        results[row][name] += outcomes
    for row, found in results.items():
        figures = [
            f"{name} {mean(outcomes):.0f}"
            if name == "tokens"
            else f"{name} {mean(outcomes):.1%} of {len(outcomes)}"
            for name, outcomes in found.items()
            if outcomes
        ]
        print(f"{row}: {', '.join(figures)}")


def main(folder, *names):
    from tests.bench import fit

    sets = fit.read_sets(Path(folder))
    cases = fit.collect(sets)
    sets.append(read_set(OWN / "coding-held-out"))
    measure([each for each in sets if each.name.startswith(names or "")], lambda name: fit.fit(cases, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
