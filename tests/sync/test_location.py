"""A location that has moved, is unmounted, or is lost."""

import shutil

import pytest

from ledger import StorageError
from ledger.sync.run import sync_in_background
from tests.insides import synced_store
from tests.sync.sharing import settle, sync_together
from tests.sync.teams.spaces import TEAM, form_team, said, texts, write


@pytest.fixture(params=[None, TEAM], ids=["personal", "team"])
def team(request):
    return request.param


@pytest.fixture
def members(prepared, machine, place, team):
    def build():
        if team:
            members = form_team(machine, place, "Ana", "Ben")
        else:
            members = sync_together(place, machine("laptop"), machine("desktop"))
        write(members[0], "before")
        members[1].sync()
        return members

    return prepared(f"members of {team}", build)


@pytest.mark.parametrize("mount_point", [None, "empty", "with a stray file"])
def test_a_missing_location_is_an_error_and_nothing_is_made(members, team, tmp_path, mount_point):
    place, (first, _) = tmp_path / "place", members
    place.rename(tmp_path / "unmounted")
    if mount_point:
        place.mkdir()
    if mount_point == "with a stray file":
        (place / "desktop.ini").touch()
    before = place.exists(), list(place.rglob("*"))
    attempts = (
        lambda: first.sync(team=team),
        lambda: first.sync(place, team=team),
        lambda: first.sync(place, team=team, encrypt=True),
        lambda: sync_in_background(synced_store(first)),
    )
    for attempt in attempts:
        with pytest.raises(StorageError, match="NEW_LOCATION") as raised:
            attempt()
        assert raised.value.code == "remote_failed" and str(place) in str(raised.value)
    assert (place.exists(), list(place.rglob("*"))) == before
    assert any(str(place) in step for step in first.health_check()["next"])

    shutil.rmtree(place, ignore_errors=True)
    (tmp_path / "unmounted").rename(place)
    assert first.sync()["status"] == "unchanged"


def test_a_renamed_folder_is_followed_without_sending_anything_again(members, team, tmp_path):
    moved = (tmp_path / "place").rename(tmp_path / "moved")
    for ledger in members:
        reply = ledger.sync(moved, team=team)
        assert (reply["sent"], said(reply)) == (0, "")
    write(members[0], "after")
    settle(*members)
    assert texts(members[1]) == ["after", "before"] and not (tmp_path / "place").exists()


def test_a_lost_location_is_filled_again_on_request(members, team, tmp_path):
    place, (first, second) = tmp_path / "place", members
    shutil.rmtree(place)
    first.sync_off(team=team)
    assert "held nothing of this space" in said(first.sync(place, team=team))
    write(second, "after")
    settle(*members)
    assert texts(first) == ["after", "before"]

    shutil.rmtree(place)
    with pytest.raises(StorageError):
        first.sync(team=team)


def test_a_start_that_failed_before_its_first_file_goes_on(ledger, tmp_path, monkeypatch):
    def fail(*arguments):
        raise StorageError("The disk is full.")

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr("ledger.sync.remotes.folder.FolderRemote.write", fail)
        ledger.sync(tmp_path / "place", encrypt=True)
    assert ledger.sync()["status"] == "synced"
