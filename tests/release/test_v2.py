"""What release 2 writes opens whole. Once it is released, these tests and their fixtures never change."""

import json
import shutil

import pytest

from ledger import Ledger
from ledger.proof.verifier.main import main as verify
from ledger.store import tokens
from tests.needs import FIXTURES
from tests.release.state import state_of
from tests.sync.teams.spaces import PROJECT, TEAM, members_of, texts

V2 = FIXTURES / "v2"
EXPECTED = json.loads((V2 / "expected.json").read_bytes())
SPACES = json.loads((V2 / "spaces" / "expected.json").read_bytes())


@pytest.fixture
def released(tmp_path):
    shutil.copytree(V2, tmp_path / "v2")
    with Ledger(tmp_path / "v2" / "data", tmp_path / "v2" / "keys") as ledger:
        yield ledger


@pytest.fixture
def member(tmp_path):
    shutil.copytree(V2 / "spaces", tmp_path / "spaces")
    with Ledger(tmp_path / "spaces" / "data", tmp_path / "spaces" / "keys", project="") as ledger:
        yield ledger


@pytest.fixture
def trusting(ledger):
    for key, signer in EXPECTED["signers"].items():
        ledger.trust_add(key, **signer)
    return ledger


def test_the_fixture_has_every_kind_of_record():
    bundle = json.loads((V2 / "bundles" / "complete.json").read_bytes())
    ops = {
        "access",
        "reinforce",
        "deprecate",
        "relate",
        "decay",
        "archive",
        "forget",
        "recover",
        "undo",
        "from-a-later-release",
    }
    assert {event["op"] for event in bundle["events"]} == ops
    assert any("source" in event for event in bundle["events"])
    assert len({memory["type"] for memory in bundle["entries"]}) == 6
    assert {"category", "project", "client", "details", "source"} <= {
        name for m in bundle["entries"] for name in m
    }
    assert len(bundle["logs"]) == 4 and len(bundle["erased"]) == 1


def test_the_fixture_is_version_2_and_has_no_index():
    assert json.loads(next(V2.rglob("state.json")).read_bytes())["version"] == 2
    header = (V2 / "data" / "default" / "ledger.db").read_bytes()[:100]
    assert int.from_bytes(header[60:64]) == 2 and not list(V2.rglob("index"))


def test_the_store_and_its_key_directory_open_whole(released):
    report = released.audit(extends=V2 / "bundles" / "complete.json")
    assert report["valid"] and "warning" not in report and report["erased"] == 1
    assert released.key() == EXPECTED["key"] and state_of(released) == EXPECTED["memories"]
    assert released.recall("staging deploys")["entries"][0]["content"] == "Staging deploys on Tuesdays"
    assert released.query("SELECT task FROM todo")["rows"] == [{"task": "rotate the keys"}]
    assert tokens.lookup(released.key_dir, EXPECTED["token"]).user == "default"
    assert released.repair()["audit"]["valid"] and state_of(released) == EXPECTED["memories"]
    assert "warning" not in released.remember("and it can be written")


@pytest.mark.parametrize(
    "name", ["complete.json", "compact.json", "incremental.json", "selection.json", "single.tlog-proof"]
)
def test_each_bundle_verifies(name):
    keys = [word for key in EXPECTED["signers"] for word in ("--key", key)]
    assert verify([str(V2 / "bundles" / name), *keys]) == 0


@pytest.mark.parametrize("name", ["complete.json", "compact.json"])
def test_a_whole_bundle_gives_the_same_memory(trusting, name):
    trusting.import_file(V2 / "bundles" / name)
    assert state_of(trusting) == EXPECTED["memories"]
    assert trusting.import_file(V2 / "bundles" / "incremental.json")["status"] == "unchanged"


def test_the_sync_folder_gives_the_same_memory(trusting):
    trusting.import_file(V2 / "sync")
    assert state_of(trusting) == EXPECTED["memories"] and trusting.audit()["valid"]


def test_a_paired_machine_in_a_team_opens_whole(member):
    report = member.audit()
    assert report["valid"] and "warning" not in report
    assert member.key() == SPACES["key"] and state_of(member) == SPACES["memories"]
    assert members_of(member) == ["ana", "bo"] and member.sync_keys(team=TEAM) == SPACES["keys"]
    memories = [member.get_memory(memory["id"]) for memory in SPACES["memories"]]
    assert [(each["content"], each["when"]) for each in memories if each.get("pinned")] == [
        ("Never force-push", ["git push *--force*"])
    ]
    assert member.list_memories(project="acme/market")["count"] == 1
    assert "warning" not in member.remember("and it can be written", project=PROJECT)


def test_both_encrypted_folders_are_read(member, tmp_path):
    before = set(texts(member))
    assert member.sync(tmp_path / "spaces" / "own")["problems"] == []
    assert member.sync(tmp_path / "spaces" / "team", team=TEAM)["problems"] == []
    assert set(texts(member)) - before == {"Waits in the personal folder", "Waits in the team's folder"}


def test_a_receipt_that_a_hook_queued_is_appended(member):
    assert [each["session"] for each in member.receipts()["receipts"]] == ["queued", "audited"]


def test_what_was_reviewed_stays_reviewed(member):
    assert [member.review("corrections", done=done)["total"] for done in (False, True)] == [0, 1]


def test_the_receipts_and_their_stamps_verify(tmp_path, capsys):
    reply = tmp_path / "reply.txt"
    arguments = [str(V2 / "spaces" / "receipts.json"), "--tsa", str(V2 / "spaces" / "root.pem")]
    arguments += [word for key in SPACES["signers"] for word in ("--key", key)]
    for text, code in ((SPACES["reply"], 0), (SPACES["reply"] + ".", 1)):
        reply.write_text(text)
        assert verify([*arguments, "--reply", str(reply)]) == code
    verify([*arguments, "--witness", SPACES["witness"]])
    assert f"1 by the witness {SPACES['witness']}" in capsys.readouterr().out
