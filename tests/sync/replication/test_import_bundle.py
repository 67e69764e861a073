"""Import of signed bundles."""

import gzip
import json

import pytest

from ledger import InputError, IntegrityError
from ledger.store.index.staging import importing
from ledger.system.hints import command_line
from ledger.transfer.export.bundle import write_log
from tests.insides import store_of
from tests.store.edits import back_up, change, database, raises, restore, sql, texts
from tests.sync.sharing import clone, contents, exported, key_of, log_of, one_person, stores_holding, trust_as

NOTES = [f"note {number}" for number in range(5)]


@pytest.fixture
def ana(machine, ledger):
    ana = machine("ana")
    for note in NOTES:
        ana.remember(note)
    trust_as(ledger, "ana", ana)
    return ana


@pytest.fixture
def bundle(tmp_path):
    """Each call writes a file of its own."""
    names = iter(range(100))
    return lambda source, **options: exported(source, tmp_path / f"bundle{next(names)}.json", **options)


def id_of(ledger, text):
    return ledger.recall(text)["entries"][0]["id"]


def refusal(ledger, path, error=IntegrityError, **options):
    before = contents(ledger)
    with pytest.raises(error) as raised:
        ledger.import_file(path, **options)
    assert contents(ledger) == before
    return str(raised.value)


@pytest.mark.parametrize("compact", [False, True])
def test_a_bundle_is_imported_once_and_names_its_signer(ledger, ana, bundle, compact):
    ana.deprecate(id_of(ana, "note 1"))
    path = bundle(ana, compact=compact)
    assert ledger.import_file(path, dry_run=True)["added"] == 5 and texts(ledger) == []
    reply = ledger.import_file(path)
    assert (reply["status"], reply["added"], reply["records"], reply["warnings"]) == ("imported", 5, 6, [])
    found = ledger.get_memory(id_of(ana, "note 1"))
    assert (found["signer"], found["fitness"]) == ("ana", 0.5)
    before, again = contents(ledger), ledger.import_file(path)
    assert (again["status"], again["added"], again["duplicates"]) == ("unchanged", 0, 5)
    assert contents(ledger) == before and ledger.audit()["valid"]


def test_a_bundle_that_was_saved_again_is_imported(ledger, ana, bundle):
    path = bundle(ana)
    text = json.dumps(json.loads(path.read_bytes()), indent=3, sort_keys=True)
    path.write_bytes(gzip.compress(text.encode("utf-16")))
    assert ledger.import_file(path)["added"] == 5


@pytest.mark.parametrize(
    "spoil",
    [
        lambda members: members["entries"][4].update(tags=["planted"]),
        lambda members: members["entries"].pop(2),
        lambda members: members["events"].clear(),
        lambda members: members.update(exportedAt="2020-01-01T00:00:00.000Z"),
    ],
)
@pytest.mark.parametrize("compact", [False, True])
def test_an_altered_bundle_is_refused(ledger, ana, bundle, spoil, compact):
    ana.reinforce(id_of(ana, "note 1"))
    path = bundle(ana, compact=compact)
    members = json.loads(path.read_bytes())
    spoil(members)
    path.write_text(json.dumps(members))
    assert "fails verification" in refusal(ledger, path)


def test_a_bundle_that_changes_after_it_was_verified_is_imported_as_verified(ledger, ana, bundle):
    path = bundle(ana)

    def swap(what, done, total):
        if what == "Verifying" and done == total:
            path.write_bytes(path.read_bytes().replace(b"note", b"evil"))

    ledger.import_file(path, progress=swap)
    assert b"evil" in path.read_bytes() and texts(ledger) == NOTES


def test_an_unknown_signer_is_refused_with_the_command_that_trusts_it(machine, ana, bundle):
    fresh = machine("fresh")
    with pytest.raises(IntegrityError) as raised:
        fresh.import_file(bundle(ana))
    assert f"memseal trust add {ana.key()}" in str(raised.value) and not fresh.exists()
    reply = fresh.import_file(bundle(ana), trust=[ana.key()])
    assert reply["added"] == 5 and "has no name" in reply["warnings"][0]
    assert ana.key() in str(fresh.trust_list())


def test_trust_given_to_an_import_that_fails_is_not_kept(ledger, machine, bundle):
    ben = machine("ben")
    ben.remember("his")
    path = bundle(ben)
    ledger.import_file(path, trust=[key_of(ben)], dry_run=True)
    key_of(ledger)
    path.write_bytes(path.read_bytes().replace(b'"tags":[]', b'"tags":["x"]'))
    refusal(ledger, path, trust=[ben.key()])
    assert ben.key() not in str(ledger.trust_list())


