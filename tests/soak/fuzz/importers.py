"""Files to import: any bytes give drafts or a refusal, and no chain gives a text that it did not hash."""

import gzip
import tempfile
from pathlib import Path

from ledger.errors import InputError
from ledger.memory.author import Author
from ledger.memory.store import Store
from ledger.proof.errors import FormatError
from ledger.proof.times import is_time
from ledger.system.paths import find_paths
from ledger.transfer.ingest import ingest
from ledger.transfer.readers.detect import detect_kind, read_file
from ledger.transfer.readers.drafts import Draft
from tests.needs import FIXTURES
from tests.transfer.importers.files import wrap_in_envelope

SAMPLES = FIXTURES / "samples"
CHAIN = SAMPLES / "verifiable-memory-mcp" / "bundle-0.1.json"
HASHED = {(draft.content, draft.created_at) for draft in read_file(CHAIN, "0.1")}
AUTHOR = Author("import", "fuzz", None, "redact")
EXPORTED = (
    b'<!-- memseal {"id": "a", "createdAt": "3 Feb 2026, 5:40 pm", "details": {"a": [1]}} -->\n```\nx\n```\n'
)
NOTES = (
    b"---\ndescription: a: b\nglobs: *.{js,ts}, x\ntags: [a, [[b]]]\n"
    b"metadata:\n  type: &x user\n  date: 2026-01-31\n---\n- a\n",
    b"# A\nNever:\n## B\n<x>\n\n1. a\n```\nb\n```\n2. c\n\n</x>\n"
    b"- d\n**E**\n- f:\n- g\n\n| h | i |\n|-|-|\n| j | k |\n<!-- l --> m\n",
    b'Title;;\nText;When;Metadata\n"a\nb";*.py;"{""tags"": [1]}"\n;;\n',
)


def seeds():
    names = (
        "verifiable-memory-mcp/bundle-0.1-selection.json",
        "verifiable-memory-mcp/memory.db",
        "server-memory/memory.jsonl",
        "memory-mcp-server/query.json",
        "json-lines/memories.jsonl",
        "notes/notes.md",
    )
    files = [(SAMPLES / name).read_bytes() for name in names]
    others = [path.read_bytes() for path in sorted((FIXTURES / "imports").iterdir())]
    return [
        *others,
        *NOTES,
        wrap_in_envelope(files[0].decode()).encode(),
        *files,
        EXPORTED,
        files[-1].decode().encode("utf-16"),
        gzip.compress(files[-2], mtime=0),
    ]


def check(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        path.write_bytes(data)
        try:
            kind = detect_kind(path)
            items = [] if kind == "bundle" else list(read_file(path, kind))
            ingest(Store(find_paths(Path(folder, "data"), Path(folder, "keys"))), items, None, AUTHOR)
        except (InputError, FormatError) as error:
            assert str(error).isprintable()
            return
    for draft in items:
        if isinstance(draft, Draft):
            assert draft.created_at is None or is_time(draft.created_at)
            assert kind not in ("0.1", "memory.db") or (draft.content, draft.created_at) in HASHED
