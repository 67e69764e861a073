"""What sync reads of a shared place before it verifies: the names of its files, and their first bytes."""

import json

from ledger.sync.pull import peek_key_and_head
from ledger.sync.remotes.names import parse_listing, path_of
from ledger.tlog.checkpoint import peek_checkpoint
from tests.verifier.forge import ana

LOG = ana()
HEAD = peek_checkpoint(LOG.checkpoint())


def seeds():
    path = path_of(HEAD.origin, 3, 12, "0123456789abcdef")
    names = [
        path,
        path.replace(".json", " (conflicted copy).json"),
        path.replace("/", "/.") + ".tmp",
        ".git/HEAD",
    ]
    top = json.dumps({"logs": [{"key": str(LOG.key), "checkpoint": HEAD.note}]})
    return [text.encode() for text in (*names, top)]


def check(data):
    name = data.decode(errors="surrogateescape")
    contents = parse_listing({name: ""})
    for files in contents.files.values():
        for file in files:
            assert name == path_of(file.origin, file.start, file.size, name[-21:-5]) and not contents.strays
    for copies in contents.copies.values():
        assert [copy.path.count("/") for copy in copies] == [1]

    key, head = peek_key_and_head(data, HEAD.origin, HEAD.size)
    assert key in (None, str(LOG.key))
    assert head is None or head.root == HEAD.root
