"""The verified read and the health check, piece by piece, with several logs and a signer who breaks the rules."""

import json

import pytest

from ledger import IntegrityError
from ledger.proof.checkpoint import new_key, sign_checkpoint
from ledger.proof.record import canonical
from ledger.proof.tree import Frontier, leaf_hash
from ledger.search.view import View
from ledger.store.scan import scan
from ledger.store.state import Signer
from ledger.store.synced import ROSTER_FORK
from ledger.store.tree import LOG_SPAN, DamagedTreeError, node_reader, read_nodes, verify_leaves
from ledger.store.writer import ForkError, Incoming
from tests.insides import store_of
from tests.store.edits import back_up, change, database, record_at, restore, sql


@pytest.fixture
def store(ledger):
    for number in range(6):
        ledger.remember(f"note {number}")
    return store_of(ledger)


class Peer:
    """A trusted signer's log, put straight into the store as log 1."""

    def __init__(self, ledger, *changes):
        self.store, self.key = store_of(ledger), new_key()
        self.origin = self.key.verifier.name
        model = record_at(ledger, 0) | {"log": self.origin}
        self.raws = [canonical(model | {"index": index} | change) for index, change in enumerate(changes)]
        self.anchor = self.store.log.keys.folder / f"{self.origin[8:]}.anchor"
        self.set(name="ana")

    def set(self, **members):
        known = self.store.log.keys.state().signers.get(self.origin, Signer(str(self.key.verifier), ""))
        self.store.log.keys.change(lambda state: state.with_signer(self.origin, known._replace(**members)))

    def head(self, size):
        frontier = Frontier()
        for raw in self.raws[:size]:
            frontier.append(leaf_hash(raw))
        return sign_checkpoint(self.key, size, frontier.root())

    def put(self, start, size, head=None):
        with self.store.index.write() as writer:
            items = [Incoming(leaf_hash(raw), raw, json.loads(raw)) for raw in self.raws[start:size]]
            writer.extend(self.key.verifier, head or self.head(size), items)


def verified(store):
    with store.index.read(despite_problems=True) as snapshot:
        return sorted(snapshot.verify([*range(-1, 9), *range(LOG_SPAN - 1, LOG_SPAN + 9)]))


def statuses(store, no=0, *bounds):
    with store.index.read() as snapshot:
        log = snapshot.held[no]
    return [slot.status for slots in scan(store.log, log, *bounds) for slot in slots]


def problems(store):
    with store.index.read(despite_problems=True) as snapshot:
        return [(problem.kind, problem.stops) for problem in snapshot.problems]


OWN = list(range(6))


def theirs(*indexes):
    return OWN + [LOG_SPAN + index for index in indexes]


def test_a_signed_record_must_still_follow_the_format_and_name_its_position(ledger, store):
    own = record_at(ledger, 0)["log"]
    Peer(ledger, {}, {"index": 0}, {"log": own}, {"content": "not what its hash says"}, {}).put(0, 5)
    assert verified(store) == theirs(0, 4)
    assert ledger.status()["memories"] == 8


def test_a_dropped_signers_records_are_hidden(ledger, store):
    peer = Peer(ledger, {}, {})
    peer.put(0, 2)
    peer.set(dropped=True, forked=True)
    assert verified(store) == OWN and problems(store) == []
    with store.index.read() as snapshot:
        assert (list(snapshot.logs), list(snapshot.held)) == ([0], [0, 1])
        assert snapshot.prove([LOG_SPAN, LOG_SPAN + 1]) == {}


def test_a_retired_key_is_trusted_up_to_its_limit_and_no_further(ledger, store):
    peer = Peer(ledger, {}, {}, {}, {})
    peer.put(0, 2)
    before = peer.anchor.read_bytes()
    peer.put(2, 3)
    peer.anchor.write_bytes(before)
    peer.set(limit=peer.head(2).note)
    assert verified(store) == theirs(0, 1) and problems(store) == [("untrusted", "nothing")]
    with pytest.raises(IntegrityError, match="retired"):
        peer.put(2, 4)


