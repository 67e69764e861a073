import json
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from ledger import InputError, Ledger
from ledger.proof.record import content_hash, entry_hash
from tests.transfer.importers.files import OLD, SAMPLES, contents, exported, lines, members, records, saved

PRESERVED = ("id", "createdAt", "content", "tags", "contentHash", "prevHash", "entryHash")
CHAIN = json.loads((OLD / "bundle-0.1.json").read_bytes())["entries"]


@pytest.fixture
def import_data(ledger, tmp_path):
    return lambda data, **options: ledger.import_file(saved(tmp_path / "file", data), **options)


def old_store(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(OLD / "memory.db", folder / "memory.db"))


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("verifiable-memory-mcp/memory.db", 9),
        ("verifiable-memory-mcp/memory-forked.db", 193),
        ("verifiable-memory-mcp/bundle-0.1.json", 9),
        ("verifiable-memory-mcp/bundle-0.1-selection.json", 3),
        ("server-memory/memory.jsonl", 9),
        ("memory-mcp-server/query.json", 2),
        ("json-lines/memories.jsonl", 3),
        ("notes/notes.md", 5),
    ],
)
def test_each_sample_imports_whole_and_once(ledger, name, count):
    preview = ledger.import_file(SAMPLES / name, dry_run=True)
    assert not ledger.exists()
    reply = ledger.import_file(SAMPLES / name)
    assert (reply["added"], reply["leftOut"], len(records(ledger))) == (count, [], count)
    assert [memory["content"] for memory in preview.pop("memories")] == contents(ledger)
    assert preview == reply | {"status": "dry-run"}
    assert ledger.audit()["valid"]

    before = ledger.checkpoint()
    again = ledger.import_file(SAMPLES / name)
    assert (again["status"], again["added"], again["duplicates"]) == ("unchanged", 0, count)
    assert ledger.checkpoint() == before


@pytest.mark.parametrize("name", ["memory.db", "bundle-0.1.json"])
def test_an_intact_chain_keeps_its_hashes(ledger, name):
    assert ledger.import_file(OLD / name)["warnings"] == []
    assert members(records(ledger), *PRESERVED) == members(CHAIN, *PRESERVED)


def test_a_forked_chain_is_imported_with_a_warning(ledger):
    [warning] = ledger.import_file(OLD / "memory-forked.db")["warnings"]
    assert "forked" in warning and "mem_b8a4d697" in warning
    assert ledger.chain()["valid"]


@pytest.mark.parametrize(
    "edit", [{"content": "changed"}, {"createdAt": "2020-01-01T00:00:00.000Z"}, {"entryHash": None}]
)
def test_an_entry_that_fails_its_hashes_is_left_out_and_named(ledger, import_data, edit):
    entries = [*CHAIN[:2], CHAIN[2] | edit, *CHAIN[3:]]
    bundle = {"format": "verifiable-memory-bundle", "version": "0.1", "entries": entries}
    reply = import_data(json.dumps(bundle))
    assert len(reply["leftOut"]) == 1 and CHAIN[2]["id"] in reply["leftOut"][0]
    assert members(records(ledger), "id") == members(CHAIN[:2] + CHAIN[3:], "id")


def test_a_live_database_is_read_with_its_wal_and_left_as_it_was(ledger, tmp_path):
    path = old_store(tmp_path / "old")
    time, digest, previous = "2026-12-26T00:00:00.000Z", content_hash("in the WAL"), CHAIN[-1]["entryHash"]
    row = ("mem_0000beef", time, "in the WAL", "[]", digest, previous, entry_hash(digest, previous, time), 0)
    with closing(apsw.Connection(str(path))) as server:
        server.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        before = {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in path.parent.iterdir()}
        assert before["memory.db-wal"][0]
        assert ledger.import_file(path)["added"] == 10
        assert {f.name: (f.read_bytes(), f.stat().st_mtime_ns) for f in path.parent.iterdir()} == before
    assert contents(ledger)[-1] == "in the WAL"
    ledger.import_file(path)
    assert [file.name for file in path.parent.iterdir()] == ["memory.db"]


