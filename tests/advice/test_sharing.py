"""What is suggested about other machines, teams and signers can be pasted, and does what it promises."""

import re
import shutil

from tests.advice.machines import ADMIN, ALONE, FIRST, MEMBER, PAIRED, PROJECT, SLOW, TEAM, TEAMS, on
from tests.audit.stamps.conftest import witness as witness


def team_of(machine):
    return next(iter(machine.do("team_list")["teams"]), None)


@on(ALONE)
def test_from_a_lone_store_to_two_machines(me):
    me.paste(me.says("sync"), "sync", LOCATION=me.place.with_name("at first"))
    me.do("sync_off")
    me.paste(me.says("sync"), "sync", LOCATION=me.place)
    advice = me.other.says("sync", me.place)
    invited = me.says("invite")
    assert "pass --own" in me.other.paste(advice, "join", status=2, CODE=invited.split()[0])
    asked = me.other.says("join", invited.split()[0], "--own")
    me.paste(invited, "sync")  # which asks whether to approve it
    me.other.paste(asked, "sync --user")
    assert me.other.recalls(FIRST)


@SLOW
@on(ALONE)
def test_what_follows_the_start_of_sync(me):
    started = me.paste(me.says("sync", me.place), "sync")
    assert "AGE-SECRET-KEY" in me.paste(started, "sync --show-key")
    asked = me.other.do("join", me.paste(started, "invite").split()[0], own=True)
    me.says("sync")
    me.paste(me.says("status"), "sync --refuse")
    code = me.paste(me.says("sync", "--admit", asked["fingerprint"]), "invite").split()[0]
    assert me.beside("third").do("join", code, own=True)["status"] == "waiting"


@SLOW
@on(PAIRED)
def test_an_admitted_machine_is_removed_and_the_keys_are_saved_again(me):
    me.do("sync_keys")
    (theirs,) = [each for each in me.do("trust_list")["signers"] if each["state"] == "trusted"]
    removed = me.paste(me.says("sync", "--refuse", theirs["log"].partition("/")[2]), "trust remove")
    assert me.paste(removed, "sync --show-key").count("AGE-SECRET-KEY") == 2
    asked = me.other.paste(me.other.says("sync"), "join", CODE=me.do("invite")["code"])
    me.paste(me.says("sync"), "sync --admit")
    me.other.paste(asked, "sync --user")
    me.other.assert_well()


@SLOW
@on(ALONE)
def test_from_a_lone_store_to_a_team(me, visit):
    with me.open() as ledger:
        page = visit(ledger)("spaces")
    created = me.paste(page, "team create", NAME="The core team", LOCATION=me.place)
    asked = me.other.says("join", me.paste(created, "invite", PERSON="Ben").split()[0])
    me.other.paste(me.other.says("status", "--space", "The core team"), "status")
    me.do("sync")
    me.other.paste(asked, "sync")
    assert team_of(me.other)["state"] == "member"


@on(MEMBER)
def test_an_offered_project_is_accepted(me, visit):
    me.other.do("team_project", TEAM, "--force it")
    me.do("sync")
    with me.open() as ledger:
        me.paste(visit(ledger)("spaces"), "team project")
    assert team_of(me)["projects"] == [PROJECT, "--force it"]


@SLOW
@on(*TEAMS)
def test_a_project_goes_to_another_team(me):
    create = "team", "create", "second", me.place.with_name("second"), "--project", PROJECT, "--name", "Cy"
    me.paste(me.says(*create), "team project")
    me.says(*create)
    assert me.do("remember", "Moved.", project=PROJECT)["space"] == "second"


@on(ADMIN)
def test_the_admin_hands_over_and_leaves(me):
    assert "Ben" in me.paste(me.says("team", "remove", "--", TEAM, "Nobody"), "team list")
    me.paste(me.says("team", "leave", "--", TEAM), "team admin", PERSON="Ben")
    me.says("team", "leave", "--", TEAM)
    me.other.do("sync")
    assert team_of(me) is None and team_of(me.other)["state"] == "admin"


