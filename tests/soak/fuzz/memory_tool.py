"""A path that a model gives the memory tool: it is refused, or leads where POSIX says and stays under the root."""

import posixpath

from anthropic.lib.tools import ToolError

from ledger.adapters.anthropic_files import ROOT, parse_path


def seeds():
    return [
        b"/memories/a/./b/../c.md",
        b"/memories//a/../../memories/x",
        "/memories/é/.. /%2e%2e/\\..".encode(),
    ]


def check(data):
    given = data.decode(errors="surrogateescape")
    try:
        names = parse_path(given).names
    except ToolError as error:
        assert str(error)
        return
    assert not {"", ".", ".."}.intersection(names)
    assert posixpath.normpath(f"{ROOT}/{given.removeprefix(ROOT)}") == "/".join([ROOT, *names])
