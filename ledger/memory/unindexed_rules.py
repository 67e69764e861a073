"""Read the rules for one action straight from the logs, when a hook has no time to build the index.

A scan of the file finds the few records that matter. They are proven as always, and go into an index of their own,
so the usual code decides which rules hold and who may see them.

It leaves out access counts and the sweeps of decay, which are most of a log. So a rule that only a sweep has
archived applies again until the real index is built. A row that was deleted or altered goes unnoticed until then.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import groupby

from ledger.errors import MemsealError
from ledger.memory.gate import Reader, restrict
from ledger.memory.indexing import MemoryIndexer
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.members import read_when
from ledger.search.triggers import Action
from ledger.search.view import PERSONAL, View
from ledger.store.index.file import create_scratch
from ledger.store.index.projection import Projection
from ledger.store.index.snapshot import Snapshot
from ledger.store.log import LogStore
from ledger.store.problems import Problem
from ledger.store.snapshot import LogSnapshot, VerifiedRecord
from ledger.store.teams import list_teams, team_paths
from ledger.store.tree import log_of

# Records are canonical JSON, so a member has one spelling, and a text cannot imitate it. A GLOB that starts with a
# letter scans three times as fast as `instr`, or as one that starts with the name's opening quote.
_WITH_PATTERNS = """SELECT pos FROM entries WHERE record GLOB '*when":*'"""
_EVENTS = """
    SELECT pos FROM entries
    WHERE record GLOB '*clock":*' AND record NOT GLOB '*op":"access"*' AND (
        record GLOB '*op":"merge"*' OR record GLOB '*op":"undo"*'
        OR EXISTS (SELECT 1 FROM json_each(?) WHERE instr(record, value))
    )"""
_ONE_FOR_EACH_PROJECT = """
    SELECT min(pos) FROM entries WHERE record GLOB '*project":*' AND json_valid(record)
    GROUP BY record ->> 'project', record ->> 'checkout'"""


@contextmanager
def read_rules(spaces: Spaces, reader: Reader, action: Action) -> Iterator[View]:
    """Yield a view that has each memory whose `when` matches the action: the usual one, if that can be had in time.

    A read that finds the index damaged is retried, and then comes here again.
    """
    with ExitStack() as opened:
        view = None
        try:
            if spaces.is_quick_to_open():
                view = opened.enter_context(spaces.read(by=reader))
        except MemsealError as error:
            if error.code != "locked":  # another process is building the index
                raise
        if view is None or not _is_complete(view, spaces):
            view = opened.enter_context(_read_logs(spaces.log, reader, action, view.problems if view else ()))
        yield view


def _is_complete(view: View, spaces: Spaces) -> bool:
    """Return whether each space could be read, and its index has caught up."""
    is_behind = any(problem.kind == "index" for space in view.spaces for problem in space.problems)
    return not is_behind and len(view.teams) == len(spaces.joined())


@contextmanager
def _read_logs(
    personal: LogStore, reader: Reader, action: Action, problems: Sequence[Problem]
) -> Iterator[View]:
    with ExitStack() as opened:
        own = opened.enter_context(_read_space(personal, action))
        names = {}
        for team in list_teams(own.state):
            if team.joined:
                log = opened.enter_context(closing(Store(team_paths(personal.paths, team.id)))).log
                with suppress(MemsealError):  # the other spaces' rules still hold
                    names[opened.enter_context(_read_space(log, action))] = team.name
        yield restrict(View(own, {own: PERSONAL} | names if names else {}, problems), reader)


@contextmanager
def _read_space(store: LogStore, action: Action) -> Iterator[Snapshot]:
    with store.translate_errors(), store.read() as log, closing(create_scratch()) as db:
        # The personal space's names and merges also decide where a team's rules apply.
        records = _select_records(log, action, with_projects=bool(list_teams(log.state)))
        projection = Projection(db, MemoryIndexer(), replay_all=True)
        with db:
            for each in log.logs.values():
                projection.add_log(each.no, each.origin)
            for _, of_one_log in groupby(sorted(records), log_of):
                projection.add([records[pos] for pos in of_one_log], 0)
            projection.update_states()
        with closing(Snapshot(log, db)) as snapshot:
            yield snapshot


def _select_records(log: LogSnapshot, action: Action, *, with_projects: bool) -> dict[int, VerifiedRecord]:
    """Return the matching memories, the events about them, and what decides which names are one project."""

    def prove(sql: str, *params: str) -> dict[int, VerifiedRecord]:
        return log.prove([pos for (pos,) in log.unverified.db.execute(sql, params)])

    rules = {
        pos: record
        for pos, record in prove(_WITH_PATTERNS).items()
        if record.is_memory and any(map(action.matches, read_when(record.data)))
    }
    if not rules and not with_projects:
        return {}
    leaves = json.dumps([rule.leaf.hex() for rule in rules.values()])
    return rules | prove(_EVENTS, leaves) | prove(_ONE_FOR_EACH_PROJECT)