def test_a_trusted_exporter_cannot_import_an_untrusted_log(ledger, ana, machine, bundle):
    ben = machine("ben")
    ben.remember("his")
    ana.import_file(bundle(ben), trust=[ben.key()])
    reply = ledger.import_file(bundle(ana, everyone=True))
    command = command_line(("trust", "add", ben.key()), ledger)
    assert reply["waiting"] == [{"key": ben.key(), "command": command}] and "--data-dir" in command
    assert texts(ledger) == NOTES


@pytest.mark.parametrize("compact", [False, True])
def test_a_gap_prints_the_checkpoint_to_export_from(ledger, ana, bundle, compact):
    first = bundle(ana)
    ana.remember("skipped")
    later = ana.checkpoint()
    ana.remember("last")
    increment = bundle(ana, extends=later, new_only=True, compact=compact)
    assert "whole bundle" in refusal(ledger, increment, InputError)
    ledger.import_file(first)
    checkpoint = refusal(ledger, increment, InputError).partition("\n\n")[2]
    assert ledger.import_file(bundle(ana, extends=checkpoint, new_only=True, compact=compact))["added"] == 2


@pytest.mark.parametrize(("held", "offered"), [(1, 1), (1, 4), (4, 1)])
def test_a_forked_log_is_refused_and_both_checkpoints_are_kept(machine, ledger, ana, bundle, held, offered):
    cloned = clone(machine, ana, "clone")
    for source, count in ((ana, held), (cloned, offered)):
        for number in range(count):
            source.remember(f"branch {number}")
    ledger.import_file(bundle(ana))
    assert "has forked" in refusal(ledger, bundle(cloned), dry_run=True) and "warning" not in ledger.status()
    assert "has forked" in refusal(ledger, bundle(cloned))
    kept = {path.read_bytes().decode() for path in database(ledger).parent.glob("evidence/*fork*/*")}
    assert kept == {ana.checkpoint(), cloned.checkpoint()}
    ana.remember("more")
    assert "has forked" in refusal(ledger, bundle(ana))
    assert log_of(ana) not in bundle(ledger, everyone=True).read_text(encoding="utf-8")


def test_only_the_forked_log_of_a_bundle_is_refused(machine, ledger, ana, bundle):
    cloned, ben = clone(machine, ana, "clone"), machine("ben")
    for source in (ana, cloned, ben):
        source.remember(f"by {source.data_dir.parent.name}")
    ben.import_file(bundle(cloned), trust=[cloned.key()])
    ledger.import_file(bundle(ana))
    with raises("forked"):
        ledger.import_file(bundle(ben, everyone=True), trust=[ben.key()])
    assert texts(ledger) == ["by ana", "by ben", *NOTES]


@pytest.mark.parametrize("table", ["nodes", "leaves"])
def test_a_damaged_local_tree_is_not_mistaken_for_a_fork(ledger, ana, bundle, table):
    older = bundle(ana)
    for number in range(3):
        ana.remember(f"later {number}")
    ledger.import_file(bundle(ana))
    sql(ledger, f"UPDATE {table} SET hash = zeroblob(32)")
    ledger.import_file(older)
    assert [signer["state"] for signer in ledger.trust_list()["signers"]] == ["current", "trusted"]


@pytest.mark.parametrize(("mine", "theirs", "new_only"), [(0, 2, False), (2, 1, False), (2, 3, True)])
def test_a_clones_bundle_stops_writes_until_recovery(machine, ana, bundle, mine, theirs, new_only):
    cloned, diverged = clone(machine, ana, "clone"), ana.checkpoint()
    for source, count in ((ana, mine), (cloned, theirs)):
        for number in range(count):
            source.remember(f"branch {number}")
    path = bundle(cloned, extends=diverged, new_only=new_only)
    advice = refusal(ana, path)
    assert "memseal recover" in advice and "again" in advice
    with raises("forked"):
        ana.remember("one more")
    assert ana.recover()["copied"] == mine
    assert ana.import_file(path)["added"] == theirs


def test_a_retired_log_is_imported_only_up_to_its_limit(machine, ledger, ana, bundle, tmp_path):
    backup, thief = back_up(ledger, tmp_path / "backup"), clone(machine, ana, "thief")
    ana.remember("last true one")
    ana.remember("very last true one")
    ledger.import_file(bundle(ana))
    ledger.trust_remove("ana")
    restore(ledger, backup)

    thief.remember("false past")
    assert "stops before" in ledger.import_file(bundle(thief))["warnings"][0]
    thief.remember("false present")
    assert "another history" in refusal(ledger, bundle(thief))
    ana.remember("too late")
    assert ledger.import_file(bundle(ana))["added"] == 7
    assert texts(ledger) == sorted([*NOTES, "last true one", "very last true one"])
    assert ledger.audit()["valid"]


def test_another_logs_altered_record_is_restored(ledger, ana, bundle):
    ledger.import_file(path := bundle(ana))
    change(ledger, (1 << 40) + 2, content="changed")
    for dry_run in (True, False):
        reply = ledger.import_file(path, dry_run=dry_run)
        assert (reply["restored"], reply["added"], reply["duplicates"]) == (1, 0, len(NOTES) - 1)
    assert texts(ledger) == NOTES and ledger.audit()["valid"]


