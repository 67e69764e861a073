"""Install and start `@modelcontextprotocol/server-memory`, with the same memories."""

import json
import shutil
import subprocess
import sys

from tests.bench.stores import write_lines
from tests.bench.timing import Server

SERVER_MEMORY = "@modelcontextprotocol/server-memory"


def to_entity(text):
    return {"name": text.rpartition(" ")[2], "entityType": "memory", "observations": [text]}


def start_server_memory(bench, size):
    folder = bench.scratch / "peers" / "server-memory"
    package = folder / "node_modules" / SERVER_MEMORY
    if not package.exists():
        npm = shutil.which("npm") or sys.exit(
            "server-memory needs Node and npm. Install them, or pass --no-peers."
        )
        subprocess.run([npm, "install", "--silent", "--prefix", folder, SERVER_MEMORY], check=True)
    bench.versions["server-memory"] = json.loads((package / "package.json").read_bytes())["version"]

    def build(place):
        entities = ({"type": "entity", **to_entity(memory["content"])} for memory in bench.memories(size))
        write_lines(place.folder / "memory.jsonl", entities)

    place = bench.kept(f"server-memory-{size}", build, restore=True)
    file = str(place.folder / "memory.jsonl")
    return Server([shutil.which("node"), package / "dist" / "index.js"], place, MEMORY_FILE_PATH=file)
