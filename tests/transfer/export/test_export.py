import errno
import io
import json
import random
import re
from hashlib import sha256
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from ledger import InputError, IntegrityError, StorageError
from ledger.proof.checkpoint import sign_checkpoint
from ledger.proof.proofs import prove_inclusion
from ledger.proof.verifier.bundle import verify_bundle
from ledger.store.proofs import prove_leaves
from ledger.store.scan import read_leaves
from ledger.store.tree import node_reader
from ledger.transfer.export.bundle import write_log
from tests.insides import store_of
from tests.store.edits import sql
from tests.transfer.importers.files import OLD, contents, exported, lines, members, records, saved, verified

KEPT = ("id", "createdAt", "content", "tags", "type", "category", "project", "details")
HOSTILE = [
    "<script>alert(1)</script> --> <!-- x",
    "\x1b[2Jcleared\r\nand\rmore\u2028\x85\0",
    '```\n## 2026-01-01 · fact\n<!-- memseal {"id": "forged"} -->\n````text\n',
    "\n  indented, with blank lines around\n\n",
]


@pytest.fixture
def ids(ledger):
    return [ledger.remember(f"note {n}", tags=["even"] * (n % 2 == 0))["id"] for n in range(7)]


def shown(data):
    return [entry["content"] for entry in json.loads(data)["entries"]]


@pytest.fixture
def ana(machine, ledger, ids, tmp_path):
    """Another person, whose log the ledger holds."""
    ana = machine("ana")
    ana.remember("from ana")
    ledger.trust_add(ana.key(), name="ana")
    ledger.import_file(saved(tmp_path / "ana.json", exported(ana)[0]))
    return ana


