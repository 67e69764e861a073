"""The store under Windows' rules: locks are mandatory, and an open file is neither replaced nor deleted."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ledger.memory.receipt_queue import ReceiptQueue
from tests.mcp_server.client import StdioServer, reply_of
from tests.release.test_v1 import EXPECTED, V1
from tests.sync.teams.spaces import decrypt
from tests.windows.account import Account, find_exe


def texts(reply):
    assert "warning" not in reply, reply["warning"]
    return [entry["content"] for entry in reply["entries"]]


def test_a_later_session_recalls_and_proves_what_an_earlier_one_stored(me):
    text = "Staging deploys on Tuesdays.\r\nAsk Zoë 🚀 \x1a first."
    with me.serve() as server:
        old = server.call("remember", content="Staging deploys on Mondays")["id"]
        new = server.call("remember", content=text, supersedes=old)["id"]
    with me.serve() as server:
        assert texts(server.call("recall", query="staging")) == [text]
        assert server.call("verify", id=new)["valid"]
        server.call("execute", sql="CREATE TABLE t AS SELECT id FROM memories")
        assert {row["id"] for row in server.call("query", sql="SELECT id FROM t")["rows"]} == {old, new}
        bundle = server.call("export", toFile=True)["path"]
    assert me.database.exists() and not me.old_folder.exists()
    me.run(find_exe("memseal-verify"), bundle, "--key", me.run(find_exe("memseal"), "key").strip())


def test_two_servers_write_read_and_forget_in_one_new_store_at_once(me):
    def work(server):
        indexes = []
        for number in range(60):
            word = f"w{server.process.pid}x{number}"
            memory = server.call("remember", content=f"note {word}")
            indexes.append(memory["index"])
            assert texts(server.call("recall", query=word))[0] == f"note {word}"
            if number % 6 == 0:
                server.call("forget", id=memory["id"])
        return indexes

    with me.serve("--allow-forget") as one, me.serve("--allow-forget") as two, ThreadPoolExecutor() as pool:
        first, second = pool.map(work, (one, two))
        assert one.call("timeline", limit=200)["count"] == 100
    assert len({*first, *second}) == 120 and min(first) < max(second) and min(second) < max(first)
    audit = me.memseal("audit")
    assert (audit["valid"], audit["erased"]) == (True, 20)


def test_a_receipt_is_queued_while_its_file_is_being_taken(tmp_path):
    queue = ReceiptQueue()

    def take_files():
        while not putting.done():
            for file in tmp_path.glob("receipts/*.open"):
                with suppress(OSError):
                    file.rename(file.with_name(f"{os.urandom(8).hex()}.json"))

    with ThreadPoolExecutor() as pool:
        putting = pool.submit(lambda: [queue.put(tmp_path, [{"n": n}]) for n in range(300)])
        take_files()
    putting.result()
    lines = {line for file in tmp_path.glob("receipts/*") for line in file.read_bytes().splitlines() if line}
    assert len(lines) == 300


def test_a_killed_server_keeps_what_it_acknowledged_and_frees_its_locks(me):
    server = StdioServer(me.home, env=me.variables).initialize()  # not the launcher, so the kill is exact
    sent = [server.send("remember", content=f"note {number}") for number in range(200)]
    acknowledged = [reply_of(server.answer(each))["id"] for each in sent[:20]]
    server.kill()
    me.memseal("remember", "afterwards")
    assert set(acknowledged) < {entry["id"] for entry in me.memseal("timeline", "--limit", "300")["entries"]}
    assert me.memseal("audit")["valid"]


def test_forget_beside_an_open_server_leaves_the_words_in_no_file(me):
    def find_holders():
        return {
            path.name for path in me.folder.rglob("*") if path.is_file() and b"quokka" in path.read_bytes()
        }

    memory = me.memseal("remember", "The password hint is quokka")["id"]
    assert {"ledger.db", "index.db"} <= find_holders()
    with me.serve() as server:
        assert server.call("recall", query="quokka")["count"] == 1
        me.memseal("forget", memory, "--yes")
        assert texts(server.call("recall", query="quokka")) == []
        for path in me.folder.rglob("*.db*"):
            assert path.name.endswith("-shm") or b"quokka" not in path.read_bytes(), path
    assert not find_holders()


def test_repair_and_key_rotation_replace_the_index_under_an_open_server(me):
    with me.serve() as server:
        server.call("remember", content="plum 0")
        for count, command in enumerate((["repair"], ["recover", "--yes"]), 1):
            assert len(texts(server.call("recall", query="plum"))) == count
            me.memseal(*command)
            server.call("remember", content=f"plum {count}")
        assert len(texts(server.call("recall", query="plum"))) == 3
    assert me.memseal("audit")["valid"]


def test_an_unreadable_index_is_rebuilt_once_the_server_has_let_go_of_it(me):
    me.memseal("remember", "plum")
    (index,) = me.folder.rglob("index.db")
    with me.serve("--read-only") as server:
        assert texts(server.call("recall", query="plum")) == ["plum"]
        with index.open("r+b") as file:
            file.write(b"not a database" * 300)
        assert "Close that program" in me.memseal("recall", "plum", status=2)["error"]
    assert me.recall("plum") == ["plum"]
    assert me.memseal("audit")["valid"]


def test_salvage_beside_an_open_server_names_the_cause_and_changes_nothing(me):
    with me.serve() as server:
        server.call("remember", content="plum")
        failure = me.memseal("recover", "--salvage", "--yes", status=2)
        assert failure["code"] == "locked" and "Close that program" in failure["error"]
        assert not list(me.folder.rglob("evidence"))
        assert "warning" not in server.call("remember", content="pear")
    assert me.memseal("recover", "--salvage", "--yes")["status"] == "recovered"
    assert me.recall("plum") == ["plum"]


def test_a_store_at_release_1s_default_path_is_found_upgraded_and_can_be_moved(me):
    for name in ("data", "keys"):
        shutil.copytree(V1 / name, me.old_folder / name)
    with me.serve() as server:
        assert texts(server.call("recall", query="staging"))[0] == "Staging deploys on Tuesdays"
        assert server.call("query", sql="SELECT task FROM todo")["rows"] == [{"task": "rotate the keys"}]
        server.call("remember", content="upgraded")
    assert list(me.old_folder.rglob("index.db")) and not me.folder.exists()

    me.folder.parent.mkdir(parents=True)
    me.old_folder.rename(me.folder)
    assert "warning" not in me.memseal("remember", "moved")
    assert me.recall("upgraded") == ["upgraded"]
    assert me.memseal("audit", "--extends", V1 / "bundles" / "complete.json")["valid"]
    assert me.run(find_exe("memseal"), "key").strip() == EXPECTED["key"]


def test_two_machines_sync_memories_and_erasures_through_a_folder(me, tmp_path):
    other, shared = Account(tmp_path / "other"), tmp_path / "OneDrive - Café"
    shared.mkdir()
    memory = me.memseal("remember", "quokka")["id"]
    other.memseal("remember", "wombat")
    me.memseal("sync", shared, "--encrypt")
    asked = other.memseal("join", me.memseal("invite")["code"], "--own", "--yes")
    me.memseal("sync", "--admit", asked["fingerprint"])
    for each in (other, me):
        each.memseal("sync")
    assert (me.recall("wombat"), other.recall("quokka")) == (["wombat"], ["quokka"])

    me.memseal("forget", memory, "--yes")
    for each in (me, other):
        each.memseal("sync")
    assert other.recall("quokka") == []
    secrets = me.memseal("sync", "--show-key")["identities"]
    contents = b"".join(decrypt(path.read_bytes(), secrets) for path in shared.rglob("*.json.age"))
    assert b"wombat" in contents and b"quokka" not in contents
