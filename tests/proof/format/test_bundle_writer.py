import io
import json
from base64 import b64decode

import pytest
import rfc8785

from ledger.proof.bundle import read_log_header
from ledger.proof.bundle_writer import ErasedLeaf, write_bundle
from ledger.proof.times import now_ms, time_ms
from tests.proof.verifier.forge import ana, ben

ANA, BEN = ana(), ben()


def proof_of(item):
    return [b64decode(value) for value in item["proof"]] if "proof" in item else None


def records(items):
    for item in items:
        yield rfc8785.dumps({name: value for name, value in item.items() if name != "proof"}), proof_of(item)


def erased_leaf(item):
    return ErasedLeaf(item["log"], item["index"], bytes.fromhex(item["leafHash"]), proof_of(item))


@pytest.mark.parametrize(
    "parts",
    [
        [ANA.part(earlier=[0, 4]), BEN.part(compact=True)],
        [ANA.part(5, compact=True, also=[2]), BEN.part(None, also=[1])],
        [ANA.part(11)],
    ],
    ids=["whole", "partial", "empty"],
)
def test_the_writer_agrees_with_a_bundle_made_from_the_formats_alone(parts):
    expected, out = ANA.export(*parts), io.BytesIO()
    digest = write_bundle(
        out,
        ANA.signer,
        map(read_log_header, reversed(expected["logs"])),
        records(expected["entries"]),
        records(expected["events"]),
        map(erased_leaf, expected["erased"]),
        exported_at=expected["exportedAt"],
    )
    assert list(json.loads(out.getvalue()).items()) == list(expected.items())
    assert f"\nsha256:{digest}\n" in expected["manifest"]


def test_the_export_time_is_now_unless_given():
    before, out = now_ms(), io.BytesIO()
    write_bundle(out, ANA.signer, [], [], [], [])
    assert before <= time_ms(json.loads(out.getvalue())["exportedAt"]) <= now_ms()


def test_the_marks_of_inactive_memories_count_only_if_both_are_well_formed():
    header = ANA.part()["logs"][0] | {"archived": [0], "superseded": []}
    assert read_log_header(header).inactive == ([0], []) and read_log_header(header).members() == header
    for bad in (None, {}, [1, -1], ["1"]):
        assert read_log_header(header | {"superseded": bad}).inactive is None


def test_a_bundle_names_its_machine_only_if_given():
    for machine in ("laptop", None):
        write_bundle(out := io.BytesIO(), ANA.signer, [], [], [], [], machine=machine)
        assert json.loads(out.getvalue()).get("machine") == machine
