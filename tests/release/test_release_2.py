"""This release beside a running release 2: on the same files, and as two paired machines."""

import pytest

from tests.needs import FIXTURES
from tests.release.earlier import RELEASE_2, OldLedger, extract
from tests.sync.teams.spaces import texts

ATTEMPT = """
try:
    ledger.{}("a late write")
except package.MemsealError as error:
    reply = str(error)
"""


@pytest.fixture(scope="module")
def release2(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("release2"), RELEASE_2)


def test_an_upgrade_stops_a_running_release_2_and_keeps_its_writes(release2, machine, tmp_path):
    with OldLedger(release2, tmp_path / "laptop") as old:
        old.remember("Written before the upgrade")
        new = machine()
        assert texts(new) == ["Written before the upgrade"]
        for method in ("remember", "recall"):
            assert "newer" in old.run(ATTEMPT.format(method))
    assert texts(new) == ["Written before the upgrade"] and new.audit()["valid"]


def test_a_paired_release_2_keeps_the_new_records_until_it_is_upgraded(release2, machine, tmp_path):
    laptop = machine(project="")
    laptop.sync(tmp_path / "own", encrypt=True)
    with OldLedger(release2, tmp_path / "desktop") as old:
        old.join(laptop.invite()["code"], own=True)
        laptop.sync(admit=laptop.sync()["waiting"][0]["fingerprint"])
        first = laptop.remember("Main is frozen", expires="2020-01-01", cues=["can I merge?"])["id"]
        laptop.pin([laptop.remember("Main is open", supersedes=first)["id"]])
        laptop.put("cust/1", {"ratio": 0.1})
        laptop.put("cust/2", "erased later")
        laptop.import_file(FIXTURES / "transcripts" / "claude.json")
        laptop.sync()
        old.remember("Written by release 2")
        assert old.sync()["problems"] == laptop.sync()["problems"] == []
        laptop.forget_many(prefix="cust/2")
        laptop.sync()
        assert old.sync()["problems"] == [] and old.audit()["valid"]
    desktop = machine("desktop", project="")
    assert "Written by release 2" in texts(laptop) and texts(desktop) == texts(laptop)
    assert desktop.keys() == ["cust/1"] and desktop.get("cust/1") == {"ratio": 0.1}
    assert desktop.sync()["problems"] == [] and desktop.audit()["valid"]
