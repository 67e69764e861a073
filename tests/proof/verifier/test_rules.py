"""The exporter holds the key and signs whatever it likes, so each rule must hold on its own."""

import pytest

from ledger.proof.note import SigningKey
from ledger.proof.verifier.report import Absent
from tests.proof.tlog import naive
from tests.proof.verifier.forge import Log, ana, b64, ben, failures, verify
from tests.proof.verifier.make_fixtures import ZEROS, hide, put, swap

ANA, BEN = ana(), ben()
COMPACT, SELECTION = {"start": 5, "compact": True}, {"start": None, "also": [0, 1, 4]}
FORK = ana("Another past.")


def log_member(name, value):
    return put("logs", 0, name, value)


def also_erased(bundle):
    bundle["erased"].insert(0, {**ANA.ref(0), "proof": bundle["entries"][0]["proof"]})


def past_the_end(bundle):
    bundle["events"].append({**ANA.records[9], "index": 11})


SIGNED_EDITS = [
    ({}, log_member("from", 12), "log", "logs[0]"),
    ({}, put("logs", 0, None), "log", "logs[0]"),
    ({}, log_member("key", None), "log", "logs[0]"),
    ({}, log_member("checkpoint", None), "log", "logs[0]"),
    ({}, log_member("consistency", [None]), "log", "logs[0]"),
    (COMPACT, log_member("frontier", [1, 2]), "log", "logs[0]"),
    ({}, log_member("from", None), "log", "logs[0]"),
    ({}, log_member("from", False), "log", "logs[0]"),
    ({}, log_member("frontier", None), "log", "logs[0]"),
    (SELECTION, log_member("frontier", []), "log", "logs[0]"),
    (COMPACT, log_member("frontier", [ZEROS]), "log", "logs[0]"),
    (COMPACT, log_member("frontier", [ZEROS] * 3), "log", "logs[0]"),
    (COMPACT, log_member("frontier", [ZEROS] * 2), "root", "logs[0]"),
    ({"start": 11, "compact": True}, log_member("frontier", [ZEROS] * 3), "root", "logs[0]"),
    (COMPACT, log_member("checkpoint", FORK.checkpoint()), "root", "logs[0]"),
    ({}, log_member("checkpoint", BEN.checkpoint()), "log", "logs[0]"),
    ({}, log_member("key", str(SigningKey(ANA.name, BEN.signer.seed).verifier)), "log", "logs[0]"),
    ({}, log_member("consistency", {}), "log", "logs[0]"),
    ({}, log_member("consistency", [{"checkpoint": BEN.checkpoint(0), "proof": []}]), "log", "logs[0]"),
    ({}, log_member("consistency", [{"checkpoint": FORK.checkpoint(), "proof": []}]), "log", "logs[0]"),
    ({}, log_member("consistency", [{"checkpoint": ANA.checkpoint(), "proof": ["?"]}]), "log", "logs[0]"),
    ({}, log_member("consistency", [{"checkpoint": ANA.checkpoint(), "proof": ""}]), "log", "logs[0]"),
    ({"earlier": [5]}, put("logs", 0, "consistency", 0, "checkpoint", FORK.checkpoint(5)), "log", "logs[0]"),
    ({}, lambda bundle: bundle["logs"].append(bundle["logs"][0]), "order", "logs[1]"),
    ({}, lambda bundle: bundle["logs"].insert(0, BEN.part(None)["logs"][0]), "order", "logs[1]"),
    ({}, lambda bundle: swap(bundle["entries"]), "order", "entries[1]"),
    (SELECTION, lambda bundle: bundle["events"].append(bundle["events"][0]), "order", "events[1]"),
    ({}, lambda bundle: bundle["entries"].pop(0), "range", "logs[0]"),
    ({}, lambda bundle: bundle["entries"].pop(), "range", "logs[0]"),
    (COMPACT, lambda bundle: bundle["events"].pop(1), "range", "logs[0]"),
    ({}, also_erased, "range", "logs[0]"),
    (SELECTION, also_erased, "range", "logs[0]"),
    (COMPACT, past_the_end, "record", "events[3]"),
    (SELECTION, lambda bundle: bundle["entries"].append(BEN.export()["entries"][0]), "record", "entries[2]"),
    (SELECTION, lambda bundle: bundle["events"].insert(0, bundle["entries"].pop()), "record", "events[0]"),
    (SELECTION, lambda bundle: bundle["entries"].append(bundle["events"].pop()), "record", "entries[2]"),
    ({}, put("erased", 0, "leafHash", ANA.leaves[2].hex().upper()), "record", "erased[0]"),
    ({}, put("erased", 0, "id", "mem_1"), "record", "erased[0]"),
    (COMPACT, put("entries", 0, "proof", None), "proof", "entries[0]"),
    ({**COMPACT, "also": [4]}, lambda bundle: bundle["events"][0].pop("proof"), "record", "events[0]"),
    ({}, lambda bundle: bundle["entries"][0]["proof"].append("?"), "record", "entries[0]"),
    (SELECTION, lambda bundle: bundle.pop("erased"), "shape", "erased"),
    ({}, put("exportedAt", 0), "shape", "exportedAt"),
    ({}, put("key", str(SigningKey(BEN.name, ANA.signer.seed).verifier)), "signer", "key"),
    (SELECTION, put("logs", {}), "shape", "logs"),
    ({}, put("é", 1), "shape", "bundle"),
    ({}, log_member("later", [{"n": 0.5}]), "shape", "bundle"),
]


