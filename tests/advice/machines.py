"""Machines on which every name is hard on a shell, and the pasting of what they suggest."""

import re
import shlex
import tempfile
from contextlib import chdir, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import apsw
import pytest

from ledger import Ledger, MemsealError
from ledger.system.hints import for_agent
from ledger.system.paths import find_paths
from tests.insides import synced_store
from tests.needs import SOAK

USER, TEAM, PROJECT = "-ana o'neil", '-the "core" team', "-it's a shop"
FIRST = "We deploy on Tuesdays."
KINDS = ALONE, PAIRED, MEMBER, ADMIN = "alone", "paired", "member", "admin"
TEAMS = MEMBER, ADMIN
SYNCED = PAIRED, *TEAMS
PLACEHOLDER = re.compile("[A-Z][A-Z_]+")


SLOW = pytest.mark.skipif(not SOAK, reason="runs with SOAK=1")


def on(*kinds):
    """Run a test on the first of these kinds of machine, and with SOAK on all."""
    return pytest.mark.parametrize("kind", kinds if SOAK else kinds[:1])


@dataclass
class Machine:
    folder: Path
    kind: str
    terminal: object

    @property
    def paths(self):
        return find_paths(self.folder / "my data", self.folder / "$ keys", USER)

    @property
    def place(self):
        return self.folder.with_name("the place")

    @property
    def other(self):
        """The paired machine, or the teammate's."""
        return self.beside("theirs")

    def beside(self, name):
        return replace(self, folder=self.folder.with_name(name))

    @property
    def space(self):
        return ["--space", TEAM] if self.kind in TEAMS else []

    @property
    def team(self):
        return ["--team", TEAM] if self.kind in TEAMS else []

    def open(self, **options):
        return Ledger(self.paths.data_dir, self.paths.key_dir, user=USER, **options)

    def do(self, method, *arguments, **options):
        with self.open() as ledger:
            return getattr(ledger, method)(*arguments, **options)

    def remember(self, text, **options):
        """Store a memory in the space that syncs, if one does."""
        return self.do("remember", text, project=PROJECT, **options)["id"]

    def recalls(self, text):
        return text in [entry["content"] for entry in self.do("recall", text)["entries"]]

    @property
    def database(self):
        """The file of the store that syncs, if one does."""
        with self.open() as ledger:
            return synced_store(ledger).log.path

    def edit(self, sql):
        with closing(apsw.Connection(str(self.database))) as db:
            db.execute(sql)

    def says(self, *words, typed="n\n"):
        """Return what a command prints for this store."""
        store = ["--user", USER, "--data-dir", self.paths.data_dir, "--key-dir", self.paths.key_dir]
        _, text = self.terminal([*store, *words], typed)
        assert "internal error" not in text, text
        return text

    def tells_agent(self, call):
        """Return what an agent reads, when this call on its `Ledger` fails."""
        with self.open(agent=True) as ledger, pytest.raises(MemsealError) as raised:
            call(ledger)
        return for_agent(raised.value.message, self.paths, {})

    def paste(self, text, start, *, status=0, **values):
        """Run the first command that starts so, from another folder, with only its placeholders filled in."""
        lines = [line for line in list_commands(text) if line.startswith(f"memseal {start}")]
        assert lines, text
        words = shlex.split(lines[0], comments=True)[1:]
        assert set(filter(PLACEHOLDER.fullmatch, words)) == set(values), lines[0]
        with _another_folder():
            result, printed = self.terminal([values.get(word, word) for word in words])
        assert result == status, (lines[0], printed)
        return printed

    def assert_well(self):
        with self.open() as ledger:
            assert self.kind == ALONE or ledger.sync()["problems"] == []
            ledger.remember("It can be written to.", project=PROJECT)
            assert ledger.status()["problems"] == [] and ledger.audit()["valid"]
        assert self.recalls(FIRST)


def list_commands(text):
    """Return the commands in backticks, behind a page's Copy buttons, or on a line of their own."""
    found = re.findall(
        r'`(memseal [^`]+)`|data-copy="(memseal .+?)" hidden|^  (memseal .+)', text, re.MULTILINE
    )
    return ["".join(each) for each in found]


@contextmanager
def _another_folder():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


def arrange(me):
    if me.kind == PAIRED:
        with me.open() as first, me.other.open() as second:
            first.sync(me.place, encrypt=True)
            first.sync(
                admit=second.join(first.invite()["code"], own=True, machine="-desk top")["fingerprint"]
            )
            second.sync()
    elif me.kind in TEAMS:
        admin, member = (me, me.other) if me.kind == ADMIN else (me.other, me)
        with admin.open() as first, member.open() as second:
            first.team_create(TEAM, me.place, projects=[PROJECT], person="Ana")
            second.join(first.invite(team=TEAM, name="Ben")["code"])
            first.sync()
            second.sync()
    me.remember(FIRST)
    if me.kind != ALONE:
        me.do("sync")
        me.other.do("sync")
