"""Removing, leaving and handing over, against a removed member who controls the shared place."""

import io
import json
import shutil

import pytest

from ledger import InputError, IntegrityError, NotFoundError
from ledger.sync.membership import age
from ledger.sync.membership.messages import digest, fingerprint_of, sign
from ledger.sync.membership.roster import check_chain
from ledger.sync.remotes.names import path_of
from ledger.transfer.export.bundle import write_log
from tests.insides import synced_ledger, synced_store
from tests.store.edits import raises
from tests.sync.sharing import holding
from tests.sync.teams.spaces import (
    PROJECT,
    TEAM,
    admit,
    entry_of,
    folder_of,
    form_team,
    lose_keys,
    members_of,
    membership_of,
    plant_roster,
    readable,
    recover_all,
    said,
    settle,
    signing_key,
    texts,
    write,
)


@pytest.fixture
def team(prepared, machine, place):
    def build():
        ana, ben, eve = form_team(machine, place, "Ana", "Ben", "Eve")
        write(eve, "Eve's, in time")
        ben.sync()
        return ana, ben, eve

    return prepared("team of three", build)


def split_view(place, *ledgers):
    """Show these members a copy of the place as it is now, and nothing that the others write."""
    shutil.copytree(place, view := place.with_name("view"))
    for ledger in ledgers:
        ledger.sync(view, team=TEAM)
    return view


def personal_texts(ledger):
    entries = ledger.timeline(limit=-1, include_content=True)["entries"]
    return sorted(entry["content"] for entry in entries if entry.get("space") != TEAM)


def assert_sound(*ledgers):
    for ledger in ledgers:
        audit = synced_ledger(ledger).audit()
        assert audit["valid"] and "warning" not in audit and entry_of(ledger)["next"] == []


def test_a_removed_member_reads_nothing_written_after_the_removal_was_seen(team, place):
    ana, ben, eve = team
    ana.remember("unsent at the removal", project=PROJECT)
    ana.team_remove(TEAM, "Eve")
    write(ben, "after the removal")
    assert "this machine was removed" in said(eve.sync())
    for text in ("unsent at the removal", "after the removal"):
        assert text in readable(place, ben) and text not in readable(place, eve)
    assert texts(eve) == ["Eve's, in time"]


def test_a_removed_member_who_writes_on_loses_all_effect_but_erasures(team, machine, place):
    ana, ben, eve = team
    doomed, bens = write(eve, "Eve's, forgotten late"), write(ben, "Ben's")
    split_view(place, ben, eve)
    ana.team_remove(TEAM, "Eve")
    eve.forget(doomed)
    eve.deprecate(bens)
    write(eve, "Eve's, too late")
    ben.sync()
    assert "Eve's, too late" in texts(ben) and ben.get_memory(bens)["fitness"] == 0.5

    ben.sync(place, team=TEAM)
    settle(ana, ben, new := admit(ana, machine("New"), "New"))
    for ledger in (ana, ben, new):
        assert texts(ledger) == ["Ben's", "Eve's, in time"] and ledger.get_memory(bens)["fitness"] == 1
    assert_sound(ana, ben, new)
    assert "forgotten late" not in readable(place, ana)
    ben.close()
    assert holding("too late", ben.data_dir.parent) == []


@pytest.mark.parametrize("false_records", [1, 2, 3])
def test_a_removed_member_who_forks_their_log_leaves_one_history(team, place, tmp_path, false_records):
    ana, ben, eve = team
    eve.close()
    shutil.copytree(eve.data_dir.parent, tmp_path / "saved")
    view = place.with_name("view")
    shutil.copytree(place, view)
    for text in ("true one", "true two"):
        write(eve, text)
    eve.close()
    shutil.rmtree(eve.data_dir.parent)
    shutil.copytree(tmp_path / "saved", eve.data_dir.parent)
    eve.sync(view, team=TEAM)
    for number in range(false_records):
        write(eve, f"false {number}")
    ben.sync(view, team=TEAM)
    assert "false 0" in texts(ben)

    ana.team_remove(TEAM, "Eve")
    shutil.copytree(folder_of(view, eve), folder_of(place, eve), dirs_exist_ok=True)
    ben.sync(place, team=TEAM)
    settle(ana, ben)
    assert texts(ana) == texts(ben) == ["Eve's, in time", "true one", "true two"]
    assert_sound(ana, ben)