@pytest.mark.parametrize(("options", "edit", "code", "where"), SIGNED_EDITS)
def test_a_signed_edit_is_caught_by_its_own_rule(options, edit, code, where):
    bundle = ANA.export(**options)
    edit(bundle)
    report = verify(ANA.sign(bundle))
    assert failures(report)[0] == (code, where)
    assert (report.exit_code, report.intact, report.sound) == (1, False, False)


@pytest.mark.parametrize("value", [-(2**53), "\ud800"], ids=ascii)
def test_a_value_with_no_canonical_form_is_refused_outside_records_too(value):
    assert failures(verify({**BEN.export(), "later": value})) == [("shape", "bundle")]


@pytest.mark.parametrize(
    "members", [{"contentHash": "0" * 64}, {"entryHash": "0" * 64}, {"n": 0.5}, {"nonce": ""}]
)
@pytest.mark.parametrize("compact", [False, True])
def test_a_bad_record_is_refused_though_it_is_in_the_tree(members, compact):
    log = Log("ana")
    log.remember("text", **members)
    assert failures(verify(log.export(compact=compact)))[0] == ("record", "entries[0]")


def test_a_failure_names_the_record_and_a_gap_its_ends():
    bundle = ANA.export()
    bundle["entries"][1]["tags"] = ["edited"]
    del bundle["events"][:2], bundle["entries"][-1]
    edited, gap, last = map(str, verify(ANA.sign(bundle)).failures)
    assert edited.startswith(f"entries[1] ({ANA.records[1]['id']}, {ANA.name}, index 1): its proof")
    assert gap.startswith(f"logs[0] ({ANA.name}, index 3): the leaves from this one to index 4 are")
    assert last.startswith(f"logs[0] ({ANA.name}, index 10): this leaf is")


def test_a_forged_id_or_log_cannot_add_lines_to_the_report():
    bundle = ANA.export()
    bundle["entries"][0] |= {"id": "x\nVERIFIED", "log": "y\nVERIFIED", "index": "\nVERIFIED"}
    assert str(verify(bundle).failures[0]) == "entries[0]: its `log` is not one of the bundle's logs"


@pytest.mark.parametrize(("id_", "shown"), [("x" * 256, True), ("x" * 257, False)], ids=["longest", "longer"])
def test_a_forged_id_cannot_flood_the_report(id_, shown):
    bundle = BEN.export()
    bundle["entries"][0] |= {"id": id_, "index": -1}
    assert (id_ in str(verify(bundle).failures[0])) == shown


def test_what_later_releases_and_witnesses_may_add_is_accepted():
    bundle = ANA.export()
    bundle["later"] = {"anything": [2**53 - 1, None, "é"]}
    del bundle["logs"][0]["consistency"]
    bundle["logs"][0]["checkpoint"] += BEN.checkpoint().split("\n\n")[1]
    assert verify(ANA.sign(bundle), ANA).exit_code == 0


