import pytest

from ledger.proof.checkpoint import Checkpoint
from ledger.proof.events import MAX_CLOCK, Event, Ref, merge_event, read_event, recover_event

LOG = "memseal/" + "a" * 32
ONE, OTHER = Ref(LOG, 0, b"\x01" * 32), Ref(LOG, MAX_CLOCK, b"\x02" * 32)
TIME = "1970-01-01T00:00:01.000Z"
BAD_HASHES = ("AB" * 32, "ab", "ab" * 33, None)
LOGS = [{"log": LOG, "size": 0}]


def read(op, **members):
    return read_event({"op": op, "clock": 0, "createdAt": TIME, **members})


def relate(**members):
    return read("relate", **{"from": ONE.members(), "to": OTHER.members(), "relation": "x", **members})


def test_each_kind_at_the_bounds_of_its_members():
    for op in ("reinforce", "deprecate", "forget"):
        assert read(op, target=ONE.members()) == Event(op, 0, 1000, (ONE,))
    counted = [ONE.members() | {"count": 1}, OTHER.members() | {"count": 1_000_000}]
    assert read("access", targets=counted) == Event("access", 0, 1000, (ONE, OTHER), (1, 1_000_000))
    assert relate() == Event("relate", 0, 1000, (ONE, OTHER), relation="x") and relate(relation="x" * 256)
    assert read("decay", until=TIME, logs=LOGS) == Event("decay", 0, 1000, value=1000, sizes=((LOG, 0),))
    assert [read("archive", below=below, logs=[]).value for below in (0, 1_000_000)] == [0, 1_000_000]
    assert read(**recover_event("gone", []), clock=2**53 - 1) == Event("recover", MAX_CLOCK, 1000)


def test_a_recovery_names_what_was_lost():
    lost = [{"log": LOG, "size": 3, "root": "01" * 32}]
    event = recover_event("gone", [Checkpoint(LOG, 3, ONE.leaf, "")])
    assert event == {"op": "recover", "reason": "gone", "lost": lost}


@pytest.mark.parametrize(
    "event",
    [
        lambda: read("remember"),
        lambda: read("from a later release"),
        lambda: read("forget"),
        *(lambda clock=clock: read("recover", clock=clock) for clock in (-1, 2**53, True, "1", None)),
        *(lambda bad=bad: read("forget", target=ONE.members() | bad) for bad in ({"log": 1}, {"index": -1})),
        *(lambda bad=bad: read("forget", target=ONE.members() | {"leafHash": bad}) for bad in BAD_HASHES),
        lambda: read("forget", target=[]),
        *(lambda n=n: read("access", targets=[ONE.members() | {"count": n}]) for n in (0, 1_000_001)),
        lambda: read("access", targets={}),
        *(lambda bad=bad: relate(relation=bad) for bad in ("", "x" * 257, ["x"])),
        lambda: relate(to=ONE.members()),
        lambda: read("decay", until="tomorrow", logs=LOGS),
        lambda: read("decay", until=TIME, logs=LOGS * 2),
        lambda: read("decay", until=TIME, logs=[{"log": LOG, "size": -1}]),
        *(lambda below=below: read("archive", below=below, logs=LOGS) for below in (-1, 1_000_001)),
    ],
)
def test_an_unknown_op_or_a_bad_member_has_no_effect(event):
    assert event() is None


def test_an_intent_counts_only_on_the_op_that_carries_it():
    pairs = [("deprecate", "archive"), ("reinforce", "restore"), ("reinforce", "archive")]
    assert [read(op, target=ONE.members(), intent=intent).intent for op, intent in pairs] == [
        "archive",
        "restore",
        "",
    ]


def test_only_supersedes_carries_a_standing_and_a_bad_one_is_ignored():
    standing = {"fitness": 0, "accesses": 0, "reinforcements": 2}
    assert relate(carries=standing).carried is None
    changes = [{}, {"fitness": 1_000_000}, {"fitness": 1_000_001}, {"accesses": -1}]
    carried = [relate(relation="supersedes", carries=standing | change).carried for change in changes]
    assert carried == [(0, 0, 2, 0, 0), (1_000_000, 0, 2, 0, 0), None, None]


def test_a_merge_is_read_as_it_was_written():
    assert read(**merge_event([5, -2], -(2**63))).projects == (-2, 5, -(2**63))
    for bad in ("00", "0" * 18, "A" * 16):
        assert read(**merge_event([5], 6) | {"to": bad}) is None