def test_a_graph_keeps_its_observations_and_relations(ledger, import_data):
    ledger.import_file(SAMPLES / "server-memory/memory.jsonl")
    best = ledger.recall("Francfort")["entries"][0]
    assert best["content"] == "PostgreSQL: Réplica de lectura en Fráncfort"
    relation = {"type": "relation", "from": "staging", "to": "never created", "relationType": "runs_on"}
    grown = (SAMPLES / "server-memory/memory.jsonl").read_bytes() + b"\n" + lines(relation).encode()
    assert members([import_data(grown)], "added", "relations") == [(2, 1)]
    rows = ledger.query(
        "SELECT a.content AS a, relation, b.content AS b FROM relations"
        " JOIN memories a ON a.id = from_id JOIN memories b ON b.id = to_id ORDER BY relation"
    )["rows"]
    assert members(rows, "a", "relation", "b") == [
        ("billing-service (service)", "is_tested_in", "staging (environment)"),
        ("staging (environment)", "runs_on", "never created"),
        ("billing-service (service)", "stores_data_in", "PostgreSQL (database)"),
    ]


def test_query_rows_keep_labels_times_and_being_archived(ledger, import_data):
    ledger.import_file(SAMPLES / "memory-mcp-server/query.json")
    assert members(records(ledger), "id", "type", "category", "tags", "createdAt") == [
        ("1", "preference", "user", ["git"], "2026-01-31T09:15:00.000Z"),
        ("2", "fact", "system", [], "2026-02-14T17:40:12.500Z"),
    ]
    assert members(ledger.list_memories()["entries"], "id") == [("1",)]
    archived = ledger.timeline()["entries"][0]
    assert archived["archived"] and archived["fitness"] == 1 and not archived.get("disputed")
    import_data(json.dumps({"rows": [{"mistake": "Used tabs", "correction": "Use spaces", "lesson": None}]}))
    corrections = ledger.get_corrections()["entries"]
    assert members(corrections, "mistake", "correction") == [("Used tabs", "Use spaces")]


def test_equal_texts_are_imported_when_their_times_or_ids_differ(ledger, import_data):
    rows = [{"createdAt": "2026-01-01"}, {"createdAt": "2026-01-02"}, {"id": "a"}, {"id": "b"}, {"id": "b"}]
    text = lines(*({"content": "same"} | row for row in rows))
    assert members([import_data(text), import_data(text)], "added", "duplicates") == [(4, 1), (0, 5)]
    assert import_data(text + lines({"content": "same", "id": "c"}))["added"] == 1


def test_duplicates_are_found_across_batches(ledger, import_data):
    text = lines(*({"content": f"note {number % 1200}"} for number in range(2500)))
    replies = [import_data(text, dry_run=True), import_data(text), import_data(text)]
    assert members(replies, "added", "duplicates") == [(1200, 1300), (1200, 1300), (0, 2500)]


def test_an_id_never_names_two_memories(ledger, import_data):
    import_data(lines({"id": "1", "content": "first"}))
    text = lines({"id": "1", "content": "second"}, {"id": "2", "content": "x"}, {"id": "2", "content": "y"})
    text += lines({"id": "#0@memseal", "content": "z"})
    assert "new id" in import_data(text)["warnings"][0]
    assert import_data(text)["added"] == 0
    assert len({record["id"] for record in records(ledger)}) == 5
    assert [ledger.get_memory(id)["content"] for id in "12"] == ["first", "x"]


def test_a_bad_last_line_undoes_the_whole_import(ledger, import_data):
    ledger.remember("before")
    with pytest.raises(InputError, match="Line 1501"):
        import_data(lines(*({"content": f"note {number}"} for number in range(1500))) + "{oops")
    ledger.remember("after")
    assert contents(ledger) == ["before", "after"]
    assert ledger.audit()["valid"]


def test_a_forgotten_text_is_not_imported_again(ledger, import_data):
    ledger.import_file(OLD / "memory.db")
    ledger.forget(CHAIN[0]["id"])
    for reply in (ledger.import_file(OLD / "bundle-0.1.json"), import_data(f"- {CHAIN[0]['content']}")):
        assert (reply["added"], reply["forgotten"]) == (0, 1)
        assert "Forgotten memories skipped" in reply["warnings"][0]
    assert CHAIN[0]["content"] not in contents(ledger)


