"""Sync through a real S3 server. Every client here is given that server's address and made-up credentials."""

import os

import pytest

from ledger import StorageError
from ledger.sync.remotes.s3 import S3Remote
from tests.release.state import state_of
from tests.release.test_v1 import EXPECTED, V1
from tests.soak.teams import kill_in_mid_sync
from tests.soak.teams import run as run_team
from tests.store.edits import texts
from tests.sync.seaweed import BUCKET, Seaweed
from tests.sync.sharing import assert_agreed, log_of, opened, settle, simulate, sync_together
from tests.sync.teams.spaces import write


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    server = Seaweed(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(autouse=True)
def s3(started, private_home, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in started.variables.items():
        monkeypatch.setenv(name, value)
    return started


def test_empty_and_removed_objects_are_reported_and_restored(s3, machine):
    laptop, desktop = sync_together(f"s3://{BUCKET}/b", machine("laptop"), machine("desktop"))
    client, paths = s3.client("b"), []
    for note in ("one", "two"):
        before = s3.objects("b")
        laptop.remember(note)
        laptop.sync()
        paths += s3.objects("b").keys() - before
    first, second = paths
    client.put(first, b"")
    client.delete(second)
    assert "half copied" in " ".join(desktop.sync()["warnings"])
    settle(laptop, desktop)
    assert texts(desktop) == ["one", "two"]
    folders = {path.partition("/")[0] for path in s3.objects("b")}
    assert folders == {"roster", log_of(laptop)[8:], log_of(desktop)[8:]}


def test_a_key_that_the_client_refuses_is_named(s3, ledger):
    ledger.sync(f"s3://{BUCKET}/f", encrypt=True)
    s3.put("f/Icon\r", b"stray")
    with pytest.raises(StorageError, match=r"f/Icon.*Remove that object") as raised:
        ledger.sync()
    assert raised.value.code == "remote_failed" and str(raised.value).isprintable()


def test_an_emptied_prefix_is_not_filled_again_unasked(s3, ledger):
    ledger.sync(location := f"s3://{BUCKET}/g", encrypt=True)
    s3.client("g").delete(list(s3.objects("g")))
    with pytest.raises(StorageError, match=location):
        ledger.sync()
    assert s3.objects("g") == {}


def test_a_plain_bucket_is_imported(s3, ledger):
    for path in (V1 / "sync").glob("*/*.json"):
        s3.client("h").put(f"{path.parent.name}/{path.name}", path.read_bytes())
    for key, signer in EXPECTED["signers"].items():
        ledger.trust_add(key, **signer)
    ledger.import_file(f"s3://{BUCKET}/h")
    assert state_of(ledger) == EXPECTED["memories"]
    assert len(ledger.sync(f"s3://{BUCKET}/h", encrypt=True)["plainFiles"]) == 5


def test_a_file_of_several_parts_keeps_its_stamp(s3, tmp_path):
    bucket, content = S3Remote(f"s3://{BUCKET}/c", tmp_path), os.urandom(11 << 20)
    (tmp_path / "large").write_bytes(content)
    with (tmp_path / "large").open("rb") as large:
        stamp = bucket.write("x/large.json", large)
    assert bucket.listing() == {"x/large.json": stamp}
    with bucket.read("x/large.json") as stream:
        assert stream.read() == content and bucket.peek("x/large.json", 10) == content[:10]
    for _ in range(2):
        bucket.remove("x/large.json")
    with pytest.raises(FileNotFoundError), bucket.read("x/large.json"):
        pass


def test_a_wrong_secret_is_named_and_not_remembered(ledger, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(StorageError, match="SignatureDoesNotMatch") as raised:
        ledger.sync(f"s3://{BUCKET}/d", encrypt=True)
    assert "wrong-secret" not in str(raised.value) and "sync" not in ledger.status()


def test_a_bucket_that_does_not_exist_is_named(ledger):
    with pytest.raises(StorageError, match="NoSuchBucket"):
        ledger.sync("s3://no-such-bucket/e", encrypt=True)


def test_five_members_converge_through_an_encrypted_bucket(tmp_path):
    done = run_team(tmp_path, f"s3://{BUCKET}/five", seed=1, steps=4)
    assert all(done[what] for what in ("join", "remove", "memories"))


def test_three_machines_agree_and_no_object_keeps_a_forgotten_text(s3, machine, monkeypatch):
    machines, client = tuple(map(machine, ("laptop", "desktop", "server"))), s3.client("team/a")
    kept, forgotten = simulate(machines, f"s3://{BUCKET}/team/a/", 7, 30, monkeypatch)
    settle(*machines)
    before = s3.objects("team/a")
    assert_agreed(machines, kept, forgotten)
    assert s3.objects("team/a") == before
    everything = b"".join(opened(bytes(client.get(path).bytes()), machines[0]) for path in before)
    assert {text for text in kept | forgotten if text.encode() in everything} == kept


def test_logs_past_the_listings_first_page_are_found(s3, machine):
    laptop, desktop = sync_together(f"s3://{BUCKET}/i", machine("laptop"), machine("desktop"))
    write(laptop, "on the second page")
    client = s3.client("i")
    for number in range(1010):  # these sort before every log's folder
        client.put(f"-stray-{number}.json", b"")
    assert len(desktop.sync()["strays"]) == 1010 and texts(desktop) == ["on the second page"]


def test_a_server_that_is_killed_in_mid_sync_loses_nothing(s3, machine, place):
    """This comes last, since a restart takes 15 seconds. `tests.soak.teams` waits for one."""
    laptop, desktop = kill_in_mid_sync(s3, f"s3://{BUCKET}/j", machine("laptop"), machine("desktop"))
    for ledger in (laptop, desktop):
        ledger.sync(place)
    assert texts(desktop) == ["held up", "sent just before"]
