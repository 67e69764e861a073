"""Match `when` patterns against a command or a path.

A pattern is a glob with `*`, `?`, `[abc]` and `{a,b}`, in which `*` also matches `/`. Similarity cannot do this job:
it fires on too many innocent commands.

- It matches a command, or its first words. Each part of `a && b`, `a; b`, `a | b`, `$(a)` and `sh -c "a"` is tried,
  also without leading variables, `sudo`, `timeout`, the program's folder and git's `-C`. A pattern with `|`, `;` or
  `&` is tried on the whole line, and one that starts with `*.` or `**/` on files alone. Letter case counts.
- It matches the end of an edited file's path within the project, from a `/` on, or a folder above it. One that starts
  with `/` may also be a full path. Letter case and the kind of slash do not count.

A hook runs before every command, and nearly always has nothing to say. So this module imports little, and can
tell that from the index alone, which is trusted.
"""

import json
import os
import re
from collections import deque
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import apsw

from ledger.store.index import checksums
from ledger.store.keydir import find_keys_by_path
from ledger.store.teams import list_teams, team_paths
from ledger.system.paths import StorePaths
from ledger.system.places import find_root, list_places, list_with_parents

WHEN, WHEN_KEY = "\x05", 1 << 41
"""The prefix of the terms that are patterns, and their key in `stems`."""
CITED = "\x06"
"""The prefix of the terms that are cited paths."""
MOST_FOR_FOLDER = 12
"""A folder that more memories cite says too little about a file in it."""

_MAX_ALTERNATIVES = 64
_MAX_NESTED_SHELLS = 4
_BITMAP_HEADER = 28  # bytes, after which a position takes two, or less in a dense bitmap

# A line may have 16 MiB, so each of these takes linear time. They are compiled when first used.
_QUOTED = r"""(?<=\$)'(?:[^'\\]++|\\.)*+'|'[^']*+'|"(?:[^"\\]++|\\.)*+\""""
_COMMENT_OR_COMMAND = rf"""#[^\n]*+|((?:[^;&|\n()'"`\\#]++|\\.|(?<=[<>])&|(?<=[^\s;&|(])#|{_QUOTED})++)"""
_SUBSTITUTION = r"\$\(([^()]*+)"
_HEREDOC = r"""(?<!<)<<-?[ \t]*+(?:'([^']++)'|"([^"]++)"|\\?([^\s;&|<>()'"]++))"""
_HEREDOC_FOR_SHELL = r"(?<![\w.-])(?:ba|z)?sh(?: +-\w++)*+ *+<<"
_PREFIX = (
    rf"(?:(?:\w++=(?:{_QUOTED}|\S)*+|sudo|env|time|timeout \S++|nice|xargs|exec|command|nohup"
    r"|if|elif|while|until|then|do|else|!|\{) )*+"
    r"""(?:[^\s'"]*[/\\])?"""
)
_GIT_OPTIONS = r"^git(?: -[Cc] \S++| --no-pager)++"
_SCRIPT = r"""(?s)sh\s++-[a-z]{0,3}c\s++(['"])(.*)\1"""
_CLASS = r"\[!?+.[^]]*+]"


class Action(NamedTuple):
    """What an agent is about to do."""

    line: str
    """The command line, without the text of its heredocs, and with `;` for each line break."""
    commands: tuple[str, ...]
    """Its simple commands, as written."""
    paths: tuple[str, ...]
    """From the project's folder, if they lie in it."""
    full_paths: tuple[str, ...]
    files: tuple[tuple[str, str], ...] = ()
    """Each file that it reads, edits or names: the root of its repository, and its path from there."""

    def matches(self, pattern: str) -> bool:
        return _matches_any(self, _expand_braces(pattern)) and is_trigger(pattern)


def to_action(line: str, paths: list[str], folder: str | None = None, *, only_reads: bool = False) -> Action:
    """Describe a command line, or an edit of these files, by a client that runs in `folder`."""
    line = _drop_heredocs(line).replace("\\\n", " ")
    files = _list_files(line, paths, folder) if folder else ()
    if only_reads:  # which no pattern is about
        return Action("", (), (), (), files)
    full_paths = tuple(map(_fold, paths))
    root = _fold(str(find_root(Path(folder)) or Path(folder))) if folder and paths else ""
    within = tuple(path[len(root) :] if path.startswith(f"{root}/") else path for path in full_paths)
    one_line = " ".join(line.strip().replace("\n", " ; ").split()).replace("| ; ", "| ").replace("& ; ", "& ")
    return Action(one_line, _split_commands(line), within, full_paths, files)


