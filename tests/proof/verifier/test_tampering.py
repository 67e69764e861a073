"""Someone without the key changes a bundle in every way that one edit can."""

import copy
import json
import re

import pytest

from ledger.proof.errors import FormatError
from tests.proof.verifier.forge import ARRAYS, ana, ben, failures, verify

ANA, BEN = ana(), ben()
BUNDLES = {
    "complete": ANA.export(earlier=[5]),
    "compact": ANA.export(start=5, compact=True, also=[2]),
    "selection": ANA.export(ANA.part(None, also=[0, 1, 4]), BEN.part(None, also=[1])),
}


def paths(value, path=()):
    steps = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in steps:
        yield (*path, step), child
        yield from paths(child, (*path, step))


def changes(value):
    if isinstance(value, str):
        middle = len(value) // 2
        changed = value[:middle] + ("0" if value[middle] != "0" else "1") + value[middle + 1 :]
        return [changed, value + "\ud800", None]
    if isinstance(value, dict):
        return [{**value, "added": 1}, [], "text"]
    if isinstance(value, list):
        return [[*value, value[-1] if value else "added"], {}, None]
    if type(value) is int:
        return [value + 1, value - 1, float(value), str(value), bool(value)]
    return [0, "text"]


def edited(bundle, path):
    bundle = parent = json.loads(json.dumps(bundle))
    for step in path[:-1]:
        parent = parent[step]
    return bundle, parent


def assert_caught(bundle, path):
    if path in (("format",), ("version",)):
        with pytest.raises(FormatError, match=f"`{path[0]}`"):
            verify(bundle)
        return None
    report = verify(bundle)
    assert (report.exit_code, report.sound) == (1, False), path
    locations = r"(entries|events|erased|logs)(\[\d+\])?|key|exportedAt|manifest|bundle"
    assert all(re.fullmatch(locations, failure.where) for failure in report.failures)
    return [failure.where for failure in report.failures]


@pytest.mark.parametrize("kind", BUNDLES)
def test_every_value_changed_in_turn(kind):
    assert verify(BUNDLES[kind], ANA).exit_code == 0
    for path, value in paths(BUNDLES[kind]):
        for other in changes(value):
            bundle, parent = edited(BUNDLES[kind], path)
            parent[path[-1]] = other
            where = assert_caught(bundle, path)
            if path[0] in ARRAYS and len(path) > 1:
                assert f"{path[0]}[{path[1]}]" in where or (kind == "compact" and "logs[0]" in where), path


@pytest.mark.parametrize("kind", BUNDLES)
def test_every_member_and_item_dropped_in_turn(kind):
    for path, _ in paths(BUNDLES[kind]):
        bundle, parent = edited(BUNDLES[kind], path)
        del parent[path[-1]]
        assert_caught(bundle, path)


@pytest.mark.parametrize("kind", BUNDLES)
def test_every_item_moved_or_copied_to_every_place(kind):
    original = BUNDLES[kind]
    slots = [(name, number) for name in (*ARRAYS, "logs") for number in range(len(original[name]) + 1)]
    for name, number in slots:
        for target, slot in slots if number < len(original[name]) else ():
            for take in (list.pop, list.__getitem__):
                bundle = {**original, **{array: list(original[array]) for array in (*ARRAYS, "logs")}}
                bundle[target].insert(slot, take(bundle[name], number))
                if bundle != original:
                    assert_caught(bundle, (name, number))


def test_a_valid_record_added_to_a_selection():
    bundle = ANA.export(start=None, also=[0])
    bundle["entries"].append(BUNDLES["complete"]["entries"][1])
    assert failures(verify(bundle, ANA)) == [("manifest", "manifest")]


def test_signed_again_under_another_key():
    bundle = BEN.sign({**copy.deepcopy(BUNDLES["complete"]), "key": str(BEN.key)})
    assert failures(verify(bundle, ANA)) == [("signer", "key")]
    assert [verify(bundle).exit_code, verify(bundle, ANA, BEN).exit_code] == [3, 0]


def test_a_checkpoint_does_not_pass_for_a_manifest():
    bundle = {**BUNDLES["complete"], "manifest": ANA.checkpoint()}
    assert failures(verify(bundle)) == [("manifest", "manifest")]


@pytest.mark.parametrize(
    ("member", "where"),
    [
        ('"exportedAt"', "bundle"),
        ('"entries"', "bundle"),
        ('"consistency"', "logs"),
        ('"relation"', "events[1]"),
    ],
)
@pytest.mark.parametrize("sort_keys", [False, True])
def test_a_duplicate_member_name(member, where, sort_keys):
    text = json.dumps(BUNDLES["complete"], sort_keys=sort_keys)
    text = text.replace(f"{member}:", f"{member}: [], {member}:", 1)
    assert failures(verify(text.encode())) == [("shape", where)]
