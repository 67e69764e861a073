"""The paths in a memory's text and in a command: any text is read without an error, and cites only what exists."""

import os

from ledger.memory.origin import find_cited
from ledger.proof.members import MAX_CITED, is_inner_path
from ledger.search.triggers import to_action
from ledger.system.git import Project
from tests.needs import ROOT

_project = Project("memseal")
_project.root, _project.subfolder = str(ROOT), "ledger"


def seeds():
    texts = (
        "See `system/git.py`, [it](../README.md#top), ledger\\errors.py:12 and 在tests/needs.py中 (docs/*.md)",
        f"cd '{ROOT}/docs' && git -C .. log -- ./Makefile ~/x //host/share C:\\x | cat --file=../LICENSE",
    )
    return [text.encode() for text in texts]


def check(data):
    text = data.decode(errors="replace")
    cited = find_cited(text, _project)
    assert len(cited) <= MAX_CITED
    assert all(is_inner_path(path) and os.path.lexists(ROOT / path) for path in cited)
    assert all(os.path.isfile(f"{root}/{path}") for root, path in to_action(text, [], str(ROOT)).files)
    to_action("", [text], str(ROOT), only_reads=True)
