"""Transcripts and chat exports: any bytes give turns or a refusal, and every turn makes a valid record."""

import io
import json
import tempfile
import zipfile
from pathlib import Path

import zstandard

from ledger.errors import InputError
from ledger.memory.author import Author
from ledger.memory.store import Store
from ledger.proof.errors import FormatError
from ledger.proof.record import canonical
from ledger.proof.times import is_time
from ledger.system.paths import find_paths
from ledger.system.progress import no_progress
from ledger.transfer.transcripts.files import read_transcripts
from ledger.transfer.transcripts.saving import TurnSaver, save_all
from tests.needs import FIXTURES

SAMPLES = FIXTURES / "transcripts"
ROUNDS = 60


def seeds():
    files = [path.read_bytes() for path in sorted(SAMPLES.rglob("*.json*"))]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("conversations.json"), files[0])
    about, *messages = map(json.loads, files[-1].splitlines())
    document = json.dumps(about | {"messages": messages}, indent=1).encode()
    return [*files, packed.getvalue(), zstandard.compress(files[-2]), document]


def check(data):
    memories = []
    with tempfile.TemporaryDirectory() as folder:
        path, store = Path(folder, "file"), Store(find_paths(Path(folder, "data"), Path(folder, "keys")))
        path.write_bytes(data)
        try:
            save_all(
                store, read_transcripts(path, no_progress), TurnSaver(Author("import", ""), memories.append)
            )
        except (InputError, FormatError) as error:
            assert str(error).isprintable()
    for memory in memories:
        assert canonical(memory) and 0 < len(memory["content"]) < 20_000
        assert "createdAt" not in memory or is_time(memory["createdAt"])
