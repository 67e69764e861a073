"""What release 3 writes opens whole. Once it is released, these tests may grow, but their fixture never changes."""

import json
import shutil

import pytest

from ledger import Ledger
from ledger.proof.verifier.main import main as verify
from ledger.store import tokens
from tests.needs import FIXTURES
from tests.release.state import describe_whole
from tests.sync.teams.spaces import PROJECT, TEAM, members_of, texts

V3 = FIXTURES / "v3"
EXPECTED = json.loads((V3 / "expected.json").read_bytes())
COMPLETE = V3 / "bundles" / "complete.json"


@pytest.fixture
def released(tmp_path):
    shutil.copytree(V3, tmp_path / "v3")
    with Ledger(tmp_path / "v3" / "data", tmp_path / "v3" / "keys", project="") as ledger:
        yield ledger


def test_the_fixture_is_version_3_and_has_each_new_member():
    assert {json.loads(state.read_bytes())["version"] for state in V3.rglob("state.json")} == {3}
    assert not list(V3.rglob("index"))
    members = {name for memory in json.loads(COMPLETE.read_bytes())["entries"] for name in memory}
    new = {"cues", "expires", "branch", "folder", "cites", "whenCites", "citedIn", "pastTurn", "key", "value"}
    assert new <= members


def test_the_store_and_its_key_directory_open_whole(released):
    report = released.audit(extends=COMPLETE)
    assert report["valid"] and "warning" not in report and report["erased"] == 2
    assert released.key() == EXPECTED["key"] and describe_whole(released) == EXPECTED["whole"]
    assert members_of(released) == ["ana", "bo"]
    assert released.query("SELECT task FROM todo")["rows"] == [{"task": "rotate the keys"}]
    assert tokens.lookup(released.key_dir, EXPECTED["token"]).user == "default"
    assert released.status()["projectsOff"] == ["acme/payroll"]
    assert [each["session"] for each in released.receipts()["receipts"]] == ["audited"]
    assert released.repair()["audit"]["valid"] and describe_whole(released) == EXPECTED["whole"]
    assert "warning" not in released.remember("and it can be written", project=PROJECT)


def test_values_secrets_and_the_past_read_as_they_did(released):
    value = {"plan": "Pro", "ratio": 0.1, "zero": -0.0, "large": 2**70, "none": None}
    assert released.keys() == ["cust/1/plan", "cust/2/plan"] and repr(released.get("cust/1/plan")) == repr(
        value
    )
    with Ledger(released.data_dir, released.key_dir, project="", agent=True) as agent:
        shown = str(agent.recall("password"))
    assert "Guest-2024x" in shown and "staging password" in shown and "Tr0mb0ne" not in shown
    then = released.timeline(as_of=V3 / "bundles" / "earlier.checkpoint", include_content=True)
    assert [entry["content"] for entry in then["entries"]] == ["Main is frozen", "Staging deploys on Mondays"]


def test_both_encrypted_folders_are_read(released, tmp_path):
    before = set(texts(released))
    own = released.sync(tmp_path / "v3" / "own")
    assert own["problems"] == released.sync(tmp_path / "v3" / "team", team=TEAM)["problems"] == []
    assert set(texts(released)) - before == {"Waits in the personal folder", "Waits in the team's folder"}


def test_the_bundle_is_complete_and_gives_the_same_values(ledger):
    keys = [word for key in EXPECTED["signers"] for word in ("--key", key)]
    assert verify([str(COMPLETE), *keys, "--complete", "--tsa", str(V3 / "root.pem")]) == 0
    for key in EXPECTED["signers"]:
        ledger.trust_add(key, own=True)
    ledger.import_file(COMPLETE)
    assert describe_whole(ledger)["values"] == EXPECTED["whole"]["values"]