def test_a_retired_key_cannot_sign_another_history_of_the_same_size(ledger, store):
    peer = Peer(ledger, {}, {})
    limit = peer.head(2).note
    peer.raws[1] = peer.raws[1].replace(b'"tags":[]', b'"tags":["x"]')
    peer.put(0, 2)
    peer.anchor.unlink()
    peer.set(limit=limit)
    assert verified(store) == OWN


def test_a_log_whose_key_is_not_trusted_is_ignored(ledger, store):
    peer = Peer(ledger, {})
    peer.put(0, 1)
    store.log.keys.change(lambda state: state._replace(signers={state.current: state.signers[state.current]}))
    assert verified(store) == OWN and problems(store) == [("untrusted", "nothing")]


def test_a_checkpoint_signed_by_another_key_counts_for_nothing(ledger, store):
    peer = Peer(ledger, {})
    peer.put(0, 1)
    peer.anchor.unlink()
    sql(ledger, "UPDATE logs SET checkpoint = (SELECT checkpoint FROM logs WHERE no = 0) WHERE no = 1")
    assert verified(store) == OWN and ("unsigned", "nothing") in problems(store)
    sql(ledger, "UPDATE logs SET checkpoint = ''; DELETE FROM nodes")
    assert verified(store) == [] and ("unsigned", "reads") in problems(store)


def test_a_checkpoint_too_large_for_a_position_is_untrusted(ledger, store):
    peer = Peer(ledger, {})
    peer.put(0, 1)
    peer.anchor.unlink()
    too_large = sign_checkpoint(peer.key, LOG_SPAN, bytes(32))
    sql(ledger, "UPDATE logs SET checkpoint = ? WHERE no = 1", (too_large.note,))
    assert ("unsigned", "nothing") in problems(store)


def test_a_problem_in_another_log_only_warns(ledger, store):
    peer = Peer(ledger, {}, {}, {})
    peer.put(0, 2)
    peer.put(2, 3)
    sql(ledger, f"DELETE FROM nodes WHERE place >= {LOG_SPAN << 6}")
    assert problems(store) == [("tree", "nothing")]
    sql(ledger, "UPDATE logs SET checkpoint = ? WHERE no = 1", (peer.head(1).note,))
    sql(ledger, f"DELETE FROM entries WHERE pos > {LOG_SPAN}")
    assert problems(store) == [("behind", "nothing")]
    sql(ledger, f"DELETE FROM logs WHERE no = 1; DELETE FROM entries WHERE pos >= {LOG_SPAN}")
    assert problems(store) == [("behind", "nothing")]
    peer.set(forked=True)
    assert problems(store) == [("forked", "nothing"), ("behind", "nothing")]
    peer.set(limit=peer.head(3).note)
    assert problems(store) == [("behind", "nothing")]


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_a_checkpoint_that_contradicts_the_anchor_is_a_fork(ledger, store, size):
    peer = Peer(ledger, *[{}] * 5)
    peer.put(0, size)
    store.log.keys.anchor(peer.head(2))
    assert problems(store) == []
    peer.raws[1] = peer.raws[1].replace(b'"tags":[]', b'"tags":["x"]')
    store.log.keys.anchor(peer.head(2))
    assert problems(store) == [("forked", "nothing")]
    # Nor does it help to put the anchored node where the check will look for it.
    sql(ledger, "UPDATE nodes SET hash = ? WHERE place = ?", (peer.head(2).root, (LOG_SPAN + 1) << 6 | 1))
    assert problems(store) != []


def test_leaves_that_do_not_match_the_signed_root_are_refused(ledger, store):
    peer = Peer(ledger, {}, {}, {})
    other = sign_checkpoint(peer.key, 2, bytes(32))
    for size, head in ((2, other), (1, peer.head(2))):
        with pytest.raises(ForkError):
            peer.put(0, size, head)
    store.log.keys.anchor(other)
    for size in (2, 3):
        with pytest.raises(ForkError):
            peer.put(0, size)
    assert verified(store) == OWN


