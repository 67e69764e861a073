"""Which memory counts as the later one, and which one a query or an id means."""

import io
import json

import pytest

from tests.clock import shift
from tests.memory.refusals import refused
from tests.store.edits import sql
from tests.sync.sharing import exported, one_person


def contents(reply):
    return [entry["content"] for entry in reply["entries"]]


def test_a_change_of_labels_keeps_the_date_the_order_and_the_review_marks(ledger, tmp_path):
    rows = [("The timeout is 10 seconds", "2025-01-15"), ("The timeout is 30 seconds", "2025-11-15")]
    file = tmp_path / "notes.jsonl"
    file.write_text("\n".join(json.dumps({"content": text, "createdAt": day}) for text, day in rows))
    ledger.import_file(file)
    before = ledger.recall("timeout")["entries"]
    assert before[0]["content"].endswith("30 seconds") and ledger.review("look-alikes")["count"] == 1
    ledger.mark_reviewed("look-alikes", [entry["id"] for entry in before])
    for tag in ("ops", "web"):
        for entry in ledger.recall("timeout")["entries"]:  # the older one last
            ledger.retag([entry["id"]], add=[tag])
    after = ledger.recall("timeout")["entries"]
    assert [(e["content"], e["createdAt"]) for e in after] == [(e["content"], e["createdAt"]) for e in before]
    assert after[0]["tags"] == ["ops", "web"] and ledger.review("look-alikes")["count"] == 0
    assert ledger.audit()["valid"]


def test_a_session_is_dated_by_when_it_ran(ledger, machine, tmp_path):
    (file := tmp_path / "notes.jsonl").write_text(json.dumps({"content": "Old", "createdAt": "2020-01-15"}))
    ledger.import_file(file)
    machine().retag([ledger.timeline()["entries"][0]["id"]], add=["kept"])
    retagged, imported = ledger.sessions()["entries"]
    assert (retagged["via"], imported["via"]) == ("person", "import")
    assert retagged["first"] >= imported["first"] > "2021"


def test_a_relabelled_memory_stays_done_in_its_queue(ledger):
    id = ledger.log_correction("Used npm", "Use pnpm")["id"]
    ledger.mark_reviewed("corrections", [id])
    ledger.retag([id], add=["js"])
    assert [ledger.review("corrections", done=done)["count"] for done in (False, True)] == [0, 1]


def test_retagging_many_keeps_their_order(ledger):
    ids = [ledger.remember(text)["id"] for text in "abcdef"]
    ledger.retag(ids[::-1], add=["t"])
    assert contents(ledger.timeline(tag="t")) == list("fedcba")


@pytest.mark.parametrize("earlier", [0, 60])
@pytest.mark.parametrize("days", [(365, 0), (0, -365)])
def test_the_logs_order_wins_over_a_wrong_clock(ledger, monkeypatch, days, earlier):
    for number in range(earlier):
        ledger.remember(f"filler{number}")
    for port, ahead in zip((9090, 7070), days, strict=True):
        with monkeypatch.context() as patch:
            shift(patch, days=ahead)
            ledger.remember(f"The admin console listens on port {port}")
    for _ in "12":
        first = ledger.recall("admin console port")["entries"][0]
        assert "7070" in first["content"]
        assert ledger.timeline()["entries"][0]["id"] == first["id"]
        assert first["id"] in ledger.briefing()["briefing"].splitlines()[1]
        ledger.repair()


def test_superseding_by_id_leaves_an_equal_text_with_other_tags(ledger):
    named, copy, other = (ledger.remember("Port 80", tags)["id"] for tags in (["a"], ["A"], ["b"]))
    assert ledger.remember("Port 81", supersedes=named)["alsoSupersedes"] == [copy]
    assert "supersededBy" not in ledger.get_memory(other)


@pytest.mark.parametrize("label", [{"category": "db"}, {"when": ["psql*"]}, {"private": True}])
def test_superseding_by_id_leaves_an_equal_text_with_any_other_label(ledger, label):
    named, other = ledger.remember("Port 80")["id"], ledger.remember("Port 80", **label)["id"]
    assert "alsoSupersedes" not in ledger.remember("Port 81", supersedes=named)
    assert "supersededBy" not in ledger.get_memory(other)


def test_an_id_means_the_copy_that_replaced_its_twin(machine, tmp_path):
    (file := tmp_path / "notes.jsonl").write_text(json.dumps({"id": "twin", "content": "Port 80"}))
    laptop, desktop = one_person(machine(), machine("desktop"))
    laptop.import_file(file), desktop.import_file(file)
    laptop.import_file(exported(desktop, tmp_path / "desktop.json"))
    with refused("ambiguous_id"):
        laptop.get_memory("twin")
    kept, replaced = (entry["handle"] for entry in laptop.browse()["entries"])
    laptop.relate(kept, replaced, "supersedes")
    assert laptop.get_memory("twin")["supersedes"] == [replaced]
    assert laptop.get_memory(replaced)["supersededBy"] == "twin"
    assert [each["id"] for each in laptop.forget("twin")["related"]] == [replaced]


def test_the_chain_fails_at_a_deleted_memorys_successor(ledger):
    ids = [ledger.remember(text)["id"] for text in "abcd"]
    sql(ledger, f"DELETE FROM entries WHERE instr(record, '{ids[1]}')")
    assert ledger.chain()["failedAt"] == ids[2]


def test_an_export_extends_a_list_of_files_and_texts(ledger, tmp_path):
    ledger.remember("a")
    (file := tmp_path / "checkpoint").write_text(ledger.checkpoint())
    ledger.remember("b")
    for extends in ([file], [file, file.read_text()]):
        assert ledger.export(io.BytesIO(), extends=extends, new_only=True)["memories"] == 1
