"""What a new memory records of its checkout: the branch, the folder, and the paths that it cites.

A path is cited if it exists now, as seen from the working folder or from one above it. It is recorded from the root.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from itertools import islice

from ledger.memory.screening import find_secrets, redact
from ledger.proof.members import (
    BRANCH,
    CITED_FOLDERS,
    CITES,
    COMMIT,
    FOLDER,
    MAX_CITED,
    WHEN_CITES,
    is_inner_path,
    list_cited,
    read_subfolder,
    read_when,
)
from ledger.proof.record import Json
from ledger.system.git import Project, is_default_branch, list_enclosing, read_branch, read_commit
from ledger.system.tracked import Tracked

_NAMES = [member.name for member in (BRANCH, COMMIT, CITES, WHEN_CITES, CITED_FOLDERS)]
_MAX_CHARS, _MAX_WORDS = 50_000, 500
"""How much of a text is searched, and how many of its words are looked up."""
_WORD = r"`[^`\n]{1,256}`|\"[^\"\n]{1,256}\"|[^\s`\"]+"
_PIECES = (r"[^\s`\"]+", r"[\w.@+~/\\-]+", r"(?a)[\w.+/\\-]+")
"""If a word is no path, its pieces may be: as in `cat a/b`, `[a](b/c#d)`, `a/b:12`, or a script without spaces."""
_LIKE_A_PATH = r"[/\\]|\.\w|\wfile\b"
_WILDCARD = r"[*?{]\S*"


def add_origin(draft: Json, here: str | None, older: Json | None = None) -> Json:
    """Return the draft with its branch, its folder and its cited paths.

    `here` is the project as `detect_project` gives it for the folder in which the memory was made. A memory of another
    project, or of none, gets nothing from it. `older` is the version that the draft replaces.
    """
    project = draft.get("project", "").casefold()
    checkout = find_checkout(draft, here)
    if older:
        draft = {name: value for name, value in draft.items() if name not in _NAMES}
        if project and older.get("project", "").casefold() == project:
            return _replace_origin(draft, checkout, older)
    return _describe(draft, checkout) | draft if checkout else draft


def find_checkout(memory: Json, here: str | None) -> Project | None:
    """Return `here`, or the repository that it lies in, if that is the memory's project."""
    project = memory.get("project", "").casefold()
    return next((each for each in list_enclosing(here) if each.casefold() == project), None)


def has_reached_default(stored: Json, draft: Json, here: str | None) -> bool:
    """Return whether a text that was saved on another branch is now saved on the default one."""
    checkout, before, now = find_checkout(draft, here), BRANCH.read(stored), BRANCH.read(draft)
    if not (checkout and before and now):
        return False
    return is_default_branch(checkout.root, now) and not is_default_branch(checkout.root, before)


def _replace_origin(draft: Json, checkout: Project | None, older: Json) -> Json:
    """A new version stays in the older one's folder. If its text is the same, so is all that the text cited."""
    found = {name: older[name] for name in _NAMES if name in older}
    found[CITES.name] = _keep_named(CITES.read(older), draft["content"])
    found[WHEN_CITES.name] = _keep_named(WHEN_CITES.read(older), " ".join(read_when(draft)))
    if checkout:
        checkout = copy(checkout)
        checkout.subfolder = read_subfolder(older) or checkout.subfolder
        fresh = _describe(draft, checkout)
        if draft["content"] != older["content"]:
            found = fresh
        elif read_when(draft) != read_when(older):
            cited = [*found[WHEN_CITES.name], *fresh.get(WHEN_CITES.name, ())]
            found[WHEN_CITES.name] = list(dict.fromkeys(cited))[:MAX_CITED]
            found[CITED_FOLDERS.name] = [
                *(CITED_FOLDERS.read(older) or ()),
                *fresh.get(CITED_FOLDERS.name, ()),
            ]
    folders = list_cited(found, (CITED_FOLDERS,))
    found[CITED_FOLDERS.name] = [path for path in list_cited(found) if path in folders]
    found[FOLDER.name] = read_subfolder(older)
    return draft | {name: value for name, value in found.items() if value}


def _keep_named(paths: list[str] | None, text: str) -> list[str]:
    return [path for path in paths or () if posixpath.basename(path) in text]


def _describe(draft: Json, checkout: Project) -> Json:
    patterns = re.sub(_WILDCARD, "", "\n".join(read_when(draft)))
    found: Json = {
        BRANCH.name: read_branch(checkout.root),
        FOLDER.name: checkout.subfolder,
        CITES.name: find_cited(draft["content"], checkout),
        WHEN_CITES.name: find_cited(patterns, checkout),
    }
    # Nobody chose to store these, so none may get the memory refused or masked.
    found = {name: value for name, value in found.items() if value and not _is_suspect(value)}
    if cited := list_cited(found):
        folders = [path for path in cited if os.path.isdir(f"{checkout.root}/{path}")]
        found[CITED_FOLDERS.name] = folders and list(filter(Tracked(checkout.root).has_folder, folders))
        found[COMMIT.name] = read_commit(checkout.root)
    return {name: value for name, value in found.items() if value}


def _is_suspect(value: str | list[str]) -> bool:
    return bool(find_secrets(value if isinstance(value, str) else "\n".join(value)))


def find_cited(text: str, checkout: Project) -> list[str]:
    """Return the paths in a text that exist in the checkout. A name with no slash counts only if it is a file's."""
    text = text[:_MAX_CHARS]
    if not re.search(_LIKE_A_PATH, text):
        return []
    if find_secrets(text):
        text = redact(text, set())
    words = dict.fromkeys(word for word in re.findall(_WORD, text) if re.search(_LIKE_A_PATH, word))
    paths = _find_in_words(islice(words, _MAX_WORDS), checkout, _PIECES)
    return list(dict.fromkeys(paths))[:MAX_CITED]


def _find_in_words(words: Iterable[str], checkout: Project, splits: tuple[str, ...]) -> Iterator[str]:
    for word in words:
        if path := _resolve(word.lstrip("`\"'(<@*").rstrip("`\"')>*.,:;!?"), checkout):
            yield path
        elif splits:
            pieces = re.findall(splits[0], word)[:_MAX_WORDS]
            yield from _find_in_words(pieces, checkout, splits[1:])


def _resolve(word: str, checkout: Project) -> str | None:
    """Return the path from the root that a word names, if there is such a file or folder."""
    if not re.search(_LIKE_A_PATH, word) or not word.strip("./\\"):
        return None
    word = os.path.expanduser(word) if word.startswith("~/") else word
    word, root = word.replace("\\", "/"), checkout.root.replace("\\", "/")
    exists = os.path.lexists if "/" in word else os.path.isfile
    if os.path.normcase(word).startswith(os.path.normcase(f"{root}/")):
        paths = [word[len(root) + 1 :]]
    else:
        parts = checkout.subfolder.split("/") if checkout.subfolder else []
        paths = [posixpath.join(*parts[:end], word) for end in range(len(parts), -1, -1)]
    inner = filter(is_inner_path, map(posixpath.normpath, paths))
    found = next((path for path in inner if exists(f"{root}/{path}")), None)
    # A disk that ignores letter case finds any spelling, and git knows only one.
    return _spell_as_stored(root, found) if found and os.path.lexists(f"{root}/.GIT") else found


def _spell_as_stored(root: str, path: str) -> str:
    parts = path.split("/")
    with suppress(OSError):
        for at, part in enumerate(parts):
            names = os.listdir("/".join([root, *parts[:at]]))
            if part not in names:
                parts[at] = next((name for name in names if name.casefold() == part.casefold()), part)
    return "/".join(parts)