def test_only_the_latest_own_key_or_an_earlier_one_makes_a_store_ours(ledger, store):
    peer = Peer(ledger, {})
    peer.put(0, 1)
    sql(ledger, "DELETE FROM logs WHERE no = 0; UPDATE logs SET own = 1")
    for members in ({}, {"own": True}, {"own": False, "limit": peer.head(1).note}):
        peer.set(**members)
        assert problems(store) == [("foreign", "reads")] and verified(store) == []
    peer.set(own=True)
    assert ("behind", "writes") in problems(store)
    sql(ledger, "UPDATE logs SET own = 0")
    assert problems(store) == [("foreign", "reads")]
    sql(ledger, "DELETE FROM logs")
    assert problems(store) == [("unsigned", "reads")]


def test_a_scan_names_what_is_at_each_position(ledger, store):
    ledger.forget(record_at(ledger, 1)["id"])
    change(ledger, 2, content="changed")
    sql(ledger, "DELETE FROM entries WHERE pos = 3")
    expected = ["intact", "erased", "altered", "missing", "intact", "intact", "intact"]
    assert statuses(store) == expected
    assert statuses(store, 0, 1, 3) == expected[1:3] and statuses(store, 0, 5, 99) == expected[5:]
    sql(ledger, "UPDATE leaves SET hash = zeroblob(32) WHERE pos = 6")
    assert statuses(store)[6] == "intact"
    sql(ledger, "DELETE FROM entries WHERE pos = 6")
    assert set(statuses(store)) == {"unproven"}


def test_a_scan_of_large_records_comes_in_small_batches(ledger):
    log = store_of(ledger).log
    with log.write() as writer:
        writer.append_all([{"op": "remember", "content": "x" * (1 << 20), "type": "fact", "tags": []}] * 10)
    batches = list(scan(log, writer.own))
    assert [len(batch) for batch in batches] == [8, 2]
    assert [slot.pos for batch in batches for slot in batch if slot.raw] == list(range(10))


def test_a_stored_leaf_counts_only_if_it_is_proven(ledger, store):
    erased = record_at(ledger, 1)
    ledger.forget(erased["id"])
    with store.index.read() as snapshot:
        assert [snapshot.is_erased(pos) for pos in (0, 1, 99, LOG_SPAN)] == [False, True, False, False]
        assert snapshot.leaf(1) == leaf_hash(canonical(erased))
    sql(ledger, "UPDATE leaves SET hash = ? WHERE pos = 4", (leaf_hash(canonical(erased)),))
    sql(ledger, "DELETE FROM entries WHERE pos = 4")
    with store.index.read() as snapshot:
        assert not snapshot.is_erased(4)
    with store.log.read() as snapshot:
        assert snapshot.leaf(4) is None and not snapshot.is_erased(4)
    assert statuses(store)[4] == "unproven"


def test_a_node_is_32_bytes_or_is_not_there(ledger, store):
    sql(ledger, "UPDATE leaves SET hash = hash || x'00' WHERE pos = 0")
    sql(ledger, "UPDATE leaves SET hash = x'00' WHERE pos = 1")
    with store.index.read() as snapshot:
        assert list(read_nodes(snapshot.unverified.db, 0, [(0, 0), (0, 1), (0, 2)])) == [(0, 2)]
        with pytest.raises(DamagedTreeError):
            node_reader(snapshot.unverified.db, 0)([(0, 1), (0, 2)])


@pytest.mark.parametrize("pos", [-(2**63), -1, 6, LOG_SPAN - 1, LOG_SPAN + 1, 2**63 - 1])
def test_a_row_anywhere_outside_a_checkpoint_is_unsigned(ledger, store, pos):
    Peer(ledger, {}).put(0, 1)
    assert problems(store) == []
    sql(ledger, "INSERT INTO entries SELECT ?, record FROM entries WHERE pos = 0", (pos,))
    assert problems(store) == [("stray", "nothing")] and verified(store) == theirs(0)


