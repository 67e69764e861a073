"""The log's and the index's files: a store with any bytes changed is read without a crash or an altered text.

An input is a list of changes, each a file, an offset among its bytes that are not zero, and a byte to XOR in.
"""

import shutil
import struct
import tempfile
from contextlib import suppress
from pathlib import Path

from ledger import Ledger, MemsealError
from tests.soak.damage import make_store

ROUNDS = 3
_CHANGE = struct.Struct(">BHB")
_scratch = tempfile.TemporaryDirectory(prefix="memseal-fuzz-")
_folder = Path(_scratch.name, "store")
_truth, _log = make_store(_folder)
_files = [_log, next(_folder.rglob("index.db"))]
_contents = [file.read_bytes() for file in _files]
_used = [[at for at, byte in enumerate(content) if byte] for content in _contents]
_original = shutil.copytree(_folder, _folder.with_name("original"))


def seeds():
    return [_CHANGE.pack(file, offset, 1) for file in (0, 1) for offset in (9000, 12_000, 15_000)]


def check(data):
    shutil.rmtree(_folder)
    shutil.copytree(_original, _folder)
    contents = list(map(bytearray, _contents))
    for file, offset, byte in _CHANGE.iter_unpack(data[: len(data) // _CHANGE.size * _CHANGE.size]):
        used = _used[file % 2]
        contents[file % 2][used[offset % len(used)]] ^= byte
    for file, content in zip(_files, contents, strict=True):
        file.write_bytes(content)
    with Ledger(_folder / "data", _folder / "keys", project="shop") as store:
        for query in ("note on topic3", "opic", ""):
            with suppress(MemsealError):
                for entry in store.recall(query, include_archived=True)["entries"]:
                    assert entry["content"] == _truth[entry["id"]]["content"]
