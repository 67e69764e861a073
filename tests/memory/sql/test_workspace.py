import json
import pickle
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing

import pytest

from ledger import InputError, IntegrityError, Ledger, StorageError
from ledger.memory.gate import PERSON
from ledger.memory.sql import workspace
from ledger.memory.sql.limits import Limits, read_limits
from ledger.memory.sql.replies import VIEWS
from ledger.system.locks import on_wait
from tests.memory.refusals import refused

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
ONE_SLOW_CALL = "SELECT instr(printf('%.*c', 20000000, 'a'), printf('%.*c', 10000000, 'a') || 'b')"


def rows(ledger, sql, params=None):
    return [tuple(row.values()) for row in ledger.query(sql, params)["rows"]]


def files(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and "-shm" not in p.name}


def tamper(ledger, sql):
    with closing(sqlite3.connect(ledger.data_dir / "default" / "ledger.db")) as db, db:
        db.execute(sql)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("sql")


@pytest.fixture(scope="module")
def filled(home):
    """Shared, since its worker takes a while to start."""
    with Ledger(home / "data", home / "keys", project="", reply_chars=40_000) as ledger:
        old = ledger.remember("We deploy on Mondays", ["ops", "é"], category="Decision")["id"]
        ledger.remember("We deploy on Tuesdays", supersedes=old, project="shop")
        ledger.deprecate(ledger.remember("Use tabs", type="preference")["id"])
        ledger.log_correction("Ran rm", "Ask first", lesson="Be careful", category="05")
        ledger.execute(
            "CREATE TABLE notes (id TEXT PRIMARY KEY, note); INSERT INTO notes VALUES (?, 'old')", [old]
        )
        yield ledger


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(workspace, "read_limits", lambda: Limits(10**9, 4, seconds=0.3))


def test_the_views_agree_with_the_tools(filled):
    reply = filled.query("SELECT * FROM memories")
    assert set(reply) == {"rows", "rowCount", "executionTime"} and reply["rowCount"] == 4
    same = ("id", "content", "type", "category", "project", "fitness", "log")
    for row in reply["rows"]:
        memory = filled.get_memory(row["id"])
        assert row == {
            **{name: memory.get(name) for name in same},
            "created_at": memory["createdAt"],
            "tags": json.dumps(memory["tags"], ensure_ascii=False),
            "access_count": 0,
            "reinforcement_count": 0,
            "archived": memory["archived"],
            "superseded_by": memory.get("supersededBy"),
            "source": None,
            "signer": filled.trust_list()["signers"][0]["name"],
            "log_index": memory["index"],
        }
    old, new, tabs, _ = (row["id"] for row in reply["rows"])
    assert rows(filled, "SELECT from_id, relation, to_id FROM relations") == [(new, "supersedes", old)]
    corrections = rows(filled, "SELECT mistake, correction, lesson FROM corrections")
    assert corrections == [("Ran rm", "Ask first", "Be careful")]
    events = rows(filled, "SELECT op, target_id, record ->> 'op' FROM events")
    assert events == [("relate", old, "relate"), ("deprecate", tabs, "deprecate")]
    for name, columns in VIEWS.items():
        found = filled.query(f"SELECT * FROM {name}")["rows"]
        assert name == "receipts" or tuple(found[0]) == columns  # test_receipts.py fills that one


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT content FROM {m} WHERE type = 'preference'",
        "SELECT content FROM {m} WHERE category = 'Decision'",
        "SELECT content FROM {m} WHERE category = 'decision'",
        "SELECT content FROM {m} WHERE project = 'SHOP' COLLATE NOCASE",
        "SELECT content FROM {m} WHERE category = CAST(5 AS INTEGER)",
        "SELECT content FROM {m} WHERE log_index = '1' OR fitness = 0.5 OR type = 'fact' ORDER BY 1",
        "SELECT created_at FROM {m} WHERE type IN ('preference', 'fact', 'correction') ORDER BY created_at DESC",
        "SELECT created_at FROM {m} ORDER BY created_at DESC LIMIT 3 OFFSET 1",
        "SELECT created_at FROM {m} WHERE fitness = 1 ORDER BY created_at DESC",
        "SELECT content, note FROM notes LEFT JOIN {m} USING (id)",
        "SELECT content, note FROM notes RIGHT JOIN {m} USING (id) ORDER BY 1",
        "SELECT a.id, b.id FROM {m} a JOIN {m} b ON a.superseded_by = b.id",
        "SELECT a.id, b.id FROM {m} a JOIN {m} b ON a.fitness = b.fitness AND a.id < b.id ORDER BY 1, 2",
        "SELECT a.id, b.id FROM {m} a JOIN {m} b USING (project)",
        "SELECT value, count(*) FROM {m}, json_each(tags) GROUP BY 1",
    ],
)
def test_a_view_answers_as_a_plain_table_would(filled, sql):
    filled.execute("CREATE TABLE IF NOT EXISTS plain AS SELECT * FROM memories")
    assert rows(filled, sql.format(m="memories")) == rows(filled, sql.format(m="plain"))