def test_an_old_membership_put_back_changes_nothing(team, place):
    ana, ben, eve = team
    old = membership_of(eve).branch
    ana.team_remove(TEAM, "Eve")
    ben.sync()
    shutil.rmtree(place / "roster")
    (place / "roster").mkdir()
    planted = plant_roster(place, old)
    write(eve, "Eve's, too late")
    write(ben, "after the rollback")
    settle(ana, ben)
    assert not planted.exists() and members_of(ben) == ["Ana", "Ben"]
    assert texts(ben) == ["Eve's, in time", "after the rollback"]
    assert "after the rollback" not in readable(place, eve)


@pytest.mark.parametrize("also_signed_part", [False, True])
def test_a_swapped_epoch_key_is_refused_and_nothing_is_sent(team, place, also_signed_part):
    ana, ben, eve = team
    ana.team_remove(TEAM, "Eve")
    branch, before = json.loads(json.dumps(membership_of(ana).branch)), membership_of(ben).branch
    branch["secrets"][-1] = secret = age.new_identity()
    (true,) = (place / "roster").iterdir()
    if also_signed_part:
        branch["chain"][-1]["roster"]["epoch"] = age.recipient_of(secret)
        true.unlink()
    planted = plant_roster(place, branch)

    ben.remember("held back", project=PROJECT)
    reply = ben.sync()
    assert reply["spaces"][0]["held"] and reply["filesWritten"] == 0 and membership_of(ben).branch == before
    planted.unlink()
    settle(ana, ben)
    assert "held back" in texts(ana) and "held back" not in readable(place, eve)


def test_a_member_who_is_not_the_admin_changes_nothing(team, place):
    ana, ben, eve = team
    for attempt in (
        lambda: eve.invite(team=TEAM, name="Friend"),
        lambda: eve.team_remove(TEAM, "Ben"),
        lambda: eve.team_admin(TEAM, "Eve"),
    ):
        with raises("not_allowed"):
            attempt()
    with pytest.raises(InputError):
        ana.forget(ben.recall("time")["entries"][0]["id"])
    with raises("not_allowed"):
        ana.team_leave(TEAM)
    assert members_of(ana) == ["Ana", "Ben", "Eve"]


def test_a_removed_successors_takeover_halts_a_member_until_a_person_chooses(team, place):
    ana, ben, eve = team
    ana.team_admin(TEAM, "Eve", successor=True)
    view = split_view(place, ben, eve)
    ana.team_remove(TEAM, "Eve")
    eve.team_admin(TEAM, "Eve")
    write(eve, "on the false branch")
    write(ben, "while misled")
    assert members_of(ben) == ["Ben", "Eve"]

    shutil.copytree(view, place, dirs_exist_ok=True)
    ben.remember("while halted", project=PROJECT)
    reply, true = ben.sync(place, team=TEAM), entry_of(ana)["roster"]
    assert true[:16] in said(reply) and "removes what the other keeps: 'Eve on Eve-pc'" in said(reply)
    assert "disagree" in ben.recall("time")["warning"] and entry_of(ben)["state"] == "halted"
    assert ben.sync()["sent"] == 0
    with pytest.raises(InputError, match="No branch"):
        ben.sync(team=TEAM, accept_roster="0" * 16)

    ben.sync(team=TEAM, accept_roster=true[:16])
    settle(ana, ben)
    assert texts(ana) == texts(ben) == ["Eve's, in time", "while halted", "while misled"]
    assert "while halted" not in readable(place, eve)
    assert_sound(ana, ben)
    plant_roster(place, membership_of(eve).branch)
    assert "turned down" in said(ben.sync()) and entry_of(ben)["state"] == "member"


