"""Find the files and folders that a tool's call is about. A hook does so before every command, so it imports little."""

import os
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

MAX_PLACES = 32
_MAX_LINE = 4000
_WORD_OR_END = r""""([^"]*)"|'([^']*)'|([^\s;&|()<>="']+)|[;&|()\n]"""
_CHANGES_FOLDER = ("cd", "pushd")
_NAMES_FOLDER = ("-C", "--cwd", "--dir", "--directory", "--prefix", "--project")


def list_places(line: str, paths: list[str], folder: str) -> list[str]:
    """Return the full paths of these files, of the folders in which a command line runs, and of the paths in it."""
    named = [
        *(os.path.join(folder, path) for path in paths),
        *(_iter_named(line[:_MAX_LINE], folder) if line else ()),
    ]
    local = (path for path in named if is_local(path, folder))
    return [_resolve(path) for path in islice(dict.fromkeys(local), MAX_PLACES) if path.isprintable()]


def is_local(path: str, beside: str) -> bool:
    """Return whether it is safe to look at a path. Windows would ask another machine about `//host/share`."""
    drive = os.path.splitdrive(path)[0]
    return drive == os.path.splitdrive(beside)[0] or len(drive) <= len("C:")


def _iter_named(line: str, folder: str) -> Iterator[str]:
    """A word with no slash and no dot is a path only after `cd`, `-C` or the like, or `npm run api` would be one."""
    for program, *words in _split_commands(line):
        if program in _CHANGES_FOLDER:
            folder = _join(folder, words[-1] if words else "~")
            continue
        options = (word for before, word in pairwise(words) if before in _NAMES_FOLDER)
        runs_in = _join(folder, next(options, "."))
        yield runs_in
        yield from (_join(folder, word) for word in (program, *words) if re.search(r"[./\\]|\wfile$", word))


def _split_commands(line: str) -> Iterator[list[str]]:
    words: list[str] = []
    for groups in re.findall(_WORD_OR_END, f"{line};"):
        if word := "".join(groups):
            words.append(word)
        elif words:
            yield words
            words = []


def _join(folder: str, word: str) -> str:
    is_from_home = word == "~" or word.startswith("~/")
    return os.path.normpath(os.path.join(folder, os.path.expanduser(word) if is_from_home else word))


def _resolve(path: str) -> str:
    """Follow links to folders. A link to a file keeps its own name, under which it is cited."""
    if os.path.isdir(path):
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def find_root(start: Path) -> Path | None:
    """Return the root of the repository in which a path lies."""
    return next((each for each in (start, *start.parents) if os.path.exists(f"{each}/.git")), None)


def list_with_parents(path: str) -> list[str]:
    """Return `a/b/c`, `a/b` and `a`."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]
