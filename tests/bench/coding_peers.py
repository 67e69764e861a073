"""Other memory servers on the first coding set, over MCP.

Neither can favour a project, so each labels a memory with its own, and a global memory with every project.
"""

import json
import re
import shutil
import subprocess
import sys
from hashlib import sha256
from importlib.util import find_spec

from tests.bench.coding import read_set, score_keys
from tests.bench.report import Row
from tests.bench.servers import _environment
from tests.bench.timing import CallFailedError, Server

MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_FILES = (
    "onnx/model.onnx",
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
)


class CannotRunError(Exception):
    pass


def coding_peers(bench):
    folder = bench.locomo.with_name("coding")
    if not bench.peers or not folder.is_dir():
        return
    for name, measure in (("basic-memory, by words", basic_memory), ("mempalace, with meaning", mempalace)):
        try:
            found = measure(bench, *read_set(folder))
        except CannotRunError as error:
            result = f"not measured: {error}"
        else:
            shares = (f"{each} {found[each]:.1f}%" for each in ("first", "top 5", "stale alone", "quiet"))
            result = f"{', '.join(shares)}, tokens {found['tokens']:.0f}"
        yield Row(f"The coding set, {name}", result)


def basic_memory(bench, memories, questions):
    python = _install(bench, "basic-memory", least="3.12")
    program = [python, "-I", python.with_name("basic-memory")]
    settings = {
        "BASIC_MEMORY_AUTO_UPDATE": "false",
        "BASIC_MEMORY_NO_PROMOS": "1",  # its analytics too
        "BASIC_MEMORY_LOGFIRE_ENABLED": "false",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "HF_HUB_OFFLINE": "1",  # text search needs no model
    }

    def build(place):
        # These are the files that `write_note` makes, but indexing them at once is much faster.
        notes = place.folder / "basic-memory" / "notes"
        notes.mkdir(parents=True)
        for memory in memories:
            title = f"note-{memory['key']}"
            tags = json.dumps(
                [*memory["tags"], *(f"in-{name}" for name in _list_projects(memory, questions))]
            )
            header = f"title: {title}\ntype: note\npermalink: main/notes/{title}\ntags: {tags}"
            (notes / f"{title}.md").write_text(f"---\n{header}\n---\n\n{memory['content']}", encoding="utf-8")
        place.run("env", *map("=".join, settings.items()), *program, "reindex", "--search")

    place = _keep(bench, "basic-memory", memories, build)
    with Server([*program, "mcp"], place, **settings) as server:

        def ask(question):
            # No filter on the project's tag: with one, most results come in the order stored, not by rank.
            reply = server.call("search_notes", query=question["query"], search_type="text", page_size=5)
            if reply.startswith("# Search Failed"):
                print(f"basic-memory refused {question['query']!r}", file=sys.stderr)
            return list(dict.fromkeys(re.findall(r"\bnote-(m\d+)", reply))), reply

        return score_keys(questions, ask)


def mempalace(bench, memories, questions):
    if not find_spec("huggingface_hub"):
        raise CannotRunError("fetching its model needs the extra `semantic`")
    from huggingface_hub import hf_hub_download

    python = _install(bench, "mempalace", "tokenizers<1")
    program = [python, "-I", python.with_name("mempalace-mcp")]  # it checks for updates only once asked to
    settings = {"ANONYMIZED_TELEMETRY": "False", "MEMPALACE_EMBEDDING_MODEL": "minilm"}

    def call(server, tool, **arguments):
        if "error" in json.loads(reply := server.call(f"mempalace_{tool}", **arguments)):
            raise CallFailedError(f"{tool}: {reply}")
        return reply

    def build(place):
        # Chroma would otherwise download this model from its own bucket.
        model = place.folder / ".cache" / "chroma" / "onnx_models" / "all-MiniLM-L6-v2" / "onnx"
        model.mkdir(parents=True)
        for name in MINILM_FILES:
            shutil.copy(hf_hub_download(MINILM, name, local_dir=bench.scratch / "peers" / "minilm"), model)
        with Server(program, place, **settings) as server:
            for memory in memories:
                for wing in _list_projects(memory, questions):
                    call(server, "add_drawer", wing=wing, room=memory["type"], content=memory["content"])

    keys = {memory["content"]: memory["key"] for memory in memories}
    with Server(program, _keep(bench, "mempalace", memories, build), **settings) as server:

        def ask(question):
            reply = call(server, "search", query=question["query"], wing=_shorten(question["project"]))
            texts = (each["text"] for each in json.loads(reply)["results"])
            return [next(keys[whole] for whole in keys if text in whole) for text in texts], reply

        return score_keys(questions, ask)


def _keep(bench, package, memories, build):
    """Filling a peer takes longer than asking it, so its store is kept between runs."""
    version = f"{bench.versions[package]} {sha256(repr(memories).encode()).hexdigest()}"
    return bench.kept(f"{package}-coding", build, version=version)


def _list_projects(memory, questions):
    return sorted({_shorten(each["project"]) for each in ([memory] if memory["project"] else questions)})


def _shorten(project):
    return project.rpartition("/")[2]


def _install(bench, package, *others, least="3.11"):
    """The Python of the package's own environment, which is at least this version."""

    def install(python):
        if sys.version_info < tuple(map(int, least.split("."))):
            newer = shutil.which(f"python{least}")
            if not newer or subprocess.run([newer, "-m", "venv", "--clear", python.parents[1]]).returncode:
                raise CannotRunError(f"it needs python{least} on the PATH")
        if subprocess.run([python, "-I", "-m", "pip", "install", "-qq", package, *others]).returncode:
            raise CannotRunError("it could not be installed")

    python = _environment(bench, package, install)
    ask = f"import importlib.metadata as m; print(m.version({package!r}))"
    bench.versions[package] = subprocess.check_output([python, "-c", ask], text=True).strip()
    return python
