import pytest

from ledger.system.hints import aimed, shell_word
from ledger.system.paths import find_places


def test_only_what_is_not_the_default_is_named(monkeypatch):
    assert aimed("Run `memseal repair`.", find_places()) == "Run `memseal repair`."
    assert aimed("Run `memseal repair`.", find_places(user="team")) == "Run `memseal repair --user team`."
    monkeypatch.setenv("MEMSEAL_USER", "team")
    for user in ("team", "default"):
        assert aimed("`memseal repair`", find_places(user=user)) == f"`memseal repair --user {user}`"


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
    assert aimed(said, find_places(user="team")) == said


@pytest.mark.parametrize(
    ("word", "written"),
    [(r"C:\data", r"C:\data"), (r"C:\my data", r'"C:\my data"'), ("it's $x", "'it''s $x'")],
)
def test_windows_quoting(word, written):
    assert shell_word(word, "win32") == written
