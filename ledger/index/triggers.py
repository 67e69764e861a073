"""Match `when` patterns against a command or a path. docs/hooks.md gives the rules.

A hook runs before every command, and nearly always has nothing to say. So this module imports little, and can
tell that from the index alone, which is trusted.
"""

import json
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import apsw

from ledger.keydir.directory import find_keys_by_path
from ledger.keydir.teams import list_teams, team_paths
from ledger.system.paths import StorePaths

WHEN, WHEN_KEY = "\x05", 1 << 41
"""The prefix of the terms that are patterns, and their key in `stems`."""

_MAX_CHARS, _MAX_ALTERNATIVES = 20_000, 64
_SIMPLE_COMMAND = r"""(?:[^;&|\n()'"`\\]|\\.|(?<=[<>])&|'[^']*+'|"(?:[^"\\]|\\.)*+")++"""
_PREFIX = (
    r"(?:(?:\w+=\S*+|sudo|env|time|timeout \S++|nice|xargs|exec|command|nohup|then|do|else|!|\{) )*+"
    r"""(?:[^\s'"]*[/\\])?"""
)
_GIT_OPTIONS = r"^git(?: -[Cc] \S++| --no-pager)++"
_SHELL = r"""(?s)(?:ba|z)?sh -l?c (['"])(.*)\1"""
_HEREDOC = r"""(?ms)<<-? ?['"]?(\w{1,40})['"]?([^\n]*+)\n.*?(?:^\t*\1$|\Z)"""


class Action(NamedTuple):
    """What an agent is about to do."""

    line: str
    commands: tuple[str, ...]
    paths: tuple[str, ...]
    """From the project's folder, if they lie in it."""
    full_paths: tuple[str, ...]

    def matches(self, pattern: str) -> bool:
        return any(map(self._matches, _expand_braces(pattern)))

    def _matches(self, pattern: str) -> bool:
        literal = max(re.split(r"[*?/\\ ]|\[.*?]", pattern), key=len)  # most patterns need not be compiled
        command, glob = " ".join(pattern.split()), _fold(pattern.removeprefix("./"))
        subjects = (self.line,) if re.search("[|;&]", pattern) else self.commands
        if pattern.startswith(("*.", "**/")):  # a kind of file, which any `cat` may name
            subjects = ()
        if any(
            fnmatchcase(each, command + end) for each in subjects if literal in each for end in ("", " *")
        ):
            return True
        paths = self.paths + self.full_paths if re.match(r"[/\\]|[A-Za-z]:", pattern) else self.paths
        globs = {f"*{each}{below}" for each in (glob, glob.replace("**/", "")) for below in ("", "/*")}
        return any(fnmatchcase(path, each) for path in paths if literal.casefold() in path for each in globs)


def to_action(line: str, paths: list[str], folder: str | None = None) -> Action:
    """Split a command line into its simple commands, each also without variables, `sudo` and the program's folder."""
    line, commands = line[:_MAX_CHARS].replace("\\\n", " "), list[str]()
    line = re.sub(_HEREDOC, r"\2", line) if "<<" in line else line
    for part in re.findall(_SIMPLE_COMMAND, line) if line else ():
        bare = re.sub(f"^{_PREFIX}", "", simple := " ".join(part.split()))
        script = re.fullmatch(_SHELL, bare) if "sh -" in bare else None
        commands += simple, re.sub(_GIT_OPTIONS, "git", bare) if bare.startswith("git -") else bare
        commands += to_action(script[2], []).commands if script else ()
    here = Path(folder) if folder and paths else None
    root = here and next((each for each in (here, *here.parents) if os.path.exists(each / ".git")), here)
    full, start = tuple(_fold(path[:_MAX_CHARS]) for path in paths), _fold(str(root or ""))
    within = tuple(path[len(start) :] if path.startswith(f"{start}/") else path for path in full)
    return Action(" ".join(line.split()), tuple(filter(None, dict.fromkeys(commands))), within, full)


def _fold(path: str) -> str:
    return ("/" + path.replace("\\", "/").casefold().strip("/")).rstrip("/")


def _expand_braces(pattern: str) -> list[str]:
    patterns = [pattern]
    while "{" in pattern and len(patterns) < _MAX_ALTERNATIVES:
        found = [(each, re.search(r"\{([^{}]*,[^{}]*)}", each)) for each in patterns]
        if not any(group for _, group in found):
            break
        patterns = [
            each[: group.start()] + choice + each[group.end() :] if group else each
            for each, group in found
            for choice in (group[1].split(",") if group else [""])
        ]
    return patterns[:_MAX_ALTERNATIVES]


def list_patterns(db: apsw.Connection) -> list[tuple[int, str]]:
    """Return each pattern of any memory, with its term's id."""
    sql = "SELECT t.id, substr(t.word, 2) FROM stems s CROSS JOIN terms t ON t.id = s.term WHERE s.key = ?"
    return list(db.execute(sql, (WHEN_KEY,)))


def may_trigger(paths: StorePaths, action: Action) -> bool:
    """Return False only if no memory of this store or its teams has a pattern that matches."""
    database = paths.folder / "ledger.db"
    if not (keys := find_keys_by_path(paths.key_dir, database)):
        return database.exists()
    trust = keys.read()
    try:
        db = apsw.Connection(str(keys.folder / "index" / "index.db"), apsw.SQLITE_OPEN_READWRITE)
        done = json.loads(db.execute("SELECT json_group_object(origin, done) FROM origins").get)
        patterns = list_patterns(db)
        db.close()
    except apsw.Error:
        return True
    signers = trust.state.signers
    sizes = {log: int((signers[log].limit or note).split("\n")[1]) for log, note in trust.anchors.items()}
    if any(size > done.get(log, 0) and not signers[log].dropped for log, size in sizes.items()):
        return True  # the index is behind
    teams = (team_paths(paths, team.id) for team in list_teams(trust.state) if team.joined)
    return any(action.matches(each) for _, each in patterns) or any(
        may_trigger(each, action) for each in teams
    )