@pytest.mark.parametrize(
    ("edit", "stops"),
    [
        ("CREATE TABLE t (x)", "nothing"),
        ("CREATE VIEW v AS SELECT 1", "nothing"),
        ("CREATE INDEX i ON entries (record)", "writes"),
        ("ALTER TABLE entries ADD COLUMN x", "reads"),
    ],
)
def test_what_a_changed_schema_stops(ledger, store, edit, stops):
    sql(ledger, edit)
    assert problems(store) == [("schema", stops)]
    assert verified(store) == ([] if stops == "reads" else OWN)


@pytest.mark.parametrize(
    "gone", ["leaves WHERE pos = 3", "nodes WHERE place = 1 << 6 | 1", "nodes WHERE place = 5 << 6 | 1"]
)
def test_a_path_with_a_node_missing_proves_nothing(ledger, store, gone):
    change(ledger, 2, content="changed")
    sql(ledger, f"DELETE FROM {gone}")
    with store.index.read() as snapshot:
        assert snapshot.verify([2]) == {}


def test_a_position_at_or_past_the_checkpoint_is_in_no_log(store):
    with store.index.read() as snapshot:
        assert [bool(snapshot.log_at(pos)) for pos in (-1, 0, 5, 6, 7)] == [False, True, True, False, False]
        for index in (-1, 6, 7, 8):
            assert verify_leaves(snapshot.unverified.db, 0, snapshot.own.head, {index: bytes(32)}) == set()


def test_a_corrupt_page_costs_only_its_own_rows(ledger):
    for number in range(40):
        ledger.remember(f"note {number}")
    ledger.close()
    pages = sql(
        ledger, "SELECT pageno, ncell FROM dbstat WHERE name = 'entries' AND pagetype = 'leaf' ORDER BY path"
    )
    content = bytearray(database(ledger).read_bytes())
    content[(pages[1][0] - 1) * 8192] = 0xFF
    database(ledger).write_bytes(content)
    before, on_it = pages[0][1], pages[1][1]
    expected = ["intact"] * before + ["missing"] * on_it + ["intact"] * (40 - before - on_it)
    assert statuses(store_of(ledger)) == expected


def test_a_log_short_of_its_limit_or_without_an_anchor_is_no_problem(ledger, store):
    peer = Peer(ledger, {}, {}, {})
    peer.put(0, 2)
    peer.anchor.unlink()
    peer.set(limit=peer.head(3).note)
    assert verified(store) == theirs(0, 1) and problems(store) == []
    sql(ledger, "UPDATE logs SET checkpoint = '' WHERE no = 1")
    assert ("unsigned", "nothing") in problems(store)


def test_a_damaged_node_under_a_lagging_anchor_is_not_called_a_fork(ledger, store):
    peer = Peer(ledger, *[{}] * 4)
    peer.put(0, 4)
    store.log.keys.anchor(peer.head(2))
    sql(ledger, "UPDATE nodes SET hash = zeroblob(32) WHERE place = ?", ((LOG_SPAN + 1) << 6 | 1,))
    assert problems(store) == [("tree", "nothing")]


def test_the_store_from_before_a_loss_cannot_be_written(ledger, store, tmp_path):
    backup = back_up(ledger, tmp_path / "backup")
    database(ledger).unlink()
    with store.log.locked():
        assert problems(store) == [("lost", "nothing"), ("behind", "nothing")]
    restore(ledger, backup)
    assert problems(store)[:2] == [("lost", "nothing"), ("behind", "writes")] and verified(store) == OWN
    key = store.log.keys.signing_key(store.log.keys.state().current)
    store.log.keys.anchor(sign_checkpoint(key, 0, Frontier().root()))
    assert ("behind", "writes") in problems(store)


def test_a_null_in_the_file_is_a_missing_row(ledger, store):
    ledger.close()
    redefine = "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, ?, ?) WHERE name = ?"
    for table, column, pos in (("entries", "record TEXT", 1), ("leaves", "hash BLOB", 5)):
        sql(ledger, redefine, (f"{column} NOT NULL", column, table))
        sql(ledger, f"UPDATE {table} SET {column.split()[0]} = NULL WHERE pos = {pos}")
        sql(ledger, redefine, (column, f"{column} NOT NULL", table))
    assert statuses(store) == ["intact", "missing", *["intact"] * 4]
    with store.index.read() as snapshot:
        assert [bool(snapshot.prove([pos])) for pos in range(6)] == [True, False, True, True, False, True]