def _list_files(line: str, paths: list[str], folder: str) -> tuple[tuple[str, str], ...]:
    """A file that is edited may be new, but a command's word counts only if there is such a file."""
    files = []
    for place in list_places(line, paths, folder):
        is_file = not os.path.isdir(place) if paths else os.path.isfile(place)
        root = find_root(Path(place).parent) if is_file else None
        while root:
            files.append((str(root), Path(place).relative_to(root).as_posix()))
            may_be_submodule = os.path.isfile(root / ".git") and root != root.parent
            root = find_root(root.parent) if may_be_submodule else None
    return tuple(files)


def is_trigger(pattern: str) -> bool:
    """Return whether a pattern singles something out. One that matches everything would stop every call.

    It does not if it is only wildcards and separators, like `**/*` and `[!x]*`. Nor does it if it matches most
    commands or most files whose names mean nothing, as `*.*`, `[a-z]*` and `*e*` do.
    """
    alternatives = _expand_braces(pattern)
    if any(re.fullmatch(r"(?:[*?/\\\s]|\[!.[^]]*+])*+", each) for each in alternatives if each):
        return False
    names = _make_up_names()
    commands = [to_action(f"{name[:5]} {name[5:12]} {name[12:]}", []) for name in names]
    edits = [to_action("", [f"/{name[:6]}/{name[6:23]}.{name[23:]}"]) for name in names]
    for actions in (commands, edits):
        matched = [action for action in actions if _matches_any(action, alternatives)]
        if len(matched) > len(actions) / 2:
            return False
    return True


def _make_up_names() -> list[str]:
    """Return the alphabet in 26 orders. Each starts with another letter, and few share a pair of letters."""
    steps = cycle((3, 5, 7, 9, 11, 15, 17, 19, 21, 23))  # each is coprime to 26
    return [
        "".join(chr(ord("a") + (first + step * place) % 26) for place in range(26))
        for first, step in zip(range(26), steps, strict=False)
    ]


def _matches_any(action: Action, globs: list[str]) -> bool:
    for glob in filter(None, globs):
        # Looking for its plain parts first spares compiling most patterns, and tidying most commands.
        literals = re.sub(rf"{_CLASS}|[*?/\\]", " ", glob).split()
        if _matches_command(action, glob, literals) or _matches_path(action, glob, literals):
            return True
    return False


def _matches_command(action: Action, glob: str, literals: list[str]) -> bool:
    if glob.startswith(("*.", "**/")):  # a kind of file, which any `cat` may name
        return False
    if not action.line or not all(literal in action.line for literal in literals):
        return False
    glob = " ".join(glob.split())
    if re.search("[|;&]", glob):  # several commands, from the start of any one
        line = f";{action.line};"
        return any(fnmatchcase(line, f"*[;&|(]{space}{glob}[ ;&|)]*") for space in ("", " "))
    commands: Sequence[str] = action.commands
    for literal in literals:
        commands = [command for command in commands if literal in command]
    for command in commands:
        written = " ".join(command.split())
        for form in {written, _drop_prefix(written)}:
            if fnmatchcase(form, glob) or fnmatchcase(form, f"{glob} *"):
                return True
    return False


def _matches_path(action: Action, glob: str, literals: list[str]) -> bool:
    is_absolute = re.match(r"[/\\]|[A-Za-z]:", glob)
    paths = (action.paths + action.full_paths) if is_absolute else action.paths
    for path in paths:
        if not all(literal.casefold() in path for literal in literals if literal != "."):
            continue
        folded = _fold(glob.removeprefix("./"))
        for end in {folded, folded.replace("**/", "")}:
            if fnmatchcase(path, f"*{end}") or fnmatchcase(path, f"*{end}/*"):
                return True
    return False


def _drop_heredocs(line: str) -> str:
    """Leave out the text of each heredoc, unless a shell runs it.

    `<<` also occurs in strings and in arithmetic, so it starts a heredoc only if a later line ends one.
    """
    if "<<" not in line:
        return line
    rows = line.split("\n")
    last_row = {row.strip("\t\r"): number for number, row in enumerate(rows)}
    kept: list[str] = []
    awaited: deque[str] = deque()
    for number, row in enumerate(rows):
        if awaited:
            if row.strip("\t\r") == awaited[0]:
                awaited.popleft()
            continue
        kept.append(row)
        if "<<" in row and not re.search(_HEREDOC_FOR_SHELL, row):
            delimiters = map("".join, re.findall(_HEREDOC, row))
            awaited.extend(each for each in delimiters if last_row.get(each, 0) > number)
    return "\n".join(kept)


