import pytest

from ledger import InputError, Ledger
from ledger.sync.replication.trust import drop_untrusted
from tests.insides import store_of
from tests.store.edits import raises, texts
from tests.sync.sharing import exported, key_of, log_of, one_person, stores_holding, trust_as
from tests.sync.teams.spaces import recover_all


@pytest.fixture
def ana(machine):
    return machine("ana")


@pytest.fixture
def send(tmp_path):
    path = tmp_path / "b.json"
    return lambda source, target, **options: target.import_file(exported(source, path, **options))


def states(ledger):
    return {signer["name"]: signer["state"] for signer in ledger.trust_list()["signers"]}


def test_listing_makes_no_store(ledger):
    assert ledger.trust_list() == {"signers": []}
    assert not ledger.exists()


def test_a_pasted_key_is_added_once_and_can_be_renamed(ledger, ana):
    assert ledger.trust_add(f' "{key_of(ana)}"\r\n', name="ana")["status"] == "trusted"
    assert ledger.trust_add(key_of(ana))["status"] == "unchanged"
    assert states(ledger) == {"me": "current", "ana": "trusted"}
    ledger.trust_add(key_of(ana), name="Ana María")
    assert states(ledger) == {"me": "current", "Ana María": "trusted"}


def test_signers_without_a_name_are_not_one_person(ledger, ana, machine):
    names = {ledger.trust_add(key_of(other))["signers"][0]["name"] for other in (ana, machine("ben"))}
    assert names == {log_of(ana), log_of(machine("ben"))}


@pytest.mark.parametrize("name", ["me", "", "a\x1b[2Jb", "x" * 257])
def test_a_misleading_name_is_refused(ledger, ana, name):
    with pytest.raises(InputError):
        ledger.trust_add(key_of(ana), name=name)
    assert key_of(ana) not in str(ledger.trust_list())


def test_my_key_cannot_take_another_persons_name(ledger, ana, machine):
    trust_as(ledger, "ana", ana)
    with pytest.raises(InputError, match="someone else"):
        ledger.trust_add(key_of(machine("desktop")), name="ana", own=True)


def test_the_own_key_stays_mine_and_cannot_be_removed(ledger, machine):
    one_person(ledger, machine("desktop"))
    assert ledger.trust_add(ledger.key())["status"] == "unchanged"
    with pytest.raises(InputError, match="memseal recover"):
        ledger.trust_remove(ledger.key())
    with pytest.raises(InputError, match="names this machine too"):
        ledger.trust_remove("me")
    with raises("not_found"):
        ledger.trust_remove("nobody")


def test_a_key_that_sent_nothing_is_removed_outright(ledger, ana):
    trust_as(ledger, "ana", ana)
    assert ledger.trust_remove("ana")["status"] == "removed"
    assert states(ledger) == {"me": "current"}


def test_a_retired_key_is_trusted_up_to_its_anchor_and_no_further(ledger, ana, send):
    trust_as(ledger, "ana", ana)
    ana.remember("before")
    send(ana, ledger)
    assert ledger.trust_remove("ana")["status"] == "retired"
    ana.remember("after")
    assert "retired" in send(ana, ledger)["warnings"][0]
    assert send(ana, ledger, ids=[ana.remember("selected")["id"]])["added"] == 0
    assert texts(ledger) == ["before"]
    ledger.trust_add(key_of(ana))
    send(ana, ledger)
    assert texts(ledger) == ["after", "before", "selected"]


def test_dropping_hides_memories_and_effects_until_trusted_again(ledger, ana, send):
    trust_as(ledger, "ana", ana)
    trust_as(ana, "lee", ledger)
    mine = ledger.remember("mine")["id"]
    send(ledger, ana)
    ana.remember("hers")
    ana.deprecate(mine)
    send(ana, ledger)
    assert ledger.get_memory(mine)["fitness"] == 0.5

    assert ledger.trust_remove("ana", drop=True)["status"] == "dropped"
    assert (texts(ledger), ledger.get_memory(mine)["fitness"]) == (["mine"], 1.0)
    assert ledger.recall("hers")["entries"] == [] and ledger.audit()["valid"]
    with raises("untrusted_signer"):
        send(ana, ledger)

    ledger.trust_add(key_of(ana))
    assert (texts(ledger), ledger.get_memory(mine)["fitness"]) == (["hers", "mine"], 0.5)
    assert ledger.audit()["valid"]


def test_the_next_open_finishes_an_interrupted_drop(machine, ledger, ana, send, monkeypatch):
    trust_as(ledger, "ana", ana)
    ana.remember("hers")
    send(ana, ledger)

    def die(store):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ledger.store.index.index.Index.catch_up", die)
        ledger.trust_remove("ana", drop=True)
    assert texts(machine()) == [] and machine().audit()["valid"]


def test_naming_two_keys_as_one_person_makes_an_earlier_forget_count(ledger, ana, machine, send):
    _, phone = one_person(ana, machine("phone"))
    trust_as(ledger, "ana", ana)
    trust_as(ledger, "someone", phone)
    secret = ana.remember("a private thing")["id"]
    send(ana, ledger)
    send(ana, phone)
    phone.forget(secret)
    assert "did not write" in send(phone, ledger)["warnings"][-1]
    assert texts(ledger) == ["a private thing"]
    trust_as(ledger, "ana", phone)
    assert stores_holding("a private thing", ledger) == []


def test_a_log_that_another_key_directory_wrote_here_can_be_dropped(ledger, tmp_path):
    ledger.remember("on the host")
    ledger.close()
    with Ledger(ledger.data_dir, tmp_path / "container keys") as container:
        key = recover_all(container)["key"]
        container.remember("in the container")
    assert [problem["kind"] for problem in ledger.status()["problems"]] == ["untrusted"]
    assert drop_untrusted(store_of(ledger), ledger.key()) is None
    assert drop_untrusted(store_of(ledger), key)["status"] == "dropped"
    assert ledger.status()["problems"] == [] and ledger.audit()["valid"] and texts(ledger) == ["on the host"]
