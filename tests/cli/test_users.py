"""Deleting a user leaves neither their words nor their name, and touches nobody else."""

import os
import shutil
import sys

import pytest

from ledger import InputError, Ledger, NotFoundError
from ledger.system.paths import find_paths, user_folder
from ledger.web.results import MaskedLedger
from tests.mcp_server.client import serve

ANA = "Ana.Quarrelwick@example.com"
LONG = "quarrelwick-" * 12


def find_traces(*roots, words=(b"uarrelwick", b"zanzibarite")):
    paths = [path for root in roots for path in root.rglob("*")]
    held = {path: os.fsencode(path.name) + (path.read_bytes() if path.is_file() else b"") for path in paths}
    return [path for path, content in held.items() if any(word in content.lower() for word in words)]


def list_names(memseal):
    return [each["user"] for each in memseal("--json", "user", "list").json["users"]]


def test_nothing_of_a_deleted_user_is_left(memseal, tmp_path):
    paths, name = find_paths(), LONG + ANA
    with Ledger(user="bob") as bob:
        bob.remember("Bob likes tea")
        bob.token_add()
    before = set(paths.key_dir.rglob("*"))
    with Ledger(user=name) as ana:
        ana.remember("She collects zanzibarite")
        ana.recall("zanzibarite", as_of=ana.checkpoint())
        ana.execute("CREATE TABLE notes AS SELECT 'zanzibarite' AS text")
        ana.token_add("laptop")
        ana.sync(tmp_path / "own", encrypt=True)
        ana.team_create("crew", tmp_path / "crew", projects=["shop"], person="ana")
        ana.remember("The zanzibarite ships on Monday", project="shop")
    assert list_names(memseal) == sorted([name, "bob"]) and find_traces(paths.data_dir, paths.key_dir)

    assert memseal.code("user", "delete", name) == "not_confirmed"
    assert "crew" in memseal("user", "delete", name, typed="n\n", status=2).err
    reply = memseal("--json", "user", "delete", name, "--yes").json

    assert (reply["status"], reply["tokens"]) == ("deleted", 1)
    assert all(str(tmp_path / place) in " ".join(reply["notReached"]) for place in ("own", "crew"))
    assert find_traces(paths.data_dir, paths.key_dir) == []
    assert set(paths.key_dir.rglob("*")) == before
    assert list_names(memseal) == ["bob"]
    with Ledger(user="bob") as bob, Ledger(user=name) as again:
        assert bob.audit()["valid"] and bob.recall("tea")["count"] == len(bob.token_list()["tokens"]) == 1
        assert "warning" not in again.remember("A new start")


def test_a_folder_that_is_no_store_is_left_alone(memseal):
    photos = find_paths().data_dir / "photos"
    photos.mkdir(parents=True)
    (photos / "cat.jpg").write_text("cat")
    for name in ("photos", "..", "Nobody"):
        assert memseal.code("user", "delete", name, "--yes") == "no_store"
    assert memseal.code("user", "delete", " ", "--yes") == "invalid_input"
    memseal("token", "add", "--user", "photos")
    assert memseal("--json", "user", "delete", "photos", "--yes").json["tokens"] == 1
    assert (photos / "cat.jpg").exists() and list_names(memseal) == []


def test_deleting_a_backup_keeps_the_keys_of_the_store(machine, tmp_path):
    ana = machine(user=ANA)
    ana.remember("zanzibarite")
    ana.close()
    shutil.copytree(ana.data_dir, tmp_path / "backup")
    with Ledger(tmp_path / "backup", ana.key_dir) as admin:
        assert str(ana.data_dir) in admin.user_delete(ANA)["notReached"][0]
    assert not find_traces(tmp_path / "backup") and ana.audit()["valid"]


@pytest.mark.parametrize("state", ["moved", "lost", "damaged"])
def test_a_store_in_any_state_is_deleted(machine, tmp_path, state):
    ana = machine(user=ANA)
    ana.remember("zanzibarite")
    ana.close()
    data = ana.data_dir
    if state == "moved":
        data = data.rename(tmp_path / "moved")
    elif state == "lost":
        shutil.rmtree(data / user_folder(ANA))
    else:
        next(ana.key_dir.glob("stores/*/state.json")).write_text("{")
        (data / user_folder(ANA) / "ledger.db").write_text("zanzibarite")
    with Ledger(data, ana.key_dir) as admin:
        assert [each["user"] for each in admin.user_list()["users"]] == [ANA]
        admin.user_delete(ANA)
    assert find_traces(tmp_path) == [] and not list(ana.key_dir.glob("stores/*"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows deletes no open file")
def test_a_program_that_has_the_store_open_does_not_bring_it_back(machine, tmp_path):
    ana = machine(user=ANA, agent=True)
    ana.remember("zanzibarite")
    ana.recall("zanzibarite")
    machine().user_delete(ANA)
    for call in (ana.recall, ana.remember):
        with pytest.raises(NotFoundError, match="deleted"):
            call("zanzibarite")
    ana.close()
    assert find_traces(tmp_path) == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows deletes no open file")
def test_neither_their_server_nor_their_viewer_brings_a_user_back(tmp_path):
    folders = tmp_path / "data", tmp_path / "keys"
    with serve(tmp_path, "--user", ANA) as server, MaskedLedger(Ledger(*folders, ANA)) as viewer:
        server.call("remember", content="zanzibarite")
        viewer.recall("zanzibarite"), viewer.drafts.keep("new", {"content": "zanzibarite"})
        Ledger(*folders, "admin").user_delete(ANA)
        viewer.drafts.keep("new", {"content": "more zanzibarite"})
        assert server.call("recall", query="zanzibarite")["count"] == 0
    assert find_traces(tmp_path) == []


def test_a_forget_deletes_only_its_own_users_drafts(machine):
    ana, bob = machine(user=ANA), machine(user="bob")
    for user in (ana, bob):
        MaskedLedger(user).drafts.keep("new", {"content": "Not saved yet"})
    ana.forget(ana.remember("zanzibarite")["id"])
    assert [bool(MaskedLedger(user).drafts.read("new")) for user in (ana, bob)] == [False, True]


def test_tokens_from_the_library(machine):
    admin = machine()
    mine, hers = admin.token_add("laptop"), admin.token_add(user="ana")
    assert mine["token"].startswith("memseal_") and (mine["user"], hers["user"]) == ("default", "ana")
    assert [each["id"] for each in admin.token_list(user="ana")["tokens"]] == [hers["id"]]
    assert admin.token_remove("laptop")["id"] == mine["id"]
    assert ["token" in each for each in admin.token_list()["tokens"]] == [False]
    for refused in (machine(read_only=True), machine(agent=True)):
        for call in (refused.token_add, refused.token_remove, refused.user_delete):
            with pytest.raises(InputError) as error:
                call("ana")
            assert error.value.code in ("read_only", "not_allowed")
