"""What the prompt hook shows, and how long a hook takes as a whole process."""

import json
import random
import signal
import subprocess
import sys
from importlib.util import find_spec
from itertools import count, cycle
from unittest import mock

from ledger.search import semantic, vectors
from tests.bench.report import Row, at_most_times, ms
from tests.bench.stores import command
from tests.bench.timing import Server, race
from tests.insides import store_of

FLOOR = '`python -c "import apsw, json, hashlib"`'
MODES = (False, True) if find_spec("onnxruntime") else (False,)


def hook_speed(bench):
    place, here = bench.store(bench.medium), f"{bench.medium:,}"
    # The store repeats each text dozens of times, so none stands out. These do, and half of the prompts show one.
    asked = random.Random(0).sample(bench.questions, 50)
    questions, sessions = cycle(asked), count()
    with place.ledger() as ledger:
        for question in asked[::2]:
            ledger.remember(f"{question} That is not known.", project="")
        for number in range(50):
            ledger.create_antipattern(
                content=f"Never run tool {number}", when=[f"tool{number} --force*", f"*.x{number}"]
            )

    def run(*args, **event):
        stdin = json.dumps(event | {"session_id": f"s{next(sessions)}", "cwd": str(place.folder)})
        done = subprocess.run(args, input=stdin, env=place.env, capture_output=True, text=True, check=True)
        assert not done.stderr, done.stderr
        return done.stdout

    hook, shown = (command("memseal-hook"), "claude-code"), []
    runners = {
        FLOOR: (lambda: run(sys.executable, "-c", "import apsw, json, hashlib"), 2),
        "prompt": (
            lambda: shown.append(run(*hook, hook_event_name="UserPromptSubmit", prompt=next(questions))),
            1,
        ),
        "command": (lambda: run(*hook, hook_event_name="PreToolUse", tool_input={"command": "make test"}), 1),
    }
    cost = race(runners, 25)
    assert any("mem_" in text for text in shown)
    yield at_most_times(f"A prompt hook at {here}, whole process", cost["prompt"], cost[FLOOR], 4, FLOOR)
    yield at_most_times(
        "A hook before a command that matches none of 100 patterns", cost["command"], cost[FLOOR], 2.5, FLOOR
    )
    if True in MODES:
        _embed_by_copying(place)
        cost = race(runners, 15)
        yield at_most_times(f"A prompt hook at {here}, with meaning", cost["prompt"], cost[FLOOR], 15, FLOOR)
    alone = cost["prompt"]
    measure = f"A prompt hook at {here}, {'with meaning' if True in MODES else 'by words'}, beside a server"
    with Server([command("memseal-mcp"), "--profile", "agent", "--hooks"], place) as server:
        server.call("recall", query="loads the model")
        del runners["command"], shown[:]
        cost = race(runners, 25)
        assert any("mem_" in text for text in shown)
        yield at_most_times(measure, cost["prompt"], cost[FLOOR], 2.5, FLOOR)
        if hasattr(signal, "SIGSTOP"):
            yield _measure_hung_server(server, runners["prompt"][0], alone)


def _measure_hung_server(server, run_hook, alone):
    server._process.send_signal(signal.SIGSTOP)
    try:
        delay = race({"hung": (run_hook, 1)}, 9)["hung"] - alone
    finally:
        server._process.send_signal(signal.SIGCONT)
    return Row("What a suspended server adds to a prompt hook", ms(delay), "≤ 1 s", delay <= 1)


def _embed_by_copying(place):
    """The store repeats its texts with a number added, so each repeat is given the vector of the first."""
    with place.ledger() as ledger, mock.patch.object(semantic.Embedder, "embed_all"):
        ledger.enable_semantic()
        store, made = store_of(ledger), {}
        with store.index.read() as snapshot:
            model = semantic._load_model(vectors.Setting.of(snapshot.state))
            memories = [each for each in snapshot.verify(snapshot.own.span).values() if each.is_memory]
        for memory in memories:
            if (text := memory.data["content"].rpartition(" ")[0]) not in made:
                made[text] = model.embed(text).tobytes()
        with store.index.edit() as db:
            vectors.save(db, [(m.pos, m.leaf, made[m.data["content"].rpartition(" ")[0]]) for m in memories])
