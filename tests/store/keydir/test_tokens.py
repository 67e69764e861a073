import stat
import sys

import pytest

from ledger.errors import InputError, NotFoundError, StorageError
from ledger.store import tokens


def test_a_secret_finds_its_token_and_is_stored_nowhere(tmp_path):
    token, secret = tokens.add(tmp_path / "keys", "ana", "laptop")

    assert tokens.lookup(tmp_path / "keys", secret) == token
    assert (token.user, token.name) == ("ana", "laptop")
    (saved,) = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert secret not in f"{saved}{saved.read_text()}"
    if sys.platform != "win32":
        assert stat.S_IMODE(saved.stat().st_mode) == 0o600
        assert stat.S_IMODE(saved.parent.stat().st_mode) == 0o700
    for wrong in ("", secret[:-1], token.id, saved.stem, "../x", "\ud800"):
        assert tokens.lookup(tmp_path / "keys", wrong) is None


@pytest.mark.parametrize("by", ["id", "prefix", "name", "secret"])
def test_removal_revokes_one_token(tmp_path, by):
    kept, _ = tokens.add(tmp_path, "ana")
    token, secret = tokens.add(tmp_path, "ana", "phone")

    which = {"id": token.id, "prefix": token.id[:8], "name": "phone", "secret": secret}[by]
    assert tokens.remove(tmp_path, which) == token
    assert tokens.lookup(tmp_path, secret) is None
    assert tokens.list_tokens(tmp_path) == [kept]


def test_an_ambiguous_removal_removes_nothing(tmp_path):
    for name in ("ci", "ci", ""):
        tokens.add(tmp_path, "ana", name)

    with pytest.raises(InputError, match="matches 2 tokens"):
        tokens.remove(tmp_path, "ci")
    for which in ("", "unknown"):
        with pytest.raises(NotFoundError):
            tokens.remove(tmp_path, which)
    assert len(tokens.list_tokens(tmp_path)) == 3


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff", b'{"user":"","name":"","createdAt":""}'])
def test_a_damaged_file_lets_nobody_in(tmp_path, damage):
    _, secret = tokens.add(tmp_path, "ana")
    next(tmp_path.rglob("*.json")).write_bytes(damage)

    assert tokens.lookup(tmp_path, secret) is None
    assert tokens.list_tokens(tmp_path) == []


def test_a_key_directory_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "keys").write_text("a file, not a folder")

    with pytest.raises(StorageError, match="keys"):
        tokens.add(tmp_path / "keys", "ana")
