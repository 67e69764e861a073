"""RFC 6962, section 2.1, as it is written there: slow, and plainly right. It shares no code with ledger."""

from hashlib import sha256


def leaf(data):
    return sha256(b"\x00" + data).digest()


def split(n):
    k = 1
    while 2 * k < n:
        k *= 2
    return k


def root(leaves):
    if len(leaves) <= 1:
        return leaves[0] if leaves else sha256().digest()
    k = split(len(leaves))
    return sha256(b"\x01" + root(leaves[:k]) + root(leaves[k:])).digest()


def path(m, leaves):
    if len(leaves) == 1:
        return []
    k = split(len(leaves))
    if m < k:
        return [*path(m, leaves[:k]), root(leaves[k:])]
    return [*path(m - k, leaves[k:]), root(leaves[:k])]


def consistency(m, leaves, whole=True):
    if m == len(leaves):
        return [] if whole else [root(leaves)]
    k = split(len(leaves))
    if m <= k:
        return [*consistency(m, leaves[:k], whole), root(leaves[k:])]
    return [*consistency(m - k, leaves[k:], False), root(leaves[:k])]


def frontier(leaves):
    if not leaves:
        return []
    k = split(len(leaves) + 1)
    return [root(leaves[:k]), *frontier(leaves[k:])]


def reader(leaves):
    return lambda nodes: [root(leaves[number << level : (number + 1) << level]) for level, number in nodes]