def test_the_admin_hands_over_and_leaves_and_can_come_back(team, place):
    ana, ben, eve = team
    ana.invite(team=TEAM, name="Late")
    ana.team_remove(TEAM, "Eve")
    ana.forget(ana.recall("time")["entries"][0]["id"])
    write(ana, "Ana's")
    ana.team_admin(TEAM, "Ben")
    assert entry_of(ana)["waitingFor"] == []
    assert ana.team_leave(TEAM)["status"] == "left" and ana.team_list()["teams"] == [] and texts(ana) == []

    assert ben.sync()["changes"][-1].endswith("has left.")
    write(ben, "after Ana left")
    assert members_of(ben) == ["Ben"] and "in time" not in readable(place, ben)
    settle(ben, admit(ben, ana, "ana"), admit(ben, eve, "Eve"))
    assert texts(ana) == texts(ben) == texts(eve) == ["Ana's", "after Ana left"]
    assert_sound(ana, ben, eve)


def test_leaving_takes_effect_at_once_and_is_sent_later(team, place, tmp_path):
    ana, ben, _ = team
    place.rename(tmp_path / "away")
    assert ben.team_leave(TEAM)["status"] == "leaving"
    assert texts(ben) == [] and ben.remember("mine now", project=PROJECT).get("space") != TEAM
    (tmp_path / "away").rename(place)
    ben.sync()
    ana.sync()
    assert ben.team_list()["teams"] == [] and members_of(ana) == ["Ana", "Eve"]


@pytest.mark.parametrize("syncs", [False, True])
def test_following_a_moved_team_without_naming_it_gives_the_command(team, place, tmp_path, syncs):
    _, ben, _ = team
    if syncs:
        ben.sync(tmp_path / "own", encrypt=True)
    moved = shutil.move(place, tmp_path / "moved")
    with pytest.raises(InputError, match=f"--team {TEAM}"):
        ben.sync(moved)
    assert ben.sync(moved, team=TEAM)["problems"] == []


def test_the_successor_takes_over_from_a_lost_admin(team, place):
    ana, ben, eve = team
    write(ana, "Ana's")
    ana.team_admin(TEAM, "Ben", successor=True)
    fingerprint = fingerprint_of(membership_of(ben).key)
    with pytest.raises(InputError, match=f"memseal team admin {TEAM} {fingerprint}"):
        ben.team_remove(TEAM, "Ana")
    ben.team_admin(TEAM, fingerprint)
    write(eve, "after the takeover")
    assert members_of(eve) == ["Ben", "Eve"] and "Ana's" in texts(eve)
    assert "after the takeover" not in readable(place, ana)
    with pytest.raises(IntegrityError, match="Nothing was changed"):
        ana.invite(team=TEAM, name="Friend")


def test_a_member_who_had_to_recover_is_invited_back_with_their_history(team, machine):
    ana, _, eve = team
    unsent = eve.remember("Eve's, unsent", project=PROJECT)["id"]
    old = membership_of(eve)
    eve.recover(team=TEAM)
    eve.remember("Eve's, under the new key", project=PROJECT)
    assert "Get a new code from the admin" in said(eve.sync())
    settle(ana, admit(ana, eve, "Eve"), new := admit(ana, machine("New"), "New"))
    assert texts(new) == ["Eve's, in time", "Eve's, under the new key", "Eve's, unsent"]
    assert {entry["signer"] for entry in new.recall("")["entries"]} == {"Eve"}
    tip = membership_of(ana).tip
    assert list(tip["removed"]) == [old.key] and tip["epoch"] != old.tip["epoch"]
    eve.forget(unsent)
    settle(eve, new)
    assert "Eve's, unsent" not in texts(new)


