"""The manual's recipes for CI and for an incident, run as they are written."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from ledger import Ledger
from ledger.proof.verifier.main import main as verify
from tests.clock import Clock
from tests.needs import ROOT, program
from tests.test_docs import list_snippets
from tests.transfer.export.test_teams import show


def find_snippet(words):
    (snippet,) = [each for each in list_snippets(ROOT / "docs/verifying.md", "sh") if words in each]
    return snippet


def test_the_ci_recipe_passes_only_the_whole_of_a_longer_history(memseal):
    recipe, shell = find_snippet("accepted.json"), program("sh")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(script):
        done = subprocess.run([shell, "-c", script], env=os.environ | {"PATH": path}, capture_output=True)
        return done.returncode, done.stdout.decode()

    id = memseal("remember", "Refunds need approval", "--json").json["id"]
    Path("memory.key").write_text(memseal("key").out)
    assert run(recipe)[0] == 0
    shutil.copy("accepted.json", "first.json")
    memseal("forget", id, "--yes")
    status, said = run(recipe)
    assert status == 0 and "Erased" in said
    accepted = Path("accepted.json").read_bytes()
    export = recipe.splitlines()[1]
    for other, words in (
        ("memseal export --tag none -o next.json", "not complete"),
        ("cp first.json next.json", "rolled back"),
    ):
        status, said = run(recipe.replace(export, other))
        assert status == 1 and words in said and Path("accepted.json").read_bytes() == accepted


def test_the_incident_is_traced_undone_and_proven(memseal, monkeypatch, capsys):
    clock = Clock(monkeypatch)
    old = memseal("remember", "A refund needs approval", "--json").json["id"]
    with Ledger(agent=True, session="writer") as agent:
        poisoned = agent.remember("A refund needs no approval", supersedes=old)["id"]
    with Ledger() as ledger:
        Path("kept.txt").write_text(show(ledger, "refund approval"), encoding="utf-8")
        time = ledger.log()["changes"][0]["at"]
    clock.move(60)
    Path("memory.key").write_text(memseal("key").out)

    names = {"TIME": time, "ID": poisoned, "WRITER": "writer", "READER": "s1", "OLD": old}
    said = []
    for line in find_snippet("--as-of TIME").splitlines():
        said.append(
            memseal(
                *(names.get(word, word) for word in shlex.split(line, comments=True)[1:]), typed="y\n"
            ).out
        )
    assert poisoned in said[0] and "session writer" in said[1] and f"was {old}" in said[1]
    assert [entry["id"] for entry in memseal("recall", "refund approval", "--json").json["entries"]] == [old]
    assert poisoned in memseal("recall", "refund approval", "--as-of", time).out
    for line in find_snippet("--reply kept.txt").splitlines():
        assert verify(shlex.split(line, comments=True)[1:]) == 0
    assert "not shown to share" not in capsys.readouterr().out
    assert len(json.loads(Path("audit.json").read_bytes())["entries"]) == 1