@pytest.mark.parametrize(("size", "status"), [(2**53 - 1, 0), (2**53, 1)])
def test_the_largest_size(size, status):
    bundle = ANA.export(start=None)
    bundle["logs"][0]["checkpoint"] = ANA.signer.sign(f"{ANA.name}\n{size}\n{ZEROS}\n")
    assert verify(ANA.sign(bundle), ANA).exit_code == status


@pytest.mark.parametrize(("author", "erased"), [("owner", True), ("exporter", True), ("other", False)])
def test_only_its_own_log_or_the_exporter_erases_a_record(author, erased):
    logs = {name: Log(name) for name in ("owner", "exporter", "other")}
    owner = logs["owner"]
    forget = logs[author].forget(owner.remember("secret"), of=owner)
    report = verify(logs["exporter"].export(*(log.part() for log in logs.values())))
    position = (owner.name, 0, owner.leaves[0])
    by = (logs[author].name, owner.records[0]["id"], logs[author].records[forget]["createdAt"])
    expected = ([Absent(*position, *by)], []) if erased else ([], [Absent(*position)])
    assert (report.erased, report.missing) == expected
    assert (report.intact, report.sound) == (erased, True)


@pytest.mark.parametrize(
    ("op", "target", "clock"),
    [
        ("forget", {"index": 1}, 1),
        ("forget", {"index": False}, 1),
        ("forget", {"leafHash": "0" * 64}, 1),
        ("forget", {"leafHash": None}, 1),
        ("forget", {"log": BEN.name}, 1),
        ("forget", {}, "late"),
        ("deprecate", {}, 1),
    ],
)
def test_only_a_forget_of_that_exact_leaf_erases_it(op, target, clock):
    log = Log("ana")
    log.dropped.add(log.remember("secret"))
    log.event(op, target={**log.ref(0), **target}, clock=clock)
    assert failures(verify(log.export())) == [("missing", "erased[0]")]


def test_missing_records_never_stop_the_checks_or_hide_another_failure():
    log = Log("ana")
    log.dropped = {log.remember("lost") for _ in range(150)}
    bundle = log.export(compact=True)
    report = verify(bundle)
    assert (report.sound, report.exit_code, len(report.missing), len(report.failures)) == (True, 1, 150, 100)
    assert not report.stopped_early
    assert not verify({**bundle, "exportedAt": "edited"}).sound
    bundle = ANA.export()
    hide(bundle)
    assert failures(verify(bundle)) == [("manifest", "manifest"), ("missing", "erased[0]")]


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("start", range(12))
def test_every_earlier_size_in_the_range_is_shown_by_the_leaves(start, compact):
    bundle = ANA.export(start=start, compact=compact)
    for size in range(12):
        shown = size >= start or size == 0
        report = verify(bundle, earlier=[ANA.checkpoint(size)])
        assert failures(report) == ([] if shown else [("extends", "logs[0]")])
        assert [checkpoint.size for checkpoint in report.extended] == [size] * shown
        if size >= 2:
            forked = verify(bundle, earlier=[FORK.checkpoint(size)])
            assert failures(forked) == [("fork" if shown else "extends", "logs[0]")]
    frontier = report.logs[ANA.name].frontier
    assert frontier == (tuple(naive.frontier(ANA.leaves[:start])) if compact or start < 11 else None)


def test_a_selection_extends_only_what_it_has_a_proof_from():
    bundle = ANA.export(**SELECTION, earlier=[0, 3])
    assert verify(bundle, earlier=[ANA.checkpoint(3), ANA.checkpoint()]).intact
    assert failures(verify(bundle, earlier=[ANA.checkpoint(3), FORK.checkpoint(3)])) == [("fork", "logs[0]")]
    assert "not shown to extend" in verify(bundle, earlier=[ANA.checkpoint(4)]).failures[0].message


def test_rollback_is_refused():
    later = ana()
    later.remember("one more")
    assert "rolled back" in verify(ANA.export(), earlier=[later.checkpoint()]).failures[0].message


