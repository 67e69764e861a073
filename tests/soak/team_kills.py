"""Kill each change of membership at every step, and check that it resumes: python -m tests.soak.team_kills [STRIDE]

A step is a moment before or after a file is replaced or deleted, or before a log is anchored. The process dies
there without unwinding. With a STRIDE, only every so-manyth step is tried.
"""

import os
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from ledger import InputError, Ledger
from ledger.store.keydir import StoreKeys
from tests.insides import synced_ledger, synced_store
from tests.sync.sharing import clone
from tests.sync.teams.spaces import (
    PROJECT,
    TEAM,
    entry_of,
    form_team,
    members_of,
    membership_of,
    readable,
    settle,
    texts,
    write,
)

# Each scenario prepares, yields the work that is killed, and then goes on as a user would.


def create(machine, place):
    yield lambda: machine("Ana").team_create(TEAM, place, projects=[PROJECT], person="Ana")
    ana = machine("Ana")
    with suppress(InputError):  # it was complete
        ana.team_create(TEAM, place, projects=[PROJECT], person="Ana")
    write(ana, "first")
    assert len(ana.team_list()["teams"]) == 1 and "first" in readable(place, ana)
    yield [ana]


def join(machine, place):
    (ana,) = form_team(machine, place, "Ana")
    write(ana, "first")
    code = ana.invite(team=TEAM, name="Ben")["code"]
    yield lambda: (machine("Ben").join(code), machine("Ana").sync(), machine("Ben").sync())
    ana, ben, eve = map(machine, ("Ana", "Ben", "Eve"))
    ben.join(code)
    settle(ana, ben)
    eve.join(code)
    ana.sync()
    (place / membership_of(eve).joining["path"]).unlink()
    settle(ana)
    assert texts(ben) == ["first"] and len(membership_of(ana).tip["members"]) == 2
    yield [ana, ben]


def remove(machine, place):
    ana, ben, eve = form_team(machine, place, "Ana", "Ben", "Eve")
    write(eve, "in time")
    ana.sync()
    shutil.copytree(place, view := place.with_name("view"))
    for ledger in (eve, ben):
        ledger.sync(view, team=TEAM)
    write(eve, "too late")
    ben.sync()
    yield lambda: (machine("Ana").team_remove(TEAM, "Eve"), machine("Ben").sync(place, team=TEAM))
    ana, ben, eve = map(machine, ("Ana", "Ben", "Eve"))
    assert not synced_ledger(ben).audit()["problems"]
    ana.team_remove(TEAM, "Eve")
    ben.sync(place, team=TEAM)
    write(ben, "unseen")
    settle(ana, ben)
    assert texts(ana) == texts(ben) == ["in time", "unseen"] and "unseen" not in readable(place, eve)
    assert (
        len(membership_of(ana).branch["secrets"]) == 2
        and not (synced_store(ben).log.paths.folder / "evidence").exists()
    )
    yield [ana, ben]


def leave(machine, place):
    form_team(machine, place, "Ana", "Ben")
    yield lambda: (machine("Ben").team_leave(TEAM), machine("Ana").sync())
    ana, ben = map(machine, ("Ana", "Ben"))
    with suppress(InputError):  # it was complete
        ben.team_leave(TEAM)
    settle(ana)
    assert ben.team_list()["teams"] == [] and members_of(ana) == ["Ana"]
    yield [ana]


def rejoin(machine, place):
    ana, ben = form_team(machine, place, "Ana", "Ben")
    write(ben, "first")
    ana.team_remove(TEAM, "Ben")
    code = ana.invite(team=TEAM, name="Ben")["code"]
    yield lambda: machine("Ben").join(code)
    ana, ben = map(machine, ("Ana", "Ben"))
    ben.join(code)
    settle(ana, ben)
    write(ben, "back")
    settle(ana)
    assert texts(ana) == texts(ben) == ["back", "first"]
    yield [ana, ben]


def replace_key(machine, place):
    ana, ben = form_team(machine, place, "Ana", "Ben")
    ana.remember("first", project=PROJECT)
    ana.recover(team=TEAM)
    yield lambda: machine("Ana").sync()
    settle(ana := machine("Ana"), ben := machine("Ben"))
    assert texts(ben) == ["first"] and entry_of(ana)["state"] == "admin"
    yield [ana, ben]


def leave_fork(machine, place):
    ana, ben = form_team(machine, place, "Ana", "Ben")
    twin = clone(machine, ana, "twin")
    twin.remember("on the clone", project=PROJECT)
    twin.sync()
    ana.remember("on the original", project=PROJECT)
    yield lambda: machine("Ana").sync()
    settle(ana := machine("Ana"), ben := machine("Ben"))
    assert texts(ben) == ["on the clone", "on the original"] and entry_of(ana)["state"] == "admin"
    yield [ana, ben]


MAX_STEPS = 500
SCENARIOS = (create, join, remove, leave, rejoin, replace_key, leave_fork)


def die_at(step):
    steps = count()

    def tick():
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def guard(function):
        def guarded(*args, **options):
            tick()
            function(*args, **options)
            tick()

        return guarded

    os.replace, os.unlink, StoreKeys.anchor = map(guard, (os.replace, os.unlink, StoreKeys.anchor))


def attempt(scenario, step):
    """Return whether the work got as far as this step."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:

        def machine(name):
            return stack.enter_context(Ledger(Path(scratch, name, "data"), Path(scratch, name, "keys")))

        phases = scenario(machine, Path(scratch, "place"))
        work = next(phases)
        stack.close()
        if not (child := os.fork()):
            die_at(step)
            try:
                work()
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        members = next(phases)
        for ledger in members:
            team = synced_ledger(ledger)
            assert team.audit()["valid"] and entry_of(ledger)["next"] == [], entry_of(ledger)["next"]
        sql = "SELECT count(*) AS n FROM events WHERE op = 'roster'"
        assert team.query(sql)["rows"] in ([[n := len(membership_of(ledger).chain)]], [{"n": n}])
        return status != 0


def main(stride=1):
    kills = 0
    for number, scenario in enumerate(SCENARIOS):
        for step in count((17 - number) % stride, stride):
            try:
                was_killed = attempt(scenario, step)
            except BaseException as error:
                error.add_note(f"in {scenario.__name__}, at step {step}")
                raise
            kills += was_killed
            if not was_killed or step + stride > MAX_STEPS:
                break
    print(f"{kills} kills, and each resumed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
