import pytest

from ledger.errors import InputError
from ledger.memory.gate import PERSON
from ledger.memory.sql.limits import Limits
from ledger.memory.sql.statements import Call, run
from ledger.store.index.snapshot import Snapshot
from tests.insides import store_of

COUNT = 70


@pytest.mark.parametrize(
    "condition", ["m.id = t.id", "m.content = t.content", "m.type = t.type", "m.id > t.id"]
)
def test_a_join_verifies_each_record_a_bounded_number_of_times(ledger, monkeypatch, condition):
    for number in range(COUNT):
        ledger.remember(f"memory {number}")
    limits = Limits(10**9, 1)
    run("execute", Call(store_of(ledger), limits, PERSON, "CREATE TABLE t AS SELECT * FROM memories"))
    verified, verify = [], Snapshot.verify

    def counting(snapshot, positions):
        found = verify(snapshot, positions)
        verified.extend(found)
        return found

    monkeypatch.setattr(Snapshot, "verify", counting)
    sql = f"SELECT count(m.content) AS n FROM t CROSS JOIN memories m WHERE {condition}"
    assert run("query", Call(store_of(ledger), limits, PERSON, sql))["rows"][0]["n"] >= COUNT
    assert COUNT <= len(verified) <= 2 * COUNT
    with pytest.raises(InputError) as raised:
        run("query", Call(store_of(ledger), Limits(50_000, 1), PERSON, sql))
    assert raised.value.code == "limit_exceeded"
