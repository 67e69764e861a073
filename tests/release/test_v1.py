"""What release 1 wrote opens whole. These tests and their fixtures may grow, but never change."""

import json
import shutil

import pytest

from ledger import Ledger
from ledger.proof.verifier.main import main as verify
from ledger.store import tokens
from tests.needs import FIXTURES
from tests.release.state import state_of

V1 = FIXTURES / "v1"
EXPECTED = json.loads((V1 / "expected.json").read_bytes())


@pytest.fixture
def released(tmp_path):
    shutil.copytree(V1, tmp_path / "v1")
    with Ledger(tmp_path / "v1" / "data", tmp_path / "v1" / "keys") as ledger:
        yield ledger


@pytest.fixture
def trusting(ledger):
    for key, signer in EXPECTED["signers"].items():
        ledger.trust_add(key, **signer)
    return ledger


def test_the_fixture_has_every_kind_of_record():
    bundle = json.loads((V1 / "bundles" / "complete.json").read_bytes())
    ops = {
        "access",
        "reinforce",
        "deprecate",
        "relate",
        "decay",
        "archive",
        "forget",
        "recover",
        "from-a-later-release",
    }
    assert {event["op"] for event in bundle["events"]} == ops
    assert len({memory["type"] for memory in bundle["entries"]}) == 6
    assert {"category", "project", "client", "details", "source"} <= {
        name for m in bundle["entries"] for name in m
    }
    assert len(bundle["logs"]) == 4 and len(bundle["erased"]) == 1


def test_the_store_and_its_key_directory_open_whole(released):
    report = released.audit(extends=V1 / "bundles" / "complete.json")
    assert report["valid"] and "warning" not in report and report["erased"] == 1
    assert released.key() == EXPECTED["key"] and state_of(released) == EXPECTED["memories"]
    assert released.recall("staging")["entries"][0]["content"] == "Staging deploys on Tuesdays"
    assert released.query("SELECT task FROM todo")["rows"] == [{"task": "rotate the keys"}]
    assert tokens.lookup(released.key_dir, EXPECTED["token"]).user == "default"
    assert released.repair()["audit"]["valid"] and state_of(released) == EXPECTED["memories"]
    assert "warning" not in released.remember("and it can be written")


@pytest.mark.parametrize(
    "name", ["complete.json", "compact.json", "incremental.json", "selection.json", "single.tlog-proof"]
)
def test_each_bundle_verifies(name):
    keys = [word for key in EXPECTED["signers"] for word in ("--key", key)]
    assert verify([str(V1 / "bundles" / name), *keys]) == 0


@pytest.mark.parametrize("name", ["complete.json", "compact.json"])
def test_a_whole_bundle_gives_the_same_memory(trusting, name):
    trusting.import_file(V1 / "bundles" / name)
    assert state_of(trusting) == EXPECTED["memories"]
    assert trusting.import_file(V1 / "bundles" / "incremental.json")["status"] == "unchanged"


def test_the_sync_folder_gives_the_same_memory(trusting):
    trusting.import_file(V1 / "sync")
    assert state_of(trusting) == EXPECTED["memories"] and trusting.audit()["valid"]