@pytest.mark.parametrize("method", ["query", "execute"])
@pytest.mark.parametrize(
    "sql",
    [
        "WITH x AS (SELECT 1) DELETE FROM memories",
        "UPDATE memories SET content = 'x'",
        "INSERT INTO events (op) VALUES ('x')",
        "DROP TABLE memories",
        "DELETE FROM entries",
        "ATTACH '{home}/data/default/ledger.db' AS l",
        "ATTACH '{home}/new.db' AS l",
        "VACUUM INTO '{home}/copy.db'",
        "/* x */ pRaGmA writable_schema = 1",
        "PRAGMA journal_mode = WAL",
        "SELECT * FROM pragma_database_list",
        "SELECT * FROM dbstat",
        "SELECT load_extension('x')",
        "UPDATE sqlite_schema SET sql = ''",
        "CREATE TABLE IF NOT EXISTS Memories (id)",
        "ALTER TABLE notes RENAME TO events",
        "DELETE FROM notes; COMMIT; SELECT nonsense",
        "BEGIN; DELETE FROM notes",
        "DELETE FROM notes; INSERT INTO notes VALUES (1, 1), (1, 2)",
        "SELECT zeroblob(900000000)",
        "SELECT '\ud800'",
        "SELECT 1\0; DROP TABLE notes",
        " -- nothing",
    ],
)
def test_refused_statements_change_no_file(filled, home, method, sql):
    before = files(home)
    with pytest.raises(InputError):
        getattr(filled, method)(sql.format(home=home))
    assert files(home) == before


def test_query_does_not_write_and_takes_one_statement(filled):
    for sql in (
        "WITH x AS (SELECT 1) DELETE FROM notes",
        "CREATE TEMP TABLE t (a)",
        "SELECT 1; DELETE FROM notes",
    ):
        with refused("not_allowed"):
            filled.query(sql)
    with refused():
        filled.query("SELECT 1; SELECT 2")
    assert rows(filled, "SELECT 'ATTACH; PRAGMA' AS \"delete\"; -- fine") == [("ATTACH; PRAGMA",)]


def test_execute_takes_scripts_views_triggers_and_full_text(filled):
    reply = filled.execute(
        """BEGIN;
        CREATE VIEW strong AS SELECT content FROM memories WHERE type = 'preference';
        CREATE TABLE gone (a); CREATE INDEX by_a ON gone (a); ALTER TABLE gone ADD b;
        CREATE TRIGGER twice AFTER INSERT ON gone BEGIN UPDATE gone SET b = a * 2; END;
        INSERT INTO gone (a) VALUES (?); COMMIT;""",
        [21],
    )
    assert reply["success"] and "2 rows" in reply["message"]
    assert rows(filled, "SELECT * FROM strong, gone") == [("Use tabs", 21, 42)]
    filled.execute(
        "DROP TABLE gone; CREATE VIRTUAL TABLE docs USING fts5(a); INSERT INTO docs VALUES ('red fox')"
    )
    assert rows(filled, "SELECT * FROM docs('fox')") == [("red fox",)]
    tables = {table["name"]: table for table in filled.list_tables()["tables"]}
    assert tables["strong"] == {"name": "strong", "kind": "view", "columns": ["content"]}
    assert (tables["memories"]["kind"], tables["docs"]["kind"]) == ("ledger", "table")
    assert "docs_data" not in tables


def test_params(filled):
    found = rows(filled, "SELECT ?, ?, ?, ?", (True, None, ["a"], b"\0"))
    assert found == [(1, None, '["a"]', {"base64": "AA=="})]
    assert rows(filled, "SELECT :a, @b, $c", {"a": 1, "@b": 2, "c": 3}) == [(1, 2, 3)]
    assert rows(filled, "SELECT $2, $1, $2", ["one", "two"]) == [("two", "one", "two")]
    for sql, params in [
        ("SELECT ?", []),
        ("SELECT 1", [1]),
        ("SELECT ?", {"a": 1}),
        ("SELECT :a", {"b": 1}),
        ("SELECT ?", [2**63]),
        ("SELECT ?", "a"),
        ("SELECT ?", [object()]),
        ("SELECT ?", [{"base64": "!"}]),
    ]:
        with refused():
            filled.query(sql, params)


