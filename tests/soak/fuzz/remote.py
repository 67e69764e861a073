"""Fuzz what sync reads from a remote before verification: file names, and each file's first bytes."""

import json

from ledger.proof.checkpoint import peek_checkpoint
from ledger.sync.pull import find_head
from ledger.sync.remotes.names import parse_listing, path_of
from tests.proof.verifier.forge import ana

LOG = ana()
HEAD = peek_checkpoint(LOG.checkpoint())


def seeds():
    path = path_of(HEAD.origin, 3, 12, "0123456789abcdef")
    copies = (path.replace(".json", " (conflicted copy).json"), path.replace("/", "/.") + ".tmp")
    header = json.dumps({"logs": [{"key": str(LOG.key), "checkpoint": HEAD.note}]})
    return [text.encode() for text in (path, *copies, ".git/HEAD", header)]


def check(data):
    name = data.decode(errors="surrogateescape")
    listing = parse_listing({name: "1 1"})
    for files in listing.files.values():
        for file in files:
            assert name == path_of(file.origin, file.start, file.size, name[-25:-9]) and not listing.strays
    for copies in listing.copies.values():
        assert [copy.path.count("/") for copy in copies] == [1]

    head = find_head(data, str(LOG.key), HEAD.size)
    assert head is None or head.root == HEAD.root