def test_one_machine_of_a_person_is_removed_by_its_name(team, machine):
    ana, ben, _ = team
    second = admit(ana, machine("second"), "BEN", "Ben-pc")
    ben.sync()
    assert entry_of(second)["people"][0]["own"] and len(entry_of(second)["people"][0]["machines"]) == 2
    with pytest.raises(InputError, match="several machines"):
        ana.team_admin(TEAM, "Ben")
    warnings = ana.team_remove(TEAM, "Ben-pc")["warnings"]
    assert f"team remove {TEAM} {fingerprint_of(membership_of(second).key)}" in " ".join(warnings)
    assert second.sync()["problems"] == [] and ben.sync()["status"] == "failed"


def test_an_export_shows_who_was_a_member_when_and_no_name(team):
    ana, _, eve = team
    ana.team_remove(TEAM, "Eve")
    synced_ledger(ana).export(out := io.BytesIO())
    events = [event for event in json.loads(out.getvalue())["events"] if event["op"] == "roster"]
    check_chain(events)
    key = membership_of(eve).key
    assert [key in event["roster"]["members"] for event in events] == [False, False, True, False]
    assert [word for word in ('"Eve', '"Ana', TEAM, PROJECT) if word.encode() in out.getvalue()] == []


def test_a_removed_key_cannot_export_another_members_log(team, place):
    ana, ben, eve = team
    write(ana, "Ana's")
    eve.sync()
    ana.team_remove(TEAM, "Eve")

    store, origin = synced_store(eve), signing_key(ana).name
    with store.index.read() as snapshot:
        log = snapshot.log_named(origin)
    digest = write_log(store, log, 0, out := io.BytesIO()).digest
    for file in folder_of(place, ana).iterdir():
        file.unlink()
    content = age.encrypt(out.getvalue(), [membership_of(eve).tip["epoch"]])
    (place / path_of(origin, 0, log.head.size, digest)).write_bytes(content)
    ben.sync()
    assert "Ana's" not in texts(ben)
    settle(ana, ben)
    assert "Ana's" in texts(ben)


def test_a_member_who_lost_the_key_directory_brings_back_what_was_unsent(team, machine):
    ana, _, eve = team
    eve.remember("Eve's, unsent", project=PROJECT)
    id = entry_of(eve)["id"]
    eve = lose_keys(machine, eve)
    assert f"recover --team {id}" in recover_all(eve)["next"][-1]
    assert eve.status()["status"] == "warning" and f"recover --team {id}" in eve.status()["warning"]
    reply = recover_all(eve, team=TEAM)
    assert eve.status()["problems"] == []
    assert "from the admin" in reply["next"][0] and not {"trustCommand", "retireCommand"} & reply.keys()
    settle(ana, admit(ana, eve, "Eve"), new := admit(ana, machine("New"), "New"))
    assert texts(ana) == texts(new) == ["Eve's, in time", "Eve's, unsent"]
    assert "warning" not in ana.recall("unsent")
    assert_sound(ana, eve, new)


def test_teams_whose_names_were_lost_are_recovered_by_id(machine, tmp_path):
    ana = machine("Ana")
    one, other = (ana.team_create(name, tmp_path / name, person="Ana")["team"]["id"] for name in "ab")
    ana = lose_keys(machine, ana)
    with pytest.raises(NotFoundError, match=", ".join(sorted([one, other]))):
        ana.recover(team="a")
    recover_all(ana, team=other)
    (step,) = recover_all(ana)["next"]
    assert one in step
    recover_all(ana, team="a")
    with raises("not_found"):
        ana.recover(team="c")


def test_removing_a_key_again_says_so_and_names_the_key_that_took_its_place(team):
    ana, _, eve = team
    old = fingerprint_of(membership_of(eve).key)
    eve.recover(team=TEAM)
    new = fingerprint_of(membership_of(admit(ana, eve, "Eve")).key)
    reply = ana.team_remove(TEAM, old)
    assert reply["status"] == "unchanged" and "removed already" in reply["warnings"][0]
    assert f"team remove {TEAM} {new}" in reply["warnings"][1] and len(reply["warnings"]) == 2