def test_a_record_that_a_bundle_lacks_is_reported_and_filled_in_later(ledger, ana, machine, bundle):
    ben = machine("ben")
    ben.import_file(bundle(ana), trust=[ana.key()])
    ben.forget(id_of(ben, "note 3"))
    warnings = " ".join(ledger.import_file(bundle(ben, everyone=True), trust=[ben.key()])["warnings"])
    assert "did not write" in warnings and len(texts(ledger)) == 4
    assert ledger.import_file(bundle(ana))["restored"] == 1
    assert texts(ledger) == NOTES and ledger.audit()["valid"]


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_record_that_its_writer_lost_is_warned_of(ledger, ana, bundle, dry_run):
    change(ana, 0, content="changed")
    assert "the bundle lacks" in " ".join(ledger.import_file(bundle(ana), dry_run=dry_run)["warnings"])


def test_an_older_bundle_does_not_bring_back_what_was_forgotten(ledger, ana, bundle):
    secret = ana.remember("the door code")["id"]
    whole, selection = bundle(ana), bundle(ana, ids=[secret])
    ana.forget(secret)
    ledger.import_file(bundle(ana))
    for store in (ledger, ana):
        for older in (whole, selection):
            assert store.import_file(older)["forgotten"] == 1
    assert stores_holding("door code", ledger, ana) == []


def test_events_can_arrive_before_their_memory(machine, ledger, ana, bundle, tmp_path):
    _, desktop = one_person(ana, machine("desktop"))
    desktop.import_file(first := bundle(ana))
    desktop.deprecate(id_of(ana, "note 0"))
    desktop.remember("newer", supersedes=id_of(ana, "note 1"))
    desktop.forget(id_of(ana, "note 2"))
    trust_as(ledger, "ana", desktop)
    with store_of(desktop).index.read() as snapshot, (tmp_path / "events.json").open("wb") as out:
        write_log(store_of(desktop), snapshot.own, 0, out)
    ledger.import_file(tmp_path / "events.json")
    assert texts(ledger) == ["newer"]

    ledger.import_file(first)
    assert ledger.get_memory(id_of(ana, "note 0"))["fitness"] == 0.5
    assert ledger.get_memory(id_of(ana, "note 1"))["supersededBy"] == id_of(ledger, "newer")
    assert ledger.audit()["valid"] and stores_holding("note 2", ledger) == []


def test_an_id_in_two_logs_lets_neither_pass_for_the_other(ledger, ana, bundle):
    mine = ledger.remember("deploy on Tuesdays")["id"]
    with store_of(ana).index.write() as writer:
        writer.append(
            {"op": "remember", "id": mine, "content": "deploy on Fridays", "tags": [], "type": "fact"}
        )
    ledger.import_file(bundle(ana))
    for call in (ledger.get_memory, ledger.reinforce, ledger.forget):
        with raises("ambiguous_id"):
            call(mine)
    ana.deprecate(mine)
    ledger.import_file(bundle(ana))
    assert ledger.get_memory(f"{mine}@{log_of(ana)}")["fitness"] == 0.5
    ana.forget(mine)
    ledger.import_file(bundle(ana))
    found = ledger.get_memory(mine)
    assert (found["content"], found["fitness"]) == ("deploy on Tuesdays", 1.0)


def test_a_selection_is_copied_once_with_its_relations_and_its_signers_right_to_erase(ledger, ana, bundle):
    chosen = [ana.remember("the plan")["id"], id_of(ana, "note 1")]
    ana.relate(*chosen, "supports")
    reply = ledger.import_file(path := bundle(ana, ids=chosen))
    assert (reply["added"], reply["relations"], reply["records"]) == (2, 1, 0)
    copy = ledger.get_memory(chosen[0])
    assert "signer" not in copy and len(copy["relations"]) == 1
    source = [copy["source"][name] for name in ("kind", "signer", "log", "index")]
    assert source == ["selection", "ana", log_of(ana), 5]
    assert ledger.import_file(path)["status"] == "unchanged"

    ana.forget(chosen[0])
    ledger.import_file(bundle(ana))
    assert ledger.audit()["valid"] and stores_holding("the plan", ledger) == []


def test_two_imports_at_once_append_the_log_once(machine, ledger, ana, bundle, monkeypatch):
    path, others = bundle(ana), [machine()]

    def after_the_other(*args):
        if others:
            others.pop().import_file(path)
        return importing(*args)

    monkeypatch.setattr("ledger.store.index.staging.importing", after_the_other)
    assert ledger.import_file(path)["status"] == "unchanged"
    assert texts(ledger) == NOTES and ledger.audit()["valid"]
