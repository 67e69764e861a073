"""Measure past sessions: `python -m tests.bench.history PART FOLDER SCRATCH [--size N]`.

FOLDER is as for `tests.bench.fit`. No real transcripts are at hand, so these are built from its bug reports: a report
is the pasted issue, amid boilerplate. Transcripts and stores are kept in SCRATCH, since embedding them is slow.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from ledger.system.git import Workplace
from tests.bench import quality
from tests.bench.sets import OWN, load, read_set
from tests.bench.stores import Place, command
from tests.bench.timing import Server, timed
from tests.insides import as_caller
from tests.needs import ROOT
from tests.transcripts import START, Transcript

BEFORE = """<uploaded_files>
/workspace/p
</uploaded_files>

I have put a repository in the directory /workspace/p. Please read the following report from one of our users:

<issue>
"""
AFTER = """
</issue>

Make the changes to the repository that are needed to resolve the report. The tests have been taken care of, so leave
the test files alone, and keep the change as small as you can. The development environment is already set up.
1. Explore the repository, and find the code that the report is about.
2. Write a script that reproduces the problem, and run it to confirm the error.
3. Edit the source code so that the problem is resolved, and run your script again.
4. Think about edge cases, and make sure that your fix handles them too.
5. Run the tests that are related to the files that you changed, and finish with a short summary of what you did."""
ANSWER = (
    "I reproduced the problem, changed the handler that caused it, and ran the related tests, which pass."
)


def begin_task(number, report, folder="/workspace/p"):
    return Transcript(f"session-{number}", folder, start=START + timedelta(hours=number)).ask(
        BEFORE + report + AFTER
    )


def build_once(place, write):
    """Return a store of the transcripts that `write` puts in a folder. Only the first run builds and embeds it."""
    if not (place.folder / "done").exists():
        shutil.rmtree(place.folder, ignore_errors=True)
        write(place.folder / "transcripts")
        with place.ledger() as ledger:
            ledger.import_file(place.folder / "transcripts")
            ledger.enable_semantic()
        (place.folder / "done").touch()
    return place


def reset(place):
    """Return the store as it was built. A copy at another path would be a new store, with no vectors."""
    for name in ("data", "keys"):
        live, kept = place.folder / name, place.folder / "kept" / name
        if not kept.exists():
            shutil.copytree(live, kept)
        shutil.rmtree(live)
        shutil.copytree(kept, live)
    with place.ledger() as ledger:
        ledger.enable_semantic()  # embeds whatever is missing
    return place


def related(folder, scratch, size=300):
    """Ask with each later duplicate, among the sessions of its original and of other reports."""
    bugs = read_set(folder / "public" / "bugs")
    wanted = {key for question in bugs.questions for key in question["relevant"]}
    others = [each for each in bugs.memories if each["key"] not in wanted]
    reports = [each for each in bugs.memories if each["key"] in wanted]
    reports += random.Random(0).sample(others, size - len(reports))

    def write(into):
        for each in reports:
            begin_task(int(each["key"]) % 1_000_000, each["content"]).edit("src/handler.py").say(ANSWER).save(
                into
            )

    place = build_once(Place(scratch / f"related-{size}"), write)
    with reset(place).ledger() as ledger:
        hook = as_caller(ledger, role="hook", given_workplace=Workplace("p"))
        for way in ("with meaning", "by words"):
            first, top, unasked = [], [], []
            for question in bugs.questions:
                right = {f"session-{int(key) % 1_000_000}" for key in question["relevant"]}
                shown = [each["session"] for each in ledger.recall(question["query"], limit=5)["entries"]]
                first.append(not right.isdisjoint(shown[:1]))
                top.append(not right.isdisjoint(shown))
                for note in hook.hook_relevant(BEFORE + question["query"] + AFTER).notes:
                    unasked.append(ledger.get_memory(note.about.partition(",")[0])["session"] in right)
            print(
                f"{len(first)} related issues among {size} sessions, {way}: first {mean(first):.0%}, "
                f"top 5 {mean(top):.0%}; {len(unasked)} turns came unasked, {sum(unasked)} of them the right one"
            )
            ledger.disable_semantic()


def write_crowd(folder, into, size):
    """Write turns of sentences from the bug reports and the developer notes. They apply in every project."""
    choose = random.Random(0)
    bugs = read_set(folder / "public" / "bugs").memories
    reported = [
        each for bug in bugs for each in re.split(r"(?<=\.) |\n+", bug["content"]) if 30 < len(each) < 200
    ]
    noted = [each["content"] for name in ("notes", "chains") for each in read_set(OWN / name).memories]
    for number in range(size // 20):
        transcript = Transcript(f"session-{number}", Path.home(), start=START + timedelta(hours=number))
        for _ in range(20):
            transcript.ask(" ".join(choose.sample(reported, choose.choice((1, 1, 2)))))
            transcript.say(" ".join([choose.choice(reported), *choose.sample(noted, choose.choice((1, 2)))]))
        transcript.save(into)


def crowding(folder, scratch, size=20_000, name="coding-held-out"):
    """Score a coding set in a store that has nothing else, and in one that has this many past turns."""
    crowded = build_once(Place(scratch / f"crowd-{size}"), partial(write_crowd, folder, size=size))
    coding = read_set(OWN / name)
    for has_turns in (False, True):
        with TemporaryDirectory() as temporary:
            place = reset(crowded) if has_turns else Place(Path(temporary))
            with place.ledger() as ledger:
                keys = Keys(load(ledger, coding.memories, place.folder))
                ledger.enable_semantic()
                for way in ("with meaning", "by words"):
                    found = quality.score_recall(ledger, keys, coding.questions)
                    found |= quality.score_prompts(ledger, keys, coding.questions)
                    measures = ("first", "top 5", "stale alone", "hook finds", "hook quiet")
                    figures = ", ".join(f"{measure} {mean(found[measure]):.1%}" for measure in measures)
                    print(f"{name}, {size if has_turns else 0:,} turns, {way}: {figures}")
                    ledger.disable_semantic()


def rivals(folder, scratch, name="coding-held-out"):
    """Score a coding set before and after each of its questions was asked in a past turn, word for word."""
    coding = read_set(OWN / name)
    transcript = Transcript(folder=Path.home())
    for question in coding.questions:
        transcript.ask(question["query"]).edit("notes.txt").say("I could not find that out.")
    with TemporaryDirectory(dir=scratch) as temporary, Place(Path(temporary)).ledger() as ledger:
        keys = Keys(load(ledger, coding.memories, Path(temporary)))
        for stage in ("no turns", "a turn for each question"):
            ledger.enable_semantic()
            for way in ("with meaning", "by words"):
                found = quality.score_recall(ledger, keys, coding.questions)
                print(
                    f"{name}, {stage}, {way}: first {mean(found['first']):.1%}, top 5 {mean(found['top 5']):.1%}"
                )
                ledger.disable_semantic()
            ledger.import_file(transcript.save(Path(temporary)))


class Keys(dict):
    def __missing__(self, id):
        return "a past turn"


def write_work(folder, into, megabytes):
    """Write sessions of about 500 KB, much like real ones: one task, and tool output from this project's source."""
    choose = random.Random(0)
    reports = [each["content"] for each in read_set(folder / "public" / "bugs").memories]
    sources = [path.read_text("utf-8") for path in sorted((ROOT / "ledger").rglob("*.py"))]
    written = number = 0
    while written < megabytes * 1e6:
        transcript = begin_task(number, "\n\n".join(choose.sample(reports, 3)))
        for step in range(64):
            transcript.say(choose.choice(reports)[:200])
            if step % 16 == 7:
                transcript.run(
                    f"pytest tests/test_{step}.py",
                    f"{choose.choice(sources)}\nValueError: bad {number}",
                    failed=True,
                )
                transcript.edit(f"src/part_{step}.py").run(f"pytest tests/test_{step}.py", "1 passed")
            else:
                transcript.run(f"cat src/part_{step}.py", choose.choice(sources))
        written += transcript.say("\n".join(choose.sample(reports, 2))).save(into).stat().st_size
        number += 1