def _split_commands(line: str, depth: int = 0) -> tuple[str, ...]:
    """Return each simple command once, with those in `sh -c "…"` and in `"$(…)"`."""
    if not line or depth > _MAX_NESTED_SHELLS:
        return ()
    commands = dict.fromkeys(re.findall(_COMMENT_OR_COMMAND, line))
    for command in [each for each in commands if "sh" in each or "$(" in each]:
        for script in _find_scripts(command):
            commands.update(dict.fromkeys(_split_commands(script, depth + 1)))
    return tuple(command for command in commands if command.strip())


def _find_scripts(command: str) -> list[str]:
    is_shell = _drop_prefix(" ".join(command.split())).startswith(("sh -", "bash -", "zsh -"))
    if is_shell and (script := re.search(_SCRIPT, command)):
        return [script[2]]
    strings = (each[1:-1] for each in re.findall(rf"\\.|{_QUOTED}", command) if each.startswith('"'))
    return [script for string in strings for script in re.findall(_SUBSTITUTION, string)]


def _drop_prefix(command: str) -> str:
    """Return a command without its variables, `sudo` and the like, its program's folder and git's own options."""
    bare = re.sub(f"^{_PREFIX}", "", command, count=1)
    return re.sub(_GIT_OPTIONS, "git", bare, count=1) if bare.startswith("git -") else bare


def _fold(path: str) -> str:
    return ("/" + path.replace("\\", "/").casefold().strip("/")).rstrip("/")


def _expand_braces(pattern: str) -> list[str]:
    """Return the first globs that `{a,b}` stands for."""
    globs: list[str] = []
    waiting = [pattern]
    while waiting and len(globs) < _MAX_ALTERNATIVES:
        glob = waiting.pop()
        if "{" in glob and (group := re.search(r"\{([^{}]*,[^{}]*)}", glob)):
            before, after = glob[: group.start()], glob[group.end() :]
            waiting += [before + choice + after for choice in reversed(group[1].split(","))]
        else:
            globs.append(glob)
    return globs


def to_cited_term(path: str) -> str:
    """Return the term of the memories that cite a path. It ends in no letter, so it is its own stem."""
    return f"{CITED}{path.encode(errors='replace').decode().casefold()}/"


def list_patterns(db: apsw.Connection) -> list[tuple[int, str]]:
    """Return each pattern of any memory, with its term's id."""
    sql = "SELECT t.id, substr(t.word, 2) FROM stems s CROSS JOIN terms t ON t.id = s.term WHERE s.key = ?"
    return list(db.execute(sql, (WHEN_KEY,)))


def _is_cited(db: apsw.Connection, path: str) -> bool:
    """Return whether any memory cites this file, or a few cite a folder above it."""
    sql = """SELECT p.bitmap FROM stems s CROSS JOIN terms t ON t.id = s.term CROSS JOIN blocks b
        CROSS JOIN postings p ON p.id = b.first + t.id WHERE s.key = ? AND t.word = ?"""
    for cited in list_with_parents(path):
        term = to_cited_term(cited)
        postings = [stored for (stored,) in db.execute(sql, (crc32(term.encode()), term))]
        if postings and (cited == path or sum(map(_count_positions, postings)) <= MOST_FOR_FOLDER):
            return True
    return False


def _count_positions(stored: bytes | int) -> int:
    """Return at most the number of positions in a block's bitmap, from its size. Importing Roaring takes 5 ms."""
    return 1 if isinstance(stored, int) else (len(stored) - _BITMAP_HEADER) // 2


def may_trigger(paths: StorePaths, action: Action) -> bool:
    """Return False only if no memory of this store or its teams has a pattern that matches, or cites a file of it."""
    database = paths.folder / "ledger.db"
    if not (keys := find_keys_by_path(paths.key_dir, database)):
        return database.exists()
    trust = keys.read()
    try:
        db = checksums.open_checked(keys.folder / "index" / "index.db")
        try:
            done = json.loads(db.execute("SELECT json_group_object(origin, done) FROM origins").get)
            patterns = list_patterns(db) if action.line or action.paths else []
            is_cited = any(_is_cited(db, path) for _, path in action.files)
        finally:
            checksums.close(db)
    except (apsw.Error, OSError, checksums.IndexDamagedError):
        return True
    signers = trust.state.signers
    sizes = {log: int((signers[log].limit or note).split("\n")[1]) for log, note in trust.anchors.items()}
    if any(size > done.get(log, 0) and not signers[log].dropped for log, size in sizes.items()):
        return True  # the index is behind
    if is_cited or any(action.matches(pattern) for _, pattern in patterns):
        return True
    teams = (team for team in list_teams(trust.state) if team.joined)
    return any(may_trigger(team_paths(paths, team.id), action) for team in teams)
