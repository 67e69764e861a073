"""What the viewer's pages advise can be followed: alone, with a second machine, and in a team. In Chromium."""

import re
import shlex
import shutil
from contextlib import suppress

import pytest

from ledger.cli.app import run
from ledger.errors import StorageError
from ledger.web.results import QUEUES
from tests.insides import synced_ledger
from tests.sync.sharing import sync_together
from tests.sync.teams.spaces import PROJECT, TEAM, form_team
from tests.web.stores import alter, edit
from tests.web.viewer import page as page
from tests.web.viewer import tab as tab
from tests.web.viewer import viewer as viewer

PAGES = [
    "",
    "?q=kept",
    *QUEUES,
    "changes",
    "sessions",
    "projects",
    "spaces",
    "signers",
    "audit",
    "export?count=on",
]
READ_ADVICE = """() => {
    const advice = [...document.querySelectorAll(".notice, .verdict, .empty, .list.bad p, main > p.soft")];
    const within = (selector) => advice.flatMap((each) => [...each.querySelectorAll(selector)]);
    const loops = within("a").filter((link) => link.pathname === location.pathname && !link.search);
    const commands = within("[data-copy]").map((button) => button.dataset.copy);
    for (const code of within("code")) code.remove();
    return [loops.map((link) => link.textContent), commands, advice.map((each) => each.textContent).join(" ")];
}"""


def alter_a_record(ledger, place):
    alter(synced_ledger(ledger), "as written", "altered")


def add_a_stray_row(ledger, place):
    edit(synced_ledger(ledger), "INSERT INTO entries (pos, record) SELECT max(pos) + 5, record FROM entries")


def lose_the_location(ledger, place):
    if place.exists():
        shutil.move(place, place.with_name("moved"))
        with suppress(StorageError):
            ledger.sync()


@pytest.fixture(params=["alone", "paired", "team"])
def user(request, machine, tmp_path):
    if request.param == "team":
        return form_team(machine, tmp_path / "place", "ana", "ben")[0]
    if request.param == "paired":
        return sync_together(tmp_path / "place", machine("ana"), machine("desktop"))[0]
    return machine("ana")


@pytest.mark.parametrize("mishap", [alter_a_record, add_a_stray_row, lose_the_location])
def test_advice_names_no_flag_nor_its_own_page_and_its_commands_mend_the_store(
    page, viewer, user, capsys, tmp_path, mishap
):
    user.remember("Kept as written.", project=PROJECT)
    if syncs := (tmp_path / "place").exists():
        user.sync()
    mishap(user, tmp_path / "place")
    go, suggested = viewer(user), {}
    for path in [*PAGES, *([f"export?count=on&space={TEAM}"] if user.team_list()["teams"] else [])]:
        go(path)
        page.wait_for_selector("[data-follow]", state="detached")
        loops, commands, prose = page.evaluate(READ_ADVICE)
        assert loops == [] and not re.search(r"\s--[a-z]", prose), (path, prose)
        suggested |= dict.fromkeys(commands)
    for command in suggested:
        words = shlex.split(command)[1:]
        is_template = any(word.isupper() for word in words)
        if not is_template:
            assert run(words) in ((0, 1) if words[0] == "audit" else (0,)), (command, capsys.readouterr().err)
    if syncs or mishap is not alter_a_record:
        assert user.audit()["valid"]
    if syncs:
        assert user.sync()["problems"] == []
