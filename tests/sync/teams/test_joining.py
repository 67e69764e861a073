"""Codes and requests, against whoever has seen a code or can write to the shared place."""

import shutil
import time

import pytest

from ledger import InputError
from ledger.cli.app import run
from ledger.proof.checkpoint import new_key
from ledger.proof.record import canonical
from ledger.sync.membership import age
from ledger.sync.membership.codes import format_code, make_request, parse_code
from ledger.sync.membership.messages import fingerprint_of
from ledger.sync.membership.state import Amendment, found
from tests.insides import spaces_of, synced_ledger, synced_store
from tests.store.edits import raises
from tests.sync.sharing import DAY_NS, holding
from tests.sync.teams.spaces import (
    PROJECT,
    TEAM,
    admit,
    entry_of,
    form_team,
    members_of,
    membership_of,
    plant_roster,
    readable,
    said,
    settle,
    texts,
    write,
)


@pytest.fixture
def ana(machine, place):
    (admin,) = form_team(machine, place, "Ana")
    write(admin, "the team's")
    return admin


@pytest.fixture
def code(ana):
    return ana.invite(team=TEAM, name="Ben")["code"]


def assert_outside(ledger, admin, place):
    synced_ledger(ledger).remember("from outside")
    for each in (ledger, admin, ledger):
        each.sync()
    assert entry_of(ledger)["state"] == "joining" and membership_of(ledger).branch is None
    assert texts(synced_ledger(ledger)) == ["from outside"]
    assert texts(admin) == ["the team's"] and "from outside" not in readable(place, admin)


def plant_request(place, code, request):
    (place / "join").mkdir(exist_ok=True)
    (place / "join" / f"{'0' * 32}.age").write_bytes(age.encrypt(canonical(request), [code["recipient"]]))


def test_five_people_form_a_team_in_nine_commands(machine, place, tmp_path, capsys):
    names, commands = ("Annika", "Benedikt", "Chandra", "Dmitri", "Esperanza"), []

    def memseal(who, *args):
        commands.append(args)
        assert (
            run([*args, f"--data-dir={tmp_path / who / 'data'}", f"--key-dir={tmp_path / who / 'keys'}"]) == 0
        )
        return capsys.readouterr().out

    memseal(names[0], "team", "create", TEAM, str(place), "--project", PROJECT, "--name", names[0])
    codes = [memseal(names[0], "invite", "--team", TEAM, "--name", name) for name in names[1:]]
    for name, code in zip(names[1:], codes, strict=True):
        memseal(name, "join", code)
    assert len(commands) == 9

    team = list(map(machine, names))
    assert entry_of(team[0])["waitingFor"] == list(names[1:])
    assert entry_of(team[1])["waitingFor"][0].startswith("Annika on ")
    for name, ledger in zip(names, team, strict=True):
        ledger.sync()
        ledger.remember(f"quince for {name}", ["pantry"], project=PROJECT)
    settle(*team)
    for ledger in team:
        assert members_of(ledger) == list(names) and len(texts(ledger)) == 5
    assert [word for word in ("quince", "pantry", PROJECT, TEAM, *names) if holding(word, place)] == []
    assert all(name in memseal(names[4], "team", "list") for name in names)


def test_running_servers_finish_a_join(ana, code, machine):
    ben = machine("Ben")
    ben.join(code)
    deadline = time.monotonic() + 60  # only so that a hang fails
    for ledger, is_done in ((ana, lambda: entry_of(ana)["waitingFor"] == []), (ben, lambda: texts(ben))):
        ledger.start_background()
        while not is_done() and time.monotonic() < deadline:
            time.sleep(0.2)
    assert texts(ben) == ["the team's"]


def test_a_used_code_admits_nobody_else_and_raises_an_alarm(ana, code, machine, place):
    ben, eve = machine("Ben"), machine("Eve")
    first = ben.join(code)["fingerprint"]
    assert first in ana.sync()["changes"][0]
    eve.join(code)
    assert f"team remove {TEAM} {first}" in said(ana.sync())
    assert_outside(eve, ana, place)
    assert ben.join(code)["status"] == "joined"


def test_a_restored_key_directory_does_not_open_a_used_code_again(ana, code, machine, place):
    state = synced_store(ana).log.keys.folder / "state.json"
    shutil.copy(state, backup := place.with_name("backup"))
    (ben := machine("Ben")).join(code)
    settle(ana, ben)
    ana.team_remove(TEAM, "Ben")
    ana.close()
    shutil.copy(backup, state)
    (eve := machine("Eve")).join(code)
    assert_outside(eve, machine("Ana"), place)


def test_two_requests_under_one_code_admit_neither(ana, code, machine, place):
    ben, eve = machine("Ben"), machine("Eve")
    ben.join(code)
    eve.join(code)
    assert "neither was admitted" in said(ana.sync())
    (place / membership_of(ben).joining["path"]).unlink()
    assert_outside(eve, ana, place)
    assert members_of(admit(ana, ben, "Ben")) == ["Ana", "Ben"]


def test_an_expired_code_is_refused_on_both_sides(ana, code, machine, place, monkeypatch):
    ben, now = machine("Ben"), time.time_ns
    ben.join(code)
    monkeypatch.setattr(time, "time_ns", lambda: now() + 7 * DAY_NS)
    with pytest.raises(InputError, match="expired"):
        machine("Eve").join(code)
    assert "has expired" in said(ana.sync())
    assert_outside(ben, ana, place)
    assert "Ask for a new code" in entry_of(ben)["next"][0]


