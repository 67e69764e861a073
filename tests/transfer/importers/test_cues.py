"""A memory's cues come in with it, and are searched as its words."""

import pytest

from ledger import InputError, Ledger
from tests.transfer.importers.files import exported, lines, members, records, saved

TEXT, CUES = "Add a line to CHANGES.md", ["Do I need a release note, too?", "opening a pull request"]


def recalled(ledger, query):
    return [entry["content"] for entry in ledger.recall(query)["entries"]]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", lines({"content": TEXT, "cues": CUES})),
        ("array.csv", f'content,Cues\n{TEXT},"[""{CUES[0]}"", ""{CUES[1]}""]"\n'),
        ("lines.csv", f'content,cues\n{TEXT},"{CUES[0]}\n{CUES[1]}"\n'),
        ("a.md", f"---\ncues:\n  - {CUES[0]}\n  - {CUES[1]}\n---\n{TEXT}\n"),
    ],
)
def test_imported_cues_find_their_memory(ledger, tmp_path, name, data):
    assert ledger.import_file(saved(tmp_path / name, data))["warnings"] == []
    assert members(records(ledger), "content", "cues") == [(TEXT, CUES)]
    assert recalled(ledger, "release note") == [TEXT]


@pytest.mark.parametrize("cues", [7, {"a": "b"}, [1], list("abcdef")])
def test_malformed_cues_are_refused(ledger, tmp_path, cues):
    with pytest.raises(InputError, match="`cues`"):
        ledger.import_file(saved(tmp_path / "a.jsonl", lines({"content": TEXT, "cues": cues})))


def test_an_update_takes_new_cues(ledger, tmp_path):
    ledger.import_file(saved(tmp_path / "a.jsonl", lines({"content": TEXT})))
    path = saved(tmp_path / "a.jsonl", lines({"content": TEXT, "cues": CUES}))
    assert [ledger.import_file(path, update=True)["superseded"] for _ in range(2)] == [1, 0]
    assert recalled(ledger, "release note") == [TEXT]


@pytest.mark.parametrize("format", ["jsonl", "markdown"])
def test_an_export_keeps_cues(ledger, tmp_path, format):
    ledger.remember(TEXT, cues=CUES)
    path = saved(tmp_path / "export.txt", exported(ledger, format=format)[0])
    with Ledger(tmp_path / "data2", tmp_path / "keys2") as other:
        [memory] = other.import_file(path, dry_run=True)["memories"]
    assert memory["cues"] == CUES


def test_a_secret_in_a_cue_cannot_be_searched_for(ledger):
    ledger.remember(TEXT, cues=["the staging password is " + "Xk9fjqq2Lm4"])
    assert recalled(ledger, "staging") == [TEXT]
    assert recalled(ledger, "Xk9fjqq2Lm4") == []


def test_cues_are_erased_with_their_memory(ledger, tmp_path):
    ledger.forget(ledger.remember(TEXT, cues=["zqxjvk"])["id"])
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert any(file.name == "index.db" for file in files)
    assert not [file for file in files if b"zqxjvk" in file.read_bytes()]
