"""memseal, the baseline and the peers, each as a server that holds the same memories."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.bench import plain as baseline
from tests.bench.stores import command, write_lines
from tests.bench.timing import Server
from tests.needs import ROOT

HERE = Path(__file__).parent
SERVER_MEMORY = "@modelcontextprotocol/server-memory"
RELEASE_1 = "98bc5198c6ee2faf78535a42702a556b4705b6aa"


class Contender(NamedTuple):
    server: Server
    remember: Callable[[str], str]
    recall: Callable[[str], str]


def _usual(server):
    return Contender(
        server,
        lambda text: server.call("remember", content=text),
        lambda query: server.call("recall", query=query),
    )


def memseal(bench, size):
    return _usual(Server([command("memseal-mcp")], bench.store(size)))


def release_1(bench, size):
    return _usual(Server(_release_1_command(bench, "memseal-mcp"), release_1_store(bench, size)))


def release_1_store(bench, size):
    def build(place):
        place.run(*_release_1_command(bench, "memseal"), "import", bench.lines(size))

    return bench.kept(f"release-1-{size}", build, version=RELEASE_1, restore=True)


def _release_1_command(bench, name):
    def install(python):
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder) / "memseal.tar.gz"
            if subprocess.run(["git", "-C", ROOT, "archive", "-o", archive, RELEASE_1]).returncode:
                sys.exit(
                    f"Release 1 needs the commit {RELEASE_1}. Fetch the whole history, or pass --no-peers."
                )
            _pip_install(python, archive)

    python = _environment(bench, "release-1", install)
    bench.versions["release 1"] = f"at {RELEASE_1[:7]}"
    return [python, "-I", python.with_name(name)]  # -I, or PYTHONPATH could put this checkout in its place


def plain(bench, size):
    def build(place):
        db = baseline.connect(place.folder / "plain.db")
        with db:
            db.executemany("INSERT INTO memories (content) VALUES (:content)", bench.memories(size))
        db.close()

    place = bench.kept(f"plain-{size}", build, restore=size <= 100_000)
    return _usual(Server([sys.executable, HERE / "plain.py", "plain.db"], place))


def server_memory(bench, size):
    folder = bench.scratch / "peers" / "server-memory"
    package = folder / "node_modules" / SERVER_MEMORY
    if not package.exists():
        npm = shutil.which("npm") or sys.exit(
            "server-memory needs Node and npm. Install them, or pass --no-peers."
        )
        subprocess.run([npm, "install", "--silent", "--prefix", folder, SERVER_MEMORY], check=True)
    bench.versions["server-memory"] = json.loads((package / "package.json").read_bytes())["version"]

    def entity(text):
        return {"name": text.rpartition(" ")[2], "entityType": "memory", "observations": [text]}

    def build(place):
        entities = ({"type": "entity", **entity(memory["content"])} for memory in bench.memories(size))
        write_lines(place.folder / "memory.jsonl", entities)

    place = bench.kept(f"server-memory-{size}", build, restore=True)
    file = str(place.folder / "memory.jsonl")
    server = Server([shutil.which("node"), package / "dist" / "index.js"], place, MEMORY_FILE_PATH=file)
    return Contender(
        server,
        lambda text: server.call("create_entities", entities=[entity(text)]),
        lambda query: server.call("search_nodes", query=query),
    )


def inspeximus(bench, size):
    python = peer_python(bench, "inspeximus", "[mcp,crypto]")

    def build(place):
        place.run(python, HERE / "peer_inspeximus.py", bench.lines(size), "memory.json")

    place = bench.kept(f"inspeximus-{size}", build)
    file = str(place.folder / "memory.json")
    server = Server([python, "-m", "inspeximus.mcp_server"], place, INSPEXIMUS_PATH=file)
    return Contender(
        server,
        lambda text: server.call("remember", text=text),
        lambda query: server.call("recall", query=query, k=20),
    )


def peer_python(bench, package, extras=""):
    """The Python of an environment that has this package alone."""
    python = _environment(bench, package, lambda python: _pip_install(python, package + extras))
    ask = f"import importlib.metadata as m; print(m.version({package!r}))"
    bench.versions[package] = subprocess.check_output([python, "-c", ask], text=True).strip()
    return python


def _environment(bench, name, install):
    folder = bench.scratch / "peers" / name
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install(python)
        (folder / "installed").touch()
    return python


def _pip_install(python, requirement):
    subprocess.run([python, "-I", "-m", "pip", "install", "-qq", requirement], check=True)
