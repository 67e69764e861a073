from ledger.proof.members import is_private, read_session, read_via, read_when
from ledger.proof.record import MAX_LABEL_CHARS


def read(**memory):
    return read_via(memory), read_session(memory), read_when(memory), is_private(memory)


def test_well_formed_members_are_read():
    when = ["*", "x" * MAX_LABEL_CHARS]
    assert read(via="person", session="s-1", when=when, private=True) == ("person", "s-1", when, True)


def test_malformed_members_are_ignored():
    assert read() == read(via="robot", session="a b", when="*", private=1) == (None, None, [], False)
    assert read_when({"when": ["", ["*"], "x" * (MAX_LABEL_CHARS + 1), "*"]}) == ["*"]
    assert read_when({"when": ["*"] * 33}) == ["*"] * 32