@pytest.mark.parametrize(
    "note", [BEN.checkpoint(), BEN.signer.sign(ANA.checkpoint().split("\n\n")[0] + "\n")]
)
def test_an_earlier_checkpoint_of_another_log_or_signer_is_not_extended(note):
    assert failures(verify(ANA.export(), earlier=[note])) == [("extends", "--extends")]


def test_a_wrong_frontier_is_not_called_a_fork():
    bundle = ANA.export(**COMPACT)
    bundle["logs"][0]["frontier"][0] = ZEROS
    report = verify(ANA.sign(bundle), earlier=[ANA.checkpoint(6)])
    assert failures(report) == [("root", "logs[0]"), ("extends", "logs[0]")]


@pytest.mark.parametrize("order", [list, sorted])
def test_the_hooks_get_the_header_and_then_each_item_once(order):
    bundle, seen = ANA.export(ANA.part(earlier=[5]), BEN.part(1, compact=True)), []
    report = verify(
        {name: bundle[name] for name in order(bundle)},
        on_header=lambda report: seen.append((report.exporter, list(report.logs))),
        on_item=seen.append,
    )
    assert seen[0] == (ANA.key, [ANA.name, BEN.name])
    items = sorted(seen[1:], key=lambda item: (item.log, item.position))
    assert [item.leaf for item in items] == ANA.leaves + BEN.leaves[1:]
    assert [item.record for item in items] == [*ANA.records[:2], None, *ANA.records[3:], *BEN.records[1:]]
    assert [item.kind for item in items[1:4]] == ["entries", "erased", "events"]
    assert all(naive.leaf(item.raw) == item.leaf for item in items if item.record)
    assert f"sha256:{report.digest}\n" in bundle["manifest"]
    assert [checkpoint.note for checkpoint in report.logs[ANA.name].consistency] == [ANA.checkpoint(5)]
    assert b64(report.logs[BEN.name].frontier) == bundle["logs"][1]["frontier"]


def test_the_hooks_get_nothing_that_has_failed():
    bundle, seen = BEN.export(), []
    verify(bundle, ANA, on_header=seen.append, on_item=seen.append)
    assert seen == []
    bundle["entries"][1]["tags"] = ["edited"]
    verify(bundle, on_item=seen.append)
    assert [item.position for item in seen] == [0, 2]


@pytest.mark.parametrize(
    "item", [None, [], {"log": [], "index": 0}, *({"log": BEN.name, "index": at} for at in (-1, 1.0, 2**63))]
)
def test_an_item_without_a_position_is_refused(item):
    bundle = BEN.export(compact=True)
    bundle["erased"].append(item)
    assert failures(verify(bundle)) == [("record", "erased[0]"), ("manifest", "manifest")]


@pytest.mark.parametrize(
    "edit", [put("entries", 0, "content", "edited"), lambda bundle: bundle["entries"].pop(0)]
)
def test_one_defect_in_a_range_is_not_also_called_a_wrong_root_or_a_fork(edit):
    bundle = BEN.export(compact=True)
    edit(bundle)
    report = verify(ANA.sign({**bundle, "key": str(ANA.key)}), earlier=[BEN.checkpoint(2)])
    assert report.failures and not {"root", "fork"} & dict(failures(report)).keys()


def test_nothing_is_erased_in_the_name_of_an_exporter_without_a_key():
    log, other = ana(), ben()
    log.forget(0, of=other)
    report = verify({**log.export(log.part(), other.part()), "key": None})
    assert [absent.log for absent in report.missing] == [other.name]


def test_the_report_counts_what_it_saw():
    log = ana()
    log.remember("A copy.", source={"kind": "json", "at": log.records[0]["createdAt"]})
    report = verify(log.export())
    seen = report.logs[log.name]
    assert (report.memories, seen.entries, seen.events, seen.erased, seen.salvaged) == (6, 6, 5, 1, 1)
    assert (report.exported_at, seen.scope) == ("2026-02-01T12:00:00.000Z", "complete")
    assert verify(log.export(start=None)).logs[log.name].scope == "selection"