def parse_all(folder):
    for path in folder.iterdir():
        with path.open("rb") as file:
            for line in file:
                json.loads(line)


def speed(folder, scratch, size=1000):
    """Time an import of this many MB beside parsing them. Then repeat it while a server writes and a hook asks."""
    transcripts = scratch / f"work-{size}"
    if not transcripts.exists():
        write_work(folder, transcripts, size)
    began = time.process_time()
    parsing, parsing_cpu = timed(parse_all, transcripts), time.process_time() - began
    with TemporaryDirectory(dir=scratch) as name:
        used = Place(Path(name)).measure(command("memseal"), "import", transcripts)
    print(
        f"{size:,} MB: import {used.seconds:.1f} s, {used.seconds / parsing:.1f} x parsing "
        f"({used.cpu_seconds / parsing_cpu:.1f} x in CPU time), {used.peak_bytes / 1e6:.0f} MB"
    )
    with TemporaryDirectory(dir=scratch) as name:
        writes, hooks = watch_import(Place(Path(name)), transcripts)
    print(f"Meanwhile, the slowest of {len(writes)} writes took {max(writes):.2f} s", end="; ")
    print(f"{sum(hooks)} of {len(hooks)} prompt hooks answered")


def watch_import(place, transcripts):
    writes, hooks = [], []
    with Server([command("memseal-mcp")], place) as server, ThreadPoolExecutor(1) as pool:
        server.call("remember", content="The staging database listens on port 5433.")
        running = pool.submit(place.memseal, "import", transcripts)
        while not running.done():
            writes.append(timed(partial(server.call, "remember", content=f"Note {len(writes)}")))
            event = {
                "hook_event_name": "UserPromptSubmit",
                "session_id": f"s{len(hooks)}",
                "cwd": str(place.folder),
            }
            asked = json.dumps(event | {"prompt": "Which port does the staging database listen on?"})
            done = subprocess.run(
                [command("memseal-hook"), "codex"], input=asked, env=place.env, capture_output=True, text=True
            )
            hooks.append("5433" in done.stdout)
            time.sleep(0.3)
        running.result()
    return writes, hooks


def main():
    parts = {each.__name__: each for each in (related, crowding, rivals, speed)}
    parser = argparse.ArgumentParser("python -m tests.bench.history")
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--size", type=int, default=argparse.SUPPRESS, help="in sessions, turns or MB")
    parser.add_argument("--name", default=argparse.SUPPRESS, help="the coding set, for crowding and rivals")
    options = vars(parser.parse_args())
    options["scratch"] = options["scratch"].resolve()
    options["scratch"].mkdir(parents=True, exist_ok=True)
    parts[options.pop("part")](**options)


if __name__ == "__main__":
    main()
