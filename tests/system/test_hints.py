import pickle

import pytest

from ledger.errors import REPAIR, IntegrityError, Message, run, sentences
from ledger.store.tree import DamagedTreeError
from ledger.system.hints import for_agent, for_terminal, quote_shell
from ledger.system.paths import find_paths


def test_only_what_is_not_the_default_is_named(monkeypatch):
    assert for_terminal(REPAIR, find_paths()) == "Run `memseal repair`."
    assert for_terminal(REPAIR, find_paths(user="team")) == "Run `memseal repair --user team`."
    monkeypatch.setenv("MEMSEAL_USER", "team")
    for user in ("team", "default"):
        assert for_terminal(REPAIR, find_paths(user=user)) == f"Run `memseal repair --user {user}`."


@pytest.mark.parametrize(
    "reply",
    [
        "Have its owner run `memseal recover`.",
        Message("The name 'Run `memseal repair`' is taken."),
        "Run `memseal sync` on the machine that wrote them.",
        "If its owner's `memseal key` prints this key",
        {"entries": [{"content": "`memseal audit`"}], "rows": [{"warning": "`memseal audit`"}]},
    ],
)
def test_other_machines_commands_and_stored_text_stay(reply):
    assert for_terminal(reply, find_paths(user="team")) == reply


def test_each_reader_gets_the_next_step_in_its_own_terms():
    message = sentences("It broke.", REPAIR, None, "Then " + run("recall", "WORDS") + ".")
    reply = {"problems": [{"message": message}]}
    assert message == "It broke. Run `memseal repair`. Then run `memseal recall WORDS`."
    expected = "It broke. Ask the user to run `memseal repair --user a`. Then call recall."
    rendered = for_agent(reply, find_paths(user="a"), {"recall": "recall"})
    assert rendered == {"problems": [{"message": expected}]}


def test_an_error_keeps_its_code_and_command_across_processes():
    for error in (DamagedTreeError(), IntegrityError("Broken. " + REPAIR, code="store_damaged")):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy)) == (type(error), str(error))
        assert (copy.code, copy.command) == ("store_damaged", ["memseal", "repair"])
    assert (IntegrityError("Broken.").code, IntegrityError("Broken.").command) == ("integrity", None)


@pytest.mark.parametrize(
    ("word", "written"),
    [(r"C:\data", r"C:\data"), (r"C:\my data", r'"C:\my data"'), ("it's $x", "'it''s $x'")],
)
def test_windows_quoting(word, written):
    assert quote_shell(word, "win32") == written
