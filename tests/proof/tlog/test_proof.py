import json
from base64 import b64decode

import pytest

from ledger.proof.proofs import (
    check_consistency,
    check_inclusion,
    frontier_from_proof,
    prove_consistency,
    prove_inclusion,
)
from tests.needs import shared
from tests.proof.tlog import naive

LEAVES = [naive.leaf(bytes([number])) for number in range(64)]
ROOTS = [naive.root(LEAVES[:size]) for size in range(65)]
READ = naive.reader(LEAVES)
WRONG = bytes(32)


def vectors(name):
    lines = shared(f"vectors/rfc6962-{name}.jsonl").read_text("utf-8").splitlines()
    cases = list(map(json.loads, lines))
    assert {case["wantErr"] for case in cases} == {True, False}
    return [(case, [b64decode(value) for value in case["proof"] or []]) for case in cases]


def corruptions(proof):
    yield [*proof, WRONG]
    for number in range(len(proof)):
        yield [*proof[:number], WRONG, *proof[number + 1 :]]
        yield [*proof[:number], *proof[number + 1 :]]


def test_inclusion_vectors():
    for case, proof in vectors("inclusion"):
        leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
        accepted = check_inclusion(leaf, case["leafIdx"], case["treeSize"], proof, root)
        assert accepted != case["wantErr"], case["name"]


def test_consistency_vectors():
    for case, proof in vectors("consistency"):
        roots = b64decode(case["root1"]), b64decode(case["root2"])
        # One accepted case has roots that are not hashes at all, and we refuse it.
        good = not case["wantErr"] and len(roots[0]) == 32
        assert check_consistency(case["size1"], case["size2"], proof, *roots) == good, case["name"]


def test_corrupted_inclusion_proofs_are_refused():
    for size in range(1, 18):
        for index in range(size):
            leaf, proof, root = LEAVES[index], naive.path(index, LEAVES[:size]), ROOTS[size]
            accepted = [at for at in range(-size, 2 * size) if check_inclusion(leaf, at, size, proof, root)]
            assert accepted == [index]
            assert not any(check_inclusion(leaf, index, size, other, root) for other in corruptions(proof))
            assert not check_inclusion(WRONG, index, size, proof, root)
            assert not check_inclusion(leaf, index, size, proof, WRONG)


def test_corrupted_consistency_proofs_are_refused():
    for size in range(1, 18):
        for old in range(1, size + 1):
            proof = naive.consistency(old, LEAVES[:size])
            for other in corruptions(proof):
                assert not check_consistency(old, size, other, ROOTS[old], ROOTS[size])
            assert not check_consistency(old, size, proof, WRONG, ROOTS[size])
            assert not check_consistency(old, size, proof, ROOTS[old], WRONG)
            assert check_consistency(size, old, proof, ROOTS[size], ROOTS[old]) == (old == size)


def test_every_leaf_and_every_pair_of_sizes_agrees_with_the_naive_tree():
    for size in range(1, 65):
        for index in range(size):
            proof = prove_inclusion(index, size, READ)
            assert proof == naive.path(index, LEAVES[:size])
            assert check_inclusion(LEAVES[index], index, size, proof, ROOTS[size])
            assert frontier_from_proof(index, size, proof) == naive.frontier(LEAVES[:index])
            proof = prove_consistency(index + 1, size, READ)
            assert proof == naive.consistency(index + 1, LEAVES[:size])
            assert check_consistency(index + 1, size, proof, ROOTS[index + 1], ROOTS[size])


def test_an_inner_node_does_not_pass_for_a_leaf():
    assert not check_inclusion(ROOTS[2], 0, 4, naive.path(0, LEAVES[:4])[1:], ROOTS[4])


def test_no_proof_reaches_past_the_end_of_a_tree():
    assert not check_inclusion(LEAVES[3], 3, 3, naive.path(3, LEAVES[:4]), ROOTS[4])
    assert not check_consistency(2, 1, [], ROOTS[2], ROOTS[2])


def test_bytes_cannot_move_between_a_hash_and_its_sibling():
    both = LEAVES[0] + LEAVES[1]
    assert not check_inclusion(both[:31], 0, 2, [both[31:]], ROOTS[2])
    assert not check_consistency(1, 2, [both[31:]], both[:31], ROOTS[2])


def test_an_empty_tree_needs_no_proof_and_accepts_none():
    assert prove_consistency(0, 5, READ) == prove_consistency(0, 0, READ) == []
    assert not check_consistency(0, 0, [], ROOTS[0], ROOTS[0])


@pytest.mark.parametrize(
    ("prove", "first"),
    [(prove_inclusion, -1), (prove_inclusion, 4), (prove_consistency, -1), (prove_consistency, 5)],
)
def test_nothing_outside_the_tree_is_proved(prove, first):
    with pytest.raises(ValueError, match="a tree of 4 leaves"):
        prove(first, 4, READ)