def test_shared_proofs_are_the_plain_ones_at_every_size(ledger):
    rng = random.Random(1)
    for size in range(1, 35):
        ledger.remember("note")
        with store_of(ledger).index.read() as snapshot:
            log, leaves = snapshot.own, read_leaves(snapshot.unverified.db, 0, size)
            for indexes in (range(size), [size - 1], rng.sample(range(size), size // 3)):
                assert prove_leaves(snapshot.unverified.db, log, {i: leaves[i] for i in indexes}) == {
                    i: prove_inclusion(i, size, node_reader(snapshot.unverified.db, log.no)) for i in indexes
                }


@pytest.mark.parametrize("compact", [False, True])
def test_a_complete_bundle_has_every_leaf(ledger, ids, compact):
    ledger.reinforce(ids[0])
    ledger.forget(ids[3])
    data, reply = exported(ledger, compact=compact)
    report = verified(ledger, data)
    [log] = report.logs.values()
    assert (report.exit_code, log.scope, log.compact) == (0, "complete", compact)
    assert (log.entries, log.events, log.erased) == (6, 2, 1)
    assert members([reply], "status", "memories", "events", "erased") == [("exported", 6, 2, 1)]
    assert b"note 3" not in data and (b'"proof"' in data) != compact


def test_bundles_of_a_log_that_takes_several_snapshots(ledger, tmp_path):
    rows = ({"content": f"note {n}", "archived": n % 500 == 0} for n in range(2100))
    ledger.import_file(saved(tmp_path / "rows", lines(*rows)))
    for options in ({}, {"since": "2000"}):
        data, reply = exported(ledger, **options)
        assert verified(ledger, data).exit_code == 0
        assert (reply["memories"], reply["events"]) == (2100, 5)


def test_an_empty_store_exports_an_empty_bundle(ledger):
    data, _ = exported(ledger)
    assert verified(ledger, data).exit_code == 0 and shown(data) == []


def test_a_selection_has_only_the_events_that_concern_only_it(machine, ledger, ids):
    agent = machine(agent=True)
    agent.recall("note")
    agent.close()
    ledger.relate(ids[0], ids[2], "supports")
    ledger.relate(ids[0], ids[1], "contradicts")
    ledger.deprecate(ids[4])
    ledger.deprecate(ids[5])
    data, _ = exported(ledger, tag="Even")
    report = verified(ledger, data)
    assert report.exit_code == 0 and [log.scope for log in report.logs.values()] == ["selection"]
    assert shown(data) == ["note 0", "note 2", "note 4", "note 6"]
    events = members(json.loads(data)["events"], "op", "relation")
    assert events == [("relate", "supports"), ("deprecate", None)]


def test_an_edited_tag_neither_widens_a_selection_nor_narrows_it_in_silence(ledger, ids):
    sql(ledger, "UPDATE entries SET record = replace(record, 'odd', 'even') WHERE pos = 1")
    sql(ledger, "UPDATE entries SET record = replace(record, 'even', 'odd') WHERE pos = 2")
    data, reply = exported(ledger, tag="even")
    assert shown(data) == ["note 0", "note 4", "note 6"]
    assert (reply["status"], reply["missing"]) == ("incomplete", [ids[2]])
    assert reply["warnings"] and "sync" not in " ".join(reply["warnings"])  # this store has no location


def test_ids_and_limits_as_verifiable_memory_mcp_takes_them(ledger, ids):
    assert len(shown(exported(ledger, ids=[])[0])) == 7
    data, reply = exported(ledger, ids=[ids[4], "mem_nothing", ids[1], ids[4]])
    assert (shown(data), reply["unknownIds"]) == (["note 1", "note 4"], ["mem_nothing"])
    assert "mem_nothing" in reply["warnings"][0]
    assert shown(exported(ledger, ids=["mem_nothing"])[0]) == []
    for limit, count, cut in ((2, 2, True), (0, 0, True), (7, 7, False), (-1, 7, False)):
        data, reply = exported(ledger, limit=limit)
        assert (shown(data), reply["truncated"]) == ([f"note {n}" for n in range(count)], cut)
        assert verified(ledger, data).exit_code == 0
        assert ("from" in json.loads(data)["logs"][0]) != cut


@pytest.mark.parametrize("compact", [False, True])
def test_an_incremental_bundle_extends_what_it_leaves_out(ledger, ids, tmp_path, compact):
    earlier = ledger.checkpoint()
    bundle = saved(tmp_path / "earlier.json", exported(ledger)[0])
    data, _ = exported(ledger, extends=earlier, new_only=True, compact=compact)
    assert verified(ledger, data, earlier).intact
    ledger.forget(ledger.remember("gone")["id"])
    ledger.remember("new")
    pasted = ' "' + earlier.replace("\n", "\r\n") + '" '
    for extends in (bundle, saved(tmp_path / "checkpoint", earlier), pasted):
        data, _ = exported(ledger, extends=extends, new_only=True, compact=compact)
        report = verified(ledger, data, earlier)
        assert (report.exit_code, shown(data), len(report.erased)) == (0, ["new"], 1)
        assert json.loads(data)["logs"][0]["from"] == 7


def test_each_export_is_shown_to_extend_the_one_before(ledger, ids):
    exported(ledger, ids=ids[:1])
    earlier = ledger.checkpoint()
    ledger.remember("new")
    assert verified(ledger, exported(ledger, ids=ids[:1])[0], earlier).exit_code == 0


def test_a_checkpoint_that_the_log_does_not_extend_is_refused(machine, ledger, ids):
    other = machine("other")
    other.remember("elsewhere")
    key = store_of(ledger).log.keys.signing_key(ledger.key().partition("+")[0])
    for note, phrase in (
        (other.checkpoint(), "does not hold the log"),
        (ledger.checkpoint().replace("\n7\n", "\n6\n"), "not signed by"),
        (sign_checkpoint(key, 3, bytes(32)).note, "forked"),
        (sign_checkpoint(key, 9, bytes(32)).note, "rolled back"),
    ):
        with pytest.raises(IntegrityError, match=phrase):
            exported(ledger, extends=note)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [({"new_only": True}, "--extends"), ({"format": "csv"}, "jsonl"), ({"extends": "x"}, "not a checkpoint")],
)
def test_bad_arguments(ledger, ids, options, phrase):
    with pytest.raises(InputError, match=phrase):
        exported(ledger, **options)


@pytest.mark.parametrize("format", ["bundle", "0.1", "jsonl", "markdown"])
@pytest.mark.parametrize(
    "edit",
    ["UPDATE entries SET record = replace(record, 'note 2', 'edited')", "DELETE FROM entries WHERE pos = 2"],
)
def test_the_rest_is_written_when_a_record_fails(ledger, ids, edit, format):
    sql(ledger, edit)
    data, reply = exported(ledger, format=format)
    assert members([reply], "status", "memories", "missing") == [("incomplete", 6, [ids[2]])]
    assert b"edited" not in data and b"note 2" not in data and b"note 6" in data
    if format == "bundle":
        report = verified(ledger, data)
        assert (report.exit_code, report.sound, len(report.missing)) == (1, True, 1)


def test_the_rest_is_written_when_a_leaf_is_lost_with_its_record(ledger, ids):
    sql(ledger, "DELETE FROM entries WHERE pos = 2; DELETE FROM leaves WHERE pos = 2")
    data, reply = exported(ledger)
    assert reply["status"] == "incomplete" and shown(data) == [f"note {n}" for n in (0, 1, 4, 5, 6)]
    assert verified(ledger, data).exit_code == 1


def test_other_peoples_logs_are_exported_only_when_asked_for(ledger, ana):
    assert "from ana" not in shown(exported(ledger)[0])
    for options in ({"everyone": True}, {"ids": [records(ana)[0]["id"]]}):
        data, _ = exported(ledger, **options)
        assert "from ana" in shown(data) and verified(ledger, data).exit_code == 0


def test_a_forked_log_is_left_out(ledger, ana):
    origin = ana.key().partition("+")[0]
    store_of(ledger).log.keys.change(lambda s: s.with_signer(origin, s.signers[origin]._replace(forked=True)))
    data, reply = exported(ledger, everyone=True)
    assert reply["status"] == "incomplete" and origin.encode() not in data
    assert verified(ledger, data).exit_code == 0


def test_one_log_is_exported_with_the_forget_from_another_that_it_needs(ledger, ana):
    ledger.forget(records(ana)[0]["id"])
    with store_of(ledger).index.read() as snapshot:
        log = snapshot.log_named(ana.key().partition("+")[0])
    written = write_log(store_of(ledger), log, 0, out := io.BytesIO())
    report = verified(ledger, out.getvalue())
    assert (report.exit_code, report.digest, report.memories) == (0, written.digest, 0)
    assert [erased.by for erased in report.erased] == [report.exporter.name]


def test_a_forget_during_an_export_makes_it_start_again(ledger, ids):
    class Interrupted(io.BytesIO):
        def write(self, data):
            if not self.tell() and len(ids) == 7:
                ledger.forget(ids.pop())
            return super().write(data)

    ledger.export(out := Interrupted())
    assert verified(ledger, out.getvalue()).exit_code == 0 and b"note 6" not in out.getvalue()


def test_a_full_disk_is_explained(ledger, ids):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(StorageError, match="export could not be written: No space"):
        ledger.export(Full())


def passes_the_old_verifier(data):
    """Run the three checks that verifiable-memory-mcp's verifier makes on each entry, in order."""
    bundle = json.loads(data)
    entries = bundle["entries"]
    links = [{name: e[name] for name in ("contentHash", "prevHash", "createdAt")} for e in entries]
    return (
        bundle["format"] == "verifiable-memory-bundle"
        and all(e["contentHash"] == sha256(e["content"].encode()).hexdigest() for e in entries)
        and [e["entryHash"] for e in entries]
        == [sha256(json.dumps(link, separators=(",", ":")).encode()).hexdigest() for link in links]
        and all(later["prevHash"] == e["entryHash"] for e, later in pairwise(entries))
    )


def test_the_old_verifiers_rules_hold_until_an_erasure_and_always_for_format_0_1(ledger, ids):
    ledger.reinforce(ids[1])
    ledger.remember("after an event")
    assert passes_the_old_verifier(exported(ledger)[0])
    ledger.forget(ids[2])
    assert not passes_the_old_verifier(exported(ledger)[0])
    data, _ = exported(ledger, format="0.1")
    assert passes_the_old_verifier(data) and len(shown(data)) == 7
    assert verify_bundle(io.BytesIO(data)).exit_code == 3


def test_an_imported_chain_is_exported_unchanged(ledger):
    ledger.import_file(OLD / "memory.db")
    original = json.loads((OLD / "bundle-0.1.json").read_bytes())["entries"]
    assert json.loads(exported(ledger, format="0.1")[0])["entries"] == original


@pytest.mark.parametrize("format", ["0.1", "jsonl", "markdown"])
def test_unsigned_formats_round_trip(machine, ledger, tmp_path, format):
    for text in HOSTILE:
        ledger.remember(text, tags=[text[:40]], type="context", category="a --> b", project="p")
    ledger.log_correction("Used tabs", "Use spaces")
    data, _ = exported(ledger, format=format)
    assert data.decode().replace("\n", "").isprintable()
    other = machine("other")
    assert other.import_file(saved(tmp_path / "file", data))["warnings"] == []
    kept = KEPT[:4] if format == "0.1" else KEPT
    assert members(records(other), *kept) == members(records(ledger), *kept)
    assert ledger.import_file(tmp_path / "file")["added"] == 0


@pytest.mark.parametrize("format", ["jsonl", "markdown"])
def test_a_superseded_memory_stays_out_of_recall_after_moving(machine, ledger, tmp_path, format):
    ledger.remember("port 81", supersedes=ledger.remember("port 80")["id"])
    other = machine("other")
    other.import_file(saved(tmp_path / "file", exported(ledger, format=format)[0]))
    assert contents(other) == ["port 80", "port 81"]
    assert members(other.recall("port")["entries"], "content") == [("port 81",)]


def test_text_stays_text_in_markdown(ledger):
    for text in HOSTILE:
        ledger.remember(text, tags=["<b>x</b> [a](b) *c* _d_ `e`\n# f"])
    html = MarkdownIt().render(exported(ledger, format="markdown")[0].decode())
    assert set(re.findall(r"<(\w+)", html)) == {"h1", "h2", "pre", "code"}
    assert html.count("<h2>") == html.count("<code") == html.count("<!--") == len(HOSTILE)


def test_an_edit_to_exported_markdown_is_imported(machine, ledger, tmp_path):
    ledger.remember("one\r\ntwo")
    other = machine("other")
    data, _ = exported(ledger, format="markdown")
    other.import_file(saved(tmp_path / "file", data.replace(b"\ntwo", b"\n2")))
    assert contents(other) == ["one\n2"]