def test_every_value_and_column_reaches_the_reply(filled):
    reply = filled.query("SELECT x'00ff' AS a, 9e999 AS a, -9e999 AS a_2, 9e999 - 9e999 AS a")
    assert reply["rows"] == [{"a": {"base64": "AP8="}, "a_3": "Infinity", "a_2": "-Infinity", "a_4": None}]
    with pytest.raises(InputError, match="AS BLOB"):
        filled.query("SELECT CAST(x'ff' AS TEXT)")
    with pytest.raises(InputError, match="created_at"):
        filled.query('SELECT "createdAt" FROM memories')


def test_pages_stay_within_the_budget_and_lose_no_row(filled):
    sql = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300)"
        " SELECT i, replace(printf('%.*c', iif(i = 150, 90000, 200), 'a'), 'a', '😀') AS text FROM n"
    )
    seen, cursor = [], None
    while True:
        reply = filled.query(sql, cursor=cursor)
        assert len(json.dumps(reply, ensure_ascii=False).encode("utf-16-le")) // 2 <= 40_000
        seen += reply["rows"]
        if not (cursor := reply.get("nextCursor")):
            break
        assert reply["truncated"]
        with refused():
            filled.query("SELECT 1", cursor=cursor)
    assert [row["i"] for row in seen] == list(range(1, 301))
    assert "of 90000 characters" in seen[149]["text"] and seen[150]["text"] == "😀" * 200


@pytest.mark.parametrize("slow", [ENDLESS, ONE_SLOW_CALL])
def test_a_slow_statement_is_stopped_and_undone(filled, short_timeout, slow):
    with refused("limit_exceeded"):
        filled.execute(f"DELETE FROM notes; {slow}")
    assert rows(filled, "SELECT note FROM notes") == [("old",)]


def test_other_calls_are_answered_while_one_runs(filled):
    running, cancelled = threading.Event(), threading.Event()

    def watch(_):
        running.set()
        if cancelled.is_set():
            raise CancelledError

    def run_until_cancelled():
        on_wait.set(watch)
        filled.query(f"{ENDLESS}, memories")

    with ThreadPoolExecutor() as threads:
        slow = threads.submit(run_until_cancelled)
        running.wait()
        assert filled.recall("tabs")["count"] == 1 and rows(filled, "SELECT 7") == [(7,)] and not slow.done()
        cancelled.set()
        assert isinstance(slow.exception(), CancelledError)


def test_memory_is_bounded_without_starving_the_ledger(filled, monkeypatch):
    sorting = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 40) SELECT length(b) FROM"
    sorting += " (SELECT randomblob(1000000) AS b FROM n ORDER BY b LIMIT 99)"
    monkeypatch.setenv("DUCKPOND_MEMORY_LIMIT", "16MB")
    with refused("limit_exceeded"):
        filled.query(sorting)
    assert rows(filled, "SELECT count(*) FROM memories") == [(4,)] and filled.audit()["valid"]
    monkeypatch.setenv("MEMSEAL_SQL_MEMORY", "1 GiB")
    assert filled.query(sorting)["rowCount"] == 40


def test_limits_come_from_the_variables(monkeypatch):
    assert read_limits() == Limits(4 * 10**9, 4, 5)
    monkeypatch.setenv("DUCKPOND_THREADS", "2")
    monkeypatch.setenv("MEMSEAL_SQL_MEMORY", "1.5gib")
    assert read_limits() == Limits(3 << 29, 2)
    for setting, value in [("THREADS", "0"), ("MEMORY", "lots"), ("MEMORY", "1MB")]:
        name = f"MEMSEAL_SQL_{setting}"
        monkeypatch.setenv(name, value)
        with pytest.raises(InputError, match=name):
            read_limits()


def test_query_creates_no_file_and_users_are_isolated(machine, tmp_path):
    ana, bo = machine(user="ana"), machine(user="bo")
    assert rows(bo, "SELECT * FROM memories") == [] and not list(tmp_path.iterdir())
    ana.remember("a secret of Ana's")
    ana.execute("CREATE TABLE ids AS SELECT id FROM memories ORDER BY content")
    assert rows(ana, "SELECT content FROM ids JOIN memories USING (id)") == [("a secret of Ana's",)]
    assert b"secret" not in (ana.data_dir / "ana" / "workspace.db").read_bytes()
    assert rows(bo, "SELECT id FROM memories UNION ALL SELECT name FROM sqlite_schema") == []
    with refused("read_only"):
        machine(user="ana", read_only=True).execute("DROP TABLE ids")