@on(MEMBER)
def test_a_removed_member_leaves(me):
    me.other.do("team_remove", TEAM, "Ben")
    me.paste(me.says("sync"), "team leave")
    assert team_of(me) is None


@on(MEMBER)
def test_a_member_leaves_while_sync_is_off(me):
    me.do("sync_off", team=TEAM)
    me.paste(me.says("team", "leave", "--", TEAM), "sync", LOCATION=me.place)
    assert team_of(me) is None


@SLOW
@on(MEMBER)
def test_a_member_leaves_without_the_location(me):
    me.place.rename(me.place.with_name("unmounted"))
    me.paste(me.says("team", "leave", "--", TEAM), "team leave")
    assert team_of(me) is None


@on(ADMIN)
def test_a_removed_members_key_is_invited_to_the_team_and_not_to_ones_own_space(me):
    key = re.search(r"memseal/\S+", me.other.says("key", *me.space))[0]
    me.do("team_remove", TEAM, "Ben")
    code = me.paste(me.says("trust", "add", key, *me.space), "invite", PERSON="Ben").split()[0]
    assert me.beside("new").do("join", code, dry_run=True)["team"] == TEAM


@SLOW
@on(MEMBER, ALONE, PAIRED, ADMIN)
def test_a_strangers_bundle_is_trusted_in_the_space_that_imports_it(me):
    stranger, bundle = me.beside("stranger"), me.folder / "theirs.json"
    stranger.remember("The cache is cold on Mondays.")
    stranger.says("export", "-o", bundle)
    me.paste(me.says("import", bundle, *me.space), "trust add")
    me.says("trust", "remove", stranger.do("key"), "--drop", *me.space)
    me.paste(me.says("import", bundle, *me.space), "trust add")
    assert "added 1 memory" in me.says("import", bundle, *me.space)


@on(MEMBER)
def test_a_teammates_memory_is_archived_instead_of_erased(me):
    id = me.other.remember("The cache is cold on Mondays.")
    me.other.do("sync")
    me.do("sync")
    me.paste(me.says("forget", id, "--yes"), "archive")
    assert me.do("get_memory", id)["archived"]


@on(MEMBER, PAIRED, ADMIN)
def test_a_checkpoint_that_is_ahead_is_fetched(me):
    me.other.remember("The cache is cold on Mondays.")
    me.other.do("sync")
    (file := me.folder / "checkpoint").write_text(me.other.says("checkpoint", *me.space))
    recall = "recall", "cache", "--as-of", file, *me.space
    me.paste(me.says(*recall), "sync")
    assert "Mondays" in me.says(*recall)


@SLOW
@on(MEMBER)
def test_two_lists_of_members_are_settled(me):
    admin, copy = me.other, me.place.with_name("a copy")
    admin.do("team_admin", TEAM, "Ben", successor=True)
    me.do("sync")
    shutil.copytree(me.place, copy)
    me.do("sync", copy, team=TEAM)
    me.do("team_admin", TEAM, "Ben")
    admin.do("team_project", TEAM, "another")
    admin.do("team_admin", TEAM, "Ben")
    shutil.copytree(me.place, copy, dirs_exist_ok=True)
    me.says("sync")
    halted = me.paste(me.says("recall", "deploy"), "sync", status=1)
    me.paste(halted, "sync --accept-roster", HASH=team_of(admin)["roster"][:16])
    assert team_of(me)["roster"] == team_of(admin)["roster"]


@SLOW
@on(MEMBER, ALONE)
def test_a_witness_is_named_and_asked(me, witness, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    added = me.paste(me.says("timestamp", *me.space), "witness add", URL=witness.url, KEY=witness.key)
    witness.register(*re.findall(r"^  (memseal/\S+)", added, re.MULTILINE))
    me.paste(added, "timestamp")
    assert {
        each["status"]
        for each in me.do(
            "status",
        )["stamps"]
    } == {"stamped"}
    assert witness.key in me.paste(me.says("witness", "remove", "nobody"), "witness list")
