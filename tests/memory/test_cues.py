import json

import pytest

from ledger import MemsealError
from tests.insides import as_caller

CUES = ["Do I need a release note?", "changelog entry, for a fix"]
TOKEN = "ghp_" + "k3Jd8sLq0Zx7Vb2Nm5Rt9Yw4Hc6Pf1Ga8Ue0"


def test_get_memory_shows_cues_and_no_list_does(ledger):
    id = ledger.remember("Every change gets a line in CHANGES.md", cues=CUES)["id"]
    assert ledger.get_memory(id)["cues"] == CUES
    lists = ledger.recall("CHANGES.md"), ledger.list_memories(), ledger.timeline(), ledger.briefing()
    for reply in lists:
        assert reply["count"] == 1
        assert "release note" not in json.dumps(reply)


def test_corrections_and_antipatterns_take_cues(ledger):
    correction = ledger.log_correction("No note", "Add one", cues=CUES)["id"]
    derived = ledger.create_antipattern(correction_id=correction)["id"]
    written = ledger.create_antipattern(content="Never skip the note", cues=CUES)["id"]
    assert [ledger.get_memory(id)["cues"] for id in (correction, derived, written)] == [CUES] * 3


def test_a_replacement_inherits_cues_unless_it_has_its_own(ledger):
    id = ledger.remember("Notes go in CHANGES.md", cues=CUES)["id"]
    id = ledger.remember("Notes go in NEWS.md", supersedes=id)["id"]
    id = ledger.edit(id, content="Notes go in HISTORY.md")["id"]
    id = ledger.log_correction("HISTORY.md", "Notes go in changes/", memory_id=id)["id"]
    assert ledger.get_memory(id)["cues"] == CUES
    id = ledger.remember("Notes are generated", supersedes=id, cues=["towncrier"])["id"]
    assert ledger.get_memory(id)["cues"] == ["towncrier"]
    id = ledger.remember("There are no notes", supersedes=id, cues=[])["id"]
    assert "cues" not in ledger.get_memory(id)


@pytest.mark.parametrize(("cues", "code"), [(list("abcdef"), "limit_exceeded"), ([TOKEN], "secret_refused")])
def test_bad_cues_store_nothing(ledger, cues, code):
    with pytest.raises(MemsealError) as raised:
        ledger.remember("Deploys need a token", cues=cues)
    assert raised.value.code == code
    assert ledger.status()["memories"] == 0


def test_a_stored_secret_in_a_cue_is_masked_for_an_agent(machine):
    ledger = machine(secrets="keep")
    id = ledger.remember("Deploys need a token", cues=[f"login with {TOKEN} fails"])["id"]
    seen = as_caller(ledger, role="agent").get_memory(id)
    assert seen["masked"] and TOKEN not in json.dumps(seen)


def test_cues_are_erased_with_their_memory(ledger):
    ledger.forget(ledger.remember("Deploys need a token", cues=["quokkafish"])["id"])
    ledger.close()
    files = [file for folder in (ledger.data_dir, ledger.key_dir) for file in folder.rglob("*")]
    assert not [file for file in files if file.is_file() and b"quokkafish" in file.read_bytes()]
