"""Doctor on teams and witnesses. Its checks of clients are tested with setup."""

import shutil
from functools import partial

from tests.audit.stamps.conftest import no_proxy as no_proxy
from tests.audit.stamps.conftest import witness as witness
from tests.cli.test_setup import follow, list_faults
from tests.cli.test_setup import no_clients_on_path as no_clients_on_path
from tests.sync.teams.spaces import TEAM, form_team


def on(memseal, ledger):
    return partial(memseal, "--data-dir", ledger.data_dir, "--key-dir", ledger.key_dir)


def test_a_waiting_join_and_a_teams_failing_sync(memseal, machine, tmp_path):
    place, ben = tmp_path / "place", machine("Ben")
    (ana,) = form_team(machine, place, "Ana")
    ben.join(ana.invite(team=TEAM, name="Ben")["code"], machine="pc")
    assert "to join, until" in on(memseal, ana)("doctor").out
    [fault] = list_faults(on(memseal, ben)).values()
    assert TEAM in fault["subject"] and "Waiting for" in fault["detail"]
    ana.sync()
    follow(memseal, fault)
    assert not list_faults(on(memseal, ben), status=0)

    place.rename(tmp_path / "unmounted")
    [fault] = list_faults(on(memseal, ben)).values()
    assert "is missing" in fault["detail"]
    place.write_text("not a folder")
    assert ben.sync()["problems"]
    [fault] = list_faults(on(memseal, ben)).values()
    assert TEAM in fault["subject"] and "Sync is failing" in fault["detail"]
    place.unlink()
    (tmp_path / "unmounted").rename(place)
    follow(memseal, fault)
    assert not list_faults(on(memseal, ben), status=0)


def test_a_damaged_index_is_rebuilt_and_noted_once(memseal, ledger):
    ledger.remember("plum")
    ledger.close()
    (index,) = ledger.key_dir.rglob("index.db")
    content = bytearray(index.read_bytes())
    content[-1] ^= 1
    index.write_bytes(content)
    for expected in (["note"], []):
        checks = on(memseal, ledger)("doctor", "--json").json["checks"]
        assert [check["status"] for check in checks if check["subject"] == "Index"] == expected


def test_a_witnesss_alarm(memseal, machine, witness, tmp_path):
    ledger = machine()
    ledger.remember("first")
    witness.register(*ledger.witness_add(witness.url, witness.key)["logKeys"])
    ledger.close()
    shutil.copytree(tmp_path / "laptop", tmp_path / "copy")
    ledger.remember("true")
    ledger.timestamp()
    ledger.close()
    shutil.rmtree(tmp_path / "laptop")
    shutil.copytree(tmp_path / "copy", tmp_path / "laptop")
    ledger = machine()
    ledger.remember("false")
    assert ledger.timestamp()["status"] == "refused"
    [fault] = list_faults(on(memseal, ledger)).values()
    assert fault["subject"] == "Witness" and "rolled back" in fault["detail"]
    follow(partial(memseal, typed="y\n"), fault)
    assert not list_faults(on(memseal, ledger), status=0)