def test_labels_from_the_caller(ledger, import_data):
    text = lines({"content": "a", "tags": ["x"], "type": "note", "project": "old"})
    import_data(text, tags=["y", "x"], type="Preference", project="one")
    assert import_data(text, type="fact", project="one")["added"] == 0
    import_data(text, type="fact", project="two")
    assert members(records(ledger), "tags", "type", "project") == [
        (["x", "y"], "preference", "one"),
        (["x"], "fact", "two"),
    ]


def test_an_unsigned_file_cannot_name_a_signer_but_stays_unverified(ledger, import_data):
    claim = {"kind": "selection", "signer": "ana", "log": "memseal/" + "0" * 32}
    import_data(lines({"content": "a", "source": claim}, {"content": "b", "source": {"kind": "salvage"}}))
    sources = [record["source"] for record in records(ledger)]
    assert [sorted(source) for source in sources] == [["at", "file", "kind"], ["at", "kind"]]
    assert [source["kind"] for source in sources] == ["json", "salvage"]
    with pytest.raises(InputError, match="not a signed bundle"):
        import_data("- c", trust=[ledger.key()])


def test_a_path_that_is_not_there(ledger, tmp_path):
    with pytest.raises(InputError, match="is not there"):
        ledger.import_file(tmp_path / "absent")
    with pytest.raises(InputError):
        ledger.import_file("")


def test_a_new_store_adopts_the_old_one_in_its_data_directory(ledger, tmp_path):
    old_store(tmp_path / "laptop/data")
    ledger.remember("new")
    assert members(records(ledger)[:9], *PRESERVED) == members(CHAIN, *PRESERVED)
    assert contents(ledger)[9:] == ["new"]


def test_adoption_is_only_for_the_configured_user_at_a_new_path(machine, tmp_path):
    old_store(tmp_path / "laptop/data")
    guest = machine(user="guest")
    guest.remember("new")
    assert contents(guest) == ["new"]

    first = machine()
    first.remember("new")
    first.close()
    shutil.rmtree(tmp_path / "laptop/data/default")
    second = machine()
    second.remember("after the loss")
    assert contents(second) == ["after the loss"]


@pytest.mark.parametrize(("setting", "count"), [(None, 10), ("MEMSEAL_USER", 1), ("MEMSEAL_DATA_DIR", 1)])
def test_the_old_store_at_home_is_adopted_only_with_no_settings(private_home, monkeypatch, setting, count):
    old_store(private_home / ".verifiable-memory-mcp")
    if setting:
        monkeypatch.setenv(setting, "other")
    with Ledger() as ledger:
        ledger.remember("new")
        assert len(records(ledger)) == count


def test_importing_the_old_store_first_reports_it_as_added(ledger, tmp_path):
    assert ledger.import_file(old_store(tmp_path / "laptop/data"), tags=["old"])["added"] == 9
    assert all("old" in record["tags"] for record in records(ledger))


def test_a_damaged_old_store_does_not_fail_the_first_write(ledger, tmp_path, caplog):
    path = old_store(tmp_path / "laptop/data")
    path.write_bytes(path.read_bytes()[:3000])
    ledger.remember("new")
    assert contents(ledger) == ["new"]
    assert "Nothing was imported" in caplog.text


def test_an_agents_first_recall_finds_the_old_store_even_after_an_interrupted_start(machine, monkeypatch):
    agent = machine(agent=True)
    old_store(agent.data_dir)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ledger.transfer.importing.adopt_old_store", interrupt)
        agent.recall("billing")
    assert machine(agent=True).recall("billing")["totalEntries"] == 9


def test_sqlites_error_for_a_damaged_old_store_is_escaped(import_data):
    damaged = (OLD / "memory.db").read_bytes().replace(b"id TEXT PRIMARY", b"id \x1bEXT PRIMARY")
    with pytest.raises(InputError, match="SQLite cannot read it") as raised:
        import_data(damaged)
    assert str(raised.value).isprintable()


def test_an_export_extends_any_mix_of_texts_and_files(ledger, tmp_path):
    ledger.remember("one")
    earlier = exported(ledger)[0]
    path, text = saved(tmp_path / "earlier.json", earlier), json.loads(earlier)["logs"][0]["checkpoint"]
    ledger.remember("two")
    for extends in (path, [path], (text, path), text):
        data, _ = exported(ledger, extends=extends, new_only=True)
        assert members(json.loads(data)["entries"], "content") == [("two",)]
    with pytest.raises(InputError):
        exported(ledger, extends=[1])