def test_only_verified_records_are_shown(ledger):
    altered, erased, _ = (ledger.remember(text)["id"] for text in ("pay Ana", "erase me", "keep me"))
    ledger.forget(erased)
    tamper(ledger, "UPDATE entries SET record = replace(record, 'Ana', 'Eve')")
    tamper(ledger, "UPDATE entries SET record = json_set(record, '$.project', 'planted') WHERE pos = 0")
    reply = ledger.query("SELECT * FROM memories")
    assert [row["content"] for row in reply["rows"]] == ["keep me"]
    assert [item["id"] for item in reply["withheld"]] == [altered] and "planted" not in json.dumps(reply)
    assert rows(ledger, "SELECT * FROM memories WHERE project = 'planted'") == []
    assert rows(ledger, "SELECT op, target_id FROM events") == [("forget", erased)]
    tamper(ledger, "DROP TABLE leaves")
    with pytest.raises(IntegrityError):
        ledger.query("SELECT * FROM memories")


def test_a_planted_table_cannot_pass_for_a_view(ledger):
    ledger.remember("real")
    path = ledger.data_dir / "default" / "workspace.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE memories AS SELECT 'planted' AS content")
    with pytest.raises(InputError, match="DROP TABLE memories"):
        ledger.query("SELECT content FROM memories")
    ledger.execute("DROP TABLE memories")
    assert rows(ledger, "SELECT content FROM memories") == [("real",)]
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match=r"workspace\.db is damaged"):
        ledger.query("SELECT 1")


def test_views_span_trusted_logs_and_name_their_signers(machine, tmp_path):
    ana, me = machine("ana"), machine("me")
    ana.remember("from Ana")
    with open(tmp_path / "ana.json", "wb") as out:
        ana.export(out)
    me.trust_add(ana.key(), name="Ana")
    me.import_file(tmp_path / "ana.json")
    me.remember("from me")
    found = rows(me, "SELECT signer, content FROM memories ORDER BY 1")
    assert found == [("Ana", "from Ana"), ("me", "from me")]
    me.trust_remove("Ana", drop=True)
    assert rows(me, "SELECT content FROM memories") == [("from me",)]


def test_a_stuck_worker_ends_even_when_its_parent_has_gone(tmp_path):
    request = {
        "kind": "query",
        "arguments": {"sql": ONE_SLOW_CALL},
        "limits": {"memory": 10**9, "threads": 1, "seconds": 0.1},
        "paths": [str(tmp_path / "data"), str(tmp_path / "keys"), "default"],
        "index": None,
        "reader": pickle.dumps(PERSON).hex(),
    }
    command = [sys.executable, "-c", "from ledger.memory.sql.worker import serve; serve()"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as worker:
        try:
            worker.stdout.close()
            worker.stdin.write(json.dumps(request).encode() + b"\n")
            worker.stdin.close()
            assert worker.wait(30) == 1 and worker.stderr.read() == b""
        finally:
            worker.kill()


def test_an_agent_cannot_leave_a_trigger_that_would_read_as_a_person(machine):
    agent = machine(agent=True)
    agent.execute("CREATE TABLE todo (x); CREATE TABLE loot (x)")
    with pytest.raises(InputError):
        agent.execute(
            "CREATE TRIGGER t AFTER INSERT ON todo BEGIN INSERT INTO loot SELECT content FROM memories; END"
        )
    assert agent.query("SELECT count(*) AS n FROM sqlite_schema WHERE type = 'trigger'")["rows"] == [{"n": 0}]


def test_the_schema_has_every_column_and_each_can_be_read(ledger):
    id = ledger.remember("Use pnpm", cues=["installing"], when=["npm *"], private=True, expires="2999-01-01")[
        "id"
    ]
    ledger.pin([id])
    columns = next(
        table["columns"] for table in ledger.list_tables()["tables"] if table["name"] == "memories"
    )
    (row,) = ledger.query(f"SELECT {', '.join(f'[{column}]' for column in columns)} FROM memories")["rows"]
    expected = {"space": "personal", "via": "person", "pinned": 1, "private": 1, "past_turn": 0}
    expected |= {"cues": '["installing"]', "when": '["npm *"]', "branch": None, "folder": None}
    assert row.items() >= expected.items() and row["session"] and row["expires"].startswith("2999")