def test_a_read_across_spaces_verifies_each_position_in_its_own(machine, store):
    others = [machine(name) for name in ("one", "two")]
    for other in others:
        other.remember(f"in {other.key_dir.parent.name}")
    change(others[0], 0, content="altered")
    with (
        store.index.read() as snapshot,
        store_of(others[0]).index.read() as one,
        store_of(others[1]).index.read() as two,
    ):
        view = View(snapshot, {snapshot: "personal", one: "one", two: "two"})
        last = view.across(two, 0)
        found = view.verify([5, view.across(one, 0), last, last + 1])
        assert {pos: each.data["content"] for pos, each in found.items()} == {5: "note 5", last: "in two"}
        assert [view.resolve(pos) for pos in (5, last + 1)] == [(snapshot, 5), (two, 1)]
        assert (snapshot.failed, one.failed) == (set(), {0})


def test_the_index_vouches_for_a_record_when_the_tree_cannot(ledger, store):
    leaf = leaf_hash(canonical(record_at(ledger, 0)))
    sql(ledger, "DELETE FROM leaves WHERE pos < 2")
    with store.index.read() as snapshot:
        assert list(snapshot.verify([0])) == [0] and snapshot.leaf(0) == leaf and not snapshot.prove([0])


def test_an_erased_record_is_not_read_even_while_the_file_and_the_index_have_it(store):
    with store.index.read() as snapshot:
        snapshot.erased = {snapshot.leaf(0): None}
        assert list(snapshot.verify([0, 1])) == [1] and not snapshot.failed


def test_a_position_is_held_only_with_its_leaf_and_its_record(ledger, store):
    raw = canonical(record_at(ledger, 0))
    offers = [(leaf_hash(raw), raw), (leaf_hash(raw), None), (leaf_hash(raw), b"{}"), (bytes(32), raw)]
    with store.index.read() as snapshot:
        assert [snapshot.unverified.holds(0, *offer) for offer in offers] == [True, True, False, False]


def test_an_encrypted_space_warns_until_a_removed_log_reaches_its_limit(ledger, store):
    peer = Peer(ledger, {}, {}, {})
    peer.set(limit=peer.head(3).note)
    removed = [signer.key for signer in store.log.keys.state().signers.values() if signer.limit]
    membership = {"branch": {"chain": [{"roster": {"removed": removed}}]}}
    store.log.keys.change(lambda state: state.with_settings(encrypt=membership))
    assert problems(store) == []
    peer.set(limit=None)
    peer.put(0, 2)
    peer.set(limit=peer.head(3).note)
    assert problems(store) == [("behind", "nothing")]
    peer.put(2, 3)
    assert problems(store) == []
    peer.set(limit=None, forked=True)
    assert problems(store) == [("forked", "nothing")]


def test_a_rival_roster_is_a_problem(store):
    store.log.keys.change(lambda state: state.with_settings(encrypt={"rival": "a checkpoint"}))
    assert problems(store) == [(ROSTER_FORK.kind, ROSTER_FORK.stops)]


def test_a_fork_stops_writes_only_in_the_stores_own_log(ledger, store):
    peer = Peer(ledger, {})
    peer.put(0, 1)
    peer.set(forked=True)
    store.log.keys.change(
        lambda state: state.with_signer(state.current, state.signers[state.current]._replace(forked=True))
    )
    with store.index.read() as snapshot:
        found = {problem.stops: problem.message for problem in snapshot.problems}
    assert "Another copy" in found["writes"] and "The log of ana" in found["nothing"]


def test_an_import_may_stage_rows_in_any_log_but_the_stores_own(ledger, store):
    Peer(ledger, {}).put(0, 1)
    store.log.keys.change(lambda state: state.with_settings(importing={"logs": []}))
    for pos, found in ((LOG_SPAN + 1, []), (LOG_SPAN - 1, [("stray", "nothing")])):
        sql(ledger, f"INSERT INTO entries (pos, record) VALUES ({pos}, '{{}}')")
        assert problems(store) == found