@pytest.mark.parametrize("force", [False, True])
def test_leaving_with_sync_off_keeps_what_is_unsent_and_waits(team, place, force):
    ana, _, eve = team
    eve.sync_off(team=TEAM)
    eve.remember("Eve's, unsent", project=PROJECT)
    reply = eve.team_leave(TEAM)
    assert reply["status"] == "leaving" and personal_texts(eve) == ["Eve's, unsent"]
    assert f"sync LOCATION --team {TEAM}" in reply["warnings"][0] and "--force" in reply["warnings"][0]
    eve.sync()
    assert entry_of(eve)["state"] == "leaving"
    if force:
        reply = eve.team_leave(TEAM, force=True)
        assert "was not told" in reply["warnings"][0] and texts(eve) == ["Eve's, unsent"]
    else:
        eve.sync(place, team=TEAM)
    ana.sync()
    assert eve.team_list()["teams"] == []
    assert ("Eve" in members_of(ana), "Eve's, unsent" in texts(ana)) == (force, not force)


def test_membership_commands_refuse_a_teams_space(machine, place, tmp_path):
    (ana,) = form_team(machine, place, "Ana")
    code, inside = ana.invite(team=TEAM, name="Ben")["code"], ana.in_space(TEAM)
    before = membership_of(ana)
    for attempt in (
        inside.invite,
        inside.invite_cancel,
        inside.sync_off,
        inside.sync_keys,
        inside.team_list,
        lambda: inside.sync(machine="other"),
        lambda: inside.join(code),
        lambda: inside.team_create("nested", tmp_path / "nested", person="Ana"),
        lambda: inside.team_project(TEAM, "other"),
        lambda: inside.team_remove(TEAM, "Ben"),
        lambda: inside.team_admin(TEAM, "Ben"),
        lambda: inside.team_leave(TEAM),
    ):
        with pytest.raises(InputError, match=f"--team '{TEAM}'"):
            attempt()
    assert membership_of(ana) == before and inside.status()["spaces"]


@pytest.mark.parametrize("knows", [False, True])
def test_what_a_removed_member_wrote_too_late_is_hers_when_she_leaves(team, knows):
    ana, _, eve = team
    ana.team_remove(TEAM, "Eve")
    old = eve.remember("port 7070", ["net"], project=PROJECT, type="antipattern", when=["serve *"])["id"]
    new = eve.remember("port 9090", supersedes=old, project=PROJECT)["id"]
    eve.pin([new])
    eve.archive([shelved := eve.remember("shelved", project=PROJECT)["id"]])
    eve.forget(eve.remember("regretted", project=PROJECT)["id"])
    labels = (
        "id",
        "content",
        "createdAt",
        "tags",
        "type",
        "project",
        "when",
        "pinned",
        "archived",
        "supersededBy",
    )
    before = [[eve.get_memory(id).get(label) for label in labels] for id in (old, new, shelved)]
    if knows:
        eve.sync()
    assert eve.team_leave(TEAM)["status"] == "left"
    assert texts(eve) == ["port 7070", "port 9090", "shelved"]
    assert [[eve.get_memory(id).get(label) for label in labels] for id in (old, new, shelved)] == before
    assert [entry["id"] for entry in eve.recall("port")["entries"]] == [new]
    eve.export(out := io.BytesIO())
    assert b"port 9090" in out.getvalue() and eve.audit()["valid"]
    eve.forget(shelved)
    eve.close()
    assert holding("shelved", eve.data_dir) == []


def test_what_was_sent_but_lies_past_the_limit_is_hers_too(team, place):
    ana, _, eve = team
    split_view(place, eve)
    ana.team_remove(TEAM, "Eve")
    write(eve, "sent to nobody")
    shutil.copytree(place, place.with_name("view"), dirs_exist_ok=True)
    eve.sync()
    assert (texts(eve), personal_texts(eve)) == (["Eve's, in time", "sent to nobody"], ["sent to nobody"])


