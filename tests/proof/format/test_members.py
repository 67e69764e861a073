"""A new optional member needs only its row in `OPTIONAL`."""

import subprocess
import sys

from tests.needs import ROOT

# In a process of its own, since the modules read the table as they load.
PROGRAM = """
import sys
from pathlib import Path

from ledger.proof.members import OPTIONAL, Member

OPTIONAL.append(Member("aisles", "labels", "Where it is shelved", most=2, is_screened=True))

from ledger import InputError, Ledger


def open_store(name):
    return Ledger(Path(sys.argv[1], name, "data"), Path(sys.argv[1], name, "keys"), project="")


def read_current(ledger):
    (entry,) = ledger.list_memories()["entries"]
    return entry["content"], ledger.get_memory(entry["id"]).get("aisles")


with open_store("first") as ledger:
    id = ledger.remember("Bolts are in stock", aisles=["A7", "B2"])["id"]
    assert read_current(ledger) == ("Bolts are in stock", ["A7", "B2"])
    id = ledger.remember("Bolts are low", supersedes=id)["id"]
    assert read_current(ledger) == ("Bolts are low", ["A7", "B2"])
    id = ledger.remember("Bolts have moved", supersedes=id, aisles=["C9"])["id"]
    assert read_current(ledger) == ("Bolts have moved", ["C9"])

    codes = []
    for aisles in (["A", "B", "C"], ["ghp_" + "x7Kq2Lm9Zr4T" * 3]):
        try:
            ledger.remember("Nuts are in stock", aisles=aisles)
        except InputError as error:
            codes.append(error.code)
    assert len(codes) == 2 and codes[1] == "secret_refused", codes

    exports = {"whole.json": {}, "selection.json": {"ids": [id]}, "rows.jsonl": {"format": "jsonl"}}
    for name, options in exports.items():
        file = Path(sys.argv[1], name)
        with file.open("wb") as out:
            ledger.export(out, **options)
        with open_store(file.stem) as other:
            other.import_file(file, trust=[ledger.key()] if file.suffix == ".json" else [])
            assert read_current(other) == ("Bolts have moved", ["C9"]), name
"""


def test_a_new_member_goes_through_remember_get_replace_export_and_import(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
