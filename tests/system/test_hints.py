import pytest

from ledger.system.hints import aimed, quote_shell
from ledger.system.paths import find_paths


def test_only_what_is_not_the_default_is_named(monkeypatch):
    assert aimed("Run `memseal repair`.", find_paths()) == "Run `memseal repair`."
    assert aimed("Run `memseal repair`.", find_paths(user="team")) == "Run `memseal repair --user team`."
    monkeypatch.setenv("MEMSEAL_USER", "team")
    for user in ("team", "default"):
        assert aimed("`memseal repair`", find_paths(user=user)) == f"`memseal repair --user {user}`"


@pytest.mark.parametrize(
    "said",
    [
        "Have its owner run `memseal recover`.",
        "Run `memseal sync` on the machine that wrote them.",
        "If its owner's `memseal key` prints this key",
        {"entries": [{"content": "`memseal audit`"}], "rows": [{"warning": "`memseal audit`"}]},
    ],
)
def test_other_machines_commands_and_stored_text_stay(said):
    assert aimed(said, find_paths(user="team")) == said


@pytest.mark.parametrize(
    ("word", "written"),
    [(r"C:\data", r"C:\data"), (r"C:\my data", r'"C:\my data"'), ("it's $x", "'it''s $x'")],
)
def test_windows_quoting(word, written):
    assert quote_shell(word, "win32") == written
