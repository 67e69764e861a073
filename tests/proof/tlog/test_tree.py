import pytest

from ledger.proof.tree import EMPTY_ROOT, Frontier, frontier_nodes, leaf_hash
from tests.proof.tlog import naive

LEAVES = [naive.leaf(bytes([number])) for number in range(64)]


def test_leaves_and_the_empty_tree_hash_as_the_rfc_says():
    assert leaf_hash(b"abc") == naive.leaf(b"abc")
    assert Frontier().root() == EMPTY_ROOT == naive.root([])


def test_every_size_agrees_with_the_naive_tree():
    tree, read = Frontier(), naive.reader(LEAVES)
    for size, leaf in enumerate(LEAVES, 1):
        completed = tree.append(leaf)
        nodes = [(level, (size >> level) - 1) for level in range(1, 7) if size % (1 << level) == 0]
        assert completed == read(nodes)
        assert (tree.size, tree.root()) == (size, naive.root(LEAVES[:size]))
        assert tree.hashes == read(frontier_nodes(size)) == naive.frontier(LEAVES[:size])


def test_a_copy_is_independent():
    tree = Frontier(3, naive.frontier(LEAVES[:3]))
    copy = tree.copy()
    copy.append(LEAVES[3])
    assert (tree.root(), copy.root()) == (naive.root(LEAVES[:3]), naive.root(LEAVES[:4]))


@pytest.mark.parametrize(("size", "count"), [(0, 1), (3, 1), (4, 2), (-1, 1)])
def test_a_frontier_of_the_wrong_length_is_refused(size, count):
    with pytest.raises(ValueError, match="no frontier"):
        Frontier(size, LEAVES[:count])