@pytest.mark.parametrize(
    "close", [lambda ana: ana.invite_cancel(team=TEAM), lambda ana: ana.team_remove(TEAM, "ben")]
)
def test_a_cancelled_code_is_refused(ana, code, machine, place, close):
    (ben := machine("Ben")).join(code)
    close(ana)
    assert_outside(ben, ana, place)


@pytest.mark.parametrize(
    "change", [{"projects": [PROJECT, "diary"]}, {"secret": "0" * 64}, {"expires": 2**45}]
)
def test_an_altered_code_is_refused(ana, code, machine, place, change):
    (ben := machine("Ben")).join(format_code(parse_code(code) | change))
    assert "answers no code" in said(ana.sync())
    assert_outside(ben, ana, place)
    assert entry_of(ana)["waitingFor"] == ["Ben"]


def test_a_mistyped_code_is_caught_and_a_rewrapped_one_is_not(code, machine):
    ben = machine("Ben")
    for bad in (
        code[:-9],
        code[:90] + ("a" if code[90] != "a" else "b") + code[91:],
        "hello",
        "",
        code + "é",
    ):
        with pytest.raises(InputError, match="not an invitation code"):
            ben.join(bad)
    with raises("not_allowed"):
        ben.join(code, own=True)
    assert not ben.exists()
    assert parse_code(f"“{code[:70].upper()}\r\n  {code[70:]}”\n") == parse_code(code)


@pytest.mark.parametrize("part", ["mac", "note", "recipient", "low-order recipient"])
def test_a_forged_request_is_refused_and_leaves_the_code_open(ana, code, machine, place, part):
    parsed, recipient = parse_code(code), age.recipient_of(age.new_identity())
    request = make_request(parsed, new_key(), recipient, "pc", {})
    if part == "recipient":
        request["body"]["recipient"] = age.recipient_of(age.new_identity())
    elif part == "low-order recipient":
        request = make_request(parsed, new_key(), "age1" + "q" * 52 + "5cu47z", "pc", {})
    else:
        request[part] = make_request(parsed, new_key(), recipient, "pc", {})[part]
    plant_request(place, parsed, request)
    assert "was refused" in said(ana.sync()) and members_of(ana) == ["Ana"]
    machine("Ben").join(code)
    ana.sync()
    assert members_of(ana) == ["Ana", "Ben"]


def test_a_replayed_request_does_not_bring_a_removed_member_back(ana, code, machine, place):
    (ben := machine("Ben")).join(code)
    (request,) = (place / "join").iterdir()
    content = request.read_bytes()
    settle(ana, ben)
    ana.team_remove(TEAM, "Ben")
    ana.invite(team=TEAM, name="Ben")
    request.write_bytes(content)
    write(ana, "after the removal")
    assert members_of(ana) == ["Ana"] and "after the removal" not in readable(place, ben)


def test_a_newcomer_takes_no_roster_but_the_inviters(ana, code, machine, place):
    (ben := machine("Ben")).join(code)
    body, key = membership_of(ben).joining["request"]["body"], new_key()
    fake = Amendment(found(key, parse_code(code)["space"], TEAM, "Ana", "pc", [PROJECT]))
    fake.add(body["key"], body["recipient"], fake.find_person("Ben"), "pc")
    plant_roster(place, fake.sign(key).branch)
    assert fingerprint_of(body["key"]) in said(ben.sync())
    assert membership_of(ben).branch is None and not spaces_of(ben).joined()


def test_a_project_that_is_added_later_waits_for_each_member(ana, code, machine):
    ana.team_project(TEAM, "acme/wiki")
    (ben := machine("Ben")).join(code)
    settle(ana, ben)
    assert (entry_of(ben)["projects"], entry_of(ben)["offered"]) == ([PROJECT], ["acme/wiki"])
    assert ben.remember("mine", project="acme/wiki")["space"] == "personal"
    with raises("not_found"):
        ben.team_project(TEAM, "diary")
    ben.team_project(TEAM, "ACME/wiki")
    assert ben.remember("ours", project="acme/wiki")["space"] == TEAM

    ana.team_project(TEAM, "acme/wiki", remove=True)
    ben.sync()
    ana.team_project(TEAM, "acme/wiki")
    ben.sync()
    assert entry_of(ben)["projects"] == [PROJECT]


def test_sync_covers_every_space_though_one_fails(ana, place, tmp_path):
    ana.sync(tmp_path / "mine", encrypt=True)
    ana.team_create("design", tmp_path / "design", person="Ana")
    with pytest.raises(InputError, match="goes to the team"):
        ana.team_project("design", PROJECT)
    for taken in (place, tmp_path / "mine"):
        with pytest.raises(InputError, match="Another space"):
            ana.team_create("third", taken, person="Ana")
    place.rename(tmp_path / "away")
    place.write_text("not a folder")
    ana.remember("mine", project="")
    reply = ana.sync()
    statuses = [(space["space"], space["status"]) for space in reply["spaces"]]
    assert statuses == [("personal", "synced"), (TEAM, "failed"), ("design", "unchanged")]
    assert (reply["status"], reply["sent"]) == ("failed", 1)
    assert "Sync is failing" in ana.team_list()["teams"][0]["next"][0]
    assert any("Sync is failing" in step for step in ana.health_check()["next"])


def test_a_join_that_is_given_up_admits_nobody(ana, code, machine):
    (ben := machine("Ben")).join(code)
    assert ben.team_leave(TEAM)["status"] == "left"
    assert ana.sync()["changes"] == []
    ben.join(code)
    settle(ana, ben)
    assert texts(ben) == ["the team's"]
