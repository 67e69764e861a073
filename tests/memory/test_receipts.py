"""Every reply that shows a memory leaves a receipt of its exact text."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from ledger import Ledger
from ledger.memory.author import Author
from ledger.memory.receipts import ReceiptDraft
from tests.cli.conftest import memseal  # noqa: F401
from tests.insides import as_caller, spaces_of, store_of
from tests.mcp_server.client import StdioServer, serve


def text_of(server, tool, **arguments):
    return server.request("tools/call", name=tool, arguments=arguments)["result"]["content"][0]["text"]


def open_ledger(root):
    return Ledger(root / "data", root / "keys", project="")


def queued_files(ledger):
    return list(ledger.key_dir.glob("stores/*/receipts/*"))


def list_hashes(ledger):
    return sorted(each["replySha256"] for each in ledger.receipts()["receipts"])


def issue(ledger, text):
    receipt = ReceiptDraft("recall", Author("agent", "s"))
    as_caller(ledger, receipt=receipt).recall("fact")
    spaces_of(ledger).issue(receipt, text)


def test_every_tool_that_shows_a_memory_leaves_a_receipt(tmp_path):
    with open_ledger(tmp_path) as ledger:
        rule = ledger.create_antipattern(content="Never deploy the invoicing service on a Friday")["id"]
        first, _ = (ledger.log_correction("Used npm", f"Use pnpm {n}")["id"] for n in range(2))
        for _ in range(5):
            ledger.reinforce(rule)
    calls = [
        ("recall", {"query": "invoicing"}, rule),
        ("timeline", {}, rule),
        ("get_memory", {"id": rule}, rule),
        ("briefing", {}, rule),
        ("list_memories", {}, rule),
        ("get_promotions", {}, rule),
        ("check_antipatterns", {"task": "deploy the invoicing service on Friday"}, rule),
        ("get_corrections", {}, first),
        ("get_correction_stats", {}, None),
        ("export", {"ids": [rule]}, rule),
        (
            "query",
            {"sql": "SELECT upper(substr(content, 7, 30)) AS part FROM memories WHERE type = 'antipattern'"},
            rule,
        ),
        ("remember", {"content": "Never deploy the invoicing service on Fridays", "project": ""}, rule),
    ]
    with serve(tmp_path, "--profile", "agent") as server:
        texts = [text_of(server, tool, **arguments) for tool, arguments, _ in calls]
        texts.append(
            server.request("resources/read", uri="memseal://briefing")["result"]["contents"][0]["text"]
        )
        for tool, arguments in (("recall", {"query": "zebra"}), ("verify", {"id": rule}), ("chain", {})):
            assert "nonce" not in server.call(tool, **arguments)
    with open_ledger(tmp_path) as ledger:
        receipts = {each["replySha256"]: each for each in ledger.receipts()["receipts"]}
        assert len(receipts) == len(texts) and len({each["session"] for each in receipts.values()}) == 1
        for text, (tool, _, shown) in zip(texts, [*calls, ("resource:briefing", {}, rule)], strict=True):
            receipt = receipts[sha256(text.encode()).hexdigest()]
            assert (receipt["tool"], receipt["client"]) == (tool, "test client") and shown in (
                None,
                *receipt["shown"],
            )
        assert ledger.get_memory(rule)["accessCount"] == 4  # as in release 1: recall, briefings, antipatterns
        rows = ledger.query(
            "SELECT tool, rank FROM receipts WHERE memory_id = ? AND tool = 'recall'", [rule]
        )["rows"]
        assert rows == [{"tool": "recall", "rank": 1}] and ledger.audit()["valid"]


def test_a_receipt_is_small_and_confirms_no_guess(tmp_path):
    with open_ledger(tmp_path) as ledger:
        ids = [ledger.remember(f"The warehouse {name} ships parcels")["id"] for name in "abcde"]
    with serve(tmp_path, "--strict-receipts", env={"CLAUDE_CODE_SESSION_ID": "a" * 36}) as server:
        replies = [server.call("recall", query="warehouse parcels") for _ in range(2)]
        assert not list(tmp_path.glob("keys/stores/*/receipts/*"))  # they went straight to the log
    assert replies[0]["nonce"] != replies[1]["nonce"] and len(replies[0]["nonce"]) == 22
    with open_ledger(tmp_path) as ledger:
        records = [row["record"] for row in ledger.query("SELECT record FROM events")["rows"]]
        assert len(records) == 2 and all(len(record) <= 2000 for record in records)
        assert not any(
            word in "".join(records) for word in ("warehouse", replies[0]["nonce"], replies[1]["nonce"])
        )
        ledger.forget(ids[0])
        newest = ledger.receipts(id=ids[0], limit=1)
        assert newest["receipts"][0]["shown"] == [entry["id"] for entry in replies[1]["entries"]]
        assert newest["receipts"][0]["erased"] == [ids[0]]
        assert ledger.receipts(cursor=newest["nextCursor"])["count"] == 1


def test_a_read_only_server_writes_none(tmp_path):
    with open_ledger(tmp_path) as ledger:
        ledger.remember("A fact")
        with serve(tmp_path, "--read-only") as server:
            assert server.call("recall", query="fact")["count"] == 1
        assert ledger.status()["records"] == 1


def test_a_queued_receipt_is_appended_once_though_its_file_survives_a_crash(ledger):
    id, receipt = (
        ledger.remember("A fact")["id"],
        ReceiptDraft("recall", Author("agent", "s", "evil\nclient")),
    )
    as_caller(ledger, receipt=receipt).get_memory(id)
    spaces_of(ledger).issue(receipt, "the reply")
    (file,) = queued_files(ledger)
    content = file.read_bytes()
    for queued in (content, content + content, b"[torn" + content, b"[torn", b'[1, {"op": "forget"}]\n7'):
        file.write_bytes(queued)
        assert [(r["client"], r["shown"]) for r in ledger.receipts()["receipts"]] == [("evil_client", [id])]
        assert not queued_files(ledger)
    assert ledger.status()["records"] == 2


def test_a_killed_server_leaves_a_receipt_for_each_reply(tmp_path):
    with open_ledger(tmp_path) as ledger:
        ledger.remember("A fact")
        server = StdioServer(tmp_path, [], {})
        server.initialize()
        texts = [text_of(server, "recall", query="fact") for _ in range(5)]
        server.kill()
        assert list_hashes(ledger) == sorted(sha256(text.encode()).hexdigest() for text in texts)


def test_a_receipt_whose_file_is_taken_as_it_is_written_is_not_lost(machine, ledger, monkeypatch):
    ledger.remember("A fact")
    other, write = machine(), os.write
    issue(ledger, "first")

    def take_then_write(descriptor, data):
        monkeypatch.setattr(os, "write", write)
        other.flush()
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", take_then_write)
    issue(ledger, "second")
    assert list_hashes(other) == sorted(sha256(text).hexdigest() for text in (b"first", b"second"))


def test_receipts_of_several_writers_and_takers_are_each_appended_once(machine, ledger):
    ledger.remember("A fact")

    def serve(each, name):
        for number in range(30):
            issue(each, f"{name} {number}")
            if number % 4 == 0:
                each.flush()

    with ThreadPoolExecutor() as threads:
        list(threads.map(serve, [machine() for _ in "abc"], "abc"))
    hashes = list_hashes(ledger)
    assert len(hashes) == len(set(hashes)) == 90 and not queued_files(ledger)


def test_a_receipt_that_release_2_queued_is_appended(ledger):
    ledger.remember("A fact")
    issue(ledger, "the reply")
    (file,) = queued_files(ledger)
    file.with_name("4f541155166d183d.json").write_text(json.dumps(json.loads(file.read_bytes())))
    file.unlink()
    assert list_hashes(ledger) == [sha256(b"the reply").hexdigest()] and not queued_files(ledger)


def test_a_reply_says_so_if_its_receipt_cannot_be_queued(tmp_path):
    with open_ledger(tmp_path) as ledger:
        ledger.remember("A fact")
        obstacle = store_of(ledger).log.keys.folder / "receipts"
        obstacle.touch()
        with serve(tmp_path) as server:
            text = text_of(server, "recall", query="fact")
            assert json.loads(text)["count"] == 1 and "warning" in json.loads(text)
            obstacle.unlink()
        assert list_hashes(ledger) == [sha256(text.encode()).hexdigest()]


def test_a_table_called_receipts_from_release_1_stays_usable(ledger):
    ledger.execute("CREATE TABLE receipts (amount); INSERT INTO receipts VALUES (7)")
    assert ledger.query("SELECT * FROM receipts")["rows"] == [{"amount": 7}]


def test_the_command(memseal, tmp_path):  # noqa: F811
    store = ("--data-dir", tmp_path / "data", "--key-dir", tmp_path / "keys")
    id = memseal("remember", "A fact", *store).out.split()[1]
    assert "No receipt" in memseal("receipts", *store).out
    with serve(tmp_path) as server:
        server.call("recall", query="fact")
        written = server.call("remember", content="Poison", session="mine", via="person")
    assert sorted(written["ignored"]) == ["session", "via"]
    (receipt,) = memseal("receipts", "--id", id, "--json", *store).json["receipts"]
    assert id in memseal("receipts", "--session", receipt["session"], *store).out
    assert memseal("receipts", "--until", "2001", "--json", *store).json["receipts"] == []
    assert memseal("archive", "--session", receipt["session"], "--yes", "--json", *store).json["ids"] == [
        written["id"]
    ]


@pytest.fixture(scope="module")
def depots(tmp_path_factory):
    """Shared, since its SQL worker takes a while to start."""
    with open_ledger(tmp_path_factory.mktemp("depots")) as ledger:
        for text in ("The depot is north", 'The depot is "south"\nof town', "Then rest"):
            ledger.remember(text)
        yield ledger


@pytest.mark.parametrize(
    ("columns", "where", "expected"),
    [
        ("group_concat(content, '; ')", "1", [0, 1, 2]),
        ("json_group_array(content)", "1", [0, 1, 2]),
        ("type || ': ' || content", "content LIKE '%north%'", [0]),
        ("substr(content, 1, 18)", "content NOT LIKE '%rest%'", [0, 1]),
        ("hex(content)", "log_index = 2", [2]),
        ("count(*)", "content LIKE '%depot%'", []),
        ("type", "1", []),
    ],
)
def test_a_querys_receipt_names_the_memories_that_its_rows_show(depots, columns, where, expected):
    receipt = ReceiptDraft("query", Author("agent", "s"))
    as_caller(depots, receipt=receipt).query(f"SELECT {columns} FROM memories WHERE {where}")
    assert sorted(ref.position for ref in receipt.shown) == expected