def test_a_machine_that_knows_of_its_removal_writes_to_the_personal_space(team, place):
    ana, _, eve = team
    ana.team_remove(TEAM, "Eve")
    eve.sync()
    shutil.rmtree(place / "removed")
    assert eve.sync()["spaces"][0]["held"]
    assert eve.remember("mine now", project=PROJECT)["space"] == "personal"
    admit(ana, eve, "Eve")
    assert eve.remember("ours again", project=PROJECT)["space"] == TEAM


def test_a_removed_member_is_told_of_an_erasure_that_the_team_did_not_get(team):
    ana, _, eve = team
    early, late = write(eve, "forgotten in time"), write(eve, "forgotten too late")
    eve.forget(early)
    eve.sync()
    eve.forget(late)
    eve.remember("never sent", project=PROJECT)
    ana.team_remove(TEAM, "Eve")
    assert f"`memseal forget {late}`" in said(eve.sync())
    assert f"`memseal forget {late}`" in " ".join(eve.team_leave(TEAM)["warnings"])
    ana.forget(late)
    assert texts(ana) == ["Eve's, in time"]


def test_a_removed_member_who_is_invited_back_keeps_what_was_cut(team):
    ana, _, eve = team
    ana.team_remove(TEAM, "Eve")
    late = eve.remember("Eve's, too late", project=PROJECT)["id"]
    settle(ana, admit(ana, eve, "Eve"))
    assert (texts(ana), personal_texts(eve)) == (["Eve's, in time"], ["Eve's, too late"])
    assert eve.share([late], team=TEAM)["count"] == 1
    assert_sound(ana, eve)


def test_a_notice_that_the_admin_did_not_sign_removes_nobody(team, place):
    _, ben, eve = team
    chain, key = json.loads(json.dumps(membership_of(eve).chain)), membership_of(ben).key
    tip = chain[-1]["roster"]
    forged = json.loads(json.dumps(tip)) | {"seq": tip["seq"] + 1, "prev": digest(tip)}
    forged["removed"][key] = {"person": forged["members"].pop(key)["person"], "limit": None}
    forged |= {"signer": membership_of(eve).key, "epoch": age.recipient_of(age.new_identity())}
    chain.append({"roster": forged, "note": sign("roster", forged, signing_key(eve))})
    (place / "removed").mkdir()
    content = age.encrypt(json.dumps(chain).encode(), [tip["members"][key]["recipient"]])
    (place / "removed" / f"{fingerprint_of(key)}.age").write_bytes(content)
    assert ben.sync()["problems"] == [] and ben.remember("ours", project=PROJECT)["space"] == TEAM


@pytest.mark.parametrize("force", [False, True])
def test_a_memory_that_is_forgotten_while_leaving_neither_comes_back_nor_is_sent(
    team, place, tmp_path, force
):
    ana, _, eve = team
    place.rename(tmp_path / "away")
    kept, doomed = (eve.remember(text, project=PROJECT)["id"] for text in ("kept", "doomed"))
    eve.share([eve.remember("shared", project="")["id"]], team=TEAM)
    eve.team_leave(TEAM)
    eve.forget(doomed)
    if force:
        eve.team_leave(TEAM, force=True)
    (tmp_path / "away").rename(place)
    if not force:
        eve.sync()
    ana.sync()
    assert texts(eve) == ["kept", "shared"] and eve.get_memory(kept)["project"] == PROJECT
    assert ("kept" in texts(ana), "doomed" in texts(ana)) == (not force, False)


def test_the_last_member_to_leave_keeps_what_she_wrote(machine, place):
    (ana,) = form_team(machine, place, "Ana")
    write(ana, "Ana's")
    assert ana.team_leave(TEAM)["status"] == "left" and texts(ana) == ["Ana's"]
