"""After any edit to the data directory, each reply is unchanged, or it warns.

Each column and table is edited or emptied, each record deleted, and each older page put back. `make soak` tries
every edit with the index up to date, behind and deleted. `make test` tries fewer, each in one of those states.
"""

import json
import random
import shutil
from collections import Counter
from contextlib import suppress

import apsw
import pytest

from tests.insides import store_of
from tests.needs import SOAK
from tests.store.edits import PLANTED, database, sql
from tests.store.index.replies import ask_everything, changed_in_silence, warns
from tests.store.index.tables import index_folder
from tests.sync.sharing import exported, key_of

STATES = ["up to date", "behind", "deleted"]


def fill(ledger, peer, folder):
    """Write a history of every kind. Return the ids to ask about, and leave copies from part-way in `folder`."""
    old = ledger.remember("Invoices go to account 1111", ["billing"])["id"]
    weak = ledger.remember("The staging_db account is shared", ["billing"])["id"]
    secret = ledger.remember("The invoices password is hunter2")["id"]
    ledger.remember("Prefer tabs", type="preference")
    theirs = peer.remember("Invoices from abroad need a VAT id", ["billing"])["id"]
    ledger.import_file(exported(peer, folder / "peer.json"), trust=[key_of(peer)])
    ledger.close()
    shutil.copytree(index_folder(ledger), folder / "early index")
    shutil.copy(database(ledger), folder / "early.db")

    new = ledger.remember("Invoices go to account 2222", ["billing"], supersedes=old)["id"]
    correction = ledger.log_correction("Force push to the main branch", "Open a pull request")["id"]
    ledger.create_antipattern(correction_id=correction)
    ledger.deprecate(weak)
    ledger.archive_low_fitness(threshold=0.6)
    ledger.forget(secret)
    peer.deprecate(theirs)
    peer.remember("Invoices from abroad need no VAT id", ["billing"], supersedes=theirs)
    ledger.import_file(exported(peer, folder / "peer.json"))
    ledger.close()
    return [old, new, weak, theirs]


def list_column_edits(ledger, chance):
    """Yield statements that empty each table, and that empty and change each column, in one row and in all."""
    for (table,) in sql(ledger, "SELECT name FROM sqlite_schema WHERE type = 'table'"):
        yield f"DELETE FROM {table}"
        rowids = [rowid for (rowid,) in sql(ledger, f"SELECT rowid FROM {table}")]
        columns = sql(ledger, f"SELECT name, type FROM pragma_table_info('{table}')")
        if not rowids:
            yield f"INSERT INTO {table} VALUES ({', '.join('1' for _ in columns)})"
            continue
        for column, kind in columns:
            other = f"(SELECT {column} FROM {table} WHERE rowid = {chance.choice(rowids)})"
            values = {
                "INTEGER": ["0", f"{column} + 1", f"{column} + 1000", f"{column} + (1 << 40)"],
                "TEXT": ["''", f"replace({column}, 'e', '{PLANTED}')", other],
                "BLOB": ["x''", "zeroblob(32)", other],
            }[kind]
            rows = "1", *(f"rowid = {rowid}" for rowid in chance.sample(rowids, 2))
            edits = [
                f"UPDATE OR REPLACE {table} SET {column} = {v} WHERE {row}" for v in values for row in rows
            ]
            yield from edits if SOAK else (edits[0], chance.choice(edits[3:]))


def list_deletions(ledger, chance):
    """Yield statements that delete one record: each event, and some memories. Some take its leaf hash too."""
    for pos, record in sql(ledger, "SELECT pos, record FROM entries"):
        if SOAK or json.loads(record)["op"] != "remember" or chance.random() < 0.4:
            tables = chance.choice([["entries"], ["entries", "leaves"]])
            yield ";".join(f"DELETE FROM {table} WHERE pos = {pos}" for table in tables)
    yield (
        "UPDATE logs SET no = 7 WHERE no = 1; UPDATE nodes SET place = place + (6 << 46) WHERE place >> 46 = 1;"
        + ";".join(
            f"UPDATE {table} SET pos = pos + (6 << 40) WHERE pos >> 40 = 1" for table in ("entries", "leaves")
        )
    )


def list_page_swaps(now, before):
    """Yield the file with each older page in turn, and then the whole older file."""
    size = int.from_bytes(now[16:18])
    for at in range(0, len(before), size):
        if now[at : at + size] != before[at : at + size]:
            yield f"the old page {at // size + 1}", now[:at] + before[at : at + size] + now[at + size :]
    yield "the old file", before


@pytest.mark.parametrize("index", STATES)
def test_each_reply_is_unchanged_or_warns(machine, tmp_path, index):
    ledger, chance = machine(project="shop"), random.Random(index if SOAK else 1)
    ids = fill(ledger, machine("peer", project="shop"), tmp_path)
    file, folder, store = database(ledger), index_folder(ledger), store_of(ledger)
    content = file.read_bytes()
    shutil.copytree(folder, tmp_path / "index")
    statements = [*list_column_edits(ledger, chance), *list_deletions(ledger, chance)]
    swaps = dict(list_page_swaps(content, (tmp_path / "early.db").read_bytes()))
    truth = ask_everything(ledger, ids)
    assert not any(map(warns, truth.values()))
    assert "2222" in str(truth["recall"]) and "1111" not in truth["recall"]["entries"][0]["content"]
    assert all(truth[name]["count"] for name in ("antipatterns", "recall, substring", "recall, no word"))

    def ask_after(edit):
        store.close()
        for each in file.parent.glob("ledger.db*"):
            each.unlink()
        file.write_bytes(swaps.get(edit, content))
        shutil.rmtree(folder, ignore_errors=True)
        if index != "deleted":
            shutil.copytree(tmp_path / ("early index" if index == "behind" else "index"), folder)
        if edit not in swaps:
            with suppress(apsw.ConstraintError):
                sql(ledger, edit)
        return ask_everything(ledger, ids)

    assert ask_after("SELECT 1") == truth
    silent, outcomes = {}, Counter()
    edits = [*statements, *swaps]
    for edit in edits if SOAK else edits[STATES.index(index) :: len(STATES)]:
        replies = ask_after(edit)
        assert PLANTED not in json.dumps(replies) and "hunter2" not in json.dumps(replies), edit
        outcomes["warned" if any(map(warns, replies.values())) else "unchanged"] += 1
        if names := changed_in_silence(replies, truth):
            silent[edit] = names
    assert not silent
    print(f"{index}: {dict(outcomes)}")
    assert outcomes["warned"] > outcomes.total() / 3 and outcomes["unchanged"] and len(swaps) > 3
