"""The files of a checkout: git's own, and a note with its front matter and includes.

Whatever one of them holds, the checkout gives labels that a record can hold, and no note from outside it is read. An
input is a byte that picks the file, and then its content.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from ledger.errors import InputError
from ledger.proof.errors import FormatError
from ledger.proof.members import read_cited_commit
from ledger.system import tracked
from ledger.system.git import (
    MAX_NAME_CHARS,
    detect_project,
    find_main_worktree,
    is_default_branch,
    list_enclosing,
    read_branch,
    read_commit,
)
from ledger.transfer.readers.detect import read_file
from ledger.transfer.readers.drafts import Draft
from ledger.transfer.readers.folder import follow_includes

COMMIT = b"5d" * 20
OUTSIDE = os.urandom(8).hex()
NOTE = "shop/AGENTS.md"
FILES = {
    "shop/.git/HEAD": b"ref: refs/heads/vat\n",
    "shop/.git/config": b'[remote "b"]\nurl = a@b.example:c/d\n[remote "origin"]\n\turl = "ssh://e:22/f/shop.git"\n',
    "shop/.git/packed-refs": b"# pack-refs with: peeled\n" + COMMIT + b" refs/heads/vat\n",
    "shop/.git/logs/HEAD": COMMIT + b" A <a> 1 +0000\tclone: from https://git.example/old/shop\n",
    "shop/.git/refs/remotes/origin/HEAD": b"ref: refs/remotes/origin/main\n",
    "shop/.git/index": b"DIRC\0\0\0\2\0\0\0\1" + bytes(60) + b"\0\x09docs/a.md\0" + bytes(20),
    "shop/.gitmodules": b'[submodule "lib"]\n\tpath = lib\n',
    "shop/lib/.git": b"gitdir: ../.git/modules/lib\n",
    "shop/.git/modules/lib/HEAD": b"ref: refs/heads/.invalid\n",
    "shop/.git/modules/lib/reftable/tables.list": b"a.ref\nlost.ref\n",
    "shop/.git/modules/lib/reftable/a.ref": b"REFT\x01" + bytes(19) + b"r\0\0p\0#HEAD\0\x0erefs/heads/vat\0",
    "linked/.git": b"gitdir: ../shop/.git/worktrees/linked\n",
    "shop/.git/worktrees/linked/HEAD": COMMIT + b"\n",
    "shop/.git/worktrees/linked/commondir": b"../..\n",
    "shop/.git/worktrees/linked/rebase-merge/head-name": b"refs/heads/vat\n",
    NOTE: b"---\npaths: [docs/*.md]\ntags: a, b\ndate: 2026-01-31\n---\n@docs/a.md\n- See @../outside.md\n",
    "shop/docs/a.md": b"---\nglobs:\n  - '*.py'\n---\n# A\n- Use tabs\n\n@../AGENTS.md @../.git/config ![[b]]\n",
}

_scratch = tempfile.TemporaryDirectory(prefix="memseal-fuzz-")
_folder = Path(_scratch.name).resolve()
(_folder / "outside.md").write_text(OUTSIDE)
for _name, _content in FILES.items():
    (_folder / _name).parent.mkdir(parents=True, exist_ok=True)
    (_folder / _name).write_bytes(_content)


def seeds():
    return [bytes([number]) + content for number, content in enumerate(FILES.values())]


def check(data):
    name, content = list(FILES)[sum(data[:1]) % len(FILES)], data[1:]
    (_folder / name).write_bytes(content)
    try:
        if name.endswith(".md"):
            check_notes(is_intact=content == FILES[name])
        else:
            check_index(content if name.endswith("index") else FILES["shop/.git/index"])
            for worktree in ("shop", "shop/lib", "linked"):
                check_worktree(str(_folder / worktree), is_intact=content == FILES[name])
    finally:
        (_folder / name).write_bytes(FILES[name])


def check_worktree(root, *, is_intact):
    project, branch, commit = detect_project(root), read_branch(root), read_commit(root)
    labels = [label for each in list_enclosing(project) for label in (each, each.folder, *each.aliases)]
    for label in [*labels, branch or ""]:
        assert len(label.encode().decode()) <= MAX_NAME_CHARS
    assert project is None or project.root == root
    assert commit == read_cited_commit({"citedIn": commit})
    assert find_main_worktree(root)
    is_default = is_default_branch(root, branch or "")
    assert not is_intact or (project and branch == "vat" and not is_default)


def check_index(content):
    for cached in (tracked._read, tracked._search):  # two inputs may be written within one tick of the clock
        cached.cache_clear()
    index = tracked.Tracked(str(_folder / "shop"))
    assert not index.has_file("docs/a.md") or (index.has_folder("docs") and b"docs/a.md\0" in content)
    assert index.has_file("docs/a.md") or content != FILES["shop/.git/index"]


def check_notes(*, is_intact):
    texts = []
    with suppress(InputError, FormatError):
        items = follow_includes(read_file(_folder / NOTE, "markdown"))
        texts = [item.content for item in items if isinstance(item, Draft)]
    assert not any(OUTSIDE in text for text in texts)
    assert not is_intact or any("Use tabs" in text for text in texts)
